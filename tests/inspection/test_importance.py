"""Permutation importance, against closed forms and under the null."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression, Ridge

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
    oob_importance,
)
from tests.helpers import linear_data


def rare_risk(n, rng):
    X = np.c_[rng.random(n) < 0.15, rng.normal(size=(n, 4))]
    return X, rng.random(n) < np.where(X[:, 0], 0.3, 0.02)


def test_importance_and_its_standard_error_for_a_known_model(rng):
    """A fresh shuffle for each member puts the feature at its mean, so a row loses (2 x)**2."""
    X, weights = rng.normal(size=(400, 2)), rng.uniform(1, 2, 400)
    model = OOBBaggingRegressor(LinearRegression(), 600, random_state=0).fit(
        X, 2 * X[:, 0], weights
    )
    found, shares = oob_importance(model, X, 2 * X[:, 0], random_state=0), weights / weights.sum()
    losses = 4 * (X[:, 0] - shares @ X[:, 0]) ** 2
    assert_allclose(found.importances_mean, [shares @ losses, 0], rtol=0.03, atol=1e-9)
    assert found.standard_error[0] == pytest.approx(
        np.linalg.norm(shares * (losses - shares @ losses)), rel=0.06
    )


@pytest.mark.parametrize("scoring", ["neg_mean_squared_error", lambda y, p: np.mean((y - p) ** 2)])
def test_a_scorer_agrees_with_the_default_whichever_way_it_points(scoring):
    X, y = linear_data(1000)
    model = DecorrelatedForestRegressor(40, random_state=0).fit(X, y)
    default, scored = (
        oob_importance(model, X, y, 2, random_state=0, scoring=s) for s in (None, scoring)
    )
    assert default.importances.shape == (3, 2)
    assert_allclose(scored.importances, default.importances)
    assert_allclose(scored.standard_error, default.standard_error, rtol=0.45)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_risk_factor_for_a_rare_class_comes_first(scoring, rng):
    X, y = rare_risk(4000, rng)
    model = DecorrelatedForestClassifier(random_state=0).fit(X, y)
    found = oob_importance(
        model, X, y, scoring=scoring, feature_names=["smokes", *"abcd"], random_state=0
    )
    assert found["smokes"] > 5 * max(found.standard_error[0], *abs(found.importances_mean[1:]))
    assert found.p_values[0] < 1e-4


def test_two_columns_that_stand_in_for_each_other_are_on_top_by_auc(rng):
    X = rng.normal(size=(6000, 12))
    X[:, 1] = X[:, 0].round(1)
    y = rng.random(6000) < 1 / (1 + np.exp(3.3 - 0.9 * X[:, 0]))
    model = DecorrelatedForestClassifier(random_state=0).fit(X, y)
    found = oob_importance(model, X, y, scoring="roc_auc", random_state=0)
    assert set(np.argsort(found.importances_mean)[-2:]) == {0, 1}


@pytest.mark.parametrize("case", ["independent", "correlated", "grouped"])
@pytest.mark.parametrize("Forest", [DecorrelatedForestRegressor, DecorrelatedForestClassifier])
def test_under_the_null_few_p_values_are_small(case, Forest, rng):
    groups, p_values = np.arange(300) // (10 if case == "grouped" else 1), []
    for seed in range(25):
        shared = rng.normal(size=(300, 5))[groups]
        X = shared[:, [1] * 4 if case == "correlated" else slice(1, None)] + 0.3 * rng.normal(
            size=(300, 4)
        )
        y = shared[:, 0] > 0 if is_classifier(Forest()) else shared[:, 0]
        model = Forest(50, random_state=seed).fit(X, y, groups=groups)
        p_values.append(oob_importance(model, X, y, random_state=0).p_values)
    assert np.mean(np.less(p_values, 0.05)) <= 0.1


def test_p_values_by_auc_allow_for_rows_that_predict_each_other(rng):
    groups, p_values = np.arange(200) // 5, []
    for seed in range(30):
        X = rng.normal(size=(40, 4))[groups] + 0.3 * rng.normal(size=(200, 4))
        y = rng.permutation(40)[groups] % 2
        model = DecorrelatedForestClassifier(50, random_state=seed).fit(X, y, groups=groups)
        p_values.append(oob_importance(model, X, y, scoring="roc_auc", random_state=0).p_values)
    assert np.mean(np.less(p_values, 0.05)) <= 0.06


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_table_of_counts_has_the_importances_of_its_rows(scoring, rng):
    X, y = rare_risk(4000, rng)
    X = np.c_[X[:, 0], X[:, 1] > 0]
    cells, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    counted, written = (
        oob_importance(
            DecorrelatedForestClassifier(random_state=0).fit(*data),
            *data[:2],
            random_state=0,
            scoring=scoring,
        )
        for data in ((cells[:, :2], cells[:, 2], counts), (X, y))
    )
    assert counted["x0"] == pytest.approx(written["x0"], rel=0.3)
    assert counted.standard_error[0] == pytest.approx(written.standard_error[0], rel=0.5)


def test_groups_of_features_and_bad_names():
    X, y = linear_data()
    model = DecorrelatedForestRegressor(20, random_state=0).fit(X, y)
    found = oob_importance(model, X, y, feature_groups=[["a", 1], "c"], feature_names=[*"abc"])
    assert found["a + b"] > 3 > 0.1 > found["c"]
    assert oob_importance(model, X, y, scoring=True).metric == "r2"
    with pytest.raises(ValueError, match="at least one group"):
        oob_importance(model, X, y, feature_groups=[])
    with pytest.raises(ValueError, match="3 different names"):
        oob_importance(model, X, y, feature_names=[*"aab"])


def test_noise_is_unimportant_however_many_values_it_has(rng):
    frame = pd.DataFrame(
        {
            "signal": rng.integers(0, 2, 8000),
            "coin": rng.integers(0, 2, 8000),
            "noise": rng.normal(size=8000),
        }
    )
    frame["levels"] = pd.Categorical(rng.integers(0, 200, 8000))
    y = frame["signal"] ^ (rng.random(8000) < 0.25)
    model = DecorrelatedForestClassifier(random_state=0).fit(frame, y)
    found = oob_importance(model, frame, y, random_state=0)
    assert model.feature_importances_[2:].sum() > 0.6
    assert found.feature_names == list(frame.columns)
    assert found["signal"] > 0.05
    assert_allclose(found.importances_mean[1:], 0, atol=0.01)


@pytest.mark.parametrize(
    ("member", "container"),
    [(None, sparse.csr_array), (Ridge(), pd.DataFrame), (Ridge(), np.asarray)],
)
def test_importance_on_any_input_and_any_number_of_jobs(member, container):
    X, y = linear_data()
    model = OOBBaggingRegressor(member, 20, random_state=0).fit(container(X), y)
    one, two = (
        oob_importance(model.set_params(n_jobs=n), container(X), y, random_state=0).importances_mean
        for n in (1, 2)
    )
    assert_array_equal(one, two)
    assert_allclose(one, [4.5 * X[:, 0].var(), 0, 0], rtol=0.15, atol=0.1)


def test_importance_selects_features():
    X, y = linear_data()
    selector = SelectFromModel(
        DecorrelatedForestRegressor(20),
        importance_getter=lambda m: oob_importance(m, X, y).importances_mean,
    )
    assert selector.fit(X, y).get_support().tolist() == [True, False, False]


def test_importance_with_several_outputs():
    X, y = linear_data()
    y = np.c_[y, 2 * X[:, 1]]
    model = DecorrelatedForestRegressor(20, max_features=None, random_state=0).fit(X, y)
    assert_allclose(
        oob_importance(model, X, y, random_state=0).importances_mean, [2.2, 2.2, 0], atol=0.7
    )
