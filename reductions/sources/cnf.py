"""Formulas in conjunctive normal form, and rewritings that keep their satisfiability."""

import operator
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from reductions.assignments import (
    Assignment,
    is_contradictory,
    literal_array,
    literals_of,
    truth_of,
)
from reductions.clause_shapes import cut, padded, tidied
from solvers.display import Displayed
from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.integers import integers, largest, reduce_runs
from solvers.kernel.lists import Lists, compact, starts_of

__all__ = ["Assignment", "Clause", "Cnf", "Compaction", "HoldsClauses", "Rewriting", "rewrite"]

Clause: TypeAlias = tuple[int, ...]

_MOST_UNUSED = 10_000  # fewer cost nothing, and a reduction should be tried with them


class HoldsClauses:
    """Clauses as arrays and as tuples. An object stores one, and makes the other on first use."""

    @cached_property
    def lists(self) -> Lists:
        return Lists.of(self.clauses)

    @cached_property
    def clauses(self) -> Sequence[Sequence[int]]:
        return tuple(self.lists)


@dataclass(frozen=True, init=False, repr=False)
class Cnf(HoldsClauses, Displayed):
    """Clauses of DIMACS literals over the variables 1 to `variables`.

    Parameters
    ----------
    clauses : iterable of iterables of int
        The literal 3 says that variable 3 is true, and -3 that it is false.
    variables : int, optional
        By default the largest variable that occurs.
    warnings : iterable of str
        What a reader had to assume about the file.

    Attributes
    ----------
    clauses, variables, warnings
        The arguments, as tuples and a number.

    Raises
    ------
    InputError
        If a literal is 0, no integer, or beyond `variables`.

    Examples
    --------
    >>> from sat2stat import Cnf
    >>> formula = Cnf([[1, -2], [2]])
    >>> formula.satisfied_by([1, 2]), formula.first_violated([1, -2])
    (True, 1)
    """

    clauses: tuple[Clause, ...] = field(repr=False)
    variables: int
    warnings: tuple[str, ...] = field(compare=False, repr=False)
    """What the reader had to assume about the file."""

    def __init__(
        self,
        clauses: Iterable[Iterable[int]],
        variables: int | None = None,
        warnings: Iterable[str] = (),
    ) -> None:
        lists = clauses if isinstance(clauses, Lists) else _packed(clauses)
        if not lists.items.all():
            raise InputError("0 is not a literal")
        used = largest(lists.items)
        if variables is not None and variables < used:
            raise InputError(f"variable {used} occurs in a formula of {variables} variables")
        limits.require_within(variables or used, limits.VARIABLES, "variables")
        vars(self).update(lists=lists, variables=variables or used, warnings=tuple(warnings))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Cnf) or type(other) is not type(self):
            return NotImplemented
        return self.variables == other.variables and self.lists == other.lists

    def __hash__(self) -> int:
        arrays = self.lists.starts, self.lists.items
        return hash((self.variables, *(zlib.crc32(array.tobytes()) for array in arrays)))

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"lists": self.lists}
        state.pop("clauses", None)
        return state

    @property
    def literals(self) -> int:
        """The total length of the clauses."""
        return len(self.lists.items)

    def first_violated(self, assignment: Iterable[int]) -> int | None:
        """The position of the first clause without a true literal.

        Parameters
        ----------
        assignment : iterable of int
            The literals that are true.

        Returns
        -------
        int or None
            Counted from 0; None if every clause is satisfied.

        Raises
        ------
        InputError
            If it holds a literal and its negation.

        Examples
        --------
        >>> from sat2stat import Cnf
        >>> Cnf([[1], [2]]).first_violated([1, -2])
        1
        """
        true = literal_array(assignment)
        if is_contradictory(true):
            raise InputError("the assignment makes a variable both true and false")
        is_true = np.isin(self.lists.items, true)
        is_satisfied = reduce_runs(np.logical_or, is_true, self.lists.starts, False)
        return None if is_satisfied.all() else int(is_satisfied.argmin())

    def satisfied_by(self, assignment: Iterable[int]) -> bool:
        """Whether every clause holds a true literal.

        Parameters
        ----------
        assignment : iterable of int
            The literals that are true.

        Returns
        -------
        bool

        Raises
        ------
        InputError
            If it holds a literal and its negation.

        Examples
        --------
        >>> from sat2stat import Cnf
        >>> Cnf([[1, -2], [2]]).satisfied_by([1, 2])
        True
        """
        return self.first_violated(assignment) is None


def _packed(clauses: Iterable[Iterable[int]]) -> Lists:
    try:
        listed = list(map(tuple, clauses))
        items = integers(list(map(operator.index, chain.from_iterable(listed))))
    except TypeError:
        raise InputError("clauses must be lists of integers") from None
    return Lists(starts_of(np.fromiter(map(len, listed), np.int64, len(listed))), items)


class Compaction:
    """A formula renumbered without its unused variables, if they far outnumber its literals."""

    def __init__(self, original: Cnf) -> None:
        self.formula = self._original = original
        self._used: list[int] = []
        if original.variables > _MOST_UNUSED + original.literals:
            lists = original.lists
            used, places = compact(np.abs(lists.items))
            self._used = used.tolist()
            renumbered = Lists(lists.starts, (places + 1) * np.sign(lists.items))
            self.formula = Cnf(renumbered, len(used), original.warnings)

    @cached_property
    def _all_false(self) -> list[int]:
        return list(range(-1, -self._original.variables - 1, -1))

    def expand(self, assignment: Assignment) -> Assignment:
        """An assignment of the original formula, in which the unused variables are false."""
        if self.formula is self._original:
            return assignment
        for variable, literal in zip(self._used, assignment, strict=True):
            self._all_false[variable - 1] = variable if literal > 0 else -variable
        return tuple(self._all_false)


@dataclass(frozen=True)
class Rewriting:
    """A formula with fresh variables added. Each is true when all its `unless` are false."""

    formula: Cnf
    unless: Sequence[Clause]

    def extend(self, true: Iterable[int]) -> Assignment:
        """Complete a satisfying assignment of the original formula."""
        original = self.formula.variables - len(self.unless)
        known = literals_of(truth_of(literal_array(true), original)).tolist()
        for variable, literals in enumerate(self.unless, original + 1):
            is_false = any(known[abs(literal) - 1] == literal for literal in literals)
            known.append(-variable if is_false else variable)
        return tuple(known)


def rewrite(cnf: Cnf, *, split: bool = False, pad: bool = False, tidy: bool = False) -> Rewriting:
    """An equisatisfiable formula with at least one clause.

    `tidy` drops repeated literals and tautologies, `split` cuts clauses down to three literals,
    and `pad` brings shorter ones up to three.
    """
    clauses = tidied(cnf.lists) if tidy else cnf.lists
    unless: Sequence[Clause] = ()
    if not len(clauses):  # a maximum needs a term, and this one has descent
        clauses, unless = Lists.of([[cnf.variables + 1]]), ((),)
    elif split or pad:
        clauses, unless = cut(clauses, cnf.variables + 1, long=split, empty=pad)
    if pad:
        clauses = padded(clauses)
    return Rewriting(Cnf(clauses, cnf.variables + len(unless)), unless)
