"""The packed node: a row of 32-bit words, usually two.

    cut    the threshold, as float32, or as float64 in two words. In a leaf, its item;
           in a subset split, the listed levels.
    link   steps to the left child (0 in a leaf) | is subset | missing right | feature
    steps  only in trees whose steps do not fit in the link

The right child follows the left one. A leaf's item is `2 * i` for shared value (or class)
`i`, and `2 * i + 1` for the tree's own value `i`. A subset split lists the levels that do
not go where missing values go: as bits if all are below `INLINE_LEVELS`, otherwise as
`POOLED` plus the place in the tree's pool that holds their count and then the sorted levels.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.pointers import Pointer, pointer, pointers, skip

MISSING_RIGHT, IS_SUBSET = 1, 2
INLINE_LEVELS = 31
POOLED = -(2**31)
MAX_FEATURES = 2**29


class Layout(NamedTuple):
    """Where a node keeps what."""

    n_words: int
    link_word: int  # 2 if cuts are float64
    feature_bits: int
    steps_word: int
    steps_shift: int

    @property
    def dtype(self) -> type:
        """The type in which input is compared."""
        return np.float64 if self.link_word == 2 else np.float32


def choose_layout(n_features: int, n_nodes: int, needs_float64: bool) -> Layout:
    """The smallest layout for trees of up to `n_nodes` nodes."""
    link, feature_bits = 1 + needs_float64, (n_features - 1).bit_length()
    if feature_bits + 2 + n_nodes.bit_length() <= 32:
        return Layout(link + 1, link, feature_bits, link, feature_bits + 2)
    return Layout(link + 2, link, feature_bits, link + 1, 0)


class Fields(NamedTuple):
    """Nodes with an array for each part. A field that a node does not use is ignored."""

    children: np.ndarray  # int32: the left child; 0 in a leaf
    features: np.ndarray  # int32
    flags: np.ndarray  # uint8
    thresholds: np.ndarray  # float64
    items: np.ndarray  # int32: in a leaf or a subset split


@inline
def _float32_bits_below(threshold: float) -> int:
    """Rounded down, so that every float32 compares as it does with `threshold` itself."""
    single = np.float32(threshold)
    bits = int64(np.float32(single).view(np.int32))
    return bits - (single > threshold) * (1 + 2 * (bits >> 63))


@inline
def write_node(
    node: Pointer, layout: Layout, steps: int, feature: int, flags: int, threshold: float, item: int
) -> None:
    is_leaf = steps == 0
    if layout.link_word == 2:
        bits = int64(np.float64(threshold).view(np.int64))
        node[1] = 0 if is_leaf | (flags & IS_SUBSET != 0) else bits >> 32
    else:
        bits = _float32_bits_below(threshold)
    node[0] = item if is_leaf | (flags & IS_SUBSET != 0) else bits
    node[layout.steps_word] = 0
    node[layout.link_word] = 0 if is_leaf else flags << layout.feature_bits | feature
    node[layout.steps_word] |= steps << layout.steps_shift


@kernel
def _write_nodes(fields: Fields, layout: Layout, nodes: np.ndarray) -> None:
    parts = pointers(fields)
    for slot in range(nodes.shape[0]):
        steps = max(parts.children[slot] - slot, 0)
        write_node(
            skip(pointer(nodes), slot * layout.n_words),
            layout,
            steps,
            int64(parts.features[slot]),
            int64(parts.flags[slot]),
            parts.thresholds[slot],
            int64(parts.items[slot]),
        )


def encode_nodes(fields: Fields, n_nodes: int, layout: Layout) -> np.ndarray:
    nodes = np.empty((n_nodes, layout.n_words), np.int32)
    _write_nodes(fields, layout, nodes)
    return nodes


def decode_nodes(nodes: np.ndarray, layout: Layout) -> Fields:
    words = nodes.view(np.uint32)
    steps = (words[:, layout.steps_word] >> layout.steps_shift).astype(np.int32)
    link = nodes[:, layout.link_word]
    with np.errstate(invalid="ignore"):  # an item's bits may spell a signalling NaN
        cuts = nodes[:, : layout.link_word].copy().view(layout.dtype)[:, 0].astype(np.float64)
    return Fields(
        children=(steps + np.arange(len(nodes), dtype=np.int32)) * (steps > 0),
        features=link & ((1 << layout.feature_bits) - 1),
        flags=((link >> layout.feature_bits) & 3).astype(np.uint8),
        thresholds=cuts,
        items=nodes[:, 0].copy(),
    )


def encode_subsets(levels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items and the pool for subset splits that list `sizes` of `levels` each."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    is_pooled = np.bincount(owners, levels >= INLINE_LEVELS, len(sizes)) > 0
    masks = np.bincount(owners, 2.0 ** np.minimum(levels, INLINE_LEVELS), len(sizes))
    lengths = (sizes + 1) * is_pooled
    # Sorting by owner, with a count marked -1 ahead of each list, lays out the pool.
    in_pool = is_pooled[owners]
    words = np.r_[owners[in_pool] << 32 | levels[in_pool] + 1, np.flatnonzero(is_pooled) << 32]
    pool = ((np.sort(words) & (2**32 - 1)) - 1).astype(np.uint16)
    starts = np.cumsum(lengths) - lengths
    pool[starts[is_pooled]] = sizes[is_pooled]
    return np.where(is_pooled, starts + POOLED, masks).astype(np.int32), pool


def decode_subset(item: int, pool: np.ndarray) -> np.ndarray:
    """The levels that a subset split lists."""
    if item >= 0:
        return np.flatnonzero((item >> np.arange(INLINE_LEVELS)) & 1)
    start = item - POOLED
    return pool[start + 1 : start + 1 + int(pool[start])].astype(np.int64)
