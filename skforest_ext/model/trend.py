"""A linear trend for each bag, whose residual the bag's member then learns.

A trend is an array with a row per feature: its centre, then its slope for each output. It has
no intercept, which the member supplies. A missing value counts as the centre, and a
categorical feature has no slope.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skforest_ext.data.schema import Schema
from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import pointer, read_only, skip
from skforest_ext.magnitudes import check_magnitude

MAX_TREND_FEATURES = 5_000
# Ridge penalties per row of standardised columns. The least keeps collinear slopes small.
_PENALTIES = 10.0 ** np.arange(-2, 4.1, 0.5)
# A heavy-tailed column's slope carries its outliers far. Unless the trend fits closely, it gets
# a further penalty: this much per unit of excess kurtosis, times the share of variance left.
_TAIL_PENALTY, _MAX_EXCESS_KURTOSIS = 0.25, 10.0


class LinearModel(NamedTuple):
    centres: np.ndarray
    slopes: np.ndarray  # (n_outputs, n_features)
    if_missing: np.ndarray  # what a feature adds instead
    intercepts: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        X = X.toarray() if sparse.issparse(X) else X
        out = np.empty((len(X), len(self.intercepts)))
        _evaluate(read_only(X), self, out)
        if not np.isfinite(out).all():
            raise ValueError("X has a value so large that the trend passes the largest float.")
        return out

    def terms(self, X: Any) -> np.ndarray:
        """By row, feature and output: each is 0 on average in training. They sum to the trend."""
        values = (X.toarray() if sparse.issparse(X) else X)[:, :, None]
        terms = (values - self.centres[:, None]) * self.slopes.T - self.if_missing.T
        return np.where(np.isnan(values), 0.0, terms)


@kernel
def _evaluate(X: np.ndarray, model: LinearModel, out: np.ndarray) -> None:
    """A matrix product would round differently for each batch size."""
    n_rows, width = X.shape
    for row in range(n_rows):
        values = skip(pointer(X), row * width)
        for output in range(out.shape[1]):
            total = model.intercepts[output]
            for j in range(width):
                term = (values[j] - pointer(model.centres)[j]) * pointer(model.slopes)[
                    output * width + j
                ]
                total += where(
                    values[j] == values[j], term, pointer(model.if_missing)[output * width + j]
                )
            out[row, output] = total


def average_trends(trends: np.ndarray) -> LinearModel:
    """One linear model that is the mean of `trends`, which may have different centres."""
    centres, slopes = trends[:, :, :1], trends[:, :, 1:]
    shifts = (slopes * (centres[0] - centres)).mean(axis=0)
    parts = centres[0, :, 0], slopes.mean(axis=0).T, -shifts.T, shifts.sum(axis=0)
    return LinearModel(*(np.array(part, order="C") for part in parts))


def _ridge(
    gram: np.ndarray, moments: np.ndarray, total: np.ndarray, row_share: float
) -> tuple[np.ndarray, float]:
    """Slopes under the penalty that generalised cross-validation picks, and the variance left."""
    variances, axes = np.linalg.eigh(gram)
    variances, along = np.maximum(variances, 0), axes.T @ moments
    gains = 1 / (variances + _PENALTIES[:, None])
    errors = total - (gains * (2 - variances * gains)) @ along**2
    freedom = np.maximum(1 - ((variances * gains).sum(axis=1) + 1) * row_share, 1e-6)
    best = np.argmin(errors / freedom[:, None] ** 2, axis=0)
    return axes @ (along * gains[best].T), float(errors.min(axis=0).sum() / (total.sum() or 1.0))


class TrendDesign:
    """The training rows' numeric columns, standardised once for all bags."""

    def __init__(self, X: Any, y: np.ndarray, schema: Schema) -> None:
        if sparse.issparse(X):
            raise ValueError('trend="linear" does not support sparse input.')
        if schema.n_features > MAX_TREND_FEATURES:
            raise ValueError(f'trend="linear" takes at most {MAX_TREND_FEATURES:,} features.')
        varies = np.fmax.reduce(X, axis=0) > np.fmin.reduce(X, axis=0)
        varies[list(schema.levels)] = False
        self._columns, self._y, self._n_features = np.flatnonzero(varies), y, schema.n_features
        values = X[:, self._columns].astype(np.float64)
        check_magnitude(values, "a feature under a trend")
        self._centres = np.nanmean(values, axis=0)
        values = np.nan_to_num(values - self._centres)
        largest = abs(values).max(axis=0)
        self._scales = (values / largest).std(axis=0) * largest
        self._values = values / self._scales
        self._tails = np.clip((self._values**4).mean(axis=0) - 3, 0, _MAX_EXCESS_KURTOSIS)

    def fit(self, weights: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        """Ridge on the bag's rows."""
        used = np.arange(len(self._columns))
        if features is not None:
            used = used[np.isin(self._columns, features)]
        rows = np.flatnonzero(weights)
        shares = weights[rows] / weights[rows].sum()
        Z, y = self._values[rows][:, used], self._y[rows] - self._y[rows[0]]
        y_scales = np.where(y.any(axis=0), abs(y).max(axis=0), 1.0)
        Z, y = ((part - shares @ part) * np.sqrt(shares)[:, None] for part in (Z, y / y_scales))
        gram, moments, total = Z.T @ Z, Z.T @ y, (y**2).sum(axis=0)
        _, unexplained = _ridge(gram, moments, total, shares @ shares)
        gram += np.diag(_TAIL_PENALTY * unexplained * self._tails[used])
        # Dropping the last digits hides that BLAS rounds differently on each number of threads.
        slopes = np.round(_ridge(gram, moments, total, shares @ shares)[0] * 2**24) / 2**24
        trend = np.zeros((self._n_features, 1 + y.shape[1]))
        trend[self._columns, 0] = self._centres
        trend[self._columns[used], 1:] = slopes * y_scales / self._scales[used, None]
        return trend
