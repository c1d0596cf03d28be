"""Every inspection function takes a Pipeline or a fitted search."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skforest_ext as sfx

OUT_OF_BAG = {
    "curve": lambda *given: sfx.oob_curve(*given).scores,
    "diagnostics": lambda *given: sfx.forest_diagnostics(*given).correlation,
    "importance": lambda *given: sfx.oob_importance(*given, random_state=0).importances,
    "quantiles": lambda *given: sfx.oob_quantiles(*given, 0.5),
    "variance": lambda *given: sfx.variance_decomposition(*given, random_state=0, n_refits=10).rho,
}
FUNCTIONS = OUT_OF_BAG | {
    "shap": lambda model, X, y: sfx.shap_values(model, X).values,
    "proximity": lambda model, X, y: sfx.proximity(model, X[:9], X).toarray(),
}


@pytest.fixture
def data(rng):
    X = pd.DataFrame(rng.normal(size=(200, 40))).add_prefix("c")
    X["c0"] *= 3
    return X, X["c0"] + rng.normal(size=200)


def forest():
    return sfx.DecorrelatedForestRegressor(20, random_state=0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_wrappers_give_what_the_forest_inside_does(name, data):
    (X, y), inspect = data, FUNCTIONS[name]
    pipeline = make_pipeline(StandardScaler(), "passthrough", make_pipeline(forest()))
    grid = {"standardscaler__with_mean": [True]}
    expected = inspect(pipeline.fit(X, y)[-1][-1], pipeline[0].transform(X), y)
    for model in (pipeline, sfx.OOBSearchCV(pipeline, grid), GridSearchCV(pipeline, grid, cv=2)):
        assert_array_equal(inspect(model.fit(X, y), X, y), expected)


def test_features_are_named_by_the_steps_and_a_randomized_pca_is_no_obstacle(data):
    X, y = data
    model = make_pipeline(PCA(3, svd_solver="randomized"), forest()).fit(X, y)
    with pytest.raises(ValueError, match="must be the training data"):
        sfx.oob_curve(model[-1], model[0].transform(X), y)
    importance = sfx.oob_importance(model, X, y)
    assert (
        importance.feature_names
        == sfx.shap_values(model, X).feature_names
        == ["pca0", "pca1", "pca2"]
    )
    assert importance.importances_mean.argmax() == 0
    assert_allclose(sfx.oob_curve(model, X, y).scores[-1], model[-1].oob_score_, atol=0.02)
    for other in ((X[::-1], y), (X, y[::-1]), (X[::-1], y[::-1]), (X[1:], y[1:])):
        with pytest.raises(ValueError, match="must be the training data"):
            sfx.oob_curve(model, *other)


@pytest.mark.parametrize("name", OUT_OF_BAG)
def test_a_step_that_has_seen_y_is_refused_out_of_bag_only(name, data):
    model = make_pipeline(SelectKBest(f_regression, k=3), forest()).fit(*data)
    with pytest.raises(ValueError, match="'selectkbest' learns from y"):
        OUT_OF_BAG[name](model, *data)
    assert sfx.shap_values(model, data[0]).feature_names[0] == "c0"


def test_an_unfitted_pipeline_has_a_variance_too(data):
    model = make_pipeline(StandardScaler(), forest())
    assert np.isfinite(OUT_OF_BAG["variance"](model, *data))
    assert not hasattr(model[0], "mean_")


def test_other_things_are_refused(data):
    with pytest.raises(TypeError, match="not Ridge"):
        sfx.shap_values(make_pipeline(Ridge()).fit(*data), data[0])
    search = GridSearchCV(forest(), {}, cv=2, refit=False).fit(*data)
    with pytest.raises(ValueError, match="kept no model"):
        sfx.shap_values(search, data[0])


@pytest.mark.parametrize("step", [StandardScaler(), PCA(5, svd_solver="full")])
def test_a_pipeline_does_not_hide_that_x_has_changed(step, data):
    X, y = data
    model = make_pipeline(step, forest()).fit(X, y)
    assert sfx.oob_curve(model, X, y).scores[-1] == pytest.approx(model[-1].oob_score_)
    with pytest.raises(ValueError, match="must be the training data"):
        sfx.oob_curve(model, X.iloc[np.r_[29:-1:-1, 30:200]], y)
