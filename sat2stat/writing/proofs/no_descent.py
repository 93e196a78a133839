"""Proofs that a function is nowhere negative. Each kind of part has one function, `write_part`."""

from functools import singledispatch

from sat2stat.writing.model_formulas import Formulas
from sat2stat.writing.page import Summand, counted, joined
from sat2stat.writing.proofs.argument import Argument, Deduction
from sat2stat.writing.proofs.subject import Subject
from solvers.kernel.forms import Form, negated, plus
from solvers.kernel.model import arms
from solvers.kernel.proof import Clause, Proof, Refutation, Row
from solvers.kernel.rational import ONE, Q

MOST_PARTS = 12  # that are discussed one by one
_MOST_CLAUSES = 2000  # a longer proof is not worth shortening: what is left would not fit
_LINES_AROUND_A_SUM = 4


def write_proof(subject: Subject, proof: Proof) -> None:
    """Show that the subject is at least 0 everywhere."""
    subject = subject.merged(proof.merges)
    page, formulas, parts = subject.page, subject.formulas, proof.parts
    label, nonnegative = page.math(subject.label), f"{page.notation.at_least} 0"
    if not subject.model.output:
        page.say(f"As {label} is zero everywhere, there is nothing more to show.")
        return
    if len(parts) == 1:
        write_part(parts[0], subject)
        subject.define("Above,")
        return
    page.say(
        f"The function {label} is a sum of {len(parts):,} terms, and we show that each is "
        "nowhere negative."
    )
    for part in parts[:MOST_PARTS]:
        term = subject.summand(subject.names.numbered("q"), part.goal)
        equation = f" = {formulas.form(part.goal)}" if formulas else ""
        page.say(f"Take the term {page.math(term.label + equation)}.")
        write_part(part, term)
        term.define("Above,")
    if len(parts) > MOST_PARTS:
        page.say(f"The certificate treats {counted(len(parts) - MOST_PARTS, 'more term')} alike.")
    page.say(f"Adding the terms gives {page.math(f'{subject.label} {nonnegative}')} everywhere.")


@singledispatch
def write_part(part: object, subject: Subject) -> None:
    """Show that the subject, which is the part's goal, is at least 0 everywhere."""
    label = subject.page.math(subject.label)
    subject.page.say(f"The certificate shows that {label} is nowhere negative; we omit how.")


@write_part.register
def _refutation(part: Refutation, subject: Subject) -> None:
    page = subject.page
    if subject.formulas is not None and len(part.lemmas) + len(part.steps) <= _MOST_CLAUSES:
        argument = Argument(part)
        if page.reserve(sum(map(_lines, argument.deductions.values()))):
            _Contradiction(part, argument, subject, subject.formulas).write()
            return
    sums = sum(len(lemma.cases) for lemma in part.lemmas)
    page.say(
        f"In outline: suppose that {page.math(f'{subject.label} < 0')} at some point.",
        f"The certificate has {counted(sums, 'sum')} of inequalities, each giving "
        f"{page.math('0 < 0')} and so ruling out a combination of signs at that point.",
        f"It then shows, in {counted(len(part.steps), 'step')} of pure logic, that no "
        "combination is left."
        if part.steps
        else "Together they leave no combination, so there is no such point.",
    )


def _lines(deduction: Deduction) -> int:
    if deduction.lemma is None:
        return 1 + len(deduction.chain) // 2
    return sum(len(weights) + _LINES_AROUND_A_SUM for weights in deduction.lemma.cases)


class _Contradiction:
    """Writes an argument as numbered statements about a point where the goal is negative."""

    def __init__(
        self, part: Refutation, argument: Argument, subject: Subject, formulas: Formulas
    ) -> None:
        self._part, self._argument, self._formulas = part, argument, formulas
        self._page, self._nodes, self._label = subject.page, subject.model.nodes, subject.label
        self._math, self._notation = subject.page.math, subject.page.notation
        self._numbers = {old: f"({new})" for new, old in enumerate(argument.deductions, 1)}

    def write(self) -> None:
        page, math = self._page, self._math
        page.say(
            f"Suppose that {math(f'{self._label} < 0')} at some point.",
            "All statements below are about that point." if len(self._numbers) > 1 else "",
        )
        for position, deduction in self._argument.deductions.items():
            number = self._numbers[position] if len(self._numbers) > 1 else ""
            supposed = [self._statement(-literal) for literal in dict.fromkeys(deduction.clause)]
            opening = [number, f"Suppose also that {joined(supposed)}." if supposed else ""]
            if deduction.lemma is None:
                page.say(*opening, self._chain(deduction), self._conclusion(deduction.clause))
            else:
                self._sums(deduction, opening)
                page.say("This is absurd.", self._conclusion(deduction.clause))

    def _conclusion(self, clause: Clause) -> str:
        if clause:
            return f"So {joined([*map(self._statement, dict.fromkeys(clause))], 'or')}."
        claim = self._math(f"{self._label} {self._notation.at_least} 0")
        return f"So there is no such point: {claim} everywhere."

    def _chain(self, deduction: Deduction) -> str:
        links = [
            f"{self._numbers[earlier]} gives {self._statement(forced)}"
            for earlier, forced in deduction.chain
            if forced is not None
        ]
        last = self._numbers[deduction.chain[-1][0]]
        if not links:
            return f"This contradicts {last}."
        return (
            f"{'Then' if deduction.clause else 'Now'} {'; '.join(links)}. This contradicts {last}."
        )

    def _sums(self, deduction: Deduction, opening: list[str]) -> None:
        assert deduction.lemma is not None
        page, split = self._page, deduction.lemma.split
        if split is None:
            page.say(*opening, "Add these inequalities:")
        else:
            node = self._math(self._formulas.symbol(split))
            values = [self._math(self._formulas.form(arm)) for arm in arms(self._nodes[split])]
            page.say(*opening, f"The value of {node} is {joined(values, 'or')}.")
        for case, weights in enumerate(deduction.lemma.cases):
            if split is not None:
                page.say(f"If it is {values[case]}, add these inequalities:")
            page.add_up(
                [self._summand(row, w, deduction, (split, case)) for row, w in weights.items()]
            )

    def _summand(
        self, row: Row, weight: Q, deduction: Deduction, split: tuple[int | None, int]
    ) -> Summand:
        kind, index, arm = row
        written, notation = self._formulas.form, self._notation
        literal = self._argument.condition(row, split)
        is_fact = literal is not None and literal in deduction.facts
        source = f"by {self._numbers[deduction.facts[literal or 0]]}" if is_fact else "as supposed"
        if kind == "goal":
            form, is_strict = self._part.goal, True
            reason = f"{self._math(f'{self._label} < 0')}, as supposed"
        elif kind in ("atom", "sign"):
            assert literal is not None
            (form, is_strict), reason = self._inequality(literal), source
            if kind == "sign" and len(self._nodes[index]) == 1:
                weight *= 2  # the arms of abs(z) differ by 2z
        else:
            node, value = self._formulas.symbol(index), arms(self._nodes[index])[arm]
            form, is_strict = plus(value, -ONE, {index: ONE}), False
            if kind == "floor":
                reason = f"{self._math(f'{node} {notation.at_least} {written(value)}')} always"
            else:
                form, reason = negated(form), self._math(f"{node} = {written(value)}")
                reason += f", since {self._statement(literal)}" if literal else " in this case"
                reason += f" {source}" if is_fact else ""
        inequality = f"{written(form)} {'<' if is_strict else notation.at_most} 0"
        return Summand("" if weight == 1 else notation.number(weight), inequality, reason)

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
        if is_strict:
            return self._math(f"{self._formulas.form(form)} < 0")
        return self._math(f"{self._formulas.form(negated(form))} {self._notation.at_least} 0")
