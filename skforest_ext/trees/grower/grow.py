"""Growing one tree."""

from typing import Any, NamedTuple

import numpy as np

from skforest_ext.jit.compiler import inline, keep_loops_plain, kernel, with_fields
from skforest_ext.jit.lanes import LANES
from skforest_ext.jit.pointers import Pointer, pointer, skip
from skforest_ext.trees.criteria.base import Node
from skforest_ext.trees.grower.buffers import Buffers
from skforest_ext.trees.grower.extras.frontier import pop, push
from skforest_ext.trees.grower.partition import divide, load_bag, rows_at
from skforest_ext.trees.grower.rules import Rules
from skforest_ext.trees.grower.splitting import (
    NONE_MISSING,
    SENT_RIGHT,
    Features,
    Split,
    find_split,
    places_at,
)
from skforest_ext.trees.grower.subsets import LevelCodes, list_levels
from skforest_ext.trees.packed.nodes import IS_SUBSET, MISSING_RIGHT, write_subset
from skforest_ext.trees.ranks.table import RankTable

_VALUES_PER_ROW = 16


class Bag(NamedTuple):
    """What one tree learns from. Rows are those of the rank table."""

    order: np.ndarray  # in which the root has the rows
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
    thresholds: np.ndarray  # unless they were drawn, left for `place_thresholds` to fill
    below: np.ndarray  # a numeric split lies between the values of these two rows
    above: np.ndarray
    pool: np.ndarray
    items: np.ndarray
    n_rows: np.ndarray
    weights: np.ndarray
    own_values: np.ndarray
    own_impurities: np.ndarray


@inline
def _write_split(
    table: RankTable,
    codes: LevelCodes,
    work: Buffers,
    node: Node,
    split: Split,
    depth: int,
    pool: tuple[Pointer, int],
    tree: Sprout,
) -> tuple[int, int]:
    """Divide the rows. Returns how many go left, and how much of the pool was taken."""
    rows, slot, n_taken, ranks = node.rows, node.slot, 0, skip(work.batch.ranks, split.ranks_at)
    n_left, tree.below[slot], tree.above[slot] = divide(
        work.partition, rows, node.criterion.n_outputs, ranks, split.rank, ~depth & 1
    )
    # With none missing here, a missing value follows the larger side.
    larger_is_right, is_subset = 2 * n_left <= rows.size, codes.firsts[split.feature] >= 0
    missing_right = (split.missing == SENT_RIGHT) | (
        split.missing == NONE_MISSING
    ) & larger_is_right
    if is_subset:
        by_place, n_places = places_at(work, split.ranks_at), split.n_places
        if table.n_distinct[split.feature] == 2 and split.missing == NONE_MISSING:
            by_place[0], by_place[2 * LANES], n_places = 1, 2, 2
        listed, n_listed, missing_right = list_levels(
            table,
            work,
            codes,
            rows,
            split.feature,
            ranks,
            split.rank,
            by_place,
            n_places,
            larger_is_right,
        )
        tree.items[slot], n_taken = write_subset(listed, n_listed, *pool)
    tree.features[slot], tree.thresholds[slot] = split.feature, split.threshold
    tree.flags[slot] = MISSING_RIGHT * missing_right + IS_SUBSET * is_subset
    return n_left, n_taken


@kernel
def grow_tree(
    table: RankTable,
    rules: Rules,
    bag: Bag,
    work: Buffers,
    tree: Sprout,
    extras: Any,
    cutter: Any,
    sparse: Any,
) -> tuple[int, int, int]:
    """Fill `tree`. Returns the sizes of its nodes, own values and pool, which may lack room."""
    keep_loops_plain()
    n_features, own_room = bag.features.size, tree.own_impurities.size
    pool_room = tree.pool.size - work.levels.listed.size  # one more list may follow
    table, bag, work, tree = pointer(table), pointer(bag), pointer(work), pointer(tree)
    extras, cutter, sparse = pointer(extras), pointer(cutter), pointer(sparse)
    part, (n_outputs, n_classes) = work.partition, rules.criterion
    n_outputs = 1 if len(rules.simplicity) else n_outputs
    criterion = with_fields(
        rules.criterion, n_outputs, 2 if len(rules.simplicity) > 1 else n_classes
    )
    features = Features(n_features, rules.max_features, bag.is_unordered, bag.seed)
    size, bag_weight, lightest = load_bag(part, bag.order, bag.weights, bag.targets, n_outputs)
    for i in range(n_features):
        work.batch.undrawn[i] = bag.features[i]
        work.batch.constant_in[2 * bag.features[i] + 1] = 0
    for label in range(n_outputs * criterion.n_classes):
        work.entries.class_stamps[label] = -1
    width, counts_rows = n_outputs * criterion.n_classes, rules.min_samples_leaf > 1
    limits = rules.min_samples_leaf, rules.min_weight_fraction_leaf * bag_weight, lightest
    push(part.stack, 0, 0, 0, size, 0)
    top, n_nodes, n_own, n_pooled = 1, 1, 0, 0
    while True:
        if top:
            top, may_split, is_split = top - 1, True, False
            slot, start, size, depth = pop(part.stack, top)
            frame = 0, start, size, depth
        else:
            slot, frame, is_split = extras.resume(n_nodes)
            may_split, (_, start, size, depth) = False, frame
            if slot < 0:
                return n_nodes, n_own, n_pooled
        rows, is_mixed = rows_at(part, depth & 1, start, size, n_outputs)
        tree.n_rows[slot], tree.weights[slot] = size, rows.weight
        may_split &= is_mixed & (size >= rules.min_samples_split) & (depth < rules.max_depth)

        if may_split and extras.examine(criterion, rows, slot, bag_weight):
            n_weights, n_targets, n_entries = criterion.enter(rows, work.entries, slot)
            sizes = n_weights, n_targets, n_targets + counts_rows, n_entries
            node = Node(criterion, rows, slot, work.entries.means, extras, *sizes, *limits)
            split = find_split(table, work, node, features, cutter, sparse, rules.is_free)
            decrease = split.gain / (n_outputs * bag_weight)
            if split.feature >= 0 and max(decrease, 0) >= rules.min_impurity_decrease:
                pool = skip(tree.pool, min(n_pooled, pool_room)), n_pooled
                n_left, n_taken = _write_split(
                    table, bag.codes, work, node, split, depth, pool, tree
                )
                frame, n_pooled = (n_left, start, size, depth), n_pooled + n_taken
                if extras.defers(slot, split.gain, frame):
                    continue
                is_split = True

        if is_split:
            extras.hand_down(criterion, part, tree.features[slot], slot, n_nodes, frame)
            push(part.stack, top, n_nodes + 1, start + frame[0], size - frame[0], depth + 1)
            push(part.stack, top + 1, n_nodes, start, frame[0], depth + 1)
            tree.children[slot], top, n_nodes = n_nodes, top + 2, n_nodes + 2
            continue
        shared_item = bag.shared_items[rows.numbers[0]]
        tree.children[slot], tree.flags[slot], tree.items[slot] = 0, 0, 2 * shared_item
        if is_mixed or shared_item < 0 or extras.is_constrained():
            place = min(n_own, own_room - 1)
            value = skip(tree.own_values, place * width)
            tree.own_impurities[place] = criterion.leaf_value(rows, value) / n_outputs
            extras.clip(slot, value, width)
            tree.items[slot], n_own = 2 * n_own + 1, n_own + 1


def allocate_sprout(rules: Rules, capacity: int, pool_room: int, own_room: int = 0) -> Sprout:
    """Room for a value in every leaf could be rows times classes, so a tree must ask for much."""
    n_leaves = min(
        capacity // rules.min_samples_leaf + 1, 2 ** min(rules.max_depth, 31), rules.max_leaves
    )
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
