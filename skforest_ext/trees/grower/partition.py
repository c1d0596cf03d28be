"""Keeping each node's rows side by side."""

import numpy as np
from numba import int64, uint64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import LANES, where
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import Rows
from skforest_ext.trees.grower.buffers import Partition
from skforest_ext.trees.grower.sorting import LOW_HALF


@inline
def load_bag(
    part: Partition, order: Pointer, weights: Pointer, targets: Pointer, n_outputs: int
) -> tuple[int, float, float]:
    """Put the bag's rows in the first copy. Return their number, total weight and least weight."""
    size, total, lightest = 0, 0.0, np.inf
    for i in range(part.capacity):
        part.numbers[size] = order[i]
        size += weights[order[i]] > 0
    for i in range(size):
        row = part.numbers[i]
        part.weights[i] = weights[row]
        total, lightest = total + weights[row], min(lightest, weights[row])
        for output in range(n_outputs):
            part.targets[output * part.capacity + i] = targets[output * part.capacity + row]
    return size, total, lightest


@inline
def rows_at(part: Partition, copy: int, start: int, size: int, n_outputs: int) -> tuple[Rows, bool]:
    """The rows, and whether their targets differ."""
    at, targets = (
        copy * part.capacity + start,
        skip(part.targets, copy * part.capacity * n_outputs + start),
    )
    numbers, weights = skip(part.numbers, at), skip(part.weights, at)
    weight, excess, spread = weights[0], 0.0, 0.0
    for i in range(1, size):
        gap = targets[i] - targets[0]
        weight, excess, spread = weight + weights[i], excess + weights[i] * gap, spread + abs(gap)
    for output in range(1, n_outputs):
        values = skip(targets, output * part.capacity)
        for i in range(1, size):
            spread += abs(values[i] - values[0])
    return Rows(start, size, numbers, weights, targets, part.capacity, weight, excess), spread > 0


@inline
def divide(
    part: Partition, rows: Rows, n_outputs: int, ranks: Pointer, rank: int, to_copy: int
) -> tuple[int, int, int]:
    """Move the rows up to `rank` to the front of the other copy, and the rest to its back.

    Either side keeps their order, or reverses it. Returns how many go left,
    and the two rows on either side of the cut.
    """
    to = to_copy * part.capacity + rows.start
    numbers, weights = skip(part.numbers, to), skip(part.weights, to)
    # Rows as words, counted from the cut: as unsigned numbers, those just left of it are the
    # highest, and those just right of it the lowest.
    cut, below, above = rank + 1 << 32, uint64(0), uint64(2**64 - 1)
    front, back = 0, rows.size - 1
    targets = skip(part.targets, to_copy * n_outputs * rows.stride + rows.start)
    for i in range(rows.size):
        row, weight, target = rows.numbers[i], rows.weights[i], rows.targets[i]
        word = (int64(ranks[i * LANES]) << 32) + row - cut
        place = where(word < 0, front, back)
        front, back = front - (word >> 63), back - 1 - (word >> 63)
        numbers[place], weights[place], targets[place] = row, weight, target
        below, above = max(below, uint64(word)), min(above, uint64(word))
        for output in range(1, n_outputs):
            targets[output * rows.stride + place] = rows.targets[output * rows.stride + i]
    return front, int64(below) & LOW_HALF, int64(above) & LOW_HALF
