"""Witnesses cite node numbers, so a function must trace to the graph that it had in a release."""

import runpy
from pathlib import Path

import pytest

import sat2stat

FOLDER = Path(__file__).parents[2] / "data" / "stored" / "traced"
STORED = runpy.run_path(str(FOLDER / "objectives.py"))


@pytest.mark.parametrize("verdict", STORED["POINTS"])
@pytest.mark.parametrize("f", STORED["CONSTRAINTS"], ids=lambda f: f.__name__)
def test_a_stored_witness_checks_against_its_python_function(f, verdict):
    question = {"x": STORED["POINTS"][verdict], "constraints": STORED["CONSTRAINTS"][f]}
    assert sat2stat.check_certificate(f, FOLDER / f"{f.__name__}-{verdict}.npz", **question)


@pytest.mark.parametrize("name", ["rows", "filled"])
def test_a_stored_witness_of_a_batched_graph_checks(name):
    folder = FOLDER.with_name("batched")
    f = runpy.run_path(str(folder / "objectives.py"))[name]
    assert sat2stat.check_certificate(f, folder / f"{name}.npz", x=[1, -2], constraints=[])
