"""A refutation, cut down to what a reader needs.

Deductions that the final contradiction does not use are dropped. An inequality that is itself a
sum of others is replaced by that sum where it is used, which turns a chain of small lemmas into
one sum. Sums stay sums to 0 < 0 under that, since the replacement is at least as strict.
"""

from typing import NamedTuple

from solvers.kernel.proof import Clause, Lemma, Refutation, Row, Weights
from solvers.kernel.rational import ONE, ZERO


class Deduction(NamedTuple):
    """A clause, by a lemma's sums or by a chain of earlier deductions.

    `facts` says which deduction gave each literal that a lemma uses without assuming it. Each
    link of `chain` is a deduction and the literal that it forces, or None for the conflict.
    """

    clause: Clause
    lemma: Lemma | None
    facts: dict[int, int]
    chain: tuple[tuple[int, int | None], ...] = ()


class Argument:
    """`deductions` holds the needed ones by position, in order; the last clause is empty."""

    def __init__(self, part: Refutation) -> None:
        meanings = list(enumerate(part.booleans, 1))
        self._switches = {node: number for number, node in meanings if isinstance(node, int)}
        self._facts: dict[int, int] = {}
        self._sums: dict[int, Weights] = {}
        self._all: list[Deduction] = []
        self._first: dict[frozenset[int], int] = {}
        for lemma in part.lemmas:
            self._add_lemma(lemma)
        for clause, hints in part.steps:
            self._add(Deduction(clause, None, {}, self._chain(clause, list(hints))))
        needed = {self._first[frozenset()]}
        for position in reversed(range(len(self._all))):
            if position in needed:
                needed.update(self._all[position].facts.values())
                needed.update(earlier for earlier, _ in self._all[position].chain)
        self.deductions = {position: self._all[position] for position in sorted(needed)}

    def condition(self, row: Row, split: tuple[int | None, int]) -> int | None:
        """The literal under which a row holds, in one case of a split; None if it needs none."""
        kind, index, arm = row
        if kind == "atom":
            return index
        if kind == "sign":
            return -self._switches[index]
        if kind == "ceiling" and (index, arm) != split:
            return self._switches[index] * (-1 if arm else 1)
        return None

    def _add(self, deduction: Deduction) -> None:
        self._first.setdefault(frozenset(deduction.clause), len(self._all))
        self._all.append(deduction)

    def _add_lemma(self, lemma: Lemma) -> None:
        cases = tuple(self._expanded(weights, lemma.clause) for weights in lemma.cases)
        facts = {
            needed: self._facts[needed]
            for case, weights in enumerate(cases)
            for row in weights
            if (needed := self.condition(row, (lemma.split, case))) and -needed not in lemma.clause
        }
        if len(lemma.clause) == 1 and (literal := lemma.clause[0]) not in self._facts:
            self._facts[literal] = len(self._all)
            rest = {row: w for row, w in cases[0].items() if row[:2] != ("atom", -literal)}
            denied = sum(cases[0].values(), ZERO) - sum(rest.values(), ZERO)
            if lemma.split is None and denied:
                self._sums[literal] = {row: weight / denied for row, weight in rest.items()}
        self._add(Deduction(lemma.clause, lemma._replace(cases=cases), facts))

    def _expanded(self, weights: Weights, clause: Clause) -> Weights:
        total: Weights = {}
        for row, weight in weights.items():
            kind, literal, _ = row
            is_sum = kind == "atom" and literal in self._sums and -literal not in clause
            for term, factor in (self._sums[literal] if is_sum else {row: ONE}).items():
                total[term] = total.get(term, ZERO) + weight * factor
        return total

    def _chain(self, clause: Clause, hints: list[int]) -> tuple[tuple[int, int | None], ...]:
        false = set(clause)
        links: list[tuple[int, int | None]] = []
        for hint in hints:
            literals = frozenset(self._all[hint - 1].clause)
            forced = next(iter(literals - false), None)
            links.append((self._first[literals], forced))
            if forced is None:
                break
            false.add(-forced)
        return tuple(links)
