"""Check a proof that a model has no descent. Nothing here is shared with the engines' search.

Merges replace abs(c z) by abs(c) abs(z), which keeps the function. It is then written as a sum of
goals, and has no descent if no goal is ever negative. So suppose that a goal is negative at some
point. That point gives every node a value and every Boolean a truth value. A lemma's clause is true
there: if all its literals were false, its rows would all hold, yet positive multiples of them sum
to 0 < 0. A step's clause follows from earlier ones by unit propagation, so it is true as well. But
the last clause is empty, and so false: there is no such point. Other kinds of part are in `parts`.
"""

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import combination
from solvers.kernel.model import Model
from solvers.kernel.proof import Lemma, Part, Proof, Refutation, Row, Weights
from solvers.kernel.rational import ONE, ZERO
from stationarity.exact.check.merges import apply_merges
from stationarity.exact.check.outcome import Invalid, require
from stationarity.exact.check.parts import rule_of, type_of
from stationarity.exact.check.steps import check_steps
from stationarity.exact.check.sums import Sums

_Meaning = tuple[int, bool, int | None]
"""A row's term in `Sums`, whether it is strictly below 0, and the literal under which it holds:
None if it always does, and 0, which is never true, if its node has no Boolean."""


def check_proof(model: Model, proof: Proof, deadline: Deadline) -> None:
    model = apply_merges(model, proof.merges, deadline)
    whole = combination((ONE, part.goal) for part in proof.parts)
    require(whole == model.output, "the proof is for another function")
    if refutations := [part for part in proof.parts if isinstance(part, Refutation)]:
        _check_refutations(model, refutations, deadline)
    for part in proof.parts:
        if not isinstance(part, Refutation):
            _check_other(model, part, deadline)


def _check_other(model: Model, part: Part, deadline: Deadline) -> None:
    rule = rule_of(type_of(part))
    known = all(0 <= s < model.dimension or s in model.nodes for s in part.goal)
    require(known, "a goal uses an unknown symbol")
    deadline.check()
    rule.check(model.with_output(part.goal), part, deadline)


def _check_refutations(model: Model, parts: list[Refutation], deadline: Deadline) -> None:
    sums = Sums(model, deadline)
    for part in parts:
        rules = _Rules(sums, part)
        for number, lemma in enumerate(part.lemmas, 1):
            deadline.check()
            try:
                rules.check(number, lemma)
            except Invalid as error:
                raise Invalid(f"lemma {number}: {error}") from None
            if sums.is_full:
                sums.settle()
    sums.settle()
    for part in parts:
        check_steps([lemma.clause for lemma in part.lemmas], part.steps, deadline)


class _Rules:
    """Checks lemmas in order, but for their sums, which go to `sums`.

    A lemma with one literal is a fact that later ones may use.
    """

    def __init__(self, sums: Sums, part: Refutation) -> None:
        self._sums = sums
        self._goal = sums.form(part.goal)
        self._facts: set[int] = set()
        self._atoms: dict[int, int] = {}
        self._switches: dict[int, int] = {}
        self._meanings: dict[Row, _Meaning] = {}
        for number, meaning in enumerate(part.booleans, 1):
            if isinstance(meaning, dict):
                self._atoms[number] = sums.form(meaning)
            else:
                # With a third arm, the larger of the first two need not be the node's value.
                require(self._arm_count(meaning) == 2, f"Boolean {number} needs a two-armed node")
                self._switches[meaning] = number

    def check(self, number: int, lemma: Lemma) -> None:
        clause, cases, split = lemma
        count = 1 if split is None else self._arm_count(split)
        require(len(cases) == count, "it does not cover every case")
        false = set(clause)
        for case, weights in enumerate(cases):
            terms = self._terms(weights, false, ("ceiling", split, case))
            self._sums.claim_zero(number, terms, weights.values())
        if len(clause) == 1:
            self._facts.add(clause[0])

    def _terms(self, weights: Weights, false: set[int], granted: object) -> list[int]:
        """`granted` is the row by which this case of a split takes an arm for the node's value."""
        terms, any_strict, meanings = [], False, self._meanings
        for row, weight in weights.items():
            if weight <= ZERO:
                raise Invalid("a multiplier is not positive")
            if (meaning := meanings.get(row)) is None:
                meaning = meanings[row] = self._meaning(row)
            term, strict, needs = meaning
            holds = needs is None or (needs and (-needs in false or needs in self._facts))
            if not holds and row != granted:
                raise Invalid(f"the row {row[0]} {row[1]} is used without its literal")
            terms.append(term)
            any_strict |= strict
        require(any_strict, "the rows do not sum to 0 < 0")
        return terms

    def _meaning(self, row: Row) -> _Meaning:
        kind, index, arm = row
        term = self._sums.term
        if kind == "goal":
            return term(self._goal, 1, self._goal, 0), True, None
        if kind == "atom":
            require(abs(index) in self._atoms, "a row names an unknown atom")
            atom = self._atoms[abs(index)]
            return term(atom, 1 if index > 0 else -1, atom, 0), index > 0, index
        switch = self._switches.get(index, 0)
        if kind == "sign":
            second, sign = self._arm(index, 1)
            return term(*self._arm(index, 0), second, -sign), True, -switch
        source, sign = self._arm(index, arm)
        if kind == "floor":
            return term(source, sign, Sums.symbol(int(index)), -1), False, None
        require(kind == "ceiling", "a row has an unknown kind")
        return term(source, -sign, Sums.symbol(int(index)), 1), False, -switch if arm else switch

    def _arm_count(self, node: int) -> int:
        forms = len(self._sums.node(node))
        require(forms > 0, "it names a node that does not exist")
        return max(2, forms)

    def _arm(self, node: int, arm: int) -> tuple[int, int]:
        """Its source and its sign."""
        require(0 <= arm < self._arm_count(node), "it names an arm that does not exist")
        sources = self._sums.node(node)
        return (sources[arm], 1) if len(sources) > 1 else (sources[0], -1 if arm else 1)
