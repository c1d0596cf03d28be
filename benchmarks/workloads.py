"""The workloads on which all peers are timed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, make_classification, make_friedman1

from benchmarks import datasets, tables


class Workload(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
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


def _table(name: str) -> Workload:
    """Four fifths of its rows, with a third of the features, or for classes their root."""
    frame, y = tables.load(name)
    n_features = frame.shape[1]
    max_features = n_features / 3 if tables.TABLES[name].is_regression else n_features**0.5
    return _real((frame, y), len(y) * 4 // 5, int(max_features))


def _words() -> Workload:
    """Texts of about 150 words from Zipf's law. Each of four topics favours a tenth of them."""
    rng, n_rows, n_words = np.random.default_rng(0), 20_000, 30_000
    topics, lengths = rng.integers(0, 4, n_rows), rng.lognormal(4.8, 0.6, n_rows).astype(int) + 1
    odds = np.where(rng.random((4, n_words)) < 0.1, 3, 1) / (np.arange(n_words) + 10)
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), lengths)
    words = np.empty_like(rows)
    for topic, own in enumerate(odds):
        is_own = topics[rows] == topic
        words[is_own] = rng.choice(n_words, is_own.sum(), p=own / own.sum())
    X = sparse.csr_array((np.ones(len(rows)), (rows, words)), (n_rows, n_words))
    return _split(X, topics, 10_000, 173)


def _fingerprints() -> Workload:
    """A dense array of about 50 bits a row, some far commoner than others; 200 of them matter."""
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 2048), np.float32) < np.minimum(rng.lognormal(-4.4, 1.2, 2048), 0.8)
    score = X[:, :200] @ rng.normal(size=200) + 0.5 * rng.normal(size=len(X))
    return _split(X, (score > np.median(score)) * 1, 10_000, 45)


_LARGEST_TABLES = "nycflights", "BudgetFood", "storms", "wa_churn", "Computers", "Caravan"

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
    **{name: partial(_table, name) for name in _LARGEST_TABLES},
    "words": _words,
    "fingerprints": _fingerprints,
}
