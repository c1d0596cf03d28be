"""The curve and the diagnostics, against naive computations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, is_classifier
from sklearn.linear_model import Ridge

from skforest_ext import (
    OOBBaggingClassifier,
    OOBBaggingRegressor,
    forest_diagnostics,
    oob_curve,
    oob_importance,
    variance_decomposition,
)
from tests.helpers import CLASSIFIERS, REGRESSORS, data_for, out_of_bag_mask, textbook

WEIGHTS, GROUPS = np.random.default_rng(1).random(200), np.arange(200) // 2


def fitted(Estimator, n_estimators=25, **settings):
    X, y = data_for(Estimator)
    return (
        textbook(Estimator(n_estimators=n_estimators, random_state=0, **settings)).fit(
            X, y, WEIGHTS, GROUPS
        ),
        X,
        y,
    )


def mean(values, rows=slice(None)):
    return np.average(values[rows], weights=WEIGHTS[rows])


@pytest.mark.parametrize("named", [False, True])
def test_each_point_of_the_curve_is_a_forest_of_that_size(Estimator, named):
    scoring = named and (
        "neg_log_loss" if is_classifier(Estimator()) else "neg_mean_absolute_error"
    )
    model, X, y = fitted(Estimator, 8, oob_score=scoring or True)
    curve = oob_curve(model, X, y)
    assert curve.n_trees.tolist() == list(range(1, 9))
    assert curve.scores.tolist() == [
        fitted(Estimator, size, oob_score=scoring or True)[0].oob_score_ for size in range(1, 9)
    ]


@pytest.mark.parametrize(
    "settings",
    [{"trend": "linear"}, {"estimator": Ridge(), "max_features": 2}, {"engine": "sklearn"}],
)
def test_the_curve_ends_at_the_oob_score_for_any_members(settings):
    model, X, y = fitted(OOBBaggingRegressor, **settings)
    assert oob_curve(model, X, y).scores[-1] == model.oob_score_


@pytest.mark.parametrize("Classifier", CLASSIFIERS)
def test_strength_and_correlation(Classifier):
    model, X, y = fitted(Classifier, 40)
    out, votes = (
        out_of_bag_mask(model, 200),
        np.array([tree.predict(X) for tree in model.estimators_]),
    )
    shares = np.array([[np.mean(votes[out[:, i], i] == k) for k in range(3)] for i in range(200)])
    rivals = np.where(np.arange(3) == y[:, None], -1, shares).argmax(axis=1)
    margins = shares[np.arange(200), y] - shares[np.arange(200), rivals]
    raw = (votes == y) * 1.0 - (votes == rivals)
    spreads = [
        mean((own - mean(own, rows)) ** 2, rows) ** 0.5 for own, rows in zip(raw, out, strict=True)
    ]
    strength = mean(margins)
    correlation = mean((margins - strength) ** 2) / np.mean(spreads) ** 2

    found = forest_diagnostics(model, X, y)
    assert_allclose(found.margins, margins)
    assert_allclose([found.strength, found.correlation], [strength, correlation])
    assert found.oob_error == pytest.approx(1 - model.oob_score_)


@pytest.mark.parametrize("Regressor", REGRESSORS)
def test_correlation_of_residuals(Regressor):
    model, X, y = fitted(Regressor)
    errors = [
        mean((tree.predict(X) - y) ** 2, rows)
        for tree, rows in zip(model.estimators_, out_of_bag_mask(model, 200), strict=True)
    ]
    found, forest_error = forest_diagnostics(model, X, y), mean((model.oob_prediction_ - y) ** 2)
    assert found.correlation == pytest.approx(forest_error / np.mean(np.sqrt(errors)) ** 2)
    assert found.oob_error == pytest.approx(forest_error)


class Guesser(BaseEstimator):
    """Reads the truth from the first column, and how it errs from the second."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        self.is_voter_, self.rng_ = y.dtype == bool, np.random.default_rng(self.random_state)
        return self

    def predict(self, X):
        if self.is_voter_:
            return (self.rng_.random(len(X)) < X[:, 1]) == X[:, 0]
        return X[:, 0] + X[:, 1] + self.rng_.normal(0, 2, len(X))


def test_the_bound_for_voters_of_known_strength_and_correlation():
    """Right 9 or 7 times in 10: margins of 0.8 and 0.4, so strength 0.6 and variance 0.04."""
    y = np.arange(200) % 2 == 0
    X = np.c_[y, np.repeat([0.9, 0.7], 100)]
    found = forest_diagnostics(
        OOBBaggingClassifier(Guesser(), 1500, random_state=0).fit(X, y), X, y
    )
    assert found.strength == pytest.approx(0.6, abs=0.01)
    assert found.correlation == pytest.approx(0.04 / (1 - 0.6**2), rel=0.1)
    assert found.error_bound == pytest.approx(0.04 / 0.6**2, rel=0.1)


def test_the_bound_for_regressors_of_known_errors():
    """All are off by 1, and each has a variance of 4 of its own."""
    y = np.arange(200.0)
    X = np.c_[y, np.ones(200)]
    found = forest_diagnostics(OOBBaggingRegressor(Guesser(), 600, random_state=0).fit(X, y), X, y)
    assert_allclose(
        [found.tree_error, found.correlation, found.error_bound], [5, 0.2, 1], rtol=0.06
    )


@pytest.mark.parametrize(
    "inspect", [oob_curve, forest_diagnostics, oob_importance, variance_decomposition]
)
def test_other_data_is_refused(inspect, Estimator):
    model, X, y = fitted(Estimator, 3)
    for X_other, y_other in ((X[::-1], y[::-1]), (X, y[::-1]), (X * 2, y), (X[1:], y[1:])):
        with pytest.raises(ValueError, match="training data"):
            inspect(model, X_other, y_other)
