"""Counted, repeated and oversampled tables get the score that held-out rows would give."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
    oob_curve,
)
from skforest_ext.sampling.chance import Content
from skforest_ext.trees.ranks.ranking import rank_sparse_columns
from tests.helpers import linear_data

pytestmark = pytest.mark.filterwarnings("error:.*pass groups")


def survey(n, seed=0):
    """A few yes/no questions and small numbers, and a class of about a sixth."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.random((n, 3)) < [0.8, 0.3, 0.1], rng.poisson(1.5, n), rng.geometric(0.12, n)]
    return X, rng.random(n) < 1 / (1 + np.exp(1.8 + X[:, 0] - 1.5 * X[:, 2] - 0.4 * X[:, 3]))


def wages(n, seed=0):
    rng = np.random.default_rng(seed)
    X = np.c_[
        rng.integers(8, 19, n), rng.integers(18, 65, n), rng.integers(0, [2, 2, 3, 6], (n, 4))
    ]
    return X, (X[:, 0] * 0.7 + X[:, 2] + rng.normal(0, 4, n)).round(1)


def aggregated(X, y):
    cells, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    return cells[:, :-1], cells[:, -1].astype(y.dtype), counts


@pytest.mark.parametrize("n_columns", [2, 4, 5])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_table_of_counts_is_its_rows_written_out(n_columns, container):
    X, y = survey(3000)
    X = X[:, :n_columns]
    cells, labels, counts = aggregated(X, y)
    counted = DecorrelatedForestClassifier(40, random_state=0).fit(container(cells), labels, counts)
    written = DecorrelatedForestClassifier(40, random_state=0).fit(container(X), y)
    assert_array_equal(counted.predict_proba(X), written.predict_proba(X))
    assert counted.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
    assert counted.oob_score_ == pytest.approx(written.oob_score_, abs=0.015)
    assert sum(map(len, counted.estimators_samples_)) == 40 * (3000 - written.n_copies_)
    loaded = pickle.loads(pickle.dumps(counted))
    assert oob_curve(loaded, container(cells), labels).scores[-1] == counted.oob_score_


def test_counts_of_billions_are_thinned():
    cells, labels, counts = aggregated(survey(3000)[0][:, :3], survey(3000)[1])
    risks = [
        np.average(labels[rows], weights=counts[rows]) for rows in (cells[:, None] == cells).all(2)
    ]
    model = DecorrelatedForestClassifier(30, random_state=0).fit(cells, labels, counts * 10**7)
    assert len(model.estimators_samples_[0]) < 101_000
    assert_allclose(model.predict_proba(cells)[:, 1], risks, atol=0.03)


def test_cells_with_weights_that_are_no_counts_stay_together_with_a_warning(rng):
    cells, labels, counts = aggregated(survey(3000)[0][:, :4], survey(3000)[1])
    weights = counts * rng.uniform(0.9, 1.1, len(counts))
    with pytest.warns(UserWarning, match="looks aggregated") as caught:
        model = DecorrelatedForestClassifier(random_state=0).fit(cells, labels, weights)
    assert len(caught) == 1
    risk = np.average(model.predict_proba(cells)[:, 1], weights=weights)
    assert risk == pytest.approx(np.average(labels, weights=weights), abs=0.03)
    assert model.oob_score_ > 0.75


def test_survey_weights_on_discrete_columns_are_weights(rng):
    X, y = wages(600)[0][:, 2:], rng.normal(size=600)
    for weights in (rng.integers(1, 30, 600), rng.lognormal(size=600)):
        model = DecorrelatedForestRegressor(random_state=0).fit(X, y, weights)
        assert len(model.estimators_samples_[0]) == 600
        assert model.oob_score_ < 0.1


@pytest.mark.parametrize("n_times", [2, 9, 10, 11, 50])
@pytest.mark.parametrize("change", ["none", "one fewer", "one more"])
def test_a_table_many_times_over_scores_as_once(n_times, change):
    (X, y), (X_new, y_new) = wages(501), wages(4000, seed=1)
    rows = np.arange(500).repeat(n_times)
    rows = {"none": rows, "one fewer": rows[1:], "one more": np.r_[rows, 500]}[change]
    model = DecorrelatedForestRegressor(random_state=0).fit(X[rows], y[rows])
    assert model.oob_score_ == pytest.approx(model.score(X_new, y_new), abs=0.08)
    lower, upper = model.predict_interval(X_new).T
    assert np.mean((lower <= y_new) & (y_new <= upper)) == pytest.approx(0.9, abs=0.04)


def test_a_discrete_table_ten_times_over_keeps_its_coincidences():
    X, y = survey(3000)
    model = DecorrelatedForestClassifier(1).fit(X.repeat(10, axis=0), y.repeat(10))
    assert 30_000 - model.n_copies_ == pytest.approx(3000, rel=0.12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("columns", [slice(None), [0, 3, 4]])
def test_an_oversampled_discrete_table(seed, columns):
    (X, y), (X_new, y_new) = survey(2500, seed), survey(9000, 9)
    rows = np.r_[:2500, np.random.default_rng(0).choice(np.flatnonzero(y), 2500 - 2 * y.sum())]
    model = DecorrelatedForestClassifier(oob_score="roc_auc", random_state=0)
    shares = model.fit(X[rows][:, columns], y[rows]).predict_proba(X_new[:, columns])[:, 1]
    assert model.oob_score_ == pytest.approx(roc_auc_score(y_new, shares), abs=0.08)


@pytest.mark.parametrize("with_positions", [False, True])
def test_flights_on_the_same_route_are_no_copies(with_positions, rng):
    positions, popularity = rng.normal(size=(93, 3)), 1 / np.arange(3, 93)
    origin = rng.integers(90, 93, 4000)
    destination = rng.choice(90, 4000, p=popularity / popularity.sum())
    X, y = (
        np.c_[origin, destination],
        np.linalg.norm(positions[origin] / 9 - positions[destination], axis=1),
    )
    X = np.c_[X, positions[origin], positions[destination]] if with_positions else X
    model = DecorrelatedForestRegressor(categorical_features=[0, 1], random_state=0)
    assert model.fit(X[:1500], y[:1500]).n_copies_ == 0
    assert min(model.oob_score_, model.score(X[1500:], y[1500:])) > 0.94


def test_things_seen_many_times_or_copies_cannot_be_told(rng):
    X, y = linear_data(60)
    rows = rng.integers(0, 60, 1500)
    with pytest.warns(UserWarning, match="often and unevenly") as caught:
        model = OOBBaggingRegressor(random_state=0).fit(X[rows], y[rows])
    assert len(caught) == 1
    assert_allclose(model.predict(X), y)
    assert model.oob_score_ > 0.999 > model.fit(X[rows], y[rows], groups=rows).oob_score_


@pytest.mark.parametrize("n_rows", [40, 300, 5000])
def test_ordinary_discrete_data_is_left_almost_alone(n_rows):
    assert DecorrelatedForestClassifier(1).fit(*survey(n_rows)).n_copies_ <= 0.01 * n_rows


def test_row_order_does_not_matter_in_any_form(rng):
    X, y = survey(800)
    for features, labels, weights in (
        aggregated(X, y),
        (X.repeat(3, axis=0), y.repeat(3), np.ones(2400)),
    ):
        order, model = rng.permutation(len(labels)), DecorrelatedForestClassifier(9, random_state=0)
        expected = model.fit(features, labels, weights).predict_proba(X)
        assert_array_equal(
            model.fit(features[order], labels[order], weights[order]).predict_proba(X), expected
        )


def test_sparse_rows_with_the_same_values_in_other_columns_differ():
    X = sparse.csr_array([*itertools.permutations(range(1, 7))])
    hashes = Content(rank_sparse_columns(X.astype(float))).hashes
    assert len(set(hashes)) == 720


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("limits", [(500, 3000), (1, 6)])
def test_whole_survey_weights_beside_a_few_chance_collisions_are_no_counts(seed, limits):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 5, (200, 5)), rng.integers(0, 11, 200)
    model = DecorrelatedForestRegressor(40, random_state=0).fit(X, y, rng.integers(*limits, 200))
    assert len(model.estimators_samples_[0]) <= 210
    assert model.oob_score_ < 0.15


@pytest.mark.parametrize("n_rows", [20, 2000])
def test_weighted_amounts_at_a_few_values_of_x_are_not_aggregated(n_rows, rng):
    X = np.arange(n_rows)[:, None] % 4
    y = np.array([0, 9, -6, 3])[X[:, 0]] + rng.normal(size=n_rows)
    model = DecorrelatedForestRegressor(random_state=0).fit(X, y, rng.uniform(0.5, 1.5, n_rows))
    assert model.oob_score_ > 0.85
