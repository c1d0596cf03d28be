"""The rows that share the most leaves with a row: exact, without visiting its largest leaves.

A row's leaves are counted off from the smallest up. Now and then the leading candidates are
compared with it in full, which gives a count to beat. Once the leaves that remain are too few to
lift a stranger past that, only the candidates that they could lift need to be compared.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.pointers import Pointer, pointer, prefetch, skip

# Comparing two rows in a tree costs about this share of counting one row of a leaf.
_COMPARING_COST = 0.25
_FIRST_ROUND = 2048  # rows to count before the first comparing


class Library(NamedTuple):
    """The rows to choose from. Leaves are numbered through the whole forest."""

    leaves: np.ndarray  # by row and tree
    starts: np.ndarray  # by leaf, in `rows`
    rows: np.ndarray


class _Search(NamedTuple):
    counts: np.ndarray  # by row of the library: all 0 between uses, and below 0 once it is settled
    candidates: np.ndarray
    tallies: np.ndarray  # by count


@inline
def _offer(rows: Pointer, counts: Pointer, k: int, row: int, count: int) -> None:
    """Keep the best `k`, the highest first."""
    if count > counts[k - 1]:
        while k > 1 and counts[k - 2] < count:
            k -= 1
            rows[k], counts[k] = rows[k - 1], counts[k - 1]
        rows[k - 1], counts[k - 1] = row, count


@inline
def _tally(search: _Search, n_candidates: int, n_trees: int) -> None:
    """For each count, how many unsettled candidates have at least that."""
    for count in range(n_trees + 2):
        search.tallies[count] = 0
    for i in range(n_candidates):
        search.tallies[max(search.counts[search.candidates[i]], 0)] += 1
    for count in range(n_trees, 0, -1):
        search.tallies[count] += search.tallies[count + 1]


@kernel
def _find_closest(
    leaves: np.ndarray,
    by_size: np.ndarray,
    library: Library,
    first_self: int,
    scratch: _Search,
    rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Row `i` is the library's `first_self + i`, and so left out, unless that is negative."""
    (n_rows, n_trees), k, books, search = (
        leaves.shape,
        rows.shape[1],
        pointer(library),
        pointer(scratch),
    )
    for row in range(n_rows):
        own, order = skip(pointer(leaves), row * n_trees), skip(pointer(by_size), row * n_trees)
        best_rows, best = skip(pointer(rows), row * k), skip(pointer(counts), row * k)
        n_candidates, n_left, n_counted, n_uncounted, budget = 0, n_trees, 0, 0, _FIRST_ROUND
        for tree in range(n_trees):
            n_uncounted += books.starts[own[tree] + 1] - books.starts[own[tree]]
            prefetch(skip(books.rows, books.starts[own[tree]]))
        if first_self >= 0:
            search.candidates[0], search.counts[first_self + row], n_candidates = (
                first_self + row,
                -n_trees - 1,
                1,
            )
        is_done = False
        while not is_done:
            while n_left and n_counted < budget:
                leaf, n_left = own[order[n_trees - n_left]], n_left - 1
                for at in range(books.starts[leaf], books.starts[leaf + 1]):
                    other = search.candidates[n_candidates] = books.rows[at]
                    n_candidates += search.counts[other] == 0
                    search.counts[other] += 1
                n_counted += books.starts[leaf + 1] - books.starts[leaf]
            _tally(search, n_candidates, n_trees)
            least, budget = best[k - 1] - n_left + 1, 2 * n_counted
            cost = search.tallies[max(least, 1)] * n_trees * _COMPARING_COST
            is_done = n_left == 0 or (least > 0 and cost < min(n_counted, n_uncounted - n_counted))
            quota = n_candidates
            if not is_done:  # only the leaders
                least, quota = n_trees, 2 * k
                while least > 1 and search.tallies[least] < k:
                    least -= 1
            for i in range(n_candidates):
                other = search.candidates[i]
                count = int64(search.counts[other])
                if count >= max(least, 1) and count + n_left > best[k - 1] and quota:
                    theirs, count = (
                        skip(books.leaves, int64(other) * n_trees),
                        count * (n_left == 0),
                    )
                    for tree in range(n_trees if n_left else 0):
                        count += theirs[tree] == own[tree]
                    _offer(best_rows, best, k, other, count)
                    search.counts[other], quota = -n_trees - 1, quota - 1
        for i in range(n_candidates):
            search.counts[search.candidates[i]] = 0


def closest_rows(
    leaves: np.ndarray, library: Library, k: int, first_self: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `leaves`, `k` rows of the library and the leaves that each shares with it."""
    by_size = np.argsort(library.starts[leaves + 1] - library.starts[leaves], axis=1, kind="stable")
    size, (rows, counts) = len(library.leaves), np.zeros((2, len(leaves), k), np.int32)
    scratch = _Search(
        np.zeros(size, np.int32),
        np.empty(size + 1, np.int32),
        np.empty(leaves.shape[1] + 2, np.int32),
    )
    _find_closest(leaves, by_size, library, first_self, scratch, rows, counts)
    return rows, counts
