"""A reduction is three maps: instance to problem, solution to witness, witness to solution."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from reductions.sources import Source
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.model import Model
from solvers.kernel.rational import ZERO, brief, rational
from stationarity.files.arrays import Vector, vector
from stationarity.files.user_code import Script, UserCodeError, blamed
from stationarity.problems.notions import Notion, Verdict


@dataclass(frozen=True)
class Reduction:
    """A function from formulas to problems, with the question to ask and the witness maps.

    Where the defaults do, pass the bare function instead.

    Parameters
    ----------
    build : function
        Takes a `Cnf`, or an instance of another source problem, and returns a `Problem`. An
        `Expression` stands for its problem at the origin.
    name : str, optional
        By default the function's.
    notion, eps
        The question to ask of the problem, as in `test`. By default `eps` is 0, or the middle
        of `gap`.
    gap : (a, b), optional
        Promises a distance of at most a where the verdict should be "stationary", and of at
        least b elsewhere. Validation then proves or refutes that too.
    satisfiable : {"not-stationary", "stationary"}
        The verdict that a satisfiable formula, or a yes-instance, should get.
    encode : function, optional
        Takes the formula and a satisfying assignment, as one DIMACS literal for each variable,
        and returns a witness: a vector in the problem's variables.
    decode : function, optional
        Takes the formula and a witness, and returns the true literals, or a bool for each variable.
    objection : function, optional
        Takes the problem's local model and a vector, and says why that is no witness, or returns
        None. By default a witness of "not-stationary" must descend, and any other passes.
        Under constraints it must also be tangent, which is checked first.
    splits_clauses : bool
        Cut clauses down to three literals before `build` sees them.
    tidies_clauses : bool
        Drop repeated literals and tautologies before `build` sees them.
    scrambles : bool
        Allow scrambling. The three functions then get a layout in place of the `Cnf`. It has
        `variables`, at least one of `clauses`, and `vector(literal)`, the literal's coefficients
        by variable index.
    source : Source or str
        The problem that it starts from, or a built-in one's name. By default SAT.
    target : Source or str, optional
        The problem that it leads to, if not stationarity. `build` then returns an instance of
        that, with the same answer, and its solutions take the place of witnesses.
    proves, size, credit : str
        For `sat2stat reductions`: what it shows, how large its result is, and whose result it is.

    Raises
    ------
    InputError
        If an argument cannot be used.

    Examples
    --------
    >>> from sat2stat import Reduction, maximum, relu, validate, variables
    >>> def build(formula):
    ...     d = variables(formula.variables)
    ...     y = lambda literal: d[abs(literal) - 1] * (1 if literal > 0 else -1)
    ...     return maximum(*(-sum(relu(y(x)) for x in clause) for clause in formula.clauses))
    >>> mine = Reduction(build, decode=lambda formula, d: [value > 0 for value in d])
    >>> validate([[1, 2], [-1]], mine)[0].assignment
    (-1, 2)
    """

    build: Callable[[Any], Any]
    _: KW_ONLY
    name: str = ""
    notion: Notion | str = Notion.FRECHET
    eps: object = None
    gap: tuple[Any, Any] | None = None
    satisfiable: Verdict | str = Verdict.NOT_STATIONARY
    encode: Callable[[Any, Any], Any] | None = None
    decode: Callable[[Any, Any], Any] | None = None
    objection: Callable[[Model, Vector], str | None] | None = None
    splits_clauses: bool = False
    tidies_clauses: bool = False
    scrambles: bool = False
    source: Source | Any = field(default=SAT, repr=False)
    target: Source | Any | None = field(default=None, repr=False)
    proves: str = field(default="", repr=False)
    size: str = field(default="", repr=False)
    credit: str = field(default="", repr=False)
    _script: Script | None = field(default=None, init=False, repr=False)
    """The user's file that it came from."""

    def __post_init__(self) -> None:
        for role in ("build", "encode", "decode", "objection"):
            value = getattr(self, role)
            if not callable(value) and (value is not None or role == "build"):
                raise InputError(f"{role}: expected a function, found {brief(value)}")
        if self.target is not None and (
            (self.notion, self.satisfiable) != (Notion.FRECHET, Verdict.NOT_STATIONARY)
            or any((self.eps, self.gap, self.objection))
        ):
            raise InputError("with a target, the chain's last reduction says what is asked")
        if self.satisfiable not in (Verdict.STATIONARY, Verdict.NOT_STATIONARY):
            raise InputError("satisfiable: expected 'stationary' or 'not-stationary'")
        gap = None if self.gap is None else vector(self.gap, "gap", 2)
        if gap and not 0 <= gap[0] < gap[1]:
            raise InputError("gap: expected (a, b) with 0 <= a < b")
        with located("eps"):
            middle = (gap[0] + gap[1]) / 2 if gap else ZERO
            if (eps := middle if self.eps is None else rational(self.eps)) < 0:
                raise InputError("must be 0 or more")
            if gap and not gap[0] <= eps < gap[1]:
                raise InputError("must lie in the gap, with a <= eps < b")
        if Notion.named(self.notion) == Notion.SHARP and (eps or gap):
            raise InputError("the notion sharp has no eps and no gap")
        vars(self).update(
            name=self.name or getattr(self.build, "__name__", type(self.build).__name__),
            notion=Notion.named(self.notion),
            eps=eps,
            gap=gap,
            satisfiable=Verdict(self.satisfiable),
        )


def run(link: Reduction, role: str, *arguments: object, standard: Callable[[Any], Any]) -> Any:
    """What one of a reduction's functions returns, in the form that `standard` gives it."""
    function = getattr(link, role)
    with link._script.running() if link._script else nullcontext(), blamed():
        result = function(*arguments)
        result = list(result) if isinstance(result, Iterator) else result
    try:
        return standard(result)
    except LimitError:
        raise
    except InputError as error:
        code = getattr(function, "__code__", None)
        place = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
        raise UserCodeError(f"{place}bad result of {role}: {error}") from None
