"""The four internals on which stored files and old programs depend. None may ever change."""

import importlib
import inspect
import json
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from sat2stat.bench.testers import testers_from as chosen_testers
from stationarity.problems import KINDS
from tests.support import DATA, ENVIRONMENT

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
        ("nnt", "Y groups u w", ""),
        ("plt", "Y groups", "point"),
        ("two-layer", "X y u W", "loss"),
    ],
)
def test_constructors_that_are_the_schema_of_problem_files(kind, required, optional):
    parameters = inspect.signature(KINDS[kind]).parameters.values()
    assert [p.name for p in parameters if p.default is p.empty] == required.split()
    assert [p.name for p in parameters if p.default is not p.empty] == optional.split()


def test_modules_that_scripts_name():
    for name in (STORED / "modules.txt").read_text().split():
        assert importlib.import_module(name)
    from sat2stat.suite import read_manifest

    from solvers import limits

    assert read_manifest(STORED / "suite")
    assert limits.DIGITS


def test_pickles_open_before_anything_is_imported():
    script = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))))"
    command = [sys.executable, "-c", script, STORED / "objects.pickle"]
    assert subprocess.check_output(command, env=ENVIRONMENT).split() == [b"11"]


def test_pickled_objects_still_work():
    stored = pickle.loads((STORED / "objects.pickle").read_bytes())
    for name, problem in stored["problems"].items():
        sat2stat.save_problem(problem, "again.json")
        fresh = sat2stat.load_problem(STORED / "kinds" / f"{name}.json")
        assert sat2stat.load_problem("again.json").fields() == fresh.fields()
        assert sat2stat.test(problem).verdict == sat2stat.test(fresh).verdict
    for name, result in stored["results"].items():
        assert result.to_json()["verdict"] == result.verdict
        assert sat2stat.check_certificate(stored["problems"][name], result.certificate)
    assert stored["formula"] == stored["instance"].formula
    assert sat2stat.validate(stored["formula"], "plt")[0].agree == stored["validation"].agree
    assert sat2stat.test(stored["instance"].problem, eps=stored["instance"].eps).certified
    assert (stored["expression"] + 1).at([-2, 5]).value() == -2
    assert stored["check"]
    assert sat2stat.check_certificate(STORED / "network.npz", stored["network result"].witness)
    assert isinstance(stored["error"], sat2stat.InputError)
    assert all(entry.content(STORED / "suite") for entry in stored["entries"])
    assert stored["scores"].testers == ["search", "echo"]


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_a_pickled_classifier_predicts_the_same():
    classifier, X, scores = pickle.loads((STORED / "classifier.pickle").read_bytes())
    assert np.allclose(classifier.decision_function(X), scores)
    assert classifier.bounds().lower <= classifier.bounds().upper


def test_long_doubles_are_still_constants_of_an_expression():
    third, x = np.longdouble(1) / 3, sat2stat.variables(2)
    for weights in (third, [third, third], np.full(2, third)):
        assert (x * weights).sum().at([1, 2]).value() == 3 * Fraction(*third.as_integer_ratio())
