"""Python builds the very problems that the Lean theorems on the reductions are about."""

import json
import subprocess
from collections import Counter
from fractions import Fraction

import pytest

from reductions.sources.formulas import random_ksat
from reductions.sources.sat import awkward, short_formulas
from sat2stat import Cnf, reduce
from stationarity.problems.problem_file import problem_text
from tests.support import ROOT

FORMULAS = [
    Cnf([], 0),
    Cnf([[]], 0),
    Cnf([[1, 1, 1, 1, 1], [], [1, -1, 2, -2], [3, -2, 1, 4, -5, 6, 2]], 8),
    *short_formulas(),
    *map(awkward, range(150)),
    *(random_ksat(3 + seed, seed, 4.25) for seed in range(10)),
]


@pytest.fixture(scope="module")
def built_by_lean(lean_bin):
    lines = (
        " ".join(map(str, [formula.variables, *(x for c in formula.clauses for x in (*c, 0))]))
        for formula in FORMULAS
    )
    printed = subprocess.check_output(
        ["lake", "env", "lean", "--run", "PrintReductions.lean"],
        cwd=ROOT / "lean",
        input="\n".join(lines),
        text=True,
    )
    return [json.loads(line) for line in printed.splitlines()]


def summed(pairs):
    """A form's nonzero coefficients. In Lean an index may repeat."""
    form = Counter()
    for index, value in pairs:
        form[index] += Fraction(value)
    return {index: value for index, value in form.items() if value}


def rows_of(matrix):
    if isinstance(matrix, list):
        return [summed(enumerate(row)) for row in matrix]
    rows = [[] for _ in range(matrix["shape"][0])]
    for row, column, value in matrix["entries"]:
        rows[row].append((column, value))
    return list(map(summed, rows))


def assert_same(lean, file):
    assert set(file) - {"version", "provenance"} <= set(lean)
    for field, value in lean.items():
        if field in ("kind", "dimension", "groups"):
            assert value == file[field], field
        elif field in ("Y", "A", "Z", "L"):
            zero = [[]] * len(value) if field == "L" else None
            assert list(map(summed, value)) == rows_of(file.get(field, zero)), field
        elif field in ("u", "w"):
            assert list(map(Fraction, value)) == list(map(Fraction, file[field])), field
        else:
            is_form = lean["kind"] == "abs-linear" and field in ("a", "b")
            expected = summed(enumerate(file.get(field, [])))
            assert summed(value if is_form else enumerate(value)) == expected, field


@pytest.mark.parametrize("reduction", ["plt", "max-min", "nnt", "anft"])
def test_python_writes_the_problem_that_lean_builds(reduction, built_by_lean):
    for formula, lean in zip(FORMULAS, built_by_lean, strict=True):
        problem = reduce(formula, reduction).problem
        file = json.loads(problem_text(problem)) | {"dimension": problem.dimension}
        assert_same(lean[reduction], file)
