"""The reference engine: go through the sign patterns, with one LP each and no SAT solver.

Each concave node is a choice among its arms. The search makes these choices depth first, and asks
an LP whether those made so far leave room for descent. If not, the LP's multipliers prove a
lemma that closes the branch. Once every arm of a node is closed, their lemmas resolve into one
that closes the branch above, so the search tree is itself the proof. With all choices made the
function is convex, and the LP decides it. A convex node needs no choice: it is a set of rows.
"""

from dataclasses import dataclass, field

import numpy as np

from solvers.engines import Descent, NoDescent
from solvers.engines.farkas import RowSystem
from solvers.engines.ledger import Ledger
from solvers.engines.normalise import normalise
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Proof


@dataclass
class _Choice:
    """The arms of one concave node, and how far the search has got with them."""

    literals: list[int]
    """For each arm, the literal that picks it."""
    some_arm: int | None
    """The lemma that one of the literals holds; two opposite literals need none."""
    closed: list[int] = field(default_factory=list)
    """For each arm tried so far, the clause that rules it out."""

    @property
    def current(self) -> int:
        return self.literals[len(self.closed)]

    def resolve(self, ledger: Ledger) -> int:
        """With every arm ruled out, a clause that speaks of the earlier choices alone."""
        if self.some_arm is None:
            return ledger.resolve(self.closed[0], self.closed[1], self.literals[0])
        reason = self.some_arm
        for literal, clause in zip(self.literals, self.closed, strict=True):
            reason = ledger.resolve(reason, clause, literal)
        return reason


def find_descent(model: Model, deadline: Deadline, *, prove: bool) -> Descent | NoDescent:
    model, merges = normalise(model, deadline)
    ledger = Ledger(model)
    concave = model.concave_nodes([model.output])
    rows = [GOAL, *ledger.floors(model.nodes), *ledger.choices(concave)]
    choices = [
        _Choice(ledger.arm_literals(n), None if n in ledger.switches else ledger.some_arm(n))
        for n in concave
    ]
    system = RowSystem(ledger, rows, deadline)

    path: list[_Choice] = []
    while True:
        active = np.isin(system.conditions, [0, *(choice.current for choice in path)])
        if len(path) == len(choices):
            weights, direction = system.decide(active)
            if weights is None:
                return Descent(direction)
        else:
            weights = system.refute(active)
        if weights is None:
            path.append(choices[len(path)])
            path[-1].closed.clear()
        elif (empty := _backtrack(ledger, path, ledger.prove(weights))) is not None:
            return NoDescent(Proof(merges, (ledger.refutation(empty),)) if prove else None)


def _backtrack(ledger: Ledger, path: list[_Choice], reason: int) -> int | None:
    """Move the path on to its next open branch; if there is none, return the empty clause."""
    while path:
        choice = path[-1]
        # A clause that does not use this choice closes all its arms at once.
        if -choice.current in ledger.clause(reason):
            choice.closed.append(reason)
            if len(choice.closed) < len(choice.literals):
                return None
            reason = choice.resolve(ledger)
        path.pop()
    return reason
