"""Check that a certificate's evidence gives its bounds, and that the bounds give its verdict.

Let f be the local model. Its subdifferentials at 0 nest: Fréchet within limiting within Clarke.
Each of the four kinds of evidence bounds the distance from 0 to some of them.

- Slopes. A Fréchet subgradient g has g.d <= f(d) for every d. Summed over the directions, with
  total D, this reads g.D <= -gain < 0, so |g| >= gain / |D|; if D = 0, there is no such g.
- Secants. If the gradient g of every piece has g.D >= gain > 0, so has their convex hull, which is
  the Clarke subdifferential. Again |g| >= gain / |D|, now for all three notions.
- Subgradient. If f, localised at p, is nowhere below g.d, then g is a Fréchet subgradient at every
  positive multiple of p, and so a limiting one at 0. For p = 0 it is a Fréchet subgradient at 0.
- Hull. A convex combination of the gradients of pieces is a Clarke subgradient.

All arithmetic is exact, on the problem's own data, and no solver runs.
"""

import math

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination, dot, scaled, substituted
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import ONE, ZERO, Q, spell
from solvers.kernel.secant import SlopeRanges, secant_model
from stationarity.exact.check import Check, Invalid, require, require_vectors
from stationarity.exact.check.certificate import (
    Cases,
    Certificate,
    Claim,
    Hull,
    Lower,
    Secants,
    Slopes,
    Subgradient,
    Upper,
    exact_claim,
    require_exact,
)
from stationarity.exact.check.constrained import check_constrained, is_constrained
from stationarity.exact.check.refutation import apply_merges, check_proof, summand
from stationarity.problems.base import Problem
from stationarity.problems.graph import Graph
from stationarity.problems.notions import Notion, Verdict


def check(problem: Problem, certificate: Certificate, deadline: Deadline = NEVER) -> Check:
    """Whether the certificate proves its claim for the problem."""
    return check_as_cited(problem, certificate, deadline)[0]


def check_as_cited(
    problem: Problem, certificate: Certificate, deadline: Deadline = NEVER
) -> tuple[Check, Problem]:
    """Also the problem with the nodes that it cites: an expression that sorts has two graphs."""
    outcome = _check(problem, certificate, deadline)
    if not outcome and isinstance(problem, Graph) and problem._with_networks is not None:
        twin = Graph.from_model(problem._with_networks, problem.point)
        if second := _check(twin, certificate, deadline):
            return second, twin
    return outcome, problem


def _check(problem: Problem, certificate: Certificate, deadline: Deadline) -> Check:
    try:
        claim = exact_claim(certificate.claim)
        require_exact([certificate.lower, certificate.upper], deadline)
        require(
            certificate.dimension == problem.dimension,
            f"it is for {certificate.dimension} variables, and the problem has {problem.dimension}",
        )
        require(claim.notion in problem.notions, f"{problem.kind} has no {claim.notion.label} test")
        require(claim.eps >= 0, "eps is negative")
        require(bool(certificate.lower or certificate.upper), "it holds no evidence")
        if is_constrained(problem, claim.notion):
            return Check(True, check_constrained(problem, claim, certificate, deadline))
        model = problem.local_model(deadline)
        if claim.notion in (Notion.CLARKE, Notion.LIMITING) and certificate.lower is not None:
            require(
                problem._has_same_subdifferentials(deadline),
                f"the {claim.notion.label} set is not shown to equal that of the linearisation",
            )
        lower = _lower_sq(model, claim.notion, certificate.lower, deadline)
        require(claim.lower_sq <= lower, "the evidence does not reach the claimed lower bound")
        upper = _upper_sq(model, claim.notion, certificate.upper, deadline)
        require(claim.upper_sq >= upper, "the evidence does not reach the claimed upper bound")
        follows = Verdict.from_bounds(claim.lower_sq, claim.upper_sq, claim.eps)
        require(claim.verdict == follows, f"the verdict {claim.verdict} does not follow")
    except Invalid as error:
        return Check(False, str(error))
    return Check(True, describe(claim))


def describe(claim: Claim) -> str:
    low, high = spell(claim.lower_sq), spell(claim.upper_sq)
    distance = f"squared {claim.notion.label} distance"
    if low == high:
        bounds = f"{distance} = {low}"
    elif high == "inf":
        bounds = f"{distance} >= {low}"
    else:
        bounds = f"{low} <= {distance} <= {high}"
    verdict = "no verdict" if claim.verdict == Verdict.UNKNOWN else claim.verdict.value
    return f"{verdict} at eps = {claim.eps} ({bounds})"


def _lower_sq(
    model: Model, notion: Notion, evidence: Lower | None, deadline: Deadline
) -> Q | float:
    if evidence is None:
        return ZERO
    if isinstance(evidence, Slopes):
        require(notion == Notion.FRECHET, "directions bound only the Fréchet distance")
        require_vectors(model, *evidence.directions)
        gain = ZERO
        for direction in evidence.directions:
            deadline.check()
            gain -= model(direction)
        require(gain > 0, "the directions do not descend")
        total = combination((ONE, direction) for direction in evidence.directions)
    elif isinstance(evidence, Secants):
        gain, total = _certified_rate(model, evidence, deadline), evidence.direction
    else:
        raise Invalid("a tangent is evidence only under constraints, or for sharp")
    return gain * gain / dot(total, total) if total else math.inf


def _certified_rate(model: Model, evidence: Secants, deadline: Deadline) -> Q:
    """Where the summands are all linear, a gradient of f is the sum of theirs, so rates add."""
    require_vectors(model, evidence.direction)
    merged = apply_merges(model, evidence.merges, deadline)
    whole = combination((ONE, part.goal) for part in evidence.parts)
    require(whole == merged.output, "the summands do not add up to the function")
    for part in evidence.parts:
        own = summand(merged, part.goal, deadline)
        if part.proof is None:
            least = SlopeRanges(own, evidence.direction).least
            require(least >= part.rate, "interval arithmetic does not show a claimed rate")
        elif isinstance(part.proof, Cases):
            _check_cases(own, evidence.direction, part.rate, part.proof, deadline)
        else:
            check_proof(secant_model(own, evidence.direction, part.rate), part.proof, deadline)
    rate = sum((part.rate for part in evidence.parts), ZERO)
    require(rate > 0, "the rates are not positive in total")
    return rate


def _upper_sq(
    model: Model, notion: Notion, evidence: Upper | None, deadline: Deadline
) -> Q | float:
    if evidence is None:
        return math.inf
    if isinstance(evidence, Hull):
        require(notion == Notion.CLARKE, "a hull of gradients bounds only the Clarke distance")
        vector = _mean_gradient(model, evidence, deadline)
    elif isinstance(evidence, Subgradient):
        vector = evidence.vector
        require_vectors(model, vector, evidence.face)
        require(notion != Notion.FRECHET or not evidence.face, "a Fréchet subgradient has no face")
        tilted = model.localised(evidence.face, deadline).tilted(vector)
        check_proof(tilted, evidence.proof, deadline)
    else:
        raise Invalid("a penalty is evidence only under constraints, or for sharp")
    return dot(vector, vector)


def _mean_gradient(model: Model, hull: Hull, deadline: Deadline) -> Form:
    require(len(hull.points) == len(hull.weights), "points and weights differ in number")
    require(sum(hull.weights) == 1 and min(hull.weights) >= 0, "the weights are not convex")
    require_vectors(model, *hull.points)
    terms = []
    for position, (weight, point) in enumerate(zip(hull.weights, hull.points, strict=True)):
        deadline.check()
        if (gradient := model.gradient(point)) is None:
            raise Invalid(f"point {position} lies on a kink, not inside a piece")
        terms.append((weight, gradient))
    return combination(terms)


def _check_cases(model: Model, direction: Form, rate: Q, cases: Cases, deadline: Deadline) -> None:
    """Check a case analysis which shows that every piece rises along a direction.

    In abs-normal form every node is a switch: the absolute value of a form z. The analysis is a
    tree that splits on the signs of switches, so every piece lies in one of its leaves. There the
    magnitude of each switch on the path, z or -z, is a linear form in the variables. A leaf is
    closed in one of two ways. Interval arithmetic with those signs may bound the slope of all its
    pieces. Or positive multiples of nonzero magnitudes sum to zero; since each is positive inside a
    piece, the leaf then holds no piece.
    """
    model = abs_normal(model)
    open_cases: list[tuple[dict[int, int], dict[int, Form]]] = [({}, {})]
    for entry in cases.entries:
        deadline.check()
        require(bool(open_cases), "the case analysis has too many entries")
        signs, magnitudes = open_cases.pop()
        if entry is None:
            require(SlopeRanges(model, direction, signs).least >= rate, "a case is too slow")
        elif isinstance(entry, dict):
            usable = all(weight > 0 and magnitudes.get(node) for node, weight in entry.items())
            require(bool(entry) and usable, "a case uses a switch that it may not")
            total = combination((weight, magnitudes[node]) for node, weight in entry.items())
            require(not total, "a case is not shown to be empty")
        else:
            node, first = abs(entry), 1 if entry > 0 else -1
            require(node in model.nodes and node not in signs, "a case splits on no open switch")
            linear = substituted(model.nodes[node][0], magnitudes)
            require(linear == model.linear_part(linear), "a case splits on a switch too early")
            for sign in (-first, first):
                open_cases.append(
                    ({**signs, node: sign}, {**magnitudes, node: scaled(Q(sign), linear)})
                )
    require(not open_cases, "the case analysis leaves a case open")
