"""`test` answers the question that was meant, and its result is true only for "stationary"."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

import sat2stat
from reductions.catalogue import REDUCTIONS
from tests.support import run

FORMULAS = {True: [[1, 2], [-1]], False: [[1, 2], [-1], [-2]]}


def test_only_a_stationary_result_is_true():
    f = abs(sat2stat.variables(2)).sum()
    results = [sat2stat.test(f.at(point)) for point in ([0, 0], [1, 0])]
    results.append(sat2stat.test(f.at([0, 0]), timeout=1e-9))
    assert [result.verdict for result in results] == ["stationary", "not-stationary", "unknown"]
    assert list(map(bool, results)) == [True, False, False]


def test_only_a_validation_that_agrees_is_true():
    def never_descends(formula):
        return abs(sat2stat.variables(1)).sum()

    rows = sat2stat.validate(FORMULAS[True], ["plt", never_descends])
    assert list(map(bool, rows)) == [True, False]
    assert not rows
    assert not sat2stat.validate(FORMULAS[True], "plt", timeout=1e-9)
    assert sat2stat.validate(FORMULAS[False], ["plt", never_descends])


def test_a_result_without_one_verdict_has_no_truth_value():
    network = sat2stat.TwoLayer(X=[[1]], y=[1], u=[1], W=[[0]])
    for result in (
        sat2stat.hunt("plt", [[[1]]]),
        sat2stat.paper.regularity(network),
        sat2stat.paper.robust_test(network, 0.1),
    ):
        with pytest.raises(TypeError):
            bool(result)


@pytest.mark.parametrize("is_satisfiable", FORMULAS)
@pytest.mark.parametrize("to", REDUCTIONS)
def test_a_reduced_problem_is_asked_its_own_question(to, is_satisfiable):
    instance = sat2stat.reduce(FORMULAS[is_satisfiable], to)
    sat2stat.save_problem(instance.problem, "p.json")
    for problem in (instance.problem, "p.json", sat2stat.load_problem("p.json")):
        result = sat2stat.test(problem)
        assert (result.notion, result.eps) == (instance.notion, instance.eps)
        assert (result.verdict == instance.satisfiable) == is_satisfiable
    told = sat2stat.test("p.json", notion="frechet", eps=0)
    assert (told.notion, told.eps) == ("frechet", 0)


@pytest.mark.parametrize("to", ["clarke", "gap"])
def test_a_suites_file_keeps_its_question_in_every_command(to):
    (entry,) = sat2stat.generate("pigeonhole", "suite", sizes=[1], to=to)
    Path("suite", entry.file).rename("p.json")
    row = json.loads(run("test", "p.json", "--json", "--certificate", "c.json").stdout)
    assert (row["notion"], row["eps"], row["verdict"]) == (entry.notion, entry.eps, entry.answer)
    assert f"comes within {entry.eps} of 0" in sat2stat.show("p.json")
    claim = f"{entry.answer} at eps = {entry.eps}"
    assert claim in sat2stat.check_certificate("p.json", "c.json").reason
    assert claim in sat2stat.write_referee_folder("p.json", "c.json", "folder").reason


def test_a_recorded_question_that_is_none_is_refused():
    problem = sat2stat.AbsLinear(a=[0], b=[1], Z=[[1]])
    problem.provenance = {"notion": "clark"}
    with pytest.raises(sat2stat.InputError, match="provenance: unknown notion"):
        sat2stat.test(problem)
    assert sat2stat.test(problem, notion="clarke")


def test_a_kink_that_decimals_hit_and_doubles_miss_is_refused():
    x, y = sat2stat.variables(2)
    network = sat2stat.TwoLayer(X=[[10, -1]], y=[1], u=[1], W=[[0.1, 1]])
    for problem in (abs(10 * x - y).at([0.1, 1]), abs(x + y - 0.3).at([0.1, 0.2]), network):
        with pytest.raises(sat2stat.InputError, match="on a kink if floats"):
            sat2stat.test(problem)
        assert sat2stat.test(problem, floats="binary").verdict == "not-stationary"
    assert sat2stat.test(abs(10 * x - y).at(["1/10", 1]))
    assert not sat2stat.test(abs(x - y).at([1 + Fraction(1, 10**30), 1]))


@pytest.mark.parametrize(
    ("source", "option"),
    [
        ("hadamard", {"scramble": True}),
        ("hadamard", {"dense": True}),
        ("nesterov", {"three_sat": True}),
        ("graded", {"to": "nnt"}),
        ("graded", {"sizes": [4]}),
    ],
)
def test_generate_refuses_an_option_that_no_source_uses(source, option):
    with pytest.raises(sat2stat.InputError, match=f"{next(iter(option))}: only for"):
        sat2stat.generate(source, "suite", **option)
