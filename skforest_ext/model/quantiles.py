"""Quantiles of a new target: out-of-bag residuals, scaled by how noisy each place is.

The scale at x is a sum, with weights fitted to the absolute residuals, of a constant, the
members' spread at x, and a small forest's prediction of the absolute residual at x. A quantile
is the prediction plus the scale times that quantile of the scaled residuals, among the rows whose
own prediction was near. So their shape may change with the prediction, as that of amounts does.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from skforest_ext.jit.gate import FINITE, NOT_NEGATIVE, SMALLEST, admit, require
from skforest_ext.trees.packed.forest import PackedForest

_REWEIGHTINGS = 3
# No scale is below this share of the mean one, or a lucky place would get no width at all.
_LEAST_SCALE = 0.01
_MOST_SCALES = float(np.finfo(np.float32).max)  # an outlier of no weight can be further off
# A window has this many independent rows per square root of all of them.
_WINDOW_PER_ROOT, _KNOTS_PER_WINDOW = 8, 4
# An extreme value is a bound if at least this share of the weight, and so many rows, lie on it.
_BOUND_SHARE, _BOUND_ROWS = 0.01, 3


class Tails(NamedTuple):
    """Quantiles, by how much lies beyond each."""

    sizes: np.ndarray
    are_upper: np.ndarray

    @classmethod
    def of(cls, quantiles: Any) -> Tails:
        levels = np.asarray(quantiles)
        is_numbers = levels.dtype.kind == "f" and levels.ndim <= 1 and levels.size
        if not (is_numbers and np.all((levels > 0) & (levels < 1))):
            raise ValueError(
                f"quantiles must be numbers between 0 and 1, such as [0.1, 0.5], not {quantiles!r}."
            )
        levels = levels.astype(np.float64).ravel()
        return cls(np.minimum(levels, 1 - levels), levels > 0.5)


class _Windows(NamedTuple):
    """Runs of rows in the order of their predictions. Each run is sorted by scaled residual."""

    knots: np.ndarray  # each one's middle prediction
    residuals: np.ndarray
    shares: np.ndarray  # the running sums of their weights, up to 1
    n_effective: float

    def beyond(self, tails: Tails) -> np.ndarray:
        """A new residual is one more among n, so each tail leaves room for it."""
        return (tails.sizes * (self.n_effective + 1) - 1) / self.n_effective

    def quantiles(self, tails: Tails) -> np.ndarray:
        """By window and tail."""
        beyond = np.maximum(self.beyond(tails), 0)
        levels = np.where(tails.are_upper, 1 - beyond, beyond)
        places = [np.searchsorted(own, levels) for own in self.shares]
        return np.take_along_axis(self.residuals, np.array(places), axis=1)


def _cut_windows(
    predictions: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    n_effective: float,
    share: float,
) -> _Windows:
    """Each has this share of the rows."""
    n_rows, size = len(weights), math.ceil(share * len(weights))
    starts = np.linspace(0, n_rows - size, 1 + math.ceil(_KNOTS_PER_WINDOW * (n_rows / size - 1)))
    rows = np.argsort(predictions, kind="stable")[starts.astype(int)[:, None] + np.arange(size)]
    knots, rows = (
        predictions[rows[:, size // 2]],
        np.take_along_axis(rows, residuals[rows].argsort(kind="stable"), 1),
    )
    sums = np.maximum(weights, SMALLEST)[rows].cumsum(axis=1)
    return _Windows(knots, residuals[rows], sums / sums[:, -1:], n_effective * share)


def find_bounds(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each output's floor and ceiling: an extreme that many rows share, or else zero, or none."""
    bounds = []
    for side in (y, -y):
        lowest = side.min(axis=0)
        is_on = side == lowest
        is_shared = (is_on.sum(axis=0) >= _BOUND_ROWS) & (
            np.average(is_on, 0, weights) >= _BOUND_SHARE
        )
        bounds.append(np.where(is_shared, lowest, np.where(lowest >= 0, 0.0, -np.inf)))
    return np.array([bounds[0], 0.0 - bounds[1]])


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


class SeenRows(NamedTuple):
    """The training rows that calibrate, each as if it were new."""

    numbers: np.ndarray
    predictions: np.ndarray
    noises: np.ndarray


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a regressor keeps for its quantiles. Arrays have a column per output."""

    noise_forest: PackedForest | None
    coefficients: np.ndarray
    scaled_residuals: np.ndarray
    weights: np.ndarray
    n_effective: float  # independent, equally weighted rows that they are worth
    seen: SeenRows | None  # format 1 has none, and so one window of all the rows
    bounds: np.ndarray  # the floors, and the ceilings

    def __post_init__(self) -> None:
        _, n_outputs = admit(self.coefficients, "intervals' parts", np.float64, (3, None)).shape
        require(not np.any(self.coefficients < 0), "intervals' scales")
        (n_rows,) = admit(self.weights, "weights", np.float64, (None,), NOT_NEGATIVE).shape
        admit(self.scaled_residuals, "intervals' parts", np.float32, (n_rows, n_outputs))
        for part in self.seen[1:] if self.seen else ():
            admit(part, "intervals' parts", np.float64, (n_rows, n_outputs), FINITE)
        admit(self.bounds, "intervals' parts", np.float64, (2, n_outputs), (-np.inf, np.inf))
        require(0 < self.n_effective <= n_rows + 1 and self.weights.any(), "intervals' parts")

    @classmethod
    def fit(
        cls,
        seen: SeenRows,
        residuals: np.ndarray,
        spreads: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray,
        noise_forest: PackedForest | None,
        bounds: np.ndarray,
    ) -> Calibration:
        by_output = zip(abs(residuals).T, spreads.T, seen.noises.T, strict=True)
        coefficients = np.column_stack([_fit_scale(*columns, weights) for columns in by_output])
        totals = np.bincount(units, weights / weights.max())
        scaled = residuals / _scales(coefficients, spreads, seen.noises)
        return cls(
            noise_forest,
            coefficients,
            scaled.clip(-_MOST_SCALES, _MOST_SCALES).astype(np.float32),
            weights,
            float(totals.sum() ** 2 / (totals**2).sum()),
            seen,
            bounds,
        )

    @cached_property
    def _windows(self) -> list[tuple[_Windows, _Windows]]:
        """By output: those near each prediction, and the one of all rows."""
        predictions, share = self.scaled_residuals, 1.0
        if self.seen:
            predictions, share = (
                self.seen.predictions,
                min(_WINDOW_PER_ROOT / math.sqrt(self.n_effective), 1),
            )
        cut = partial(_cut_windows, weights=self.weights, n_effective=self.n_effective)
        by_output = zip(predictions.T, self.scaled_residuals.T, strict=True)
        return [(cut(*columns, share=share), cut(*columns, share=1)) for columns in by_output]

    def _scaled_quantiles(self, output: int, means: np.ndarray, tails: Tails) -> np.ndarray:
        near, everyone = self._windows[output]
        if everyone.beyond(tails).min() < -1e-9:
            tail = tails.sizes.min()
            raise ValueError(
                f"Too few out-of-bag rows to leave {tail:.3g} beyond a bound: it needs "
                f"{1 / tail - 1:,.0f}, but they are worth {self.n_effective:,.0f} independent "
                "ones. Ask for less, or fit on more rows."
            )
        table, overall = near.quantiles(tails), everyone.quantiles(tails)
        furthest = np.where(tails.are_upper, np.maximum(table, overall), np.minimum(table, overall))
        table = np.where(near.beyond(tails) < 0, furthest, table)  # past what a window can show
        return np.column_stack([np.interp(means, near.knots, column) for column in table.T])

    def noises(self, X: Any, n_jobs: int | None) -> np.ndarray:
        if self.noise_forest is None:
            return np.zeros((X.shape[0], self.coefficients.shape[1]))
        return self.noise_forest.predict(X, False, n_jobs)

    def quantiles(
        self, means: np.ndarray, spreads: np.ndarray, noises: np.ndarray, tails: Tails
    ) -> np.ndarray:
        """As `(n_rows, n_outputs, n_tails)`, given the members' means and spreads."""
        if self.seen:  # so that 0.05 and (1 - 0.9) / 2 are the same
            tails = tails._replace(sizes=tails.sizes.round(12))
        scaled = np.stack(
            [self._scaled_quantiles(*own, tails) for own in enumerate(means.T)], axis=1
        )
        scales = _scales(self.coefficients, spreads, noises)
        values = means[:, :, None] + scales[:, :, None] * scaled
        # A prediction past a bound is extrapolated. Only a floor of zero holds even then.
        (floors, ceilings), slack = self.bounds, 1e-9 * abs(means)
        floors = np.where((means + slack < floors) & (floors != 0), -np.inf, floors)
        ceilings = np.where(means - slack > ceilings, np.inf, ceilings)
        return values.clip(floors[:, :, None], ceilings[:, :, None])
