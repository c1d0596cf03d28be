"""DataFrames as they come."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
)


@pytest.fixture(scope="module")
def mixed():
    rng, n = np.random.default_rng(0), 600
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "town": pd.Categorical(rng.choice(["Ely", "Rye", "Wem", "Diss"], n)),
            "kind": rng.choice(["flat", "house", None], n),
            "new": pd.array(rng.choice([True, False, None], n), "boolean"),
            "rooms": pd.array(rng.choice([1, 2, 3, None], n), "Int64"),
            "sold": pd.Timestamp("2020-01-01", tz="UTC")
            + pd.to_timedelta(rng.integers(0, 500, n), "h"),
        }
    )
    y = (
        frame["size"]
        + 2 * frame["town"].isin(["Ely", "Wem"])
        + frame["kind"].isna()
        + frame["rooms"].fillna(0)
    )
    return frame, (y + frame["new"].fillna(False) + frame["sold"].dt.day / 8).to_numpy(float)


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


RETYPED = {
    "polars": pl.from_pandas,
    "arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "csv": through_csv,
    "other codes": lambda frame: frame.assign(
        town=frame["town"].cat.set_categories(["Wem", "X", "Rye", "Ely", "Diss"])
    ),
    "other unit and zone": lambda frame: frame.assign(
        sold=frame["sold"].dt.as_unit("s").dt.tz_convert("Asia/Tokyo")
    ),
}
RESPELT = {
    "column order": lambda frame: frame[frame.columns[::-1]],
    "header case": lambda frame: frame.rename(columns=str.upper),
    "level case": lambda frame: frame.assign(town=frame["town"].astype(str).str.lower() + " "),
}


@pytest.mark.parametrize("variant", RETYPED | RESPELT)
def test_the_same_data_in_another_form_gives_the_same_result(mixed, variant, engine):
    frame, y = mixed
    model, changed = (
        OOBBaggingRegressor(n_estimators=15, engine=engine, random_state=0),
        (RETYPED | RESPELT)[variant](frame),
    )
    expected = model.fit(frame, y).predict(frame)
    assert model.oob_score_ > 0.7
    assert_array_equal(model.predict(changed), expected)
    assert_array_equal(model.predict(changed[:1]), expected[:1])
    if variant in RETYPED:
        assert_array_equal(model.fit(changed, y).predict(frame), expected)


def test_an_unseen_level_is_missing(mixed, engine):
    frame, y = mixed
    model = OOBBaggingRegressor(n_estimators=5, engine=engine).fit(frame, y)
    assert_array_equal(
        model.predict(frame.assign(kind="boat")), model.predict(frame.assign(kind=np.nan))
    )


@pytest.mark.parametrize("n_levels", [8, 32, 900])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_subset_splits_part_scattered_levels_at_once(n_levels, n_classes, rng):
    levels = rng.permutation(np.arange(5 * n_levels) % n_levels)
    frame, y = (
        pd.DataFrame({"level": pd.Categorical(levels)}),
        rng.permutation(np.arange(n_levels) % (n_classes or 2))[levels],
    )
    Forest = DecorrelatedForestClassifier if n_classes else DecorrelatedForestRegressor
    model = Forest(1, bootstrap=False).fit(frame, y, groups=np.arange(len(y)))
    assert_array_equal(model.predict(frame), y)
    assert len(np.unique(model.apply(frame))) == (n_classes or 2)


def test_training_rows_walk_to_the_leaves_they_were_grown_into(rng):
    levels = np.where(rng.random((3000, 2)) < 0.3, np.nan, rng.integers(0, 300, (3000, 2)))
    X, y = np.c_[levels, rng.normal(size=3000)], rng.normal(size=3000)
    assert_allclose(
        DecorrelatedForestRegressor(3, bootstrap=False, categorical_features=[0, 1])
        .fit(X, y)
        .predict(X),
        y,
    )


def test_random_levels_do_not_raise_the_oob_score(rng):
    frame = pd.DataFrame(
        {"x": rng.normal(size=2000), "noise": pd.Categorical(rng.integers(0, 200, 2000))}
    )
    y = frame["x"] + rng.normal(size=2000)
    model = DecorrelatedForestRegressor(min_samples_leaf=20, max_features=None, random_state=0)
    assert model.fit(frame, y).oob_score_ <= model.fit(frame[["x"]], y).oob_score_
    assert model.fit(frame[["noise"]], y).oob_score_ < 0


def test_ordered_codes_follow_an_ordered_category():
    sizes = pd.Categorical(["S", "L", "M"], ["XS", "S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "text": ["S", "L", "M"]})
    model = DecorrelatedForestRegressor(2, categorical_features=None).fit(frame, [1, 3, 2])
    assert_array_equal(model.encode(frame), [[1, 2], [3, 0], [2, 1]])
    assert model.estimators_[0].n_features_in_ == 2


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"user {i}" for i in range(100)], "id or free text"),
        ([f"{i % 7}.5" for i in range(100)], "numbers as text"),
        ([f"{i % 7},5" for i in range(99)] + ["n/a"], "numbers as text"),
    ],
)
def test_suspect_text_is_named(values, message):
    frame, y = pd.DataFrame({"odd": values}), np.arange(100.0)
    with pytest.raises(ValueError, match=f"'odd'.*{message}"):
        DecorrelatedForestRegressor(2).fit(frame, y)
    assert (
        DecorrelatedForestRegressor(2, categorical_features=["odd"]).fit(frame, y).n_features_in_
        == 1
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.drop(columns="town"), "now missing:\n- town"),
        (lambda frame: frame.assign(extra=1), "unseen at fit time:\n- extra"),
        (lambda frame: frame.assign(size="1,5"), "'size' held numbers"),
        (
            lambda frame: frame.assign(sold=frame["sold"].dt.tz_localize(None)),
            "'sold' held instants",
        ),
        (lambda frame: frame.assign(sold=5), "'sold' held instants"),
    ],
)
def test_wrong_columns_are_named(mixed, spoil, message):
    with pytest.raises(ValueError, match=message):
        DecorrelatedForestRegressor(2).fit(*mixed).predict(spoil(mixed[0]))


def test_levels_of_numbers_and_words_are_no_scikit_learn_tree():
    frame = pd.DataFrame({"size": pd.Series([1, "S", 2, "M"] * 50, dtype=object)})
    model = DecorrelatedForestRegressor(20).fit(frame, np.arange(200) % 4)
    for attempt in (lambda: model.estimators_[0], lambda: model.to_sklearn(subset_splits=True)):
        with pytest.raises(ValueError, match=r"'size'.*mix numbers and words"):
            attempt()


@pytest.mark.parametrize("n_levels", [40, 300])
def test_subset_splits_as_scikit_learn_trees(n_levels, rng):
    frame = pd.DataFrame(
        {"x": rng.normal(size=1500), "level": [f"L{i % n_levels}" for i in range(1500)]}
    )
    model = DecorrelatedForestRegressor(4, max_features=None).fit(
        frame, rng.normal(size=n_levels)[np.arange(1500) % n_levels] + frame["x"]
    )
    assert model.feature_importances_[1] > 0.2
    with pytest.raises(ValueError, match=r"'level' has subset splits, which SHAP.*=None"):
        model.to_sklearn()
    if n_levels > 255:
        for attempt in (lambda: model.estimators_[0], lambda: model.to_sklearn(subset_splits=True)):
            with pytest.raises(ValueError, match=r"'level'.*categorical_features=None"):
                attempt()
        return
    new = frame.assign(level=np.roll(frame["level"].replace("L3", "unseen"), 1))
    assert_allclose(
        model.to_sklearn(subset_splits=True).predict(new), model.predict(new), atol=1e-12
    )
    assert_allclose(
        np.mean([tree.predict(new.to_numpy()) for tree in model.estimators_], axis=0),
        model.predict(new),
        atol=1e-12,
    )
    assert_allclose(
        DecorrelatedForestRegressor.from_sklearn(model.to_sklearn(subset_splits=True)).predict(new),
        model.predict(new),
        atol=1e-12,
    )


def test_input_past_the_limits_is_refused():
    rows = np.arange(70_000)
    with pytest.raises(ValueError, match="70,000 levels; the limit is 65,535"):
        DecorrelatedForestRegressor(categorical_features=[0]).fit(rows[:, None], rows)
    with pytest.raises(ValueError, match="70,000 classes; the limit is 10,000"):
        DecorrelatedForestClassifier().fit(rows[:, None], rows)
    for shape, what in (((300_000_000, 1), "rows"), ((2, 20_000_000), "features")):
        with pytest.raises(ValueError, match=f"{what}; the limit is"):
            DecorrelatedForestRegressor().fit(np.broadcast_to(0.0, shape), [0, 1])


@pytest.mark.parametrize(
    ("values", "other_type"),
    [
        (pd.date_range("2020-01-01", periods=3), "datetime64[s]"),
        (pd.date_range("2020-01-01", periods=3, tz="Asia/Tokyo"), "datetime64[ms, UTC]"),
        (pd.to_timedelta([1, 2, 3], "D"), "timedelta64[s]"),
        ([0.1, 0.2, 0.3], "float32"),
        ([10**18 + 1, 10**18 + 2, 10**18 + 3], "Int64"),
    ],
)
def test_levels_that_are_not_text_match_in_any_type(values, other_type):
    plain, y = pd.DataFrame({"c": pd.Series(values).repeat(20)}), np.repeat([5.0, 1, 9], 20)
    frames = plain, plain.astype("category"), plain.astype(other_type)
    for trained in frames:
        model = DecorrelatedForestRegressor(5, categorical_features=["c"]).fit(trained, y)
        for frame in frames:
            assert_allclose(model.predict(frame), y)


@pytest.mark.parametrize("retype", [int, str])
def test_a_long_id_is_not_taken_for_its_neighbour(retype):
    def frame(ids):
        return pd.DataFrame({"c": pd.Categorical([*map(retype, ids)])})

    model = DecorrelatedForestRegressor(2).fit(frame([10**18, 5]), [0, 1])
    assert np.isnan(model.encode(frame([10**18, 10**18 + 1]))).ravel().tolist() == [False, True]
    with pytest.raises(ValueError, match="too large to be exact"):
        model.predict(pd.DataFrame({"c": [1e18]}))
