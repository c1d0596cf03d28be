import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skforest_ext as sfx
from tests.helpers import linear_data, messy_frame


def naive(model, X, Y):
    mine, theirs = model.apply(X), model.apply(Y)
    return np.array([(row == theirs).mean(axis=1) for row in mine])


def test_it_is_the_share_of_common_leaves():
    X, y = messy_frame()
    model = sfx.DecorrelatedForestRegressor(7).fit(X, y)
    assert_array_equal(sfx.proximity(model, X).toarray(), naive(model, X, X))
    assert_array_equal(sfx.proximity(model, X[:9], X[5:]).toarray(), naive(model, X[:9], X[5:]))
    every = sfx.proximity(model, X[:9], X[5:], n_neighbors=10**9)
    assert_array_equal(every.toarray(), naive(model, X[:9], X[5:]))
    assert every.data.min() > 0


@pytest.mark.parametrize("min_samples_leaf", [1, 30, 400])
@pytest.mark.parametrize("k", [1, 10])
def test_the_closest_are_exact_with_leaves_of_any_size(min_samples_leaf, k):
    X, y = linear_data(3000)
    model = sfx.DecorrelatedForestClassifier(40, min_samples_leaf=min_samples_leaf).fit(X, y > 1)
    found, expected = (
        sfx.proximity(model, X, n_neighbors=k)[:300].toarray(),
        naive(model, X[:300], X),
    )
    np.fill_diagonal(expected, 0)
    assert_allclose(np.sort(found)[:, -k:], np.sort(expected)[:, -k:])
    assert_array_equal(found[found > 0], expected[found > 0])
    assert np.count_nonzero(found, axis=1).max() == k


def test_a_result_too_large_for_memory_is_refused():
    X, y = linear_data(40_000)
    with pytest.raises(ValueError, match=r"pairs; the limit is .* n_neighbors"):
        sfx.proximity(sfx.DecorrelatedForestRegressor(2, max_depth=1).fit(X, y), X)
