"""Scoring stored predictions with any scikit-learn scorer or metric."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, make_scorer
from sklearn.utils.metaestimators import available_if

# What scikit-learn's metrics call their second argument when they want more than labels.
_SCORE_ARGUMENTS = {
    "y_score",
    "y_scores",
    "y_prob",
    "y_proba",
    "proba",
    "probas_pred",
    "pred_decision",
}
_MAX_REPEATED_ROWS = 10_000_000


class Predictions(NamedTuple):
    """What an estimator's methods returned for some rows."""

    predicted: Any  # None if no metric needed `predict`
    classes: Any = None  # None for regression
    probabilities: Any = None  # as from `predict_proba`: a list if there are several outputs
    decisions: np.ndarray | None = None


class _Rows:
    """Stands in for X, which a scorer can only hand on to the estimator."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "This scorer reads X, but here it scores stored predictions: it can only pass X on "
            "to the estimator's methods."
        )

    __getitem__ = __array__ = _refuse
    shape = iloc = loc = columns = values = property(_refuse)


class _Replay(BaseEstimator):
    """Stands in for an estimator: given `_Rows` as X, it answers with their predictions."""

    def __init__(self, stored: Predictions) -> None:
        self.stored = stored

    def predict(self, X: _Rows) -> np.ndarray:
        return self.stored.predicted[X.numbers]


class _RegressorReplay(RegressorMixin, _Replay):
    pass


class _ClassifierReplay(ClassifierMixin, _Replay):
    @property
    def classes_(self) -> Any:
        return self.stored.classes

    @available_if(lambda self: self.stored.probabilities is not None)
    def predict_proba(self, X: _Rows) -> Any:
        stored = self.stored.probabilities
        return (
            [output[X.numbers] for output in stored]
            if isinstance(stored, list)
            else stored[X.numbers]
        )

    @available_if(lambda self: self.stored.decisions is not None)
    def decision_function(self, X: _Rows) -> Any:
        assert self.stored.decisions is not None
        return self.stored.decisions[X.numbers]


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Of a user's function, whose annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def _required_arguments(function: Callable[..., Any]) -> list[str]:
    return [
        parameter.name
        for parameter in parameters_of(function).values()
        if parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]


def is_metric(scoring: Any) -> bool:
    """Whether it is `metric(y_true, y_pred)`, as opposed to a scorer or a scorer's name."""
    return callable(scoring) and len(_required_arguments(scoring)) < 3


def as_scorer(scoring: Any) -> Any:
    """A scorer for a scorer's name, a scorer, or a metric, which keeps its own sign."""
    if not is_metric(scoring):
        return get_scorer(scoring)
    wanted = _SCORE_ARGUMENTS.intersection(_required_arguments(scoring)[1:])
    if wanted & {"y_score", "y_scores", "pred_decision"}:
        return make_scorer(scoring, response_method=("decision_function", "predict_proba"))
    return make_scorer(scoring, response_method="predict_proba" if wanted else "predict")


class ScorerParts(NamedTuple):
    function: Any
    sign: int
    methods: tuple[str, ...]
    options: dict[str, Any]


def scorer_parts(scorer: Any) -> ScorerParts:
    """What `make_scorer` was given. A hand-written scorer may call any method."""
    if not hasattr(scorer, "_score_func"):
        return ScorerParts(scorer, 1, (), {})
    methods = scorer._response_method
    methods = (methods,) if isinstance(methods, str) else tuple(methods)
    return ScorerParts(scorer._score_func, scorer._sign, methods, scorer._kwargs)


def takes_weights(scorer: Any) -> bool:
    function = scorer_parts(scorer).function or scorer  # our own scorers wrap no function
    if hasattr(function, "_accept_sample_weight"):
        return bool(function._accept_sample_weight())
    return "sample_weight" in parameters_of(function)


def _repeats_for(scorer: Any, weights: np.ndarray) -> np.ndarray:
    """How often to repeat each row for a metric without `sample_weight`."""
    for repeats in (weights / weights.min(), weights):
        if np.all(repeats == np.round(repeats)) and repeats.sum() <= max(
            _MAX_REPEATED_ROWS, len(weights)
        ):
            return repeats.astype(np.intp)
    raise ValueError(
        f"The rows have unequal weights, but {scorer!r} takes no sample_weight. "
        "Give the metric a sample_weight parameter."
    )


def check_weighable(scorer: Any, weights: np.ndarray | None) -> None:
    """Raise now the error that `score_predictions` would raise later."""
    if weights is not None and not takes_weights(scorer):
        _repeats_for(scorer, weights[weights > 0])


def score_predictions(
    scorer: Any, y: np.ndarray, stored: Predictions, rows: np.ndarray, weights: np.ndarray | None
) -> Any:
    """Score the predictions of `rows`. Rows of weight zero take no part."""
    replay = _RegressorReplay(stored) if stored.classes is None else _ClassifierReplay(stored)
    if weights is not None:
        rows = rows[weights[rows] > 0]
        if not len(rows):
            return np.nan
        if takes_weights(scorer):
            return scorer(replay, _Rows(rows), y[rows], sample_weight=weights[rows])
        rows = np.repeat(rows, _repeats_for(scorer, weights[rows]))
    return scorer(replay, _Rows(rows), y[rows])


def r_squared(errors: np.ndarray, spreads: np.ndarray, n_rows: Any) -> np.ndarray:
    """As `r2_score`, from the squared errors and the targets' spread, with outputs last."""
    explained = np.where(spreads > 0, 1 - errors / np.where(spreads > 0, spreads, 1), errors == 0)
    return np.where(n_rows > 1, explained.mean(axis=-1), np.nan)


def name_of(scoring: Any) -> str:
    function = scorer_parts(as_scorer(scoring)).function
    return scoring if isinstance(scoring, str) else getattr(function, "__name__", "score")
