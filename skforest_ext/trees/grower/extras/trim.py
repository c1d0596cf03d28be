"""Cutting a grown tree back by cost and complexity, and putting its nodes depth first."""

import numpy as np

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel
from skforest_ext.jit.pointers import Pointer, pointer, read_only, skip
from skforest_ext.trees.grower.extras.steps import Extras
from skforest_ext.trees.grower.grow import Sprout
from skforest_ext.trees.packed.nodes import IS_SUBSET, POOLED
from skforest_ext.trees.packed.unpacked import packed_order

_BY_SLOT = ("features", "flags", "thresholds", "below", "above", "items", "n_rows", "weights")


@kernel
def _prune(grown: Sprout, extras: Extras, left: np.ndarray, costs: np.ndarray) -> None:
    """Keep the smallest subtree with the least impurity plus `ccp_alpha` for each leaf."""
    grown, impurities = pointer(grown), pointer(extras.impurities)
    for slot in range(left.size - 1, -1, -1):
        child, item = grown.children[slot], grown.items[slot]
        if not child:
            impurities[slot] = grown.own_impurities[item >> 1] if item & 1 else 0.0
        costs[slot] = grown.weights[slot] / grown.weights[0] * impurities[slot] + extras.ccp_alpha
        left[slot] = -1
        if child and (not extras.ccp_alpha or costs[child] + costs[child + 1] < costs[slot]):
            left[slot], costs[slot] = child, costs[child] + costs[child + 1]


@inline
def _move_subset(item: int, old_pool: Pointer, pool: Pointer, n_pooled: int) -> tuple[int, int]:
    listed = skip(old_pool, item - POOLED)
    for i in range(listed[0] + 1):
        pool[n_pooled + i] = listed[i]
    return POOLED + n_pooled, n_pooled + listed[0] + 1


@kernel
def _renumber_items(
    grown: Sprout, extras: Extras, order: np.ndarray, tree: Sprout, places: np.ndarray
) -> tuple[int, int]:
    """Leave no gaps in the own values and the pool. `places` get each old slot's own value."""
    keep_loops_plain()
    grown, tree, n_own, n_pooled = pointer(grown), pointer(tree), 0, 0
    for slot in range(order.size):
        old, item = order[slot], tree.items[slot]
        if tree.children[slot]:
            if tree.flags[slot] & IS_SUBSET and item < 0:
                tree.items[slot], n_pooled = _move_subset(item, grown.pool, tree.pool, n_pooled)
        elif grown.children[old] or item & 1:
            tree.own_impurities[n_own], places[old] = extras.impurities[old], n_own
            tree.items[slot], n_own = 2 * n_own + 1, n_own + 1
    return n_own, n_pooled


@kernel
def _fill_values(
    grown: Sprout,
    extras: Extras,
    shared: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
) -> None:
    """A pruned node takes the value that was kept for it, or else the mean of its leaves."""
    keep_loops_plain()
    grown, width = pointer(grown), means.shape[1]
    for slot in range(places.size):
        place, child, item = places[slot], grown.children[slot], grown.items[slot]
        if place < 0:
            continue
        if child and not extras.keeps_values:
            places[child] = places[child + 1] = place
            continue
        weights[place] += grown.weights[slot]
        share = grown.weights[slot] / weights[place]
        for column in range(width):
            if child:
                value = extras.values[slot, column]
            elif item & 1:
                value = grown.own_values[(item >> 1) * width + column]
            else:
                value = shared[item >> 1] if shared.size else np.float64(column == item >> 1)
            means[place, column] += share * (value - means[place, column])


def trim(
    grown: Sprout, n_nodes: int, n_pooled: int, extras: Extras, shared: np.ndarray
) -> tuple[Sprout, np.ndarray, int, int]:
    """The tree, each node's slot in `grown`, and the sizes of its own values and pool."""
    left = np.empty(n_nodes, np.int64)
    _prune(grown, extras, left, np.empty(n_nodes))
    order, children = packed_order(left, left + 1)
    n_leaves = (len(order) + 1) // 2
    tree = Sprout(
        children=children,
        pool=np.empty(n_pooled, np.uint16),
        own_values=np.zeros((n_leaves, grown.own_values.shape[1])),
        own_impurities=np.empty(n_leaves),
        **{name: getattr(grown, name)[order] for name in _BY_SLOT},
    )
    places = np.full(n_nodes, -1)
    n_own, n_pooled = _renumber_items(grown, extras, order, tree, places)
    _fill_values(grown, extras, read_only(shared), places, np.zeros(n_own), tree.own_values)
    return tree, order, n_own, n_pooled
