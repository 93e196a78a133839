"""`generate` makes the suites that it is asked for, with the right answers."""

from pathlib import Path

import numpy as np
import pytest

import sat2stat
from reductions.sources.cnf import Cnf
from reductions.sources.sat import two_variable_formulas
from sat2stat.manifest import read_manifest
from sat2stat.suites.families import FAMILIES, GRADED
from tests.support import ROOT, run


# Even the smallest clique is slow to decide; test_families.py checks it by brute force.
@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "clique"])
def test_answers_by_construction_are_right(name):
    family = FAMILIES[name]
    for seed in range(4):
        made = family.build(family.sizes[0], seed)
        if isinstance(made, Cnf):
            (row,) = sat2stat.validate(made, "plt")
            assert row.agree
            has_solution = row.sat
        elif family.source:
            assert sat2stat.validate(made, source=name)[0].agree
            has_solution = family.source.solve(made).is_yes
        else:
            has_solution = sat2stat.test(made).verdict == "not-stationary"
        assert family.has_solution(seed) in (None, has_solution)


def test_graded_suite_is_rebuilt_byte_for_byte():
    shipped = {entry.name: entry for entry in read_manifest(ROOT / "instances")}
    # Building these means solving them several times. Smaller sizes stand for them.
    slow = {("zonotope", 8), ("zonotope", 12), ("dense-layers", 5), ("dense-layers", 7)}
    left_out = set()
    for recipe in GRADED:
        for name in recipe["sources"]:
            sizes = recipe.get("sizes", FAMILIES[name].sizes)
            left_out |= slow & {(name, size) for size in sizes}
            part = {"sources": [name], "sizes": [n for n in sizes if (name, n) not in slow]}
            built = sat2stat.generate(folder="suite", timeout=0, **recipe | part)
    assert left_out == slow <= {(entry.family, entry.size) for entry in shipped.values()}
    assert all(entry.content(ROOT / "instances") for entry in shipped.values())
    rebuilt = [name for name, entry in shipped.items() if (entry.family, entry.size) not in slow]
    assert [entry.name for entry in built] == rebuilt
    for entry in built:
        content = entry.content("suite")
        assert content == shipped[entry.name].content(ROOT / "instances")
        assert b"provenance" not in content
    assert all(entry.known_by != "not-yet" for entry in shipped.values())
    assert sum(path.stat().st_size for path in (ROOT / "instances/problems").iterdir()) < 2 * 10**6


def test_suite_from_dimacs_files_and_answers_found_later():
    Path("cnf").mkdir()
    sat2stat.write_dimacs(Cnf([[1], [-1]]), "cnf/secret-unsat.cnf")
    early = sat2stat.generate("cnf", "suite", to="plt,clarke", timeout=0)
    assert [(entry.answer, entry.known_by) for entry in early] == [("unknown", "not-yet")] * 2
    later = sat2stat.generate("cnf", "suite", to="plt,clarke")
    assert [entry.answer for entry in later] == ["stationary", "not-stationary"]
    assert {entry.known_by for entry in later} == {"certificate"}
    assert all(b"secret" not in entry.content("suite") for entry in later)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pigeonhol"], "did you mean 'pigeonhole'"),
        (["pigeonhole", "--sizes", 10**5], "the limit is"),
        (["tseitin", "--ratio", 3], "has the option ratio"),
        (["ksat", "--sizes", 2], "need at least"),
    ],
)
def test_bad_requests(arguments, message):
    done = run("generate", *arguments, "-o", "suite")
    assert (done.returncode, message in done.stderr) == (2, True)


def test_two_variable_formulas_through_every_reduction():
    formulas = list(two_variable_formulas())
    assert len(set(formulas)) == 512
    for formula in formulas[::13]:
        assert all(row.agree and row.certified for row in sat2stat.validate(formula, "all"))


def test_sizes_and_seeds_may_be_numpy_integers():
    entries = sat2stat.generate("near-tie", "suite", sizes=np.array([2, 3]), seeds=np.arange(2))
    assert entries == sat2stat.generate("near-tie", "other", sizes=[2, 3]) == read_manifest("suite")
