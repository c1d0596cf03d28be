"""From a data set, its splits and each fold's predictions to an `OOFTable`."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from skforest_ext.checks import check_labels, check_weights, number_labels, some
from skforest_ext.classes import align_shares, shares_by_output
from skforest_ext.model_selection.folds import (
    fit_parameters,
    methods_for_table,
    predict_with,
    take_rows,
    uses_groups,
)
from skforest_ext.model_selection.table import OOFTable, Origin, with_origin
from skforest_ext.model_selection.table.ids import Ids
from skforest_ext.scoring import Predictions

Split = tuple[np.ndarray, np.ndarray]


def _join_probabilities(folds: list[Predictions], n_outputs: int) -> tuple[Any, Any]:
    """On the classes of all folds: one that a fold's training rows lacked gets 0 there."""
    parts = [shares_by_output(fold.probabilities, fold.classes, n_outputs) for fold in folds]
    classes = [np.unique(np.concatenate(own)) for own in zip(*(k for _, k in parts), strict=True)]
    joined = [
        np.concatenate([align_shares([own[i]], [known[i]], [every]) for own, known in parts])
        for i, every in enumerate(classes)
    ]
    return (joined[0], classes[0]) if n_outputs == 1 else (joined, classes)


def _join_predictions(folds: list[Predictions]) -> Predictions:
    predicted, first = np.concatenate([fold.predicted for fold in folds]), folds[0]
    is_single, probabilities, classes, decisions = predicted.ndim == 1, None, None, None
    if first.probabilities is not None:
        probabilities, classes = _join_probabilities(folds, predicted[:1].size)
    # Decisions about different sets of classes cannot be lined up.
    if is_single and all(
        f.decisions is not None and np.array_equal(f.classes, first.classes) for f in folds
    ):
        decisions = np.concatenate([fold.decisions for fold in folds if fold.decisions is not None])
        decisions, classes = (
            (decisions, first.classes)
            if decisions.shape[1:] in ((), first.classes.shape)
            else (None, classes)
        )
    return Predictions(predicted, classes, probabilities, decisions)


class Source:
    """The rows that are cross-validated."""

    def __init__(self, X: Any, y: Any, ids: Any, groups: Any, sample_weight: Any) -> None:
        indexable(X, y)
        self.y, n_rows = np.asarray(y), len(y)
        self.ids = Ids(np.arange(n_rows) if ids is None else ids, n_rows)
        self.ids.check_unique()
        self.groups = None if groups is None else check_labels(groups, n_rows, "groups")
        self.weights = check_weights(sample_weight, n_rows)

    def check_splits(self, splits: Iterable[Any], allow_group_overlap: bool) -> list[Split]:
        """The splits as row numbers, if none tests a row or a group that it trains on."""
        rows = np.arange(len(self.y))
        try:
            checked = [(rows[train], rows[test]) for train, test in splits]
        except IndexError as error:
            raise ValueError(f"The splits do not fit these {len(rows)} rows: {error}") from None
        units = [("ids", self.ids.values, rows)]
        if self.groups is not None and not allow_group_overlap:
            units.append(("groups", *number_labels(self.groups, "groups")))
        for name, labels, numbers in units:
            for fold, (train, test) in enumerate(checked):
                is_trained = np.zeros(len(labels), bool)
                is_trained[numbers[train]] = True
                shared = np.unique(numbers[test][is_trained[numbers[test]]])
                if len(shared):
                    advice = (
                        " Use a group splitter, or allow_group_overlap=True."
                        if name == "groups"
                        else ""
                    )
                    raise ValueError(
                        f"The train and test rows of fold {fold} overlap in the {name} "
                        f"{some(labels[shared])}.{advice}"
                    )
        return checked

    def table(
        self, splits: list[Split], predictions: dict[int, Predictions], version: Any
    ) -> OOFTable:
        """`predictions` lacks the folds that failed."""
        if not predictions:
            raise ValueError("Every fold failed.")
        tests = [splits[fold][1] for fold in predictions]
        rows, stored = np.concatenate(tests), _join_predictions(list(predictions.values()))
        table = OOFTable(
            self.y[rows],
            stored.predicted,
            np.repeat(list(predictions), [*map(len, tests)]),
            self.ids.values[rows],
            None if self.groups is None else self.groups[rows],
            None if self.weights is None else self.weights[rows],
            version,
            proba=stored.probabilities,
            decision=stored.decisions,
            classes=stored.classes,
        )
        return with_origin(
            table, Origin(self.ids.values, splits, rows, len(splits) - len(predictions))
        )


def _fit_and_predict(
    model: Any, X: Any, y: Any, fold: int, split: Split, parameters: dict[str, Any]
) -> Predictions:
    train, test = split
    parameters = {name: values[train] for name, values in parameters.items()}
    try:
        model.fit(take_rows(model, X, train, train), _safe_indexing(y, train), **parameters)
        return predict_with(model, take_rows(model, X, test, train), methods_for_table(model))
    except Exception as error:
        error.add_note(f"This happened in fold {fold}.")
        raise


def cross_validate_oof(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = None,
    ids: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    version: Any = None,
    n_jobs: int | None = None,
    *,
    allow_group_overlap: bool = False,
) -> OOFTable:
    """Cross-validate any estimator with any splitter, and keep every prediction.

    Parameters
    ----------
    model : estimator
        A clone of it is fitted on each fold.
    X, y : array-like
        The rows and their targets.
    cv : int, splitter or iterable, default=None
        As in `cross_validate`. Test sets may overlap one another, or leave rows out. With
        `groups`, None or a number keeps each group in one fold.
    ids : array-like of shape (n_samples,), default=None
        A unique id for each row. The default is its position.
    groups : array-like of shape (n_samples,), default=None
        For the splitter, for the model if its `fit` takes them, and for the table.
    sample_weight : array-like of shape (n_samples,), default=None
        For the model if its `fit` takes them, and for the table's metrics.
    version : str, default=None
        A name for the procedure, so that tables of different ones are not mixed.
    n_jobs : int, default=None
        How many folds to fit at once.
    allow_group_overlap : bool, default=False
        Whether a group may be on both sides of a split, as in a forecast for known shops. The
        groups then only label the table and reach the splitter; the model does not get them.

    Returns
    -------
    table : OOFTable
        A row for each prediction.
    """
    X, y = indexable(X, y)
    source = Source(X, y, ids, groups, sample_weight)
    kept_apart = None if allow_group_overlap else source.groups
    splitter = check_cv(cv, y, classifier=is_classifier(model))
    if kept_apart is not None and (cv is None or isinstance(cv, Integral)):
        by_group = StratifiedGroupKFold if isinstance(splitter, StratifiedKFold) else GroupKFold
        n_groups = len(number_labels(kept_apart, "groups")[0])
        splitter = by_group(cv or min(splitter.n_splits, max(n_groups, 2)))
    splits = source.check_splits(
        splitter.split(X, y, source.groups if uses_groups(splitter) else None), allow_group_overlap
    )
    parameters = fit_parameters(model, source.weights, kept_apart)
    predictions = Parallel(n_jobs)(
        delayed(_fit_and_predict)(clone(model), X, y, fold, split, parameters)
        for fold, split in enumerate(splits)
    )
    return source.table(splits, dict(enumerate(predictions)), version)
