"""The training rows' ranks, laid out for the lanes to read."""

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.pointers import load_word, pointer, read_only, skip
from skforest_ext.parallel import count_threads, even_spans, map_in_threads

_ROWS_PER_TILE = 128


class RankTable(NamedTuple):
    """Ranks row by row, each in the fewest bytes, so a node's rows share few cache lines."""

    packed: np.ndarray
    row_bytes: int
    offsets: np.ndarray
    masks: np.ndarray
    n_distinct: np.ndarray

    def frozen(self) -> RankTable:
        """With read-only arrays, as a worker process may get them."""
        arrays = (read_only(array) for array in self[2:])
        return RankTable(read_only(self.packed), self.row_bytes, *arrays)


@inline
def rank_at(table: RankTable, row: int, feature: int) -> int:
    line = skip(table.packed, row * table.row_bytes)
    return int64(load_word(skip(line, table.offsets[feature])) & table.masks[feature])


@kernel
def _pack_rows(
    columns: np.ndarray,
    places: np.ndarray,
    edges: np.ndarray,
    packed: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Of the rows `first` to `stop`, a few at a time, so that their lines stay in the cache."""
    offsets, row_bytes = pointer(edges), pointer(edges)[edges.size - 1]
    for start in range(first, stop, _ROWS_PER_TILE):
        for column in range(columns.shape[0]):
            ranks = skip(pointer(columns), column * columns.shape[1])
            for byte in range(offsets[column + 1] - offsets[column]):
                out = skip(pointer(packed), offsets[column] + byte)
                for row in range(start, min(start + _ROWS_PER_TILE, stop)):
                    place = int64(pointer(places)[row])
                    if place >= 0:
                        out[place * row_bytes] = ranks[row] >> 8 * byte


def build_rank_table(
    columns: np.ndarray,
    features: np.ndarray,
    n_distinct: np.ndarray,
    order: np.ndarray,
    n_jobs: int | None = None,
) -> RankTable:
    """Of the rows `order` of the `columns`, which are those of the sorted `features`.

    A row may come several times running. The other features take no room.
    """
    firsts = np.flatnonzero(np.diff(order, prepend=-1))
    if len(firsts) < len(order):
        table = build_rank_table(columns, features, n_distinct, order[firsts], n_jobs)
        lines = table.packed[:-4].reshape(len(firsts), table.row_bytes)
        lines = lines.repeat(np.diff([*firsts, len(order)]), 0)
        return table._replace(packed=np.pad(lines.ravel(), (0, 4)))
    widths = np.zeros(len(n_distinct), np.int64)
    widths[features] = np.maximum(np.frexp(n_distinct[features])[1] + 7 >> 3, 1)
    offsets = np.concatenate([[0], np.cumsum(widths)]).astype(np.int32)
    masks = (2 ** np.minimum(8 * widths, 31) - 1).astype(np.int32)
    row_bytes = int(offsets[-1])
    # Every rank is read as four bytes, the last one too.
    packed = np.zeros(len(order) * row_bytes + 4, np.uint8)
    places, edges = np.full(columns.shape[1], -1, np.int32), offsets[np.append(features, -1)]
    places[order] = np.arange(len(order))
    n_threads = count_threads(n_jobs, columns.size * 2e-9)
    spans = even_spans(len(places), n_threads)
    map_in_threads(lambda span: _pack_rows(columns, places, edges, packed, *span), spans, n_threads)
    return RankTable(packed, row_bytes, offsets, masks, n_distinct)
