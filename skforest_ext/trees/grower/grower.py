"""From a bag to a packed tree."""

from typing import Any, NamedTuple

import numpy as np

from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.pointers import pointer, read_only
from skforest_ext.trees.grower.buffers import allocate_buffers
from skforest_ext.trees.grower.cutters import allocate_cutter
from skforest_ext.trees.grower.extras.steps import NoExtras, allocate_extras
from skforest_ext.trees.grower.extras.trim import trim
from skforest_ext.trees.grower.grow import Bag, Sprout, allocate_sprout, grow_tree
from skforest_ext.trees.grower.rules import growing_rules
from skforest_ext.trees.grower.sparse.search import allocate_sparse_search
from skforest_ext.trees.grower.thresholds import place_thresholds
from skforest_ext.trees.packed.forest import NO_VALUES, PackedTree, Shape, narrowest
from skforest_ext.trees.packed.matrices import readable_values
from skforest_ext.trees.packed.nodes import IS_SUBSET, Fields, choose_layout, encode_nodes
from skforest_ext.trees.ranks.sparse_table import SparseTable
from skforest_ext.trees.ranks.table import RankTable


@kernel
def _sort_out_nodes(tree: Sprout, n_nodes: int, slots: np.ndarray) -> int:
    """Move the leaves' statistics to the front, and list the numeric splits in `slots`."""
    parts, n_leaves, n_numeric = pointer(tree), 0, 0
    for slot in range(n_nodes):
        is_leaf = parts.children[slot] == 0
        parts.n_rows[n_leaves], parts.weights[n_leaves] = parts.n_rows[slot], parts.weights[slot]
        pointer(slots)[n_numeric] = slot
        n_leaves += is_leaf
        n_numeric += (parts.flags[slot] & IS_SUBSET == 0) & (not is_leaf)
    return n_numeric


class Ground(NamedTuple):
    """What all the trees of a forest grow from. Row `i` of `table` is `X[sources[i]]`."""

    X: Any
    sources: np.ndarray
    table: RankTable
    sparse_table: SparseTable | None
    shape: Shape
    n_levels: int
    signs: np.ndarray | None
    values: tuple[np.ndarray, np.ndarray] | None  # of each rank, for random cuts


class Grower:
    """Grows trees one after another in the same buffers. Not for two threads at once."""

    def __init__(self, ground: Ground, template: Any, n_features: int) -> None:
        """Each tree has `n_features` of the features."""
        self._X, self._sources = readable_values(ground.X), read_only(ground.sources)
        self._table, self._shape, self._template = ground.table.frozen(), ground.shape, template
        n_rows, n_levels = len(ground.sources), ground.n_levels
        rules = self._rules = growing_rules(template, ground.shape, n_rows, n_features)
        self._work = allocate_buffers(rules.criterion, n_rows, ground.shape.n_features, n_levels)
        self._sprout = allocate_sprout(rules, n_rows, 4 * n_rows * (n_levels > 0) + n_levels + 2)
        self._slots = np.empty(len(self._sprout.children), np.int64)
        self._no_inner = np.empty((0, ground.shape.width + 1))
        self._cutter = allocate_cutter(rules.criterion, n_rows)
        self._sparse = allocate_sparse_search(ground.sparse_table, n_rows)
        self._extras: Any = NoExtras()
        if not rules.simplicity:
            self._extras = allocate_extras(
                template, rules, len(self._slots), ground.signs, ground.values
            )

    def grow(self, bag: Bag, shared: np.ndarray) -> PackedTree:
        steps = self._extras, self._cutter, self._sparse
        n_nodes, n_own, n_pooled = grow_tree(
            self._table, self._rules, bag, self._work, self._sprout, *steps
        )
        pool_room, own_room = len(self._sprout.pool), len(self._sprout.own_values)
        pool_needed = n_pooled + len(self._work.levels.listed)
        if pool_needed > pool_room or n_own > own_room:
            rooms = max(pool_room, 2 * pool_needed), max(own_room, 2 * n_own)
            self._sprout = allocate_sprout(self._rules, len(self._sources), *rooms)
            return self.grow(bag, shared)

        tree, order = self._sprout, None
        if self._template.ccp_alpha or self._template.max_leaf_nodes:
            tree, order, n_own, n_pooled = trim(tree, n_nodes, n_pooled, self._extras, shared)
            n_nodes = len(order)
        n_leaves = (n_nodes + 1) // 2
        numeric = self._slots[: _sort_out_nodes(tree, n_nodes, self._slots)]
        if self._template.splitter == "best":
            place_thresholds(self._X, self._sources, tree, numeric)
        inner = self._no_inner
        if getattr(self._extras, "keeps_values", False):
            splits = np.flatnonzero(tree.children[:n_nodes])
            inner = self._extras.values[splits if order is None else order[splits]]
        fields = Fields(tree.children, tree.features, tree.flags, tree.thresholds, tree.items)
        layout = choose_layout(self._shape.n_features, n_nodes, self._shape.needs_float64)
        return PackedTree(
            nodes=encode_nodes(fields, n_nodes, layout),
            layout=layout,
            pool=tree.pool[:n_pooled].copy(),
            shared=shared if n_own < n_leaves else NO_VALUES,
            own_values=tree.own_values[:n_own].copy(),
            own_impurities=tree.own_impurities[:n_own].copy(),
            leaf_rows=narrowest(tree.n_rows[:n_leaves]),
            leaf_weights=narrowest(tree.weights[:n_leaves]),
            inner=inner,
            criterion=self._template.criterion,
        )
