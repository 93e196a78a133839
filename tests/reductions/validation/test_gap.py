"""A promised gap, on functions whose distance is known by construction."""

import dataclasses
from fractions import Fraction

import pytest

import sat2stat
from reductions.catalogue import CATALOGUE
from sat2stat import InputError, Reduction

TINY = Fraction(1, 10**30)


def hunted(near, far, notion="frechet"):
    """abs(x) + (1 + c) x has the distance c. Even numbers promise at most 1, odd ones 3."""

    def build(n):
        x, distance = sat2stat.variables(1), (far if n % 2 else near) if n > 3 else 1 + n % 2 * 2
        return abs(x) + (1 + distance) * x

    reduction = Reduction(build, gap=(1, 3), notion=notion)
    return sat2stat.hunt(reduction, [20, 21], lambda n: n % 2 == 1, shrink=range)


@pytest.mark.parametrize("notion", ["frechet", "clarke", "limiting"])
@pytest.mark.parametrize(("near", "far"), [(1, 3), (0, 7)])
def test_a_kept_gap_passes(near, far, notion):
    found = hunted(near, far, notion)
    assert (found.found, found.undecided, found.yes, found.no) == (False, 0, 1, 1)


@pytest.mark.parametrize("notion", ["frechet", "clarke"])
@pytest.mark.parametrize(
    ("near", "far", "smallest", "fault"),
    [(1 + TINY, 3, 4, "too far"), (1, 3 - TINY, 5, "too near")],
)
def test_either_side_is_refuted_exactly_and_shrunk(near, far, smallest, fault, notion):
    found = hunted(near, far, notion)
    assert (found.counterexample, found.minimal, found.verdict) == (smallest, True, found.expected)
    assert found.faults[0].startswith(fault)


def test_our_own_gap_is_proved_and_no_wider():
    wider = dataclasses.replace(CATALOGUE["gap"], gap=(0, "1.001"))
    kept, broken = sat2stat.validate([[1, 2], [-1]], ["gap", wider], reproducers="saved")
    assert (kept.agree, kept.certified, broken.agree, broken.certified) == (True, True, False, True)
    proof = sat2stat.load_certificate(f"{broken.reproducer}/certificate.json")
    assert proof.claim.upper_sq == 1


@pytest.mark.parametrize(
    "options", [{"gap": (1, 1)}, {"gap": (-1, 1)}, {"gap": 1}, {"gap": (0, 1), "eps": 1}]
)
def test_a_promise_without_meaning_is_refused(options):
    with pytest.raises(InputError, match="gap"):
        Reduction(abs, **options)
