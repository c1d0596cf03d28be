"""An unfitted tree, which holds the parameters that members are grown with."""

import copy
from typing import Any

import numpy as np

from skforest_ext.trees.native.bridge import TREE_CLASSES, is_plain_tree

_TREES = {tree.__name__: tree for tree in TREE_CLASSES}


def is_tree(estimator: Any) -> bool:
    """Whether members like it are packed. One that encodes levels itself gets the frame."""
    return is_plain_tree(estimator) and getattr(estimator, "categorical_features", None) is None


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


def narrowed(template: Any, features: np.ndarray | None, n_features: int) -> Any:
    """A copy for a tree that gets only `features`. scikit-learn may flip its constraints."""
    tree = copy.copy(template)
    if tree.monotonic_cst is not None:
        tree.monotonic_cst = np.array(tree.monotonic_cst)
        if features is not None and tree.monotonic_cst.shape == (n_features,):
            tree.monotonic_cst = tree.monotonic_cst[features]
    return tree
