"""Running a model's graph in ONNX Runtime, as docs/explaining.md describes."""

import importlib
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from tests.helpers import all_values


def import_onnxruntime():
    if sys.version_info >= (3, 15):
        return pytest.importorskip("onnxruntime", reason="ONNX Runtime has no build for 3.15 yet")
    return importlib.import_module("onnxruntime")


def as_input(column, kind):
    if kind == "tensor(string)":
        return np.array(["" if pd.isna(value) else str(value) for value in column], object)
    if column.dtype.kind == "M":
        return (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    return pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)


def assert_onnx_predicts_alike(model, X):
    graph = model.to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    session = import_onnxruntime().InferenceSession(graph.SerializeToString())
    inputs = {"X": X}
    if isinstance(X, pd.DataFrame):
        inputs = {own.name: as_input(X[own.name], own.type) for own in session.get_inputs()}
    *labels, values = session.run(None, inputs)
    if not is_classifier(model):
        assert_allclose(values, model.predict(X), rtol=1e-9, atol=1e-9)
        return
    classes = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    by_output = values.reshape(len(X), len(classes), -1)
    shares = [by_output[:, i, :n] for i, n in enumerate(map(len, classes))]
    assert_allclose(np.hstack(shares), all_values(model, X), atol=1e-12)
    assert_array_equal(labels[0], model.predict(X))
