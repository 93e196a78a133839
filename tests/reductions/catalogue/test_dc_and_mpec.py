from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sat2stat
from reductions.catalogue import CATALOGUE
from reductions.chain import reduction_names
from reductions.sources.formulas import random_ksat
from tests.support import formulas, models_of

both = pytest.mark.parametrize("name", ["dc", "mpec"])


@both
@given(formulas(3, 4), st.none() | st.integers(0, 9))
@settings(max_examples=25)
def test_agrees_with_brute_force(name, cnf, scramble):
    (row,) = sat2stat.validate(cnf, name, scramble=scramble)
    assert (row.agree, row.certificate, row.faults) == (True, "valid", ())
    assert (row.verdict == "not-stationary") == bool(models_of(cnf))


@both
def test_a_planted_bug_is_found_and_shrunk(name):
    honest = CATALOGUE[name]

    def build(layout):
        shortened = sat2stat.Cnf(clause[:2] for clause in layout.clauses)
        return honest.build(replace(layout, lists=shortened.lists))

    found = sat2stat.hunt(replace(honest, build=build), [random_ksat(4, s) for s in range(9)])
    assert found.minimal
    assert len(found.counterexample.clauses) <= 3


def test_dc_decodes_a_direction_that_is_no_vertex():
    cnf, rng = sat2stat.Cnf([[1, 2, -3], [-1, 3]], 4), Random(0)
    instance = sat2stat.reduce(cnf, "dc")
    directions = [[rng.choice([-9, -8, 0, 8, 9]) for _ in range(5)] for _ in range(200)]
    descending = [d for d in directions if instance.problem.slope(d) < 0]
    assert {d[-1] > 0 for d in descending} == {True, False}
    assert all(list(instance.decode(d)) in models_of(cnf) for d in descending)


def test_all_leaves_them_out():
    assert not {"dc", "mpec"} & set(reduction_names("all"))
