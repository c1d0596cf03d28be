"""What classifiers and regressors each add to the base class."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import StrOptions

from skforest_ext.ensemble.base import BaseOOBEnsemble
from skforest_ext.model.quantiles import Tails

CLASSIFIER_CONSTRAINTS = {"voting": [StrOptions({"soft", "hard"})]}
REGRESSOR_CONSTRAINTS = {"trend": [None, StrOptions({"linear"})]}


class BaseOOBClassifier(ClassifierMixin, BaseOOBEnsemble):
    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest probability or most votes.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        return self._fitted.outputs.predicted(self._values(X))

    def predict_proba(self, X: Any) -> Any:
        """The members' mean probabilities or, with hard voting, their shares of the votes.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes), or a list with one for each output
            The columns follow `classes_`.
        """
        outputs = self._fitted.outputs
        return outputs.one_or_all(outputs.shares(self._values(X)))

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes), or a list with one for each output
            The columns follow `classes_`.
        """
        outputs = self._fitted.outputs
        with np.errstate(divide="ignore"):
            return outputs.one_or_all(outputs.shares(np.log(self._values(X))))

    @property
    def classes_(self) -> Any:
        """The sorted labels; with several outputs, a list of them."""
        outputs = self._fitted.outputs
        return outputs.one_or_all([labels.copy() for labels in outputs.classes or []])

    @property
    def n_classes_(self) -> Any:
        """The number of classes; with several outputs, a list of numbers."""
        outputs = self._fitted.outputs
        return outputs.one_or_all([len(labels) for labels in outputs.classes or []])

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """Each training row's probabilities by the members that did not see it, or NaN.

        Its shape is `(n_samples, n_classes)` or `(n_samples, n_classes, n_outputs)`.
        """
        values, n_outputs = self._oob.values.copy(), self.n_outputs_
        return (
            values if n_outputs == 1 else values.reshape(len(values), n_outputs, -1).swapaxes(1, 2)
        )


class BaseOOBRegressor(RegressorMixin, BaseOOBEnsemble):
    # Or, with routing on, a Pipeline would refuse to pass them on.
    __metadata_request__predict: ClassVar = {"quantiles": True}

    def predict(self, X: Any, *, quantiles: Any = None) -> np.ndarray:
        """The members' mean, or quantiles of a new target.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows.
        quantiles : float or list of float, default=None
            Between 0 and 1. They are calibrated on out-of-bag residuals, and never cross.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            With a last axis for a list of quantiles.
        """
        if quantiles is None:
            return self._fitted.outputs.predicted(self._values(X))
        values = self._fitted.predict_quantiles(self._read(X), Tails.of(quantiles), self.n_jobs)
        return self._fitted.outputs.shown_quantiles(values, np.ndim(quantiles) > 0)

    def predict_interval(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """Bounds that hold a new target with probability `confidence`.

        They are two of the quantiles of `predict`, with as much below the one as above the other.

        Parameters
        ----------
        X : array-like, DataFrame, records or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        confidence : float, default=0.9
            Between 0 and 1.

        Returns
        -------
        bounds : ndarray of shape (n_samples, 2) or (n_samples, n_outputs, 2)
            The lower and the upper bound.
        """
        check_scalar(
            confidence, "confidence", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        tails = Tails(np.full(2, (1 - confidence) / 2), np.array([False, True]))
        bounds = self._fitted.predict_quantiles(self._read(X), tails, self.n_jobs)
        return self._fitted.outputs.shown_quantiles(bounds, True)

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's prediction by the members that did not see it, or NaN."""
        return self._fitted.outputs.predicted(self._oob.values.copy())
