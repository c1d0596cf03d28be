"""Lining up two tables' predictions, and refusing tables that are not of the same rows."""

import numpy as np

from skforest_ext.checks import number_labels, some
from skforest_ext.model_selection.table import OOFTable, ids_of
from skforest_ext.model_selection.table.checks import rows_that_differ
from skforest_ext.model_selection.table.ids import Ids


def _pairs(table: OOFTable, rows: np.ndarray) -> str:
    shown = rows[:100]
    pairs = zip(table.ids[shown].tolist(), table.fold[shown].tolist(), strict=True)
    return some(np.concatenate([np.fromiter(pairs, object), np.empty(len(rows) - len(shown))]))


def _keys(table: OOFTable, baseline: OOFTable) -> np.ndarray:
    """A number for each (id, fold), in the baseline's terms; below 0 for a fold that it lacks."""
    known, (labels, folds) = ids_of(baseline), number_labels(table.fold, "fold")
    places = {
        str(label): i for i, label in enumerate(number_labels(baseline.fold, "fold")[0].tolist())
    }
    folds = np.array([places.get(str(label), -1) for label in labels.tolist()])[folds]
    numbers = known.numbered[1]
    if table is not baseline and len(known.counts) == len(baseline):
        numbers = numbers[ids_of(table).rows_in(known)]
    elif table is not baseline:
        numbers = ids_of(table).rows_in(Ids(known.values[first_rows(baseline)], len(known.counts)))
    return np.where(folds < 0, -1, numbers * len(places) + folds)


def first_rows(table: OOFTable) -> np.ndarray:
    """The first prediction of each id, in the order of their numbers."""
    rows = np.empty(len(ids_of(table).counts), np.intp)
    rows[ids_of(table).numbered[1][::-1]] = np.arange(len(table))[::-1]
    return rows


def _weights(table: OOFTable) -> np.ndarray:
    return np.ones(len(table)) if table.sample_weight is None else table.sample_weight


def matching_rows(table: OOFTable, baseline: OOFTable) -> np.ndarray:
    """For each of the baseline's predictions, the table's of that id and fold."""
    if table is baseline:
        return np.arange(len(table))
    keys, wanted = _keys(table, baseline), _keys(baseline, baseline)
    order, wanted_order = np.argsort(keys), np.argsort(wanted)
    if not np.array_equal(keys[order], wanted[wanted_order]):
        extra, absent = (
            np.flatnonzero(~np.isin(*pair)) for pair in ((keys, wanted), (wanted, keys))
        )
        odds = (("has", table, extra), ("lacks", baseline, absent))
        told = [
            f"{verb} the (id, fold) keys {_pairs(own, odd)}" for verb, own, odd in odds if len(odd)
        ]
        raise ValueError(f"It {', and '.join(told)}. Use the same rows and splits for all.")
    rows = np.empty_like(order)
    rows[wanted_order] = order
    if table.y_true.shape != baseline.y_true.shape:
        raise ValueError(f"Its y_true has shape {table.y_true.shape}, not {baseline.y_true.shape}.")
    for name, own, expected in (
        ("y_true", table.y_true, baseline.y_true),
        ("sample_weight", _weights(table), _weights(baseline)),
        ("groups", table.groups, baseline.groups),
    ):
        if (
            own is not None
            and expected is not None
            and len(odd := rows_that_differ(own[rows], expected))
        ):
            raise ValueError(
                f"It differs in {name} at the (id, fold) keys {_pairs(baseline, odd)}."
            )
    return rows
