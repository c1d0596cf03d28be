"""Row ids: telling them apart and joining on them, also after a file has changed their type."""

from functools import cached_property
from typing import Any

import numpy as np

from skforest_ext.checks import check_labels, number_labels

_SHOWN = 5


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


class Ids:
    """Ids, each with an integer key: sorting and comparing those is far faster than text."""

    def __init__(self, values: Any, n_rows: int) -> None:
        self.values = restore_integers(check_labels(values, n_rows, "ids"))
        if self.values.dtype.kind == "f" and abs(self.values).max() > 2**53:
            raise ValueError(
                "The ids are floats too large to be exact. Read them as integers or as text."
            )
        self.kind = {"i": "integers", "u": "integers", "f": "floats", "M": "times"}.get(
            self.values.dtype.kind, "text"
        )

    @cached_property
    def keys(self) -> np.ndarray:
        if self.kind == "text":
            return self._text_keys()
        return self.values.astype(
            {"floats": "f8", "times": "M8[ns]"}.get(self.kind, "i8"), copy=False
        ).view(np.int64)

    def _text_keys(self) -> np.ndarray:
        """Two of a million 64-bit hashes coincide once in thirty million tables."""
        return np.fromiter(map(hash, map(str, self.values.tolist())), np.int64, len(self.values))

    @cached_property
    def numbered(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct keys, and each row's place among them."""
        return number_labels(self.keys, "ids")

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

    def rows_in(self, source: "Ids") -> np.ndarray:
        """The row of `source` that has each of these ids."""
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
        (keys, numbers), (known, source_numbers) = self.numbered, source.numbered
        rows = np.empty(len(known), np.intp)
        rows[source_numbers] = np.arange(len(known))
        if np.array_equal(keys, known):
            return rows[numbers]
        places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
        is_absent = (known[places] != keys)[numbers]
        if is_absent.any():
            raise ValueError(f"These ids are not in the source: {some(self.values[is_absent])}.")
        return rows[places][numbers]
