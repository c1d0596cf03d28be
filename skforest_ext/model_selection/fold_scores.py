"""The numbers that the scorers record of each fold, and reading them back.

scikit-learn keeps one number per key and fold, and nothing else survives `n_jobs`. So each
statistic has a key, and all of them are computed together when the first is asked for.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics._scorer import _Scorer

from skforest_ext.checks import check_weights
from skforest_ext.model_selection.folds import methods_for, predict_with
from skforest_ext.model_selection.metrics import Metric
from skforest_ext.model_selection.summary import CVSummary, add_metric
from skforest_ext.model_selection.sums import BY_OUTPUT, NEEDS, Sums, evaluate, pool, sum_folds
from skforest_ext.scoring import Predictions, score_predictions

# A numeric `error_score` fills every key alike, which the first two can never be.
_COUNTS = ("n_rows", "neg_n_rows", "weight", "weighted", "n_outputs")


def score_rows(
    metric: Metric, y: np.ndarray, stored: Predictions, rows: np.ndarray, weights: np.ndarray | None
) -> float:
    """A metric that does not pool from sums, in its natural units."""
    return metric.scorer_sign * float(score_predictions(metric.scorer, y, stored, rows, weights))


def _flag_of(metric: Metric) -> str:
    """The key that is 0 where the metric raised, and its own key holds `error_score`."""
    return f"has_{metric.name}"


@dataclass(frozen=True, eq=False)
class Ledger:
    """Which numbers to record for some metrics."""

    metrics: list[Metric]
    max_outputs: int

    @property
    def sum_names(self) -> list[str]:
        return [metric.sum_name for metric in self.metrics if metric.sum_name]

    @property
    def _sum_keys(self) -> dict[str, list[str]]:
        return {
            need: [f"{need}_{output}" for output in range(self.max_outputs)]
            if need in BY_OUTPUT
            else [need]
            for name in self.sum_names
            for need in NEEDS[name]
        }

    @property
    def keys(self) -> list[str]:
        own = [*_COUNTS, *(key for keys in self._sum_keys.values() for key in keys)]
        own += [_flag_of(metric) for metric in self.metrics if not metric.sum_name]
        clashes = {metric.key for metric in self.metrics}.intersection(own)
        if clashes:
            raise ValueError(
                f"{clashes.pop()!r} is the name of a recorded sum; give the metric another in a "
                "dict."
            )
        return [metric.key for metric in self.metrics] + own

    def record(self, y: Any, stored: Predictions, weights: Any) -> dict[str, Any]:
        """Each key's number; for a metric that is undefined in this fold, its `ValueError`."""
        y = np.asarray(y)
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if weights is not None:
            weights = np.asarray(weights, np.float64)
            weights = check_weights(weights, len(y)) if weights.any() else weights
        sums = sum_folds(self.sum_names, y, stored, weights)
        counts = len(y), -len(y), sums["weight"][0], weights is not None, y[0:1].size
        numbers = dict(zip(_COUNTS, counts, strict=True))
        for need, keys in self._sum_keys.items():
            numbers.update(zip(keys, [*sums[need].ravel(), *[0.0] * len(keys)], strict=False))
        errors = {}
        for metric in self.metrics:
            if metric.sum_name:
                value = evaluate(metric.sum_name, sums)[0]
            else:
                try:
                    value = score_rows(metric, y, stored, np.arange(len(y)), weights)
                except ValueError as error:
                    value, errors[metric.key] = np.nan, error
                numbers[_flag_of(metric)] = metric.key not in errors
            numbers[metric.key] = -value if metric.sign < 0 else value
        return {key: float(number) for key, number in numbers.items()} | errors

    def scored_folds(self, recorded: Mapping[str, np.ndarray]) -> np.ndarray:
        return (recorded["n_rows"] > 0) & (recorded["neg_n_rows"] == -recorded["n_rows"])

    def summarize(self, recorded: Mapping[str, np.ndarray]) -> CVSummary:
        """`recorded` has each key's numbers, fold by fold."""
        scored = self.scored_folds(recorded)
        numbers = {key: np.where(scored, recorded[key], 0.0) for key in self.keys}
        n_outputs = max(int(numbers["n_outputs"].max()), 1)
        sums: Sums = {"n_rows": numbers["n_rows"], "weight": numbers["weight"]}
        for need, keys in self._sum_keys.items():
            sums[need] = (
                np.column_stack([numbers[key] for key in keys[:n_outputs]])
                if need in BY_OUTPUT
                else numbers[need]
            )
        summary = CVSummary(
            np.arange(len(scored)), sums, bool(numbers["weighted"].any()), int((~scored).sum())
        )
        for metric in self.metrics:
            per_fold, pooled, note = numbers[metric.key] * (metric.sign or 1), np.nan, ""
            if metric.sum_name is None:
                per_fold[numbers[_flag_of(metric)] == 0] = np.nan
                note = (
                    f"Pooled {metric.name} needs the rows: call cross_validate with "
                    "return_estimator=True and return_indices=True, then summarize(results, X, y)."
                )
            elif n_outputs > self.max_outputs and NEEDS[metric.sum_name][0] in BY_OUTPUT:
                note = f"Pooled {metric.name} needs a scorer with max_outputs={n_outputs}."
            else:
                pooled = evaluate(metric.sum_name, pool(sums))[0]
            add_metric(summary, metric, per_fold, pooled, note=note)
        return summary


class LedgerEntry(_Scorer):
    """The scorer of one key."""

    def __init__(self, ledger: Ledger, key: str) -> None:
        super().__init__(None, 1, {}, ["predict", "predict_proba", "decision_function"])
        self._ledger, self._key = ledger, key
        with config_context(enable_metadata_routing=True):
            self.set_score_request(sample_weight=True)

    def _accept_sample_weight(self) -> bool:
        return True

    def _score(
        self, method_caller: Any, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None
    ) -> float:
        # scikit-learn makes a new `method_caller` for each fold, and hands it to every key.
        records = vars(method_caller).setdefault("skforest_ext", {})
        if self._ledger not in records:
            stored = predict_with(estimator, X, methods_for(self._ledger.metrics, estimator))
            records[self._ledger] = self._ledger.record(y_true, stored, sample_weight)
        value = records[self._ledger][self._key]
        if isinstance(value, ValueError):
            raise value
        return float(value)

    def __repr__(self) -> str:
        return f"<scorer of {self._key}>"
