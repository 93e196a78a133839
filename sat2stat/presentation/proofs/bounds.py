"""Why the distance from 0 to a subdifferential is bounded.

Each kind of evidence registers with `write_bound`, and each proof of a rate with `write_rate`.
"""

import math
from dataclasses import replace
from functools import singledispatch

from sat2stat.presentation.formulas import MOST_TERMS, Coordinates, Formulas
from sat2stat.presentation.pages import Summand, counted, joined
from sat2stat.presentation.proofs.nonnegative import write_proof
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.forms import Form, combination, dot, negated, scaled, substituted
from solvers.kernel.model import abs_normal
from solvers.kernel.proof import Proof
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.kernel.secant import SlopeRanges, secant_model
from stationarity.exact.check.certificate import Cases, Hull, Secants, Slopes, Subgradient
from stationarity.problems.base import Name
from stationarity.problems.notions import Notion


@singledispatch
def write_bound(evidence: object, subject: Subject, notion: Notion) -> None:
    """Write out what the evidence shows about the subject, the directional derivative."""
    subject.page.say("The certificate shows a bound on the distance; we omit how.")


@write_bound.register
def _subgradient(evidence: Subgradient, subject: Subject, notion: Notion) -> None:
    page, names, vector = subject.page, subject.names, subject.coordinates.vector
    m, notation, f = page.math, page.notation, subject.label
    g, d, p = map(names.letter, "gdp")
    page.heading(f"A {notion.label} subgradient" if evidence.vector else "Zero is a subgradient")
    if evidence.face:
        near = names.letter("k")
        page.say(
            f"Look at {m(f)} near the ray through {m(f'{p} = {vector(evidence.face)}')}.",
            f"It has the same shape at every point of this ray, and these points come as close "
            f"to {m('0')} as we like. So a Fréchet subgradient at {m(p)} is a {notion.label} "
            f"subgradient at {m('0')}.",
        )
        subject = replace(subject, label=near, model=subject.model.localised(evidence.face))
        subject = subject.introduce(f"The directional derivative of {m(f)} at {m(p)} is")
    above = f"{subject.label}({d}) {notation.at_least}"
    also = "" if evidence.face or notion == Notion.FRECHET else f", and so a {notion.label} one"
    if evidence.vector:
        page.say(
            f"Let {m(f'{g} = {vector(evidence.vector)}')}.",
            f"We show that {m(f'{above} {g} {notation.dot} {d}')} for every direction {m(d)}, "
            f"which says that {m(g)} is a Fréchet subgradient{also}.",
        )
        tilted = subject.model.tilted(evidence.vector)
        difference = m(f"{subject.label}({d}) - {g} {notation.dot} {d}")
        subject = replace(subject, label=names.letter("e"), model=tilted)
        if subject.formulas is not None and len(tilted.output) <= notation.most(MOST_TERMS):
            page.say(f"That is, the difference {difference} must be nowhere negative. It is")
            page.display([f"{subject.label} = {subject.formulas.form(tilted.output)}"])
        else:
            page.say(f"That is, {difference}, or {m(subject.label)}, must be nowhere negative.")
            subject = replace(subject, formulas=None)
    else:
        page.say(
            f"We show that {m(f'{above} 0')} for every direction {m(d)}: there is no descent.",
            f"This says that {m('0')} is a Fréchet subgradient{also}.",
        )
    write_proof(subject, evidence.proof)
    if evidence.vector:
        _conclude_upper(subject, dot(evidence.vector, evidence.vector))


@write_bound.register
def _hull(evidence: Hull, subject: Subject, notion: Notion) -> None:
    page, vector = subject.page, subject.coordinates.vector
    m, g = page.math, subject.names.letter("g")
    page.heading("A Clarke subgradient")
    page.say(
        f"The Clarke subgradients are the weighted means of the gradients of {m(subject.label)} "
        f"on its linear pieces. Take {counted(len(evidence.points), 'piece')}:"
    )
    gradients = [subject.model.gradient(point) or {} for point in evidence.points]
    pieces = list(zip(evidence.points, gradients, evidence.weights, strict=True))
    for point, gradient, weight in pieces[: subject.most_parts]:
        page.say(
            f"Around {m(vector(point))} the gradient is {m(vector(gradient))}; give it the "
            f"weight {m(page.notation.number(weight))}."
        )
    if len(pieces) > subject.most_parts:
        page.say(f"The certificate lists {len(pieces) - subject.most_parts:,} more.")
    mean = combination(zip(evidence.weights, gradients, strict=True))
    page.say(f"The weights add up to {m('1')}, and the mean is {m(f'{g} = {vector(mean)}')}.")
    _conclude_upper(subject, dot(mean, mean))


def _conclude_upper(subject: Subject, length_sq: Q) -> None:
    page = subject.page
    bound = f"{page.notation.norm_sq(subject.names.letter('g'))} = "
    bound += page.notation.number(length_sq)
    page.say(f"So the squared distance is at most {page.math(bound)}.")


@write_bound.register
def _slopes(evidence: Slopes, subject: Subject, notion: Notion) -> None:
    page, names, vector = subject.page, subject.names, subject.coordinates.vector
    m, notation, f, directions = page.math, page.notation, subject.label, evidence.directions
    g, d, v = map(names.letter, "gdv")
    slopes = [subject.model(direction) for direction in directions]
    total, slope = combination((ONE, each) for each in directions), sum(slopes, ZERO)
    product = m(f"{g} {notation.dot} {v} {notation.at_most} {notation.number(slope)}")
    rule = m(f"{g} {notation.dot} {d} {notation.at_most} {f}({d})")
    rule = f"A Fréchet subgradient {m(g)} has {rule} for every direction {m(d)}"
    if len(directions) == 1:
        page.heading("A direction of descent")
        page.say(
            f"Along {m(f'{v} = {vector(total)}')} the function falls: "
            f"{m(f'{f}({v}) = {notation.number(slope)}')}.",
            f"{rule}, so {product}.",
        )
    else:
        page.heading("Directions that bound every subgradient")
        page.say(f"{rule}. Take these {len(directions):,} directions:")
        page.display(
            f"{d} = {vector(direction)}{notation.words(', where ')}{f}({d}) = "
            + notation.number(value)
            for direction, value in zip(directions[: subject.most_parts], slopes, strict=False)
        )
        page.say(
            f"The certificate lists {len(slopes) - subject.most_parts:,} more."
            if len(slopes) > subject.most_parts
            else "",
            f"Their sum is {m(f'{v} = {vector(total)}')}, and adding the inequalities gives "
            f"{product}.",
        )
    _conclude_lower(subject, slope, dot(total, total))


@write_bound.register
def _secants(evidence: Secants, subject: Subject, notion: Notion) -> None:
    page, names, parts = subject.page, subject.names, evidence.parts
    m, notation = page.math, page.notation
    g, v = map(names.letter, "gv")
    rate = sum((part.rate for part in parts), ZERO)
    page.heading("A direction along which every piece rises")
    page.say(
        f"Let {m(f'{v} = {subject.coordinates.vector(evidence.direction)}')}.",
        f"We show that on each linear piece of {m(subject.label)}, the slope along {m(v)} is at "
        f"least {m(notation.number(rate))}.",
    )
    subject = subject.merged(evidence.merges)
    if len(parts) > 1:
        page.say(f"Write {m(subject.label)} as a sum of {len(parts):,} terms, whose slopes add up.")
    for goal, least, proof in parts[: subject.most_parts]:
        term = replace(subject, model=subject.model.with_output(goal))
        if len(parts) > 1:
            term = replace(term, label=names.numbered("q"))
            equation = f" = {term.formulas.form(goal)}" if term.formulas else ""
            page.say(
                f"The term {m(term.label + equation)} has slopes of at least "
                f"{m(notation.number(least))}:"
            )
        write_rate(proof, term, evidence.direction, least)
        term.define("Above,")
    if (more := len(parts) - subject.most_parts) > 0:
        page.say(f"The certificate treats {counted(more, 'more term')} alike.")
    product = f"{g} {notation.dot} {v} {notation.at_least} {notation.number(rate)}"
    page.say(
        f"Every {notion.label} subgradient {m(g)} is a weighted mean of the gradients of pieces, "
        f"so {m(product)}."
    )
    _conclude_lower(subject, rate, dot(evidence.direction, evidence.direction))


def _conclude_lower(subject: Subject, product: Q, length_sq: Q) -> None:
    page, notation = subject.page, subject.page.notation
    if not length_sq:
        infinite = page.math(notation.number(math.inf))
        page.say(f"This is absurd, so there is no subgradient, and the distance is {infinite}.")
        return
    g, v = (notation.norm_sq(subject.names.letter(letter)) for letter in "gv")
    bound = f"{g} {notation.at_least} {notation.number(product * product / length_sq)}"
    page.say(
        f"As {page.math(f'{v} = {notation.number(length_sq)}')}, the Cauchy-Schwarz inequality "
        f"gives {page.math(bound)} for every such subgradient."
    )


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
    page.say(_slope_ranges(subject, formulas, direction, {}))


def _slope_ranges(
    subject: Subject, formulas: Formulas, direction: Form, signs: dict[int, int]
) -> str:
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
            page.say(case, _slope_ranges(subject, formulas, direction, signs))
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
def _secant_function(proof: Proof, subject: Subject, direction: Form, rate: Q) -> None:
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
