"""The checked mode, for tests: with SKFOREST_EXT_CHECKED=1, a pointer carries its array's bounds.

A read or write outside them then raises an `IndexError`. Otherwise a pointer is a bare address,
and each function here emits no code. Whatever makes, moves or follows a pointer goes through them.
"""

import operator
import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model

IS_CHECKED = os.environ.get("SKFOREST_EXT_CHECKED") == "1"
_NUMBER = ir.IntType(64)


class _BoundedPointer(types.CPointer):
    pass


@register_model(_BoundedPointer)
class _BoundedPointerModel(models.StructModel):
    def __init__(self, manager: Any, kind: _BoundedPointer) -> None:
        parts = [("at", types.CPointer(kind.dtype)), ("start", types.int64), ("end", types.int64)]
        super().__init__(manager, kind, parts)


def pointer_type(item: Any) -> Any:
    return (_BoundedPointer if IS_CHECKED else types.CPointer)(item)


def _bounded(builder: Any, address: Any, start: Any, end: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [address, start, end])


def new_pointer(builder: Any, address: Any, n_items: Any) -> Any:
    if not IS_CHECKED:
        return address
    bounds = address, builder.gep(address, [n_items])
    return _bounded(builder, address, *(builder.ptrtoint(bound, _NUMBER) for bound in bounds))


def address_of(builder: Any, pointer: Any) -> Any:
    return builder.extract_value(pointer, 0) if IS_CHECKED else pointer


def moved_to(builder: Any, pointer: Any, address: Any) -> Any:
    """A pointer to `address`, with the bounds of `pointer`."""
    if not IS_CHECKED:
        return address
    return _bounded(builder, address, *(builder.extract_value(pointer, part) for part in (1, 2)))


def item_address(context: Any, builder: Any, pointer: Any, index: Any, item: Any = None) -> Any:
    """Where to read or write `pointer[index]`, if given as a value of the LLVM type `item`."""
    address = builder.gep(address_of(builder, pointer), [index])
    if item is not None:
        address = builder.bitcast(address, item.as_pointer())
    if IS_CHECKED:
        first = builder.ptrtoint(address, _NUMBER)
        last = builder.add(first, _NUMBER(context.get_abi_sizeof(address.type.pointee) - 1))
        is_outside = builder.or_(
            builder.icmp_unsigned("<", first, builder.extract_value(pointer, 1)),
            builder.icmp_unsigned(">=", last, builder.extract_value(pointer, 2)),
        )
        with cgutils.if_unlikely(builder, is_outside):
            message = f"Out of bounds in {builder.function.name}"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return address


def _indexed(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    return item_address(context, builder, args[0], index)


@lower_builtin(operator.getitem, _BoundedPointer, types.Integer)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_indexed(context, builder, signature, args))


@lower_builtin(operator.setitem, _BoundedPointer, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], _indexed(context, builder, signature, args))
