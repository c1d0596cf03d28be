"""The settings that tune themselves: `max_features="oob"` and `n_estimators="auto"`."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from skforest_ext.fitting.bag_fitter import BagFitter
from skforest_ext.fitting.learners import GrowerLearner, NativeLearner
from skforest_ext.fitting.runner import Runner
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.jit.stream import spawn_seeds
from skforest_ext.model.oob import Tally

# n_estimators="auto" adds a round of members until the out-of-bag error that is owed to
# their finite number is this share of it, or a negligible share of the target's variance.
ROUND, MIN_AUTO, MAX_AUTO = 25, 50, 2000
_SETTLED_SHARE, _NEGLIGIBLE_SHARE = 0.02, 1e-4
_PILOT_SIZE = 40


def tune_max_features(fitter: BagFitter, settings: Settings, data: TrainingSet) -> BagFitter:
    """Compare small pilot forests by the error that they would have with endless trees.

    They have bags of their own, so that the choice flatters the final score little.
    """
    assert isinstance(fitter.learner, GrowerLearner | NativeLearner)
    n_features, seeds = (
        data.schema.n_features,
        spawn_seeds(~settings.root_seed, _PILOT_SIZE).tolist(),
    )
    shares = np.array([n_features**-0.5, 1 / 10, 1 / 5, 1 / 3, 1 / 2, 3 / 4, 1])
    errors = {}
    for count in np.unique(np.maximum(shares * n_features + 1e-9, 1).astype(int)).tolist():
        pilot = dataclasses.replace(
            fitter, learner=fitter.learner.with_max_features(count), wants_oob=True
        )
        tally = Tally(data.targets, data.score_weights)
        for grown in Runner(pilot, settings.n_jobs).grow(seeds):
            grown.count_in(tally)
        errors[count] = np.subtract(*tally.squared_errors())
    return dataclasses.replace(
        fitter, learner=fitter.learner.with_max_features(min(errors, key=errors.__getitem__))
    )


def _has_settled(tally: Tally) -> bool:
    error, owed = tally.squared_errors()
    scale, y = 1.0, tally.targets.numbers
    if not tally.targets.outputs.classes:
        deviations = y - np.average(y, axis=0, weights=tally.weights)
        scale = np.average(deviations**2, axis=0, weights=tally.weights).sum()
    return not owed > max(_SETTLED_SHARE * error, _NEGLIGIBLE_SHARE * scale)


def rounds(wanted: int | str, n_grown: int, tally: Tally | None) -> Iterator[range]:
    """The numbers of the members to grow next."""
    if isinstance(wanted, int):
        yield range(n_grown, wanted)
        return
    assert tally is not None
    while n_grown < MAX_AUTO and (n_grown < MIN_AUTO or n_grown % ROUND or not _has_settled(tally)):
        stop = max(n_grown // ROUND * ROUND + ROUND, MIN_AUTO)
        yield range(n_grown, stop)
        n_grown = stop
