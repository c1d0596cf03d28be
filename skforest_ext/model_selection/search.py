"""Choosing parameters by out-of-bag score, with one fit per candidate."""

import time
import traceback
import warnings
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from skforest_ext.model_selection.folds import final_step, fit_parameters
from skforest_ext.model_selection.leaks import refuse_steps_that_learn_from_y
from skforest_ext.model_selection.oob_scores import oob_scores
from skforest_ext.model_selection.wrappers import transform_by, unwrap
from skforest_ext.scoring import is_metric

_OF_THE_WINNER = "best_score_", "best_index_", "best_params_", "best_estimator_", "refit_time_"


def _check_has_oob_rows(forest: Any, n_rows: int, params: dict[str, Any]) -> None:
    if not hasattr(type(forest), "oob_counts_"):
        raise ValueError(
            "OOBSearchCV needs a skforest_ext estimator, or a Pipeline that ends in one, not "
            f"{forest!r}."
        )
    drawn = forest.max_samples
    if not forest.bootstrap and (
        drawn is None or drawn >= (n_rows if isinstance(drawn, Integral) else 1)
    ):
        raise ValueError(
            f"The candidate {params} has no out-of-bag rows: it has bootstrap=False and draws all "
            "rows. Set bootstrap=True, or max_samples below 1."
        )


def _with_direction(scoring: Any) -> Any:
    if is_metric(scoring):
        raise ValueError(
            f"The direction of the metric {scoring!r} is unknown. Give a scorer's name, or "
            "make_scorer(metric, greater_is_better=...)."
        )
    return scoring


def _fit_candidate(
    candidate: Any, X: Any, y: Any, parameters: dict[str, Any], judge: Any, error_score: Any
) -> dict[str, Any]:
    started, error = time.perf_counter(), None
    try:
        score = judge(final_step(candidate.fit(X, y, **parameters))[1])
    except Exception:
        if error_score == "raise":
            raise
        score, error = judge(None), traceback.format_exc()
    seconds = time.perf_counter() - started
    return {
        "fitted": candidate,
        "error": error,
        "test_scores": score,
        "fit_time": seconds,
        "score_time": 0.0,
    }


class OOBSearchCV(BaseSearchCV):
    """A parameter search that fits each candidate once, and ranks by out-of-bag score.

    It has the attributes and methods of `GridSearchCV`, with one split: the out-of-bag rows.
    `best_estimator_` is the winning fit itself.

    Parameters
    ----------
    estimator : estimator
        One of this package's four, or a `Pipeline` that ends in one.
        No earlier step may learn from y.
    param_grid : dict or list of dicts
        As in `GridSearchCV`; with `n_iter`, it may hold distributions.
    scoring : str, scorer, list or dict, default=None
        A name from `get_scorer_names()`, or a scorer: higher is better. Several go in a list of
        names, or a dict. None is the estimator's `oob_score`, or else accuracy or R2.
    n_iter : int, default=None
        How many random candidates to try. None tries the whole grid.
    n_jobs : int, default=None
        How many candidates to fit at once.
    random_state : int, RandomState or None, default=None
        Fixes the candidates that `n_iter` draws.
    error_score : "raise" or nan, default=nan
        Whether a candidate that fails stops the search, or is ranked last with a warning.
    refit : bool, str or callable, default=True
        As in `GridSearchCV`: with several metrics, the one that picks the winner. False keeps no
        model. A function picks from `cv_results_`, and its choice is fitted again.

    Attributes
    ----------
    best_estimator_, best_params_, best_score_, best_index_
        The winner: its fit, its parameters, its out-of-bag score and its number.
    cv_results_, scorer_, n_splits_, multimetric_, refit_time_
        As in `GridSearchCV`.
    classes_, n_features_in_, feature_names_in_
        The winner's.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skforest_ext import DecorrelatedForestRegressor, OOBSearchCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> forest = DecorrelatedForestRegressor(random_state=0)
    >>> OOBSearchCV(forest, {"min_samples_leaf": [5, 100]}).fit(X, y).best_params_
    {'min_samples_leaf': 5}
    """

    refit: Any = True  # also for a stored search that has no such parameter
    return_train_score = False
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__predict: ClassVar = {"quantiles": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}
    # It hands weights and groups on by itself, so to a router around it, it is a consumer.
    get_metadata_routing = BaseEstimator.get_metadata_routing

    _parameter_constraints: ClassVar = {
        **{
            name: BaseSearchCV._parameter_constraints[name]
            for name in ("estimator", "n_jobs", "error_score", "refit")
        },
        "scoring": [str, callable, list, tuple, set, dict, None],
        "param_grid": [dict, list],
        "n_iter": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        scoring: Any = None,
        n_iter: int | None = None,
        n_jobs: int | None = None,
        *,
        random_state: Any = None,
        error_score: Any = np.nan,
        refit: Any = True,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.n_iter = n_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.error_score = error_score
        self.refit = refit

    def _several_scorers(self) -> dict[str, Any] | None:
        if not isinstance(self.scoring, list | tuple | set | dict):
            return None
        given = (
            self.scoring if isinstance(self.scoring, dict) else {own: own for own in self.scoring}
        )
        check_scoring(self.estimator, self.scoring)
        self._check_refit_for_multimetric(given)
        return {name: get_scorer(_with_direction(own)) for name, own in given.items()}

    def _common_scoring(self, forests: list[Any]) -> Any:
        """What the forests score themselves by."""
        if isinstance(self.scoring, list | tuple | set | dict):
            if not isinstance(self.refit, str):
                return None
            return self.scoring[self.refit] if isinstance(self.scoring, dict) else self.refit
        own = [
            None if isinstance(forest.oob_score, bool | np.bool_) else forest.oob_score
            for forest in forests
        ]
        scoring = own[0] if self.scoring is None else self.scoring
        if self.scoring is None and len(set(map(repr, own))) > 1:
            raise ValueError(
                "The candidates differ in oob_score, so their scores cannot be compared. Give "
                "scoring=."
            )
        return _with_direction(scoring)

    def _candidates(self, X: Any, y: Any) -> tuple[list[dict[str, Any]], list[Any], Any]:
        """The parameters, the estimators and the scoring, once nothing speaks against them."""
        grid = self.param_grid
        params = list(
            ParameterGrid(grid)
            if self.n_iter is None
            else ParameterSampler(grid, self.n_iter, random_state=self.random_state)
        )
        if not params:
            raise ValueError("param_grid has no candidates.")
        candidates = [clone(self.estimator).set_params(**clone(own, safe=False)) for own in params]
        forests = [final_step(candidate)[1] for candidate in candidates]
        for forest, own in zip(forests, params, strict=True):
            _check_has_oob_rows(forest, len(y), own)
        scoring = self._common_scoring(forests)
        # Candidates that differ only in the forest's parameters have the same earlier steps.
        prefix = final_step(self.estimator)[0]
        by_earlier_settings = {
            repr(
                {name: value for name, value in own.items() if not name.startswith(prefix)}
            ): candidate
            for own, candidate in zip(params, candidates, strict=True)
        }
        for candidate in by_earlier_settings.values():
            refuse_steps_that_learn_from_y(unwrap(candidate)[0], X, y)
        for forest in forests:
            forest.set_params(oob_score=True if scoring is None else scoring)
        return params, candidates, scoring

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Fit every candidate.

        Parameters
        ----------
        X, y : array-like
            The training data.
        sample_weight, groups : array-like of shape (n_samples,), default=None
            They reach the forest, in a Pipeline too.
        **params : dict
            Further arguments of the estimator's `fit`.

        Returns
        -------
        self : object
            The fitted search.
        """
        self._validate_params()
        if self.error_score != "raise" and not np.isnan(self.error_score):
            raise ValueError(
                'error_score must be "raise" or nan: a number could rank a failure first.'
            )
        if y is None:
            raise ValueError("OOBSearchCV requires y to be passed, but the target y is None.")
        X, y = indexable(X, y)
        scorers = self._several_scorers()
        settings, candidates, scoring = self._candidates(X, y)
        scorer: Any = scorers or check_scoring(candidates[0], scoring)

        def task(candidate: Any) -> Any:
            parameters = fit_parameters(candidate, sample_weight, groups) | params
            weights = parameters.get(f"{final_step(candidate)[0]}sample_weight", sample_weight)
            judge = partial(oob_scores, scorers=scorers, y=y, sample_weight=weights)
            return delayed(_fit_candidate)(candidate, X, y, parameters, judge, self.error_score)

        # Only the leader is kept, so each candidate is let go of as it is done.
        parallel = Parallel(self.n_jobs, prefer="threads", return_as="generator")
        outcomes, (index, winner) = self._keep_leader(
            parallel(task(clone(own)) for own in candidates)
        )
        results = self._format_results(settings, 1, outcomes)
        best: dict[str, Any] = {}
        if callable(self.refit):
            index = self._select_best_index(self.refit, "score", results)
            (outcome,) = Parallel()([task(clone(candidates[index]))])
            if outcome["error"]:
                raise ValueError(f"The candidate that refit chose has failed:\n{outcome['error']}")
            winner = outcome["fitted"]
        elif self.refit or not scorers:
            best["best_score_"] = results[f"mean_test_{self.refit if scorers else 'score'}"][index]
        if self.refit or not scorers:
            best |= {"best_index_": index, "best_params_": settings[index]}
        if self.refit:
            best |= {"best_estimator_": winner, "refit_time_": 0.0}
        for name in _OF_THE_WINNER:
            if name in best:
                setattr(self, name, best[name])
            elif hasattr(self, name):  # from an earlier fit
                delattr(self, name)
        self.cv_results_, self.scorer_ = results, scorer
        self.n_splits_, self.multimetric_ = 1, bool(scorers)
        return self

    def _keep_leader(self, arriving: Any) -> tuple[list[dict[str, Any]], tuple[int, Any]]:
        """The outcomes without their models, and the number and the model of the best."""
        outcomes: list[dict[str, Any]] = []
        leader, best = None, -np.inf
        for outcome in arriving:
            fitted, score = outcome.pop("fitted"), outcome["test_scores"]
            if isinstance(score, dict):
                score = score[self.refit if isinstance(self.refit, str) else next(iter(score))]
            if score > best:
                leader, best = (len(outcomes), fitted), score
            outcomes.append(outcome)
        errors = [outcome["error"] for outcome in outcomes if outcome["error"]]
        if leader is None:
            raise ValueError(
                f"No candidate has an out-of-bag score.\n{errors[0] if errors else ''}"
            )
        if errors:
            message = f"{len(errors)} of {len(outcomes)} candidates failed. The first:\n{errors[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        return outcomes, leader

    def _winner(self) -> Any:
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise AttributeError("This search has kept no model: fit it with refit set.")
        return self.best_estimator_

    def _ask_the_forest(self, method: str, X: Any, *arguments: Any) -> np.ndarray:
        """A Pipeline passes on only the methods that it knows."""
        steps, forest = unwrap(self._winner())
        return getattr(forest, method)(transform_by(steps, X), *arguments)

    def predict(self, X: Any, *, quantiles: Any = None) -> np.ndarray:
        """The winner's predictions.

        Parameters
        ----------
        X : array-like
            The rows.
        quantiles : float or list of float, default=None
            For a regressor, quantiles in place of the mean.

        Returns
        -------
        y : ndarray
            As from the winner's `predict`.
        """
        return self._winner().predict(X, **({} if quantiles is None else {"quantiles": quantiles}))

    @available_if(lambda search: is_regressor(search.estimator))
    def predict_interval(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """The winner's intervals.

        Parameters
        ----------
        X : array-like
            The rows.
        confidence : float, default=0.9
            Between 0 and 1.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and the upper bound.
        """
        return self._ask_the_forest("predict_interval", X, confidence)

    def predict_members(self, X: Any) -> np.ndarray:
        """What each of the winner's members predicts.

        Parameters
        ----------
        X : array-like
            The rows.

        Returns
        -------
        values : ndarray of shape (n_samples, n_estimators)
            With a last axis for classes or several outputs.
        """
        return self._ask_the_forest("predict_members", X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The winner's score on these rows.

        Parameters
        ----------
        X, y : array-like
            The rows and their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            By `scoring`.
        """
        winner, scorer = self._winner(), self.scorer_
        if self.multimetric_ and not isinstance(self.refit, str):
            raise ValueError("With several metrics and a function as refit, use scorer_[name].")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float((scorer[self.refit] if self.multimetric_ else scorer)(winner, X, y, **weights))

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The features' names, if X had any."""
        return self.best_estimator_.feature_names_in_
