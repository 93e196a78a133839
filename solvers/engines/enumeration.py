"""The reference engine: go through the sign patterns, with one LP each and no SAT solver.

Each branch fixes one Boolean. An infeasible LP closes the branch with a lemma, and the lemmas
of two sibling branches resolve, so the search tree is itself the proof. A convex node, such
as a maximum at the top, is a conjunction of rows and needs no branch.
"""

import numpy as np

from solvers.engines import Descent, NoDescent
from solvers.engines.farkas import RowSystem
from solvers.engines.ledger import Ledger
from solvers.engines.normalise import normalise
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Proof, Row


def find_descent(model: Model, deadline: Deadline, *, prove: bool) -> Descent | NoDescent:
    model, merges = normalise(model, deadline)
    ledger = Ledger(model)
    rows: list[Row] = [GOAL, *ledger.floors(model.nodes)]
    branches: list[list[int]] = []  # for each concave node, the literals that pick its arms
    last_resort: dict[int, int] = {}  # the lemma that closes a wide node with every arm refused
    for node in model.concave_nodes([model.output]):
        if len(model.nodes[node]) <= 2:
            rows += [("ceiling", node, 0), ("ceiling", node, 1), ("sign", node, 0)]
            branches.append([ledger.switch(node)])
        else:
            atoms = ledger.arm_atoms(node)
            rows += [("atom", sign * atom, 0) for atom in atoms for sign in (1, -1)]
            last_resort[len(branches)] = ledger.some_arm(node)
            branches.append([-atom for atom in atoms])
    system = RowSystem(ledger, rows, deadline)

    # Each entry is a decision: its node, its arm, and the clause that closed its first side.
    path: list[tuple[int, int, int | None]] = []
    level, arm = 0, 0
    while True:
        literals = [branches[n][a] if closed is None else -branches[n][a] for n, a, closed in path]
        active = np.isin(system.conditions, [0, *literals])
        if level in last_resort and arm == len(branches[level]):
            reason = last_resort[level]
        elif level == len(branches):
            weights, direction = system.decide(active)
            if weights is None:
                return Descent(direction)
            reason = ledger.prove(weights)
        elif (weights := system.refute(active)) is not None:
            reason = ledger.prove(weights)
        else:
            path.append((level, arm, None))
            level, arm = level + 1, 0
            continue

        while path:
            level, arm, closed = path.pop()
            literal = branches[level][arm]
            if closed is None and -literal in ledger.clause(reason):
                path.append((level, arm, reason))
                level, arm = (level, arm + 1) if level in last_resort else (level + 1, 0)
                break
            if closed is not None and literal in ledger.clause(reason):
                reason = ledger.resolve(closed, reason, literal)
        else:
            return NoDescent(Proof(merges, (ledger.refutation(reason),)) if prove else None)
