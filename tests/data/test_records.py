"""Records, and a few rows of a frame, give what the same rows do in a long frame."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import skforest_ext as sfx
from tests.helpers import messy_frame


@pytest.fixture(scope="module")
def fitted():
    X, y = messy_frame()
    X = X.assign(
        new=X["rooms"] > 1,
        floor=pd.Categorical(X["rooms"] * 10),
        seen=X["sold"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        wait=pd.to_timedelta(X["rooms"], "h"),
        doors=pd.array([None, *X["rooms"][1:]], "Int64"),
        nothing=None,
    )
    return sfx.DecorrelatedForestRegressor(5, random_state=0).fit(X, y), X, y


def test_a_few_rows_are_encoded_as_among_many(fitted):
    model, X, _ = fitted
    X = X.copy()
    X.loc[1:4, "town"], X.loc[2, "sold"], X["nothing"] = (
        [" TOWN 3", "", "Nowhere", None],
        pd.NaT,
        "x",
    )
    few, polars = X[:30], pl.from_pandas(X[:30])
    for form in (few, polars, few.to_dict("records"), tuple(polars.to_dicts()), few.iloc[:, ::-1]):
        assert_array_equal(model.encode(form), model.encode(X)[:30])


def test_values_as_json_or_a_database_gives_them(fitted):
    model, X, _ = fitted
    record = X.to_dict("records")[5] | {
        "area": 1.5,
        "sold": dt.datetime(2020, 1, 1, 0, 20),
        "floor": 20,
    }
    retyped = record | {
        "area": decimal.Decimal("1.5"),
        "sold": "2020-01-01T00:20:00",
        "floor": "20",
    }
    numpys = record | {"area": np.float32(1.5), "sold": np.datetime64("2020-01-01T00:20")}
    shouted = {key.upper(): value for key, value in reversed(record.items())}
    for other in (retyped, numpys, shouted):
        assert_array_equal(model.encode([other]), model.encode([record]))
    assert np.isnan(model.encode([dict.fromkeys(record)])).all()


@pytest.mark.parametrize("number", [0, 1])
def test_a_missing_key_is_named(fitted, number):
    model, X, _ = fitted
    records = X[:2].to_dict("records")
    del records[number]["town"]
    with pytest.raises(ValueError, match=f"Record {number} lacks the key 'town'"):
        model.predict(records)
    with pytest.raises(ValueError, match="now missing:\n- town"):
        model.predict([records[number]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"area": "big"}, "'area' held numbers"),
        ({"area": np.inf}, "infinity"),
        ({"town": 3}, "'town' held levels in training, but now holds numbers"),
        ({"id": 1}, "unseen.*\n- id"),
    ],
)
def test_a_wrong_value_or_key_is_named(fitted, change, message):
    model, X, _ = fitted
    with pytest.raises(ValueError, match=message):
        model.predict([X.to_dict("records")[0] | change])


def test_records_go_wherever_a_frame_does():
    X, y = messy_frame()
    X["size"] = X["size"].astype(str)
    records = X.to_dict("records")
    member = make_pipeline(make_column_transformer((OneHotEncoder(), ["size"])), Ridge())
    for model in (sfx.OOBBaggingRegressor(member, 9), sfx.DecorrelatedForestRegressor(9)):
        expected = model.set_params(random_state=0).fit(X, y).predict_interval(X)
        assert_array_equal(model.fit(records, y).predict_interval(records), expected)
        assert sfx.oob_curve(model, records, y).scores[-1] == model.oob_score_
        assert len(sfx.partial_dependence(model, records, "size").grid) == 3
    assert_array_equal(sfx.shap_values(model, records).values, sfx.shap_values(model, X).values)
    tables = [sfx.cross_validate_oof(model, own, y, cv=2).to_frame() for own in (X, records)]
    assert tables[0].equals(tables[1])


def test_a_bare_dict_and_keys_that_are_not_text_are_refused(fitted):
    with pytest.raises(TypeError, match="Put one record in a list"):
        fitted[0].predict({"area": 1})
    with pytest.raises(TypeError, match="must be text, but one is 2"):
        sfx.DecorrelatedForestRegressor().fit([{2: 0, 1: 1}] * 2, [0, 1])


def test_a_frame_that_a_step_has_made_an_array_keeps_its_levels():
    X, y = messy_frame()
    X, forest = (
        X[["area", "town"]].fillna({"area": 0, "town": "none"}),
        sfx.DecorrelatedForestRegressor(5, random_state=0),
    )
    expected = forest.fit(X, y).predict(X)
    assert_array_equal(
        make_pipeline(SimpleImputer(strategy="most_frequent"), forest).fit(X, y).predict(X),
        expected,
    )
