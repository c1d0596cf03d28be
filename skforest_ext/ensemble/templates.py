"""The unfitted estimator that members are copies of: what it asks for, and who can grow it."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from skforest_ext.trees.bridge import TREE_CLASSES, is_plain_tree
from skforest_ext.trees.fast import CRITERIA
from skforest_ext.trees.packed import Shape
from skforest_ext.trees.workspace import Rules

_TREES = {tree.__name__: tree for tree in TREE_CLASSES}
_NO_LIMIT = 2**31 - 1


def is_tree(estimator: Any) -> bool:
    """Whether members like it are packed. One that encodes levels itself gets the frame."""
    return is_plain_tree(estimator) and getattr(estimator, "categorical_features", None) is None


def is_covered(tree: Any) -> bool:
    """Whether the fast grower can grow it."""
    return (
        tree.splitter == "best"
        and isinstance(tree.criterion, str)
        and tree.criterion in CRITERIA
        and tree.monotonic_cst is None
        and tree.ccp_alpha == 0
    )


def features_per_split(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_features)))
    if isinstance(max_features, Integral):
        return int(max_features)
    return max(1, int(max_features * n_features))


def growing_rules(tree: Any, shape: Shape, n_rows: int, n_features: int) -> Rules:
    def rows(size: Any) -> int:
        return min(int(size) if isinstance(size, Integral) else math.ceil(size * n_rows), _NO_LIMIT)

    # No leaf of a tree with n leaves is deeper than n - 1.
    max_depth = min(tree.max_depth or _NO_LIMIT, (tree.max_leaf_nodes or _NO_LIMIT) - 1)
    return Rules(
        criterion=CRITERIA[tree.criterion],
        n_outputs=shape.n_outputs,
        n_classes=max(shape.n_classes, 1),
        max_features=min(features_per_split(tree.max_features, n_features), n_features),
        max_depth=int(max_depth),
        min_samples_split=max(rows(tree.min_samples_split), 2 * rows(tree.min_samples_leaf)),
        min_samples_leaf=rows(tree.min_samples_leaf),
        min_weight_fraction_leaf=float(tree.min_weight_fraction_leaf),
        min_impurity_decrease=float(tree.min_impurity_decrease),
    )


def template_of(tree: Any) -> Any:
    """The unfitted form of one of scikit-learn's fitted trees, whose levels are ours to encode."""
    return tree_from_state(tree_to_state(tree))


def tree_to_state(tree: Any) -> dict[str, Any]:
    """Class and parameters: even an unfitted tree cannot be unpickled by another release."""
    parameters = tree.get_params()
    parameters.pop("categorical_features", None)
    return {"class": type(tree).__name__, "parameters": parameters}


def tree_from_state(state: dict[str, Any]) -> Any:
    parameters = {
        name: np.array(value) if isinstance(value, np.ndarray) else value
        for name, value in state["parameters"].items()
    }
    return _TREES[state["class"]](**parameters)
