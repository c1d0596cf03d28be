"""Columns and labels in the forms in which libraries, files and people hand them over."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
    OOFTable,
    merge_forests,
)
from tests.helpers import linear_data

SIZES = ["XS", "S", "M", "L", "XL", "XXL"]


def forest(**settings):
    return DecorrelatedForestRegressor(10, random_state=0, **settings)


def sizes(values, order=SIZES):
    return pd.DataFrame({"size": pd.Categorical(values, order, ordered=True)})


def test_a_spelling_that_could_be_two_levels_is_unseen():
    frame = pd.DataFrame({"job": ["Nurse", "nurse", "Cook", None] * 20})
    model = forest().fit(frame, [1, 2, 3, 4] * 20)
    assert_allclose(model.predict(pd.DataFrame({"job": ["NURSE", "COOK", "nurse"]})), [4, 3, 2])


@pytest.mark.parametrize("categorical_features", ["from_dtype", None])
@pytest.mark.parametrize("n_spare", [0, 40])
def test_an_ordered_level_without_rows_goes_with_its_nearest(categorical_features, n_spare):
    order = [*SIZES, *(f"{n}XL" for n in range(n_spare))]
    frame, y = sizes(["S"] * 90 + ["M", "L", "XL"] * 20, order), [1] * 90 + [2, 3, 4] * 20
    model = forest(categorical_features=categorical_features).fit(frame, y)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict(sizes(SIZES)), [1, 1, 2, 3, 4, 4])
        assert_allclose(each.predict(pd.DataFrame({"size": ["xxl"]})), [4])


def test_merged_shards_keep_their_nearest_levels():
    parts = [
        forest().fit(sizes(own * 30), y * 30)
        for own, y in ((["S", "S", "L"], [1, 1, 3]), (["M", "XXL"], [2, 5]))
    ]
    assert_allclose(merge_forests(parts).predict(sizes(["XS", "XXL"])), [1.5, 4])


@pytest.mark.parametrize("frequency", ["M", "Q", "D"])
def test_a_period_is_a_time_also_after_csv(frequency):
    periods = pd.DataFrame({"when": pd.period_range("2020-01-01", periods=25, freq=frequency)})
    written = pd.read_csv(io.StringIO(periods.to_csv(index=False)))
    rows = np.arange(24).repeat(20)
    for trained in (periods, written):
        model = forest().fit(trained.iloc[rows], rows)
        for asked in (periods, written):
            assert_allclose(model.predict(asked[23:]), 23)


def through_parquet(frame):
    return pd.read_parquet(io.BytesIO(frame.to_parquet()), dtype_backend="pyarrow")


@pytest.mark.parametrize("is_ordered", [False, True])
def test_arrow_categories(is_ordered):
    frame = pd.DataFrame({"c": pd.Categorical([*"bca", None] * 20, [*"cba"], ordered=is_ordered)})
    model, y = forest(categorical_features=None), np.arange(80) % 4
    expected = model.fit(frame, y).encode(frame)
    assert_array_equal(model.fit(through_parquet(frame), y).encode(frame), expected)


@pytest.mark.parametrize(
    "columns",
    [
        {"^a$": [*"xy"] * 20, "*": [0.0] * 40},
        {"a": pl.Series([0, 1] * 20, dtype=pl.Int128), "b": [0] * 40},
        {"a": pl.Series([0, 2**70] * 20, dtype=pl.Int128), "b": [0] * 40},
    ],
)
def test_odd_polars_columns(columns):
    frame, y = pl.DataFrame(columns), [3, 7] * 20
    model = forest().fit(frame, y)
    assert_allclose(model.predict(frame), y)
    assert_allclose(model.predict(pl.DataFrame(dict(reversed(columns.items())))), y)


def test_a_lazy_frame_is_to_be_collected():
    frame = pl.DataFrame({"a": [1.0, 2.0]})
    model = forest().fit(frame, [1, 2])
    for attempt in (lambda X: model.fit(X, [1, 2]), model.predict):
        with pytest.raises(TypeError, match="Collect it first"):
            attempt(frame.lazy())


def test_a_date_in_another_format_is_told_the_one_expected():
    days = pd.date_range("2017-07-01", periods=10).repeat(5)
    model, typed = forest().fit(pd.DataFrame({"day": days}), days.day), days.strftime("%m/%d/%Y")
    for attempt in (lambda X: model.fit(X, days.day), model.predict):
        with pytest.raises(ValueError, match=r"'day'.*07/01/2017.*ISO 8601, as in 2017-07-04"):
            attempt(pd.DataFrame({"day": typed}))


@pytest.mark.parametrize("dtype", [object, float, "str", "category"])
def test_a_column_without_values_takes_any_later(dtype):
    X, y = linear_data()
    frame = pd.DataFrame({"x": X[:, 0], "note": pd.Series([np.nan] * 200).astype(dtype)})
    model = pickle.loads(pickle.dumps(forest().fit(frame, y)))
    assert_array_equal(model.predict(frame.assign(note="x")), model.predict(frame))


@pytest.mark.parametrize("dtype", [float, int, object])
def test_a_member_with_levels_takes_the_array_it_was_fitted_on(dtype, rng):
    X, y = rng.integers(0, 9, (200, 2)).astype(dtype), rng.normal(size=200)
    model = forest(categorical_features=[0]).fit(X, y)
    assert_allclose(np.mean([tree.predict(X) for tree in model], axis=0), model.predict(X))


@pytest.mark.parametrize(
    "model", [forest(engine="sklearn"), OOBBaggingRegressor(Ridge())], ids=repr
)
def test_listed_levels_are_never_silently_ordered_codes(model):
    X, y = linear_data()
    with pytest.raises(ValueError, match="categorical_features lists columns"):
        model.set_params(categorical_features=[0]).fit(X.round(), y)


def test_intervals_take_the_rows_that_predict_takes():
    X, y = linear_data(40_000)
    for row in range(3):  # one of them is not among the rows that calibrate
        spoilt = np.where(np.arange(40_000)[:, None] == row, 1e300, X)
        model = forest(max_depth=3).fit(spoilt, y)
        assert np.isfinite(model.predict_interval(spoilt[:5])).all()


def test_a_misnamed_column_among_many_is_found_in_linear_time():
    n_comparisons = 0

    class Name(str):
        __hash__ = str.__hash__

        def __str__(self):
            return self

        def __eq__(self, other):
            nonlocal n_comparisons
            n_comparisons += 1
            return str.__eq__(self, other)

    names = [f"c{i}" for i in range(500)]
    model = forest().fit(pd.DataFrame(np.eye(3, 500), columns=names), [1, 2, 3])
    columns = pd.Index([*map(Name, ["odd", *names[1:]])], dtype=object)
    with pytest.raises(ValueError, match="unseen at fit time:\n- odd"):
        model.predict(pd.DataFrame(np.eye(3, 500), columns=columns))
    assert 0 < n_comparisons < 20 * 500


@pytest.mark.parametrize(
    ("values", "dtype", "kind"),
    [
        ([False, True], "boolean", "b"),
        ([False, True], "bool[pyarrow]", "b"),
        ([False, True], "category", "b"),
        ([False, True], object, "b"),
        ([2**60, 2**60 + 1], "Int64", "i"),
    ],
)
def test_labels_come_back_as_given(values, dtype, kind):
    X, y = [[0], [1]] * 20, pd.Series(values * 20, dtype=dtype)
    for labels in (y, pd.DataFrame({"a": y, "b": y})):
        predicted = DecorrelatedForestClassifier(5, random_state=0).fit(X, labels).predict(X)
        assert predicted.dtype.kind == kind
        assert predicted.reshape(40, -1)[:, 0].tolist() == values * 20


def test_outputs_may_be_numbers_beside_text():
    X, Y = [[0], [1]] * 20, pd.DataFrame({"a": [5, 6] * 20, "b": ["x", "y"] * 20})
    model = DecorrelatedForestClassifier(5, random_state=0).fit(X, Y)
    assert model.predict(X[:2]).tolist() == [[5, "x"], [6, "y"]]


def test_nan_in_a_list_of_text_is_missing():
    X, labels = [[0], [1], [2]], ["a", np.nan, "b"]
    with pytest.raises(ValueError, match="y contains NaN"):
        DecorrelatedForestClassifier().fit(X, labels)
    with pytest.raises(ValueError, match="groups is missing"):
        forest().fit(X, [0, 1, 2], groups=labels)
    with pytest.raises(ValueError, match="y_true is missing"):
        OOFTable(labels, [*"aab"], [0, 0, 1])


def test_groups_that_differ_only_in_spelling_stay_apart_with_a_warning():
    (X, y), groups = linear_data(60), ["East", "east ", "West"] * 20
    with pytest.warns(UserWarning, match="'East', 'east ' differ only"):
        bags = forest().fit(X, y, groups=groups).estimators_samples_
    assert any((0 in bag) != (1 in bag) for bag in bags)
    with pytest.warns(UserWarning, match="'East', 'east ' differ only"):
        table = OOFTable(y, y, np.zeros(60), groups=groups)
    assert len(table.summarize(by="group").folds) == 3
