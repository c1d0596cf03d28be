"""What the features were in training, and how any X becomes the matrix that trees see."""

import contextlib
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skforest_ext.checks import is_missing_value
from skforest_ext.data.columns import (
    INSTANT,
    LEVEL,
    LOCAL_TIME,
    NUMBER,
    Column,
    is_blank,
    is_frame,
    parse,
    read_columns,
)
from skforest_ext.data.levels import MAX_LEVELS, TIME_FORMAT, Levels
from skforest_ext.data.records import frame_of_records, plain_rows
from skforest_ext.data.tables import MAX_FEATURES, check_table, column_names, numeric_frame
from skforest_ext.jit.gate import admit_count, require


@dataclass(frozen=True)
class Schema:
    n_features: int
    names: list[str] | None
    kinds: dict[int, str] = field(default_factory=dict)  # of the columns that are not numbers
    levels: dict[int, list[Any]] = field(default_factory=dict)
    subsets: list[int] = field(default_factory=list)  # the columns that split by subset
    # For each ordered category among those: its codes, in its own order.
    orders: dict[int, list[int]] = field(default_factory=dict)
    blanks: list[int] = field(default_factory=list)  # had no value, so any is taken as missing

    def __post_init__(self) -> None:
        admit_count(self.n_features, "features", 1, MAX_FEATURES)
        if self.names is not None:
            require(
                [isinstance(name, str) for name in self.names] == [True] * self.n_features,
                "feature names",
            )
        for column in (*self.kinds, *self.subsets, *self.blanks):
            admit_count(column, "features", 0, self.n_features - 1)
        with_levels = {column for column, kind in self.kinds.items() if kind == LEVEL}
        require(self.levels.keys() == with_levels >= set(self.subsets), "levels")
        require(
            all(len({*own}) == len(own) <= MAX_LEVELS for own in self.levels.values()), "levels"
        )

    @cached_property
    def subset_sizes(self) -> np.ndarray:
        """Each feature's number of levels if it splits by subset, else 0."""
        sizes = np.zeros(self.n_features, np.int64)
        sizes[self.subsets] = [len(self.levels[column]) for column in self.subsets]
        return sizes

    @cached_property
    def lookups(self) -> dict[int, Levels]:
        return {
            column: Levels(values, bool(self.subset_sizes[column]))
            for column, values in self.levels.items()
        }

    @cached_property
    def _blank_set(self) -> set[int]:
        return set(self.blanks)

    @cached_property
    def _word_columns(self) -> set[int]:
        """No number or time can be one of their levels."""
        return {
            column
            for column, levels in self.levels.items()
            if levels and all(isinstance(level, str) and not parse(level) for level in levels)
        }

    def label(self, column: int) -> str:
        return repr(self.names[column]) if self.names else str(column)

    def _match_names(self, names: list[str]) -> list[int]:
        """Where each training column is among `names`, in any order or letter case."""
        assert self.names is not None
        for spell in (str, lambda name: name.strip().casefold()):
            places = {spell(name): place for place, name in enumerate(names)}
            wanted = [spell(name) for name in self.names]
            if len(places) == len(names) and sorted(places) == sorted(wanted):
                return [places[name] for name in wanted]
        message = "The feature names should match those that were passed during fit.\n"
        for title, odd in (
            ("Feature names unseen at fit time:", sorted(set(names) - set(self.names))),
            (
                "Feature names seen at fit time, yet now missing:",
                sorted(set(self.names) - set(names)),
            ),
            (
                "Feature names that are repeated:",
                sorted(n for n, k in Counter(names).items() if k > 1),
            ),
        ):
            if odd:
                message += "\n- ".join([title, *odd[:5], *["..."][: len(odd) > 5]]) + "\n"
        raise ValueError(message)

    def align(self, X: Any, owner: str, numeric: bool = False) -> Any:
        """X with the training columns, in their order and under their names."""
        X = frame_of_records(X)
        names = column_names(X)
        if names and self.names and names != self.names:
            frame = nw.from_native(X)[:, self._match_names(names)]
            X = frame.rename(dict(zip(frame.columns, self.names, strict=True))).to_native()
        elif names and not self.names:
            warnings.warn(
                f"X has feature names, but {owner} was fitted without feature names", stacklevel=4
            )
        elif self.names and not names:
            message = (
                f"X does not have valid feature names, but {owner} was fitted with feature names"
            )
            warnings.warn(message, stacklevel=4)
        X = check_table(X, owner, numeric)
        if X.shape[1] != self.n_features:
            raise ValueError(
                f"X has {X.shape[1]} features, but {owner} is expecting {self.n_features} "
                "features as input."
            )
        return X

    def _encode_value(self, number: int, value: Any) -> float:
        """Of a value that is not missing."""
        kind = self.kinds.get(number, NUMBER)
        if kind == LEVEL:
            return self.lookups[number].code(value, self.label(number))
        parsed = parse(value)
        if parsed is None or parsed[0] != kind:
            advice = f" {TIME_FORMAT}" if kind in (INSTANT, LOCAL_TIME) else ""
            raise ValueError(
                f"Column {self.label(number)} held {kind}s in training, but now holds "
                f"{value!r}.{advice}"
            )
        return parsed[1]

    def _encode_column(self, number: int, column: Column) -> np.ndarray:
        kind = self.kinds.get(number, NUMBER)
        if number in self._blank_set:
            return np.full(len(column.numbers), np.nan)
        is_recoded = column.kind != LEVEL and number in self._word_columns
        if LEVEL in (kind, column.kind) and not is_recoded:
            column = column.as_levels()
            return column.mapped(
                [self._encode_value(number, value) for value in column.distinct or []]
            )
        if column.kind != kind and not np.isnan(column.numbers).all():
            raise ValueError(
                f"Column {self.label(number)} held {kind}s in training, but now holds "
                f"{column.kind}s."
            )
        return column.numbers

    @cached_property
    def _usual_codes(self) -> list[dict[Any, float] | None]:
        """By feature: the codes of its levels that are text; None if it holds numbers."""
        codes: list[Any] = [None] * self.n_features
        for number in (*self.kinds, *self.blanks):
            levels = [level for level in self.levels.get(number, []) if isinstance(level, str)]
            codes[number] = {level: self._encode_value(number, level) for level in levels}
        return codes

    def _encode_rows(self, rows: Any) -> np.ndarray | None:
        """As `encode_columns`, but value by value, which is far quicker for a few rows.

        None, or a `ValueError`, leaves an odd value to be judged with its whole column.
        """
        numbers = []
        for row in rows:
            for number, (value, codes) in enumerate(zip(row, self._usual_codes, strict=True)):
                if codes is None and type(value) in (float, int):
                    numbers.append(value)
                elif codes and type(value) is str and value in codes:
                    numbers.append(codes[value])
                elif number in self._blank_set or is_missing_value(value) or is_blank(value):
                    numbers.append(np.nan)
                elif type(value) is not str and number in self._word_columns:
                    return None
                else:
                    numbers.append(self._encode_value(number, value))
        return np.array(numbers, np.float64).reshape(len(rows), -1)

    def encode_columns(self, columns: Any, n_rows: int) -> np.ndarray:
        matrix = np.empty((n_rows, self.n_features))
        for number, column in enumerate(columns):
            matrix[:, number] = self._encode_column(number, column)
        return matrix

    def encode(self, X: Any, owner: str) -> Any:
        """A numeric array or CSR matrix, which may be X itself and may hold infinities."""
        is_ready = type(X) is np.ndarray and X.shape[1:] == (self.n_features,) and len(X)
        if is_ready and self.names is None and not self.kinds and X.dtype.kind == "f":
            return X
        is_raw = self.kinds or type(X) is list  # a frame of numbers has a quicker way still
        if is_raw and self.names and (rows := plain_rows(X, self.names)):
            with contextlib.suppress(ValueError):
                if (matrix := self._encode_rows(rows)) is not None:
                    return matrix
        X = self.align(X, owner, numeric=not (self.kinds or self.blanks))
        if sparse.issparse(X) and self.kinds:
            raise ValueError("Sparse input cannot hold this model's categorical or time columns.")
        if not self.kinds:
            values = numeric_frame(X) if is_frame(X) else X
            if values is not None and values.dtype.kind in "fiub":
                return values
        return self.encode_columns(read_columns(X), X.shape[0])
