"""The two ways to find a cut: by sums of rows, or where a criterion has none, row by row."""

from typing import NamedTuple

import numpy as np

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.pointers import Pointer
from skforest_ext.trees.criteria.base import Criterion, Node
from skforest_ext.trees.grower.buffers import Buffers
from skforest_ext.trees.grower.histogram import Cut, best_cut_in_lanes
from skforest_ext.trees.grower.rowwise import ByRows
from skforest_ext.trees.grower.sparse.column import SparseColumn, best_cut_of_column


class ByCells(NamedTuple):
    """Finds cuts under a criterion that adds up."""

    unused: int = 0

    @inline
    def best_cut(
        self, work: Buffers, node: Node, ranks: Pointer, n_lanes: int, lanes: int, to_beat: float
    ) -> Cut:
        """The best in the lanes whose bits are set in `lanes`, all below `n_lanes`."""
        return best_cut_in_lanes(work, node, ranks, n_lanes, lanes, to_beat)

    @inline
    def best_cut_of_column(
        self,
        work: Buffers,
        node: Node,
        column: SparseColumn,
        spare: Pointer,
        idle: float,
        to_beat: float,
    ) -> Cut:
        """Of a mostly constant column, after `sum_node`. `spare` is a copy of the lanes' ranks."""
        return best_cut_of_column(work, node, column, idle, Cut(to_beat, -1, 0))


def allocate_cutter(criterion: Criterion, capacity: int) -> ByCells | ByRows:
    if criterion.adds_up:
        return ByCells()
    return ByRows(np.empty(2 * capacity + 4, np.int32), *np.empty((2, 3 * capacity)))
