"""An array or a tidy CSR matrix, as kernels read it, and in the type that trees compare."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64
from scipy import sparse

from skforest_ext.checks import too_large
from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import pointer, prefetch, read_only, skip


class DenseValues(NamedTuple):
    X: np.ndarray
    width: int

    @inline
    def fetch(self, row: int, feature: int) -> None:
        prefetch(skip(self.X, row * self.width + feature))

    @inline
    def at(self, row: int, feature: int) -> float:
        return np.float64(self.X[row * self.width + feature])


class SparseValues(NamedTuple):
    starts: np.ndarray
    features: np.ndarray
    values: np.ndarray

    @inline
    def fetch(self, row: int, feature: int) -> None:
        prefetch(skip(self.features, self.starts[row]))

    @inline
    def at(self, row: int, feature: int) -> float:
        place, size = int64(self.starts[row]), self.starts[row + 1] - self.starts[row]
        while size > 1:
            half = size >> 1
            place += where(self.features[place + half] <= feature, half, 0)
            size -= half
        return np.float64(self.values[place]) if size and self.features[place] == feature else 0.0


def readable_values(X: Any) -> DenseValues | SparseValues:
    if sparse.issparse(X):
        return SparseValues(*map(read_only, (X.indptr, X.indices, X.data)))
    return DenseValues(read_only(X), X.shape[1])


def cast_matrix(matrix: Any, needs_float64: bool) -> Any:
    """As trees compare it; infinities are refused."""
    dtype = np.float64 if needs_float64 else np.float32
    if sparse.issparse(matrix):
        values = checked_values(matrix.data, dtype)
        return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    return checked_values(matrix, dtype)


@kernel
def _has_infinity(values: np.ndarray) -> bool:
    found = False
    for i in range(values.size):
        found |= abs(pointer(values)[i]) == np.inf
    return found


def checked_values(values: np.ndarray, dtype: Any) -> np.ndarray:
    """As `dtype`, contiguous and read-only. Infinities are refused."""
    with np.errstate(over="ignore"):
        values = read_only(values.astype(dtype, order="C", copy=False))
    if _has_infinity(values.reshape(-1)):
        raise too_large(dtype)
    return values
