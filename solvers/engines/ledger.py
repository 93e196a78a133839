"""Collects the Booleans, lemmas and steps of one refutation while an engine searches.

An engine finds multipliers under which some rows sum to 0 < 0. Each row holds always, or under
one literal; so those literals cannot all be true, and that is the lemma's clause. The ledger
works the clause out, leaves out literals that are already known to be true, and at the end keeps
only what the empty clause rests on. It checks nothing: that is the checker's job.
"""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from solvers.kernel.forms import Form, combination, negated, plus
from solvers.kernel.lists import Lists, compact
from solvers.kernel.model import Model, arms
from solvers.kernel.proof import Boolean, Clause, Lemma, Refutation, Row, Step, Steps, Weights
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
        self._concluded: Steps | None = None
        self.facts: dict[int, int] = {}
        self.switches: dict[int, int] = {}
        self._arm_atoms: dict[int, list[int]] = {}

    def switch(self, node: int) -> int:
        """The Boolean that chooses between the two arms of a node."""
        if node not in self.switches:
            self.booleans.append(node)
            self.switches[node] = len(self.booleans)
        return self.switches[node]

    def add_switches(self, nodes: Sequence[int]) -> None:
        """Number the first Booleans, all at once."""
        assert not self.booleans
        self.booleans += nodes
        self.switches.update(zip(nodes, range(1, len(nodes) + 1), strict=True))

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

    def arm_literals(self, node: int) -> list[int]:
        """For each arm of a node that `choices` has seen, the literal that picks it."""
        if node in self.switches:
            return [self.switches[node], -self.switches[node]]
        return [-atom for atom in self.arm_atoms(node)]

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

    def total(self, rows: Weights) -> Form:
        """The weighted sum of the rows' forms."""
        return combination((weight, self.inequality(row)[0]) for row, weight in rows.items())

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

    def implied(self, rows: Weights) -> Row:
        """Prove that the total of some rows, one of them strict, is negative; return that row."""
        atom = self.atom(self.total(rows))
        self.prove({**rows, ("atom", -atom, 0): ONE})
        return ("atom", atom, 0)

    def clause(self, reference: int) -> Clause:
        return (self.lemmas[reference] if reference >= 0 else self.steps[~reference]).clause

    def resolve(self, first: int, second: int, boolean: int) -> int:
        """A clause without the Boolean, from two that close its two branches."""
        for reference in (first, second):
            if boolean not in self.clause(reference) and -boolean not in self.clause(reference):
                return reference
        literals = dict.fromkeys(self.clause(first) + self.clause(second))
        clause = tuple(literal for literal in literals if abs(literal) != abs(boolean))
        return self.step(clause, (first, second))

    def step(self, clause: Clause, hints: Iterable[int]) -> int:
        """Record a clause that follows by unit propagation through the hinted ones."""
        self.steps.append(Step(clause, array("i", hints)))
        return ~(len(self.steps) - 1)

    def conclude(self, steps: Steps) -> int:
        """Record a SAT solver's trimmed steps, which cite step i as ~i; return the last one."""
        assert not self.steps, "the steps are numbered from zero"
        self._concluded = steps
        return ~(len(steps) - 1)

    def refutation(self, empty: int) -> Refutation:
        """The Booleans, lemmas and steps on which the empty clause `empty` rests, renumbered."""
        steps = self._own_steps(empty) if self._concluded is None else self._concluded
        hints = steps.hints.items
        needed = {empty, *compact(hints[hints >= 0])[0].tolist()}
        for index in range(len(self.lemmas) - 1, -1, -1):
            if index in needed:
                needed.update(self._facts_used(index))
        kept = sorted(index for index in needed if index >= 0)
        number = np.zeros(len(self.lemmas) + len(steps), np.int64)
        number[kept] = np.arange(1, len(kept) + 1)
        number[~np.arange(len(steps))] = len(kept) + 1 + np.arange(len(steps))

        lemmas = [self.lemmas[index] for index in kept]
        cited = {abs(literal) for lemma in lemmas for literal in lemma.clause}
        used = sorted(cited.union(compact(np.abs(steps.clauses.items))[0].tolist()))
        literal = {s * old: s * new for new, old in enumerate(used, 1) for s in (1, -1)}
        renamed = np.zeros(2 * len(self.booleans) + 1, np.int64)
        renamed[list(literal)] = list(literal.values())
        return Refutation(
            self.model.output,
            tuple([self.booleans[old - 1] for old in used]),
            tuple([_renamed(lemma, literal) for lemma in lemmas]),
            Steps(
                Lists(steps.clauses.starts, renamed[steps.clauses.items]),
                Lists(steps.hints.starts, number[hints]),
            ),
        )

    def _own_steps(self, empty: int) -> Steps:
        """The resolutions that lead to a clause, numbered anew."""
        needed = {empty}
        for index in range(len(self.steps) - 1, -1, -1):
            if ~index in needed:
                needed.update(self.steps[index].hints)
        kept = sorted(~reference for reference in needed if reference < 0)
        reference = {~old: ~new for new, old in enumerate(kept)}
        steps = [self.steps[index] for index in kept]
        return Steps(
            Lists.of(step.clause for step in steps),
            Lists.of([reference.get(hint, hint) for hint in step.hints] for step in steps),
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


def _renamed(lemma: Lemma, literal: dict[int, int]) -> Lemma:
    cases: list[Weights] = [
        {("atom", literal[row[1]], 0) if row[0] == "atom" else row: w for row, w in rows.items()}
        for rows in lemma.cases
    ]
    return Lemma(tuple([literal[old] for old in lemma.clause]), tuple(cases), lemma.split)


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
