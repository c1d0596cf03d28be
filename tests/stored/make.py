"""Write this release's stored models: `python -m tests.stored.make`, under each scikit-learn.

The files of earlier formats stay, so that every later release is tested against them.
"""

import pickle
from pathlib import Path

import numpy as np
import sklearn
from sklearn.tree import DecisionTreeClassifier

from skforest_ext import DecorrelatedForestRegressor, OOBBaggingClassifier, cross_validate_oof
from skforest_ext.ensemble.storage import FORMAT_VERSION


def outputs_of(model, X):
    results = [model.predict(X), np.array(model.estimators_samples_[0]), model.oob_counts_]
    return [
        *results,
        model.predict_proba(X) if hasattr(model, "classes_") else model.predict_interval(X),
    ]


def main():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), rng.integers(0, 40, 400), 1.7e9 + np.arange(400)]
    y = X[:, 0] + X[:, 1] % 3 + rng.normal(size=400)
    X[::9, 0] = np.nan
    tree, labels = (
        DecisionTreeClassifier(max_depth=4),
        np.array(["a", "b", "c"])[np.digitize(y, [0, 2])],
    )
    cases = [
        (
            DecorrelatedForestRegressor(9, max_depth=6, categorical_features=[1], trend="linear"),
            X,
            y,
            {},
        ),
        (
            DecorrelatedForestRegressor(5, criterion="absolute_error"),
            X[:60, :2],
            y[:60],
            {"groups": np.arange(60) // 2},
        ),
        (
            OOBBaggingClassifier(tree, 4, max_features=1, voting="hard"),
            X[:, :2],
            labels,
            {"sample_weight": 1 + X[:, 1]},
        ),
    ]
    models = []
    for model, features, target, extra in cases:
        model.set_params(random_state=0).fit(features, target, **extra)
        models.append((model, features, target, outputs_of(model, features[:40])))
    table = cross_validate_oof(
        cases[2][0], X[:50, :2], labels[:50], cv=2, ids=[f"r{i}" for i in range(50)]
    )
    release = ".".join(sklearn.__version__.split(".")[:2])
    path = Path(__file__).with_name(f"format{FORMAT_VERSION}-sklearn{release}.pkl")
    path.write_bytes(
        pickle.dumps((models, table, table.summarize("log_loss")["log_loss"].pooled), protocol=5)
    )


if __name__ == "__main__":
    main()
