"""The best split among a node's drawn features that are mostly constant.

Their entries in the node come from whichever is shorter: those features' columns, or the node's
rows. Each gets a key, which is its rank plus a base that rises in the order of the draws.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.pointers import Pointer, prefetch, skip
from skforest_ext.trees.criteria.base import Node, Rows
from skforest_ext.trees.grower.buffers import RADIX_BITS, Buffers, Sorting
from skforest_ext.trees.grower.histogram import Cut
from skforest_ext.trees.grower.sorting import sort_words
from skforest_ext.trees.grower.sparse.column import SparseColumn, sides_of, spread_ranks, sum_node
from skforest_ext.trees.grower.splitting import NONE_MISSING, Drawn, Split
from skforest_ext.trees.ranks.sparse_table import SparseTable
from skforest_ext.trees.ranks.table import RankTable

_SORTING_COST = 8  # of an entry, over that of looking at one


class NoSparse(NamedTuple):
    """For a table that is all in the lanes, so that the usual fit compiles none of this."""

    unused: int = 0

    @inline
    def is_used(self) -> bool:
        return False

    @inline
    def has(self, feature: int) -> bool:
        return False

    @inline
    def search(
        self, table: RankTable, work: Buffers, node: Node, cutter: Any, drawn: Drawn, best: Split
    ) -> tuple[Split, bool]:
        """The better split, and whether any of the features varies."""
        return best, False


class SparseSearch(NamedTuple):
    """Has the steps of `NoSparse`."""

    table: SparseTable
    entries_per_row: float
    n_sparse: int
    features: np.ndarray  # those that were drawn
    last_keys: np.ndarray  # of each of them
    bases: np.ndarray  # by feature; all 0 between uses
    tickets: np.ndarray  # by row, and then the next to give: a node's rows get consecutive ones
    words: np.ndarray
    sorting: Sorting

    @inline
    def is_used(self) -> bool:
        return True

    @inline
    def has(self, feature: int) -> bool:
        return self.table.common[feature] > 0

    @inline
    def _list(self, table: RankTable, drawn: Drawn) -> tuple[int, int]:
        """Returns the number of features, and of their entries in all rows."""
        n_listed, n_entries, key, starts = 0, 0, 1, self.table.by_column.starts
        for i in range(drawn.size):
            feature = drawn.features[i]
            if self.has(feature):
                self.bases[feature], key = key, key + table.n_distinct[feature]
                self.features[n_listed], self.last_keys[n_listed] = feature, key
                n_listed, n_entries = (
                    n_listed + 1,
                    n_entries + starts[feature + 1] - starts[feature],
                )
        return n_listed, n_entries

    @inline
    def _read_columns(self, rows: Rows, n_listed: int) -> tuple[Pointer, int]:
        lines, n_words, first = self.table.by_column, 0, self.tickets[rows.stride]
        self.tickets[rows.stride] = first + rows.size
        for i in range(rows.size):
            self.tickets[rows.numbers[i]] = first + i
        for slot in range(n_listed):
            feature = self.features[slot]
            base = int64(self.bases[feature])
            for at in range(lines.starts[feature], lines.starts[feature + 1]):
                i = self.tickets[lines.others[at]] - first
                self.words[n_words] = base + lines.ranks[at] << 32 | i
                n_words += i >= 0
        return self.words, n_words

    @inline
    def _read_rows(self, rows: Rows, n_listed: int) -> tuple[Pointer, int]:
        lines, n_words = self.table.by_row, 0
        for i in range(rows.size):
            row, following = rows.numbers[i], rows.numbers[min(i + 1, rows.size - 1)]
            prefetch(skip(lines.others, lines.starts[following]))
            for at in range(lines.starts[row], lines.starts[row + 1]):
                base = int64(self.bases[lines.others[at]])
                if base:
                    self.words[n_words] = base + lines.ranks[at] << 32 | i
                    n_words += 1
        return sort_words(self.words, n_words, self.last_keys[n_listed - 1], self.sorting), n_words

    @inline
    def _column(self, slot: int, words: Pointer, n_words: int, n_rows: int) -> SparseColumn:
        """Of the first `words`, whose keys become ranks."""
        feature, size = self.features[slot], 0
        while size < n_words and words[size] >> 32 <= self.last_keys[slot]:
            words[size] -= int64(self.bases[feature]) << 32
            size += 1
        common = int64(self.table.common[feature])
        lowest, highest = words[0] >> 32, words[size - 1] >> 32
        if size < n_rows:
            lowest, highest = min(lowest, common), max(highest, common)
        return SparseColumn(skip(self.features, slot), words, size, common, lowest, highest)

    @inline
    def search(
        self, table: RankTable, work: Buffers, node: Node, cutter: Any, drawn: Drawn, best: Split
    ) -> tuple[Split, bool]:
        (n_listed, in_columns), rows = self._list(table, drawn), node.rows
        if n_listed == 0:
            return best, False
        in_rows = rows.size * self.entries_per_row * (1 + _SORTING_COST * n_listed / self.n_sparse)
        if in_rows < in_columns + rows.size:
            words, n_words = self._read_rows(rows, n_listed)
        else:
            words, n_words = self._read_columns(rows, n_listed)

        idle, ranks = sum_node(work, node), skip(work.batch.ranks, drawn.spare_at)
        cut, threshold, slot, any_varied = Cut(best.merit, -1, 0), np.nan, 0, False
        winner = SparseColumn(self.features, words, 0, 0, 0, 0)
        while n_words and not (any_varied and drawn.is_past_quota):
            while words[0] >> 32 > self.last_keys[slot]:
                slot += 1
            column = self._column(slot, words, n_words, rows.size)
            words, n_words = skip(words, column.size), n_words - column.size
            if column.lowest == column.highest:
                continue
            any_varied, low, high = True, column.lowest, column.highest
            own_threshold, rank = node.extras.draw_cut(column.feature[0], low, high, drawn.seed)
            if rank:
                column = sides_of(column, rank)
            found = cutter.best_cut_of_column(work, node, column, ranks, idle, cut.merit)
            if found.lane >= 0:
                cut, threshold, winner = found, own_threshold, column
        for slot in range(n_listed):
            self.bases[self.features[slot]] = 0
        if cut.lane >= 0:
            spread_ranks(winner, rows.size, ranks)
            feature = int64(winner.feature[0])
            best = Split(
                cut.merit, cut.merit, feature, drawn.spare_at, cut.rank, NONE_MISSING, threshold, 0
            )
        return best, any_varied


def allocate_sparse_search(table: SparseTable | None, n_rows: int) -> NoSparse | SparseSearch:
    if table is None:
        return NoSparse()
    n_entries, n_sparse = len(table.by_row.ranks), np.count_nonzero(table.common)
    tickets = np.append(np.zeros(n_rows, np.int64), 1)
    # Only as much of these is ever touched as one node's drawn features have entries.
    words, spare = np.empty((2, n_entries + 1), np.int64)
    features, last_keys = np.empty((2, n_sparse), np.int32)
    return SparseSearch(
        table.frozen(),
        n_entries / n_rows,
        int(n_sparse),
        features,
        last_keys,
        np.zeros(len(table.common), np.int32),
        tickets,
        words,
        Sorting(spare, np.empty(2**RADIX_BITS, np.int32)),
    )
