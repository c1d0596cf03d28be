"""`fit` itself: from checked parameters and the user's data to a `Model`."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from skforest_ext.ensemble.calibration import calibrate
from skforest_ext.ensemble.combine import merge_models
from skforest_ext.ensemble.content import content_matrix
from skforest_ext.ensemble.job import Grown, Job, Runner
from skforest_ext.ensemble.learners import FastLearner, Learner, NativeLearner, OtherLearner
from skforest_ext.ensemble.members import Members
from skforest_ext.ensemble.model import Bags, Model
from skforest_ext.ensemble.oob import OutOfBag, Tally
from skforest_ext.ensemble.recipe import Recipe
from skforest_ext.ensemble.schema import (
    Schema,
    check_size,
    check_table,
    column_names,
    learn_schema,
    lists_columns,
)
from skforest_ext.ensemble.targets import read_targets
from skforest_ext.ensemble.templates import is_covered, is_tree
from skforest_ext.ensemble.training_set import TrainingSet, prepare_training_set
from skforest_ext.ensemble.trend import TrendDesign
from skforest_ext.ensemble.tuning import rounds, tune_max_features
from skforest_ext.ensemble.warm_start import check_continuation, members_to_keep
from skforest_ext.jit.stream import spawn_seeds
from skforest_ext.magnitudes import check_magnitude
from skforest_ext.scoring import as_scorer, check_weighable


def _read_features(recipe: Recipe, X: Any) -> tuple[Schema, Any, bool]:
    """The schema, X as numbers, and whether the fast grower will grow the members."""
    tree = recipe.template
    is_fast = (
        is_tree(tree) and recipe.engine == "auto" and is_covered(tree) and not sparse.issparse(X)
    )
    if lists_columns(recipe.categorical_features) and not (is_fast or sparse.issparse(X)):
        raise ValueError(
            "categorical_features lists columns to split by subsets of levels, which only this "
            'package\'s own grower does. It needs trees, engine="auto", splitter="best", squared '
            "error, Gini or entropy, and no ccp_alpha or monotonic_cst. Change those, or pass "
            "categorical_features=None for ordered codes."
        )
    if is_tree(tree) or recipe.has_trend:
        return *learn_schema(X, recipe.categorical_features, is_fast, recipe.owner), is_fast
    table = check_table(X, recipe.owner, numeric=False)
    check_size(table)
    return Schema(table.shape[1], column_names(X)), content_matrix(table), False


def _count_member_features(wanted: Any, n_features: int) -> int:
    count = int(wanted) if isinstance(wanted, Integral) else max(int(wanted * n_features), 1)
    if count > n_features:
        raise ValueError(f"max_features must be <= n_features, but {count} > {n_features}.")
    return count


def _plan_job(recipe: Recipe, X: Any, data: TrainingSet, is_fast: bool, wants_oob: bool) -> Job:
    n_features, sources = data.schema.n_features, data.bootstrap.sources
    n_drawn = _count_member_features(recipe.features_per_member, n_features)
    learner: Learner
    if is_tree(recipe.template):
        learner = (FastLearner if is_fast else NativeLearner)(
            recipe.template, data, n_drawn, recipe.has_trend
        )
    else:
        learner = OtherLearner(recipe.template, data, check_table(X, recipe.owner, numeric=False))
    y, draws_features = data.targets.numbers, n_drawn < n_features or recipe.bootstrap_features
    return Job(
        learner=learner,
        bootstrap=data.bootstrap,
        feature_draws=(n_features, n_drawn, recipe.bootstrap_features) if draws_features else None,
        balanced_codes=y[sources] if recipe.balance_each_bag else None,
        design=TrendDesign(data.matrix[sources], y[sources], data.schema)
        if recipe.has_trend
        else None,
        trend_data=(data.matrix, y) if recipe.has_trend else None,
        hard=recipe.hard,
        wants_oob=wants_oob,
    )


def _assemble(
    job: Job,
    members: list[Grown],
    recipe: Recipe,
    data: TrainingSet,
    tally: Tally | None,
    kept: Members | None,
) -> Model:
    features = None
    if any(grown.features is not None for grown in members):
        everything = np.arange(data.schema.n_features, dtype=np.int32)
        features = [everything if grown.features is None else grown.features for grown in members]
    oob, calibration, why_no_oob = None, None, "it was fitted with oob_score=False"
    if recipe.oob_score is not False:
        why_no_oob = "no row was out of any bag, as with bootstrap=False on all rows"
        if tally is not None and tally.counts.any():
            score = tally.score(None if recipe.oob_score is True else as_scorer(recipe.oob_score))
            oob = OutOfBag(tally.means(), tally.counts, score)
            if not recipe.classify:
                has_numbers = is_tree(recipe.template) and not sparse.issparse(data.matrix)
                calibration = calibrate(data, tally, recipe.root_seed + 1, has_numbers)
    return Model(
        schema=data.schema,
        outputs=data.targets.outputs,
        members=job.learner.collect(
            [grown.member for grown in members], features, kept, recipe.n_jobs
        ),
        engine=job.learner.engine,
        hard=recipe.hard,
        needs_float64=bool(data.coarsened.any()),
        trends=np.array([grown.trend for grown in members]) if recipe.has_trend else None,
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
        oob_scoring=None if isinstance(recipe.oob_score, bool) else recipe.oob_score,
        why_no_oob=why_no_oob,
    )


def fit_model(
    recipe: Recipe,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    earlier: Model | None,
    watch: Callable[[Iterator[Grown]], Iterator[Grown]],
) -> Model:
    """`earlier` is the model to add members to. `watch` passes members on as they come."""
    if earlier is not None:
        X = earlier.schema.align(X, recipe.owner)
    schema, matrix, is_fast = _read_features(recipe, X)
    if earlier is not None:
        schema = dataclasses.replace(schema, names=earlier.schema.names)
    targets = read_targets(y, matrix.shape[0], recipe.classify, recipe.owner)
    if not recipe.classify:
        check_magnitude(targets.numbers, "y")
    data = prepare_training_set(
        schema, matrix, targets, sample_weight, groups, recipe.sampling, recipe.n_jobs
    )
    if not isinstance(recipe.oob_score, bool):
        check_weighable(as_scorer(recipe.oob_score), data.score_weights)
    if earlier is not None:
        check_continuation(earlier, recipe, data)

    members, sampler = members_to_keep(earlier, recipe, data), data.bootstrap.sampler
    # Members grown on other rows may have seen any of these, so none counts as out of bag.
    foreign = earlier if earlier is not None and not members else None
    is_auto = recipe.n_estimators == "auto"
    if (is_auto or recipe.tune_max_features) and not sampler.leaves_units_out:
        raise ValueError(
            'n_estimators="auto" and max_features="oob" need out-of-bag rows: set bootstrap=True, '
            "and fit on more than one row or group."
        )
    if foreign is not None and is_auto:
        raise ValueError(
            'n_estimators="auto" cannot continue a model that was fitted on other data.'
        )
    if foreign is not None and recipe.n_estimators == len(foreign):
        return foreign

    has_oob = foreign is None and sampler.leaves_units_out
    job = _plan_job(
        recipe, X, data, is_fast, has_oob and (is_auto or recipe.oob_score is not False)
    )
    data = dataclasses.replace(data, ranks=None)  # as large as X, and now in the job's own table
    if recipe.tune_max_features:
        job = tune_max_features(job, recipe, data)
    tally = Tally(targets, data.score_weights) if job.wants_oob else None
    if tally is not None:
        members = [job.revisit(grown).count_in(tally) for grown in members]

    runner, n_earlier = Runner(job, recipe.n_jobs), len(earlier) if earlier is not None else 0
    arriving = (
        grown
        for numbers in rounds(recipe.n_estimators, n_earlier, tally)
        for grown in runner.grow(
            spawn_seeds(recipe.root_seed, len(numbers), numbers.start).tolist()
        )
    )
    with contextlib.closing(arriving):  # or threads would go on growing after an interrupt
        members.extend(grown.count_in(tally) for grown in watch(arriving))
    kept = earlier.members if earlier is not None and foreign is None else None
    model = _assemble(job, members, recipe, data, tally, kept)
    if foreign is None:
        return model
    why = "warm_start added members on other rows, weights, groups or sampling parameters"
    return merge_models([dataclasses.replace(foreign, hard=model.hard), model], why)
