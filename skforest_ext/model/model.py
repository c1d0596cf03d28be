"""A fitted model: all that `fit` learns, in one object that is replaced whole or not at all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from skforest_ext.data.schema import Schema
from skforest_ext.data.tables import cast_matrix
from skforest_ext.data.targets import Outputs
from skforest_ext.jit.gate import FINITE, NOT_NEGATIVE, admit, require
from skforest_ext.model.intervals import Calibration
from skforest_ext.model.members.base import Members, TreeMembers
from skforest_ext.model.oob import OutOfBag
from skforest_ext.model.trend import LinearModel, average_trends
from skforest_ext.sampling.sampler import Sampler
from skforest_ext.trees.packed.forest import moments_about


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
    schema: Schema
    outputs: Outputs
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
        return len(self.members.fitted)

    @cached_property
    def _mean_trend(self) -> LinearModel:
        assert self.trends is not None
        return average_trends(self.trends)

    def uses_feature(self, feature: int) -> bool:
        """Whether a tree splits on it, or a trend has a slope for it."""
        assert isinstance(self.members, TreeMembers)
        if self.trends is not None and self.trends[:, feature, 1:].any():
            return True
        return any(self.members.used_features(number)[feature] for number in range(len(self)))

    def read(self, X: Any, owner: str) -> Any:
        """X as the members take it."""
        if isinstance(self.members, TreeMembers):
            return self.schema.encode(X, owner)
        return self.schema.align(X, owner)

    def prepare(self, X: Any, owner: str) -> Any:
        """As `read`, and converted once and for all, for members that are asked one by one."""
        return self._cast(self.read(X, owner))

    def _cast(self, X: Any) -> Any:
        return cast_matrix(X, self.needs_float64) if isinstance(self.members, TreeMembers) else X

    def numbers(self, X: Any) -> np.ndarray:
        """What `read` returned, as a trend takes it."""
        if not isinstance(self.members, TreeMembers):
            X = self.schema.encode(X, "the trend")
        return cast_matrix(X.toarray() if sparse.issparse(X) else X, self.needs_float64)

    def predict(self, X: Any, n_jobs: int | None) -> np.ndarray:
        """The members' mean for what `read` returned, as `(n_rows, outputs.width)`."""
        values = self.members.predict(X, self.hard, n_jobs)
        if self.trends is not None:
            values += self._mean_trend.predict(self.numbers(X))
        return values

    def predict_interval(self, X: Any, confidence: float, n_jobs: int | None) -> np.ndarray:
        """For what `read` returned, as `(n_rows, n_outputs, 2)`."""
        if self.calibration is None:
            why = (
                self.why_no_oob if self.oob is None else "too few rows were out of two bags or more"
            )
            raise ValueError(f"predict_interval needs out-of-bag residuals, but {why}.")
        means, spreads = self._moments(X, n_jobs)
        return means[:, :, None] + self.calibration.offsets(X, spreads, confidence, n_jobs)

    def _moments(self, X: Any, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the members' predictions."""
        if isinstance(self.members, TreeMembers) and self.trends is None:
            return self.members.fitted.moments(X, n_jobs)
        X, rows = self._cast(X), np.arange(X.shape[0], dtype=np.int32)
        first = self.predict_member(0, X, rows, False)
        sums, squares = np.zeros((2, *first.shape))
        for number in range(1, len(self)):
            gaps = self.predict_member(number, X, rows, False) - first
            sums, squares = sums + gaps, squares + gaps**2
        return moments_about(first, sums, squares, len(self))

    def predict_member(self, number: int, X: Any, rows: np.ndarray, hard: bool) -> np.ndarray:
        """One member's values for some rows of what `prepare` returned."""
        values = self.members.predict_one(number, X, rows, hard)
        if self.trends is not None:
            trend = average_trends(self.trends[number : number + 1])
            values += trend.predict(self.numbers(_safe_indexing(X, rows)))
        return values
