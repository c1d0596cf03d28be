"""Fitting one member, from drawing the bag to predicting its out-of-bag rows."""

import dataclasses
import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self, cast

import numpy as np

from skforest_ext.fitting.learners import (
    EstimatorLearner,
    GrowerLearner,
    Learner,
    NativeLearner,
    TreeLearner,
)
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.jit.gate import FINITE, admit
from skforest_ext.magnitudes import multiply_weights
from skforest_ext.model.trend import TrendDesign, average_trends
from skforest_ext.sampling.bootstrap import Bootstrap
from skforest_ext.sampling.sampler import draw_features
from skforest_ext.sampling.weights import balancing_factors
from skforest_ext.trees.native.parameters import is_tree


class Grown(NamedTuple):
    seed: int
    member: Any
    features: np.ndarray | None
    trend: np.ndarray | None
    template: Any = None  # None if it is the present fit's
    oob_rows: np.ndarray | None = None
    oob_values: np.ndarray | None = None
    # To predict those rows later, when the leaves' values are settled.
    oob_leaves: np.ndarray | None = None
    oob_offsets: np.ndarray | None = None


class Variation(NamedTuple):
    """How to change a fitter. It is small, so a cluster gets the data once for all of them."""

    max_features: int
    # For a pilot: its share of the usual draws, and how many rows it is judged on.
    pilot: tuple[float, int] | None = None


@dataclass(frozen=True, eq=False)
class BagFitter:
    """All that a worker needs to turn seeds into members."""

    learner: Learner
    bootstrap: Bootstrap
    wants_oob: bool
    hard: bool = False
    feature_draws: tuple[int, int, bool] | None = None  # of how many, how many, with replacement
    balanced_codes: np.ndarray | None = None  # classes to balance within each bag
    design: TrendDesign | None = None
    trend_data: tuple[np.ndarray, np.ndarray] | None = None  # the caller's rows: X and y
    wants_leaves: bool = False
    only_rows: np.ndarray | None = None  # a mask of the out-of-bag rows that are wanted

    def varied(self, variation: Variation | None) -> Self:
        if variation is None:
            return self
        fitter = dataclasses.replace(
            self, learner=self.learner.with_max_features(variation.max_features)
        )
        if variation.pilot is None:
            return fitter
        (share, n_judged), bootstrap, sampler = (
            variation.pilot,
            self.bootstrap,
            self.bootstrap.sampler,
        )
        only_rows = np.zeros(len(sampler.row_units), bool)
        only_rows[bootstrap.sources[bootstrap.sample(n_judged)]] = True
        sampler = dataclasses.replace(sampler, n_draws=math.ceil(share * sampler.n_draws))
        return dataclasses.replace(
            fitter,
            bootstrap=bootstrap._replace(sampler=sampler),
            wants_oob=False,
            wants_leaves=True,
            only_rows=only_rows,
        )

    def trend_values(self, trend: np.ndarray) -> np.ndarray:
        assert self.trend_data is not None
        return average_trends(trend[None]).predict(self.trend_data[0])

    def grow(self, seed: int) -> Grown:
        counts = self.bootstrap.sampler.draw(seed)
        weights = self.bootstrap.row_weights(counts)
        if self.balanced_codes is not None:
            weights = multiply_weights([*balancing_factors(self.balanced_codes, weights), weights])
        features = draw_features(seed, *self.feature_draws) if self.feature_draws else None
        trend = residuals = offsets = None
        if self.design is not None and self.trend_data is not None:
            trend = self.design.fit(weights, features)
            offsets = self.trend_values(trend)
            residuals = (self.trend_data[1] - offsets)[self.bootstrap.sources]
            admit(residuals, "trend's residuals", np.float64, (len(weights), None), FINITE)
        member = self.learner.learn(weights, features, seed, residuals)
        return self._with_oob(Grown(seed, member, features, trend), counts, offsets)

    def revisit(self, grown: Grown) -> Grown:
        """Predict the out-of-bag rows of a member that an earlier fit grew on this data."""
        offsets = None if grown.trend is None else self.trend_values(grown.trend)
        return self._with_oob(grown, self.bootstrap.sampler.draw(grown.seed), offsets)

    def _with_oob(self, grown: Grown, counts: np.ndarray, offsets: np.ndarray | None) -> Grown:
        if not (self.wants_oob or self.wants_leaves):
            return grown
        rows, values = self.bootstrap.sampler.out_of_bag(counts), None
        rows = rows if self.only_rows is None else rows[self.only_rows[rows]]
        if not len(rows):
            return grown
        offsets = None if offsets is None else offsets[rows]
        if self.wants_oob:
            values = self.learner.predict(grown.member, grown.features, rows, self.hard)
            values = values if offsets is None else values + offsets
        if not self.wants_leaves:
            return grown._replace(oob_rows=rows, oob_values=values)
        leaves = cast(TreeLearner, self.learner).find_leaves(grown.member, rows)
        return Grown(*grown[:5], rows.copy(), values, leaves, offsets)


def _count_member_features(wanted: Any, n_features: int) -> int:
    count = int(wanted) if isinstance(wanted, Integral) else max(int(wanted * n_features), 1)
    if count > n_features:
        raise ValueError(f"max_features must be <= n_features, but {count} > {n_features}.")
    return count


def plan_fitter(settings: Settings, data: TrainingSet) -> BagFitter:
    has_oob, is_scored = data.bootstrap.sampler.leaves_units_out, settings.oob_score is not False
    wants_leaves = has_oob and (
        settings.shrinkage == "oob" or (is_scored and settings.shrinkage != 0)
    )
    wants_oob = has_oob and (settings.n_estimators == "auto" or (is_scored and not wants_leaves))
    n_features, sources, y = data.schema.n_features, data.bootstrap.sources, data.targets.numbers
    n_drawn = _count_member_features(settings.features_per_member, n_features)
    learner: Learner
    if is_tree(settings.template):
        grown_by = GrowerLearner if settings.uses_grower(y.shape[1]) else NativeLearner
        learner = grown_by(settings.template, data, n_drawn, settings.has_trend)
    else:
        learner = EstimatorLearner(settings.template, data)
    feature_draws = n_features, n_drawn, settings.bootstrap_features
    return BagFitter(
        learner,
        data.bootstrap,
        wants_oob,
        settings.hard,
        feature_draws if n_drawn < n_features or settings.bootstrap_features else None,
        y[sources] if settings.balance_each_bag else None,
        TrendDesign(data.matrix[sources], y[sources], data.schema) if settings.has_trend else None,
        (data.matrix, y) if settings.has_trend else None,
        wants_leaves,
    )
