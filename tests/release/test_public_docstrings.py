"""`help` explains every public name. `test_docs.py` runs the examples."""

import dataclasses
import inspect
import re

import pytest

import sat2stat
from sat2stat import convex, paper

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (sat2stat, paper, convex)
    for name in module.__all__
}
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]
CLASSES = [name for name, value in PUBLIC.items() if inspect.isclass(value)]


def sections(value):
    """The text under each NumPy-style heading of an object's own docstring."""
    parts = re.split(r"^(\w+)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def entries(section):
    """The names that a section describes, as in `X, y : array_like`."""
    heads = re.findall(r"^(\S[^:\n]*)", section, re.MULTILINE)
    return {name.strip(" *") for head in heads for name in head.split(",")}


def parameters(function):
    return set(inspect.signature(function).parameters) - {"self", "cls"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gives_its_parameters_its_result_and_an_example(name):
    found = sections(PUBLIC[name])
    assert entries(found.get("Parameters", "")) == parameters(PUBLIC[name])
    if inspect.signature(PUBLIC[name]).return_annotation is not None:
        assert found.get("Returns", "").strip()
    assert ">>> " in found.get("Examples", "")


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_gives_its_fields_and_an_example(name):
    kind = PUBLIC[name]
    if issubclass(kind, Exception):
        assert kind.__doc__
        return
    found = sections(kind)
    described = entries(found.get("Parameters", "") + found.get("Attributes", ""))
    if dataclasses.is_dataclass(kind):
        assert {f.name for f in dataclasses.fields(kind) if f.name[0] != "_"} <= described
    if "Parameters" in found:
        assert entries(found["Parameters"]) == parameters(kind)
    assert ">>> " in found.get("Examples", "")


@pytest.mark.parametrize("name", CLASSES)
def test_a_method_is_explained_and_names_its_parameters(name):
    kind = PUBLIC[name]
    for member in vars(kind):
        method = getattr(kind, member, None)
        if member[0] != "_" and (inspect.isfunction(method) or inspect.ismethod(method)):
            words = set(re.findall(r"\w+", inspect.getdoc(method) or ""))
            assert words, member
            assert parameters(method) <= words, member
