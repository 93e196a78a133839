"""The linear side of the search: does an assignment of the Booleans hold a descent direction?

An assignment says which goals hold and which arm each concave node takes. These are linear
inequalities. A convex node needs only t >= arm, as a larger t cannot help a goal to hold. If the
inequalities have a solution, it is a descent direction. If not, Farkas multipliers prove a lemma
that rules out this assignment, and usually many others.
"""

from collections.abc import Sequence

import numpy as np

from solvers.engines.epigraph import Epigraph
from solvers.engines.farkas import RowSystem
from solvers.engines.ledger import Ledger
from solvers.engines.search.clauses.encoding import Encoding
from solvers.engines.search.clauses.peel import ROOT
from solvers.engines.search.triangles import dependent_triples, prove_triangle
from solvers.kernel.array_types import Mask
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot
from solvers.kernel.model import ModelBuilder, arms


class Theory:
    """Only concave nodes get Booleans; a convex one is bounded by its epigraph rows alone."""

    def __init__(self, ledger: Ledger, encoding: Encoding, deadline: Deadline) -> None:
        self._ledger = ledger
        self._encoding = encoding
        self._deadline, self._checks = deadline, 0
        self._concave_under: dict[int, list[int]] = {}
        model = ledger.model
        goals = encoding.goals
        # Peeling a convex switch forgets that other goals hold its absolute value too.
        whole = np.flatnonzero(goals.is_fact & goals.is_flat & goals.needs_all).tolist()
        forms = [goals.form(leaf) for leaf in encoding.leaves]
        nodes = model.support([*forms, *map(goals.form, whole)])
        concave = model.concave_nodes(forms)
        rows = [*map(encoding.premise, encoding.leaves + whole), *ledger.floors(nodes)]
        rows += ledger.choices(concave)
        for node in concave:
            if node not in ledger.switches:
                ledger.some_arm(node)
        if goals.terms is not None:
            encoding.link_arms(concave)
        for node, parts in dependent_triples(model, concave, nodes, deadline):
            rows.append(prove_triangle(ledger, node, parts))
        self._system = RowSystem(ledger, rows, deadline)

    def check(self, chosen: Sequence[int], true: set[int]) -> Form | None:
        """A descent direction; or None, with a lemma that the assignment violates."""
        ledger = self._ledger
        self._checks += 1
        # A guess teaches the SAT solver nothing, so guesses become ever rarer.
        may_guess = self._encoding.goals.terms is not None and self._checks.bit_count() == 1
        if may_guess and (guess := self._guess(true)) is not None:
            return guess
        leaves = [*self._encoding.fact_leaves.tolist(), *chosen]
        literals = [0, *(self._encoding.literals[leaf] for leaf in leaves)]
        for node in set[int]().union(*map(self._concave, leaves)):
            picks = ledger.arm_literals(node)
            # A switch that is in no clause has no value, and may take either.
            literals.append(next((pick for pick in picks if pick in true), picks[-1]))
        weights, direction = self._system.decide(self._active(literals))
        if weights is None:
            return direction
        ledger.prove(weights)
        return None

    def _guess(self, true: set[int]) -> Form | None:
        """Find a point where the true linear leaves hold, and seek descent under its arms.

        The bounded terms of a sum leave many of its arms open, and a point chooses them alike.
        """
        encoding, ledger, model = self._encoding, self._ledger, self._ledger.model
        linear = encoding.linear_among(np.array(encoding.leaves, np.int64)).tolist()
        forms = [encoding.goals.form(leaf) for leaf in linear if encoding.literals[leaf] in true]
        if len(forms) < 2:
            return None
        builder = ModelBuilder(model.dimension)
        _, point = Epigraph(builder.model(builder.maximum(forms)), self._deadline).decide()
        if point is None:
            return None
        values, literals = model.values(point), [0]
        for node in self._concave(ROOT):
            arm = [dot(form, values) for form in arms(model.nodes[node])].index(values[node])
            literals.append(ledger.arm_literals(node)[arm])
        if self._system.refute(self._active(literals)) is not None:
            return None
        return self._system.descent()

    def _active(self, literals: list[int]) -> Mask:
        holds = np.zeros(2 * len(self._ledger.booleans) + 1, bool)
        holds[literals] = True
        return holds[self._system.conditions]

    def _concave(self, leaf: int) -> list[int]:
        if leaf not in self._concave_under:
            form = self._encoding.goals.form(leaf)
            self._concave_under[leaf] = self._ledger.model.with_output(form).concave_nodes([form])
        return self._concave_under[leaf]
