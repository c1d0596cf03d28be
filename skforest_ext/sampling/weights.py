"""Each row's weight by its class."""

from typing import Any

import numpy as np
from sklearn.utils import compute_sample_weight

from skforest_ext.data.targets import Targets


def class_factors(
    class_weight: Any, targets: Targets, weights: np.ndarray | None
) -> list[np.ndarray]:
    """Each row's weight by its class, for each output. "balanced" evens the classes' totals."""
    if isinstance(class_weight, str):
        return balancing_factors(targets.numbers, weights)
    pairs = [(class_weight, targets.given)]
    if isinstance(class_weight, list) and len(class_weight) == targets.outputs.count > 1:
        pairs = list(zip(class_weight, targets.given.T, strict=True))
    factors = [compute_sample_weight(*pair) for pair in pairs]
    if not all(np.isfinite(own).all() and own.min() >= 0 for own in factors):
        raise ValueError("class_weight must hold finite numbers that are not negative.")
    return factors


def balancing_factors(codes: np.ndarray, weights: np.ndarray | None) -> list[np.ndarray]:
    factors = []
    for labels in codes.astype(np.intp).T:
        totals = np.bincount(labels, weights)
        even_share = totals.sum() / np.count_nonzero(totals)
        factors.append((even_share / np.where(totals > 0, totals, np.inf))[labels])
    return factors
