"""The public API's docstrings are numpydoc, and agree with the code."""

import dataclasses
import inspect

import pytest
from numpydoc.docscrape import NumpyDocString

import skforest_ext

PUBLIC = {name: getattr(skforest_ext, name) for name in skforest_ext.__all__}
CLASSES = {name: own for name, own in PUBLIC.items() if inspect.isclass(own)}


def is_ours(function):
    return str(getattr(function, "__module__", "")).startswith("skforest_ext")


FUNCTIONS = {name: own for name, own in PUBLIC.items() if name not in CLASSES} | {
    f"{owner}.{name}": inspect.unwrap(method)
    for owner, own in CLASSES.items()
    for name, method in inspect.getmembers(own, inspect.isroutine)
    if not name.startswith("_") and is_ours(inspect.unwrap(method))
}


def listed(documented, section):
    entries = NumpyDocString(inspect.getdoc(documented))[section]
    assert all(entry.desc for entry in entries)
    return [name.strip(" *") for entry in entries for name in (entry.name or entry.type).split(",")]


def parameters_of(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_parameters_and_its_result(name):
    function = FUNCTIONS[name]
    assert sorted(listed(function, "Parameters")) == sorted(parameters_of(function))
    returns = inspect.signature(function).return_annotation is not None
    assert bool(listed(function, "Returns")) == returns


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_describes_its_parameters_and_attributes_and_has_an_example(name):
    own = CLASSES[name]
    members = inspect.getmembers(own, lambda member: isinstance(member, property))
    attributes = [name for name, member in members if name[0] != "_" and is_ours(member.fget)]
    if dataclasses.is_dataclass(own):
        attributes += parameters_of(own)
    elif name not in ("CVSummary", "Comparison"):  # users do not build these
        assert listed(own, "Parameters") == parameters_of(own)
    assert set(attributes) <= set(listed(own, "Attributes"))
    assert ">>>" in "".join(NumpyDocString(inspect.getdoc(own))["Examples"])
