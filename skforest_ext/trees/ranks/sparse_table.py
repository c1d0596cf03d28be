"""Which columns are mostly constant, and the ranks of their other rows.

That is decided from the training rows' ranks alone. So the dense and the sparse form of one X
get the same tables and the same trees, and so do whole weights and copies.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skforest_ext.jit.pointers import read_only
from skforest_ext.trees.ranks.ranking import Ranks, SparseRanks
from skforest_ext.trees.ranks.table import RankTable, build_rank_table

# In a mostly constant column, at most this share of the rows differ from the commonest value.
_MOST_OTHERS = 1 / 8
# With fewer such columns than this, or than half of all, the lanes are as quick.
_LEAST_COLUMNS = 32
_MOST_ENTRIES = 2**31 - 1


class Lines(NamedTuple):
    """Entries, column by column or row by row."""

    starts: np.ndarray
    others: np.ndarray  # each one's row, or column
    ranks: np.ndarray


class SparseTable(NamedTuple):
    common: np.ndarray  # by feature: the rank of the rows without an entry; 0 if it is in the lanes
    by_column: Lines  # each in order of rank
    by_row: Lines

    def frozen(self) -> SparseTable:
        lines = (Lines(*map(read_only, own)) for own in (self.by_column, self.by_row))
        return SparseTable(read_only(self.common), *lines)


def _expanded(stored: Any, zeros: np.ndarray, features: np.ndarray) -> np.ndarray:
    columns = stored[:, features].T.toarray("C")
    return np.where(columns, columns, zeros[features, None])


def _common_and_others(
    ranks: np.ndarray, most_others: float
) -> tuple[int, np.ndarray, np.ndarray] | None:
    counts = np.bincount(ranks)
    common = int(counts.argmax())
    if counts[0] or len(ranks) - counts[common] > most_others:
        return None
    rows = np.flatnonzero(ranks != common)
    return common, rows, ranks[rows]


def _tabulate(common: np.ndarray, entries: list[tuple[Any, Any, Any]], n_rows: int) -> SparseTable:
    features, rows, ranks = (
        np.concatenate(own, dtype=np.int32) for own in zip(*entries, strict=True)
    )
    if len(ranks) + len(common) >= _MOST_ENTRIES:
        raise ValueError(f"X has {len(ranks):,} entries; the limit is about {_MOST_ENTRIES:,}.")
    by_row = sparse.csr_array((ranks, (rows, features)), (n_rows, len(common)))
    by_column = by_row.tocsc()
    # Sorting each column's ranks as if they were its indices keeps the rows beside them.
    parts = by_column.indices, by_column.data, by_column.indptr
    by_rank = sparse.csc_array(parts, (int(ranks.max(initial=0)) + 1, len(common))).sorted_indices()
    lines = (
        (by_rank.indptr, by_rank.data, by_rank.indices),
        (by_row.indptr, by_row.indices, by_row.data),
    )
    return SparseTable(
        common, *(Lines(*(a.astype(np.int32, copy=False) for a in own)) for own in lines)
    )


def build_tables(
    ranks: Ranks | SparseRanks, order: np.ndarray, subsets: Collection[int], n_jobs: int | None
) -> tuple[RankTable, SparseTable | None]:
    """Of the rows `order`. Columns with missing values, and the `subsets`, stay in the lanes."""
    n_distinct, most_others = ranks.n_distinct, _MOST_OTHERS * len(order)
    everything, common = np.arange(len(n_distinct)), np.zeros(len(n_distinct), np.int32)
    n_needed, entries = max(_LEAST_COLUMNS, len(n_distinct) / 2), []
    if isinstance(ranks, Ranks):
        columns, features = ranks.columns, everything
    else:
        stored, order = ranks.stored[order].tocsc(), np.arange(len(order))
        common = ranks.zeros * (np.diff(stored.indptr) <= most_others)
        features, light = np.flatnonzero(common == 0), stored.tocoo()
        columns = _expanded(stored, ranks.zeros, features)
        is_listed = (common[light.col] > 0) & (light.data != common[light.col])
        entries.append((light.col[is_listed], light.row[is_listed], light.data[is_listed]))

    may_be = (n_distinct[features] <= most_others + 1) & ~np.isin(features, [*subsets])
    if np.count_nonzero(common) + np.count_nonzero(may_be) >= n_needed:
        for place in np.flatnonzero(may_be):
            if found := _common_and_others(columns[place].take(order), most_others):
                common[features[place]] = found[0]
                entries.append((np.full(len(found[1]), features[place]), *found[1:]))
    if np.count_nonzero(common) < n_needed:
        if isinstance(ranks, SparseRanks):
            columns = _expanded(stored, ranks.zeros, everything)
        return build_rank_table(columns, everything, n_distinct, order, n_jobs), None
    is_kept = common[features] == 0
    table = build_rank_table(columns[is_kept], features[is_kept], n_distinct, order, n_jobs)
    return table, _tabulate(common, entries, len(order))
