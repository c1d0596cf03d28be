"""Inputs on which scikit-learn's out-of-bag figures or its trees go silently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from skforest_ext import DecorrelatedForestClassifier, OOBBaggingClassifier, OOBBaggingRegressor
from skforest_ext.data.targets import read_targets
from skforest_ext.model.oob import Tally
from tests.helpers import CLASSIFIERS, REGRESSORS, data_for, linear_data, response, textbook


@pytest.fixture(params=REGRESSORS)
def regressor(request, engine):
    return request.param(n_estimators=60, max_features=1.0, engine=engine, random_state=0)


@pytest.fixture(params=CLASSIFIERS)
def classifier(request, engine):
    return request.param(n_estimators=60, engine=engine, random_state=0)


def noisy_classes(n, seed, share=0.5, shift=1.0):
    rng = np.random.default_rng(seed)
    y = (np.arange(n) < n * share).astype(int)
    return rng.normal(size=(n, 3)) + shift * y[:, None], y


def test_rows_never_out_of_bag_are_nan_and_skipped(regressor):
    X, y = linear_data()
    model = regressor.set_params(n_estimators=7).fit(X, y + 100)
    assert_array_equal(np.isnan(model.oob_prediction_), model.oob_counts_ == 0)
    assert model.oob_coverage_ < 1
    assert model.oob_score_ == pytest.approx(0.94, abs=0.03)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_trees_with_and_without_mixed_leaves_are_tallied_alike(classifier, voting, rng):
    X, y = rng.normal(size=(80, 3)), rng.integers(0, 5, 80)
    X[1], y[:2] = X[0], (3, 4)
    model = textbook(classifier).set_params(voting=voting).fit(X, y)
    sums, is_pure = np.zeros((80, 5)), set()
    for tree, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        rows = np.setdiff1d(np.arange(80), bag)
        shares = tree.predict_proba(X[rows])
        sums[rows] += np.eye(5)[shares.argmax(axis=1)] if voting == "hard" else shares
        is_pure.add(tree.predict_proba(X).max(axis=1).min() == 1)
    assert is_pure == {True, False}
    assert_allclose(model.oob_decision_function_, sums / model.oob_counts_[:, None])


def test_class_numbers_and_certain_shares_give_the_same_variances(rng):
    targets = read_targets(np.arange(12) % 4, 12, True, "test")
    by_number, by_share = Tally(targets, None), Tally(targets, None)
    for _ in range(9):
        rows, classes = rng.permutation(12)[:8].astype("i4"), rng.integers(0, 4, 8, "i4")
        by_number.add(rows, classes)
        by_share.add(rows, np.eye(4)[classes])
    assert by_share.variances().min() > 0
    assert_array_equal(by_number.variances(), by_share.variances())


def test_rows_of_weight_zero_neither_train_nor_score(regressor):
    X, y = linear_data()
    y[:40] = 50
    weighted = regressor.fit(X, y, sample_weight=np.arange(200) >= 40)
    score, predicted = weighted.oob_score_, weighted.predict(X)
    assert score == pytest.approx(0.95, abs=0.03)
    assert_array_equal(regressor.fit(X[40:], y[40:]).predict(X), predicted)
    assert regressor.oob_score_ == pytest.approx(score)


@pytest.mark.parametrize(
    "auc",
    [
        "roc_auc",
        metrics.roc_auc_score,
        metrics.make_scorer(metrics.roc_auc_score, response_method="predict_proba"),
    ],
)
def test_auc_gets_probabilities_and_weights(classifier, auc, rng):
    (X, y), weights = noisy_classes(300, 0), rng.random(300)
    model = classifier.set_params(oob_score=auc).fit(
        X, np.array(["no", "yes"])[y], sample_weight=weights
    )
    assert model.oob_score_ == pytest.approx(
        metrics.roc_auc_score(y, model.oob_decision_function_[:, 1], sample_weight=weights)
    )
    assert model.oob_score_ > 0.8


def test_a_metric_gets_the_users_shapes(regressor):
    X, y = linear_data()
    model = regressor.set_params(oob_score=lambda t, p: np.mean((t - p) ** 2)).fit(X, y)
    assert model.oob_score_ == pytest.approx(np.mean((y - model.oob_prediction_) ** 2))
    assert model.oob_score_ < 0.25


def test_a_metric_gets_the_users_labels_and_whole_weights_as_repeats(classifier, rng):
    X, y = noisy_classes(100, 0)
    labels, weights = np.array(["no", "yes"])[y], rng.integers(0, 4, 100)
    model = classifier.set_params(oob_score=lambda t, p: np.sum(t == "yes")).fit(
        X, labels, sample_weight=weights
    )
    assert model.oob_score_ == weights[y == 1].sum()
    with pytest.raises(ValueError, match="takes no sample_weight"):
        model.fit(X, labels, sample_weight=rng.random(100))


def test_default_scores_are_scikit_learns(Estimator, rng):
    (X, y), weights = data_for(Estimator), rng.random(200)
    name = "accuracy" if is_classifier(Estimator()) else "r2"
    default, named = (
        Estimator(oob_score=s, random_state=0).fit(X, y, sample_weight=weights)
        for s in (True, name)
    )
    assert default.oob_score_ == pytest.approx(named.oob_score_)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {0: 1, 1: 50}])
def test_a_rare_heavy_class_still_gets_out_of_bag(class_weight, engine):
    X, y = noisy_classes(1000, 0, share=0.02, shift=2)
    X_new, y_new = noisy_classes(5000, 1, share=0.02, shift=2)
    model = DecorrelatedForestClassifier(
        class_weight=class_weight, oob_score="roc_auc", engine=engine, random_state=0
    ).fit(X, y)
    assert model.oob_counts_[y == 1].mean() > 15
    assert model.oob_score_ == pytest.approx(
        metrics.roc_auc_score(y, model.oob_decision_function_[:, 1])
    )
    assert model.oob_score_ == pytest.approx(
        metrics.roc_auc_score(y_new, model.predict_proba(X_new)[:, 1]), abs=0.04
    )


def test_population_weights(regressor, rng):
    (X, y), (X_new, y_new) = linear_data(1500), linear_data(3000, seed=1)
    model = regressor.set_params(oob_score="neg_mean_absolute_error").fit(
        X, y + 60, sample_weight=rng.lognormal(16, 1.5, 1500)
    )
    assert -model.oob_score_ == pytest.approx(
        np.mean(abs(model.predict(X_new) - y_new - 60)), rel=0.2
    )


def test_the_scale_of_weights_does_not_matter(Estimator, engine, rng):
    (X, y), weights = data_for(Estimator), rng.random(200)
    model = Estimator(n_estimators=5, max_samples=0.8, engine=engine, random_state=0)
    expected = response(model.fit(X, y, sample_weight=weights / weights.sum()), X)
    assert [len(bag) for bag in model.estimators_samples_] == [160] * 5
    assert_array_equal(response(model.fit(X, y, sample_weight=weights * 1e300), X), expected)
    unweighted = response(model.fit(X, y), X)
    assert_array_equal(response(model.fit(X, y, sample_weight=np.ones(200)), X), unweighted)


def test_groups_of_near_equal_rows(regressor, rng):
    groups = np.repeat(np.arange(40), 5)
    X, y = (
        rng.normal(size=(40, 3))[groups] + 0.001 * rng.normal(size=(200, 3)),
        rng.normal(size=40)[groups],
    )
    assert regressor.fit(X, y).oob_score_ > 0.9
    assert regressor.fit(X, y, groups=groups).oob_score_ < 0.05


def test_oversampled_rows(classifier):
    X, y = noisy_classes(1500, 0, share=0.1, shift=0.6)
    X_new, y_new = noisy_classes(5000, 1, share=0.1, shift=0.6)
    rows = np.r_[:1500, np.tile(np.arange(150), 8)]
    model = classifier.set_params(oob_score="roc_auc", n_estimators=100).fit(X[rows], y[rows])
    assert model.n_copies_ == 1200
    assert model.oob_score_ == pytest.approx(
        metrics.roc_auc_score(y_new, model.predict_proba(X_new)[:, 1]), abs=0.06
    )
    assert model.fit(X[rows], y[rows], groups=np.arange(len(rows))).oob_score_ > 0.98


def test_warm_start_on_shuffled_rows_does_not_leak(classifier, rng):
    X, y, order = rng.normal(size=(400, 3)), rng.integers(0, 2, 400), rng.permutation(400)
    classifier.set_params(warm_start=True).fit(X, y).set_params(n_estimators=61).fit(
        X[order], y[order]
    )
    assert classifier.oob_score_ == pytest.approx(0.5, abs=0.08)


def test_warm_start_with_other_classes(classifier):
    X, y = noisy_classes(100, 0)
    before = classifier.set_params(warm_start=True).fit(X, y).predict(X)
    with pytest.raises(ValueError, match="same outputs and classes"):
        classifier.set_params(n_estimators=70).fit(X, y + 1)
    assert_array_equal(classifier.predict(X), before)
    assert classifier.n_estimators_ == 60


@pytest.mark.parametrize("member", [KNeighborsClassifier(), LogisticRegression()])
def test_a_class_with_one_row_keeps_its_column(member):
    X, y = noisy_classes(80, 0, shift=5)
    y = np.array(["b", "c"])[y]
    y[0] = "a"
    model = OOBBaggingClassifier(member, 20, random_state=0).fit(X, y)
    assert {len(each.classes_) for each in model.estimators_} == {2, 3}
    assert model.oob_decision_function_[0, 0] == 0
    assert model.oob_score_ == pytest.approx(79 / 80)


@pytest.mark.parametrize("member", [None, KNeighborsRegressor(), LinearRegression()])
def test_bagging_with_two_target_columns(member):
    X, y = linear_data()
    model = OOBBaggingRegressor(member, 25, random_state=0).fit(X, np.c_[y, -y])
    assert_allclose(model.oob_prediction_[:, 0], -model.oob_prediction_[:, 1])
    assert model.oob_score_ > 0.85


def test_a_bagged_pipeline_picks_columns_by_name():
    X, y = linear_data()
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(note=[f"row {i}" for i in range(200)])
    member = make_pipeline(make_column_transformer(("passthrough", ["a"])), LinearRegression())
    model = OOBBaggingRegressor(member, 10, random_state=0).fit(frame, y)
    assert model.oob_score_ > 0.95
    assert model.score(frame, y) > 0.95


def test_timestamps_keep_their_seconds(classifier):
    t, y = 1_700_000_000 + np.arange(100)[:, None], np.arange(100) % 20 < 10
    assert classifier.set_params(bootstrap=False).fit(t, y).score(t, y) == 1


@pytest.mark.parametrize("top", [1e-5, 1e-60, 1e200])
def test_a_column_of_any_scale_is_split(classifier, top):
    X, y = np.linspace(0, top, 200)[:, None], np.arange(200) >= 100
    model = classifier.set_params(bootstrap=False, n_estimators=1).fit(X, y)
    assert model.estimators_[0].tree_.node_count == 3
    assert model.score(X, y) == 1


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1.7e9), (1e-95, 0), (1e95, 0)])
def test_the_scale_and_offset_of_y_do_not_matter(regressor, scale, offset):
    (X, y), (X_new, y_new) = linear_data(), linear_data(seed=1)
    plain = regressor.fit(X, y).score(X_new, y_new)
    predicted = (regressor.fit(X, y * scale + offset).predict(X_new) - offset) / scale
    assert plain > 0.93
    assert metrics.r2_score(y_new, predicted) == pytest.approx(plain, abs=0.005)


def test_an_outlier_does_not_hide_the_other_targets(regressor):
    X, y = linear_data()
    # scikit-learn's own sums of squares cancel beyond this.
    y[0] = 1e13 if regressor.engine == "auto" else 1e4
    assert_allclose(
        regressor.set_params(bootstrap=False, n_estimators=1).fit(X, y).predict(X), y, atol=1e-9
    )


def test_without_out_of_bag_rows_the_rest_works(Estimator):
    X, y = data_for(Estimator)
    model = Estimator(n_estimators=3, bootstrap=False).fit(X, y)
    assert model.score(X, y) == pytest.approx(1)
    for name in ("oob_score_", "oob_counts_", "oob_coverage_"):
        with pytest.raises(AttributeError, match="bootstrap=False"):
            getattr(model, name)
    model.set_params(max_samples=0.5, n_estimators=30).fit(X, y)
    assert model.oob_counts_.sum() == 30 * 100
    assert model.oob_score_ > 0.7


def test_a_tally_by_hand():
    tally = Tally(read_targets([0.0, 10.0], 2, False, "test"), np.array([1.0, 3.0]))
    for rows, values in (([0, 1], [1, 8]), ([0, 1], [3, 10]), ([1], [15])):
        tally.add(np.int32(rows), np.array(values, float)[:, None])
    assert_allclose(tally.means().ravel(), [2, 11])
    assert_allclose(tally.variances().ravel(), [2, 13])
    assert_allclose(tally.squared_errors(), [(4 + 3 * 1) / 4, (2 / 2 + 3 * 13 / 3) / 4])
    assert tally.score(None) == pytest.approx(1 - (4 + 3) / (7.5**2 + 3 * 2.5**2))


def test_a_row_of_several_outputs_is_right_only_if_all_are():
    tally = Tally(read_targets([[0, 0], [1, 1]], 2, True, "test"), None)
    tally.add(np.int32([0, 1]), np.array([[1.0, 0, 1, 0], [0, 1, 1, 0]]))
    assert tally.score(None) == 0.5
