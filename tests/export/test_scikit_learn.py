import numpy as np
import pandas as pd
import pytest
import shap
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
)
from tests.helpers import data_for, linear_data, response


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_shap_and_treelite_agree_with_the_model_on_levels_and_missing_values(Estimator, rng):
    X, y = data_for(Estimator)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.2, np.nan, X)).add_prefix("x")
    frame["town"] = np.where(rng.random(200) < 0.2, None, np.where(y > 0, "Ely", "Rye"))
    model = Estimator(n_estimators=8, max_features=2, categorical_features=None, random_state=0)
    X, expected = model.fit(frame, y).encode(frame), response(model, frame)
    forest = model.to_sklearn()
    assert type(forest) is (
        ensemble.RandomForestClassifier if is_classifier(model) else ensemble.RandomForestRegressor
    )
    assert_allclose(response(forest, X), expected, atol=1e-12)
    assert_allclose(forest.feature_importances_, model.feature_importances_)

    explainer = shap.TreeExplainer(forest)
    assert_allclose(
        explainer.shap_values(X).sum(axis=1) + explainer.expected_value, expected, atol=1e-9
    )
    compiled = treelite.sklearn.import_model(forest)
    assert_allclose(treelite.gtil.predict(compiled, X).squeeze(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("RandomForest", {}),
        ("ExtraTrees", {"max_leaf_nodes": 20}),
        ("Bagging", {"max_features": 2, "bootstrap_features": True}),
    ],
)
def test_from_sklearn_predicts_the_same(Estimator, family, settings, rng):
    X, y = data_for(Estimator)
    X[rng.random(X.shape) < 0.1] = np.nan
    task, y = (
        ("Classifier", np.array(["a", "b", "c"])[y])
        if is_classifier(Estimator())
        else ("Regressor", y)
    )
    forest = getattr(ensemble, family + task)(n_estimators=7, **settings).fit(X, y)
    model = Estimator.from_sklearn(forest)
    X_new = np.where(rng.random((500, 3)) < 0.1, np.nan, rng.normal(size=(500, 3)))
    assert_allclose(response(model, X_new), response(forest, X_new), atol=1e-12)
    assert_allclose(response(model.to_sklearn(), X_new), response(forest, X_new), atol=1e-12)
    with pytest.raises(AttributeError, match="from_sklearn"):
        model.oob_score_  # noqa: B018


def test_thresholds_are_rounded_down():
    low = np.float32(1.0000001)
    X = np.array([[low], [np.nextafter(low, np.float32(2))]]) * np.float32(1024)
    for sign in (1, -1):
        forest = ensemble.RandomForestRegressor(1, bootstrap=False).fit(sign * X, [0, 1])
        assert_array_equal(
            DecorrelatedForestRegressor.from_sklearn(forest).predict(sign * X), [0, 1]
        )


def test_from_sklearn_reads_categorical_splits(rng):
    X, y = rng.integers(0, 50, (400, 2)) * 3.0, rng.normal(size=400)
    forest = ensemble.RandomForestRegressor(5, categorical_features=[1]).fit(X, y)
    X_new = rng.integers(0, 150, (400, 2)) * 1.0
    assert_allclose(
        DecorrelatedForestRegressor.from_sklearn(forest).predict(X_new),
        forest.predict(X_new),
        atol=1e-12,
    )


def test_what_cannot_be_converted_is_refused_with_the_reason():
    X, y = linear_data()
    for model, data, reason in (
        (DecorrelatedForestClassifier(2, voting="hard"), (X, y > 0), "vote softly"),
        (DecorrelatedForestRegressor(2, trend="linear"), (X, y), "linear trend"),
        (DecorrelatedForestRegressor(2), (X + 1.7e9, y), "float64"),
        (OOBBaggingRegressor(Ridge(), 2), (X, y), "not trees"),
    ):
        with pytest.raises(ValueError, match=reason):
            model.fit(*data).to_sklearn()
    for theirs, reason in (
        (
            ensemble.GradientBoostingRegressor(n_estimators=2).fit(X, y),
            "not GradientBoostingRegressor",
        ),
        (ensemble.RandomForestClassifier(2).fit(X, y > 0), "not RandomForestClassifier"),
        (ensemble.BaggingRegressor(Ridge()).fit(X, y), "not Ridge"),
        (ensemble.RandomForestRegressor(), "not fitted"),
    ):
        with pytest.raises(ValueError, match=reason):
            DecorrelatedForestRegressor.from_sklearn(theirs)


def test_a_converted_forest_never_misreads_a_column(rng):
    sizes, y = rng.choice([10, 20, 35], 200), rng.normal(size=200)
    model = DecorrelatedForestRegressor(5, categorical_features=None)
    frame = pd.DataFrame({"c": pd.Categorical(sizes)})
    assert_allclose(model.fit(frame, y).to_sklearn().predict(frame), model.predict(frame))
    for column in (
        pd.Categorical(sizes, [35, 10, 20], ordered=True),
        pd.Categorical(sizes.astype(str)),
        pd.to_datetime(sizes, unit="D"),
    ):
        with pytest.raises(ValueError, match="column 'c' as other numbers"):
            model.fit(pd.DataFrame({"c": column}), y).to_sklearn()
