import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFE
from sklearn.impute import IterativeImputer
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr

from tests.helpers import CLASSIFIERS, REGRESSORS, data_for, linear_data


def test_grid_search_over_a_pipeline(Estimator):
    pipeline = Pipeline(
        [("scale", StandardScaler()), ("forest", Estimator(n_estimators=10, random_state=0))]
    )
    search = GridSearchCV(pipeline, {"forest__max_samples": [2, None]}, cv=2, n_jobs=2).fit(
        *data_for(Estimator)
    )
    assert search.best_params_ == {"forest__max_samples": None}
    assert Estimator.__name__ in estimator_html_repr(search)


def test_recursive_feature_elimination(Estimator):
    selector = RFE(Estimator(n_estimators=10), n_features_to_select=1).fit(*data_for(Estimator))
    assert selector.support_.tolist() == [True, False, False]


@pytest.mark.parametrize("Classifier", CLASSIFIERS)
def test_calibration(Classifier):
    calibrated = CalibratedClassifierCV(Classifier(n_estimators=20), cv=2).fit(
        *data_for(Classifier)
    )
    assert calibrated.score(*data_for(Classifier, seed=1)) > 0.8


def test_stacking():
    stack = StackingRegressor(
        [(Regressor.__name__, Regressor(n_estimators=20)) for Regressor in REGRESSORS], cv=2
    )
    assert stack.fit(*linear_data()).score(*linear_data(seed=1)) > 0.9


@pytest.mark.parametrize("Regressor", REGRESSORS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterative_imputation(Regressor):
    X, y = linear_data()
    table = np.c_[X, np.where(np.arange(200) < 30, np.nan, y)]
    filled = IterativeImputer(Regressor(n_estimators=20, random_state=0), max_iter=2).fit_transform(
        table
    )
    assert np.corrcoef(filled[:30, 3], y[:30])[0, 1] > 0.9


@pytest.mark.parametrize("Regressor", REGRESSORS)
def test_partial_dependence(Regressor):
    X, y = linear_data(500)
    result = partial_dependence(
        Regressor(max_features=1.0, random_state=0).fit(X, y), X, [0], grid_resolution=5
    )
    assert_allclose(result["average"][0], 2 * result["grid_values"][0], atol=0.35)
