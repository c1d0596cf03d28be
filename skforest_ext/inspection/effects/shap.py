"""SHAP values of a whole model."""

import itertools
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from skforest_ext.fitting.progress import with_bar
from skforest_ext.inspection.effects.labels import (
    describe_output,
    label_text,
    labels_of,
    place_of_output,
)
from skforest_ext.inspection.effects.shap_plots import MOST_FEATURES, draw_row, draw_table
from skforest_ext.inspection.subject import Subject
from skforest_ext.jit.lanes import LANES
from skforest_ext.parallel import count_threads, stream_in_threads
from skforest_ext.results import Result, plot_text
from skforest_ext.trees.explain.shapley import shapley_values
from skforest_ext.trees.explain.stands import free_columns, stand_of, stand_spans
from skforest_ext.trees.packed.forest import PackedForest
from skforest_ext.trees.packed.walk import keyed_rows

MAX_SHAP_VALUES = 2**30
_VALUES_PER_TASK, _ROWS_PER_TASK = 2**21, 512
_SECONDS_PER_LEAF_AND_ROW, _ROWS_OF_OVERHEAD, _LONG_SECONDS = 9e-9, 4, 3
_TOLERANCE = 1e-11  # of the values' size


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues(Result):
    """Each feature's part in each prediction. With `base_values` they add up to it.

    The table has each feature's mean absolute value. `plot()` shows all the rows, and
    `plot(row=3)` one; both take `output=`, a class or the number of an output.

    Attributes
    ----------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
        For a classifier, the last axis has its classes, and the unit is probability.
    base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The trees' mean over their training rows.
    feature_names, output_names : list
        Of the second and the last axis.
    data : ndarray of shape (n_samples, n_features)
        X as the trees compare it.
    labels : dict of ndarray
        The levels and times of the columns that are not numbers, by their place.
    are_probabilities : bool
        Whether the model is a classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import skforest_ext as sfx
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = sfx.DecorrelatedForestRegressor(20, random_state=0).fit(X, y)
    >>> sfx.shap_values(forest, X[:5]).values.shape
    (5, 10)
    """

    values: np.ndarray
    base_values: np.ndarray
    feature_names: list[str]
    output_names: list[Any]
    data: np.ndarray
    labels: dict[int, np.ndarray]
    are_probabilities: bool

    def to_shap(self) -> Any:
        """The values for `shap`'s own plots. That package must be installed.

        Returns
        -------
        explanation : shap.Explanation
            With levels and times as its `display_data`.
        """
        import shap

        shown = self.data.astype(object) if self.labels else None
        for column, labels in self.labels.items():
            shown[:, column] = [plot_text(label_text(label)) for label in labels]  # type: ignore[index]
        return shap.Explanation(
            self.values,
            self.base_values,
            self.data,
            shown,
            feature_names=[*map(plot_text, self.feature_names)],
            output_names=[*map(str, self.output_names)] if self.values.ndim == 3 else None,
        )

    def _title(self) -> str:
        return f"SHAP values of {len(self.values):,} rows"

    def _columns(self) -> dict[str, Any]:
        sizes = abs(np.atleast_3d(self.values)).mean(axis=(0, 2))
        order = np.argsort(-sizes, kind="stable")
        return {"feature": [self.feature_names[i] for i in order], "mean_absolute": sizes[order]}

    def _figure_height(self) -> float:
        return 1.4 + 0.38 * min(len(self.feature_names), MOST_FEATURES + 1)

    def _draw(self, ax: Any, row: int | None = None, output: Any = None, **options: Any) -> None:
        values, bases = np.atleast_3d(self.values), self.base_values.reshape(len(self.values), -1)
        if row is not None:
            check_scalar(row, "row", Integral, min_val=-len(values), max_val=len(values) - 1)
        if output is not None:
            place = place_of_output(self.output_names, output)
        elif not self.are_probabilities or len(self.output_names) == 2:
            place = int(self.are_probabilities)
        else:  # the class that the features move most, or the one that is predicted
            sizes = (
                abs(values).sum(axis=(0, 1))
                if row is None
                else values[row].sum(axis=0) + bases[row]
            )
            place = int(sizes.argmax())
        what = describe_output(self.output_names, place, self.are_probabilities)
        if row is None:
            draw_table(
                ax, values[:, :, place], self.feature_names, self.data, self.labels, what, options
            )
            return
        shown = [self.labels.get(j, self.data[:, j])[row] for j in range(len(self.feature_names))]
        draw_row(
            ax, values[row, :, place], bases[row, place], self.feature_names, shown, what, options
        )


def _explain_trees(
    forest: PackedForest, X: Any, hard: bool, is_exact: bool, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the trees' means, and of their values."""
    (n_rows, n_features), shape = X.shape, forest.shape
    width = free_columns(shape)
    size = min(max(_VALUES_PER_TASK // (n_features * width), 1), _ROWS_PER_TASK)
    tasks = list(itertools.product(range(0, n_rows, size), stand_spans(forest)))

    def explain(task: tuple[int, tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
        rows = keyed_rows(X[task[0] : task[0] + size], forest.layout.is_float64)
        stand = stand_of(forest, task[1], hard)
        return stand.total, shapley_values(forest, stand, rows, is_exact)

    seconds = (
        _SECONDS_PER_LEAF_AND_ROW * len(forest.leaf_rows) * (n_rows * width + _ROWS_OF_OVERHEAD)
    )
    n_threads = count_threads(n_jobs, seconds, len(tasks))
    results = stream_in_threads(explain, tasks, n_threads)
    if seconds > _LONG_SECONDS * n_threads:
        results = with_bar(results, "SHAP values", len(tasks), "steps")
    base, values = np.zeros(shape.width), np.zeros((n_rows, n_features, shape.width))
    for (mean, own), (top, _) in zip(results, tasks, strict=True):
        values[top : top + size, :, :width] += own
        base += mean * (top == 0)
    values[:, :, width:] = -values.sum(axis=2, keepdims=True)
    values /= len(forest)
    return base / len(forest), values


def shap_values(model: Any, X: Any) -> ShapValues:
    """Split each prediction among the features, by path-dependent SHAP values.

    It uses the model's `n_jobs`, and shows its progress if it will take over a few seconds.

    Parameters
    ----------
    model : fitted estimator
        One of this package's four with trees, or a `Pipeline` or fitted search that ends in one.
    X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
        The rows to explain.

    Returns
    -------
    explanation : ShapValues
        With `values`, `base_values` and `feature_names`.
    """
    subject = Subject(model)
    forest, fitted, n_jobs = subject.trees("shap_values"), subject.model, subject.estimator.n_jobs
    schema, outputs, X = fitted.schema, fitted.outputs, subject.transform(X)
    X = schema.align(X, subject.owner) if schema.kinds else X
    rows = fitted.read(X, subject.owner)
    matrix, n_rows = rows.matrix, rows.table.shape[0]
    if n_rows * schema.n_features * outputs.width > MAX_SHAP_VALUES:
        raise ValueError(
            f"{n_rows:,} rows would have {n_rows * schema.n_features * outputs.width:,} SHAP "
            f"values; the limit is {MAX_SHAP_VALUES:,}. Explain fewer rows at a time."
        )

    base, values = _explain_trees(forest, matrix, fitted.hard, False, n_jobs)
    if schema.n_features > 2 * LANES:  # where eight points were too few, the values do not add up
        predicted = forest.predict(matrix, fitted.hard, n_jobs)
        allowed = _TOLERANCE * abs(values).sum(axis=1) + 1e-14 * (abs(predicted) + abs(base))
        again = np.flatnonzero((abs(values.sum(axis=1) + base - predicted) > allowed).any(axis=1))
        if len(again):
            values[again] = _explain_trees(forest, matrix[again], fitted.hard, True, n_jobs)[1]
    if fitted.trends is not None:
        values += fitted.mean_trend.terms(matrix)

    data = rows.table.toarray() if sparse.issparse(rows.table) else rows.table.astype(np.float64)
    return ShapValues(
        outputs.shown(values),
        outputs.shown(np.tile(base, (n_rows, 1))),
        subject.feature_names,
        list(outputs.named_columns().values()),
        data,
        {j: labels_of(X, j, kind, data[:, j], slice(None)) for j, kind in schema.kinds.items()},
        outputs.classes is not None,
    )
