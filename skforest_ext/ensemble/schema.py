"""What the features were in training, and how any X becomes the matrix that trees see."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skforest_ext.ensemble.columns import (
    INSTANT,
    LEVEL,
    LOCAL_TIME,
    NUMBER,
    Column,
    is_frame,
    is_numpy_number,
    parse,
    read_columns,
)
from skforest_ext.ensemble.levels import (
    MAX_LEVELS,
    TIME_FORMAT,
    Levels,
    as_level,
    kind_of_values,
    sort_levels,
)
from skforest_ext.jit.gate import admit_count, require

MAX_ROWS = 200_000_000
MAX_FEATURES = 2**24


def column_names(X: Any) -> list[str] | None:
    if not is_frame(X):
        return None
    names = list(X.columns) if nw.dependencies.is_pandas_dataframe(X) else nw.from_native(X).columns
    are_text = {isinstance(name, str) for name in names}
    if len(are_text) > 1:
        raise TypeError("Feature names are only supported if all input features have string names.")
    return [str(name) for name in names] if are_text == {True} else None


def check_table(X: Any, owner: str, numeric: bool) -> Any:
    """A frame as it is; anything else as a two-dimensional array or a tidy CSR matrix."""
    if is_frame(X) and min(X.shape) > 0:
        return X
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"
    if is_plain:
        return X
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame) and not hasattr(
        X, "__array__"
    ):
        raise TypeError(f"X is a lazy {type(X).__name__}. Collect it first, as with X.collect().")
    if sparse.issparse(X):
        X = check_array(
            X, accept_sparse="csr", ensure_all_finite=numeric, estimator=owner, input_name="X"
        )
        X = X.copy()
        X.check_format()
        X.sum_duplicates()
        X.eliminate_zeros()
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    dtype = [np.float64, np.float32] if numeric else None
    if not numeric and isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or numbers beside text would become text
    return check_array(X, dtype=dtype, ensure_all_finite=False, estimator=owner, input_name="X")


def _has_only_numbers(frame: Any) -> bool:
    return all(map(is_numpy_number, nw.from_native(frame).schema.dtypes()))


def _numeric_frame(X: Any) -> np.ndarray | None:
    """The frame's values, if they are plain numbers: much faster than column by column."""
    if nw.dependencies.is_pandas_dataframe(X):
        # Asking for the types takes longer than converting a few rows.
        if len(X) > 64 and not all(dtype.kind in "fiub" for dtype in X.dtypes):
            return None
    elif not _has_only_numbers(X):
        return None
    values = X.to_numpy() if hasattr(X, "to_numpy") else nw.from_native(X).to_numpy()
    return values if values.dtype.kind in "fiub" else None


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

    def _encode_column(self, number: int, column: Column) -> np.ndarray:
        kind, name = self.kinds.get(number, NUMBER), self.label(number)
        if number in self._blank_set:
            return np.full(len(column.numbers), np.nan)
        if kind == LEVEL:
            column, lookup = column.as_levels(), self.lookups[number]
            return column.mapped([lookup.code(value, name) for value in column.distinct or []])
        if column.kind != LEVEL:
            if column.kind != kind and not np.isnan(column.numbers).all():
                raise ValueError(
                    f"Column {name} held {kind}s in training, but now holds {column.kind}s."
                )
            return column.numbers
        numbers = []
        for value in column.distinct or []:
            parsed = parse(value)
            if parsed is None or parsed[0] != kind:
                advice = f" {TIME_FORMAT}" if kind in (INSTANT, LOCAL_TIME) else ""
                raise ValueError(
                    f"Column {name} held {kind}s in training, but now holds {value!r}.{advice}"
                )
            numbers.append(parsed[1])
        return column.mapped(numbers)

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
        X = self.align(X, owner, numeric=not (self.kinds or self.blanks))
        if sparse.issparse(X) and self.kinds:
            raise ValueError("Sparse input cannot hold this model's categorical or time columns.")
        if not self.kinds:
            values = _numeric_frame(X) if is_frame(X) else X
            if values is not None and values.dtype.kind in "fiub":
                return values
        return self.encode_columns(read_columns(X), X.shape[0])


def _listed_columns(listed: Any, schema: Schema) -> set[int]:
    listed = np.asarray(listed)
    if listed.dtype.kind == "b" and listed.shape == (schema.n_features,):
        return set(np.flatnonzero(listed).tolist())
    labels = (schema.names or []) if listed.dtype.kind in "UO" else range(schema.n_features)
    known = {label: column for column, label in enumerate(labels)}
    if (
        listed.ndim != 1
        or (listed.size and listed.dtype.kind not in "iuUO")
        or any(item not in known for item in listed.tolist())
    ):
        raise ValueError(
            "categorical_features must hold column names, column numbers below "
            f"{schema.n_features} or one boolean per column. Got {listed.tolist()!r}."
        )
    return {known[item] for item in listed.tolist()}


def check_size(X: Any) -> None:
    for size, limit, what in (
        (X.shape[0], MAX_ROWS, "rows"),
        (X.shape[1], MAX_FEATURES, "features"),
    ):
        if size > limit:
            raise ValueError(f"X has {size:,} {what}; the limit is {limit:,}.")


def _learn_levels(schema: Schema, number: int, column: Column, by_subset: bool) -> None:
    """An ordered category has all the levels that it declares, with rows or without."""
    ordered = None if column.order is None else [*dict.fromkeys(map(as_level, column.order))]
    present = column.as_levels().distinct or []
    levels = sort_levels(ordered if ordered and present else map(as_level, present))
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"Column {schema.label(number)} has {len(levels):,} levels; the limit is "
            f"{MAX_LEVELS:,}."
        )
    if by_subset and levels:
        schema.subsets.append(number)
        if ordered:
            codes = {level: code for code, level in enumerate(levels)}
            schema.orders[number] = [codes[level] for level in ordered]
    elif ordered and levels:
        levels = ordered
    schema.levels[number] = levels


def _learn_columns(schema: Schema, X: Any, listed: set[int], subsets: Container[int]) -> Any:
    """Fill in `schema`, and encode X."""
    columns = list(read_columns(X))
    for number, column in enumerate(columns):
        kind = column.kind
        if number in listed or column.is_category:
            kind = LEVEL
        elif kind == LEVEL:
            kind = kind_of_values(column, schema.label(number)) or LEVEL
        if kind != NUMBER:
            schema.kinds[number] = kind
        if kind == LEVEL:
            _learn_levels(schema, number, column, number in subsets)
    return schema.encode_columns(columns, X.shape[0])


def lists_columns(categorical_features: Any) -> bool:
    listed = np.asarray([] if categorical_features is None else categorical_features)
    return bool(listed.ndim and (listed.any() if listed.dtype == bool else listed.size))


def learn_schema(
    X: Any, categorical_features: Any, by_subset: bool, owner: str
) -> tuple[Schema, Any]:
    """The schema of X, and X encoded. Without `by_subset`, levels are ordered codes."""
    by_dtype, names = isinstance(categorical_features, str), column_names(X)
    X = check_table(X, owner, numeric=not lists_columns(categorical_features))
    check_size(X)
    schema = Schema(X.shape[1], names)
    listed = (
        _listed_columns(categorical_features, schema) if np.ndim(categorical_features) else set()
    )
    if sparse.issparse(X):
        if listed:
            raise ValueError("categorical_features needs dense input.")
        return schema, X
    matrix = None
    if not listed:
        matrix = (_numeric_frame(X) if _has_only_numbers(X) else None) if is_frame(X) else X
    if matrix is None or matrix.dtype.kind not in "fiub":
        subsets = range(schema.n_features) if by_dtype else listed
        matrix = _learn_columns(schema, X, listed, subsets if by_subset else ())
    starts_blank = np.flatnonzero(np.isnan(matrix[0]))
    blanks = starts_blank[np.isnan(matrix[:, starts_blank]).all(axis=0)]
    return dataclasses.replace(schema, blanks=blanks.tolist()), matrix
