import pickle

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    RandomizedSearchCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skforest_ext import DecorrelatedForestRegressor, FoldAggregator, OOFScorer
from tests.helpers import linear_data

both_scorers = pytest.mark.parametrize("Scorer", [FoldAggregator, OOFScorer])
WITH_ROWS = {"return_estimator": True, "return_indices": True}
quietly = pytest.mark.filterwarnings(
    "ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning"
)


class Echo(RegressorMixin, BaseEstimator):
    """Predicts X itself, plus `shift`; fails if its training rows number `fails_at`."""

    n_predictions = 0

    def __init__(self, shift=0, fails_at=None):
        self.shift, self.fails_at = shift, fails_at

    def fit(self, X, y):
        if len(X) == self.fails_at:
            raise ValueError("this fold fails")
        self.fitted_ = True
        return self

    def predict(self, X):
        Echo.n_predictions += 1
        return np.asarray(X) + self.shift


X3, Y3, FOLDS3 = (
    np.array([[11.0], [19], [40]]),
    np.array([10.0, 20, 30]),
    PredefinedSplit([0, 0, 1]),
)


@both_scorers
def test_fold_mean_and_pooled(Scorer):
    scorer = Scorer()
    summary = scorer.summarize(cross_validate(Echo(), X3, Y3, cv=FOLDS3, scoring=scorer, n_jobs=2))
    mae = summary["mae"]
    assert (mae.fold_mean, mae.pooled, mae.fold_std, mae.worst, mae.worst_fold) == (
        5.5,
        4,
        4.5,
        10,
        1,
    )
    assert (summary.fold_sizes.tolist(), summary.weighted, summary.n_failed) == ([2, 1], False, 0)


def routed_summary(names, model, X, y, cv, weights):
    scorer = FoldAggregator(names)
    with sklearn.config_context(enable_metadata_routing=True):
        if hasattr(model, "set_fit_request"):
            model.set_fit_request(sample_weight=False)
        params = {} if weights is None else {"sample_weight": weights}
        return scorer.summarize(
            cross_validate(model, X, y, cv=cv, scoring=scorer, params=params, error_score="raise")
        )


def random_weights(rng, weighting, folds):
    weights = rng.lognormal(size=len(folds))
    return {
        "none": None,
        "real": weights,
        "zeros": weights * (rng.random(len(folds)) < 0.7) * (folds > 0),
    }[weighting]


WEIGHTINGS = st.sampled_from(["none", "real", "zeros"])


@given(
    seed=st.integers(0, 999),
    n_outputs=st.integers(1, 4),
    weighting=WEIGHTINGS,
    offset=st.sampled_from([0, 1e9]),
)
def test_pooled_regression_metrics_are_scikit_learns_on_the_joined_rows(
    seed, n_outputs, weighting, offset
):
    rng = np.random.default_rng(seed)
    y, folds = (
        offset + rng.normal(size=(60, n_outputs)) * np.arange(1, n_outputs + 1),
        rng.integers(0, 4, 60),
    )
    X, weights = y + rng.normal(size=y.shape), random_weights(rng, weighting, folds)
    oracles = {
        "mae": metrics.mean_absolute_error,
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mape": metrics.mean_absolute_percentage_error,
        "r2": metrics.r2_score,
    }
    summary = routed_summary(list(oracles), Echo(), X, y, PredefinedSplit(folds), weights)
    last = folds == 3
    for name, oracle in oracles.items():
        assert summary[name].pooled == pytest.approx(
            oracle(y, X, sample_weight=weights), rel=1e-6, abs=1e-6 * (name == "r2")
        )
        own = None if weights is None else weights[last]
        assert summary[name].per_fold[3] == pytest.approx(
            oracle(y[last], X[last], sample_weight=own)
        )
    assert summary.weighted == (weights is not None)


@given(seed=st.integers(0, 999), n_classes=st.integers(2, 4), weighting=WEIGHTINGS)
def test_pooled_class_metrics_are_scikit_learns_on_the_joined_rows(seed, n_classes, weighting):
    rng = np.random.default_rng(seed)
    codes, folds = rng.integers(0, n_classes, 80), rng.integers(0, 4, 80)
    codes[folds == 1] = 0  # a fold that lacks classes
    X, y = rng.normal(size=(80, 2)) + codes[:, None], np.array(list("abcd"))[codes]
    cv, weights = PredefinedSplit(folds), random_weights(rng, weighting, folds)
    summary = routed_summary(
        ["accuracy", "log_loss", "brier"], GaussianNB(var_smoothing=0.1), X, y, cv, weights
    )
    shares = cross_val_predict(GaussianNB(var_smoothing=0.1), X, y, cv=cv, method="predict_proba")
    assert summary["accuracy"].pooled == pytest.approx(
        np.average(shares.argmax(axis=1) == codes, weights=weights)
    )
    assert summary["log_loss"].pooled == pytest.approx(
        metrics.log_loss(y, shares, sample_weight=weights)
    )
    assert summary["brier"].pooled == pytest.approx(
        metrics.brier_score_loss(codes, shares, sample_weight=weights)
    )


def test_population_weights_pool_by_sums_of_weights(rng):
    (X, y), groups = linear_data(), np.arange(200) // 10
    weights, scorer = rng.lognormal(15, 2, 20)[groups], FoldAggregator()
    with sklearn.config_context(enable_metadata_routing=True):
        results = cross_validate(
            Echo(),
            X[:, :1],
            y,
            cv=GroupKFold(),
            scoring=scorer,
            params={"sample_weight": weights, "groups": groups},
        )
    mae = scorer.summarize(results)["mae"]
    assert mae.pooled == pytest.approx(np.average(abs(X[:, 0] - y), weights=weights))
    assert mae.pooled != pytest.approx(mae.fold_mean, rel=0.01)


def test_without_routing_the_summary_says_whether_weights_arrived(rng):
    (X, y), weights, scorer = linear_data(), rng.random(200), FoldAggregator()
    results = cross_validate(Ridge(), X, y, scoring=scorer, params={"sample_weight": weights})
    assert "unweighted" in repr(scorer.summarize(results))
    search = GridSearchCV(Ridge(), {"alpha": [1]}, scoring=scorer, refit="neg_mae").fit(
        X, y, sample_weight=weights
    )
    assert scorer.summarize(search).weighted


def test_r2_with_a_fold_of_one_row():
    scorer = FoldAggregator("r2")
    summary = scorer.summarize(cross_validate(Echo(), X3, Y3, cv=FOLDS3, scoring=scorer))
    assert summary["r2"].pooled == pytest.approx(0.49)
    assert np.isnan(summary["r2"].fold_mean)
    assert "fold 1, which has one row" in repr(summary)


def test_more_outputs_than_sums_says_what_to_do(rng):
    y, scorer = rng.normal(size=(20, 3)), FoldAggregator(["rmse", "mse"], max_outputs=2)
    summary = scorer.summarize(cross_validate(Echo(1), y, y, scoring=scorer))
    assert summary["mse"].pooled == summary["rmse"].fold_mean == pytest.approx(1)
    assert np.isnan(summary["rmse"].pooled)
    assert "max_outputs=3" in summary["rmse"].note


@both_scorers
@quietly
@pytest.mark.parametrize("error_score", [0, 1, np.nan, -np.inf])
def test_a_failing_candidate_never_wins(Scorer, error_score):
    scorer, grid = Scorer(), [{"fails_at": [2]}, {"shift": [5]}]
    search = GridSearchCV(
        Echo(), grid, cv=FOLDS3, scoring=scorer, refit=scorer.best("mae"), error_score=error_score
    ).fit(X3, Y3)
    assert search.best_index_ == 1
    assert scorer.compare(search).to_frame()["n_failed"].tolist() == [1, 0]
    assert scorer.compare(search)[0]["mae"].pooled == 1


@both_scorers
@pytest.mark.parametrize("Search", [GridSearchCV, RandomizedSearchCV])
@quietly
def test_the_two_averages_pick_different_winners(Scorer, Search):
    X, y, cv = np.zeros((4, 1)), np.array([0, 0, 1.0, 9]), PredefinedSplit([0, 0, 0, 1])
    scorer = Scorer(["mae", "mse"])
    for average, shift in (("pooled", 2.5), ("fold_mean", 4.7)):
        search = Search(
            Echo(),
            {"shift": [2.5, 4.7]},
            cv=cv,
            scoring=scorer,
            refit=scorer.best("mse", average=average),
            n_jobs=2,
        )
        search = pickle.loads(pickle.dumps(clone(search).fit(X, y)))
        assert search.best_params_ == {"shift": shift}
        assert search.score(X, y) == pytest.approx(-scorer.summarize(search)["mse"].pooled)
        assert f"best('mse', average='{average}')" in repr(search)


@both_scorers
@pytest.mark.parametrize("routing", [False, True])
def test_nested_pipelines_train_scores_and_single_keys(Scorer, routing):
    (X, y), scorer, pipeline = (
        linear_data(),
        Scorer(["mae", "r2"]),
        make_pipeline(StandardScaler(), Ridge()),
    )
    search = GridSearchCV(
        pipeline, {"ridge__alpha": [1, 1e4]}, scoring=scorer, refit=scorer.best("r2")
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        results = cross_validate(search, X, y, scoring=scorer, n_jobs=2, return_train_score=True)
        assert_allclose(
            cross_val_score(pipeline, X, y, scoring=scorer["neg_mae"]), results["test_neg_mae"]
        )
    expected = cross_validate(pipeline, X, y, scoring="r2", return_train_score=True)
    assert_allclose(scorer.summarize(results)["r2"].per_fold, expected["test_score"])
    assert_allclose(
        scorer.summarize(results, split="train")["r2"].per_fold, expected["train_score"]
    )


@pytest.mark.parametrize(
    "scorer", [FoldAggregator(["mae", "r2", "rmse"]), OOFScorer(["mae", "max_error"])]
)
def test_each_fold_is_predicted_once(scorer):
    Echo.n_predictions = 0
    cross_validate(Echo(), X3, Y3, cv=FOLDS3, scoring=scorer)
    assert Echo.n_predictions == 2


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_any_metric_pools_from_the_rows(model):
    X, y = linear_data()
    X, y, cv = X[:, 1:] + 0.3 * X[:, :1], y > 1, KFold(4)
    scorer = OOFScorer(
        {
            "auc": metrics.roc_auc_score,
            "f1": "f1",
            "accuracy": "accuracy",
            "misses": lambda t, p: np.sum(t != p),
        }
    )
    results = cross_validate(model, X, y, cv=cv, scoring=scorer, **WITH_ROWS)
    labels, scores = (
        cross_val_predict(model, X, y, cv=cv, method=method)
        for method in ("predict", "decision_function")
    )
    from_sums, from_rows = scorer.summarize(results), scorer.summarize(results, X, y)
    assert from_rows["auc"].pooled == pytest.approx(metrics.roc_auc_score(y, scores))
    assert from_rows["f1"].pooled == pytest.approx(metrics.f1_score(y, labels))
    assert from_rows["misses"].pooled == np.sum(labels != y)
    assert_allclose(
        from_sums["auc"].per_fold, cross_val_score(model, X, y, cv=cv, scoring="roc_auc")
    )
    assert from_sums["accuracy"].pooled == pytest.approx(from_rows["accuracy"].pooled)
    assert np.isnan(from_sums["auc"].pooled)
    assert "return_indices=True" in repr(from_sums)


@quietly
def test_losses_are_in_natural_units_and_failed_folds_are_skipped():
    scorer = OOFScorer(["neg_median_absolute_error", metrics.max_error])
    summary = scorer.summarize(
        cross_validate(Echo(fails_at=1), X3, Y3, cv=FOLDS3, scoring=scorer, **WITH_ROWS), X3, Y3
    )
    assert (
        summary["median_absolute_error"].pooled,
        summary["max_error"].worst,
        summary.n_failed,
    ) == (10, 10, 1)


def test_reordered_rows_are_caught():
    (X, y), scorer = linear_data(), OOFScorer()
    results = cross_validate(Ridge(), X, y, scoring=scorer, **WITH_ROWS)
    with pytest.raises(ValueError, match="same order"):
        scorer.summarize(results, X[::-1], y[::-1])


def test_misuse_is_explained():
    results = cross_validate(DummyRegressor(), X3, Y3, cv=FOLDS3)
    for attempt, message in (
        (lambda: FoldAggregator("roc_auc"), "Use OOFScorer"),
        (lambda: OOFScorer("nonsense"), "not a metric"),
        (lambda: OOFScorer().summarize(results), "with this scorer as scoring="),
        (lambda: OOFScorer().summarize(results, X3, Y3), "return_estimator=True"),
        (lambda: OOFScorer("roc_auc").best("roc_auc", average="pooled"), "cannot pool"),
        (lambda: FoldAggregator().best("r2"), "not among the metrics"),
    ):
        with pytest.raises(ValueError, match=message):
            attempt()


@quietly
@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_a_metric_that_raises_in_one_fold_costs_no_other_figure(error_score):
    def spread(y_true, y_pred):
        if len(y_true) == 1:
            raise ValueError("one row")
        return np.ptp(y_true)

    X, y, scorer = np.zeros((3, 1)), np.array([1.0, 3, 11]), OOFScorer(["mae", spread])
    results = cross_validate(
        Echo(), X, y, cv=2, scoring=scorer, error_score=error_score, **WITH_ROWS
    )
    for summary in (scorer.summarize(results), scorer.summarize(results, X, y)):
        assert (summary.n_failed, summary["mae"].pooled) == (0, 5)
        assert_allclose(summary["spread"].per_fold, [2, np.nan])
    assert summary["spread"].pooled == 10


def test_a_scorer_that_reads_X_gets_an_error_and_not_row_numbers():
    model = DecorrelatedForestRegressor(5, oob_score=lambda estimator, X, y: np.mean(X))
    with pytest.raises(TypeError, match="reads X"):
        model.fit(*linear_data())


def test_one_key_serves_as_a_weighted_oob_score(rng):
    (X, y), weights = linear_data(), rng.random(200)
    own, theirs = (
        DecorrelatedForestRegressor(9, oob_score=scoring, random_state=0)
        .fit(X, y, weights)
        .oob_score_
        for scoring in (FoldAggregator()["neg_mae"], "neg_mean_absolute_error")
    )
    assert own == pytest.approx(theirs)
