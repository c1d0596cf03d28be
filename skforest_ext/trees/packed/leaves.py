"""Summing the values of the leaves that rows have reached."""

import numpy as np

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel
from skforest_ext.jit.lanes import count_bits, where
from skforest_ext.jit.pointers import Pointer, pointer, prefetch, skip
from skforest_ext.trees.packed.nodes import Layout
from skforest_ext.trees.packed.walk import N_STARTS, NODE, OWN, SHARED

NO_INDEX = np.empty((0, 2), np.int64)


def index_leaves(nodes: np.ndarray, layout: Layout) -> np.ndarray:
    """For each 64 nodes: a bit for each that is a leaf, and the number of leaves before them."""
    bits = np.packbits(nodes[:, layout.steps_word] == 0, bitorder="little")
    words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
    counts = np.bitwise_count(words).astype(np.int64)
    return np.column_stack([words.astype(np.int64), np.cumsum(counts) - counts])


@inline
def _number_leaves(
    index: Pointer,
    first: Pointer,
    start: Pointer,
    own: Pointer,
    width: int,
    leaves: Pointer,
    n_rows: int,
) -> None:
    """Turn node numbers, counted from the tree `first`, into items: each leaf has its own value."""
    first_node, first_leaf = first[NODE], start[OWN]
    for row in range(n_rows):
        node = first_node + leaves[row]
        word = skip(index, 2 * (node >> 6))
        before = word[1] + count_bits(word[0] & (1 << (node & 63)) - 1)
        prefetch(skip(own, before * width))
        leaves[row] = 2 * (before - first_leaf) + 1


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
    index: np.ndarray,
    n_classes: int,
    hard: bool,
    out: np.ndarray,
) -> None:
    """Add each tree's value to each row of `out`, tree by tree, so that sums never vary.

    `n_classes` is 0 for regression. With `hard`, a leaf gives all to its likeliest class.
    With an `index`, `items` come as node numbers, and are turned into items.
    """
    keep_loops_plain()
    n_trees, n_rows = items.shape
    width, sums = out.shape[1], pointer(out)
    for tree in range(n_trees):
        start, leaves = skip(pointer(starts), tree * N_STARTS), skip(pointer(items), tree * n_rows)
        if index.size:
            _number_leaves(
                pointer(index), pointer(starts), start, pointer(own), width, leaves, n_rows
            )
        own_values = skip(pointer(own), start[OWN] * width)
        if index.size and width <= 2 and not hard:
            for row in range(n_rows):
                value, total = skip(own_values, (leaves[row] >> 1) * width), skip(sums, row * width)
                total[0], total[width - 1] = (
                    total[0] + value[0],
                    total[width - 1] + value[width - 1],
                )
            continue
        if width == 1 and n_classes == 0:
            for row in range(n_rows):
                sums[row] += _regression_values(
                    leaves[row], start, pointer(shared), pointer(own), 1
                )[0]
            continue
        for row in range(n_rows):
            at = leaves[row] >> 1
            if leaves[row] & 1 == 0:
                sums[row * width + at] += 1.0
            elif hard and n_classes:
                _add_votes(skip(own_values, at * width), width, n_classes, skip(sums, row * width))
            else:
                for column in range(width):
                    sums[row * width + column] += own_values[at * width + column]


@kernel
def add_leaf_gaps(
    items: np.ndarray,
    starts: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    index: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add the gaps from each row's anchor to each regression tree's value, and their squares."""
    keep_loops_plain()
    (n_trees, n_rows), width = items.shape, sums.shape[1]
    for tree in range(n_trees):
        start, leaves = skip(pointer(starts), tree * N_STARTS), skip(pointer(items), tree * n_rows)
        if index.size:
            _number_leaves(
                pointer(index), pointer(starts), start, pointer(own), width, leaves, n_rows
            )
        for row in range(n_rows):
            values = _regression_values(leaves[row], start, pointer(shared), pointer(own), width)
            for cell in range(row * width, (row + 1) * width):
                gap = values[cell - row * width] - pointer(anchors)[cell]
                pointer(sums)[cell] += gap
                pointer(squares)[cell] += gap * gap
