"""Both averages of any metric, from the out-of-fold rows themselves."""

import contextlib
from typing import NamedTuple

import numpy as np

from skforest_ext.model_selection.fold_scores import score_rows
from skforest_ext.model_selection.metrics import Metric
from skforest_ext.model_selection.summary import CVSummary, add_metric
from skforest_ext.model_selection.sums import evaluate, pool, sum_folds
from skforest_ext.scoring import Predictions, takes_weights


class ScoredRows(NamedTuple):
    """An entry per prediction."""

    y: np.ndarray
    stored: Predictions
    weights: np.ndarray | None
    shared_weights: np.ndarray | None  # a row's weight split among its predictions, if any repeat
    folds: np.ndarray  # numbered from 0


def _add_row_metric(summary: CVSummary, metric: Metric, scored: ScoredRows) -> None:
    y, stored, weights, shared_weights, folds = scored
    has_scores = stored.probabilities is not None or stored.decisions is not None
    if metric.methods and "predict" not in metric.methods and not has_scores:
        raise ValueError(f"{metric.name} needs class probabilities, which this table lacks.")
    everyone, per_fold = np.arange(len(y)), np.full(len(summary.folds), np.nan)
    pooled = score_rows(metric, y, stored, everyone, weights)
    by_fold = np.split(np.argsort(folds, kind="stable"), np.cumsum(summary.fold_sizes)[:-1])
    for fold, rows in enumerate(by_fold):
        with contextlib.suppress(ValueError):  # it took all the rows, so it is undefined for these
            per_fold[fold] = score_rows(metric, y, stored, rows, weights)
    per_row, note = None, ""
    if shared_weights is not None and takes_weights(metric.scorer):
        per_row = score_rows(metric, y, stored, everyone, shared_weights)
    elif shared_weights is not None:
        per_row, note = np.nan, f"per_row needs {metric.name} to take sample_weight."
    add_metric(summary, metric, per_fold, pooled, per_row, note)


def summarize_rows(
    metrics: list[Metric], scored: ScoredRows, labels: np.ndarray, n_failed: int, unit: str
) -> CVSummary:
    """`labels` name the folds, and `unit` says what they are."""
    y, stored, weights, shared_weights, folds = scored
    names = [metric.sum_name for metric in metrics if metric.sum_name]
    sums = sum_folds(names, y, stored, weights, folds)
    shared = None if shared_weights is None else sum_folds(names, y, stored, shared_weights)
    summary = CVSummary(labels, sums, weights is not None, n_failed, unit)
    for metric in metrics:
        if name := metric.sum_name:
            per_row = float(evaluate(name, shared)[0]) if shared else None
            add_metric(
                summary, metric, evaluate(name, sums), evaluate(name, pool(sums))[0], per_row
            )
        else:
            _add_row_metric(summary, metric, scored)
    return summary
