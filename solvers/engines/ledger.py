"""Collects the Booleans, lemmas and steps of one refutation while an engine searches.

An engine finds multipliers under which some rows sum to 0 < 0. Each row holds always, or under
one literal; so those literals cannot all be true, and that is the lemma's clause. The ledger
works the clause out, leaves out literals that are already known to be true, and at the end keeps
only what the empty clause rests on. It checks nothing: that is the checker's job.
"""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from solvers.kernel.forms import Form, negated, plus
from solvers.kernel.model import Model, arms
from solvers.kernel.proof import Boolean, Clause, Lemma, Refutation, Row, Step, Weights
from solvers.kernel.rational import ONE, Q


class Ledger:
    """Engines state rows and multipliers; the ledger works out which clause they prove.

    Until `refutation` renumbers them, lemma i is referred to as i and step i as ~i.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.booleans: list[Boolean] = []
        self.lemmas: list[Lemma] = []
        self.steps: list[Step] = []
        self.facts: dict[int, int] = {}
        self.switches: dict[int, int] = {}
        self._arm_atoms: dict[int, list[int]] = {}

    def switch(self, node: int) -> int:
        """The Boolean that chooses between the two arms of a node."""
        if node not in self.switches:
            self.booleans.append(node)
            self.switches[node] = len(self.booleans)
        return self.switches[node]

    def atom(self, form: Form) -> int:
        """A new Boolean that means form < 0."""
        self.booleans.append(form)
        return len(self.booleans)

    def arm_atoms(self, node: int) -> list[int]:
        """For each arm of a wide maximum, the Boolean that means it is below the maximum."""
        if node not in self._arm_atoms:
            self._arm_atoms[node] = [
                self.atom(plus(arm, -ONE, {node: ONE})) for arm in self.model.nodes[node]
            ]
        return self._arm_atoms[node]

    def some_arm(self, node: int) -> int:
        """Prove that not every arm of a wide maximum is below it."""
        cases: list[Weights] = [
            {("atom", atom, 0): ONE, ("ceiling", node, arm): ONE}
            for arm, atom in enumerate(self.arm_atoms(node))
        ]
        return self.prove(*cases, split=node)

    def inequality(self, row: Row) -> tuple[Form, bool]:
        """The row's form, which is at most zero, and whether it is strictly below."""
        kind, index, arm = row
        if kind == "goal":
            return self.model.output, True
        if kind == "atom":
            form = self.booleans[abs(index) - 1]
            assert isinstance(form, dict)
            return (form, True) if index > 0 else (negated(form), False)
        choices = arms(self.model.nodes[index])
        if kind == "sign":
            return plus(choices[0], -ONE, choices[1]), True
        floor = {**choices[arm], index: -ONE}
        return (floor if kind == "floor" else negated(floor)), False

    def condition(self, row: Row) -> int:
        """The literal under which a row holds; 0 if it always does."""
        kind, index, arm = row
        if kind == "atom":
            return index
        if kind in ("goal", "floor"):
            return 0
        return self.switch(index) if kind == "ceiling" and arm == 0 else -self.switch(index)

    def floors(self, nodes: Iterable[int]) -> list[Row]:
        return [
            ("floor", node, arm)
            for node in nodes
            for arm in range(max(2, len(self.model.nodes[node])))
        ]

    def choices(self, nodes: Iterable[int]) -> list[Row]:
        """The conditional rows by which Booleans pick an arm of each node."""
        rows: list[Row] = []
        for node in nodes:
            if len(self.model.nodes[node]) <= 2:
                self.switch(node)
                rows += [("ceiling", node, 0), ("ceiling", node, 1), ("sign", node, 0)]
            else:
                rows += [("atom", -atom, 0) for atom in self.arm_atoms(node)]
        return rows

    def prove(self, *cases: Weights, split: int | None = None) -> int:
        """Record that the rows of each case cannot hold together."""
        clause = tuple([-c for c in self._conditions(cases, split) if c not in self.facts])
        if len(clause) == 1:
            self.facts.setdefault(clause[0], len(self.lemmas))
        self.lemmas.append(Lemma(clause, cases, split))
        return len(self.lemmas) - 1

    def clause(self, reference: int) -> Clause:
        return (self.lemmas[reference] if reference >= 0 else self.steps[~reference]).clause

    def resolve(self, first: int, second: int, boolean: int) -> int:
        """A clause without the Boolean, from two that close its two branches."""
        for reference in (first, second):
            if boolean not in self.clause(reference) and -boolean not in self.clause(reference):
                return reference
        literals = dict.fromkeys(self.clause(first) + self.clause(second))
        clause = tuple(literal for literal in literals if abs(literal) != abs(boolean))
        self.steps.append(Step(clause, array("i", (first, second))))
        return ~(len(self.steps) - 1)

    def conclude(self, steps: Sequence[Step]) -> int:
        """Record a SAT solver's steps, which cite step i as ~i, and return the last one."""
        assert not self.steps, "the steps are numbered from zero"
        self.steps.extend(steps)
        return ~(len(steps) - 1)

    def refutation(self, empty: int) -> Refutation:
        """The lemmas and steps on which the empty clause `empty` rests, renumbered."""
        needed = {empty}
        for index in range(len(self.steps) - 1, -1, -1):
            if ~index in needed:
                needed.update(self.steps[index].hints)
        for index in range(len(self.lemmas) - 1, -1, -1):
            if index in needed:
                needed.update(self._facts_used(index))
        kept = sorted(needed, key=lambda reference: (reference < 0, abs(reference)))
        number = np.zeros(len(self.lemmas) + len(self.steps), np.intc)
        number[kept] = np.arange(1, len(kept) + 1)
        steps = (self.steps[~reference] for reference in kept if reference < 0)
        return Refutation(
            self.model.output,
            tuple(self.booleans),
            tuple(self.lemmas[reference] for reference in kept if reference >= 0),
            tuple(Step(s.clause, array("i", number.take(s.hints).tobytes())) for s in steps),
        )

    def _facts_used(self, index: int) -> list[int]:
        clause, cases, split = self.lemmas[index]
        assumed = set(clause)
        return [self.facts[c] for c in self._conditions(cases, split) if -c not in assumed]

    def _conditions(self, cases: Sequence[Weights], split: int | None) -> dict[int, None]:
        return {
            self.condition(row): None
            for weights in cases
            for row in weights
            if row[0] not in ("floor", "goal") and (row[0] != "ceiling" or row[1] != split)
        }


def term_rows(node: int, slope: Q, weight: Q) -> Weights:
    """Rows that sum to -(slope * z + weight * abs(z)), for the switch z of a node.

    The term is p (t - z) + q (t + z). A negative p or q costs a ceiling, and so a literal.
    """
    parts = ((weight - slope) / 2, (weight + slope) / 2)
    return {
        ("floor" if part > 0 else "ceiling", node, arm): abs(part)
        for arm, part in enumerate(parts)
        if part
    }
