"""The packed node: a row of 32-bit words, usually two.

    cut    the threshold's key (see `keys`): one word, or two for float64. In a leaf, its item;
           in a subset split, the listed levels.
    link   1 + feature | missing right | is subset | steps to the left child. 0 in a leaf.
    steps  only in trees whose steps do not fit in the link

The right child follows the left one. A leaf's item is `2 * i` for shared value (or class)
`i`, and `2 * i + 1` for the tree's own value `i`. A subset split lists the levels that do
not go where missing values go: as bits if all are below `INLINE_LEVELS`, otherwise as
`POOLED` plus the place in the tree's pool that holds their count and then the sorted levels.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import Pointer, pointer, skip
from skforest_ext.trees.packed.keys import INLINE_LEVELS, float32_key, float64_key, values_of_keys

IS_SUBSET, MISSING_RIGHT = 1, 2
POOLED = -(2**31)


class Layout(NamedTuple):
    """Where a node keeps what."""

    n_words: int
    link_word: int  # 2 if cuts are float64
    steps_word: int
    test_shift: int  # the link's bits from here up are the test: the feature and the two flags
    steps_mask: int

    @property
    def is_float64(self) -> bool:
        return self.link_word == 2


def choose_layout(n_features: int, n_nodes: int, needs_float64: bool) -> Layout:
    """The smallest layout for trees of up to `n_nodes` nodes."""
    link, steps_bits = 1 + needs_float64, 30 - n_features.bit_length()
    if n_nodes.bit_length() <= steps_bits:
        return Layout(link + 1, link, link, steps_bits, 2**steps_bits - 1)
    return Layout(link + 2, link, link + 1, 0, 2**31 - 1)


class Fields(NamedTuple):
    """Nodes with an array for each part. A field that a node does not use is ignored."""

    children: np.ndarray  # int32: the left child; 0 in a leaf
    features: np.ndarray  # int32
    flags: np.ndarray  # uint8
    thresholds: np.ndarray  # float64
    items: np.ndarray  # int32: in a leaf or a subset split


@inline
def _key_of_cut(threshold: float, layout: Layout) -> int:
    """Rounded down, so that every float32 compares as it does with `threshold` itself."""
    if layout.link_word == 2:
        return float64_key(threshold)
    single = np.float32(threshold)
    below = float32_key(single) - (single > threshold)
    return below - ((single == 0) & (threshold < 0))  # past the key that -0.0 would have


@inline
def write_node(node: Pointer, layout: Layout, cut: int, test: int, steps: int) -> None:
    node[layout.link_word - 1] = cut >> 32
    node[0], node[layout.steps_word] = cut, 0
    node[layout.link_word] = test << layout.test_shift
    node[layout.steps_word] |= steps


@inline
def cut_of(node: Pointer, layout: Layout) -> Any:
    """Of a node that is read as unsigned words."""
    cut = uint64(node[0])
    if layout.link_word == 2:
        cut |= uint64(node[1]) << uint64(32)
    return cut


@kernel
def _write_nodes(fields: Fields, layout: Layout, nodes: np.ndarray) -> None:
    parts = pointer(fields)
    for slot in range(nodes.shape[0]):
        steps, flags = max(parts.children[slot] - slot, 0), parts.flags[slot]
        has_item = (steps == 0) | (flags & IS_SUBSET != 0)
        cut = where(has_item, parts.items[slot], _key_of_cut(parts.thresholds[slot], layout))
        test = where(steps == 0, 0, parts.features[slot] + 1 << 2 | flags)
        write_node(skip(pointer(nodes), slot * layout.n_words), layout, cut, test, steps)


def encode_nodes(fields: Fields, n_nodes: int, layout: Layout) -> np.ndarray:
    nodes = np.empty((n_nodes, layout.n_words), np.int32)
    _write_nodes(fields, layout, nodes)
    return nodes


def read_tests(nodes: np.ndarray, layout: Layout) -> np.ndarray:
    return (nodes[:, layout.link_word].view(np.uint32) >> layout.test_shift).view(np.int32)


def used_features(nodes: np.ndarray, layout: Layout, n_features: int) -> np.ndarray:
    return np.bincount(read_tests(nodes, layout) >> 2, minlength=n_features + 1)[1:] > 0


def decode_nodes(nodes: np.ndarray, layout: Layout) -> Fields:
    steps, tests = nodes[:, layout.steps_word] & layout.steps_mask, read_tests(nodes, layout)
    keys = nodes[:, : layout.link_word].copy().view(f"u{4 * layout.link_word}")[:, 0]
    with np.errstate(invalid="ignore"):  # an item's bits may spell a signalling NaN
        thresholds = values_of_keys(keys).astype(np.float64)
    return Fields(
        children=(steps + np.arange(len(nodes), dtype=np.int32)) * (steps > 0),
        features=np.maximum((tests >> 2) - 1, 0),
        flags=(tests & 3).astype(np.uint8),
        thresholds=thresholds,
        items=nodes[:, 0].copy(),
    )


def convert_nodes(nodes: np.ndarray, layout: Layout, wider: Layout) -> np.ndarray:
    """In a wider layout, where every value still goes the way that its float32 went."""
    fields = decode_nodes(nodes, layout)
    if wider.is_float64 and not layout.is_float64:
        with np.errstate(invalid="ignore", over="ignore"):
            cuts = fields.thresholds
            edges = cuts / 2 + np.nextafter(
                cuts.astype(np.float32), np.float32(np.inf)
            ) / np.float64(2)
            edges = np.where(edges.astype(np.float32) > cuts, np.nextafter(edges, -np.inf), edges)
        fields = fields._replace(thresholds=edges)
    return encode_nodes(fields, len(nodes), wider)


@inline
def write_subset(levels: Pointer, size: int, pool: Pointer, at: int) -> tuple[int, int]:
    """The item for sorted levels, each in a word's high half, and how much of `pool` it took.

    `pool` points at the place `at`.
    """
    bits, pool[0] = 0, size
    for i in range(size):
        pool[1 + i] = levels[i] >> 32
        bits |= 1 << (levels[i] >> 32 & 63)
    return (bits, 0) if pool[size] < INLINE_LEVELS else (POOLED + at, size + 1)


@kernel
def _write_subsets(
    levels: np.ndarray, sizes: np.ndarray, items: np.ndarray, pool: np.ndarray
) -> int:
    n_read = n_pooled = 0
    for i in range(sizes.size):
        own, free = skip(pointer(levels), n_read), skip(pointer(pool), n_pooled)
        items[i], taken = write_subset(own, sizes[i], free, n_pooled)
        n_read, n_pooled = n_read + sizes[i], n_pooled + taken
    return n_pooled


def encode_subsets(lists: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The items and the pool for subset splits that list these levels."""
    levels, sizes = (
        np.concatenate([*map(np.sort, lists)]).astype(np.int64),
        np.array([*map(len, lists)]),
    )
    items, pool = np.empty(len(lists), np.int32), np.empty(len(levels) + len(lists), np.uint16)
    return items, pool[: _write_subsets(levels << 32, sizes, items, pool)]


def decode_subset(item: int, pool: np.ndarray) -> np.ndarray:
    """The levels that a subset split lists."""
    if item >= 0:
        return np.flatnonzero((item >> np.arange(INLINE_LEVELS)) & 1)
    start = item - POOLED
    return pool[start + 1 : start + 1 + int(pool[start])].astype(np.int64)
