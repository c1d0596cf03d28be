"""From a bag to a packed tree."""

import numpy as np

from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import AHEAD, pointer, prefetch, read_only, skip
from skforest_ext.trees.grower.buffers import allocate_buffers
from skforest_ext.trees.grower.grow import Bag, Sprout, allocate_sprout, grow_tree
from skforest_ext.trees.grower.ranks import RankTable
from skforest_ext.trees.grower.rules import Rules
from skforest_ext.trees.packed.forest import NO_VALUES, PackedTree, Shape, narrowest
from skforest_ext.trees.packed.nodes import IS_SUBSET, Fields, choose_layout, encode_nodes


@kernel
def place_thresholds(
    X: np.ndarray,
    sources: np.ndarray,
    features: np.ndarray,
    below: np.ndarray,
    above: np.ndarray,
    slots: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    """Put each threshold of `slots` halfway between the values of its two rows."""
    values, rows, width = pointer(X), pointer(sources), X.shape[1]
    for i in range(slots.size):
        slot, later = pointer(slots)[i], pointer(slots)[min(i + AHEAD, slots.size - 1)]
        for side in (pointer(below), pointer(above)):
            prefetch(skip(values, rows[side[later]] * width + pointer(features)[later]))
        feature = pointer(features)[slot]
        low = np.float64(values[rows[pointer(below)[slot]] * width + feature])
        high = np.float64(values[rows[pointer(above)[slot]] * width + feature])
        middle = low / 2 + high / 2
        middle = where(middle < high, middle, low)  # no float64 lies between neighbours
        pointer(thresholds)[slot] = -np.inf if low != low else np.inf if high != high else middle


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


class Grower:
    """Grows trees one after another in the same buffers. Not for two threads at once."""

    def __init__(
        self,
        X: np.ndarray,
        sources: np.ndarray,
        table: RankTable,
        shape: Shape,
        rules: Rules,
        criterion: str,
        n_levels: int,
    ) -> None:
        """Row `i` of `table` has the ranks of `X[sources[i]]`."""
        self._X, self._sources, self._table = read_only(X), read_only(sources), table.frozen()
        self._shape, self._rules, self._criterion = shape, rules, criterion
        self._work = allocate_buffers(rules.criterion, len(sources), shape.n_features, n_levels)
        self._sprout = allocate_sprout(
            rules, len(sources), 4 * len(sources) * (n_levels > 0) + n_levels + 2
        )
        self._slots = np.empty(len(self._sprout.children), np.int64)
        self._no_inner = np.empty((0, shape.width + 1))

    def grow(self, bag: Bag, shared: np.ndarray) -> PackedTree:
        n_nodes, n_own, n_pooled = grow_tree(
            self._table, self._rules, bag, self._work, self._sprout
        )
        pool_room, own_room = len(self._sprout.pool), len(self._sprout.own_values)
        pool_needed = n_pooled + len(self._work.levels.listed)
        if pool_needed > pool_room or n_own > own_room:
            rooms = max(pool_room, 2 * pool_needed), max(own_room, 2 * n_own)
            self._sprout = allocate_sprout(self._rules, len(self._sources), *rooms)
            return self.grow(bag, shared)

        tree, n_leaves = self._sprout, (n_nodes + 1) // 2
        numeric = self._slots[: _sort_out_nodes(tree, n_nodes, self._slots)]
        place_thresholds(
            self._X, self._sources, tree.features, tree.below, tree.above, numeric, tree.thresholds
        )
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
            inner=self._no_inner,
            criterion=self._criterion,
        )
