"""Check a proof that a model has no descent. Nothing here is shared with the engines' search.

Merges replace abs(c z) by abs(c) abs(z), which keeps the function. It is then written as a sum of
goals, and has no descent if no goal is ever negative. So suppose that a goal is negative at some
point. That point gives every node a value and every Boolean a truth value. A lemma's clause is true
there: if all its literals were false, its rows would all hold, yet positive multiples of them sum
to 0 < 0. A step's clause follows from earlier ones by unit propagation, so it is true as well. But
the last clause is empty, and so false: there is no such point. `certificate` lists the other parts.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import compress, pairwise

import numpy as np

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, combination
from solvers.kernel.integers import Indices, times
from solvers.kernel.lists import chunks, compact, starts_of
from solvers.kernel.model import Model
from solvers.kernel.node_table import NodeTable
from solvers.kernel.proof import Lemma, Part, Proof, Refutation, Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.kernel.rows import Rows, fractions
from stationarity.exact.check.certificate import rule_of, type_of
from stationarity.exact.check.merges import apply_merges
from stationarity.exact.check.outcome import Invalid, require
from stationarity.exact.check.steps import check_steps

_STORED, _SYMBOL, _FORM = range(3)  # a source is 3 * index + kind
_FEW_TERMS = 200  # below this, dictionaries beat the fixed cost of arrays
_BATCH_TERMS = 1 << 15  # that wait in lists
_CHUNK_NONZEROS = 1 << 17  # between looks at the deadline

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

    def __init__(self, sums: "Sums", part: Refutation) -> None:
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


class Sums:
    """Checks that weighted sums of forms vanish, many at a time, as one product of exact arrays.

    It names forms by numbers, their sources, so that those of a large model stay in its arrays.
    """

    def __init__(self, model: Model, deadline: Deadline) -> None:
        self._nodes, self._deadline = model.nodes, deadline
        self._forms: list[Form] = []
        self._sources: dict[int, range] = {}
        self._definitions = array("q")  # four numbers for each term
        self._clear()

    def _clear(self) -> None:
        self._terms: list[int] = []
        self._weights: list[Q] = []
        self._starts = [0]
        self._lemmas: list[int] = []

    def form(self, form: Form) -> int:
        self._forms.append(form)
        return 3 * len(self._forms) - 3 + _FORM

    @staticmethod
    def symbol(symbol: int) -> int:
        return 3 * symbol + _SYMBOL

    def node(self, symbol: int) -> range:
        """The sources of a node's forms; none if there is no such node."""
        if symbol not in self._sources:
            first = stop = 0
            if isinstance(nodes := self._nodes, NodeTable):
                place = bisect_left(nodes.symbols.data, symbol)
                if place < len(nodes.symbols) and nodes.symbols.item(place) == symbol:
                    first, stop = 3 * nodes.starts.item(place), 3 * nodes.starts.item(place + 1)
            else:
                first = 3 * len(self._forms) + _FORM
                self._forms.extend(nodes.get(symbol, ()))
                stop = 3 * len(self._forms)
            self._sources[symbol] = range(first, stop, 3)
        return self._sources[symbol]

    def term(self, first: int, first_sign: int, second: int, second_sign: int) -> int:
        """A number for the signed sum of two sources. The sign 0 leaves one out."""
        self._definitions.extend((first, first_sign, second, second_sign))
        return len(self._definitions) // 4 - 1

    def claim_zero(self, lemma: int, terms: list[int], weights: Iterable[Q]) -> None:
        """Note a sum. It is not checked before `settle`."""
        self._terms += terms
        self._weights += weights
        self._starts.append(len(self._terms))
        self._lemmas.append(lemma)

    @property
    def is_full(self) -> bool:
        return len(self._terms) >= _BATCH_TERMS

    def settle(self) -> None:
        """Check the sums that were noted."""
        sizes = self._sizes_in_arrays() if len(self._terms) > _FEW_TERMS else self._sizes_in_forms()
        for lemma in compress(self._lemmas, sizes):
            raise Invalid(f"lemma {lemma}: the rows do not sum to 0 < 0")
        self._clear()

    def _sizes_in_forms(self) -> Iterator[int]:
        """How many symbols are left in each sum."""
        for first, stop in pairwise(self._starts):
            self._deadline.check()
            total: Form = {}
            for term, weight in zip(
                self._terms[first:stop], self._weights[first:stop], strict=True
            ):
                for place in (4 * term, 4 * term + 2):
                    source, sign = self._definitions[place : place + 2]
                    if sign:
                        add_into(total, weight if sign > 0 else -weight, self._form_of(source))
            yield len(total)

    def _form_of(self, source: int) -> Form:
        index, kind = divmod(source, 3)
        if kind == _STORED and isinstance(self._nodes, NodeTable):
            return self._nodes.rows[index]
        return self._forms[index] if kind == _FORM else {index: ONE}

    def _sizes_in_arrays(self) -> Iterator[int]:
        terms = np.frombuffer(self._definitions, np.int64).reshape(-1, 4)[self._terms].ravel()
        sources, places = compact(terms[::2])
        forms = self._rows_of(sources)
        above, below = fractions(self._weights)
        weights = Rows.from_fractions(
            2 * np.array(self._starts), places, times(above.repeat(2), terms[1::2]), below.repeat(2)
        )
        nonzeros_before = starts_of(forms.lengths[weights.symbols])[weights.starts]
        for span in chunks(nonzeros_before, _CHUNK_NONZEROS):
            self._deadline.check()
            yield from (weights.between(*span) @ forms).lengths.tolist()

    def _rows_of(self, sources: Indices) -> Rows:
        indices, kinds = np.divmod(sources, 3)
        forms = [self._forms[index] for index in indices[kinds == _FORM].tolist()]
        symbols = set[int]().union(*forms)
        fits = min(symbols, default=0) >= 0 and max(symbols, default=0) < 2**63
        require(fits, "a form has a symbol that cannot exist")
        parts = [Rows.units(indices[kinds == _SYMBOL]), Rows.of(forms)]
        if isinstance(self._nodes, NodeTable):
            parts.insert(0, self._nodes.rows.take(indices[kinds == _STORED]))
        return Rows.stack(*parts).take(np.argsort(np.argsort(kinds, kind="stable")))
