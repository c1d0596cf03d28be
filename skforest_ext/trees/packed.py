"""The packed forest: the one copy of a model's trees, and all that predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skforest_ext.jit.pointers import read_only
from skforest_ext.parallel import count_threads, map_in_threads
from skforest_ext.trees.nodes import Layout, decode_nodes, encode_nodes
from skforest_ext.trees.walk import (
    INNER,
    LEAF,
    MAX_ADDRESS,
    N_STARTS,
    NODE,
    OWN,
    POOL,
    SHARED,
    add_leaf_gaps,
    add_leaf_values,
    find_leaves,
    has_infinity,
)

NO_VALUES = np.empty(0)
NO_POOL = np.empty(0, np.uint16)
_ONE_TREE = np.zeros((2, N_STARTS), np.int64)

# A block of rows goes through one tree after another, so both should stay in the cache.
_BLOCK_ROWS, _BLOCK_BYTES, _MIN_BLOCK_ROWS = 32768, 2**21, 256
_SPARSE_BLOCK_BYTES = 2**24
_TREES_PER_CALL = 128
_SECONDS_PER_PAIR = 25e-9
_ROW_NUMBERS = read_only(np.arange(_BLOCK_ROWS, dtype=np.int32))


class Shape(NamedTuple):
    """What the trees of one forest have in common."""

    n_features: int
    n_outputs: int
    n_classes: int  # the most of any output; 0 for regression
    needs_float64: bool
    has_subsets: bool

    @property
    def width(self) -> int:
        """How many numbers a leaf predicts: output by output, and in each class by class."""
        return self.n_outputs * max(self.n_classes, 1)


class PackedTree(NamedTuple):
    """One tree: nodes to predict with, and just enough beside them to rebuild it in full."""

    nodes: np.ndarray
    layout: Layout
    pool: np.ndarray
    shared: np.ndarray  # values of pure leaves, the same array in many trees
    own_values: np.ndarray
    own_impurities: np.ndarray
    leaf_rows: np.ndarray
    leaf_weights: np.ndarray
    # Value and impurity of each split node, only where they do not follow from the leaves.
    inner: np.ndarray
    criterion: str

    def predict(self, shape: Shape, X: Any, rows: np.ndarray, hard: bool) -> np.ndarray:
        """The values for `X[rows]`, where X is finite and of the layout's type."""
        out = np.zeros((len(rows), shape.width))
        if sparse.issparse(X) or X.size > MAX_ADDRESS:
            parts = _dense_blocks(X[rows], 0, len(rows), self.layout.dtype)
            blocks: Any = ((part, block, _ROW_NUMBERS[: len(block)]) for part, block in parts)
        else:
            blocks = [(slice(None), X, rows)]
        for part, block, numbers in blocks:
            items = np.empty((1, len(numbers)), np.int32)
            find_leaves(
                self.nodes,
                self.layout,
                _ONE_TREE,
                self.pool,
                shape.has_subsets,
                read_only(block),
                read_only(numbers),
                True,
                items,
            )
            add_leaf_values(
                items, _ONE_TREE, self.shared, self.own_values, shape.n_classes, hard, out[part]
            )
        return out


def narrowest(counts: np.ndarray) -> np.ndarray:
    """Non-negative numbers in the smallest type that holds them exactly."""
    whole = counts.astype(np.min_scalar_type(int(min(counts.max(initial=0), 2**32 - 1))))
    return whole if counts.dtype.kind != "f" or np.array_equal(whole, counts) else counts.copy()


def moments_about(
    first: np.ndarray, sums: np.ndarray, squares: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, from sums of the gaps to `first` and of their squares."""
    return first + sums / count, np.sqrt(
        np.maximum(squares - sums**2 / count, 0) / max(count - 1, 1)
    )


def _dense_blocks(X: Any, start: int, stop: int, dtype: Any) -> Iterator[tuple[slice, np.ndarray]]:
    """Rows `start` to `stop` of an array or a CSR matrix without duplicates, checked."""
    is_sparse = not isinstance(X, np.ndarray)
    row_bytes = X.shape[1] * np.dtype(dtype).itemsize
    if is_sparse:
        size = min(max(_SPARSE_BLOCK_BYTES // row_bytes, 1), _BLOCK_ROWS, stop - start)
        zeros = np.zeros((size, X.shape[1]), dtype)
    else:
        size = min(max(_BLOCK_BYTES // row_bytes, _MIN_BLOCK_ROWS), _BLOCK_ROWS)
        size = min(size, MAX_ADDRESS // X.shape[1])
    for first in range(start, stop, max(size, 1)):
        last = min(first + size, stop)
        if is_sparse:
            entries = slice(X.indptr[first], X.indptr[last])
            rows = np.repeat(np.arange(last - first), np.diff(X.indptr[first : last + 1]))
            zeros[rows, X.indices[entries]] = checked_values(X.data[entries], dtype)
            yield slice(first, last), read_only(zeros[: last - first])
            zeros[rows, X.indices[entries]] = 0
        else:
            yield slice(first, last), checked_values(X[first:last], dtype)


def checked_values(values: np.ndarray, dtype: Any) -> np.ndarray:
    if values.dtype != dtype:
        with np.errstate(over="ignore"):
            values = values.astype(dtype, order="C")
    values = read_only(values)
    if has_infinity(values.reshape(-1)):
        raise ValueError(f"Input X contains infinity or a value too large for {values.dtype!r}.")
    return values


@dataclass(frozen=True, eq=False)
class PackedForest(Sequence[PackedTree]):
    """Packed trees laid end to end. `starts` says where each begins in each array."""

    shape: Shape
    layout: Layout
    starts: np.ndarray
    shared_sizes: np.ndarray
    criteria: list[str]
    nodes: np.ndarray
    pool: np.ndarray
    shared: np.ndarray
    own_values: np.ndarray
    own_impurities: np.ndarray
    leaf_rows: np.ndarray
    leaf_weights: np.ndarray
    inner: np.ndarray

    def __len__(self) -> int:
        return len(self.criteria)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        start, stop = self.starts[index].tolist(), self.starts[index + 1].tolist()
        nodes, leaves, own, pool, inner = (
            slice(start[column], stop[column]) for column in (NODE, LEAF, OWN, POOL, INNER)
        )
        return PackedTree(
            self.nodes[nodes],
            self.layout,
            self.pool[pool],
            self.shared[start[SHARED] : start[SHARED] + self.shared_sizes[index]],
            self.own_values[own],
            self.own_impurities[own],
            self.leaf_rows[leaves],
            self.leaf_weights[leaves],
            self.inner[inner],
            self.criteria[index],
        )

    @cached_property
    def _calls(self) -> list[tuple[slice, np.ndarray]]:
        """Runs of trees that the walker can take at once, with their rows of `starts`."""
        largest = int(np.diff(self.starts[:, NODE]).max()) * self.layout.n_words
        size = max(min(_TREES_PER_CALL, MAX_ADDRESS // largest), 1)
        runs = [slice(first, min(first + size, len(self))) for first in range(0, len(self), size)]
        return [(run, self.starts[run]) for run in runs]

    def _walk(self, X: Any, n_jobs: int | None, want_items: bool, take: Any) -> None:
        """Call `take(trees, starts, rows, leaves)` for each run of trees and block of rows."""

        def walk(span: tuple[int, int]) -> None:
            for rows, block in _dense_blocks(X, *span, self.layout.dtype):
                for trees, starts in self._calls:
                    leaves = np.empty((len(starts), len(block)), np.int32)
                    find_leaves(
                        self.nodes,
                        self.layout,
                        starts,
                        self.pool,
                        self.shape.has_subsets,
                        block,
                        _ROW_NUMBERS[: len(block)],
                        want_items,
                        leaves,
                    )
                    take(trees, starts, rows, leaves)

        n_rows = X.shape[0]
        n_threads = count_threads(n_jobs, n_rows * len(self) * _SECONDS_PER_PAIR)
        if n_threads == 1:
            return walk((0, n_rows))
        n_spans = n_threads * -(-n_rows // (n_threads * _BLOCK_ROWS))
        edges = [n_rows * i // n_spans for i in range(n_spans + 1)]
        map_in_threads(walk, pairwise(edges), n_threads)

    def predict(self, X: Any, hard: bool, n_jobs: int | None) -> np.ndarray:
        """The mean of the trees' values, as `(n_rows, shape.width)`."""
        out = np.zeros((X.shape[0], self.shape.width))

        def add(_: slice, starts: np.ndarray, rows: slice, items: np.ndarray) -> None:
            add_leaf_values(
                items, starts, self.shared, self.own_values, self.shape.n_classes, hard, out[rows]
            )

        self._walk(X, n_jobs, True, add)
        out /= len(self)
        return out

    def moments(self, X: Any, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of regression trees' values."""
        first, sums, squares = np.zeros((3, X.shape[0], self.shape.width))

        def add(trees: slice, starts: np.ndarray, rows: slice, items: np.ndarray) -> None:
            if trees.start == 0:
                add_leaf_values(
                    items[:1], starts, self.shared, self.own_values, 0, False, first[rows]
                )
            add_leaf_gaps(
                items, starts, self.shared, self.own_values, first[rows], sums[rows], squares[rows]
            )

        self._walk(X, n_jobs, True, add)
        return moments_about(first, sums, squares, len(self))

    def apply(self, X: Any, n_jobs: int | None) -> np.ndarray:
        """Each row's leaf in each tree, as `(n_rows, n_trees)`."""
        out = np.empty((len(self), X.shape[0]), np.intp)

        def store(trees: slice, starts: np.ndarray, rows: slice, words: np.ndarray) -> None:
            roots = starts[:, NODE] - starts[0, NODE]
            out[trees, rows] = words // self.layout.n_words - roots[:, None]

        self._walk(X, n_jobs, False, store)
        return out.T


def join_trees(
    trees: Sequence[PackedTree], shape: Shape, n_jobs: int | None = None
) -> PackedForest:
    """Lay trees end to end, in the widest of their layouts."""
    layout = _widest([tree.layout for tree in trees])
    starts = np.zeros((len(trees) + 1, N_STARTS), np.int64)
    sizes = [[len(a) for a in (t.nodes, t.leaf_rows, t.own_values, t.pool, t.inner)] for t in trees]
    np.cumsum(sizes, axis=0, out=starts[1:, :SHARED])

    tables: list[np.ndarray] = [NO_VALUES]
    for number, tree in enumerate(trees):
        if len(tree.shared):
            if tree.shared is not tables[-1] and not np.array_equal(tree.shared, tables[-1]):
                tables.append(tree.shared)
            starts[number, SHARED] = sum(len(table) for table in tables[:-1])

    nodes = np.empty((starts[-1, NODE], layout.n_words), np.int32)

    def copy(number: int) -> None:
        tree = trees[number]
        words = tree.nodes
        if tree.layout != layout:
            words = encode_nodes(decode_nodes(words, tree.layout), len(words), layout)
        nodes[starts[number, NODE] : starts[number + 1, NODE]] = words

    map_in_threads(copy, range(len(trees)), count_threads(n_jobs, nodes.nbytes * 0.4e-9))
    return PackedForest(
        shape=shape._replace(needs_float64=layout.dtype is np.float64),
        layout=layout,
        starts=starts,
        shared_sizes=np.array([len(tree.shared) for tree in trees]),
        criteria=[tree.criterion for tree in trees],
        nodes=nodes,
        shared=np.concatenate(tables),
        **{
            name: np.concatenate([getattr(tree, name) for tree in trees])
            for name in (
                "pool",
                "own_values",
                "own_impurities",
                "leaf_rows",
                "leaf_weights",
                "inner",
            )
        },
    )


def _widest(layouts: list[Layout]) -> Layout:
    link_word = max(layout.link_word for layout in layouts)
    widest = max(layouts, key=lambda layout: layout.steps_word - layout.link_word)
    extra = link_word - widest.link_word
    return widest._replace(
        n_words=widest.n_words + extra, link_word=link_word, steps_word=widest.steps_word + extra
    )
