"""Finding out from the training X what each feature is."""

import dataclasses
from collections.abc import Container
from typing import Any

import numpy as np
from scipy import sparse

from skforest_ext.data.columns import LEVEL, NUMBER, Column, is_frame, read_columns
from skforest_ext.data.levels import MAX_LEVELS, as_level, kind_of_values, sort_levels
from skforest_ext.data.schema import Schema
from skforest_ext.data.tables import (
    check_size,
    check_table,
    column_names,
    has_only_numbers,
    numeric_frame,
)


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
    X: Any, categorical_features: Any, ordered: np.ndarray | None, owner: str
) -> tuple[Schema, Any]:
    """The schema of X, and X encoded. The columns `ordered` split by no subsets; None is all."""
    by_dtype, names = isinstance(categorical_features, str), column_names(X)
    try:
        X = check_table(X, owner, numeric=not lists_columns(categorical_features))
    except ValueError:  # text, as a Pipeline's step leaves a frame, is read column by column
        if not (isinstance(X, np.ndarray) and X.dtype.kind in "OU"):
            raise
        X = check_table(X, owner, numeric=False)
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
        matrix = (numeric_frame(X) if has_only_numbers(X) else None) if is_frame(X) else X
    if matrix is None or matrix.dtype.kind not in "fiub":
        subsets = (
            set() if ordered is None else set(range(schema.n_features)) - set(ordered.tolist())
        )
        if listed - subsets:
            raise ValueError(
                f"Column {schema.label(min(listed - subsets))} is in categorical_features and has "
                "a monotonic constraint, but subsets of levels have no order."
            )
        matrix = _learn_columns(schema, X, listed, subsets if by_dtype else listed)
    starts_blank = np.flatnonzero(np.isnan(matrix[0]))
    blanks = starts_blank[np.isnan(matrix[:, starts_blank]).all(axis=0)]
    return dataclasses.replace(schema, blanks=blanks.tolist()), matrix
