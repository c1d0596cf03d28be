"""SHAP values against a sum over all subsets, and against `shap`."""

import itertools
import math

import numpy as np
import pytest
import shap
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import skforest_ext as sfx
from skforest_ext.ensemble.base import fitted_model
from skforest_ext.inspection.effects import shap as module
from skforest_ext.trees.explain import stands
from tests.helpers import all_values, kinds_of_model, linear_data, messy_frame


def expected_value(tree, leaf_values, x, known, node=0):
    if tree.left[node] < 0:
        return leaf_values[node]
    children, value = [tree.left[node], tree.right[node]], x[tree.features[node]]
    if tree.features[node] not in known:
        shares = tree.weights[children] / tree.weights[node]
        return shares @ [expected_value(tree, leaf_values, x, known, own) for own in children]
    if node in tree.subsets:
        goes_right = (value in tree.subsets[node]) != tree.missing_right[node]
    else:
        goes_right = tree.missing_right[node] if np.isnan(value) else value > tree.thresholds[node]
    return expected_value(tree, leaf_values, x, known, children[int(goes_right)])


def by_all_subsets(estimator, x):
    model, n = fitted_model(estimator), len(x)

    def worth(known):
        total = 0
        for number in range(len(model)):
            tree = model.members.unpacked(number)
            values = (
                np.eye(tree.values.shape[1])[tree.values.argmax(1)] if model.hard else tree.values
            )
            total = total + expected_value(tree, values, x, known)
            if model.trends is not None:
                trend = model.trends[number][list(known)]
                total = total + np.nan_to_num(x[list(known)] - trend[:, 0]) @ trend[:, 1:]
        return total / len(model)

    worths = {own: worth(own) for k in range(n + 1) for own in itertools.combinations(range(n), k)}
    values = np.zeros((n, model.outputs.width))
    for known, feature in itertools.product(worths, range(n)):
        if feature not in known:
            gain = worths[tuple(sorted((*known, feature)))] - worths[known]
            values[feature] += gain / (n * math.comb(n - 1, len(known)))
    return model.outputs.shown(values)


def assert_adds_up(model, X):
    result = sfx.shap_values(model, X)
    total = result.values.sum(axis=1) + result.base_values
    assert_allclose(total.reshape(len(total), -1), all_values(model, X), rtol=0, atol=1e-9)
    return result


@pytest.mark.parametrize("kind", kinds_of_model())
def test_values_are_those_of_a_sum_over_all_subsets(kind):
    (X, y), (model, target) = messy_frame(), kinds_of_model(2, max_depth=6)[kind]
    new = messy_frame(70, seed=1, n_towns=60)[0]
    result = assert_adds_up(model.fit(X, target(y)), new)
    assert result.feature_names == list(X)
    for row in (0, 1, 40, 69, new["area"].isna().argmax(), new["town"].isna().argmax()):
        assert_allclose(
            result.values[row], by_all_subsets(model, model.encode(new)[row]), atol=1e-10
        )


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_values_are_shaps_own(n_classes, rng):
    X = rng.normal(size=(400, 24))
    y = X[:, :20].sum(axis=1)
    if n_classes:
        model = sfx.DecorrelatedForestClassifier(4).fit(
            X, np.digitize(y, [0, 2, 4][: n_classes - 1])
        )
    else:
        model = sfx.DecorrelatedForestRegressor(4).fit(X, y)
    ours, theirs = sfx.shap_values(model, X[:40]), shap.TreeExplainer(model.to_sklearn())(X[:40])
    assert_allclose(ours.values, theirs.values, atol=1e-9)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-9)


def test_a_path_through_150_features():
    """Each split takes one row off. The row of ones differs from the last leaf's in them all."""
    X, y = np.r_[np.eye(150), np.zeros((150, 150))], np.r_[1 + np.arange(150) / 99, np.zeros(150)]
    model = sfx.DecorrelatedForestRegressor(1, bootstrap=False).fit(X, y, groups=np.arange(300))
    assert model[0].get_depth() == 150
    new = np.r_[X[::50], np.ones((1, 150))]
    dense = assert_adds_up(model, new)
    assert_array_equal(sfx.shap_values(model, sparse.csr_array(new)).values, dense.values)


def test_a_row_gets_the_same_values_in_any_batch_and_on_any_threads(monkeypatch):
    X, y = linear_data(700)
    model = sfx.DecorrelatedForestRegressor(6).fit(X, y)
    monkeypatch.setattr(stands, "_NODES_PER_STAND", 2000)
    whole = sfx.shap_values(model, X).values
    assert_array_equal(sfx.shap_values(model, X[600:601]).values, whole[600:601])
    assert_array_equal(sfx.shap_values(model.set_params(n_jobs=2), X).values, whole)


def test_merged_models_and_lone_leaves():
    X, y = messy_frame()
    parts = [
        sfx.DecorrelatedForestRegressor(3, **settings).fit(X[rows], y[rows] * scale)
        for settings, rows, scale in (
            ({"trend": "linear"}, slice(150), 1),
            ({"trend": "linear"}, slice(150, None), 2),
            ({"trend": "linear"}, slice(None), 0),
        )
    ]
    assert_adds_up(sfx.merge_forests(parts), X)


def test_progress_shows_only_on_long_work(monkeypatch, capsys):
    X, y = linear_data()
    model = sfx.DecorrelatedForestRegressor(3).fit(X, y)
    sfx.shap_values(model, X)
    assert not capsys.readouterr().err
    monkeypatch.setattr(module, "_LONG_SECONDS", 0)
    sfx.shap_values(model, X)
    assert "1/1" in capsys.readouterr().err


def test_what_cannot_be_explained_is_refused(monkeypatch):
    X, y = linear_data()
    with pytest.raises(TypeError, match="needs trees, but the members are Ridge"):
        sfx.shap_values(sfx.OOBBaggingRegressor(Ridge(), 3).fit(X, y), X)
    monkeypatch.setattr(module, "MAX_SHAP_VALUES", 500)
    with pytest.raises(ValueError, match="Explain fewer rows"):
        sfx.shap_values(sfx.DecorrelatedForestRegressor(3).fit(X, y), X)


def test_trees_whose_weights_are_no_shares_are_refused():
    X, y = np.arange(4.0)[:, None], np.arange(4.0) ** 2
    forest = sfx.DecorrelatedForestRegressor(1, shrinkage=0, oob_score=False).fit(X, y)
    tree = DecisionTreeRegressor().fit(X, y)
    tree.tree_.weighted_n_node_samples[:] = 0
    forest.estimators_ = [tree]
    with pytest.raises(ValueError, match="weights of a tree's nodes"):
        sfx.shap_values(forest, X)


def test_plots_show_the_users_names_and_levels():
    (X, y), (model, target) = messy_frame(), kinds_of_model()["hard"]
    result = sfx.shap_values(model.fit(X, target(y)), X.assign(town="Nowhere"))
    ax = result.plot(row=3, output="mid")
    ticks = [tick.get_text() for tick in ax.get_yticklabels()]
    assert {"town = Nowhere", f"size = {X['size'][3]}", f"sold = {X['sold'][3]}"} < set(ticks)
    assert ax.get_xlabel() == "probability of mid"
    assert_allclose(sorted(bar.get_width() for bar in ax.patches), np.sort(result.values[3, :, 1]))
    with pytest.raises(ValueError, match="output must be one of"):
        result.plot(output="none")

    explanation = result.to_shap()[:, :, 1]
    assert explanation.display_data[3, 1] == "Nowhere"
    shap.plots.waterfall(explanation[3], show=False)
    shap.plots.beeswarm(explanation, show=False)
    pyplot.close("all")
