"""Growing one tree, depth first."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel
from skforest_ext.jit.lanes import LANES, where
from skforest_ext.jit.pointers import pointers, skip
from skforest_ext.trees.criteria import entropy_offset
from skforest_ext.trees.describe import (
    enter_classes,
    enter_counts,
    enter_residuals,
    leaf_value,
    weigh,
)
from skforest_ext.trees.nodes import IS_SUBSET, MISSING_RIGHT
from skforest_ext.trees.ranks import RankTable, is_missing
from skforest_ext.trees.search import NONE_MISSING, SENT_RIGHT, Features, Split, find_split
from skforest_ext.trees.sorting import LOW_HALF
from skforest_ext.trees.workspace import ENTROPY, SQUARED_ERROR, Node, Rules, Workspace

_LOG_2 = float(np.log(2))
_VALUES_PER_ROW = 16


class Bag(NamedTuple):
    """What one tree learns from. Rows are those of the rank table."""

    weights: np.ndarray  # 0 for a row that is not in the bag
    targets: np.ndarray  # (n_outputs, n_rows); classes are numbered from 0
    shared_items: np.ndarray  # each row's target in the table of shared values, or -1
    features: np.ndarray
    is_categorical: np.ndarray
    seed: int


class Sprout(NamedTuple):
    """A tree as the grower leaves it: the `Fields` of its nodes, and what completes them."""

    children: np.ndarray  # the left child; 0 in a leaf
    features: np.ndarray
    flags: np.ndarray
    thresholds: np.ndarray  # left for `place_thresholds` to fill
    # A numeric split lies between the values of two rows. A subset split has
    # listed_rows[below:above], one per level that does not go where missing values go.
    below: np.ndarray
    above: np.ndarray
    listed_rows: np.ndarray
    items: np.ndarray
    n_rows: np.ndarray
    weights: np.ndarray
    own_values: np.ndarray
    own_impurities: np.ndarray


@inline
def _load_bag(
    rules: Rules, work: Workspace, bag: Bag, n_rows: int, n_features: int
) -> tuple[int, float, float]:
    """Reset `work` to the bag's rows. Return their number, total weight and least weight."""
    size, total, lightest = 0, 0.0, np.inf
    for row in range(n_rows):
        work.picked[size] = row
        size += bag.weights[row] > 0
    for i in range(size):
        row = work.picked[i]
        work.rows[i], work.weights[i] = row, bag.weights[row]
        total, lightest = total + bag.weights[row], min(lightest, bag.weights[row])
        for output in range(rules.n_outputs):
            work.targets[output * work.capacity + i] = bag.targets[output * n_rows + row]
    for i in range(n_features):
        work.features[i] = bag.features[i]
        work.constant_until[bag.features[i]] = 0
    for label in range(rules.n_outputs * rules.n_classes):
        work.class_stamps[label] = -1
    return size, total, lightest


@inline
def _partition(work: Workspace, node: Node, split: Split, to_copy: int) -> tuple[int, int, int]:
    """Move the left rows to the front of the other copy, and the right ones to its back.

    Returns how many go left, and the two rows on either side of the cut.
    """
    to = to_copy * work.capacity + node.start
    rows, weights, keys = (
        skip(work.rows, to),
        skip(work.weights, to),
        skip(work.keys, split.keys_at),
    )
    # Rows as words, counted from the cut: as unsigned numbers, those just left of it are the
    # highest, and those just right of it the lowest.
    cut, below, above = split.key + 1 << 32, uint64(0), uint64(2**64 - 1)
    front, back = 0, node.size - 1
    for i in range(node.size):
        row, weight = node.rows[i], node.weights[i]
        word = (int64(keys[i * LANES]) << 32) + row - cut
        place = where(word < 0, front, back)
        front, back = front - (word >> 63), back - 1 - (word >> 63)
        work.destinations[i], rows[place], weights[place] = place, row, weight
        below, above = max(below, uint64(word)), min(above, uint64(word))
    for output in range(node.n_outputs):
        values = skip(node.targets, output * work.capacity)
        moved = skip(work.targets, (to_copy * node.n_outputs + output) * work.capacity + node.start)
        for i in range(node.size):
            moved[work.destinations[i]] = values[i]
    return front, int64(below) & LOW_HALF, int64(above) & LOW_HALF


@inline
def _list_levels(
    table: RankTable, work: Workspace, node: Node, split: Split, n_left: int
) -> tuple[bool, int]:
    """Whether missing and unseen levels go right. Puts a row of each level that goes the
    other way in `work.picked`, and counts them.
    """
    keys, missing_right = skip(work.keys, split.keys_at), 2 * n_left <= node.size
    for i in range(node.size):
        work.level_keys[keys[i * LANES] - 1] = 0
        if is_missing(table, node.rows[i], split.feature):
            missing_right = keys[i * LANES] > split.key
    n_listed = 0
    for i in range(node.size):
        key = keys[i * LANES]
        work.picked[n_listed] = node.rows[i]
        n_listed += ((key > split.key) != missing_right) & (work.level_keys[key - 1] == 0)
        work.level_keys[key - 1] = 1
    return missing_right, n_listed


@inline
def _push(work: Workspace, top: int, slot: int, start: int, size: int, depth: int) -> None:
    frame = skip(work.stack, 4 * top)
    frame[0], frame[1], frame[2], frame[3] = slot, start, size, depth


@inline
def _enter_node(
    rules: Rules,
    work: Workspace,
    slot: int,
    start: int,
    size: int,
    copy: int,
    weight: float,
    bag_weight: float,
    lightest: float,
) -> Node:
    """Write the node's histogram entries, and describe it for the search."""
    rows = skip(work.rows, copy * work.capacity + start)
    weights = skip(work.weights, copy * work.capacity + start)
    targets = skip(work.targets, copy * work.capacity * rules.n_outputs + start)
    if rules.criterion == SQUARED_ERROR:
        enter_residuals(rules, work, weights, targets, size, weight)
        n_weights, n_targets, n_entries = 1, 1 + 2 * rules.n_outputs, 1 + rules.n_outputs
    else:
        n_weights, n_targets = enter_classes(rules, work, weights, targets, size, slot)
        n_entries = rules.n_outputs
    counts_rows = rules.min_samples_leaf > 1
    if counts_rows:
        enter_counts(work, n_entries, n_targets, size)
    return Node(
        start,
        size,
        rows,
        weights,
        targets,
        weight,
        rules.criterion,
        rules.n_outputs,
        n_weights,
        n_targets,
        n_targets + counts_rows,
        n_entries + counts_rows,
        rules.min_samples_leaf,
        rules.min_weight_fraction_leaf * bag_weight,
        lightest,
    )


@inline
def _impurity_decrease(work: Workspace, node: Node, gain: float, bag_weight: float) -> float:
    if node.criterion == ENTROPY:
        gain = (gain + entropy_offset(node, work.total_sums, node.n_outputs)) / _LOG_2
    return gain / (node.n_outputs * bag_weight)


@kernel
def grow_tree(
    table: RankTable, rules: Rules, bag: Bag, work: Workspace, tree: Sprout
) -> tuple[int, int, int]:
    """Fill `tree`. Returns how many nodes, own values and listed rows it has.

    If own values or listed rows outnumber their room, the tree is incomplete.
    """
    keep_loops_plain()
    n_rows, n_features, list_room = bag.weights.size, bag.features.size, tree.listed_rows.size
    own_room = tree.own_impurities.size
    table, bag, work, tree = pointers(table), pointers(bag), pointers(work), pointers(tree)
    features = Features(
        n_features, min(rules.max_features, n_features), bag.is_categorical, bag.seed
    )
    size, bag_weight, lightest = _load_bag(rules, work, bag, n_rows, n_features)
    is_free = rules.min_weight_fraction_leaf == 0 and rules.min_impurity_decrease == 0
    _push(work, 0, 0, 0, size, 0)
    top, n_nodes, n_own, n_listed = 1, 1, 0, 0
    while top:
        top -= 1
        frame = skip(work.stack, 4 * top)
        slot, start, size, depth = (
            int64(frame[0]),
            int64(frame[1]),
            int64(frame[2]),
            int64(frame[3]),
        )
        copy = depth & 1
        weights = skip(work.weights, copy * work.capacity + start)
        targets = skip(work.targets, copy * work.capacity * rules.n_outputs + start)
        weight, is_pure = weigh(rules, work.capacity, weights, targets, size)
        tree.n_rows[slot], tree.weights[slot] = size, weight

        if not is_pure and size >= rules.min_samples_split and depth < rules.max_depth:
            node = _enter_node(rules, work, slot, start, size, copy, weight, bag_weight, lightest)
            split = find_split(table, work, node, features, slot * n_features, is_free)
            if split.feature >= 0 and (
                rules.min_impurity_decrease == 0
                or _impurity_decrease(work, node, split.gain, bag_weight)
                >= rules.min_impurity_decrease
            ):
                n_left, below, above = _partition(work, node, split, 1 - copy)
                # With none missing here, a missing value follows the larger side.
                missing_right = (split.missing == SENT_RIGHT) | (
                    (split.missing == NONE_MISSING) & (2 * n_left <= size)
                )
                if bag.is_categorical[split.feature]:
                    missing_right, n_levels = _list_levels(table, work, node, split, n_left)
                    below, above = n_listed, n_listed + n_levels
                    for i in range(min(n_levels, list_room - n_listed)):
                        tree.listed_rows[n_listed + i] = work.picked[i]
                    n_listed = above
                tree.children[slot], tree.features[slot] = n_nodes, split.feature
                tree.below[slot], tree.above[slot] = below, above
                tree.flags[slot] = (
                    MISSING_RIGHT * missing_right + IS_SUBSET * bag.is_categorical[split.feature]
                )
                _push(work, top, n_nodes + 1, start + n_left, size - n_left, depth + 1)
                _push(work, top + 1, n_nodes, start, n_left, depth + 1)
                top, n_nodes = top + 2, n_nodes + 2
                continue

        shared_item = bag.shared_items[work.rows[copy * work.capacity + start]]
        tree.children[slot], tree.flags[slot], tree.items[slot] = 0, 0, 2 * shared_item
        if not is_pure or shared_item < 0:
            place = min(n_own, own_room - 1)
            out = skip(tree.own_values, place * rules.n_outputs * rules.n_classes)
            tree.own_impurities[place] = leaf_value(
                rules, work.capacity, weights, targets, size, weight, out
            )
            tree.items[slot] = 2 * n_own + 1
            n_own += 1
    return n_nodes, n_own, n_listed


def allocate_sprout(rules: Rules, capacity: int, list_room: int, own_room: int = 0) -> Sprout:
    """Room for a value in every leaf could be rows times classes, so a tree must ask for much."""
    n_leaves = min(capacity // rules.min_samples_leaf + 1, 2 ** min(rules.max_depth, 31))
    n_nodes, width = 2 * n_leaves, rules.n_outputs * rules.n_classes
    own_room = min(max(own_room, 1 + _VALUES_PER_ROW * capacity // width), n_leaves)
    return Sprout(
        children=np.empty(n_nodes, np.int32),
        features=np.empty(n_nodes, np.int32),
        flags=np.empty(n_nodes, np.uint8),
        thresholds=np.empty(n_nodes),
        below=np.empty(n_nodes, np.int64),
        above=np.empty(n_nodes, np.int64),
        listed_rows=np.empty(list_room, np.int32),
        items=np.empty(n_nodes, np.int32),
        n_rows=np.empty(n_nodes, np.int32),
        weights=np.empty(n_nodes),
        own_values=np.empty((own_room, width)),
        own_impurities=np.empty(own_room),
    )
