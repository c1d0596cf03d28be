import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from skforest_ext.trees.ranks.ranking import rank_columns


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranks_are_dense_and_missing_is_zero(dtype, rng):
    X = rng.choice([np.nan, -2.5, -0.0, 0.0, 1e-30, 7, -3e38], (500, 19)).astype(dtype)
    expected = np.nan_to_num(rankdata(X, "dense", axis=0, nan_policy="omit"))
    assert_array_equal(rank_columns(X).columns.T, expected)


def test_only_visible_coarsening_keeps_float64(rng):
    n = 100_000
    columns = {
        "uniform": (rng.random(n), False),
        "prices": (rng.integers(0, 10**6, n) / 100, False),
        "rounding noise": (rng.choice([0.1 + 0.2, 0.3], n), False),
        "timestamps": (1.7e9 + np.arange(n), True),
        "a few timestamps": (np.r_[1.7e9 + np.arange(100), rng.random(n - 100)], True),
        "two long ids": (2.0**40 + rng.integers(0, 2, n), True),
    }
    X, expected = zip(*columns.values(), strict=True)
    assert rank_columns(np.column_stack(X)).coarsened.tolist() == list(expected)
