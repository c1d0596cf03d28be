"""Defaults against defaults on 24 real tables: held-out error, and time to fit on one thread.

The error is the root mean squared error, for classes of the probabilities, over three folds of up
to 20,000 rows. We get the raw frame, and YDF and LightGBM get its text as categories. scikit-learn
gets it both as ordered codes and one-hot, and is credited with the lower error and the lower time.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing

from benchmarks.datasets import as_codes
from benchmarks.measure import geometric_mean, print_table
from benchmarks.tables import TABLES, load
from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor

CASES = TABLES
N_FOLDS, MAX_ROWS = 3, 20_000
Fit = Callable[[Any, np.ndarray], Callable[[Any], np.ndarray]]


def _estimator(regressor: Any, classifier: Any, **settings: Any) -> Fit:
    def fit(X: Any, y: np.ndarray) -> Any:
        if y.dtype.kind == "f":
            return regressor(random_state=0, **settings).fit(X, y).predict
        return classifier(random_state=0, **settings).fit(X, y).predict_proba

    return fit


def _ydf(X: pd.DataFrame, y: np.ndarray) -> Any:
    import ydf

    ydf.verbose(0)
    task = ydf.Task.REGRESSION if y.dtype.kind == "f" else ydf.Task.CLASSIFICATION
    model = ydf.RandomForestLearner(label="target_", task=task, num_threads=1).train(
        X.assign(target_=y)
    )
    if y.dtype.kind == "f":
        return model.predict
    order = np.argsort([*map(int, model.label_classes())])

    def predict(X: pd.DataFrame) -> np.ndarray:
        shares = model.predict(X)
        return (np.c_[1 - shares, shares] if shares.ndim == 1 else shares)[:, order]

    return predict


def _entrants(frame: pd.DataFrame, is_regression: bool) -> dict[str, tuple[Fit, Any]]:
    from lightgbm import LGBMClassifier, LGBMRegressor

    ours = DecorrelatedForestRegressor, DecorrelatedForestClassifier
    theirs = _estimator(RandomForestRegressor, RandomForestClassifier)
    plain = frame.set_axis([f"x{i}" for i in range(frame.shape[1])], axis=1)
    text = plain.select_dtypes(exclude=["number", "bool"])
    categories = plain.astype(dict.fromkeys(text, "category"))
    entrants = {
        "ours": (_estimator(*ours), frame),
        "with trend": (_estimator(*ours, trend="linear"), frame),
        "codes": (theirs, as_codes(frame)),
        "one-hot": (theirs, pd.get_dummies(categories).to_numpy(np.float32)),
        "YDF": (_ydf, plain.fillna(dict.fromkeys(text, ""))),
        "LightGBM": (_estimator(LGBMRegressor, LGBMClassifier, n_jobs=1, verbose=-1), categories),
    }
    skipped = {"with trend": not is_regression, "one-hot": not text.shape[1]}
    return {name: own for name, own in entrants.items() if not skipped.get(name)}


def _cross_validate(fit: Fit, X: Any, y: np.ndarray) -> tuple[float, float]:
    """The error over all folds, and the median seconds of a fit."""
    squares, times = [], []
    ideal = y if y.dtype.kind == "f" else y[:, None] == np.arange(y.max() + 1)
    for train, test in KFold(N_FOLDS, shuffle=True, random_state=0).split(y):
        X_train, started = _safe_indexing(X, train), time.perf_counter()
        predict = fit(X_train, y[train])
        times.append(time.perf_counter() - started)
        squares.append(np.mean((predict(_safe_indexing(X, test)) - ideal[test]) ** 2))
    return float(np.sqrt(np.mean(squares))), float(np.median(times))


def measure(name: str, only: Any = None) -> dict[str, tuple[float, float]]:
    frame, y = load(name, MAX_ROWS)
    entrants = _entrants(frame, TABLES[name].is_regression).items()
    figures = {who: _cross_validate(*own, y) for who, own in entrants if not only or who in only}
    forms = [figures.pop(form) for form in ("codes", "one-hot") if form in figures]
    return figures | ({"scikit-learn": tuple(np.min(forms, axis=0).tolist())} if forms else {})


def report(results: dict[str, dict[str, tuple[float, float]]]) -> None:
    for is_regression, title in ((True, "Regression"), (False, "Classes")):
        rows = []
        for name, figures in results.items():
            if TABLES[name].is_regression == is_regression:
                error, seconds = figures["scikit-learn"]
                others = {who: own for who, own in figures.items() if who != "scikit-learn"}
                rows.append(
                    {"table": name}
                    | {who: own[0] / error for who, own in others.items()}
                    | {f"{who}, speed": seconds / own[1] for who, own in others.items()}
                )
        if rows:
            means = {key: geometric_mean(row[key] for row in rows) for key in [*rows[0]][1:]}
            rows.append({"table": "geometric mean"} | means)
            rows = [{key: _cell(key, value) for key, value in row.items()} for row in rows]
            print_table(f"{title}: error over scikit-learn's, and times as fast to fit", rows)


def _cell(column: str, value: Any) -> str:
    return value if column == "table" else f"{value:.{1 if 'speed' in column else 3}f}"


def run(names: list[str]) -> None:
    for name in ("Sacramento", "BEPS", "HMDA"):  # so that no time includes compiling
        measure(name, ["ours", "with trend"])
    report({name: measure(name) for name in names})
