"""Lossless, dense forms of arrays and of a packed forest, for pickles.

They consist of plain dicts, lists, numbers and arrays. Reading checks every size and index,
so that nothing a file says can send a kernel out of bounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel
from skforest_ext.jit.gate import FINITE, NOT_NEGATIVE, admit, admit_count, require
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import Pointer, pointer, skip
from skforest_ext.trees.packed.forest import PackedForest, Shape
from skforest_ext.trees.packed.keys import INLINE_LEVELS
from skforest_ext.trees.packed.nodes import (
    IS_SUBSET,
    POOLED,
    Layout,
    choose_layout,
    read_tests,
    write_node,
)
from skforest_ext.trees.packed.walk import (
    INNER,
    LEAF,
    MAX_ADDRESS,
    N_STARTS,
    NODE,
    OWN,
    POOL,
    SHARED,
)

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
    size = math.prod(admit_count(length, "sizes", 0, 2**62) for length in stored["shape"])
    widths = admit(stored["widths"], "packed numbers", np.uint8, (-(-size // _BLOCK),), (0, 32))
    n_words = int(widths.sum(dtype=np.int64)) + 2
    words = admit(stored["words"], "packed numbers", np.uint32, (n_words,))
    numbers = np.empty(len(widths) * _BLOCK, np.uint32)
    _unpack_blocks(words, widths, numbers)
    numbers, dtype = numbers[:size].reshape(stored["shape"]), np.dtype(stored["dtype"])
    require(dtype.kind in "fiu", "packed numbers")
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
def _lists_levels(item: int, pool: Pointer, size: int, n_levels: int) -> bool:
    """Whether it lists some of the feature's levels, in order."""
    start = item - POOLED
    if item >= 0:
        return item > 0 and item >> min(n_levels, INLINE_LEVELS) == 0
    if start >= size or pool[start] == 0 or start + pool[start] >= size:
        return False
    is_sound = pool[start + pool[start]] < n_levels
    for place in range(start + 1, start + pool[start]):
        is_sound &= pool[place] < pool[place + 1]
    return is_sound


@kernel
def _rebuild_nodes(parts: Any, layout: Layout, shape: Shape, nodes: np.ndarray) -> bool:
    keep_loops_plain()
    n_trees, parts = parts.shared_sizes.size, pointer(parts)
    n_splits = n_leaves = 0
    for tree in range(n_trees):
        start, stop = skip(parts.starts, tree * N_STARTS), skip(parts.starts, (tree + 1) * N_STARTS)
        n_nodes, n_own = stop[NODE] - start[NODE], stop[OWN] - start[OWN]
        n_shared = (shape.n_classes or parts.shared_sizes[tree]) * (shape.n_outputs == 1)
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
            is_sound &= (test & IS_SUBSET != 0) == (parts.n_levels[(test >> 2) * is_sound] > 0)
            if test & IS_SUBSET and is_sound:
                is_sound &= _lists_levels(
                    item,
                    skip(parts.pool, start[POOL]),
                    stop[POOL] - start[POOL],
                    parts.n_levels[test >> 2],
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
    n_levels: np.ndarray  # of each feature that splits by subset, after a 0 for leaves
    stack: np.ndarray
    steps: np.ndarray


def _read_starts(state: dict[str, Any]) -> np.ndarray:
    """Bounded first, so that no sum of them overflows."""
    size = len(state["criteria"]) + 1, N_STARTS
    starts = admit(expand(state["starts"]), "trees' starts", np.int64, size, (0, 2**48))
    sizes = np.diff(starts[:, :SHARED], axis=0)
    require(len(sizes) and not starts[0, :SHARED].any(), "trees' starts")
    require(0 <= sizes.min() <= sizes.max() < MAX_ADDRESS // 4, "trees' sizes")
    require(np.all(sizes[:, NODE] == 2 * sizes[:, LEAF] - 1), "trees' sizes")
    require(
        np.all((sizes[:, INNER] == 0) | (sizes[:, INNER] == sizes[:, LEAF] - 1)), "trees' sizes"
    )
    return starts


def _read_arrays(state: dict[str, Any], shape: Shape, starts: np.ndarray) -> dict[str, Any]:
    _, n_leaves, n_own, n_pooled, n_inner = starts[-1, :SHARED].tolist()
    arrays = {name: expand(state[name]) for name in (*_PLAIN_ARRAYS, "shared_sizes")}
    expected: dict[str, Any] = {
        "pool": (np.uint16, (n_pooled,)),
        "shared": (np.float64, (None,), FINITE),
        "shared_sizes": (np.int64, (len(starts) - 1,), (0, arrays["shared"].size)),
        "own_values": (np.float64, (n_own, shape.width), FINITE),
        "own_impurities": (np.float64, (n_own,)),
        "leaf_rows": (np.integer, (n_leaves,), NOT_NEGATIVE),
        "leaf_weights": (np.number, (n_leaves,), FINITE),
        "inner": (np.float64, (n_inner, shape.width + 1)),
    }
    for name, form in expected.items():
        admit(arrays[name], f"trees' {name}", *form)
    ends = starts[:-1, SHARED] + arrays["shared_sizes"]
    require(ends.max() <= len(arrays["shared"]), "trees' shared values")
    return arrays


def forest_from_state(state: dict[str, Any], shape: Shape, n_levels: np.ndarray) -> PackedForest:
    """`n_levels` counts the levels of each feature that splits by subset."""
    require(
        state["shape"][:3] == [*shape[:3]] and len(n_levels) == shape.n_features, "trees' shapes"
    )
    require(all(isinstance(name, str) for name in state["criteria"]), "trees' criteria")
    shape, starts = shape._replace(needs_float64=bool(state["shape"][3])), _read_starts(state)
    arrays, most_nodes = _read_arrays(state, shape, starts), int(np.diff(starts[:, NODE]).max())
    layout = choose_layout(shape.n_features, most_nodes, shape.needs_float64)
    n_nodes, n_leaves = starts[-1, [NODE, LEAF]].tolist()
    n_splits = n_nodes - n_leaves
    sizes = {"tests": n_splits, "cuts": n_splits * layout.link_word, "items": n_leaves}
    # The kernel reads both a split's and a leaf's next entry, and then chooses.
    tests, cuts, items = (
        np.pad(
            admit(expand(state[name]).ravel().view(np.int32), "nodes", np.int32, (size,)), (0, 2)
        )
        for name, size in sizes.items()
    )
    is_split = np.unpackbits(admit(state["is_split"], "nodes", np.uint8, (-(-n_nodes // 8),)))
    stack, steps = np.empty((2, most_nodes + 2), np.int64)
    tables = arrays["pool"], np.pad(n_levels, (1, 0))
    parts = _Parts(
        starts, arrays["shared_sizes"], is_split, tests, cuts, items, *tables, stack, steps
    )
    nodes = np.empty((n_nodes, layout.n_words), np.int32)
    require(_rebuild_nodes(parts, layout, shape, nodes), "nodes")
    return PackedForest(
        shape, layout, np.array(starts), criteria=[*state["criteria"]], nodes=nodes, **arrays
    )
