"""Weighted sums of sorted entries keep their convexity, their values and their stored proofs."""

import random
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from sat2stat import InputError, variables
from tests.support import DATA, certified

CONVEX = [
    lambda v: np.sort(v)[-3:].sum(),
    lambda v: np.sort(v)[::-1][:3].mean(),
    lambda v: -np.sort(v)[:2].sum(),
    lambda v: -np.sort(-v)[:4].sum(),
    lambda v: np.sort(v) @ np.array([-2, 0, 0, 1, 3, 3, 4, 9]),
    lambda v: np.sort(v.reshape(4, 2), axis=0)[2:].sum(),
    lambda v: np.partition(v, -3)[-3:].sum(),
    lambda v: -np.mean(np.partition(v, 2)[:2]),
    lambda v: np.partition(v.reshape(4, 2), 1, axis=0)[2:].sum(axis=0).max(),
]
OTHERS = [
    np.median,
    lambda v: np.sort(v)[2:-2].sum(),
    lambda v: np.partition(v, 3)[3],
    lambda v: np.partition(v, [1, 5])[2:5].max(),
    lambda v: np.partition(v.reshape(2, 4), 3, axis=None)[:3].min(),
]


@pytest.mark.parametrize("function", CONVEX + OTHERS)
def test_values_and_slopes_are_those_of_numpy(function):
    rng = random.Random(0)
    for _ in range(10):
        point, step = (np.array([rng.randint(-2, 2) for _ in range(8)]) for _ in range(2))
        problem = function(variables(8)).at(point)
        assert problem.value() == pytest.approx(function(point))
        rise = function(point + step / 64) - function(point)
        assert problem.slope(step) == pytest.approx(64 * rise)


@pytest.mark.parametrize("function", CONVEX)
def test_a_convex_sum_has_no_concave_kink(function):
    model = function(variables(8)).at().local_model()
    assert not model.concave_nodes([model.output])


@pytest.mark.parametrize(
    "spelling", ["p[0]", "p[:2].sum()", "p[2:5].sum()", "p[[0, 0, 1]].sum()", "p * 2", "sum(p)"]
)
def test_what_depends_on_the_order_of_a_partition_is_refused(spelling):
    with pytest.raises(InputError, match="unspecified"):
        eval(spelling, {"p": np.partition(variables(6), 3)})


def test_the_abs_normal_form_keeps_the_nodes_of_the_network():
    ordered = np.sort(variables(8))
    problem = (ordered @ np.arange(1, 9)).at().abs_linear()
    assert len(problem.b) == 2 * 19  # Batcher's network has 19 exchanges for 8 entries
    assert problem.value(range(8, 0, -1)) == np.arange(1, 9) @ np.arange(1, 9)


def null_space(weight):
    sizes = abs(np.array([[1, 0], [0, 1], [1, 1], [1, -1]]) @ variables(2))
    return (weight * sizes.sum() - 8 * np.sort(sizes)[-2:].sum()).at()


def test_the_null_space_property_is_decided_at_its_threshold():
    assert certified(null_space(6)).verdict == "stationary"  # 3 of 4, along (1, 1)
    assert certified(null_space(Fraction(599, 100))).verdict == "not-stationary"


def test_a_stored_proof_that_cites_the_sorting_network_holds_for_its_expression_alone():
    proof = DATA / "stored" / "sorted-proof.json"
    assert sat2stat.check_certificate(null_space(7), proof)
    assert "Every step was checked" in sat2stat.explain(null_space(7), proof)
    assert sat2stat.write_referee_folder(null_space(7), proof, "folder")
    assert sat2stat.check_certificate("folder/problem.json", proof)
    assert not sat2stat.check_certificate(null_space(5), proof)
    moved = null_space(7)
    moved.point = (1, 3)
    assert not sat2stat.check_certificate(moved, proof)
