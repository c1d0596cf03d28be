"""Lossless, dense forms of arrays and of a packed forest, for pickles.

They consist of plain dicts, lists, numbers and arrays. Reading checks every size and index,
so that nothing a file says can send a kernel out of bounds.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import Pointer, pointer, pointers, read_only, skip
from skforest_ext.trees.nodes import (
    IS_SUBSET,
    MAX_FEATURES,
    POOLED,
    Layout,
    choose_layout,
    read_tests,
    write_node,
)
from skforest_ext.trees.packed import PackedForest, Shape
from skforest_ext.trees.walk import INNER, LEAF, MAX_ADDRESS, N_STARTS, NODE, OWN, POOL, SHARED

_BLOCK = 32  # so a block of `w`-bit numbers is `w` words
_SAMPLE = 4096
_PLAIN_ARRAYS = (
    "pool",
    "shared",
    "own_values",
    "own_impurities",
    "leaf_rows",
    "leaf_weights",
    "inner",
)


def require(condition: Any) -> None:
    if not condition:
        raise ValueError("The stored model is damaged: its parts do not fit together.")


@kernel
def _pack_blocks(numbers: np.ndarray, widths: np.ndarray, words: np.ndarray) -> None:
    values, out = pointer(numbers), pointer(words)
    for block in range(widths.size):
        pending = n_pending = np.uint64(0)
        for i in range(block * _BLOCK, (block + 1) * _BLOCK):
            pending |= np.uint64(values[i]) << n_pending
            n_pending += np.uint64(widths[block])
            if n_pending >= 32:
                out[0], out = pending, skip(out, 1)
                pending, n_pending = pending >> np.uint64(32), n_pending - np.uint64(32)


@kernel
def _unpack_blocks(words: np.ndarray, widths: np.ndarray, numbers: np.ndarray) -> None:
    packed, out = pointer(words), pointer(numbers)
    for block in range(widths.size):
        width = int64(widths[block])
        for i in range(_BLOCK):
            first = i * width >> 5
            pair = int64(packed[first + 1]) << 32 | int64(packed[first])
            out[block * _BLOCK + i] = pair >> (i * width & 31) & (1 << width) - 1
        packed = skip(packed, width)


def _pack_bits(numbers: np.ndarray) -> dict[str, Any]:
    """Each block of numbers in as many bits as its largest needs."""
    padded = np.zeros(-(-numbers.size // _BLOCK) * _BLOCK, np.uint32)
    padded[: numbers.size] = numbers.ravel()
    widths = np.frexp(padded.reshape(-1, _BLOCK).max(axis=1))[1].astype(np.uint8)
    words = np.zeros(int(widths.sum(dtype=np.int64)) + 2, np.uint32)
    _pack_blocks(padded, widths, words)
    return {"widths": widths, "words": words}


def squeeze(array: np.ndarray) -> Any:
    """Whole numbers as bits, a few distinct values as a table and bits, the rest as it is."""
    if array.nbytes < 512:
        return np.array(array)
    flat, described = array.ravel(), {"dtype": array.dtype.str, "shape": list(array.shape)}
    bits = flat.view(f"u{flat.itemsize}")
    with np.errstate(invalid="ignore"):
        whole = flat.astype(np.uint32)
    is_whole = np.array_equal(whole.astype(flat.dtype).view(bits.dtype), bits)
    if is_whole and whole.max() < 2**28:
        return described | _pack_bits(whole)
    sample = bits[:: max(bits.size // _SAMPLE, 1)]
    if len(np.unique(sample)) < 0.6 * len(sample):
        table, index = np.unique(bits, return_inverse=True)
        if len(table) < bits.size / 4:
            return described | _pack_bits(index) | {"table": table}
    return np.array(array)


def expand(stored: Any) -> np.ndarray:
    """The array that `squeeze` was given, in memory of its own."""
    if isinstance(stored, np.ndarray):
        return np.array(stored, order="C")
    widths, words = read_only(stored["widths"]), read_only(np.require(stored["words"], None, "A"))
    size = int(np.prod(stored["shape"]))
    require(
        widths.dtype == np.uint8 and words.dtype == np.uint32 and widths.ndim == words.ndim == 1
    )
    require(len(widths) == -(-size // _BLOCK) and widths.max() <= 32)
    require(len(words) == widths.sum(dtype=np.int64) + 2)
    numbers = np.empty(len(widths) * _BLOCK, np.uint32)
    _unpack_blocks(words, widths, numbers)
    numbers, dtype = numbers[:size].reshape(stored["shape"]), np.dtype(stored["dtype"])
    if "table" in stored:
        return np.asarray(stored["table"]).take(numbers).view(dtype)
    return numbers.view(dtype) if dtype == np.int32 else numbers.astype(dtype)


def forest_to_state(forest: PackedForest) -> dict[str, Any]:
    """Links are left out: which nodes are leaves determines them."""
    layout, nodes = forest.layout, forest.nodes
    is_split = nodes[:, layout.steps_word] != 0
    splits, leaves = np.flatnonzero(is_split), np.flatnonzero(~is_split)
    return {
        "shape": [int(number) for number in forest.shape],
        "starts": squeeze(forest.starts),
        "shared_sizes": squeeze(forest.shared_sizes),
        "criteria": list(forest.criteria),
        "is_split": np.packbits(is_split),
        "tests": squeeze(read_tests(nodes, layout)[splits]),
        "cuts": squeeze(nodes[splits, : layout.link_word].view(f"i{4 * layout.link_word}")),
        "items": squeeze(nodes[leaves, 0]),
    } | {name: squeeze(getattr(forest, name)) for name in _PLAIN_ARRAYS}


@inline
def _link_children(is_split: Pointer, n_nodes: int, stack: Pointer, steps: Pointer) -> bool:
    """Number children as the grower does. False if the nodes are not exactly one tree."""
    stack[0] = 0
    top = n_linked = 1
    while top and n_linked <= n_nodes:
        slot = stack[top - 1]
        splits = int64(is_split[slot])
        steps[slot] = splits * (n_linked - slot)
        stack[top - 1], stack[top] = n_linked + 1, n_linked
        top, n_linked = top - 1 + 2 * splits, n_linked + 2 * splits
    return n_linked == n_nodes


@inline
def _lists_levels(item: int, pool: Pointer, size: int) -> bool:
    start = item - POOLED
    return item >= 0 or (start < size and pool[start] > 0 and start + pool[start] < size)


@kernel
def _rebuild_nodes(parts: Any, layout: Layout, shape: Shape, nodes: np.ndarray) -> bool:
    keep_loops_plain()
    n_trees, parts = parts.shared_sizes.size, pointers(parts)
    n_splits = n_leaves = 0
    for tree in range(n_trees):
        start, stop = skip(parts.starts, tree * N_STARTS), skip(parts.starts, (tree + 1) * N_STARTS)
        n_nodes, n_own = stop[NODE] - start[NODE], stop[OWN] - start[OWN]
        n_shared = parts.shared_sizes[tree] if shape.n_classes == 0 else shape.n_classes
        is_sound = _link_children(
            skip(parts.is_split, start[NODE]), n_nodes, parts.stack, parts.steps
        )
        for slot in range(n_nodes * is_sound):
            steps, words = parts.steps[slot], skip(parts.cuts, n_splits * layout.link_word)
            is_split, test = steps > 0, where(steps > 0, parts.tests[n_splits], 0)
            item = where(is_split, words[0], parts.items[n_leaves])
            cut = int64(words[layout.link_word - 1]) << 32 | item & 2**32 - 1
            node = skip(pointer(nodes), (start[NODE] + slot) * layout.n_words)
            write_node(node, layout, where(is_split, cut, item), test, steps)
            n_splits, n_leaves = n_splits + is_split, n_leaves + 1 - is_split

            is_sound &= (test >> 2 >= is_split) & (test >> 2 <= shape.n_features)
            is_sound &= is_split | (item >= 0) & (item >> 1 < where(item & 1 == 1, n_own, n_shared))
            if test & IS_SUBSET:
                is_sound &= _lists_levels(
                    item, skip(parts.pool, start[POOL]), stop[POOL] - start[POOL]
                )
        if not is_sound:
            return False
    return True


class _Parts(NamedTuple):
    starts: np.ndarray
    shared_sizes: np.ndarray
    is_split: np.ndarray
    tests: np.ndarray
    cuts: np.ndarray
    items: np.ndarray
    pool: np.ndarray
    stack: np.ndarray
    steps: np.ndarray


def forest_from_state(state: dict[str, Any]) -> PackedForest:
    n_features, n_outputs, n_classes, needs_float64, has_subsets = map(int, state["shape"])
    shape = Shape(n_features, n_outputs, n_classes, bool(needs_float64), bool(has_subsets))
    require(0 < n_features <= MAX_FEATURES and n_outputs > 0 and n_classes >= 0)
    arrays = {name: expand(state[name]) for name in _PLAIN_ARRAYS}
    starts, shared_sizes = (
        expand(state[name]).astype(np.int64) for name in ("starts", "shared_sizes")
    )
    n_trees = len(state["criteria"])
    require(
        n_trees and starts.shape == (n_trees + 1, N_STARTS) and shared_sizes.shape == (n_trees,)
    )
    sizes = np.diff(starts[:, :SHARED], axis=0)
    n_nodes, n_leaves, n_own, n_pooled, n_inner = starts[-1, :SHARED].tolist()
    require(not starts[0, :SHARED].any() and sizes.min() >= 0 and starts.min() >= 0)
    require(np.all(sizes[:, NODE] == 2 * sizes[:, LEAF] - 1) and sizes.max() < MAX_ADDRESS // 4)
    require(np.all((sizes[:, INNER] == 0) | (sizes[:, INNER] == sizes[:, LEAF] - 1)))
    require(np.all(starts[:-1, SHARED] + shared_sizes <= len(arrays["shared"])))
    require(n_outputs == 1 or not shared_sizes.any())
    for name, size in (
        ("own_values", (n_own, shape.width)),
        ("own_impurities", (n_own,)),
        ("inner", (n_inner, shape.width + 1)),
        ("shared", (arrays["shared"].size,)),
    ):
        require(arrays[name].shape == size and arrays[name].dtype == np.float64)
    require(arrays["leaf_rows"].shape == arrays["leaf_weights"].shape == (n_leaves,))
    require(arrays["pool"].shape == (n_pooled,) and arrays["pool"].dtype == np.uint16)

    layout = choose_layout(n_features, int(sizes[:, NODE].max()), shape.needs_float64)
    tests, cuts, items = (
        expand(state[name]).ravel().view(np.int32) for name in ("tests", "cuts", "items")
    )
    require(len(state["is_split"]) == -(-n_nodes // 8) and len(items) == n_leaves)
    require(len(tests) == n_leaves - n_trees and len(cuts) == len(tests) * layout.link_word)
    # The kernel reads both a split's and a leaf's next entry, and then chooses.
    tests, cuts, items = (
        np.concatenate([part, np.zeros(2, np.int32)]) for part in (tests, cuts, items)
    )
    is_split = np.unpackbits(np.asarray(state["is_split"]))
    stack, steps = np.empty((2, sizes[:, NODE].max() + 2), np.int64)
    parts = _Parts(starts, shared_sizes, is_split, tests, cuts, items, arrays["pool"], stack, steps)
    nodes = np.empty((n_nodes, layout.n_words), np.int32)
    require(_rebuild_nodes(parts, layout, shape, nodes))
    return PackedForest(
        shape, layout, starts, shared_sizes, list(state["criteria"]), nodes, **arrays
    )
