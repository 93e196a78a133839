"""The checker of proofs by cuts accepts honest proofs, and needs each of its guards."""

import pytest

import sat2stat
from stationarity.exact.check import cuts
from stationarity.problems.problem_file import problem_from_document
from tests import guards
from tests.stationarity.exact.check.forged_cuts import FALSE, HONEST, MALFORMED, UNREADABLE
from tests.stationarity.exact.check.test_boxes_guards import reading, verdict


def one_gets_through():
    return any(reading(file) != "rejected" for _, file in UNREADABLE.values()) or any(
        verdict(pair) != "rejected" for pair in (FALSE | MALFORMED).values()
    )


def test_honest_proofs_are_valid():
    assert [name for name, pair in HONEST.items() if verdict(pair) != "accepted"] == []


def test_false_claims_are_false():
    for name, (problem, _) in FALSE.items():
        found = sat2stat.test(problem_from_document(problem), engine="enumerate")
        assert found.verdict == "not-stationary", name


def test_forgeries_are_rejected():
    assert not one_gets_through()


@pytest.mark.parametrize("guard", guards.guards_of(cuts), ids=str)
def test_each_guard_alone_stops_a_forgery(guard):
    with guard.removed():
        assert one_gets_through()
