"""Scoring a fitted ensemble out of bag, from its public attributes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skforest_ext.checks import as_labels, check_weights
from skforest_ext.scoring import Predictions, score_predictions


def _oob_predictions(forest: Any) -> Predictions:
    if not is_classifier(forest):
        return Predictions(forest.oob_prediction_)
    shares, classes = forest.oob_decision_function_, forest.classes_
    if forest.n_outputs_ == 1:
        return Predictions(classes[shares.argmax(axis=1)], classes, shares)
    by_output = [shares[:, : len(own), i] for i, own in enumerate(classes)]
    labels = [own[each.argmax(axis=1)] for own, each in zip(classes, by_output, strict=True)]
    return Predictions(np.column_stack(labels), classes, by_output)


def oob_scores(forest: Any, scorers: dict[str, Any] | None, y: Any, sample_weight: Any) -> Any:
    """Its own out-of-bag score, or one by each of the scorers. None is a forest that failed."""
    if scorers is None:
        return np.nan if forest is None else forest.oob_score_
    if forest is None:
        return dict.fromkeys(scorers, np.nan)
    stored, rows = _oob_predictions(forest), np.flatnonzero(forest.oob_counts_)
    y, weights = as_labels(y).reshape(stored.predicted.shape), check_weights(sample_weight, len(y))
    return {name: score_predictions(own, y, stored, rows, weights) for name, own in scorers.items()}
