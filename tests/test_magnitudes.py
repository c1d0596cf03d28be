"""Numbers near the ends of float64: the result at ordinary scale, or a refusal."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor, OOFTable
from skforest_ext.magnitudes import multiply_weights
from tests.helpers import linear_data


def test_a_product_of_ordinary_weights_is_the_plain_product(rng):
    first, second = rng.lognormal(size=50), rng.integers(0, 4, 50) * 1.0
    assert_array_equal(multiply_weights([first, second]), first * second)


def test_a_product_past_float64_keeps_its_proportions():
    found = multiply_weights([np.array([1e300, 2e300, 0, 1e-300])] * 3)
    assert_allclose(found[:3] / found[0], [1, 8, 0])
    assert 1e-101 < found[3] / found[1] < 1e-99


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balancing_160_outputs(class_weight, engine):
    X, Y = linear_data()[0], np.zeros((200, 160), int)
    Y[0] = 1
    model = DecorrelatedForestClassifier(5, class_weight=class_weight, engine=engine).fit(X, Y)
    for shares in pickle.loads(pickle.dumps(model)).predict_proba(X):
        assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize(
    ("huge", "ordinary", "scale"),
    [
        ({0: 2.0**660, 1: 2.0**661}, {0: 1, 1: 2}, 2.0**660),
        ("balanced", "balanced", 2.0**1020),
        ("balanced_subsample", "balanced_subsample", 2.0**1020),
    ],
)
def test_huge_class_and_sample_weights(huge, ordinary, scale, bootstrap, rng):
    (X, y), weights = linear_data(), rng.uniform(1, 2, 200)
    found, expected = (
        DecorrelatedForestClassifier(
            9, max_depth=3, bootstrap=bootstrap, class_weight=by_class, random_state=0
        ).fit(X, y > 1, by_row)
        for by_class, by_row in ((huge, weights * scale), (ordinary, weights))
    )
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("trend", [None, "linear"])
def test_weights_across_all_of_float64(trend):
    X, y = linear_data(400)
    weights = np.where(np.arange(400) < 300, 1e300, np.geomspace(1e-300, 1e200, 400))
    model = DecorrelatedForestRegressor(max_features=3, trend=trend, random_state=0)
    bounds = model.fit(X, y, weights).predict_interval(X)
    assert model.oob_score_ == pytest.approx(0.96, abs=0.02)
    assert np.median(np.diff(bounds)) == pytest.approx(1.1, abs=0.3)


@pytest.mark.parametrize("scale", [2.0**-320, 2.0**320])
@pytest.mark.parametrize("settings", [{}, {"ccp_alpha": 0.02}, {"trend": "linear"}])
def test_targets_within_the_limits_give_the_result_at_ordinary_scale(scale, settings):
    X, y = linear_data()
    plain = DecorrelatedForestRegressor(30, random_state=0, **settings)
    scaled = DecorrelatedForestRegressor(**plain.get_params())
    scaled.set_params(ccp_alpha=plain.ccp_alpha * scale**2).fit(X, y * scale)
    assert_allclose(scaled.predict(X) / scale, plain.fit(X, y).predict(X))
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)
    assert_allclose(scaled.predict_interval(X) / scale, plain.predict_interval(X), atol=1e-5)


def test_one_huge_target_within_the_limit_leaves_the_others_alone():
    X, y = linear_data()
    y[0] = 1e99
    model = DecorrelatedForestRegressor(1, max_features=3, bootstrap=False).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.estimators_[0].get_depth() < 20


@pytest.mark.parametrize(
    "spoil",
    [lambda y: y * 1e160, lambda y: y * 1e-170, lambda y: y * 1e307, lambda y: [1e200, *y[1:]]],
)
def test_targets_past_the_limits_are_refused(spoil, engine):
    X, y = linear_data()
    with pytest.raises(ValueError, match=r"of y is .* the limits are 1e-100 and 1e"):
        DecorrelatedForestRegressor(engine=engine).fit(X, spoil(y))
    with pytest.raises(ValueError, match=r"of y_true is .* the limits are"):
        OOFTable(spoil(y), y, np.arange(200) % 2).summarize("r2")


def test_a_trend_refuses_features_past_the_limits():
    X, y = linear_data()
    model = DecorrelatedForestRegressor(5, trend="linear")
    with pytest.raises(ValueError, match=r"feature under a trend .* the limits are"):
        model.fit(X / abs(X).max() * 1.7e308, y)
    with pytest.raises(ValueError, match="so large that the trend"):
        model.fit(X + 1.7e9, y).predict([[1.7e308, 0, 0]])


def test_outputs_that_all_have_one_class(engine):
    X = linear_data()[0]
    model = DecorrelatedForestClassifier(3, engine=engine).fit(X, np.zeros((200, 2), int))
    assert_array_equal(model.predict_proba(X), np.ones((2, 200, 1)))
