"""Walking sparse rows down trees, 64 at a time.

Such trees are deep, and at most nodes all the rows that arrive have a zero. So a set of rows is
one word, with a bit for each, and so is the set of those that store a value for a feature. Only
the rows in both are looked at; all the others go where zero goes, in one step.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.lanes import count_bits, lowest_bit
from skforest_ext.jit.pointers import Pointer, pointer, prefetch, read_only, reinterpret, skip
from skforest_ext.trees.packed.keys import float32_key, float64_key
from skforest_ext.trees.packed.matrices import SparseValues, readable_values
from skforest_ext.trees.packed.nodes import Layout, cut_of
from skforest_ext.trees.packed.walk import N_STARTS, NODE

_BLOCK = 64
_RING = 4 * _BLOCK
# With more of X stored than this, laying a few rows at a time out in full is quicker.
_MOST_STORED = 1 / 16


class _Block(NamedTuple):
    """The entries of up to 64 rows, feature by feature."""

    holders: np.ndarray  # by feature: a bit for each row; all 0 between uses
    firsts: np.ndarray  # by feature: its place in `keys`, from 1; all 0 between uses
    keys: np.ndarray
    waiting: np.ndarray  # a ring of nodes, each with the rows that are yet to go on from it


@inline
def _key(value: Any, layout: Layout) -> Any:
    return uint64(float64_key(value) if layout.link_word == 2 else float32_key(value) & 2**32 - 1)


@inline
def _place(block: _Block, feature: int, bit: int) -> int:
    return block.firsts[feature] + count_bits(block.holders[feature] & bit - 1)


@inline
def _load(block: _Block, X: SparseValues, rows: Pointer, n_rows: int, layout: Layout) -> None:
    for i in range(n_rows):
        for at in range(X.starts[rows[i]], X.starts[rows[i] + 1]):
            block.holders[X.features[at]] |= 1 << i
    n_keys = 1
    for i in range(n_rows):
        for at in range(X.starts[rows[i]], X.starts[rows[i] + 1]):
            feature = X.features[at]
            is_new = block.firsts[feature] == 0
            block.firsts[feature] += n_keys * is_new
            n_keys += count_bits(block.holders[feature]) * is_new
            block.keys[_place(block, feature, 1 << i)] = _key(X.values[at], layout)


@inline
def _enqueue(block: _Block, end: int, node: int, rows: int) -> int:
    block.waiting[end & _RING - 1], block.waiting[end + 1 & _RING - 1] = node, rows
    return end + 2 * (rows != 0)


@inline
def _descend(
    block: _Block,
    words: Pointer,
    layout: Layout,
    at: int,
    rows: int,
    want_items: bool,
    out: Pointer,
) -> None:
    """Breadth first, so that the next few steps never wait for this one."""
    zero, first, end = _key(0.0, layout), 0, _enqueue(block, 0, at, rows)
    while first < end:
        at, rows = block.waiting[first & _RING - 1], block.waiting[first + 1 & _RING - 1]
        node, first = skip(words, at * layout.n_words), first + 2
        steps, cut = int64(node[layout.steps_word] & layout.steps_mask), cut_of(node, layout)
        while rows and not steps:
            out[lowest_bit(rows)] = node[0] if want_items else at
            rows &= rows - 1
        if steps:
            prefetch(skip(node, steps * layout.n_words))
            feature = (int64(node[layout.link_word]) >> (layout.test_shift + 2 & 63)) - 1
            stored, turning, zero_side = rows & block.holders[feature], 0, cut < zero
            if not stored:
                end = _enqueue(block, end, at + steps + zero_side, rows)
                continue
            while stored:
                bit = stored & -stored
                turning |= bit * ((cut < block.keys[_place(block, feature, bit)]) != zero_side)
                stored ^= bit
            end = _enqueue(block, end, at + steps + zero_side, rows ^ turning)
            end = _enqueue(block, end, at + steps + 1 - zero_side, turning)


@kernel
def _walk_blocks(
    nodes: np.ndarray,
    layout: Layout,
    starts: np.ndarray,
    matrix: Any,
    rows: np.ndarray,
    scratch: _Block,
    want_items: bool,
    out: np.ndarray,
) -> None:
    X, block, first_node = pointer(matrix), pointer(scratch), pointer(starts)[NODE]
    words = reinterpret(skip(pointer(nodes), first_node * layout.n_words), np.uint32)
    for top in range(0, rows.size, _BLOCK):
        own, n_rows = skip(pointer(rows), top), min(_BLOCK, rows.size - top)
        _load(block, X, own, n_rows, layout)
        everyone = (1 << n_rows - 1 << 1) - 1
        for tree in range(out.shape[0]):
            root, leaves = (
                pointer(starts)[tree * N_STARTS + NODE],
                skip(pointer(out), tree * rows.size + top),
            )
            _descend(block, words, layout, root - first_node, everyone, want_items, leaves)
        for i in range(n_rows):
            for at in range(X.starts[own[i]], X.starts[own[i] + 1]):
                block.holders[X.features[at]] = block.firsts[X.features[at]] = 0


def is_walked_sparse(X: Any, has_subsets: bool) -> bool:
    return not (
        isinstance(X, np.ndarray) or has_subsets or X.nnz > _MOST_STORED * math.prod(X.shape)
    )


def find_sparse_leaves(
    nodes: np.ndarray,
    layout: Layout,
    starts: np.ndarray,
    X: Any,
    rows: np.ndarray,
    want_items: bool,
) -> np.ndarray:
    """As `find_leaves`, of a tidy CSR matrix in the type that the trees compare."""
    out, rows = np.empty((len(starts), len(rows)), np.int32), read_only(rows.astype(np.int64))
    longest = int((X.indptr[rows + 1] - X.indptr[rows]).max(initial=0))
    block = _Block(
        np.zeros(X.shape[1], np.int64),
        np.zeros(X.shape[1], np.int32),
        np.empty(_BLOCK * longest + 1, np.uint64),
        np.empty(_RING, np.int64),
    )
    _walk_blocks(nodes, layout, starts, readable_values(X), rows, block, want_items, out)
    return out
