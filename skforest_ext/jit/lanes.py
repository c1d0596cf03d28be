"""Eight numbers that kernels add, compare and select as one (SIMD).

The split search gives each of eight features a lane. Operators mix lanes with scalars, and
`where`, `minimum`, `maximum` and `split_exponent` take either, so a formula written once
serves eight features or one. LLVM picks the instructions for the machine at hand.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from skforest_ext.jit.bounds import item_address
from skforest_ext.jit.pointers import retyping

LANES = 8
type Lanes = Any
_WORD, _LONG = ir.IntType(32), ir.IntType(64)


def aligned_empty(size: int, dtype: type) -> np.ndarray:
    """An array that `as_lanes` may point into, at any multiple of `LANES` items."""
    item_size = np.dtype(dtype).itemsize
    raw = np.empty((size + LANES) * item_size, np.uint8)
    start = -raw.ctypes.data % (LANES * item_size)
    return raw[start : start + size * item_size].view(dtype)


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        item = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, LANES))


def _common(*kinds: Any) -> Any:
    """The type to which operands are converted: scalars give way to lanes."""
    dtypes = [getattr(kind, "dtype", kind) for kind in kinds]
    lanes = [kind for kind in kinds if isinstance(kind, LanesType)]
    if lanes and isinstance(lanes[0].dtype, types.Float):
        return lanes[0]
    if any(isinstance(dtype, types.Float) for dtype in dtypes):
        return LanesType(types.float64) if lanes else types.float64
    return lanes[0] if lanes else types.int64


def _convert(context: Any, builder: Any, value: Any, kind: Any, to: Any) -> Any:
    if not isinstance(to, LanesType):
        return context.cast(builder, value, kind, to)
    vector = context.get_value_type(to)
    if isinstance(kind, LanesType):
        return value if kind == to else builder.sitofp(value, vector)
    item = context.cast(builder, value, kind, to.dtype)
    first = builder.insert_element(vector(None), item, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, LANES)(None))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    to = _common(*kinds)
    return [_convert(context, builder, *pair, to) for pair in zip(values, kinds, strict=True)]


def _is_float(*kinds: Any) -> bool:
    return any(isinstance(getattr(kind, "dtype", kind), types.Float) for kind in kinds)


def _compare(builder: Any, symbol: str, kinds: Any, left: Any, right: Any) -> Any:
    on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    compare = on_floats if _is_float(*kinds) else builder.icmp_signed
    return compare(symbol, left, right)


def _define(function: Any, result: Callable[..., Any], emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        has_lanes = isinstance(left, LanesType) or isinstance(right, LanesType)
        return result(left, right) if has_lanes else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, signature.args, *_operands(context, builder, signature.args, args))

    type_callable(function)(lambda _: typer)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, LanesType, scalar)(generate)
        lower_builtin(function, scalar, LanesType)(generate)
    lower_builtin(function, LanesType, LanesType)(generate)


def _define_arithmetic(name: str, on_integers: str, on_floats: str = "") -> None:
    def emit(builder: Any, kinds: Any, left: Any, right: Any) -> Any:
        return getattr(builder, on_floats if _is_float(*kinds) else on_integers)(left, right)

    _define(getattr(operator, f"__{name}__"), _common, emit)
    _define(getattr(operator, f"__i{name}__"), _common, emit)


def _define_comparison(function: Any, symbol: str) -> None:
    _define(
        function,
        lambda *_: LanesType(types.boolean),
        lambda builder, *operands: _compare(builder, symbol, *operands),
    )


_define_arithmetic("add", "add", "fadd")
_define_arithmetic("sub", "sub", "fsub")
_define_arithmetic("mul", "mul", "fmul")
_define_arithmetic("truediv", "", "fdiv")
_define_arithmetic("lshift", "shl")
_define_arithmetic("rshift", "lshr")
_define_arithmetic("and", "and_")
_define_arithmetic("or", "or_")
_define_comparison(operator.lt, "<")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
_define_comparison(operator.ne, "!=")


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose without a branch."""
    result = _common(if_true, if_false)
    if isinstance(condition, LanesType) and not isinstance(result, LanesType):
        result = LanesType(types.float64 if result == types.float64 else types.int32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args[1:], signature.args[1:], strict=True)
        chosen = builder.select(args[0], *(_convert(context, builder, *p, result) for p in pairs))
        # Or LLVM may turn the choice back into a branch, which real data mispredicts.
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(*map(types.unliteral, (condition, if_true, if_false))), generate


def _extreme(symbol: str, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = _operands(context, builder, signature.args, args)
        return builder.select(_compare(builder, symbol, signature.args, *pair), *pair)

    return _common(left, right)(left, right), generate


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _extreme("<", left, right)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _extreme(">", left, right)


@intrinsic
def filled_like(_: Any, model: Any, value: Any) -> Any:
    """`value`, in the type of `model`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _convert(context, builder, args[1], value, model)

    return model(model, value), generate


@intrinsic
def as_lanes(_: Any, address: Any) -> Any:
    """The same address, read and written `LANES` items at a time."""
    result, generate = retyping(LanesType(address.dtype))
    return result(address), generate


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, ..., 7."""
    return LanesType(types.int32)(), lambda *_: ir.VectorType(_WORD, LANES)(list(range(LANES)))


@intrinsic
def lane_of(_: Any, lanes: Any, lane: Any) -> Any:
    """The number in one lane."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return lanes.dtype(lanes, types.int64), generate


def _folding(combine: Callable[..., Any]) -> Any:
    """The code that combines the lanes pair by pair, in one order on every machine."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        folded = args[0]
        for distance in (LANES >> step for step in range(1, LANES.bit_length())):
            order = ir.VectorType(_WORD, LANES)([lane ^ distance for lane in range(LANES)])
            folded = combine(builder, folded, builder.shuffle_vector(folded, folded, order))
        return builder.extract_element(folded, _WORD(0))

    return generate


@intrinsic
def largest_lane(_: Any, lanes: Any) -> Any:
    """The largest of the numbers, none of which is NaN."""

    def larger(builder: Any, *pair: Any) -> Any:
        return builder.select(_compare(builder, ">", [lanes], *pair), *pair)

    return lanes.dtype(lanes), _folding(larger)


@intrinsic
def sum_of_lanes(_: Any, lanes: Any) -> Any:
    """Of floats."""
    return lanes.dtype(lanes), _folding(lambda builder, *pair: builder.fadd(*pair))


@intrinsic
def lane_bits(_: Any, condition: Any) -> Any:
    """An integer whose bit `i` says whether the condition holds in lane `i`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), _LONG)

    return types.int64(condition), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def gather(_: Any, address: Any, offsets: Any, n_lanes: Any) -> Any:
    """In each of the first `n_lanes` or more, the int32 at `skip(address, offsets[lane])`."""
    result = LanesType(types.int32)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def load(numbers: Any, lanes: range) -> Any:
            for lane in map(_WORD, lanes):
                offset = builder.load(item_address(context, builder, args[1], lane))
                start = item_address(context, builder, args[0], builder.zext(offset, _LONG), _WORD)
                numbers = builder.insert_element(numbers, builder.load(start, align=1), lane)
            return numbers

        numbers = cgutils.alloca_once_value(
            builder, load(context.get_value_type(result)(None), range(LANES // 2))
        )
        with builder.if_then(builder.icmp_signed(">", args[2], _LONG(LANES // 2))):
            builder.store(load(builder.load(numbers), range(LANES // 2, LANES)), numbers)
        return builder.load(numbers)

    return result(address, offsets, types.int64), generate


@intrinsic
def add_at(_: Any, addresses: Any, offsets: Any, amounts: Any, n_lanes: Any) -> Any:
    """`address[offsets[lane]] += amount` for each pair from the two tuples.

    That is done for the first `n_lanes` lanes, and at least one.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pairs = [*zip(*(cgutils.unpack_tuple(builder, args[i]) for i in (0, 2)), strict=True)]
        done = builder.append_basic_block()
        for lane in range(LANES):
            if lane % 4 == 0:  # read ahead: a load after a store must wait for that store's address
                ahead = (item_address(context, builder, args[1], _WORD(lane + i)) for i in range(4))
                places = [builder.zext(builder.load(place), _LONG) for place in ahead]
            for address, amount in pairs:
                cell = item_address(context, builder, address, places[lane % 4])
                builder.store(builder.fadd(builder.load(cell), amount), cell)
            more = builder.append_basic_block()
            builder.cbranch(builder.icmp_signed(">", args[3], _LONG(lane + 1)), more, done)
            builder.position_at_end(more)
        builder.branch(done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return types.void(addresses, offsets, amounts, types.int64), generate


@intrinsic
def split_exponent(_: Any, value: Any) -> Any:
    """For a positive `value`, the `m` in [1, 2) and the `e` with `value == m * 2**e`."""
    result = types.UniTuple(value, 2)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        integers = LanesType(types.int64) if isinstance(value, LanesType) else types.int64

        def constant(number: int) -> Any:
            return _convert(context, builder, _LONG(number), types.int64, integers)

        def with_exponent(bits: Any, exponent: int) -> Any:
            return builder.bitcast(builder.or_(bits, constant(1023 + exponent << 52)), args[0].type)

        bits = builder.bitcast(args[0], context.get_value_type(integers))
        mantissa = with_exponent(builder.and_(bits, constant(2**52 - 1)), 0)
        # At 2**52 floats count in ones, so this converts the exponent's bits to a float.
        shifted = with_exponent(builder.lshr(bits, constant(52)), 52)
        exponent = builder.fsub(shifted, with_exponent(constant(1023), 52))
        return context.make_tuple(builder, result, [mantissa, exponent])

    return result(value), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])
