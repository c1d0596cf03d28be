"""Whether equal rows are copies of one observation, or coincidences."""

from typing import Any

import numpy as np

from skforest_ext.sampling.hashing import entry_hashes, hash_ranks, hash_values

LOOKUP_TABLE_REPEATS = 10
MANY_TARGET_VALUES = 30
MAX_DISAGREEMENT = 0.05
MAX_CHANCE = 0.01


class DenseContent:
    """Rows by their ranks, so that the scale and offset of a column do not matter."""

    def __init__(self, columns: np.ndarray) -> None:
        self._columns = columns
        self.hashes = hash_ranks(columns)

    def is_rarer(self, rows: np.ndarray, among: np.ndarray, share: float) -> np.ndarray:
        """Whether the product of each row's values' frequencies in `among` is below `share`."""
        chance = np.ones(len(rows))
        for ranks in self._columns:
            chance *= np.bincount(ranks[among])[ranks[rows]] / len(among)
            if chance.max() < share:
                break
        return chance < share


class SparseContent:
    def __init__(self, X: Any) -> None:
        self._X = X
        self.hashes = hash_values(X)

    def is_rarer(self, rows: np.ndarray, among: np.ndarray, share: float) -> np.ndarray:
        """As for dense rows: start from a row of zeros, and put each entry in its place."""
        others, X = self._X[among], self._X[rows]
        n_zeros = len(among) - np.bincount(others.indices, minlength=X.shape[1])
        log_zero = np.log(np.maximum(n_zeros, 1) / len(among))
        entries, counts = np.unique(entry_hashes(others), return_counts=True)
        log_entry = np.log(counts[np.searchsorted(entries, entry_hashes(X))] / len(among))
        owners = np.repeat(np.arange(len(rows)), np.diff(X.indptr))
        changes = np.bincount(owners, log_entry - log_zero[X.indices], len(rows))
        return log_zero.sum() + changes < np.log(share)


def _has_rare_target(target_ranks: np.ndarray) -> np.ndarray:
    """Of a many-valued target. A count or an amount also has common values, such as 0."""
    _, values, counts = np.unique(hash_ranks(target_ranks), return_inverse=True, return_counts=True)
    is_many_valued = target_ranks.max() > MANY_TARGET_VALUES
    return is_many_valued & (counts[values] * MANY_TARGET_VALUES < len(values))


def find_copies(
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
