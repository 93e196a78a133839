"""A slice of the random programs, and that their oracles can tell a wrong verdict."""

from tests.fuzz import random_programs as programs
from tests.fuzz.random_programs import Mpec, Quadratic
from tests.sat2stat.referee.forged_programs import RISES

VERDICTS = ("stationary", "not-stationary")


def test_mpecs_agree_with_their_branch_programs():
    seen = {name for seed in range(20) for name in programs.judge_mpec(seed)}
    wanted = {f"mpec {notion} {verdict}" for notion in ("frechet", "sharp") for verdict in VERDICTS}
    assert seen >= wanted | {"mpec forgery", "mpec tangent"}


def test_functions_agree_with_difference_quotients():
    seen = {name for seed in range(20) for name in programs.judge_function(seed)}
    wanted = {f"function {n} {verdict}" for n in ("frechet", "clarke") for verdict in VERDICTS}
    assert seen >= wanted | {"function forgery"}


def test_the_oracles_know_the_traps():
    problem, certificate = RISES
    assert programs.is_refuted(problem | {"point": [0, 0]}, certificate)
    only_zero = Mpec((0,), Quadratic(0, (1,)), (Quadratic(0, (0,), curve=1),), (), ())
    assert only_zero.descends("frechet")
    assert only_zero.is_tangent([-1]) is False
