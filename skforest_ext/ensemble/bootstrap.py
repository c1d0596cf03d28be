"""The bootstrap: what is drawn, and how. docs/out-of-bag.md gives the rules and their limits.

A *unit* is what is drawn: a group, or else a row together with its copies.
"""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from skforest_ext.ensemble.content import DenseContent, SparseContent, hash_ranks
from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.gate import LARGEST, POSITIVE, SMALLEST, admit, admit_count
from skforest_ext.jit.pointers import AHEAD, pointer, prefetch, read_only, skip
from skforest_ext.jit.stream import draw_next, random_below, random_share

LOOKUP_TABLE_REPEATS = 10
MANY_TARGET_VALUES = 30
MAX_DISAGREEMENT = 0.05
MAX_CHANCE = 0.01
MIN_OUT_SHARE = 0.2
MAX_DRAWS = 2**31

# Each use of a bag's seed reads its own stretch of the random stream.
_ASIDE, _ROUNDING, _FEATURES = (stretch << 56 for stretch in (1, 2, 3))


@kernel
def _draw_evenly(seed: int, n_draws: int, counts: np.ndarray) -> None:
    n_units = counts.size - 1
    for draw in range(n_draws):
        pointer(counts)[random_below(seed, draw, n_units)] += 1


@kernel
def _shuffle_front(seed: int, start: int, n_draws: int, items: np.ndarray) -> None:
    for draw in range(n_draws):
        draw_next(pointer(items), draw, items.size, seed, start + draw)


@kernel
def _fill_shares(seed: int, start: int, shares: np.ndarray) -> None:
    for i in range(shares.size):
        pointer(shares)[i] = random_share(seed, start + i)


def _random_shares(seed: int, start: int, count: int) -> np.ndarray:
    shares = np.empty(count)
    _fill_shares(seed, start, shares)
    return shares


@kernel
def _draw_by_weight(
    seed: int, n_draws: int, ends: np.ndarray, guide: np.ndarray, counts: np.ndarray
) -> None:
    """`ends` come as weights and become their running share, up to 1.

    A share's unit is sought from `guide[k]`, the number of units that end before `k / n`.
    """
    n_units, total = ends.size, 0.0
    for unit in range(n_units):
        total += pointer(ends)[unit]
        pointer(ends)[unit], pointer(guide)[unit] = total, 0
    for unit in range(n_units):
        pointer(ends)[unit] /= total
        after = int64(pointer(ends)[unit] * n_units) + 1
        if after < n_units:
            pointer(guide)[after] = unit + 1
    for k in range(1, n_units):
        pointer(guide)[k] = max(pointer(guide)[k], pointer(guide)[k - 1])
    for draw in range(n_draws):
        share = random_share(seed, draw)
        unit = pointer(guide)[int64(share * n_units)]
        unit += pointer(ends)[unit] <= share  # the usual step, without a branch to mispredict
        while pointer(ends)[unit] <= share:
            unit += 1
        pointer(counts)[unit] += 1


@kernel
def _list_undrawn(counts: np.ndarray, row_units: np.ndarray, rows: np.ndarray) -> int:
    n_listed = 0
    for row in range(row_units.size):
        prefetch(skip(pointer(counts), pointer(row_units)[min(row + AHEAD, row_units.size - 1)]))
        pointer(rows)[n_listed] = row
        n_listed += pointer(counts)[pointer(row_units)[row]] == 0
    return n_listed


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws bags. A fitted model keeps it, to draw the same bags again from their seeds."""

    row_units: np.ndarray  # for each of the caller's rows; `n_units` if it is never drawn
    n_units: int
    unit_weights: np.ndarray | None  # None if units are equally likely
    n_draws: int
    replace: bool

    def __post_init__(self) -> None:
        admit_count(self.n_units, "bags' units", 1, np.size(self.row_units))
        admit(self.row_units, "bags' units", np.int32, (None,), (0, self.n_units))
        admit_count(self.n_draws, "bags' draws", 1, MAX_DRAWS if self.replace else self.n_units)
        if self.unit_weights is not None:
            most = LARGEST / 2 / self.n_units  # so that their sum is finite
            admit(self.unit_weights, "weights", np.float64, (self.n_units,), (SMALLEST, most))

    @property
    def leaves_units_out(self) -> bool:
        """Whether a bag can lack a unit. If not, there are no out-of-bag figures."""
        return self.n_units > 1 and (self.replace or self.n_draws < self.n_units)

    @cached_property
    def _heavy(self) -> tuple[np.ndarray, np.ndarray]:
        """The units that are rarely out of bag, and how often to set each aside."""
        assert self.unit_weights is not None
        out_shares = (1 - self.unit_weights / self.unit_weights.sum()) ** self.n_draws
        heavy = np.flatnonzero(out_shares < MIN_OUT_SHARE)
        return heavy, (MIN_OUT_SHARE - out_shares[heavy]) / (1 - out_shares[heavy])

    def draw(self, seed: int) -> np.ndarray:
        """How often each unit is in the bag, and a last 0 for rows that are never drawn."""
        counts = np.zeros(self.n_units + 1)
        if not self.replace:
            units = np.arange(self.n_units, dtype=np.int32)
            if self.n_draws < self.n_units:
                _shuffle_front(seed, 0, self.n_draws, units)
            counts[units[: self.n_draws]] = 1
        elif self.unit_weights is None:
            _draw_evenly(seed, self.n_draws, counts)
        else:
            heavy, aside_shares = self._heavy
            aside = heavy[_random_shares(seed, _ASIDE, len(heavy)) < aside_shares]
            weights = self.unit_weights.copy()
            weights[aside[: self.n_units - 1]] = 0
            guide = np.empty(len(weights), np.int32)
            _draw_by_weight(seed, self.n_draws, weights, guide, counts)
        return counts

    def out_of_bag(self, counts: np.ndarray) -> np.ndarray:
        """The caller's rows that are not in the bag."""
        rows = np.empty(len(self.row_units), np.int32)
        return rows[: _list_undrawn(counts, read_only(self.row_units), rows)]

    def in_bag(self, seed: int) -> np.ndarray:
        """The caller's rows, each as often as its unit was drawn."""
        rows = np.arange(len(self.row_units), dtype=np.int32)
        return rows.repeat(self.draw(seed)[self.row_units].astype(np.intp))


class Bootstrap(NamedTuple):
    """A sampler, and the training rows: one per row or set of copies, ordered by content."""

    sampler: Sampler
    sources: np.ndarray  # each training row's number among the caller's rows
    units: np.ndarray | None  # None if training row i is unit i
    factors: np.ndarray | None  # a drawn row's weight, where drawing does not account for it
    n_copies: int

    def row_weights(self, counts: np.ndarray) -> np.ndarray:
        weights = counts[:-1] if self.units is None else counts.take(self.units)
        return weights if self.factors is None else weights * self.factors


def whole_draws(weights: np.ndarray, seed: int) -> np.ndarray:
    """Whole numbers in proportion to `weights` on average, not all zero."""
    mean = weights[weights > 0].mean()
    if mean < LOOKUP_TABLE_REPEATS and np.all(weights == np.floor(weights)):
        return weights.astype(np.intp)
    return (weights / mean + _random_shares(seed, _ROUNDING, len(weights))).astype(np.intp)


def draw_features(seed: int, n_features: int, n_draws: int, replace: bool) -> np.ndarray:
    if replace:
        return np.sort(_random_shares(seed, _FEATURES, n_draws) * n_features).astype(np.int32)
    features = np.arange(n_features, dtype=np.int32)
    _shuffle_front(seed, _FEATURES, n_draws, features)
    return np.sort(features[:n_draws])


def _starts_of_runs(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])


def _has_rare_target(target_ranks: np.ndarray) -> np.ndarray:
    """Of a many-valued target. A count or an amount also has common values, such as 0."""
    _, values, counts = np.unique(hash_ranks(target_ranks), return_inverse=True, return_counts=True)
    is_many_valued = target_ranks.max() > MANY_TARGET_VALUES
    return is_many_valued & (counts[values] * MANY_TARGET_VALUES < len(values))


def _find_copies(
    content: DenseContent | SparseContent,
    order: np.ndarray,
    is_first: np.ndarray,
    target_ranks: np.ndarray,
) -> np.ndarray:
    """Which rows of `order` are copies of the row before them, rather than coincidences."""
    distinct, repeats = order[is_first], np.diff(np.append(np.flatnonzero(is_first), len(order)))
    if len(distinct) == len(order) or len(order) >= LOOKUP_TABLE_REPEATS * len(distinct):
        return np.zeros(len(order), bool)
    are_copies = _has_rare_target(target_ranks[:, distinct])
    in_doubt = (repeats > 1) & ~are_copies
    if in_doubt.any():
        _, same_x, n_targets = np.unique(
            content.hashes[distinct], return_inverse=True, return_counts=True
        )
        if np.mean(n_targets[np.bincount(same_x, repeats) > 1] > 1) <= MAX_DISAGREEMENT:
            are_copies[in_doubt] = content.is_rarer(
                distinct[in_doubt], distinct, MAX_CHANCE / len(distinct)
            )
    return np.repeat(are_copies, repeats) & ~is_first


def _number_groups(
    groups: np.ndarray, hashes: np.ndarray, weights: np.ndarray | None, n_groups: int
) -> np.ndarray:
    """Number groups by content, whatever they are called. Empty ones all come last."""
    present = np.flatnonzero(np.bincount(groups))
    sums = np.zeros(n_groups, np.uint64)
    np.add.at(sums, groups, hashes)
    totals = np.bincount(groups, weights)
    numbers = np.full(n_groups, len(present), np.int32)
    numbers[present[np.lexsort((totals[present], sums[present]))]] = np.arange(len(present))
    return numbers


def _order_rows(hashes: np.ndarray, tie_breaks: list[np.ndarray]) -> np.ndarray:
    order = np.argsort(hashes)
    is_first = _starts_of_runs(hashes[order])
    tied = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
    rows = order[tied]
    order[tied] = rows[np.lexsort([rows, *(key[rows] for key in tie_breaks), hashes[rows]])]
    return order


def _count_draws(max_samples: Any, n_units: int, n_rows: int, replace: bool) -> int:
    if max_samples is None:
        return n_units
    is_count = isinstance(max_samples, Integral)
    if not replace and max_samples > (n_rows if is_count else 1):
        raise ValueError(
            f"max_samples={max_samples} must be <= n_samples={n_rows} (or 1.0) to sample without "
            "replacement."
        )
    n_draws = int(max_samples) if is_count else max(int(max_samples * n_units), 1)
    if n_draws > MAX_DRAWS:
        raise ValueError(f"max_samples asks for {n_draws:,} draws; the limit is {MAX_DRAWS:,}.")
    return n_draws if replace else min(n_draws, n_units)


def _if_unequal(weights: np.ndarray) -> np.ndarray | None:
    return None if weights.max() - weights.min() <= 1e-12 * weights.max() else weights


def plan_bootstrap(
    content: DenseContent | SparseContent,
    target_ranks: np.ndarray,
    kept: np.ndarray,
    n_rows: int,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    max_samples: Any,
    replace: bool,
) -> Bootstrap:
    """`content`, `target_ranks` and `weights` are of the rows `kept`: those with any weight.

    `groups` numbers the group of each of the caller's `n_rows` rows.
    """
    hashes = hash_ranks(target_ranks, content.hashes)
    tie_breaks = [] if weights is None else [weights]
    if groups is None:
        order = _order_rows(hashes, tie_breaks)
        is_first = _starts_of_runs(hashes[order])
        is_copy = _find_copies(content, order, is_first, target_ranks)
        numbers = np.cumsum(~is_copy, dtype=np.int32) - 1
        sources, n_units, units = kept[order[~is_copy]], int(numbers[-1]) + 1, None
        row_units = np.full(n_rows, n_units, np.int32)
        row_units[kept[order]] = numbers
        row_weights = unit_weights = (
            np.bincount(numbers, None if weights is None else weights[order]) * 1.0
        )
    else:
        row_units = _number_groups(groups[kept], hashes, weights, int(groups.max()) + 1)[groups]
        order = _order_rows(hashes, [row_units[kept], *tie_breaks])
        sources = kept[order]
        units, n_units = row_units[sources], int(row_units[sources].max()) + 1
        row_weights = np.ones(len(order)) if weights is None else weights[order]
        unit_weights = np.bincount(units, row_weights) / np.bincount(units)

    if replace:
        factors = None if units is None else _if_unequal(row_weights / unit_weights[units])
    else:
        factors = _if_unequal(row_weights)
    if factors is not None:
        admit(factors, "weights", np.float64, (len(sources),), POSITIVE)
    n_draws = _count_draws(max_samples, n_units, n_rows, replace)
    sampler = Sampler(
        row_units, n_units, _if_unequal(unit_weights) if replace else None, n_draws, replace
    )
    return Bootstrap(
        sampler, read_only(sources.astype(np.int32)), units, factors, len(kept) - len(sources)
    )
