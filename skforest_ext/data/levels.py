"""What a column of text or categories is, and which of its levels a value means."""

import datetime as dt
import re
from functools import cached_property
from typing import Any

import numpy as np

from skforest_ext.data.columns import NUMBER, Column, is_opaque, parse

MAX_LEVELS = 65_535
# Text is an id or free text if nearly every row differs, among enough rows to tell.
_ID_SHARE, _ID_MIN_ROWS = 0.8, 30
# Text is numbers or dates if nearly every row is one, however written: 1,5 or $3 or 7/4/17.
_WRITTEN_SHARE = 0.9
_WHOLE_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,100}\s*")
_WRITTEN_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s*[%€]?\s*")
_WRITTEN_DATE = re.compile(r"\s*\d\d?([-/.])\d\d?\1\d{4}\b.*|\s*\d\d?/\d\d?/\d\d\b.*")
TIME_FORMAT = (
    "Text must be ISO 8601, as in 2017-07-04 or 2017-07-04T09:30:00; convert any other. If the "
    "values are labels, fit with the column as a category."
)


def as_level(value: Any) -> str | int | float | bool:
    """A plain value, which any file format can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    return value if type(value) in (str, int, float, bool) else str(value)


def sort_levels(levels: Any) -> list[Any]:
    return sorted(set(levels), key=lambda level: (isinstance(level, str), level))


def kind_of_values(column: Column, name: str) -> str | None:
    """The kind of numbers or times that untyped values are; None if they are levels."""
    values = column.distinct or []
    if any(map(is_opaque, values)):
        raise TypeError(
            f"Column {name} holds lists or dicts: each argument must be a string or a number."
        )
    counts = np.bincount(column.numbers[column.numbers >= 0], minlength=len(values))

    def are_written_as(pattern: re.Pattern[str]) -> bool:
        matches = np.array([bool(pattern.fullmatch(str(value))) for value in values], bool)
        is_text = any(isinstance(value, str) for value in values)
        return is_text and counts[matches].sum() >= _WRITTEN_SHARE * counts.sum()

    if are_written_as(_WRITTEN_DATE):
        raise ValueError(
            f"Column {name} holds dates such as {values[0]!r}, where day and month could be "
            f"mistaken. {TIME_FORMAT}"
        )
    if are_written_as(_WRITTEN_NUMBER):
        odd = [value for value in values if parse(value) is None] or values
        raise ValueError(
            f"Column {name} holds numbers as text, such as {odd[0]!r}. Convert it to numbers, or, "
            "if they are labels, make it a category or list it in categorical_features."
        )
    if not values:
        return NUMBER
    if parse(values[0]) is not None:
        kinds = {parsed and parsed[0] for parsed in map(parse, values)}
        if len(kinds) == 1:
            return kinds.pop()
    if counts.sum() >= _ID_MIN_ROWS and len(values) > _ID_SHARE * counts.sum():
        raise ValueError(
            f"Column {name} looks like an id or free text: {len(values)} distinct values in "
            f"{counts.sum()} rows. Drop or encode it, or make it a category to use it as it is."
        )
    return None


def _spelling(level: Any) -> Any:
    """What stays the same when a value is retyped or read back from CSV."""
    if _WHOLE_NUMBER.fullmatch(str(level)):
        return NUMBER, int(level)  # a float could not tell long ids apart
    parsed = parse(level)
    if parsed is None or parsed[1] != parsed[1]:
        return str(level).strip().casefold()
    is_fraction = parsed[0] == NUMBER and parsed[1] % 1 > 0
    return (NUMBER, float(np.float32(parsed[1]))) if is_fraction else parsed


def are_rising_numbers(levels: list[Any]) -> bool:
    """Such levels can be their own ordered codes, so that trees take the column as it is."""
    if any(isinstance(level, str) or abs(level) > 2**53 for level in levels):
        return False
    return bool(np.all(np.diff(np.array(levels, np.float32)) > 0))


class Levels:
    """The levels of one feature, and the code of each."""

    def __init__(self, values: list[Any], by_subset: bool) -> None:
        self.are_own_codes = not by_subset and are_rising_numbers(values)
        self._codes = {
            value: value if self.are_own_codes else place for place, value in enumerate(values)
        }
        self._has_floats = any(isinstance(value, float) for value in values)

    @cached_property
    def _by_spelling(self) -> dict[Any, list[Any]]:
        alike: dict[Any, list[Any]] = {}
        for value in self._codes:
            alike.setdefault(_spelling(value), []).append(value)
        return alike

    def respell(self, others: list[Any]) -> list[Any]:
        """`others`, with each number or time that is among these levels in its type here."""
        own = set(others)
        found = [self._by_spelling.get(_spelling(v), []) if parse(v) else [] for v in others]
        respelt = [
            alike[0] if len(alike) == 1 and alike[0] not in own else value
            for value, alike in zip(others, found, strict=True)
        ]
        return respelt if len(set(respelt)) == len(others) else others

    def code(self, value: Any, name: str) -> float:
        """NaN for a value that is no level, and spells none or several in another way."""
        value = as_level(value)
        if isinstance(value, float) and abs(value) >= 2**53 and not self._has_floats:
            raise ValueError(
                f"Column {name} has {value!r}, a float too large to be exact. "
                "Read it as integers or as text."
            )
        if value in self._codes:
            return self._codes[value]
        alike = self._by_spelling.get(_spelling(value), [])
        return self._codes[alike[0]] if len(alike) == 1 else np.nan
