"""Drawing a bag from its seed. Stored models draw theirs again, so this must not change.

A *unit* is what is drawn: a group, or else one observation. That can be a row with its copies, or
one of the many that a row's count stands for. The units of a class are a *stratum*.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import kernel
from skforest_ext.jit.gate import LARGEST, SMALLEST, admit, admit_count, require
from skforest_ext.jit.pointers import AHEAD, pointer, prefetch, read_only, skip
from skforest_ext.jit.stream import draw_next, random_below, random_share

MIN_OUT_SHARE = 0.2
MAX_DRAWS = 2**31
_MAX_MEAN_DRAWS = 10  # above it, whole weights are scaled down

# Each use of a bag's seed reads its own stretch of the random stream.
_ASIDE, _ROUNDING, _FEATURES, _STRATA = (stretch << 56 for stretch in (1, 2, 3, 4))
_BELOW_ONE = 1 - 2.0**-53


@kernel
def _draw_evenly(seed: int, n_draws: int, counts: np.ndarray) -> None:
    n_units = counts.size - 1
    for draw in range(n_draws):
        pointer(counts)[random_below(seed, draw, n_units)] += 1


@kernel
def _draw_by_stratum(
    seed: int,
    strata: np.ndarray,
    draws: np.ndarray,
    replace: bool,
    units: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Stratum `s` has the units from `strata[s]`, and the draws from `draws[s]`.

    It gets the number of different units that is expected. Or a row's absence would leave its
    class thinner than the others, and count against it.
    """
    for s in range(strata.size - 1):
        own, n_units, n_draws = (
            skip(pointer(units), strata[s]),
            strata[s + 1] - strata[s],
            draws[s + 1] - draws[s],
        )
        expected = n_units * (1 - (1 - 1 / n_units) ** n_draws) + random_share(
            seed, _STRATA + 1 + s
        )
        n_different = min(max(int64(expected), 1) if replace else n_units, n_units, n_draws)
        for i in range(n_different):
            pointer(counts)[draw_next(own, i, n_units, seed, draws[s] + i)] = 1
        for draw in range(draws[s] + n_different, draws[s + 1] * replace):
            pointer(counts)[own[random_below(seed, draw, n_different)]] += 1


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
    seed: int,
    strata: np.ndarray,
    draws: np.ndarray,
    ends: np.ndarray,
    guide: np.ndarray,
    counts: np.ndarray,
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
    for s in range(strata.size - 1):
        low, high = ends[strata[s] - 1] if s else 0.0, ends[strata[s + 1] - 1]
        if high - low < 1e-9:  # all its units were set aside
            low, high = 0.0, 1.0
        for draw in range(draws[s], draws[s + 1]):
            share = min(low + random_share(seed, draw) * (high - low), _BELOW_ONE)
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
    strata: np.ndarray  # where each starts among the units, and where the last ends
    # In a table of counts: how many units each row has. It is out of bag when the first is.
    row_spans: np.ndarray | None = None

    def __post_init__(self) -> None:
        most_units = np.size(self.row_units)
        if self.row_spans is not None:
            most_units = admit(
                self.row_spans, "bags' units", np.int32, (most_units,), (0, 2**30)
            ).sum()
        admit_count(self.n_units, "bags' units", 1, min(most_units, 2**31 - 2))
        require(
            self.row_spans is None
            or np.max(self.row_spans + self.row_units.astype(int)) <= self.n_units,
            "bags' units",
        )
        admit(self.strata, "bags' strata", np.int64, (None,), (0, self.n_units))
        require(len(self.strata) and np.ptp(self.strata) == self.n_units, "bags' strata")
        require(np.all(np.diff(self.strata) > 0), "bags' strata")
        admit(self.row_units, "bags' units", np.int32, (None,), (0, self.n_units))
        admit_count(self.n_draws, "bags' draws", 1, MAX_DRAWS if self.replace else self.n_units)
        if self.unit_weights is not None:
            require(self.replace, "weights")
            most = LARGEST / 2 / self.n_units  # so that their sum is finite
            admit(self.unit_weights, "weights", np.float64, (self.n_units,), (SMALLEST, most))

    @property
    def leaves_units_out(self) -> bool:
        """Whether a bag can lack a unit. If not, there are no out-of-bag figures."""
        return self.n_units > 1 and (self.replace or self.n_draws < self.n_units)

    @cached_property
    def _expected_draws(self) -> np.ndarray:
        """Running sums over the strata, from 0."""
        sizes = (
            np.diff(self.strata)
            if self.unit_weights is None
            else np.add.reduceat(self.unit_weights, self.strata[:-1])
        )
        ends = np.cumsum(sizes)
        return np.r_[0, np.round(ends / ends[-1] * self.n_draws, 6)]

    @cached_property
    def _heavy(self) -> tuple[np.ndarray, np.ndarray]:
        """The units that are rarely out of bag, and how often to set each aside."""
        assert self.unit_weights is not None
        by_stratum = (
            np.add.reduceat(self.unit_weights, self.strata[:-1]),
            np.diff(self._expected_draws),
        )
        totals, draws = (own.repeat(np.diff(self.strata)) for own in by_stratum)
        misses, whole = 1 - self.unit_weights / totals, np.floor(draws)
        out_shares = misses**whole * (1 - (draws - whole) * (1 - misses))
        heavy = np.flatnonzero(out_shares < MIN_OUT_SHARE)
        return heavy, (MIN_OUT_SHARE - out_shares[heavy]) / (1 - out_shares[heavy])

    def draw(self, seed: int) -> np.ndarray:
        """How often each unit is in the bag, and a last 0 for rows that are never drawn."""
        counts, strata = np.zeros(self.n_units + 1), self.strata
        # Rounding all at one random point gives each stratum its share on average, and the total.
        draws = (self._expected_draws + 0.999999 * _random_shares(seed, _STRATA, 1)).astype(
            np.int64
        )
        if self.replace and self.unit_weights is None and len(strata) == 2:
            _draw_evenly(seed, self.n_draws, counts)
        elif self.unit_weights is None:
            units = np.arange(self.n_units, dtype=np.int32)
            _draw_by_stratum(seed, strata, draws, self.replace, units, counts)
        else:
            heavy, aside_shares = self._heavy
            aside = heavy[_random_shares(seed, _ASIDE, len(heavy)) < aside_shares]
            weights = self.unit_weights.copy()
            weights[aside[: self.n_units - 1]] = 0
            guide = np.empty(len(weights), np.int32)
            _draw_by_weight(seed, strata, draws, weights, guide, counts)
        return counts

    def out_of_bag(self, counts: np.ndarray) -> np.ndarray:
        """The caller's rows that are not in the bag."""
        rows = np.empty(len(self.row_units), np.int32)
        return rows[: _list_undrawn(counts, read_only(self.row_units), rows)]

    def observations(self) -> tuple[np.ndarray, np.ndarray]:
        """The caller's rows, each once for every unit that it has, and those units."""
        rows = np.arange(len(self.row_units), dtype=np.int32)
        if self.row_spans is None:
            return rows, self.row_units
        firsts = (self.row_units - np.cumsum(self.row_spans) + self.row_spans).repeat(
            self.row_spans
        )
        return rows.repeat(self.row_spans), firsts + np.arange(len(firsts))

    def in_bag(self, seed: int) -> np.ndarray:
        """The caller's rows, each as often as its units were drawn."""
        rows, units = self.observations()
        return rows.repeat(self.draw(seed)[units].astype(np.intp))


def whole_draws(weights: np.ndarray, seed: int) -> np.ndarray:
    """Whole numbers in proportion to `weights` on average, not all zero."""
    mean = weights[weights > 0].mean()
    if mean < _MAX_MEAN_DRAWS and np.all(weights == np.floor(weights)):
        return weights.astype(np.intp)
    return (weights / mean + _random_shares(seed, _ROUNDING, len(weights))).astype(np.intp)


def draw_features(seed: int, n_features: int, n_draws: int, replace: bool) -> np.ndarray:
    if replace:
        return np.sort(_random_shares(seed, _FEATURES, n_draws) * n_features).astype(np.int32)
    features = np.arange(n_features, dtype=np.int32)
    _shuffle_front(seed, _FEATURES, n_draws, features)
    return np.sort(features[:n_draws])
