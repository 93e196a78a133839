"""`test`: from a problem and a question to a result and its certificate."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from solvers.engines import load_engine
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError, Undecided, located
from solvers.kernel.limits import lazy_collection
from solvers.kernel.rational import ZERO, Q, fraction
from solvers.runtime.watchdog import enforce
from solvers.runtime.workers import SERIAL, Pool, pool_of
from stationarity.exact.check.certificate import Certificate, Claim
from stationarity.exact.check.constrained import cone_of, has_constraints, is_constrained
from stationarity.exact.constrained import settle
from stationarity.exact.diagnostics import (
    REPORTS,
    SAY_WHICH,
    Report,
    rounding_notes,
    scope_notes,
    unrounded_program,
)
from stationarity.exact.distances import bound_distance
from stationarity.exact.distances.inquiry import DistanceBounds, Inquiry
from stationarity.exact.result import Result, public_number, public_vector
from stationarity.files.files import PathLike, wants_binary_floats
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, Verdict, tolerance
from stationarity.problems.problem_file import as_problem


def test(
    problem: Problem | PathLike,
    *,
    notion: str | None = None,
    eps: object = None,
    distance: bool = False,
    engine: str = "search",
    timeout: float | None = None,
    certificate: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    floats: str = "decimal",
) -> Result:
    """Decide whether dist(0, subdifferential) <= eps at the problem's point.

    Parameters
    ----------
    problem : Problem or path
        The function and the point, or a problem file.
    notion : {"frechet", "clarke", "limiting", "sharp"}, optional
        Which subdifferential is meant. By default the one that the problem records, as those of
        `reduce` and `generate` do, or else Fréchet; under constraints that is B-stationarity.
        "sharp" asks whether the slope is positive in every feasible direction, which proves a
        strict local minimum. These two questions take no `eps` and no `distance`.
    eps : number or str, optional
        The tolerance, 0 or more; by default the recorded one, or else 0. A string such as "1/3" is
        read exactly.
    distance : bool
        Go on until the distance itself is known, and not only its side of `eps`.
    engine : {"search", "enumerate", "milp"}
        What looks for descent. "search:ROUTE" runs one route of the search alone.
    timeout : float, optional
        After this many seconds the result holds the bounds reached, and may say "unknown".
    certificate : bool
        Also build a proof for `check_certificate`.
    jobs : int, optional
        How many processes share a hard search. By default there is one, or with a `scheduler` all
        that the cluster has.
    scheduler : str, optional
        The address of a Dask scheduler whose workers do that work.
    floats : {"decimal", "binary"}
        How to read a file, as in `load_problem`. "binary" also confirms that Python's floats mean
        doubles where it matters: 10x - 1 is zero at 1/10, but not at the double 0.1.

    Returns
    -------
    Result
        Its `verdict` is "stationary", "not-stationary" or "unknown". It also holds exact bounds on
        the squared distance, any descent direction found, and the certificate.

    Raises
    ------
    InputError
        If the file or an option cannot be used, the problem passes a size limit, or rounding
        leaves in doubt whether the point is on a kink, or the verdict on a `Program`.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), which shows how hard the
    question is.

    Examples
    --------
    2x + abs(x) descends to the left, and its subdifferential at 0 is [1, 3].

    >>> from sat2stat import test, variables
    >>> x = variables(1)
    >>> result = test((2 * x + abs(x)).at([0]), distance=True)
    >>> print(result.verdict, result.distance_sq)
    not-stationary 1
    """
    naming = located(problem) if isinstance(problem, str | os.PathLike) else nullcontext()
    problem, deadline = as_problem(problem, floats, is_timed=True), Deadline(timeout)
    notion, eps = problem.question(notion, eps)
    with pool_of(jobs, scheduler, deadline) as pool, naming:
        ask = partial(decide, notion=notion, eps=eps, engine=engine, timeout=timeout, pool=pool)
        doubts = not (wants_binary_floats(floats) or problem._is_from_file)
        meant = None
        # This goes first, so that if time runs out on it, the verdict is unknown too.
        if doubts and (other := unrounded_program(problem)):
            try:
                meant = f"the verdict is {ask(other, deadline=deadline).verdict}"
            except InputError as reason:
                meant = str(reason).partition(";")[0]
        result = ask(
            problem,
            distance=distance,
            certificate=certificate,
            deadline=deadline,
            doubts_floats=doubts,
        )
        if result.verdict != Verdict.UNKNOWN and meant not in (
            None,
            f"the verdict is {result.verdict}",
        ):
            raise InputError(
                f"if floats such as 0.1 mean the decimals that they spell, {meant}, but as doubles "
                f"they give {result.verdict}; {SAY_WHICH}"
            )
        return result


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it from users' files


_LOG = logging.getLogger(__name__)
_REPORT_SECONDS = 0.1  # after a time limit, which is enough for the reports on a small problem
_TOO_LATE_SECONDS = 0.5  # a search that overran by this much leaves no time for reports


@lazy_collection()
def decide(
    problem: Problem,
    *,
    notion: str = "frechet",
    eps: object = 0,
    distance: bool = False,
    engine: str = "search",
    timeout: float | None = None,
    certificate: bool = False,
    deadline: Deadline | None = None,
    pool: Pool = SERIAL,
    doubts_floats: bool = False,
) -> Result:
    """`deadline` is for a caller whose `timeout` has been running since before this call.

    With `doubts_floats`, a point is refused if only the rounding of decimals keeps it off a kink.
    """
    wanted, threshold = Notion.named(notion), tolerance(eps)
    require_answerable(problem, wanted)
    if (on_cone := is_constrained(problem, wanted)) and (threshold or distance):
        asked = "sharp" if wanted == Notion.SHARP else "B-stationarity, under constraints,"
        raise InputError(f"{asked} has no {'eps' if threshold else 'distance'}; leave it out")
    find_descent = load_engine(engine, pool)
    started, limit = time.perf_counter(), deadline or Deadline(timeout)
    inquiry = Inquiry(find_descent, limit, certificate, None if distance else threshold)
    bounds, notes, details, model = DistanceBounds(), list[str](), dict[str, Any](), None
    _LOG.info("%s in %d variables: %s test", problem.kind, problem.dimension, wanted.label)

    def search() -> None:
        nonlocal model
        if on_cone:
            settle(cone_of(problem, limit), wanted == Notion.SHARP, inquiry, bounds)
        else:
            model = problem.local_model(limit)
            bound_distance(model, wanted, inquiry, bounds)

    def add(report: Report) -> None:
        details.update(report.find(problem, model, bounds.direction, late))

    if reason := attempt(search, limit, timeout):
        notes.append(reason)
    is_bounded_below = bounds.lower_sq or bounds.is_positive
    if is_bounded_below and not _carries_over(problem, wanted, limit):
        bounds.lower_sq = bounds.certified_lower_sq = ZERO
        bounds.lower, bounds.is_positive = None, False
        notes.append(f"no lower bound on the distance carries over: {larger_set(wanted)}")
    is_too_late = limit.overdue() > _TOO_LATE_SECONDS
    late = limit if is_too_late else Deadline(limit.remaining() + _REPORT_SECONDS)
    for report in (REPORTS[name] for name in problem.reports if not on_cone):
        details |= dict.fromkeys(report.fields)
        if reason := attempt(partial(add, report), late, timeout):
            notes.append(f"{report.name} was skipped: {reason}")
    verdict = bounds.verdict(threshold)
    is_answered = bounds.lower_sq == bounds.upper_sq if distance else verdict != Verdict.UNKNOWN
    if doubt := _lack_of_proof(bounds, inquiry, is_answered and not on_cone):
        notes.append(doubt)
    attempt(lambda: notes.extend(rounding_notes(problem, late, doubts_floats)), late, timeout)
    size, is_proved = problem.dimension, certificate and (inquiry.exact or not on_cone)
    return Result(
        verdict=verdict,
        certified=is_answered and not doubt,
        notion=wanted,
        eps=fraction(threshold),
        engine=engine,
        exact=inquiry.exact,
        lower_sq=public_number(bounds.lower_sq),
        upper_sq=public_number(bounds.upper_sq),
        direction=public_vector(bounds.direction, size),
        subgradient=public_vector(bounds.subgradient, size),
        pieces=tuple((fraction(w), public_vector(at, size) or ()) for w, at in bounds.pieces),
        certificate=_certificate(bounds.proved(), wanted, threshold, size) if is_proved else None,
        seconds=time.perf_counter() - started,
        notes=(*notes, *scope_notes(problem, wanted, verdict)),
        details=details,
        constrained=has_constraints(problem),
    )


def _lack_of_proof(bounds: DistanceBounds, inquiry: Inquiry, bounds_answer: bool) -> str | None:
    """Why no certificate proves the whole answer. `bounds_answer` if it follows from bounds."""
    if not inquiry.exact:
        return "uncertified: this rests on a floating-point claim that there is no descent"
    if not bounds_answer:
        return None
    if not inquiry.settles(bounds.certified_lower_sq, bounds.upper_sq):
        return "the lower bound is exact, but above the Clarke distance it has no certificate"
    if inquiry.prove and not inquiry.settles(bounds.certified_lower_sq, bounds.proved().upper_sq):
        return "the upper bound is exact, but time ran out before its certificate was made"
    return None


def require_answerable(problem: Problem, notion: Notion) -> None:
    if has_constraints(problem) and notion not in (Notion.FRECHET, Notion.SHARP):
        raise InputError(
            f"there is no {notion.label} test under constraints; ask for frechet, which is "
            "B-stationarity, or for sharp"
        )
    if notion not in problem.notions:
        raise InputError(
            f"{problem.kind} is not piecewise linear, so it answers Fréchet questions only"
        )
    if problem.warnings:
        raise InputError(problem.warnings[0])


def _carries_over(problem: Problem, notion: Notion, deadline: Deadline) -> bool:
    """Whether the function's subdifferential is shown to be that of its local model."""
    try:
        return notion == Notion.FRECHET or problem._has_same_subdifferentials(deadline)
    except OutOfTime:
        return False


def larger_set(notion: Notion) -> str:
    return (
        f"the function's {notion.label} set may be larger than its linearisation's, since the "
        "kinks at the point are not shown to be piecewise linear or linearly independent (LIKQ)"
    )


def attempt(step: Callable[[], None], deadline: Deadline, timeout: float | None) -> str | None:
    """Why a step could not finish; None if it did."""
    try:
        deadline.check()
        enforce(step, deadline)
    except OutOfTime:
        return f"the time limit of {timeout:g} s was reached"
    except MemoryError:
        return "memory ran out"
    except (Undecided, LimitError) as reason:
        return str(reason)
    return None


def _certificate(
    proved: DistanceBounds, notion: Notion, eps: Q, dimension: int
) -> Certificate | None:
    """A certificate claims what its evidence proves, which may be less than the result."""
    if proved.lower is None and proved.upper is None:
        return None
    claim = Claim(notion, eps, proved.verdict(eps), proved.lower_sq, proved.upper_sq)
    return Certificate(claim, dimension, proved.lower, proved.upper)
