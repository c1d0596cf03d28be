import numpy as np
from sklearn.base import is_classifier
from sklearn.callback import FitCallback

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingClassifier,
    OOBBaggingRegressor,
)

CLASSIFIERS = [DecorrelatedForestClassifier, OOBBaggingClassifier]
REGRESSORS = [DecorrelatedForestRegressor, OOBBaggingRegressor]
ESTIMATORS = CLASSIFIERS + REGRESSORS


def linear_data(n=200, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, 2 * X[:, 0] + 0.3 * rng.normal(size=n)


def data_for(Estimator, n=200, seed=0):
    """Three classes for a classifier."""
    X, y = linear_data(n, seed)
    return X, np.digitize(y, [-1, 1]) if is_classifier(Estimator()) else y


def response(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def oob_response(model):
    return model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_


def member_responses(model, X):
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.array([response(member, X[:, features]) for member, features in pairs])


def out_of_bag_mask(model, n_rows):
    return np.array([np.bincount(bag, minlength=n_rows) == 0 for bag in model.estimators_samples_])


class AfterThree(FitCallback):
    def __init__(self, action):
        self.action, self.n_members = action, 0

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        self.n_members += context.task_name == "member"
        return self.n_members == 3 and self.action()


def textbook(model):
    return model.set_params(shrinkage=0) if hasattr(model, "shrinkage") else model
