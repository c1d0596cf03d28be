"""The grower's scratch memory, stage by stage. Each thread has its own."""

from typing import NamedTuple

import numpy as np

from skforest_ext.jit.lanes import LANES, aligned_empty
from skforest_ext.trees.criteria.base import Entries, GrownCriterion

# Nodes up to this size are ordered outright; larger ones are binned by rank.
SMALL_NODE = 32
MAX_CELLS = 1024
# Rows binned at a time, so that their cell numbers stay in the first-level cache.
BLOCK_ROWS = 256
RADIX_BITS = 8


class Partition(NamedTuple):
    """A node's rows lie side by side. Splitting it moves them to the other of two copies."""

    capacity: int
    numbers: np.ndarray
    weights: np.ndarray
    targets: np.ndarray
    stack: np.ndarray  # the nodes that are yet to be split


class Batch(NamedTuple):
    """Up to eight features are searched at once, one per lane."""

    undrawn: np.ndarray  # the tree's features; those that a node has drawn come first
    swaps: np.ndarray  # how to put them back, so that a node's draws depend on no other's
    constant_in: np.ndarray  # the start and end of the node in which a feature was found constant
    ranks: np.ndarray  # two copies: one keeps those of the best split
    credits: np.ndarray  # the share of each lane's gain that counts
    features: np.ndarray
    offsets: np.ndarray
    masks: np.ndarray
    missing_ranks: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray


class Histogram(NamedTuple):
    room: int  # cells times channels
    sums: np.ndarray
    cells: np.ndarray
    open_lanes: np.ndarray
    open_rows: np.ndarray
    left: np.ndarray
    total: np.ndarray


class Sorting(NamedTuple):
    spare: np.ndarray
    counts: np.ndarray


class LevelOrder(NamedTuple):
    """Ordering a categorical feature's levels, and listing those of one side."""

    direction: np.ndarray
    row_scores: np.ndarray
    sums: np.ndarray  # six for each level; all 0 between uses
    present: np.ndarray
    scores: np.ndarray
    places: np.ndarray
    by_place: np.ndarray  # the levels in their order, for each lane of both copies of the ranks
    sides: np.ndarray  # all 0 between uses
    listed: np.ndarray


class Buffers(NamedTuple):
    partition: Partition
    entries: Entries
    batch: Batch
    histogram: Histogram
    sorting: Sorting
    levels: LevelOrder
    has_levels: bool


def allocate_buffers(
    criterion: GrownCriterion, capacity: int, n_features: int, n_levels: int
) -> Buffers:
    """For trees of up to `capacity` rows."""

    def ints(size: int) -> np.ndarray:
        return aligned_empty(size, np.int32)

    def floats(size: int) -> np.ndarray:
        return np.zeros(size)

    def words(size: int) -> np.ndarray:
        return np.empty(size, np.int64)

    n_channels, n_entries = criterion.count_channels() + 1, (2 + criterion.n_outputs) * capacity
    room = max((SMALL_NODE + 2) * n_channels, min(capacity + 2, MAX_CELLS + 2) * 8)
    n_levels, both = n_levels + 2, 2 * capacity
    return Buffers(
        Partition(
            capacity,
            ints(both),
            floats(both),
            floats(both * criterion.n_outputs),
            ints(4 * capacity + 4),
        ),
        Entries(
            ints(n_entries),
            floats(n_entries),
            ints(n_channels),
            ints(n_channels),
            floats(n_channels),
        ),
        Batch(
            ints(n_features),
            ints(n_features),
            ints(2 * n_features),
            ints(both * LANES),
            aligned_empty(LANES, np.float64),
            *ints(6 * LANES).reshape(6, LANES),
        ),
        Histogram(
            room,
            aligned_empty(room * LANES, np.float64),
            ints(BLOCK_ROWS * LANES),
            np.empty(MAX_CELLS, np.uint8),
            words(capacity + 1),
            floats(n_channels),
            floats(n_channels),
        ),
        Sorting(words(max(capacity + 1, n_levels)), ints(2**RADIX_BITS)),
        LevelOrder(
            floats(n_channels),
            floats(capacity),
            floats(6 * n_levels),
            words(n_levels),
            floats(n_levels),
            ints(n_levels),
            ints(2 * LANES * n_levels),
            np.zeros(n_levels, np.uint8),
            words(n_levels),
        ),
        n_levels > 2,
    )
