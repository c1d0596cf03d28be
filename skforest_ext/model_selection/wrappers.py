"""Looking through Pipelines and searches, to the estimator inside."""

from typing import Any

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
