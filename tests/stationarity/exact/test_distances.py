import itertools
import json
import math
import random
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import z3
from scipy.optimize import nnls

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.kernel.deadline import Deadline, OutOfTime
from stationarity.exact.check.certificate_file import certificate_from_document
from tests.support import (
    certified,
    exact,
    models_of,
    random_abs_linear,
    reference_cases,
    reference_problem,
    z3_finds_descent,
)

NOTIONS = ["clarke", "limiting", "frechet"]


def distance(problem, notion, **options):
    result = certified(problem, notion=notion, distance=True, **options)
    claim = result.certificate.claim
    assert claim.upper_sq == result.distance_sq
    assert (claim.lower_sq == result.distance_sq) == result.certified
    assert result.certified or (notion == "limiting" and "no certificate" in " ".join(result.notes))
    if result.distance_sq != math.inf:
        assert sum(g * g for g in result.subgradient) == result.distance_sq
    return result.distance_sq


@pytest.mark.parametrize("engine", ["search", "enumerate"])
@pytest.mark.parametrize("notion", NOTIONS)
def test_reference_distances(notion, engine):
    for case in reference_cases("abs_linear"):
        found = distance(reference_problem(case), notion, engine=engine)
        assert found == exact(case[f"{notion}_sq"]), case["name"]


@pytest.mark.parametrize("notion", NOTIONS)
def test_eps_is_decided_on_both_sides_of_the_distance(notion):
    for case in reference_cases("abs_linear"):
        squared = exact(case[f"{notion}_sq"])
        scale = 10**40
        root = 10**6 * scale if squared == math.inf else math.isqrt(int(squared * scale**2))
        for eps in (0, Fraction(root, scale), Fraction(root + 1, scale)):
            result = sat2stat.test(reference_problem(case), notion=notion, eps=eps)
            assert result.verdict == ("stationary" if squared <= eps**2 else "not-stationary")


def piece_gradients(fields):
    """By brute force with z3: a switch is strictly signed on a piece, or zero all over it."""
    size = len(fields["a"])
    point = [z3.Real(f"x{i}") for i in range(size)]
    for signs in itertools.product((1, -1), repeat=len(fields["b"])):
        solver, magnitudes = z3.Solver(), []
        for sign, direct, nested in zip(signs, fields["Z"], fields["L"], strict=True):
            row = np.array(direct) + sum(w * m for w, m in zip(nested, magnitudes, strict=False))
            magnitudes.append(sign * row)
            if row.any():
                solver.add(sum(int(c) * x for c, x in zip(sign * row, point, strict=True)) > 0)
        if solver.check() == z3.sat:
            yield np.array(fields["a"]) + np.array(fields["b"]) @ np.array(magnitudes)


@pytest.mark.parametrize("seed", range(60))
def test_random_nested_functions(seed):
    fields, rng = random_abs_linear(seed, switches=5), random.Random(seed)
    fields["a"] = [rng.randint(-6, 6) for _ in fields["a"]]
    problem = sat2stat.AbsLinear(**fields)
    clarke, limiting, frechet = found = [distance(problem, notion) for notion in NOTIONS]
    assert clarke <= limiting <= frechet
    assert found == [distance(problem, notion, engine="enumerate") for notion in NOTIONS]
    if frechet < math.inf:
        assert not z3_finds_descent(fields, sat2stat.test(problem, distance=True).subgradient)
    gradients = np.array([*piece_gradients(fields)], float)
    weights, _ = nnls(
        np.vstack([gradients.T, np.ones(len(gradients))]), np.eye(len(gradients.T) + 1)[-1]
    )
    assert float(clarke) == pytest.approx(
        ((weights / weights.sum() @ gradients) ** 2).sum(), abs=1e-8
    )
    assert limiting <= (gradients**2).sum(axis=1).min()


@pytest.mark.parametrize("notion", NOTIONS)
def test_independent_blocks_add_up(notion):
    cases = [c for c in reference_cases("abs_linear") if c[f"{notion}_sq"] not in (0, "inf")][:12]
    x, total, start = sat2stat.variables(sum(len(c["a"]) for c in cases)), 0, 0
    for case in cases:
        own, magnitudes = x[start : start + len(case["a"])], []
        start += len(own)
        for constant, direct, nested in zip(case["c"], case["Z"], case["L"], strict=True):
            earlier = sum(w * m for w, m in zip(nested, magnitudes, strict=False))
            magnitudes.append(abs(direct @ own + earlier + constant))
        total += case["a"] @ own + sum(b * m for b, m in zip(case["b"], magnitudes, strict=True))
    total += abs(x[0] - x[-1]) - abs(2 * x[-1] - 2 * x[0]) / 2  # ties two blocks, and cancels
    problem = total.at([value for case in cases for value in case["point"]])
    assert distance(problem, notion) == sum(exact(case[f"{notion}_sq"]) for case in cases)


@pytest.mark.parametrize("seed", range(6))
def test_distances_of_the_reductions(seed):
    cnf = random_ksat(5, seed, ratio=6)
    sat = bool(models_of(cnf))
    assert distance(sat2stat.reduce(cnf).problem, "frechet") == (math.inf if sat else 0)
    assert distance(sat2stat.reduce(cnf, "gap", scramble=seed).problem, "frechet") == sat
    assert distance(sat2stat.reduce(cnf, "clarke").problem, "clarke") == (not sat)
    assert distance(sat2stat.reduce(cnf, "clarke").problem, "limiting") == (not sat)


@pytest.mark.parametrize("notion", NOTIONS)
def test_bounds_hold_wherever_time_runs_out(notion, monkeypatch):
    x = sat2stat.variables(3)
    f = [9, 7, -8] @ x + 3 * abs(x).sum() - abs(x[0] + abs(x[1] - x[2])) - abs(x[1] + x[2]) / 2
    truth, partial = distance(f.at(), notion), 0
    for budget in range(0, 1500, 23):
        ticks = itertools.count()

        def check(deadline, ticks=ticks, budget=budget):
            if deadline.remaining() < 1000 and next(ticks) > budget:
                raise OutOfTime

        monkeypatch.setattr(Deadline, "check", check)
        result = sat2stat.test(f.at(), notion=notion, distance=True, timeout=900, certificate=True)
        assert result.lower_sq <= truth <= result.upper_sq
        assert result.certificate is None or sat2stat.check_certificate(f.at(), result.certificate)
        if result.certified:
            assert result.certificate.claim.lower_sq == result.certificate.claim.upper_sq == truth
        partial += 0 < result.lower_sq < result.upper_sq
    assert partial


@pytest.mark.parametrize("notion", ["clarke", "limiting"])
def test_an_answer_whose_proof_came_too_late_is_not_called_certified(notion, monkeypatch):
    def expire(_):
        raise OutOfTime

    monkeypatch.setattr("stationarity.exact.distances.Deadline", expire)
    x = sat2stat.variables(1)
    result = sat2stat.test(abs(x).at(), notion=notion, certificate=True)
    assert (result.verdict, result.certified, result.certificate) == ("stationary", False, None)
    assert "before its certificate" in result.notes[0]


def tampered(problem, notion, change):
    certified(problem, notion=notion, distance=True)
    document = json.loads(Path("certificate.json").read_text())
    change(document)
    return sat2stat.check_certificate(problem, certificate_from_document(document))


@pytest.mark.parametrize(
    ("notion", "change"),
    [
        ("clarke", lambda d: d["claim"].update(notion="limiting")),
        ("clarke", lambda d: d["claim"].update(upper_sq="1/2")),
        ("clarke", lambda d: d["claim"].update(lower_sq="2")),
        ("clarke", lambda d: d["upper"].update(points=[{}], weights=["1"])),
        ("clarke", lambda d: d["upper"].update(weights=["0"] * len(d["upper"]["weights"]))),
        ("clarke", lambda d: d["lower"]["parts"][0].update(rate="7")),
        ("clarke", lambda d: d["lower"]["parts"].pop()),
        ("limiting", lambda d: d["claim"].update(notion="frechet")),
        ("limiting", lambda d: d["upper"].update(face={})),
        ("frechet", lambda d: d["claim"].update(notion="clarke")),
    ],
)
def test_tampered_distance_certificates(notion, change):
    x, y = sat2stat.variables(2)
    assert not tampered((2 * x + abs(x) - abs(y)).at(), notion, change)


def test_nnt_answers_frechet_questions_only():
    with pytest.raises(sat2stat.InputError, match="Fréchet questions only"):
        sat2stat.test(sat2stat.Nnt([[1]], [[0]], [1], [0]), notion="clarke")


def test_every_damaged_case_analysis_is_rejected():
    x, y = sat2stat.variables(2)
    problem = (9 * x + 5 * y + abs(x) + abs(y) - abs(x + y) + abs(x + 3 * y) / 2).at()
    certified(problem, notion="clarke", distance=True)
    document = json.loads(Path("certificate.json").read_text())
    (part,) = document["lower"]["parts"]
    entries = part["proof"]
    assert any(isinstance(entry, dict) for entry in entries)
    for position, entry in enumerate(entries):
        changes = [[], [{}], [{"2": "1"}]] + ([] if entry is None else [[None]])
        for change in changes:
            part["proof"] = [*entries[:position], *change, *entries[position + 1 :]]
            assert not sat2stat.check_certificate(problem, certificate_from_document(document))
