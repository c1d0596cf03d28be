"""What is drawn: the training rows and their units. docs/out-of-bag.md gives the rules."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skforest_ext.jit.gate import POSITIVE, admit
from skforest_ext.jit.pointers import read_only
from skforest_ext.sampling.chance import Content
from skforest_ext.sampling.hashing import hash_ranks
from skforest_ext.sampling.repeated_rows import DistinctRows, warn_of_doubt
from skforest_ext.sampling.sampler import MAX_DRAWS, Sampler

# A table of counts is drawn as at most so many observations, or so many a row.
_MOST_OBSERVATIONS, _MOST_PER_ROW = 100_000, 10


class Bootstrap(NamedTuple):
    """A sampler, and the training rows: one per observation, ordered by class and content."""

    sampler: Sampler
    sources: np.ndarray  # each training row's number among the caller's rows
    units: np.ndarray | None  # None if training row i is unit i
    factors: np.ndarray | None  # a drawn row's weight, where drawing does not account for it
    n_copies: int
    weights: np.ndarray  # each training row's, with its copies

    def row_weights(self, counts: np.ndarray) -> np.ndarray:
        weights = counts[:-1] if self.units is None else counts.take(self.units)
        return weights if self.factors is None else weights * self.factors

    def sample(self, size: int) -> np.ndarray:
        """Up to so many training rows, spread over their order, which is random in a class."""
        n_rows = len(self.sources)
        return np.arange(n_rows) if n_rows <= size else np.arange(size) * n_rows // size


class Population(NamedTuple):
    """The caller's rows that have any weight."""

    places: np.ndarray  # among the caller's `n_rows`
    n_rows: int
    content: Content
    target_ranks: np.ndarray
    classes: np.ndarray  # numbered from 0; all 0 unless there is one output of classes
    sample_weights: np.ndarray | None
    weights: np.ndarray | None  # with the classes'


class _Units(NamedTuple):
    rows: np.ndarray  # each training row's place in the population
    weights: np.ndarray  # by training row
    numbers: np.ndarray | None  # by training row, if it is not a unit itself
    classes: np.ndarray  # by unit
    row_units: np.ndarray
    row_spans: np.ndarray | None = None


def _starts_of_runs(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])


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


def _units_of_groups(rows: Population, hashes: np.ndarray, groups: np.ndarray) -> _Units:
    """Numbered by their rarest class and their content, whatever they are called."""
    own, n_groups, sizes = groups[rows.places], int(groups.max()) + 1, np.bincount(rows.classes)
    weights = np.ones(len(own)) if rows.weights is None else rows.weights
    present, sums = np.flatnonzero(np.bincount(own)), np.zeros(n_groups, np.uint64)
    np.add.at(sums, own, hashes)
    rarest = np.full(n_groups, 2**62)
    np.minimum.at(rarest, own, sizes[rows.classes] * len(sizes) + rows.classes)
    present = present[
        np.lexsort([key[present] for key in (np.bincount(own, weights), sums, rarest)])
    ]
    numbers = np.full(n_groups, len(present), np.int32)
    numbers[present] = np.arange(len(present))
    order = _order_rows(hashes, [numbers[own], weights])
    return _Units(order, weights[order], numbers[own[order]], rarest[present], numbers[groups])


def _units_of_repeats(
    rows: Population, order: np.ndarray, repeats: np.ndarray, counts: np.ndarray
) -> _Units:
    """Each run of `repeats` equal rows in `order` is shared out evenly among `counts` units."""
    runs, numbers = np.repeat(np.arange(len(repeats)), repeats), np.arange(len(order))
    if len(order) > counts.sum():
        within = numbers - (np.cumsum(repeats) - repeats)[runs]
        numbers = (np.cumsum(counts) - counts)[runs] + within * counts[runs] // repeats[runs]
    row_units = np.full(rows.n_rows, counts.sum(), np.int32)
    row_units[rows.places[order]] = numbers
    weights = np.bincount(numbers, None if rows.weights is None else rows.weights[order]) * 1.0
    firsts = order[_starts_of_runs(numbers)]
    return _Units(firsts, weights, None, rows.classes[firsts], row_units)


def _units_of_counts(
    rows: Population, order: np.ndarray, repeats: np.ndarray, counts: np.ndarray
) -> _Units:
    """Those of `_units_of_repeats`, had each row been written out `repeats` times."""
    assert rows.weights is not None
    most = max(_MOST_OBSERVATIONS, _MOST_PER_ROW * len(order))
    counts = np.ceil(counts * min(most / counts.sum(dtype=float), 1)).astype(np.int64)
    runs, starts = np.repeat(np.arange(len(order)), counts), np.cumsum(counts) - counts
    within = np.arange(len(runs)) - starts[runs]
    low, high = (-(-place * repeats[runs] // counts[runs]) for place in (within, within + 1))
    row_units, row_spans = (
        np.full(rows.n_rows, len(runs), np.int32),
        np.zeros(rows.n_rows, np.int32),
    )
    row_units[rows.places[order]], row_spans[rows.places[order]] = starts, counts
    weights = (rows.weights[order] / repeats)[runs] * (high - low)
    return _Units(order[runs], weights, None, rows.classes[order[runs]], row_units, row_spans)


def _find_units(rows: Population, hashes: np.ndarray, may_warn: bool) -> _Units:
    order = _order_rows(hashes, [] if rows.weights is None else [rows.weights])
    is_first = _starts_of_runs(hashes[order])
    firsts, repeats = order[is_first], np.diff(np.append(np.flatnonzero(is_first), len(order)))
    if is_first.all() and rows.sample_weights is None:
        return _units_of_repeats(rows, order, repeats, repeats)
    distinct = DistinctRows(rows.content, firsts, rows.target_ranks, rows.classes[firsts])
    if not is_first.all() or rows.sample_weights is None:
        return _units_of_repeats(rows, order, repeats, distinct.observations(repeats, may_warn))
    counted = distinct.counts_in(rows.sample_weights[order])
    if counted is not None:
        return _units_of_counts(rows, order, counted, distinct.observations(counted, may_warn))
    if not distinct.are_cells(rows.sample_weights[order]):
        return _units_of_repeats(rows, order, repeats, repeats)
    if may_warn:
        warn_of_doubt(
            "The table looks aggregated, but sample_weight does not hold counts. So the rows of "
            "each X are drawn together, and the out-of-bag score is that of new values of X. "
            "Counts would be better."
        )
    cells = np.full(rows.n_rows, len(order))
    cells[rows.places[order]] = distinct.x_numbers
    return _units_of_groups(rows, hashes, cells)


def plan_bootstrap(
    rows: Population, groups: np.ndarray | None, max_samples: Any, replace: bool
) -> Bootstrap:
    """`groups` numbers the group of each of the caller's rows."""
    hashes, class_bits = (
        hash_ranks(rows.target_ranks, rows.content.hashes),
        int(rows.classes.max()).bit_length(),
    )
    if class_bits:
        hashes = hashes >> class_bits | rows.classes.astype(np.uint64) << 64 - class_bits
    if groups is None:
        units = _find_units(rows, hashes, may_warn=replace or max_samples is not None)
    else:
        units = _units_of_groups(rows, hashes, groups)
    n_units, numbers, weights = len(units.classes), units.numbers, units.weights
    strata = np.append(np.flatnonzero(_starts_of_runs(units.classes)), n_units)
    unit_weights, factors = None, _if_unequal(weights)
    if replace:
        means = weights if numbers is None else np.bincount(numbers, weights) / np.bincount(numbers)
        factors = None if numbers is None else _if_unequal(weights / means[numbers])
        # A class's only unit would be in every bag, were it not set aside as heavy ones are.
        unit_weights = means if np.diff(strata).min() == 1 < n_units else _if_unequal(means)
    if factors is not None:
        admit(factors, "weights", np.float64, (len(weights),), POSITIVE)
    n_draws = _count_draws(max_samples, n_units, max(rows.n_rows, n_units), replace)
    sampler = Sampler(
        units.row_units, n_units, unit_weights, n_draws, replace, strata, units.row_spans
    )
    sources = read_only(rows.places[units.rows].astype(np.int32))
    return Bootstrap(
        sampler, sources, numbers, factors, max(len(rows.places) - len(sources), 0), weights
    )
