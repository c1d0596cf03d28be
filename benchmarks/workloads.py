"""The workloads on which all peers are timed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits, make_classification, make_friedman1

from benchmarks import datasets


class Workload(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    max_features: int
    seed: int = 0

    @property
    def classify(self) -> bool:
        return self.y.dtype.kind == "i"


def _split(X: np.ndarray, y: np.ndarray, n_train: int, max_features: int) -> Workload:
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:n_train], order[n_train:]
    X = X.astype(np.float32)
    return Workload(X[train], y[train], X[test], y[test], max_features)


def friedman(n_rows: int) -> Workload:
    return _split(*make_friedman1(n_rows + 100_000, 20, noise=1, random_state=0), n_rows, 6)


def _classes(n_rows: int, n_test: int, n_features: int, **settings: int) -> Workload:
    X, y = make_classification(n_rows + n_test, n_features, random_state=0, **settings)
    return _split(X, y, n_rows, int(n_features**0.5))


def _with_missing() -> Workload:
    X, y = make_friedman1(150_000, 20, noise=1, random_state=1)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    return _split(X, y, 50_000, 6)


def _real(frame_and_target: tuple, n_train: int, max_features: int) -> Workload:
    frame, y = frame_and_target
    return _split(datasets.as_codes(frame), y, n_train, max_features)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "diamonds": lambda: _real(datasets.real("diamonds"), 43_000, 9),
    "friedman": lambda: friedman(50_000),
    "classification": lambda: _classes(100_000, 100_000, 50, n_informative=15),
    "flights": lambda: _real(datasets.flights(), 262_000, 3),
    "digits": lambda: _split(*load_digits(return_X_y=True), 1300, 8),
    "26-classes": lambda: _classes(
        20_000, 20_000, 16, n_informative=12, n_classes=26, n_clusters_per_class=1
    ),
    "wide": lambda: _classes(20_000, 10_000, 800, n_informative=30),
    "missing": _with_missing,
    "million": lambda: friedman(1_000_000),
}
