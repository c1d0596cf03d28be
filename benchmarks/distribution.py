"""Quantiles, calibrated probabilities and neighbours, beside their peers."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold

import skforest_ext as sfx
from benchmarks import tables
from benchmarks.datasets import as_codes
from benchmarks.measure import THREADS, PeakMemory, geometric_mean, print_table, seconds
from benchmarks.workloads import WORKLOADS, friedman

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def _out_of_fold(
    predict: Callable[..., np.ndarray], X: Any, y: np.ndarray
) -> tuple[np.ndarray, float]:
    """The predictions over three folds, and the seconds that fitting and predicting took."""
    take, folds = getattr(X, "iloc", X), list(KFold(3, shuffle=True, random_state=0).split(y))
    started = time.perf_counter()
    parts = [predict(take[train], y[train], take[test]) for train, test in folds]
    took = time.perf_counter() - started
    return np.concatenate(parts)[np.argsort(np.concatenate([test for _, test in folds]))], took


def _pinball(y: np.ndarray, found: np.ndarray) -> float:
    gaps = y[:, None] - found
    return float(np.maximum(gaps * LEVELS, gaps * np.subtract(LEVELS, 1)).mean())


def _our_quantiles(X: Any, y: np.ndarray, new: Any) -> np.ndarray:
    model = sfx.DecorrelatedForestRegressor(random_state=0).fit(X, y)
    return np.c_[model.predict(new, quantiles=LEVELS), model.predict(new)]


def _with_means(rows: list[dict[str, Any]], *names: str) -> list[dict[str, Any]]:
    return [
        *rows,
        {"table": "geometric mean"}
        | {name: geometric_mean(row[name] for row in rows) for name in names},
    ]


def quantiles() -> None:
    """The peer is credited with the lower loss and the lower time of its two leaf sizes."""
    rows, warm = [], friedman(300)
    _our_quantiles(warm.X, warm.y, warm.X)
    for name in (name for name, table in tables.TABLES.items() if table.is_regression):
        frame, y = tables.load(name, 10_000)
        _our_quantiles(frame[:300], y[:300], frame[:9])
        found, took = _out_of_fold(_our_quantiles, frame, y)
        theirs = [
            _out_of_fold(
                lambda X, y, new, leaf=leaf: (
                    RandomForestQuantileRegressor(min_samples_leaf=leaf, random_state=0)
                    .fit(X, y)
                    .predict(new, LEVELS)
                ),
                np.nan_to_num(as_codes(frame), nan=-1),  # it takes no NaN
                y,
            )
            for leaf in (1, 5)
        ]
        hits = (found[:, 0] <= y) & (y <= found[:, 4])
        fifths = [own.mean() for own in np.array_split(hits[np.argsort(found[:, -1])], 5)]
        rows.append(
            {
                "table": name,
                "pinball loss": _pinball(y, found[:, :-1])
                / min(_pinball(y, own) for own, _ in theirs),
                "times as fast": min(own for _, own in theirs) / took,
                "90% covers": f"{hits.mean():.1%}",
                "in its worst fifth": f"{min(fifths):.1%}",
            }
        )
    print_table(
        "Quantiles against quantile-forest", _with_means(rows, "pinball loss", "times as fast")
    )


def calibration() -> None:
    rows, forest = [], sfx.DecorrelatedForestClassifier(random_state=0)
    models = (
        sfx.OOBCalibratedClassifier(forest),
        CalibratedClassifierCV(
            RandomForestClassifier(random_state=0),
            cv=StratifiedKFold(5, shuffle=True, random_state=0),
        ),
    )
    for name in (name for name, table in tables.TABLES.items() if not table.is_regression):
        frame, y = tables.load(name)
        models[0].fit(frame[::9], y[::9])
        (ours, took), (theirs, needed) = (
            _out_of_fold(lambda X, y, new, model=model: model.fit(X, y).predict_proba(new), X, y)
            for model, X in zip(models, (frame, as_codes(frame)), strict=True)
        )
        rows.append(
            {
                "table": name,
                "log loss": log_loss(y, ours) / log_loss(y, theirs),
                "times as fast": needed / took,
            }
        )
    print_table(
        "Against 5-fold CalibratedClassifierCV", _with_means(rows, "log loss", "times as fast")
    )


def neighbours() -> None:
    rows = []
    for name, work in (
        ("friedman", friedman(100_000)),
        ("classification", WORKLOADS["classification"]()),
    ):
        model = getattr(sfx, f"DecorrelatedForest{'Classifier' if work.classify else 'Regressor'}")(
            n_jobs=THREADS
        )
        sfx.proximity(model.fit(work.X[:500], work.y[:500]), work.X[:500], n_neighbors=10)
        fit = seconds(partial(model.fit, work.X, work.y), most=1)
        with PeakMemory() as peak:
            took = seconds(partial(sfx.proximity, model, work.X, n_neighbors=10), most=1)
        rows.append({"workload": name, "seconds": took, "fits": took / fit, "MB": peak.bytes / 1e6})
    print_table("Ten neighbours for each of 100,000 rows", rows)


CASES = {case.__name__: case for case in (quantiles, calibration, neighbours)}


def run(names: list[str]) -> None:
    for name in names:
        CASES[name]()
