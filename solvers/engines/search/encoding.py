"""Turn peeled goals into proven clauses.

Every goal gets a Boolean. A goal that needs all its children implies each of them, and one that
needs any implies their disjunction. A goal without nested nodes is often a sum of terms
c z + b abs(z), each of which is negative on one side of its switch z alone; then some switch must
be on that side, which is a clause over signs. On the paper's instances, these are the clauses of
the formula. Each clause is a lemma with its multipliers, so a missed one costs only time.
"""

from solvers.engines.ledger import Ledger, term_rows
from solvers.engines.search.peel import Goal
from solvers.exact.linalg import Span, express
from solvers.exact.simplex import cone_membership
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, Lines, is_combination, ratio
from solvers.kernel.proof import GOAL, Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q

_WIDEST_ABSORPTION = 16  # alternatives; each costs an exact LP over the others
_WIDEST_DENSE_CLAUSE = 64  # switches; beyond this, sparse elimination beats an echelon form
_LONG_ROW = 8  # entries for each switch, from which guessing on a few of them pays


class Encoding:
    """Gives every goal a Boolean, and proves in the ledger the clauses that tie them together."""

    def __init__(self, ledger: Ledger, goals: list[Goal], deadline: Deadline) -> None:
        self._ledger = ledger
        self._model = model = ledger.model
        self._deadline = deadline
        self.root = goals[0]
        self.literals: dict[Goal, int] = {self.root: 0}
        self.options: dict[Goal, list[Goal]] = {}
        self.leaves: list[Goal] = []

        # Switches come first and in the order of their variables, as in a formula.
        used = {s for goal in goals if goal.node is None for s in goal.form if s >= model.dimension}
        for node in sorted(filter(model.is_flat, used), key=lambda s: min(model.nodes[s][0])):
            ledger.switch(node)

        waiting: set[Goal] = set()
        for goal in goals:
            pending = [goal]
            while pending:
                deadline.check()
                current = pending.pop()
                if current not in self.literals:
                    waiting.add(current)  # no parent needs it so far
                    continue
                self._encode(current)
                revived = [child for child in self.options.get(current, ()) if child in waiting]
                waiting.difference_update(revived)
                pending.extend(dict.fromkeys(revived))
        self._exclude_opposites()

    def premise(self, goal: Goal) -> Row:
        return GOAL if goal is self.root else ("atom", self.literals[goal], 0)

    def _encode(self, goal: Goal) -> None:
        if goal.is_flat:
            self._derive_clause(goal)
        if goal.node is None:
            self.leaves.append(goal)
        elif goal.needs_all:
            self._require_all(goal, goal.node)
        else:
            self._require_one(goal, goal.node)

    def _denied(self, goal: Goal) -> Row:
        if goal not in self.literals:
            self.literals[goal] = self._ledger.atom(goal.form)
        return ("atom", -self.literals[goal], 0)

    def _require_all(self, goal: Goal, node: int) -> None:
        premise, weight = self.premise(goal), goal.form[node]
        for arm, (factor, child) in enumerate(goal.children):
            self._deadline.check()
            rows: Weights = {premise: ONE, ("floor", node, arm): weight}
            rows[self._denied(child)] = factor
            self._ledger.prove(rows)
        self.options[goal] = [child for _, child in goal.children]

    def _require_one(self, goal: Goal, node: int) -> None:
        children = list(dict.fromkeys(child for _, child in goal.children))
        recipes = self._absorb(children)
        cases = []
        for arm, (factor, child) in enumerate(goal.children):
            rows: Weights = {self.premise(goal): ONE, ("ceiling", node, arm): -goal.form[node]}
            for other, share in recipes[child]:
                rows[self._denied(other)] = factor * share
            cases.append(rows)
        self._ledger.prove(*cases, split=node)
        self.options[goal] = list(dict.fromkeys(o for c in children for o, _ in recipes[c]))

    def _absorb(self, children: list[Goal]) -> dict[Goal, list[tuple[Goal, Q]]]:
        """Write each alternative in terms of those that must stay.

        A nonnegative combination of alternatives is negative only if one of them is, so it adds
        nothing. This turns the minimum over subsets of a clause back into the clause.
        """
        recipes = {child: [(child, ONE)] if child.form else [] for child in children}
        kept = [child for child in children if child.form]
        if not 2 < len(kept) <= _WIDEST_ABSORPTION:
            return recipes
        dropped = []
        for child in sorted(kept, key=lambda goal: -len(goal.form)):
            others = [other for other in kept if other is not child]
            forms = [other.form for other in others]
            if child.form.keys() <= set[int]().union(*forms):
                shares, _ = cone_membership(forms, child.form, self._deadline)
                if shares is not None:
                    kept = others
                    dropped.append((child, [(others[i], share) for i, share in shares.items()]))
        for child, recipe in reversed(dropped):
            totals: dict[Goal, Q] = {}
            for other, share in recipe:
                for basic, part in recipes[other]:
                    totals[basic] = totals.get(basic, ZERO) + share * part
            recipes[child] = list(totals.items())
        return recipes

    def _derive_clause(self, goal: Goal) -> None:
        """Write a flat goal as a sum of terms c z + b abs(z); one of them must be negative."""
        dimension, nodes = self._model.dimension, self._model.nodes
        switches = [symbol for symbol in goal.form if symbol >= dimension]
        linear = self._model.linear_part(goal.form)
        slopes = _slopes(linear, [nodes[node][0] for node in switches], self._deadline)
        if slopes is None:
            return
        rows = {self.premise(goal): ONE}
        for index, node in enumerate(switches):
            slope, weight = slopes.get(index, ZERO), goal.form[node]
            if weight < -abs(slope):
                return  # this term is negative on both sides
            rows |= term_rows(node, slope, weight)
        self._ledger.prove(rows)

    def _exclude_opposites(self) -> None:
        lines = Lines()
        owners: dict[int, Goal] = {}
        for leaf in self.leaves:
            if leaf.form and max(leaf.form) < self._model.dimension:
                other = owners.setdefault(id(lines.first(leaf.form)), leaf)
                if (factor := ratio(leaf.form, other.form)) < 0:
                    self._ledger.prove({self.premise(leaf): ONE, self.premise(other): -factor})


def _slopes(linear: Form, switches: list[Form], deadline: Deadline) -> Form | None:
    if all(len(switch) == 1 for switch in switches):
        slopes = {
            index: linear[symbol] / value
            for index, switch in enumerate(switches)
            for symbol, value in switch.items()
            if symbol in linear
        }
        return slopes if len(slopes) == len(linear) else None
    if len(switches) > _WIDEST_DENSE_CLAUSE:
        return express(linear, switches, deadline)
    if len(linear) > _LONG_ROW * len(switches):
        # A few coordinates nearly always fix the slopes; one pass over all then confirms them.
        few = list(linear)[: len(switches) + 2]
        sketch, *parts = ({s: form[s] for s in few if s in form} for form in (linear, *switches))
        if (guess := Span(parts).express(sketch)) is None:
            return None
        if is_combination(linear, [(slope, switches[index]) for index, slope in guess.items()]):
            return guess
    return Span(switches).express(linear)
