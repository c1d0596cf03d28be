"""Write this release's stored objects: `python -m tests.stored.make`, under each scikit-learn.

The files of earlier formats stay, so that every later release is tested against them. Data is
kept as plain arrays, since a pickled frame need not outlive its pandas.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.tree import DecisionTreeRegressor

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    FoldAggregator,
    OOBBaggingClassifier,
    OOBBaggingRegressor,
    OOBCalibratedClassifier,
    OOBSearchCV,
    OOFScorer,
    cross_validate_oof,
    merge_forests,
    oob_curve,
)
from skforest_ext.model.storage import FORMAT_VERSION

N_ROWS, N_ASKED = 240, 25


def features(columns, form):
    frame = pd.DataFrame(columns)
    numbers = frame[["size", "rooms"]].fillna(0).to_numpy()
    return {"frame": frame, "array": numbers, "sparse": sparse.csr_array(numbers)}[form]


def model_answers(model, X, y):
    asked = X[:N_ASKED]
    answers = {"predict": model.predict(asked)}
    if hasattr(model, "classes_"):
        answers["predict_proba"] = model.predict_proba(asked)
    if hasattr(model, "feature_importances_"):
        answers["importances"] = model.feature_importances_
    if hasattr(model, "oob_score_"):
        answers["oob_score"] = model.oob_score_
        answers["bag"] = model.estimators_samples_[-1].astype(np.uint8)
        answers["curve"] = oob_curve(model, X, y).scores
        if not hasattr(model, "classes_"):
            answers["interval"] = model.predict_interval(asked, 0.8)
    return answers


def search_answers(search, X, y):
    answers = model_answers(search.best_estimator_, X, y) | {"score": search.score(X, y)}
    if isinstance(search.scoring, dict):
        answers["pooled"] = [each["mae"].pooled for each in search.scoring.compare(search)]
    return answers | {"best": search.best_index_}


def answers_of(fitted, X, y):
    return (search_answers if hasattr(fitted, "cv_results_") else model_answers)(fitted, X, y)


def table_answers(table):
    return {
        f"{metric} by {by}": [figures.fold_mean, figures.pooled, figures.per_row]
        for by in ("fold", "group")
        for metric in ("accuracy", "log_loss")
        for figures in [table.summarize(metric, by=by)[metric]]
    }


def make_data():
    rng = np.random.default_rng(0)
    size, town = rng.normal(size=N_ROWS).round(2), rng.integers(0, 36, N_ROWS)
    amount = (size + town % 3 + rng.normal(size=N_ROWS)).round(1)
    columns = {
        "size": np.where(rng.random(N_ROWS) < 0.1, np.nan, size),
        "rooms": rng.integers(0, 4, N_ROWS),
        "town": [f"town {number}" if number else None for number in town],
        "sold": np.datetime64("2020-01-01", "s") + rng.integers(0, 10**4, N_ROWS),
    }
    targets = {
        "amount": amount,
        "amounts": np.c_[amount, -size],
        "label": np.array(["low", "mid", "top"])[np.digitize(amount, [0, 2])],
        "flags": np.c_[amount > 1, size > 0].astype(int),
    }
    return columns, targets, {"sample_weight": 1 + town % 4 / 2, "groups": np.arange(N_ROWS) // 3}


def make_cases():
    """By name: the estimator, the form of X, the target, and what else `fit` gets."""
    Forest, Voters = DecorrelatedForestRegressor, DecorrelatedForestClassifier
    small = {"n_estimators": 6, "max_depth": 4, "random_state": 0}
    bagged = {"n_estimators": 6, "random_state": 0}
    both, grid = ["sample_weight", "groups"], {"min_samples_leaf": [1, 30]}
    sums, rows = FoldAggregator(["mae", "r2"]), OOFScorer(["mae", "neg_median_absolute_error"])
    return {
        "levels": (Forest(6, random_state=0), "frame", "amount", []),
        "weights": (Forest(**small), "array", "amount", ["sample_weight"]),
        "groups": (Voters(**small, oob_score="neg_log_loss"), "frame", "label", both),
        "trend": (Forest(**small, trend="linear"), "frame", "amounts", []),
        "hard": (Voters(**small, voting="hard", class_weight="balanced"), "frame", "label", []),
        "flags": (Voters(**small), "array", "flags", []),
        "sparse": (Forest(**small), "sparse", "amount", []),
        "monotonic": (Forest(**small, monotonic_cst=[1, 0]), "array", "amount", []),
        "bagged trees": (
            OOBBaggingRegressor(DecisionTreeRegressor(max_depth=3), max_features=2, **bagged),
            "frame",
            "amount",
            [],
        ),
        "ridge": (OOBBaggingRegressor(Ridge(), **bagged), "array", "amount", both),
        "logistic": (OOBBaggingClassifier(LogisticRegression(), **bagged), "array", "label", []),
        "shrunk": (Voters(**small, shrinkage=5), "frame", "label", []),
        "medians": (Forest(**small, criterion="absolute_error"), "frame", "amount", []),
        "calibrated": (OOBCalibratedClassifier(Voters(**small)), "frame", "label", both),
        "several metrics": (
            OOBSearchCV(Forest(**small), grid, ["r2", "neg_max_error"], refit="r2"),
            "frame",
            "amount",
            [],
        ),
        "oob search": (OOBSearchCV(Forest(**small), grid), "array", "amount", both),
        "grid of sums": (
            GridSearchCV(Forest(**small), grid, scoring=sums, refit=sums.best("mae"), cv=2),
            "array",
            "amount",
            [],
        ),
        "grid of rows": (
            GridSearchCV(Forest(**small), grid, scoring=rows, refit="neg_mae", cv=2),
            "array",
            "amount",
            [],
        ),
    }


def main():
    columns, targets, extras = make_data()
    cases = {}
    for name, (estimator, form, target, given) in make_cases().items():
        X, y = features(columns, form), targets[target]
        estimator.fit(X, y, **{key: extras[key] for key in given})
        cases[name] = pickle.dumps(estimator), form, target, given, answers_of(estimator, X, y)
    merged = merge_forests([pickle.loads(cases[name][0]) for name in ("weights", "monotonic")])
    answers = answers_of(merged, features(columns, "array"), targets["amount"])
    cases["merged"] = pickle.dumps(merged), "array", "amount", [], answers

    table = cross_validate_oof(
        LogisticRegression(),
        features(columns, "array")[:40],
        targets["label"][:40],
        ShuffleSplit(3, test_size=0.3, random_state=0),
        ids=[f"r{i}" for i in range(40)],
        version="v1",
        allow_group_overlap=True,
        **{key: values[:40] for key, values in extras.items()},
    )
    stored = {
        "data": (columns, targets, extras),
        "cases": cases,
        "table": (pickle.dumps(table), table_answers(table)),
        "csv": table.to_frame().to_csv(index=False),
    }
    release = ".".join(sklearn.__version__.split(".")[:2])
    path = Path(__file__).with_name(f"format{FORMAT_VERSION}-full-sklearn{release}.pkl")
    path.write_bytes(pickle.dumps(stored, protocol=5))


if __name__ == "__main__":
    main()
