"""Abs-normal forms: their dialects, rounded constants and the linear independence of kinks."""

import random

import numpy as np
import pytest

import sat2stat
from solvers.engines.search import clauses
from tests.support import certified, random_abs_linear, z3_finds_descent


def test_dialects_swap_their_letters():
    shared = {"J": [[1, 0]], "Y": [[2, 3]], "Z": [1, 0, 0, 1], "L": [[0, 0], [1, 0]]}
    cppad = sat2stat.AbsNormal("cppad", **shared, b=[0], c=[0, -1], point=[1, 0])
    adolc = sat2stat.AbsNormal("ADOL-C", **shared, cy=[0], cz=[0, -1])
    for problem, value in ((cppad, -2 + 2 * 2 + 3 * 6), (adolc, 2 * -2 + 3 * 5 + 2)):
        sat2stat.save_problem(problem, "p.json")
        assert sat2stat.load_problem("p.json").value([-2, 5]) == value
    with pytest.raises(sat2stat.InputError, match="not part of the adolc dialect"):
        sat2stat.AbsNormal("adolc", **shared, c=[0, 0])


def test_rounded_constants_do_not_hide_a_kink_silently():
    form = {
        "Y": [0],
        "J": [0, 1],
        "Z": [[0], [1]],
        "L": [[0, 0], [0.1, 0]],
        "cz": [0.3, -0.1 * 0.3],
    }
    for ask in (sat2stat.test, sat2stat.subdifferential):
        with pytest.raises(sat2stat.InputError, match="switch 1 is within rounding"):
            ask(sat2stat.AbsNormal("adolc", **form))
    sat2stat.save_problem(sat2stat.AbsNormal("adolc", **form, z=[0.3, 1e-18]), "beside.json")
    assert sat2stat.test("beside.json").verdict == "not-stationary"
    assert sat2stat.test(sat2stat.AbsNormal("adolc", **form, z=[0.3, 0])).verdict == "stationary"


def test_likq_is_reported_and_decided_without_a_search(monkeypatch):
    holding = []
    for seed in range(150):
        fields = random_abs_linear(seed, variables=5, switches=4)
        fields["a"] = (random.Random(seed).randint(-1, 1) * np.array(fields["Z"][0])).tolist()
        independent = np.linalg.matrix_rank(np.array(fields["Z"])) == len(fields["b"])
        with monkeypatch.context() as patch:
            if independent:
                patch.setattr(clauses, "peel", None)
            result = certified(sat2stat.AbsLinear(**fields))
        assert result.details["likq"] == independent
        assert (result.verdict == "not-stationary") == z3_finds_descent(fields)
        holding += [result.verdict] if independent else []
    assert 10 < holding.count("stationary") < len(holding) - 10
