"""The points at which to set a feature: values that X holds, each named by a row that has it."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skforest_ext.data.columns import LEVEL, NUMBER, read_columns
from skforest_ext.data.levels import sort_levels
from skforest_ext.data.tables import take_columns
from skforest_ext.inspection.effects.labels import labels_of
from skforest_ext.model.model import Model


class GridFeature(NamedTuple):
    kind: str
    numbers: np.ndarray  # by row; for levels, their places in the order to show them in


def as_trees_see(model: Model, encoded: Any, column: int) -> GridFeature:
    numbers, order = _column_of(encoded, column), model.schema.orders.get(column)
    if order:
        numbers = np.append(np.argsort(order), np.nan)[np.nan_to_num(numbers, nan=-1).astype(int)]
    return GridFeature(model.schema.kinds.get(column, NUMBER), numbers)


def as_given(table: Any, column: int) -> GridFeature:
    """For steps and members of the user's own, which may tell any two values apart."""
    if sparse.issparse(table):
        return GridFeature(NUMBER, _column_of(table, column))
    (own,) = read_columns(take_columns(table, np.array([column])))
    if own.kind != LEVEL:
        return GridFeature(own.kind, own.numbers.astype(np.float64))
    if not own.is_category and all(isinstance(value, Real) for value in own.distinct or []):
        return GridFeature(NUMBER, own.mapped(own.distinct))
    labels = labels_of(table, column, LEVEL, own.numbers, slice(None)).tolist()
    places = {
        level: place for place, level in enumerate(own.order or sort_levels({*labels} - {None}))
    }
    return GridFeature(LEVEL, np.array([places.get(label, np.nan) for label in labels], np.float64))


def choose_points(
    table: Any, column: int, name: str, feature: GridFeature, resolution: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each point a row that has it, and its label."""
    kind, numbers = feature
    values, rows, counts = np.unique(numbers, return_index=True, return_counts=True)
    if kind == LEVEL:
        rows = rows[np.sort(np.argsort(-counts, kind="stable")[:resolution])]
    else:
        rows, counts = rows[values == values], counts[values == values]
        if len(rows) > resolution:
            middles = (np.arange(resolution) + 0.5) / resolution * counts.sum()
            rows = rows[np.unique(np.searchsorted(counts.cumsum(), middles))]
    if not len(rows):
        raise ValueError(f"Column {name!r} has no values in X, or had none in training.")
    labels = labels_of(table, column, kind, numbers[rows], rows)
    if kind == LEVEL:
        labels[np.isnan(numbers[rows])] = None
    return rows, labels


def _column_of(matrix: Any, column: int) -> np.ndarray:
    own = matrix[:, [column]]
    return (own.toarray() if sparse.issparse(own) else own)[:, 0].astype(np.float64)
