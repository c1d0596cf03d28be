"""The out-of-fold table: one row per prediction, checked when it is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skforest_ext.checks import (
    check_groups,
    check_labels,
    check_weights,
    number_labels,
    restore_integers,
    some,
)
from skforest_ext.model_selection.metrics import read_metrics
from skforest_ext.model_selection.summary import CVSummary
from skforest_ext.model_selection.table.averages import ScoredRows, summarize_rows
from skforest_ext.model_selection.table.checks import (
    check_parts,
    check_predicted_classes,
    check_scores,
    check_targets,
    rows_that_differ,
    single_version,
)
from skforest_ext.model_selection.table.frames import read_frame, score_columns, target_columns
from skforest_ext.model_selection.table.ids import Ids
from skforest_ext.results import Result, make_frame
from skforest_ext.scoring import Predictions

_MAX_POINTS = 5000
# Whole numbers with more values than this are amounts, not classes.
_MOST_GUESSED_CLASSES = 20


class Origin(NamedTuple):
    """What only the maker of a table knows."""

    ids: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]
    rows: np.ndarray
    n_failed: int


@dataclass(frozen=True, eq=False, repr=False)
class Coverage(Result):
    """How often the rows were validated.

    Attributes
    ----------
    never, once, repeated : ndarray
        The ids of each kind.

    Examples
    --------
    >>> from skforest_ext import OOFTable
    >>> table = OOFTable([10, 20, 30], [11, 19, 40], fold=[0, 0, 1])
    >>> table.coverage.once
    array([0, 1, 2])
    """

    never: np.ndarray
    once: np.ndarray
    repeated: np.ndarray

    def _title(self) -> str:
        return "How often the rows were validated"

    def _columns(self) -> dict[str, Any]:
        return {"validated": list(vars(self)), "rows": [len(ids) for ids in vars(self).values()]}

    def _draw(self, ax: Any, **options: Any) -> None:
        ax.bar_label(ax.bar(*self._columns().values(), **options), fmt="{:,.0f}")
        ax.set(xlabel="validated", ylabel="rows")


class OOFTable(Result):
    """Out-of-fold predictions, a row each.

    Repeated (id, fold) keys and mixed versions are refused.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_predictions,) or (n_predictions, n_outputs)
        The truth, and what a model that did not train on the row predicted.
    fold : array-like of shape (n_predictions,)
        Each prediction's fold.
    ids : array-like of shape (n_predictions,), default=None
        The id of each prediction's row. The default is its position.
    groups, sample_weight : array-like of shape (n_predictions,), default=None
        The group and the weight of each prediction's row.
    version : str or array-like, default=None
        The name of the procedure that made the predictions.
    proba, decision : array-like, default=None
        What `predict_proba` and `decision_function` returned.
    classes : array-like, default=None
        The classes of their columns. The default is the sorted labels of `y_true`.

    Attributes
    ----------
    y_true, y_pred, fold, ids, groups, sample_weight, version, proba, decision, classes
        The parameters, checked, as arrays.
    coverage : Coverage
        Which ids were validated how often.

    Examples
    --------
    >>> from skforest_ext import OOFTable
    >>> OOFTable([10, 20, 30], [11, 19, 40], fold=[0, 0, 1]).summarize("mae")
    2 folds, 3 predictions, unweighted
    metric  fold_mean  pooled  fold_std  worst  worst_fold
    mae           5.5       4       4.5     10           1
    """

    def __init__(
        self,
        y_true: Any,
        y_pred: Any,
        fold: Any,
        ids: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        version: Any = None,
        *,
        proba: Any = None,
        decision: Any = None,
        classes: Any = None,
    ) -> None:
        self.y_true = check_targets(y_true, "y_true")
        self.y_pred = check_targets(y_pred, "y_pred")
        if self.y_true.shape != self.y_pred.shape:
            raise ValueError(
                f"y_true has shape {self.y_true.shape}, but y_pred has {self.y_pred.shape}."
            )
        n_rows = len(self.y_true)
        self.fold = restore_integers(check_labels(fold, n_rows, "fold"))
        self._ids = Ids(np.arange(n_rows) if ids is None else ids, n_rows)
        self.ids = self._ids.values
        self.groups = None if groups is None else restore_integers(check_groups(groups, n_rows))
        self.sample_weight = check_weights(sample_weight, n_rows)
        self.version = single_version(version)
        self.proba: Any = None
        self.decision: Any = None
        self.classes: Any = None
        self._read_scores(proba, decision, classes)
        self._folds = number_labels(self.fold, "fold")
        self._origin: Origin | None = None
        self._check_pairs()

    def _read_scores(self, proba: Any, decision: Any, classes: Any) -> None:
        if self.y_true.ndim == 2 and proba is not None:
            pairs = zip(proba, classes or map(np.unique, self.y_true.T), strict=True)
            checked = [check_scores(shares, labels, len(self), "proba") for shares, labels in pairs]
            self.proba, self.classes = map(list, zip(*checked, strict=True))
            return
        for name, scores in (("proba", proba), ("decision", decision)):
            if scores is not None:
                labels = np.unique(self.y_true) if classes is None else classes
                scores, self.classes = check_scores(scores, labels, len(self), name)
                check_predicted_classes(self.y_pred, self.classes)
                setattr(self, name, scores)

    def _check_pairs(self) -> None:
        if len(self._ids.counts) == len(self):
            return
        _, numbers = number_labels(
            self._ids.numbered[1] * len(self._folds[0]) + self._folds[1], "pairs"
        )
        rows = np.flatnonzero(np.bincount(numbers)[numbers] > 1)
        if len(rows):
            pairs = dict.fromkeys(
                zip(self.ids[rows].tolist(), self.fold[rows].tolist(), strict=True)
            )
            raise ValueError(
                f"These (id, fold) keys are repeated: {some(np.fromiter(pairs, object))}."
            )

    def __len__(self) -> int:
        return len(self.y_true)

    def __getstate__(self) -> dict[str, Any]:
        """The constructor's arguments: the codes of text ids hold in one process only."""
        names = (
            "y_true",
            "y_pred",
            "fold",
            "ids",
            "groups",
            "sample_weight",
            "version",
            "proba",
            "decision",
            "classes",
        )
        return {
            "arguments": {name: getattr(self, name) for name in names},
            "origin": self._origin and tuple(self._origin),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        OOFTable.__init__(self, **state["arguments"])
        self._origin = state["origin"] and Origin(*state["origin"])

    @classmethod
    def from_frame(cls, frame: Any) -> OOFTable:
        """Read a table back from a frame.

        Parameters
        ----------
        frame : pandas or polars DataFrame
            With the columns of `to_frame`, in any order or case.

        Returns
        -------
        table : OOFTable
            Checked as any other.
        """
        return cls(**read_frame(frame))

    @property
    def coverage(self) -> Coverage:
        """Which ids were validated how often. A table from elsewhere knows of none left out."""
        if self._origin is not None:
            ids = self._origin.ids
            counts = np.bincount(self._origin.rows, minlength=len(self._origin.ids))
        else:
            numbers = self._ids.numbered[1]
            firsts = np.sort(np.unique(numbers, return_index=True)[1])
            ids, counts = self.ids[firsts], self._ids.counts[numbers[firsts]]
        return Coverage(ids[counts == 0], ids[counts == 1], ids[counts > 1])

    def manifest(self, backend: str | None = None) -> Any:
        """Who trained and who was tested.

        Parameters
        ----------
        backend : "pandas", "polars" or None, default=None
            None is pandas, if it is installed.

        Returns
        -------
        manifest : DataFrame
            `fold`, `id`, and `role`, which is "train" or "test".
        """
        if self._origin is None:
            raise ValueError(
                "Only a table from cross_validate_oof or OOFScorer.table knows its training rows."
            )
        parts = [rows for split in self._origin.splits for rows in split]
        places = np.repeat(np.arange(len(parts)), [*map(len, parts)])
        columns = {"fold": places // 2, "id": self._origin.ids[np.concatenate(parts)]}
        return make_frame(
            columns | {"role": np.array(["train", "test"], object)[places % 2]}, backend
        )

    def check(self, ids: Any, y: Any) -> None:
        """Raise a `ValueError` that names the ids whose `y_true` is not the source's `y`.

        Parameters
        ----------
        ids, y : array-like
            The source's ids and targets, in any order.
        """
        y = check_targets(y, "y")
        if y.shape[1:] != self.y_true.shape[1:]:
            raise ValueError(f"y has shape {y.shape}, but y_true has {self.y_true.shape}.")
        truth = y[self._ids.rows_in(Ids(ids, len(y)))]
        rows = rows_that_differ(self.y_true, truth)
        if len(rows):
            raise ValueError(
                f"y_true differs from the source for the ids {some(self.ids[rows])}: the first has "
                f"{some(self.y_true[rows[:1]])} here and {some(truth[rows[:1]])} there. "
                "Were the predictions joined by position, or the labels respelt?"
            )

    def _labels_by_prediction(self, labels: Any) -> np.ndarray:
        if isinstance(labels, Mapping):
            ids = Ids(np.fromiter(labels, object, len(labels)), len(labels))
            return check_parts([*labels.values()], ids.values)[self._ids.rows_in(ids)]
        if self._origin is not None:
            return check_parts(labels, self._origin.ids)[self._origin.rows]
        if not np.array_equal(self.ids, np.arange(len(self))):
            raise ValueError(
                "This table does not know the order of its source's rows, so give the labels by "
                "id: by=dict(zip(ids, labels))."
            )
        return check_parts(labels, self.ids)

    def summarize(self, metrics: Any = None, by: Any = "fold") -> CVSummary:
        """Both averages of each metric.

        Parameters
        ----------
        metrics : str, callable, list or dict, default=None
            As `OOFScorer` takes them. None is "mae"; for classes it is "accuracy", and "log_loss"
            if there are probabilities.
        by : "fold", "group", array-like or dict, default="fold"
            What takes the place of folds, so that `fold_mean` weighs its parts equally: the
            table's groups, a label for each source row, or a dict from id to label.

        Returns
        -------
        summary : CVSummary
            The fold-mean and pooled figures.
        """
        if not isinstance(by, str):
            (labels, numbers), by = number_labels(self._labels_by_prediction(by), "by"), "group"
        elif by == "group" and self.groups is not None:
            labels, numbers = number_labels(self.groups, "groups")
        elif by == "fold":
            labels, numbers = self._folds
        else:
            raise ValueError(
                f'by must be "fold", labels or, in a table that has groups, "group"; not {by!r}.'
            )
        weights, shared = self.sample_weight, None
        if len(self._ids.counts) < len(self):
            shared = (1.0 if weights is None else weights) / self._ids.counts[self._ids.numbered[1]]
        scored = ScoredRows(self.y_true, predictions_of(self), weights, shared, numbers)
        metrics = read_metrics(usual_metrics(self) if metrics is None else metrics)
        return summarize_rows(
            metrics, scored, labels, self._origin.n_failed if self._origin else 0, by
        )

    def _title(self) -> str:
        version = "" if self.version is None else f", version {self.version!r}"
        n_rows, n_folds = len(self._ids.counts), len(self._folds[0])
        return f"{len(self):,} predictions of {n_rows:,} rows in {n_folds} folds{version}"

    def _columns(self) -> dict[str, Any]:
        optional = {
            "group": self.groups,
            "weight": self.sample_weight,
            "version": None if self.version is None else [self.version] * len(self),
        }
        return (
            {"id": self.ids, "fold": self.fold}
            | target_columns(self.y_true, self.y_pred)
            | score_columns(self.classes, self.proba, self.decision)
            | {name: values for name, values in optional.items() if values is not None}
        )

    def _draw(self, ax: Any, **options: Any) -> None:
        """Predictions against the truth; for classes, each fold's accuracy."""
        if has_classes(self):
            self.summarize("accuracy").plot(ax, **options)
            return
        shown = slice(None, None, -(-len(self) // _MAX_POINTS))
        ax.plot(self.y_true[shown], self.y_pred[shown], ".", **{"alpha": 0.4} | options)
        ax.axline((self.y_true.mean(),) * 2, slope=1, color="0.3", linewidth=1)
        ax.set(xlabel="truth", ylabel="out-of-fold prediction")


def with_origin(table: OOFTable, origin: Origin) -> OOFTable:
    table._origin = origin
    return table


def ids_of(table: OOFTable) -> Ids:
    return table._ids


def predictions_of(table: OOFTable) -> Predictions:
    return Predictions(table.y_pred, table.classes, table.proba, table.decision)


def has_classes(table: OOFTable) -> bool:
    """Without probabilities or decisions, it goes by the look of the labels."""
    if table.classes is not None or table.y_pred.dtype.kind not in "fiu":
        return True
    if "f" in (table.y_true.dtype.kind, table.y_pred.dtype.kind):
        return False
    labels = np.unique(table.y_true)
    return len(labels) <= _MOST_GUESSED_CLASSES and bool(np.isin(table.y_pred, labels).all())


def usual_metrics(table: OOFTable) -> list[str]:
    if not has_classes(table):
        return ["mae"]
    return ["accuracy", "log_loss"] if isinstance(table.proba, np.ndarray) else ["accuracy"]
