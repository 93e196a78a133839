"""The whole subdifferential of a small problem, or of the one in a file."""

from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import InputError, LimitError
from stationarity.exact.distances.fan import subdifferential_of
from stationarity.exact.distances.sets import Subdifferential
from stationarity.files.files import PathLike
from stationarity.problems import Problem
from stationarity.problems.problem_file import as_problem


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
    if loaded.warnings:
        raise InputError(loaded.warnings[0])
    if wanted not in loaded.notions:
        raise InputError(
            f"{loaded.kind} is not piecewise linear, so it answers Fréchet questions only"
        )
    try:
        return subdifferential_of(loaded.local_model(deadline), wanted, deadline)
    except LimitError as error:
        raise LimitError(f"the {wanted.label} set is too large to list: {error}") from None
    except OutOfTime:
        raise OutOfTime(f"the {wanted.label} set was not found within {timeout} s") from None
