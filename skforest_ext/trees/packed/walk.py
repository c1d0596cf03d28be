"""Walking rows down trees.

One walk is a chain of loads that each wait for the last, so hundreds of (tree, row) pairs take
turns, without branches, and each has its next node fetched meanwhile. A pair that has reached
its leaf stays there until the next sweep retires it and admits a new one. The pairs may be many
rows in one tree, or one row in many trees.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import Pointer, pointer, prefetch, reinterpret, scratch, skip
from skforest_ext.trees.packed.keys import level_of_key, make_keys, small_level_of_key
from skforest_ext.trees.packed.nodes import IS_SUBSET, MISSING_RIGHT, POOLED, Layout, cut_of

# Columns of a forest's `starts`, which has a row for each tree and one for the end.
NODE, LEAF, OWN, POOL, INNER, SHARED = range(6)
N_STARTS = 6
# The walker reports a node's number in 31 bits.
MAX_ADDRESS = 2**31 - 1

_PAIRS, _GROUP = 256, 8
# More keys than this do not stay in the cache, so they are fetched ahead too.
_CACHED_KEYS = 2**18
_STEPS_PER_SWEEP, _LAST_STEPS_PER_SWEEP = 8, 5


class _Walk(NamedTuple):
    words: Pointer
    starts: Pointer
    pool: Pointer
    n_rows: int
    key_shift: int  # what turns a link into its key's place in a row
    has_cold_keys: bool
    # For each pair under way: its node, its row's keys, and its place among the results.
    nodes: Pointer
    keys: Pointer
    pairs: Pointer

    @inline
    def pool_of(self, i: int) -> Pointer:
        tree = int64(np.uint32(self.pairs[i]) // np.uint32(self.n_rows))
        return skip(self.pool, self.starts[tree * N_STARTS + POOL])


@inline
def _is_listed(listed: Pointer, level: int) -> bool:
    place, size = 1, int64(listed[0])
    while size > 1:
        half = size >> 1
        place += where(listed[place + half] <= level, half, 0)
        size -= half
    return listed[place] == level


@inline
def _side(node: Pointer, layout: Layout, has_subsets: bool, key: Any, owner: Any, i: int) -> int:
    """1 if the key goes right. `owner.pool_of(i)` is only asked for if it is needed."""
    goes_right = int64(cut_of(node, layout) < key)
    if has_subsets:
        flags = int64(node[layout.link_word]) >> (layout.test_shift & 63)
        item, is_float64 = (
            where(flags & IS_SUBSET != 0, np.int32(node[0]), 0),
            layout.link_word == 2,
        )
        is_listed = item >> small_level_of_key(key, is_float64) & 1
        if item < 0:
            listed = skip(owner.pool_of(i), item - POOLED)
            is_listed = int64(_is_listed(listed, level_of_key(int64(key), is_float64)))
        goes_right = where(
            flags & IS_SUBSET != 0, is_listed ^ flags // MISSING_RIGHT & 1, goes_right
        )
    return goes_right


@inline
def _step(walk: _Walk, layout: Layout, has_subsets: bool, i: int) -> None:
    """Move one pair one level down."""
    at = walk.nodes[i]
    node = skip(walk.words, at * layout.n_words)
    key = uint64(walk.keys[i][int64(node[layout.link_word]) >> (walk.key_shift & 63)])
    at += (node[layout.steps_word] & layout.steps_mask) + _side(
        node, layout, has_subsets, key, walk, i
    )
    walk.nodes[i] = at
    prefetch(skip(walk.words, at * layout.n_words))


@inline
def _sweep(
    walk: _Walk,
    layout: Layout,
    has_subsets: bool,
    n_active: int,
    n_steps: int,
    want_items: bool,
    out: Pointer,
) -> int:
    """Advance all pairs, write their results so far, and keep and count those not yet done."""
    for i in range(n_active, n_active + (-n_active & (_GROUP - 1))):
        walk.nodes[i], walk.keys[i], walk.pairs[i] = walk.nodes[0], walk.keys[0], walk.pairs[0]
    for _ in range(n_steps):
        for i in range(n_active * walk.has_cold_keys):
            link = int64(walk.words[walk.nodes[i] * layout.n_words + layout.link_word])
            prefetch(skip(walk.keys[i], link >> (walk.key_shift & 63)))
        for group in range((n_active + _GROUP - 1) // _GROUP):
            for i in range(_GROUP):
                _step(walk, layout, has_subsets, group * _GROUP + i)
    n_kept = 0
    for i in range(n_active):
        at, keys, pair = walk.nodes[i], walk.keys[i], walk.pairs[i]
        node = skip(walk.words, at * layout.n_words)
        is_split = node[layout.steps_word] != 0
        out[pair] = node[0] if want_items else at
        walk.nodes[n_kept], walk.keys[n_kept], walk.pairs[n_kept] = at, keys, pair
        n_kept += is_split
    return n_kept


@kernel
def find_leaves(
    nodes: np.ndarray,
    layout_fields: tuple[int, ...],
    starts: np.ndarray,
    pool: np.ndarray,
    has_subsets: bool,
    keys: np.ndarray,
    rows: np.ndarray,
    want_items: bool,
    out: np.ndarray,
) -> None:
    """Set `out[tree, i]` to the item of the leaf of `keys[rows[i]]`, or else to that leaf's number.

    Empty `rows` are all. Numbers count from the first tree of `starts`. The layout comes as a
    plain tuple, which Numba takes in sooner.
    """
    layout, n_rows, (_, n_columns, n_sides) = Layout(*layout_fields), out.shape[1], keys.shape
    tree, first_node = pointer(starts), pointer(starts)[NODE]
    walk = _Walk(
        reinterpret(skip(pointer(nodes), first_node * layout.n_words), np.uint32),
        tree,
        pointer(pool),
        n_rows,
        layout.test_shift + 3 - n_sides,
        keys.size > _CACHED_KEYS,
        scratch(_PAIRS, first_node),
        scratch(_PAIRS, pointer(keys)),
        scratch(_PAIRS, first_node),
    )
    n_active, pair, row, results = 0, 0, 0, pointer(out)
    while n_active or pair < out.size:
        while n_active < _PAIRS and pair < out.size:
            n_new, root = min(_PAIRS - n_active, n_rows - row), tree[NODE] - first_node
            for i in range(n_new):
                walk.nodes[n_active + i], walk.pairs[n_active + i] = root, pair + i
                source = pointer(rows)[row + i] if rows.size else row + i
                walk.keys[n_active + i] = skip(pointer(keys), source * n_columns * n_sides)
            n_active, pair, row = n_active + n_new, pair + n_new, row + n_new
            if row == n_rows:
                tree, row = skip(tree, N_STARTS), 0
        n_steps = _STEPS_PER_SWEEP if pair < out.size else _LAST_STEPS_PER_SWEEP
        # Given as constants, the usual cases compile to half the instructions.
        usual = Layout(2, 1, 1, layout.test_shift, layout.steps_mask)
        if layout.n_words > 2:
            n_active = _sweep(walk, layout, has_subsets, n_active, n_steps, want_items, results)
        elif has_subsets:
            n_active = _sweep(walk, usual, True, n_active, n_steps, want_items, results)
        else:
            n_active = _sweep(walk, usual, False, n_active, n_steps, want_items, results)


class KeyedRows(NamedTuple):
    keys: np.ndarray
    stride: int
    n_sides: int


def keyed_rows(X: Any, is_float64: bool) -> KeyedRows:
    keys = make_keys(X, is_float64)
    return KeyedRows(keys, keys[0].size, keys.shape[2])


class Router(NamedTuple):
    """One packed tree, for kernels that go through it in their own order."""

    words: np.ndarray  # the nodes, unsigned
    layout: Layout
    pool: np.ndarray

    @inline
    def pool_of(self, i: int) -> Pointer:
        return self.pool

    @inline
    def test_at(self, at: int) -> int:
        link = self.words[at * self.layout.n_words + self.layout.link_word]
        return int64(link) >> (self.layout.test_shift & 63)

    @inline
    def feature_at(self, at: int) -> int:
        """-1 in a leaf."""
        return (self.test_at(at) >> 2) - 1

    @inline
    def left_of(self, at: int) -> int:
        """The right child follows it."""
        steps = self.words[at * self.layout.n_words + self.layout.steps_word]
        return at + int64(steps & self.layout.steps_mask)

    @inline
    def side(self, at: int, rows: KeyedRows, row: int) -> int:
        """1 if the row goes right."""
        test, node = self.test_at(at), skip(self.words, at * self.layout.n_words)
        key = uint64(rows.keys[row * rows.stride + (test >> (3 - rows.n_sides & 63))])
        return _side(node, self.layout, test & IS_SUBSET != 0, key, self, 0)
