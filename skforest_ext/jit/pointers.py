"""Raw pointers for kernels.

Numba passes an array as seven words and tests each index for a negative value. A pointer
is one word and indexes directly, so kernels compile sooner and run faster.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from skforest_ext.jit.bounds import address_of, item_address, moved_to, new_pointer, pointer_type

type Pointer = Any
# How many turns of a loop before its use to `prefetch` memory.
AHEAD = 24


def read_only(array: np.ndarray) -> np.ndarray:
    """A contiguous view that cannot be written, so one compiled kernel serves all inputs."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_pointer_type, kind)], kind.instance_class)
    if not isinstance(kind, types.Array):
        return kind
    if kind.layout != "C":
        raise TypeError(f"Kernels take C-contiguous arrays, not {kind}.")
    return pointer_type(kind.dtype)


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        addresses = [_pointer_value(context, builder, *field) for field in fields]
        return context.make_tuple(builder, _pointer_type(kind), addresses)
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        return new_pointer(builder, array.data, array.nitems)
    return value


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The address of an array's first item; or a named tuple, with addresses for its arrays."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _pointer_value(context, builder, array, args[0])

    return _pointer_type(array)(array), generate


@intrinsic
def skip(_: Any, address: Any, n_items: Any) -> Any:
    """The address `n_items` further on."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        further = builder.gep(address_of(builder, args[0]), [args[1]], inbounds=True)
        return moved_to(builder, args[0], further)

    return address(address, types.int64), generate


def retyping(item: Any) -> Any:
    """The result type and code of an intrinsic that makes a pointer point to `item`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_data_type(item).as_pointer()
        return moved_to(builder, args[0], builder.bitcast(address_of(builder, args[0]), kind))

    return pointer_type(item), generate


@intrinsic
def reinterpret(_: Any, address: Any, item: Any) -> Any:
    """The same address as a pointer to `item`, such as `np.uint32`. It must be aligned."""
    result, generate = retyping(item.instance_type)
    return result(address, item), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to load the memory at `address` into the cache."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep, data = word(0), word(3), word(1)
        start = builder.bitcast(address_of(builder, args[0]), cgutils.voidptr_t)
        builder.call(function, [start, read, keep, data])
        return context.get_dummy_value()

    return types.void(address), generate


@intrinsic(prefer_literal=True)
def scratch(_: Any, n_items: Any, example: Any) -> Any:
    """Memory for a constant number of items like `example`, until the caller returns."""
    result = pointer_type(types.unliteral(example))

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        kind = context.get_data_type(result.dtype)
        with builder.goto_entry_block():
            memory = builder.alloca(kind, n_items.literal_value)
        memory.align = 64
        return new_pointer(builder, memory, ir.IntType(64)(n_items.literal_value))

    return result(n_items, example), generate


@intrinsic
def load_word(_: Any, address: Any) -> Any:
    """The int32 at an address that need not be aligned."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = ir.IntType(32)
        return builder.load(item_address(context, builder, args[0], word(0), word), align=1)

    return types.int32(address), generate
