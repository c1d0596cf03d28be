"""Growing trees in other processes, on a cluster of local workers too."""

import os
import signal

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor, merge_forests
from tests.ensemble.test_training import AfterThree
from tests.helpers import linear_data


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**settings, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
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
