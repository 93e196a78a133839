"""Recover the and/or structure of the goal "output < 0" from bare forms.

Take the goal A + b t < 0 at a node t. For b > 0 it holds when A + b arm < 0 for every arm of t,
and for b < 0 when it holds for one.
"""

from dataclasses import dataclass, field

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, Lines, plus, ratio
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, Q

_FEW_NODES = 3  # this many may be peeled although nothing cancels
_GROWTH = 16  # all goals together hold at most this many times the model's nonzeros


@dataclass(slots=True, eq=False)
class Goal:
    """The claim form < 0."""

    form: Form
    is_flat: bool = False
    node: int | None = None
    children: list[tuple[Q, "Goal"]] = field(default_factory=list)
    """One for each arm of `node`: A + b arm is the factor times the child's form."""

    @property
    def needs_all(self) -> bool:
        return self.node is not None and self.form[self.node] > 0


def peel(model: Model, deadline: Deadline) -> list[Goal]:
    """All goals, depth first from the root. Goals equal up to scale are one object."""
    nested = {symbol for symbol in model.nodes if not model.is_flat(symbol)}
    budget = _GROWTH * model.nonzeros()
    lines = Lines()
    known: dict[tuple[int, bool], Goal] = {}  # by a line's first form, and the side of it
    goals: list[Goal] = []
    pending = [Goal(model.output)]
    while pending:
        deadline.check()
        goal = pending.pop()
        goals.append(goal)
        form = goal.form
        candidates = nested.intersection(form)
        goal.is_flat = not candidates
        if goal.is_flat:
            # Neighbouring clauses can collapse their maximum to a plain convex switch.
            candidates = {s for s, b in form.items() if s >= model.dimension and b > 0}
            if not 0 < len(candidates) <= _FEW_NODES:
                continue
        node = max(candidates)
        choices = model.nodes[node]
        if max(2, len(choices)) * (len(form) - 1) + sum(map(len, choices)) > budget:
            continue
        rest = dict(form)
        weight = rest.pop(node)
        if len(choices) == 1:
            forms = [plus(rest, weight, choices[0]), plus(rest, -weight, choices[0])]
        else:
            forms = [plus(rest, weight, arm) if rest or weight != 1 else arm for arm in choices]
        if len(candidates) > _FEW_NODES and not _terms_cancel(rest, forms, nested):
            continue
        budget -= sum(map(len, forms))
        goal.node = node
        fresh = []
        for child_form in forms:
            deadline.check()
            first = lines.first(child_form) if child_form else None
            side = first is None or first is child_form or ratio(child_form, first) > 0
            if (child := known.get((id(first), side))) is None:
                child = known[id(first), side] = Goal(child_form)
                fresh.append(child)
            is_same = child.form is child_form or not child_form
            goal.children.append((ONE if is_same else ratio(child_form, child.form), child))
        pending.extend(reversed(fresh))
    return goals


def _terms_cancel(rest: Form, children: list[Form], nested: set[int]) -> bool:
    """Whether peeling makes progress. On dense deep functions it only doubles the goals."""
    unfinished = [child for child in children if not nested.isdisjoint(child)]
    return len(unfinished) <= 1 or all(not rest.keys() <= child.keys() for child in unfinished)
