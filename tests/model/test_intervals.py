import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge

from skforest_ext import DecorrelatedForestRegressor, OOBBaggingRegressor
from tests.helpers import REGRESSORS, linear_data


def noisier_to_the_right(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    return X, X @ [3, 2, 1] + rng.normal(size=n) * (0.1 + 0.9 * X[:, 0])


def covered(bounds, y):
    return (bounds[..., 0] <= y) & (y <= bounds[..., 1])


@pytest.mark.parametrize("Regressor", REGRESSORS)
@pytest.mark.parametrize("trend", [None, "linear"])
def test_quiet_and_noisy_places_are_both_covered(Regressor, trend):
    (X, y), (X_new, y_new) = noisier_to_the_right(3000, 0), noisier_to_the_right(6000, 1)
    model = Regressor(trend=trend, random_state=0).fit(X, y)
    hits = covered(model.predict_interval(X_new), y_new)
    assert 0.88 <= hits.mean() <= 0.93
    assert 0.85 <= hits[X_new[:, 0] < 1 / 3].mean() <= 0.96
    assert 0.85 <= hits[X_new[:, 0] > 2 / 3].mean() <= 0.96
    assert covered(model.predict_interval(X_new, 0.5), y_new).mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("member", [None, Ridge()])
def test_several_outputs_and_other_members(member):
    (X, y), (X_new, y_new) = linear_data(1500), linear_data(3000, seed=1)
    model = OOBBaggingRegressor(member, 150, random_state=0).fit(X, np.c_[y, 1e9 - 100 * y])
    assert_allclose(
        covered(model.predict_interval(X_new), np.c_[y_new, 1e9 - 100 * y_new]).mean(axis=0),
        0.9,
        atol=0.03,
    )


def test_weights_decide_whose_residuals_count(rng):
    (X, y), (X_new, y_new) = linear_data(3000), linear_data(3000, seed=1)
    is_junk = rng.random(3000) < 0.4
    model = OOBBaggingRegressor(random_state=0).fit(
        X, y + is_junk * rng.normal(0, 3, 3000), sample_weight=np.where(is_junk, 1e-4, 1)
    )
    assert covered(model.predict_interval(X_new), y_new).mean() == pytest.approx(0.9, abs=0.03)


def test_intervals_hold_for_new_groups(rng):
    (X, y), (X_new, y_new) = linear_data(600), linear_data(3000, seed=1)
    groups = np.repeat(np.arange(600), 5)
    model = OOBBaggingRegressor(random_state=0).fit(
        X[groups] + 1e-3 * rng.normal(size=(3000, 3)), y[groups], groups=groups
    )
    assert covered(model.predict_interval(X_new), y_new).mean() == pytest.approx(0.9, abs=0.035)


def test_too_few_rows_and_bad_requests():
    X, y = linear_data(50)
    model = DecorrelatedForestRegressor().fit(X, y)
    assert model.predict_interval(X, 0.9).shape == (50, 2)
    with pytest.raises(ValueError, match="needs 199, but they are worth 50"):
        model.predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="confidence"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="worth 5 "):
        model.fit(X, y, groups=np.arange(50) % 5).predict_interval(X)
    with pytest.raises(ValueError, match="oob_score=False"):
        model.set_params(oob_score=False).fit(X, y).predict_interval(X)


def test_sparse_rows_keep_float64_where_the_model_needs_it(rng):
    X = 1.7e9 + np.arange(300.0)[:, None]
    model = DecorrelatedForestRegressor(30, trend="linear").fit(X, X[:, 0] + rng.normal(size=300))
    assert_allclose(
        model.predict_interval(sparse.csr_array(X)), model.predict_interval(X), rtol=1e-12
    )
