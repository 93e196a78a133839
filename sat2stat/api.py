"""The functions that take a problem or the path of its file."""

import os

from solvers.errors import InputError
from solvers.memory import lazy_collection
from solvers.rational import brief
from stationarity.certificate import Certificate
from stationarity.certificate_file import load_certificate
from stationarity.checker import Check, check
from stationarity.decide import decide
from stationarity.files import PathLike
from stationarity.problem_file import load_problem
from stationarity.problems import Problem
from stationarity.result import Result


def test(
    problem: Problem | PathLike,
    *,
    notion: str = "frechet",
    eps: object = 0,
    distance: bool = False,
    engine: str = "search",
    timeout: float | None = None,
    certificate: bool = False,
) -> Result:
    """Decide whether dist(0, subdifferential) <= eps at the problem's point.

    `notion` is "frechet", "clarke" or "limiting". With `distance`, the search goes on until the
    distance itself is known. After `timeout` seconds the result holds the bounds reached.

    >>> from sat2stat import AbsLinear
    >>> test(AbsLinear(a=[2], b=[1], Z=[[1]]), distance=True).distance_sq
    Fraction(1, 1)
    """
    return decide(
        as_problem(problem),
        notion=notion,
        eps=eps,
        distance=distance,
        engine=engine,
        timeout=timeout,
        certificate=certificate,
    )


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it from users' files


@lazy_collection()
def check_certificate(problem: Problem | PathLike, certificate: Certificate | PathLike) -> Check:
    """Verify a certificate against a problem, in exact arithmetic and without any solver."""
    if isinstance(certificate, str | os.PathLike):
        certificate = load_certificate(certificate)
    if not isinstance(certificate, Certificate):
        raise InputError(
            f"expected a certificate, found {brief(certificate)}; "
            "ask for one with test(..., certificate=True)"
        )
    return check(as_problem(problem), certificate)


def as_problem(problem: object) -> Problem:
    if isinstance(problem, str | os.PathLike):
        return load_problem(problem)
    if not isinstance(problem, Problem):
        hint = "; pass its .problem" if hasattr(problem, "problem") else ""
        raise InputError(f"expected a problem or a path, found {type(problem).__name__}{hint}")
    return problem
