"""What holds for every fitted model, however it came about."""

import operator
import pickle
import traceback
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import skforest_ext


def is_clear(error):
    """Whether it was raised on purpose, by this package or by scikit-learn's checks."""
    origin = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = Path(skforest_ext.__file__).parent in Path(origin.filename).parents
    is_checked = is_ours or "sklearn" in Path(origin.filename).parts
    return isinstance(error, ValueError) and is_checked and origin.line.startswith("raise")


def values_of(model, X):
    """A column for each output, or for each class of each output."""
    if not is_classifier(model):
        return model.predict(X).reshape(X.shape[0], -1)
    shares = model.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares


def assert_invariants(model, X, attempt=operator.call):
    """`attempt` runs the check of SHAP values, which need more of a model than `predict` does."""
    values = values_of(model.set_params(n_jobs=1), X)
    assert not np.isnan(values).any()
    if is_classifier(model):
        assert values.min() >= 0
        for shares in np.split(values, np.cumsum(np.atleast_1d(model.n_classes_))[:-1], axis=1):
            assert_allclose(shares.sum(axis=1), 1)

    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(values_of(loaded, X), values)
    assert_array_equal(values_of(loaded.set_params(n_jobs=2), X), values)

    alone = []
    for number in range(len(model)):
        loaded.estimators_ = model.estimators_[number : number + 1]
        alone.append(values_of(loaded, X))
    if np.isfinite(values).all():
        tolerance = max(1e-9 * np.abs(alone).max(), np.finfo(float).smallest_normal)
        assert_allclose(np.mean(alone, axis=0), values, atol=tolerance)
        assert_features_agree(model, X, values, tolerance, attempt)


def assert_shap_values_add_up(model, X, values, tolerance):
    explained = skforest_ext.shap_values(model, X)
    total = explained.values.sum(axis=1) + explained.base_values
    slack = tolerance + 1e-9 * abs(explained.values).max()
    assert_allclose(total.reshape(len(total), -1), values, atol=slack)


def assert_features_agree(model, X, values, tolerance, attempt):
    members = model.predict_members(X).reshape(X.shape[0], len(model), -1)
    assert_allclose(members.mean(axis=1), values, atol=tolerance)
    if hasattr(model, "apply"):
        attempt(lambda: assert_shap_values_add_up(model, X[:40], values[:40], tolerance))
        assert skforest_ext.proximity(model, X[:40], X, n_neighbors=1).max() == 1
    if is_classifier(model):
        return
    try:
        quantiles = model.predict(X, quantiles=[0.3, 0.5, 0.7])
    except ValueError as error:
        if "out-of-bag" not in str(error):
            raise
        return
    assert not (np.diff(quantiles) < -tolerance - 1e-9 * abs(quantiles).max()).any()
