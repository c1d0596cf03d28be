"""`fit` itself: from checked parameters and the user's data to a `Model`."""

import dataclasses
from typing import Any

import numpy as np

from skforest_ext.fitting.bag_fitter import plan_fitter
from skforest_ext.fitting.calibration import calibrate
from skforest_ext.fitting.growth import Growth, Watch
from skforest_ext.fitting.runner import Runner
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet, read_training_set
from skforest_ext.fitting.tuning.pilots import tune_max_features
from skforest_ext.fitting.tuning.rounds import rounds
from skforest_ext.fitting.tuning.shrinkage import settle_shrinkage, shrink
from skforest_ext.fitting.warm_start import plan_start
from skforest_ext.model.model import Bags, Model
from skforest_ext.model.oob import OutOfBag
from skforest_ext.scoring import as_scorer


def fit_model(
    settings: Settings,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    earlier: Model | None,
    watch: Watch,
) -> Model:
    """`earlier` is the model to add members to. `watch` passes members on as they come."""
    data = read_training_set(
        settings, X, y, sample_weight, groups, earlier.schema if earlier else None
    )
    start = plan_start(earlier, settings, data)
    if start.foreign and start.n_members == settings.n_estimators:
        return start.foreign
    settings = settle_shrinkage(settings, data, [grown.template for grown in start.kept])
    runner = Runner(plan_fitter(settings, data), settings.n_jobs)
    data = dataclasses.replace(data, ranks=None)  # as large as X, and now in the fitter's table
    growth = Growth(tune_max_features(runner, settings, data), data)
    growth.adopt(start.kept)
    growth.grow(
        settings.root_seed, rounds(settings.n_estimators, start.n_members, growth.tally), watch
    )
    model = _assemble(growth, settings, data)
    model = shrink(model, growth, settings, data)
    model = _with_oob_figures(model, growth, settings, data)
    return start.joined_with(model)


def _assemble(growth: Growth, settings: Settings, data: TrainingSet) -> Model:
    seeds = np.array([grown.seed for grown in growth.grown])
    fingerprints = data.fingerprint, data.bag_fingerprint
    return Model(
        members=growth.members(),
        engine=growth.fitter.learner.engine,
        hard=settings.hard,
        needs_float64=bool(data.coarsened.any()),
        trends=np.array([grown.trend for grown in growth.grown]) if settings.has_trend else None,
        n_copies=data.bootstrap.n_copies,
        bags=Bags(
            data.bootstrap.sampler, seeds, data.score_weights, data.is_grouped, *fingerprints
        ),
        oob_scoring=None if isinstance(settings.oob_score, bool) else settings.oob_score,
        why_no_oob="it was fitted with oob_score=False"
        if settings.oob_score is False
        else "no row was out of any bag, as with bootstrap=False on all rows",
    )


def _with_oob_figures(model: Model, growth: Growth, settings: Settings, data: TrainingSet) -> Model:
    if settings.oob_score is False:
        return model
    tally = growth.tally_leaves(model) if growth.fitter.wants_leaves else growth.tally
    if tally is None or not tally.counts.any():
        return model
    score = tally.score(None if settings.oob_score is True else as_scorer(settings.oob_score))
    oob = OutOfBag(tally.means(), tally.counts, score)
    calibration = None if settings.classify else calibrate(settings, data, tally)
    return dataclasses.replace(model, oob=oob, calibration=calibration)
