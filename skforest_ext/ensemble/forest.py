"""Random forests: bagged trees that draw their features afresh at every split."""

from numbers import Real
from typing import Any, ClassVar

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils._param_validation import Interval, StrOptions

from skforest_ext.ensemble.base import BaseOOBEnsemble
from skforest_ext.ensemble.docstrings import documented
from skforest_ext.ensemble.mixins import (
    CLASSIFIER_CONSTRAINTS,
    REGRESSOR_CONSTRAINTS,
    BaseOOBClassifier,
    BaseOOBRegressor,
)
from skforest_ext.trees.grower.rules import features_per_split

_TREE_PARAMETERS = (
    "criterion",
    "splitter",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "monotonic_cst",
)
_MAX_FEATURES = (
    'int, float, "sqrt", "log2", "oob" or None',
    'How many features are tried at each split, or their share; None is all. "oob" chooses by '
    "out-of-bag error; `max_features_` is the number.",
)


def _constraints(tree: Any) -> dict[str, list[Any]]:
    own = {name: tree._parameter_constraints[name] for name in _TREE_PARAMETERS}
    own["max_features"] = [*own["max_features"], StrOptions({"oob"})]
    own["shrinkage"] = [StrOptions({"oob"}), Interval(Real, 0, 1e100, closed="both")]
    return BaseOOBEnsemble._parameter_constraints | own


class _BaseForest(BaseOOBEnsemble):
    _tree_class: ClassVar[Any]

    @property
    def _tunes_max_features(self) -> bool:
        return isinstance(self.max_features, str) and self.max_features == "oob"

    def _template(self) -> Any:
        parameters = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        return self._tree_class(
            **parameters | ({"max_features": None} if self._tunes_max_features else {})
        )

    def _family_settings(self) -> dict[str, Any]:
        return {
            "features_per_member": 1.0,
            "bootstrap_features": False,
            "tune_max_features": self._tunes_max_features,
            "shrinkage": self.shrinkage,
        }

    @classmethod
    def _parameters_like(cls, forest: Any, template: Any) -> dict[str, Any]:
        return (
            forest.get_params(deep=False)
            | {name: getattr(template, name) for name in _TREE_PARAMETERS}
            | {"shrinkage": 0}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"shrinkage": 0, "splitter": "best"} | state)  # as in format 1

    @property
    def shrinkage_(self) -> float:
        """How strongly the trees are shrunk; NaN if they were merged from several strengths."""
        return self._fitted.shrinkage

    @property
    def max_features_(self) -> int:
        """The number of features that were tried at each split."""
        return features_per_split(self._trees.template.max_features, self.n_features_in_)


@documented(
    criterion=('"gini", "entropy" or "log_loss"', "What a split minimises."),
    max_features=_MAX_FEATURES,
)
class DecorrelatedForestClassifier(BaseOOBClassifier, _BaseForest):
    """A random forest classifier, in place of `RandomForestClassifier`.

    {parameters}

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skforest_ext import DecorrelatedForestClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = DecorrelatedForestClassifier(oob_score="roc_auc", random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.98
    True
    """

    _tree_class = DecisionTreeClassifier
    _parameter_constraints: ClassVar = {
        **_constraints(DecisionTreeClassifier),
        **CLASSIFIER_CONSTRAINTS,
        "class_weight": [StrOptions({"balanced", "balanced_subsample"}), dict, list, None],
    }

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        engine: str = "auto",
        voting: str = "soft",
        categorical_features: Any = "from_dtype",
        shrinkage: float | str = "oob",
        splitter: str = "best",
    ) -> None:
        self._keep_parameters(locals())


@documented(
    criterion=('"squared_error", "absolute_error" or "poisson"', "What a split minimises."),
    max_features=_MAX_FEATURES,
)
class DecorrelatedForestRegressor(BaseOOBRegressor, _BaseForest):
    """A random forest regressor, in place of `RandomForestRegressor`.

    {parameters}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skforest_ext import DecorrelatedForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DecorrelatedForestRegressor(random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.4
    True
    """

    _tree_class = DecisionTreeRegressor
    _parameter_constraints: ClassVar = _constraints(DecisionTreeRegressor) | REGRESSOR_CONSTRAINTS

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "oob",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        engine: str = "auto",
        trend: str | None = None,
        categorical_features: Any = "from_dtype",
        shrinkage: float | str = "oob",
        splitter: str = "best",
    ) -> None:
        self._keep_parameters(locals())
