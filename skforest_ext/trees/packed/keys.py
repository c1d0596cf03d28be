"""Rows as keys: unsigned integers that compare as the values do.

With keys, a step down a tree is one comparison, with no case for a missing value or a leaf.
They come as `(n_rows, 1 + n_features, n_sides)`:

- Column 0 is a key that is above no other. Leaves test it, so a row stays in its leaf.
- A missing value has the lowest key on side 0, for splits that send it left, and the highest on
  side 1. Rows without missing values have one side.
"""

from typing import Any

import numpy as np
from numba import int64

from skforest_ext.checks import too_large
from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import pointer, read_only, skip

# A subset split holds the levels below this in its own node, a bit each.
INLINE_LEVELS = 31
_HAS_MISSING, _HAS_INFINITY = 1, 2
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
ALL_ROWS = read_only(np.empty(0, np.int32))


@inline
def float32_key(value: Any) -> int:
    """In the low half. Adding 0 makes one zero of two."""
    bits = int64(np.float32(np.float32(value) + np.float32(0)).view(np.int32))
    return bits ^ (bits >> 63 | 2**31)


@inline
def float64_key(value: float) -> int:
    bits = int64(np.float64(np.float64(value) + 0.0).view(np.int64))
    return bits ^ (bits >> 63 | -(2**63))


@inline
def level_of_key(key: int, is_float64: bool) -> int:
    """The level that a key stands for; -1 if it is missing, or can be none."""
    value = np.float64(np.uint32(key ^ 2**31).view(np.float32))
    if is_float64:
        value = np.int64(key ^ -(2**63)).view(np.float64)
    return int64(where((key != 0) & (value >= 0) & (value < 2**16), value, -1.0))


def _tabulate_small_levels(dtype: Any, top_bits: int) -> np.ndarray:
    """By the top bits of their keys, which tell whole numbers below 32 from all others."""
    size = np.dtype(dtype).itemsize
    levels = np.arange(INLINE_LEVELS, dtype=dtype)
    table = np.full(2**top_bits, INLINE_LEVELS, np.uint8)
    table[(levels.view(f"u{size}") >> 8 * size - top_bits) + 2 ** (top_bits - 1)] = levels
    return table


_SMALL_LEVELS_32 = _tabulate_small_levels(np.float32, 13)
_SMALL_LEVELS_64 = _tabulate_small_levels(np.float64, 16)


@inline
def small_level_of_key(key: Any, is_float64: bool) -> int:
    """As `level_of_key` and much quicker, but `INLINE_LEVELS` for any level not below that."""
    if is_float64:
        return int64(pointer(_SMALL_LEVELS_64)[key >> np.uint64(48)])
    return int64(pointer(_SMALL_LEVELS_32)[key >> np.uint64(19) & np.uint64(2**13 - 1)])


def values_of_keys(keys: np.ndarray) -> np.ndarray:
    sign = keys.dtype.type(1 << 8 * keys.itemsize - 1)
    return np.where(keys >= sign, keys ^ sign, ~keys).view(f"f{keys.itemsize}")


@kernel
def _fill_keys(X: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> int:
    """Of `X[rows]`, or of all of X if `rows` is empty. Returns the flags of what it met."""
    width, has_missing, has_infinity = X.shape[1], False, False
    for i in range(keys.shape[0]):
        values = skip(pointer(X), (pointer(rows)[i] if rows.size else i) * width)
        out = skip(pointer(keys), i * (width + 1))
        out[0] = 0
        if keys.itemsize == 4:
            for j in range(width):
                has_infinity |= abs(np.float32(values[j])) == np.float32(np.inf)
                has_missing |= values[j] != values[j]
                out[j + 1] = where(values[j] == values[j], float32_key(values[j]), 0)
        else:
            for j in range(width):
                has_infinity |= abs(values[j]) == np.inf
                has_missing |= values[j] != values[j]
                out[j + 1] = where(values[j] == values[j], float64_key(values[j]), 0)
    return has_missing * _HAS_MISSING + has_infinity * _HAS_INFINITY


@kernel
def _fill_both_sides(keys: np.ndarray, sides: np.ndarray) -> None:
    for i in range(keys.size):
        key = int64(pointer(keys)[i])
        pointer(sides)[2 * i], pointer(sides)[2 * i + 1] = key, where(key == 0, -1, key)


def make_keys(X: Any, is_float64: bool, rows: np.ndarray = ALL_ROWS) -> np.ndarray:
    """The keys of a numeric matrix, or of some of its rows. Infinities are refused."""
    if not isinstance(X, np.ndarray):
        X, rows = (X[rows] if len(rows) else X).toarray(), ALL_ROWS
    X = read_only(X if X.dtype in _FLOATS else X.astype(np.float64))
    shape = len(rows) or len(X), X.shape[1] + 1, 1
    keys = np.empty(shape, np.uint64 if is_float64 else np.uint32)
    found = _fill_keys(X, rows, keys)
    if not found:
        return keys
    if found & _HAS_INFINITY:
        raise too_large(_FLOATS[is_float64])
    sides = np.empty((*shape[:2], 2), keys.dtype)
    _fill_both_sides(keys, sides)
    return sides
