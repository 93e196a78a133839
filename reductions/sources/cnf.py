"""Formulas in conjunctive normal form, and their assignments."""

import operator
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.display import Displayed
from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.integers import Indices, integers, largest, reduce_runs
from solvers.kernel.lists import Lists, starts_of

Clause: TypeAlias = tuple[int, ...]
Assignment: TypeAlias = tuple[int, ...]
"""One DIMACS literal for each variable, in order."""
Truth: TypeAlias = NDArray[np.bool_]
"""Whether each variable is true; variable 1 comes first."""

_BEYOND = 2**62  # no formula has such a variable


class HoldsClauses:
    """Clauses are held in arrays, and become tuples on first use."""

    lists: Lists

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
        return {name: value for name, value in vars(self).items() if name != "clauses"}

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


def literal_array(literals: Iterable[Any]) -> Indices:
    """Literals as an array, without any entry that can equal no literal of a formula."""
    listed = literals if isinstance(literals, np.ndarray) else list(literals)
    values = np.asarray(listed)
    if values.dtype.kind == "i" and values.ndim == 1:
        return values.astype(np.int64, copy=False)
    numbers: list[Any] = [x for x in set(listed) if isinstance(x, Real)]
    return np.array([int(x) for x in numbers if abs(x) < _BEYOND and x == int(x)], np.int64)


def is_contradictory(literals: Indices) -> bool:
    return bool(np.isin(-literals[literals <= 0], literals).any())


def truth_of(literals: Indices, variables: int) -> Truth:
    """A variable is true if it is listed, and false if not."""
    truth = np.zeros(variables, bool)
    truth[literals[(literals > 0) & (literals <= variables)] - 1] = True
    return truth


def literals_of(truth: Truth) -> Indices:
    literals = np.arange(1, len(truth) + 1)
    return np.negative(literals, out=literals, where=~truth)


def assignment_of(truth: Truth) -> Assignment:
    return tuple(literals_of(truth).tolist())
