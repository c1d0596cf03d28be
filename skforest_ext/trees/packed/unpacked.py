"""A tree with every node's statistics spelled out, and its way to and from the packed form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skforest_ext.classes import align_shares
from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.gate import FINITE, admit
from skforest_ext.trees.criteria.base import Pooled
from skforest_ext.trees.criteria.catalogue import criterion_named
from skforest_ext.trees.packed.forest import NO_POOL, NO_VALUES, PackedTree, Shape, narrowest
from skforest_ext.trees.packed.nodes import (
    IS_SUBSET,
    MISSING_RIGHT,
    Fields,
    choose_layout,
    decode_nodes,
    decode_subset,
    encode_nodes,
    encode_subsets,
)


class UnpackedTree(NamedTuple):
    """Arrays by node. A child's number is above its parent's; a leaf's children are -1."""

    left: np.ndarray
    right: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    missing_right: np.ndarray
    subsets: dict[int, np.ndarray]  # levels that do not go where missing values go
    n_rows: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    impurities: np.ndarray
    criterion: str
    pools_leaves: bool

    def gains(self) -> np.ndarray:
        """Each node's weight times the decrease in impurity by its split."""
        mass = self.weights * self.impurities
        return np.where(self.left >= 0, mass - mass[self.left] - mass[self.right], 0.0)

    def with_classes(self, known: Sequence[Any], classes: Sequence[Any]) -> UnpackedTree:
        """With its shares of the classes `known` moved to their columns among `classes`."""
        shares = self.values.reshape(len(self.values), len(known), -1).swapaxes(0, 1)
        return self._replace(values=align_shares(list(shares), known, classes))

    def depths(self) -> np.ndarray:
        depths = np.zeros(len(self.left), np.int64)
        _fill_depths(self.left, self.right, depths)
        return depths

    def paths(self, leaves: np.ndarray) -> Any:
        """A CSR indicator of the nodes from the root to each of `leaves`."""
        splits = np.flatnonzero(self.left >= 0)
        parents = np.zeros(len(self.left), np.int64)
        parents[self.left[splits]] = parents[self.right[splits]] = splits
        ends = np.cumsum(self.depths()[leaves] + 1)
        nodes, places, at = np.empty(ends[-1], np.int64), ends - 1, leaves
        while len(at):
            nodes[places] = at
            places, at = places[at > 0] - 1, parents[at[at > 0]]
        shape = (len(leaves), len(self.left))
        return sparse.csr_matrix((np.ones(len(nodes), np.intp), nodes, np.r_[0, ends]), shape)


@kernel
def _fill_depths(left: np.ndarray, right: np.ndarray, depths: np.ndarray) -> None:
    for node in range(left.size):
        if left[node] >= 0:
            depths[left[node]] = depths[right[node]] = depths[node] + 1


@kernel
def _pool_leaves(
    left: np.ndarray,
    n_rows: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Fill in split nodes from their children. `variances` are summed over columns."""
    for node in range(left.size - 1, -1, -1):
        first = left[node]
        if first < 0:
            continue
        n_rows[node] = n_rows[first] + n_rows[first + 1]
        weights[node] = weights[first] + weights[first + 1]
        share = weights[first + 1] / weights[node]
        variances[node] = (1 - share) * variances[first] + share * variances[first + 1]
        for column in range(values.shape[1]):
            gap = values[first + 1, column] - values[first, column]
            values[node, column] = values[first, column] + share * gap
            variances[node] += share * (1 - share) * gap * gap


def unpack_tree(tree: PackedTree, shape: Shape) -> UnpackedTree:
    fields = decode_nodes(tree.nodes, tree.layout)
    n_nodes, is_split = len(tree.nodes), fields.children > 0
    leaves = np.flatnonzero(~is_split)
    left = np.where(is_split, fields.children, -1).astype(np.int64)
    n_rows, weights = np.zeros(n_nodes, np.int64), np.zeros(n_nodes)
    n_rows[leaves], weights[leaves] = tree.leaf_rows, tree.leaf_weights

    values, impurities = np.zeros((n_nodes, shape.width)), np.zeros(n_nodes)
    index, is_own = fields.items[leaves] >> 1, (fields.items[leaves] & 1) == 1
    values[leaves[is_own]] = tree.own_values[index[is_own]]
    impurities[leaves[is_own]] = tree.own_impurities[index[is_own]]
    if shape.n_classes:
        values[leaves[~is_own], index[~is_own]] = 1.0
    else:
        values[leaves[~is_own], 0] = tree.shared[index[~is_own]]

    variances = impurities * shape.n_outputs
    _pool_leaves(left, n_rows, weights, values, variances)
    if len(tree.inner):
        values[is_split], impurities[is_split] = tree.inner[:, :-1], tree.inner[:, -1]
    else:

        def mean_of_leaves(numbers: np.ndarray) -> np.ndarray:
            _pool_leaves(left, n_rows, weights, numbers.reshape(-1, 1), np.zeros(n_nodes))
            return numbers

        pooled = criterion_named(tree.criterion).pooled_impurities(
            Pooled(values, variances, mean_of_leaves)
        )
        impurities[is_split] = pooled[is_split] / shape.n_outputs

    subset_nodes = np.flatnonzero(fields.flags & IS_SUBSET).tolist()
    return UnpackedTree(
        left=left,
        right=np.where(is_split, left + 1, -1),
        features=fields.features.astype(np.int64),
        thresholds=fields.thresholds,
        missing_right=(fields.flags & MISSING_RIGHT) != 0,
        subsets={node: decode_subset(int(fields.items[node]), tree.pool) for node in subset_nodes},
        n_rows=n_rows,
        weights=weights,
        values=values,
        impurities=impurities,
        criterion=tree.criterion,
        pools_leaves=not len(tree.inner),
    )


@kernel
def _find_packed_order(
    left: np.ndarray, right: np.ndarray, stack: np.ndarray, order: np.ndarray, children: np.ndarray
) -> int:
    """Give the root slot 0, and each split's children the next two, depth first."""
    order[0] = stack[0] = 0
    top = n_slots = 1
    while top:
        top -= 1
        slot = stack[top]
        children[slot] = 0
        if left[order[slot]] >= 0:
            children[slot] = n_slots
            order[n_slots], order[n_slots + 1] = left[order[slot]], right[order[slot]]
            stack[top], stack[top + 1] = n_slots + 1, n_slots
            top, n_slots = top + 2, n_slots + 2
    return n_slots


def packed_order(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By slot, for the nodes that the root leads to: the node, and its left child's slot or 0."""
    order, children = np.empty(len(left), np.int64), np.empty(len(left), np.int32)
    size = _find_packed_order(left, right, np.empty(len(left) + 1, np.int64), order, children)
    return order[:size], children[:size]


def _check_structure(tree: UnpackedTree, shape: Shape) -> None:
    splits = np.flatnonzero(tree.left >= 0)
    children = np.r_[tree.left[splits], tree.right[splits]]
    if not (
        np.all((children > np.tile(splits, 2)) & (children < len(tree.left)))
        and np.bincount(children).max(initial=0) <= 1
        and np.all((tree.features[splits] >= 0) & (tree.features[splits] < shape.n_features))
    ):
        raise ValueError("A tree is damaged: its nodes do not form a tree over these features.")


def places_in(shared: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The first of `shared` that is not below each value, or else the last."""
    order, places = np.argsort(values), np.empty(len(values), np.intp)
    places[order] = np.searchsorted(shared, values[order])  # in order, it is far quicker
    return np.minimum(places, len(shared) - 1)


def _find_shared(
    values: np.ndarray, impurities: np.ndarray, shape: Shape, shared: np.ndarray
) -> np.ndarray:
    """For each leaf its class or its place in `shared`, or -1 if it needs its own value."""
    if shape.n_outputs == 1 and shape.n_classes:
        index = values.argmax(axis=1)
        matches = (values.max(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)
    elif len(shared):
        index = places_in(shared, values[:, 0])
        matches = shared[index] == values[:, 0]
    else:
        return np.full(len(values), -1)
    return np.where(matches & (impurities == 0), index, -1)


def pack_tree(tree: UnpackedTree, shape: Shape, shared: np.ndarray = NO_VALUES) -> PackedTree:
    """Pack the nodes that the root leads to. `shared` is sorted."""
    _check_structure(tree, shape)
    order, children = packed_order(np.array(tree.left, np.int64), np.array(tree.right, np.int64))
    size, leaves, splits = len(order), order[children == 0], order[children > 0]

    values, impurities = tree.values[leaves], tree.impurities[leaves]
    admit(values, "values of a tree's leaves", np.float64, (len(leaves), shape.width), FINITE)
    index = _find_shared(values, impurities, shape, shared)
    is_own = index < 0
    items, flags = np.zeros(size, np.int32), tree.missing_right[order] * np.uint8(MISSING_RIGHT)
    items[children == 0] = np.where(is_own, 2 * np.cumsum(is_own) - 1, 2 * index)
    pool = NO_POOL
    slots = np.flatnonzero(np.isin(order, list(tree.subsets)) & (children > 0))
    if len(slots):
        lists = [tree.subsets[node] for node in order[slots].tolist()]
        items[slots], pool = encode_subsets(lists)
        flags[slots] |= IS_SUBSET

    fields = Fields(
        children, tree.features[order].astype(np.int32), flags, tree.thresholds[order], items
    )
    layout = choose_layout(shape.n_features, size, shape.needs_float64)
    kept = splits[:0] if tree.pools_leaves else splits
    return PackedTree(
        nodes=encode_nodes(fields, size, layout),
        layout=layout,
        pool=pool,
        shared=NO_VALUES if is_own.all() else shared,
        own_values=values[is_own],
        own_impurities=impurities[is_own],
        leaf_rows=narrowest(tree.n_rows[leaves]),
        leaf_weights=narrowest(tree.weights[leaves]),
        inner=np.column_stack([tree.values[kept], tree.impurities[kept]]),
        criterion=tree.criterion,
    )
