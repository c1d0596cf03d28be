"""Records, a list of dicts, as X; and a few rows of any frame as plain values."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
from scipy import sparse

from skforest_ext.results import make_frame

# Up to here, going value by value beats reading each column.
_FEW_ROWS = 64


def are_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


def frame_of_records(X: Any) -> Any:
    """Anything else stays as it is."""
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise TypeError("X is a dict. Put one record in a list, or make a frame of columns.")
    if not are_records(X):
        return X
    if odd := [key for key in X[0] if not isinstance(key, str)]:
        raise TypeError(f"The keys of a record must be text, but one is {odd[0]!r}.")
    for number, record in enumerate(X):
        if not isinstance(record, Mapping):
            raise TypeError(f"Record {number} is a {type(record).__name__}, not a dict.")
        if record.keys() != X[0].keys():
            key = next(key for key in (*X[0], *record) if (key in record) != (key in X[0]))
            lacking, having = (0, number) if key in record else (number, 0)
            raise ValueError(
                f"Record {lacking} lacks the key {key!r}, which record {having} has. For a "
                "missing value, give None."
            )
    return make_frame({key: [record[key] for record in X] for key in X[0]}, None)


def plain_rows(X: Any, names: list[str]) -> Sequence[Sequence[Any]] | None:
    """The values of records, or of a short frame, if it has exactly these names."""
    if are_records(X):
        keys = set(names)
        if all(isinstance(record, Mapping) and record.keys() == keys for record in X):
            return [[record[name] for name in names] for record in X]
    elif nw.dependencies.is_pandas_dataframe(X):
        if 0 < len(X) <= _FEW_ROWS and X.columns.tolist() == names:
            return X.to_numpy(object).tolist()
    elif nw.dependencies.is_polars_dataframe(X) and 0 < len(X) <= _FEW_ROWS and X.columns == names:
        return X.rows()
    return None
