"""What all four estimators share."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, clone, is_classifier
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state, get_tags
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.metaestimators import available_if

from skforest_ext.ensemble.member_list import MemberList, model_with_members
from skforest_ext.export.scikit_learn import from_sklearn_forest, to_sklearn_forest
from skforest_ext.fitting.bag_fitter import Grown
from skforest_ext.fitting.progress import with_bar, with_subtasks
from skforest_ext.fitting.settings import Sampling, Settings
from skforest_ext.fitting.steps import fit_model
from skforest_ext.model.members.base import Inputs
from skforest_ext.model.members.trees import TreeMembers
from skforest_ext.model.merge import merge_models
from skforest_ext.model.model import Model
from skforest_ext.model.oob import OutOfBag
from skforest_ext.model.storage import model_from_state, model_to_state
from skforest_ext.trees.native.parameters import is_tree, tree_from_state, tree_to_state


def _has_trees(ensemble: BaseOOBEnsemble) -> bool:
    is_fitted = ensemble.__sklearn_is_fitted__()
    return is_tree(ensemble._fitted.members.template if is_fitted else ensemble._template())


class BaseOOBEnsemble(CallbackSupportMixin, MultiOutputMixin, BaseEstimator, metaclass=ABCMeta):
    """Bagging, of which a forest is the case whose trees draw features at every split.

    All that is fitted lives in one `Model`, which the public attributes read.
    """

    # Or, with routing on, GroupKFold's groups would be refused as unrequested.
    __metadata_request__fit: ClassVar = {"groups": True}
    _auto_request_sample_weight = True  # as scikit-learn's own estimators do

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "max_samples": [
            None,
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0.0, None, closed="neither"),
        ],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", StrOptions(set(get_scorer_names())), callable],
        "warm_start": ["boolean"],
        "n_jobs": [
            None,
            Interval(Integral, 1, None, closed="left"),
            Interval(Integral, None, -1, closed="right"),
        ],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "engine": [StrOptions({"auto", "sklearn"})],
        "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    }

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        """Set each parameter of `__init__`, given its `locals()`."""
        for name, value in given.items():
            if name != "self":
                setattr(self, name, value)

    @abstractmethod
    def _template(self) -> Any:
        """The unfitted estimator that members are copies of."""

    @abstractmethod
    def _family_settings(self) -> dict[str, Any]:
        """The parts of the `Settings` in which forests and bagging differ."""

    @classmethod
    @abstractmethod
    def _parameters_like(cls, forest: Any, template: Any) -> dict[str, Any]:
        """The parameters that come closest to those of a scikit-learn ensemble."""

    def _settings(self) -> Settings:
        self._validate_params()
        template = clone(self._template())
        if is_tree(template):
            template._validate_params()
            if is_classifier(template) != is_classifier(self):
                raise ValueError(f"{type(self).__name__} cannot bag a {type(template).__name__}.")
        class_weight = getattr(self, "class_weight", None)
        balance_each_bag = isinstance(class_weight, str) and class_weight == "balanced_subsample"
        return Settings(
            owner=type(self).__name__,
            classify=is_classifier(self),
            template=template,
            n_estimators="auto" if self.n_estimators == "auto" else int(self.n_estimators),
            sampling=Sampling(
                self.max_samples, bool(self.bootstrap), None if balance_each_bag else class_weight
            ),
            balance_each_bag=balance_each_bag,
            engine=self.engine,
            hard=getattr(self, "voting", None) == "hard",
            has_trend=getattr(self, "trend", None) is not None,
            categorical_features=self.categorical_features,
            oob_score=bool(self.oob_score)
            if isinstance(self.oob_score, np.bool_)
            else self.oob_score,
            root_seed=int(check_random_state(self.random_state).randint(2**62, dtype=np.int64)),
            n_jobs=self.n_jobs,
            **self._family_settings(),
        )

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The training rows. NaN means missing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows are drawn in proportion to it, and it weights the out-of-bag score.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group are in or out of a bag together.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        settings = self._settings()
        earlier = self._fitted if self.warm_start and self.__sklearn_is_fitted__() else None
        total = None
        if isinstance(settings.n_estimators, int):
            total = max(settings.n_estimators - (0 if earlier is None else len(earlier)), 0)
        context = self._init_callback_context(max_subtasks=total)
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)

        def watch(members: Iterator[Grown]) -> Iterator[Grown]:
            if hasattr(self, "_skl_callbacks"):
                members = with_subtasks(members, context, self)
            return with_bar(members, settings.owner, total) if self.verbose else members

        self._model = fit_model(settings, X, y, sample_weight, groups, earlier, watch)
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> Model:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            ) from None

    @property
    def _oob(self) -> OutOfBag:
        model = self._fitted
        if model.oob is None:
            raise AttributeError(
                f"This {type(self).__name__} has no out-of-bag figures: {model.why_no_oob}."
            )
        return model.oob

    @property
    def _trees(self) -> TreeMembers:
        return self._fitted.members.as_trees()

    def _read(self, X: Any) -> Inputs:
        return self._fitted.read(X, type(self).__name__)

    def _values(self, X: Any) -> np.ndarray:
        model = self._fitted
        return model.predict(model.read(X, type(self).__name__), self.n_jobs)

    def predict_members(self, X: Any) -> np.ndarray:
        """Each member's prediction, probabilities or vote. Their mean is the model's own.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        values : ndarray of shape (n_samples, n_estimators)
            With a last axis for classes or several outputs; for both, output after output.
        """
        model = self._fitted
        return model.outputs.shown(
            np.stack([*model.each_member(self._read(X), self.n_jobs)], axis=1)
        )

    @available_if(_has_trees)
    def encode(self, X: Any) -> Any:
        """X as the numbers that the trees compare: levels as codes, and times as seconds.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        numbers : ndarray or CSR matrix of shape (n_samples, n_features)
            A copy, in float32 unless the model needs float64.
        """
        return self._read(X).matrix.copy()

    @available_if(_has_trees)
    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators)
            Node numbers, as in `estimators_`.
        """
        return self._trees.fitted.apply(self._read(X).table, self.n_jobs)

    @available_if(_has_trees)
    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """The nodes that each row passes.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        indicator : CSR matrix of shape (n_samples, n_nodes)
            1 for each node that a row passes, tree after tree.
        starts : ndarray of shape (n_estimators + 1,)
            Each tree's first column.
        """
        paths = [
            self._trees.unpacked(number).paths(leaves)
            for number, leaves in enumerate(self.apply(X).T)
        ]
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def to_sklearn(self, *, subset_splits: bool = False) -> Any:
        """scikit-learn's own fitted random forest, with the same predictions.

        Raises a `ValueError` with the reason if there is no such forest.

        Parameters
        ----------
        subset_splits : bool, default=False
            Whether to carry over subset splits, which SHAP and Treelite would ignore.

        Returns
        -------
        forest : RandomForestRegressor or RandomForestClassifier
            Fitted.
        """
        parameters = {name: getattr(self, name) for name in ("n_jobs", "random_state")}
        return to_sklearn_forest(self._fitted, parameters, subset_splits)

    def to_onnx(self) -> Any:
        """The model as an ONNX graph, with its levels and trend. It needs the `onnx` extra.

        Raises a `ValueError` with the reason if no graph can hold it.

        Returns
        -------
        graph : onnx.ModelProto
            Its inputs are the frame's columns by name, or `X`. Its outputs are `prediction`, or
            `label` and `probabilities`.
        """
        from skforest_ext.export.onnx import to_onnx_model

        return to_onnx_model(self._fitted)

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """An estimator with the trees of a fitted scikit-learn forest, or of its bagged trees.

        Parameters
        ----------
        model : fitted estimator
            A random forest, extra trees, or bagging of trees.

        Returns
        -------
        ensemble : estimator
            Fitted, without out-of-bag figures.
        """
        fitted = from_sklearn_forest(model, is_classifier(cls()))
        parameters = cls._parameters_like(model, clone(fitted.members.template))
        ensemble = cls(
            **{name: parameters[name] for name in parameters.keys() & cls._get_param_names()}
        )
        ensemble._model = fitted
        return ensemble

    @property
    def estimators_(self) -> Sequence[Any]:
        """The fitted members. Trees are rebuilt each time that one is read."""
        return MemberList(self._fitted)

    @estimators_.setter
    def estimators_(self, estimators: Any) -> None:
        self._model = model_with_members(self._fitted, estimators)

    def __len__(self) -> int:
        return len(self._fitted)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    @property
    def estimator_(self) -> Any:
        """The unfitted estimator that the members are copies of."""
        return clone(self._fitted.members.template)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """Each member's bag, as row numbers, repeated as often as they were drawn."""
        model = self._fitted
        if model.bags is None:
            raise AttributeError(
                f"This {type(self).__name__} does not know its bags: {model.why_no_oob}."
            )
        return [model.bags.sampler.in_bag(seed) for seed in model.bags.seeds.tolist()]

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The columns that each of `estimators_` takes."""
        return [self._fitted.members.features_of(n).astype(np.intp) for n in range(len(self))]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Shares of the decrease in impurity. `oob_importance` is less biased."""
        return self._trees.importances()

    @property
    def n_estimators_(self) -> int:
        """The number of members."""
        return len(self._fitted)

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self._fitted.schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The features' names, if X had any."""
        names = self._fitted.schema.names
        if names is None:
            raise AttributeError(f"This {type(self).__name__} was fitted without feature names.")
        return np.array(names, object)

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y."""
        return self._fitted.outputs.count

    @property
    def engine_(self) -> str:
        """Who fitted the members: "fast" or "sklearn"."""
        return self._fitted.engine

    @property
    def n_copies_(self) -> int:
        """How many rows were merged into another as its copies."""
        return self._fitted.n_copies

    @property
    def oob_score_(self) -> Any:
        """The score of the out-of-bag predictions, weighted by `sample_weight`."""
        return self._oob.score

    @property
    def oob_counts_(self) -> np.ndarray:
        """For each training row, how many members did not see it."""
        return self._oob.counts.astype(np.intp)

    @property
    def oob_coverage_(self) -> float:
        """The share of training rows that have an out-of-bag prediction."""
        return float(np.mean(self._oob.counts > 0))

    def __sklearn_tags__(self) -> Any:
        tags, template = super().__sklearn_tags__(), self._template()
        if hasattr(template, "__sklearn_tags__"):
            member = get_tags(template)
            tags.input_tags.allow_nan = member.input_tags.allow_nan
            tags.input_tags.sparse = (
                member.input_tags.sparse and getattr(self, "trend", None) is None
            )
            tags.target_tags.multi_output = member.target_tags.multi_output
            if tags.classifier_tags and member.classifier_tags:
                tags.classifier_tags.multi_label = member.classifier_tags.multi_label
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:
            state["_model"] = model_to_state(self._model)
        if is_tree(state.get("estimator")):
            state["_tree_parameter"] = tree_to_state(state.pop("estimator"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_model" in state:
            state["_model"] = model_from_state(state["_model"])
        if "_tree_parameter" in state:
            state["estimator"] = tree_from_state(state.pop("_tree_parameter"))
        super().__setstate__(state)


def check_is_ours(estimator: Any) -> None:
    if not isinstance(estimator, BaseOOBEnsemble):
        raise TypeError(
            "This takes a skforest_ext estimator, or a Pipeline or fitted search that ends in one, "
            f"not {type(estimator).__name__}."
            + " Pass its estimator_."
            * hasattr(estimator, "power_")
        )


def fitted_model(estimator: Any) -> Model:
    """What one of the four estimators has fitted."""
    check_is_ours(estimator)
    return estimator._fitted


def merge_forests(models: Sequence[BaseOOBEnsemble]) -> BaseOOBEnsemble:
    """Join ensembles that were fitted on shards of the data into one.

    Classes and categorical levels are aligned by value. Every member has one vote, so give
    each shard members in proportion to its rows. The result has no out-of-bag figures.

    Parameters
    ----------
    models : sequence of fitted estimators
        Classifiers or regressors of this package, on the same features. They are not changed.

    Returns
    -------
    merged : estimator
        Of the first model's class and parameters.
    """
    models = list(models)
    if not models or not all(isinstance(model, BaseOOBEnsemble) for model in models):
        raise ValueError("merge_forests takes one or more fitted skforest_ext estimators.")
    fitted = merge_models([model._fitted for model in models], "it was made by merge_forests")
    merged = clone(models[0]).set_params(n_estimators=len(fitted))
    merged._model = fitted
    return merged
