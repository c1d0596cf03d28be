"""Looking through Pipelines and searches, to the estimator inside."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

Steps = list[tuple[str, Any]]


def unwrap(estimator: Any) -> tuple[Steps, Any]:
    """The steps that X passes, and the estimator that it reaches. Searches must be fitted."""
    steps: Steps = []
    while isinstance(estimator, Pipeline | BaseSearchCV):
        if isinstance(estimator, Pipeline):
            steps += [step for step in estimator.steps[:-1] if step[1] not in (None, "passthrough")]
            estimator = estimator.steps[-1][1]
            continue
        check_is_fitted(estimator)
        if not hasattr(estimator, "best_estimator_"):
            raise ValueError("This search has kept no model: fit it with refit set.")
        estimator = estimator.best_estimator_
    return steps, estimator


def transformers_of(steps: Steps) -> list[Any]:
    """A sampler acts only in `fit`."""
    return [step for _, step in steps if not hasattr(step, "fit_resample")]


def transform_by(steps: Steps, X: Any) -> Any:
    for step in transformers_of(steps):
        X = step.transform(X)
    return X


def inexactness(steps: Steps, X: Any, y: Any) -> float:
    """How far a step's `transform` is from its own `fit_transform`, as a share of its spread."""
    worst = 0.0
    for step in map(clone, transformers_of(steps)):
        first = (
            step.fit_transform(X, y)
            if hasattr(step, "fit_transform")
            else step.fit(X, y).transform(X)
        )
        X = step.transform(X)
        try:
            before, after = np.asarray(first, float), np.asarray(X, float)
        except TypeError, ValueError:  # text, or sparse
            continue
        gaps, spreads = np.nan_to_num(before - after), np.nan_to_num(after - after[0])
        worst = max(worst, float(np.linalg.norm(gaps) / (np.linalg.norm(spreads) or 1.0)))
    return worst
