"""Calibrating a classifier's probabilities on its own out-of-bag rows.

    calibrated probability of class k  ~  factor[k] * (probability[k] + smoothing) ** power

The power sharpens or flattens, the factors undo a shift such as that of `class_weight`, and the
smoothing says how far a probability of zero is to be believed.
"""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skforest_ext.checks import as_labels, check_weights
from skforest_ext.ensemble.base import fitted_model
from skforest_ext.ensemble.forest import DecorrelatedForestClassifier
from skforest_ext.model_selection.folds import final_step, fit_parameters
from skforest_ext.model_selection.leaks import refuse_steps_that_learn_from_y
from skforest_ext.model_selection.wrappers import unwrap

_USUAL_SMOOTHING, _SMOOTHING_RANGE, _POWER_RANGE = 0.03, (1e-4, 3.0), (1e-2, 30.0)
# The weights of a pull towards the usual smoothing, no factors and no power, in rows.
_PRIOR_SMOOTHING, _PRIOR_FACTORS, _PRIOR_POWER = 0.5, 0.05, 0.5


def _fit_map(shares: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The logarithms of the smoothing, the power and the factors with the least log loss.

    `shares` are by class and row, and the weights sum to the rows that they are worth.
    """
    # Each label is doubted a little, as by Platt, or perfect classes would give certainty.
    n_classes, doubt = len(shares), 1 / (weights.sum() + len(shares))
    truths = ((codes == np.arange(n_classes)[:, None]) * (1 - doubt) + doubt / n_classes) * weights
    start = np.r_[np.log(2 * _USUAL_SMOOTHING / n_classes), np.zeros(1 + n_classes)]
    priors = np.r_[_PRIOR_SMOOTHING, _PRIOR_POWER, np.full(n_classes, _PRIOR_FACTORS)]

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        smoothing, power = np.exp(logs[:2])
        evidence = np.log(shares + smoothing)
        scores = power * evidence + logs[2:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        totals = odds.sum(axis=0)
        slopes = odds * (weights / totals) - truths
        by_shape = smoothing * np.sum(slopes / (shares + smoothing)), np.sum(slopes * evidence)
        gradient = np.r_[power * np.array(by_shape), slopes.sum(axis=1)] + priors * (logs - start)
        value = np.sum(weights * np.log(totals)) - np.sum(truths * scores)
        return (value + priors @ (logs - start) ** 2 / 2) / weights.sum(), gradient / weights.sum()

    bounds = [np.log(_SMOOTHING_RANGE), np.log(_POWER_RANGE), *[(None, None)] * n_classes]
    return optimize.minimize(
        loss, start, jac=True, bounds=bounds, options={"gtol": 1e-5, "ftol": 1e-9}
    ).x


def calibrated(model: OOBCalibratedClassifier, shares: np.ndarray) -> np.ndarray:
    scores = model.power_ * np.log(shares + model.smoothing_) + np.log(model.factors_)
    return special.softmax(scores, axis=1)


class OOBCalibratedClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """A classifier whose probabilities are calibrated on its out-of-bag rows, in one fit.

    Parameters
    ----------
    estimator : estimator, default=None
        One of this package's two classifiers, or a `Pipeline` or search that ends in one. No
        earlier step may learn from y. None is a `DecorrelatedForestClassifier`.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone, whose own probabilities are not calibrated.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The training rows' calibrated out-of-bag probabilities, or NaN.
    smoothing_, power_, factors_ : float, float, ndarray of shape (n_classes,)
        Probabilities are in proportion to `factors_ * (probabilities + smoothing_) ** power_`.
    classes_, n_features_in_, feature_names_in_
        The estimator's.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skforest_ext import OOBCalibratedClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> OOBCalibratedClassifier().fit(X, y).predict_proba(X[:1]).round()
    array([[1., 0., 0.]])
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def _unfitted(self) -> Any:
        return DecorrelatedForestClassifier() if self.estimator is None else clone(self.estimator)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the estimator, and then the calibration.

        Parameters
        ----------
        X, y : array-like
            The training data, with one output.
        sample_weight, groups : array-like of shape (n_samples,), default=None
            They reach the forest, in a Pipeline too. The weights also count in the calibration.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        estimator = self._unfitted()
        if getattr(final_step(estimator)[1], "oob_score", None) is False:
            final_step(estimator)[1].set_params(oob_score=True)
        steps, forest = unwrap(
            estimator.fit(X, y, **fit_parameters(estimator, sample_weight, groups))
        )
        if (
            not hasattr(type(forest), "oob_decision_function_")
            or getattr(forest, "n_outputs_", 1) > 1
        ):
            raise ValueError(
                "OOBCalibratedClassifier needs one output, and a skforest_ext classifier or a "
                f"Pipeline or search that ends in one; it has {forest!r}."
            )
        refuse_steps_that_learn_from_y(steps, X, y)
        if len(forest.classes_) < 2:
            raise ValueError("There is nothing to calibrate on: y has only one class.")
        try:
            shares = forest.oob_decision_function_
        except AttributeError as error:
            raise ValueError(f"There is nothing to calibrate on. {error}") from None
        weights = check_weights(sample_weight, len(shares))
        weights = (forest.oob_counts_ > 0) * (1.0 if weights is None else weights / weights.max())
        rows, codes = (
            np.flatnonzero(weights),
            np.searchsorted(forest.classes_, as_labels(y).ravel()),
        )
        if not len(rows):
            raise ValueError(
                "There is nothing to calibrate on: no row of any weight is out of bag."
            )
        logs = _fit_map(shares[rows].T.copy(), codes[rows], weights[rows] / weights[rows].mean())
        self.estimator_, self.factors_ = estimator, np.exp(logs[2:])
        self.smoothing_, self.power_ = np.exp(logs[:2]).tolist()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The calibrated probabilities.

        Parameters
        ----------
        X : array-like
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        check_is_fitted(self)
        return calibrated(self, self.estimator_.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest calibrated probability.

        Parameters
        ----------
        X : array-like
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Your own labels.
        """
        places = self.predict_proba(X).argmax(axis=1)
        return self.classes_[places]

    def to_onnx(self) -> Any:
        """The forest's ONNX graph, with the calibration at its end.

        Returns
        -------
        graph : onnx.ModelProto
            As from the forest's `to_onnx`.
        """
        check_is_fitted(self)
        steps, forest = unwrap(self.estimator_)
        if steps:
            raise ValueError("This model cannot be written as ONNX: it has a Pipeline's steps.")
        from skforest_ext.export.onnx import to_onnx_model

        return to_onnx_model(fitted_model(forest), (self.smoothing_, self.power_, self.factors_))

    @property
    def oob_decision_function_(self) -> np.ndarray:
        return calibrated(self, unwrap(self.estimator_)[1].oob_decision_function_)

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self._unfitted()).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        return tags
