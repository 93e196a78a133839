"""Convex blocks by one program, and sums of hinges by clauses."""

import logging
import random
from fractions import Fraction

import numpy as np
import pytest
import z3

import sat2stat
from reductions.sources.formulas import random_ksat
from solvers.backends.highs import ElasticProgram
from solvers.engines.epigraph import descent_near, is_convex
from solvers.engines.ledger import Ledger
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import combination
from solvers.kernel.model import ModelBuilder, arms
from solvers.kernel.rational import Q
from stationarity.exact.distances import frechet
from tests.support import certified, models_of

NOTIONS = ("frechet", "clarke", "limiting")


@pytest.fixture(autouse=True)
def every_lemma_is_checked(monkeypatch):
    """A certificate holds only the lemmas that it needs, but the SAT solver believes them all."""
    prove = Ledger.prove

    def checked(ledger, *cases, **options):
        for rows in cases:
            forms, strict = zip(*map(ledger.inequality, rows), strict=True)
            assert min(rows.values()) > 0
            assert any(strict)
            assert not combination(zip(rows.values(), forms, strict=True))
        return prove(ledger, *cases, **options)

    monkeypatch.setattr(Ledger, "prove", checked)


def z3_verdict(problem):
    model, solver = problem.local_model(), z3.Solver()
    values = {symbol: z3.Real(f"s{symbol}") for symbol in [*range(model.dimension), *model.nodes]}

    def value(form):
        return z3.Sum([z3.RealVal(0), *(z3.RealVal(str(c)) * values[s] for s, c in form.items())])

    for symbol, node in model.nodes.items():
        levels = [value(arm) for arm in arms(node)]
        solver.add(*(values[symbol] >= level for level in levels))
        solver.add(z3.Or([values[symbol] == level for level in levels]))
    solver.add(value(model.output) < 0)
    return "not-stationary" if solver.check() == z3.sat else "stationary"


def random_form(rng, variables, size=3):
    return {f"x{i}": rng.randint(-size, size) for i in range(variables)}


def random_convex(seed, variables=3, count=7, operations=("abs", "relu", "max", "nested"), tilt=12):
    rng, nodes = random.Random(seed), []
    for index in range(count):
        operation = rng.choice(operations)
        forms = [random_form(rng, variables) for _ in range(rng.randint(2, 4))]
        if operation in ("relu", "nested") and index:
            forms[0][f"n{rng.randrange(index)}"] = rng.randint(1, 2)
        entry = {operation: forms[0]} if operation in ("abs", "relu") else {"max": forms}
        nodes.append({"name": f"n{index}", **entry})
    output = {node["name"]: rng.randint(1, 3) for node in nodes}
    return sat2stat.Graph(variables, nodes, output | random_form(rng, variables, tilt))


def fan(seed, variables, count, weight):
    rng = random.Random(seed)
    nodes = [{"name": f"r{i}", "abs": random_form(rng, variables, 30)} for i in range(count)]
    names = [node["name"] for node in nodes]
    output = {"top": weight} | dict.fromkeys(names, -1)
    return sat2stat.Graph(variables, [*nodes, {"name": "top", "max": names}], output)


def hinges(cnf, rest="-1/2", levels=(1,), spelling="relu", floor=(0,)):
    """The sum of relu(level t - max(0, literals)), plus rest t + relu(-t)."""
    t, nodes, output = f"x{cnf.variables}", [], {}
    for index, clause in enumerate(cnf.clauses):
        literals = [{f"x{abs(x) - 1}": 1 if x > 0 else -1} for x in clause]
        gap = {t: levels[index % len(levels)], f"m{index}": -1}
        nodes.append({"name": f"m{index}", "max": [*floor, *literals]})
        nodes.append({"name": f"h{index}", spelling: gap if spelling == "relu" else [0, gap]})
        output[f"h{index}"] = 1
    nodes.append({"name": "back", "relu": {t: -1}})
    return sat2stat.Graph(cnf.variables + 1, nodes, output | {"back": 1, t: rest})


def random_penalties(seed):
    """Weighted hinges of maxima and minima, against a linear or a concave term."""
    rng, nodes, output = random.Random(seed), [], {}
    for index in range(rng.randint(4, 8)):
        forms = [random_form(rng, 2, 1) | {"x2": rng.choice([0, 0, 0, 1])} for _ in range(2)]
        nodes.append({"name": f"m{index}", rng.choice(["max", "max", "min"]): [0, *forms]})
        gap = {"x2": rng.randint(1, 2), f"m{index}": -1}
        nodes.append({"name": f"h{index}", rng.choice(["relu", "relu", "relu", "abs"]): gap})
        output[f"h{index}"] = Fraction(rng.randint(1, 6), 4)
    nodes += [{"name": "back", "relu": {"x2": -1}}, {"name": "size", "abs": "x2"}]
    output |= {"back": rng.choice([1, 9]), rng.choice(["x2", "x2", "size"]): -rng.randint(1, 4)}
    problem = sat2stat.Graph(3, nodes, output)
    return problem.abs_linear() if seed % 4 == 0 else problem


def test_the_relaxation_alone_decides_convex_functions():
    verdicts = []
    for problem in map(random_convex, range(60)):
        verdicts.append(certified(problem, engine="search:relaxation").verdict)
        assert verdicts[-1] == z3_verdict(problem)
    assert 10 < verdicts.count("stationary") < 50


@pytest.mark.parametrize("excess", ["0", "1e-4", "-1e-4", "1e-11", "-1e-11"])
def test_a_dense_zonotope_is_decided_at_its_boundary(excess):
    rng = np.random.default_rng(0)
    rows = rng.integers(-999, 1000, (60, 20))
    vertex = np.sign(rows @ rng.normal(size=20)).astype(int) @ rows
    linear = [int(entry) * (1 + Fraction(excess)) for entry in vertex]
    result = certified(sat2stat.AbsLinear(linear, [1] * 60, rows), engine="search:relaxation")
    assert result.verdict == ("not-stationary" if Fraction(excess) > 0 else "stationary")


def test_wrong_guesses_never_give_a_wrong_verdict(monkeypatch):
    rng, solve = np.random.default_rng(0), ElasticProgram.solve

    def lying(program, target, lower, upper, deadline):
        found = solve(program, target, 3 * lower - 0.1, 3 * upper, deadline)
        return found and (found[0], rng.normal(size=len(target)))

    monkeypatch.setattr(ElasticProgram, "solve", lying)
    monkeypatch.setattr(frechet, "_FEW_VARIABLES", 0)
    for problem in map(random_convex, range(15)):
        assert certified(problem, distance=True).verdict == z3_verdict(problem)


def test_convexity_is_seen_through_a_relu_but_not_through_an_absolute_value():
    builder = ModelBuilder(2)
    top = builder.maximum([{0: Q(1)}, {1: Q(1)}])
    assert is_convex(builder.model(builder.relu(top)))
    assert not is_convex(builder.model(builder.abs(top)))
    assert not is_convex(builder.model(builder.relu({2: Q(-1)})))


def test_descent_is_found_from_any_point_of_its_piece():
    builder, x, y = ModelBuilder(2), {0: Q(1)}, {1: Q(1)}
    valley = builder.abs(builder.abs(x) | {1: Q(-1)})  # zero where y = abs(x)
    model = builder.model(valley | {1: Q(-1, 10**12)})
    assert model(descent_near(model, {0: Q(-1), 1: Q(5)}, NEVER)) < 0
    model = builder.model(valley | {0: Q(-1, 10**12)})
    assert model(descent_near(model, x, NEVER)) < 0
    assert descent_near(builder.model(valley), y, NEVER) is None
    assert descent_near(builder.model({0: Q(1), 2: Q(-1)}), x, NEVER) is None  # nothing is left


@pytest.mark.parametrize("notion", NOTIONS)
def test_convex_distances_by_programs_equal_those_by_wolfes_method(notion, monkeypatch):
    problems = [random_convex(seed, 3, 4) for seed in range(12)]
    expected = [sat2stat.test(problem, distance=True).distance_sq for problem in problems]
    assert len(set(expected)) > 4
    monkeypatch.setattr(frechet, "_FEW_VARIABLES", 0)
    for problem, distance_sq in zip(problems, expected, strict=True):
        assert certified(problem, notion=notion, distance=True).distance_sq == distance_sq
        assert certified(problem, notion=notion, eps=5).verdict == (
            "stationary" if distance_sq <= 25 else "not-stationary"
        )


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("operations", [("abs",), ("abs", "max", "nested")])
def test_large_convex_distances_need_no_search(notion, operations, monkeypatch):
    monkeypatch.setattr(frechet, "relaxed_nearest", None)
    problem = random_convex(1, 30, 40, operations, tilt=60)
    result = certified(problem, notion=notion, distance=True)
    assert result.certified
    assert result.certificate.claim.lower_sq == result.certificate.claim.upper_sq > 0


@pytest.mark.parametrize("notion", NOTIONS)
@pytest.mark.parametrize("other", [1, -1], ids=["convex", "concave"])
def test_a_block_decided_by_programs_joins_one_that_is_not(notion, other, monkeypatch):
    rows = [[1, 2, 0], [2, -1, 0], [1, 1, 0], [2, 2, 0], [0, 0, 1]]
    problem = sat2stat.AbsLinear([9, -7, 3], [1, 1, 1, 1, other], rows)
    expected = sat2stat.test(problem, notion=notion, distance=True).distance_sq
    monkeypatch.setattr(frechet, "_FEW_VARIABLES", 1)
    assert certified(problem, notion=notion, distance=True).distance_sq == expected


@pytest.mark.parametrize("route", ["relaxation", "clauses"])
def test_a_fan_falls_without_branching(route):
    result = certified(fan(0, 6, 20, 20), engine=f"search:{route}")
    (part,) = result.certificate.upper.proof.parts
    assert all(len(lemma.clause) <= 1 for lemma in part.lemmas)


def test_fans_agree_with_z3_on_both_sides():
    verdicts = []
    for seed in range(12):
        problem = fan(seed, 2, 5, Fraction(7 + seed % 3, 2))
        verdicts.append(z3_verdict(problem))
        assert certified(problem, engine="search:clauses").verdict == verdicts[-1]
        assert certified(problem).verdict == verdicts[-1]
    assert len(set(verdicts)) == 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"spelling": "max"},
        {"levels": (1, 2, "3/2")},
        {"floor": ()},
        {"rest": "-3/2"},
        {"rest": "-5/2", "levels": (1, 3, "3/2")},
        {"rest": "-1"},
        {"rest": "-2"},
        {"rest": 0},
    ],
    ids=str,
)
def test_sums_of_hinges_agree_with_z3(options):
    verdicts = []
    for seed in range(4):
        problem = hinges(random_ksat(3, seed, ratio=1 + seed, width=2), **options)
        verdicts.append(certified(problem, engine="search:clauses").verdict)
        assert verdicts[-1] == z3_verdict(problem)
    assert ("not-stationary" in verdicts) == (options.get("rest") != 0)


def test_random_penalties_agree_with_z3():
    verdicts = []
    for problem in map(random_penalties, range(25)):
        verdicts.append(certified(problem, engine="search:clauses").verdict)
        assert verdicts[-1] == z3_verdict(problem)
    assert 3 < verdicts.count("stationary") < 22


@pytest.mark.parametrize("allowed", [0, 1, 2])
def test_light_hinges_count_the_false_clauses(allowed):
    cnf = sat2stat.Cnf([*random_ksat(8, 0, ratio=2).clauses, [9], [-9], [10], [-10]], 10)
    result = certified(hinges(cnf, rest=-allowed - Fraction(1, 2)), engine="search:clauses")
    assert result.verdict == ("not-stationary" if allowed == 2 else "stationary")


def test_hinges_of_a_formula_need_no_lemma_from_an_lp(caplog):
    caplog.set_level(logging.INFO, "solvers")
    answers = []
    for seed in range(6):
        cnf = random_ksat(10, seed, ratio=5)
        answers.append(bool(models_of(cnf)))
        result = certified(hinges(cnf), engine="search:clauses")
        assert (result.verdict == "not-stationary") == answers[-1]
    assert len(set(answers)) == 2
    assert "SAT calls" in caplog.text
    assert "lemmas from LPs" not in caplog.text


def test_narrow_descent_of_a_fan_is_found_without_branching():
    result = certified(fan(0, 10, 20, "17.1"), engine="search:relaxation")
    assert result.verdict == "not-stationary"
