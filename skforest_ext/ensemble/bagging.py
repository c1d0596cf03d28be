"""Bagging: any estimator, fitted once on each bag."""

from numbers import Integral
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt
from sklearn.utils.metaestimators import available_if

from skforest_ext.ensemble.base import BaseOOBEnsemble, fitted_model
from skforest_ext.ensemble.docstrings import documented
from skforest_ext.ensemble.mixins import (
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    BaseOOBClassifier,
    BaseOOBRegressor,
)
from skforest_ext.model.members.estimators import EstimatorMembers

_CONSTRAINTS = BaseOOBEnsemble._parameter_constraints | {
    "estimator": [HasMethods(["fit", "predict"]), None],
    "max_features": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
    ],
    "bootstrap_features": ["boolean"],
}
_MAX_FEATURES = ("int or float", "How many features each member gets, or their share.")


class _BaseBagging(BaseOOBEnsemble):
    _tree_class: ClassVar[Any]

    def _template(self) -> Any:
        return self._tree_class() if self.estimator is None else self.estimator

    def _family_settings(self) -> dict[str, Any]:
        return {
            "features_per_member": self.max_features,
            "bootstrap_features": bool(self.bootstrap_features),
            "tune_max_features": False,
            "shrinkage": 0,
        }

    @classmethod
    def _parameters_like(cls, forest: Any, template: Any) -> dict[str, Any]:
        parameters = forest.get_params(deep=False)
        # A forest's max_features counts per split, and is in its tree.
        per_member = parameters["max_features"] if "bootstrap_features" in parameters else 1.0
        return parameters | {"estimator": template, "max_features": per_member}


def _members_have_decisions(ensemble: _BaseBagging) -> bool:
    if ensemble.__sklearn_is_fitted__():
        model = fitted_model(ensemble)
        return not model.hard and model.members.has_decisions()
    return ensemble.voting != "hard" and hasattr(ensemble._template(), "decision_function")


@documented(max_features=_MAX_FEATURES)
class OOBBaggingClassifier(BaseOOBClassifier, _BaseBagging):
    """Bagging of any classifier, in place of `BaggingClassifier`.

    {parameters}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skforest_ext import OOBBaggingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = OOBBaggingClassifier(voting="hard", random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.9
    True
    """

    _tree_class = DecisionTreeClassifier
    _parameter_constraints: ClassVar = _CONSTRAINTS | CLASSIFIER_CONSTRAINTS

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | str = 100,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        engine: str = "auto",
        voting: str = "soft",
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    @available_if(_members_have_decisions)
    def decision_function(self, X: Any) -> np.ndarray:
        """The mean of the members' `decision_function`, if each has one for all classes.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        decisions : ndarray of shape (n_samples,) or (n_samples, n_classes)
            Higher is likelier.
        """
        return cast(EstimatorMembers, self._fitted.members).decisions(self._read(X), self.n_jobs)


@documented(max_features=_MAX_FEATURES)
class OOBBaggingRegressor(BaseOOBRegressor, _BaseBagging):
    """Bagging of any regressor, in place of `BaggingRegressor`.

    {parameters}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skforest_ext import OOBBaggingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = OOBBaggingRegressor(max_samples=0.5, random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.4
    True
    """

    _tree_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar = _CONSTRAINTS | REGRESSOR_CONSTRAINTS

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | str = 100,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: Any = True,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        engine: str = "auto",
        trend: str | None = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())
