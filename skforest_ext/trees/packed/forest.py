"""The packed forest: the one copy of a model's trees, and all that predicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skforest_ext.jit.pointers import read_only
from skforest_ext.parallel import MIN_PARALLEL_SECONDS, count_threads, even_spans, map_in_threads
from skforest_ext.trees.packed.keys import ALL_ROWS, make_keys
from skforest_ext.trees.packed.leaves import NO_INDEX, add_leaf_gaps, add_leaf_values
from skforest_ext.trees.packed.matrices import cast_matrix
from skforest_ext.trees.packed.nodes import Layout, convert_nodes
from skforest_ext.trees.packed.sparse_walk import find_sparse_leaves, is_walked_sparse
from skforest_ext.trees.packed.walk import (
    INNER,
    LEAF,
    MAX_ADDRESS,
    N_STARTS,
    NODE,
    OWN,
    POOL,
    SHARED,
    Router,
    find_leaves,
)

NO_VALUES = np.empty(0)
NO_POOL = np.empty(0, np.uint16)
ONE_TREE = np.zeros((2, N_STARTS), np.int64)

# A block of rows goes through one tree after another, so both should stay in the cache.
_BLOCK_ROWS, _BLOCK_VALUES, _MIN_BLOCK_ROWS = 8192, 2**17, 64
_MAX_BLOCK_VALUES = 2**24
_PAIRS_PER_CALL = 2**17
_SECONDS_PER_PAIR = 15e-9

Take = Callable[[slice, np.ndarray, slice, np.ndarray], None]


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

    def router(self) -> Router:
        return Router(self.nodes.view(np.uint32), self.layout, self.pool)

    def find_leaves(self, shape: Shape, X: Any, rows: np.ndarray) -> np.ndarray:
        """The leaves of `X[rows]`, of a contiguous float array, its keys, or a tidy CSR matrix."""
        leaves, rows = np.empty((1, len(rows)), np.int32), read_only(rows)
        tree = self.nodes, self.layout[:], ONE_TREE, self.pool, shape.has_subsets
        if X.ndim == 3:
            find_leaves(*tree, X, rows, False, leaves)
            return leaves[0]
        if is_walked_sparse(X, shape.has_subsets):
            X = cast_matrix(X, self.layout.is_float64)
            return find_sparse_leaves(self.nodes, self.layout, ONE_TREE[:1], X, rows, False)[0]
        size = _block_rows(shape)
        for top in range(0, len(rows), size):
            keys = make_keys(X, self.layout.is_float64, rows[top : top + size])
            find_leaves(*tree, keys, ALL_ROWS, False, leaves[:, top : top + size])
        return leaves[0]

    def values_at(
        self, shape: Shape, leaves: np.ndarray, hard: bool, terse: bool = False
    ) -> np.ndarray:
        """Raw values; if `terse` and every leaf holds one class, just each one's number."""
        items = self.nodes.take(leaves * np.intp(self.layout.n_words))
        if terse and shape.n_classes and not len(self.own_values):
            return items >> 1
        out, tables = np.zeros((len(leaves), shape.width)), (self.shared, self.own_values, NO_INDEX)
        add_leaf_values(items[None], ONE_TREE, *tables, shape.n_classes, hard, out)
        return out


class Shrunk(NamedTuple):
    """What a forest predicts with in place of its raw leaves."""

    strengths: np.ndarray  # by tree
    values: np.ndarray  # by leaf
    leaf_index: np.ndarray


def narrowest(counts: np.ndarray) -> np.ndarray:
    """Non-negative numbers in the smallest type that holds them exactly."""
    whole = counts.astype(np.min_scalar_type(int(min(counts.max(), 2**32 - 1))))
    return whole if counts.dtype.kind != "f" or (whole == counts).all() else counts.copy()


def moments_about(
    first: np.ndarray, sums: np.ndarray, squares: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, from sums of the gaps to `first` and of their squares."""
    return first + sums / count, np.sqrt(
        np.maximum(squares - sums**2 / count, 0) / max(count - 1, 1)
    )


def _block_rows(shape: Shape) -> int:
    fitting = min(
        max(_BLOCK_VALUES // (shape.n_features + shape.width), _MIN_BLOCK_ROWS), _BLOCK_ROWS
    )
    return max(min(fitting, _MAX_BLOCK_VALUES // shape.n_features), 1)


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
    shrunk: Shrunk | None = None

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
    def _trees_per_call(self) -> int:
        return MAX_ADDRESS // int(np.diff(self.starts[:, NODE]).max())

    @cached_property
    def _few_rows(self) -> int:
        """Up to so many rows need neither blocks nor threads."""
        most = int(MIN_PARALLEL_SECONDS / _SECONDS_PER_PAIR) // len(self)
        return min(most, _block_rows(self.shape)) if len(self) <= self._trees_per_call else 0

    # Working these out on each call would take a tenth of a one-row prediction.
    @cached_property
    def _layout_fields(self) -> tuple[int, ...]:
        return self.layout[:]

    @cached_property
    def _tree_starts(self) -> np.ndarray:
        """As the leaves' values are laid out: when shrunk, every leaf has its own."""
        starts = self.starts[:-1].copy()
        starts[:, OWN] = starts[:, LEAF if self.shrunk else OWN]
        return starts

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, index = self.shrunk[1:] if self.shrunk else (self.own_values, NO_INDEX)
        return self.shared, own, index

    @cached_property
    def _width(self) -> int:
        return self.shape.width

    @cached_property
    def _n_trees(self) -> np.ndarray:
        """As an array, which NumPy divides by sooner than by a Python number."""
        return np.array(len(self), float)

    def _leaves(self, keys: np.ndarray, starts: np.ndarray, want_items: bool) -> np.ndarray:
        leaves = np.empty((len(starts), len(keys)), np.int32)
        layout, has_subsets = self._layout_fields, self.shape.has_subsets
        find_leaves(
            self.nodes, layout, starts, self.pool, has_subsets, keys, ALL_ROWS, want_items, leaves
        )
        return leaves

    def _walk(self, X: Any, n_jobs: int | None, want_items: bool, take: Take) -> None:
        """Call `take(trees, starts, rows, leaves)` for each run of trees and block of rows."""
        n_rows, size = X.shape[0], _block_rows(self.shape)
        n_threads = count_threads(n_jobs, n_rows * len(self) * _SECONDS_PER_PAIR)
        if is_sparse := is_walked_sparse(X, self.shape.has_subsets):
            X, size = cast_matrix(X, self.layout.is_float64), max(_PAIRS_PER_CALL // len(self), 64)

        def walk(span: tuple[int, int]) -> None:
            rows = slice(*span)
            n_trees = min(_PAIRS_PER_CALL // (span[1] - span[0]), self._trees_per_call)
            keys = None if is_sparse else make_keys(X[rows], self.layout.is_float64)
            for first in range(0, len(self), n_trees):
                trees = slice(first, min(first + n_trees, len(self)))
                starts = self._tree_starts[trees]
                if keys is None:
                    forest = self.nodes, self.layout, starts
                    leaves = find_sparse_leaves(*forest, X, np.arange(*span), want_items)
                else:
                    leaves = self._leaves(keys, starts, want_items)
                take(trees, starts, rows, leaves)

        map_in_threads(
            walk, even_spans(n_rows, n_threads * -(-n_rows // (n_threads * size))), n_threads
        )

    def values_at(
        self, number: int, leaves: np.ndarray, hard: bool, terse: bool = False
    ) -> np.ndarray:
        """Of one tree's leaves, by their node numbers."""
        if not self.shrunk:
            return self[number].values_at(self.shape, leaves, hard, terse)
        out, start = np.zeros((len(leaves), self._width)), self._tree_starts[number : number + 1]
        add_leaf_values(leaves[None].copy(), start, *self._tables, self.shape.n_classes, hard, out)
        return out

    def predict(self, X: Any, hard: bool, n_jobs: int | None) -> np.ndarray:
        """The mean of the trees' values, as `(n_rows, shape.width)`."""
        out, is_raw = np.zeros((X.shape[0], self._width)), self.shrunk is None
        (shared, own, index), n_classes, starts = (
            self._tables,
            self.shape.n_classes,
            self._tree_starts,
        )
        if len(out) <= self._few_rows and type(X) is np.ndarray:
            items = self._leaves(make_keys(X, self.shape.needs_float64), starts, is_raw)
            add_leaf_values(items, starts, shared, own, index, n_classes, hard, out)
        else:

            def add(_: slice, starts: np.ndarray, rows: slice, items: np.ndarray) -> None:
                add_leaf_values(items, starts, shared, own, index, n_classes, hard, out[rows])

            self._walk(X, n_jobs, is_raw, add)
        out /= self._n_trees
        return out

    def moments(self, X: Any, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of regression trees' values."""
        first, sums, squares = np.zeros((3, X.shape[0], self.shape.width))

        def add(trees: slice, starts: np.ndarray, rows: slice, items: np.ndarray) -> None:
            if trees.start == 0:
                add_leaf_values(items[:1].copy(), starts, *self._tables, 0, False, first[rows])
            add_leaf_gaps(items, starts, *self._tables, first[rows], sums[rows], squares[rows])

        self._walk(X, n_jobs, self.shrunk is None, add)
        return moments_about(first, sums, squares, len(self))

    def apply(self, X: Any, n_jobs: int | None) -> np.ndarray:
        """Each row's leaf in each tree, as `(n_rows, n_trees)`."""
        out = np.empty((len(self), X.shape[0]), np.intp)

        def store(trees: slice, starts: np.ndarray, rows: slice, leaves: np.ndarray) -> None:
            out[trees, rows] = leaves - (starts[:, NODE] - starts[0, NODE])[:, None]

        self._walk(X, n_jobs, False, store)
        return out.T


def join_trees(
    trees: Sequence[PackedTree], shape: Shape, n_jobs: int | None = None
) -> PackedForest:
    """Lay trees end to end, in the widest of their layouts, and in float64 if `shape` says so."""
    layout = _widest([tree.layout for tree in trees], shape.needs_float64)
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
            words = convert_nodes(words, tree.layout, layout)
        nodes[starts[number, NODE] : starts[number + 1, NODE]] = words

    map_in_threads(copy, range(len(trees)), count_threads(n_jobs, nodes.nbytes * 0.4e-9))
    return PackedForest(
        shape=shape._replace(needs_float64=layout.is_float64),
        layout=layout,
        starts=starts,
        shared_sizes=np.array([len(tree.shared) for tree in trees]),
        criteria=[tree.criterion for tree in trees],
        nodes=nodes,
        shared=np.concatenate(tables),
        shrunk=None,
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


def _widest(layouts: list[Layout], needs_float64: bool) -> Layout:
    link_word = max(1 + needs_float64, *(layout.link_word for layout in layouts))
    widest = max(layouts, key=lambda layout: layout.steps_word - layout.link_word)
    extra = link_word - widest.link_word
    return widest._replace(
        n_words=widest.n_words + extra, link_word=link_word, steps_word=widest.steps_word + extra
    )
