"""The grower's steps for random cuts, monotonic constraints, node values and best first.

`NoExtras` does nothing at each step, so that the usual fit compiles none of this.
"""

from typing import Any, NamedTuple

import numpy as np

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import (
    LANES,
    Lanes,
    aligned_empty,
    as_lanes,
    lane_numbers,
    maximum,
    minimum,
)
from skforest_ext.jit.pointers import Pointer, read_only, skip
from skforest_ext.trees.criteria.base import Rows
from skforest_ext.trees.grower.buffers import Batch, Partition
from skforest_ext.trees.grower.extras.frontier import Queue, dequeue, enqueue, pop, push
from skforest_ext.trees.grower.extras.random_cuts import RandomCuts, draw_cut, draw_cuts
from skforest_ext.trees.grower.partition import rows_at
from skforest_ext.trees.grower.rules import Rules


class NoExtras(NamedTuple):
    unused: int = 0

    @inline
    def is_constrained(self) -> bool:
        return False

    @inline
    def signs_of(self, features: Pointer, n_lanes: int) -> Lanes:
        """The constraints of the features in the lanes."""
        return lane_numbers() * 0.0

    @inline
    def allows(self, slot: int, signs: Any, left: Any, right: Any) -> Any:
        """Whether sides with these values may be the node's children."""
        return left == left

    @inline
    def draws_cuts(
        self, batch: Batch, rows: Rows, is_unordered: Pointer, ranks: Pointer, lanes: int, seed: int
    ) -> bool:
        return False

    @inline
    def drawn_cut(self, lane: int) -> tuple[float, bool]:
        """The threshold, and whether missing values go right."""
        return np.nan, False

    @inline
    def draw_cut(self, feature: int, low: int, high: int, seed: int) -> tuple[float, int]:
        """For one feature: the threshold and the last rank below it, or 0 if none is drawn."""
        return np.nan, 0

    @inline
    def examine(self, criterion: Any, rows: Rows, slot: int, bag_weight: float) -> bool:
        """Note the node's value, if that is wanted. False if any split of it would be pruned."""
        return True

    @inline
    def clip(self, slot: int, value: Pointer, width: int) -> None:
        """Keep a value within the node's bounds."""

    @inline
    def hand_down(
        self,
        criterion: Any,
        part: Partition,
        feature: int,
        slot: int,
        child: int,
        frame: tuple[int, ...],
    ) -> None:
        """Set the children's bounds. `frame` has the rows that go left, start, size and depth."""

    @inline
    def defers(self, slot: int, gain: float, frame: tuple[int, ...]) -> bool:
        """Whether the split must wait until it is the best."""
        return False

    @inline
    def resume(self, n_nodes: int) -> tuple[int, tuple[int, ...], bool]:
        """The best waiting split or -1, its frame, and whether the tree has room for it."""
        return -1, (0, 0, 0, 0), False


class Extras(NamedTuple):
    """Has the steps of `NoExtras`."""

    is_random: bool
    is_monotonic: bool
    keeps_values: bool
    ccp_alpha: float
    max_nodes: int  # 0 grows depth first
    random: RandomCuts
    queue: Queue
    signs: np.ndarray  # by feature
    lane_signs: np.ndarray
    bounds: np.ndarray  # by slot: the lowest and the highest value
    values: np.ndarray  # by slot if they are kept: the value, and then the impurity
    impurities: np.ndarray  # by slot, for pruning
    spare_value: np.ndarray

    @inline
    def is_constrained(self) -> bool:
        return self.is_monotonic

    @inline
    def signs_of(self, features: Pointer, n_lanes: int) -> Lanes:
        for lane in range(n_lanes * self.is_monotonic):
            self.lane_signs[lane] = self.signs[features[lane]]
        return as_lanes(self.lane_signs)[0]

    @inline
    def allows(self, slot: int, signs: Any, left: Any, right: Any) -> Any:
        bounds = skip(self.bounds, 2 * slot * self.is_monotonic)
        is_within = (minimum(left, right) >= bounds[0]) & (bounds[1] >= maximum(left, right))
        return (signs == 0.0) | is_within & ((right - left) * signs >= 0.0)

    @inline
    def draws_cuts(
        self, batch: Batch, rows: Rows, is_unordered: Pointer, ranks: Pointer, lanes: int, seed: int
    ) -> bool:
        if self.is_random:
            draw_cuts(self.random, batch, rows, is_unordered, ranks, lanes, seed)
        return self.is_random

    @inline
    def drawn_cut(self, lane: int) -> tuple[float, bool]:
        return self.random.thresholds[lane], self.random.missing_ranks[lane] > 0

    @inline
    def draw_cut(self, feature: int, low: int, high: int, seed: int) -> tuple[float, int]:
        return draw_cut(self.random, feature, low, high, seed) if self.is_random else (np.nan, 0)

    @inline
    def examine(self, criterion: Any, rows: Rows, slot: int, bag_weight: float) -> bool:
        if not (self.keeps_values or self.ccp_alpha):
            return True
        width = criterion.n_outputs * criterion.n_classes
        value = skip(self.values, slot * (width + 1) * self.keeps_values)
        impurity = criterion.leaf_value(rows, value) / criterion.n_outputs
        value[width] = self.impurities[slot] = impurity
        self.clip(slot, value, width)
        return not self.ccp_alpha or impurity * rows.weight > self.ccp_alpha * bag_weight

    @inline
    def clip(self, slot: int, value: Pointer, width: int) -> None:
        if self.is_monotonic:
            last = min(max(value[width - 1], self.bounds[2 * slot]), self.bounds[2 * slot + 1])
            value[0] = 1 - last  # of two classes
            value[width - 1] = last

    @inline
    def hand_down(
        self,
        criterion: Any,
        part: Partition,
        feature: int,
        slot: int,
        child: int,
        frame: tuple[int, ...],
    ) -> None:
        if not self.is_monotonic:
            return
        (n_left, start, size, depth), bounds, middle = frame, skip(self.bounds, 2 * child), 0.0
        for end in range(4):
            bounds[end] = self.bounds[2 * slot + (end & 1)]
        for side in range(2 * (self.signs[feature] != 0)):
            own_size = size - n_left if side else n_left
            rows, _ = rows_at(part, ~depth & 1, start + side * n_left, own_size, 1)
            criterion.leaf_value(rows, self.spare_value)
            middle += self.spare_value[criterion.n_classes - 1] / 2
        middle = min(max(middle, bounds[0]), bounds[1])
        if self.signs[feature] > 0:
            bounds[1] = bounds[2] = middle
        elif self.signs[feature] < 0:
            bounds[0] = bounds[3] = middle

    @inline
    def defers(self, slot: int, gain: float, frame: tuple[int, ...]) -> bool:
        if self.max_nodes:
            push(self.queue.frames, slot, *frame)
            enqueue(self.queue, slot, gain)
        return self.max_nodes > 0

    @inline
    def resume(self, n_nodes: int) -> tuple[int, tuple[int, ...], bool]:
        if not self.queue.heap[0]:
            return -1, (0, 0, 0, 0), False
        slot = dequeue(self.queue)
        return slot, pop(self.queue.frames, slot), n_nodes < self.max_nodes


def allocate_extras(
    tree: Any, rules: Rules, n_nodes: int, signs: np.ndarray | None, values: Any
) -> Extras:
    """`values` are those of `tabulate_values`, if cuts are random."""
    width = rules.criterion.n_outputs * rules.criterion.n_classes
    is_monotonic, max_nodes = signs is not None, min(2 * (tree.max_leaf_nodes or 0.5) - 1, n_nodes)
    keeps_values, n_queued = is_monotonic or not rules.criterion.pools_leaves, int(max_nodes) + 2
    lane_ranks, lane_signs = (
        aligned_empty(2 * LANES, np.int32).reshape(2, LANES),
        aligned_empty(LANES, float),
    )
    lane_ranks[:], lane_signs[:] = 0, 0
    firsts, by_rank = values or (np.empty(0, np.int64), np.empty(0))
    return Extras(
        values is not None,
        is_monotonic,
        keeps_values,
        float(tree.ccp_alpha),
        int(max_nodes),
        RandomCuts(read_only(firsts), read_only(by_rank), np.full(LANES, np.nan), *lane_ranks),
        Queue(np.zeros(n_queued, np.int64), np.empty(n_queued), np.empty(4 * n_queued, np.int64)),
        read_only(np.empty(0) if signs is None else signs),
        lane_signs,
        np.tile([-np.inf, np.inf], n_nodes if is_monotonic else 1),
        np.empty((n_nodes if keeps_values else 1, width + 1)),
        np.zeros(n_nodes),
        np.empty(width),
    )
