"""What rows contain, for telling them apart: hashes, and how likely a row is by chance."""

import zlib
from typing import Any

import numpy as np
from scipy import sparse

from skforest_ext.ensemble.columns import LEVEL, read_columns
from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import pointer, read_only, skip
from skforest_ext.jit.stream import random_word, scramble


@kernel
def _add_rank_hashes(columns: np.ndarray, hashes: np.ndarray) -> None:
    out = pointer(hashes)
    for row in range(hashes.size):
        out[row] = scramble(out[row])
    for column in range(columns.shape[0]):
        ranks = skip(pointer(columns), column * hashes.size)
        for row in range(hashes.size):
            out[row] += random_word(ranks[row], column)


@kernel
def _add_value_hashes(X: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(hashes.size):
        total = scramble(pointer(hashes)[row])
        for column in range(X.shape[1]):
            value = pointer(X)[row * X.shape[1] + column] + 0.0  # one zero and one NaN
            total += random_word(
                where(value == value, np.float64(value).view(np.int64), -1), column
            )
        pointer(hashes)[row] = total


def hash_ranks(columns: np.ndarray, hashes: np.ndarray | None = None) -> np.ndarray:
    """Row hashes of whole numbers given as `(n_columns, n_rows)`, continuing `hashes`."""
    hashes = np.zeros(columns.shape[1], np.uint64) if hashes is None else hashes.copy()
    _add_rank_hashes(read_only(columns.astype(np.int32, copy=False)), hashes)
    return hashes


def _entry_hashes(X: Any) -> np.ndarray:
    return hash_ranks(np.stack([X.indices, X.data.astype(np.float32).view(np.int32)]))


def hash_values(X: Any, hashes: np.ndarray | None = None) -> np.ndarray:
    """Row hashes of a float array or a tidy CSR matrix, continuing `hashes`."""
    if sparse.issparse(X):
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_entry_hashes(X))])
        sums = np.diff(running[X.indptr])
        return hash_ranks(sums.view(np.int32).reshape(-1, 2).T, hashes)
    hashes = np.zeros(len(X), np.uint64) if hashes is None else hashes.copy()
    _add_value_hashes(read_only(X), hashes)
    return hashes


def checksum(*arrays: np.ndarray | None) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(b"-" if array is None else np.ascontiguousarray(array).data, total)
    return total


def content_matrix(X: Any) -> Any:
    """Numbers that are equal where X's values are, for X that need not be numeric."""
    if sparse.issparse(X):
        return X
    columns = []
    for column in read_columns(X):
        if column.kind == LEVEL:
            texts = np.array([repr(value) for value in column.distinct or []], object)
            columns.append(column.mapped(np.argsort(np.argsort(texts))))
        else:
            columns.append(np.clip(column.numbers, -1e308, 1e308))
    return np.column_stack(columns)


class DenseContent:
    """Rows by their ranks, so that the scale and offset of a column do not matter."""

    def __init__(self, columns: np.ndarray) -> None:
        self._columns = columns
        self.hashes = hash_ranks(columns)

    def is_rarer(self, rows: np.ndarray, among: np.ndarray, share: float) -> np.ndarray:
        """Whether the product of each row's values' frequencies in `among` is below `share`."""
        chance = np.ones(len(rows))
        for ranks in self._columns:
            chance *= np.bincount(ranks[among])[ranks[rows]] / len(among)
            if chance.max() < share:
                break
        return chance < share


class SparseContent:
    def __init__(self, X: Any) -> None:
        self._X = X
        self.hashes = hash_values(X)

    def is_rarer(self, rows: np.ndarray, among: np.ndarray, share: float) -> np.ndarray:
        """As for dense rows: start from a row of zeros, and put each entry in its place."""
        others, X = self._X[among], self._X[rows]
        n_zeros = len(among) - np.bincount(others.indices, minlength=X.shape[1])
        log_zero = np.log(np.maximum(n_zeros, 1) / len(among))
        entries, counts = np.unique(_entry_hashes(others), return_counts=True)
        log_entry = np.log(counts[np.searchsorted(entries, _entry_hashes(X))] / len(among))
        owners = np.repeat(np.arange(len(rows)), np.diff(X.indptr))
        changes = np.bincount(owners, log_entry - log_zero[X.indices], len(rows))
        return log_zero.sum() + changes < np.log(share)
