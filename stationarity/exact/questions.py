"""`test` and `subdifferential`: the public questions about a problem, or the path of its file."""

from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError
from solvers.runtime.workers import pool_of
from stationarity.exact.check.constrained import is_constrained
from stationarity.exact.decide import decide, larger_set, require_answerable
from stationarity.exact.fan import subdifferential_of
from stationarity.exact.result import Result
from stationarity.exact.sets import Subdifferential
from stationarity.files.files import PathLike, wants_binary_floats
from stationarity.problems import Problem
from stationarity.problems.notions import Notion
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
        leaves it in doubt whether the point is on a kink.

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
    problem, deadline = as_problem(problem, floats), Deadline(timeout)
    notion, eps = problem.question(notion, eps)
    with pool_of(jobs, scheduler, deadline) as pool:
        return decide(
            problem,
            notion=notion,
            eps=eps,
            distance=distance,
            engine=engine,
            timeout=timeout,
            certificate=certificate,
            deadline=deadline,
            pool=pool,
            doubts_floats=not (wants_binary_floats(floats) or problem._is_from_file),
        )


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it from users' files


def subdifferential(
    problem: Problem | PathLike, notion: str | None = None, *, timeout: float | None = None
) -> Subdifferential:
    """The exact subdifferential at the problem's point, as polytopes.

    The work grows exponentially with the kinks. `test` finds the distance for far larger problems.

    Parameters
    ----------
    problem : Problem or path
        The function and the point, or a problem file.
    notion : {"frechet", "clarke", "limiting"}, optional
        Which subdifferential is meant; by default the one that `test` asks about.
    timeout : float, optional
        Give up after this many seconds.

    Returns
    -------
    Subdifferential
        Its `polytopes` each have `vertices`. The Clarke set is one polytope, the Fréchet set one or
        none, and the limiting set a union. It supports `in`, `==`, `<=` and `<` as a set.

    Raises
    ------
    InputError
        If the notion is unknown or does not apply to the kind, or the problem passes a size limit.
        Also if smooth pieces may make a limiting or Clarke set larger than the linearisation's.
        A block of variables that kinks join may have 50 variables and 2,000 linear pieces, and the
        result 20,000 vertices; `docs/formats.md` lists the other limits.
    Sat2StatError
        If the time runs out.

    Examples
    --------
    >>> from sat2stat import subdifferential, variables
    >>> x, y = variables(2)
    >>> saddle = (abs(x) - abs(y)).at([0, 0])
    >>> subdifferential(saddle)
    <empty set>
    >>> subdifferential(saddle, "limiting")
    <set conv{(-1, -1), (1, -1)} | conv{(-1, 1), (1, 1)}>
    >>> [0, 0] in subdifferential(saddle, "clarke")
    True
    """
    deadline, loaded = Deadline(timeout), as_problem(problem)
    wanted, _ = loaded.question(notion, eps=0)
    if is_constrained(loaded, wanted):
        raise InputError("there is no subdifferential under constraints, or for sharp; use test")
    require_answerable(loaded, wanted)
    try:
        if wanted != Notion.FRECHET and not loaded._has_same_subdifferentials(deadline):
            raise InputError(larger_set(wanted))
        return subdifferential_of(loaded.local_model(deadline), wanted, deadline)
    except LimitError as error:
        raise LimitError(f"the {wanted.label} set is too large to list: {error}") from None
    except OutOfTime:
        raise OutOfTime(f"the {wanted.label} set was not found within {timeout} s") from None
