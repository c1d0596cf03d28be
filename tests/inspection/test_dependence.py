"""Partial dependence against the mean of `predict` with the columns replaced."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skforest_ext as sfx
from tests.helpers import all_values, kinds_of_model, linear_data, messy_frame


def assert_is_the_mean_prediction(model, X, features, **options):
    result = sfx.partial_dependence(model, X, features, **options)
    grids = result.grid if len(features) == 2 else [result.grid]
    expected = [
        all_values(model, X.assign(**dict(zip(features, point, strict=True)))).mean(axis=0)
        for point in itertools.product(*grids)
    ]
    assert result.average.shape[: len(grids)] == tuple(map(len, grids))
    assert_allclose(result.average.reshape(len(expected), -1), expected, atol=1e-11)
    return result


@pytest.mark.parametrize("kind", kinds_of_model())
def test_it_is_the_mean_prediction(kind):
    (X, y), (model, target) = messy_frame(), kinds_of_model()[kind]
    model.fit(X, target(y))
    for features in (["area"], ["town"], ["sold", "size"], ["town", "area"]):
        assert_is_the_mean_prediction(model, X[:100], features, grid_resolution=5)


def test_grids_are_in_the_users_terms_and_of_any_size():
    X, y = messy_frame()
    model = sfx.DecorrelatedForestRegressor(3).fit(X, y)
    assert len(assert_is_the_mean_prediction(model, X, ["area"], grid_resolution=130).grid) == 130
    assert assert_is_the_mean_prediction(model, X, ["town"]).grid[-1] is None
    sizes, times = sfx.partial_dependence(model, pl.from_pandas(X), [" Size", 3]).grid
    assert sizes.tolist() == ["S", "M", "L"]
    assert len(times) == 50
    assert np.isin(times, X["sold"]).all()
    assert_array_equal(sfx.partial_dependence(model, X, "rooms").to_frame()["rooms"], range(4))


def test_sparse_rows_are_as_dense_ones():
    X, y = linear_data()
    X[abs(X) < 0.5] = 0
    model = sfx.DecorrelatedForestRegressor(3).fit(X, y)
    dense, stored = (sfx.partial_dependence(model, own, [0, 2]) for own in (X, sparse.csr_array(X)))
    assert_array_equal(dense.average, stored.average)


@pytest.mark.parametrize(
    "last", [sfx.DecorrelatedForestRegressor(3), sfx.OOBBaggingRegressor(Ridge(), 3)]
)
def test_a_pipeline_is_explained_by_its_inputs_or_by_what_its_steps_give(last):
    X, y = messy_frame()
    steps = make_column_transformer((StandardScaler(), ["rooms"]), (OneHotEncoder(), ["size"]))
    model = make_pipeline(steps, last).fit(X, y)
    rooms, sizes = assert_is_the_mean_prediction(model, X, ["rooms", "size"]).grid
    assert (rooms.tolist(), sizes.tolist()) == ([0, 1, 2, 3], ["S", "M", "L"])
    inner = sfx.partial_dependence(model, X, "standardscaler__rooms")
    assert inner.grid[0] < 0
    assert_allclose(inner.average, sfx.partial_dependence(model, X, "rooms").average)


@pytest.mark.parametrize("features", ["price", 7, [], [0, 0], [0, 1, 2]])
def test_wrong_features_are_named(features):
    X, y = messy_frame()
    with pytest.raises(ValueError, match=r"one or two different columns.*'area', 'town'"):
        sfx.partial_dependence(sfx.DecorrelatedForestRegressor(2).fit(X, y), X, features)


def test_plots_are_in_the_users_units():
    X, y = messy_frame()
    X["wait"] = pd.to_timedelta(X["rooms"] * 5, "h")
    model = sfx.DecorrelatedForestRegressor(3).fit(X, y)
    ax = sfx.partial_dependence(model, X, ["wait", "size"]).plot()
    assert ax.get_xlabel() == "wait, in hours"
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["S", "M", "L"]
    ax = sfx.partial_dependence(model, X, "sold").plot()
    ax.figure.canvas.draw()
    assert "00:30" in [tick.get_text() for tick in ax.get_xticklabels()]
    pyplot.close("all")


def test_a_pipeline_may_tell_apart_what_a_forest_would_not(rng):
    X = pd.DataFrame({"code": rng.choice(["", " ", "1", "2"], 200)})
    model = make_pipeline(OneHotEncoder(), sfx.DecorrelatedForestRegressor(3)).fit(
        X, X["code"].str.len()
    )
    assert assert_is_the_mean_prediction(model, X, ["code"]).grid.tolist() == ["", " ", "1", "2"]
    texts = ["red fox", "red hen", "grey hen"] * 20
    model = make_pipeline(CountVectorizer(), sfx.DecorrelatedForestRegressor(3)).fit(
        texts, [1, 1, 0] * 20
    )
    assert sfx.partial_dependence(model, texts, "red").grid.tolist() == [0, 1]
