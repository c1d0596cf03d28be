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

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import (
    LANES,
    Lanes,
    as_lanes,
    filled_like,
    lowest_bit,
    maximum,
    minimum,
    where,
)
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria.base import Node, Rows
from skforest_ext.trees.grower.buffers import Batch, Buffers, LevelOrder
from skforest_ext.trees.grower.sorting import LOW_HALF, sort_words
from skforest_ext.trees.ranks.table import RankTable, rank_at

_POWER_STEPS = 3
_MARGIN = 1.5  # standard deviations by which levels must beat chance
_TOP_RANK = 2**31 - 1
_FEW_LEVELS = 24


@inline
def _score_rows(work: Buffers, node: Node) -> float:
    """Each row's weighted target along the direction, centred. Returns their sum of squares."""
    rows, scores, total, squares = node.rows, work.levels.row_scores, 0.0, 0.0
    for i in range(rows.size):
        score = 0.0
        for entry in range(node.n_entries):
            at = entry * rows.stride + i
            score += work.entries.amounts[at] * work.levels.direction[work.entries.channels[at]]
        scores[i], total = score, total + score
    mean = total / rows.weight
    for i in range(rows.size):
        scores[i] -= mean * rows.weights[i]
        squares += scores[i] / rows.weights[i] * scores[i]
    return squares


@inline
def mark_levels(batch: Batch, rows: Rows, ranks: Pointer) -> Lanes:
    """By lane, a bit for each rank that is present, from the lowest; 0 if they do not fit."""
    lowest = as_lanes(batch.lowest)[0]
    marks = filled_like(lowest, 0)
    for i in range(rows.size):
        marks |= 1 << (as_lanes(ranks)[i] - lowest & 31)
    return where(as_lanes(batch.highest)[0] - lowest < 31, marks, 0)


@inline
def _list_present(levels: LevelOrder, rows: Rows, ranks: Pointer, lowest: int, marks: int) -> int:
    """Returns their number. Reading the rows is slow, as each store waits for the last."""
    n_levels, n_read = 0, 0 if marks else rows.size
    while marks:
        levels.present[n_levels] = lowest + lowest_bit(marks)
        n_levels, marks = n_levels + 1, marks & marks - 1
    for i in range(n_read):
        level = levels.present[n_levels] = ranks[i * LANES]
        n_levels += levels.sides[level] == 0
        levels.sides[level] = 1
    for i in range(n_levels if n_read else 0):
        levels.sides[levels.present[i]] = 0
    return n_levels


@inline
def _sum_levels(levels: LevelOrder, rows: Rows, ranks: Pointer) -> None:
    """Odd and even rows are summed apart, so that a row need not wait for the one before."""
    for i in range(rows.size):
        weight, score = rows.weights[i], levels.row_scores[i]
        sums = skip(levels.sums, 6 * ranks[i * LANES] + 3 * (i & 1))
        sums[0], sums[1], sums[2] = sums[0] + weight, sums[1] + weight * weight, sums[2] + score


@inline
def _take_sums(levels: LevelOrder, level: int) -> tuple[float, float, float]:
    """Its weights, squared weights and scores. They are cleared."""
    sums = skip(levels.sums, 6 * level)
    taken = sums[0] + sums[3], sums[1] + sums[4], sums[2] + sums[5]
    sums[0] = sums[1] = sums[2] = sums[3] = sums[4] = sums[5] = 0.0
    return taken


@inline
def _turn_direction(work: Buffers, node: Node, ranks: Pointer, n_levels: int) -> None:
    """Point the direction where the rows of high-scoring levels lie."""
    levels, direction, rows = work.levels, work.levels.direction, node.rows
    for i in range(n_levels):
        weight, _, score = _take_sums(levels, levels.present[i])
        levels.scores[levels.present[i]] = score / (weight * rows.weight)
    for channel in range(node.n_channels):
        direction[channel] = 0.0
    for i in range(rows.size):
        score = levels.scores[ranks[i * LANES]]
        for entry in range(node.n_entries):
            at = entry * rows.stride + i
            direction[work.entries.channels[at]] += work.entries.amounts[at] * score
    node.criterion.tidy_direction(node, direction)


@inline
def _credit(levels: LevelOrder, node: Node, n_levels: int, spread: float) -> float:
    """Score the levels and clear their sums. Returns the share of their gain that counts."""
    rows, n_single, between, chance, squared_weights = node.rows, 0, 0.0, 0.0, 0.0
    for i in range(n_levels):
        weight, squares, score = _take_sums(levels, levels.present[i])
        levels.scores[i] = score / weight
        between, chance = between + levels.scores[i] * score, chance + squares / weight
        n_single, squared_weights = n_single + (squares == weight**2), squared_weights + squares
    own, freedom = squared_weights / rows.weight, n_levels - 1
    owed = (chance - own) * (freedom - 1) / ((rows.weight - own) * freedom)  # two leave no choice
    n_others = node.criterion.count_directions(node) - 1
    if n_others:  # the direction was chosen too, and a largest eigenvalue is above the average
        owed *= (1 + np.sqrt(n_others / freedom)) ** 2
    owed += _MARGIN * owed * np.sqrt(2 * max(1 - owed, 0) / freedom)
    credit = (between - owed * spread) * (rows.size - n_single) / (between * (1 - owed) * rows.size)
    return where(n_levels == 2, 1.0, where((owed < 1) & (credit > 0), min(credit, 1.0), 0.0))


@inline
def place_levels(
    work: Buffers, rows: Rows, ranks: Pointer, n_levels: int, by_place: Pointer
) -> None:
    """Replace the scored levels in `ranks` by their places from 1.

    A few are counted off, without a branch.
    """
    levels, lowest, highest = work.levels, np.inf, -np.inf
    for i in range(n_levels):
        lowest, highest = minimum(lowest, levels.scores[i]), maximum(highest, levels.scores[i])
    scale, words = _TOP_RANK / (highest - lowest), levels.present
    for i in range(n_levels):
        rank = (levels.scores[i] - lowest) * scale
        words[i] |= int64(where((rank > 0) & (rank < 2**31), rank, 0.0)) << 32
    if n_levels > _FEW_LEVELS:
        words = sort_words(words, n_levels, _TOP_RANK, work.sorting)
    for i in range(n_levels):
        place = i if n_levels > _FEW_LEVELS else 0
        for other in range(0 if n_levels > _FEW_LEVELS else n_levels):
            place += words[other] < words[i]
        level = words[i] & LOW_HALF
        levels.places[level], by_place[2 * LANES * place] = place + 1, level
    for i in range(rows.size):
        ranks[i * LANES] = levels.places[ranks[i * LANES]]


@inline
def score_levels(
    work: Buffers, node: Node, ranks: Pointer, lowest: int, marks: int, spread: float
) -> tuple[int, float, float]:
    """Score the levels in one lane's `ranks`, given its `lowest` and its `marks`.

    Returns their number, the share of the gain of a split by them that counts, and the `spread`
    of the rows' scores if they serve the node's next feature too. It is negative if they do not.
    """
    levels, has_one_direction = work.levels, node.criterion.count_directions(node) == 1
    if spread < 0:
        levels.direction[0] = 0.0
        node.criterion.start_direction(node, levels.direction)
    n_levels = _list_present(levels, node.rows, ranks, lowest, marks)
    n_steps = 1 if has_one_direction or n_levels == 2 else _POWER_STEPS
    while n_steps:
        if spread < 0:
            spread = _score_rows(work, node)
        _sum_levels(levels, node.rows, ranks)
        n_steps -= 1
        if n_steps:
            _turn_direction(work, node, ranks, n_levels)
            spread = -1.0
    return n_levels, _credit(levels, node, n_levels, spread), spread if has_one_direction else -1.0


class LevelCodes(NamedTuple):
    """The codes that go where a rank goes: its own, and those of the levels that follow it."""

    firsts: np.ndarray  # by feature: its rank 0 in `starts`; -1 if it does not split by subset
    starts: np.ndarray
    codes: np.ndarray


def tabulate_codes(X: np.ndarray, subsets: dict[int, list[int] | None]) -> LevelCodes:
    """X has the rows that were ranked. In an ordered column, a level without rows follows the
    nearest that has some, and `subsets` has the order of its codes.
    """
    firsts, sizes, codes = np.full(X.shape[1], -1), [0], []
    for column, order in subsets.items():
        seen = np.unique(X[:, column][~np.isnan(X[:, column])]).astype(np.int64)
        own, ranks = seen, np.arange(len(seen))
        if order and len(seen):
            own, places = np.array(order), np.flatnonzero(np.isin(order, seen))
            nearest = places[np.searchsorted((places[1:] + places[:-1]) / 2, np.arange(len(own)))]
            ranks = np.searchsorted(seen, own[nearest])
        firsts[column] = len(sizes) - 1
        sizes += [0, *np.bincount(ranks).tolist()]
        codes += own[np.argsort(ranks)].tolist()
    return LevelCodes(firsts, np.cumsum(sizes), np.array(codes, np.int64))


@inline
def list_levels(
    table: RankTable,
    work: Buffers,
    codes: LevelCodes,
    rows: Rows,
    feature: int,
    ranks: Pointer,
    cut: int,
    by_place: Pointer,
    n_places: int,
    larger_is_right: bool,
) -> tuple[Pointer, int, bool]:
    """The sorted codes that do not go where missing values go, their number, and if that is right.

    Unseen levels go with the missing ones or, if there are none, to the larger side. The rows are
    only read if the levels have no places.
    """
    levels, n_levels, n_listed = work.levels, n_places, 0
    for place in range(n_places):
        level = levels.present[place] = by_place[2 * LANES * place]
        levels.sides[level] = 1 + (place >= cut)
    for i in range(0 if n_places else rows.size):
        level = rank_at(table, rows.numbers[i], feature)
        levels.present[n_levels] = level
        n_levels += levels.sides[level] == 0
        levels.sides[level] = 1 + (ranks[i * LANES] > cut)
    missing_side = levels.sides[0] if levels.sides[0] else 1 + larger_is_right
    for i in range(n_levels):
        start = skip(codes.starts, codes.firsts[feature] + levels.present[i])
        for at in range(start[0], start[1]):
            levels.listed[n_listed] = codes.codes[at] << 32
            n_listed += levels.sides[levels.present[i]] != missing_side
        levels.sides[levels.present[i]] = 0
    return sort_words(levels.listed, n_listed, 2**16, work.sorting), n_listed, missing_side == 2
