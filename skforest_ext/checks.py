"""Checking and tidying the per-row arguments that several parts share."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array

_SHOWN = 5


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """A copy as float64: finite, not negative and not all zero."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    if weights.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def is_missing_value(value: Any) -> bool:
    # NA compares to NA, which is neither true nor false.
    return value is None or str(value == value) != "True"


def is_missing(values: np.ndarray) -> np.ndarray:
    """Where an array of any type holds None, NaN, NaT or pandas' NA."""
    if values.dtype != object:
        return np.asarray(values != values)
    items = values.ravel().tolist()
    if set(map(type, items)) <= {str, int, bool}:
        return np.zeros(values.shape, bool)
    return np.array([*map(is_missing_value, items)], bool).reshape(values.shape)


def as_labels(labels: Any) -> np.ndarray:
    """A copy as an array in which each label is what it was, whatever held it."""
    array = np.array(labels)
    if array.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        as_given = np.array(labels, object)  # beside text, NumPy has spelt NaN as "nan"
        return as_given if is_missing(as_given).any() else array
    if array.dtype == object and array.size:
        items = array.ravel().tolist()
        kinds = {type(item) for item in items} if isinstance(items[0], Real | np.bool_) else {str}
        if all(issubclass(kind, Real | np.bool_) for kind in kinds):
            return np.array(items).reshape(array.shape)
    return array


def check_labels(labels: Any, n_rows: int, name: str) -> np.ndarray:
    """A copy of one label per row, such as groups or ids, with none missing."""
    labels = as_labels(labels)
    if labels.shape == (n_rows, 1):
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        raise ValueError(f"{name} has shape {labels.shape}, expected {(n_rows,)}: one per row.")
    missing = np.flatnonzero(is_missing(labels))
    if len(missing):
        raise ValueError(f"{name} is missing in {len(missing)} rows, first in row {missing[0]}.")
    return labels


def check_groups(groups: Any, n_rows: int) -> np.ndarray:
    """As `check_labels`. Ids may differ in case alone, so such groups only get a warning."""
    groups = check_labels(groups, n_rows, "groups")
    if isinstance(groups[0], str):
        spellings: dict[str, list[Any]] = {}
        for group in dict.fromkeys(groups.tolist()):
            spellings.setdefault(str(group).strip().casefold(), []).append(group)
        alike = [group for same in spellings.values() if len(same) > 1 for group in same]
        if alike:
            warnings.warn(
                f"The groups {some(np.array(alike, object))} differ only in letter case or outer "
                "spaces, and count as different groups. If they are the same, spell them alike.",
                stacklevel=3,
            )
    return groups


def number_labels(labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels, sorted, and each row's place among them."""
    if labels.dtype.kind in "iu" and len(labels):
        lowest = int(labels.min())
        if int(labels.max()) - lowest < 4 * len(labels) and abs(lowest) < 2**62:
            offsets = labels.astype(np.intp) - lowest  # counting beats sorting
            present = np.bincount(offsets) > 0
            distinct = (np.flatnonzero(present) + lowest).astype(labels.dtype)
            return distinct, (np.cumsum(present) - 1)[offsets]
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    try:
        ordered = sorted(set(labels.tolist()))
    except TypeError as error:
        raise TypeError(f"{name} mixes values that cannot be compared: {error}") from None
    places = {label: place for place, label in enumerate(ordered)}
    numbers = np.fromiter(map(places.__getitem__, labels.tolist()), np.intp, len(labels))
    return np.fromiter(ordered, object, len(ordered)), numbers


def some(values: np.ndarray) -> str:
    """The first few, for a message."""
    rest = f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else ""
    return ", ".join(map(repr, values[:_SHOWN].tolist())) + rest


def restore_integers(values: np.ndarray) -> np.ndarray:
    """Whole numbers become floats wherever a column had a gap."""
    if values.dtype == object and len(values) and not isinstance(values[0], str):
        numbers = np.array(values.tolist())
        values = numbers if numbers.ndim == 1 and numbers.dtype.kind in "fiub" else values
    if values.dtype.kind == "f" and np.all((values == np.floor(values)) & (abs(values) <= 2**53)):
        return values.astype(np.int64)
    return values


def too_large(dtype: Any) -> ValueError:
    return ValueError(f"Input X contains infinity or a value too large for {np.dtype(dtype)!r}.")
