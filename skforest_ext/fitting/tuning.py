"""The settings that tune themselves: `max_features="oob"` and `n_estimators="auto"`."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from skforest_ext.fitting.bag_fitter import BagFitter
from skforest_ext.fitting.growth import Growth
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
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
    wants_oob = settings.tune_max_features or settings.n_estimators == "auto"
    if wants_oob and not data.bootstrap.sampler.leaves_units_out:
        raise ValueError(
            'n_estimators="auto" and max_features="oob" need out-of-bag rows: set bootstrap=True, '
            "and fit on more than one row or group."
        )
    if not settings.tune_max_features:
        return fitter
    n_features = data.schema.n_features
    shares = np.array([n_features**-0.5, 1 / 10, 1 / 5, 1 / 3, 1 / 2, 3 / 4, 1])
    errors = {}
    for count in np.unique(np.maximum(shares * n_features + 1e-9, 1).astype(int)).tolist():
        pilot = dataclasses.replace(
            fitter, learner=fitter.learner.with_max_features(count), wants_oob=True
        )
        tally = Growth(pilot, data).grow(~settings.root_seed, [range(_PILOT_SIZE)]).tally
        assert tally is not None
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
