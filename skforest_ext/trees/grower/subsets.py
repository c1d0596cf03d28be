"""Ordering a categorical feature's levels inside a node, so that subsets become cuts.

For one regression output or two classes, the best subset is a cut in the order of the
levels' mean targets (Fisher 1958). With more, levels are ordered along the first principal
component of their means (Coppersmith, Hong and Hosking 1999), found by power iteration.
Missing is a level like any other.

The best subset of many levels gains much on pure noise, so only a share of its gain counts. With
row weights w and their sum W, chance alone puts this share of the sum of squares between levels:

    owed = (sum over levels of (sum(w**2) / sum(w)) - sum(w**2) / W) / (W - sum(w**2) / W)

What counts is 1 - 1 / F, for the F ratio of the share found to that one plus a margin, and only
on rows whose level has been seen before: as many as now share theirs with another row.
"""

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import LANES
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import Node, Rows
from skforest_ext.trees.grower.buffers import Buffers, LevelOrder
from skforest_ext.trees.grower.ranks import RankTable, is_missing
from skforest_ext.trees.grower.sorting import LOW_HALF, sort_words

_POWER_STEPS = 4
_MARGIN = 1.5  # standard deviations by which levels must beat chance
_TOP_RANK = 2**31 - 1


@inline
def _score_levels(work: Buffers, node: Node, ranks: Pointer, n_levels: int) -> None:
    """Each level's mean target along the direction, less the node's."""
    for i in range(n_levels):
        work.levels.scores[work.levels.present[i]] = 0.0
    total = 0.0
    for entry in range(node.n_entries):
        channels = skip(work.entries.channels, entry * node.rows.stride)
        amounts = skip(work.entries.amounts, entry * node.rows.stride)
        for i in range(node.rows.size):
            score = amounts[i] * work.levels.direction[channels[i]]
            work.levels.scores[ranks[i * LANES]] += score
            total += score
    for i in range(n_levels):
        level = work.levels.present[i]
        work.levels.scores[level] /= work.levels.weights[level]
        work.levels.scores[level] -= total / node.rows.weight


@inline
def _turn_direction(work: Buffers, node: Node, ranks: Pointer) -> None:
    """Point the direction where the rows of high-scoring levels lie."""
    direction = work.levels.direction
    for channel in range(node.n_channels):
        direction[channel] = 0.0
    for entry in range(node.n_entries):
        channels = skip(work.entries.channels, entry * node.rows.stride)
        amounts = skip(work.entries.amounts, entry * node.rows.stride)
        for i in range(node.rows.size):
            direction[channels[i]] += (
                amounts[i] * work.levels.scores[ranks[i * LANES]] / node.rows.weight
            )
    for channel in range(node.n_target_channels, node.n_channels):
        direction[channel] = 0.0
    node.criterion.tidy_direction(node, direction)


@inline
def _sort_levels(work: Buffers, node: Node, ranks: Pointer, n_levels: int) -> Pointer:
    """Those in `work.levels.present`, by score. Each is in the low half of a word."""
    for channel in range(node.n_channels):
        work.levels.direction[channel] = 0.0
    node.criterion.start_direction(node, work.levels.direction)
    for step in range(1 if node.criterion.count_directions(node) == 1 else _POWER_STEPS):
        if step:
            _turn_direction(work, node, ranks)
        _score_levels(work, node, ranks, n_levels)

    lowest, highest = np.inf, -np.inf
    for i in range(n_levels):
        lowest = min(lowest, work.levels.scores[work.levels.present[i]])
        highest = max(highest, work.levels.scores[work.levels.present[i]])
    for i in range(n_levels):
        level = work.levels.present[i]
        share = (
            (work.levels.scores[level] - lowest) / (highest - lowest) if highest > lowest else 0.0
        )
        work.levels.present[i] = int64(share * _TOP_RANK) << 32 | level
    return sort_words(work.levels.present, n_levels, _TOP_RANK, work.sorting)


@inline
def _credit(work: Buffers, node: Node, ordered: Pointer, n_levels: int) -> float:
    """The share of the differences between the scored levels that is not owed to chance."""
    rows, levels = node.rows, work.levels
    n_single = between = chance = squared_weights = total = squares = 0.0
    for place in range(n_levels):
        level = ordered[place] & LOW_HALF
        between += levels.weights[level] * levels.scores[level] ** 2
        chance += levels.squared_weights[level] / levels.weights[level]
        squared_weights += levels.squared_weights[level]
        n_single += levels.squared_weights[level] == levels.weights[level] * levels.weights[level]
    for i in range(rows.size):
        score = 0.0
        for at in range(i, node.n_entries * rows.stride, rows.stride):
            score += work.entries.amounts[at] * levels.direction[work.entries.channels[at]]
        total, squares = total + score, squares + score / rows.weights[i] * score
    squares -= total / rows.weight * total
    own = squared_weights / rows.weight
    freedom, n_others = n_levels - 1, node.criterion.count_directions(node) - 1
    # The direction was chosen too, and a largest eigenvalue is larger than an average one.
    owed = (chance - own) / (rows.weight - own) * (1 + np.sqrt(n_others / freedom)) ** 2
    owed *= (freedom - 1) / freedom  # two levels leave no choice of subset
    owed += _MARGIN * owed * np.sqrt(2 * max(1 - owed, 0) / freedom)
    credit = (1 - owed * squares / between) / (1 - owed) * (1 - n_single / rows.size)
    return min(credit, 1.0) if owed < 1 and credit > 0 else 0.0


@inline
def order_levels(work: Buffers, node: Node, ranks: Pointer) -> tuple[int, float]:
    """Replace the levels in one lane's `ranks` by their places from 1.

    Returns their number, and the share of the gain of a split by them that counts.
    """
    rows, levels, n_levels = node.rows, work.levels, 0
    for i in range(rows.size):
        level = ranks[i * LANES]
        levels.present[n_levels] = level
        n_levels += levels.weights[level] == 0
        levels.weights[level] += rows.weights[i]
        levels.squared_weights[level] += rows.weights[i] * rows.weights[i]
    ordered, credit = levels.present, 1.0
    if n_levels > 2:
        ordered = _sort_levels(work, node, ranks, n_levels)
        credit = _credit(work, node, ordered, n_levels)
    for place in range(n_levels):
        level = ordered[place] & LOW_HALF
        levels.places[level] = place + 1
        levels.weights[level] = levels.squared_weights[level] = 0.0
    for i in range(rows.size):
        ranks[i * LANES] = levels.places[ranks[i * LANES]]
    return n_levels, credit


@inline
def missing_goes_right(
    table: RankTable, rows: Rows, feature: int, places: Pointer, cut: int, n_left: int
) -> bool:
    """Unseen levels go with the missing ones or, if there are none, to the larger side."""
    goes_right = 2 * n_left <= rows.size
    for i in range(rows.size):
        if is_missing(table, rows.numbers[i], feature):
            goes_right = places[i * LANES] > cut
    return goes_right


@inline
def list_levels(
    levels: LevelOrder, rows: Rows, places: Pointer, cut: int, left: bool, out: Pointer
) -> int:
    """Write a row of each level that goes left, or else right, and count them."""
    for i in range(rows.size):
        levels.is_listed[places[i * LANES]] = 0
    n_listed = 0
    for i in range(rows.size):
        place = places[i * LANES]
        out[n_listed] = rows.numbers[i]
        n_listed += ((place > cut) != left) & (levels.is_listed[place] == 0)
        levels.is_listed[place] = 1
    return n_listed
