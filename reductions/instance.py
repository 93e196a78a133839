"""Reduce an instance to its problem, and translate witnesses both ways with an exact check."""

import copy
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache, cached_property, partial
from itertools import starmap
from typing import Any, NamedTuple

from reductions.chain import Chain, Choice, chain_of
from reductions.reduction import Reduction, run
from reductions.sources import Source, instance_of, k_of
from reductions.sources.cnf import Cnf, assignment_of, literal_array, truth_of
from reductions.sources.layout import Signs, lay_out
from reductions.sources.rewriting import rewrite
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import dense, sparse
from solvers.kernel.rational import ZERO, Q, brief, fraction, rational, spell
from solvers.runtime.watchdog import within_memory
from stationarity.exact.constrained import Posed, is_tangent, posed
from stationarity.exact.solver_output import SolverAnswer, direction_in, read_answer
from stationarity.files.arrays import Vector, as_list, vector
from stationarity.functions.expression import Expression
from stationarity.problems.base import Problem
from stationarity.problems.notions import Notion, Verdict


class _Step(NamedTuple):
    """A link's instance. Its functions get `argument`, which may be a rewritten formula."""

    instance: Any
    argument: Any
    extend: Callable[[Any], Any] | None = None
    """Turns a solution of the instance into one of `argument`."""


@dataclass(frozen=True)
class Instance:
    """A formula, the problem it reduces to, and the maps between their witnesses.

    The formula is satisfiable exactly when testing `problem` for `notion` at `eps` gives the
    verdict `satisfiable`. From another source, read "instance" for formula, "yes" for
    satisfiable, and that source's own solution for assignment.

    Attributes
    ----------
    formula : Cnf
        The formula that `reduce` was given.
    problem : Problem
        What it became.

    Examples
    --------
    >>> from sat2stat import reduce, test
    >>> instance = reduce([[1, 2], [-1]])
    >>> result = test(instance.problem, notion=instance.notion, eps=instance.eps)
    >>> result.verdict == instance.satisfiable
    True
    >>> instance.decode(result.direction)
    (-1, 2)
    """

    formula: Any
    problem: Problem
    _chain: Chain = field(repr=False)
    _steps: Sequence[_Step] = field(repr=False)

    @property
    def chain(self) -> tuple[str, ...]:
        """The problems on the way, from the source to "stationarity"."""
        return self._chain.stops

    @property
    def reduction(self) -> str:
        """The name of the reduction that made the problem."""
        return self._chain.name

    @property
    def notion(self) -> Notion:
        """The subdifferential to test."""
        return Notion(self._chain.last.notion)

    @property
    def eps(self) -> Fraction:
        """The tolerance to test at."""
        return fraction(rational(self._chain.last.eps))

    @property
    def satisfiable(self) -> Verdict:
        """The verdict that means that the formula is satisfiable."""
        return Verdict(self._chain.last.satisfiable)

    def encode(self, assignment: Any) -> tuple[Fraction, ...]:
        """The witness of a satisfying assignment.

        Parameters
        ----------
        assignment : iterable of int
            DIMACS literals. A variable that is left out is false.

        Returns
        -------
        tuple of Fraction
            A vector in the problem's variables; for most reductions, a descent direction.

        Raises
        ------
        InputError
            If the assignment violates a clause, or the reduction has no `encode`.

        Examples
        --------
        >>> from sat2stat import reduce
        >>> reduce([[1, 2], [-1]]).encode([-1, 2])
        (Fraction(-1, 1), Fraction(1, 1))
        """
        return _as_fractions(self._witness_of(assignment))

    def decode(self, witness: object) -> Any:
        """The satisfying assignment behind any valid witness. Both are checked exactly.

        Parameters
        ----------
        witness : array_like
            A vector. Of several, such as the points of a Clarke result, one must do.

        Returns
        -------
        tuple of int
            One DIMACS literal for each variable. From another source, its own solution.

        Raises
        ------
        InputError
            If the vector has the wrong length, or is no witness, or the reduction has no `decode`.

        Examples
        --------
        >>> from sat2stat import reduce
        >>> reduce([[1, 2], [-1]]).decode([-3, 0.5])
        (-1, 2)
        """
        self._require("decode")
        entries = as_list(witness, "direction")
        several = entries and all(hasattr(e, "__len__") and not isinstance(e, str) for e in entries)
        for candidate in entries if several else [entries]:
            values = _exact_vector(candidate, "direction", self.problem.dimension)
            if (objection := self._objection(values)) is None:
                try:
                    return self._solution_at(values)
                except InvalidWitness as error:
                    if self._chain.last.objection or self.satisfiable == Verdict.NOT_STATIONARY:
                        raise  # it was checked to be a witness, so it had to decode
                    objection = str(error)
        raise InvalidWitness(objection)

    def decode_answer(self, answer: SolverAnswer) -> Any:
        """The checked assignment in a solver's answer to the formula or to an export.

        Parameters
        ----------
        answer : stationarity.exact.solver_output.SolverAnswer
            The solver's parsed output.

        Returns
        -------
        tuple of int, or None
            None if the answer lists numbers that can only be a direction, or holds no model.

        Raises
        ------
        InputError
            If the answer's model is wrong, or is for another formula.

        Examples
        --------
        >>> from sat2stat import reduce
        >>> from stationarity.exact.solver_output import read_answer
        >>> output = "\\n".join(["s SATISFIABLE", "v -1 2 0"])
        >>> reduce([[1, 2], [-1]]).decode_answer(read_answer(output))
        (-1, 2)
        """
        readings = [
            dense(d, self.problem.dimension) for d in answer.directions(self.problem.dimension)
        ]
        if readings and self.notion in (Notion.FRECHET, Notion.SHARP):
            return self.decode(readings)
        if readings:  # a direction of descent need not be a witness here; its signs may still do
            return self._solution_at(readings[0])
        literals = answer.literals()
        if literals is None or not isinstance(self.formula, Cnf):
            return None
        assignment = assignment_of(truth_of(literal_array(literals), self.formula.variables))
        violated = self.formula.first_violated(assignment)
        is_foreign = max(map(abs, literals), default=0) > self.formula.variables
        if violated is None and not is_foreign:
            return assignment
        if self.problem.dimension in (len(literals), len(literals) + 1):
            return None
        if violated is None or is_foreign:
            raise InputError(f"has more variables than the formula's {self.formula.variables}")
        raise InvalidWitness(f"the solver's assignment violates clause {violated + 1}")

    def _lacking(self, role: str) -> str | None:
        """The name of a link that has no such witness map."""
        return next((link.name for link in self._chain.links if not getattr(link, role)), None)

    def _require(self, role: str) -> None:
        if name := self._lacking(role):
            raise InputError(f"{name} has no {role} map; give its Reduction one")

    def _witness_of(self, solution: Any) -> Vector:
        """Forward through each link, with a check at each."""
        self._require("encode")
        links = list(zip(self._chain.links, self._steps, strict=True))
        forms = [partial(link.source.solution, step.instance) for link, step in links]
        forms.append(partial(_exact_vector, name="witness", length=self.problem.dimension))
        solution = forms[0](solution)
        for (link, (instance, argument, extend)), form in zip(links, forms[1:], strict=True):
            if flaw := link.source.flaw(instance, solution):
                raise InputError(f"the {link.source.solution_noun} {flaw}")
            solution = extend(solution) if extend else solution
            solution = run(link, "encode", argument, solution, standard=form)
        return tuple(solution)

    def _solution_at(self, witness: Sequence[Q]) -> Any:
        """Back through each link, with a check at each."""
        self._require("decode")
        # Users' maps get Fractions. Ours for formulas need none, and their witnesses are long.
        is_ours = isinstance(getattr(self._chain.last.decode, "__self__", None), Signs)
        solution = witness if is_ours else _as_fractions(witness)
        for link, step in zip(self._chain.links[::-1], self._steps[::-1], strict=True):
            form = partial(link.source.solution, step.instance)
            solution = run(link, "decode", step.argument, solution, standard=form)
            if flaw := link.source.flaw(step.instance, solution):
                raise InvalidWitness(f"the decoded {link.source.solution_noun} {flaw}")
        return solution

    @cached_property
    def _posed(self) -> Posed:
        return posed(self.problem, self.notion)

    def _objection(self, witness: Vector) -> str | None:
        """Why a vector is no witness; None if it is one."""
        link, question, direction = self._chain.last, self._posed, sparse(witness)
        must_descend = self.satisfiable == Verdict.NOT_STATIONARY
        if must_descend and question.constraints:
            if not question.descends(direction):
                is_sharp = self.notion == Notion.SHARP
                wanted = "nonzero, with a slope of at most 0" if is_sharp else "descending"
                return f"not a direction that is feasible and {wanted}"
            if question.doubt and not is_tangent(self.problem, self.notion, direction):
                return question.doubt
        if link.objection is not None:
            model = self.problem.local_model() if question.constraints else question.model
            why = run(link, "objection", model, witness, standard=lambda why: why)
            return None if why is None else str(why)
        if must_descend and (slope := question.model(direction)) >= 0:
            return f"not a descent direction: its slope is {brief(spell(slope))}"
        return None


class InvalidWitness(InputError):
    """A vector of the right shape does not show that the formula is satisfiable."""


@within_memory
def reduce(
    formula: Any,
    to: Choice | None = None,
    *,
    source: str | Source | None = None,
    k: object = None,
    three_sat: bool = False,
    scramble: int | None = None,
    dense: bool = False,
) -> Instance:
    """Turn a formula, or an instance of another source, into a stationarity problem.

    Parameters
    ----------
    formula : Cnf, path, list of clauses or PySAT CNF
        A path names a DIMACS file. With `source`, an instance of that problem or its file.
    to : str, function or Reduction, optional
        A name that `sat2stat reductions` lists; or your own, as "file.py:function", a function
        from an instance to a problem, or a `Reduction`. By default "plt" for a formula, and
        otherwise the shortest chain.
    source : str or Source, optional
        Such as "copositivity", or your own, also as "file.py:NAME". By default where `to` starts.
    k : number, optional
        The source's parameter, unless the instance is a pair that ends with it.
    three_sat : bool
        First give every clause exactly three literals.
    scramble : int, optional
        Seeds a change of variables that hides the clauses from generic solvers. It keeps no secret.
    dense : bool
        Make that change dense, not sparse.

    Returns
    -------
    Instance
        The problem, the question to ask of it, and the maps between witnesses.

    Raises
    ------
    InputError
        If the formula or an option cannot be used, or the problem would pass a size limit.
        An exception in your own reduction becomes one too, with its file and line.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), for the paper's own
    reductions; `docs/mathematics.md` proves the others.

    Examples
    --------
    An unsatisfiable formula gives a stationary point.

    >>> from sat2stat import reduce, test
    >>> print(test(reduce([[1], [-1]], "plt").problem).verdict)
    stationary
    """
    chain = chain_of(to, source, three_sat, scramble, dense)
    return reduced(instance_of(chain.source, formula, k), chain)


@within_memory
def reduced(given: Any, chain: Chain) -> Instance:
    """The same, for an instance in standard form."""
    steps, built = list[_Step](), given
    with located(chain.name):
        for link in chain.links:
            steps.append(step := _step(link, built, chain))
            form = _as_problem if link.target is None else partial(instance_of, link.target)
            built = run(link, "build", step.argument, standard=form)
    last, origin = chain.last, dict[str, Any]()
    if chain.stops[:-1] != (SAT.name,):
        origin["chain"] = " -> ".join(chain.stops)
    if (k := k_of(chain.source, given)) is not None:
        origin["k"] = k
    if chain.source == SAT:
        origin |= {"variables": given.variables, "clauses": len(given.lists)}
        origin |= {"three_sat": chain.three_sat, "scramble": chain.scramble, "dense": chain.dense}
    question = {"notion": str(last.notion), "eps": str(last.eps)}
    built.provenance = {"reduction": chain.name, **origin, **question}
    return Instance(given, built, chain, steps)


def _step(link: Reduction, instance: Any, chain: Chain) -> _Step:
    """A formula is rewritten as the chain and the link ask."""
    split, tidy = chain.three_sat or link.splits_clauses, link.tidies_clauses
    if link.source != SAT or not (split or tidy or link.scrambles):
        return _Step(instance, instance)
    rewriting = rewrite(instance, split=split, pad=chain.three_sat and not tidy, tidy=tidy)
    argument: Any = rewriting.formula
    if link.scrambles:  # only the last link is scrambled
        argument = lay_out(argument, None if link.target else chain.scramble, dense=chain.dense)
    return _Step(instance, argument, rewriting.extend)


def _as_problem(built: object) -> Problem:
    if not isinstance(built, Problem | Expression):
        raise InputError(f"expected a problem or an expression, found {brief(built)}")
    # A copy, as it gets a provenance, and `build` may return one object twice.
    return built.at() if isinstance(built, Expression) else copy.copy(built)


def _exact_vector(value: object, name: str, length: int) -> Vector:
    """A vector from users' numbers. Witnesses are long, so each fraction is converted once."""
    entries: Sequence[Fraction] = as_list(value, name)
    if len(entries) != length or set(map(type, entries)) != {Fraction}:
        return vector(entries, name, length)
    convert = cache(lambda above, below: Q(above, below) or ZERO)
    return tuple(starmap(convert, map(Fraction.as_integer_ratio, entries)))


def _as_fractions(values: Sequence[Q]) -> tuple[Fraction, ...]:
    return tuple(map(cache(fraction), values))


def decode_text(instance: Instance, text: str, floats: str) -> Any:
    """The checked solution in a solver's output or a direction; None if the solver gave up."""
    answer = read_answer("" if text.lstrip().startswith("{") else text)
    if not answer.claims and (line := re.search(r"(?m)^(.+)\bs (UN)?SATISFIABLE", text)):
        raise InputError(
            f"the solver's lines have a prefix, such as {line[1][:40]!r}; remove it from each line"
        )
    listed = answer.listed()
    # An export is satisfiable where the point is not stationary, whatever that says of the formula.
    status = None if listed else re.search(r"(?m)^(un)?sat\s*$", text)
    is_reversed = status is not None and instance.satisfiable == Verdict.STATIONARY
    try:
        if (assignment := instance.decode_answer(answer)) is not None:
            return assignment
    except InvalidWitness:
        if answer.verdict not in (Verdict.STATIONARY, Verdict.UNKNOWN) and not is_reversed:
            raise
    if status and is_reversed:
        raise InputError(
            f"as an answer to the export of {instance.reduction}, {status[0].strip()} claims that "
            f"the formula is {'' if status[1] else 'un'}satisfiable, and gives no assignment"
        )
    if not listed and answer.verdict == Verdict.UNKNOWN:
        return None
    if not listed and answer.verdict == Verdict.STATIONARY:
        raise InputError(
            "the solver says unsatisfiable, or no descent; there is no model to decode"
        )
    try:
        witness = direction_in(listed or text, instance.problem.dimension, floats=floats)
    except InputError:
        if listed or answer.verdict is None:
            raise
        raise InputError(
            "says satisfiable, but holds no model; add (get-model), or give the solution file"
        ) from None
    return instance.decode(witness)
