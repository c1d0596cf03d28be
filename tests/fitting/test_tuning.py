"""Shrinkage, against a naive version, and with every other feature."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    merge_forests,
    oob_curve,
)
from tests.helpers import linear_data, response
from tests.properties.invariants import values_of


def shrunk_naively(tree, strength):
    values, weights = tree.value.copy(), tree.weighted_n_node_samples
    for parent in np.flatnonzero(tree.children_left >= 0):
        for child in (tree.children_left[parent], tree.children_right[parent]):
            step = (tree.value[child] - tree.value[parent]) / (1 + strength / weights[parent])
            values[child] = values[parent] + step
    return values


def noisy_data(Forest, n=600, seed=0):
    X, y = linear_data(n, seed)
    y = y + np.random.default_rng(seed + 99).normal(0, 3, n)
    return X, np.digitize(y, [-2, 2]) if is_classifier(Forest()) else y


@pytest.fixture(params=[DecorrelatedForestRegressor, DecorrelatedForestClassifier])
def Forest(request):
    return request.param


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_values_follow_the_formula(Forest, n_outputs, engine, rng):
    X, y = noisy_data(Forest)
    y, weights = y if n_outputs == 1 else np.c_[y, y[::-1]], rng.random(600)
    raw, shrunk = (
        Forest(5, max_features=2, shrinkage=strength, engine=engine, random_state=0).fit(
            X, y, weights
        )
        for strength in (0, 7.5)
    )
    expected = [shrunk_naively(tree.tree_, 7.5) for tree in raw]
    for tree, values in zip(shrunk, expected, strict=True):
        assert_allclose(tree.tree_.value, values, atol=1e-12)
    mean = np.mean(
        [own[leaves] for own, leaves in zip(expected, raw.apply(X).T, strict=True)], axis=0
    )
    assert_allclose(values_of(shrunk, X), mean.reshape(600, -1), atol=1e-12)
    assert_array_equal(shrunk.feature_importances_, raw.feature_importances_)
    assert shrunk.shrinkage_ == 7.5


def test_the_choice_is_close_to_the_best_on_held_out_rows(Forest):
    (X, y), (X_new, y_new) = noisy_data(Forest, 2000), noisy_data(Forest, 5000, seed=1)
    truth = np.eye(3)[y_new] if is_classifier(Forest()) else y_new
    errors = {
        strength: np.mean((response(model.fit(X, y), X_new) - truth) ** 2)
        for strength in ("oob", 0, 10, 30, 100, 300, 1000)
        for model in [Forest(max_features=2, shrinkage=strength, random_state=0)]
    }
    assert errors["oob"] < min(1.005 * min(errors.values()), 0.95 * errors[0])


def test_a_clean_problem_keeps_its_pure_leaves(Forest):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (30, 1))
    model = Forest(random_state=0).fit(X, X[:, 0] ^ X[:, 1])
    assert model.shrinkage_ == 0
    assert_array_equal(model.predict(X), X[:, 0] ^ X[:, 1])


@pytest.mark.parametrize("n_rows", [50, 5000])
def test_tuning_finds_nothing_in_pure_noise(n_rows, rng):
    r2, accuracy = [], []
    for _ in range(2 + 2000 // n_rows):
        X = rng.normal(size=(n_rows, 6))
        r2.append(
            DecorrelatedForestRegressor(random_state=0).fit(X, rng.normal(size=n_rows)).oob_score_
        )
        accuracy.append(
            DecorrelatedForestClassifier(random_state=0).fit(X, np.arange(n_rows) % 2).oob_score_
        )
    assert np.mean(r2) < 0.001
    assert np.mean(accuracy) < 0.52


@pytest.mark.parametrize(
    ("Forest", "settings"),
    [
        (DecorrelatedForestClassifier, {"voting": "hard"}),
        (DecorrelatedForestRegressor, {"monotonic_cst": [1, 0, 0]}),
        (DecorrelatedForestRegressor, {"criterion": "absolute_error"}),
        (DecorrelatedForestRegressor, {"bootstrap": False}),
    ],
)
def test_where_it_would_break_a_promise_there_is_none(Forest, settings):
    model = Forest(10, **settings)
    assert model.fit(*noisy_data(Forest, 200)).shrinkage_ == 0
    if settings.keys() & {"monotonic_cst", "criterion"}:
        with pytest.raises(ValueError, match="shrinkage=3 cannot be used"):
            model.set_params(shrinkage=3).fit(*noisy_data(Forest, 200))


def test_the_scale_of_weights_does_not_matter_without_replacement(rng):
    (X, y), weights = noisy_data(DecorrelatedForestRegressor), rng.random(600)
    model = DecorrelatedForestRegressor(20, bootstrap=False, max_samples=0.5, random_state=0)
    expected = model.fit(X, y, weights).predict(X)
    assert model.shrinkage_ > 0
    assert_allclose(model.fit(X, y, 1024 * weights).predict(X), expected)


def test_it_holds_through_storing_converting_assigning_and_merging(Forest):
    X, y = noisy_data(Forest)
    model, plain = (Forest(20, shrinkage=s, random_state=0).fit(X, y) for s in ("oob", 0))
    expected, importances = response(model, X), model.feature_importances_
    assert model.shrinkage_ > 0
    assert_array_equal(response(pickle.loads(pickle.dumps(model)), X), expected)
    assert_allclose(response(model.to_sklearn(), X), expected, atol=1e-12)
    merged = pickle.loads(pickle.dumps(merge_forests([model, plain])))
    assert_allclose(response(merged, X), (expected + response(plain, X)) / 2, atol=1e-12)
    assert np.isnan(merged.shrinkage_)
    model.estimators_ = list(model.estimators_)
    assert_allclose(response(model, X), expected, atol=1e-12)
    assert_allclose(model.feature_importances_, importances)


@pytest.mark.parametrize("settings", [{}, {"trend": "linear"}, {"oob_score": False}])
@pytest.mark.parametrize("groups", [None, np.arange(600) // 3])
def test_warm_start_and_auto_equal_one_fit(settings, groups):
    X, y = noisy_data(DecorrelatedForestRegressor)
    auto = DecorrelatedForestRegressor("auto", random_state=0, **settings).fit(X, y, groups=groups)
    grown = DecorrelatedForestRegressor(7, warm_start=True, random_state=0, **settings)
    grown.fit(X, y, groups=groups).set_params(n_estimators=len(auto), oob_score=True)
    assert_array_equal(grown.fit(X, y, groups=groups).predict(X), auto.predict(X))
    assert grown.shrinkage_ == auto.shrinkage_ > 0
    assert oob_curve(grown, X, y).scores[-1] == pytest.approx(grown.oob_score_)


def test_where_few_columns_matter_the_default_is_no_worse_than_scikit_learns(rng):
    X = rng.random((6000, 12))
    y = np.exp(3 * X[:, 0]) * (1 + X[:, 1] / 4) + rng.normal(0, 0.1, 6000)
    ours, theirs = (
        np.mean(
            (Regressor(random_state=0).fit(X[:2000], y[:2000]).predict(X[2000:]) - y[2000:]) ** 2
        )
        for Regressor in (DecorrelatedForestRegressor, RandomForestRegressor)
    )
    assert ours < 1.04 * theirs


def test_a_balanced_rare_class_has_its_held_out_auc(rng):
    X = rng.normal(size=(40_000, 12))
    y = rng.random(40_000) < 1 / (1 + np.exp(3.5 - 0.7 * X[:, 0] - 0.4 * X[:, 1]))
    model = DecorrelatedForestClassifier(
        class_weight="balanced", oob_score="roc_auc", random_state=0
    )
    held_out = roc_auc_score(y[8000:], model.fit(X[:8000], y[:8000]).predict_proba(X[8000:])[:, 1])
    assert model.oob_score_ == pytest.approx(held_out, abs=0.04)


def test_the_shrunk_values_are_not_stored(Forest):
    X, y = noisy_data(Forest)
    raw, shrunk = (
        len(
            pickle.dumps(
                Forest(max_features=1, shrinkage=s, oob_score=False, random_state=0).fit(X, y)
            )
        )
        for s in (0, 30)
    )
    assert shrunk < 1.02 * raw


def test_an_output_on_a_large_scale_does_not_choose_for_the_others(rng):
    X, y = linear_data(1000)
    Y = np.c_[y, 30 * rng.normal(size=1000)]
    model = DecorrelatedForestRegressor(max_features=3, random_state=0).fit(X, Y)
    assert model.shrinkage_ <= 100
    assert r2_score(y, model.oob_prediction_[:, 0]) > 0.6
