"""What users stored with a released version opens whole."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skforest_ext import OOFTable, oob_curve, shap_values
from tests.export.runtime import assert_onnx_predicts_alike
from tests.helpers import all_values
from tests.stored.make import answers_of, features, table_answers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
HERE = Path(__file__).parent
FULL = {path.stem: pickle.loads(path.read_bytes()) for path in sorted(HERE.glob("*-full-*.pkl"))}


def assert_same_answers(found, expected):
    for name, answer in expected.items():
        if np.asarray(answer).dtype.kind == "f":
            assert_allclose(found[name], answer, rtol=1e-12, atol=1e-14, err_msg=name)
        else:
            assert_array_equal(found[name], answer, err_msg=name)


@pytest.mark.parametrize(
    ("file", "case"), [(file, case) for file, stored in FULL.items() for case in stored["cases"]]
)
def test_a_model_answers_as_it_did_and_can_be_fitted_again(file, case):
    columns, targets, extras = FULL[file]["data"]
    pickled, form, target, given, expected = FULL[file]["cases"][case]
    model, X, y = pickle.loads(pickled), features(columns, form), targets[target]
    assert_same_answers(answers_of(model, X, y), expected)
    assert_same_answers(answers_of(pickle.loads(pickle.dumps(model)), X, y), expected)
    if case == "logistic" and not sklearn.__version__.startswith(file.split("sklearn")[1]):
        return  # scikit-learn cannot clone its own LogisticRegression from another release
    again = clone(model).fit(X, y, **{name: extras[name] for name in given})
    assert again.predict(X).shape == y.shape
    if file.startswith("format1"):
        assert getattr(model, "shrinkage_", 0) == getattr(again, "shrinkage_", 0) == 0
    if hasattr(model, "feature_importances_"):
        explained = shap_values(model, X[:5])
        total = explained.values.sum(axis=1) + explained.base_values
        assert_allclose(total.reshape(5, -1), all_values(model, X[:5]), atol=1e-9)
        if form == "frame":
            assert_onnx_predicts_alike(model, X)


@pytest.mark.parametrize("file", FULL)
def test_a_table_answers_as_it_did_pickled_or_as_csv(file):
    pickled, expected = FULL[file]["table"]
    table = pickle.loads(pickled)
    assert_same_answers(table_answers(table), expected)
    assert len(table.manifest()) == 3 * 40
    read = OOFTable.from_frame(pd.read_csv(io.StringIO(FULL[file]["csv"])))
    assert_same_answers(table_answers(read), expected)
    assert read.version == table.version == "v1"


@pytest.mark.parametrize("release", ["1.9", "1.10"])
def test_the_basic_models_of_format_1(release):
    path = HERE / f"format1-basic-sklearn{release}.pkl"
    models, table, log_loss = pickle.loads(path.read_bytes())
    for model, X, y, expected in models:
        spread = model.predict_proba if hasattr(model, "classes_") else model.predict_interval
        found = model.predict(X[:40]), model.estimators_samples_[0], model.oob_counts_
        for ours, theirs in zip([*found, spread(X[:40])], expected, strict=True):
            assert_array_equal(ours, theirs)
        assert oob_curve(model, X, y).scores[-1] == pytest.approx(model.oob_score_)
    assert models[2][0].estimators_[0].get_depth() == 4
    assert table.summarize("log_loss")["log_loss"].pooled == pytest.approx(log_loss)
