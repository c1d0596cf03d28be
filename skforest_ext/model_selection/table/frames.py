"""An out-of-fold table's columns in a frame, and reading them as files give them back."""

import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skforest_ext.checks import is_missing, restore_integers, some

_ARGUMENTS = {
    "id": "ids",
    "fold": "fold",
    "group": "groups",
    "weight": "sample_weight",
    "version": "version",
}
_ALIASES = {argument: name for name, argument in _ARGUMENTS.items()} | {
    "folds": "fold",
    "weights": "weight",
    "sample_weights": "weight",
}
_TARGET = re.compile(r"y_(true|pred)(_\d+)?")
_SCORE = re.compile(r"(proba|decision)(\d*)[_ -](.*)", re.IGNORECASE | re.DOTALL)
_DECIMAL_COMMA = re.compile(r"\s*[-+]?[\d. ]*,\d+([eE][-+]?\d+)?\s*")


def target_columns(y_true: np.ndarray, y_pred: np.ndarray) -> dict[str, np.ndarray]:
    sides = {"y_true": y_true, "y_pred": y_pred}
    if y_true.ndim == 1:
        return sides
    return {
        f"{name}_{i}": column for name, side in sides.items() for i, column in enumerate(side.T)
    }


def score_columns(classes: Any, proba: Any, decision: Any) -> dict[str, np.ndarray]:
    tables = {"proba": (classes, proba)}
    if isinstance(proba, list):
        tables = {
            f"proba{output}": pair for output, pair in enumerate(zip(classes, proba, strict=True))
        }
    if decision is not None:
        tables["decision"] = classes, np.c_[-decision, decision] if decision.ndim == 1 else decision
    return {
        f"{name}_{label}": column
        for name, (labels, scores) in tables.items()
        if scores is not None
        for label, column in zip(labels.tolist(), scores.T, strict=True)
    }


def _read_columns(frame: Any) -> dict[str, np.ndarray]:
    """The columns that a table has, under their proper names, without the empty rows."""
    frame, columns = nw.from_native(frame, eager_only=True), {}
    for series in frame.iter_columns():
        header = str(series.name).lstrip("\ufeff \t")
        score = _SCORE.fullmatch(header)
        name = (
            f"{score[1].lower()}{score[2]}_{score[3]}"
            if score
            else re.sub(r"[ -]", "_", header.strip().lower())
        )
        name = _ALIASES.get(name, name)
        if name in columns:
            raise ValueError(f"The frame has two columns named {name!r}.")
        if score or name in _ARGUMENTS or _TARGET.fullmatch(name):
            is_plain = series.dtype.is_float() or (
                series.dtype.is_integer() and not series.null_count()
            )
            columns[name] = (
                series.to_numpy()
                if is_plain or series.dtype == nw.Datetime
                else np.fromiter(series.to_list(), object, len(series))
            )
    absent = [
        name
        for name in ("fold", "y_true", "y_pred")
        if name not in columns and f"{name}_0" not in columns
    ]
    if absent:
        raise ValueError(
            f"The frame lacks the columns {absent}; it has "
            f"{some(np.array(frame.columns, object))}. If it comes from a file, check the "
            "separator and the header row."
        )
    is_empty = np.ones(len(frame), bool)
    for values in columns.values():
        rows = np.flatnonzero(is_empty)
        is_empty[rows] = is_missing(values[rows])
        if values.dtype == object:
            is_empty[rows] |= np.array([not str(value).strip() for value in values[rows]], bool)
    return {name: values[~is_empty] for name, values in columns.items()}


def _refuse_decimal_commas(name: str, values: np.ndarray) -> None:
    if values.dtype == object:
        for value in set(values.tolist()):
            if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
                raise ValueError(
                    f"Column {name!r} has numbers with a decimal comma, such as {value!r}, read as "
                    'text. Read the file with decimal="," (pandas) or decimal_comma=True (polars).'
                )


def _numbers(name: str, values: np.ndarray) -> np.ndarray:
    _refuse_decimal_commas(name, values)
    try:
        return np.where(is_missing(values), np.nan, values).astype(np.float64)
    except ValueError as error:
        raise ValueError(f"Column {name!r} must hold numbers: {error}") from None


def _targets(columns: dict[str, np.ndarray], side: str) -> np.ndarray:
    names = (
        [side]
        if side in columns
        else sorted((n for n in columns if n.startswith(f"{side}_")), key=lambda n: int(n[7:]))
    )
    for name in names:
        _refuse_decimal_commas(name, columns[name])
    return np.column_stack(
        [restore_integers(columns[n]) if columns[n].dtype == object else columns[n] for n in names]
    )


def _label_of(header: str, known: set[Any], dtype: np.dtype) -> Any:
    """The class that a header names, in the labels' present type; None if it can name none."""
    spelling = header.strip().casefold()
    if dtype.kind not in "fiub":
        alike = [label for label in known if str(label).strip().casefold() == spelling]
        return alike[0] if header not in known and len(alike) == 1 else header
    try:
        number = float({"true": 1, "false": 0}.get(spelling, spelling))
    except ValueError:
        return None
    return int(spelling) if spelling.isdigit() and dtype.kind in "iu" else dtype.type(number)


def _scores(columns: dict[str, np.ndarray], prefix: str, labels: np.ndarray) -> tuple[Any, Any]:
    """The table of the columns that start with `prefix`, and their classes, sorted.

    If none names one of `labels`, they are other columns, such as `decision_date`.
    """
    names = [name for name in columns if name.startswith(prefix)]
    known = set(labels.tolist()) if names else set()
    named = {name: _label_of(name[len(prefix) :], known, labels.dtype) for name in names}
    names = [name for name in names if named[name] is not None]
    if known.isdisjoint(named.values()):
        return None, None
    classes = np.array([named[name] for name in names], object if labels.dtype == object else None)
    order = np.argsort(classes)
    return np.column_stack([_numbers(names[i], columns[names[i]]) for i in order]), classes[order]


def read_frame(frame: Any) -> dict[str, Any]:
    """The arguments of `OOFTable`."""
    columns = _read_columns(frame)
    arguments: dict[str, Any] = {
        argument: columns.get(name) for name, argument in _ARGUMENTS.items()
    }
    if "weight" in columns:
        arguments["sample_weight"] = _numbers("weight", columns["weight"])
    y_true, y_pred = _targets(columns, "y_true"), _targets(columns, "y_pred")
    seen = np.concatenate([y_true, y_pred]) if y_true.shape == y_pred.shape else y_true
    if any(name.startswith("proba0_") for name in columns):
        by_output = [
            _scores(columns, f"proba{output}_", labels) for output, labels in enumerate(seen.T)
        ]
        arguments["proba"], arguments["classes"] = map(list, zip(*by_output, strict=True))
    else:
        proba, classes = _scores(columns, "proba_", seen[:, 0])
        decision, decided = _scores(columns, "decision_", seen[:, 0])
        if decision is not None and len(decided) == 2:
            decision = decision[:, 1]
        arguments |= {
            "proba": proba,
            "decision": decision,
            "classes": decided if classes is None else classes,
        }
    return arguments | {"y_true": y_true, "y_pred": y_pred}
