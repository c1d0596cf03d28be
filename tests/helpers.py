import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.callback import FitCallback
from sklearn.tree import DecisionTreeRegressor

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


def messy_frame(n=300, seed=0, n_towns=40):
    """Gaps, levels few and many, an ordered category, and times that need float64; and a target."""
    rng = np.random.default_rng(seed)
    area, town, size = rng.normal(size=n), rng.integers(0, n_towns, n), rng.integers(0, 3, n)
    seconds = rng.integers(0, 3000, n)
    frame = pd.DataFrame(
        {
            "area": np.where(rng.random(n) < 0.15, np.nan, area),
            "town": [f"town {number}" if number else None for number in town],
            "size": pd.Categorical.from_codes(size, ["S", "M", "L"], ordered=True),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(seconds, "s"),
            "rooms": rng.integers(0, 4, n),
        }
    )
    return frame, area * size + 2 * (town % 2) + seconds / 1000 + 0.3 * rng.normal(size=n)


def kinds_of_model(n_estimators=4, **settings):
    """By name: an unfitted estimator, and what turns a numeric target into its own."""
    common = {"n_estimators": n_estimators, "random_state": 0}
    tree = DecisionTreeRegressor(**settings)

    def three(y):
        return np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]

    def regressor(**own):
        return DecorrelatedForestRegressor(**common, **settings, **own)

    def classifier(**own):
        return DecorrelatedForestClassifier(**common, **settings, **own)

    return {
        "shrunk": (regressor(shrinkage=5), np.asarray),
        "trend": (regressor(trend="linear"), lambda y: np.c_[y, y**2]),
        "two classes": (classifier(), lambda y: y > np.median(y)),
        "hard": (classifier(voting="hard", min_samples_leaf=4), three),
        "two outputs of classes": (classifier(), lambda y: np.c_[y > 2, np.digitize(y, [1, 3])]),
        "feature subsets": (OOBBaggingRegressor(tree, max_features=0.7, **common), np.asarray),
    }


def all_values(model, X):
    """Predictions or probabilities, with a column for each output and class."""
    values = response(model, X)
    return np.hstack(values) if isinstance(values, list) else values.reshape(len(values), -1)
