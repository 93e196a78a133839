"""Formulas in arrays behave as lists of clauses do."""

import copy
import dataclasses
import hashlib
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pysat.formula import CNF, WCNF, CNFPlus
from pysat.solvers import Solver

import sat2stat
from reductions.catalogue import REDUCTIONS
from reductions.sources import dimacs
from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat
from reductions.sources.layout import Layout
from reductions.sources.rewriting import rewrite
from reductions.sources.sat import awkward
from solvers.kernel.rational import Q
from stationarity.problems.problem_file import problem_text
from tests.support import formulas, models_of

OPTIONS = [{}, {"three_sat": True}, {"scramble": 3}, {"scramble": 4, "dense": True}]
FORMULAS = [Cnf([]), Cnf([[], [1]]), random_ksat(9, 0), *map(awkward, range(6))]
RELEASED_DIGESTS = {
    "plt": "3df1b8b4b9b9",
    "max-min": "1c6b7fedb536",
    "nnt": "16562042ff51",
    "anft": "e679f6acfaa1",
    "anft-chain": "4e0aca9dbf37",
    "gap": "abcd50abd532",
    "clarke": "7aff169b7538",
    "two-layer": "8468318d3b66",
}


@pytest.mark.parametrize("name", RELEASED_DIGESTS)
def test_problems_are_written_as_the_release_wrote_them(name):
    problems = [sat2stat.reduce(f, name, **chosen).problem for f in FORMULAS for chosen in OPTIONS]
    digest = hashlib.sha256("".join(map(problem_text, problems)).encode()).hexdigest()
    assert digest[:12] == RELEASED_DIGESTS[name]


def test_a_formula_is_a_frozen_dataclass():
    formula = Cnf([[1, -2], [], [2]], 3, ["note"])
    assert dataclasses.astuple(formula) == (((1, -2), (), (2,)), 3, ("note",))
    assert dataclasses.replace(formula, clauses=[[3]]) == Cnf([[3]])
    same = [copy.deepcopy(formula), pickle.loads(pickle.dumps(formula)), Cnf(formula.clauses, 3)]
    others = [Cnf([[1], [-2], [2]], 3), Cnf(formula.clauses), Cnf([[1, 2], [], [2]], 3)]
    assert len({formula, *same, *others}) == 4
    with pytest.raises(dataclasses.FrozenInstanceError):
        formula.clauses = ()


def test_a_formula_that_was_pickled_as_tuples():
    formula = Cnf.__new__(Cnf)
    vars(formula).update(clauses=((1, -2), (2,)), variables=2, warnings=())
    assert {formula} == {Cnf([[1, -2], [2]])}
    assert sat2stat.validate(formula, "plt")[0].assignment == (1, 2)


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ([[2**70]], "variables; the limit"),
        ([[-(2**63)]], "variables; the limit"),
        ([[1, 0]], "0 is not"),
        ([[1.0]], "lists of integers"),
        ([1], "lists of integers"),
    ],
)
def test_bad_literals(clauses, message):
    with pytest.raises(sat2stat.InputError, match=message):
        Cnf(clauses)


@given(formulas(), st.dictionaries(st.integers(1, 9), st.sampled_from([1, -1])))
def test_first_violated(formula, signs):
    true = {variable * sign for variable, sign in signs.items()}
    expected = next((i for i, c in enumerate(formula.clauses) if true.isdisjoint(c)), None)
    for given_as in (true, iter(true), np.array([*true], float), [*true, 2**70]):
        assert formula.first_violated(given_as) == expected


@given(formulas(4, 4, width=6), st.booleans(), st.booleans(), st.booleans())
@settings(max_examples=60)
def test_rewriting_keeps_exactly_the_models(formula, split, pad, tidy):
    rewriting = rewrite(formula, split=split, pad=pad, tidy=tidy)
    clauses, models = rewriting.formula.clauses, models_of(formula)
    assert all(not set(rewriting.extend(m)).isdisjoint(c) for m in models for c in clauses)
    with Solver(name="glucose4", bootstrap_with=clauses) as solver:
        for model in models_of(Cnf([], formula.variables)):
            assert solver.solve(model) == (model in models)


@pytest.mark.parametrize("size", [Q(2**60), Q(2**62, 3), Q(1, 2**61), Q(5**40, 7)])
def test_the_tree_is_exact_on_both_sides_of_int64(size):
    mixing = [{0: size, 1: Q(1)}, {1: -size}, {0: Q(1, 2), 2: size}]
    layout = Layout(3, random_ksat(3, 1, width=2).clauses, mixing)
    tree, plain = (REDUCTIONS[name].build(layout) for name in ("anft", "plt"))
    for point in ([1, 2, 3], [-1, Fraction(1, 3), 5], [7, -2, -1], [0, 1, -1]):
        assert tree.value(point) == plain.value(point)


@pytest.mark.parametrize("token", ["1-2", "-", "--1", "+-1", "1" * 18, "2+"])
def test_a_bad_token_is_found_wherever_a_window_ends(monkeypatch, token):
    monkeypatch.setattr(dimacs, "_WINDOW", 8)
    for shift in range(10):
        for tail in ("", " -1 0" * 20):
            start = " " * shift + "-1 +2 0 " * 8
            assert dimacs.parse_dimacs(f"{start}{tail}".encode()).clauses[:8] == ((-1, 2),) * 8
            with pytest.raises(sat2stat.InputError, match=r"not an integer|too large"):
                dimacs.parse_dimacs(f"{start}{token}{tail}".encode())


@pytest.mark.parametrize("name", ["plt", "nnt", "anft"])
def test_validation_makes_no_tuples_of_clauses(name):
    formula = random_ksat(20, 0, ratio=3)
    assert sat2stat.validate(formula, name)[0].agree
    assert "clauses" not in vars(formula)


def test_formulas_as_people_hold_them():
    clauses = [[1, -2], [2]]
    sat2stat.write_dimacs(clauses, "a.cnf")
    for formula in ("a.cnf", clauses, CNF(from_clauses=clauses)):
        assert sat2stat.reduce(formula).formula == sat2stat.Cnf(clauses)
        assert sat2stat.validate(formula, "plt")[0].assignment == (1, 2)
    bounded = CNFPlus()
    bounded.append([[1, 2], 1], is_atmost=True)
    for formula in (WCNF(), bounded, 3, [1, 2]):
        with pytest.raises(sat2stat.InputError):
            sat2stat.reduce(formula)
