import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error

from skforest_ext import merge_forests
from tests.helpers import REGRESSORS

pytestmark = pytest.mark.parametrize("Regressor", REGRESSORS)


def rising(years, n, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(*years, n), rng.uniform(-2, 2, (n, 2))]
    return X, 3 * X[:, 0] + 2 * np.sin(3 * X[:, 1]) + 0.3 * rng.normal(size=n)


def test_it_extrapolates(Regressor, engine):
    (X, y), (X_new, y_new) = rising((0, 10), 800, 0), rising((10, 15), 300, 1)
    plain, trended = (
        root_mean_squared_error(
            y_new,
            Regressor(n_estimators=30, trend=trend, engine=engine, random_state=0)
            .fit(X, y)
            .predict(X_new),
        )
        for trend in (None, "linear")
    )
    assert trended < plain / 4


def test_awkward_columns(Regressor, rng):
    def frame(X):
        return pd.DataFrame(
            {
                "year": X[:, 0] * 1e-12,
                "same": X[:, 0] * 1e9 + 1e15,
                "wave": np.where(rng.random(len(X)) < 0.1, np.nan, X[:, 1]),
                "empty": np.nan,
                "constant": 1.0,
                "side": np.where(X[:, 2] > 0, "left", "right"),
            }
        )

    (X, y), (X_new, y_new) = rising((0, 10), 800, 0), rising((10, 15), 300, 1)
    model = Regressor(trend="linear", random_state=0).fit(frame(X), np.c_[y, 1e9 - y])
    assert root_mean_squared_error(np.c_[y_new, 1e9 - y_new], model.predict(frame(X_new))) < 1.5


def test_the_oob_score_of_noise_stays_honest(Regressor, rng):
    assert (
        Regressor(trend="linear", random_state=0)
        .fit(rng.normal(size=(200, 60)), rng.normal(size=200))
        .oob_score_
        <= 0
    )


def test_the_trends_average_to_one_linear_model(Regressor):
    (X, y), X_new = rising((0, 10), 300, 0), rising((-5, 15), 50, 1)[0]
    X_new[::3, 0] = np.nan
    parts = [
        Regressor(n_estimators=4, trend="linear").fit(X[rows], y[rows])
        for rows in (X[:, 0] < 5, X[:, 0] >= 5)
    ]
    merged = merge_forests(parts)
    assert_allclose(merged.predict(X_new), np.mean([part.predict(X_new) for part in parts], axis=0))
    assert_array_equal(merged.predict(X_new)[:1], merged.predict(X_new[:1]))
