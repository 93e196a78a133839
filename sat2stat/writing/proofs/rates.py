"""Proofs that every piece of a function rises along a direction. One function for each kind."""

from dataclasses import replace
from functools import singledispatch

from sat2stat.writing.model_formulas import Coordinates, Formulas
from sat2stat.writing.page import Summand, counted, joined
from sat2stat.writing.proofs.no_descent import write_proof
from sat2stat.writing.proofs.subject import Subject
from solvers.kernel.forms import Form, negated, scaled, substituted
from solvers.kernel.model import abs_normal
from solvers.kernel.proof import Proof
from solvers.kernel.rational import ONE, Q
from solvers.kernel.secant import SlopeRanges, secant_model
from stationarity.exact.check.certificate import Cases
from stationarity.problems.base import Name


@singledispatch
def write_rate(proof: object, subject: Subject, direction: Form, rate: Q) -> None:
    """Show that the slope of each of the subject's pieces along the direction is at least rate."""
    subject.page.say("The certificate shows this; we omit how.")


@write_rate.register
def _intervals(proof: None, subject: Subject, direction: Form, rate: Q) -> None:
    page, formulas = subject.page, subject.formulas
    if formulas is None or not page.reserve(len(subject.model.nodes)):
        page.say("In outline: bound the slope of each absolute value and maximum in turn, and add.")
        return
    page.say(_slopes(subject, formulas, direction, {}))


def _slopes(subject: Subject, formulas: Formulas, direction: Form, signs: dict[int, int]) -> str:
    page, model = subject.page, subject.model
    ranges = SlopeRanges(model, direction, signs)

    def number(value: Q) -> str:
        return page.math(page.notation.number(value))

    bounds = []
    for symbol in [*model.variables(), *model.nodes]:
        low, high = ranges.of({symbol: ONE})
        slope = number(low) if low == high else f"from {number(low)} to {number(high)}"
        bounds.append(f"{slope} for {page.math(formulas.symbol(symbol))}")
    least = f"the slope of {page.math(subject.label)} is at least {number(ranges.least)}."
    if not bounds:
        return f"Here {least}"
    return f"The slope is {joined([*dict.fromkeys(bounds)])}. So {least}"


@write_rate.register
def _cases(proof: Cases, subject: Subject, direction: Form, rate: Q) -> None:
    page, notation = subject.page, subject.page.notation
    leaves = sum(not isinstance(entry, int) for entry in proof.entries)
    model = abs_normal(subject.model)
    if subject.formulas is not None and page.reserve(leaves * (2 + len(model.nodes))):
        if model != subject.model:
            subject = replace(subject, model=model).introduce("In absolute values alone, it is")
    else:
        subject = replace(subject, formulas=None)
    if (formulas := subject.formulas) is None:
        page.say(
            f"In outline: the signs inside the absolute values give {counted(leaves, 'case')}.",
            "Each is empty, or has the slope bounded term by term.",
        )
        return
    page.say("Each piece falls under one of these cases, by the signs inside its absolute values.")
    pending: list[tuple[dict[int, int], dict[int, Form]]] = [({}, {})]
    for entry in proof.entries:
        signs, magnitudes = pending.pop()
        if isinstance(entry, int):
            node, first = abs(entry), 1 if entry > 0 else -1
            linear = substituted(model.nodes[node][0], magnitudes)
            for sign in (-first, first):
                pending.append(
                    ({**signs, node: sign}, {**magnitudes, node: scaled(Q(sign), linear)})
                )
            continue
        conditions = {}
        for node, sign in signs.items():
            weak = notation.at_least if sign > 0 else notation.at_most
            relation = (">" if sign > 0 else "<") if magnitudes[node] else weak
            conditions[node] = page.math(f"{formulas.form(model.nodes[node][0])} {relation} 0")
        case = f"Case {joined([*conditions.values()])}." if signs else ""
        if entry is None:
            page.say(case, _slopes(subject, formulas, direction, signs))
            continue
        page.say(case, "There is no such piece, as adding these inequalities shows:")
        page.add_up(
            [
                Summand(
                    "" if weight == 1 else notation.number(weight),
                    f"{formulas.form(negated(magnitudes[node]))} < 0",
                    f"{conditions[node]} in this case",
                )
                for node, weight in entry.items()
            ]
        )


@write_rate.register
def _secants(proof: Proof, subject: Subject, direction: Form, rate: Q) -> None:
    page, names, old = subject.page, subject.names, subject.coordinates
    notation, math = page.notation, page.math
    step = Name(names.free("s"))
    length, point, along = notation.absolute(notation.name(step)), *map(names.letter, "zv")
    label, ahead = names.numbered("S"), notation.product(length, along)
    difference = notation.sum(
        [
            (ONE, f"{subject.label}({point} + {ahead})"),
            (-ONE, f"{subject.label}({point})"),
            (-rate, length),
        ]
    )
    page.say(
        f"For a point {math(f'{point} = {old.variables()}')} and a number "
        f"{math(notation.name(step))}, let {math(f'{label} = {difference}')}.",
        f"A short step inside a piece of a smaller slope would make {math(label)} negative, so it "
        f"is enough to show that {math(f'{label} {notation.at_least} 0')} everywhere.",
    )
    coordinates = Coordinates(
        notation, old.dimension + 1, lambda i: old.name(i) if i < old.dimension else step
    )
    secants = Subject(page, names, coordinates, label, secant_model(subject.model, direction, rate))
    write_proof(secants.introduce("This function is"), proof)
