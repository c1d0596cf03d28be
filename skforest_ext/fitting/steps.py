"""`fit` itself: from checked parameters and the user's data to a `Model`."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from skforest_ext.data.schema import Schema
from skforest_ext.data.schema_learning import learn_schema, lists_columns
from skforest_ext.data.tables import check_size, check_table, column_names
from skforest_ext.data.targets import read_targets
from skforest_ext.fitting.bag_fitter import BagFitter, Grown
from skforest_ext.fitting.calibration import calibrate
from skforest_ext.fitting.learners import EstimatorLearner, GrowerLearner, Learner, NativeLearner
from skforest_ext.fitting.runner import Runner
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet, prepare_training_set
from skforest_ext.fitting.tuning import rounds, tune_max_features
from skforest_ext.fitting.warm_start import check_continuation, members_to_keep
from skforest_ext.jit.stream import spawn_seeds
from skforest_ext.magnitudes import check_magnitude
from skforest_ext.model.members.base import Members
from skforest_ext.model.merge import merge_models
from skforest_ext.model.model import Bags, Model
from skforest_ext.model.oob import OutOfBag, Tally
from skforest_ext.model.trend import TrendDesign
from skforest_ext.sampling.hashing import content_matrix
from skforest_ext.scoring import as_scorer, check_weighable
from skforest_ext.trees.grower.rules import is_covered
from skforest_ext.trees.native.parameters import is_tree


def _read_features(settings: Settings, X: Any) -> tuple[Schema, Any, bool]:
    """The schema, X as numbers, and whether the fast grower will grow the members."""
    tree = settings.template
    is_fast = (
        is_tree(tree) and settings.engine == "auto" and is_covered(tree) and not sparse.issparse(X)
    )
    if lists_columns(settings.categorical_features) and not (is_fast or sparse.issparse(X)):
        raise ValueError(
            "categorical_features lists columns to split by subsets of levels, which only this "
            'package\'s own grower does. It needs trees, engine="auto", splitter="best", squared '
            "error, Gini or entropy, and no ccp_alpha or monotonic_cst. Change those, or pass "
            "categorical_features=None for ordered codes."
        )
    if is_tree(tree) or settings.has_trend:
        return *learn_schema(X, settings.categorical_features, is_fast, settings.owner), is_fast
    table = check_table(X, settings.owner, numeric=False)
    check_size(table)
    return Schema(table.shape[1], column_names(X)), content_matrix(table), False


def _count_member_features(wanted: Any, n_features: int) -> int:
    count = int(wanted) if isinstance(wanted, Integral) else max(int(wanted * n_features), 1)
    if count > n_features:
        raise ValueError(f"max_features must be <= n_features, but {count} > {n_features}.")
    return count


def _plan_job(
    settings: Settings, X: Any, data: TrainingSet, is_fast: bool, wants_oob: bool
) -> BagFitter:
    n_features, sources = data.schema.n_features, data.bootstrap.sources
    n_drawn = _count_member_features(settings.features_per_member, n_features)
    learner: Learner
    if is_tree(settings.template):
        learner = (GrowerLearner if is_fast else NativeLearner)(
            settings.template, data, n_drawn, settings.has_trend
        )
    else:
        learner = EstimatorLearner(
            settings.template, data, check_table(X, settings.owner, numeric=False)
        )
    y, draws_features = data.targets.numbers, n_drawn < n_features or settings.bootstrap_features
    return BagFitter(
        learner=learner,
        bootstrap=data.bootstrap,
        feature_draws=(n_features, n_drawn, settings.bootstrap_features)
        if draws_features
        else None,
        balanced_codes=y[sources] if settings.balance_each_bag else None,
        design=TrendDesign(data.matrix[sources], y[sources], data.schema)
        if settings.has_trend
        else None,
        trend_data=(data.matrix, y) if settings.has_trend else None,
        hard=settings.hard,
        wants_oob=wants_oob,
    )


def _assemble(
    fitter: BagFitter,
    members: list[Grown],
    settings: Settings,
    data: TrainingSet,
    tally: Tally | None,
    kept: Members | None,
) -> Model:
    features = None
    if any(grown.features is not None for grown in members):
        everything = np.arange(data.schema.n_features, dtype=np.int32)
        features = [everything if grown.features is None else grown.features for grown in members]
    oob, calibration, why_no_oob = None, None, "it was fitted with oob_score=False"
    if settings.oob_score is not False:
        why_no_oob = "no row was out of any bag, as with bootstrap=False on all rows"
        if tally is not None and tally.counts.any():
            score = tally.score(
                None if settings.oob_score is True else as_scorer(settings.oob_score)
            )
            oob = OutOfBag(tally.means(), tally.counts, score)
            if not settings.classify:
                has_numbers = is_tree(settings.template) and not sparse.issparse(data.matrix)
                calibration = calibrate(data, tally, settings.root_seed + 1, has_numbers)
    return Model(
        schema=data.schema,
        outputs=data.targets.outputs,
        members=fitter.learner.collect(
            [grown.member for grown in members], features, kept, settings.n_jobs
        ),
        engine=fitter.learner.engine,
        hard=settings.hard,
        needs_float64=bool(data.coarsened.any()),
        trends=np.array([grown.trend for grown in members]) if settings.has_trend else None,
        n_copies=data.bootstrap.n_copies,
        bags=Bags(
            data.bootstrap.sampler,
            np.array([grown.seed for grown in members]),
            data.score_weights,
            data.is_grouped,
            data.fingerprint,
            data.bag_fingerprint,
        ),
        oob=oob,
        calibration=calibration,
        oob_scoring=None if isinstance(settings.oob_score, bool) else settings.oob_score,
        why_no_oob=why_no_oob,
    )


def fit_model(
    settings: Settings,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    earlier: Model | None,
    watch: Callable[[Iterator[Grown]], Iterator[Grown]],
) -> Model:
    """`earlier` is the model to add members to. `watch` passes members on as they come."""
    if earlier is not None:
        X = earlier.schema.align(X, settings.owner)
    schema, matrix, is_fast = _read_features(settings, X)
    if earlier is not None:
        schema = dataclasses.replace(schema, names=earlier.schema.names)
    targets = read_targets(y, matrix.shape[0], settings.classify, settings.owner)
    if not settings.classify:
        check_magnitude(targets.numbers, "y")
    data = prepare_training_set(
        schema, matrix, targets, sample_weight, groups, settings.sampling, settings.n_jobs
    )
    if not isinstance(settings.oob_score, bool):
        check_weighable(as_scorer(settings.oob_score), data.score_weights)
    if earlier is not None:
        check_continuation(earlier, settings, data)

    members, sampler = members_to_keep(earlier, settings, data), data.bootstrap.sampler
    # Members grown on other rows may have seen any of these, so none counts as out of bag.
    foreign = earlier if earlier is not None and not members else None
    is_auto = settings.n_estimators == "auto"
    if (is_auto or settings.tune_max_features) and not sampler.leaves_units_out:
        raise ValueError(
            'n_estimators="auto" and max_features="oob" need out-of-bag rows: set bootstrap=True, '
            "and fit on more than one row or group."
        )
    if foreign is not None and is_auto:
        raise ValueError(
            'n_estimators="auto" cannot continue a model that was fitted on other data.'
        )
    if foreign is not None and settings.n_estimators == len(foreign):
        return foreign

    has_oob = foreign is None and sampler.leaves_units_out
    fitter = _plan_job(
        settings, X, data, is_fast, has_oob and (is_auto or settings.oob_score is not False)
    )
    data = dataclasses.replace(data, ranks=None)  # as large as X, and now in the fitter's own table
    if settings.tune_max_features:
        fitter = tune_max_features(fitter, settings, data)
    tally = Tally(targets, data.score_weights) if fitter.wants_oob else None
    if tally is not None:
        members = [fitter.revisit(grown).count_in(tally) for grown in members]

    runner, n_earlier = Runner(fitter, settings.n_jobs), len(earlier) if earlier is not None else 0
    arriving = (
        grown
        for numbers in rounds(settings.n_estimators, n_earlier, tally)
        for grown in runner.grow(
            spawn_seeds(settings.root_seed, len(numbers), numbers.start).tolist()
        )
    )
    with contextlib.closing(arriving):  # or threads would go on growing after an interrupt
        members.extend(grown.count_in(tally) for grown in watch(arriving))
    kept = earlier.members if earlier is not None and foreign is None else None
    model = _assemble(fitter, members, settings, data, tally, kept)
    if foreign is None:
        return model
    why = "warm_start added members on other rows, weights, groups or sampling parameters"
    return merge_models([dataclasses.replace(foreign, hard=model.hard), model], why)
