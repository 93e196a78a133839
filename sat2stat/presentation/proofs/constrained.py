"""Why a point is B-stationary or a sharp minimum, or is not."""

from dataclasses import replace

from sat2stat.presentation.formulas import Names, constrained
from sat2stat.presentation.pages import Page, counted
from sat2stat.presentation.proofs.nonnegative import write_proof
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.rational import ONE
from stationarity.exact.check.certificate import Certificate, Penalty, Tangent
from stationarity.exact.check.constrained import Cone, cone_of, penalised
from stationarity.problems.notions import Notion, Verdict


def write_constrained(page: Page, names: Names, certificate: Certificate) -> str:
    """Write the claim and the argument, and give the conclusion."""
    cone, steps, m = cone_of(names.problem), names.steps(), page.math
    f, d, is_sharp = names.letter("f"), names.letter("d"), certificate.claim.notion == Notion.SHARP
    subject = Subject(page, names, steps, f, cone.model)
    _write_cone(subject, cone)
    page.heading("The claim")
    goal = "a sharp minimum" if is_sharp else "B-stationary"
    holds = certificate.claim.verdict == Verdict.STATIONARY
    verdict = f"The point is {'' if holds else 'not '}{goal}."
    slope = m(f"{f}({d}) {'>' if is_sharp else page.notation.at_least} 0")
    page.say(
        "A direction is tangent if it is a limit of directions from the point to feasible points "
        "that approach it."
        if cone.constraints
        else "No constraint is active, so every direction is tangent.",
        f"The point is called {goal} if {slope} for every {'nonzero ' * is_sharp}tangent {m(d)}.",
        verdict,
    )
    if isinstance(certificate.upper, Penalty):
        _write_penalty(subject, cone, certificate.upper, is_sharp)
    elif isinstance(certificate.lower, Tangent):
        _write_tangent(subject, cone, certificate.lower)
    return f"{verdict} So it is a strict local minimum." if holds and is_sharp else verdict


def _write_cone(subject: Subject, cone: Cone) -> None:
    page, names, model = subject.page, subject.names, cone.model
    lead = (
        f"The directional derivative of {page.math(names.letter('F'))} there, in the direction "
        f"{page.math(subject.coordinates.variables())}, is"
    )
    if not (slopes := constrained(model, cone.constraints.values(), subject.coordinates, names)):
        active = counted(len(cone.constraints), "active constraint")
        page.say(
            f"{lead} called {page.math(subject.label)}.",
            f"With the {active}, it is too long to write out.",
        )
        return
    page.say(lead)
    page.display([f"{subject.label} = {slopes.formula}"])
    page.define(slopes.constraints, "To first order, the active constraints ask that")
    page.define(slopes.definitions)


def _write_penalty(subject: Subject, cone: Cone, penalty: Penalty, is_sharp: bool) -> None:
    page, notation, m = subject.page, subject.page.notation, subject.page.math
    g, v, norm = map(subject.names.letter, "gvN")
    page.heading("A penalty without descent")
    terms = [(ONE, subject.label)]
    if cone.constraints:
        terms.append((penalty.weight, v))
        page.say(
            f"Let {m(v)} be the sum of the amounts by which a direction violates the active "
            f"constraints, to first order. A tangent direction has {m(f'{v} = 0')}."
        )
    if penalty.margin:
        terms.append((-penalty.margin, norm))
        page.say(
            f"Let {m(norm)} be the sum of the absolute values in {m(subject.label)} and in the "
            "active constraints, of those constraints' own absolute values, and of each maximum "
            "less the mean of its arguments. No term is negative.",
            f"Elimination shows that they vanish together only at {m('0')}." if is_sharp else "",
        )
    page.say(f"So the claim follows if {m(f'{g} = {notation.sum(terms)}')} is nowhere negative.")
    model = penalised(cone, penalty.weight, penalty.margin)
    write_proof(replace(subject, label=g, model=model).introduce("This function is"), penalty.proof)


def _write_tangent(subject: Subject, cone: Cone, tangent: Tangent) -> None:
    page, vector, m = subject.page, subject.coordinates.vector, subject.page.math
    v, w = map(subject.names.letter, "vw")
    slope = page.notation.number(cone.model(tangent.direction))
    page.heading("A tangent direction")
    page.say(
        f"Take {m(f'{v} = {vector(tangent.direction)}')}.",
        f"Its slope is {m(f'{subject.label}({v}) = {slope}')}.",
    )
    if not cone.constraints:
        return
    if all(constraint.is_piecewise_linear for constraint in cone.constraints.values()):
        reason = "They are piecewise linear, so a short step along it is feasible."
    else:
        tilt = f"after a slight tilt towards {m(f'{w} = {vector(tangent.inward)}')}"
        reason = (
            f"Of those that still hold with equality {tilt if tangent.inward else 'along it'}, the "
            "curved ones have gradients that are independent of one another, of the other "
            "gradients and of the kinks. So a correction of higher order makes a step feasible."
        )
    page.say(
        "It keeps every active constraint to first order.", reason, f"Hence {m(v)} is tangent."
    )
