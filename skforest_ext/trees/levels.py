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
from skforest_ext.trees.sorting import LOW_HALF, sort_words
from skforest_ext.trees.workspace import SQUARED_ERROR, Node, Workspace

_POWER_STEPS = 4
_TOP_KEY = 2**31 - 1


@inline
def _score_levels(work: Workspace, node: Node, keys: Pointer, n_levels: int) -> None:
    """Each level's mean target along the direction in `left_sums`, less the node's."""
    for i in range(n_levels):
        work.level_scores[work.picked[i]] = 0.0
    total, first = 0.0, int64(node.criterion == SQUARED_ERROR)  # the weights have no direction
    for entry in range(first, first + node.n_outputs):
        channels = skip(work.channels, entry * work.capacity)
        amounts = skip(work.amounts, entry * work.capacity)
        for i in range(node.size):
            score = amounts[i] * work.left_sums[channels[i]]
            work.level_scores[keys[i * LANES]] += score
            total += score
    for i in range(n_levels):
        level = work.picked[i]
        work.level_scores[level] /= work.level_weights[level]
        work.level_scores[level] -= total / node.weight


@inline
def _turn_direction(work: Workspace, node: Node, keys: Pointer) -> None:
    """Point `left_sums` where the rows of high-scoring levels lie."""
    direction = work.left_sums
    for channel in range(node.n_channels):
        direction[channel] = 0.0
    for entry in range(node.n_entries):
        channels = skip(work.channels, entry * work.capacity)
        amounts = skip(work.amounts, entry * work.capacity)
        for i in range(node.size):
            direction[channels[i]] += amounts[i] * work.level_scores[keys[i * LANES]] / node.weight
    for channel in range(node.n_target_channels, node.n_channels):
        direction[channel] = 0.0
    if node.criterion == SQUARED_ERROR:
        direction[0] = 0.0
        for up in range(1, node.n_target_channels, 2):
            direction[up] -= direction[up + 1]
            direction[up + 1] = -direction[up]


@inline
def _start_direction(work: Workspace, node: Node) -> None:
    """Uneven, so that it is not at right angles to the principal component."""
    for channel in range(node.n_channels):
        work.left_sums[channel] = 0.0
    if node.criterion == SQUARED_ERROR:
        for up in range(1, node.n_target_channels, 2):
            work.left_sums[up], work.left_sums[up + 1] = 1.0 / up, -1.0 / up
    else:
        for channel in range(node.n_target_channels):
            work.left_sums[channel] = 1.0 / (channel + 1)


@inline
def _sort_levels(work: Workspace, node: Node, keys: Pointer, n_levels: int) -> Pointer:
    """Those in `work.picked`, by score. Each is in the low half of a word."""
    _start_direction(work, node)
    has_one_direction = node.n_target_channels <= 2 + (node.criterion == SQUARED_ERROR)
    for step in range(1 if has_one_direction else _POWER_STEPS):
        if step:
            _turn_direction(work, node, keys)
        _score_levels(work, node, keys, n_levels)

    lowest, highest = np.inf, -np.inf
    for i in range(n_levels):
        lowest = min(lowest, work.level_scores[work.picked[i]])
        highest = max(highest, work.level_scores[work.picked[i]])
    for i in range(n_levels):
        level = work.picked[i]
        share = (
            (work.level_scores[level] - lowest) / (highest - lowest) if highest > lowest else 0.0
        )
        work.picked[i] = int64(share * _TOP_KEY) << 32 | level
    return sort_words(work.picked, n_levels, _TOP_KEY, work.sort_spare, work.sort_counts)


@inline
def order_levels(work: Workspace, node: Node, keys: Pointer) -> int:
    """Replace the levels in one lane's `keys` by their places from 1; return their number."""
    n_levels = 0
    for i in range(node.size):
        level = keys[i * LANES]
        work.picked[n_levels] = level
        n_levels += work.level_weights[level] == 0
        work.level_weights[level] += node.weights[i]
    ordered = work.picked if n_levels == 2 else _sort_levels(work, node, keys, n_levels)
    for place in range(n_levels):
        level = ordered[place] & LOW_HALF
        work.level_keys[level], work.level_weights[level] = place + 1, 0.0
    for i in range(node.size):
        keys[i * LANES] = work.level_keys[keys[i * LANES]]
    return n_levels
