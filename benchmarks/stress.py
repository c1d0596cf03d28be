"""Awkward inputs, the paths through scikit-learn's own fit, small data, scaling and start-up."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.datasets import load_iris, make_friedman1
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import skforest_ext as sfx
from benchmarks.measure import THREADS, print_table, ratio, seconds
from benchmarks.peers import fit_ours, fit_sklearn
from benchmarks.workloads import WORKLOADS, Workload, friedman


def _compare(ours: Any, theirs: Any, X: Any, y: np.ndarray) -> dict[str, float]:
    for model in (ours, theirs):
        model.set_params(n_jobs=THREADS, random_state=0, oob_score=False)
    theirs.fit(X[:1000], y[:1000])
    return {
        "fit": ratio(lambda: theirs.fit(X, y), lambda: ours.fit(X, y)),
        "predict": ratio(lambda: theirs.predict(X), lambda: ours.predict(X)),
    }


def _compare_forests(
    X: Any, y: np.ndarray, engine: str = "auto", **settings: Any
) -> dict[str, float]:
    task = "Classifier" if y.dtype.kind == "i" else "Regressor"
    settings = {"n_estimators": 20, "max_features": 0.5} | settings
    ours, theirs = (
        getattr(sfx, f"DecorrelatedForest{task}"),
        getattr(ensemble, f"RandomForest{task}"),
    )
    return _compare(ours(engine=engine, shrinkage=0, **settings), theirs(**settings), X, y)


def awkward() -> None:
    rng, n = np.random.default_rng(0), 20_000
    X, y = make_friedman1(n, 10, noise=1, random_state=0)
    steps, classes = np.arange(5000.0), np.digitize(y, np.quantile(y, [0.25, 0.5, 0.75]))
    rare = (rng.random((n, 300)) < 0.01) * 1.0
    cases = {
        "sorted columns": (np.sort(X, axis=0), y, {}),
        "mostly constant columns": (np.c_[X[:, :3], np.ones((n, 60))], y, {}),
        "heavy ties": ((3 * X).round(), y, {}),
        "rare indicators": (
            rare,
            rare[:, :30].sum(axis=1) + rng.normal(size=n),
            {"max_features": "sqrt"},
        ),
        "heavy tails": (rng.standard_cauchy((n, 10)), rng.standard_cauchy(n), {}),
        "pure noise": (X, rng.integers(0, 2, n), {}),
        "deep: alternating labels": (
            steps[:, None],
            np.arange(5000) % 2,
            {"bootstrap": False, "n_estimators": 4},
        ),
        "deep: exponential target": (np.c_[steps, X[:5000, 0]], np.exp(steps / 25), {}),
        "entropy": (X, classes, {"criterion": "entropy"}),
        "300 classes": (X, np.argsort(np.argsort(y)) % 6000 // 20, {"n_estimators": 6}),
        "5 outputs": (X, y[:, None] + rng.normal(size=(n, 5)), {}),
        "min_samples_leaf=20": (X, y, {"min_samples_leaf": 20}),
        "max_depth=2": (X, y, {"max_depth": 2}),
    }
    rows = [
        {"input": name} | _compare_forests(X, y, **settings)
        for name, (X, y, settings) in cases.items()
    ]
    print_table("Awkward inputs: times as fast as scikit-learn", rows)


def _setting_ratios(name: str, settings: dict[str, Any]) -> dict[str, float]:
    """Against the faster of scikit-learn and, where it has the setting, scikit-learn-intelex."""
    from sklearnex import ensemble as intelex

    work, is_random = WORKLOADS[name](), "splitter" in settings
    work = work._replace(X=work.X[:20_000], y=work.y[:20_000])
    work = work._replace(y=abs(work.y))  # for Poisson
    if "monotonic_cst" in settings:
        settings = {"monotonic_cst": np.sign(np.corrcoef(work.X.T, work.y)[-1, :-1].round(1))}
    kind = "ExtraTreesRegressor" if is_random else "RandomForestRegressor"
    own = {"bootstrap": True} if is_random else settings
    peers = [ensemble, intelex] if is_random or "max_leaf_nodes" in settings else [ensemble]
    ratios = []
    for library in peers:
        peer = getattr(library, kind)(40, max_features=work.max_features, n_jobs=THREADS, **own)
        fit_peer = partial(peer.fit, work.X, work.y)
        ratios.append(
            ratio(fit_peer, lambda: fit_ours(work, 40, **settings), rounds=1 + len(peers))
        )
    return {name: min(ratios)}


def settings() -> None:
    cases: dict[str, dict[str, Any]] = {
        "poisson": {"criterion": "poisson"},
        "absolute_error": {"criterion": "absolute_error"},
        "monotonic_cst": {"monotonic_cst": "the correlations' signs"},
        "ccp_alpha=0.01": {"ccp_alpha": 0.01},
        "max_leaf_nodes=64": {"max_leaf_nodes": 64},
        "random splits": {"splitter": "random"},
    }
    rows = [
        {"setting": name} | _setting_ratios("friedman", own) | _setting_ratios("Computers", own)
        for name, own in cases.items()
    ]
    print_table("Other settings, 40 trees: times as fast as the fastest peer", rows)


def delegated() -> None:
    X, y = make_friedman1(10_000, 10, noise=1, random_state=0)
    rows = [{"path": 'engine="sklearn"'} | _compare_forests(X, y, engine="sklearn")]
    for member, n_rows in ((Ridge(), 10_000), (KNeighborsRegressor(), 3000)):
        pair = sfx.OOBBaggingRegressor(member, 20), ensemble.BaggingRegressor(member, 20)
        rows.append(
            {"path": f"bagged {type(member).__name__}"} | _compare(*pair, X[:n_rows], y[:n_rows])
        )
    print_table("Members that scikit-learn fits: times as fast as its own ensemble", rows)


def small() -> None:
    iris, few = Workload(*load_iris(return_X_y=True) * 2, 2), friedman(150)
    rows = [
        {"case": f"fit on 150 rows, {name}, n_jobs={n_jobs}, oob_score={oob}"}
        | {
            "ratio": ratio(
                lambda work=work, n_jobs=n_jobs: fit_sklearn(work, 100, n_jobs=n_jobs),
                lambda work=work, n_jobs=n_jobs, oob=oob: fit_ours(
                    work, 100, n_jobs=n_jobs, oob_score=oob
                ),
            )
        }
        for name, work in (("iris", iris), ("Friedman", few))
        for n_jobs, oob in ((1, False), (1, True))
    ]
    work = friedman(10_000)
    frame = pd.DataFrame(work.X).add_prefix("x").assign(count=np.arange(10_000) % 7)
    ours, theirs = (fit(work._replace(X=frame), 100, n_jobs=1) for fit in (fit_ours, fit_sklearn))
    lines = iter([frame.iloc[[i]] for i in range(2000)])
    latency = ratio(lambda: theirs.predict(next(lines)), lambda: ours.predict(next(lines)))
    print_table(
        "Small inputs: times as fast as scikit-learn",
        [*rows, {"case": "one-row DataFrame", "ratio": latency}],
    )


def scaling() -> None:
    works = {n: friedman(n) for n in (10_000, 100_000, 1_000_000)}
    fit_ours(works[10_000], 2)
    times = {
        n: seconds(lambda work=work: fit_ours(work, 30), budget=4) for n, work in works.items()
    }
    rows = [
        {
            "rows": f"{n:,}",
            "seconds": times[n],
            "ratio": times[n] / times[n // 10] if n // 10 in times else None,
        }
        for n in times
    ]
    print_table("Friedman 1, 30 trees: time against ten times fewer rows", rows)


_FIRST_USE = """
import time
import sklearn.ensemble
from sklearn.datasets import make_friedman1
X, y = make_friedman1(500)
started = time.perf_counter()
from skforest_ext import DecorrelatedForestRegressor
imported = time.perf_counter()
DecorrelatedForestRegressor().fit(X, y).predict(X)
print(imported - started, time.perf_counter() - imported)
"""


def startup() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for process in ("first ever", "second", "third"):
            output = subprocess.check_output(
                [sys.executable, "-c", _FIRST_USE], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            importing, using = map(float, output.split())
            rows.append(
                {
                    "process": process,
                    "import": importing,
                    "fit and predict": using,
                    "total": importing + using,
                }
            )
    print_table("Start-up: seconds beyond importing scikit-learn's forests", rows)


CASES = {case.__name__: case for case in (awkward, settings, delegated, small, scaling, startup)}


def run(names: list[str]) -> None:
    for name in names:
        CASES[name]()
