import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from skforest_ext import DecorrelatedForestRegressor, OOBBaggingClassifier, OOBBaggingRegressor
from tests.helpers import data_for, linear_data, member_responses


@pytest.mark.parametrize("member", [None, ExtraTreeRegressor(), Ridge()])
@pytest.mark.parametrize("replace", [False, True])
def test_each_member_gets_its_own_features(member, replace, engine):
    X, y = linear_data()
    model = OOBBaggingRegressor(
        member, 15, max_features=2, bootstrap_features=replace, engine=engine, random_state=0
    ).fit(X, y)
    assert {len(set(features)) for features in model.estimators_features_} == (
        {1, 2} if replace else {2}
    )
    assert_allclose(model.predict(X), member_responses(model, X).mean(axis=0), atol=1e-12)


def test_a_forest_is_bagging_of_trees_that_draw_features():
    X, y = linear_data()
    bagging = OOBBaggingRegressor(DecisionTreeRegressor(max_features=1), random_state=0).fit(X, y)
    assert_array_equal(
        bagging.predict(X),
        DecorrelatedForestRegressor(max_features=1, shrinkage=0, random_state=0)
        .fit(X, y)
        .predict(X),
    )


def test_a_member_is_fitted_on_its_bag_alone():
    X, y = linear_data()
    model = OOBBaggingRegressor(Ridge(), 3).fit(X, y)
    for member, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert_allclose(member.coef_, Ridge().fit(X[bag], y[bag]).coef_)
    assert not hasattr(model, "apply")
    assert not hasattr(model, "feature_importances_")


def test_members_without_probabilities_vote():
    X, y = data_for(OOBBaggingClassifier)
    model = OOBBaggingClassifier(LinearSVC(), 5).fit(X, y)
    votes = np.array([member.predict(X) for member in model.estimators_])
    assert_allclose(model.predict_proba(X), np.mean(votes[..., None] == np.arange(3), axis=0))
    assert_allclose(
        model.decision_function(X),
        np.mean([m.decision_function(X) for m in model.estimators_], axis=0),
    )


def test_a_bag_of_one_class_does_not_stop_the_fit():
    model = OOBBaggingClassifier(LogisticRegression(), 20, random_state=0).fit(
        [[0], [1], [2], [9]], list("aaab")
    )
    assert 0.3 < model.predict_proba([[9]])[0, 1] < 0.9


def test_a_trees_class_weight_uses_the_users_labels(engine):
    X, y = np.zeros((40, 1)), np.repeat(["no", "yes"], 20)
    tree = DecisionTreeClassifier(class_weight={"no": 1, "yes": 3})
    model = OOBBaggingClassifier(tree, 1, bootstrap=False, engine=engine).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[0.25, 0.75]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model", [OOBBaggingRegressor(Ridge(), 3), OOBBaggingRegressor(n_estimators=5, trend="linear")]
)
def test_scikit_learns_checks_on_other_members_and_trends(model):
    assert check_estimator(model)


def test_a_frames_column_can_be_drawn_twice():
    X, y = linear_data()
    model, frame = (
        OOBBaggingRegressor(Ridge(), 9, bootstrap_features=True, random_state=0),
        pd.DataFrame(X, columns=[*"abc"]),
    )
    assert_allclose(model.fit(frame, y).predict(frame), model.fit(X, y).predict(X))
