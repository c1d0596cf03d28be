"""The two objects for `scoring=`, which report fold-mean and pooled figures side by side."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skforest_ext.model_selection.fold_scores import Ledger, LedgerEntry
from skforest_ext.model_selection.folds import (
    methods_for,
    methods_for_table,
    predict_with,
    take_rows,
)
from skforest_ext.model_selection.metrics import SUM_METRICS, find_metric, read_metrics
from skforest_ext.model_selection.out_of_fold import Source
from skforest_ext.model_selection.summary import Comparison, CVSummary
from skforest_ext.model_selection.table import OOFTable

_AVERAGES = ("pooled", "fold_mean")


def _recorded(
    ledger: Ledger, results: Mapping[str, Any], split: str, candidate: int | None = None
) -> dict[str, np.ndarray]:
    """Each key's numbers, from `cross_validate`'s results or from a candidate's `cv_results_`."""
    prefixes = (
        []
        if candidate is None
        else [
            match[1]
            for key in results
            if (match := re.fullmatch(rf"(split\d+_){split}_n_rows", key))
        ]
    )
    try:
        if candidate is None or not prefixes:
            return {key: np.asarray(results[f"{split}_{key}"], np.float64) for key in ledger.keys}
        return {
            key: np.array([results[f"{p}{split}_{key}"][candidate] for p in prefixes])
            for key in ledger.keys
        }
    except KeyError as error:
        advice = ", and return_train_score=True" if split == "train" else ""
        raise ValueError(
            f"The results have no {error}. Get them with this scorer as scoring={advice}."
        ) from None


def _summarize_candidates(
    ledger: Ledger, results: Mapping[str, Any], split: str = "test"
) -> list[CVSummary]:
    return [
        ledger.summarize(_recorded(ledger, results, split, i))
        for i in range(len(results["params"]))
    ]


class BestCandidate(str):
    """For `refit=`. As a function it picks the winner; as a string it tells `score` its key."""

    _arguments: tuple[Ledger, str, str]

    def __new__(cls, ledger: Ledger, metric: str, average: str) -> BestCandidate:
        self = super().__new__(cls, find_metric(ledger.metrics, metric).key)
        self._arguments = ledger, metric, average
        return self

    def __reduce__(self) -> Any:
        return type(self), self._arguments

    def __call__(self, results: Mapping[str, Any]) -> int:
        ledger, metric, average = self._arguments
        summaries = _summarize_candidates(ledger, results)
        values = np.array(
            [np.nan if each.n_failed else getattr(each[metric], average) for each in summaries]
        )
        if np.isnan(values).all():
            why = summaries[0][metric].note or "Each has a fold that failed."
            raise ValueError(f"No candidate has a {average} {metric}. {why}")
        return int(np.nanargmax(find_metric(ledger.metrics, metric).sign * values))

    def __repr__(self) -> str:
        return f"best({self._arguments[1]!r}, average={self._arguments[2]!r})"


class _FoldScorers(dict[str, LedgerEntry]):
    """A dict of scorers: each metric's, and those of the sums that pool it."""

    def __init__(self, metrics: Any = "mae", *, max_outputs: int = 4) -> None:
        check_scalar(max_outputs, "max_outputs", Integral, min_val=1)
        self._ledger = Ledger(read_metrics(metrics), max_outputs)
        super().__init__({key: LedgerEntry(self._ledger, key) for key in self._ledger.keys})

    def __missing__(self, key: str) -> LedgerEntry:
        raise KeyError(
            f"{key!r}: the metrics' keys are {[metric.key for metric in self._ledger.metrics]}"
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({[metric.name for metric in self._ledger.metrics]})"

    def summarize(self, results: Any, *, split: str = "test") -> CVSummary:
        """Both averages of each metric.

        Parameters
        ----------
        results : dict or fitted search
            What `cross_validate` returned, or a search, whose winner is summarised.
        split : "test" or "train", default="test"
            Which rows' scores to read.

        Returns
        -------
        summary : CVSummary
            The fold-mean and pooled figures.
        """
        if not hasattr(results, "get_params"):
            if "params" in results:
                raise ValueError("Pass the fitted search itself, not its cv_results_.")
            return self._ledger.summarize(_recorded(self._ledger, results, split))
        if not hasattr(results, "best_index_"):
            raise ValueError(
                "The search has no winner. Fit it with refit=scorer.best(...), or call compare."
            )
        return self._ledger.summarize(
            _recorded(self._ledger, results.cv_results_, split, results.best_index_)
        )

    def compare(self, search: Any, *, split: str = "test") -> Comparison:
        """Both averages for each candidate of a fitted search.

        Parameters
        ----------
        search : fitted search
            One that had this scorer as `scoring`.
        split : "test" or "train", default="test"
            Which rows' scores to read.

        Returns
        -------
        comparison : Comparison
            A row for each candidate.
        """
        results = search.cv_results_
        return Comparison(results["params"], _summarize_candidates(self._ledger, results, split))

    def best(self, metric: str, average: str = "pooled") -> BestCandidate:
        """Pick a search's winner. A candidate with a failed fold never wins.

        Parameters
        ----------
        metric : str
            One of this scorer's.
        average : "pooled" or "fold_mean", default="pooled"
            Which value of it decides.

        Returns
        -------
        refit : callable
            For `refit=`.
        """
        if average not in _AVERAGES:
            raise ValueError(f"average must be one of {_AVERAGES}, not {average!r}.")
        try:
            found = find_metric(self._ledger.metrics, metric)
        except KeyError as error:
            raise ValueError(error.args[0]) from None
        if not found.sign:
            raise ValueError(
                f"It is not known whether a higher {metric} is better: wrap it in make_scorer."
            )
        if average == "pooled" and not found.sum_name:
            raise ValueError(
                f'A search keeps no rows, so it cannot pool {metric}: use average="fold_mean".'
            )
        return BestCandidate(self._ledger, metric, average)


class FoldAggregator(_FoldScorers):
    """Metrics that pool exactly from sums, for `scoring=` in `cross_validate` and in searches.

    Parameters
    ----------
    metrics : str or list of str, default="mae"
        Any of "mae", "mse", "rmse", "mape", "r2", "accuracy", "log_loss" and "brier".
    max_outputs : int, default=4
        For how many columns of y to keep the sums that RMSE and R2 need of each.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.model_selection import cross_validate
    >>> from skforest_ext import FoldAggregator
    >>> scorer = FoldAggregator("mae")
    >>> zero = DummyRegressor(strategy="constant", constant=0)
    >>> results = cross_validate(zero, [[0], [0], [0]], [1, 1, 10], cv=2, scoring=scorer)
    >>> summary = scorer.summarize(results)
    >>> summary["mae"].fold_mean, summary["mae"].pooled
    (5.5, 4.0)
    """

    def __init__(self, metrics: Any = "mae", *, max_outputs: int = 4) -> None:
        super().__init__(metrics, max_outputs=max_outputs)
        for metric in self._ledger.metrics:
            if metric.sum_name is None:
                raise ValueError(
                    f"{metric.name} does not pool from sums, as {', '.join(SUM_METRICS)} do. "
                    "Use OOFScorer, which pools any metric from the rows."
                )


class OOFScorer(_FoldScorers):
    """Any metric for `scoring=`, pooled from the out-of-fold rows.

    Parameters
    ----------
    metrics : str, callable, list or dict, default="mae"
        The names that `FoldAggregator` takes, scikit-learn's scorer names, scorers, or
        functions `metric(y_true, y_pred)`. A dict gives them names.
    max_outputs : int, default=4
        For how many columns of y to keep the sums that RMSE and R2 need of each.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.model_selection import cross_validate
    >>> from skforest_ext import OOFScorer
    >>> scorer, X, y = OOFScorer("median_absolute_error"), [[0], [0], [0]], [1, 1, 10]
    >>> zero = DummyRegressor(strategy="constant", constant=0)
    >>> kept = {"return_estimator": True, "return_indices": True}
    >>> results = cross_validate(zero, X, y, cv=2, scoring=scorer, **kept)
    >>> scorer.summarize(results, X, y)["median_absolute_error"].pooled
    1.0
    """

    def summarize(
        self,
        results: Any,
        X: Any = None,
        y: Any = None,
        *,
        sample_weight: Any = None,
        split: str = "test",
    ) -> CVSummary:
        """Both averages of each metric.

        Parameters
        ----------
        results : dict or fitted search
            What `cross_validate` returned, or a search, whose winner is summarised.
        X, y, sample_weight : array-like, default=None
            The rows, as `table` takes them. Without them, only metrics of sums are pooled.
        split : "test" or "train", default="test"
            Which rows' scores to read; "train" only without X and y.

        Returns
        -------
        summary : CVSummary
            The fold-mean and pooled figures.
        """
        if X is None and y is None and sample_weight is None:
            return super().summarize(results, split=split)
        if X is None or y is None or split != "test":
            raise ValueError("To pool from the rows, give both X and y, and leave split as it is.")
        table = self.table(results, X, y, sample_weight=sample_weight)
        return table.summarize(self._ledger.metrics)

    def table(
        self,
        results: Any,
        X: Any,
        y: Any,
        ids: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        version: Any = None,
        *,
        allow_group_overlap: bool = False,
    ) -> OOFTable:
        """Predict each fold again, check that against what was recorded, and keep the rows.

        Parameters
        ----------
        results : dict
            From `cross_validate` with `return_estimator=True` and `return_indices=True`.
        X, y, ids, groups, sample_weight, version, allow_group_overlap
            As in `cross_validate_oof`.

        Returns
        -------
        table : OOFTable
            A row for each prediction.
        """
        if not (isinstance(results, Mapping) and "estimator" in results and "indices" in results):
            raise ValueError(
                "This needs cross_validate's results with return_estimator=True and "
                "return_indices=True."
            )
        source = Source(X, y, ids, groups, sample_weight)
        recorded = _recorded(self._ledger, results, "test")
        splits = source.check_splits(
            zip(results["indices"]["train"], results["indices"]["test"], strict=True),
            allow_group_overlap,
        )
        predictions = {}
        for fold in np.flatnonzero(self._ledger.scored_folds(recorded)).tolist():
            estimator, (train, test) = results["estimator"][fold], splits[fold]
            methods = methods_for(self._ledger.metrics, estimator) | methods_for_table(estimator)
            predictions[fold] = predict_with(
                estimator, take_rows(estimator, X, test, train), methods
            )
            weights = None
            if recorded["weighted"][fold]:
                if source.weights is None:
                    raise ValueError(
                        "The folds were scored with weights: pass the same sample_weight."
                    )
                weights = source.weights[test]
            replay = self._ledger.record(source.y[test], predictions[fold], weights)
            for key, replayed in replay.items():
                if isinstance(replayed, ValueError):
                    continue
                if not np.isclose(replayed, recorded[key][fold], rtol=1e-5, atol=0, equal_nan=True):
                    raise ValueError(
                        f"Fold {fold} gives {key} = {replayed:.6g}, but {recorded[key][fold]:.6g} "
                        "was recorded. X, y and sample_weight must be those that cross_validate "
                        "got, in the same order."
                    )
        return source.table(splits, predictions, version)
