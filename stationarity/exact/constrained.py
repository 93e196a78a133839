"""B-stationarity and sharp minima, asked of an engine as "has f' + weight v - margin N descent?".

No descent is the proof. A descent either leads to a direction that refutes the notion, or shows
that the weight was too small or the margin too large. Each linear piece has values that are enough,
and there are finitely many pieces, so the rounds end. `docs/rules/constraints.md` has the terms.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from operator import itemgetter
from random import Random
from typing import NamedTuple

from solvers.engines import NoDescent
from solvers.engines.farkas import likely_separator
from solvers.exact.linalg import rank, solve
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.forms import Form, combination, dot, negated, plus, primitive
from solvers.kernel.model import Model
from solvers.kernel.proof import Proof
from solvers.kernel.rational import ONE, ZERO, Q, spell
from stationarity.exact.check import Invalid
from stationarity.exact.check.certificate import Penalty, Tangent
from stationarity.exact.check.constrained import Cone, check_tangent, cone_of, penalised
from stationarity.exact.distances.inquiry import (
    DistanceBounds,
    Inquiry,
    Pick,
    largest_at,
    linear_piece,
)
from stationarity.problems import Problem, Program
from stationarity.problems.notions import Notion

_LOG = logging.getLogger(__name__)
_STEP = 16  # by which the weight grows and the margin shrinks in a round
_QUICK_ROUNDS = 4  # in which floating point may say that a piece holds no refuting direction
_FEW_ROWS = 40  # up to which the exact simplex method is as quick
_RANDOM_PIECES = 6  # tried for a constraint qualification, after the first and the last


def settle(cone: Cone, is_sharp: bool, inquiry: Inquiry, found: DistanceBounds) -> None:
    """Record the evidence for a verdict. A penalty's proof is empty unless one is asked for."""
    outcome = _penalty_or_direction(cone, is_sharp, inquiry)
    if isinstance(outcome, Penalty):
        found.upper = outcome
        return
    deadline = inquiry.deadline
    # Where the first direction lacks a constraint qualification, another piece may have one.
    pieces = (_piece(cone, cone.model.output, pick, deadline) for pick in _some_picks())
    others = (_separator(rows, negated(gradient), deadline) for rows, gradient in pieces)
    for direction in chain([outcome], filter(None, others)):
        if tangent := _proved_tangent(cone, direction, is_sharp, deadline):
            found.lower, found.direction = tangent, direction
            return
    entries = ", ".join(spell(outcome.get(i, ZERO)) for i in range(cone.model.dimension))
    raise Undecided(
        f"d = ({entries}) meets the linearised constraints and has the slope "
        f"{spell(cone.model(outcome))}, but no constraint qualification was found that shows it "
        "tangent; if a constraint is a * b == 0 with a, b >= 0, write minimum(a, b) == 0 alone"
    )


def _penalty_or_direction(cone: Cone, is_sharp: bool, inquiry: Inquiry) -> Penalty | Form:
    """A direction refutes the notion for the linearised problem."""
    deadline, violation = inquiry.deadline, cone.violation()
    sizes = [abs(value) for value in cone.model.output.values()] or [ONE]
    weight = _STEP * _power_above(max(sizes)) if cone.constraints else ZERO
    margin = _power_above(min(sizes)) / _STEP**2 if is_sharp else ZERO
    if is_sharp and (line := _straight_line(cone, deadline)):
        return line
    rounds = count()
    while True:
        _LOG.info("penalty weight %s, margin %s", weight, margin)
        if isinstance(outcome := inquiry.search(penalised(cone, weight, margin)), NoDescent):
            return Penalty(weight, margin, outcome.proof or Proof((), ()))
        values = cone.model.values(near := outcome.direction)
        slope, excess = dot(cone.model.output, values), dot(violation, values)
        if not excess and slope <= 0:
            return near
        rows, gradient = _piece(cone, cone.model.output, largest_at(near), deadline)
        rows, target = ([*rows, gradient], near) if is_sharp else (rows, negated(gradient))
        if found := _separator(rows, target, deadline, may_miss=next(rounds) < _QUICK_ROUNDS):
            return found
        if slope < 0:
            weight = max(weight, _power_above(-slope / excess))
        elif slope > 0:
            margin = min(margin, _power_above(slope / dot(cone.spread(), values)))
        weight, margin = weight * _STEP, margin / _STEP


def _proved_tangent(
    cone: Cone, direction: Form, is_sharp: bool, deadline: Deadline
) -> Tangent | None:
    for inward in _inward_vectors(cone.along(direction, deadline), deadline):
        with suppress(Invalid):
            check_tangent(cone, tangent := Tangent(direction, inward), is_sharp, deadline)
            return tangent
    return None


def _power_above(number: Q) -> Q:
    """A power of two within a factor of four, which keeps the numbers of a proof short."""
    return Q(2) ** (number.numerator.bit_length() - number.denominator.bit_length() + 1)


def _straight_line(cone: Cone, deadline: Deadline) -> Form | None:
    """A direction of slope at most 0 along which nothing bends, if there is one."""
    ties, dimension = cone.ties(deadline), cone.model.dimension
    if rank(ties, deadline) == dimension:
        return None
    generator, line = Random(0), None
    while line is None:  # a random plane misses the lines only by rare chance
        plane = {index: Q(generator.randint(1, 1000)) for index in range(dimension)}
        line = solve([*ties, plane], [*(ZERO for _ in ties), ONE], deadline)
    return primitive(line if cone.model(line) <= 0 else negated(line))


def _piece(cone: Cone, objective: Form, pick: Pick, deadline: Deadline) -> tuple[list[Form], Form]:
    """The walls of a cone where slopes are linear and the constraints hold, and the gradient."""
    forms = [objective, *(cone.model.nodes[symbol][0] for symbol in cone.constraints)]
    (gradient, *linear), rows = linear_piece(cone.model, forms, pick, deadline)
    for row, constraint in zip(linear, cone.constraints.values(), strict=True):
        rows += [row, negated(row)] if constraint.relation == "eq" else [row]
    return rows, gradient


def _some_picks() -> list[Pick]:
    return [itemgetter(0), itemgetter(-1), *[Random(0).choice] * _RANDOM_PIECES]


def _separator(
    rows: list[Form], target: Form, deadline: Deadline, *, may_miss: bool = True
) -> Form | None:
    """A vector at which the target is positive and no row is."""
    if may_miss and len(rows) > _FEW_ROWS:
        found = likely_separator(rows, target, deadline)
    else:
        found = cone_membership(rows, target, deadline).separator
    return found and primitive(found)


def _inward_vectors(cone: Cone, deadline: Deadline) -> Iterator[Form]:
    """Zero, and then a point of the relative interior of several pieces."""
    yield {}
    tried = []
    for rows, _ in (_piece(cone, {}, pick, deadline) for pick in _some_picks()):
        if rows in tried:
            continue
        tried.append(rows)
        inward: Form = {}
        while step := _separator(
            rows, combination((-ONE, row) for row in rows if not dot(row, inward)), deadline
        ):
            inward = plus(inward, ONE, step)
        yield primitive(inward)


class Posed(NamedTuple):
    """The question for other solvers: is the model negative where no constraint is positive?

    Unless it is for `sharp`, the model is the directional derivative. `stationary` always carries
    over to the problem; `doubt` says why `not-stationary` may not.
    """

    model: Model
    constraints: Sequence[Form] = ()
    doubt: str | None = None

    def violation(self, direction: Form) -> Q:
        values = self.model.values(direction) if self.constraints else {}
        return max([ZERO, *(dot(form, values) for form in self.constraints)])

    def descends(self, direction: Form) -> bool:
        return self.model(direction) < 0 and not self.violation(direction)


def posed(problem: Problem, notion: Notion, deadline: Deadline = NEVER) -> Posed:
    rows, doubt = list[Form](), None
    if isinstance(problem, Program):
        model, active = problem.linearised().model, problem.linearised().constraints
        rows = [c.form for c in active] + [negated(c.form) for c in active if c.relation == "eq"]
        if not all(c.is_piecewise_linear for c in active):
            doubt = "an active constraint is curved, so a direction may not be tangent"
    else:
        model = problem.local_model(deadline)
    if notion == Notion.SHARP:  # is a nonzero direction, with -max abs(d) < 0, not uphill?
        top = max(model.nodes, default=model.dimension - 1) + 1
        signed = tuple({index: sign} for index in range(model.dimension) for sign in (ONE, -ONE))
        rows.append(model.output)
        model = Model(model.dimension, {**model.nodes, top: signed or ({},)}, {top: -ONE})
    elif notion != Notion.FRECHET and not problem._has_same_subdifferentials(deadline):
        doubt = f"its {notion.label} subdifferential may be larger than its linearisation's"
    return Posed(model, rows, doubt)


def is_tangent(problem: Problem, notion: Notion, direction: Form) -> bool:
    """Whether a constraint qualification is found for a direction that `descends`."""
    return bool(_proved_tangent(cone_of(problem), direction, notion == Notion.SHARP, NEVER))
