"""Reduce an instance to its problem, and translate witnesses both ways with an exact check."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

from reductions.catalogue import Choice, reduction_named, require_scrambling
from reductions.reduction import (
    Reduction,
    as_fractions,
    exact_vector,
    links_of,
    objection_to,
    problem_of,
    solution_of,
    stops_of,
    through,
    witness_of,
)
from reductions.sources import Prepared, Rewrites, Source, instance_of, k_of
from reductions.sources.cnf import Cnf, assignment_of, literal_array, truth_of
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import dense
from solvers.kernel.rational import Q, fraction, rational
from solvers.runtime.watchdog import within_memory
from stationarity.exact.constrained import Posed, posed
from stationarity.exact.solver_output import SolverAnswer, direction_in, read_answer
from stationarity.files.arrays import Vector, as_list
from stationarity.problems.base import Problem
from stationarity.problems.notions import Notion, Verdict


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
    reduction : str
        The reduction's name.
    chain : tuple of str
        The problems on the way, from the source to "stationarity".
    notion, eps, satisfiable
        The question to ask of `problem`, and the verdict that means "satisfiable".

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
    _reduction: Reduction = field(repr=False)
    _prepared: Prepared = field(repr=False)
    _next: "Instance | None" = field(default=None, repr=False)
    """In a chain, the instance that the first link built."""

    @property
    def chain(self) -> tuple[str, ...]:
        """The problems on the way, from the source to "stationarity"."""
        return tuple(stops_of(self._reduction))

    @property
    def reduction(self) -> str:
        """The name of the reduction that made the problem."""
        return self._reduction.name

    @property
    def notion(self) -> Notion:
        """The subdifferential to test."""
        return Notion(self._reduction.notion)

    @property
    def eps(self) -> Fraction:
        """The tolerance to test at."""
        return fraction(rational(self._reduction.eps))

    @property
    def satisfiable(self) -> Verdict:
        """The verdict that means that the formula is satisfiable."""
        return Verdict(self._reduction.satisfiable)

    def _require(self, role: str) -> None:
        for link in links_of(self._reduction):
            if getattr(link, role) is None:
                raise InputError(f"{link.name} has no {role} map; give its Reduction one")

    @cached_property
    def _posed(self) -> Posed:
        return posed(self.problem, self.notion)

    def _objection(self, witness: Vector) -> str | None:
        return objection_to(self._reduction, self.problem, self._posed, witness)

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
        self._require("encode")
        source, (argument, extend, _) = self._reduction.source, self._prepared
        solution = extend(
            assignment if source == SAT else source.solution(self.formula, assignment)
        )
        if flaw := source.flaw(self.formula, solution):
            raise InputError(f"the {source.solution_noun} {flaw}")
        if (rest := self._next) is not None:
            return rest.encode(
                through(self._reduction, "encode", argument, solution, of=rest.formula)
            )
        return as_fractions(witness_of(self._reduction, argument, solution, self.problem.dimension))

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
            values = exact_vector(candidate, "direction", self.problem.dimension)
            if (objection := self._objection(values)) is None:
                try:
                    return self._solution_at(values)
                except InvalidWitness as error:
                    if self._reduction.objection or self.satisfiable == Verdict.NOT_STATIONARY:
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

    def _solution_at(self, values: Sequence[Q]) -> Any:
        self._require("decode")
        source, argument = self._reduction.source, self._prepared.argument
        if self._next is None:
            solution = solution_of(self._reduction, self.formula, argument, values)
        else:
            found = self._next._solution_at(values)
            solution = through(self._reduction, "decode", argument, found, of=self.formula)
        if flaw := source.flaw(self.formula, solution):
            raise InvalidWitness(f"the decoded {source.solution_noun} {flaw}")
        return solution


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
        Seeds a change of variables that hides the clauses from generic solvers.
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
    reduction = reduction_named(to, source)
    if dense and scramble is None:
        raise InputError("a dense change of variables needs a scramble seed")
    require_scrambling(reduction, scramble)
    if three_sat and all(link.source != SAT for link in links_of(reduction)):
        raise InputError("only formulas can be rewritten or scrambled")
    given = instance_of(reduction.source, formula, k)
    with located(reduction.name):
        instance = _reduced(given, reduction, Rewrites(three_sat, scramble, dense))
    origin: dict[str, Any] = (
        {"chain": " -> ".join(instance.chain)} if instance.chain[:-1] != (SAT.name,) else {}
    )
    if (k := k_of(reduction.source, given)) is not None:
        origin["k"] = k
    instance.problem.provenance = {
        "reduction": reduction.name,
        **origin,
        **instance._prepared.provenance,
        "notion": str(reduction.notion),
        "eps": str(rational(reduction.eps)),
    }
    return instance


def _reduced(given: Any, chain: Reduction, wanted: Rewrites) -> Instance:
    link, rest = chain._parts or (chain, None)
    rewrites = (wanted if rest is None else Rewrites())._replace(
        three_sat=wanted.three_sat and link.source == SAT,
        split=link.splits_clauses,
        tidy=link.tidies_clauses,
        as_layout=link.scrambles,
    )
    prepared = link.source.prepare(given, rewrites)
    if rest is None:  # a copy, as `build` may return one object twice
        return Instance(given, copy.copy(problem_of(link, prepared.argument)), chain, prepared)
    following = _reduced(through(link, "build", prepared.argument), rest, wanted)
    return Instance(given, following.problem, chain, prepared, following)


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
