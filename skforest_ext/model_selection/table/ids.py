"""Row ids: telling them apart and joining on them, also after a file has changed their type."""

import contextlib
import datetime as dt
import re
from functools import cached_property
from typing import Any

import numpy as np

from skforest_ext.checks import check_labels, number_labels, restore_integers, some

# The digits that a `datetime` drops.
_NANOSECONDS = re.compile(r"\.\d{6}(\d{1,3})")


def _as_times(values: np.ndarray) -> np.ndarray:
    """Dates, datetimes or their ISO text, in UTC if they have a zone."""
    texts = [str(value).strip() for value in values.tolist()]
    moments = map(dt.datetime.fromisoformat, texts)
    in_utc = [
        (each - (each.utcoffset() or dt.timedelta())).replace(tzinfo=None) for each in moments
    ]
    times = np.array(in_utc, "M8[us]")
    extra = [
        int(found[1].ljust(3, "0")) if (found := _NANOSECONDS.search(text)) else 0 for text in texts
    ]
    return times + np.array(extra, "m8[ns]") if any(extra) else times


def _storable(values: np.ndarray) -> np.ndarray:
    """In a type that every frame and file holds. Tuples come from a pandas MultiIndex."""
    if values.dtype == object and len(values):
        if isinstance(values[0], tuple):
            return np.array([*map(str, values)], object)
        if isinstance(values[0], dt.date):
            return _as_times(values)
    values = restore_integers(values)
    is_coarse = values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] not in ("us", "ns")
    return values.astype("M8[us]") if is_coarse else values


class Ids:
    """Ids, each with an integer code: sorting and comparing those is far faster than text."""

    def __init__(self, values: Any, n_rows: int) -> None:
        self.values = _storable(check_labels(values, n_rows, "ids"))
        if self.values.dtype.kind == "f" and abs(self.values).max() > 2**53:
            raise ValueError(
                "The ids are floats too large to be exact. Read them as integers or as text."
            )
        self.kind = {"i": "integers", "u": "integers", "f": "floats", "M": "times"}.get(
            self.values.dtype.kind, "text"
        )

    @cached_property
    def codes(self) -> np.ndarray:
        if self.kind == "text":
            return self._text_codes()
        return self.values.astype(
            {"floats": "f8", "times": "M8[ns]"}.get(self.kind, "i8"), copy=False
        ).view(np.int64)

    def _text_codes(self) -> np.ndarray:
        """Two of a million 64-bit hashes coincide once in thirty million tables."""
        return np.fromiter(map(hash, map(str, self.values.tolist())), np.int64, len(self.values))

    @cached_property
    def numbered(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct codes, and each row's place among them."""
        return number_labels(self.codes, "ids")

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each distinct id occurs."""
        return np.bincount(self.numbered[1])

    def check_unique(self) -> None:
        if len(self.counts) < len(self.values):
            repeated = self.values[self.counts[self.numbered[1]] > 1]
            raise ValueError(
                f"The source rows' ids must be unique, but these repeat: {some(repeated)}."
            )

    def rows_in(self, source: Ids) -> np.ndarray:
        """The row of `source` that has each of these ids."""
        if {self.kind, source.kind} == {"times", "text"}:
            times = None
            with contextlib.suppress(ValueError):
                times = [
                    ids if ids.kind == "times" else Ids(_as_times(ids.values), len(ids.values))
                    for ids in (self, source)
                ]
            if times:
                return times[0].rows_in(times[1])
        if self.kind != source.kind:
            mine, theirs = (Ids(ids.values.astype(str), len(ids.values)) for ids in (self, source))
            try:
                return mine.rows_in(theirs)
            except ValueError as error:
                raise ValueError(
                    f"The table's ids are {self.kind} but the source's are {source.kind}, such as "
                    f"{some(source.values[:2])}; reading a file may have dropped leading zeros. "
                    f"{error}"
                ) from None
        source.check_unique()
        (codes, numbers), (known, source_numbers) = self.numbered, source.numbered
        rows = np.empty(len(known), np.intp)
        rows[source_numbers] = np.arange(len(known))
        if np.array_equal(codes, known):
            return rows[numbers]
        places = np.minimum(np.searchsorted(known, codes), len(known) - 1)
        is_absent = (known[places] != codes)[numbers]
        if is_absent.any():
            raise ValueError(f"These ids are not in the source: {some(self.values[is_absent])}.")
        return rows[places][numbers]
