import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import skforest_ext as sfx
from skforest_ext import DecorrelatedForestClassifier, OOBCalibratedClassifier, OOBSearchCV
from skforest_ext.model_selection.calibration import _fit_map
from tests.export.runtime import assert_onnx_predicts_alike
from tests.helpers import messy_frame


def forest(n_estimators=60, **settings):
    return DecorrelatedForestClassifier(n_estimators, random_state=0, **settings)


def rare_classes(n, seed, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    scores = np.c_[np.full(n, 3), 1.5 * X[:, : n_classes - 1]] + rng.gumbel(size=(n, n_classes))
    return X, np.array(["usual", "odd", "rare"])[scores.argmax(axis=1)]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_the_shift_of_class_weights_is_undone(n_classes, class_weight):
    (X, y), (X_new, y_new) = rare_classes(3000, 0, n_classes), rare_classes(9000, 1, n_classes)
    model = OOBCalibratedClassifier(forest(class_weight=class_weight, min_samples_leaf=20)).fit(
        X, y
    )
    raw, calibrated = model.estimator_.predict_proba(X_new), model.predict_proba(X_new)
    shares = (y_new[:, None] == model.classes_).mean(axis=0)
    assert abs(raw.mean(axis=0) - shares).max() > 0.1
    assert_allclose(calibrated.mean(axis=0), shares, atol=0.02)
    assert log_loss(y_new, calibrated) < 0.85 * log_loss(y_new, raw)
    assert_allclose(
        model.oob_decision_function_.mean(axis=0), (y[:, None] == model.classes_).mean(0), atol=1e-3
    )


def test_a_known_map_is_found(rng):
    shares = rng.dirichlet([0.5] * 3, 60_000)
    scores = 1.6 * np.log(shares + 0.08) + np.log([1, 2, 0.5]) + rng.gumbel(size=shares.shape)
    found = np.exp(_fit_map(shares.T, scores.argmax(axis=1), np.ones(len(shares))))
    assert_allclose(found, [0.08, 1.6, 1, 2, 0.5], rtol=0.15)


def test_weights_and_groups_count(rng):
    X, y = rng.normal(size=(300, 3)).repeat(4, 0), (rng.random(300) < 0.5).repeat(4)
    X += 1e-3 * rng.normal(size=X.shape)
    model = OOBCalibratedClassifier(make_pipeline(StandardScaler(), forest()))
    model.fit(X, y, sample_weight=1 + 3 * y, groups=np.arange(1200) // 4)
    assert_allclose(model.predict_proba(rng.normal(size=(500, 3)))[:, 1], 0.8, atol=0.12)


def test_raw_frames_searches_and_perfect_classes():
    X, y = messy_frame()
    y = np.where(X["size"] == "L", "large", "other")
    model = OOBCalibratedClassifier(OOBSearchCV(forest(oob_score=False), {"max_features": [1, 5]}))
    assert_array_equal(model.fit(X, y).predict(X.to_dict("records")), y)
    assert 1e-5 < model.predict_proba(X).min() < 0.01
    assert model.feature_names_in_.tolist() == list(X)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (forest(3, bootstrap=False), "nothing to calibrate on"),
        (RandomForestClassifier(3), "a skforest_ext classifier"),
        (make_pipeline(SelectKBest(k=2), forest(3)), "learns from y"),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(estimator, message):
    X, y = rare_classes(200, 0, 2)
    model = OOBCalibratedClassifier(forest(9, oob_score=False)).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(estimator=estimator).fit(X, y)
    assert_array_equal(model.predict_proba(X), before)


def test_it_is_a_scikit_learn_estimator():
    reason = "The pull towards no calibration is weighed against the number of rows."
    known = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    results = check_estimator(OOBCalibratedClassifier(forest(10)), expected_failed_checks=known)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_can_be_exported_and_inspected():
    X, y = messy_frame()
    model = OOBCalibratedClassifier(forest(9, class_weight="balanced")).fit(
        X, np.digitize(y, [1, 4])
    )
    assert_onnx_predicts_alike(model, X)
    expected = model.predict_proba(X.assign(size="S")).mean(axis=0)
    assert_allclose(sfx.partial_dependence(model, X, "size").average[0], expected)
    assert (sfx.proximity(model, X) != sfx.proximity(model.estimator_, X)).nnz == 0
    with pytest.raises(TypeError, match="before calibration"):
        sfx.shap_values(model, X)
