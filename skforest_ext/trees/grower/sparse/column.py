"""The cuts of one mostly constant column, from its entries in a node."""

from typing import NamedTuple

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import LANES, lane_of
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import Node
from skforest_ext.trees.criteria.limits import split_gain
from skforest_ext.trees.grower.buffers import Buffers
from skforest_ext.trees.grower.histogram import Cut, add_row
from skforest_ext.trees.grower.sorting import LOW_HALF


class SparseColumn(NamedTuple):
    feature: Pointer
    words: Pointer  # sorted: a rank in the high half, and a row of the node in the low
    size: int
    common: int  # the rank of the node's other rows
    lowest: int
    highest: int


@inline
def spread_ranks(column: SparseColumn, n_rows: int, ranks: Pointer) -> None:
    """Write every row's rank into one lane."""
    for i in range(n_rows):
        ranks[i * LANES] = column.common
    for at in range(column.size):
        ranks[(column.words[at] & LOW_HALF) * LANES] = column.words[at] >> 32


@inline
def sides_of(column: SparseColumn, cut: int) -> SparseColumn:
    """With the ranks up to `cut` turned into 1, and the rest into 2."""
    words = column.words
    for at in range(column.size):
        words[at] = 1 + (words[at] >> 32 > cut) << 32 | words[at] & LOW_HALF
    return SparseColumn(column.feature, words, column.size, 1 + (column.common > cut), 1, 2)


@inline
def sum_node(work: Buffers, node: Node) -> float:
    """Fill in `work.histogram.total`, and return the idle gain."""
    total = work.histogram.total
    for channel in range(node.n_channels):
        total[channel] = 0.0
    for i in range(node.rows.size):
        add_row(work, node, i, total)
    return node.criterion.idle_gain(node, total)


@inline
def best_cut_of_column(
    work: Buffers, node: Node, column: SparseColumn, idle: float, best: Cut
) -> Cut:
    """Sum the entries from either end towards the common rank: its rows are never visited.

    A gain is the same whichever side is called the left, so only a constraint turns round.
    """
    moved, sign = work.histogram.left, lane_of(node.extras.signs_of(column.feature, 1), 0)
    for end in range(2):
        step, words = 1 - 2 * end, skip(column.words, end * (column.size - 1))
        n_moved, rank = 0, words[0] >> 32
        if (column.common - rank) * step <= 0:
            continue
        for channel in range(node.n_channels):
            moved[channel] = 0.0
        while (column.common - rank) * step > 0:
            add_row(work, node, words[n_moved * step] & LOW_HALF, moved)
            n_moved += 1
            following = words[n_moved * step] >> 32 if n_moved < column.size else column.common
            if following != rank and n_moved < node.rows.size:
                merit = split_gain(node, moved, work.histogram.total, sign * step) - idle
                if merit > best.merit:
                    best = Cut(merit, 0, rank - end)
            rank = following
    return best
