"""Prediction intervals: out-of-bag residuals, scaled by how noisy each place is.

The scale at x is a sum, with weights fitted to the absolute residuals, of a constant, the
members' spread at x, and a small forest's prediction of the absolute residual at x. The
interval is the prediction plus the scale times two quantiles of the scaled residuals.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls

from skforest_ext.jit.gate import NOT_NEGATIVE, admit, require
from skforest_ext.trees.packed.forest import PackedForest

_REWEIGHTINGS = 3
# No scale is below this share of the mean one, or a lucky place would get no width at all.
_LEAST_SCALE = 0.01
_MOST_SCALES = float(np.finfo(np.float32).max)  # an outlier of no weight can be further off


def _scales(coefficients: np.ndarray, spreads: np.ndarray, noises: np.ndarray) -> np.ndarray:
    return coefficients[0] + coefficients[1] * spreads + coefficients[2] * noises


def _fit_scale(
    sizes: np.ndarray, spreads: np.ndarray, noises: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Least squares in relative terms, so that quiet rows count as much as noisy ones."""
    typical = np.average(sizes, weights=weights) or 1.0
    terms = np.column_stack([np.full(len(sizes), typical), spreads, noises]) / typical
    scales, floor = np.ones(len(sizes)), np.array([_LEAST_SCALE, 0, 0])
    for _ in range(_REWEIGHTINGS):
        factors = np.sqrt(weights / weights.max()) / scales
        coefficients = np.maximum(
            nnls(terms * factors[:, None], sizes / typical * factors)[0], floor
        )
        scales = terms @ coefficients
    return coefficients * [typical, 1, 1]


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a regressor keeps for its intervals. Arrays have a column per output."""

    noise_forest: PackedForest | None
    coefficients: np.ndarray
    scaled_residuals: np.ndarray
    weights: np.ndarray
    n_effective: float  # independent, equally weighted rows that they are worth

    def __post_init__(self) -> None:
        _, n_outputs = admit(self.coefficients, "intervals' parts", np.float64, (3, None)).shape
        (n_rows,) = admit(self.weights, "weights", np.float64, (None,), NOT_NEGATIVE).shape
        admit(self.scaled_residuals, "intervals' parts", np.float32, (n_rows, n_outputs))
        require(0 < self.n_effective <= n_rows + 1 and self.weights.any(), "intervals' parts")

    @classmethod
    def fit(
        cls,
        residuals: np.ndarray,
        spreads: np.ndarray,
        noises: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray,
        noise_forest: PackedForest | None,
    ) -> "Calibration":
        by_output = zip(abs(residuals).T, spreads.T, noises.T, strict=True)
        coefficients = np.column_stack([_fit_scale(*columns, weights) for columns in by_output])
        totals = np.bincount(units, weights / weights.max())
        scaled = residuals / _scales(coefficients, spreads, noises)
        return cls(
            noise_forest,
            coefficients,
            scaled.clip(-_MOST_SCALES, _MOST_SCALES).astype(np.float32),
            weights,
            float(totals.sum() ** 2 / (totals**2).sum()),
        )

    def offsets(
        self, X: Any, spreads: np.ndarray, confidence: float, n_jobs: int | None
    ) -> np.ndarray:
        """What to add to the predictions, as `(n_rows, n_outputs, 2)`."""
        # A new residual is one more among n, so each tail leaves room for it.
        tail = ((1 - confidence) / 2 * (self.n_effective + 1) - 1) / self.n_effective
        if tail < -1e-9:
            raise ValueError(
                f"Too few out-of-bag rows for confidence={confidence}: it needs "
                f"{2 / (1 - confidence) - 1:,.0f}, but they are worth {self.n_effective:,.0f} "
                "independent ones. Ask for less, or fit on more rows."
            )
        levels = [max(tail, 0), 1 - max(tail, 0)]
        quantiles = [
            np.quantile(column, levels, weights=self.weights, method="inverted_cdf")
            for column in self.scaled_residuals.T
        ]
        noises = (
            0 * spreads
            if self.noise_forest is None
            else self.noise_forest.predict(X, False, n_jobs)
        )
        return _scales(self.coefficients, spreads, noises)[:, :, None] * np.array(quantiles)
