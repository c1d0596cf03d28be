"""`splitter="random"`: one cut for each feature, drawn between its values in the node.

The rows' ranks become 1 or 2 by their side, so the search has just that cut to score. Missing
values take a random side, and levels a random subset.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import (
    LANES,
    as_lanes,
    filled_like,
    lane_bits,
    lane_of,
    lowest_bit,
    minimum,
    where,
)
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.jit.stream import random_share, random_word
from skforest_ext.trees.criteria.base import Rows
from skforest_ext.trees.grower.buffers import Batch
from skforest_ext.trees.ranks.ranking import Ranks, SparseRanks

_FEW_ROWS, _FAR_APART = 32, 4


class RandomCuts(NamedTuple):
    firsts: np.ndarray  # by feature: its rank 0 in `values`
    values: np.ndarray
    thresholds: np.ndarray  # by lane
    cuts: np.ndarray
    missing_ranks: np.ndarray


def tabulate_values(X: Any, ranks: Ranks | SparseRanks) -> tuple[np.ndarray, np.ndarray]:
    """Each rank's value, given X and its ranks."""
    firsts = np.cumsum(ranks.n_distinct + 1) - ranks.n_distinct - 1
    values = np.zeros(ranks.n_distinct.sum() + len(firsts))
    if isinstance(ranks, SparseRanks):
        values[firsts[X.indices] + ranks.stored.data] = X.data
        return firsts, values
    for feature, first in enumerate(firsts.tolist()):
        values[first + ranks.columns[feature].astype(np.intp)] = X[:, feature]
    return firsts, values


@inline
def _draw_threshold(values: Pointer, feature: int, low: int, high: int, seed: int) -> float:
    share = random_share(~seed, feature)
    threshold = values[low] * (1 - share) + values[high] * share
    return threshold if values[low] <= threshold < values[high] else values[low]


@inline
def draw_cut(random: RandomCuts, feature: int, low: int, high: int, seed: int) -> tuple[float, int]:
    """A threshold between the values of the ranks `low` and `high`, and the last rank below."""
    values, size = skip(random.values, random.firsts[feature]), high - low
    threshold = _draw_threshold(values, feature, low, high, seed)
    while size > 1:
        half = size >> 1
        low, size = low + where(values[low + half] <= threshold, half, 0), size - half
    return threshold, low


@inline
def _draw_cut_of_rows(
    random: RandomCuts, feature: int, low: int, high: int, seed: int, ranks: Pointer, n_rows: int
) -> tuple[float, int]:
    """Each step of a bisection waits for memory, so few rows far apart try their own ranks."""
    if n_rows > _FEW_ROWS or high - low <= _FAR_APART * n_rows:
        return draw_cut(random, feature, low, high, seed)
    values = skip(random.values, random.firsts[feature])
    threshold = _draw_threshold(values, feature, low, high, seed)
    for at in range(0, n_rows * LANES, LANES):
        low = max(low, where(values[ranks[at]] <= threshold, int64(ranks[at]), 0))
    return threshold, low


@inline
def draw_cuts(
    random: RandomCuts,
    batch: Batch,
    rows: Rows,
    is_unordered: Pointer,
    ranks: Pointer,
    lanes: int,
    seed: int,
) -> None:
    rank_lanes, highest = as_lanes(ranks), as_lanes(batch.highest)[0]
    present = as_lanes(batch.lowest)[0]
    if lane_bits(present == 0) & lanes:
        present = highest
        for i in range(rows.size):
            present = minimum(present, where(rank_lanes[i] == 0, highest, rank_lanes[i]))
    while lanes:
        lane, lanes = lowest_bit(lanes), lanes & lanes - 1
        feature, low, high = (
            batch.features[lane],
            int64(lane_of(present, lane)),
            int64(batch.highest[lane]),
        )
        random.thresholds[lane], random.cuts[lane] = _draw_cut_of_rows(
            random, feature, low, high, seed, skip(ranks, lane), rows.size
        )
        random.missing_ranks[lane] = high if random_word(seed + 1, feature) & np.uint64(1) else 0
        if low == high:  # only whether it is missing differs
            random.thresholds[lane], random.missing_ranks[lane] = np.inf, high + 1
        elif is_unordered[feature]:
            own = int64(random_word(seed + 2, feature))
            ends = int64(
                random_word(own, -2) & np.uint64(1)
            )  # these two differ, so no side is empty
            for at in range(lane, rows.size * LANES, LANES):
                side = int64(random_word(own, ranks[at]) & np.uint64(1))
                ranks[at] = 1 + where(
                    ranks[at] == low, ends, where(ranks[at] == high, 1 - ends, side)
                )
            random.cuts[lane] = 1
    cuts, missing = as_lanes(random.cuts)[0], as_lanes(random.missing_ranks)[0]
    for i in range(rows.size):
        rank_lanes[i] = where(where(rank_lanes[i] == 0, missing, rank_lanes[i]) > cuts, 2, 1)
    as_lanes(batch.highest)[0] = filled_like(highest, 2)
