"""An export gives its real reader the problem's own answer, at any scale, or is refused."""

import itertools
import re
import subprocess
import sysconfig
from fractions import Fraction
from pathlib import Path

import highspy
import numpy as np
import onnxruntime
import pulp
import pytest
import z3

import sat2stat
from reductions.sources.formulas import random_ksat
from sat2stat.exporters import verifiers


def triangle(descends, inner, outer):
    """outer (|x| + |y| - c |x + y|), with two kinks in the unit `inner`; c is 2 or 1."""
    b = [outer / inner, outer, -(1 + descends) * outer / inner]
    return sat2stat.AbsLinear([0, 0], b, [[inner, 0], [0, 1], [inner, inner]])


def scales(base):
    powers = [(-40, 0), (40, 0), (0, -40), (0, 40), (-400, 400)]
    triples = [(d, Fraction(base) ** i, Fraction(base) ** o) for d in (0, 1) for i, o in powers]
    return [(descends, triangle(descends, *units)) for descends, *units in triples]


@pytest.mark.parametrize("name", ["p.lp", "p.mps"])
def test_highs_at_any_scale(name):
    for descends, problem in scales(10):
        sat2stat.export(problem, name)
        highs = highspy.Highs()
        highs.silent()
        assert highs.readModel(name) == highspy.HighsStatus.kOk
        highs.run()
        assert (highs.getObjectiveValue() < -1e-5) == descends


@pytest.mark.skipif(not hasattr(pulp, "PULP_CBC_CMD"), reason="PuLP 4 comes without CBC")
@pytest.mark.parametrize("name", ["p.lp", "p.mps"])
def test_cbc_at_any_scale(name):
    for descends, problem in scales(10):
        sat2stat.export(problem, name)
        cbc = [pulp.PULP_CBC_CMD.pulp_cbc_path, name, "solve", "solu", "solution"]
        subprocess.run(cbc, capture_output=True, check=True)
        least = float(re.search(r"objective value (\S+)", Path("solution").read_text())[1])
        assert (least < -1e-5) == descends


def test_z3_at_any_scale():
    for descends, problem in scales(10):
        solver = z3.Solver()
        solver.from_file(str(*sat2stat.export(problem, "p.smt2")))
        assert (solver.check() == z3.sat) == descends


def test_networks_at_any_scale():
    marabou = Path(sysconfig.get_path("scripts"), "Marabou")
    for descends, problem in scales(2):
        paths = sat2stat.export(problem, "p.onnx")
        side = float(re.search(r"<= X_0 ([\d.]+)", paths[1].read_text())[1])
        network = onnxruntime.InferenceSession(paths[0])
        corners = np.float32(list(itertools.product([-side, 0, side], repeat=2)))
        assert any(network.run(None, {"X": x[None]})[0] <= -1 for x in corners) == descends
        if marabou.exists():
            said = subprocess.check_output([marabou, *paths], text=True, timeout=20)
            assert ("sat" if descends else "unsat") in said.splitlines()


@pytest.mark.parametrize("name", ["p.lp", "p.mps", "p.onnx"])
@pytest.mark.parametrize(
    "fields",
    [
        ([0, 0], [1, -(2**30)], [[1, 0], [0, 1]]),
        ([0, 0], [2**30, 2**30, -1], [[2**30, -1], [1, 0], [0, 1]]),
        ([0, 0], [1, 0, 1], [[1, 0], [0, 1], [2**15, 0]], [[0] * 3, [0] * 3, [0, 2**-15, 0]]),
    ],
)
def test_a_term_that_would_be_lost_is_refused(name, fields):
    problem = sat2stat.AbsLinear(*fields)
    with pytest.raises(sat2stat.InputError, match=r"differ in size|cannot hold|big-M"):
        sat2stat.export(problem, name)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("to", ["plt", "nnt", "anft"])
def test_the_box_of_a_formula_needs_no_search(monkeypatch, to):
    monkeypatch.delattr(verifiers, "_is_enough")
    problem = sat2stat.reduce(random_ksat(30, 0), to).problem
    assert "(<= X_0 1.0)" in sat2stat.export(problem, "p.onnx")[1].read_text()


def test_a_convolution_takes_the_earlier_property_away():
    problem = sat2stat.reduce([[1, 2]], "nnt").problem
    sat2stat.export(problem, "p.onnx")
    assert sat2stat.export(problem, "p.onnx", convolution=True) == list(Path().iterdir())


@pytest.mark.parametrize("to", ["gap", "clarke"])
def test_another_recorded_question_needs_force(to):
    problem = sat2stat.reduce([[1]], to).problem
    with pytest.raises(sat2stat.InputError, match="records the"):
        sat2stat.export(problem, "p.lp")
    with pytest.warns(UserWarning, match="whether there is descent instead"):
        assert sat2stat.export(problem, "p.lp", force=True) == list(Path().iterdir())
