"""Each value's rank in its column, found once for the whole forest.

Ranks count distinct values from 1; a missing value has rank 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64
from scipy import sparse

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.pointers import AHEAD, Pointer, pointer, prefetch, read_only, skip
from skforest_ext.parallel import count_threads, even_spans, map_in_threads

_COLUMNS_PER_TASK, _VALUES_PER_TASK = 8, 2**16
_SECONDS_PER_VALUE = 15e-9
_ROW_BITS = 2**32 - 1
_FLOAT32_MAX = float(np.finfo(np.float32).max)

# float32 visibly coarsens a column if it mixes different values in this share of its
# distinct results (unless a million remain), or moves this many rows onto another value.
_VISIBLE_SHARE, _AMPLE_VALUES, _VISIBLE_ROWS = 0.1, 1_000_000, 20
# Values this close differ by rounding alone, as 0.1 + 0.2 and 0.3 do.
_ROUNDING_NOISE = 4e-16


class Ranks(NamedTuple):
    columns: np.ndarray  # (n_features, n_rows); uint16 if that holds them, else int32
    n_distinct: np.ndarray
    coarsened: np.ndarray  # the columns that need float64


class SparseRanks(NamedTuple):
    stored: Any  # CSR, entry for entry as X
    zeros: np.ndarray  # by feature: the rank of the values that are not stored
    n_distinct: np.ndarray
    coarsened: np.ndarray


@kernel
def _sortable_words(X: np.ndarray, first: int, words: np.ndarray, lossy: np.ndarray) -> None:
    """For each value, a word that sorts as its float32 does, with the row in its low half."""
    n_columns, n_rows = words.shape
    out, flags = pointer(words), pointer(lossy)
    for row in range(n_rows):
        values = skip(pointer(X), row * X.shape[1] + first)
        for column in range(n_columns):
            value = values[column]
            single = np.float32(value) + np.float32(0)  # -0.0 becomes 0.0
            bits = int64(np.float32(single).view(np.int32))
            order = bits ^ ((bits >> 31) & (2**31 - 1))
            missing = value != value
            out[column * n_rows + row] = ((-(2**31) if missing else order) << 32) | row
            if abs(value) > _FLOAT32_MAX:
                flags[column] |= 2
            elif flags[column] == 0 and single != value and not missing:
                flags[column] = 1


@inline
def _count_moved(values: Pointer, stride: int, words: Pointer, n_words: int) -> int:
    """How many of the rows that share one float32 differ from the least of them."""
    least = np.inf
    for i in range(n_words):
        least = min(least, values[(words[i] & _ROW_BITS) * stride])
    n_moved = 0
    for i in range(n_words):
        n_moved += values[(words[i] & _ROW_BITS) * stride] - least > abs(least) * _ROUNDING_NOISE
    return n_moved


@kernel
def _count_coarsened(X: np.ndarray, column: int, ordered: np.ndarray) -> tuple[int, int]:
    """How many float32 values stand for several values, and the most rows moved to one."""
    words, values = pointer(ordered), skip(pointer(X), column)
    n_mixed = most_moved = start = 0
    for end in range(1, ordered.size + 1):
        if end == ordered.size or words[end] >> 32 != words[start] >> 32:
            if end - start > 1:
                n_moved = _count_moved(values, X.shape[1], skip(words, start), end - start)
                n_mixed += n_moved > 0
                most_moved = max(most_moved, n_moved)
            start = end
    return n_mixed, most_moved


@kernel
def _number_values(ordered: np.ndarray, ranks: np.ndarray, n_distinct: np.ndarray) -> None:
    n_columns, n_rows = ordered.shape
    for column in range(n_columns):
        words, out = skip(pointer(ordered), column * n_rows), skip(pointer(ranks), column * n_rows)
        rank, previous = 0, -(2**31)
        for i in range(n_rows):
            prefetch(skip(out, words[min(i + AHEAD, n_rows - 1)] & _ROW_BITS))
            rank += words[i] >> 32 != previous
            previous = words[i] >> 32
            out[words[i] & _ROW_BITS] = rank
        pointer(n_distinct)[column] = rank


def _rank_exactly(values: np.ndarray, ranks: np.ndarray) -> int:
    present = ~np.isnan(values)
    distinct, inverse = np.unique(values[present], return_inverse=True)
    ranks[:] = 0
    ranks[present] = inverse + 1
    return len(distinct)


def _is_coarsened(X: np.ndarray, column: int, ordered: np.ndarray, n_distinct: int) -> bool:
    n_mixed, most_moved = _count_coarsened(X, column, ordered)
    many_mixed = n_mixed > _VISIBLE_SHARE * n_distinct and n_distinct < _AMPLE_VALUES
    return many_mixed or most_moved >= _VISIBLE_ROWS


def rank_columns(X: np.ndarray, n_jobs: int | None = None) -> Ranks:
    """Rank a float32 or float64 matrix without infinities.

    Values that round to one float32 share a rank, unless that visibly coarsens their column.
    """
    X = read_only(X)
    n_rows, n_features = X.shape
    columns = np.empty((n_features, n_rows), np.uint16 if n_rows < 2**16 else np.int32)
    n_distinct = np.empty(n_features, np.int32)
    coarsened = np.zeros(n_features, bool)
    n_threads = count_threads(n_jobs, X.size * _SECONDS_PER_VALUE)
    per_task = max(_COLUMNS_PER_TASK, _VALUES_PER_TASK // n_rows)
    n_tasks = -(-n_features // (per_task * n_threads)) * n_threads

    def rank(span: tuple[int, int]) -> None:
        first, stop = span
        words, lossy = np.empty((stop - first, n_rows), np.int64), np.zeros(stop - first, np.uint8)
        _sortable_words(X, first, words, lossy)
        words.sort(axis=1)
        _number_values(words, columns[first:stop], n_distinct[first:stop])
        for column in (first + np.flatnonzero(lossy)).tolist():
            ordered, is_too_large = words[column - first], lossy[column - first] > 1
            if is_too_large or _is_coarsened(X, column, ordered, n_distinct[column]):
                coarsened[column] = True
                n_distinct[column] = _rank_exactly(X[:, column], columns[column])

    map_in_threads(rank, even_spans(n_features, n_tasks), n_threads)
    return Ranks(columns, n_distinct, coarsened)


def rank_sparse_columns(X: Any, n_jobs: int | None = None) -> SparseRanks:
    """The ranks that a tidy CSR matrix would get as an array.

    Columns of about equal size are ranked together, each filled up with some of its zeros.
    """
    (n_rows, n_features), ranks = X.shape, np.empty(X.nnz, np.int32)
    places = sparse.csr_array((np.arange(X.nnz), X.indices, X.indptr), X.shape).tocsc()
    sizes = np.diff(places.indptr)
    heights = np.minimum(2 ** np.frexp(sizes)[1].astype(np.int64), n_rows)
    zeros, n_distinct = np.zeros((2, n_features), np.int32)
    coarsened = np.zeros(n_features, bool)
    for height in np.unique(heights):
        features = np.flatnonzero(heights == height)
        own, is_stored = places[:, features].data, np.arange(height) < sizes[features, None]
        values = np.zeros((height, len(features)), X.dtype)
        values.T[is_stored] = X.data[own]
        columns, n_distinct[features], coarsened[features] = rank_columns(values, n_jobs)
        ranks[own], zeros[features] = columns[is_stored], columns[:, -1] * ~is_stored[:, -1]
    return SparseRanks(
        sparse.csr_array((ranks, X.indices, X.indptr), X.shape), zeros, n_distinct, coarsened
    )
