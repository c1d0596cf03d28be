"""A feature's values as its user knows them."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from skforest_ext.checks import is_missing_value
from skforest_ext.data.columns import DURATION, LEVEL, NUMBER, is_blank, is_frame
from skforest_ext.results import plain_text, plot_text


def labels_of(table: Any, column: int, kind: str, numbers: np.ndarray, rows: Any) -> np.ndarray:
    """Of some rows of a frame or array, given the `numbers` that they were encoded as."""
    if kind == LEVEL:
        own = (
            nw.from_native(table)[rows, column].to_list()
            if is_frame(table)
            else table[rows, column].tolist()
        )
        return np.array([None if is_missing_value(v) else v for v in own], object)
    if kind == NUMBER:
        return numbers
    with np.errstate(invalid="ignore"):
        spans = np.round(numbers * 1e6).astype("m8[us]")
    return spans if kind == DURATION else np.datetime64(0, "us") + spans


def label_text(label: Any) -> str:
    if is_missing_value(label):
        return "missing"
    if is_blank(label):
        return "blank"
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, "auto")).replace("T", " ")
    if isinstance(label, np.timedelta64):
        return plain_text(label.item())
    return plain_text(label)


def place_of_output(names: list[Any], output: Any) -> int:
    if output not in names:
        raise ValueError(f"output must be one of {names[:10]}, not {output!r}.")
    return names.index(output)


def describe_output(names: list[Any], place: int, is_class: bool) -> str:
    if is_class:
        return f"probability of {plot_text(names[place], 30)}"
    return "prediction" if len(names) == 1 else f"prediction of output {names[place]}"
