"""The scikit-learn engine: a tree's own `fit`, shielded from its absolute epsilons.

scikit-learn treats values closer than 1e-7 as equal, and a variance under 2e-16 as none. So
columns are scaled up by a power of two, which is exact, those that float32 would coarsen are
replaced by their ranks, and the target is standardised. The fitted tree is mapped back.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context

from skforest_ext.magnitudes import LIMIT
from skforest_ext.trees.criteria.base import Criterion
from skforest_ext.trees.native.bridge import from_sklearn_tree
from skforest_ext.trees.native.parameters import narrowed
from skforest_ext.trees.packed.forest import Shape
from skforest_ext.trees.packed.unpacked import UnpackedTree, places_in

_TOP_EXPONENT = 90  # leaves room to sum a column in float32
# scikit-learn gets a side's weight by subtraction, in which a lighter row would be lost.
_LEAST_WEIGHT = 1e-10


class ScaledColumns(NamedTuple):
    X: Any  # float32, column by column
    exponents: np.ndarray
    ranked_values: dict[int, tuple[np.ndarray, int]]  # and the place of the one that became 0
    has_missing: bool


def scale_columns(X: Any, coarsened: np.ndarray) -> ScaledColumns:
    ranked_values = {}
    if sparse.issparse(X):
        X = sparse.csc_array(X, copy=True)
        for column in np.flatnonzero(coarsened).tolist():
            stored = X.data[X.indptr[column] : X.indptr[column + 1]]
            values, ranks = np.unique(np.append(stored, 0), return_inverse=True)
            ranked_values[column], stored[:] = (values, ranks[-1]), ranks[:-1] - ranks[-1]
        X = X.astype(np.float32, copy=False)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        exponents = _TOP_EXPONENT - np.frexp(abs(X).max(axis=0).toarray().ravel())[1]
        X.data = np.ldexp(X.data, np.repeat(exponents, np.diff(X.indptr)))
        return ScaledColumns(X, exponents, ranked_values, False)
    X = np.array(X, order="F")
    for column in np.flatnonzero(coarsened).tolist():
        present = ~np.isnan(X[:, column])
        values, X[present, column] = np.unique(X[present, column], return_inverse=True)
        ranked_values[column] = values, 0
    X = X.astype(np.float32, copy=False)
    exponents = _TOP_EXPONENT - np.frexp(np.fmax.reduce(abs(X), axis=0, initial=0))[1]
    return ScaledColumns(
        np.ldexp(X, exponents, out=X), exponents, ranked_values, bool(np.isnan(X).any())
    )


class ScaledTargets(NamedTuple):
    y: np.ndarray
    centres: np.ndarray
    scale: float
    power: int


def scale_targets(y: np.ndarray, criterion: Criterion) -> ScaledTargets:
    """By the median and the median deviation, which an outlier cannot move."""
    centres, power = np.zeros(y.shape[1]), criterion.unit_power
    if not power:
        return ScaledTargets(np.ascontiguousarray(y), centres, 1.0, 0)
    if criterion.ignores_offset:
        centres = np.quantile(y, 0.5, axis=0, method="lower")
    deviations = abs(y - centres)
    typical = np.median(deviations[deviations > 0]) if deviations.any() else 1.0
    scale = float(np.ldexp(1.0, np.frexp(max(typical, deviations.max() / LIMIT))[1] - 1))
    return ScaledTargets(np.ascontiguousarray((y - centres) / scale), centres, scale, power)


def _true_thresholds(tree: UnpackedTree, columns: ScaledColumns) -> np.ndarray:
    thresholds = np.ldexp(tree.thresholds, -columns.exponents[tree.features])
    for column, (values, origin) in columns.ranked_values.items():
        nodes = np.flatnonzero(
            (tree.features == column) & (tree.left >= 0) & np.isfinite(thresholds)
        )
        below = np.floor(thresholds[nodes]).astype(np.int64) + origin
        low, high = values[below], values[np.minimum(below + 1, len(values) - 1)]
        thresholds[nodes] = np.where(low / 2 + high / 2 < high, low / 2 + high / 2, low)
    return thresholds


def _true_values(tree: UnpackedTree, targets: ScaledTargets, shared: np.ndarray) -> UnpackedTree:
    """Undo the scaling, and give a pure leaf the very target that rounding has blurred."""
    values = tree.values * targets.scale + targets.centres
    impurities = tree.impurities * np.float64(targets.scale) ** targets.power
    if len(shared):
        leaves = np.flatnonzero(
            (tree.left < 0) & (tree.impurities <= 1e-14 * (1 + tree.values[:, 0] ** 2))
        )
        blur = 1e-15 * (abs(values[leaves, 0]) + 4 * abs(tree.values[leaves, 0]) * targets.scale)
        nearest = shared[places_in(shared, values[leaves, 0] - blur)]
        is_near = abs(nearest - values[leaves, 0]) <= blur
        values[leaves[is_near], 0], impurities[leaves[is_near]] = nearest[is_near], 0.0
    return tree._replace(values=values, impurities=impurities)


def fit_native_tree(
    template: Any,
    columns: ScaledColumns,
    targets: ScaledTargets,
    weights: np.ndarray,
    features: np.ndarray | None,
    seed: int,
    shape: Shape,
    shared: np.ndarray,
) -> UnpackedTree:
    estimator = narrowed(template, features, shape.n_features)
    estimator.random_state = seed % 2**32
    for limit in ("min_impurity_decrease", "ccp_alpha"):
        for _ in range(targets.power):
            setattr(estimator, limit, getattr(estimator, limit) / targets.scale)
    X = columns.X if features is None else columns.X[:, features]
    weights = np.maximum(weights, (weights > 0) * (weights.max() * _LEAST_WEIGHT))
    # Only its input check looks for missing values.
    with config_context(skip_parameter_validation=True):  # the template was checked
        estimator.fit(X, targets.y, sample_weight=weights, check_input=columns.has_missing)

    tree = from_sklearn_tree(estimator)
    local = np.maximum(tree.features, 0)
    tree = tree._replace(features=local if features is None else features[local])
    tree = tree._replace(thresholds=_true_thresholds(tree, columns))
    if not shape.n_classes:
        return _true_values(tree, targets, shared)
    present = estimator.classes_ if shape.n_outputs > 1 else [estimator.classes_]
    return tree.with_classes(present, [np.arange(shape.n_classes)] * shape.n_outputs)
