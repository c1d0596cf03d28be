"""Errors by any labelling, which leaves the model under test alone."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

from skforest_ext import DecorrelatedForestRegressor, OOFTable, cross_validate_oof
from tests.helpers import linear_data


def test_labels_are_those_of_the_source_rows():
    X, y = linear_data()
    labels, ids = np.where(y > 1, "high", "low"), [f"row {i}" for i in range(200)]
    table = cross_validate_oof(Ridge(), X, y, ShuffleSplit(3, test_size=0.5, random_state=0), ids)
    errors, is_high = abs(table.y_true - table.y_pred), table.y_true > 1
    expected = [errors[is_high].mean(), errors[~is_high].mean()]
    assert_allclose(table.summarize(by=labels)["mae"].per_fold, expected)

    read = OOFTable.from_frame(table.to_frame())
    assert_allclose(
        read.summarize(by=dict(zip(ids, labels, strict=True)))["mae"].per_fold, expected
    )
    with pytest.raises(ValueError, match="give the labels by id"):
        read.summarize(by=np.resize(labels, len(read)))
    with pytest.raises(ValueError, match=r"expected \(200,\)"):
        table.summarize(by=labels[1:])
    assert (
        OOFTable([1, 2, 3.0], [2, 4, 6], [0, 0, 1]).summarize(by=list("aba"))["mae"].fold_mean == 2
    )


def test_groups_that_may_overlap_do_not_change_the_model():
    (X, y), model, cv = (
        linear_data(),
        DecorrelatedForestRegressor(9, random_state=0),
        TimeSeriesSplit(2),
    )
    grouped = cross_validate_oof(
        model, X, y, cv, groups=np.arange(200) % 5, allow_group_overlap=True
    )
    assert_array_equal(grouped.y_pred, cross_validate_oof(model, X, y, cv).y_pred)


@pytest.mark.parametrize(("cv", "n_groups", "n_folds"), [(None, 20, 5), (None, 3, 3), (4, 20, 4)])
@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
def test_groups_stay_in_one_fold_by_default(model, cv, n_groups, n_folds):
    X, y = linear_data()
    table = cross_validate_oof(model, X, (y > 0) * 1, cv, groups=np.arange(200) % n_groups)
    assert len(set(zip(table.groups, table.fold, strict=True))) == n_groups
    assert len(set(table.fold)) == n_folds


def test_a_table_knows_its_usual_metrics():
    X, y = linear_data()
    assert list(cross_validate_oof(LogisticRegression(), X, y > 0).summarize()) == [
        "accuracy",
        "log_loss",
    ]
    assert list(OOFTable(["a", "b"], ["a", "a"], [0, 1]).summarize()) == ["accuracy"]
    assert list(OOFTable([0, 1], [0, 0], [0, 1]).summarize()) == ["accuracy"]
    assert list(OOFTable([10, 20], [11, 20], [0, 1]).summarize()) == ["mae"]


def test_a_plot_names_the_worst_of_many_groups_and_shows_both_lines():
    shops = [f"shop {i}" for i in range(40)]
    ax = OOFTable(np.zeros(40), np.arange(40.0), [0] * 40).summarize(by=shops).plot()
    assert [text.get_text() for text in ax.texts] == shops[:-6:-1]
    dashes, band = ax.lines
    assert dashes.get_ydata() == band.get_ydata()
    assert dashes.get_zorder() > band.get_zorder()
    assert dashes.get_linewidth() < band.get_linewidth() / 2
    pyplot.close(ax.figure)


def test_a_series_with_gaps_or_in_another_order():
    table, labels = OOFTable([0.0] * 3, [1, 2, 4], [0, 0, 1]), pd.Series(["b", None, "a"])
    expected = {"group": ["(missing)", "a", "b"], "n_rows": [1, 1, 1], "mae": [2, 4, 1]}
    for by in (labels, labels.sort_values().to_dict()):
        assert table.summarize(by=by).fold_frame().to_dict("list") == expected
    with pytest.raises(ValueError, match="in another order"):
        table.summarize(by=labels.sort_values())
