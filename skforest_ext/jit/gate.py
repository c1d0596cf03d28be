"""The gate between Python and the kernels, which check no bounds and expect no NaN.

An array passes it in its final form, whether it was derived from the user's numbers or read
from a file. What holds arrays for kernels admits them as it is built, so both get the same checks.
"""

from typing import Any

import numpy as np

from skforest_ext.jit.pointers import read_only

LARGEST = float(np.finfo(np.float64).max)
SMALLEST = float(np.finfo(np.float64).smallest_subnormal)
FINITE, POSITIVE, NOT_NEGATIVE = (-LARGEST, LARGEST), (SMALLEST, LARGEST), (0, LARGEST)


class UnusableError(ValueError):
    """What did not pass the gate."""


def require(condition: Any, what: str) -> None:
    if not condition:
        raise UnusableError(f"The {what} are out of range, or do not fit the other parts.")


def admit_count(count: Any, what: str, least: int, most: int) -> int:
    require(isinstance(count, int | np.integer) and least <= count <= most, what)
    return int(count)


def admit(
    array: Any,
    what: str,
    dtype: Any,
    shape: tuple[int | None, ...],
    within: tuple[float, float] | None = None,
) -> np.ndarray:
    """The array, contiguous and read-only. None in `shape` is any size; NaN is within nothing."""
    require(isinstance(array, np.ndarray) and np.issubdtype(array.dtype, dtype), what)
    require(array.dtype.isnative and array.ndim == len(shape), what)
    require(all(want in (None, size) for want, size in zip(shape, array.shape, strict=True)), what)
    if within is not None and array.size:
        require(within[0] <= array.min().item() <= array.max().item() <= within[1], what)
    return read_only(array if array.flags.aligned else array.copy())
