"""Checking what `fit` was given, and preparing it once for all members."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skforest_ext.checks import check_groups, check_weights, number_labels
from skforest_ext.data.records import frame_of_records
from skforest_ext.data.schema import Schema
from skforest_ext.data.schema_learning import learn_schema, lists_columns
from skforest_ext.data.tables import check_size, check_table, column_names
from skforest_ext.data.targets import Targets, read_targets
from skforest_ext.fitting.settings import Sampling, Settings
from skforest_ext.magnitudes import check_magnitude, multiply_weights
from skforest_ext.sampling.bootstrap import Bootstrap, Population, plan_bootstrap
from skforest_ext.sampling.chance import Content
from skforest_ext.sampling.hashing import checksum, content_matrix, hash_rows, rank_targets
from skforest_ext.sampling.weights import class_factors
from skforest_ext.scoring import as_scorer, check_weighable
from skforest_ext.trees.native.parameters import is_tree
from skforest_ext.trees.packed.matrices import cast_matrix
from skforest_ext.trees.ranks.ranking import Ranks, SparseRanks, rank_columns, rank_sparse_columns


@dataclass(frozen=True, eq=False)
class TrainingSet:
    schema: Schema
    matrix: Any  # all the caller's rows, in the type that trees compare
    coarsened: np.ndarray
    ranks: Ranks | SparseRanks | None  # of the rows `kept`, until the grower has its tables
    kept: np.ndarray
    targets: Targets
    target_ranks: np.ndarray  # (n_outputs, len(kept)), from 1
    score_weights: np.ndarray | None
    is_grouped: bool
    bootstrap: Bootstrap
    fingerprint: int  # of X and y as given
    bag_fingerprint: int  # of all that decides the bags, in any row order
    n_jobs: int | None
    table: Any = None  # X as given, for members that are not trees

    @property
    def kept_sources(self) -> np.ndarray:
        """The training rows' places among the rows `kept`."""
        sources = self.bootstrap.sources
        return (
            sources
            if len(self.kept) == self.matrix.shape[0]
            else np.searchsorted(self.kept, sources)
        )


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

    matrix = cast_matrix(matrix, not np.can_cast(matrix.dtype, np.float32))
    rank = rank_sparse_columns if sparse.issparse(matrix) else rank_columns
    ranks = rank(matrix if keeps_all else matrix[kept], n_jobs)
    coarsened, content = ranks.coarsened, Content(ranks)
    matrix = cast_matrix(matrix, bool(coarsened.any()))

    target_ranks = rank_targets(targets, kept)
    classes = (target_ranks[0] - 1) * (targets.outputs.count == 1 and targets.outputs.n_classes > 0)
    both_weights = (None if own is None else own[kept] for own in (score_weights, weights))
    rows = Population(kept, n_rows, content, target_ranks, classes, *both_weights)
    bootstrap = plan_bootstrap(rows, groups, sampling.max_samples, sampling.replace)
    hashes = hash_rows(matrix, targets, target_ranks if keeps_all else None)
    sampler = bootstrap.sampler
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
            np.r_[sampler.n_draws, sampler.replace, sampler.strata[1:-1]],
        ),
        n_jobs,
    )


def _read_features(settings: Settings, X: Any, n_outputs: int) -> tuple[Schema, Any]:
    """The schema, and X as numbers."""
    is_fast = settings.uses_grower(n_outputs)
    if lists_columns(settings.categorical_features) and not is_fast:
        raise ValueError(
            "categorical_features lists columns to split by subsets of levels, which only this "
            'package\'s own grower does. It needs trees, engine="auto", and for absolute error one '
            "output. Change those, or pass categorical_features=None for ordered codes."
        )
    if is_tree(settings.template) or settings.has_trend:
        constrained = np.flatnonzero(settings.template.monotonic_cst) if is_fast else None
        return learn_schema(X, settings.categorical_features, constrained, settings.owner)
    table = check_table(X, settings.owner, numeric=False)
    check_size(table)
    return Schema(table.shape[1], column_names(X)), content_matrix(table)


def read_training_set(
    settings: Settings, X: Any, y: Any, sample_weight: Any, groups: Any, earlier: Schema | None
) -> TrainingSet:
    """With an `earlier` schema, X is read by its columns."""
    X = frame_of_records(X) if earlier is None else earlier.align(X, settings.owner)
    schema, matrix = _read_features(settings, X, math.prod(np.asarray(y).shape[1:]))
    schema = dataclasses.replace(schema, names=earlier.names) if earlier else schema
    targets = read_targets(y, matrix.shape[0], settings.classify, settings.owner)
    if not settings.classify:
        check_magnitude(targets.numbers, "y")
    data = prepare_training_set(
        schema, matrix, targets, sample_weight, groups, settings.sampling, settings.n_jobs
    )
    if not isinstance(settings.oob_score, bool):
        check_weighable(as_scorer(settings.oob_score), data.score_weights)
    table = None if is_tree(settings.template) else check_table(X, settings.owner, numeric=False)
    return dataclasses.replace(data, table=table)
