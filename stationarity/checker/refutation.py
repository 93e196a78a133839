"""Check a proof that a model has no descent. Nothing here is shared with the engines' search.

Merges replace abs(c z) by abs(c) abs(z), which keeps the function. It is then written as a sum of
goals, and has no descent if no goal is ever negative. So suppose that a goal is negative at some
point. That point gives every node a value and every Boolean a truth value. A lemma's clause is true
there: if all its literals were false, its rows would all hold, yet positive multiples of them sum
to 0 < 0. A step's clause follows from earlier ones by unit propagation, so it is true as well. But
the last clause is empty, and so false: there is no such point.
"""

from collections.abc import Sequence

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, combination, scaled, substituted
from solvers.kernel.model import Model, Node
from solvers.kernel.proof import Clause, Lemma, Merge, Proof, Refutation, Step, Weights
from solvers.kernel.rational import ONE, Q
from stationarity.checker.outcome import Invalid, require

__all__ = ["Invalid", "apply_merges", "check_proof", "require"]


def check_proof(model: Model, proof: Proof, deadline: Deadline) -> None:
    model = apply_merges(model, proof.merges, deadline)
    whole = combination((ONE, part.goal) for part in proof.parts)
    require(whole == model.output, "the proof is for another function")
    for part in proof.parts:
        rules = _Rules(model, part)
        for number, lemma in enumerate(part.lemmas, 1):
            deadline.check()
            try:
                rules.check(lemma)
            except Invalid as error:
                raise Invalid(f"lemma {number}: {error}") from None
        _check_steps([lemma.clause for lemma in part.lemmas], part.steps, deadline)


def apply_merges(model: Model, merges: Sequence[Merge], deadline: Deadline) -> Model:
    """The same function without the merged nodes."""
    waiting = {merge.node: merge for merge in merges}
    require(len(waiting) == len(merges), "a node is merged twice")
    nodes: dict[int, Node] = {}
    replacements: dict[int, Form] = {}
    for symbol, original in model.nodes.items():
        deadline.check()
        node = tuple([substituted(form, replacements) for form in original])
        if symbol not in waiting:
            nodes[symbol] = node
            continue
        _, into, factor = waiting.pop(symbol)
        # With the factor 0 the node is abs(0), whatever `into` is.
        target = nodes.get(into, ()) if factor else ({},)
        if len(target) != 1 or node != (scaled(factor, target[0]),):
            raise Invalid(f"the merge of node {symbol} does not hold")
        replacements[symbol] = {into: abs(factor)} if factor else {}
    require(not waiting, "a merge names a node that does not exist")
    return Model(model.dimension, nodes, substituted(model.output, replacements))


class _Rules:
    """Checks lemmas in order. A lemma with one literal is a fact that later ones may use."""

    def __init__(self, model: Model, part: Refutation) -> None:
        self._nodes = model.nodes
        self._goal = part.goal
        self._facts: set[int] = set()
        self._atoms: dict[int, Form] = {}
        self._switches: dict[int, int] = {}
        for number, meaning in enumerate(part.booleans, 1):
            if isinstance(meaning, dict):
                self._atoms[number] = meaning
            else:
                # With a third arm, the larger of the first two need not be the node's value.
                require(self._arm_count(meaning) == 2, f"Boolean {number} needs a two-armed node")
                self._switches[meaning] = number

    def check(self, lemma: Lemma) -> None:
        cases = 1 if lemma.split is None else self._arm_count(lemma.split)
        require(len(lemma.cases) == cases, "it does not cover every case")
        assumed = {-literal for literal in lemma.clause}
        for case, weights in enumerate(lemma.cases):
            self._check_contradiction(weights, assumed, (lemma.split, case))
        if len(lemma.clause) == 1:
            self._facts.add(lemma.clause[0])

    def _check_contradiction(
        self, weights: Weights, assumed: set[int], largest: tuple[int | None, int]
    ) -> None:
        """`largest` is the node and the arm that this case of a split takes for its value."""
        total: Form = {}
        strict = False
        for (kind, index, arm), weight in weights.items():
            require(weight > 0, "a multiplier is not positive")
            needs = None
            if kind == "goal":
                add_into(total, weight, self._goal)
                strict = True
            elif kind == "atom":
                require(abs(index) in self._atoms, "a row names an unknown atom")
                add_into(total, weight if index > 0 else -weight, self._atoms[abs(index)])
                strict, needs = strict or index > 0, index
            elif kind == "floor":
                self._add_arm(total, weight, index, arm)
                add_into(total, ONE, {index: -weight})
            elif kind == "ceiling":
                self._add_arm(total, -weight, index, arm)
                add_into(total, ONE, {index: weight})
                if (index, arm) != largest:
                    needs = self._switch(index) * (1 if arm == 0 else -1)
            else:
                require(kind == "sign", "a row has an unknown kind")
                self._add_arm(total, weight, index, 0)
                self._add_arm(total, -weight, index, 1)
                strict, needs = True, -self._switch(index)
            if needs is not None and needs not in assumed and needs not in self._facts:
                raise Invalid(f"the row {kind} {index} is used without its literal")
        require(strict and not total, "the rows do not sum to 0 < 0")

    def _arm_count(self, node: int) -> int:
        require(node in self._nodes, "it names a node that does not exist")
        return max(2, len(self._nodes[node]))

    def _switch(self, node: int) -> int:
        require(node in self._switches, "a row needs a Boolean that its node lacks")
        return self._switches[node]

    def _add_arm(self, total: Form, weight: Q, node: int, arm: int) -> None:
        require(0 <= arm < self._arm_count(node), "it names an arm that does not exist")
        forms = self._nodes[node]
        if len(forms) == 1:
            add_into(total, -weight if arm else weight, forms[0])
        else:
            add_into(total, weight, forms[arm])


def _check_steps(lemmas: list[Clause], steps: Sequence[Step], deadline: Deadline) -> None:
    """Reverse unit propagation with hints, as in LRAT."""
    clauses = [frozenset[int](), *map(frozenset, lemmas)]  # numbers start at 1
    for clause, hints in steps:
        deadline.check()
        number = len(clauses)
        if not hints or min(hints) < 1 or max(hints) >= number:
            raise Invalid(f"step {number}: a hint names no earlier clause")
        false = set(clause)
        for hint in hints:
            undecided = clauses[hint] - false
            if not undecided:
                break
            try:
                (unit,) = undecided
            except ValueError:
                raise Invalid(f"step {number}: hint {hint} is not a unit clause") from None
            false.add(-unit)
        else:
            raise Invalid(f"step {number}: the hints reach no conflict")
        clauses.append(frozenset(clause))
    require(len(clauses) > 1 and not clauses[-1], "the proof does not end in the empty clause")
