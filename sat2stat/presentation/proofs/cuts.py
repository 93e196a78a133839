"""A proof by cuts: an outline, or in full every case with its sum of inequalities."""

from sat2stat.presentation.formulas import Formulas
from sat2stat.presentation.pages import counted
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.cuts import Case, above
from solvers.kernel.forms import Form, combination, negated
from solvers.kernel.model import CONSTANT
from solvers.kernel.proof import Cut, Cuts
from solvers.kernel.rational import ONE, ZERO, Q, rational


def write_cuts(part: Cuts, subject: Subject) -> None:
    page, label = subject.page, subject.page.math(subject.label)
    page.say(
        f"Suppose that {page.math(f'{subject.label} < 0')} at some point.",
        f"As {label} is positively homogeneous, we may choose that point's length.",
    )
    if page.notation.is_full and subject.formulas is not None:
        _Cases(part, subject, subject.formulas).write()
    else:
        leaves = sum(isinstance(entry, str) for entry in part.tree)
        page.say(
            f"In outline: the certificate divides the points of that length into "
            f"{counted(leaves, 'case')}, by the arms of maxima and by bounds on linear forms.",
            "For each it gives a sum of inequalities that hold in that case.",
            "The checker computes each sum exactly, and finds that no point of that length "
            "satisfies it.",
        )
    page.say(f"So there is no such point: {label} is nowhere negative.")


class _Cases:
    """Writes the rule's rows as numbered inequalities, and its tree from the root down."""

    def __init__(self, part: Cuts, subject: Subject, formulas: Formulas) -> None:
        self._part, self._subject, self._formulas = part, subject, formulas
        self._page, self._notation = subject.page, subject.page.notation
        self._pivots = [max(line) for line in part.lines]
        model = subject.model.with_output(part.goal)
        self._case = Case(model, self._pivots, part.scales, part.gauges)
        self._rows: list[Form] = []  # all that were written; the first is the goal

    def write(self) -> None:
        page, case = self._page, self._case
        self._fix_the_point()
        always = [self._part.goal, *(row for rows in case.floors.values() for row in rows)]
        always += [negated(above(gauge, ONE)) for gauge in case.gauges]
        page.say("At that point no arm exceeds its maximum and no gauge exceeds 1, so we have")
        page.display([self._numbered(row) for row in always])
        # Each open case has its name, the numbers of its rows so far, and its own row.
        pending: list[tuple[str, list[int], Form]] = [("", [*range(len(always))], {})]
        for entry in self._part.tree:
            name, held, row = pending.pop()
            if name:
                held = [*held, len(self._rows)]
                page.say(f"Case {name[1:]}. Suppose also")
                page.display([self._numbered(row)])
            if isinstance(entry, str):
                self._refute(entry, held)
                continue
            reason, rows = self._split(entry)
            page.say(f"{reason}, which gives {counted(len(rows), 'case')}.")
            pending += reversed([(f"{name}.{k}", held, row) for k, row in enumerate(rows, 1)])

    def _fix_the_point(self) -> None:
        page, notation, formulas = self._page, self._notation, self._formulas
        if self._pivots:
            page.say("All arms of each maximum tie, and the function is 0, at")
            page.display(map(self._subject.coordinates.vector, self._part.lines))
            zeros = page.math(" = ".join([*map(formulas.symbol, self._pivots), "0"]))
            page.say(f"So it is constant along them, and we may move the point to where {zeros}.")
        page.say("Scale the point so that the largest of these, the gauges, is 1:")
        page.display([formulas.form(gauge) for gauge in self._case.gauges])
        page.say("That gives these ranges, each from those before it:")
        page.display(
            f" {notation.at_most} ".join(
                [notation.number(-reach), formulas.symbol(symbol), notation.number(reach)]
            )
            for symbol, reach in self._case.reach.items()
        )

    def _split(self, entry: int | Cut | None) -> tuple[str, list[Form]]:
        math, formulas = self._page.math, self._formulas
        if entry is None:
            return "Some gauge is 1", [above(gauge, ONE) for gauge in self._case.gauges]
        if isinstance(entry, Cut):
            form, bound = math(formulas.form(entry.form)), math(self._notation.number(entry.bound))
            return f"Compare {form} with {bound}", [above(*entry), negated(above(*entry))]
        reason = f"The value of {math(formulas.symbol(entry))} is that of one of its arms"
        return reason, [*map(negated, self._case.floors[entry])]

    def _refute(self, leaf: str, held: list[int]) -> None:
        page, notation, words = self._page, self._notation, leaf.split()
        cited = [(rational(m), held[int(r)]) for r, m in zip(words[::2], words[1::2], strict=True)]
        total = combination((weight, self._rows[number]) for weight, number in cited)
        sizes = (abs(c) * self._case.reach[s] for s, c in total.items() if s != CONSTANT)
        least: Q = -sum(sizes, ZERO)
        terms = [notation.product(notation.number(m), f"[{number + 1}]") for m, number in cited]
        page.say("Add up these multiples:")
        is_strict = any(number == 0 for _, number in cited)
        page.display([" + ".join(terms), self._inequality(total, is_strict=is_strict)])
        page.say(
            f"But by the ranges, the left side is at least {page.math(notation.number(least))}."
        )

    def _numbered(self, row: Form) -> str:
        self._rows.append(row)
        number = self._notation.words(f"[{len(self._rows)}] ")
        return number + self._inequality(row, is_strict=len(self._rows) == 1)

    def _inequality(self, row: Form, *, is_strict: bool) -> str:
        left = self._formulas.form({s: c for s, c in row.items() if s != CONSTANT})
        right = self._notation.number(-row.get(CONSTANT, ZERO))
        return f"{left} {'<' if is_strict else self._notation.at_most} {right}"
