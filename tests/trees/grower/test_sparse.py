"""Mostly constant columns, and sparse input."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import rankdata

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor
from skforest_ext.trees.ranks.ranking import rank_columns, rank_sparse_columns
from skforest_ext.trees.ranks.sparse_table import build_tables
from tests.trees.grower.oracle import CRITERIA, REGRESSION, check_every_node


def mostly_constant(rng, n_rows, n_full=3, n_sparse=48):
    """Some columns are 0 or 1, some lie on both sides of 0, and some are mostly 7."""
    is_stored = rng.random((n_rows, n_sparse)) < rng.choice([0, 0.01, 0.05, 0.08], n_sparse)
    values = rng.normal(size=is_stored.shape).round(1)
    X = is_stored * np.where(np.arange(n_sparse) % 2, values, 1) + 7 * (
        np.arange(n_sparse) % 5 == 0
    )
    X = np.c_[X, rng.normal(size=(n_rows, n_full)).round(2)]
    return X, np.abs(X @ rng.normal(size=X.shape[1]) % 5 + rng.normal(size=n_rows))


def is_searched_sparse(X):
    return build_tables(rank_columns(X), np.arange(len(X)), [], 1)[1] is not None


@pytest.mark.parametrize("criterion", CRITERIA)
@given(
    seed=st.integers(0, 2**16),
    n_full=st.sampled_from([0, 2, 11]),
    min_samples_leaf=st.sampled_from([1, 3]),
)
def test_every_split_has_the_best_gain(criterion, seed, n_full, min_samples_leaf):
    rng = np.random.default_rng(seed)
    X, y = mostly_constant(rng, 300, n_full)
    X[rng.random(300) < 0.2, 48:49] = np.nan
    y = y.round(1) if criterion in REGRESSION else np.digitize(y, [1.5, 3])
    assert is_searched_sparse(X)
    weights = rng.lognormal(size=300)
    check_every_node(X.astype(np.float32), y, weights, criterion, min_samples_leaf, max_nodes=30)


@pytest.mark.parametrize("n_sparse", [10, 48])
@pytest.mark.parametrize(
    "settings", [{}, {"splitter": "random"}, {"max_leaf_nodes": 20}, {"engine": "sklearn"}], ids=str
)
def test_dense_and_sparse_forms_give_the_same_forest(settings, n_sparse, rng):
    X, y = mostly_constant(rng, 400, n_sparse=n_sparse)
    X[:, 1] *= 1e9 + rng.integers(0, 30, 400)  # beyond float32
    X[:, 2] = (rng.random(400) < 0.1) * (1e9 + rng.integers(0, 30, 400))
    X, y, weights = X[np.r_[:400, :90]], y[np.r_[:400, :90]], rng.integers(0, 3, 490)
    dense, stored = (
        DecorrelatedForestRegressor(6, random_state=0, **settings).fit(own, y, weights)
        for own in (X, sparse.csc_array(X))
    )
    assert_array_equal(dense.estimators_samples_[0], stored.estimators_samples_[0])
    if "engine" in settings:  # its own two splitters break ties differently
        assert_allclose(
            stored.estimators_[0].tree_.threshold[0], dense.estimators_[0].tree_.threshold[0]
        )
        return
    assert stored.engine_ == "fast"
    new = mostly_constant(rng, 100, n_sparse=n_sparse)[0]
    assert_array_equal(dense.apply(new), stored.apply(sparse.csr_array(new)))
    assert_array_equal(dense.oob_prediction_, stored.oob_prediction_)
    assert_array_equal(dense.predict_interval(new), stored.predict_interval(new))


@pytest.mark.parametrize("engine", ["auto", "sklearn"])
def test_sparse_values_that_float32_would_merge_stay_apart(engine):
    values = np.r_[np.zeros(20), -1e9 - np.arange(20), 1e9 + np.arange(20)]
    X = sparse.csr_array(values[:, None])
    forest = DecorrelatedForestRegressor(1, bootstrap=False, engine=engine).fit(X, values % 7)
    assert_allclose(forest.predict(X), values % 7)


@given(seed=st.integers(0, 2**16), n_rows=st.sampled_from([1, 2, 8, 70]))
def test_sparse_ranks_count_the_distinct_values(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.integers(-3, 4, (n_rows, 9)) * (rng.random((n_rows, 9)) < np.linspace(0, 1, 9)) * 1.0
    X[:, -1] += 5
    ranks, expected = rank_sparse_columns(sparse.csr_array(X)), rankdata(X, "dense", axis=0)
    assert_array_equal(np.where(X, ranks.stored.toarray(), ranks.zeros), expected)
    assert_array_equal(ranks.n_distinct, expected.max(axis=0))


def test_whole_weights_equal_copies(rng):
    X, y = mostly_constant(rng, 300)
    counts = 1 + 4 * (X[:, 2:30:2] == 1).any(axis=1)  # which takes columns over the limit
    forest = DecorrelatedForestRegressor(6, random_state=0)
    expected = forest.fit(X, y, counts).predict(X)
    copies = forest.fit(sparse.csr_array(X.repeat(counts, 0)), y.repeat(counts))
    assert_allclose(copies.predict(X), expected)


def test_a_constraint_holds_on_both_sides_of_the_common_value(rng):
    X, y = mostly_constant(rng, 1500)
    X[:, 1] = (rng.random(1500) < 0.1) * rng.normal(size=1500)
    forest = DecorrelatedForestRegressor(5, monotonic_cst=[0, -1] + [0] * 49, random_state=0)
    forest.fit(X, y - 9 * X[:, 1] + 9 * np.sin(5 * X[:, 1]))
    grid = X[:20].repeat(41, 0)
    grid[:, 1] = np.tile(np.linspace(-2, 2, 41), 20)
    steps = np.diff(forest.predict(grid).reshape(20, 41))
    assert steps.max() <= 1e-12
    assert max(steps[:, :19].sum(), steps[:, 21:].sum()) < -20


@pytest.mark.parametrize("max_features", [1, 10])
def test_features_are_drawn_evenly_until_one_varies(max_features, rng):
    X = np.zeros((80, 200))
    X[np.arange(80), np.arange(80) // 4] = 1
    forest = DecorrelatedForestRegressor(
        1000, max_features=max_features, max_depth=1, bootstrap=False, random_state=0
    )
    roots = np.array([tree.tree_.feature[0] for tree in forest.fit(X, X[:, 0] + np.arange(80) % 4)])
    assert set(roots) == set(range(20)) or max_features > 1
    none_varies = np.prod(1 - 20 / (200 - np.arange(max_features)))
    assert np.mean(roots == 0) == pytest.approx(max_features / 200 + none_varies / 20, abs=0.025)


def test_a_random_cut_falls_evenly_between_the_values(rng):
    X = np.zeros((100, 40))
    X[:4, 0] = -1, 1, 2, 3
    forest = DecorrelatedForestRegressor(
        400, splitter="random", max_depth=1, bootstrap=False, random_state=0
    )
    trees = [tree.tree_ for tree in forest.fit(X, rng.normal(size=100))]
    cuts = np.array([tree.threshold[0] for tree in trees])
    assert_allclose(np.quantile(cuts, [0.1, 0.5, 0.9]), [-0.6, 1, 2.6], atol=0.3)
    assert_array_equal([tree.n_node_samples[1] for tree in trees], (X[:, :1] <= cuts).sum(axis=0))


def test_sparse_input_is_never_made_dense(rng):
    X = sparse.random_array((3000, 100_000), density=1e-4, format="csr", random_state=0)
    forest, y = DecorrelatedForestClassifier(2, max_depth=30), rng.integers(0, 3, 3000)
    forest.fit(X[:100], y[:100]).predict(X[:100])  # compiling takes memory too
    tracemalloc.start()
    forest.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 100_000 / 10


@pytest.mark.parametrize("n_rows", [1, 64, 200])
@pytest.mark.parametrize("scale", [1, 1e9])
def test_sparse_rows_reach_the_leaves_that_dense_ones_do(n_rows, scale, rng):
    X = (rng.random((600, 60)) < 0.04) * rng.choice([-scale, scale], 60) * 1.0
    X += (X != 0) * rng.integers(-9, 9, X.shape)
    forest = DecorrelatedForestRegressor(5, shrinkage=3).fit(X[200:], rng.normal(size=400))
    for method in (forest.apply, forest.predict):
        assert_array_equal(method(sparse.csr_array(X[:n_rows])), method(X[:n_rows]))
