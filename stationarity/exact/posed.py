"""A problem's question as other solvers are asked it, and the check of their directions."""

from collections.abc import Sequence
from typing import NamedTuple

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.forms import Form, dot, negated
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.exact.check.constrained import cone_of
from stationarity.exact.constrained import proved_tangent
from stationarity.problems import Problem, Program
from stationarity.problems.notions import Notion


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
