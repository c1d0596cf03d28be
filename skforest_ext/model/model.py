"""A fitted model: all that `fit` learns, in one object that is replaced whole or not at all."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from skforest_ext.data.schema import Schema
from skforest_ext.data.tables import shuffled_tables
from skforest_ext.data.targets import Outputs
from skforest_ext.jit.gate import FINITE, NOT_NEGATIVE, admit, require
from skforest_ext.model.members.base import Inputs, Members, moments_of
from skforest_ext.model.oob import OutOfBag
from skforest_ext.model.quantiles import Calibration, Tails
from skforest_ext.model.trend import LinearModel, average_trends
from skforest_ext.parallel import count_threads, stream_in_threads
from skforest_ext.sampling.sampler import Sampler
from skforest_ext.trees.packed.matrices import cast_matrix


@dataclass(frozen=True, eq=False)
class Bags:
    """How to draw every member's bag again, and how to recognise the training data."""

    sampler: Sampler
    seeds: np.ndarray
    weights: np.ndarray | None  # `sample_weight`
    is_grouped: bool
    fingerprint: int
    bag_fingerprint: int

    def __post_init__(self) -> None:
        admit(self.seeds, "bags' seeds", np.int64, (None,))
        if self.weights is not None:
            admit(self.weights, "weights", np.float64, self.sampler.row_units.shape, NOT_NEGATIVE)


@dataclass(frozen=True, eq=False)
class Model:
    members: Members
    engine: str
    hard: bool
    needs_float64: bool
    trends: np.ndarray | None = None
    n_copies: int = 0
    bags: Bags | None = None
    oob: OutOfBag | None = None
    oob_scoring: Any = None
    why_no_oob: str = ""
    calibration: Calibration | None = None
    shrinkage: float = 0.0  # NaN if the trees differ in it

    def __post_init__(self) -> None:
        n_features, outputs = self.schema.n_features, self.outputs
        require(len(self) and not (self.hard and outputs.classes is None), "members")
        if self.members.features is not None:
            require(len(self.members.features) == len(self), "members' features")
            for own in self.members.features:
                admit(own, "members' features", np.int32, (None,), (0, n_features - 1))
        if self.trends is not None:
            require(outputs.classes is None, "trends")
            size = len(self), n_features, 1 + outputs.count
            admit(self.trends, "trends", np.float64, size, FINITE)
        if self.bags is not None:
            require(len(self.bags.seeds) == len(self), "bags' seeds")
        if self.oob is not None:
            n_rows = len(self.bags.sampler.row_units) if self.bags else -1
            admit(self.oob.values, "out-of-bag values", np.float64, (n_rows, outputs.width))
            admit(self.oob.counts, "out-of-bag counts", np.int32, (n_rows,), (0, len(self)))
        if self.calibration is not None:
            require(self.calibration.coefficients.shape[1] == outputs.width, "intervals' parts")

    def __len__(self) -> int:
        return len(self.members)

    @property
    def schema(self) -> Schema:
        return self.members.schema

    @cached_property
    def outputs(self) -> Outputs:
        return self.members.outputs

    @cached_property
    def mean_trend(self) -> LinearModel:
        assert self.trends is not None
        return average_trends(self.trends)

    def uses_feature(self, feature: int) -> bool:
        """Whether a member may depend on it, or a trend has a slope for it."""
        if self.trends is not None and self.trends[:, feature, 1:].any():
            return True
        return any(self.members.used_features(number)[feature] for number in range(len(self)))

    def estimator(self, number: int) -> Any:
        return self.members.estimator(number, int(self.bags.seeds[number]) if self.bags else None)

    def read(self, X: Any, owner: str) -> Inputs:
        return Inputs(self.members.read(X, owner), self._matrix_of)

    def _matrix_of(self, table: Any) -> Any:
        return cast_matrix(self.members.numbers(table, self.trends is not None), self.needs_float64)

    def predict(self, X: Inputs, n_jobs: int | None) -> np.ndarray:
        """The members' mean, as `(n_rows, outputs.width)`."""
        values = self.members.predict(X, self.hard, n_jobs)
        if self.trends is not None:
            values += self.mean_trend.predict(X.matrix)
        return values

    def calibrated(self) -> Calibration:
        if self.calibration is None:
            why = "too few rows were out of two bags or more" if self.oob else self.why_no_oob
            raise ValueError(f"Quantiles and intervals need out-of-bag residuals, but {why}.")
        return self.calibration

    def predict_quantiles(self, X: Inputs, tails: Tails, n_jobs: int | None) -> np.ndarray:
        """As `(n_rows, n_outputs, n_tails)`."""
        calibration, has_trend = self.calibrated(), self.trends is not None
        means, spreads = (
            moments_of(self.each_member(X, n_jobs))
            if has_trend
            else self.members.moments(X, n_jobs)
        )
        return calibration.quantiles(means, spreads, calibration.noises(X.table, n_jobs), tails)

    def each_member(self, X: Inputs, n_jobs: int | None) -> Iterator[np.ndarray]:
        seconds = self.members.seconds_per_row * X.table.shape[0] * len(self)
        predict = partial(self.predict_member, X=X, rows=X.all_rows, hard=self.hard)
        return stream_in_threads(
            predict, range(len(self)), count_threads(n_jobs, seconds, len(self))
        )

    def predict_member(self, number: int, X: Inputs, rows: np.ndarray, hard: bool) -> np.ndarray:
        values = self.members.predict_one(number, X, rows, hard)
        if self.trends is not None:
            values += average_trends(self.trends[[number]]).predict(X.matrix[rows])
        return values

    def predict_shuffled(
        self,
        number: int,
        X: Inputs,
        rows: np.ndarray,
        groups: list[list[int]],
        order: np.ndarray,
        hard: bool,
    ) -> np.ndarray:
        """As the members' own, with the trend."""
        values = self.members.predict_shuffled(number, X, rows, groups, order, hard)
        if self.trends is not None:
            trend, tables = (
                average_trends(self.trends[[number]]),
                shuffled_tables(X.matrix[rows], groups, order),
            )
            values += np.concatenate([*map(trend.predict, tables)])
        return values
