"""The rules for constraints and for sharp minima. `docs/rules/constraints.md` gives the reasons."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import flint

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, add_into, dot, plus, substituted
from solvers.kernel.model import Model
from solvers.kernel.rational import HALF, ONE, ZERO, Q
from stationarity.exact.check import Invalid, require, require_vectors
from stationarity.exact.check.certificate import Certificate, Claim, Penalty, Tangent
from stationarity.exact.check.refutation import check_proof
from stationarity.problems.base import Problem
from stationarity.problems.graph import Program
from stationarity.problems.linearisation import ActiveConstraint
from stationarity.problems.notions import Notion, Verdict


class Cone(NamedTuple):
    """The slope f' as the model's output, and the active constraints by the node abs(c')."""

    model: Model
    constraints: dict[int, ActiveConstraint]

    def violation(self) -> Form:
        """A form that is zero where the linearised constraints hold, and positive elsewhere."""
        total: Form = {}
        for symbol, constraint in self.constraints.items():
            total[symbol] = ONE if constraint.relation == "eq" else HALF
            if constraint.relation == "le":
                add_into(total, HALF, self.model.nodes[symbol][0])
        return total

    def spread(self) -> Form:
        """N: a form that is zero where all arms of every node tie, and positive elsewhere."""
        total = dict.fromkeys(self.model.nodes, ONE)
        for node in self.model.nodes.values():
            for arm in node if len(node) > 1 else ():
                add_into(total, -ONE / len(node), arm)
        return total

    def ties(self, deadline: Deadline) -> list[Form]:
        """Vectors that are all orthogonal to a direction exactly if the spread is zero there."""
        tied: dict[int, Form] = {}
        rows: list[Form] = []
        for symbol, node in self.model.nodes.items():
            deadline.check()
            first, *others = (substituted(form, tied) for form in node)
            rows += [plus(arm, -ONE, first) for arm in others] or [first]
            tied[symbol] = first if others else {}
        return rows

    def along(self, direction: Form, deadline: Deadline) -> "Cone":
        """The slopes at a direction, and the constraints that are still active there."""
        model = self.model.localised(direction, deadline)
        return Cone(model, {s: c for s, c in self.constraints.items() if s in model.nodes})


def has_constraints(problem: Problem) -> bool:
    return isinstance(problem, Program) and bool(problem.constraints)


def is_constrained(problem: Problem, notion: Notion) -> bool:
    """Whether the question takes these rules, and so none of those for distances."""
    return notion == Notion.SHARP or has_constraints(problem)


def cone_of(problem: Problem, deadline: Deadline = NEVER) -> Cone:
    active: Sequence[ActiveConstraint] = ()
    if isinstance(problem, Program):
        linearised = problem.linearised(deadline)
        model, active = linearised.model, linearised.constraints
    else:
        model = problem.local_model(deadline)
    nodes = {s: model.nodes[s] for s in model.support([model.output, *(c.form for c in active)])}
    constraints = dict(enumerate(active, max(nodes, default=model.dimension - 1) + 1))
    nodes |= {symbol: (constraint.form,) for symbol, constraint in constraints.items()}
    return Cone(Model(model.dimension, nodes, model.output), constraints)


def penalised(cone: Cone, weight: Q, margin: Q) -> Model:
    """f' + weight v - margin N"""
    output = plus(cone.model.output, weight, cone.violation())
    if margin:
        add_into(output, -margin, cone.spread())
    return Model(cone.model.dimension, cone.model.nodes, output)


def check_constrained(
    problem: Problem, claim: Claim, certificate: Certificate, deadline: Deadline
) -> str:
    """What the certificate proves, or else `Invalid`."""
    is_sharp = claim.notion == Notion.SHARP
    require(is_sharp or claim.notion == Notion.FRECHET, "constraints allow only frechet and sharp")
    claimed = (claim.eps, claim.lower_sq, claim.upper_sq)
    require(claimed == (ZERO, ZERO, math.inf), "this question has no eps and no distance")
    match claim.verdict, certificate.lower, certificate.upper:
        case Verdict.STATIONARY, None, Penalty() as penalty:
            _check_penalty(cone_of(problem, deadline), penalty, is_sharp, deadline)
            proved = "a sharp local minimum" if is_sharp else "B-stationary"
        case Verdict.NOT_STATIONARY, Tangent() as tangent, None:
            check_tangent(cone_of(problem, deadline), tangent, is_sharp, deadline)
            proved = "not a sharp local minimum" if is_sharp else "not B-stationary"
        case _:
            raise Invalid("here stationary takes a penalty, and not-stationary a tangent")
    return f"{claim.verdict} ({proved})"


def _check_penalty(cone: Cone, penalty: Penalty, is_sharp: bool, deadline: Deadline) -> None:
    require(penalty.weight >= 0, "the weight is negative")
    require(penalty.margin >= 0, "the margin is negative")
    if is_sharp:
        require(penalty.margin > 0, "a sharp minimum needs a positive margin")
        require(_rank(cone.ties(deadline)) == cone.model.dimension, "the slope is linear on a line")
    check_proof(penalised(cone, penalty.weight, penalty.margin), penalty.proof, deadline)


def check_tangent(cone: Cone, tangent: Tangent, is_sharp: bool, deadline: Deadline = NEVER) -> None:
    """Raise `Invalid` unless the direction is tangent, and its slope refutes the notion."""
    require_vectors(cone.model, tangent.direction, tangent.inward)
    require(bool(tangent.direction), "the direction is zero")
    slope = cone.model(tangent.direction)
    require(slope <= 0 if is_sharp else slope < 0, "the direction does not descend")
    for vector in (tangent.direction, tangent.inward):
        violation = dot(cone.violation(), cone.model.values(vector))
        require(not violation, "a vector breaks a linearised constraint")
        cone = cone.along(vector, deadline)
    model = cone.model
    forms = {symbol: model.nodes[symbol][0] for symbol in cone.constraints}
    held = [arm for symbol in model.support(forms.values()) for arm in model.nodes[symbol]]
    curved: list[Form] = []
    for symbol, constraint in cone.constraints.items():
        (held if constraint.is_piecewise_linear else curved).append(forms[symbol])
    held, curved = [*map(model.linear_part, held)], [*map(model.linear_part, curved)]
    is_qualified = not curved or _rank(held + curved) == _rank(held) + len(curved)
    require(is_qualified, "the constraint qualification fails")


def _rank(vectors: Sequence[Form]) -> int:
    """Multiples of unit vectors are counted first, since there may be very many."""
    units = {index for vector in vectors if len(vector) == 1 for index in vector}
    rest = [vector for vector in vectors if not units.issuperset(vector)]
    columns = {index: k for k, index in enumerate(set[int]().union(*rest) - units)}
    limits.require_within(len(rest) * len(columns), limits.DENSE_CELLS, "entries in a rank test")
    matrix = flint.fmpq_mat(len(rest), len(columns))
    for row, vector in enumerate(rest):
        for index in vector.keys() - units:
            entry = vector[index]
            matrix[row, columns[index]] = flint.fmpq(int(entry.numerator), int(entry.denominator))
    return len(units) + int(matrix.rank())
