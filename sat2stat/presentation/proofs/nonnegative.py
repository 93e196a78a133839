"""Proofs that a function is nowhere negative. Each rule registers with `write_part`."""

from functools import singledispatch
from typing import NamedTuple

from sat2stat.presentation.formulas import Formulas
from sat2stat.presentation.notation import LONGEST_BITS
from sat2stat.presentation.pages import Summand, counted, joined
from sat2stat.presentation.proofs.boxes import write_boxes
from sat2stat.presentation.proofs.cuts import write_cuts
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import Form, negated, plus
from solvers.kernel.model import Model, arms
from solvers.kernel.proof import Boxes, Clause, Lemma, Proof, Rays, Refutation, Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q, bit_size
from solvers.kernel.rays import Generators
from stationarity.exact.check.rays import cells_of

_MOST_CLAUSES = 2000  # a longer proof is not worth shortening: what is left would not fit
_LINES_AROUND_A_SUM = 4
_MOST_SYSTEMS = 400  # many give the same ray, so the list may still be short
_MOST_LISTED = 40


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
    for part in parts[: subject.most_parts]:
        term = subject.summand(subject.names.numbered("q"), part.goal)
        equation = f" = {formulas.form(part.goal)}" if formulas else ""
        page.say(f"Take the term {page.math(term.label + equation)}.")
        write_part(part, term)
        term.define("Above,")
    if (more := len(parts) - subject.most_parts) > 0:
        page.say(f"The certificate treats {counted(more, 'more term')} alike.")
    page.say(f"Adding the terms gives {page.math(f'{subject.label} {nonnegative}')} everywhere.")


@singledispatch
def write_part(part: object, subject: Subject) -> None:
    """Show that the subject, which is the part's goal, is at least 0 everywhere."""
    label = subject.page.math(subject.label)
    subject.page.say(f"The certificate shows that {label} is nowhere negative; we omit how.")


write_part.register(write_cuts)


@write_part.register
def _refutation(part: Refutation, subject: Subject) -> None:
    page = subject.page
    clauses = len(part.lemmas) + len(part.steps)
    if subject.formulas is not None and clauses <= page.notation.most(_MOST_CLAUSES):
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


@write_part.register
def _rays(part: Rays, subject: Subject) -> None:
    """A small proof lists the rays, with the value of the function on each."""
    page, model = subject.page, subject.model.with_output(part.goal)
    cells, label = cells_of(model, part, NEVER), page.math(subject.label)
    page.say(
        "Cut the space into cones along the kinks of the absolute values and maxima that enter "
        f"{label} with a plus sign. On each cone these are linear, so {label} is concave there."
        if cells.axes
        else f"The function {label} is concave, so take the whole space as one cone.",
        f"As {label} is also positively homogeneous, it is at least 0 on a cone if it is at "
        "vectors that generate the cone.",
    )
    count = cells.count + 2 * len(cells.lines)
    if subject.formulas is not None and count <= page.notation.most(_MOST_SYSTEMS):
        values = _values(model, Generators(model, cells))
        numbers = (number for vector, value in values for number in (*vector.values(), value))
        is_short = (
            len(values) <= _MOST_LISTED and max(map(bit_size, numbers), default=0) <= LONGEST_BITS
        )
        if (is_short or page.notation.is_full) and page.reserve(len(values)):
            name = page.math(subject.coordinates.variables())
            page.say(f"Each cone is generated by some of these values of {name}:")
            page.display(
                f"{subject.label} = {page.notation.number(value)} {page.notation.words('at')} "
                + subject.coordinates.vector(vector)
                for vector, value in values
            )
            page.say(f"No value is negative, so {label} is nowhere negative.")
            return
    page.say(
        "Such vectors lie where enough kinks meet. The checker finds them all, at most "
        f"{counted(count, 'vector')}, and computes {label} exactly at each.",
        f"No value is negative, so {label} is nowhere negative.",
    )


def _values(model: Model, generators: Generators) -> list[tuple[Form, Q]]:
    batches = (batch for batch in generators.batches(NEVER) if batch.signs)
    rays = [generators.vector(point) for batch in batches for point in batch.points().T]
    signed = (v for ray in (*generators.cells.lines, *rays) for v in (ray, negated(ray)))
    return [(v, model(v)) for v in {frozenset(v.items()): v for v in signed}.values()]


@write_part.register
def _boxes(part: Boxes, subject: Subject) -> None:
    """Its bounds are too many to list, so it gets an outline unless all is asked for."""
    if subject.page.notation.is_full:
        write_boxes(part, subject)
        return
    page, dimension = subject.page, len(subject.model.with_output(part.goal).variables())
    label, nonnegative = page.math(subject.label), f"{subject.label} {page.notation.at_least} 0"
    splits = [entry for entry in part.tree if isinstance(entry, int)]
    halvings = sum(symbol < dimension for symbol in splits)
    cutting = (
        f"The certificate cuts its {2 * dimension} faces into {len(part.tree) - len(splits):,} "
        f"cases, by {counted(halvings, 'split')} on a variable's range and "
        f"{counted(len(splits) - halvings, 'split')} on the sign at a kink."
    )
    page.say(
        f"As {label} is positively homogeneous, it is enough to show that {page.math(nonnegative)} "
        "on the surface of a box around the origin.",
        cutting if splits else f"Take each of its {2 * dimension} faces as one case.",
    )
    page.say(
        "Write each maximum with absolute values. In each case, the argument of an absolute value "
        "stays in an interval, on which the absolute value lies between two lines.",
        f"Putting these lines in its place gives an affine function that is at most {label}.",
        "The checker computes it in integers, allows for every rounding, and finds that it is not "
        f"negative on the case's part of the face. So {label} is nowhere negative.",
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
