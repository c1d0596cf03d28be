"""Metrics that pool exactly: the statistics to keep of each fold, and how they combine.

A fold keeps its weight and weighted means, so that a pooled mean is their weighted mean. R2
also keeps the mean and variance of y, which combine without the cancellation that a sum of
squares suffers when y has a large offset.
"""

from typing import Any

import numpy as np

from skforest_ext.magnitudes import check_magnitude
from skforest_ext.scoring import Predictions, r_squared

# Each is an array with an entry per fold and, for BY_OUTPUT, a column per output.
Sums = dict[str, np.ndarray]
BY_OUTPUT = ("squared_error", "y_mean", "y_variance")
NEEDS = {
    "mae": ("absolute_error",),
    "mse": ("mean_squared_error",),
    "rmse": ("squared_error",),
    "mape": ("relative_error",),
    "r2": BY_OUTPUT,
    "accuracy": ("correct",),
    "log_loss": ("surprise",),
    "brier": ("probability_error", "n_classes"),
}
_EPSILON = float(np.finfo(np.float64).eps)


def _as_numbers(values: np.ndarray, name: str) -> np.ndarray:
    try:
        return np.asarray(values, np.float64).reshape(len(values), -1)
    except ValueError as error:
        raise ValueError(
            f'{name} is not numeric ({error}). For classes, ask for a metric such as "accuracy".'
        ) from None


def _mean_of_columns(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)


def _probability_errors(y: np.ndarray, stored: Predictions) -> tuple[np.ndarray, np.ndarray, int]:
    """By row: log loss and squared error over all classes. A class the model lacks has 0."""
    shares = stored.probabilities
    if shares is None or isinstance(shares, list) or y.ndim > 1:
        raise ValueError("Log loss and the Brier score need the class probabilities of one output.")
    columns = np.minimum(np.searchsorted(stored.classes, y), len(stored.classes) - 1)
    is_known = stored.classes[columns] == y
    own = np.where(is_known, shares[np.arange(len(y)), columns], 0.0)
    epsilon = np.finfo(shares.dtype).eps
    errors = np.einsum("ij,ij->i", shares, shares, dtype=np.float64) - own**2 + (1 - own) ** 2
    n_classes = len(stored.classes) + len(np.unique(y[~is_known]))
    return -np.log(np.clip(own, epsilon, 1 - epsilon), dtype=np.float64), errors, n_classes


def _are_correct(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    if isinstance(y.flat[0], str) != isinstance(predicted.flat[0], str):
        raise ValueError("One of y_true and y_pred is text and the other is not.")
    if any(side.dtype.kind == "f" and np.any(side % 1) for side in (y, predicted)):
        raise ValueError("Accuracy needs class labels, but y_true or y_pred is continuous.")
    return (y.reshape(len(y), -1) == predicted.reshape(len(y), -1)).all(axis=1)


class _Folds:
    """Weighted means by fold."""

    def __init__(self, n_rows: int, weights: np.ndarray | None, folds: np.ndarray | None) -> None:
        self._weights, self._folds = weights, folds
        self.sizes = np.array([n_rows]) if folds is None else np.bincount(folds)
        self.weights = self.sizes.astype(np.float64) if weights is None else self._totals(weights)

    def _totals(self, values: np.ndarray) -> np.ndarray:
        return (
            values.sum(keepdims=True) if self._folds is None else np.bincount(self._folds, values)
        )

    def mean(self, values: np.ndarray) -> np.ndarray:
        """0 in a fold without weight."""
        totals = self._totals(values if self._weights is None else values * self._weights)
        return totals / np.where(self.weights > 0, self.weights, 1)

    def moments(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Measured from a value of each fold, so that a constant has no variance at all."""
        counted = slice(None) if self._weights is None else self._weights > 0
        anchors, places = np.zeros(len(self.sizes)), 0 if self._folds is None else self._folds
        if self._folds is None:
            anchors[: len(values[counted])] = values[counted][:1]
        else:
            anchors[self._folds[counted]] = values[counted]
        shifted = values - anchors[places]
        means = self.mean(shifted)
        shifted -= means[places]
        return anchors + means, self.mean(np.square(shifted, out=shifted))


def sum_folds(
    names: list[str],
    y: np.ndarray,
    stored: Predictions,
    weights: np.ndarray | None,
    folds: np.ndarray | None = None,
) -> Sums:
    """What the metrics `names` need. `folds` numbers each row's fold; None is one fold."""
    by_fold = _Folds(len(y), weights, folds)
    needed = {need for name in names for need in NEEDS[name]}
    sums: Sums = {"n_rows": by_fold.sizes, "weight": by_fold.weights}
    if stored.predicted is not None and stored.predicted.size != y.size and needed:
        raise ValueError(f"y_true has shape {y.shape}, but y_pred has {stored.predicted.shape}.")
    if {"mae", "mse", "rmse", "mape", "r2"}.intersection(names):
        truth = _as_numbers(y, "y_true")
        errors = truth - _as_numbers(stored.predicted, "y_pred")
        np.abs(errors, out=errors)
        if "absolute_error" in needed:
            sums["absolute_error"] = by_fold.mean(_mean_of_columns(errors))
        if "relative_error" in needed:
            sums["relative_error"] = by_fold.mean(
                _mean_of_columns(errors / np.maximum(abs(truth), _EPSILON))
            )
        if {"squared_error", "mean_squared_error"} & needed:
            sums["squared_error"] = np.column_stack(
                [by_fold.mean(column**2) for column in errors.T]
            )
            sums["mean_squared_error"] = sums["squared_error"].mean(axis=1)
        if "y_mean" in needed:
            check_magnitude(truth, "y_true")
            sums["y_mean"], sums["y_variance"] = np.stack(
                [by_fold.moments(column) for column in truth.T], axis=2
            )
    if "correct" in needed:
        sums["correct"] = by_fold.mean(_are_correct(y, stored.predicted))
    if {"surprise", "probability_error"} & needed:
        surprise, squared, n_classes = _probability_errors(y, stored)
        sums["surprise"], sums["probability_error"] = by_fold.mean(surprise), by_fold.mean(squared)
        sums["n_classes"] = np.full(len(by_fold.sizes), n_classes)
    return sums


def pool(sums: Sums) -> Sums:
    """The sums of one fold that has all the rows."""
    counted = sums["weight"] > 0
    if not counted.any():
        return {name: np.zeros((1, *values.shape[1:])) for name, values in sums.items()}

    def mean(values: np.ndarray) -> Any:
        return np.average(values, axis=0, weights=sums["weight"][counted])

    pooled = {name: mean(values[counted]) for name, values in sums.items()}
    pooled["n_rows"], pooled["weight"] = sums["n_rows"].sum(), sums["weight"].sum()
    if "n_classes" in sums:
        pooled["n_classes"] = sums["n_classes"].max()
    if "y_mean" in sums:
        gaps = sums["y_mean"][counted] - sums["y_mean"][counted][0]
        pooled["y_variance"] += mean((gaps - mean(gaps)) ** 2)
    return {name: np.asarray(value)[None] for name, value in pooled.items()}


def without_each(sums: Sums) -> Sums:
    """For each fold, the sums of all the others."""
    pooled, weights = pool(sums), sums["weight"]
    rest = {name: pooled[name] - sums[name] for name in ("n_rows", "weight")}
    ratios = weights / np.where(rest["weight"] > 0, rest["weight"], np.nan)

    def mean_of_others(own: np.ndarray, of_all: np.ndarray) -> np.ndarray:
        return of_all + (of_all - own) * ratios.reshape(-1, *[1] * (own.ndim - 1))

    rest = {name: mean_of_others(sums[name], pooled[name]) for name in sums.keys() - rest} | rest
    if "y_mean" in sums:
        gaps = sums["y_mean"] - np.average(sums["y_mean"], axis=0, weights=weights)
        squares = mean_of_others(sums["y_variance"] + gaps**2, pooled["y_variance"])
        rest["y_variance"] = squares - (gaps * ratios[:, None]) ** 2
    return rest


def evaluate(name: str, sums: Sums) -> np.ndarray:
    """The metric in each fold, as scikit-learn defines it; NaN where it is undefined."""
    values = sums[NEEDS[name][0]]
    if name == "rmse":
        values = np.sqrt(values).mean(axis=1)
    elif name == "brier":
        values = np.where(sums["n_classes"] > 2, values, values / 2)
    elif name == "r2":
        values = r_squared(values, sums["y_variance"], sums["n_rows"])
    return np.where(sums["weight"] > 0, values, np.nan)
