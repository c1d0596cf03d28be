"""Growing trees in other processes, on a cluster of local workers too."""

import contextlib
import multiprocessing
import os
import signal
import warnings

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
    merge_forests,
)
from skforest_ext.parallel import count_threads
from tests.helpers import AfterThree, linear_data


@contextlib.contextmanager
def local_cluster(**settings):
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(**settings, **local, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        client.amm.stop()  # or, at its own times, Dask drops the copies that idle workers hold
        yield client


@pytest.fixture(scope="module")
def client():
    with local_cluster(n_workers=2, threads_per_worker=1) as client:
        yield client


def assert_same_forest(model, X, y):
    local = type(model)(**model.get_params()).set_params(n_jobs=1).fit(X, y)
    assert_array_equal(model.predict(X), local.predict(X))
    assert_array_equal(model.oob_prediction_, local.oob_prediction_)


@pytest.mark.parametrize(
    "settings", [{}, {"engine": "sklearn", "n_estimators": 4}, {"trend": "linear"}]
)
def test_worker_processes_grow_the_same_forest(settings):
    X, y = linear_data(20_000)
    with joblib.parallel_config(backend="loky", max_nbytes=1000):
        model = (
            DecorrelatedForestRegressor(16, n_jobs=2, random_state=0)
            .set_params(**settings)
            .fit(X, y)
        )
    assert_same_forest(model, X, y)


def test_a_cluster_of_one_thread():
    X, y = linear_data()
    with local_cluster(n_workers=1, threads_per_worker=1):  # noqa: SIM117
        with joblib.parallel_config(backend="dask"):
            model = DecorrelatedForestRegressor(8, random_state=0).fit(X, y)
    assert_same_forest(model, X, y)


def test_local_threads_do_not_follow_the_size_of_a_cluster():
    with local_cluster(n_workers=1, threads_per_worker=100):  # noqa: SIM117
        with joblib.parallel_config(backend="dask"):
            assert count_threads(2, seconds=60) == 2
            assert count_threads(-1, seconds=60) == joblib.cpu_count()


def threads_of_a_fit():
    with warnings.catch_warnings(action="error"):
        DecorrelatedForestRegressor(20, n_jobs=2).fit(*linear_data(5000))
        return count_threads(2, seconds=60)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_pools_worker_gets_its_threads():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threads_of_a_fit).get(timeout=120) == 2


def test_other_members_predict_where_processes_are_preferred():
    X, y = linear_data()
    model = OOBBaggingRegressor(Ridge(), 4, n_jobs=1).fit(X, y)
    expected = model.predict(X)
    with joblib.parallel_config(prefer="processes"):
        assert_array_equal(model.set_params(n_jobs=2).predict(X), expected)


def test_a_cluster_grows_the_same_forest_and_gets_the_data_once(client):
    X, y = linear_data(20_000)
    with joblib.parallel_config(backend="dask"):
        model = DecorrelatedForestRegressor(80, random_state=0).fit(X, y)
    assert_same_forest(model, X, y)

    def history(dask_worker):
        fetched = [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]
        return dask_worker.state.executed_count, fetched

    counts, fetched = zip(*client.run(history).values(), strict=True)
    # The first worker made the data, each fetched or held it, and each grew at least one batch.
    assert sorted(map(len, fetched)) == [0, 1]
    assert min(count + len(keys) for count, keys in zip(counts, fetched, strict=True)) >= 3


@pytest.mark.timeout(180)
def test_searches_and_folds_on_a_cluster_finish(client):
    (X, y), model = linear_data(), DecorrelatedForestRegressor(8, random_state=0)
    search = GridSearchCV(model, {"max_depth": [1, 5]}, cv=3, n_jobs=-1, error_score="raise")
    with joblib.parallel_config(backend="dask"):
        scores = cross_val_score(model, X, y, n_jobs=-1)
        assert search.fit(X, y).best_params_ == {"max_depth": 5}
    assert_array_equal(scores, cross_val_score(model, X, y))


@pytest.mark.parametrize("victim", [0, 1])
def test_a_worker_may_die_mid_fit(client, victim):
    X, y = linear_data(20_000)
    client.wait_for_workers(2)
    pid = sorted(client.run(os.getpid).values())[victim]
    model = DecorrelatedForestRegressor(80, random_state=0).set_callbacks(
        AfterThree(lambda: os.kill(pid, signal.SIGKILL))
    )
    with joblib.parallel_config(backend="dask"):
        model.fit(X, y)
    assert pid not in client.run(os.getpid).values()
    assert_same_forest(model, X, y)


def test_forests_of_a_dask_frames_partitions_merge(client, rng):
    frame = pd.DataFrame({"x": rng.normal(size=900), "town": np.repeat(list("abcdef"), 150)})
    frame["label"] = np.where(frame["x"] > 0, "high", "low")

    def fit(part):
        return DecorrelatedForestClassifier(10).fit(part[["x", "town"]], part["label"])

    parts = dd.from_pandas(frame, npartitions=3).to_delayed()
    merged = merge_forests(dask.compute(*map(dask.delayed(fit), parts)))
    assert merged.n_estimators_ == 30
    assert merged.score(frame[["x", "town"]], frame["label"]) > 0.98
