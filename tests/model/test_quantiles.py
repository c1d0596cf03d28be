import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skforest_ext import (
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
    OOBSearchCV,
    oob_quantiles,
)
from tests.helpers import REGRESSORS, linear_data, messy_frame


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


def rare_amounts(n, seed):
    """Zero in 98% of the rows, but in only 38% where the first column is high."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 4))
    return X, (rng.random(n) < np.where(X[:, 0] > 0.9, 0.62, 0.02)) * rng.lognormal(7, 1, n)


@pytest.mark.parametrize("trend", [None, "linear"])
def test_rare_amounts_are_covered_where_they_are_likely_and_never_negative(trend):
    (X, y), (X_new, y_new) = rare_amounts(5000, 0), rare_amounts(20_000, 1)
    bounds = (
        DecorrelatedForestRegressor(trend=trend, random_state=0).fit(X, y).predict_interval(X_new)
    )
    assert covered(bounds, y_new)[X_new[:, 0] > 0.9].mean() >= 0.85
    assert covered(bounds, y_new).mean() >= 0.88
    assert bounds.min() == 0


def test_quantiles_follow_a_skew_that_changes_with_the_prediction(rng):
    X, noise = rng.random((24_000, 2)), rng.exponential(size=24_000) - 1
    y, levels = 20 * X[:, 0] + np.where(X[:, 0] > 0.5, noise, -noise), [0.9, 0.1, 0.5]
    found = (
        DecorrelatedForestRegressor(random_state=0)
        .fit(X[:4000], y[:4000])
        .predict(X, quantiles=levels)
    )
    for half in (X[4000:, 0] < 0.45, X[4000:, 0] > 0.55):
        assert_allclose((y[:, None] <= found)[4000:][half].mean(axis=0), levels, atol=0.04)


def test_quantiles_never_cross_and_intervals_are_two_of_them():
    X, y = messy_frame(400)
    model = DecorrelatedForestRegressor(30, trend="linear").fit(X, np.c_[y, np.exp(y)])
    found = model.predict(X, quantiles=np.linspace(0.003, 0.997, 300))
    assert found.shape == (400, 2, 300)
    assert np.diff(found).min() >= -1e-12
    assert_array_equal(model.predict_interval(X), model.predict(X, quantiles=[0.05, 0.95]))
    assert_array_equal(model.predict(X, quantiles=0.003), found[:, :, 0])


def test_a_ceiling_holds_but_a_trend_passes_it(rng):
    x = rng.integers(0, 10, (1000, 1)) * 1.0
    y = np.minimum(x[:, 0] + rng.normal(size=1000), 9) - 20
    assert DecorrelatedForestRegressor(30).fit(x, y).predict(x, quantiles=0.99).max() == -11
    model = DecorrelatedForestRegressor(30, trend="linear").fit(x, y)
    lower, upper = model.predict_interval([[50.0]])[0]
    assert 0 < lower < model.predict([[50.0]])[0] < upper


@pytest.mark.parametrize("quantiles", [[], [0, 0.5], [5, 95], 1.0, "median", [[0.5]], [np.nan]])
def test_wrong_quantiles_are_refused(quantiles):
    X, y = linear_data(50)
    with pytest.raises(ValueError, match="between 0 and 1"):
        DecorrelatedForestRegressor(9).fit(X, y).predict(X, quantiles=quantiles)


@pytest.mark.parametrize("routing", [False, True])
def test_pipelines_and_searches_pass_quantiles_on(routing):
    X, y = linear_data()
    pipeline = make_pipeline(StandardScaler(), DecorrelatedForestRegressor(20, random_state=0))
    with config_context(enable_metadata_routing=routing):
        expected = pipeline.fit(X, y)[-1].predict_interval(pipeline[0].transform(X), 0.5)
        search = OOBSearchCV(pipeline, {}).fit(X, y)
        for model in (pipeline, search):
            assert_array_equal(model.predict(X, quantiles=[0.25, 0.75]), expected)
        assert_array_equal(search.predict_interval(X, 0.5), expected)
        assert_allclose(search.predict_members(X).mean(axis=1), search.predict(X))


def test_training_rows_are_covered_as_new_ones_only_out_of_bag():
    X, y = noisier_to_the_right(3000, 0)
    model = DecorrelatedForestRegressor(shrinkage=0, random_state=0).fit(X, y)
    assert covered(model.predict_interval(X), y).mean() > 0.98
    assert covered(oob_quantiles(model, X, y, [0.05, 0.95]), y).mean() == pytest.approx(
        0.9, abs=0.015
    )
    few = model.set_params(n_estimators=4).fit(X, y)
    assert_array_equal(np.isnan(oob_quantiles(few, X, y, 0.5)), few.oob_counts_ < 2)
