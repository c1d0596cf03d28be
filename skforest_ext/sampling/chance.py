"""How often each row's X would occur by chance, were its columns independent.

A column comes as a list of rows with their ranks. All the rows that it leaves out, as a sparse
column does its zeros, share one more value.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.gate import admit
from skforest_ext.jit.pointers import Pointer, pointer, skip
from skforest_ext.sampling.hashing import hash_ranks, hash_sparse_ranks
from skforest_ext.trees.ranks.ranking import Ranks, SparseRanks

# Only a column whose values recur this much among the distinct X shows that it determines another.
_MOST_VALUES_SHARE = 0.75
_MOST_DETERMINERS = 16


class _Scratch(NamedTuple):
    listed: np.ndarray  # the column's rows
    values: np.ndarray  # by row: 1 + its rank if it is listed, or else 0
    counts: np.ndarray  # by value: among the distinct rows, and among all
    firsts: np.ndarray  # by value: a row that has it
    twins: np.ndarray  # for each determiner and row: a row with the same value
    sizes: np.ndarray  # likewise: how many rows have this one as their twin


class _DenseColumns(NamedTuple):
    columns: np.ndarray
    height: int
    rows: np.ndarray

    @inline
    def read(self, feature: int, n_rows: int, work: _Scratch) -> int:
        ranks = skip(self.columns, int64(feature) * self.height)
        for i in range(n_rows):
            work.listed[i], work.values[i] = i, 1 + ranks[self.rows[i]]
        return n_rows


class _SparseColumns(NamedTuple):
    starts: np.ndarray
    rows: np.ndarray
    ranks: np.ndarray

    @inline
    def read(self, feature: int, n_rows: int, work: _Scratch) -> int:
        start, size = self.starts[feature], self.starts[feature + 1] - self.starts[feature]
        for i in range(size):
            row = work.listed[i] = self.rows[start + i]
            work.values[row] = 1 + self.ranks[start + i]
        return size


@inline
def _is_determined(work: _Scratch, n_listed: int, n_determiners: int, n_rows: int) -> bool:
    """Whether the listed rows are whole groups of some determiner, each with one value."""
    for start in range(0, n_determiners * n_rows, n_rows):
        twins, sizes, i, n_in_groups = skip(work.twins, start), skip(work.sizes, start), 0, 0
        while i < n_listed and work.values[twins[work.listed[i]]] == work.values[work.listed[i]]:
            n_in_groups += sizes[work.listed[i]]
            i += 1
        if i == n_listed == n_in_groups:
            return True
    return False


@inline
def _find_twins(work: _Scratch, determiner: int, n_rows: int) -> None:
    twins, sizes = skip(work.twins, determiner * n_rows), skip(work.sizes, determiner * n_rows)
    for row in range(n_rows):
        work.firsts[work.values[row]], sizes[row] = row, 0
    for row in range(n_rows):
        twins[row] = work.firsts[work.values[row]]
        sizes[twins[row]] += 1


@inline
def _add_log_shares(
    work: _Scratch, n_listed: int, n_values: int, repeats: Pointer, totals: Any, logs: Pointer
) -> None:
    """`logs` has a pair for each row, after one that holds for all."""
    counts = work.counts
    for i in range(2 * n_values + 2):
        counts[i] = 0.0
    counts[0], counts[1] = totals
    for i in range(n_listed):
        own, times = skip(counts, 2 * work.values[work.listed[i]]), repeats[work.listed[i]]
        own[0], own[1] = own[0] + 1, own[1] + times
        counts[0], counts[1] = counts[0] - 1, counts[1] - times
    for i in range(2 * n_values + 2):
        counts[i] = np.log(max(counts[i], 1.0) / totals[i & 1])
    for kind in range(2):
        logs[kind] += counts[kind]
        for i in range(n_listed):
            row = work.listed[i]
            logs[2 + 2 * row + kind] += counts[2 * work.values[row] + kind] - counts[kind]


@kernel
def _sum_log_shares(
    columns: Any,
    n_distinct: np.ndarray,
    order: np.ndarray,
    repeats: np.ndarray,
    most_values: float,
    scratch: _Scratch,
    logs: np.ndarray,
) -> None:
    work, out, n_rows, n_determiners = pointer(scratch), pointer(logs), repeats.size, 0
    totals = np.float64(n_rows), repeats.sum()
    for feature in order:
        n_listed, n_values = pointer(columns).read(feature, n_rows, work), n_distinct[feature] + 1
        if not _is_determined(work, n_listed, n_determiners, n_rows):
            _add_log_shares(work, n_listed, n_values, pointer(repeats), totals, out)
            largest = -np.inf if 8 * n_listed > n_rows else 0.0
            for i in range(2 * n_rows * (largest < 0)):
                largest = max(largest, out[2 + i] + out[i & 1])
            if np.exp(largest) * totals[1] < 1e-3:  # all are rare already
                return
            if 2 < n_values <= most_values and n_determiners < _MOST_DETERMINERS:
                _find_twins(work, n_determiners, n_rows)
                n_determiners += 1
        for i in range(n_listed):
            work.values[work.listed[i]] = 0


class Content:
    """Rows by their ranks, so that the scale and offset of a column do not matter."""

    def __init__(self, ranks: Ranks | SparseRanks) -> None:
        self._ranks = ranks
        self.hashes = (
            hash_ranks(ranks.columns) if isinstance(ranks, Ranks) else hash_sparse_ranks(ranks)
        )

    def _columns(self, rows: np.ndarray) -> _DenseColumns | _SparseColumns:
        if isinstance(self._ranks, Ranks):
            return _DenseColumns(self._ranks.columns, len(self.hashes), rows)
        stored = self._ranks.stored[rows].tocsc()
        return _SparseColumns(stored.indptr, stored.indices, stored.data)

    def shares(self, rows: np.ndarray, repeats: np.ndarray, n_distinct_x: int) -> np.ndarray:
        """The product of each row's values' shares: of `rows`, and of `rows` with their repeats.

        A column that a coarser one determines, as an airport does its latitude, is left out.
        """
        rows = admit(rows, "distinct rows", np.intp, repeats.shape, (0, len(self.hashes) - 1))
        size, n_distinct = len(rows), self._ranks.n_distinct
        n_values, n_determiners = int(n_distinct.max()) + 2, min(len(n_distinct), _MOST_DETERMINERS)
        listed, values = np.zeros((2, size), np.int32)
        by_value = np.empty(2 * n_values), np.empty(n_values, np.int32)
        scratch = _Scratch(
            listed, values, *by_value, *np.empty((2, n_determiners * size), np.int32)
        )
        order, logs = np.argsort(-n_distinct, kind="stable"), np.zeros((size + 1, 2))
        most_values = _MOST_VALUES_SHARE * n_distinct_x + 1
        _sum_log_shares(
            self._columns(rows), n_distinct, order, repeats * 1.0, most_values, scratch, logs
        )
        return np.exp((logs[1:] + logs[0]).round(6)).T  # dense and sparse sums differ by rounding
