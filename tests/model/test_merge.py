import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor, merge_forests
from tests.helpers import data_for, linear_data, member_responses, response


def test_assigning_members_repacks_the_model(Estimator):
    X, y = data_for(Estimator)
    model, other = (
        Estimator(n_estimators=6).fit(X, y),
        Estimator(n_estimators=2).fit(X[:90], y[:90]),
    )
    own, theirs = member_responses(model, X), member_responses(other, X)
    model.estimators_ = model.estimators_[1:4]
    assert_allclose(response(model, X), own[1:4].mean(axis=0), atol=1e-12)
    model.estimators_ += other.estimators_
    assert_allclose(response(model, X), np.r_[own[1:4], theirs].mean(axis=0), atol=1e-12)
    model.estimators_ = [model.estimators_[0], model.estimators_[-1]]
    assert_allclose(response(model, X), (own[1] + theirs[-1]) / 2, atol=1e-12)
    with pytest.raises(AttributeError, match="assigned"):
        model.oob_score_  # noqa: B018


def test_members_that_do_not_fit_are_refused():
    X, y = linear_data()
    model = DecorrelatedForestRegressor(2).fit(X, y)
    wider = DecorrelatedForestRegressor(2).fit(np.c_[X, X], y).estimators_
    damaged = model.estimators_[0]
    damaged.tree_.children_left[0] = 10**6
    for members, message in (
        ([], "at least one"),
        (list(wider), "differs"),
        ([damaged], "damaged"),
        (["tree"], "not str"),
    ):
        with pytest.raises(ValueError, match=message):
            model.estimators_ = members
    with pytest.raises(ValueError, match="same features"):
        model.estimators_ += wider
    assert model.oob_coverage_ > 0


def test_merging_aligns_classes_and_levels(rng):
    frame = pd.DataFrame(
        {"town": [f"town {i}" for i in rng.integers(0, 60, 900)], "x": rng.normal(size=900)}
    )
    number = frame["town"].str[5:].astype(int).to_numpy()
    y = np.array(["a", "b", "c"])[number % 2 + (number >= 30)]
    parts = [
        DecorrelatedForestClassifier(n).fit(frame[rows], y[rows])
        for n, rows in ((3, number >= 30), (6, number < 30))
    ]
    merged = merge_forests(parts)
    expected = np.zeros((900, 3))
    expected[:, 1:] += parts[0].predict_proba(frame) / 3
    expected[:, :2] += parts[1].predict_proba(frame) * 2 / 3
    assert merged.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(merged.predict_proba(frame), expected)
    assert parts[0].oob_coverage_ > 0


def test_merging_float32_and_float64_models():
    X, y = linear_data()
    parts = [
        DecorrelatedForestRegressor(3).fit(data, y) for data in (X, X + np.array([0, 1.7e9, 0]))
    ]
    merged = pickle.loads(pickle.dumps(merge_forests(parts)))
    X_new = linear_data(seed=1)[0]
    assert_allclose(merged.predict(X_new), np.mean([part.predict(X_new) for part in parts], axis=0))


def test_unlike_models_are_not_merged():
    X, y = linear_data()
    plain = DecorrelatedForestRegressor(2).fit(X, y)
    for other, message in (
        (DecorrelatedForestClassifier(2).fit(X, y > 0), "all classify or all regress"),
        (DecorrelatedForestRegressor(2, trend="linear").fit(X, y), "trend"),
        (DecorrelatedForestRegressor(2, categorical_features=[1]).fit(X.round(), y), "Column 1"),
        (DecorrelatedForestRegressor(), "not fitted"),
    ):
        with pytest.raises(ValueError, match=message):
            merge_forests([plain, other])


def test_trees_too_large_for_narrow_links(rng):
    """Past 2**16 features, a link has room for only 8,191 nodes."""
    from scipy import sparse

    X = sparse.hstack([sparse.csr_array((9000, 70_000)), rng.random((9000, 1))], "csr")
    y = rng.normal(size=9000)
    parts = [
        DecorrelatedForestRegressor(1, max_features=None, bootstrap=False).fit(X[:n], y[:n])
        for n in (9000, 50)
    ]
    merged = pickle.loads(pickle.dumps(merge_forests(parts)))
    assert [model._model.members.fitted.layout.n_words for model in (*parts, merged)] == [3, 2, 3]
    assert_allclose(merged.predict(X[:50]), y[:50])


@pytest.mark.parametrize("dtype", [object, float, "category"])
def test_a_shard_may_have_no_value_in_a_text_column(dtype, rng):
    X, y = linear_data()
    frame = pd.DataFrame({"x": X[:, 0], "town": rng.choice(["Ely", "Rye"], 200)})
    empty = frame.assign(town=pd.Series([None] * 200).astype(dtype))
    y = y + 5 * (frame["town"] == "Rye")
    parts = [DecorrelatedForestRegressor(3).fit(shard, y) for shard in (empty, frame)]
    expected = (parts[0].predict(empty) + parts[1].predict(frame)) / 2
    merged = pickle.loads(pickle.dumps(merge_forests(parts)))
    assert_allclose(merged.predict(frame), expected)


def test_assigned_trees_must_read_the_columns_alike():
    X, y = linear_data()
    frame = pd.DataFrame(X, columns=[*"abc"])
    with pytest.raises(ValueError, match="has the features"):
        DecorrelatedForestRegressor(2).fit(frame, y).estimators_ = [
            DecisionTreeRegressor().fit(frame[[*"cba"]], y)
        ]
    model = DecorrelatedForestRegressor(2, categorical_features=[0]).fit(X.round(), y)
    with pytest.raises(ValueError, match="other categorical levels"):
        model.estimators_ = [DecisionTreeRegressor().fit(X.round(), y)]


def test_an_ensemble_is_a_sequence_of_its_members():
    model = DecorrelatedForestRegressor(3)
    assert model
    model.fit(*linear_data())
    assert len(model) == 3
    assert [tree.random_state for tree in model] == [model[i].random_state for i in range(3)]


@pytest.mark.parametrize("retype", [str, np.float32])
def test_a_level_is_the_same_in_another_type(retype):
    values, y = [0.1, 2, 10] * 20, [0, 10, 20] * 20
    frames = [pd.DataFrame({"c": pd.Categorical(c)}) for c in (values, [*map(retype, values)])]
    merged = merge_forests([DecorrelatedForestRegressor(5).fit(frame, y) for frame in frames])
    for frame in frames:
        assert_allclose(merged.predict(frame), y)


def test_float32_trees_decide_as_before_beside_float64_ones(rng):
    X, y = np.c_[rng.integers(0, 50, 300) / 5, np.zeros(300)], rng.normal(size=300)
    parts = [DecorrelatedForestRegressor(5).fit(X + shift, y) for shift in (0, [1.7e9, 0])]
    new = np.c_[np.arange(100) / 10, np.zeros(100)]
    assert_allclose(2 * merge_forests(parts).predict(new), sum(p.predict(new) for p in parts))
