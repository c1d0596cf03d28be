"""The interface of a criterion, and what the grower hands to it.

The grower sums rows into the cells of a histogram, each of which has a sum per *channel*. A
criterion says what each row adds to which channels, and what a cut is worth given the sums to
its left. `left`, `before`, `after` and `total` point at sums by channel, as lanes or scalars.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.pointers import Pointer

NO_GAIN = -np.inf


class Rows(NamedTuple):
    """The rows of one node. Output `o` of row `i` is `targets[o * stride + i]`."""

    start: int
    size: int
    numbers: Pointer
    weights: Pointer
    targets: Pointer
    stride: int
    weight: float
    first_excess: float  # the first output's weighted sum, measured from its first value


class Entries(NamedTuple):
    """Entry `e` of row `i` adds `amounts[e * stride + i]` to `channels[e * stride + i]`."""

    channels: np.ndarray
    amounts: np.ndarray
    class_channels: np.ndarray
    class_stamps: np.ndarray  # the node in which each class last got a channel
    means: np.ndarray  # by output, in regression


class Node(NamedTuple):
    """A node that is being split. Under `min_samples_leaf`, a last channel counts its rows."""

    criterion: GrownCriterion
    rows: Rows
    slot: int
    means: Pointer
    extras: Any  # the grower's, which may forbid a cut
    n_weight_channels: int  # the first channels, whose sum is a cell's weight
    n_target_channels: int
    n_channels: int
    n_entries: int  # without the one that counts rows
    min_samples_leaf: int
    min_weight_leaf: float
    lightest_row: float


class Pooled(NamedTuple):
    """A tree's nodes, as far as they follow from its leaves."""

    values: np.ndarray
    variances: np.ndarray  # summed over columns; in a leaf, its impurity summed over outputs
    mean_of_leaves: Callable[[np.ndarray], np.ndarray]


class _Outputs(NamedTuple):
    n_outputs: int
    n_classes: int  # the most of any output; 1 for regression


class Criterion(_Outputs):
    """As it stands, one of the user's own: scikit-learn grows its trees, and all is stored."""

    names: ClassVar[tuple[str, ...]] = ()
    unit_power: ClassVar = 0  # the power of the target's unit in which impurity comes
    ignores_offset: ClassVar = False  # whether adding to all targets leaves the splits alone
    predicts_means: ClassVar = False  # only means can be shrunk
    # With these two, split nodes need not be stored: they follow from the leaves.
    pools_leaves: ClassVar = False

    may_forbid_cuts: ClassVar = False
    adds_up: ClassVar = True  # if not, cuts are scored by `side_costs`, on rows sorted by target

    def pooled_impurities(self, nodes: Pooled) -> np.ndarray:
        """Every node's, summed over outputs."""
        return nodes.variances

    def check_targets(self, y: np.ndarray, has_trend: bool) -> None:
        """Raise a `ValueError` if it has no meaning for them."""


class GrownCriterion(Criterion, ABC):
    """One that the grower covers. All but `count_channels` are `@inline` steps."""

    @abstractmethod
    def count_channels(self) -> int:
        """The most that `enter` uses."""

    @abstractmethod
    def enter(self, rows: Rows, entries: Entries, stamp: int) -> tuple[int, int, int]:
        """Write the entries. Count the weight channels, all channels, and the entries a row."""

    @abstractmethod
    def gain(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        """What a cut is worth, up to what is the same for all the node's cuts."""

    @abstractmethod
    def bound(
        self, node: Node, before: Pointer, after: Pointer, total: Pointer, start: Any, end: Any
    ) -> Any:
        """No cut inside the cell, whose edges have the weights `start` and `end`, gains more."""

    @inline
    def idle_gain(self, node: Node, total: Pointer) -> float:
        """The `gain` of a cut that is of no use. Above it, gain is weight times lost impurity."""
        return 0.0

    @abstractmethod
    def count_directions(self, node: Node) -> int:
        """In how many independent ways the node's targets can differ."""

    @abstractmethod
    def side_values(self, node: Node, left: Pointer, total: Pointer, left_weight: Any) -> Any:
        """Of one output: what the two sides would predict, in the last column."""

    @abstractmethod
    def leaf_value(self, rows: Rows, out: Pointer) -> float:
        """Write the leaf's value; return its impurity, summed over outputs."""

    @abstractmethod
    def start_direction(self, node: Node, direction: Pointer) -> None:
        """Fill in uneven weights of the channels, to order levels by."""

    @abstractmethod
    def tidy_direction(self, node: Node, direction: Pointer) -> None:
        """Turn sums by channel into a direction among the targets."""
