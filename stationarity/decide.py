"""The stationarity test."""

import math
import time

from solvers.deadline import Deadline, OutOfTime
from solvers.engines import Descent, Undecided, load_engine
from solvers.forms import dot, primitive
from solvers.memory import lazy_collection
from solvers.rational import ZERO, fraction
from stationarity.certificate import Certificate, Claim, Slopes, Subgradient
from stationarity.notions import Notion, Verdict
from stationarity.problems import AbsLinear
from stationarity.problems.base import Problem
from stationarity.result import Result, public_number, public_vector


@lazy_collection()
def decide(problem, *, notion="frechet", eps=0, engine="search", timeout=None, certificate=False):
    find_descent = load_engine(engine)
    started, deadline = time.perf_counter(), Deadline(timeout)
    lower_sq, upper_sq, direction, subgradient, lower, upper = ZERO, math.inf, None, None, None, None
    notes, details, exact = [], {}, True
    try:
        model = problem.local_model(deadline)
        outcome = find_descent(model, deadline, prove=certificate)
        if isinstance(outcome, Descent):
            direction = primitive(outcome.direction)
            slope = model(direction)
            assert slope < 0
            lower_sq, lower = slope * slope / dot(direction, direction), Slopes((direction,))
            if isinstance(problem, AbsLinear):
                details["signature"] = list(problem.signature(direction))
        else:
            upper_sq, subgradient, exact = ZERO, {}, outcome.exact
            upper = outcome.proof and Subgradient({}, outcome.proof)
    except OutOfTime:
        notes.append(f"the time limit of {timeout:g} s was reached")
    except Undecided as reason:
        notes.append(str(reason))
    verdict = Verdict.from_bounds(lower_sq, upper_sq, ZERO)
    claim = Claim(Notion.FRECHET, ZERO, verdict, lower_sq, upper_sq)
    proof = Certificate(claim, problem.dimension, lower, upper) if certificate and (lower or upper) else None
    return Result(verdict, Notion.FRECHET, fraction(ZERO), engine, exact, public_number(lower_sq), public_number(upper_sq),
        public_vector(direction, problem.dimension), public_vector(subgradient, problem.dimension), proof,
        time.perf_counter() - started, tuple(notes), details)
