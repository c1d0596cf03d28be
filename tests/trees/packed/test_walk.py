"""The walker against scikit-learn's own `predict` of the same trees."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from skforest_ext import DecorrelatedForestRegressor
from skforest_ext.trees.packed.keys import make_keys, values_of_keys

TINY = float(np.finfo(np.float32).smallest_subnormal)
EDGES = [-3e38, -1.5, -2 * TINY, -TINY, -0.0, 0.0, TINY, 1.0, 1 + 2**-23, 3e38]


@pytest.mark.parametrize("width", [32, 64])
@given(data=st.data())
def test_keys_compare_as_their_values(width, data):
    floats = st.floats(width=width, allow_nan=False, allow_infinity=False)
    values = np.array(data.draw(st.lists(floats, min_size=1, max_size=40)), f"f{width // 8}")
    keys = make_keys(values[None], width == 64)[0, 1:, 0]
    assert_array_equal(keys[:, None] > keys, values[:, None] > values)
    assert_array_equal(values_of_keys(keys), values)


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@given(seed=st.integers(0, 2**31), n_rows=st.sampled_from([1, 7, 300]), missing=st.booleans())
def test_rows_reach_the_leaves_that_scikit_learn_finds(seed, n_rows, missing):
    rng = np.random.default_rng(seed)
    X, y = rng.choice([*EDGES, np.nan], (60, 3)), rng.normal(size=60)
    model = DecorrelatedForestRegressor(4, bootstrap=False, random_state=seed).fit(X, y)
    new = rng.choice(EDGES + [np.nan] * missing, (n_rows, 3)).astype(np.float32)
    expected = np.column_stack([tree.tree_.apply(new) for tree in model.estimators_])
    assert_array_equal(model.apply(new), expected)
    firsts = np.unique(np.nan_to_num(X, nan=7), axis=0, return_inverse=True)[1].ravel()
    assert_allclose(model.predict(X), (np.bincount(firsts, y) / np.bincount(firsts))[firsts])


def test_trees_whose_steps_need_a_word_of_their_own(rng):
    dense, y = rng.normal(size=(700, 3)), rng.normal(size=700)
    X = sparse.hstack([sparse.csr_array((700, 2**21)), sparse.csr_array(dense)], "csr")
    theirs = RandomForestRegressor(1).fit(X, y)
    ours = DecorrelatedForestRegressor.from_sklearn(theirs)
    assert ours._model.members.fitted.layout.n_words == 3
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X[:50]), theirs.predict(X[:50]))


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_blocks_and_threads_change_nothing(container, rng):
    X = rng.normal(size=(20_000, 40)) * (rng.random((20_000, 40)) < 0.3)
    model = DecorrelatedForestRegressor(30).fit(X[:500], X[:500].sum(axis=1))
    expected = np.concatenate([model.predict(part) for part in np.split(X, 200)])
    for n_jobs in (1, 3):
        assert_array_equal(model.set_params(n_jobs=n_jobs).predict(container(X)), expected)
