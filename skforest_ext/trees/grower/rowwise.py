"""The best cut under a criterion that does not add up: one feature at a time, row by row."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import LANES, lane_of, lowest_bit
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.grower.buffers import Buffers
from skforest_ext.trees.grower.histogram import Cut
from skforest_ext.trees.grower.sorting import sort_words
from skforest_ext.trees.grower.sparse.column import SparseColumn, spread_ranks


class ByRows(NamedTuple):
    links: np.ndarray
    lefts: np.ndarray
    rights: np.ndarray

    @inline
    def best_cut(
        self, work: Buffers, node: Any, ranks: Pointer, n_lanes: int, lanes: int, to_beat: float
    ) -> Cut:
        """As `ByCells.best_cut`."""
        best, size, least = Cut(to_beat, -1, 0), node.rows.size, node.min_samples_leaf
        signs = node.extras.signs_of(work.batch.features, n_lanes)
        while lanes:
            lane, words = lowest_bit(lanes), work.histogram.open_rows
            lanes, lowest = lanes & lanes - 1, int64(work.batch.lowest[lane])
            for i in range(size):
                words[i] = ranks[i * LANES + lane] - lowest << 32 | i
            words = sort_words(words, size, work.batch.highest[lane] - lowest, work.sorting)
            for step in (1, -1):
                first = skip(words, 0 if step > 0 else size - 1)
                out = self.rights if step > 0 else self.lefts
                node.criterion.side_costs(node, first, step, self.links, out)
            for n_left in range(least, size - least + 1):
                left, right = skip(self.lefts, 3 * (size - n_left)), skip(self.rights, 3 * n_left)
                rank = words[n_left - 1] >> 32
                merit = (self.rights[0] - left[0] - right[0]) * work.batch.credits[lane]
                if (merit > best.merit) & (rank != words[n_left] >> 32):
                    is_allowed = node.extras.allows(
                        node.slot, lane_of(signs, lane), left[2], right[2]
                    )
                    if is_allowed and (
                        min(left[1], right[1]) >= node.min_weight_leaf or not node.min_weight_leaf
                    ):
                        best = Cut(merit, lane, rank + lowest)
        return best

    @inline
    def best_cut_of_column(
        self,
        work: Buffers,
        node: Any,
        column: SparseColumn,
        spare: Pointer,
        idle: float,
        to_beat: float,
    ) -> Cut:
        spread_ranks(column, node.rows.size, spare)
        work.batch.features[0], work.batch.credits[0] = column.feature[0], 1.0
        work.batch.lowest[0], work.batch.highest[0] = column.lowest, column.highest
        return self.best_cut(work, node, spare, 1, 1, to_beat)
