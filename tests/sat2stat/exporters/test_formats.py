"""Each exported format asks the same question as the problem."""

import json
from fractions import Fraction
from pathlib import Path

import highspy
import numpy as np
import onnxruntime
import pytest
import scipy.io
import z3

import sat2stat
from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat
from tests.support import abs_linear_value, random_abs_linear, run


def problems():
    found = [sat2stat.AbsLinear(**random_abs_linear(seed)) for seed in range(10)]
    for seed, name in enumerate(["plt", "max-min", "nnt", "anft", "two-layer"] * 2):
        found.append(sat2stat.reduce(random_ksat(3, seed, ratio=3, width=2), name).problem)
    return [*found, sat2stat.AbsLinear([0], [], []), sat2stat.AbsLinear([1, 0], [], [])]


@pytest.mark.parametrize("suffix", ["smt2", "mps", "lp"])
def test_queries_give_the_same_verdict(suffix):
    answers = []
    for problem in problems():
        (path,) = sat2stat.export(problem, f"query.{suffix}")
        if suffix == "smt2":
            solver = z3.Solver()
            solver.from_file(str(path))
            answers.append(solver.check() == z3.sat)
        else:
            highs = highspy.Highs()
            highs.silent()
            assert highs.readModel(str(path)) != highspy.HighsStatus.kError
            highs.run()
            answers.append(highs.getObjectiveValue() < -1e-5)
        assert answers[-1] == (sat2stat.test(problem).verdict == "not-stationary")
    assert len(set(answers)) == 2


@pytest.mark.parametrize("suffix", ["npz", "mat", "onnx"])
def test_arrays_and_networks_give_the_same_values(suffix):
    rng = np.random.default_rng(0)
    for problem in problems():
        paths = sat2stat.export(problem, f"model.{suffix}")
        for point in rng.integers(-4, 5, (3, problem.dimension)).astype(float):
            if suffix == "onnx":
                value = (
                    onnxruntime.InferenceSession(paths[0])
                    .run(None, {"X": point[None].astype(np.float32)})[0]
                    .item()
                )
            else:
                arrays = (
                    np.load(paths[0])
                    if suffix == "npz"
                    else scipy.io.loadmat(paths[0], spmatrix=False)
                )
                fields = {name: arrays[name].ravel().tolist() for name in "ab"}
                fields |= {name: scipy.sparse.csr_array(arrays[name]).toarray() for name in "ZL"}
                value = abs_linear_value(fields, point)
            assert value == problem.slope(point)


def test_vnnlib_property_is_satisfiable_exactly_with_descent():
    for slope, expected in ((-1, z3.sat), (1, z3.unsat)):
        _, path = sat2stat.export(sat2stat.AbsLinear([0], [slope], [[1]]), "model.onnx")
        solver, x = z3.Solver(), z3.Real("X_0")
        solver.from_file(str(path))
        assert solver.check(z3.Real("Y_0") == slope * z3.Abs(x)) == expected


def test_nnt_as_the_papers_network():
    problem = sat2stat.reduce(Cnf([[1, -2, 3], [2], [-1, -3]]), "nnt", scramble=1).problem
    session = onnxruntime.InferenceSession(*sat2stat.export(problem, "nnt.onnx", convolution=True))
    for point in np.random.default_rng(0).integers(-4, 5, (10, 9)).astype(np.float32):
        assert session.run(None, {"u": point[:6], "w": point[6:]})[0].item() == problem.value(point)


@pytest.mark.parametrize("suffix", ["mps", "lp", "npz", "mat", "onnx"])
def test_inexact_exports_need_force(suffix):
    tie = sat2stat.AbsLinear([1 + Fraction(1, 10**30)], [1], [[1]])
    with pytest.raises(sat2stat.InputError, match="cannot hold"):
        sat2stat.export(tie, f"tie.{suffix}")
    assert not list(Path().iterdir())
    assert sat2stat.export(tie, f"tie.{suffix}", force=True)[0].exists()


def test_export_command():
    Path("p.json").write_text(json.dumps({"kind": "plt", "Y": [["1/3"]], "groups": [[0]]}))
    assert [run("export", "p.json", "-o", o).returncode for o in ("p.smt2", "p.mat", "p.txt")] == [
        0,
        2,
        2,
    ]
