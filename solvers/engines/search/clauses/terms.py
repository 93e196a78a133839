"""Bound each term of a sum of nonnegative terms by what is left of the function.

A penalty function is often rest + h_1 + ... + h_m, where no h is ever negative and the rest is
short. It is negative only where rest + h_k < 0 for every k. Nothing cancels when the whole sum is
peeled, but these small goals peel well. The terms need not be written as such: the multipliers of
the rows that always hold reveal them.

A *light* term levels off at a share s < 1 of -rest, so its bound says nothing. Its goal is then
s rest + h < 0, which may fail, but for fewer than 1/s terms. Clauses count those failures.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from solvers.engines.epigraph import Epigraph, stranded
from solvers.engines.ledger import Ledger
from solvers.exact.linalg import ratio
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination, negated, plus
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Weights
from solvers.kernel.rational import ONE, Q

MOST_FAILURES = 12  # that are counted; the clauses grow with the square of this
_MOST_NODES_LEFT = 2  # in the rest; with more, the bounded terms would not peel
_MOST_NONZEROS = 300_000  # beyond this, the LP could take seconds


class Term(NamedTuple):
    form: Form
    floors: Weights
    """Rows that sum to minus the form."""
    share: Q = ONE


class TermSum(NamedTuple):
    rest: Form
    terms: list[Term]
    others: Weights
    """The floors of the terms that hold no concave node, and so get no goal."""

    def goals(self) -> list[Form]:
        return [plus(term.form, term.share, self.rest) for term in self.terms]


def nonnegative_terms(model: Model, deadline: Deadline) -> TermSum | None:
    """The output as a short rest plus terms, if at least two of them hold a concave node."""
    if model.table.rows.starts[-2] > _MOST_NONZEROS or stranded(model) > _MOST_NODES_LEFT:
        return None
    split = Epigraph(model, deadline).sparsest()
    if split is None or sum(s >= model.dimension for s in split.rest) > _MOST_NODES_LEFT:
        return None
    by_node: dict[int, Weights] = {}
    for row, weight in split.floors.items():
        by_node.setdefault(row[1], {})[row] = weight
    ledger, bent = Ledger(model), set(model.concave_nodes([model.output]))
    for symbol, node in model.nodes.items():
        if not all(map(bent.isdisjoint, node)):
            bent.add(symbol)
    terms, others = [], Weights()
    for symbol, rows in by_node.items():
        deadline.check()
        if symbol in bent:
            terms.append(Term(negated(ledger.total(rows)), rows))
        else:
            others |= rows
    return TermSum(split.rest, terms, others) if len(terms) > 1 else None


class TermBounds:
    """Proves what a negative output says about the atoms of the terms' goals.

    Both proofs halve the terms again and again. That takes m log m rows, where dropping one term
    at a time would take m^2.
    """

    def __init__(self, ledger: Ledger, terms: TermSum, deadline: Deadline) -> None:
        self._ledger, self._terms, self._deadline = ledger, terms, deadline
        self.atoms = [ledger.atom(form) for form in terms.goals()]
        indices = range(len(terms.terms))
        self.rest = self._ledger.implied({GOAL: ONE, **terms.others, **self._floors(indices)})
        """The row rest < 0."""
        heavy = [index for index in indices if terms.terms[index].share == 1]
        light = [index for index in indices if terms.terms[index].share < 1]
        if heavy:
            self._bound_each({GOAL: ONE, **terms.others, **self._floors(light)}, heavy)
        if light:
            self._unit = min(terms.terms[index].share for index in light)
            self._too_many = math.ceil(1 / self._unit)
            below = self._count(light)
            if len(below) == self._too_many:
                self._refute({GOAL: ONE, **terms.others, **self._floors(heavy)}, below[-1])

    def _bound_each(self, rows: Weights, indices: Sequence[int]) -> None:
        """The rows sum to the rest plus these terms."""
        self._deadline.check()
        if len(indices) == 1:
            self._refute(rows, self.atoms[indices[0]])
            return
        premise = self._ledger.implied(rows)
        first, second = indices[: len(indices) // 2], indices[len(indices) // 2 :]
        for kept, dropped in ((first, second), (second, first)):
            self._bound_each({premise: ONE, **self._floors(dropped)}, kept)

    def _count(self, indices: Sequence[int]) -> list[int]:
        """Atoms that say that these terms sum to less than 1, 2, ... units of -rest."""
        self._deadline.check()
        if len(indices) == 1:
            return [self.atoms[indices[0]]]
        halves = indices[: len(indices) // 2], indices[len(indices) // 2 :]
        first, second = (
            [self._floors(half), *({("atom", -atom, 0): ONE} for atom in self._count(half))]
            for half in halves
        )
        total = combination((ONE, self._terms.terms[index].form) for index in indices)
        atoms = []
        for units in range(1, min(len(indices), self._too_many) + 1):
            atoms.append(self._ledger.atom(plus(total, units * self._unit, self._terms.rest)))
            for left, rows in enumerate(first[: units + 1]):
                if units - left < len(second):
                    self._refute({("atom", atoms[-1], 0): ONE, **rows, **second[units - left]})
        return atoms

    def _refute(self, rows: Weights, denied: int | None = None) -> None:
        """The rows, with the negation of an atom, sum to zero or a positive multiple of -rest."""
        rows = rows if denied is None else {**rows, ("atom", -denied, 0): ONE}
        if self._terms.rest:
            symbol, value = next(iter(self._terms.rest.items()))
            forms = ((weight, self._ledger.inequality(row)[0]) for row, weight in rows.items())
            if excess := sum(weight * form.get(symbol, 0) for weight, form in forms):
                rows = {**rows, self.rest: -excess / value}
        self._ledger.prove(rows)

    def _floors(self, indices: Sequence[int]) -> Weights:
        return {row: w for index in indices for row, w in self._terms.terms[index].floors.items()}


def multiple_of(form: Form, rest: Form) -> Q | None:
    """The c with form = c rest, if there is one other than zero."""
    if not form or form.keys() != rest.keys():
        return None
    factor = ratio(form, rest)
    return None if plus(form, -factor, rest) else factor
