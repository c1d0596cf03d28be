"""`max_features="oob"`: small forests on small bags decide."""

import numpy as np

from skforest_ext.fitting.bag_fitter import Variation
from skforest_ext.fitting.growth import Growth
from skforest_ext.fitting.runner import Runner
from skforest_ext.fitting.settings import Settings
from skforest_ext.fitting.training_set import TrainingSet
from skforest_ext.fitting.tuning.shrinkage import STRENGTHS
from skforest_ext.fitting.tuning.trial import Trial
from skforest_ext.jit.lanes import LANES

# Pilots: their trees, enough draws for their bags, and the forest that they are judged for.
_PILOT_TREES, _PILOT_DRAWS, _PLANNED_TREES = 12, 4000, 100
_PILOT_SHARE = 0.4  # of the usual draws, at most
_DOUBT = 0.5  # standard errors


def tune_max_features(runner: Runner, settings: Settings, data: TrainingSet) -> Runner:
    """Compare small pilot forests by the error to expect of a whole one, at its best shrinkage.

    They have bags of their own, so that the choice flatters the final score little.
    """
    n_features, sampler = data.schema.n_features, data.bootstrap.sampler
    if not (settings.tune_max_features and sampler.leaves_units_out and n_features > 1):
        return runner
    shares = np.array([n_features**-0.5 if settings.classify else 1 / 3, 1 / 3, 2 / 3, 1])
    counts = np.unique(np.maximum(shares * n_features + 1e-9, 1).astype(int)).tolist()
    part = min(max(_PILOT_DRAWS / len(data.bootstrap.sources), 1 / 8), _PILOT_SHARE)
    trial = Trial(settings, data, _PILOT_DRAWS)
    strengths = STRENGTHS if settings.shrinkage == "oob" else np.full(LANES, settings.shrinkage)

    def errors_with(count: int) -> np.ndarray:
        pilot = runner.varied(Variation(count, (part, trial.size)))
        growth = Growth(pilot, data).grow(~settings.root_seed, [range(_PILOT_TREES)])
        errors = trial.errors(growth, strengths, _PLANNED_TREES)
        return errors[:, errors.sum(axis=0).argmin()]

    # Fewer features can cost far more than they gain, so their doubt is held against them.
    errors = np.array([*map(errors_with, counts)])
    doubts = np.hypot.reduce(errors - errors[-1], axis=1, initial=0) * _DOUBT
    best = counts[::-1][np.argmin((errors.sum(axis=1) + doubts)[::-1])]
    return runner.varied(Variation(best))
