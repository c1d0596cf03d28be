"""Hashes of rows, for telling them apart and for recognising the training data."""

import zlib
from typing import Any

import numpy as np
from scipy import sparse

from skforest_ext.checks import number_labels
from skforest_ext.data.columns import LEVEL, read_columns
from skforest_ext.data.targets import Targets
from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import pointer, read_only, skip
from skforest_ext.jit.stream import random_word, scramble
from skforest_ext.trees.ranks.ranking import SparseRanks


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
    narrow = columns if columns.dtype == np.uint16 else columns.astype(np.int32, copy=False)
    _add_rank_hashes(read_only(narrow), hashes)
    return hashes


@kernel
def _swap_in_stored(
    starts: np.ndarray,
    features: np.ndarray,
    ranks: np.ndarray,
    zeros: np.ndarray,
    hashes: np.ndarray,
) -> None:
    for row in range(hashes.size):
        for at in range(pointer(starts)[row], pointer(starts)[row + 1]):
            feature = pointer(features)[at]
            pointer(hashes)[row] += random_word(pointer(ranks)[at], feature)
            pointer(hashes)[row] -= random_word(pointer(zeros)[feature], feature)


def hash_sparse_ranks(ranks: SparseRanks) -> np.ndarray:
    """As `hash_ranks` of the same ranks laid out in full."""
    stored = ranks.stored
    hashes = hash_ranks(ranks.zeros[:, None]).repeat(stored.shape[0])
    starts, features, own = map(read_only, (stored.indptr, stored.indices, stored.data))
    _swap_in_stored(starts, features, own, ranks.zeros, hashes)
    return hashes


def hash_values(X: Any, hashes: np.ndarray | None = None) -> np.ndarray:
    """Row hashes of a float array or a tidy CSR matrix, continuing `hashes`."""
    if sparse.issparse(X):
        with np.errstate(over="ignore"):
            entries = hash_ranks(np.stack([X.indices, X.data.astype(np.float32).view(np.int32)]))
        sums = np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries)])[X.indptr])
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


def rank_targets(targets: Targets, rows: Any) -> np.ndarray:
    numbers = targets.numbers[rows].astype(np.int32 if targets.outputs.classes else np.float64)
    return np.array([number_labels(column, "y")[1] + 1 for column in numbers.T], np.int32)


def hash_rows(matrix: Any, targets: Targets, target_ranks: np.ndarray | None = None) -> np.ndarray:
    """Of X and y, blind to the last digits that a round trip through text may change."""
    target_ranks = rank_targets(targets, slice(None)) if target_ranks is None else target_ranks
    with np.errstate(over="ignore"):
        rounded = targets.numbers.astype(np.float32)
    return hash_values(matrix, hash_values(rounded, hash_ranks(target_ranks)))
