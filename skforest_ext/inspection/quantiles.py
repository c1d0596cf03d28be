"""Quantiles for the training rows, each from the members that did not see it."""

from typing import Any

import numpy as np

from skforest_ext.inspection.replay import Replay
from skforest_ext.inspection.subject import Subject
from skforest_ext.model.oob import Tally
from skforest_ext.model.quantiles import Tails


def oob_quantiles(model: Any, X: Any, y: Any, quantiles: Any) -> np.ndarray:
    """As `predict(X, quantiles=...)`, but as if each training row were new.

    The model has learnt its training rows, so its own intervals hold nearly all of them.

    Parameters
    ----------
    model : fitted estimator
        One of this package's two regressors, or a `Pipeline` or fitted search that ends in one.
    X, y : array-like
        Its training data.
    quantiles : float or list of float
        Between 0 and 1.

    Returns
    -------
    values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With a last axis for a list of quantiles. NaN for a row that was out of fewer than two bags.
    """
    subject, tails = Subject(model), Tails.of(quantiles)
    if subject.model.outputs.classes:
        raise TypeError(f"oob_quantiles needs a regressor, not a {subject.owner}.")
    calibration, replay = subject.model.calibrated(), Replay(subject, X, y)
    tally = Tally(replay.targets, replay.weights)
    for rows, values in replay.predictions(False):
        tally.add(rows, values)
    noises = calibration.noises(replay.X.table, subject.estimator.n_jobs)
    if calibration.seen:  # the forest of noises has learnt these rows' residuals
        noises[calibration.seen.numbers] = calibration.seen.noises
    values = calibration.quantiles(tally.means(), np.sqrt(tally.variances()), noises, tails)
    return subject.model.outputs.shown_quantiles(values, np.ndim(quantiles) > 0)
