"""Our default engine, with its certificate made and checked, against the fastest of some peers."""

import math
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import sat2stat
from benchmarks.page import shown
from benchmarks.timing import timed_apart
from sat2stat.bench.builtin import run_peer
from solvers.engines import milp
from solvers.engines.farkas import rounded_descent
from solvers.engines.normalise import normalise
from solvers.kernel.deadline import NEVER


class Race(NamedTuple):
    """Each side's seconds, which are inf without the right answer within the limit."""

    ours: float
    theirs: float
    limit: float

    @property
    def is_lost(self):
        return self.ours > self.theirs

    def __str__(self):
        times = f"{shown(self.ours)}/{shown(self.theirs)}"
        return f"**{times}**" if self.is_lost else times


def race(problem, expected, peers, limit):
    """A peer may be wrong; we may not. Each peer is stopped at the best time of those before."""
    ours, verdict = timed_apart(limit, certified_verdict, problem)
    assert verdict in (expected, None), "a wrong verdict"
    theirs = math.inf
    for peer in peers:
        seconds, claim = timed_apart(min(limit, theirs), peer_verdict, peer, problem)
        theirs = seconds if claim == expected else theirs
    return Race(ours if verdict else math.inf, theirs, limit)


def lead(races):
    """The geometric mean of their time over ours. An unfinished run counts as the limit."""
    return geometric_mean(min(r.theirs, r.limit) / min(r.ours, r.limit) for r in races)


def decided(races):
    return tuple(sum(math.isfinite(r[side]) for r in races) for side in (0, 1))


def certified_verdict(problem):
    result = sat2stat.test(problem, certificate=True, timeout=None)
    if not result.certified:
        return None
    assert sat2stat.check_certificate(problem, result.certificate)
    return result.verdict


def peer_verdict(peer, problem):
    """HiGHS has binaries only for concave kinks. Its "stationary" is taken on trust."""
    if peer != "highs":
        return run_peer(peer, problem)
    milp._NONZEROS_IN_PROCESS = math.inf  # so that HiGHS is not charged for starting Python
    model, _ = normalise(problem.local_model(), NEVER)
    value, guess = milp.minimise(model, NEVER)
    if rounded_descent(model, model.variables(), np.array(guess)) is not None:
        return "not-stationary"
    return "stationary" if value >= -milp.NEGATIVE else None
