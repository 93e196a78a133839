"""A slice of `tests.fuzz.edited_witnesses`, and proof that its judges can tell."""

import math
import zipfile

import numpy as np
import pytest
from gmpy2 import mpq

import sat2stat
from tests.fuzz import edited_witnesses as edits
from tests.fuzz import random_graphs
from tests.fuzz.known_slopes import Plane, exact

ROUNDS = 20


@pytest.mark.parametrize("kind", edits.KINDS)
def test_no_edit_crashes_hangs_or_proves_a_falsehood(kind):
    outcomes = {edits.trial(kind, seed) for seed in range(ROUNDS)}
    assert {"accepted and true"} < outcomes <= {"accepted and true", "refused", "invalid"}


@pytest.mark.parametrize(
    ("name", "tilt", "x", "delta", "rows", "square"),
    [
        ("abs", (0, 0), (3, 4), 5, [], 0),  # the corner is just within reach
        ("abs", (0, 0), (3, 4), 4, [], 1),  # on v = 0
        ("abs", (0, 0), (3, 4), 3, [], 4),  # on u = 0
        ("abs", (0, 0), (3, 4), 2, [], 5),
        ("abs", (4, 0), (0, 0), 1, [], 9),
        ("abs", (4, 0), (0, 0), 1, [((-1, 0), 0)], 0),
        ("abs", (4, 0), (-2, 0), 1, [((-1, 0), 0)], math.inf),
        ("saddle", (0, 0), (0, 0), 1, [], mpq(1, 16)),
    ],
)
def test_known_slopes(name, tilt, x, delta, rows, square):
    rows = [(exact(a), mpq(b)) for a, b in rows]
    assert Plane(name, (0, 0), tilt).least_slope_sq(exact(x), delta, rows) == square


@pytest.mark.parametrize(
    ("name", "seed"),
    [("range of a slope", 31), ("slack", 93), ("sum of the weights", 79), ("majorising", 59)],
)
def test_a_broken_rule_is_caught(name, seed):
    assert edits.trial("forged_proof", seed) != "FALSE"
    with random_graphs.mutated(name):
        assert edits.trial("forged_proof", seed) == "FALSE"


@pytest.mark.parametrize("shape", [(0, 10**30), (True,)])
def test_an_array_with_an_impossible_shape(shape):
    with zipfile.ZipFile("f.npz", "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        member.write(bytes(8))
    with pytest.raises(sat2stat.InputError, match="damaged"):
        sat2stat.load_function("f.npz")
