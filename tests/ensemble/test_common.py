"""What holds for all four estimators."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text, plot_tree
from sklearn.utils.estimator_checks import check_estimator

from skforest_ext import DecorrelatedForestClassifier, DecorrelatedForestRegressor
from tests.helpers import (
    CLASSIFIERS,
    all_values,
    data_for,
    kinds_of_model,
    member_responses,
    messy_frame,
    oob_response,
    out_of_bag_mask,
    response,
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(Estimator, engine):
    results = check_estimator(
        Estimator(n_estimators=100 if engine == "auto" else 10, engine=engine)
    )
    passed = {result["check_name"] for result in results if result["status"] == "passed"}
    assert {
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    } <= passed


def test_takes_every_parameter_of_its_counterpart(Estimator):
    name = Estimator.__name__.replace("Decorrelated", "Random").removeprefix("OOB")
    theirs, ours = getattr(ensemble, name)().get_params(), Estimator().get_params()
    differing = {key for key in theirs if ours[key] != theirs[key]}
    assert differing <= {"n_estimators", "oob_score", "max_features", "categorical_features"}
    assert all(f"\n{key} : " in inspect.getdoc(Estimator) for key in ours)


def test_members_are_real_trees_whose_mean_is_the_prediction(Estimator, engine, rng):
    X, y = data_for(Estimator)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = Estimator(n_estimators=12, engine=engine, random_state=0).fit(X, y)
    X_new = np.where(rng.random((300, 3)) < 0.1, np.nan, rng.normal(size=(300, 3)))
    assert model.engine_ == {"auto": "fast", "sklearn": "sklearn"}[engine]
    assert {type(tree) for tree in model.estimators_} == {
        DecisionTreeClassifier if is_classifier(model) else DecisionTreeRegressor
    }
    assert_allclose(response(model, X_new), member_responses(model, X_new).mean(axis=0), atol=1e-12)
    assert_array_equal(model.apply(X_new).T, [tree.apply(X_new) for tree in model.estimators_])
    paths, starts = model.decision_path(X_new)
    assert (
        paths != sparse.hstack([tree.decision_path(X_new) for tree in model.estimators_])
    ).nnz == 0
    assert_array_equal(np.diff(starts), [tree.tree_.node_count for tree in model.estimators_])
    assert_allclose(
        model.feature_importances_,
        np.mean([t.feature_importances_ for t in model.estimators_], axis=0),
    )
    assert "feature_0" in export_text(model.estimators_[0])
    assert len(plot_tree(model.estimators_[-1], max_depth=1)) >= 3


def test_oob_predictions_match_a_naive_computation(Estimator, engine):
    X, y = data_for(Estimator)
    model = Estimator(n_estimators=6, engine=engine, random_state=0).fit(X, y)
    mask, by_member = out_of_bag_mask(model, len(y)), member_responses(model, X)
    covered = mask.any(axis=0)
    expected = (
        np.einsum("tr,tr...->...r", mask, by_member)[..., covered] / mask.sum(axis=0)[covered]
    )
    assert_allclose(oob_response(model)[covered], expected.T)
    assert np.isnan(oob_response(model)[~covered]).all()
    assert_array_equal(model.oob_counts_, mask.sum(axis=0))
    assert 0.85 < model.oob_coverage_ == covered.mean() < 1


def test_any_number_of_jobs_and_any_batch_give_the_same_bits(Estimator, engine):
    X, y = data_for(Estimator, n=4000)
    X_new = data_for(Estimator, n=70_000, seed=1)[0]
    one, two = (
        Estimator(n_estimators=30, engine=engine, n_jobs=n, random_state=3).fit(X, y)
        for n in (1, 2)
    )
    assert_array_equal(oob_response(one), oob_response(two))
    assert_array_equal(response(one, X_new), response(two, X_new))
    assert_array_equal(
        response(one, X_new)[:9], np.concatenate([response(two, row[None]) for row in X_new[:9]])
    )


def test_several_outputs(Estimator, engine):
    X, y = data_for(Estimator)
    Y = np.c_[y, X[:, 1] > 0]
    model = Estimator(n_estimators=30, engine=engine, random_state=0).fit(X, Y)
    assert model.oob_score_ > 0.75
    assert model.predict(X).shape == Y.shape
    if is_classifier(model):
        assert [shares.shape[1] for shares in model.predict_proba(X)] == model.n_classes_ == [3, 2]
        assert model.oob_decision_function_.shape == (200, 3, 2)
        assert_allclose(
            model.predict_proba(X)[1],
            np.mean([t.predict_proba(X)[1] for t in model.estimators_], axis=0),
        )
    else:
        assert_allclose(model.predict(X), member_responses(model, X).mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input(Estimator, container):
    X, y = data_for(Estimator)
    X[abs(X) < 0.4] = 0
    model = Estimator(n_estimators=20, random_state=0).fit(container(X * 1e-9), y)
    assert model.engine_ == "fast"
    assert model.oob_score_ > 0.75
    assert_array_equal(response(model, container(X * 1e-9)), response(model, X * 1e-9))


@pytest.mark.parametrize("Classifier", CLASSIFIERS)
def test_hard_voting_gives_shares_of_votes(Classifier, engine, rng):
    X, y = rng.integers(0, 3, (300, 2)), rng.choice(["a", "b", "c"], 300)
    hard, soft = (
        Classifier(n_estimators=9, voting=v, engine=engine, random_state=0).fit(X, y)
        for v in ("hard", "soft")
    )
    votes = np.array([tree.predict(X) for tree in hard.estimators_])
    assert_allclose(hard.predict_proba(X), np.mean(votes[..., None] == np.arange(3), axis=0))
    assert not np.allclose(hard.predict_proba(X), soft.predict_proba(X))


@pytest.mark.parametrize(
    ("Forest", "parameters"),
    [
        (DecorrelatedForestRegressor, {"criterion": "absolute_error"}),
        (DecorrelatedForestRegressor, {"criterion": "poisson", "min_impurity_decrease": 0.01}),
        (DecorrelatedForestRegressor, {"ccp_alpha": 0.5}),
        (DecorrelatedForestRegressor, {"monotonic_cst": [1, -1, 0]}),
        (DecorrelatedForestClassifier, {"monotonic_cst": [1, -1, 0]}),
    ],
)
def test_settings_that_the_trees_own_fit_takes(Forest, parameters, rng):
    X = rng.normal(size=(200, 3))
    y = np.exp(X[:, 0] + rng.normal(size=200)) * 7
    y, Tree = (
        (y > 7, DecisionTreeClassifier) if is_classifier(Forest()) else (y, DecisionTreeRegressor)
    )
    limits = parameters | {"max_features": None, "min_samples_leaf": 15, "max_depth": 2}
    model = Forest(1, bootstrap=False, engine="sklearn", **limits).fit(X, y)
    ours, theirs = model.estimators_[0].tree_, Tree(**limits).fit(X, y).tree_
    assert model.engine_ == "sklearn"
    assert_allclose(np.sort(ours.value, axis=0), np.sort(theirs.value, axis=0))
    assert_allclose(np.sort(ours.impurity), np.sort(theirs.impurity))
    assert_allclose(np.sort(ours.threshold), np.sort(theirs.threshold), rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (np.where(X > 2, np.inf, X), y, {}), "infinity"),
        (lambda X, y: (X, np.where(X[:, 0] > 2, np.nan, y), {}), "NaN"),
        (lambda X, y: (X[:0], y[:0], {}), "0 sample"),
        (lambda X, y: (X, y[1:], {}), "inconsistent numbers"),
        (lambda X, y: (X, y, {"sample_weight": -np.ones(len(y))}), "Negative"),
        (lambda X, y: (X, y, {"sample_weight": np.full(len(y), np.nan)}), "NaN"),
        (lambda X, y: (X, y, {"groups": [1, 2]}), "groups has shape"),
        (lambda X, y: (X, y, {"groups": [None, *range(len(y) - 1)]}), "groups is missing"),
    ],
)
def test_a_failed_fit_leaves_the_model_as_it_was(Estimator, spoil, message):
    X, y = data_for(Estimator)
    model = Estimator(n_estimators=5).fit(X[:, :2], y)
    before = response(model, X[:, :2])
    X_bad, y_bad, extra = spoil(X, y)
    with pytest.raises(ValueError, match=message):
        model.fit(X_bad, y_bad, **extra)
    assert_array_equal(response(model, X[:, :2]), before)


def test_bad_use(Estimator):
    X, y = data_for(Estimator)
    with pytest.raises(NotFittedError):
        Estimator().predict(X)
    for bad in (
        {"n_estimators": 0},
        {"engine": "gpu"},
        {"max_features": 0},
        {"oob_score": "nonsense"},
        {"n_jobs": 0},
    ):
        with pytest.raises(ValueError, match=next(iter(bad))):
            Estimator(**bad).fit(X, y)
    model = Estimator(n_estimators=2).fit(X, y)
    for X_bad, message in (
        (X[:, :2], "2 features"),
        (X * np.inf, "infinity"),
        (X * 1e300, "too large"),
        (X[0], "2D"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(X_bad)


def test_nothing_fitted_follows_parameters_or_the_callers_arrays(Estimator, rng):
    X, y = data_for(Estimator)
    given = [X.astype(np.float32), y.copy(), rng.random(len(y)), np.arange(len(y)) // 2]
    originals = [array.copy() for array in given]
    model = Estimator(n_estimators=10).fit(*given)

    def snapshot():
        return [
            response(model, X),
            oob_response(model),
            *model.estimators_samples_,
            model.estimators_[0].max_features_,
        ]

    before = snapshot()
    for array, original in zip(given, originals, strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    model.set_params(n_estimators=3, max_samples=5, max_features=1, bootstrap=False, random_state=9)
    oob_response(model)[:] = 0
    for now, then in zip(snapshot(), before, strict=True):
        assert_array_equal(now, then)
    model.fit(X, y).set_params(oob_score=False).fit(X, y)
    with pytest.raises(AttributeError, match="oob_score=False"):
        model.oob_score_  # noqa: B018


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.int16,
        lambda X: X.tolist(),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
    ],
)
def test_the_type_of_x_does_not_matter(Estimator, convert):
    X, y = data_for(Estimator)
    X = np.round(X * 100)
    clean, other = (
        Estimator(n_estimators=5, random_state=0).fit(data, y) for data in (X, convert(X))
    )
    assert_array_equal(response(other, convert(X)), response(clean, X))


@pytest.mark.parametrize("kind", kinds_of_model())
def test_the_members_predictions_average_to_the_models(kind):
    (X, y), (model, target) = messy_frame(), kinds_of_model()[kind]
    each = model.fit(X, target(y)).predict_members(X)
    assert each.shape[:2] == (300, 4)
    assert_allclose(each.mean(axis=1).reshape(300, -1), all_values(model, X), atol=1e-9)


def test_predict_members_gives_each_members_own(Estimator):
    X, y = data_for(Estimator)
    model = Estimator(n_estimators=3).fit(X, y)
    assert_allclose(model.predict_members(X).swapaxes(0, 1), member_responses(model, X))
