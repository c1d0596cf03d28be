import itertools

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GroupKFold, cross_validate

from skforest_ext import (
    DecorrelatedForestClassifier,
    DecorrelatedForestRegressor,
    OOBBaggingRegressor,
)
from tests.helpers import data_for, linear_data, oob_response, out_of_bag_mask, response


def draws(model, n_rows):
    return np.array([np.bincount(bag, minlength=n_rows) for bag in model.estimators_samples_])


def test_a_plain_bag_leaves_out_a_share_of_one_over_e():
    counts = draws(DecorrelatedForestRegressor(random_state=0).fit(*linear_data(1000)), 1000)
    assert set(counts.sum(axis=1)) == {1000}
    assert_allclose([np.mean(counts == k) for k in range(3)], [0.368, 0.368, 0.184], atol=0.005)


def test_rows_are_drawn_in_proportion_to_weight():
    weights = np.tile([1.0, 1.5, 2.0], 100)
    counts = draws(
        DecorrelatedForestRegressor(300, random_state=0).fit(
            *linear_data(300), sample_weight=weights
        ),
        300,
    )
    assert_allclose(counts.reshape(-1, 3).mean(axis=0), [2 / 3, 1, 4 / 3], rtol=0.02)


def test_whole_weights_equal_copies(Estimator, engine, rng):
    (X, y), weights = data_for(Estimator), rng.integers(0, 4, 200)
    model = Estimator(n_estimators=10, engine=engine, random_state=0)
    expected, score = response(model.fit(X, y, sample_weight=weights), X), model.oob_score_
    model.fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert model.n_copies_ == weights.sum() - np.count_nonzero(weights)
    assert_array_equal(response(model, X), expected)
    assert model.oob_score_ == pytest.approx(score)


@pytest.mark.parametrize(
    "extra", [(), ("sample_weight",), ("groups",), ("sample_weight", "groups")]
)
def test_shuffled_rows_give_the_same_forest(Estimator, engine, extra, rng):
    X, y = data_for(Estimator)
    X, order = X.round(), rng.permutation(200)
    given = {"sample_weight": rng.random(200), "groups": rng.integers(0, 40, 200)}
    renamed = given | {"groups": np.array([f"shop {-group}" for group in given["groups"]])}
    first, second = (Estimator(n_estimators=8, engine=engine, random_state=0) for _ in range(2))
    first.fit(X, y, **{name: given[name] for name in extra})
    second.fit(X[order], y[order], **{name: renamed[name][order] for name in extra})
    assert_array_equal(response(first, X), response(second, X))
    if extra:  # otherwise equal rows are interchangeable
        assert_array_equal(oob_response(first)[order], oob_response(second))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_xor_is_learnt_from_a_few_repeats(container):
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (8, 1))
    model = DecorrelatedForestClassifier(random_state=0).fit(container(X), X[:, 0] ^ X[:, 1])
    assert model.n_copies_ == 0
    assert model.oob_score_ == 1


def test_a_lookup_table_is_learnt_exactly(rng):
    X, y = np.array(list(itertools.product(range(8), repeat=2))), rng.normal(size=64)
    model = OOBBaggingRegressor(random_state=0).fit(X.repeat(12, axis=0), y.repeat(12))
    assert model.n_copies_ == 0
    assert_allclose(model.predict(X), y)


def test_equal_rows_whose_labels_often_disagree_are_coincidences(rng):
    X = rng.normal(size=(150, 4))[rng.integers(0, 150, 600)]
    assert DecorrelatedForestClassifier(1).fit(X, rng.integers(0, 2, 600)).n_copies_ == 0


def test_no_bag_is_empty(Estimator, engine):
    X, y = data_for(Estimator, n=5)
    alone = Estimator(n_estimators=5, engine=engine).fit(X[:1], y[:1])
    assert_allclose(alone.predict(X), y[0])
    for weights in ([1e300, 1e-300, 1, 1, 1], [1e30, 0, 0, 0, 0], [5, 4, 0, 0, 0]):
        model = Estimator(n_estimators=50, max_samples=40, engine=engine).fit(
            X, y, sample_weight=weights
        )
        assert set(map(len, model.estimators_samples_)) == {40}


def test_a_heavy_row_is_out_of_a_fifth_of_the_bags():
    model = DecorrelatedForestRegressor(1000, random_state=0).fit(
        *linear_data(50), sample_weight=[1e9] + [1] * 49
    )
    assert model.oob_counts_[0] == pytest.approx(200, abs=35)


def test_a_group_is_in_or_out_whole_even_its_weightless_rows(rng):
    groups = np.repeat(np.arange(40), 5)
    model = DecorrelatedForestRegressor(20).fit(
        *linear_data(), sample_weight=rng.integers(0, 3, 200), groups=groups
    )
    by_group = draws(model, 200).reshape(20, 40, 5)
    assert (by_group == by_group[..., :1]).all()
    assert_array_equal(model.oob_counts_, out_of_bag_mask(model, 200).sum(axis=0))


def test_groups_are_routed_by_default():
    (X, y), groups = linear_data(), np.repeat(np.arange(40), 5)
    with sklearn.config_context(enable_metadata_routing=True):
        results = cross_validate(
            DecorrelatedForestRegressor(5),
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
        )
    assert np.ptp(results["estimator"][0].oob_counts_.reshape(-1, 5), axis=1).max() == 0


def test_other_members_get_whole_draws_that_follow_the_weights():
    class Recorder(DummyRegressor):
        def fit(self, X, y, sample_weight=None):
            self.draws_ = sample_weight
            return super().fit(X, y, sample_weight)

    X, y = linear_data()[0], np.tile([0.0, 1.0], 100)
    model = OOBBaggingRegressor(Recorder(), random_state=0).fit(
        X, y, sample_weight=0.1 + 0.2 * y, groups=np.arange(200) // 2
    )
    assert all(member.draws_.dtype.kind == "i" for member in model.estimators_)
    assert model.predict(X[:1]) == pytest.approx(0.75, abs=0.02)


def test_a_common_value_of_a_many_valued_target_is_no_sign_of_a_copy(rng):
    X = rng.integers(0, 5, (4000, 4))
    y = np.where(rng.random(4000) < 0.8, 0, rng.lognormal(size=4000))
    assert DecorrelatedForestRegressor(1).fit(X, y).n_copies_ == 0
    X = rng.normal(size=X.shape)
    assert DecorrelatedForestRegressor(1).fit(X.repeat(2, axis=0), y.repeat(2)).n_copies_ == 4000


def test_weightless_rows_alone_give_no_oob_figures():
    model = DecorrelatedForestRegressor(3, bootstrap=False)
    model.fit(*linear_data(), sample_weight=[0] + [1] * 199)
    assert not hasattr(model, "oob_score_")


def test_a_group_is_drawn_by_the_mean_weight_of_its_rows():
    groups = np.repeat(np.arange(100), np.tile([1, 3], 50))
    model = DecorrelatedForestRegressor(300, max_samples=0.5, random_state=0)
    counts = draws(
        model.fit(*linear_data(), sample_weight=np.tile([1, 0.5, 1, 1.5], 50), groups=groups), 200
    )
    assert_allclose(counts.reshape(-1, 4).mean(axis=0), 0.5, rtol=0.05)


def test_balanced_classes_are_drawn_equally_often_whatever_their_weights():
    X, y = linear_data()[0], np.arange(200) < 80
    model = DecorrelatedForestClassifier(class_weight="balanced", random_state=0)
    counts = draws(model.fit(X, y, sample_weight=1 + 2 * y), 200)
    assert counts[:, y].sum() / counts.sum() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "settings", [{}, {"max_samples": 0.5}, {"max_samples": 0.5, "bootstrap": False}]
)
def test_each_class_has_its_share_of_every_bag(settings):
    X, y = linear_data()[0], np.repeat([0, 1, 2], [140, 40, 20])
    model = DecorrelatedForestClassifier(300, random_state=0, **settings).fit(X, y)
    counts, share = draws(model, 200), settings.get("max_samples", 1)
    assert_array_equal(counts @ np.eye(3)[y], np.tile(share * np.array([140, 40, 20]), (300, 1)))
    assert_allclose(counts.mean(axis=0), share, rtol=0.3)
    assert np.mean(counts == 0) == pytest.approx(
        np.exp(-share) if model.bootstrap else 0.5, abs=0.01
    )


@pytest.mark.parametrize("groups", [None, np.arange(200) // 2])
def test_rows_of_tiny_classes_are_out_of_some_bags(groups):
    X, y = linear_data()[0], np.r_[0, 1, 2, 2, 3, 3, 3, np.full(193, 4)]
    model = DecorrelatedForestClassifier(400, random_state=0).fit(X, y, groups=groups)
    assert 0.15 * 400 < model.oob_counts_.min() <= model.oob_counts_.max() < 0.5 * 400
    assert groups is None or not np.ptp(draws(model, 200).reshape(400, 100, 2), axis=2).any()


def test_noise_in_few_rows_has_an_auc_of_one_half(rng):
    model, y = DecorrelatedForestClassifier(oob_score="roc_auc"), np.arange(30) % 2
    scores = [
        model.set_params(random_state=seed).fit(rng.normal(size=(30, 1000)), y).oob_score_
        for seed in range(150)
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.025)
