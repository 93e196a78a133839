"""B-stationarity and sharp minima, asked of an engine as "has f' + weight v - margin N descent?".

No descent is the proof. A descent either leads to a direction that refutes the notion, or shows
that the weight was too small or the margin too large. Each linear piece has values that are enough,
and there are finitely many pieces, so the rounds end. `docs/rules/constraints.md` has the terms.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from operator import itemgetter
from random import Random
from typing import NamedTuple

from solvers.engines import NoDescent
from solvers.engines.farkas import likely_separator
from solvers.exact.linalg import rank, solve
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.forms import Form, combination, dot, negated, plus, primitive, substituted
from solvers.kernel.model import Model, arms
from solvers.kernel.proof import Proof
from solvers.kernel.rational import ONE, ZERO, Q, spell
from stationarity.exact.check.certificate import Penalty, Tangent
from stationarity.exact.check.constrained import Cone, check_tangent, cone_of, penalised
from stationarity.exact.check.outcome import Invalid
from stationarity.exact.distances.inquiry import Inquiry
from stationarity.problems import Problem, Program
from stationarity.problems.notions import Notion

_LOG = logging.getLogger(__name__)
_STEP = 16  # by which the weight grows and the margin shrinks in a round
_QUICK_ROUNDS = 4  # in which floating point may say that a piece holds no refuting direction
_FEW_ROWS = 40  # up to which the exact simplex method is as quick
_RANDOM_PIECES = 6  # tried for a constraint qualification, after the first and the last


def settle(cone: Cone, is_sharp: bool, inquiry: Inquiry) -> Penalty | Tangent:
    """The evidence for a verdict. A penalty's proof is empty unless the inquiry asks for one."""
    deadline, violation = inquiry.deadline, cone.violation()
    sizes = [abs(value) for value in cone.model.output.values()] or [ONE]
    weight = _STEP * _power_above(max(sizes)) if cone.constraints else ZERO
    margin = _power_above(min(sizes)) / _STEP**2 if is_sharp else ZERO
    if is_sharp and (line := _straight_line(cone, deadline)):
        return proved_tangent(cone, line, is_sharp, deadline)
    rounds = count()
    while True:
        _LOG.info("penalty weight %s, margin %s", weight, margin)
        if isinstance(outcome := inquiry.search(penalised(cone, weight, margin)), NoDescent):
            return Penalty(weight, margin, outcome.proof or Proof((), ()))
        values = cone.model.values(outcome.direction)
        slope, excess = dot(cone.model.output, values), dot(violation, values)
        if not excess and slope <= 0:
            return proved_tangent(cone, outcome.direction, is_sharp, deadline)
        rows, target = _refuting_cone(cone, outcome.direction, is_sharp, deadline)
        if found := _separator(rows, target, deadline, may_miss=next(rounds) < _QUICK_ROUNDS):
            return proved_tangent(cone, found, is_sharp, deadline)
        if slope < 0:
            weight = max(weight, _power_above(-slope / excess))
        elif slope > 0:
            margin = min(margin, _power_above(slope / dot(cone.spread(), values)))
        weight, margin = weight * _STEP, margin / _STEP


def proved_tangent(cone: Cone, direction: Form, is_sharp: bool, deadline: Deadline) -> Tangent:
    """The evidence for a direction that refutes the linearised problem, or else `Undecided`."""
    for inward in _inward_vectors(cone.along(direction, deadline), deadline):
        try:
            check_tangent(cone, tangent := Tangent(direction, inward), is_sharp, deadline)
        except Invalid:
            continue
        return tangent
    entries = ", ".join(spell(direction.get(i, ZERO)) for i in range(cone.model.dimension))
    raise Undecided(
        f"d = ({entries}) meets the linearised constraints and has the slope "
        f"{spell(cone.model(direction))}, but no constraint qualification was found that shows it "
        "tangent; if a constraint is a * b == 0 with a, b >= 0, write minimum(a, b) == 0 alone"
    )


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


class _Piece:
    """A cone on which the slopes are linear and the linearised constraints hold."""

    def __init__(
        self,
        cone: Cone,
        objective: Form,
        pick: Callable[[Sequence[Form]], Form],
        deadline: Deadline,
    ) -> None:
        """`pick` chooses the largest of a node's arms."""
        model, linear = cone.model, dict[int, Form]()
        forms = {symbol: model.nodes[symbol][0] for symbol in cone.constraints}
        self.rows: list[Form] = []
        """Each is at most 0 on the cone."""
        for symbol in model.support([objective, *forms.values()]):
            deadline.check()
            choices = [substituted(arm, linear) for arm in arms(model.nodes[symbol])]
            linear[symbol] = largest = pick(choices)
            self.rows += [plus(arm, -ONE, largest) for arm in choices if arm != largest]
        for symbol, constraint in cone.constraints.items():
            row = substituted(forms[symbol], linear)
            self.rows += [row, negated(row)] if constraint.relation == "eq" else [row]
        self.gradient = substituted(objective, linear)


def _refuting_cone(
    cone: Cone, near: Form, is_sharp: bool, deadline: Deadline
) -> tuple[list[Form], Form]:
    """Rows and a target whose separators refute the linearised problem, in the piece of `near`."""

    def largest(choices: Sequence[Form]) -> Form:
        return max(choices, key=lambda arm: dot(arm, near))

    piece = _Piece(cone, cone.model.output, largest, deadline)
    if is_sharp:
        return [*piece.rows, piece.gradient], near
    return piece.rows, negated(piece.gradient)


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
    picks: list[Callable[[Sequence[Form]], Form]] = [itemgetter(0), itemgetter(-1)]
    picks += [Random(0).choice] * _RANDOM_PIECES
    for pick in picks:
        if (rows := _Piece(cone, {}, pick, deadline).rows) in tried:
            continue
        tried.append(rows)
        inward: Form = {}
        while step := _separator(
            rows, combination((-ONE, row) for row in rows if not dot(row, inward)), deadline
        ):
            inward = plus(inward, ONE, step)
        yield primitive(inward)


# A problem's question as other solvers are asked it, and the check of their directions.


class Posed(NamedTuple):
    """Under constraints or for `sharp`: is the model negative where no constraint is positive?

    Otherwise the model is the directional derivative. `stationary` always carries over to the
    problem; `doubt` says why `not-stationary` may not.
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
    try:
        proved_tangent(cone_of(problem), direction, notion == Notion.SHARP, NEVER)
    except Undecided:
        return False
    return True
