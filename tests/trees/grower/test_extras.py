"""Monotonic constraints, pruning, best-first growth and random cuts."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
)
from tests.helpers import linear_data, response

Regressor, Classifier = DecorrelatedForestRegressor, DecorrelatedForestClassifier
TASKS = {
    "squared_error": (Regressor, DecisionTreeRegressor, lambda y: y),
    "absolute_error": (Regressor, DecisionTreeRegressor, lambda y: y),
    "poisson": (Regressor, DecisionTreeRegressor, lambda y: np.exp(y / 2)),
    "gini": (Classifier, DecisionTreeClassifier, lambda y: y > 0),
    "entropy": (Classifier, DecisionTreeClassifier, lambda y: y > 0),
}


def wavy(n, rng):
    X = rng.normal(size=(n, 3)).astype(np.float32)
    return X, X[:, 0] + np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=n)


def with_levels_and_gaps(X, y, rng):
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.1, np.nan, X)).add_prefix("x")
    return frame.assign(town=[f"t{i}" for i in (y.argsort().argsort() * 9 // len(y) * 4) % 9])


@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize("signs", [[1, 0, 0], [-1, 1, 0], [1, -1, 1]])
def test_a_constrained_tree_is_scikit_learns(criterion, signs, rng):
    (Forest, Tree, target), (X, y), weights = (
        TASKS[criterion],
        wavy(3000, rng),
        rng.uniform(1, 2, 3000),
    )
    limits = {
        "criterion": criterion,
        "monotonic_cst": signs,
        "min_samples_leaf": 60,
        "max_depth": 4,
    }
    if criterion == "absolute_error":  # it has many equal cuts
        limits["max_depth"] = 2
    ours = Forest(1, bootstrap=False, max_features=None, **limits).fit(X, target(y), weights)
    assert ours.engine_ == "fast"
    ours, theirs = ours[0].tree_, Tree(**limits).fit(X, target(y), weights).tree_
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(np.sort(ours.value, axis=0), np.sort(theirs.value, axis=0), atol=1e-9)
    assert_allclose(np.sort(ours.impurity), np.sort(theirs.impurity), atol=1e-9)


@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize(
    "settings", [{}, {"splitter": "random"}, {"max_leaf_nodes": 30}, {"ccp_alpha": 1e-3}]
)
def test_predictions_are_monotonic_on_a_raw_frame(criterion, settings, rng):
    (Forest, _, target), (X, y) = TASKS[criterion], wavy(600, rng)
    frame = with_levels_and_gaps(X, rng.normal(size=600) + y, rng)
    model = Forest(8, criterion=criterion, monotonic_cst=[1, -1, 0, 0], random_state=0, **settings)
    model = pickle.loads(pickle.dumps(model.fit(frame, target(y))))
    for column, sign in (("x0", 1), ("x1", -1)):
        grid = [
            response(model, frame.assign(**{column: value})) for value in np.linspace(-3, 3, 25)
        ]
        steps = sign * np.diff(np.reshape(grid, (25, 600, -1))[..., -1], axis=0)
        assert steps.min() >= -1e-12
        assert steps.max() > 0 or column == "x1"


def test_a_constrained_category_follows_its_order_unless_subsets_were_asked_for(rng):
    sizes = pd.DataFrame({"size": pd.Categorical([*"SML"] * 30, [*"SML"], ordered=True)})
    model = Regressor(5, monotonic_cst=[1], random_state=0).fit(
        sizes, [0, 9, 5] * 30 + rng.random(90)
    )
    assert np.diff(model.predict(sizes[:3])).min() >= 0
    with pytest.raises(ValueError, match="'size' is in categorical_features and has a monotonic"):
        model.set_params(categorical_features=["size"]).fit(sizes, rng.random(90))


@pytest.mark.parametrize(
    ("signs", "y", "message"),
    [
        ([1, 0], np.arange(200) % 2, "has shape 2 but"),
        ([2, 0, 0], np.arange(200) % 2, "-1, 0 or 1"),
        ([1, 0, 0], np.arange(200) % 3, "multiclass"),
        ([1, 0, 0], np.eye(200, 2), "multiple outputs"),
    ],
)
def test_constraints_without_a_meaning_are_refused(signs, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier(monotonic_cst=signs).fit(linear_data()[0], y)


@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize("ccp_alpha", [3e-4, 0.004, 9.0])
def test_pruning_is_scikit_learns_of_the_same_tree(criterion, ccp_alpha, rng):
    (Forest, _, target), (X, y) = TASKS[criterion], wavy(500, rng)
    whole, cut = (
        Forest(
            3, criterion=criterion, max_features=2, shrinkage=0, ccp_alpha=alpha, random_state=0
        ).fit(X, target(y))
        for alpha in (0.0, ccp_alpha)
    )
    for theirs, ours in zip(whole, cut, strict=True):
        theirs.set_params(ccp_alpha=ccp_alpha)._prune_tree()
        assert ours.get_n_leaves() == theirs.get_n_leaves()
        assert_allclose(ours.tree_.predict(X), theirs.tree_.predict(X), atol=1e-12)


@pytest.mark.parametrize("Forest", [Regressor, Classifier])
@pytest.mark.parametrize("settings", [{"ccp_alpha": 0.003}, {"max_leaf_nodes": 12}], ids=str)
def test_a_trimmed_trees_leaves_hold_the_weighted_means_of_their_rows(Forest, settings, rng):
    X = np.c_[rng.integers(0, 60, 900), rng.random(900)]
    y = (X[:, 0] % 3 == 0) + (X[:, 0] % 2 == 0) * X[:, 1] + rng.normal(0, 0.3, 900) > 0.6
    weights = rng.uniform(0.5, 2, 900)
    model = Forest(1, bootstrap=False, max_features=2, categorical_features=[0], **settings)
    model.set_params(shrinkage=0, random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(X, y, sample_weight=weights)))
    leaves = np.unique(model.apply(X)[:, 0], return_inverse=True)[1]
    means = np.bincount(leaves, weights * y) / np.bincount(leaves, weights)
    assert 3 < len(means) < 40
    predicted = model.predict(X) if Forest is Regressor else model.predict_proba(X)[:, 1]
    assert_allclose(predicted, means[leaves], atol=1e-12)


@pytest.mark.parametrize("criterion", TASKS)
@pytest.mark.parametrize("settings", [{"ccp_alpha": 1e-12}, {"max_leaf_nodes": 2}])
def test_listed_levels_split_by_subset_under_any_setting(criterion, settings, rng):
    (Forest, _, target), levels = TASKS[criterion], np.arange(600) % 40
    y = target(np.where(levels % 3 == 0, 2, -2) + 0.1 * rng.normal(size=600))
    model = Forest(3, criterion=criterion, max_depth=1, categorical_features=[0], **settings)
    assert model.fit(levels[:, None], y).score(levels[:, None], y) > 0.95


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_few_leaves_of_many_classes_take_little_memory(rng):
    X, y = rng.normal(size=(20_000, 3)), rng.integers(0, 1000, 20_000)
    model = Classifier(1, max_leaf_nodes=64, oob_score=False).fit(X[:99], y[:99])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model[0].get_n_leaves() == 64
    assert peak < 20e6


def test_a_random_cut_is_uniform_between_the_values_and_not_the_ranks():
    X = np.array([[0.0], [1], [2], [3], [100], [np.nan]])
    model = Regressor(1500, splitter="random", max_depth=1, bootstrap=False, random_state=0)
    roots = [tree.tree_ for tree in model.fit(X, np.arange(6))]
    assert stats.kstest([root.threshold[0] / 100 for root in roots], "uniform").pvalue > 0.01
    assert np.mean([root.missing_go_to_left[0] for root in roots]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_training_rows_walk_to_the_leaves_that_random_cuts_put_them_in(criterion, rng):
    X, y = wavy(800, rng)
    frame = with_levels_and_gaps(X, y, rng).assign(
        flag=rng.choice([1, np.nan], 800),
        when=1.7e9 + np.arange(800),
        many=pd.Categorical(rng.integers(0, 99, 800)),
    )
    model = Regressor(4, criterion=criterion, splitter="random", bootstrap=False, max_features=2)
    assert_allclose(model.fit(frame, y).predict(frame), y)


def test_bagged_extra_trees_are_as_good_as_scikit_learns(rng):
    X, y = wavy(6000, rng)
    ours = OOBBaggingRegressor(ExtraTreeRegressor(), random_state=0).fit(X[:2000], y[:2000])
    theirs = ExtraTreesRegressor(bootstrap=True, random_state=0).fit(X[:2000], y[:2000])
    assert ours.engine_ == "fast"
    assert ours.score(X[2000:], y[2000:]) == pytest.approx(
        theirs.score(X[2000:], y[2000:]), abs=0.01
    )
    depths = [np.mean([tree.get_depth() for tree in forest]) for forest in (ours, theirs)]
    assert depths[0] == pytest.approx(depths[1], rel=0.05)
