"""The stationarity test, on a problem or the path of its file."""

from sat2stat.checking import check_certificate, load_certificate, save_certificate
from stationarity.decide import decide
from stationarity.io.files import PathLike
from stationarity.problems import Problem
from stationarity.problems.problem_file import as_problem
from stationarity.result import Result

__all__ = ["check_certificate", "load_certificate", "save_certificate", "test"]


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
