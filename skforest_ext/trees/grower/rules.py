"""A tree's parameters, as the grower takes them."""

import math
from numbers import Integral
from typing import Any, NamedTuple

from skforest_ext.trees.criteria.base import GrownCriterion
from skforest_ext.trees.criteria.catalogue import criterion_named
from skforest_ext.trees.packed.forest import Shape

_NO_LIMIT = 2**31 - 1


class Rules(NamedTuple):
    """How a tree is grown. Sizes are absolute, not fractions."""

    criterion: GrownCriterion
    # Its length is part of the type, so the usual cases get loops of known length: it is 1 for
    # one output, and 2 if that has two classes.
    simplicity: tuple[int, ...]
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float


def is_covered(tree: Any) -> bool:
    """Whether the grower can grow it."""
    return (
        tree.splitter == "best"
        and isinstance(criterion_named(tree.criterion), GrownCriterion)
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
        criterion=criterion_named(tree.criterion, shape.n_outputs, shape.n_classes),
        simplicity=(0,) * (shape.n_outputs == 1) * (1 + (shape.n_classes == 2)),
        max_features=min(features_per_split(tree.max_features, n_features), n_features),
        max_depth=int(max_depth),
        min_samples_split=max(rows(tree.min_samples_split), 2 * rows(tree.min_samples_leaf)),
        min_samples_leaf=rows(tree.min_samples_leaf),
        min_weight_fraction_leaf=float(tree.min_weight_fraction_leaf),
        min_impurity_decrease=float(tree.min_impurity_decrease),
    )
