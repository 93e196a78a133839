"""A reduction is three maps: instance to problem, solution to witness, witness to solution."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from fractions import Fraction
from functools import cache
from itertools import starmap
from typing import Any

from reductions.sources import Source, instance_of
from reductions.sources.layout import Signs
from reductions.sources.registry import source_named
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError, LimitError, located
from solvers.kernel.forms import sparse
from solvers.kernel.model import Model
from solvers.kernel.rational import ZERO, Q, brief, fraction, rational, spell
from stationarity.exact.constrained import Posed, is_tangent
from stationarity.files.arrays import Vector, as_list, vector
from stationarity.files.user_code import Script, UserCodeError, blamed
from stationarity.functions.expression import Expression
from stationarity.problems.base import Problem
from stationarity.problems.notions import Notion, Verdict

STATIONARITY = "stationarity"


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
    _origin: tuple[Script, str] | None = field(default=None, init=False, repr=False)
    _parts: "tuple[Reduction, Reduction] | None" = field(default=None, init=False, repr=False)
    """Of a chain: its first link, and the rest."""

    def __post_init__(self) -> None:
        for role in ("build", "encode", "decode", "objection"):
            value = getattr(self, role)
            if not callable(value) and (value is not None or role == "build"):
                raise InputError(f"{role}: expected a function, found {brief(value)}")
        for end in ("source",) if self.target is None else ("source", "target"):
            if not isinstance(value := getattr(self, end), Source):
                with located(end):
                    vars(self)[end] = source_named(value)
        if self.target is not None and (
            (self.notion, self.satisfiable) != (Notion.FRECHET, Verdict.NOT_STATIONARY)
            or any((self.eps, self.gap, self.objection))
        ):
            raise InputError("with a target, the chain's last reduction says what is asked")
        if self.satisfiable not in (Verdict.STATIONARY, Verdict.NOT_STATIONARY):
            raise InputError("satisfiable: expected 'stationary' or 'not-stationary'")
        gap = None if self.gap is None else exact_vector(self.gap, "gap", 2)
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

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._parts is not None:
            return joined, (*self._parts, self.name)
        if self._origin is None:
            return super().__reduce_ex__(protocol)
        script, member = self._origin
        is_files_own = getattr(script.member(member), "source", None) is self.source
        return from_script, self._origin, None if is_files_own else {"source": self.source}


def from_script(script: Script, member: str, source: Source = SAT) -> Reduction:
    """A file's `Reduction`, or its function from `source`. Its pickle carries the file."""
    found, name = script.member(member), f"{script.path}:{member}"
    if not (isinstance(found, Reduction) or callable(found)):
        raise InputError(f"{name}: expected a function or a Reduction, found {brief(found)}")
    bare = found if isinstance(found, Reduction) else Reduction(found, source=source)
    reduction = replace(bare, name=name)
    vars(reduction)["_origin"] = script, member
    return reduction


def joined(first: Reduction, rest: Reduction, name: str) -> Reduction:
    """A chain. It starts as `first` does, and asks the question of `rest`."""
    chain = object.__new__(Reduction)
    asked = ("notion", "eps", "gap", "satisfiable", "objection", "scrambles")
    vars(chain).update(
        vars(first) | {key: getattr(rest, key) for key in asked},
        name=name,
        encode=rest.encode and first.encode,
        decode=rest.decode and first.decode,
        _parts=(first, rest),
    )
    return chain


def links_of(reduction: Reduction) -> list[Reduction]:
    parts = reduction._parts
    return [reduction] if parts is None else [parts[0], *links_of(parts[1])]


def stops_of(reduction: Reduction) -> list[str]:
    """The problems that a chain passes."""
    return [*(link.source.name for link in links_of(reduction)), STATIONARITY]


def with_source(reduction: Reduction, source: Source) -> Reduction:
    if reduction.scrambles or reduction.splits_clauses or reduction.tidies_clauses:
        raise InputError(f"{reduction.name} rewrites formulas, so it takes no oracle")
    twin = replace(reduction, source=source)
    vars(twin)["_origin"] = reduction._origin
    return twin


def _call(reduction: Reduction, role: str, *arguments: object) -> Any:
    """Run one of the reduction's functions."""
    with reduction._origin[0].running() if reduction._origin else nullcontext(), blamed():
        result = getattr(reduction, role)(*arguments)
        return list(result) if isinstance(result, Iterator) else result


def _misreturned(reduction: Reduction, role: str, complaint: object) -> UserCodeError:
    code = getattr(getattr(reduction, role), "__code__", None)
    place = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
    return UserCodeError(f"{place}bad result of {role}: {complaint}")


def problem_of(reduction: Reduction, argument: object) -> Problem:
    built = _call(reduction, "build", argument)
    try:
        if isinstance(built, Expression):
            return built.at()
        if not isinstance(built, Problem):
            raise InputError(f"expected a problem or an expression, found {brief(built)}")
    except LimitError:
        raise
    except InputError as error:
        raise _misreturned(reduction, "build", error) from None
    return built


def through(link: Reduction, role: str, *arguments: object, of: Any = None) -> Any:
    """What a reduction with a target returns, in standard form. A solution is `of` an instance."""
    result = _call(link, role, *arguments)
    assert link.target is not None
    try:
        if role == "build":
            return instance_of(link.target, result)
        return (link.target if role == "encode" else link.source).solution(of, result)
    except LimitError:
        raise
    except InputError as error:
        raise _misreturned(link, role, error) from None


def witness_of(reduction: Reduction, argument: object, solution: object, dimension: int) -> Vector:
    witness = _call(reduction, "encode", argument, solution)
    try:
        return exact_vector(witness, "witness", dimension)
    except InputError as error:
        raise _misreturned(reduction, "encode", error) from None


def solution_of(reduction: Reduction, instance: Any, argument: object, witness: Sequence[Q]) -> Any:
    """What a witness decodes to, not yet checked."""
    is_ours = isinstance(getattr(reduction.decode, "__self__", None), Signs)
    decoded = _call(reduction, "decode", argument, witness if is_ours else as_fractions(witness))
    try:
        return reduction.source.solution(instance, decoded)
    except InputError as error:
        raise _misreturned(reduction, "decode", error) from None


def objection_to(
    reduction: Reduction, problem: Problem, question: Posed, witness: Vector
) -> str | None:
    """Why a vector is no witness; None if it is one."""
    direction, notion = sparse(witness), Notion(reduction.notion)
    must_descend = reduction.satisfiable == Verdict.NOT_STATIONARY
    if must_descend and question.constraints:
        if not question.descends(direction):
            wanted = (
                "nonzero, with a slope of at most 0" if notion == Notion.SHARP else "descending"
            )
            return f"not a direction that is feasible and {wanted}"
        if question.doubt and not is_tangent(problem, notion, direction):
            return question.doubt
    if reduction.objection is not None:
        model = problem.local_model() if question.constraints else question.model
        objection: str | None = _call(reduction, "objection", model, witness)
        return objection
    if must_descend and (slope := question.model(direction)) >= 0:
        return f"not a descent direction: its slope is {brief(spell(slope))}"
    return None


def exact_vector(value: object, name: str, length: int) -> Vector:
    """A vector from users' numbers. Witnesses are long, so each fraction is converted once."""
    entries: Sequence[Fraction] = as_list(value, name)
    if len(entries) != length or set(map(type, entries)) != {Fraction}:
        return vector(entries, name, length)
    convert = cache(lambda above, below: Q(above, below) or ZERO)
    return tuple(starmap(convert, map(Fraction.as_integer_ratio, entries)))


def as_fractions(values: Iterable[Q]) -> tuple[Fraction, ...]:
    return tuple(map(cache(fraction), values))
