import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy.stats import randint
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.random_projection import GaussianRandomProjection

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    FoldAggregator,
    OOBSearchCV,
)
from tests.helpers import linear_data

X, Y = linear_data()
GRID = {"max_depth": [1, None, 2]}


class Counted(DecorrelatedForestRegressor):
    n_fits = 0

    def fit(self, X, y, sample_weight=None, groups=None):
        Counted.n_fits += 1
        return super().fit(X, y, sample_weight, groups)


def test_one_fit_per_candidate_with_grid_searchs_attributes():
    Counted.n_fits, forest = 0, Counted(20, random_state=0)
    search = OOBSearchCV(forest, GRID, scoring="neg_mean_absolute_error").fit(X, Y)
    assert Counted.n_fits == 3
    expected = [
        Counted(20, random_state=0, max_depth=d, oob_score="neg_mean_absolute_error")
        .fit(X, Y)
        .oob_score_
        for d in GRID["max_depth"]
    ]
    assert search.cv_results_["mean_test_score"].tolist() == expected
    assert search.cv_results_["rank_test_score"].tolist() == [3, 1, 2]
    assert (search.best_params_, search.best_score_) == ({"max_depth": None}, expected[1])
    X_new, y_new = linear_data(seed=1)
    assert search.score(X_new, y_new) == -mean_absolute_error(y_new, search.predict(X_new))
    assert all(
        hasattr(search, name)
        for name in vars(GridSearchCV(forest, GRID).fit(X, Y))
        if name.endswith("_")
    )


def test_random_candidates_in_parallel():
    search = OOBSearchCV(
        DecorrelatedForestClassifier(20, random_state=0),
        {"min_samples_leaf": randint(1, 50)},
        "roc_auc",
        n_iter=4,
        random_state=0,
    )
    scores = [
        search.set_params(n_jobs=n).fit(X, Y > 0).cv_results_["mean_test_score"] for n in (1, 2)
    ]
    assert_array_equal(*scores)
    assert len(scores[0]) == 4
    assert search.predict_proba(X).shape == (200, 2)


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights_reach_the_forest_in_a_pipeline(routing, rng):
    groups, weights = np.arange(200) // 5, rng.random(200)
    forest, scaler = DecorrelatedForestRegressor(20, random_state=0), StandardScaler()
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            forest.set_fit_request(sample_weight=True), scaler.set_fit_request(sample_weight=False)
        search = OOBSearchCV(
            Pipeline([("scale", scaler), ("forest", forest)]), {"forest__max_depth": [1, None]}
        )
        search.fit(X, Y, sample_weight=weights, groups=groups)
        if routing:
            nested = cross_validate(
                search, X, Y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
            )
            assert not np.ptp(
                nested["estimator"][0].best_estimator_[-1].oob_counts_.reshape(-1, 5), axis=1
            ).any()
    assert search.best_score_ == forest.fit(scaler.fit_transform(X), Y, weights, groups).oob_score_


class PeeksIfItCan(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.column_ = 1 if y is None else np.argmax(abs(y @ X))
        return self

    def transform(self, X):
        return X[:, [self.column_]]


@pytest.mark.parametrize("step", [SelectKBest(f_regression, k=1), TargetEncoder(), PeeksIfItCan()])
def test_a_step_that_learns_from_y_is_refused_before_fitting(step):
    Counted.n_fits, pipeline = (
        0,
        Pipeline(
            [
                ("first", GaussianRandomProjection(3)),
                ("second", "passthrough"),
                ("forest", Counted(5)),
            ]
        ),
    )
    with pytest.raises(ValueError, match="'second' learns from y"):
        OOBSearchCV(
            pipeline.set_params(first=StandardScaler()), {"second": ["passthrough", step]}
        ).fit(X, Y)
    assert Counted.n_fits == 0
    assert (
        OOBSearchCV(pipeline.set_params(first=GaussianRandomProjection(3)), {})
        .fit(X, Y)
        .best_index_
        == 0
    )


def test_what_would_give_a_wrong_winner_is_refused():
    forest = DecorrelatedForestRegressor(5)
    for search, message in (
        (OOBSearchCV(forest, GRID, scoring=mean_absolute_error), "direction"),
        (OOBSearchCV(DecorrelatedForestRegressor(oob_score=lambda t, p: 0), GRID), "direction"),
        (OOBSearchCV(forest, {"bootstrap": [True, False]}), "no out-of-bag rows"),
        (OOBSearchCV(forest, {"oob_score": ["r2", "neg_max_error"]}), "differ in oob_score"),
        (OOBSearchCV(RandomForestRegressor(), GRID), "needs a skforest_ext estimator"),
    ):
        with pytest.raises(ValueError, match=message):
            search.fit(X, Y)


def test_a_failing_candidate_is_ranked_last():
    with pytest.warns((FitFailedWarning, UserWarning)):
        search = OOBSearchCV(DecorrelatedForestRegressor(5), {"max_depth": [-1, 1]}).fit(X, Y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]


class Jitters(TransformerMixin, BaseEstimator):
    def __init__(self, peeks=False):
        self.peeks = peeks

    def fit(self, X, y=None):
        self.scale_ = np.std(y) if self.peeks and y is not None else 1
        return self

    def transform(self, X):
        return X + self.scale_ * np.random.default_rng().random(X.shape)


def test_a_step_that_varies_by_itself_is_judged_too():
    pipeline = Pipeline([("noise", Jitters()), ("forest", DecorrelatedForestRegressor(5))])
    assert OOBSearchCV(pipeline, {}).fit(X, Y).best_index_ == 0
    with pytest.raises(ValueError, match="learns from y"):
        OOBSearchCV(pipeline, {"noise__peeks": [True]}).fit(X, Y)


def test_a_candidate_may_fail_in_an_earlier_step():
    pipeline = Pipeline(
        [("first", GaussianRandomProjection()), ("forest", DecorrelatedForestRegressor(5))]
    )
    search = OOBSearchCV(pipeline, {"first__n_components": [-1, 2]})
    with pytest.warns((FitFailedWarning, UserWarning)):
        assert search.fit(X, Y).best_index_ == 1
    with pytest.raises(ValueError, match="error_score"):
        search.set_params(error_score=0).fit(X, Y)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_several_metrics_are_those_of_one_search_each(n_outputs, rng):
    X, y = linear_data()
    y = y > 0 if n_outputs == 1 else np.c_[y > 0, X[:, 1] > 0]
    forest, grid = DecorrelatedForestClassifier(20, random_state=0), {"max_depth": [1, 2, 9]}
    names, weights = ["accuracy", "roc_auc"], rng.lognormal(size=200)
    search = OOBSearchCV(forest, grid, names, refit="roc_auc").fit(X, y, weights)
    for name in names:
        alone = OOBSearchCV(forest, grid, name).fit(X, y, weights)
        found = search.cv_results_[f"mean_test_{name}"]
        assert found == pytest.approx(alone.cv_results_["mean_test_score"])
    assert search.multimetric_
    assert search.best_score_ == pytest.approx(alone.best_score_)
    assert search.score(X, y) == alone.score(X, y)


def test_refit_is_as_in_grid_search():
    X, y = linear_data()
    scorer, forest = FoldAggregator(["mae", "r2"]), DecorrelatedForestRegressor(20, random_state=0)
    search = OOBSearchCV(forest, {"max_depth": [1, -1, 9]}, scorer)
    with pytest.raises(ValueError, match="refit must be set to a scorer key"):
        search.fit(X, y)
    with pytest.warns(FitFailedWarning):
        search.set_params(refit=scorer.best("mae")).fit(X, y)
    assert search.best_estimator_.max_depth == 9
    assert scorer.summarize(search)["r2"].pooled == pytest.approx(
        r2_score(y, search.best_estimator_.oob_prediction_)
    )
    search.set_params(refit=False, param_grid={}).fit(X, y)
    assert not hasattr(search, "best_estimator_")
    with pytest.raises(AttributeError, match="kept no model"):
        search.predict(X)


def test_weights_under_a_steps_name_count_in_every_metric(rng):
    (X, y), pipeline = linear_data(), make_pipeline(DecorrelatedForestRegressor(20))
    search = OOBSearchCV(pipeline, {}, ["r2", "explained_variance"], refit="r2")
    search.fit(X, y, decorrelatedforestregressor__sample_weight=rng.lognormal(size=200))
    assert search.best_score_ == pytest.approx(search.best_estimator_[-1].oob_score_)
