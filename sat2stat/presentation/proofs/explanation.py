"""A certificate as a proof for people: the function, the claim, and the argument."""

import math
import os
from dataclasses import replace
from typing import Any, cast

from sat2stat.checking import check_certificate, load_certificate, refuse_witness
from sat2stat.presentation.formulas import Formulas, Names, function_of, is_short
from sat2stat.presentation.pages import LatexPage, Page, counted
from sat2stat.presentation.proofs.bounds import write_bound
from sat2stat.presentation.proofs.constrained import write_constrained
from sat2stat.presentation.proofs.subject import Subject
from solvers.kernel.deadline import NEVER
from solvers.kernel.errors import InputError
from solvers.kernel.forms import sparse
from solvers.kernel.memory import checking_memory
from solvers.kernel.rational import HALF
from solvers.runtime.watchdog import within_memory
from stationarity.exact.check.bounds import check_as_cited
from stationarity.exact.check.certificate import Certificate, Claim
from stationarity.exact.check.constrained import has_constraints, is_constrained
from stationarity.exact.check.outcome import Invalid
from stationarity.exact.diagnostics import scope_notes
from stationarity.files.files import PathLike
from stationarity.networks.check.witness import Witness
from stationarity.problems.base import PiecewiseLinear, Problem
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
    text says what is claimed.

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
    page = (LatexPage if latex else Page)(full=full)
    if isinstance(certificate, Witness):
        _write_witness(page, certificate, outcome.reason)
        return page.finish()
    names, claim = Names(problem, page.notation), certificate.claim
    _write_function(page, problem, names)
    if is_constrained(problem, claim.notion):
        verdict = write_constrained(page, names, certificate)
    else:
        subject = _write_derivative(page, problem, names, claim.notion)
        _write_claim(page, claim)
        for evidence in (certificate.upper, certificate.lower):
            if evidence is not None:
                write_bound(evidence, subject, claim.notion)
        verdict = _verdict(page, claim)
    page.heading("Conclusion")
    page.say(verdict, "Every step was checked in exact arithmetic.")
    for note in scope_notes(problem, claim.notion, claim.verdict):
        page.say(f"Note that {note}.")
    return page.finish()


def _write_function(page: Page, problem: Problem, names: Names) -> None:
    coordinates = names.coordinates()
    label, variables = names.letter("F"), coordinates.variables()
    page.heading("The function")
    if (function := function_of(problem, names)) is None:
        page.say(
            f"The function {page.math(label + variables)} of this {problem.kind} problem has "
            f"{counted(problem.dimension, 'variable')}, and is too long to write out.",
            "So are its constraints." if has_constraints(problem) else "",
        )
    else:
        page.display([f"{label}{variables} = {function.formula}"])
        page.define(function.constraints, "subject to")
        page.define(function.definitions)
        if any("relu" in formula for formula in (function.formula, *function.definitions)):
            call, z = page.notation.call, names.letter("z")
            half = page.notation.sum([(HALF, z), (HALF, page.notation.absolute(z))])
            relu = f"{call('relu', [z])} = {call('max', [z, '0'])} = {half}"
            page.say(f"Here {page.math(relu)}.")
    named = coordinates.variable(0) if problem.dimension == 1 else variables
    point = coordinates.vector(sparse(problem.point))
    point = f"{named} = {point}" if coordinates.is_listed else point
    page.say(f"The point is {page.math(point)}.")


def _write_derivative(page: Page, problem: Problem, names: Names, notion: Notion) -> Subject:
    model, label = problem.local_model(), names.letter("F")
    given = names.nodes()
    if isinstance(problem, PiecewiseLinear) and not any(problem.point) and problem.model() == model:
        coordinates = names.coordinates()
        subject = Subject(page, names, coordinates, label, model)
        own = (
            f"As {page.math(label)} is linear along each ray from this point, it is its own "
            "directional derivative there."
        )
        if not is_short(model, page.notation):
            page.say(own)
            return subject
        formulas = Formulas(model, coordinates, Names(problem, page.notation), given)
        stated = function_of(problem, Names(problem, page.notation))
        if stated == (formulas.form(model.output), [], ()) and not formulas.definitions():
            page.say(own)
            return replace(subject, formulas=formulas)
        return subject.introduce(f"{own} In the form that the proof uses, it is", given)
    steps = names.steps()
    subject = Subject(page, names, steps, names.letter("f"), model).introduce(
        f"The directional derivative of {page.math(label)} there, in the direction "
        f"{page.math(steps.variables())}, is",
        {symbol: names.step(name) for symbol, name in given.items()},
    )
    are_same = notion == Notion.FRECHET or problem._has_same_subdifferentials(NEVER)
    page.say(
        f"The subgradients of {page.math(label)} at the point, in the sense used below, "
        f"{'are' if are_same else 'include'} those of "
        f"{page.math(subject.label)} at {page.math('0')}."
    )
    return subject


def _write_claim(page: Page, claim: Claim) -> None:
    low, high = (page.math(page.notation.number(b)) for b in (claim.lower_sq, claim.upper_sq))
    label, zero = claim.notion.label, page.math("0")
    if claim.lower_sq == math.inf:
        bounds = "is infinite, as there are none"
    elif low == high and claim.lower_sq == claim.upper_sq:
        bounds = f"is {low}"
    elif claim.upper_sq == math.inf:
        bounds = f"is at least {low}"
    else:
        bounds = f"lies between {low} and {high}" if claim.lower_sq else f"is at most {high}"
    page.heading("The claim")
    distance = f"The squared distance from {zero} to the set of {label} subgradients {bounds}."
    if claim.upper_sq == 0:
        distance = f"The vector {zero} is a {label} subgradient."
    page.say(distance, _verdict(page, claim))


def _verdict(page: Page, claim: Claim) -> str:
    notion, eps = claim.notion.label, page.math(page.notation.number(claim.eps))
    within = f" within the tolerance {eps}" if claim.eps else ""
    if claim.verdict == Verdict.UNKNOWN:
        return f"These bounds do not decide whether the point is {notion} stationary{within}."
    holds = claim.verdict == Verdict.STATIONARY
    verdict = f"The point is {'' if holds else 'not '}{notion} stationary{within}"
    if not claim.eps:
        return f"{verdict}."
    square = page.math(page.notation.number(claim.eps * claim.eps))
    return f"{verdict}: the squared distance is {'at most' if holds else 'above'} {square}."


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
