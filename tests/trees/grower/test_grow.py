"""Every split of the fast grower against the best that scikit-learn finds on its rows."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skforest_ext import DecorrelatedForestRegressor
from tests.trees.grower.oracle import CRITERIA, REGRESSION, check_every_node, single_tree

COLUMNS = {
    "continuous": lambda rng, n: rng.normal(size=n).round(4),
    "tied": lambda rng, n: rng.integers(0, 4, n),
    "many ties": lambda rng, n: rng.integers(0, 70, n),
    "constant": lambda rng, n: np.ones(n),
    "sorted": lambda rng, n: np.arange(n),
    "heavy tail": lambda rng, n: rng.standard_cauchy(n).round(3),
    "missing": lambda rng, n: np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n).round(4)),
    "missing or one": lambda rng, n: np.where(rng.random(n) < 0.5, np.nan, 1.0),
}


@pytest.mark.parametrize("criterion", CRITERIA)
@given(
    seed=st.integers(0, 2**16),
    n_rows=st.sampled_from([2, 7, 40, 150, 700, 3000]),
    kinds=st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=11),
    n_classes=st.sampled_from([2, 3, 26]),
    n_outputs=st.sampled_from([1, 1, 3]),
    signal=st.sampled_from([0, 1]),
    weighting=st.sampled_from(["none", "whole", "real"]),
    min_samples_leaf=st.sampled_from([1, 1, 2, 17]),
    min_weight_fraction_leaf=st.sampled_from([0.0, 0.0, 0.0317]),
)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_every_split_has_the_best_gain(
    criterion,
    seed,
    n_rows,
    kinds,
    n_classes,
    n_outputs,
    signal,
    weighting,
    min_samples_leaf,
    min_weight_fraction_leaf,
):
    rng = np.random.default_rng(seed)
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(np.float32)
    y = signal * np.sin(np.nan_to_num(X[:, :1], nan=1.0)) + rng.normal(size=(n_rows, n_outputs))
    if criterion == "poisson":
        y = rng.poisson(np.exp(y)) + (np.arange(n_rows) == 0)[:, None]
    elif criterion == "absolute_error":
        y, n_outputs = y.round(1), 1
    elif criterion != "squared_error":
        y = np.digitize(y, np.linspace(-1.5, 1.5, n_classes + 1)[1:-1])
    weights = {
        "none": np.ones(n_rows),
        "whole": rng.integers(1, 5, n_rows).astype(float),
        "real": rng.lognormal(size=n_rows),
    }[weighting]
    weights = weights / weights[0] if np.ptp(weights) == 0 else weights
    y = y[:, 0] if n_outputs == 1 else y
    check_every_node(
        X, y, weights, criterion, min_samples_leaf, min_weight_fraction_leaf, max_nodes=30
    )


@pytest.mark.parametrize("criterion", ["squared_error", "log_loss"])
def test_ranks_of_three_bytes(criterion, rng):
    X = np.column_stack([rng.permutation(70_000), rng.integers(0, 300, 70_000)]).astype(np.float32)
    y = rng.integers(0, 2, 70_000) * (X[:, 0] > 100)
    check_every_node(X, y, np.ones(len(y)), criterion, min_samples_leaf=50, max_nodes=8)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"min_samples_split": 0.3},
        {"min_samples_leaf": 0.07},
        {"min_impurity_decrease": 0.012},
    ],
    ids=str,
)
def test_limits_give_scikit_learns_tree(criterion, limits, rng):
    X, weights = rng.normal(size=(500, 4)), rng.lognormal(size=500)
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=500)
    Tree = DecisionTreeRegressor
    if criterion == "poisson":
        y = np.exp(y / 2)
    elif criterion not in REGRESSION:
        y, Tree = np.digitize(y, [-1, 1]), DecisionTreeClassifier
    ours = single_tree(criterion, **limits).fit(X, y, sample_weight=weights).estimators_[0]
    theirs = Tree(criterion=criterion, **limits).fit(X, y, sample_weight=weights)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 2
    assert ours.get_depth() == theirs.get_depth()
    assert_allclose(
        ours.tree_.predict(X.astype("f4")), theirs.tree_.predict(X.astype("f4")), atol=1e-12
    )


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@given(seed=st.integers(0, 2**16), n_rows=st.sampled_from([12, 300]))
def test_a_subset_split_is_the_best_of_all_subsets(criterion, seed, n_rows):
    rng = np.random.default_rng(seed)
    levels = rng.integers(0, 6, n_rows)
    y = rng.normal(size=6)[levels] + rng.normal(size=n_rows)
    y = y if criterion == "squared_error" else (y > np.median(y)).astype(float)
    X = np.where(levels == 5, np.nan, levels)[:, None]

    def cost(side):
        parts = [part for part in (y[side], y[~side]) if len(part)]
        if criterion != "entropy":
            return sum(len(part) * part.var() for part in parts)
        return sum(-np.log([np.mean(part == value) for value in part]).sum() for part in parts)

    forest = single_tree(criterion, max_depth=1, categorical_features=[0])
    leaves = forest.fit(X, y, groups=np.arange(n_rows)).apply(X)[:, 0]
    best = min(
        cost(np.array(sides)[levels]) for sides in itertools.product([False, True], repeat=6)
    )
    assert_allclose(cost(leaves == 1), best, atol=1e-7)


def test_features_are_drawn_evenly_and_constant_ones_count(rng):
    X = np.column_stack([rng.normal(size=(50, 12)), np.ones((50, 8))])
    forest = DecorrelatedForestRegressor(1200, max_features=1, max_depth=1, random_state=0)
    roots = [tree.tree_.feature[0] for tree in forest.fit(X, rng.normal(size=50)).estimators_]
    counts = np.bincount(roots, minlength=20)
    assert counts[:12].min() > 65
    assert counts[:12].max() < 135
    assert not counts[12:].any()


def test_a_tree_as_deep_as_it_has_rows():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    forest = single_tree("gini").fit(X, y)
    assert forest.estimators_[0].get_depth() > 2000
    assert forest.score(X, y) == 1


def test_weights_of_any_size_side_by_side(rng):
    X, y = rng.normal(size=(300, 2)), rng.normal(size=300)
    forest = single_tree("squared_error").fit(
        X, y, sample_weight=10.0 ** rng.uniform(-100, 100, 300)
    )
    assert_allclose(forest.predict(X), y)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_memory_follows_the_leaves_and_not_rows_times_classes(rng):
    X, y = rng.normal(size=(40_000, 2)), rng.integers(0, 2000, 40_000)
    forest = single_tree("gini", min_samples_leaf=50, oob_score=False)
    forest.fit(X[:99], y[:99])  # compiling takes memory too
    tracemalloc.start()
    forest.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 2000 * 8 / 8
    leaves = forest.apply(X)[:, 0]
    expected = np.bincount(y[leaves == leaves[0]], minlength=2000) / np.sum(leaves == leaves[0])
    assert_allclose(forest.predict_proba(X[:1])[0], expected)


@pytest.mark.parametrize("max_features", [1, 3, 9])
def test_as_many_features_are_tried_as_asked(max_features, rng):
    """The one that decides y wins whenever it is among them."""
    X = rng.normal(size=(60, 12))
    forest = DecorrelatedForestRegressor(
        2000, max_features=max_features, max_depth=1, random_state=0
    )
    roots = [tree.tree_.feature[0] for tree in forest.fit(X, X[:, 0] > 0)]
    assert np.mean(np.equal(roots, 0)) == pytest.approx(max_features / 12, abs=0.03)


@pytest.mark.parametrize("categorical_features", [None, [0]])
@pytest.mark.parametrize("n_low", [10, 30])
def test_a_missing_value_that_training_never_saw_follows_the_larger_side(
    n_low, categorical_features
):
    x = np.arange(40) >= n_low
    forest = single_tree("squared_error", categorical_features=categorical_features)
    forest.fit(x[:, None] * 1.0, x, groups=np.arange(40))
    assert forest.predict([[np.nan]]) == (n_low < 20)


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
def test_levels_are_ordered_along_the_main_direction_of_their_means(criterion, rng):
    """The levels differ most in the later outputs, and a little in the first."""
    levels = np.arange(6000) % 12
    chances = np.c_[
        0.2 + 0.6 * (levels % 3 == 0), *[0.02 + 0.96 * (levels % 2 == k) for k in (0, 1)]
    ]
    Y = (rng.random(chances.shape) < chances) * 1
    forest = single_tree(criterion, max_depth=1, categorical_features=[0])
    leaves = forest.fit(levels[:, None], Y, groups=np.arange(6000)).apply(levels[:12, None])[:, 0]
    assert len(set(leaves[::2])) == len(set(leaves[1::2])) == 1 < len(set(leaves))


def test_a_threshold_lies_halfway_between_its_neighbours():
    forest = single_tree("squared_error").fit([[0], [1], [4], [9]], [0, 0, 1, 1])
    assert forest.estimators_[0].tree_.threshold[0] == 2.5
