"""Checking and rearranging X as a whole, whatever holds it."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from skforest_ext.data.columns import is_frame, is_numpy_number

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
        X = type(X)((X.data, X.indices, X.indptr), X.shape)  # without what X claims
        X.check_format()
        if not (X.has_canonical_format and X.data.all()):
            X = X.copy()
            X.sum_duplicates()
            X.eliminate_zeros()
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    dtype = [np.float64, np.float32] if numeric else None
    if not numeric and isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # or numbers beside text would become text
    return check_array(X, dtype=dtype, ensure_all_finite=False, estimator=owner, input_name="X")


def check_size(X: Any) -> None:
    for size, limit, what in (
        (X.shape[0], MAX_ROWS, "rows"),
        (X.shape[1], MAX_FEATURES, "features"),
    ):
        if size > limit:
            raise ValueError(f"X has {size:,} {what}; the limit is {limit:,}.")


def has_only_numbers(frame: Any) -> bool:
    return all(map(is_numpy_number, nw.from_native(frame).schema.dtypes()))


def numeric_frame(X: Any) -> np.ndarray | None:
    """The frame's values, if they are plain numbers: much faster than column by column."""
    if nw.dependencies.is_pandas_dataframe(X):
        # Asking for the types takes longer than converting a few rows.
        if len(X) > 64 and not all(dtype.kind in "fiub" for dtype in X.dtypes):
            return None
    elif not has_only_numbers(X):
        return None
    values = X.to_numpy() if hasattr(X, "to_numpy") else nw.from_native(X).to_numpy()
    return values if values.dtype.kind in "fiub" else None


def take_columns(X: Any, features: np.ndarray | None) -> Any:
    """`features` are sorted. A frame's column gets a mark for each time that it came before."""
    if features is None:
        return X
    repeats = np.arange(len(features)) - np.searchsorted(features, features)
    if not (repeats.any() and is_frame(X)):
        return _safe_indexing(X, features, axis=1)
    frame = nw.from_native(X)
    return frame.select(
        frame[:, feature].alias(str(frame.columns[feature]) + "'" * n_before)
        for feature, n_before in zip(features.tolist(), repeats.tolist(), strict=True)
    ).to_native()


def shuffled_tables(X: Any, groups: list[list[int]], order: np.ndarray) -> Iterator[Any]:
    """X with each group of columns in turn in that row order. An array is changed meanwhile."""
    for columns in groups:
        if isinstance(X, np.ndarray):
            before = X[:, columns]
            X[:, columns] = before[order]
            yield X
            X[:, columns] = before
        elif sparse.issparse(X):
            chosen = np.isin(np.arange(X.shape[1]), columns).astype(X.dtype)
            yield sparse.csr_array(X.multiply(1 - chosen) + X[order].multiply(chosen))
        else:
            frame = nw.from_native(X)
            yield frame.with_columns(*(frame[:, column][order] for column in columns)).to_native()
