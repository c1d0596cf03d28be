"""To and from scikit-learn's trees. Only this module knows their private layout."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from sklearn.tree._tree import NODE_DTYPE, Tree

from skforest_ext.trees.criteria.catalogue import criterion_named
from skforest_ext.trees.packed.unpacked import UnpackedTree

MAX_SKLEARN_LEVELS = 255  # a node holds its subset of levels as 256 bits
_LEAF_KIND, _NUMERIC_KIND, _BITSET_KIND = -1, 0, 1
_NO_CHILD, _UNDEFINED = -1, -2

TREE_CLASSES = (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)


def is_plain_tree(estimator: Any) -> bool:
    """A subclass may behave in any way, so it does not count."""
    return type(estimator) in TREE_CLASSES


def from_sklearn_tree(estimator: Any, n_levels: np.ndarray | None = None) -> UnpackedTree:
    """Read a fitted tree. `n_levels` counts each feature's levels, if it has subset splits."""
    state = estimator.tree_.__getstate__()
    nodes, values = state["nodes"], state["values"]
    missing_right = nodes["missing_go_to_left"] == 0
    subsets = {}
    kinds = nodes["split_kind"][nodes["left_child"] != _NO_CHILD]
    if np.any(kinds > (_NUMERIC_KIND if n_levels is None else _BITSET_KIND)):
        raise ValueError("A tree has categorical splits whose levels cannot be read.")
    is_subset = (nodes["split_kind"] == _BITSET_KIND) & (nodes["left_child"] != _NO_CHILD)
    for node in np.flatnonzero(is_subset).tolist():
        assert n_levels is not None
        bits = nodes["left_cat_bitset"][node].view(np.uint8)
        goes_left = np.unpackbits(bits, bitorder="little")[: n_levels[nodes["feature"][node]]]
        subsets[node] = np.flatnonzero(goes_left == missing_right[node])
    criterion = estimator.criterion if isinstance(estimator.criterion, str) else "custom"
    return UnpackedTree(
        left=nodes["left_child"],
        right=nodes["right_child"],
        features=nodes["feature"],
        thresholds=nodes["threshold"],
        missing_right=missing_right,
        subsets=subsets,
        n_rows=nodes["n_node_samples"],
        weights=nodes["weighted_n_node_samples"],
        values=values.reshape(len(nodes), -1),
        impurities=np.nan_to_num(nodes["impurity"], posinf=0, neginf=0),  # Poisson's, of zeros
        criterion=criterion,
        pools_leaves=criterion_named(criterion).pools_leaves and estimator.monotonic_cst is None,
    )


def _node_records(tree: UnpackedTree, n_levels: np.ndarray) -> np.ndarray:
    is_split = tree.left >= 0
    nodes = np.zeros(len(tree.left), NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree.left, tree.right
    nodes["feature"] = np.where(is_split, tree.features, _UNDEFINED)
    nodes["threshold"] = np.where(is_split, tree.thresholds, _UNDEFINED)
    nodes["missing_go_to_left"] = is_split & ~tree.missing_right
    nodes["impurity"] = tree.impurities
    nodes["n_node_samples"], nodes["weighted_n_node_samples"] = tree.n_rows, tree.weights
    nodes["split_kind"] = np.where(is_split, _NUMERIC_KIND, _LEAF_KIND)
    for node, listed in tree.subsets.items():
        goes_left = np.zeros(256, bool)
        goes_left[: n_levels[tree.features[node]]] = not tree.missing_right[node]
        goes_left[listed] = tree.missing_right[node]
        nodes["left_cat_bitset"][node] = np.packbits(goes_left, bitorder="little").view("u4")
        nodes["split_kind"][node], nodes["threshold"][node] = _BITSET_KIND, -np.inf
    return nodes


def to_sklearn_tree(
    tree: UnpackedTree, estimator: Any, n_values: list[int], n_levels: np.ndarray
) -> Any:
    """Make `estimator` this fitted tree. Its classes are numbered from 0, as in any forest.

    `n_values` is by output. `n_levels` is by feature: 0 unless it splits by subset.
    """
    sizes, n_outputs = np.array(n_values, np.intp), len(n_values)
    counts = np.where(n_levels > 0, n_levels, -1).astype(np.intp)
    estimator.tree_ = Tree(len(n_levels), sizes, n_outputs, counts)
    estimator.tree_.__setstate__(
        {
            "max_depth": int(tree.depths().max()),
            "node_count": len(tree.left),
            "nodes": _node_records(tree, n_levels),
            "values": tree.values.reshape(len(tree.left), n_outputs, -1),
        }
    )
    estimator.n_features_in_, estimator.n_outputs_ = len(n_levels), n_outputs
    if is_classifier(estimator):
        classes = [np.arange(size, dtype=np.float64) for size in sizes]
        one_output = n_outputs == 1
        estimator.classes_, estimator.n_classes_ = (
            (classes[0], sizes[0]) if one_output else (classes, sizes)
        )
    mark_categorical(estimator, n_levels)
    return estimator


def mark_categorical(estimator: Any, n_levels: np.ndarray) -> None:
    """Set what a tree or forest keeps about features that arrive as level codes."""
    has_levels = bool(n_levels.any())
    estimator.is_categorical_ = n_levels > 0 if has_levels else None
    estimator._categorical_counts = np.where(n_levels > 0, n_levels, -1) if has_levels else None
    estimator._categorical_encoder = estimator._preprocessor = None


def teach_levels(estimator: Any, table: Any) -> None:
    """Let a marked tree or forest take levels as they are, numbered in sorted order."""
    estimator.categorical_features = estimator.is_categorical_
    estimator._preprocess_X(table, reset=True)


def learnt_levels(estimator: Any) -> dict[int, list[Any]]:
    """The levels of a fitted forest's categorical features, in the order of their codes."""
    if getattr(estimator, "is_categorical_", None) is None:
        return {}
    columns = np.flatnonzero(estimator.is_categorical_).tolist()
    return {
        column: levels.tolist()[: estimator._categorical_counts[column]]
        for column, levels in zip(columns, estimator._categorical_encoder.categories_, strict=True)
    }
