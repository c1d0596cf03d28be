"""From a cut between two rows to a threshold between their values."""

from typing import Any

import numpy as np

from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.lanes import where
from skforest_ext.jit.pointers import AHEAD, pointer
from skforest_ext.trees.grower.grow import Sprout


@kernel
def place_thresholds(X: Any, sources: np.ndarray, tree: Sprout, slots: np.ndarray) -> None:
    """Put each threshold of `slots` halfway between the values of its two rows."""
    values, rows, nodes = pointer(X), pointer(sources), pointer(tree)
    for i in range(slots.size):
        slot, later = pointer(slots)[i], pointer(slots)[min(i + AHEAD, slots.size - 1)]
        values.fetch(rows[nodes.below[later]], nodes.features[later])
        values.fetch(rows[nodes.above[later]], nodes.features[later])
        low = values.at(rows[nodes.below[slot]], nodes.features[slot])
        high = values.at(rows[nodes.above[slot]], nodes.features[slot])
        middle = low / 2 + high / 2
        middle = where(middle < high, middle, low)  # no float64 lies between neighbours
        nodes.thresholds[slot] = -np.inf if low != low else np.inf if high != high else middle
