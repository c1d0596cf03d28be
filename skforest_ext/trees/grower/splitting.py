"""The best split of a node: which features are tried, and where missing values go."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import (
    LANES,
    as_lanes,
    count_bits,
    filled_like,
    gather,
    lane_bits,
    lane_numbers,
    lane_of,
    lowest_bit,
    maximum,
    minimum,
    where,
)
from skforest_ext.jit.pointers import AHEAD, Pointer, prefetch, skip
from skforest_ext.jit.stream import random_below, random_word
from skforest_ext.trees.criteria.base import NO_GAIN, Node
from skforest_ext.trees.grower.buffers import Buffers
from skforest_ext.trees.grower.histogram import Cut
from skforest_ext.trees.grower.subsets import mark_levels, place_levels, score_levels
from skforest_ext.trees.ranks.table import RankTable

NONE_MISSING, SENT_LEFT, SENT_RIGHT = range(3)
_CACHE_LINE, _CACHED_BYTES = 64, 2**18
_LEAST_CREDIT = 1e-6  # such a feature still splits a node in which nothing else varies


class Features(NamedTuple):
    """The features that a tree may split on; `work.batch.undrawn` lists them."""

    n_listed: int
    per_split: int
    is_unordered: Pointer  # two levels need no ordering
    seed: int


class Drawn(NamedTuple):
    """The features of one round of a node's draws, for the search of the mostly constant ones."""

    features: Pointer
    size: int
    is_past_quota: bool  # then only the first that varies is searched
    seed: int
    spare_at: int  # the copy of the lanes' ranks that is free


class Split(NamedTuple):
    gain: float
    merit: float
    feature: int  # -1 if the node cannot be split
    ranks_at: int  # row i goes left if work.batch.ranks[ranks_at + i * LANES] <= rank
    rank: int
    missing: int
    threshold: float  # if it was drawn
    n_places: int  # of its levels, if they were ordered


@inline
def _prefetch_ranks(table: RankTable, work: Buffers, row: int) -> None:
    line = skip(table.packed, row * table.row_bytes)
    if table.row_bytes <= 3 * _CACHE_LINE:
        prefetch(line)
        prefetch(skip(line, table.row_bytes >> 1))
        prefetch(skip(line, table.row_bytes - 1))
    else:
        for lane in range(LANES):
            prefetch(skip(line, work.batch.offsets[lane]))


@inline
def _load_ranks(table: RankTable, work: Buffers, node: Node, ranks: Pointer, n_lanes: int) -> None:
    """Read the ranks of the batch's features, and their range. Idle lanes get 0."""
    in_use = lane_numbers() < n_lanes
    as_lanes(work.batch.offsets)[0] = where(in_use, as_lanes(work.batch.offsets)[0], 0)
    masks = where(in_use, as_lanes(work.batch.masks)[0], 0)
    missing_ranks = where(in_use, as_lanes(work.batch.missing_ranks)[0], 0)
    lowest, highest = filled_like(masks, 2**31 - 1), filled_like(masks, 0)
    n_ahead = node.rows.size - AHEAD if table.row_bytes * node.rows.stride > _CACHED_BYTES else 0
    for i in range(node.rows.size):
        if i < n_ahead:
            _prefetch_ranks(table, work, node.rows.numbers[i + AHEAD])
        row = skip(table.packed, node.rows.numbers[i] * table.row_bytes)
        own = gather(row, work.batch.offsets, n_lanes) & masks
        own = where(own == 0, missing_ranks, own)
        as_lanes(ranks)[i] = own
        lowest, highest = minimum(lowest, own), maximum(highest, own)
    as_lanes(work.batch.lowest)[0], as_lanes(work.batch.highest)[0] = lowest, highest


@inline
def _put_in_lane(
    table: RankTable, work: Buffers, lane: int, feature: int, missing_rank: int
) -> None:
    work.batch.features[lane], work.batch.credits[lane] = feature, 1.0
    work.batch.offsets[lane] = table.offsets[feature]
    work.batch.masks[lane] = table.masks[feature]
    work.batch.missing_ranks[lane] = missing_rank


@inline
def _varied_lanes(work: Buffers, node: Node, n_lanes: int) -> int:
    """The lanes whose feature varies. The others' need not be read again in this subtree."""
    varied = lane_bits(as_lanes(work.batch.lowest)[0] < as_lanes(work.batch.highest)[0])
    constant = ~varied & ((1 << n_lanes) - 1)
    while constant:
        span = skip(work.batch.constant_in, 2 * work.batch.features[lowest_bit(constant)])
        span[0], span[1] = node.rows.start, node.rows.start + node.rows.size
        constant &= constant - 1
    return varied


@inline
def places_at(work: Buffers, ranks_at: int) -> Pointer:
    return skip(work.levels.by_place, (ranks_at >= LANES) * LANES + (ranks_at & LANES - 1))


@inline
def _order_categorical_lanes(
    work: Buffers,
    node: Node,
    features: Features,
    ranks_at: int,
    lanes: int,
    spread: float,
    drops_idle: bool,
) -> tuple[int, int, float]:
    """Returns the lanes that it ordered, the idle ones, and `spread` for next time.

    A lane is idle if its levels differ by no more than chance.
    """
    unordered = ordered = idle = 0
    for lane in range(LANES):
        unordered |= features.is_unordered[work.batch.features[lane] * (lanes >> lane & 1)] << lane
    lanes &= unordered
    if not lanes:
        return ordered, idle, spread
    all_marks = mark_levels(work.batch, node.rows, skip(work.batch.ranks, ranks_at))
    while lanes:
        lane, lanes = lowest_bit(lanes), lanes & lanes - 1
        lowest, marks = int64(work.batch.lowest[lane]), int64(lane_of(all_marks, lane))
        if count_bits(marks) == 2 and lowest:  # they have one cut, in either order
            continue
        ranks = skip(work.batch.ranks, ranks_at + lane)
        n_levels, credit, spread = score_levels(work, node, ranks, lowest, marks, spread)
        idle |= (credit < _LEAST_CREDIT) << lane
        if credit >= _LEAST_CREDIT or not drops_idle:
            place_levels(work, node.rows, ranks, n_levels, places_at(work, ranks_at + lane))
            work.batch.lowest[lane], work.batch.highest[lane] = 1, n_levels
            work.batch.credits[lane], ordered = max(credit, _LEAST_CREDIT), ordered | 1 << lane
    return ordered, idle, spread


@inline
def find_split(
    table: RankTable,
    work: Buffers,
    node: Node,
    features: Features,
    cutter: Any,
    sparse: Any,
    is_free: bool,
) -> Split:
    """Search `per_split` random features, and more until one varies, as scikit-learn does.

    Levels that differ by no more than chance do not count as varying. A missing value first has
    the lowest rank, and is then tried with the highest. `is_free` says that no limit can forbid a
    split, so any that parts two rows will do.
    """
    best = Split(NO_GAIN, NO_GAIN, -1, 0, 0, NONE_MISSING, np.nan, 0)
    n_drawn = n_searched = spare_at = with_missing = 0
    any_varied, spread, undrawn, start = False, -1.0, work.batch.undrawn, node.rows.start
    seed = int64(random_word(features.seed, start << 32 | node.rows.size))
    while True:
        n_lanes, is_retry, past_quota = 0, with_missing != 0, n_drawn >= features.per_split
        if sparse.is_used() and past_quota and not is_retry:
            fresh, n_fresh = skip(undrawn, n_searched), n_drawn - n_searched
            drawn, n_searched = Drawn(fresh, n_fresh, n_searched > 0, seed, spare_at), n_drawn
            best, has_varied = sparse.search(table, work, node, cutter, drawn, best)
            any_varied |= has_varied
            spare_at = node.rows.stride * LANES * (best.ranks_at < LANES)
        if not is_retry and n_drawn >= (features.per_split if any_varied else features.n_listed):
            break
        while with_missing:
            feature = work.batch.features[lowest_bit(with_missing)]
            _put_in_lane(table, work, n_lanes, feature, table.n_distinct[feature] + 1)
            n_lanes += 1
            with_missing &= with_missing - 1
        quota = 0 if is_retry else features.n_listed if past_quota else features.per_split
        if sparse.is_used() and past_quota:  # they take no lanes, so nothing else ends a round
            quota = min(quota, 2 * n_drawn)
        while n_lanes < LANES and n_drawn < quota:
            pick = n_drawn + random_below(seed, n_drawn, features.n_listed - n_drawn)
            feature, undrawn[pick], work.batch.swaps[n_drawn] = (
                undrawn[pick],
                undrawn[n_drawn],
                pick,
            )
            undrawn[n_drawn], span = feature, skip(work.batch.constant_in, 2 * feature)
            if not sparse.has(feature):
                _put_in_lane(table, work, n_lanes, feature, 0)
                n_lanes += (start < span[0]) | (start + node.rows.size > span[1])
            n_drawn += 1
        if n_lanes == 0:
            continue

        ranks = skip(work.batch.ranks, spare_at)
        _load_ranks(table, work, node, ranks, n_lanes)
        lanes = _varied_lanes(work, node, n_lanes)
        if lanes == 0:
            continue
        is_drawn = node.extras.draws_cuts(
            work.batch, node.rows, features.is_unordered, ranks, lanes, seed
        )
        ordered = idle = 0
        if work.has_levels and node.rows.size > 2 and not is_drawn:
            ordered, idle, spread = _order_categorical_lanes(
                work, node, features, spare_at, lanes, spread, any_varied and best.merit > 0
            )
        varied, lanes = lanes & ~idle, lanes & (ordered | ~idle)
        if lanes == 0:
            continue
        any_varied |= varied != 0
        if past_quota and varied and not is_retry:
            lanes = varied & -varied
        with_missing = lane_bits(as_lanes(work.batch.lowest)[0] == 0) & lanes
        if is_drawn:
            as_lanes(work.batch.lowest)[0] = filled_like(lane_numbers(), 1)

        if is_free and node.rows.size == 2:
            cut = Cut(np.inf, lowest_bit(lanes), int64(work.batch.lowest[lowest_bit(lanes)]))
        else:
            cut = cutter.best_cut(work, node, ranks, n_lanes, lanes, best.merit)
        if cut.lane >= 0:
            threshold, drew_right = node.extras.drawn_cut(cut.lane)
            missing = SENT_RIGHT if is_retry else ((with_missing >> cut.lane) & 1) << drew_right
            best = Split(
                cut.merit / work.batch.credits[cut.lane],
                cut.merit,
                int64(work.batch.features[cut.lane]),
                spare_at + cut.lane,
                cut.rank,
                missing,
                threshold,
                int64(work.batch.highest[cut.lane]) * (ordered >> cut.lane & 1),
            )
            spare_at = node.rows.stride * LANES - spare_at
            if cut.merit == np.inf:
                break
        if is_drawn:
            with_missing = 0
    for i in range(n_drawn - 1, -1, -1):
        pick = work.batch.swaps[i]
        undrawn[i], undrawn[pick] = undrawn[pick], undrawn[i]
    return best
