"""One tree's sum over rows, at every point of a grid of one or two features.

All the rows go down together. A split on a grid's feature divides the grid's points and sends
every row both ways; any other divides the rows. So no node is visited twice, however large the
grid. A set of points is a word, with a bit for each.
"""

from typing import NamedTuple

import numpy as np

from skforest_ext.jit.compiler import keep_loops_plain, kernel
from skforest_ext.jit.lanes import lowest_bit
from skforest_ext.jit.pointers import pointer, skip
from skforest_ext.trees.packed.forest import PackedForest
from skforest_ext.trees.packed.walk import KeyedRows, Router

# A bit is kept free, to mark where a run of points ends.
MOST_POINTS = 63
_WORDS_PER_FRAME = 5


class Axis(NamedTuple):
    feature: int  # -1 for the second of a grid that has only one
    n_points: int
    points: KeyedRows  # rows that have the points as that feature


@kernel
def _count_rows(
    tree: Router,
    rows: KeyedRows,
    first: Axis,
    second: Axis,
    numbers: np.ndarray,
    stack: np.ndarray,
    found: np.ndarray,
) -> int:
    """List each leaf that is reached, with its number of rows and its points on either axis."""
    keep_loops_plain()
    tree, rows, first, second = pointer(tree), pointer(rows), pointer(first), pointer(second)
    order, waiting, out, top, n_found = pointer(numbers), pointer(stack), pointer(found), 0, 0
    node, start, stop = 0, 0, numbers.size
    across, along = (1 << first.n_points) - 1, (1 << second.n_points) - 1
    while True:
        feature, frame = tree.feature_at(node), skip(waiting, top * _WORDS_PER_FRAME)
        if feature >= 0:
            frame[0], frame[1], frame[2] = tree.left_of(node) + 1, start, stop
            frame[3], frame[4] = across, along
            if feature in (first.feature, second.feature):
                is_first, right = feature == first.feature, 0
                points, bits = (first.points, across) if is_first else (second.points, along)
                while bits:
                    right |= tree.side(node, points, lowest_bit(bits)) << lowest_bit(bits)
                    bits &= bits - 1
                frame[4 - is_first] = right
                across, along = across ^ right * is_first, along ^ right * (not is_first)
            else:
                middle = start
                for i in range(start, stop):
                    row = order[i]
                    order[i], order[middle] = order[middle], row
                    middle += 1 - tree.side(node, rows, row)
                stop = frame[1] = middle
            node, top = (
                frame[0] - 1,
                top + ((frame[1] < frame[2]) & (frame[3] != 0) & (frame[4] != 0)),
            )
            if (start < stop) & (across != 0) & (along != 0):
                continue
        else:
            own, n_found = skip(out, 4 * n_found), n_found + 1
            own[0], own[1], own[2], own[3] = node, stop - start, across, along
        if top == 0:
            return n_found
        top -= 1
        frame = skip(waiting, top * _WORDS_PER_FRAME)
        node, start, stop, across, along = frame[0], frame[1], frame[2], frame[3], frame[4]


@kernel
def _add_corners(found: np.ndarray, values: np.ndarray, steps: np.ndarray) -> None:
    """Add each leaf where its runs of points begin, and take it away where they end."""
    keep_loops_plain()
    _, n_along, width = steps.shape
    for leaf in range(found.shape[0]):
        own, value = skip(pointer(found), 4 * leaf), skip(pointer(values), leaf * width)
        across, amount = own[2] ^ own[2] << 1, np.float64(own[1])
        while across:
            along = own[3] ^ own[3] << 1
            while along:
                out = skip(
                    pointer(steps), (lowest_bit(across) * n_along + lowest_bit(along)) * width
                )
                for column in range(width):
                    out[column] += amount * value[column]
                along, amount = along & along - 1, -amount
            across, amount = across & across - 1, -amount


def sums_on_grid(
    forest: PackedForest, number: int, X: KeyedRows, first: Axis, second: Axis, hard: bool
) -> np.ndarray:
    """As `(first.n_points, second.n_points, width)`."""
    tree, numbers = forest[number], np.arange(len(X.keys), dtype=np.int32)
    stack, found = (
        np.empty((len(tree.leaf_rows), size), np.int64) for size in (_WORDS_PER_FRAME, 4)
    )
    found = found[: _count_rows(tree.router(), X, first, second, numbers, stack, found)]
    values = forest.values_at(number, found[:, 0].astype(np.int32), hard)
    steps = np.zeros((first.n_points + 1, second.n_points + 1, forest.shape.width))
    _add_corners(found, values, steps)
    return steps.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
