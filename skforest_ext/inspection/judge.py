"""Scoring a change in the out-of-bag predictions, with its standard error over rows or groups."""

from typing import Any

import numpy as np

from skforest_ext.checks import number_labels
from skforest_ext.inspection.replay import Replay
from skforest_ext.scoring import as_scorer, is_metric, score_predictions

_JACKKNIFE_PARTS = 20


class Judge:
    """By squared error, or by a scorer, whose standard error is then a grouped jackknife's."""

    def __init__(self, replay: Replay, scoring: Any, plain: np.ndarray, seed: int) -> None:
        self._replay, self._rows = replay, np.flatnonzero(~np.isnan(plain[:, 0]))
        if not len(self._rows):
            raise ValueError("No row of any weight is out of bag.")
        sampler, weights = replay.bags.sampler, replay.weights_of(self._rows)
        self._units = number_labels(sampler.row_units[self._rows], "units")[1]
        self._shares = weights / weights.sum()
        # A row of counts is worth as many rows as it has observations.
        self._spans = np.ones(self._units.max() + 1)
        if sampler.row_spans is not None:
            self._spans[self._units] = np.maximum(sampler.row_spans[self._rows], 1)
        self._ideal = replay.model.outputs.ideal_values(replay.targets.numbers)
        self._scorer, self._direction = None if scoring is None else as_scorer(scoring), 1.0
        self.freedom = float(
            1 / np.sum(np.bincount(self._units, self._shares) ** 2 / self._spans) - 1
        )
        if scoring is not None:
            n_parts = min(_JACKKNIFE_PARTS, len(self._spans))
            generator = np.random.default_rng(seed)
            parts = generator.permutation(len(self._spans))[:, None] % n_parts == np.arange(n_parts)
            if sampler.row_spans is not None:  # a row's observations fall in many parts
                chances = np.full(_JACKKNIFE_PARTS, 1 / _JACKKNIFE_PARTS)
                parts, n_parts = (
                    generator.multinomial(self._spans.astype(int), chances),
                    len(chances),
                )
            self._parts = parts.T
            self.freedom = min(self.freedom, n_parts - 1)
            if is_metric(scoring):  # whichever way perfect predictions take it is better
                self._direction = -1.0 if self._score(self._ideal) < self._score(plain) else 1.0
        self._plain = self._figures(plain)

    def _score(self, values: np.ndarray, part: np.ndarray | None = None) -> float:
        """Without so many observations of each unit."""
        y, stored = self._replay.targets.given, self._replay.model.outputs.predictions(values)
        rows, weights = self._rows, self._replay.weights
        if part is not None:
            spans = self._spans[self._units]
            left = spans - part[self._units]
            if spans.max() > 1:
                weights = self._replay.weights_of(np.arange(len(y)))
                weights[rows] = weights[rows] / spans * left
            rows = rows[left > 0]
        return (
            float(score_predictions(self._scorer, y, stored, rows, weights))
            if len(rows)
            else np.nan
        )

    def _figures(self, values: np.ndarray) -> np.ndarray:
        """Each row's loss; or under a scorer, the loss of all rows and of all but each part."""
        outputs, rows = self._replay.model.outputs, self._rows
        if self._scorer is None:
            errors = values - self._ideal
            squares = np.einsum("ij,ij->i", errors, errors)[rows] / outputs.count
            return squares / 2 if outputs.n_classes == 2 else squares
        return -self._direction * np.array(
            [self._score(values, own) for own in (None, *self._parts)]
        )

    def losses(self, values: np.ndarray) -> np.ndarray:
        return self._figures(values) - self._plain

    def mean_of(self, losses: np.ndarray) -> float:
        return float(losses @ self._shares if self._scorer is None else losses[0])

    def standard_error(self, losses: np.ndarray) -> float:
        if self.freedom < 1e-9:
            return np.nan
        if self._scorer is not None:
            return float(np.std(losses[1:]) * np.sqrt(len(losses) - 2))
        by_unit = np.bincount(self._units, self._shares * (losses - self.mean_of(losses)))
        return float(
            np.hypot.reduce(by_unit / np.sqrt(self._spans)) * np.sqrt(1 + 1 / self.freedom)
        )
