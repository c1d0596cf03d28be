"""Any parameters on any awkward data end in a clear error, or in a sound model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import event, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skforest_ext import oob_curve, parallel
from tests.helpers import ESTIMATORS
from tests.properties.invariants import assert_invariants, is_clear, values_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

NUMBERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(0, 3, n) * 1.0,
    "constant": lambda rng, n: np.ones(n),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.1),
    "offset": lambda rng, n: 1.7e9 + np.arange(n),
    "outlier": lambda rng, n: np.r_[1e40, rng.random(n - 1)],
}
LEVELS = {
    "text": lambda rng, n: pd.Series(rng.choice([*"abc"], n)),
    "many levels": lambda rng, n: pd.Series(rng.integers(0, 300, n), dtype="category"),
    "ordered": lambda rng, n: pd.Series(pd.Categorical(rng.integers(5, 40, n), range(50), True)),
    "time": lambda rng, n: pd.Series(pd.to_datetime(rng.integers(0, 10**9, n), unit="s")),
}
WEIGHTS = {
    "whole": lambda rng, n: rng.integers(0, 4, n),
    "real": lambda rng, n: rng.lognormal(size=n),
    "one heavy": lambda rng, n: np.r_[1e7, np.ones(n - 1)],
    "one only": lambda rng, n: np.r_[1.0, np.zeros(n - 1)],
    "every size": lambda rng, n: 10.0 ** rng.uniform(-300, 7, n),
}


def usually(default, *others):
    return st.sampled_from([default] * 2 * len(others) + [*others])


@st.composite
def features(draw, rng, n_rows):
    container = draw(usually(pd.DataFrame, np.asarray, sparse.csr_array))
    makers = NUMBERS | (LEVELS if container is pd.DataFrame else {})
    columns = {}
    for place, kind in enumerate(
        draw(st.lists(st.sampled_from([*makers]), min_size=1, max_size=10))
    ):
        column = pd.Series(makers[kind](rng, n_rows))
        if kind in ("normal", "tied", "mostly zero"):
            column *= draw(usually(1, 1e-300, 1e-40, 1e98, 1e300))
        missing = 0 if container is sparse.csr_array else draw(usually(0, 0.3, 1))
        columns[f"c{place}"] = column.mask(rng.random(n_rows) < missing)
    frame = pd.DataFrame(columns)
    if draw(usually(False, True)):  # repeated rows
        frame = frame.iloc[rng.integers(0, 1 + n_rows // 3, n_rows) % n_rows]
    return container(frame)


@st.composite
def estimators(draw, n_features, n_outputs):
    model = draw(st.sampled_from(ESTIMATORS))()
    classify = is_classifier(model)
    criteria = ["gini", "entropy"] if classify else ["squared_error", "absolute_error", "poisson"]
    tree = {
        "criterion": usually(*criteria),
        "splitter": usually("best", "random"),
        "max_depth": usually(None, 1, 4),
        "min_samples_leaf": usually(1, 3, 0.3),
        "min_weight_fraction_leaf": usually(0.0, 0.1),
        "max_leaf_nodes": usually(None, 5),
        "min_impurity_decrease": usually(0.0, 0.01),
        "ccp_alpha": usually(0.0, 0.0, 0.01),
        "monotonic_cst": usually(None, None, [1] + [-1] * (n_features - 1)),
    }
    if classify:
        huge = {0: 1e200} if n_outputs == 1 else "balanced"
        tree["class_weight"] = usually(None, "balanced", huge)
    settings = {
        "n_estimators": st.integers(1, 7),
        "bootstrap": usually(True, False),
        "max_samples": usually(None, 1, 0.5),
        "engine": usually("auto", "auto", "sklearn"),
        "categorical_features": usually("from_dtype", None, [0]),
        "random_state": st.integers(0, 99),
    }
    settings |= (
        {"voting": usually("soft", "hard")} if classify else {"trend": usually(None, "linear")}
    )
    if hasattr(model, "estimator"):
        Tree = DecisionTreeClassifier if classify else DecisionTreeRegressor
        settings["estimator"] = st.builds(Tree, **tree)
        settings |= {"max_features": usually(1.0, 0.5), "bootstrap_features": usually(False, True)}
    else:
        settings |= tree | {"max_features": usually(model.max_features, 1, None, "oob")}
        settings["shrinkage"] = usually("oob", 0, 5)
        if classify:
            settings["class_weight"] |= usually(None, "balanced_subsample")
    return model.set_params(**draw(st.fixed_dictionaries(settings)))


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n_rows, n_outputs = draw(st.sampled_from([60, 1, 2, 9, 300, 1100])), draw(usually(1, 3))
    X = draw(features(rng, n_rows))
    model = draw(estimators(X.shape[1], n_outputs))
    if is_classifier(model):
        y = rng.integers(0, draw(st.sampled_from([2, 1, 3, 40])), (n_rows, n_outputs))
    else:
        make, scale = (
            NUMBERS[draw(st.sampled_from([*NUMBERS]))],
            draw(usually(1, 1e-99, 1e50, 1e-170)),
        )
        y = np.column_stack([make(rng, n_rows) for _ in range(n_outputs)]) * scale
    extras = {}
    if kind := draw(usually(None, *WEIGHTS)) or draw(usually(None, *WEIGHTS)):
        extras["sample_weight"] = WEIGHTS[kind](rng, n_rows) * draw(usually(1, 1e-300, 1e300))
    if n_groups := draw(usually(None, 1, 2, 25)):
        extras["groups"] = rng.integers(0, n_groups, n_rows)
    return model, X, y[:, 0] if n_outputs == 1 else y, extras


@pytest.fixture(scope="module", autouse=True)
def threads_for_any_job():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parallel, "MIN_PARALLEL_SECONDS", 1e-12)
        patch.setattr(parallel, "_MIN_TASK_SECONDS", 0)
        yield


def succeeds(call):
    try:
        call()
    except ValueError as error:
        if not is_clear(error):
            raise
        event(f"refused: {str(error)[:40]}")
        return False
    return True


@given(problems())
def test_a_fit_is_refused_or_sound(problem):
    model, X, y, extras = problem
    if not succeeds(lambda: model.fit(X, y, **extras).predict(X)):
        return
    assert_invariants(model, X)
    values, importances = values_of(model, X), model.feature_importances_
    assert np.isfinite(values).all()
    assert importances.min() >= 0
    assert importances.sum() == 0 or importances.sum() == pytest.approx(1)
    assert_array_equal(values_of(clone(model).set_params(n_jobs=2).fit(X, y, **extras), X), values)
    if not is_classifier(model) and model.trend is None:
        slack = 1e-9 * np.abs(y).max()
        assert y.min() - slack <= values.min() <= values.max() <= y.max() + slack
    if hasattr(model, "oob_score_"):
        assert_allclose(oob_curve(model, X, y).scores[-1], model.oob_score_, atol=1e-9)
    if not is_classifier(model) and succeeds(lambda: model.predict_interval(X, 0.5)):
        bounds = model.predict_interval(X, 0.5)
        assert np.isfinite(bounds).all()
        assert np.diff(bounds).min() >= 0
