"""A column of many levels competes fairly with the others."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeRegressor

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor
from tests.helpers import response
from tests.trees.grower.oracle import gain_at, single_tree


def five_columns(n, rng):
    X = rng.normal(size=(n, 5))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + X[:, 4] / 2
    return pd.DataFrame(X).add_prefix("x"), signal + rng.normal(size=n)


def held_out_error(model, frame, y):
    model.set_params(n_estimators=40, random_state=0).fit(frame[:3000], y[:3000])
    truth = np.eye(model.n_classes_)[y] if is_classifier(model) else y
    return np.mean((response(model, frame[3000:]) - truth[3000:]) ** 2)


@pytest.mark.parametrize("n_levels", [60, 300, 1000])
def test_a_text_column_of_noise_leaves_the_default_forest_as_good(n_levels, rng):
    frame, y = five_columns(6000, rng)
    noisy = frame.assign(text=[f"t{level}" for level in rng.integers(0, n_levels, 6000)])
    model = DecorrelatedForestRegressor()
    assert held_out_error(model, noisy, y) < 1.03 * held_out_error(model, frame, y)


@pytest.mark.parametrize("task", ["one output", "three outputs", "two classes", "five classes"])
@pytest.mark.parametrize("max_features", [1, 3, None])
@pytest.mark.parametrize("n_levels", [50, 300, 3000, "job titles"])
def test_noise_levels_cost_no_more_than_as_ordered_codes(task, max_features, n_levels, rng):
    frame, y = five_columns(6000, rng)
    levels = rng.zipf(1.2, 6000) if n_levels == "job titles" else rng.integers(0, n_levels, 6000)
    frame["noise"] = pd.Categorical(levels)
    model, y = {
        "one output": (DecorrelatedForestRegressor(), y),
        "three outputs": (DecorrelatedForestRegressor(), y[:, None] + rng.normal(size=(6000, 3))),
        "two classes": (DecorrelatedForestClassifier(), (y > 1) * 1),
        "five classes": (
            DecorrelatedForestClassifier(criterion="entropy"),
            np.digitize(y, [-2, -1, 0, 2]),
        ),
    }[task]
    subsets, codes = (
        held_out_error(
            model.set_params(max_features=max_features, categorical_features=way), frame, y
        )
        for way in ("from_dtype", None)
    )
    assert subsets < 1.05 * codes


def test_levels_that_matter_keep_their_gain(rng):
    """Like countries over the years: a dozen rows for each level."""
    frame, y = five_columns(4500, rng)
    frame["country"] = pd.Categorical(rng.integers(0, 250, 4500))
    y += rng.normal(0, 3, 250)[frame["country"]]
    subsets, codes = (
        held_out_error(DecorrelatedForestRegressor(categorical_features=way), frame, y)
        for way in ("from_dtype", None)
    )
    assert subsets < 0.5 * codes


@pytest.mark.parametrize("n_levels", [3, 30, 31, 32, 33, 70])
@pytest.mark.parametrize("has_missing", [False, True])
def test_every_node_gets_the_best_cut_in_the_order_of_its_means(n_levels, has_missing, rng):
    codes = np.arange(600) % n_levels - has_missing
    y = rng.normal(size=n_levels)[codes] + rng.normal(size=600)
    frame = pd.DataFrame({"level": pd.Categorical.from_codes(codes, range(n_levels))})
    forest = single_tree("squared_error", shrinkage=0).fit(frame, y, groups=np.arange(600))
    tree = forest._model.members.unpacked(0)
    paths = tree.paths(forest.apply(frame)[:, 0]).tocsc()
    assert np.count_nonzero(tree.left < 0) == n_levels
    for node in np.flatnonzero(tree.left >= 0):
        rows = paths[:, [node]].indices
        means = pd.Series(y[rows]).groupby(codes[rows]).transform("mean").to_frame()
        stump = DecisionTreeRegressor(max_depth=1).fit(means, y[rows]).tree_
        assert tree.gains()[node] == pytest.approx(gain_at(stump, 0), abs=1e-9)
