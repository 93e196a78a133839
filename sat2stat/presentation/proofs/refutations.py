"""A refutation as numbered statements about a point where the function is negative."""

from typing import NamedTuple

from sat2stat.presentation.formulas import Formulas
from sat2stat.presentation.pages import Summand, counted, joined
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.forms import Form, negated, plus
from solvers.kernel.model import arms
from solvers.kernel.proof import Clause, Lemma, Refutation, Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q

_MOST_CLAUSES = 2000  # a longer proof is not worth shortening: what is left would not fit
_LINES_AROUND_A_SUM = 4


def write_refutation(part: Refutation, subject: Subject) -> None:
    page = subject.page
    if subject.formulas and len(part.lemmas) + len(part.steps) <= page.notation.most(_MOST_CLAUSES):
        argument = Argument(part)
        if page.reserve(sum(map(_lines, argument.deductions.values()))):
            _Contradiction(part, argument, subject, subject.formulas).write()
            return
    sums = sum(len(lemma.cases) for lemma in part.lemmas)
    page.say(
        f"In outline: suppose that ${subject.label} < 0$ at some point.",
        f"The certificate has {counted(sums, 'sum')} of inequalities, each giving $0 < 0$ and so "
        "ruling out a combination of signs at that point.",
        f"It then shows, in {counted(len(part.steps), 'step')} of pure logic, that no "
        "combination is left."
        if part.steps
        else "Together they leave no combination, so there is no such point.",
    )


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
    """A refutation, cut down to what a reader needs.

    Deductions that the final contradiction does not use are dropped. An inequality that is itself
    a sum of others is replaced by that sum where it is used, which turns a chain of small lemmas
    into one sum. Sums stay sums to 0 < 0 under that, since the replacement is at least as strict.
    `deductions` holds the needed ones by position, in order; the last clause is empty.
    """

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


def _lines(deduction: Deduction) -> int:
    if deduction.lemma is None:
        return 1 + len(deduction.chain) // 2
    return sum(len(weights) + _LINES_AROUND_A_SUM for weights in deduction.lemma.cases)


class _Contradiction:
    def __init__(
        self, part: Refutation, argument: Argument, subject: Subject, formulas: Formulas
    ) -> None:
        self._part, self._argument, self._formulas = part, argument, formulas
        self._page, self._nodes, self._label = subject.page, subject.model.nodes, subject.label
        self._numbers = {old: f"({new})" for new, old in enumerate(argument.deductions, 1)}

    def write(self) -> None:
        page, has_steps = self._page, len(self._numbers) > 1
        page.say(
            f"Suppose that ${self._label} < 0$ at some point.",
            "All statements below are about that point." if has_steps else "",
        )
        for position, deduction in self._argument.deductions.items():
            literals = dict.fromkeys(deduction.clause)
            opening = [self._numbers[position]] if has_steps else []
            ending = f"So there is no such point: ${self._label} >= 0$ everywhere."
            if literals:
                supposed = joined([self._statement(-literal) for literal in literals])
                opening.append(f"Suppose also that {supposed}.")
                ending = f"So {joined([*map(self._statement, literals)], 'or')}."
            if deduction.lemma is None:
                page.say(*opening, self._chain(deduction), ending)
            else:
                self._sums(deduction.lemma, deduction.facts, opening)
                page.say("This is absurd.", ending)

    def _chain(self, deduction: Deduction) -> str:
        links = "; ".join(
            f"{self._numbers[earlier]} gives {self._statement(forced)}"
            for earlier, forced in deduction.chain
            if forced is not None
        )
        lead = f"{'Then' if deduction.clause else 'Now'} {links}. " if links else ""
        return f"{lead}This contradicts {self._numbers[deduction.chain[-1][0]]}."

    def _sums(self, lemma: Lemma, facts: dict[int, int], opening: list[str]) -> None:
        page, split = self._page, lemma.split
        leads = [" ".join([*opening, "Add these inequalities:"])]
        if split is not None:
            values = [f"${self._formulas.form(arm)}$" for arm in arms(self._nodes[split])]
            node = self._formulas.symbol(split)
            page.say(*opening, f"The value of ${node}$ is {joined(values, 'or')}.")
            leads = [f"If it is {value}, add these inequalities:" for value in values]
        for case, (lead, weights) in enumerate(zip(leads, lemma.cases, strict=True)):
            page.say(lead)
            page.add_up(self._summand(row, w, facts, (split, case)) for row, w in weights.items())

    def _summand(
        self, row: Row, weight: Q, facts: dict[int, int], split: tuple[int | None, int]
    ) -> Summand:
        (kind, index, arm), write = row, self._formulas.form
        if kind == "goal":
            return Summand(
                weight, f"{write(self._part.goal)} < 0", f"${self._label} < 0$, as supposed"
            )
        literal = self._argument.condition(row, split) or 0
        source = f"by {self._numbers[facts[literal]]}" if literal in facts else ""
        if kind in ("atom", "sign"):
            form, is_strict = self._inequality(literal)
            if kind == "sign" and len(self._nodes[index]) == 1:
                weight *= 2  # the arms of abs(z) differ by 2z
            inequality = f"{write(form)} {'<' if is_strict else '<='} 0"
            return Summand(weight, inequality, source or "as supposed")
        node, value = self._formulas.symbol(index), arms(self._nodes[index])[arm]
        gap = plus(value, -ONE, {index: ONE})
        if kind == "floor":
            return Summand(weight, f"{write(gap)} <= 0", f"${node} >= {write(value)}$ always")
        why = (
            f", since {self._statement(literal)} {source}".rstrip() if literal else " in this case"
        )
        return Summand(weight, f"{write(negated(gap))} <= 0", f"${node} = {write(value)}${why}")

    def _inequality(self, literal: int) -> tuple[Form, bool]:
        """A literal as form < 0 if strict, or else as form <= 0."""
        booleans = self._part.booleans
        meaning = booleans[abs(literal) - 1] if 0 < abs(literal) <= len(booleans) else {}
        if isinstance(meaning, dict):
            return (meaning, True) if literal >= 0 else (negated(meaning), False)
        node = self._nodes[meaning]
        gap = node[0] if len(node) == 1 else plus(node[0], -ONE, node[1])
        return (gap, True) if literal < 0 else (negated(gap), False)

    def _statement(self, literal: int) -> str:
        form, is_strict = self._inequality(literal)
        write = self._formulas.form
        return f"${write(form)} < 0$" if is_strict else f"${write(negated(form))} >= 0$"
