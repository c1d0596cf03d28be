"""Users' code may be annotated with names that only a type checker imports."""

from typing import TYPE_CHECKING

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error

from skforest_ext import DecorrelatedForestRegressor, OOBSearchCV, cross_validate_oof
from tests.helpers import linear_data

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_annotated_metric_gives_the_oob_score(is_weighted):
    def metric(y: ArrayLike, predicted: ArrayLike, sample_weight=None):
        return mean_absolute_error(y, predicted, sample_weight=sample_weight)

    X, y = linear_data()
    weights = np.linspace(1, 2, len(y)) if is_weighted else None
    model = DecorrelatedForestRegressor(40, oob_score=metric, random_state=0).fit(X, y, weights)
    assert model.oob_score_ == pytest.approx(metric(y, model.oob_prediction_, weights))


def test_an_annotated_scorer_gets_the_weights():
    def scorer(model, X: ArrayLike, y, sample_weight=None):
        return -mean_absolute_error(y, model.predict(X), sample_weight=sample_weight)

    X, y = linear_data()
    forest, weights = DecorrelatedForestRegressor(40, random_state=0), np.linspace(1, 2, len(y))
    own, named = (
        OOBSearchCV(forest, {"max_depth": [3]}, scoring=scoring).fit(X, y, sample_weight=weights)
        for scoring in (scorer, "neg_mean_absolute_error")
    )
    assert own.best_score_ == pytest.approx(named.best_score_)


def test_an_annotated_fit_is_cross_validated_by_group():
    class Annotated(Ridge):
        def fit(self, X: ArrayLike, y):
            return super().fit(X, y)

    X, y = linear_data()
    own, plain = (
        cross_validate_oof(model, X, y, groups=np.arange(len(y)) % 9).summarize("mae")["mae"]
        for model in (Annotated(), Ridge())
    )
    assert own.pooled == plain.pooled
