"""Lanes, pointers and the random stream, against NumPy and published values."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.lanes import (
    add_at,
    aligned_empty,
    as_lanes,
    filled_like,
    gather,
    lane_bits,
    lane_numbers,
    lane_of,
    largest_lane,
    lowest_bit,
    maximum,
    minimum,
    split_exponent,
    where,
)
from skforest_ext.jit.pointers import pointer, prefetch, reinterpret, scratch, skip
from skforest_ext.jit.stream import spawn_seeds


@kernel
def _mix(a, b, out):
    x, y, results = as_lanes(pointer(a))[0], as_lanes(pointer(b))[0], as_lanes(pointer(out))
    results[0], results[1], results[2], results[3] = x + y, 2 - x, x * y, x / y
    results[4], results[5], results[6] = minimum(x, y), maximum(x, 0.5), where(x < y, x, -1.0)
    results[7], results[8] = split_exponent(x * x + 1)
    results[9] = filled_like(x, largest_lane(x)) + lane_numbers()
    return lane_bits(x >= y), lane_of(y, 5)


@kernel
def _shift(numbers, out):
    x = as_lanes(pointer(numbers))[0]
    as_lanes(pointer(out))[0] = (x >> lane_numbers()) & 0xFF | 0x100 << lane_numbers()
    return lowest_bit(lane_bits(x != 0)), lane_bits(x > 1), lane_bits(x == 0)


@kernel
def _scatter(data, offsets, out, sums, n_lanes):
    as_lanes(pointer(out))[0] = gather(skip(pointer(data), 1), pointer(offsets), n_lanes)
    add_at((pointer(sums), pointer(sums)), pointer(offsets), (0.125, 0.375), n_lanes)


class Pair(NamedTuple):
    values: np.ndarray
    step: int

    @inline
    def second(self):
        return self.values[self.step]


class Nest(NamedTuple):
    pair: Pair
    weight: float


@kernel
def _follow(nest):
    pair, spare = pointer(nest).pair, scratch(4, nest.weight)
    prefetch(pair.values)
    spare[3] = pair.second() * nest.weight
    return spare[3], reinterpret(pair.values, np.uint64)[0]


def lanes(values, dtype):
    array = aligned_empty(len(values), dtype)
    array[:] = values
    return array


@given(*[st.lists(st.floats(0.01, 99) | st.floats(-99, -0.01), min_size=8, max_size=8)] * 2)
def test_float_lanes(a, b):
    x, y, out = lanes(a, float), lanes(b, float), aligned_empty(80, float)
    bits, fifth = _mix(x, y, out)
    half, exponent = np.frexp(x * x + 1)
    chosen = np.minimum(x, y), np.maximum(x, 0.5), np.where(x < y, x, -1)
    expected = x + y, 2 - x, x * y, x / y, *chosen, 2 * half, exponent - 1, x.max() + np.arange(8)
    assert_array_equal(out.reshape(10, 8), expected)
    assert (bits, fifth) == ((x >= y) @ 2 ** np.arange(8), y[5])


def test_integer_lanes():
    x, out = lanes([0, 0, 1, 2**31 - 1, -5, 300, 0, 7], np.int32), aligned_empty(8, np.int32)
    assert _shift(x, out) == (2, 0b10101000, 0b01000011)
    assert_array_equal(out, x.view(np.uint32) >> np.arange(8) & 0xFF | 0x100 << np.arange(8))


@pytest.mark.parametrize("n_lanes", [1, 5, 8])
def test_gathering_unaligned_words_and_adding_to_repeated_places(n_lanes, rng):
    data, offsets = rng.integers(0, 256, 20, np.uint8), np.int32([3, 0, 3, 9, 3, 1, 15, 2])
    out, sums = aligned_empty(8, np.int32), np.zeros(16)
    _scatter(data, offsets, out, sums, n_lanes)
    words = [data[at + 1 : at + 5].view(np.int32)[0] for at in offsets]
    assert_array_equal(out[:n_lanes], words[:n_lanes])
    assert_array_equal(sums, np.bincount(offsets[:n_lanes], minlength=16) / 2)


def test_pointers_in_nested_tuples_and_their_methods():
    assert _follow(Nest(Pair(np.array([1.0, 2, 3]), 2), 0.5)) == (1.5, 0x3FF << 52)


def test_the_stream_is_splitmix64():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert spawn_seeds(0, 3).tolist() == [word >> 1 for word in published]
    assert spawn_seeds(0, 1, first=2) == published[2] >> 1
