"""A reduced formula: its problem, and witnesses translated both ways with an exact check."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from reductions.assignments import (
    Assignment,
    Truth,
    assignment_of,
    is_contradictory,
    literal_array,
    literals_of,
    truth_of,
)
from reductions.catalogue.layout import Layout
from reductions.reduction import (
    Reduction,
    call,
    descends,  # noqa: F401  (old pickles look for it here)
    misreturned,
    objection_to,
    witness_of,
)
from reductions.sign_witnesses import Signs
from reductions.sources.cnf import Cnf, Rewriting
from reductions.witness_numbers import as_fractions, exact_vector
from solvers.kernel.errors import InputError
from solvers.kernel.forms import dense
from solvers.kernel.model import Model
from solvers.kernel.rational import Q, brief, fraction, rational
from stationarity.exact.solver_output import Answer
from stationarity.files.arrays import as_list
from stationarity.problems.base import Problem
from stationarity.problems.notions import Notion, Verdict


def _decoded_truth(values: Any, variables: int) -> Truth:
    entries = list(values)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        return truth_of(np.flatnonzero(entries) + 1, variables)
    literals = literal_array(map(operator.index, entries))
    if is_contradictory(literals):
        raise TypeError
    return truth_of(literals, variables)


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
        return Notion(self._reduction.notion)

    @property
    def eps(self) -> Fraction:
        """The tolerance to test at."""
        return fraction(rational(self._reduction.eps))

    @property
    def satisfiable(self) -> Verdict:
        """The verdict that means that the formula is satisfiable."""
        return Verdict(self._reduction.satisfiable)

    @property
    def _source(self) -> Cnf | Layout:
        return self._layout if self._reduction.scrambles else self._rewriting.formula

    def _require(self, role: str) -> None:
        if getattr(self._reduction, role) is None:
            raise InputError(f"{self.reduction} has no {role} map; give its Reduction one")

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
            If the assignment violates a clause, or the reduction has no `encode`.

        Examples
        --------
        >>> from sat2stat import reduce
        >>> reduce([[1, 2], [-1]]).encode([-1, 2])
        (Fraction(-1, 1), Fraction(1, 1))
        """
        self._require("encode")
        literals = self._rewriting.extend(assignment)
        if (violated := self.formula.first_violated(literals)) is not None:
            raise InputError(f"the assignment violates clause {violated + 1}")
        witness = witness_of(self._reduction, self._source, literals, self.problem.dimension)
        return as_fractions(witness)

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
            if (objection := objection_to(self._reduction, self._local_model, values)) is None:
                try:
                    return self._assignment_at(values)
                except InvalidWitness as error:
                    if self._reduction.objection or self.satisfiable == Verdict.NOT_STATIONARY:
                        raise  # it was checked to be a witness, so it had to decode
                    objection = str(error)
        raise InvalidWitness(objection)

    def decode_answer(self, answer: Answer) -> Assignment | None:
        """The checked assignment in a solver's answer to the formula or to an export.

        Parameters
        ----------
        answer : stationarity.exact.solver_output.Answer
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
        if readings and self.notion == Notion.FRECHET:
            return self.decode(readings)
        if readings:  # an export asks for descent, which is no witness here; its signs may still do
            return self._assignment_at(readings[0])
        literals = answer.literals()
        if literals is None:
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

    def _assignment_at(self, values: Sequence[Q]) -> Assignment:
        self._require("decode")
        is_built_in = isinstance(getattr(self._reduction.decode, "__self__", None), Signs)
        witness = values if is_built_in else as_fractions(values)  # users' maps get fractions
        decoded = call(self._reduction, "decode", self._source, witness)
        try:
            truth = _decoded_truth(decoded, self.formula.variables)
        except TypeError:
            complaint = f"expected consistent DIMACS literals, or bools, found {brief(decoded)}"
            raise misreturned(self._reduction, "decode", complaint) from None
        if (violated := self.formula.first_violated(literals_of(truth))) is not None:
            raise InvalidWitness(f"the decoded assignment violates clause {violated + 1}")
        return assignment_of(truth)


class InvalidWitness(InputError):
    """A vector of the right shape does not show that the formula is satisfiable."""
