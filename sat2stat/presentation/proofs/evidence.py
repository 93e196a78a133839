"""What each kind of evidence shows about the subject, which is the directional derivative."""

import math
from dataclasses import replace

from sat2stat.presentation.formulas import MOST_TERMS, Coordinates, Formulas
from sat2stat.presentation.pages import Summand, counted, joined
from sat2stat.presentation.proofs.nonnegative import write_proof
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.forms import Form, combination, dot, negated, scaled, substituted
from solvers.kernel.model import abs_normal
from solvers.kernel.proof import Proof
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.kernel.secant import SlopeRanges, secant_model
from stationarity.exact.check.certificate import (
    Cases,
    Certificate,
    Hull,
    Penalty,
    Secants,
    Slopes,
    Subgradient,
    Tangent,
)
from stationarity.exact.check.constrained import cone_of, penalised
from stationarity.problems.base import Name
from stationarity.problems.notions import Notion


def write_evidence(certificate: Certificate, subject: Subject) -> None:
    notion = certificate.claim.notion
    for evidence in (certificate.upper, certificate.lower):
        match evidence:
            case Subgradient():
                _subgradient(evidence, subject, notion)
            case Hull():
                _hull(evidence, subject)
            case Slopes():
                _slopes(evidence, subject)
            case Secants():
                _secants(evidence, subject, notion)
            case Penalty():
                _penalty(evidence, subject, notion)
            case Tangent():
                _tangent(evidence, subject)


def _subgradient(evidence: Subgradient, subject: Subject, notion: Notion) -> None:
    page, vector, f = subject.page, subject.coordinates.vector, subject.label
    g, d, p, k, e = map(subject.names.letter, "gdpke")
    page.heading(f"A {notion.label} subgradient" if evidence.vector else "Zero is a subgradient")
    if evidence.face:
        page.say(
            f"Look at ${f}$ near the ray through ${p} = {vector(evidence.face)}$.",
            "It has the same shape at every point of this ray, and these points come as close to "
            f"$0$ as we like. So a Fréchet subgradient at ${p}$ is a {notion.label} subgradient "
            "at $0$.",
        )
        subject = replace(subject, label=k, model=subject.model.localised(evidence.face))
        subject, f = subject.introduce(f"The directional derivative of ${f}$ at ${p}$ is"), k
    also = "" if evidence.face or notion == Notion.FRECHET else f", and so a {notion.label} one"
    if not evidence.vector:
        page.say(
            f"We show that ${f}({d}) >= 0$ for every direction ${d}$: there is no descent.",
            f"This says that $0$ is a Fréchet subgradient{also}.",
        )
        write_proof(subject, evidence.proof)
        return
    page.say(
        f"Let ${g} = {vector(evidence.vector)}$.",
        f"We show that ${f}({d}) >= {g} . {d}$ for every direction ${d}$, which says that ${g}$ "
        f"is a Fréchet subgradient{also}.",
    )
    tilted, formulas = subject.model.tilted(evidence.vector), subject.formulas
    lead = f"That is, the difference ${e} = {f}({d}) - {g} . {d}$ must be nowhere negative."
    if formulas and len(tilted.output) <= page.notation.most(MOST_TERMS):
        page.present(f"{lead} It is", [f"{e} = {formulas.form(tilted.output)}"])
    else:
        page.say(lead)
        formulas = None
    write_proof(replace(subject, label=e, model=tilted, formulas=formulas), evidence.proof)
    _conclude_upper(subject, evidence.vector)


def _hull(evidence: Hull, subject: Subject) -> None:
    page, vector, g = subject.page, subject.coordinates.vector, subject.names.letter("g")
    page.heading("A Clarke subgradient")
    page.say(
        f"The Clarke subgradients are the weighted means of the gradients of ${subject.label}$ "
        f"on its linear pieces. Take {counted(len(evidence.points), 'piece')}:"
    )
    gradients = [subject.model.gradient(point) or {} for point in evidence.points]
    pieces = list(zip(evidence.points, gradients, evidence.weights, strict=True))
    for point, gradient, weight in subject.some(pieces, "piece"):
        page.say(
            f"Around ${vector(point)}$ the gradient is ${vector(gradient)}$; give it the weight "
            f"${page.notation.number(weight)}$."
        )
    mean = combination(zip(evidence.weights, gradients, strict=True))
    page.say(f"The weights add up to $1$, and the mean is ${g} = {vector(mean)}$.")
    _conclude_upper(subject, mean)


def _conclude_upper(subject: Subject, vector: Form) -> None:
    g, bound = subject.names.letter("g"), subject.page.notation.number(dot(vector, vector))
    subject.page.say(f"So the squared distance is at most $||{g}||^2 = {bound}$.")


def _slopes(evidence: Slopes, subject: Subject) -> None:
    page, vector, number = subject.page, subject.coordinates.vector, subject.page.notation.number
    f, directions = subject.label, evidence.directions
    g, d, v = map(subject.names.letter, "gdv")
    total = combination((ONE, direction) for direction in directions)
    slope = sum(map(subject.model, directions), ZERO)
    product = f"${g} . {v} <= {number(slope)}$"
    rule = f"A Fréchet subgradient ${g}$ has ${g} . {d} <= {f}({d})$ for every direction ${d}$"
    if len(directions) == 1:
        page.heading("A direction of descent")
        page.say(
            f"Along ${v} = {vector(total)}$ the function falls: ${f}({v}) = {number(slope)}$.",
            f"{rule}, so {product}.",
        )
    else:
        page.heading("Directions that bound every subgradient")
        page.say(f"{rule}. Take these {len(directions):,} directions:")
        for each in subject.some(directions, "direction"):
            page.say(
                f"At ${d} = {vector(each)}$ we have ${f}({d}) = {number(subject.model(each))}$."
            )
        page.say(
            f"Their sum is ${v} = {vector(total)}$, and adding the inequalities gives {product}."
        )
    _conclude_lower(subject, slope, total)


def _secants(evidence: Secants, subject: Subject, notion: Notion) -> None:
    page, number, f = subject.page, subject.page.notation.number, subject.label
    g, v = map(subject.names.letter, "gv")
    parts, direction = evidence.parts, evidence.direction
    rate = sum((part.rate for part in parts), ZERO)
    page.heading("A direction along which every piece rises")
    page.say(
        f"Let ${v} = {subject.coordinates.vector(direction)}$. We show that on each linear piece "
        f"of ${f}$, the slope along ${v}$ is at least ${number(rate)}$.",
    )
    subject = subject.merged(evidence.merges)
    if len(parts) > 1:
        page.say(f"Write ${f}$ as a sum of {len(parts):,} terms, whose slopes add up.")
    for index, summand in enumerate(subject.terms([part.goal for part in parts])):
        goal, least, proof = parts[index]
        term = replace(summand, model=summand.model.with_output(goal))
        if len(parts) > 1:
            page.say(f"Its slopes are at least ${number(least)}$:")
        if isinstance(proof, Proof):
            _secant_function(proof, term, direction, least)
        elif proof is not None:
            _cases(proof, term, direction)
        elif term.formulas and page.reserve(len(term.model.nodes)):
            page.say(_slope_ranges(term, term.formulas, direction, {}))
        else:
            page.say(
                "In outline: bound the slope of each absolute value and maximum in turn, and add."
            )
    page.say(
        f"Every {notion.label} subgradient ${g}$ is a weighted mean of the gradients of pieces, "
        f"so ${g} . {v} >= {number(rate)}$."
    )
    _conclude_lower(subject, rate, direction)


def _conclude_lower(subject: Subject, product: Q, direction: Form) -> None:
    say, number = subject.page.say, subject.page.notation.number
    g, v = map(subject.names.letter, "gv")
    if length_sq := dot(direction, direction):
        say(
            f"As $||{v}||^2 = {number(length_sq)}$, the Cauchy-Schwarz inequality gives "
            f"$||{g}||^2 >= {number(product * product / length_sq)}$ for every such subgradient."
        )
    else:
        say(
            f"This is absurd, so there is no subgradient, and the distance is ${number(math.inf)}$."
        )


def _slope_ranges(subject: Subject, formulas: Formulas, along: Form, signs: dict[int, int]) -> str:
    model, number = subject.model, subject.page.notation.number
    ranges, bounds = SlopeRanges(model, along, signs), []
    for symbol in [*model.variables(), *model.nodes]:
        low, high = ranges.of({symbol: ONE})
        slope = f"${number(low)}$" if low == high else f"from ${number(low)}$ to ${number(high)}$"
        bounds.append(f"{slope} for ${formulas.symbol(symbol)}$")
    lead = f"The slope is {joined([*dict.fromkeys(bounds)])}. So" if bounds else "Here"
    return f"{lead} the slope of ${subject.label}$ is at least ${number(ranges.least)}$."


def _cases(proof: Cases, subject: Subject, direction: Form) -> None:
    page, model, formulas = subject.page, abs_normal(subject.model), None
    leaves = sum(not isinstance(entry, int) for entry in proof.entries)
    if subject.formulas and page.reserve(leaves * (2 + len(model.nodes))):
        if model != subject.model:
            subject = replace(subject, model=model).introduce("In absolute values alone, it is")
        formulas = subject.formulas
    if formulas is None:
        page.say(
            f"In outline: the signs inside the absolute values give {counted(leaves, 'case')}.",
            "Each is empty, or has the slope bounded term by term.",
        )
        return
    page.say("Each piece falls under one of these cases, by the signs inside its absolute values.")
    pending: list[tuple[dict[int, int], dict[int, Form]]] = [({}, {})]
    for entry in proof.entries:
        signs, sizes = pending.pop()
        if isinstance(entry, int):
            node, first = abs(entry), 1 if entry > 0 else -1
            linear = substituted(model.nodes[node][0], sizes)
            for sign in (-first, first):
                pending.append(({**signs, node: sign}, {**sizes, node: scaled(Q(sign), linear)}))
            continue
        conditions = {}
        for node, sign in signs.items():
            relation = (">" if sign > 0 else "<") + ("" if sizes[node] else "=")
            conditions[node] = f"${formulas.form(model.nodes[node][0])} {relation} 0$"
        case = f"Case {joined([*conditions.values()])}." if signs else ""
        if entry is None:
            page.say(case, _slope_ranges(subject, formulas, direction, signs))
            continue
        page.say(case, "There is no such piece, as adding these inequalities shows:")
        page.add_up(
            Summand(w, f"{formulas.form(negated(sizes[s]))} < 0", f"{conditions[s]} in this case")
            for s, w in entry.items()
        )
    subject.define("Above,")


def _secant_function(proof: Proof, subject: Subject, direction: Form, rate: Q) -> None:
    page, names, old, f = subject.page, subject.names, subject.coordinates, subject.label
    notation, label = page.notation, names.numbered("S")
    s, z, v = map(names.letter, "szv")
    length = notation.absolute(s)
    ahead = f"{f}({z} + {notation.product(length, v)})"
    difference = notation.sum([(ONE, ahead), (-ONE, f"{f}({z})"), (-rate, length)])
    page.say(
        f"For a point ${z} = {old.variables()}$ and a number ${s}$, let ${label} = {difference}$.",
        f"A short step inside a piece of a smaller slope would make ${label}$ negative, so it is "
        f"enough to show that ${label} >= 0$ everywhere.",
    )
    size, step = old.dimension, Name(names.free("s"))
    coordinates = Coordinates(notation, size + 1, lambda i: old.name(i) if i < size else step)
    secants = Subject(page, names, coordinates, label, secant_model(subject.model, direction, rate))
    write_proof(secants.introduce("This function is"), proof)


def _penalty(penalty: Penalty, subject: Subject, notion: Notion) -> None:
    page, f, cone = subject.page, subject.label, cone_of(subject.names.problem)
    g, v, norm = map(subject.names.letter, "gvN")
    page.heading("A penalty without descent")
    if cone.constraints:
        page.say(
            f"Let ${v}$ be the sum of the amounts by which a direction violates the active "
            f"constraints, to first order. A tangent direction has ${v} = 0$."
        )
    if penalty.margin:
        page.say(
            f"Let ${norm}$ be the sum of the absolute values in ${f}$ and in the active "
            "constraints, of those constraints' own absolute values, and of each maximum less the "
            "mean of its arguments. No term is negative.",
            "Elimination shows that they vanish together only at $0$." * (notion == Notion.SHARP),
        )
    terms = [(ONE, f), (penalty.weight if cone.constraints else ZERO, v), (-penalty.margin, norm)]
    page.say(f"So the claim follows if ${g} = {page.notation.sum(terms)}$ is nowhere negative.")
    model = penalised(cone, penalty.weight, penalty.margin)
    write_proof(replace(subject, label=g, model=model).introduce("This function is"), penalty.proof)


def _tangent(tangent: Tangent, subject: Subject) -> None:
    page, vector, cone = subject.page, subject.coordinates.vector, cone_of(subject.names.problem)
    v, w = map(subject.names.letter, "vw")
    slope = page.notation.number(cone.model(tangent.direction))
    page.heading("A tangent direction")
    page.say(
        f"Take ${v} = {vector(tangent.direction)}$. Its slope is ${subject.label}({v}) = {slope}$."
    )
    if not cone.constraints:
        return
    reason = "They are piecewise linear, so a short step along it is feasible."
    if not all(constraint.is_piecewise_linear for constraint in cone.constraints.values()):
        tilt = f"after a slight tilt towards ${w} = {vector(tangent.inward)}$"
        reason = (
            f"Of those that still hold with equality {tilt if tangent.inward else 'along it'}, the "
            "curved ones have gradients that are independent of one another, of the other "
            "gradients and of the kinks. So a correction of higher order makes a step feasible."
        )
    page.say("It keeps every active constraint to first order.", reason, f"Hence ${v}$ is tangent.")
