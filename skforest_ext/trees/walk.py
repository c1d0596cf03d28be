"""Walking rows down trees.

One walk is a chain of loads that each wait for the last, so hundreds of (tree, row) pairs
advance together, eight at a time and without branches. A pair that has reached its leaf
stays there until the next sweep retires it and admits a new one. The pairs may be many rows
in one tree, or one row in many trees.
"""

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel
from skforest_ext.jit.lanes import (
    LANES,
    Lanes,
    as_lanes,
    gather,
    lane_bits,
    lane_numbers,
    lane_of,
    lowest_bit,
    to_integers,
    where,
)
from skforest_ext.jit.pointers import Pointer, pointer, scratch, skip
from skforest_ext.trees.nodes import INLINE_LEVELS, IS_SUBSET, MISSING_RIGHT, POOLED, Layout

# Columns of a forest's `starts`, which has a row for each tree and one for the end.
NODE, LEAF, OWN, POOL, INNER, SHARED = range(6)
N_STARTS = 6
# The walker addresses nodes' words and X's values with 31 bits.
MAX_ADDRESS = 2**31 - 1

_PAIRS = 256
_ROOM = _PAIRS + LANES
_STEPS_PER_SWEEP = 5


@inline
def _is_listed(listed: Pointer, level: int) -> bool:
    place, size = 1, int64(listed[0])
    while size > 1:
        half = size >> 1
        place += where(listed[place + half] <= level, half, 0)
        size -= half
    return listed[place] == level


@inline
def _listed_lanes(
    items: Lanes, values: Lanes, is_subset: Lanes, pool: Pointer, pool_starts: Pointer
) -> Lanes:
    """In which lanes the node is a subset split that lists the row's level."""
    is_subset &= (values >= 0.0) & (values < 2.0**16)
    levels = to_integers(where(is_subset, values, 0.0))
    is_listed = (levels < INLINE_LEVELS) & (items >= 0) & ((items >> (levels & 31)) & 1 == 1)
    pooled = lane_bits(is_subset & (items < 0))
    while pooled:
        lane = lowest_bit(pooled)
        pooled &= pooled - 1
        listed = skip(pool, pool_starts[lane] + (int64(lane_of(items, lane)) - POOLED))
        is_listed |= (lane_numbers() == lane) & _is_listed(listed, int64(lane_of(levels, lane)))
    return is_listed & is_subset


@inline
def _step(
    words: Pointer,
    layout: Layout,
    X: Pointer,
    at: Pointer,
    origins: Pointer,
    pool: Pointer,
    pool_starts: Pointer,
    has_subsets: bool,
) -> None:
    """Move eight pairs one level down."""
    links = gather(skip(words, layout.link_word), at, words)
    features = links & ((1 << layout.feature_bits) - 1)
    values = gather(X, as_lanes(origins)[0] + features, X)
    missing_right = links & (MISSING_RIGHT << layout.feature_bits) != 0
    goes_right = (values > gather(words, at, X)) | ((values != values) & missing_right)
    if has_subsets:
        is_subset = links & (IS_SUBSET << layout.feature_bits) != 0
        is_listed = _listed_lanes(gather(words, at, words), values, is_subset, pool, pool_starts)
        goes_right = where(is_subset, is_listed ^ missing_right, goes_right)
    if layout.steps_word != layout.link_word:
        links = gather(skip(words, layout.steps_word), at, words)
    steps = links >> layout.steps_shift
    steps -= where(goes_right & (steps != 0), -1, 0)
    as_lanes(at)[0] += steps * layout.n_words


@kernel
def find_leaves(
    nodes: np.ndarray,
    layout: Layout,
    starts: np.ndarray,
    pool: np.ndarray,
    has_subsets: bool,
    X: np.ndarray,
    rows: np.ndarray,
    want_items: bool,
    out: np.ndarray,
) -> None:
    """Set `out[tree, i]` to the item of the leaf of `X[rows[i]]`, or else to its first word.

    Words count from the first tree of `starts`.
    """
    keep_loops_plain()
    at, origins = scratch(_ROOM, np.int32), scratch(_ROOM, np.int32)
    pairs, pool_starts = scratch(_ROOM, np.int32), scratch(_ROOM, np.int64)
    first_node = pointer(starts)[NODE]
    words, results = skip(pointer(nodes), first_node * layout.n_words), pointer(out)
    n_active = pair = row = 0
    tree = pointer(starts)
    while n_active or pair < out.size:
        while n_active < _PAIRS and pair < out.size:
            n_new, root = min(_PAIRS - n_active, rows.size - row), tree[NODE] - first_node
            for i in range(n_new):
                at[n_active + i], pairs[n_active + i] = root * layout.n_words, pair + i
                origins[n_active + i] = pointer(rows)[row + i] * X.shape[1]
                pool_starts[n_active + i] = tree[POOL]
            n_active, pair, row = n_active + n_new, pair + n_new, row + n_new
            if row == rows.size:
                tree, row = skip(tree, N_STARTS), 0
        for i in range(n_active, n_active + (-n_active & (LANES - 1))):
            at[i], origins[i], pool_starts[i] = at[0], origins[0], pool_starts[0]

        for _ in range(_STEPS_PER_SWEEP):
            for group in range((n_active + LANES - 1) // LANES):
                i = group * LANES
                _step(
                    words,
                    layout,
                    pointer(X),
                    skip(at, i),
                    skip(origins, i),
                    pointer(pool),
                    skip(pool_starts, i),
                    has_subsets,
                )

        n_kept = 0
        for i in range(n_active):
            word = at[i]
            results[pairs[i]] = words[word] if want_items else word
            at[n_kept], origins[n_kept], pairs[n_kept] = word, origins[i], pairs[i]
            if has_subsets:
                pool_starts[n_kept] = pool_starts[i]
            n_kept += words[word + layout.steps_word] != 0
        n_active = n_kept


@inline
def _regression_values(
    item: int, start: Pointer, shared: Pointer, own: Pointer, width: int
) -> Pointer:
    table = skip(own, start[OWN] * width) if item & 1 else skip(shared, start[SHARED])
    return skip(table, (item >> 1) * width)


@inline
def _add_votes(shares: Pointer, width: int, n_classes: int, out: Pointer) -> None:
    for first in range(0, width, n_classes):
        winner = first
        for label in range(first + 1, first + n_classes):
            winner = where(shares[label] > shares[winner], label, winner)
        out[winner] += 1.0


@kernel
def add_leaf_values(
    items: np.ndarray,
    starts: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    n_classes: int,
    hard: bool,
    out: np.ndarray,
) -> None:
    """Add each tree's value to each row of `out`, tree by tree, so that sums never vary.

    `n_classes` is 0 for regression. With `hard`, a leaf gives all to its likeliest class.
    """
    keep_loops_plain()
    n_trees, n_rows = items.shape
    width, sums = out.shape[1], pointer(out)
    for tree in range(n_trees):
        start, leaves = skip(pointer(starts), tree * N_STARTS), skip(pointer(items), tree * n_rows)
        if width == 1 and n_classes == 0:
            for row in range(n_rows):
                sums[row] += _regression_values(
                    leaves[row], start, pointer(shared), pointer(own), 1
                )[0]
            continue
        own_values = skip(pointer(own), start[OWN] * width)
        for row in range(n_rows):
            index = leaves[row] >> 1
            if leaves[row] & 1 == 0:
                sums[row * width + index] += 1.0
            elif hard and n_classes:
                _add_votes(
                    skip(own_values, index * width), width, n_classes, skip(sums, row * width)
                )
            else:
                for column in range(width):
                    sums[row * width + column] += own_values[index * width + column]


@kernel
def add_leaf_gaps(
    items: np.ndarray,
    starts: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add the gaps from each row's anchor to each regression tree's value, and their squares."""
    keep_loops_plain()
    (n_trees, n_rows), width = items.shape, sums.shape[1]
    for tree in range(n_trees):
        start, leaves = skip(pointer(starts), tree * N_STARTS), skip(pointer(items), tree * n_rows)
        for row in range(n_rows):
            values = _regression_values(leaves[row], start, pointer(shared), pointer(own), width)
            for cell in range(row * width, (row + 1) * width):
                gap = values[cell - row * width] - pointer(anchors)[cell]
                pointer(sums)[cell] += gap
                pointer(squares)[cell] += gap * gap


@kernel
def has_infinity(X: np.ndarray) -> bool:
    found = False
    for i in range(X.size):
        found |= abs(pointer(X)[i]) == np.inf
    return found
