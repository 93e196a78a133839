"""A reduction is three maps: formula to problem, assignment to witness, witness to assignment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from reductions.cnf import Assignment, Cnf, Rewriting
from reductions.scramble import Layout
from solvers.kernel.errors import InputError
from solvers.kernel.forms import dense, sparse
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, ZERO, Q, brief, fraction, spell
from stationarity.io.arrays import Vector, as_list, vector
from stationarity.problems.base import Problem
from stationarity.problems.notions import Notion, Verdict
from stationarity.solver_output import Answer


def descends(model: Model, witness: Vector) -> str | None:
    """Why a vector is no descent direction; None if it is one."""
    slope = model(sparse(witness))
    return None if slope < 0 else f"not a descent direction: its slope is {brief(spell(slope))}"


@dataclass(frozen=True)
class Reduction:
    """How one reduction builds its problem, and where its witnesses keep the formula's d.

    A witness is `before(layout)`, then d, then `after`. A variable is true where d is positive.
    """

    name: str
    build: Callable[[Layout], Problem]
    before: Callable[[Layout], Sequence[Q]] = lambda _: ()
    after: Sequence[Q] = ()
    objection: Callable[[Model, Vector], str | None] = descends
    notion: Notion = Notion.FRECHET
    eps: Q = ZERO
    satisfiable: Verdict = Verdict.NOT_STATIONARY
    splits_clauses: bool = False
    tidies_clauses: bool = False


@dataclass(frozen=True)
class Instance:
    """A formula, the problem it reduces to, and the maps between their witnesses.

    The formula is satisfiable exactly when testing `problem` for `notion` at `eps` gives the
    verdict `satisfiable`.

    Attributes
    ----------
    formula : Cnf
        The formula that `reduce` was given.
    problem : Problem
        What it became.
    reduction : str
        The reduction's name.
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

    formula: Cnf
    problem: Problem
    _reduction: Reduction = field(repr=False)
    _rewriting: Rewriting = field(repr=False)
    _layout: Layout = field(repr=False)

    @property
    def reduction(self) -> str:
        """The name of the reduction that made the problem."""
        return self._reduction.name

    @property
    def notion(self) -> Notion:
        """The subdifferential to test."""
        return self._reduction.notion

    @property
    def eps(self) -> Fraction:
        """The tolerance to test at."""
        return fraction(self._reduction.eps)

    @property
    def satisfiable(self) -> Verdict:
        """The verdict that means that the formula is satisfiable."""
        return self._reduction.satisfiable

    @cached_property
    def _local_model(self) -> Model:
        return self.problem.local_model()

    def encode(self, assignment: Iterable[int]) -> tuple[Fraction, ...]:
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
            If the assignment violates a clause.

        Examples
        --------
        >>> from sat2stat import reduce
        >>> reduce([[1, 2], [-1]]).encode([-1, 2])
        (Fraction(-1, 1), Fraction(1, 1))
        """
        literals = self._rewriting.extend(set(assignment))
        if (violated := self.formula.first_violated(literals)) is not None:
            raise InputError(f"the assignment violates clause {violated + 1}")
        signs = self._layout.to_problem([ONE if literal > 0 else -ONE for literal in literals])
        witness = (*self._reduction.before(self._layout), *signs, *self._reduction.after)
        return tuple(map(fraction, witness))

    def decode(self, witness: object) -> Assignment:
        """The satisfying assignment behind any valid witness. Both are checked exactly.

        Parameters
        ----------
        witness : array_like
            A vector. Of several, such as the points of a Clarke result, one must do.

        Returns
        -------
        tuple of int
            One DIMACS literal for each variable.

        Raises
        ------
        InputError
            If the vector has the wrong length, or is no witness.

        Examples
        --------
        >>> from sat2stat import reduce
        >>> reduce([[1, 2], [-1]]).decode([-3, 0.5])
        (-1, 2)
        """
        entries = as_list(witness, "direction")
        several = entries and all(hasattr(e, "__len__") and not isinstance(e, str) for e in entries)
        for candidate in entries if several else [entries]:
            values = vector(candidate, "direction", self.problem.dimension)
            if (objection := self._reduction.objection(self._local_model, values)) is None:
                break
        else:
            raise InvalidWitness(objection)
        return self._assignment_at(values)

    def decode_answer(self, answer: Answer) -> Assignment | None:
        """The checked assignment in a solver's answer to the formula or to an export.

        Parameters
        ----------
        answer : stationarity.solver_output.Answer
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
        >>> from stationarity.solver_output import read_answer
        >>> output = "\\n".join(["s SATISFIABLE", "v -1 2 0"])
        >>> reduce([[1, 2], [-1]]).decode_answer(read_answer(output))
        (-1, 2)
        """
        readings = [
            dense(d, self.problem.dimension) for d in answer.directions(self.problem.dimension)
        ]
        if readings and self.notion == Notion.FRECHET:
            return self.decode(readings)
        if readings:  # an export asks for descent, which is no witness here; its signs may still do
            return self._assignment_at(readings[0])
        literals = answer.literals()
        if literals is None:
            return None
        true = set(literals)
        assignment = tuple(v if v in true else -v for v in range(1, self.formula.variables + 1))
        violated = self.formula.first_violated(assignment)
        is_foreign = max(map(abs, true), default=0) > self.formula.variables
        if violated is None and not is_foreign:
            return assignment
        if self.problem.dimension in (len(literals), len(literals) + 1):
            return None
        if violated is None or is_foreign:
            raise InputError(f"has more variables than the formula's {self.formula.variables}")
        raise InvalidWitness(f"the solver's assignment violates clause {violated + 1}")

    def _assignment_at(self, values: Sequence[Q]) -> Assignment:
        start = len(self._reduction.before(self._layout))
        signs = self._layout.to_formula(values[start : start + self._layout.variables])
        assignment = tuple(
            variable if value > 0 else -variable
            for variable, value in enumerate(signs[: self.formula.variables], 1)
        )
        if (violated := self.formula.first_violated(assignment)) is not None:
            raise InvalidWitness(f"the decoded assignment violates clause {violated + 1}")
        return assignment


class InvalidWitness(InputError):
    """A vector of the right shape does not show that the formula is satisfiable."""
