"""Comparing procedures on the same rows and folds."""

import contextlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils import check_scalar

from skforest_ext.checks import number_labels
from skforest_ext.model_selection.fold_scores import score_rows
from skforest_ext.model_selection.metrics import Metric, read_metrics
from skforest_ext.model_selection.summary import MetricSummary
from skforest_ext.model_selection.sums import evaluate, sum_folds, without_each
from skforest_ext.model_selection.table import OOFTable, ids_of, predictions_of, usual_metrics
from skforest_ext.model_selection.table.averages import ScoredRows, summarize_rows
from skforest_ext.model_selection.table.joining import matching_rows
from skforest_ext.model_selection.table.procedures import OOFComparison, ProcedureSummary
from skforest_ext.results import plain_text

# A metric that does not pool from sums is scored again without each of so many parts.
_JACKKNIFE_PARTS = 20


def _without_each_unit(metric: Metric, table: OOFTable, units: np.ndarray) -> np.ndarray:
    y, stored, weights = table.y_true, predictions_of(table), table.sample_weight
    if metric.sum_name:
        sums = sum_folds([metric.sum_name], y, stored, weights, units)
        with np.errstate(invalid="ignore"):
            return evaluate(metric.sum_name, without_each(sums))[sums["weight"] > 0]
    figures = np.full(units.max() + 1, np.nan)
    for unit in range(len(figures)):
        with contextlib.suppress(ValueError):  # undefined without it, as with one class left
            figures[unit] = score_rows(metric, y, stored, np.flatnonzero(units != unit), weights)
    return figures


def _half_width(differences: np.ndarray, confidence: float) -> float:
    """By the jackknife. For a mean over rows of equal weight, that is the paired t interval."""
    freedom = len(differences) - 1
    error = np.std(differences) * np.sqrt(freedom)
    return float(error * special.stdtrit(freedom, (1 + confidence) / 2))


def _disagreement(procedures: dict[Any, ProcedureSummary], sign: int) -> list[str]:
    names, figures = (
        list(procedures),
        np.array([[own.fold_mean, own.pooled] for own in procedures.values()]),
    )
    if not sign or np.isnan(figures).any():
        return []
    is_best = np.isclose(figures, sign * (sign * figures).max(axis=0), rtol=1e-12, atol=0)
    if is_best.all(axis=1).any():
        return []
    by_fold, pooled = (repr(plain_text(names[i])) for i in is_best.argmax(axis=0))
    return [
        f"The two averages pick different winners: {by_fold} by fold mean, and {pooled} pooled."
    ]


def compare_oof(
    tables: Mapping[Any, OOFTable], metric: Any = None, confidence: float = 0.95
) -> OOFComparison:
    """Compare procedures that were cross-validated on the same rows and folds.

    Parameters
    ----------
    tables : dict of OOFTable
        By name, the baseline first. They are joined by id and fold, in any row order.
    metric : str or callable, default=None
        One of those that `OOFScorer` takes. None is "mae", or for classes "accuracy".
    confidence : float, default=0.95
        Of the intervals.

    Returns
    -------
    comparison : OOFComparison
        Both averages of each procedure, and its differences from the baseline.
    """
    if not (
        isinstance(tables, Mapping)
        and len(tables) > 1
        and all(isinstance(own, OOFTable) for own in tables.values())
    ):
        raise TypeError('compare_oof takes a dict of two or more OOFTables: {"name": table, ...}.')
    check_scalar(confidence, "confidence", Real, min_val=0, max_val=1, include_boundaries="neither")
    (first, baseline), matches = next(iter(tables.items())), {}
    metric, *others = read_metrics(usual_metrics(baseline)[0] if metric is None else metric)
    if others:
        raise ValueError("compare_oof takes one metric at a time.")
    for name, table in tables.items():
        try:
            matches[name] = matching_rows(table, baseline)
        except ValueError as error:
            raise ValueError(
                f"The table {name!r} does not match its source, {first!r}. {error}"
            ) from None

    groups = next(
        (own.groups[matches[name]] for name, own in tables.items() if own.groups is not None), None
    )
    units = ids_of(baseline).numbered[1] if groups is None else number_labels(groups, "groups")[1]
    if not metric.sum_name:  # by the ids themselves: the numbers of text differ between processes
        units = number_labels(baseline.ids, "ids")[1] if groups is None else units
        units = np.random.default_rng(0).permutation(units.max() + 1)[units] % _JACKKNIFE_PARTS

    def figures_of(name: Any) -> tuple[MetricSummary, np.ndarray]:
        own_units, folds = np.empty((2, len(units)), np.intp)
        own_units[matches[name]], folds[matches[name]], table = units, fold_numbers, tables[name]
        scored = ScoredRows(table.y_true, predictions_of(table), table.sample_weight, None, folds)
        summary = summarize_rows([metric], scored, fold_labels, 0, "fold")[metric.name]
        return summary, _without_each_unit(metric, table, own_units)

    fold_labels, fold_numbers = number_labels(baseline.fold, "fold")
    figures, procedures = {name: figures_of(name) for name in tables}, {}
    base, base_without = figures[first]
    for name, (own, without) in figures.items():
        difference, half = own.pooled - base.pooled, _half_width(without - base_without, confidence)
        interval, by_fold = (difference - half, difference + half), own.per_fold - base.per_fold
        procedures[name] = ProcedureSummary(
            own.pooled, own.fold_mean, difference, interval, own.per_fold, by_fold
        )
    notes = [
        *_disagreement(procedures, metric.sign),
        *dict.fromkeys(own.note for own, _ in figures.values() if own.note),
        f"The {100 * confidence:g}% intervals are over the test "
        f"{'rows' if groups is None else 'groups'}. They leave out the chance in training, so a "
        "new training set may move a difference further.",
    ]
    return OOFComparison(procedures, dict(tables), metric.name, fold_labels, notes)
