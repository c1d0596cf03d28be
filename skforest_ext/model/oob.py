"""Summing members' predictions for the rows they did not see, and scoring them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest_ext.data.targets import Targets
from skforest_ext.jit.compiler import keep_loops_plain, kernel
from skforest_ext.jit.pointers import pointer, read_only, skip
from skforest_ext.scoring import r_squared, score_predictions

_ALL = slice(None)


@kernel
def _add_values(rows: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    keep_loops_plain()
    width = sums.shape[1]
    for i in range(rows.size):
        for column in range(width):
            pointer(sums)[pointer(rows)[i] * width + column] += pointer(values)[i * width + column]


@kernel
def _add_squares(
    rows: np.ndarray, values: np.ndarray, centres: np.ndarray, squares: np.ndarray
) -> None:
    """`centres` has no columns for classes, whose squares are summed into one column."""
    width, n_centred = values.shape[1], centres.shape[1]
    for i in range(rows.size):
        row, own, total = pointer(rows)[i], skip(pointer(values), i * width), 0.0
        for column in range(width - n_centred):
            total += own[column] * own[column]
        pointer(squares)[row * squares.shape[1]] += total
        for column in range(n_centred):
            error = own[column] - pointer(centres)[row * width + column]
            pointer(squares)[row * width + column] += error * error


@kernel
def _add_ones(rows: np.ndarray, columns: np.ndarray, sums: np.ndarray) -> None:
    """In the first column, if `columns` is empty."""
    for i in range(rows.size):
        column = pointer(columns)[i] if columns.size else 0
        pointer(sums)[pointer(rows)[i] * sums.shape[1] + column] += 1


def add_to_rows(rows: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """One member's `(n_rows, width)` values, or the number of each row's certain class."""
    (_add_ones if values.ndim == 1 else _add_values)(read_only(rows), read_only(values), sums)


class Tally:
    """Running sums by row. Members must be added in order, so that sums never vary."""

    def __init__(self, targets: Targets, weights: np.ndarray | None) -> None:
        self.targets, self.weights = targets, weights
        n_rows, outputs = len(targets.numbers), targets.outputs
        self._centres = read_only(targets.numbers[:, :0] if outputs.classes else targets.numbers)
        self._sums = np.zeros((n_rows, outputs.width))
        self._squares = np.zeros((n_rows, 1 if outputs.classes else outputs.count))
        self.counts = np.zeros(n_rows, np.int32)

    def add(self, rows: np.ndarray, values: np.ndarray) -> None:
        """As `add_to_rows`."""
        add_to_rows(rows, values, self._sums)
        rows = read_only(rows)
        _add_ones(rows, rows[:0], self.counts[:, None])
        if values.ndim == 1:
            _add_ones(rows, rows[:0], self._squares)
        else:
            _add_squares(rows, read_only(values), self._centres, self._squares)

    def means(self, rows: Any = _ALL) -> np.ndarray:
        """NaN for a row that was never out of bag."""
        with np.errstate(invalid="ignore"):
            return self._sums[rows] / self.counts[rows, None]

    def variances(self, rows: Any = _ALL) -> np.ndarray:
        """Among each row's members, by output; for classes, summed. NaN under two members."""
        means, counts = self.means(rows), self.counts[rows, None]
        if self.targets.outputs.classes:
            mean_squares = (means**2).sum(axis=1, keepdims=True)
        else:
            mean_squares = (means - self._centres[rows]) ** 2
        with np.errstate(invalid="ignore", divide="ignore"):
            spread = np.maximum(self._squares[rows] - counts * mean_squares, 0) / (counts - 1)
        return np.where(counts > 1, spread, np.nan)

    def squared_errors(self) -> tuple[float, float]:
        """The mean squared (or Brier) error, and the part owed to having finitely many members."""
        outputs, means = self.targets.outputs, self.means()
        if outputs.classes:
            columns = self.targets.numbers.astype(np.intp) + outputs.n_classes * np.arange(
                outputs.count
            )
            means[np.arange(len(means))[:, None], columns] -= 1
        else:
            means -= self._centres
        weights = (self.counts > 1) * (1.0 if self.weights is None else self.weights)
        rows = np.flatnonzero(weights)
        if not len(rows):
            return np.nan, np.nan
        by_row = (
            (means[rows] ** 2).sum(axis=1),
            self.variances(rows).sum(axis=1) / self.counts[rows],
        )
        error, owed = np.average(by_row, axis=1, weights=weights[rows])
        return float(error), float(owed)

    def score(self, scorer: Any) -> Any:
        """By `scorer`, or if it is None by accuracy or R2, as the estimator's `score` is."""
        rows, y = np.flatnonzero(self.counts), self.targets.given
        stored = self.targets.outputs.predictions(self.means())
        if scorer is not None and len(rows):
            return score_predictions(scorer, y, stored, rows, self.weights)
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        if not weights.any():
            return np.nan
        y, predicted = (part[rows].reshape(len(rows), -1) for part in (y, stored.predicted))
        if stored.classes is not None:
            return float(np.average((y == predicted).all(axis=1), weights=weights))
        errors, spreads = _errors_and_spreads(y, predicted, weights)
        return float(r_squared(errors, spreads, np.count_nonzero(weights)))


def _errors_and_spreads(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> Any:
    """Sums of squares in a unit that keeps them finite. Rounding is no error beside a constant."""
    deviations, weights = y - y[0], weights / weights.max()
    deviations -= np.average(deviations, axis=0, weights=weights)
    scales = abs(deviations).max(axis=0)
    is_exact = (scales == 0) & np.isclose(y, predicted, rtol=1e-12, atol=0).all(axis=0)
    parts = np.where(is_exact, 0, y - predicted), deviations
    return [((part / (scales + (scales == 0))) ** 2 * weights[:, None]).sum(0) for part in parts]


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """What a fitted model keeps of its out-of-bag predictions."""

    values: np.ndarray
    counts: np.ndarray
    score: Any
