"""Ordering a categorical feature's levels inside a node, so that subsets become cuts.

For one regression output or two classes, the best subset is a cut in the order of the
levels' mean targets (Fisher 1958). With more, levels are ordered along the first principal
component of their means (Coppersmith, Hong and Hosking 1999), found by power iteration.
Missing is a level like any other.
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
    has_one_direction = node.criterion.start_direction(node, work.levels.direction)
    for step in range(1 if has_one_direction else _POWER_STEPS):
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
def order_levels(work: Buffers, node: Node, ranks: Pointer) -> int:
    """Replace the levels in one lane's `ranks` by their places from 1; return their number."""
    n_levels = 0
    for i in range(node.rows.size):
        level = ranks[i * LANES]
        work.levels.present[n_levels] = level
        n_levels += work.levels.weights[level] == 0
        work.levels.weights[level] += node.rows.weights[i]
    ordered = work.levels.present if n_levels == 2 else _sort_levels(work, node, ranks, n_levels)
    for place in range(n_levels):
        level = ordered[place] & LOW_HALF
        work.levels.places[level], work.levels.weights[level] = place + 1, 0.0
    for i in range(node.rows.size):
        ranks[i * LANES] = work.levels.places[ranks[i * LANES]]
    return n_levels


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
