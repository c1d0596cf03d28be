"""The two averages of each metric, side by side, for one model or for a search's candidates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skforest_ext.model_selection.metrics import Metric, find_metric
from skforest_ext.results import Result, make_frame, plain_text, plot_text

_MAX_NAMED_FOLDS, _NAMED_WORST = 12, 5


@dataclass(frozen=True, eq=False)
class MetricSummary:
    """One metric, in its natural units.

    Attributes
    ----------
    fold_mean, fold_std : float
        The mean and standard deviation of the folds' scores. Folds weigh equally.
    pooled : float
        The score of all predictions together. Predictions weigh equally.
    per_row : float or None
        As `pooled`, but a row's predictions share its weight. None unless rows repeat.
    per_fold : ndarray
        NaN for a fold that failed.
    worst, worst_fold : float, label
        The worst score and its fold. NaN and None if it is not known which way is better.
    note : str
        Why a figure is NaN, if one is.

    Examples
    --------
    >>> from skforest_ext import OOFTable
    >>> table = OOFTable([10, 20, 30], [11, 19, 40], fold=[0, 0, 1])
    >>> mae = table.summarize("mae")["mae"]
    >>> mae.fold_mean, mae.pooled
    (5.5, 4.0)
    """

    fold_mean: float
    pooled: float
    fold_std: float
    per_fold: np.ndarray
    worst: float
    worst_fold: Any
    per_row: float | None
    note: str


class CVSummary(Result):
    """Cross-validation figures. `summary["mae"]` is a `MetricSummary`.

    Attributes
    ----------
    folds : ndarray
        The folds' labels; with `by="group"`, the groups'.
    fold_sizes : ndarray
        The rows in each; 0 if it failed.
    weighted : bool
        Whether sample weights reached the metrics.
    n_failed : int
        How many folds failed, and are in neither average.

    Examples
    --------
    >>> from skforest_ext import OOFTable
    >>> table = OOFTable([10, 20, 30], [11, 19, 40], fold=[0, 0, 1])
    >>> table.summarize("mae").fold_sizes
    array([2, 1])
    """

    def __init__(
        self,
        folds: np.ndarray,
        sums: dict[str, np.ndarray],
        weighted: bool,
        n_failed: int,
        unit: str = "fold",
    ) -> None:
        self.folds, self.fold_sizes = folds, sums["n_rows"].astype(np.int64)
        self.weighted, self.n_failed = weighted, n_failed
        self._fold_weights, self._unit = sums["weight"], unit
        self._metrics: list[Metric] = []
        self._figures: dict[str, MetricSummary] = {}

    def __getitem__(self, metric: str) -> MetricSummary:
        return self._figures[find_metric(self._metrics, metric).name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def fold_frame(self, backend: str | None = None) -> Any:
        """The figures of each fold, or of each group.

        Parameters
        ----------
        backend : "pandas", "polars" or None, default=None
            None is pandas, if it is installed.

        Returns
        -------
        frame : DataFrame
            Its label, its `n_rows`, and a column for each metric.
        """
        figures = {name: figure.per_fold for name, figure in self._figures.items()}
        return make_frame({self._unit: self.folds, "n_rows": self.fold_sizes} | figures, backend)

    def _title(self) -> str:
        weighting = "weighted" if self.weighted else "unweighted"
        n_scored, n_rows = np.count_nonzero(self.fold_sizes), self.fold_sizes.sum()
        return f"{n_scored:,} {self._unit}s, {n_rows:,} predictions, {weighting}"

    def _columns(self) -> dict[str, Any]:
        figures = list(self._figures.values())
        per_row = ["per_row"] if figures[0].per_row is not None else []
        return {"metric": list(self._figures)} | {
            name.replace("fold", self._unit): [getattr(figure, name) for figure in figures]
            for name in ("fold_mean", "pooled", *per_row, "fold_std", "worst", "worst_fold")
        }

    def _notes(self) -> list[str]:
        failures = (
            [f"Failed folds, which are in neither average: {self.n_failed}."]
            if self.n_failed
            else []
        )
        return failures + [figure.note for figure in self._figures.values() if figure.note]

    def _name_the_worst(self, ax: Any, scores: np.ndarray, sign: int) -> None:
        """In a list at the side, since names at the points would cover each other."""
        order = np.argsort(sign * scores, kind="stable")[: _NAMED_WORST * abs(sign)]
        for place, fold in enumerate(order[~np.isnan(scores[order])].tolist()):
            ax.annotate(
                plot_text(self.folds[fold], 22),
                (self.fold_sizes[fold], scores[fold]),
                (1.03, 0.5 - sign * (0.45 - 0.08 * place)),
                textcoords="axes fraction",
                va="center",
                size="small",
                arrowprops={
                    "arrowstyle": "-",
                    "color": "0.7",
                    "linewidth": 0.6,
                    "relpos": (0, 0.5),
                },
            )

    def _draw(self, ax: Any, **options: Any) -> None:
        name = options.pop("metric", self._metrics[0].name)
        figure, sizes = self[name], np.where(self.fold_sizes > 0, self.fold_sizes, np.nan)
        if len(sizes) <= _MAX_NAMED_FOLDS:
            places = np.arange(len(sizes))
            areas = 20 + 200 * sizes / np.nanmax(sizes)
            ax.scatter(places, figure.per_fold, **{"s": areas, "zorder": 3} | options)
            labels = [
                f"{plot_text(fold)[:14]}\n{size:,}"
                for fold, size in zip(self.folds, self.fold_sizes, strict=True)
            ]
            ax.set_xticks(places, labels)
            ax.set_xlabel(f"{self._unit}, and its rows")
            ax.margins(0.1)
        else:
            ax.scatter(sizes, figure.per_fold, **{"alpha": 0.5, "zorder": 3} | options)
            ax.set_xlabel(f"rows in the {self._unit}")
            self._name_the_worst(ax, figure.per_fold, find_metric(self._metrics, name).sign)
        for label, value, style in (  # thin dashes on a wide band show even where the two coincide
            (
                f"{self._unit} mean",
                figure.fold_mean,
                {"color": "C3", "linestyle": "--", "zorder": 2.5},
            ),
            ("pooled", figure.pooled, {"color": "C2", "linewidth": 5, "alpha": 0.45}),
        ):
            ax.axhline(value, label=f"{label}: {plain_text(value)}", **style)
        ax.set_ylabel(plot_text(name))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def add_metric(
    summary: CVSummary,
    metric: Metric,
    per_fold: np.ndarray,
    pooled: float,
    per_row: float | None = None,
    note: str = "",
) -> None:
    scored = summary.fold_sizes > 0
    per_fold, notes = np.where(scored, per_fold, np.nan), [note] if note else []
    undefined = np.flatnonzero(np.isnan(per_fold) & scored)
    if len(undefined):
        first = undefined[0]
        why = "one row" if summary.fold_sizes[first] == 1 else "one class, or a NaN prediction"
        notes.append(
            f"The {summary._unit} mean of {metric.name} is NaN: it is undefined in {summary._unit} "
            f"{plain_text(summary.folds[first])}, which has "
            f"{why if summary._fold_weights[first] else 'no weight'}."
        )
    worst = (
        int(np.nanargmin(metric.sign * per_fold))
        if metric.sign and not np.isnan(per_fold).all()
        else None
    )
    summary._metrics.append(metric._replace(scorer=None))
    summary._figures[metric.name] = MetricSummary(
        fold_mean=float(per_fold[scored].mean()) if scored.any() else np.nan,
        pooled=float(pooled),
        fold_std=float(per_fold[scored].std()) if scored.any() else np.nan,
        per_fold=per_fold,
        worst=np.nan if worst is None else float(per_fold[worst]),
        worst_fold=None if worst is None else summary.folds[worst : worst + 1].tolist()[0],
        per_row=per_row,
        note=" ".join(notes),
    )


class Comparison(Result):
    """A search's candidates, a row each. `comparison[i]` is candidate `i`'s `CVSummary`.

    Attributes
    ----------
    params : list of dict
        The candidates' parameters.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skforest_ext import FoldAggregator
    >>> scorer, X = FoldAggregator("mae"), [[0], [1], [2], [3]]
    >>> search = GridSearchCV(Ridge(), {"alpha": [0, 9]}, scoring=scorer, refit=False, cv=2)
    >>> round(scorer.compare(search.fit(X, [0, 1, 2, 3]))[0]["mae"].pooled, 6)
    0.0
    """

    def __init__(self, params: list[dict[str, Any]], summaries: list[CVSummary]) -> None:
        self.params, self._summaries = params, summaries

    def __getitem__(self, candidate: int) -> CVSummary:
        return self._summaries[candidate]

    def __len__(self) -> int:
        return len(self._summaries)

    def _title(self) -> str:
        return f"{len(self)} candidates"

    def _columns(self) -> dict[str, Any]:
        labels = [
            ", ".join(f"{name}={value!r}" for name, value in params.items())
            for params in self.params
        ]
        columns: dict[str, Any] = {"params": labels}
        for metric in self._summaries[0]:
            for name in ("fold_mean", "pooled", "fold_std", "worst"):
                columns[f"{metric}_{name}"] = [
                    getattr(summary[metric], name) for summary in self._summaries
                ]
        return columns | {"n_failed": [summary.n_failed for summary in self._summaries]}

    def _figure_height(self) -> float:
        return 1.5 + 0.3 * len(self)

    def _draw(self, ax: Any, **options: Any) -> None:
        name = options.pop("metric", next(iter(self._summaries[0])))
        figures, places = [summary[name] for summary in self._summaries], np.arange(len(self))
        means, spreads = (
            [getattr(figure, field) for figure in figures] for field in ("fold_mean", "fold_std")
        )
        style = {"fmt": "o", "color": "C1", "label": "fold mean and spread"}
        ax.errorbar(means, places, xerr=spreads, **style | options)
        ax.plot(
            [figure.pooled for figure in figures],
            places,
            "|",
            color="C2",
            ms=16,
            mew=2,
            zorder=3,
            label="pooled",
        )
        ax.set_yticks(places, [*map(plot_text, self._columns()["params"])])
        ax.set_ylim(len(self) - 0.5, -0.5)
        ax.set_xlabel(plot_text(name))
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
