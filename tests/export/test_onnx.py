"""ONNX Runtime gives the model's own predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import skforest_ext as sfx
from skforest_ext.export import onnx as module
from tests.export.runtime import assert_onnx_predicts_alike
from tests.helpers import kinds_of_model, linear_data, messy_frame


@pytest.mark.parametrize("kind", kinds_of_model())
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**16),
    n_rows=st.sampled_from([3, 40, 300]),
    columns=st.sets(st.sampled_from(["area", "town", "size", "sold", "rooms"]), min_size=2),
    categorical_features=st.sampled_from(["from_dtype", None]),
)
def test_the_graph_predicts_as_the_model(kind, seed, n_rows, columns, categorical_features):
    (X, y), (model, target) = (
        messy_frame(n_rows, seed, min(n_rows // 2, 40)),
        kinds_of_model()[kind],
    )
    model.set_params(categorical_features=categorical_features).fit(X[sorted(columns)], target(y))
    assert_onnx_predicts_alike(model, messy_frame(200, seed + 1, 60)[0][sorted(columns)])


@pytest.mark.parametrize("categorical_features", [None, [1]])
def test_an_array_is_one_input(categorical_features, engine):
    X, y = linear_data()
    X[:, 1], X[::7, 0] = (2 * X[:, 1]).round(), np.nan
    model = sfx.DecorrelatedForestRegressor(5, categorical_features=categorical_features)
    model.set_params(engine="auto" if categorical_features else engine).fit(X, y + X[:, 1] % 2)
    assert [own.name for own in model.to_onnx().graph.input] == ["X"]
    cut = model.set_params(categorical_features=None).fit(X, y)[0].tree_.threshold[0]
    X[:5], X[5] = cut + np.arange(-2, 3)[:, None] * 1e-8, np.nan  # these round to the cut's float32
    assert_onnx_predicts_alike(model, X)
    assert_onnx_predicts_alike(
        model.set_params(categorical_features=categorical_features, engine="auto").fit(
            X[9:], y[9:]
        ),
        X,
    )


def test_awkward_names_and_levels(rng):
    X = pd.DataFrame(
        {
            "label": pd.Categorical(rng.integers(0, 5, 200) * 1.5),
            "constant 0": pd.Categorical(2**60 + rng.integers(0, 3, 200)),
            "é $": rng.choice(["ü", "Ü"], 200),
            "empty": None,
        }
    )
    model = sfx.DecorrelatedForestClassifier(5).fit(X, rng.integers(5, 8, 200))
    assert [own.name for own in model.to_onnx().graph.output] == ["label_", "probabilities"]
    assert_onnx_predicts_alike(model, X)


def test_what_no_graph_can_hold_is_refused(monkeypatch):
    X, y = linear_data()
    with pytest.raises(ValueError, match="members are not trees"):
        sfx.OOBBaggingRegressor(Ridge(), 2).fit(X, y).to_onnx()
    text = np.where(X > 0, "yes", "no")
    with pytest.raises(ValueError, match="column 0 holds text"):
        sfx.DecorrelatedForestRegressor(2, categorical_features=[0, 1, 2]).fit(text, y).to_onnx()
    monkeypatch.setattr(module, "_MOST_BYTES", 1000)
    with pytest.raises(ValueError, match="use fewer trees"):
        sfx.DecorrelatedForestRegressor(2).fit(X, y).to_onnx()
