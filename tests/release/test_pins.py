"""The internals on which stored files depend. None may ever change."""

import inspect
import json
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from sat2stat.bench.testers import testers_from as chosen_testers
from stationarity.problems import KINDS
from tests.support import DATA

STORED = DATA / "stored"
LOCAL_MODELS = json.loads((STORED / "local_models.json").read_text())


@pytest.mark.parametrize("name", LOCAL_MODELS)
def test_node_numbers_that_certificates_cite(name):
    def spelled(form):
        return {str(symbol): str(value) for symbol, value in form.items()}

    path = STORED / "kinds" / f"{name}.json"
    model = sat2stat.load_problem(path).local_model()
    nodes = {str(symbol): list(map(spelled, node)) for symbol, node in model.nodes.items()}
    assert {"nodes": nodes, "output": spelled(model.output)} == LOCAL_MODELS[name]
    certificates = list(path.parent.glob(f"{name}.*.certificate.json"))
    assert certificates
    assert all(sat2stat.check_certificate(path, certificate) for certificate in certificates)


def test_every_kind_has_pinned_node_numbers():
    paths = (STORED / "kinds" / f"{name}.json" for name in LOCAL_MODELS)
    assert {sat2stat.load_problem(path).kind for path in paths} == set(KINDS)


def test_digests_that_results_files_hold():
    digests = {"search": "a7d21b4574ce", "highs": "b6f7ad35e3a4", "gradient-norm": "d68e0dcb4d89"}
    assert {t.name: t.definition() for t in chosen_testers(list(digests))} == digests


@pytest.mark.parametrize(
    ("kind", "required", "optional"),
    [
        ("abs-linear", "a b Z", "L c point"),
        ("abs-normal", "dialect J Y Z", "L b c cy cz z point"),
        ("graph", "variables nodes output", "point"),
        ("max-min", "A groups", "b point"),
        ("program", "variables nodes output", "constraints point"),
        ("nnt", "Y groups u w", ""),
        ("plt", "Y groups", "point"),
        ("two-layer", "X y u W", "loss"),
    ],
)
def test_constructors_that_are_the_schema_of_problem_files(kind, required, optional):
    parameters = inspect.signature(KINDS[kind]).parameters.values()
    assert [p.name for p in parameters if p.default is p.empty] == required.split()
    assert [p.name for p in parameters if p.default is not p.empty] == optional.split()


def test_long_doubles_are_still_constants_of_an_expression():
    third, x = np.longdouble(1) / 3, sat2stat.variables(2)
    for weights in (third, [third, third], np.full(2, third)):
        assert (x * weights).sum().at([1, 2]).value() == 3 * Fraction(*third.as_integer_ratio())
