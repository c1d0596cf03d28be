"""A tree's parameters, as the grower takes them."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skforest_ext.trees.criteria.base import GrownCriterion
from skforest_ext.trees.criteria.catalogue import criterion_named
from skforest_ext.trees.criteria.gini import Gini
from skforest_ext.trees.criteria.squared_error import SquaredError
from skforest_ext.trees.packed.forest import Shape

_NO_LIMIT = 2**31 - 1


class Rules(NamedTuple):
    """How a tree is grown. Sizes are absolute, not fractions."""

    criterion: GrownCriterion
    # Its length is part of the type, so the usual cases get loops of known length: it is 1 for
    # a default criterion on one output without extras, and 2 if that has two classes.
    simplicity: tuple[int, ...]
    max_features: int
    max_depth: int
    max_leaves: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    is_free: bool  # whether any cut that parts two rows may be made, and its gain is of no interest


def is_covered(tree: Any, n_outputs: int) -> bool:
    """Whether the grower can grow it."""
    criterion = criterion_named(tree.criterion)
    return isinstance(criterion, GrownCriterion) and (criterion.adds_up or n_outputs == 1)


def read_signs(tree: Any, n_features: int, n_outputs: int, n_classes: int) -> np.ndarray | None:
    """The monotonic constraints, by feature."""
    if tree.monotonic_cst is None:
        return None
    signs = np.asarray(tree.monotonic_cst)
    if n_outputs > 1 or n_classes > 2:
        what = "multiple outputs." if n_outputs > 1 else "multiclass classification"
        raise ValueError(f"Monotonicity constraints are not supported with {what}")
    if signs.shape != (n_features,):
        shape = len(signs) if signs.ndim == 1 else signs.shape
        raise ValueError(
            f"monotonic_cst has shape {shape} but the input data X has {n_features} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(signs)}"
        )
    return signs.astype(np.float64)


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

    criterion = criterion_named(tree.criterion, shape.n_outputs, shape.n_classes)
    is_unlimited = tree.monotonic_cst is None and tree.max_leaf_nodes is None
    is_simple = is_unlimited and tree.splitter == "best" and not tree.ccp_alpha
    is_simple &= type(criterion) in (SquaredError, Gini) and shape.n_outputs == 1
    has_limits = tree.min_weight_fraction_leaf or tree.min_impurity_decrease
    return Rules(
        criterion=criterion,
        simplicity=(0,) * is_simple * (1 + (shape.n_classes == 2)),
        max_leaves=int(min(tree.max_leaf_nodes or _NO_LIMIT, _NO_LIMIT)),
        is_free=is_unlimited and not (has_limits or criterion.may_forbid_cuts),
        max_features=min(features_per_split(tree.max_features, n_features), n_features),
        max_depth=int(min(tree.max_depth or _NO_LIMIT, _NO_LIMIT)),
        min_samples_split=max(rows(tree.min_samples_split), 2 * rows(tree.min_samples_leaf)),
        min_samples_leaf=rows(tree.min_samples_leaf),
        min_weight_fraction_leaf=float(tree.min_weight_fraction_leaf),
        min_impurity_decrease=float(tree.min_impurity_decrease),
    )
