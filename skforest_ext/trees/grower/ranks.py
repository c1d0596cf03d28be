"""Each value's rank in its column, found once for the whole forest.

Ranks count distinct values from 1; a missing value has rank 0.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.pointers import AHEAD, Pointer, load_word, pointer, prefetch, read_only, skip
from skforest_ext.parallel import count_threads, even_spans, map_in_threads

_COLUMNS_PER_TASK, _ROWS_PER_TILE = 8, 128
_SECONDS_PER_VALUE = 15e-9
_ROW_BITS = 2**32 - 1
_FLOAT32_MAX = float(np.finfo(np.float32).max)

# float32 visibly coarsens a column if it mixes different values in this share of its
# distinct results (unless a million remain), or moves this many rows onto another value.
_VISIBLE_SHARE, _AMPLE_VALUES, _VISIBLE_ROWS = 0.1, 1_000_000, 20
# Values this close differ by rounding alone, as 0.1 + 0.2 and 0.3 do.
_ROUNDING_NOISE = 4e-16


class Ranks(NamedTuple):
    columns: np.ndarray  # int32, (n_features, n_rows)
    n_distinct: np.ndarray
    coarsened: np.ndarray  # the columns that need float64


class RankTable(NamedTuple):
    """Ranks row by row, each in the fewest bytes, so a node's rows share few cache lines."""

    packed: np.ndarray
    row_bytes: int
    offsets: np.ndarray
    masks: np.ndarray
    n_distinct: np.ndarray

    def frozen(self) -> "RankTable":
        """With read-only arrays, as a worker process may get them."""
        arrays = (read_only(array) for array in self[2:])
        return RankTable(read_only(self.packed), self.row_bytes, *arrays)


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
def _number_values(ordered: np.ndarray, ranks: np.ndarray) -> int:
    words, out = pointer(ordered), pointer(ranks)
    rank, previous = 0, -(2**31)
    for i in range(ordered.size):
        prefetch(skip(out, words[min(i + AHEAD, ordered.size - 1)] & _ROW_BITS))
        rank += words[i] >> 32 != previous
        previous = words[i] >> 32
        out[words[i] & _ROW_BITS] = rank
    return rank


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
    columns = np.empty((n_features, n_rows), np.int32)
    n_distinct = np.empty(n_features, np.int32)
    coarsened = np.zeros(n_features, bool)
    n_threads = count_threads(n_jobs, X.size * _SECONDS_PER_VALUE)
    n_tasks = -(-n_features // (_COLUMNS_PER_TASK * n_threads)) * n_threads

    def rank(block: np.ndarray) -> None:
        words, lossy = np.empty((len(block), n_rows), np.int64), np.zeros(len(block), np.uint8)
        _sortable_words(X, block[0], words, lossy)
        words.sort(axis=1)
        for column, ordered, loss in zip(block, words, lossy, strict=True):
            n_distinct[column] = count = _number_values(ordered, columns[column])
            if loss > 1 or (loss and _is_coarsened(X, column, ordered, count)):
                coarsened[column] = True
                n_distinct[column] = _rank_exactly(X[:, column], columns[column])

    map_in_threads(rank, np.array_split(np.arange(n_features), min(n_tasks, n_features)), n_threads)
    return Ranks(columns, n_distinct, coarsened)


@inline
def rank_at(table: RankTable, row: int, feature: int) -> int:
    line = skip(table.packed, row * table.row_bytes)
    return int64(load_word(skip(line, table.offsets[feature])) & table.masks[feature])


@kernel
def _pack_rows(
    columns: np.ndarray, places: np.ndarray, table: RankTable, first: int, stop: int
) -> None:
    """Of the caller's rows `first` to `stop`, whose lines of `table` stay in the cache."""
    packed, offsets = pointer(table.packed), pointer(table.offsets)
    for start in range(first, stop, _ROWS_PER_TILE):
        for feature in range(columns.shape[0]):
            ranks = skip(pointer(columns), feature * columns.shape[1])
            for byte in range(offsets[feature + 1] - offsets[feature]):
                out = skip(packed, offsets[feature] + byte)
                for row in range(start, min(start + _ROWS_PER_TILE, stop)):
                    place = pointer(places)[row]
                    if place >= 0:
                        out[place * table.row_bytes] = ranks[row] >> 8 * byte


def build_rank_table(ranks: Ranks, order: np.ndarray, n_jobs: int | None = None) -> RankTable:
    """The ranks of the rows `order`, in that order. A row may come several times running."""
    firsts = np.flatnonzero(np.diff(order, prepend=-1))
    if len(firsts) < len(order):
        table = build_rank_table(ranks, order[firsts], n_jobs)
        lines = table.packed[:-3].reshape(len(firsts), -1).repeat(np.diff([*firsts, len(order)]), 0)
        return table._replace(packed=np.pad(lines.ravel(), (0, 3)))
    widths = np.array([max(1, -(-int(n).bit_length() // 8)) for n in ranks.n_distinct])
    offsets = np.concatenate([[0], np.cumsum(widths)]).astype(np.int32)
    masks = (2 ** np.minimum(8 * widths, 31) - 1).astype(np.int32)
    row_bytes = int(offsets[-1])
    # Every rank is read as four bytes, the last one too.
    table = RankTable(
        np.zeros(len(order) * row_bytes + 3, np.uint8), row_bytes, offsets, masks, ranks.n_distinct
    )
    places = np.full(ranks.columns.shape[1], -1, np.int32)
    places[order] = np.arange(len(order))
    n_threads = count_threads(n_jobs, ranks.columns.size * 2e-9)
    spans = even_spans(len(places), n_threads)
    map_in_threads(lambda span: _pack_rows(ranks.columns, places, table, *span), spans, n_threads)
    return table
