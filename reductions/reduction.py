"""A reduction is three maps: formula to problem, assignment to witness, witness to assignment."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from fractions import Fraction
from typing import Any

from reductions.witness_numbers import exact_vector
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.forms import sparse
from solvers.kernel.model import Model
from solvers.kernel.rational import brief, rational, spell
from stationarity.exact.result import Result
from stationarity.files.arrays import Vector
from stationarity.files.user_code import Script, UserCodeError, blamed
from stationarity.functions.expression import Expression
from stationarity.problems.base import Problem
from stationarity.problems.notions import Notion, Verdict


def descends(model: Model, witness: Vector) -> str | None:
    """Why a vector is no descent direction; None if it is one."""
    slope = model(sparse(witness))
    return None if slope < 0 else f"not a descent direction: its slope is {brief(spell(slope))}"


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
        The question to ask of the problem, as in `test`.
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
    splits_clauses : bool
        Cut clauses down to three literals before `build` sees them.
    tidies_clauses : bool
        Drop repeated literals and tautologies before `build` sees them.
    scrambles : bool
        Allow scrambling. The three functions then get a layout in place of the `Cnf`. It has
        `variables`, at least one of `clauses`, and `vector(literal)`, the literal's coefficients
        by variable index.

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

    build: Callable[[Any], Problem | Expression]
    _: KW_ONLY
    name: str = ""
    notion: Notion | str = Notion.FRECHET
    eps: object = 0
    satisfiable: Verdict | str = Verdict.NOT_STATIONARY
    encode: Callable[[Any, Any], Any] | None = None
    decode: Callable[[Any, Any], Any] | None = None
    objection: Callable[[Model, Vector], str | None] | None = None
    splits_clauses: bool = False
    tidies_clauses: bool = False
    scrambles: bool = False
    _origin: tuple[Script, str] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        for role in ("build", "encode", "decode", "objection"):
            value = getattr(self, role)
            if not callable(value) and (value is not None or role == "build"):
                raise InputError(f"{role}: expected a function, found {brief(value)}")
        if self.satisfiable not in (Verdict.STATIONARY, Verdict.NOT_STATIONARY):
            raise InputError("satisfiable: expected 'stationary' or 'not-stationary'")
        with located("eps"):
            if (eps := rational(self.eps)) < 0:
                raise InputError("must be 0 or more")
        vars(self).update(
            name=self.name or getattr(self.build, "__name__", type(self.build).__name__),
            notion=Notion.named(self.notion),
            eps=eps,
            satisfiable=Verdict(self.satisfiable),
        )

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (from_script, self._origin) if self._origin else super().__reduce_ex__(protocol)


def from_script(script: Script, member: str) -> Reduction:
    """A file's function or `Reduction`. Its pickle carries the file."""
    found, name = script.member(member), f"{script.path}:{member}"
    if not (isinstance(found, Reduction) or callable(found)):
        raise InputError(f"{name}: expected a function or a Reduction, found {brief(found)}")
    reduction = replace(found if isinstance(found, Reduction) else Reduction(found), name=name)
    vars(reduction)["_origin"] = script, member
    return reduction


def call(reduction: Reduction, role: str, *arguments: object) -> Any:
    """Run one of the reduction's functions."""
    with reduction._origin[0].running() if reduction._origin else nullcontext(), blamed():
        result = getattr(reduction, role)(*arguments)
        return list(result) if isinstance(result, Iterator) else result


def misreturned(reduction: Reduction, role: str, complaint: object) -> UserCodeError:
    code = getattr(getattr(reduction, role), "__code__", None)
    place = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
    return UserCodeError(f"{place}bad result of {role}: {complaint}")


def problem_of(reduction: Reduction, source: object) -> Problem:
    built = call(reduction, "build", source)
    try:
        if isinstance(built, Expression):
            return built.at()
        if not isinstance(built, Problem):
            raise InputError(f"expected a problem or an expression, found {brief(built)}")
    except LimitError:
        raise
    except InputError as error:
        raise misreturned(reduction, "build", error) from None
    return built


def witness_of(reduction: Reduction, source: object, solution: object, dimension: int) -> Vector:
    witness = call(reduction, "encode", source, solution)
    try:
        return exact_vector(witness, "witness", dimension)
    except InputError as error:
        raise misreturned(reduction, "encode", error) from None


def witnesses_in(reduction: Reduction, result: Result) -> list[tuple[Fraction, ...]]:
    """The vectors of a result that says "satisfiable", one of which should decode."""
    if reduction.satisfiable == Verdict.STATIONARY:
        return [point for _, point in result.pieces]
    return [] if result.direction is None else [result.direction]


def objection_to(reduction: Reduction, model: Model, witness: Vector) -> str | None:
    if reduction.objection is not None:
        objection: str | None = call(reduction, "objection", model, witness)
        return objection
    return descends(model, witness) if reduction.satisfiable == Verdict.NOT_STATIONARY else None
