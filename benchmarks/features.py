"""The search, the bootstrap's set-up, inspection, trends and DataFrames."""

import functools
import pickle
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split

import skforest_ext as sfx
from benchmarks import datasets
from benchmarks.measure import THREADS, print_table, ratio, seconds
from benchmarks.peers import fit_ours, fit_sklearn
from benchmarks.workloads import WORKLOADS, friedman
from skforest_ext.sampling.bootstrap import Population, plan_bootstrap
from skforest_ext.sampling.chance import Content
from skforest_ext.trees.ranks.ranking import rank_columns

SETTINGS = {"n_jobs": THREADS, "random_state": 0}


def search() -> None:
    """The middle row tells the gain from fewer fits apart from that of a faster grower."""
    work, grid = friedman(5000), {"max_features": [2, 4, 7, 12], "min_samples_leaf": [1, 5, 20]}
    ours, rows = sfx.DecorrelatedForestRegressor(**SETTINGS).fit(work.X, work.y), []
    for name, searcher in {
        "OOBSearchCV": sfx.OOBSearchCV(ours, grid),
        "GridSearchCV of our forest": GridSearchCV(clone(ours).set_params(oob_score=False), grid),
        "GridSearchCV of scikit-learn's": GridSearchCV(RandomForestRegressor(**SETTINGS), grid),
    }.items():
        took = seconds(partial(searcher.fit, work.X, work.y), most=1)
        score = f"{searcher.score(work.X_test, work.y_test):.4f}"
        rows.append(
            {"search": name, "seconds": took, "winner": searcher.best_params_, "held-out R2": score}
        )
    print_table("12 candidates on 5,000 rows, against 5 folds", rows)


def bootstrap() -> None:
    rows = []
    for name in ("diamonds", "classification", "flights", "digits", "wide"):
        work = WORKLOADS[name]()
        ranks, everyone = rank_columns(work.X), np.arange(len(work.y))

        def prepare(work: Any = work, ranks: Any = ranks, everyone: np.ndarray = everyone) -> None:
            numbers = np.unique(work.y, return_inverse=True)[1]
            described = Content(ranks), numbers[None] + 1, numbers * work.classify, None, None
            plan_bootstrap(Population(everyone, len(everyone), *described), None, None, True)

        rows.append(
            {
                "workload": name,
                "% of fit": 100 / ratio(lambda work=work: fit_ours(work, 100), prepare, 1),
            }
        )
    print_table("Preparing the bootstrap: hashing, ordering and finding copies", rows)


def shrinkage() -> None:
    """Where the choice is 0, the last three columns are for a strength of 30."""
    works = {
        name: WORKLOADS[name]()
        for name in ("diamonds", "friedman", "classification", "flights", "26-classes")
    }
    rows = []
    for name, work in works.items():
        work, X = work._replace(X=work.X[:50_000], y=work.y[:50_000]), work.X_test[:10_000]
        fit = functools.partial(fit_ours, work, 100, oob_score=True)
        raw, chosen = fit(), fit(shrinkage="oob")
        strength = chosen.shrinkage_ or 30
        shrunk = fit(shrinkage=strength)
        ratios = {
            "fit": ratio(functools.partial(fit, shrinkage="oob"), fit, warm=False),
            "fit, given a strength": ratio(
                functools.partial(fit, shrinkage=strength), fit, warm=False
            ),
            "predict": ratio(
                functools.partial(shrunk.predict, X), functools.partial(raw.predict, X)
            ),
            "pickle": len(pickle.dumps(shrunk)) / len(pickle.dumps(raw)),
        }
        rows.append(
            {"workload": name, "choice": int(chosen.shrinkage_)}
            | {what: f"{value - 1:+.0%}" for what, value in ratios.items()}
        )
    print_table("What shrinkage adds", rows)


def inspection() -> None:
    rows = []
    for name, work in {
        "friedman, 20,000 rows": friedman(20_000),
        "26-classes": WORKLOADS["26-classes"](),
    }.items():
        ours, theirs = fit_ours(work, 100, oob_score=True), fit_sklearn(work, 100)
        data = work.X, work.y
        row = {
            "workload": name,
            "oob_importance, times as fast": ratio(
                lambda theirs=theirs, data=data: permutation_importance(theirs, *data, n_repeats=1),
                lambda ours=ours, data=data: sfx.oob_importance(ours, *data),
                rounds=1,
            ),
        }
        for inspect in (sfx.oob_curve, sfx.forest_diagnostics):
            row[f"{inspect.__name__}, share of a fit"] = 1 / ratio(
                lambda work=work: fit_ours(work, 100, oob_score=True),
                lambda inspect=inspect, ours=ours, data=data: inspect(ours, *data),
            )
        rows.append(row)
    print_table("Inspection, against permutation_importance and against a fit", rows)


def _regression_split(name: str) -> list[np.ndarray]:
    frame, y = datasets.real(name)
    X = datasets.as_codes(frame)
    return train_test_split(X, y, test_size=max(1000, len(y) // 3), random_state=1)


def trend() -> None:
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(0, 15, 6000), rng.uniform(-2, 2, (6000, 4))]
    y, is_past = 3 * X[:, 0] + 2 * np.sin(3 * X[:, 1]) + rng.normal(0, 0.3, 6000), X[:, 0] < 10
    splits = {name: _regression_split(name) for name in datasets.REGRESSION}
    splits["line and wave, beyond the range"] = [X[is_past], X[~is_past], y[is_past], y[~is_past]]
    rows = []
    for name, (X, X_test, y, y_test) in splits.items():
        plain, trended = (
            sfx.DecorrelatedForestRegressor(trend=trend, **SETTINGS).fit(X, y)
            for trend in (None, "linear")
        )
        errors = [
            root_mean_squared_error(y_test, model.predict(X_test)) for model in (trended, plain)
        ]
        rows.append({"data": name, "RMSE with a trend, against without": errors[0] / errors[1]})
    print_table("Trends", rows)


def _frame_figures(Forest: Any, X: pd.DataFrame, y: np.ndarray, n_splits: int) -> str:
    times, errors = [], []
    for seed in range(n_splits):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
        model = Forest(**SETTINGS).fit(X_train[:1000], y_train[:1000])
        times.append(seconds(partial(model.fit, X_train, y_train), budget=2))
        if is_classifier(model):
            errors.append(1 - model.score(X_test, y_test))
        else:
            errors.append(root_mean_squared_error(y_test, model.predict(X_test)))
    return f"{np.median(times):.2f} ({np.mean(errors):.4g})"


def frames() -> None:
    diamonds, flights = datasets.real("diamonds"), datasets.flights()
    rows = [
        {
            "data": name,
            "as it is": _frame_figures(Forest, frame, y, n_splits),
            "one-hot": _frame_figures(Forest, pd.get_dummies(frame, dtype=np.float32), y, n_splits),
        }
        for name, Forest, (frame, y), n_splits in (
            ("diamonds, forest", sfx.DecorrelatedForestRegressor, diamonds, 5),
            ("diamonds, bagging", sfx.OOBBaggingRegressor, diamonds, 5),
            ("flights, forest", sfx.DecorrelatedForestClassifier, flights, 2),
        )
    ]
    print_table("DataFrames: seconds to fit (held-out RMSE or error rate)", rows)


CASES = {case.__name__: case for case in (search, bootstrap, shrinkage, inspection, trend, frames)}


def run(names: list[str]) -> None:
    for name in names:
        CASES[name]()
