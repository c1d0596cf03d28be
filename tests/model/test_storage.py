import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import is_classifier
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor, oob_curve
from skforest_ext.model.storage import _checksum
from skforest_ext.trees.packed.codec import expand
from tests.helpers import data_for, linear_data, oob_response, response
from tests.stored.make import answers_of


def by_joblib(model, path, **options):
    joblib.dump(model, path)
    return joblib.load(path, **options)


WAYS = {
    "pickle": lambda model, path: pickle.loads(pickle.dumps(model)),
    "joblib": by_joblib,
    "mmap": lambda model, path: by_joblib(model, path, mmap_mode="r"),
    "skops": lambda model, path: skops.io.loads(skops.io.dumps(model), trusted=[type(model)]),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_round_trip_loses_nothing(Estimator, way, tmp_path, rng):
    X, y = data_for(Estimator, n=400)
    frame = pd.DataFrame(X, columns=list("abc")).assign(town=[f"t{i % 45}" for i in range(400)])
    y = np.array(["x", "y", "z"], object)[y] if is_classifier(Estimator()) else y
    for data in (frame, frame[list("abc")]):
        model = Estimator(n_estimators=12).fit(data, y, sample_weight=rng.random(400))
        loaded = WAYS[way](model, tmp_path / f"{data.shape[1]}.joblib")
        assert_array_equal(response(loaded, data), response(model, data))
        assert_array_equal(oob_response(loaded), oob_response(model))
        assert_array_equal(loaded.feature_importances_, model.feature_importances_)
        assert_equal(answers_of(loaded, data, y), answers_of(model, data, y))
    assert_array_equal(loaded.estimators_[3].tree_.value, model.estimators_[3].tree_.value)


@pytest.mark.parametrize("dtype", [">i4", ">f8", ">U1"])
@pytest.mark.parametrize("way", WAYS)
def test_labels_in_the_other_byte_order_are_stored(way, dtype, tmp_path):
    X, y = data_for(DecorrelatedForestClassifier)
    model = DecorrelatedForestClassifier(12).fit(X, y.astype(dtype))
    assert_array_equal(WAYS[way](model, tmp_path / "model").predict(X), model.predict(X))


def test_a_pickle_is_small_and_holds_no_scikit_learn_object():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    ours = pickle.dumps(DecorrelatedForestRegressor(40).fit(X, y))
    assert len(ours) * 15 < len(pickle.dumps(RandomForestRegressor(40, max_features=3).fit(X, y)))
    assert b"sklearn." not in ours


@pytest.fixture(scope="module")
def stored():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=300), rng.integers(0, 50, 300), rng.random(300)]
    return DecorrelatedForestRegressor(4, categorical_features=[1], random_state=0).fit(
        X, rng.normal(size=300)
    ).__getstate__(), X


def load(state):
    model = DecorrelatedForestRegressor.__new__(DecorrelatedForestRegressor)
    model.__setstate__(state)
    return model


def test_a_newer_format_asks_for_an_upgrade(stored):
    state = copy.deepcopy(stored[0])
    state["_model"]["format"] += 1
    with pytest.raises(ValueError, match="Upgrade skforest_ext"):
        load(state)


def resealed(state):
    state["_model"]["checksum"] = _checksum(state["_model"]["checked"])
    return state


def test_one_changed_bit_is_noticed(stored):
    state = copy.deepcopy(stored[0])
    state["_model"]["checked"]["bags"]["seeds"][0] ^= 1
    with pytest.raises(ValueError, match="damaged: Its checksum"):
        load(state)


def test_a_negative_scale_of_the_intervals_is_refused(stored):
    state = copy.deepcopy(stored[0])
    state["_model"]["checked"]["calibration"]["coefficients"] = np.full((3, 1), -1.0)
    with pytest.raises(ValueError, match="damaged: The intervals' scales"):
        load(resealed(state))


def test_shrinkage_by_a_negative_weight_is_refused():
    X, y = data_for(DecorrelatedForestClassifier)
    state = DecorrelatedForestClassifier(12, shrinkage=3.5).fit(X, y).__getstate__()
    trees = state["_model"]["checked"]["forest"]
    trees["leaf_weights"] = expand(trees["leaf_weights"]).astype(float)
    trees["leaf_weights"][0] = -0.25
    with pytest.raises(ValueError, match="damaged: The leaves' weights"):
        DecorrelatedForestClassifier().__setstate__(resealed(state))


def test_bags_of_more_rows_than_x_are_refused():
    X, y = linear_data()
    for oob_score in (True, False):
        state = DecorrelatedForestRegressor(4, oob_score=oob_score).fit(X, y).__getstate__()
        state["_model"]["checked"]["bags"]["row_units"] = np.zeros(10**6, np.int32)
        with pytest.raises(ValueError, match="do not fit"):
            oob_curve(load(resealed(state)), X, y)


def test_starts_whose_sum_overflows_are_refused(stored):
    state = copy.deepcopy(stored[0])
    forest = state["_model"]["checked"]["forest"]
    forest["starts"][0, -1], forest["shared_sizes"][0] = 2**63 - 2**40, 2**41
    with pytest.raises(ValueError, match="damaged"):
        load(resealed(state))


def test_format_1_halved_the_share_of_an_only_class():
    X = linear_data()[0]
    state = DecorrelatedForestClassifier(2).fit(X, np.zeros((200, 2), int)).__getstate__()
    state["_model"]["format"] = 1
    state["_model"]["checked"]["forest"]["own_values"] /= 2
    model = DecorrelatedForestClassifier.__new__(DecorrelatedForestClassifier)
    model.__setstate__(resealed(state))
    assert_array_equal(model.predict_proba(X), np.ones((2, 200, 1)))
