"""The mean prediction as one or two features are set to each of their values."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skforest_ext.checks import some
from skforest_ext.data.columns import is_frame
from skforest_ext.data.tables import check_table, column_names, shuffled_tables
from skforest_ext.inspection.effects.dependence_plots import draw_curves, draw_map
from skforest_ext.inspection.effects.grid import as_given, as_trees_see, choose_points
from skforest_ext.inspection.effects.labels import describe_output, place_of_output
from skforest_ext.inspection.subject import Subject
from skforest_ext.model.model import Model
from skforest_ext.model_selection.calibration import calibrated
from skforest_ext.parallel import count_threads, stream_in_threads
from skforest_ext.results import Result, plain_text
from skforest_ext.trees.explain.dependence import MOST_POINTS, Axis, sums_on_grid
from skforest_ext.trees.native.parameters import is_tree
from skforest_ext.trees.packed.walk import keyed_rows

_VALUES_PER_BLOCK, _MOST_RESOLUTION = 2**22, 1000
_SECONDS_PER_ROW_AND_TREE = 200e-9


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Result):
    """The mean prediction at each point of a grid.

    `plot()` takes `output=`, a class or the number of an output.

    Attributes
    ----------
    grid : ndarray, or a list of two
        Each feature's points: numbers, times (in UTC, if they had a zone) or levels. None is a
        missing level.
    average : ndarray of shape (n_points,) or (n_points, n_points of the second)
        With a last axis for classes or several outputs.
    feature_names, output_names : list
        Of the grid, and of that last axis.
    are_probabilities : bool
        Whether the model is a classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import skforest_ext as sfx
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = sfx.DecorrelatedForestRegressor(20, random_state=0).fit(X, y)
    >>> sfx.partial_dependence(forest, X, 2, grid_resolution=10).average.shape
    (10,)
    """

    grid: Any
    average: np.ndarray
    feature_names: list[str]
    output_names: list[Any]
    are_probabilities: bool

    def _axes(self) -> list[np.ndarray]:
        return self.grid if len(self.feature_names) == 2 else [self.grid]

    def _title(self) -> str:
        return f"Partial dependence on {' and '.join(map(plain_text, self.feature_names))}"

    def _columns(self) -> dict[str, Any]:
        points = [own.ravel() for own in np.meshgrid(*self._axes(), indexing="ij")]
        columns = dict(zip(self.feature_names, points, strict=True))
        averages = self.average.reshape(len(points[0]), -1).T
        for output, average in zip(self.output_names, averages, strict=True):
            name = "average" if len(averages) == 1 else f"average {output}"
            columns[name + "_" * (name in columns)] = average
        return columns

    def _figure_height(self) -> float:
        last = self._axes()[-1]
        return max(4.0, 1.2 + 0.16 * len(last)) if last.dtype == object else 4.0

    def _draw(self, ax: Any, output: Any = None, **options: Any) -> None:
        axes, outputs = self._axes(), self.output_names
        average = self.average.reshape(*map(len, axes), -1)
        places = [1] if self.are_probabilities and len(outputs) == 2 else list(range(len(outputs)))
        if output is not None:
            places = [place_of_output(outputs, output)]
        places.sort(key=lambda place: -np.ptp(average[..., place]))
        what = [describe_output(outputs, place, self.are_probabilities) for place in places]
        if len(axes) == 2:
            draw_map(ax, axes, average[:, :, places[0]], self.feature_names, what[0], options)
        else:
            draw_curves(ax, axes[0], average[:, places], self.feature_names[0], what, options)


def _pieces(X: Any, column: int, donors: np.ndarray, is_float64: bool) -> list[tuple[int, Axis]]:
    """An axis in pieces that the kernel takes, each with its first point."""
    parts = {top: donors[top : top + MOST_POINTS] for top in range(0, len(donors), MOST_POINTS)}
    return [
        (top, Axis(column, len(own), keyed_rows(X[own], is_float64))) for top, own in parts.items()
    ]


def _by_trees(
    model: Model, X: Any, columns: list[int], donors: list[np.ndarray], n_jobs: int | None
) -> np.ndarray:
    forest, (n_rows, n_features) = model.members.as_trees().fitted, X.shape
    is_float64, size = forest.layout.is_float64, max(_VALUES_PER_BLOCK // n_features, 1)
    both = [*zip(columns, donors, strict=True), (-1, np.zeros(1, int))][:2]
    axes = [_pieces(X, column, rows, is_float64) for column, rows in both]
    sums = np.zeros((*(len(rows) for _, rows in both), model.outputs.width))
    for top in range(0, n_rows, size):
        block = X[top : top + size]
        rows = keyed_rows(block, is_float64)
        n_threads = count_threads(
            n_jobs, _SECONDS_PER_ROW_AND_TREE * block.shape[0] * len(forest), len(forest)
        )
        for (i, first), (j, second) in itertools.product(*axes):
            of_tree = partial(
                sums_on_grid, forest, X=rows, first=first, second=second, hard=model.hard
            )
            own = sum(stream_in_threads(of_tree, range(len(forest)), n_threads))
            sums[i : i + MOST_POINTS, j : j + MOST_POINTS] += np.divide(own, len(forest))
        if model.trends is not None:
            sums += np.delete(model.mean_trend.terms(block), columns, axis=1).sum(axis=(0, 1))
    average = sums / n_rows
    for axis, column in enumerate(columns if model.trends is not None else []):
        average += np.expand_dims(model.mean_trend.terms(X[donors[axis]])[:, column], 1 - axis)
    return average.clip(0, 1) if model.outputs.classes else average


def _by_predicting(
    predict: Callable[[Any], np.ndarray],
    table: Any,
    columns: list[int],
    donors: Sequence[np.ndarray],
) -> np.ndarray:
    if not columns:
        return predict(table).mean(axis=0)
    return np.array(
        [
            _by_predicting(predict, changed, columns[1:], donors[1:])
            for row in donors[0]
            for changed in shuffled_tables(table, [columns[:1]], np.full(table.shape[0], row))
        ]
    )


def _find_columns(features: list[Any], names: list[str]) -> list[int] | None:
    places: dict[Any, int] = {name.strip().casefold(): place for place, name in enumerate(names)}
    places |= {key: place for place, name in enumerate(names) for key in (place, name)}
    keys = [own if own in places else str(own).strip().casefold() for own in features]
    return [places[key] for key in keys] if all(key in places for key in keys) else None


def partial_dependence(
    model: Any, X: Any, features: Any, *, grid_resolution: int = 50
) -> PartialDependence:
    """The mean prediction over X, with one or two features set to each of their values in turn.

    Parameters
    ----------
    model : fitted estimator
        One of this package's four, or a `Pipeline` or fitted search that ends in one.
    X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
        The rows to average over. They also give the grid.
    features : str, int, or a list of one or two
        Columns of X. With a Pipeline, they may instead be names that its steps give out.
    grid_resolution : int, default=50
        The most points for a feature: evenly spaced quantiles, or the commonest levels.

    Returns
    -------
    dependence : PartialDependence
        With `grid` and `average`.
    """
    check_scalar(grid_resolution, "grid_resolution", Integral, min_val=2, max_val=_MOST_RESOLUTION)
    subject = Subject(model, may_be_calibrated=True)
    fitted, n_jobs, owner = subject.model, subject.estimator.n_jobs, subject.owner
    features = [features] if isinstance(features, str | Integral) else list(features)
    columns = None
    if subject.steps and (is_frame(X) or np.ndim(X) == 2):  # first, being in the user's units
        table = check_table(X, owner, numeric=False)
        names = column_names(table) or [f"x{column}" for column in range(table.shape[1])]
        columns = _find_columns(features, names)
    is_raw = columns is not None
    if not is_raw:
        table, names = fitted.schema.align(subject.transform(X), owner), subject.feature_names
        columns = _find_columns(features, names)
    if columns is None or not 1 <= len(columns) == len(set(columns)) <= 2:
        raise ValueError(
            f"features must be one or two different columns, by name or number, not {features}. "
            f"The names are {some(np.array(names, object))}."
        )

    is_direct = is_tree(fitted.members.template) and not is_raw
    rows, points = fitted.read(table, owner) if is_direct else None, []
    for column in columns:
        feature = (
            as_given(table, column) if rows is None else as_trees_see(fitted, rows.table, column)
        )
        points.append(choose_points(table, column, names[column], feature, grid_resolution))
    donors, grids = zip(*points, strict=True)

    def predict(changed: Any) -> np.ndarray:
        values = fitted.predict(
            fitted.read(subject.transform(changed) if is_raw else changed, owner), n_jobs
        )
        return values if subject.calibrator is None else calibrated(subject.calibrator, values)

    if rows is None or subject.calibrator is not None:
        average = _by_predicting(
            predict, table if is_frame(table) else table.copy(), columns, donors
        )
    else:
        average = _by_trees(fitted, rows.matrix, columns, list(donors), n_jobs)
    return PartialDependence(
        grids[0] if len(grids) == 1 else list(grids),
        fitted.outputs.shown(average.reshape(*map(len, grids), -1)),
        [names[column] for column in columns],
        list(fitted.outputs.named_columns().values()),
        fitted.outputs.classes is not None,
    )
