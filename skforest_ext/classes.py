"""Lining up the class probabilities of models that know different classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def shares_by_output(proba: Any, classes: Any, n_outputs: int) -> tuple[list[Any], list[Any]]:
    """What `predict_proba` and `classes_` gave, as lists with an entry for each output."""
    if n_outputs == 1:
        return [proba], [classes]
    if isinstance(proba, list):
        return proba, classes
    # Multilabel: a column for each label's positive class.
    return [np.c_[1 - share, share] for share in proba.T], [np.array([0, 1])] * n_outputs


def align_shares(shares: Sequence[Any], known: Sequence[Any], classes: Sequence[Any]) -> np.ndarray:
    """By output, `shares` of the classes `known` as columns of the sorted `classes`, or else 0.

    The result is `(n_rows, n_outputs * the most classes)`.
    """
    aligned = np.zeros((len(shares[0]), len(classes), max(map(len, classes))))
    for output, (own, labels, every) in enumerate(zip(shares, known, classes, strict=True)):
        columns = np.flatnonzero(np.isin(labels, every))
        aligned[:, output, np.searchsorted(every, np.take(labels, columns))] = own[:, columns]
    return aligned.reshape(len(aligned), -1)
