"""Choosing the out-of-bag rows that calibrate quantiles, and learning where they are noisy."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from skforest_ext.data.targets import Targets
from skforest_ext.fitting.bag_fitter import BagFitter
from skforest_ext.fitting.growth import Growth
from skforest_ext.fitting.learners import GrowerLearner
from skforest_ext.fitting.runner import Runner
from skforest_ext.fitting.settings import Sampling, Settings
from skforest_ext.fitting.training_set import TrainingSet, prepare_training_set
from skforest_ext.model.oob import Tally
from skforest_ext.model.quantiles import Calibration, SeenRows, find_bounds
from skforest_ext.trees.packed.forest import PackedForest, join_trees

MAX_CALIBRATION_ROWS = 10_000
# The noise forest: small enough to add little to a fit.
_MIN_NOISE_ROWS, _NOISE_TREES, _NOISE_DRAWS, _NOISE_LEAF, _NOISE_FEATURES = 200, 16, 2500, 25, 8


def _fit_noise(
    data: TrainingSet, rows: np.ndarray, sizes: np.ndarray, weights: np.ndarray, seed: int
) -> tuple[PackedForest, np.ndarray]:
    """A forest that predicts `sizes`, and its own out-of-bag predictions of them."""
    targets = Targets(data.targets.outputs, sizes, sizes)
    sampling = Sampling(min(_NOISE_DRAWS / len(rows), 0.7), True, None)
    units = data.bootstrap.sampler.row_units[rows]
    sample = prepare_training_set(
        data.schema, data.matrix[rows], targets, weights, units, sampling, 1
    )
    tree = DecisionTreeRegressor(min_samples_leaf=_NOISE_LEAF, max_features=_NOISE_FEATURES)
    learner = GrowerLearner(tree, sample, data.schema.n_features, False)
    fitter = BagFitter(learner, sample.bootstrap, wants_oob=True)
    growth = Growth(Runner(fitter, 1, is_local=True), sample).grow(seed, [range(_NOISE_TREES)])
    assert growth.tally is not None
    # It takes the rows that the model takes, even if its own few would do with float32.
    shape = learner.shape._replace(needs_float64=bool(data.coarsened.any()))
    noises = np.where(growth.tally.counts[:, None], growth.tally.means(), sizes.mean(axis=0))
    return join_trees([grown.member for grown in growth.grown], shape), noises


def calibrate(settings: Settings, data: TrainingSet, tally: Tally) -> Calibration | None:
    bootstrap, sample = data.bootstrap, data.bootstrap.sample(MAX_CALIBRATION_ROWS)
    sample = sample[tally.counts[bootstrap.sources[sample]] > 1]
    if not len(sample):
        return None
    rows, weights = bootstrap.sources[sample], bootstrap.weights[sample]
    units = sample if bootstrap.units is None else bootstrap.units[sample]
    y, predictions = data.targets.numbers, tally.means(rows)
    residuals = y[rows] - predictions
    spreads = np.sqrt(tally.variances(rows))
    if not (np.isfinite(residuals).all() and np.isfinite(spreads).all()):
        return None
    forest, noises = None, np.zeros_like(residuals)
    if data.table is None and len(rows) >= _MIN_NOISE_ROWS:  # or new rows may not be numbers
        forest, noises = _fit_noise(data, rows, abs(residuals), weights, settings.root_seed + 1)
    bounds = find_bounds(y[bootstrap.sources], bootstrap.weights)
    return Calibration.fit(
        SeenRows(rows, predictions, noises), residuals, spreads, weights, units, forest, bounds
    )
