"""Formulas in arrays behave as lists of clauses do."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pysat.formula import CNF, WCNF, CNFPlus
from pysat.solvers import Solver

import sat2stat
from reductions.sources.cnf import Cnf
from reductions.sources.formulas import random_ksat
from reductions.sources.rewriting import rewrite
from tests.support import formulas, models_of


def test_a_formula_is_a_frozen_dataclass():
    formula = Cnf([[1, -2], [], [2]], 3, ["note"])
    assert dataclasses.astuple(formula) == (((1, -2), (), (2,)), 3, ("note",))
    assert dataclasses.replace(formula, clauses=[[3]]) == Cnf([[3]])
    same = [copy.deepcopy(formula), pickle.loads(pickle.dumps(formula)), Cnf(formula.clauses, 3)]
    others = [Cnf([[1], [-2], [2]], 3), Cnf(formula.clauses), Cnf([[1, 2], [], [2]], 3)]
    assert len({formula, *same, *others}) == 4
    with pytest.raises(dataclasses.FrozenInstanceError):
        formula.clauses = ()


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


@pytest.mark.parametrize("name", ["plt", "nnt", "anft"])
def test_validation_makes_no_tuples_of_clauses(name):
    formula = random_ksat(20, 0, ratio=3)
    assert sat2stat.validate(formula, name)[0].agree
    assert "clauses" not in vars(formula)


def test_assignments_as_people_hold_them():
    instance = sat2stat.reduce([[1, 2], [-1]])
    for assignment in ([2], {-1, 2}, np.array([-1.0, 2.0]), [False, True]):
        assert instance.encode(assignment) == (-1, 1)
    with pytest.raises(sat2stat.InputError, match="consistent"):
        instance.encode([-2, 2])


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
