"""Checking an out-of-fold table's columns, by themselves and against the source."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skforest_ext.checks import (
    as_labels,
    check_groups,
    check_labels,
    is_missing,
    restore_integers,
    some,
)


def check_targets(values: Any, name: str) -> np.ndarray:
    values = as_labels(values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"{name} must have at least one row, and one or two dimensions; it has shape "
            f"{values.shape}."
        )
    is_bad = ~np.isfinite(values) if values.dtype.kind == "f" else is_missing(values)
    if is_bad.any():
        raise ValueError(
            f"{name} is missing or infinite in the rows {some(np.nonzero(is_bad)[0])}."
        )
    if values.dtype == object and values.ndim == 1:
        values = restore_integers(values)
    return values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values


def check_scores(
    scores: Any, classes: Any, n_rows: int, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities or decisions and their classes, in the classes' sorted order."""
    scores, classes = np.array(scores, np.float64), np.asarray(classes)
    order = np.argsort(classes)
    if not np.isfinite(scores).all():
        raise ValueError(f"{name} has missing or infinite values.")
    if name == "decision" and scores.shape == (n_rows,) and len(classes) == 2:
        return scores * (1 if order[1] else -1), classes[order]
    if scores.shape != (n_rows, len(classes)):
        raise ValueError(
            f"{name} has shape {scores.shape}, but there are {n_rows} rows and {len(classes)} "
            "classes."
        )
    if name == "proba" and (scores.min() < 0 or abs(scores.sum(axis=1) - 1).max() > 0.02):
        raise ValueError("The class probabilities of each row must sum to 1, and none be negative.")
    return scores[:, order], classes[order]


def single_version(version: Any) -> Any:
    if np.ndim(version) == 0:
        return version
    versions = np.asarray(version)
    missing = is_missing(versions)
    found = [None] * bool(missing.any()) + list(dict.fromkeys(versions[~missing].tolist()))
    if len(found) > 1:
        raise ValueError(f"The table mixes the versions {some(np.array(found, object))}.")
    return found[0]


def check_predicted_classes(y_pred: np.ndarray, classes: np.ndarray) -> None:
    """Or each row's class would silently count as one of probability zero."""
    strangers = set(y_pred.tolist()).difference(classes.tolist())
    if strangers:
        raise ValueError(
            f"y_pred has the labels {some(np.array(sorted(strangers, key=str), object))}, but the "
            f"probabilities or decisions are of the classes {some(classes)}."
        )


def _fits_float32(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return np.array_equal(values.astype(np.float32), values)


def rows_that_differ(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """By more than a file explains, which keeps fewer digits than memory does, and no types."""
    differs = found != truth
    if differs.any() and all(side.dtype.kind in "fiub" for side in (found, truth)):
        found, truth = found.astype(np.float64), truth.astype(np.float64)
        spread = np.median(abs(truth - np.median(truth, axis=0)), axis=0)
        precision = 2.0**-24 if _fits_float32(found) != _fits_float32(truth) else 1e-14
        differs = abs(found - truth) > 1e-6 * spread + precision * abs(truth)
    elif differs.any():
        differs = found.astype(str) != truth.astype(str)
    return np.flatnonzero(differs.reshape(len(found), -1).any(axis=1))


def check_parts(labels: Any, ids: np.ndarray) -> np.ndarray:
    """A label for each of the `ids`, in their order. The rows that have none are a part too."""
    if nw.dependencies.is_pandas_series(labels):
        index, known = labels.index.tolist(), ids.tolist()
        if index != known and set(index) == set(known):
            raise ValueError(
                "The index of by has the table's ids in another order. Pass by.to_dict() to match "
                "the labels by id, or by.to_numpy() to match them by position."
            )
    labels = as_labels(labels)
    if is_missing(labels).any():
        labels = np.where(is_missing(labels), "(missing)", labels.astype(str))
    return check_groups(check_labels(labels, len(ids), "by"), len(ids))
