"""Growing one tree, depth first."""

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel, with_fields
from skforest_ext.jit.pointers import Pointer, pointer, skip
from skforest_ext.trees.criteria.base import Entries, GrownCriterion, Node, Rows
from skforest_ext.trees.grower.buffers import Buffers
from skforest_ext.trees.grower.partition import divide, load_bag, rows_at
from skforest_ext.trees.grower.ranks import RankTable
from skforest_ext.trees.grower.rules import Rules
from skforest_ext.trees.grower.splitting import NONE_MISSING, SENT_RIGHT, Features, find_split
from skforest_ext.trees.grower.subsets import LevelCodes, list_levels
from skforest_ext.trees.packed.nodes import IS_SUBSET, MISSING_RIGHT, write_subset

_VALUES_PER_ROW = 16


class Bag(NamedTuple):
    """What one tree learns from. Rows are those of the rank table."""

    weights: np.ndarray  # 0 for a row that is not in the bag
    targets: np.ndarray  # (n_outputs, n_rows); classes are numbered from 0
    shared_items: np.ndarray  # each row's target in the table of shared values, or -1
    features: np.ndarray
    is_unordered: np.ndarray  # by feature: whether it has over two levels
    codes: LevelCodes
    seed: int


class Sprout(NamedTuple):
    """A tree as the grower leaves it: the `Fields` of its nodes, and what completes them."""

    children: np.ndarray  # the left child; 0 in a leaf
    features: np.ndarray
    flags: np.ndarray
    thresholds: np.ndarray  # left for `place_thresholds` to fill
    below: np.ndarray  # a numeric split lies between the values of these two rows
    above: np.ndarray
    pool: np.ndarray
    items: np.ndarray
    n_rows: np.ndarray
    weights: np.ndarray
    own_values: np.ndarray
    own_impurities: np.ndarray


@inline
def _push(stack: Pointer, top: int, slot: int, start: int, size: int, depth: int) -> None:
    frame = skip(stack, 4 * top)
    frame[0], frame[1], frame[2], frame[3] = slot, start, size, depth


@inline
def _pop(stack: Pointer, top: int) -> tuple[int, int, int, int]:
    frame = skip(stack, 4 * top)
    return int64(frame[0]), int64(frame[1]), int64(frame[2]), int64(frame[3])


@inline
def _enter_node(
    rules: Rules,
    criterion: GrownCriterion,
    entries: Entries,
    rows: Rows,
    slot: int,
    bag_weight: float,
    lightest: float,
) -> Node:
    """Write the node's histogram entries, and describe it for the search."""
    n_weights, n_targets, n_entries = criterion.enter(rows, entries, slot)
    sizes = n_weights, n_targets, n_targets + (rules.min_samples_leaf > 1), n_entries
    limits = rules.min_samples_leaf, rules.min_weight_fraction_leaf * bag_weight, lightest
    return Node(criterion, rows, *sizes, *limits)


@kernel
def grow_tree(
    table: RankTable, rules: Rules, bag: Bag, work: Buffers, tree: Sprout
) -> tuple[int, int, int]:
    """Fill `tree`. Returns the sizes of its nodes, own values and pool, which may lack room."""
    keep_loops_plain()
    n_features, own_room = bag.features.size, tree.own_impurities.size
    pool_room = tree.pool.size - work.levels.listed.size  # one more list may follow
    table, bag, work, tree = pointer(table), pointer(bag), pointer(work), pointer(tree)
    part, (n_outputs, n_classes) = work.partition, rules.criterion
    n_outputs = 1 if len(rules.simplicity) else n_outputs
    criterion = with_fields(
        rules.criterion, n_outputs, 2 if len(rules.simplicity) > 1 else n_classes
    )
    features = Features(n_features, rules.max_features, bag.is_unordered, bag.seed)
    size, bag_weight, lightest = load_bag(part, bag.weights, bag.targets, n_outputs)
    for i in range(n_features):
        work.batch.undrawn[i] = bag.features[i]
        work.batch.constant_in[2 * bag.features[i] + 1] = 0
    for label in range(n_outputs * criterion.n_classes):
        work.entries.class_stamps[label] = -1
    is_free = rules.min_weight_fraction_leaf == 0 and rules.min_impurity_decrease == 0
    _push(part.stack, 0, 0, 0, size, 0)
    top, n_nodes, n_own, n_pooled = 1, 1, 0, 0
    while top:
        top -= 1
        slot, start, size, depth = _pop(part.stack, top)
        rows, is_mixed = rows_at(part, depth & 1, start, size, n_outputs)
        tree.n_rows[slot], tree.weights[slot] = size, rows.weight

        if is_mixed and size >= rules.min_samples_split and depth < rules.max_depth:
            node = _enter_node(rules, criterion, work.entries, rows, slot, bag_weight, lightest)
            split = find_split(table, work, node, features, is_free)
            decrease = split.gain / (n_outputs * bag_weight)
            if split.feature >= 0 and max(decrease, 0) >= rules.min_impurity_decrease:
                ranks, cut = skip(work.batch.ranks, split.ranks_at), split.rank
                n_left, below, above = divide(part, rows, n_outputs, ranks, cut, ~depth & 1)
                # With none missing here, a missing value follows the larger side.
                missing_right = (split.missing == SENT_RIGHT) | (
                    (split.missing == NONE_MISSING) & (2 * n_left <= size)
                )
                is_subset = bag.codes.firsts[split.feature] >= 0
                if is_subset:
                    listed, n_listed, missing_right = list_levels(
                        table, work, bag.codes, rows, split.feature, ranks, cut, 2 * n_left <= size
                    )
                    free = skip(tree.pool, min(n_pooled, pool_room))
                    tree.items[slot], n_taken = write_subset(listed, n_listed, free, n_pooled)
                    n_pooled += n_taken
                tree.children[slot], tree.features[slot] = n_nodes, split.feature
                tree.below[slot], tree.above[slot] = below, above
                tree.flags[slot] = MISSING_RIGHT * missing_right + IS_SUBSET * is_subset
                _push(part.stack, top, n_nodes + 1, start + n_left, size - n_left, depth + 1)
                _push(part.stack, top + 1, n_nodes, start, n_left, depth + 1)
                top, n_nodes = top + 2, n_nodes + 2
                continue

        shared_item = bag.shared_items[rows.numbers[0]]
        tree.children[slot], tree.flags[slot], tree.items[slot] = 0, 0, 2 * shared_item
        if is_mixed or shared_item < 0:
            place = min(n_own, own_room - 1)
            value = skip(tree.own_values, place * n_outputs * criterion.n_classes)
            tree.own_impurities[place] = criterion.leaf_value(rows, value) / n_outputs
            tree.items[slot] = 2 * n_own + 1
            n_own += 1
    return n_nodes, n_own, n_pooled


def allocate_sprout(rules: Rules, capacity: int, pool_room: int, own_room: int = 0) -> Sprout:
    """Room for a value in every leaf could be rows times classes, so a tree must ask for much."""
    n_leaves = min(capacity // rules.min_samples_leaf + 1, 2 ** min(rules.max_depth, 31))
    n_nodes, width = 2 * n_leaves, rules.criterion.n_outputs * rules.criterion.n_classes
    own_room = min(max(own_room, 1 + _VALUES_PER_ROW * capacity // width), n_leaves)
    return Sprout(
        children=np.empty(n_nodes, np.int32),
        features=np.empty(n_nodes, np.int32),
        flags=np.empty(n_nodes, np.uint8),
        thresholds=np.empty(n_nodes),
        below=np.empty(n_nodes, np.int64),
        above=np.empty(n_nodes, np.int64),
        pool=np.empty(pool_room, np.uint16),
        items=np.empty(n_nodes, np.int32),
        n_rows=np.empty(n_nodes, np.int32),
        weights=np.empty(n_nodes),
        own_values=np.empty((own_room, width)),
        own_impurities=np.empty(own_room),
    )
