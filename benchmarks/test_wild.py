"""`search` against the best open peer, on functions that we did not design. Times are CPU times."""

import gzip
import json
import math
from fractions import Fraction
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import pytest

from benchmarks import held_out
from benchmarks.cpu_time import cpu_timed, proof_holds, verdict_of
from benchmarks.support import once
from stationarity.problems.problem_file import problem_from_document

FOLDER = Path(__file__).with_name("wild")
LOWERED = json.loads((FOLDER / "descent.json").read_text())
"""For each function: the convex `term` (null for all), a `factor` for it, and a `direction`."""
LIMIT, HELD_OUT_LIMIT = 15, 5
YICES = ("yices-or", "yices", "yices-unit")

both_answers = pytest.mark.parametrize("descends", [False, True], ids=["stationary", "descent"])


def wild(name, descends):
    document = json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    if not descends:
        return problem_from_document(document)
    change, output = LOWERED[name], document["output"]
    convex = [
        node["name"] for node in document["nodes"] if Fraction(output.get(node["name"], 0)) > 0
    ]
    for term in [change["term"]] if change["term"] else convex:
        output[term] = str(Fraction(output[term]) * Fraction(change["factor"]))
    problem = problem_from_document(document)
    assert problem.value(change["direction"]) < 0
    return problem


def peers_for(name):
    """A solver that is known to be far behind the other is left out."""
    if name.startswith(("deep-relu", "exact-recovery")):
        return ("highs",)
    if name.startswith("hinge-encoding"):
        return YICES
    if name.startswith(("fan", "market-split")):
        return ("highs", *YICES)
    return ("highs", "yices-or")


def seconds_of(tester, problem, descends, limit):
    """inf unless the answer is right. A peer may be wrong; we may not."""
    seconds, verdict = cpu_timed(limit, verdict_of, tester, problem)
    expected = "not-stationary" if descends else "stationary"
    assert tester != "search" or verdict in (expected, "unknown", None)
    return seconds if verdict == expected else math.inf


def best_peer(peers, problem, descends, limit):
    """The least time and who took it. Each peer is stopped at the best time so far."""
    best = math.inf, "none"
    for peer in peers:
        if (seconds := seconds_of(peer, problem, descends, min(limit, best[0]))) < best[0]:
            best = seconds, peer
    return best


@cache
def race(name, descends):
    problem = wild(name, descends)
    ours = seconds_of("search", problem, descends, LIMIT)
    return ours, *best_peer(peers_for(name), problem, descends, LIMIT)


@both_answers
@pytest.mark.parametrize("name", LOWERED)
def test_keeps_up_with_the_best_peer(benchmark, report, name, descends):
    ours, theirs, peer = once(benchmark, lambda: race(name, descends))
    report(seconds=ours, peer_seconds=theirs, peer=peer)
    assert ours <= min(LIMIT, 2 * theirs + 0.1)


@both_answers
def test_leads_on_deep_networks(benchmark, report, descends):
    """A peer that does not finish counts as taking the limit."""
    names = [name for name in LOWERED if name.startswith("deep-relu")]
    times = once(benchmark, lambda: [race(name, descends)[:2] for name in names])
    assert all(ours <= LIMIT for ours, _ in times)
    lead = geometric_mean(min(theirs, LIMIT) / ours for ours, theirs in times)
    report(lead=lead)
    assert lead >= 3


@both_answers
@pytest.mark.parametrize("name", LOWERED)
def test_proving_and_checking_cost_little_more(benchmark, report, name, descends):
    ours = race(name, descends)[0]
    assert ours <= LIMIT
    allowed, problem = 5 * ours + 1, wild(name, descends)
    seconds, holds = once(benchmark, lambda: cpu_timed(allowed, proof_holds, problem))
    report(seconds=seconds, allowed=allowed)
    assert holds


@both_answers
@pytest.mark.parametrize(
    ("family", "size"),
    [(family, size) for family, (_, sizes) in held_out.FAMILIES.items() for size in sizes],
)
def test_held_out_family(benchmark, report, family, size, descends):
    """Only a wrong verdict fails: a target for speed would invite tuning."""
    problem = held_out.member(family, size, 0, descends=descends)
    ours = once(benchmark, lambda: seconds_of("search", problem, descends, HELD_OUT_LIMIT))
    theirs, peer = best_peer(("highs", "yices-or"), problem, descends, HELD_OUT_LIMIT)
    report(seconds=ours, peer_seconds=theirs, peer=peer)
