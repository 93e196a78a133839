"""The stationarity test: from a problem and a question to a result and its certificate."""

import math
import time

from solvers.deadline import Deadline, OutOfTime
from solvers.engines import Undecided, load_engine
from solvers.errors import InputError, located
from solvers.memory import lazy_collection
from solvers.model import abs_normal
from solvers.qualification import satisfies_likq
from solvers.rational import Q, fraction, rational, spell
from stationarity.certificate import Certificate, Claim
from stationarity.distances.inquiry import Bounds, Inquiry
from stationarity.distances.whole import bound_distance
from stationarity.notions import Notion, Verdict
from stationarity.paper.kinks import neurons
from stationarity.paper.regularity import regularity_of
from stationarity.problems import AbsLinear, Graph, Problem, TwoLayer
from stationarity.result import Result, public_number, public_vector


def tolerance(eps: object) -> Q:
    with located("eps"):
        if (value := rational(eps)) < 0:
            raise InputError("must not be negative")
    return value


@lazy_collection()
def decide(
    problem: Problem,
    *,
    notion: str = "frechet",
    eps: object = 0,
    distance: bool = False,
    engine: str = "search",
    timeout: float | None = None,
    certificate: bool = False,
) -> Result:
    wanted, threshold = Notion.named(notion), tolerance(eps)
    if wanted not in problem.notions:
        raise InputError(
            f"{problem.kind} is not piecewise linear, so it answers Fréchet questions only"
        )
    find_descent = load_engine(engine)
    started = time.perf_counter()
    inquiry = Inquiry(find_descent, Deadline(timeout), certificate, None if distance else threshold)
    bounds = Bounds(details=dict.fromkeys(("sq", "liad")) if isinstance(problem, TwoLayer) else {})
    notes = list(problem.warnings)
    try:
        _bound(problem, wanted, inquiry, bounds)
    except OutOfTime:
        notes.append(f"the time limit of {timeout:g} s was reached")
    except Undecided as reason:
        notes.append(str(reason))
    if not inquiry.exact:
        notes.append("uncertified: this rests on a floating-point claim that there is no descent")
    if isinstance(problem, AbsLinear) and bounds.direction is not None:
        bounds.details["signature"] = list(problem.signature(bounds.direction))
    verdict = Verdict.from_bounds(bounds.lower_sq, bounds.upper_sq, threshold)
    if bounds.is_positive and not threshold:
        verdict = Verdict.NOT_STATIONARY
    provable = inquiry.exact and inquiry.settles(bounds.certified_lower_sq, bounds.upper_sq)
    is_answered = bounds.lower_sq == bounds.upper_sq if distance else verdict != Verdict.UNKNOWN
    if inquiry.exact and is_answered and not provable:
        notes.append(
            "the lower bound is exact, but above the Clarke distance it has no certificate"
        )
    lacks_upper = certificate and bounds.upper is None
    if provable and lacks_upper and not inquiry.settles(bounds.certified_lower_sq, math.inf):
        provable = False
        notes.append("the upper bound is exact, but time ran out before its certificate was made")
    return Result(
        verdict=verdict,
        certified=provable,
        notion=wanted,
        eps=fraction(threshold),
        engine=engine,
        exact=inquiry.exact,
        lower_sq=public_number(bounds.lower_sq),
        upper_sq=public_number(bounds.upper_sq),
        direction=public_vector(bounds.direction, problem.dimension),
        subgradient=public_vector(bounds.subgradient, problem.dimension),
        pieces=tuple(
            (fraction(weight), public_vector(point, problem.dimension) or ())
            for weight, point in bounds.pieces
        ),
        certificate=_certificate(problem, wanted, threshold, bounds) if certificate else None,
        seconds=time.perf_counter() - started,
        notes=tuple(notes),
        details=bounds.details,
    )


def _bound(problem: Problem, notion: Notion, inquiry: Inquiry, bounds: Bounds) -> None:
    model = problem.local_model(inquiry.deadline)
    if isinstance(problem, AbsLinear | Graph):
        switches = sum(max(1, len(node) - 1) for node in model.nodes.values())
        few = switches <= model.dimension
        bounds.details["likq"] = few and satisfies_likq(abs_normal(model), inquiry.deadline)
    elif isinstance(problem, TwoLayer):
        report = regularity_of(problem, neurons(problem, inquiry.deadline), 0, inquiry.deadline)
        bounds.details |= {
            "sq": report.sq,
            "sq_as_printed": report.sq_as_printed,
            "liad": report.liad,
            "sq_failures": [
                {"neuron": failure.neuron, "vector": [spell(entry) for entry in failure.vector]}
                for failure in report.failures
            ],
        }
    bound_distance(model, notion, inquiry, bounds)


def _certificate(problem: Problem, notion: Notion, eps: Q, bounds: Bounds) -> Certificate | None:
    """A certificate claims what its evidence proves, which may be less than the result."""
    if bounds.lower is None and bounds.upper is None:
        return None
    lower_sq = bounds.certified_lower_sq
    upper_sq = math.inf if bounds.upper is None else bounds.upper_sq
    claim = Claim(notion, eps, Verdict.from_bounds(lower_sq, upper_sq, eps), lower_sq, upper_sq)
    return Certificate(claim, problem.dimension, bounds.lower, bounds.upper)
