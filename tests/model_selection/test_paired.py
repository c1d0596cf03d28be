import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import RepeatedKFold
from sklearn.svm import LinearSVC

from skforest_ext import OOFTable, compare_oof, cross_validate_oof
from tests.helpers import linear_data


def two_tables(**settings):
    X, y = linear_data(60)
    return {
        name: cross_validate_oof(Ridge(alpha), X, y, **settings)
        for name, alpha in (("a", 1), ("b", 20))
    }


def test_the_two_averages_may_pick_different_winners():
    old, new = (OOFTable([0.0] * 3, errors, [0, 0, 1]) for errors in ([1, 1, 10], [4, 4, 5]))
    result = compare_oof({"old": old, "new": new}, metric="mae")
    assert (result["old"].fold_mean, result["new"].fold_mean) == (5.5, 4.5)
    assert (result["old"].pooled, round(result["new"].pooled, 2)) == (4, 4.33)
    assert result["new"].difference == pytest.approx(1 / 3)
    assert_array_equal(result["new"].fold_differences, [3, -5])
    assert "different winners: 'new' by fold mean, and 'old' pooled" in repr(result)
    assert "leave out the chance in training" in repr(result)
    assert "different winners" not in repr(compare_oof(two_tables()))


def test_the_interval_of_a_mean_is_the_paired_t_interval():
    tables = two_tables()
    errors = [abs(tables[name].y_true - tables[name].y_pred) for name in "ba"]
    expected = stats.ttest_rel(*errors).confidence_interval(0.9)
    assert_allclose(compare_oof(tables, confidence=0.9)["b"].interval, expected)


@pytest.mark.parametrize(("metric", "score"), [("r2", r2_score), ("rmse", root_mean_squared_error)])
def test_with_groups_and_weights_it_is_a_jackknife_over_groups(metric, score, rng):
    tables = two_tables(groups=np.arange(60) % 12, sample_weight=rng.lognormal(size=60))

    def without(group, table):
        kept = table.groups != group
        return score(
            table.y_true[kept], table.y_pred[kept], sample_weight=table.sample_weight[kept]
        )

    differences = [without(group, tables["b"]) - without(group, tables["a"]) for group in range(12)]
    result = compare_oof(tables, metric)
    assert_allclose(
        np.ptp(result["b"].interval), 2 * stats.t.ppf(0.975, 11) * np.std(differences) * 11**0.5
    )
    assert "over the test groups" in result.notes[-1]
    by_function = compare_oof(
        tables, lambda y, p, sample_weight=None: score(y, p, sample_weight=sample_weight)
    )
    assert_allclose(by_function["b"].interval, result["b"].interval)


@pytest.mark.parametrize("cv", [3, RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)])
@pytest.mark.parametrize("metric", ["mae", "neg_median_absolute_error"])
def test_row_order_and_a_file_change_nothing(cv, metric):
    tables = two_tables(cv=cv, ids=[f"row {i}" for i in range(60)])
    texts = {
        name: own.to_frame().sample(frac=1).to_csv(index=False) for name, own in tables.items()
    }
    read = {
        name: OOFTable.from_frame(pd.read_csv(io.StringIO(text))) for name, text in texts.items()
    }
    expected, found = compare_oof(tables, metric), compare_oof(read, metric)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    means = tables["b"].to_frame().groupby("id")["y_pred"].mean()
    assert list(found.predictions()) == ["id", "y_true", "a", "b"]
    pd.testing.assert_series_equal(
        found.predictions().set_index("id")["b"], means, check_names=False
    )


def test_classes_are_compared_and_stacked_by_their_scores():
    X, y = linear_data()
    models = {"odds": LogisticRegression(), "margin": LinearSVC()}
    for target, names in (
        (y > 0, ["odds", "margin"]),
        (np.digitize(y, [-1, 1]), ["odds_0", "odds_1"]),
    ):
        result = compare_oof(
            {name: cross_validate_oof(own, X, target) for name, own in models.items()}
        )
        assert result.metric == "accuracy"
        assert list(result.predictions())[2:4] == names
    assert (
        np.mean(result.predictions()[["odds_0", "odds_1", "odds_2"]].to_numpy().argmax(1) == target)
        > 0.8
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fold": [0, 1, 1]}, r"has the \(id, fold\) keys \('q', 1\), and lacks .* \('q', 0\)"),
        ({"fold": [0, 0, 7]}, r"has the \(id, fold\) keys \('r', 7\)"),
        ({"ids": ["p", "q", "s"]}, "ids are not in the source: 's'"),
        ({"y_true": [1, 2.5, 3]}, r"y_true at the \(id, fold\) keys \('q', 0\)"),
        ({"sample_weight": [1, 1, 2]}, r"sample_weight at the \(id, fold\) keys \('r', 1\)"),
        ({"groups": [5, 6, 6]}, r"groups at the \(id, fold\) keys \('q', 0\)"),
    ],
)
def test_tables_of_other_rows_are_refused(change, message):
    parts = {
        "y_true": [1, 2, 3.0],
        "y_pred": [0.0] * 3,
        "fold": [0, 0, 1],
        "ids": list("pqr"),
        "groups": [5, 5, 6],
    }
    with pytest.raises(ValueError, match=f"'new' does not match.*{message}"):
        compare_oof({"old": OOFTable(**parts), "new": OOFTable(**parts | change)})
