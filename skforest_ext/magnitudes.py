"""The one rule for the size of numbers that are summed and squared.

Squares of sums stay within float64 if a column's largest value lies between 1 / LIMIT and LIMIT.
Other targets, and other features under a trend, are refused. Weights count only relative to one
another, so they are brought into range.
"""

from collections.abc import Iterable

import numpy as np

from skforest_ext.jit.gate import NOT_NEGATIVE, admit

LIMIT = 1e100
_LIMIT_EXPONENT = int(np.log2(LIMIT))
# Weights whose largest is within this power of two stay as they are, so whole ones stay whole.
_PLAIN_EXPONENT = 64


def check_magnitude(columns: np.ndarray, name: str) -> None:
    """Of a table that may have missing values."""
    for largest in np.fmax.reduce(abs(columns), axis=0, initial=0).tolist():
        if largest > LIMIT or 0 < largest < 1 / LIMIT:
            raise ValueError(
                f"The largest value of {name} is {largest:.3g} in size; the limits are "
                f"{1 / LIMIT:g} and {LIMIT:g}. Change its unit, or remove a value that stands "
                "for missing."
            )


def multiply_weights(factors: Iterable[np.ndarray]) -> np.ndarray:
    """The product of finite factors that are not negative, up to a power of two.

    It cannot overflow, and no weight but 0 is below about 1 / LIMIT of the largest.
    """
    first, *others = map(np.frexp, factors)
    mantissas, exponents = first
    for mantissa, exponent in others:
        mantissas, carried = np.frexp(mantissas * mantissa)
        exponents = exponents + exponent + carried
    if not mantissas.any():
        raise ValueError("class_weight leaves every row of the data or of a bag a weight of zero.")
    top = int(exponents[mantissas > 0].max())
    shift = top if abs(top) > _PLAIN_EXPONENT else 0
    product = np.ldexp(mantissas, np.maximum(exponents, top - _LIMIT_EXPONENT) - shift)
    admit(product, "weights", np.float64, (None,), NOT_NEGATIVE)
    return product
