"""How often rows meet in a leaf."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from skforest_ext.inspection.subject import Subject
from skforest_ext.parallel import count_threads, even_spans, map_in_threads
from skforest_ext.trees.explain.neighbours import Library, closest_rows
from skforest_ext.trees.packed.forest import PackedForest
from skforest_ext.trees.packed.walk import NODE

MAX_PAIRS = 2**29
_SAMPLED_ROWS, _LEAVES_PER_TASK, _SECONDS_PER_LEAF = 50, 2**18, 50e-9


def _leaves_of(subject: Subject, forest: PackedForest, X: Any) -> np.ndarray:
    """By row and tree, and numbered through the whole forest."""
    leaves = subject.estimator.apply(subject.transform(X))
    leaves += forest.starts[:-1, NODE]
    return np.ascontiguousarray(leaves, np.int32 if len(forest.nodes) < 2**31 - 1 else np.int64)


def _incidence(leaves: np.ndarray, n_nodes: int) -> Any:
    index_type: Any = leaves.dtype if leaves.size < 2**31 else int
    starts = np.arange(0, leaves.size + 1, leaves.shape[1], dtype=index_type)
    return sparse.csr_array(
        (np.ones(leaves.size, np.float32), leaves.ravel(), starts), (len(leaves), n_nodes)
    )


def _check_size(n_pairs: float) -> None:
    if n_pairs > MAX_PAIRS:
        raise ValueError(
            f"The result would hold about {n_pairs:,.0f} pairs; the limit is {MAX_PAIRS:,}. Ask "
            "for fewer rows, or for a small n_neighbors."
        )


def proximity(model: Any, X: Any, Y: Any = None, n_neighbors: int | None = None) -> Any:
    """The share of the trees in which two rows reach the same leaf.

    Parameters
    ----------
    model : fitted estimator
        One of this package's four with trees, or a `Pipeline` or fitted search that ends in one.
    X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
        The rows to find neighbours for.
    Y : as X, default=None
        The rows to look among. None is X.
    n_neighbors : int, default=None
        Keep only so many of each row's closest; without Y, not the row itself.

    Returns
    -------
    shares : CSR array of shape (n_samples, n_samples of Y)
        Pairs that never meet are not stored.
    """
    if n_neighbors is not None:
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=1)
    subject = Subject(model, may_be_calibrated=True)
    forest = subject.trees("proximity")
    leaves = _leaves_of(subject, forest, X)
    others = leaves if Y is None else _leaves_of(subject, forest, Y)
    by_leaf, n_rows = _incidence(others, len(forest.nodes)).T.tocsr(), len(leaves)
    if n_neighbors is None:
        own = _incidence(leaves, len(forest.nodes))
        sample = own[:: -(-n_rows // _SAMPLED_ROWS)]
        _check_size((sample @ by_leaf).nnz / sample.shape[0] * n_rows)
        counts = own @ by_leaf
    else:
        k, library = min(n_neighbors, len(others)), Library(others, by_leaf.indptr, by_leaf.indices)
        _check_size(k * n_rows)

        def search(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
            return closest_rows(leaves[span[0] : span[1]], library, k, span[0] if Y is None else -1)

        spans = even_spans(n_rows, 1 + leaves.size // _LEAVES_PER_TASK)
        n_threads = count_threads(subject.estimator.n_jobs, _SECONDS_PER_LEAF * leaves.size)
        rows, found = map(
            np.concatenate, zip(*map_in_threads(search, spans, n_threads), strict=True)
        )
        parts = found.ravel(), rows.ravel(), np.arange(0, found.size + 1, k)
        counts = sparse.csr_array(parts, (n_rows, len(others)))
        counts.eliminate_zeros()
    counts.data = counts.data.astype(np.float64) / len(forest)
    counts.sort_indices()
    return counts
