"""Checking what `fit` was given, and preparing it once for all members."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import compute_sample_weight

from skforest_ext.checks import check_groups, check_weights, number_labels
from skforest_ext.ensemble.bootstrap import Bootstrap, plan_bootstrap
from skforest_ext.ensemble.content import (
    DenseContent,
    SparseContent,
    checksum,
    hash_ranks,
    hash_values,
)
from skforest_ext.ensemble.schema import Schema
from skforest_ext.ensemble.targets import Targets
from skforest_ext.magnitudes import multiply_weights
from skforest_ext.trees.keys import checked_values
from skforest_ext.trees.ranks import Ranks, rank_columns


class Sampling(NamedTuple):
    """The parameters that decide which rows are drawn."""

    max_samples: Any
    replace: bool
    class_weight: Any


@dataclass(frozen=True, eq=False)
class TrainingSet:
    schema: Schema
    matrix: Any  # all the caller's rows, in the type that trees compare
    coarsened: np.ndarray
    ranks: Ranks | None  # of the rows `kept`; None for sparse input
    kept: np.ndarray
    targets: Targets
    target_ranks: np.ndarray  # (n_outputs, len(kept)), from 1
    score_weights: np.ndarray | None
    is_grouped: bool
    bootstrap: Bootstrap
    fingerprint: int  # of X and y as given
    bag_fingerprint: int  # of all that decides the bags, in any row order
    n_jobs: int | None

    @property
    def kept_sources(self) -> np.ndarray:
        """The training rows' places among the rows `kept`."""
        sources = self.bootstrap.sources
        return (
            sources
            if len(self.kept) == self.matrix.shape[0]
            else np.searchsorted(self.kept, sources)
        )


def cast_matrix(matrix: Any, needs_float64: bool) -> Any:
    """As trees compare it; infinities are refused."""
    dtype = np.float64 if needs_float64 else np.float32
    if sparse.issparse(matrix):
        values = checked_values(matrix.data, dtype)
        return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    return checked_values(matrix, dtype)


def _rank_targets(targets: Targets, rows: Any) -> np.ndarray:
    numbers = targets.numbers[rows].astype(np.int32 if targets.outputs.classes else np.float64)
    return np.array([number_labels(column, "y")[1] + 1 for column in numbers.T], np.int32)


def hash_rows(matrix: Any, targets: Targets, target_ranks: np.ndarray | None = None) -> np.ndarray:
    """Of X and y, blind to the last digits that a round trip through text may change."""
    target_ranks = _rank_targets(targets, slice(None)) if target_ranks is None else target_ranks
    with np.errstate(over="ignore"):
        rounded = targets.numbers.astype(np.float32)
    return hash_values(matrix, hash_values(rounded, hash_ranks(target_ranks)))


def class_factors(
    class_weight: Any, targets: Targets, weights: np.ndarray | None
) -> list[np.ndarray]:
    """Each row's weight by its class, for each output. "balanced" evens the classes' totals."""
    if isinstance(class_weight, str):
        return balancing_factors(targets.numbers, weights)
    pairs = [(class_weight, targets.given)]
    if isinstance(class_weight, list) and len(class_weight) == targets.outputs.count > 1:
        pairs = list(zip(class_weight, targets.given.T, strict=True))
    factors = [compute_sample_weight(*pair) for pair in pairs]
    if not all(np.isfinite(own).all() and own.min() >= 0 for own in factors):
        raise ValueError("class_weight must hold finite numbers that are not negative.")
    return factors


def balancing_factors(codes: np.ndarray, weights: np.ndarray | None) -> list[np.ndarray]:
    factors = []
    for labels in codes.astype(np.intp).T:
        totals = np.bincount(labels, weights)
        even_share = totals.sum() / np.count_nonzero(totals)
        factors.append((even_share / np.where(totals > 0, totals, np.inf))[labels])
    return factors


def prepare_training_set(
    schema: Schema,
    matrix: Any,
    targets: Targets,
    sample_weight: Any,
    groups: Any,
    sampling: Sampling,
    n_jobs: int | None,
) -> TrainingSet:
    n_rows = matrix.shape[0]
    weights = check_weights(sample_weight, n_rows)
    if weights is not None:
        weights = multiply_weights([weights]) if np.ptp(weights) else None
    score_weights = weights
    if groups is not None:
        groups = number_labels(check_groups(groups, n_rows), "groups")[1]
    if sampling.class_weight is not None:
        factors = class_factors(sampling.class_weight, targets, weights)
        weights = multiply_weights(factors if weights is None else [*factors, weights])
    kept = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    keeps_all = len(kept) == n_rows

    content: DenseContent | SparseContent
    if sparse.issparse(matrix):
        matrix, ranks, coarsened = (
            cast_matrix(matrix, False),
            None,
            np.zeros(schema.n_features, bool),
        )
        content = SparseContent(matrix if keeps_all else matrix[kept])
    else:
        matrix = cast_matrix(matrix, matrix.dtype != np.float32)
        ranks = rank_columns(matrix if keeps_all else matrix[kept], n_jobs)
        coarsened, content = ranks.coarsened, DenseContent(ranks.columns)
        matrix = cast_matrix(matrix, bool(coarsened.any()))

    target_ranks = _rank_targets(targets, kept)
    bootstrap = plan_bootstrap(
        content,
        target_ranks,
        kept,
        n_rows,
        None if weights is None else weights[kept],
        groups,
        sampling.max_samples,
        sampling.replace,
    )
    hashes, sampler = (
        hash_rows(matrix, targets, target_ranks if keeps_all else None),
        bootstrap.sampler,
    )
    return TrainingSet(
        schema,
        matrix,
        coarsened,
        ranks,
        kept,
        targets,
        target_ranks,
        score_weights,
        groups is not None,
        bootstrap,
        checksum(hashes),
        checksum(
            hashes[bootstrap.sources],
            bootstrap.units,
            sampler.unit_weights,
            np.array([sampler.n_draws, sampler.replace]),
        ),
        n_jobs,
    )
