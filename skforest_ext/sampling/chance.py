"""How often each row's X would occur by chance, were its columns independent."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.gate import admit
from skforest_ext.jit.pointers import Pointer, pointer, skip
from skforest_ext.sampling.hashing import entry_hashes, hash_ranks, sum_by_row
from skforest_ext.trees.grower.ranks import Ranks

# Only a column whose values recur this much among the distinct X shows that it determines another.
_MOST_VALUES_SHARE = 0.75
_MOST_DETERMINERS = 16


class _Scratch(NamedTuple):
    ranks: np.ndarray
    counts: np.ndarray  # by rank: among the distinct rows, and among all
    firsts: np.ndarray  # by rank: a row that has it
    twins: np.ndarray  # for each determiner and row: a row with the same value


@inline
def _is_determined(ranks: Pointer, twins: Pointer, n_determiners: int, n_rows: int) -> bool:
    for determiner in range(n_determiners):
        row, own = 0, skip(twins, determiner * n_rows)
        while row < n_rows and ranks[own[row]] == ranks[row]:
            row += 1
        if row == n_rows:
            return True
    return False


@kernel
def _multiply_shares(
    table: Ranks,
    order: np.ndarray,
    rows: np.ndarray,
    repeats: np.ndarray,
    most_values: float,
    scratch: _Scratch,
    shares: np.ndarray,
) -> None:
    n_rows, total, n_determiners = rows.size, repeats.sum(), 0
    (ranks, counts, firsts, twins), out = pointer(scratch), pointer(shares)
    for feature in order:
        n_values = table.n_distinct[feature] + 1
        column = skip(pointer(table.columns), int64(feature) * table.columns.shape[1])
        for i in range(n_rows):
            ranks[i] = column[pointer(rows)[i]]
        if _is_determined(ranks, twins, n_determiners, n_rows):
            continue
        for i in range(2 * n_values):
            counts[i] = 0.0
        for i in range(n_rows):
            counts[2 * ranks[i]] += 1 / n_rows
            counts[2 * ranks[i] + 1] += pointer(repeats)[i] / total
            firsts[ranks[i]] = i
        largest = 0.0
        for i in range(2 * n_rows):
            out[i] *= counts[2 * ranks[i >> 1] + (i & 1)]
            largest = max(largest, out[i])
        if largest * total < 1e-3:  # all are rare already
            return
        if 2 < n_values <= most_values and n_determiners < _MOST_DETERMINERS:
            for i in range(n_rows):
                twins[n_determiners * n_rows + i] = firsts[ranks[i]]
            n_determiners += 1


class DenseContent:
    """Rows by their ranks, so that the scale and offset of a column do not matter."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self.hashes = ranks, hash_ranks(ranks.columns)

    def shares(self, rows: np.ndarray, repeats: np.ndarray, n_distinct_x: int) -> np.ndarray:
        """The product of each row's values' shares: of `rows`, and of `rows` with their repeats.

        A column that a coarser one determines, as an airport does its latitude, is left out.
        """
        size, n_values = len(rows), int(self._ranks.n_distinct.max()) + 1
        twins = np.empty(min(len(self._ranks.n_distinct), _MOST_DETERMINERS) * size, np.int32)
        scratch = _Scratch(
            np.empty(size, np.int32), np.empty(2 * n_values), np.empty(n_values, np.int32), twins
        )
        order, shares = np.argsort(-self._ranks.n_distinct, kind="stable"), np.ones((size, 2))
        admit(rows, "distinct rows", np.intp, repeats.shape, (0, len(self.hashes) - 1))
        most_values = _MOST_VALUES_SHARE * n_distinct_x + 1
        _multiply_shares(self._ranks, order, rows, repeats * 1.0, most_values, scratch, shares)
        return shares.T


class SparseContent:
    def __init__(self, X: Any) -> None:
        self._X, self.hashes = X, sum_by_row(X, entry_hashes(X))

    def shares(self, rows: np.ndarray, repeats: np.ndarray, n_distinct_x: int) -> np.ndarray:
        """As for dense rows: start from a row of zeros, and put each entry in its place."""
        X, logs = self._X[rows], []
        owners = np.repeat(np.arange(len(rows)), np.diff(X.indptr))
        entries = np.unique(entry_hashes(X), return_inverse=True)[1]
        for shares in (np.full(len(rows), 1 / len(rows)), repeats / repeats.sum()):
            zeros = np.maximum(1 - np.bincount(X.indices, shares[owners], X.shape[1]), shares.min())
            changes = np.log(np.bincount(entries, shares[owners])[entries] / zeros[X.indices])
            logs.append(np.log(zeros).sum() + np.bincount(owners, changes, len(rows)))
        return np.exp(logs)


Content = DenseContent | SparseContent
