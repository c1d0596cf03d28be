"""Random numbers that no NumPy release can change: SplitMix64.

Stored models rebuild their bags from seeds, so these functions are frozen.
"""

from typing import Any

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, kernel
from skforest_ext.jit.pointers import Pointer, pointer

_STEP = np.uint64(0x9E3779B97F4A7C15)


@inline
def scramble(word: Any) -> Any:
    word = np.uint64(word)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def random_word(seed: int, position: int) -> Any:
    """Word number `position` of the stream that `seed` names."""
    return scramble(np.uint64(seed) + np.uint64(position + 1) * _STEP)


@inline
def random_share(seed: int, position: int) -> float:
    """Uniform on [0, 1)."""
    return int64(random_word(seed, position) >> np.uint64(11)) * 2.0**-53


@inline
def random_below(seed: int, position: int, limit: int) -> Any:
    return int64(random_share(seed, position) * limit)


@inline
def draw_next(items: Pointer, n_drawn: int, n_items: int, seed: int, position: int) -> Any:
    """One step of a Fisher-Yates shuffle: swap a random undrawn item to `n_drawn`."""
    pick = n_drawn + random_below(seed, position, n_items - n_drawn)
    item = items[pick]
    items[pick] = items[n_drawn]
    items[n_drawn] = item
    return item


@kernel
def _fill_seeds(root: int, first: int, seeds: np.ndarray) -> None:
    for i in range(seeds.size):
        pointer(seeds)[i] = random_word(root, first + i) >> np.uint64(1)


def spawn_seeds(root: int, count: int, first: int = 0) -> np.ndarray:
    """Seeds number `first` to `first + count` of the family that `root` names."""
    seeds = np.empty(count, np.int64)
    _fill_seeds(root, first, seeds)
    return seeds
