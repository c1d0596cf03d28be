"""The result of comparing procedures: its table, its plot and its predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest_ext.model_selection.table import OOFTable, has_classes, ids_of
from skforest_ext.model_selection.table.frames import target_columns
from skforest_ext.model_selection.table.joining import first_rows, matching_rows
from skforest_ext.results import Result, make_frame, plain_text, plot_text

_MOST_SHOWN_FOLDS = 10


@dataclass(frozen=True, eq=False)
class ProcedureSummary:
    """One procedure, in the metric's natural units. Differences are its own less the baseline's.

    Attributes
    ----------
    pooled, fold_mean : float
        The two averages.
    difference : float
        Of the pooled figures.
    interval : tuple of float
        For that difference, over rows or groups.
    per_fold, fold_differences : ndarray
        In the order of the comparison's `folds`.

    Examples
    --------
    >>> from skforest_ext import OOFTable, compare_oof
    >>> old, new = (OOFTable([0, 0, 0], own, [0, 0, 1]) for own in ([1, 1, 10], [4, 4, 5]))
    >>> compare_oof({"old": old, "new": new})["new"].fold_differences
    array([ 3., -5.])
    """

    pooled: float
    fold_mean: float
    difference: float
    interval: tuple[float, float]
    per_fold: np.ndarray
    fold_differences: np.ndarray


def _stacking_columns(
    name: str, table: OOFTable, rows: np.ndarray, numbers: np.ndarray
) -> dict[str, Any]:
    """By id: the mean of its predictions, or of their scores for each class, or its first label."""
    scores, classes = table.proba if table.proba is not None else table.decision, table.classes
    if isinstance(scores, list):
        scores, names = (
            np.hstack(scores),
            [f"{name}_{i}_{c}" for i, own in enumerate(classes) for c in own],
        )
    elif scores is not None:
        scores = scores.reshape(len(table), -1)[:, -1 if len(classes) == 2 else 0 :]
        names = [name] if len(classes) == 2 else [f"{name}_{label}" for label in classes]
    else:
        scores = table.y_pred.reshape(len(table), -1)
        names = (
            [name] if table.y_pred.ndim == 1 else [f"{name}_{i}" for i in range(scores.shape[1])]
        )
        if has_classes(table):
            return dict(
                zip(names, scores[rows[np.unique(numbers, return_index=True)[1]]].T, strict=True)
            )
    means = (np.bincount(numbers, own) / np.bincount(numbers) for own in scores[rows].T)
    return dict(zip(names, means, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class OOFComparison(Result):
    """Procedures side by side, the baseline first. `comparison[name]` is a `ProcedureSummary`.

    Attributes
    ----------
    procedures : dict
        The summaries by name.
    tables : dict
        The tables by name.
    metric : str
        Its name.
    folds : ndarray
        The folds' labels.
    notes : list of str
        What the interval covers, and whether the two averages disagree.

    Examples
    --------
    >>> from skforest_ext import OOFTable, compare_oof
    >>> old, new = (OOFTable([0, 0, 0], own, [0, 0, 1]) for own in ([1, 1, 10], [4, 4, 5]))
    >>> compare_oof({"old": old, "new": new}).notes[0]
    "The two averages pick different winners: 'new' by fold mean, and 'old' pooled."
    """

    procedures: dict[Any, ProcedureSummary]
    tables: dict[Any, OOFTable]
    metric: str
    folds: np.ndarray
    notes: list[str]

    def __getitem__(self, name: Any) -> ProcedureSummary:
        return self.procedures[name]

    def predictions(self, backend: str | None = None) -> Any:
        """Every procedure's out-of-fold predictions, a row for each id, for stacking.

        Parameters
        ----------
        backend : "pandas", "polars" or None, default=None
            None is pandas, if it is installed.

        Returns
        -------
        frame : DataFrame
            Sorted by `id`, with `y_true` and a column for each procedure. That holds the last
            class's probability of two; with more, or several outputs, each gets `<name>_<which>`.
            The predictions of an id that was tested several times are averaged.
        """
        baseline = next(iter(self.tables.values()))
        firsts, numbers = first_rows(baseline), ids_of(baseline).numbered[1]
        columns = {"id": baseline.ids[firsts]} | target_columns(
            baseline.y_true[firsts], baseline.y_true[firsts]
        )
        columns = {name: own for name, own in columns.items() if not name.startswith("y_pred")}
        for name, table in self.tables.items():
            own = _stacking_columns(str(name), table, matching_rows(table, baseline), numbers)
            if taken := own.keys() & columns:
                raise ValueError(f"Two columns would be named {taken.pop()!r}: rename a procedure.")
            columns |= own
        order = np.argsort(columns["id"], kind="stable")
        return make_frame({name: own[order] for name, own in columns.items()}, backend)

    def _title(self) -> str:
        baseline = plain_text(next(iter(self.procedures)))
        what = f"{plain_text(self.metric)} over {len(self.folds)} folds"
        return f"{what}; differences are from {baseline}"

    def _columns(self) -> dict[str, Any]:
        figures, names = self.procedures.values(), ("fold_mean", "pooled", "difference")
        columns: dict[str, Any] = {"procedure": [*map(str, self.procedures)]}
        columns |= {name: [getattr(own, name) for own in figures] for name in names}
        columns["lower"], columns["upper"] = np.transpose([own.interval for own in figures])
        if len(self.folds) <= _MOST_SHOWN_FOLDS:
            by_fold = np.transpose([own.fold_differences for own in figures])
            columns |= {
                f"in fold {fold}": own for fold, own in zip(self.folds, by_fold, strict=True)
            }
        return columns

    def _notes(self) -> list[str]:
        return self.notes

    def _figure_height(self) -> float:
        return 1.2 + 0.5 * len(self.procedures)

    def _draw(self, ax: Any, **options: Any) -> None:
        baseline, *names = self.procedures
        for place, own in enumerate(map(self.__getitem__, names)):
            hidden = "_" * (place > 0)  # from the legend
            heights = np.full(len(self.folds), place + 0.2)
            ax.plot(
                own.fold_differences, heights, "|", color="0.4", ms=9, label=f"{hidden}each fold"
            )
            style = {
                "fmt": "o",
                "color": "C0",
                "capsize": 3,
                "label": f"{hidden}pooled, with its interval",
            }
            ax.errorbar(
                own.difference, place, xerr=own.interval[1] - own.difference, **style | options
            )
        ax.axvline(0, color="0.3", linewidth=0.8)
        ax.set_yticks(range(len(names)), [*map(plot_text, names)])
        ax.set(
            ylim=(len(names) - 0.4, -0.5),
            xlabel=f"{plot_text(self.metric)}, less that of {plot_text(baseline, 30)}",
        )
        ax.locator_params(axis="x", nbins=6)
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
