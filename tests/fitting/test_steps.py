"""warm_start, the settings that tune themselves, progress and interruption."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.callback import ProgressBar
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
)
from tests.helpers import AfterThree, data_for, linear_data, oob_response, response


def test_warm_start_equals_a_single_fit(Estimator, engine, rng):
    (X, y), weights = data_for(Estimator), rng.random(200)
    whole = Estimator(n_estimators=12, max_features=2, engine=engine, random_state=0).fit(
        X, y, weights
    )
    grown = Estimator(
        n_estimators=5,
        max_features=2,
        engine=engine,
        random_state=0,
        warm_start=True,
        oob_score=False,
    )
    grown.fit(X, y, weights).set_params(n_estimators=12, oob_score=True).fit(X, y, weights)
    assert_array_equal(response(grown, X), response(whole, X))
    assert_array_equal(oob_response(grown), oob_response(whole))
    with pytest.warns(UserWarning, match="does not fit new trees"):
        assert grown.fit(X, y, weights).oob_score_ == whole.oob_score_
    with pytest.raises(ValueError, match="must be larger or equal"):
        grown.set_params(n_estimators=3).fit(X, y, weights)


@pytest.mark.parametrize("settings", [{"trend": "linear"}, {"estimator": KNeighborsRegressor()}])
def test_warm_start_of_trends_and_other_members(settings):
    X, y = linear_data()
    whole = OOBBaggingRegressor(n_estimators=8, random_state=0, **settings).fit(X, y)
    grown = OOBBaggingRegressor(n_estimators=3, random_state=0, warm_start=True, **settings).fit(
        X, y
    )
    assert_array_equal(
        grown.set_params(n_estimators=8).fit(X, y).oob_prediction_, whole.oob_prediction_
    )


def test_warm_start_on_other_rows_keeps_the_members_and_has_no_oob_figures(Estimator):
    X, y = data_for(Estimator)
    model = Estimator(n_estimators=4, warm_start=True).fit(X[:150], y[:150])
    before = response(model.estimators_[0], X)
    model.set_params(n_estimators=9).fit(X[50:], y[50:])
    assert model.n_estimators_ == 9
    assert_allclose(response(model.estimators_[0], X), before)
    with pytest.raises(AttributeError, match="warm_start"):
        model.oob_score_  # noqa: B018


def test_auto_stops_when_the_error_has_settled(Estimator):
    X, y = data_for(Estimator, n=3000)
    one, two = (Estimator(n_estimators="auto", n_jobs=n, random_state=0).fit(X, y) for n in (1, 2))
    assert 50 <= one.n_estimators_ == two.n_estimators_ < 600
    assert_array_equal(
        oob_response(one),
        oob_response(Estimator(n_estimators=one.n_estimators_, random_state=0).fit(X, y)),
    )
    assert one.oob_score_ == pytest.approx(
        Estimator(n_estimators=600, random_state=0).fit(X, y).oob_score_, abs=0.005
    )


def test_auto_grows_more_of_members_that_vary_more():
    X, y = linear_data(500)
    deep, shallow = (
        DecorrelatedForestRegressor("auto", max_features=m, max_depth=d, random_state=0).fit(X, y)
        for m, d in ((1, None), (3, 1))
    )
    assert deep.n_estimators_ > 2 * shallow.n_estimators_


def test_max_features_is_chosen_by_oob_error(engine, rng):
    X = rng.normal(size=(300, 12))
    model = DecorrelatedForestRegressor(20, max_features="oob", engine=engine, random_state=0)
    assert model.fit(X, X[:, 0]).max_features_ >= 9
    fixed = DecorrelatedForestRegressor(
        20, max_features=model.max_features_, engine=engine, random_state=0
    )
    assert_array_equal(model.predict(X), fixed.fit(X, X[:, 0]).predict(X))
    # Noisy readings of one quantity: the less alike the trees, the better.
    signal = rng.normal(size=(1500, 1))
    readings = signal + 0.3 * rng.normal(size=(1500, 12))
    model.set_params(shrinkage=0).fit(readings, signal[:, 0] + 2 * rng.normal(size=1500))
    assert model.max_features_ < 12


def test_without_oob_rows_all_features_are_tried_and_auto_is_refused():
    assert DecorrelatedForestRegressor(2, bootstrap=False).fit(*linear_data()).max_features_ == 3
    with pytest.raises(ValueError, match="needs out-of-bag rows"):
        DecorrelatedForestRegressor("auto", bootstrap=False).fit(*linear_data())


def test_verbose_draws_a_bar(capsys):
    DecorrelatedForestRegressor(7, verbose=1).fit(*linear_data())
    assert re.search(r"Regressor: 100%.* 7/7 ", capsys.readouterr().err)


@pytest.mark.parametrize("n_estimators", [7, "auto"])
def test_scikit_learns_progress_bar(n_estimators, capsys):
    DecorrelatedForestRegressor(n_estimators).set_callbacks(ProgressBar()).fit(*linear_data())
    assert "100%" in capsys.readouterr().out


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_the_fit_and_keeps_the_earlier_model(n_jobs):
    def interrupt():
        raise KeyboardInterrupt

    X, y = linear_data(5000)
    model = DecorrelatedForestRegressor(5, n_jobs=n_jobs).fit(X, y)
    before = model.predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=100_000).set_callbacks(AfterThree(interrupt)).fit(X, -y)
    assert_array_equal(model.predict(X), before)


def test_a_callback_can_stop_the_fit_early():
    model = (
        DecorrelatedForestRegressor().set_callbacks(AfterThree(lambda: True)).fit(*linear_data())
    )
    assert model.n_estimators_ == 3
    assert np.max(model.oob_counts_) == 3


def test_warm_start_takes_an_array_after_a_frame():
    X, y = linear_data()
    model = DecorrelatedForestRegressor(5, warm_start=True, random_state=0)
    model.fit(pd.DataFrame(X, columns=[*"abc"]), y)
    with pytest.warns(UserWarning, match="feature names"):
        model.set_params(n_estimators=9).fit(X, y)
    assert model.oob_score_ == DecorrelatedForestRegressor(9, random_state=0).fit(X, y).oob_score_


def test_each_member_has_the_parameters_it_was_grown_with():
    X, y = linear_data()
    model = DecorrelatedForestRegressor(2, max_depth=1, warm_start=True).fit(X, y)
    model.set_params(n_estimators=3, max_depth=9).fit(X, y)
    model.set_params(n_estimators=4, max_depth=4).fit(X[1:], y[1:])
    model = pickle.loads(pickle.dumps(model))
    assert [tree.max_depth for tree in model] == [1, 1, 9, 4]
    model.estimators_ = model.estimators_[1:3]
    assert [tree.max_depth for tree in model] == [1, 9]
    model.estimators_ = [model[1], model[0]]
    assert [tree.max_depth for tree in model] == [9, 1]


def test_a_member_has_the_constraints_of_its_own_columns():
    signs = np.array([1, -1, 0])
    model = OOBBaggingRegressor(DecisionTreeRegressor(monotonic_cst=signs), 6, max_features=2)
    for tree, features in zip(model.fit(*linear_data()), model.estimators_features_, strict=True):
        assert_array_equal(tree.monotonic_cst, signs[features])


def test_constraints_of_the_type_that_scikit_learn_flips_in_place(engine, rng):
    (X, y), signs = linear_data(), np.array([1, 0, 0], np.int8)
    model = DecorrelatedForestClassifier(
        10, monotonic_cst=signs, max_features=None, engine=engine, random_state=0
    )
    model.fit(X, y + rng.normal(size=200) > 0)
    line = np.c_[np.linspace(-3, 3, 50), np.zeros((50, 2))]
    for tree in model:
        shares = tree.predict_proba(line)[:, 1]
        assert np.diff(shares).min() >= 0 < shares[-1] - shares[0]
        assert_array_equal(tree.monotonic_cst, [1, 0, 0])
    assert signs[0] == 1
