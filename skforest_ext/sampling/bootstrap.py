"""What is drawn: the training rows and their units. docs/out-of-bag.md gives the rules."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skforest_ext.jit.gate import POSITIVE, admit
from skforest_ext.jit.pointers import read_only
from skforest_ext.sampling.hashing import hash_ranks
from skforest_ext.sampling.repeated_rows import DenseContent, SparseContent, find_copies
from skforest_ext.sampling.sampler import MAX_DRAWS, Sampler


class Bootstrap(NamedTuple):
    """A sampler, and the training rows: one per row or set of copies, ordered by content."""

    sampler: Sampler
    sources: np.ndarray  # each training row's number among the caller's rows
    units: np.ndarray | None  # None if training row i is unit i
    factors: np.ndarray | None  # a drawn row's weight, where drawing does not account for it
    n_copies: int
    weights: np.ndarray  # each training row's, with its copies

    def row_weights(self, counts: np.ndarray) -> np.ndarray:
        weights = counts[:-1] if self.units is None else counts.take(self.units)
        return weights if self.factors is None else weights * self.factors


def _starts_of_runs(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[True], values[1:] != values[:-1]])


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
        is_copy = find_copies(content, order, is_first, target_ranks)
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
        sampler,
        read_only(sources.astype(np.int32)),
        units,
        factors,
        len(kept) - len(sources),
        row_weights,
    )
