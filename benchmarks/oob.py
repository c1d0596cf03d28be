"""Out-of-bag error beside held-out error, ours and scikit-learn's, at 300 trees.

The error is the mean absolute error, or for classes the Brier score. Each data set is used:

- plain;
- weighted, by lognormal weights with sigma 1.5, in training and in both errors;
- grouped: each row is seen three times with a little jitter, as in repeated measurements;
- copied: a random third of the training rows is appended twice more.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks import datasets
from benchmarks.measure import THREADS, mean_and_error, print_table
from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor

CASES = datasets.REAL
MAX_TRAINING_ROWS = 12_000


def _variants(
    X: np.ndarray, y: np.ndarray, rng: Any
) -> Iterator[tuple[str, np.ndarray, np.ndarray, dict[str, Any]]]:
    n = len(y)
    yield "plain", X, y, {}
    yield "weighted", X, y, {"sample_weight": rng.lognormal(0, 1.5, n)}
    groups = np.repeat(np.arange(n), 3)
    is_measured = np.array([len(np.unique(column)) > 20 for column in X.T])
    jitter = 0.01 * np.nanstd(X, axis=0) * is_measured * rng.normal(size=(3 * n, X.shape[1]))
    yield "grouped", X[groups] + jitter.astype(np.float32), y[groups], {"groups": groups}
    rows = np.r_[:n, np.tile(rng.permutation(n)[: n // 3], 2)]
    yield "copied", X[rows], y[rows], {}


def run(names: list[str]) -> None:
    rows = []
    for name in names:
        (frame, y), rng = datasets.real(name), np.random.default_rng(0)
        X, order, classify = (
            datasets.as_codes(frame),
            rng.permutation(len(y)),
            name not in datasets.REGRESSION,
        )
        train, test = np.split(order, [min(2 * len(y) // 3, MAX_TRAINING_ROWS)])
        settings = {"n_estimators": 300, "oob_score": True, "n_jobs": THREADS, "random_state": 0}
        forests = (
            (DecorrelatedForestClassifier, RandomForestClassifier)
            if classify
            else (DecorrelatedForestRegressor, RandomForestRegressor)
        )
        for variant, X_train, y_train, extra in _variants(X[train], y[train], rng):
            weights, power = extra.get("sample_weight"), 2 if classify else 1
            test_weights = None if weights is None else rng.lognormal(0, 1.5, len(test))
            units = extra.get(
                "groups", np.unique(np.nan_to_num(X_train), axis=0, return_inverse=True)[1]
            )
            figures = []
            for Forest, given in zip(forests, (extra, {"sample_weight": weights}), strict=True):
                model = Forest(**settings).fit(X_train, y_train, **given)
                oob = model.oob_decision_function_[:, 1] if classify else model.oob_prediction_
                held_out = (
                    model.predict_proba(X[test])[:, 1] if classify else model.predict(X[test])
                )
                figures.append(
                    (
                        *mean_and_error(abs(oob - y_train) ** power, weights, units),
                        abs(held_out - y[test]) ** power,
                    )
                )
            (oob, oob_se, losses), (their_oob, _, their_losses) = figures
            (held, held_se), (gap, gap_se) = (
                mean_and_error(each, test_weights, np.arange(len(test)))
                for each in (losses, losses - their_losses)
            )
            is_close = abs(oob - held) <= max(0.1 * held, 2 * np.hypot(oob_se, held_se))
            rows.append(
                {
                    "data": f"{name}, {variant}",
                    "our OOB": oob,
                    "our held-out": held,
                    "gap": f"{oob / held - 1:+.0%}" + ("" if is_close else " (miss)"),
                    "their OOB": their_oob,
                    "their held-out": held - gap,
                    "ours against theirs": f"{gap / (held - gap):+.1%}"
                    + (" (worse)" if gap > 2 * gap_se else ""),
                }
            )
    print_table(
        "A miss is over 10% and two standard errors; worse is by over two standard errors", rows
    )
