"""A stored model that was altered, and its checksum with it, is refused or sound."""

import contextlib
import copy
import functools

import numpy as np
import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from skforest_ext import oob_curve, oob_importance
from skforest_ext.model.storage import _checksum
from skforest_ext.trees.packed.codec import expand
from tests.properties.invariants import assert_invariants, is_clear
from tests.stored.make import features, make_cases, make_data

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

MODELS = {name: case for name, case in make_cases().items() if hasattr(case[0], "oob_score")}
INTEGERS = [0, 1, -1, 2, 3, 31, 255, 2**16, 2**31 + 1, -(2**31), 2**41, 2**63 - 2**40]
FLOATS = [0.0, -1.0, 0.5, 1e-320, 1e30, np.inf, np.nan]


@functools.cache
def stored(name):
    (columns, targets, extras), (model, form, target, given) = make_data(), MODELS[name]
    X, y = features(columns, form), targets[target]
    return model.fit(X, y, **{key: extras[key] for key in given}).__getstate__(), X, y


def places_in(part):
    """Every container and key, but of a long list only the first few."""
    for key in part if isinstance(part, dict) else range(min(len(part), 6)):
        yield part, key
        if isinstance(part[key], dict | list):
            yield from places_in(part[key])


def altered_array(draw, array):
    array = np.array(array)
    way, flat = draw(st.sampled_from(["bit", "item", "item", "fill", "form"])), array.reshape(-1)
    if way == "form" or not array.size or array.dtype.kind not in "fiu":
        forms = [array[:-1], np.concatenate([array, array]), array[None], array.T, array[::-1]]
        if array.dtype.kind in "fiu":
            forms += [array.astype(dtype) for dtype in ("u1", "i4", "i8", "f4", ">f8")]
        return forms[draw(st.integers(0, len(forms) - 1))]
    place = draw(st.integers(0, flat.size - 1))
    if way == "bit":
        flat[place : place + 1].view(np.uint8)[draw(st.integers(0, flat.itemsize - 1))] ^= (
            1 << draw(st.integers(0, 7))
        )
    else:
        value = draw(st.sampled_from(FLOATS if array.dtype.kind == "f" else INTEGERS))
        flat[place if way == "item" else slice(None)] = np.array(value).astype(array.dtype)
    return array


def altered(draw, value):
    if draw(st.integers(0, 19)) == 19:
        return draw(st.sampled_from([None, [], {}, "text", 1, 0.5]))
    if isinstance(value, dict) and "widths" in value:  # to reach the numbers behind the bits
        with contextlib.suppress(Exception):
            value = expand(value)
    if isinstance(value, np.ndarray) and value.ndim:
        return altered_array(draw, value)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return draw(st.sampled_from([value - 1, value + 1, 2 * value, *INTEGERS]))
    if isinstance(value, list):
        return draw(st.sampled_from([value[:-1], value + value[-1:], value[::-1]]))
    return draw(st.sampled_from(FLOATS)) if isinstance(value, float) else None


def unless_clearly_refused(call):
    try:
        return call()
    except ValueError as error:
        if not is_clear(error):
            raise
        return None


@given(name=st.sampled_from([*MODELS]), data=st.data())
def test_an_altered_model_is_refused_or_sound(name, data):
    original, X, y = stored(name)
    state = copy.deepcopy(original)
    for _ in range(data.draw(st.integers(1, 2))):
        places = [*places_in(state["_model"]["checked"])]
        part, key = places[data.draw(st.integers(0, 2**30)) % len(places)]
        part[key] = altered(data.draw, part[key])
    state["_model"]["checksum"] = _checksum(state["_model"]["checked"])

    model = type(MODELS[name][0])()
    if unless_clearly_refused(lambda: model.__setstate__(state) or model.predict(X)) is None:
        event("refused")
        return
    assert_invariants(model, X, unless_clearly_refused)
    unless_clearly_refused(lambda: oob_curve(model, X, y))
    unless_clearly_refused(lambda: oob_importance(model, X, y))
    unless_clearly_refused(lambda: model.estimators_[0])
    if hasattr(model, "predict_interval"):
        unless_clearly_refused(lambda: model.predict_interval(X))
    for attribute in ("feature_importances_", "estimators_samples_", "oob_prediction_"):
        hasattr(model, attribute)
