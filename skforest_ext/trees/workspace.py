"""What the grower's kernels hand to one another: its rules, its buffers and a node."""

from typing import NamedTuple

import numpy as np

from skforest_ext.jit.lanes import LANES, aligned_empty
from skforest_ext.jit.pointers import Pointer

SQUARED_ERROR, GINI, ENTROPY = range(3)

# Nodes up to this size are ordered outright; larger ones are binned by rank.
SMALL_NODE = 40
MAX_CELLS = 1024
# Rows binned at a time, so that their cell numbers stay in the first-level cache.
BLOCK_ROWS = 256
RADIX_BITS = 8


class Rules(NamedTuple):
    """How a tree is grown. Sizes are absolute, not fractions."""

    criterion: int
    n_outputs: int
    n_classes: int  # the most of any output; 1 for regression
    max_features: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float


class Node(NamedTuple):
    """The rows of the node being split, and how its histogram is laid out.

    A histogram cell has `n_channels` sums, and each row adds to `n_entries` of them.
    Regression: the weight, then each output's positive and negative residuals.
    Classification: the weight of each class that is present, output by output.
    Under `min_samples_leaf`, one last channel counts rows.
    """

    start: int
    size: int
    rows: Pointer
    weights: Pointer
    targets: Pointer
    weight: float
    criterion: int
    n_outputs: int
    n_weight_channels: int  # the first channels, whose sum is a cell's weight
    n_target_channels: int
    n_channels: int
    n_entries: int
    min_samples_leaf: int
    min_weight_leaf: float
    lightest_row: float


class Workspace(NamedTuple):
    """Scratch memory for trees of up to `capacity` rows; one per thread."""

    capacity: int
    cell_room: int  # cells times channels that `histogram` holds
    has_levels: bool
    # A node's rows lie side by side. Splitting it moves them to the other of two copies.
    rows: np.ndarray
    weights: np.ndarray
    targets: np.ndarray
    destinations: np.ndarray
    stack: np.ndarray
    # Entry `e` of row `i` adds amounts[e, i] to channel channels[e, i].
    channels: np.ndarray
    amounts: np.ndarray
    class_channels: np.ndarray
    class_stamps: np.ndarray
    # Up to eight features are searched at once, one per lane.
    features: np.ndarray
    constant_until: np.ndarray
    batch: np.ndarray
    batch_offsets: np.ndarray
    batch_masks: np.ndarray
    missing_keys: np.ndarray
    lowest_keys: np.ndarray
    highest_keys: np.ndarray
    keys: np.ndarray  # two copies: one keeps the best split's keys
    cells: np.ndarray
    histogram: np.ndarray
    open_lanes: np.ndarray
    left_sums: np.ndarray
    total_sums: np.ndarray
    picked: np.ndarray
    sort_spare: np.ndarray
    sort_counts: np.ndarray
    # Ordering a categorical feature's levels.
    level_weights: np.ndarray
    level_scores: np.ndarray
    level_keys: np.ndarray


def allocate_workspace(rules: Rules, capacity: int, n_features: int, n_levels: int) -> Workspace:
    n_values = rules.n_outputs * rules.n_classes
    n_channels = 2 + (2 * rules.n_outputs if rules.criterion == SQUARED_ERROR else n_values)
    n_entries = 2 + rules.n_outputs
    cell_room = max((SMALL_NODE + 2) * n_channels, min(capacity + 2, MAX_CELLS + 2) * 8)
    batch_settings = aligned_empty(6 * LANES, np.int32).reshape(6, LANES)
    return Workspace(
        capacity=capacity,
        cell_room=cell_room,
        has_levels=n_levels > 0,
        rows=np.empty(2 * capacity, np.int32),
        weights=np.empty(2 * capacity),
        targets=np.empty(2 * capacity * rules.n_outputs),
        destinations=np.empty(capacity, np.int32),
        stack=np.empty(4 * (capacity + 1), np.int32),
        channels=np.empty(n_entries * capacity, np.int32),
        amounts=np.empty(n_entries * capacity),
        class_channels=np.empty(n_values, np.int32),
        class_stamps=np.empty(n_values, np.int32),
        features=np.empty(n_features, np.int32),
        constant_until=np.empty(n_features, np.int32),
        batch=batch_settings[0],
        batch_offsets=batch_settings[1],
        batch_masks=batch_settings[2],
        missing_keys=batch_settings[3],
        lowest_keys=batch_settings[4],
        highest_keys=batch_settings[5],
        keys=aligned_empty(2 * capacity * LANES, np.int32),
        cells=aligned_empty(BLOCK_ROWS * LANES, np.int32),
        histogram=aligned_empty(cell_room * LANES, np.float64),
        open_lanes=np.empty(MAX_CELLS, np.uint8),
        left_sums=np.empty(n_channels),
        total_sums=np.empty(n_channels),
        picked=np.empty(capacity + 1, np.int64),
        sort_spare=np.empty(capacity + 1, np.int64),
        sort_counts=np.empty(2**RADIX_BITS, np.int32),
        level_weights=np.zeros(n_levels + 1),
        level_scores=np.empty(n_levels + 1),
        level_keys=np.empty(n_levels + 1, np.int32),
    )
