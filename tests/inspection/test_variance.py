import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
    variance_decomposition,
)
from tests.helpers import data_for, linear_data


def test_bagged_sample_means():
    X, y = linear_data(50)
    found = variance_decomposition(
        OOBBaggingRegressor(DummyRegressor()), X, y, X[:1], random_state=0, n_refits=500
    )
    assert found.rho == pytest.approx(50 / 99, abs=0.05)
    assert found.floor == pytest.approx(y.var() / 50, rel=0.2)


def test_groups_are_resampled_whole():
    (X, y), groups = linear_data(30), np.repeat(np.arange(30), 8)
    model = OOBBaggingRegressor(DummyRegressor(), 2).fit(X[groups], y[groups], groups=groups)
    assert variance_decomposition(
        model, X[groups], y[groups], random_state=0
    ).floor == pytest.approx(y.var() / 30, rel=0.3)


@pytest.mark.parametrize("max_features", [1 / 3, 1.0])
def test_predicted_variance_is_that_over_fresh_training_sets(max_features):
    X_eval = make_friedman1(200, random_state=999)[0]
    forest = DecorrelatedForestRegressor(max_features=max_features, oob_score=False)
    by_size = {1: [], 10: [], 100: []}
    for seed in range(60):
        X, y = make_friedman1(400, noise=1, random_state=seed)
        for size, predictions in by_size.items():
            predictions.append(
                forest.set_params(n_estimators=size, random_state=seed).fit(X, y).predict(X_eval)
            )
    found = variance_decomposition(forest, X, y, X_eval, random_state=0)
    for size, tolerance in ((1, 0.2), (10, 0.2), (100, 0.3)):
        assert found.variance(size) == pytest.approx(
            np.var(by_size[size], axis=0, ddof=1).mean(), rel=tolerance
        )


def test_fewer_features_per_split_lower_rho(Estimator):
    X, y = data_for(Estimator)
    few, every = (
        variance_decomposition(Estimator(max_features=m), X, y, random_state=0, n_refits=60)
        for m in (1, 3)
    )
    assert 0 <= few.rho < every.rho < 1


def test_a_resample_may_lack_a_weighted_class(rng):
    X, y = rng.normal(size=(40, 2)), np.r_[2, np.arange(39) % 2]
    forest = DecorrelatedForestClassifier(class_weight={2: 5, 1: 2})
    assert variance_decomposition(forest, X, y, random_state=0, n_refits=20).sigma2 > 0
