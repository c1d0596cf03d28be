"""How many observations each set of equal rows stands for. docs/out-of-bag.md gives the rule.

Where the evidence is partial, a share of the rows follows it, so that nothing flips at once.
"""

import warnings
from typing import Any

import numpy as np

from skforest_ext.checks import number_labels
from skforest_ext.sampling.chance import Content
from skforest_ext.sampling.hashing import hash_ranks

# Expected occurrences under which a repeat is not chance, and a row should mostly be alone.
_RARE, _SPARSE = 0.02, 0.5
# A target is rare if under this share of the distinct rows have it, and of those with its X.
_RARE_TARGET, _RARE_AT_X = 1 / 30, 0.1
_COPIES_OF_RARE_TARGET = 4  # more, and it may be the usual target there, as a list price is
_LEAST_EVIDENCE = 8
# From where to where each sign comes to count in full.
_DISAGREEING, _ALONE, _HEAVY_REPEATS, _UNEVENNESS = (0.05, 0.15), (0.1, 0.3), (5, 10), (0.25, 0.5)
# The share of the weight that lies where X recurs with other targets, from which whole weights
# may be counts, any weights are of an aggregated table, and whole weights must be counts.
_MAYBE_COUNTED, _AGGREGATED_SHARE, _SURELY_COUNTED = 0.05, 0.25, 0.5


def _ramp(value: Any, ends: tuple[float, float]) -> Any:
    return np.interp(value, ends, (0.0, 1.0))


class DistinctRows:
    """The distinct pairs of X and y, as places among the rows of `content`."""

    def __init__(
        self, content: Content, rows: np.ndarray, target_ranks: np.ndarray, classes: np.ndarray
    ) -> None:
        self._content, self._rows, self._classes = content, rows, classes
        _, self.x_numbers, self._n_targets = np.unique(content.hashes[rows], False, True, True)
        self._disagrees = self._n_targets[self.x_numbers] > 1
        targets = (
            target_ranks[0, rows] if len(target_ranks) == 1 else hash_ranks(target_ranks[:, rows])
        )
        numbers = number_labels(targets, "y")[1]
        shares = np.bincount(numbers)[numbers] / len(rows)
        self._has_rare_target = (shares < _RARE_TARGET) & (
            shares * self._n_targets[self.x_numbers] < _RARE_AT_X
        )
        is_many_valued = target_ranks.max() * _RARE_TARGET > 1
        self._has_rare_target &= is_many_valued
        self._has_common_target = (shares * len(rows) > 1.5) & ~(
            is_many_valued & (shares < _RARE_TARGET)
        )
        self._luck = (hash_ranks(target_ranks[:1, rows], content.hashes[rows]) >> 11) * 2.0**-53

    def _aggregated_share(self, weights: np.ndarray) -> float:
        """If rows were single observations, some of these would agree in y too, and be repeats."""
        return float(np.average(self._disagrees & self._has_common_target, weights=weights))

    def counts_in(self, weights: np.ndarray) -> np.ndarray | None:
        """Where no row repeats: the weights as numbers of rows, if that is what they are."""
        share = self._aggregated_share(weights)
        for scaled in (weights, weights / weights.min()) if share >= _MAYBE_COUNTED else ():
            if scaled.max() < 2**40 and np.allclose(scaled, np.round(scaled), 1e-9, 0):
                counts = np.round(scaled).astype(np.int64)
                if share >= _SURELY_COUNTED or self._are_mostly_alone_where_sparse(counts):
                    return counts
        return None

    def _are_mostly_alone_where_sparse(self, counts: np.ndarray) -> bool:
        """As counts are, and a survey's weights are not."""
        shares = self._content.shares(self._rows, counts, len(self._n_targets))[0]
        sparse_counts = counts[shares * len(counts) < _SPARSE]
        return bool(2 * np.count_nonzero(sparse_counts == 1) >= len(sparse_counts))

    def are_cells(self, weights: np.ndarray) -> bool:
        """Where no row repeats, and the weights are no counts: whether rows were aggregated."""
        return self._aggregated_share(weights) >= _AGGREGATED_SHARE

    def _disagreement(self, repeats: np.ndarray, among: Any) -> float:
        """Of the X that recur, the share with several targets. Copies would all agree."""
        recurs = (self._disagrees | (repeats > 1)) & among
        each = 1 / self._n_targets[self.x_numbers[recurs]]
        return float(np.average(self._disagrees[recurs], weights=each)) if len(each) else 0.0

    def _by_class(self, values: Any, among: np.ndarray) -> np.ndarray:
        """Means; NaN without enough rows."""
        sums, sizes = (np.bincount(self._classes, own) for own in (values * among, among))
        return sums / np.where(sizes >= _LEAST_EVIDENCE, sizes, np.nan)

    def _doubt(self, repeats: np.ndarray, is_rare: np.ndarray) -> float:
        """Rare rows that repeat often and unevenly in every class may be no copies at all."""
        means, squares = (self._by_class(repeats**power, is_rare) for power in (1.0, 2.0))
        if np.isnan(means).all():
            return 0.0
        mean, square = means[np.nanargmin(means)], squares[np.nanargmin(means)]
        return float(_ramp(mean, _HEAVY_REPEATS) * _ramp(square / mean - mean, _UNEVENNESS))

    def _oversampling(self, repeats: np.ndarray) -> np.ndarray:
        """For equal classes: how far the most varied must be thinned to be as poor as each."""
        sizes, n_distinct = np.bincount(self._classes, repeats), np.bincount(self._classes)
        fullest = repeats[self._classes == n_distinct.argmax()]
        if np.ptp(sizes[sizes > 0]) or np.count_nonzero(fullest == 1) < _LEAST_EVIDENCE:
            return np.ones(len(sizes))
        kept, (often, n_rows) = np.geomspace(1e-3, 1, 31), np.unique(fullest, return_counts=True)
        left = (1 - (1 - kept[:, None]) ** often) @ n_rows
        return np.where(
            n_distinct < 0.85 * len(fullest), 1 / np.interp(n_distinct, left, kept), 1.0
        )

    def observations(self, repeats: np.ndarray, may_warn: bool) -> np.ndarray:
        """For each, from 1 to its `repeats`."""
        luck, classes = self._luck, self._classes
        by_distinct, by_all = self._content.shares(self._rows, repeats, len(self._n_targets))
        is_rare = by_distinct * len(repeats) < _RARE
        trust, doubt = (
            1 - _ramp(self._disagreement(repeats, is_rare), _DISAGREEING),
            self._doubt(repeats, is_rare),
        )
        if doubt * trust > 0 and may_warn and np.average(is_rare, weights=repeats) > 0.1:
            warn_of_doubt(
                "Many rows repeat, often and unevenly. They are drawn as separate observations, "
                "but if they are copies, as from a join, the out-of-bag score is too good."
            )
        is_rare &= luck < trust
        is_odd = self._has_rare_target & (
            luck < _ramp(self._disagreement(repeats, True), _DISAGREEING)
        )

        # Rows that chance would not repeat show how often all the rows of their class were copied.
        evidence = is_rare | is_odd | (by_all * repeats.sum() < _SPARSE)
        copies, alone = self._by_class(repeats, evidence), self._by_class(repeats == 1, evidence)
        oversampling = self._oversampling(repeats)
        if oversampling.max() == 1 and evidence.sum() >= _LEAST_EVIDENCE:  # a small class is as all
            copies = np.nan_to_num(copies, nan=repeats[evidence].mean())
            alone = np.nan_to_num(alone, nan=np.mean(repeats[evidence] == 1))
        is_copied = (oversampling > 1)[classes] | (luck < 1 - _ramp(alone, _ALONE)[classes])
        each = np.where(is_copied, np.where(np.isnan(copies), oversampling, copies)[classes], 1.0)
        each = np.where(is_rare, np.inf, each * np.where(is_odd, _COPIES_OF_RARE_TARGET, 1))
        counts = np.maximum(repeats / each + 0.2, 1).astype(np.int64)
        return np.where(luck < doubt * trust, repeats, counts)


def warn_of_doubt(message: str) -> None:
    warnings.warn(
        f"{message} To say which rows belong together, pass groups to fit; "
        "groups=np.arange(len(X)) means that none do.",
        stacklevel=2,
    )
