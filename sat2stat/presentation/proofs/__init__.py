"""A certificate as a proof for people: the function, the claim, and the argument."""

import math
import os
from dataclasses import replace
from typing import Any, cast

from sat2stat.checking import check_certificate, load_certificate, refuse_witness
from sat2stat.presentation.formulas import (
    MOST_TERMS,
    Names,
    Statement,
    is_short,
    stated,
    write_slopes,
)
from sat2stat.presentation.functions import Function, function_of
from sat2stat.presentation.pages import LatexPage, Page, counted
from sat2stat.presentation.proofs.evidence import write_evidence
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.deadline import NEVER
from solvers.kernel.errors import InputError
from solvers.kernel.forms import sparse
from solvers.kernel.limits import checking_memory
from solvers.kernel.rational import HALF
from solvers.runtime.watchdog import within_memory
from stationarity.exact.check import Invalid
from stationarity.exact.check.bounds import check_as_cited
from stationarity.exact.check.certificate import Certificate, Claim
from stationarity.exact.check.constrained import cone_of, has_constraints, is_constrained
from stationarity.exact.diagnostics import scope_notes
from stationarity.files.files import PathLike
from stationarity.networks.check.witness import Witness
from stationarity.problems.base import Name, PiecewiseLinear
from stationarity.problems.notions import Notion, Verdict
from stationarity.problems.problem_file import as_problem


@within_memory
def explain(
    problem: Any,
    certificate: Certificate | Witness | PathLike,
    *,
    latex: bool = False,
    full: bool = False,
    leak: float | None = None,
) -> str:
    """Check a certificate, and write it as a proof in the problem's own names.

    A small proof is written in full, and a large one in outline. For a network's witness, the
    text says what is claimed, about the witness's own data.

    Parameters
    ----------
    problem : Problem or path
        The problem; for a witness, the model.
    certificate : Certificate, Witness or path
        The evidence, as `test` or `certify_network` gave it.
    latex : bool, default False
        Whether to write a LaTeX document instead of plain text.
    full : bool, default False
        Whether to write every step and every digit, however long. Not for a witness.
    leak : float, optional
        For a witness: the slope of a leaky ReLU, if the model stores none.

    Returns
    -------
    str
        The proof.

    Raises
    ------
    InputError
        If the problem or the certificate cannot be read.
    Sat2StatError
        If the certificate is invalid. The message says where it fails.

    Examples
    --------
    >>> import sat2stat
    >>> problem = sat2stat.Graph(["x"], [{"name": "a", "abs": "x"}], {"a": 1, "x": 2})
    >>> proof = explain(problem, sat2stat.test(problem, certificate=True).certificate)
    >>> "Along v = -1 the function falls: F(v) = -1." in proof
    True
    """
    refuse_witness(certificate)
    if isinstance(certificate, str | os.PathLike):
        certificate = cast(Certificate | Witness, load_certificate(certificate))
    if not isinstance(certificate, Witness):
        problem = as_problem(problem)
    elif full:
        raise InputError("a network's witness has no steps to print in full")
    if isinstance(certificate, Certificate) and leak is None:
        with checking_memory():
            outcome, problem = check_as_cited(problem, certificate)
    else:
        outcome = check_certificate(problem, certificate, leak=leak)
    if not outcome:
        raise Invalid(f"the certificate is invalid: {outcome.reason}")
    page = (LatexPage if latex else Page)("full" if full else "usual")
    if isinstance(certificate, Witness):
        _write_witness(page, certificate, outcome.reason)
        return page.finish()
    names, claim = Names(problem, page.notation), certificate.claim
    statement = _write_function(page, names)
    if is_constrained(problem, claim.notion):
        subject, verdict = _write_constrained_claim(page, names, claim)
    else:
        subject = _write_derivative(page, names, statement, claim.notion)
        verdict = _write_claim(page, claim)
    write_evidence(certificate, subject)
    page.heading("Conclusion")
    page.say(verdict, "Every step was checked in exact arithmetic.")
    for note in scope_notes(problem, claim.notion, claim.verdict):
        page.say(f"Note that {page.notation.prose(note)}.")
    return page.finish()


def _write_function(page: Page, names: Names) -> Statement | None:
    problem, coordinates, notation = names.problem, names.coordinates, page.notation
    label, variables = names.letter("F"), coordinates.variables()
    page.heading("The function")
    statement = stated(names, function_of(problem, notation.most(MOST_TERMS)))
    if statement is None:
        page.say(
            f"The function ${label}{variables}$ of this {problem.kind} problem has "
            f"{counted(problem.dimension, 'variable')}, and is too long to write out.",
            "So are its constraints." if has_constraints(problem) else "",
        )
    else:
        page.display([f"{label}{variables} = {statement.formula}"])
        statement.write_conditions(page)
        if "relu" in str(statement):
            call, z = notation.call, names.letter("z")
            half = notation.sum([(HALF, z), (HALF, notation.absolute(z))])
            page.say(f"Here ${call('relu', [z])} = {call('max', [z, '0'])} = {half}$.")
    named = coordinates.variable(0) if problem.dimension == 1 else variables
    point = coordinates.vector(sparse(problem.point))
    page.say(f"The point is ${f'{named} = ' if coordinates.is_listed else ''}{point}$.")
    return statement


def _derivative_is(names: Names) -> str:
    label, steps = names.letter("F"), names.steps.variables()
    return f"The directional derivative of ${label}$ there, in the direction ${steps}$, is"


def _write_derivative(
    page: Page, names: Names, statement: Statement | None, notion: Notion
) -> Subject:
    problem, label = names.problem, names.letter("F")
    model, given = problem.local_model(), {s: Name(n) for s, n in problem.node_names().items()}
    if isinstance(problem, PiecewiseLinear) and not any(problem.point) and problem.model() == model:
        own = (
            f"As ${label}$ is linear along each ray from this point, it is its own directional "
            "derivative there."
        )
        subject = Subject(page, names, names.coordinates, label, model)
        trial = subject.spelled(Names(problem, page.notation), given)
        if trial and (statement != (trial.form(model.output), [], []) or trial.definitions()):
            return subject.introduce(f"{own} In the form that the proof uses, it is", given)
        page.say(own)
        return replace(subject, formulas=trial)
    subject = Subject(page, names, names.steps, names.letter("f"), model)
    subject = subject.introduce(_derivative_is(names), {s: names.step(n) for s, n in given.items()})
    are_same = notion == Notion.FRECHET or problem._has_same_subdifferentials(NEVER)
    page.say(
        f"The subgradients of ${label}$ at the point, in the sense used below, "
        f"{'are' if are_same else 'include'} those of ${subject.label}$ at $0$."
    )
    return subject


def _write_claim(page: Page, claim: Claim) -> str:
    """Also gives the verdict in words."""
    number, notion = page.notation.number, claim.notion.label
    low, high = f"${number(claim.lower_sq)}$", f"${number(claim.upper_sq)}$"
    if claim.lower_sq == math.inf:
        bounds = "is infinite, as there are none"
    elif claim.lower_sq == claim.upper_sq:
        bounds = f"is {low}"
    elif claim.upper_sq == math.inf:
        bounds = f"is at least {low}"
    else:
        bounds = f"lies between {low} and {high}" if claim.lower_sq else f"is at most {high}"
    distance = f"The squared distance from $0$ to the set of {notion} subgradients {bounds}."
    if claim.upper_sq == 0:
        distance = f"The vector $0$ is a {notion} subgradient."
    holds, wanted, reason = claim.verdict == Verdict.STATIONARY, f"{notion} stationary", ""
    if claim.eps:
        wanted += f" within the tolerance ${number(claim.eps)}$"
        side = "at most" if holds else "above"
        reason = f": the squared distance is {side} ${number(claim.eps * claim.eps)}$"
    verdict = f"The point is {'' if holds else 'not '}{wanted}{reason}."
    if claim.verdict == Verdict.UNKNOWN:
        verdict = f"These bounds do not decide whether the point is {wanted}."
    page.heading("The claim")
    page.say(distance, verdict)
    return verdict


def _write_constrained_claim(page: Page, names: Names, claim: Claim) -> tuple[Subject, str]:
    """The derivatives and the claim. Gives the objective's derivative, and the verdict in words."""
    cone, lead = cone_of(names.problem), _derivative_is(names)
    f, d = map(names.letter, "fd")
    slopes = Function(cone.model, [*cone.constraints.values()])
    if is_short(slopes, page.notation):
        write_slopes(page, names, slopes, lead, f)
    else:
        active = counted(len(cone.constraints), "active constraint")
        page.say(f"{lead} called ${f}$. With the {active}, it is too long to write out.")
    is_sharp, holds = claim.notion == Notion.SHARP, claim.verdict == Verdict.STATIONARY
    goal, relation = ("a sharp minimum", ">") if is_sharp else ("B-stationary", ">=")
    verdict = f"The point is {'' if holds else 'not '}{goal}."
    page.heading("The claim")
    page.say(
        "A direction is tangent if it is a limit of directions from the point to feasible points "
        "that approach it."
        if cone.constraints
        else "No constraint is active, so every direction is tangent.",
        f"The point is called {goal} if ${f}({d}) {relation} 0$ for every "
        f"{'nonzero ' * is_sharp}tangent ${d}$.",
        verdict,
    )
    if holds and is_sharp:
        verdict += " So it is a strict local minimum."
    return Subject(page, names, names.steps, f, cone.model), verdict


def _write_witness(page: Page, witness: Witness, claim: str) -> None:
    neurons, features = witness.near.W.shape
    page.heading("The claim")
    page.say(
        f"The network has {counted(features, 'input')} and {counted(neurons, 'hidden neuron')}, "
        f"and the witness holds {counted(len(witness.objective.X), 'sample')}.",
        f"Of the network's weights it claims: {page.notation.prose(claim)}.",
    )
    page.say(
        "That is, the weights need not be stationary themselves, but moving them by at most delta "
        f"reaches a point where the objective has a {witness.notion.label} subgradient of length "
        "at most epsilon."
    )
    page.heading("The evidence")
    page.say(
        f"The witness gives nearby weights and {counted(len(witness.kinks), 'kink')}: pairs of a "
        "neuron and a sample where the neuron's input is to be zero, each with a slope for the "
        "ReLU there.",
        "Projecting the weights onto these kinks gives the point, and the chain rule with these "
        "slopes gives the subgradient.",
        "Both lengths were bounded in ball arithmetic, which accounts for all rounding.",
    )
