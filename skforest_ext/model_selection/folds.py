"""Fitting and predicting one fold of any scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from skforest_ext.model_selection.metrics import Metric
from skforest_ext.scoring import Predictions, parameters_of

METHODS = ("predict", "predict_proba", "decision_function")


def methods_for(metrics: list[Metric], estimator: Any) -> set[str]:
    """The fewest of the estimator's methods that serve the metrics."""
    methods = set()
    for metric in metrics:
        usable = [method for method in metric.methods or METHODS if hasattr(estimator, method)]
        if not usable:
            raise AttributeError(
                f"{metric.name} needs {' or '.join(metric.methods)}, which "
                f"{type(estimator).__name__} lacks."
            )
        methods.update(usable[:1] if metric.methods else usable)
    return methods


def methods_for_table(estimator: Any) -> set[str]:
    """`predict`, and a classifier's probabilities or else its decisions."""
    scores = [
        method for method in METHODS[1:] if is_classifier(estimator) and hasattr(estimator, method)
    ]
    return {"predict", *scores[:1]}


def predict_with(estimator: Any, X: Any, methods: set[str]) -> Predictions:
    predicted, probabilities, decisions = (
        getattr(estimator, method)(X) if method in methods else None for method in METHODS
    )
    classes = estimator.classes_ if is_classifier(estimator) else None
    return Predictions(
        None if predicted is None else np.asarray(predicted), classes, probabilities, decisions
    )


def take_rows(estimator: Any, X: Any, rows: np.ndarray, train: np.ndarray) -> Any:
    """Of a precomputed kernel or distance matrix, only the training rows' columns."""
    X = _safe_indexing(X, rows)
    return _safe_indexing(X, train, axis=1) if get_tags(estimator).input_tags.pairwise else X


def final_step(estimator: Any) -> tuple[str, Any]:
    """The prefix of its parameters, and the estimator at the end of any pipelines."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def uses_groups(splitter: Any) -> bool:
    """scikit-learn's splitters say whether they do, and warn if given groups in vain."""
    if not hasattr(splitter, "get_metadata_routing"):
        return hasattr(splitter, "split")
    return bool(get_routing_for_object(splitter).consumes("split", ["groups"]))


def _unrouted_key(estimator: Any, name: str) -> str | None:
    """What to call "sample_weight" or "groups" so that it reaches a `fit` that takes it."""
    prefix, final = final_step(estimator)
    parameters = parameters_of(final.fit)
    if name in parameters:
        return prefix + name
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    if name == "groups" and hasattr(final, "cv"):
        return prefix + name if uses_groups(final.cv) else None
    # These two hand their other arguments to the estimator inside, as they are.
    inner = (
        final.estimator if isinstance(final, BaseSearchCV) else getattr(final, "regressor", None)
    )
    if inner is not None:
        key = _unrouted_key(inner, name)
        return key and prefix + key
    return None if name == "groups" else prefix + name


def fit_parameters(estimator: Any, sample_weight: Any, groups: Any) -> dict[str, Any]:
    """Those of the two that the estimator takes, named so that they reach it."""
    given = {"sample_weight": sample_weight, "groups": groups}
    keys = {name: _unrouted_key(estimator, name) for name in given if given[name] is not None}
    if keys and get_config()["enable_metadata_routing"]:
        # Weights that a step could take go on to the router, which then asks for its request.
        requested = get_routing_for_object(estimator).consumes("fit", list(keys))
        requested |= {"sample_weight"} if keys.get("sample_weight") else set()
        return {name: given[name] for name in requested}
    return {key: given[name] for name, key in keys.items() if key}
