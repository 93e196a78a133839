"""Formulas in conjunctive normal form, and rewritings that keep their satisfiability."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TypeAlias

from solvers.kernel import limits
from solvers.kernel.display import Displayed
from solvers.kernel.errors import InputError

Clause: TypeAlias = tuple[int, ...]
Assignment: TypeAlias = tuple[int, ...]
"""One DIMACS literal for each variable, in order."""

_MOST_UNUSED = 10_000  # fewer cost nothing, and a reduction should be tried with them


@dataclass(frozen=True, init=False, repr=False)
class Cnf(Displayed):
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
        try:
            stored = tuple([tuple(map(operator.index, clause)) for clause in clauses])
        except TypeError:
            raise InputError("clauses must be lists of integers") from None
        used = set(map(abs, chain.from_iterable(stored)))
        if 0 in used:
            raise InputError("0 is not a literal")
        largest = max(used, default=0)
        if variables is not None and variables < largest:
            raise InputError(f"variable {largest} occurs in a formula of {variables} variables")
        limits.require_within(variables or largest, limits.VARIABLES, "variables")
        object.__setattr__(self, "clauses", stored)
        object.__setattr__(self, "variables", variables or largest)
        object.__setattr__(self, "warnings", tuple(warnings))

    @property
    def literals(self) -> int:
        """The total length of the clauses."""
        return sum(map(len, self.clauses))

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
        true = set(assignment)
        if any(-literal in true for literal in true):
            raise InputError("the assignment makes a variable both true and false")
        return next((i for i, clause in enumerate(self.clauses) if true.isdisjoint(clause)), None)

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


class Compaction:
    """A formula renumbered without its unused variables, if they far outnumber its literals."""

    def __init__(self, original: Cnf) -> None:
        self.formula = self._original = original
        self._used: list[int] = []
        if original.variables > _MOST_UNUSED + original.literals:
            self._used = sorted(set(map(abs, chain.from_iterable(original.clauses))))
            number = {s * old: s * new for new, old in enumerate(self._used, 1) for s in (1, -1)}
            self.formula = Cnf(
                ([number[literal] for literal in clause] for clause in original.clauses),
                len(self._used),
                original.warnings,
            )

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
    unless: tuple[Clause, ...]

    def extend(self, true: set[int]) -> Assignment:
        """Complete a satisfying assignment of the original formula."""
        first_fresh = self.formula.variables - len(self.unless) + 1
        known = {v if v in true else -v for v in range(1, first_fresh)}
        for variable, literals in enumerate(self.unless, first_fresh):
            known.add(variable if known.isdisjoint(literals) else -variable)
        return tuple(sorted(known, key=abs))


def rewrite(cnf: Cnf, *, split: bool = False, pad: bool = False, tidy: bool = False) -> Rewriting:
    """An equisatisfiable formula with at least one clause.

    `tidy` drops repeated literals and tautologies, `split` cuts clauses down to three literals,
    and `pad` brings shorter ones up to three.
    """
    unless: list[Clause] = []
    clauses: list[Clause] = []

    def fresh(literals: Sequence[int] = ()) -> int:
        unless.append(tuple(literals))
        return cnf.variables + len(unless)

    for original in cnf.clauses:
        clause = tuple(dict.fromkeys(original)) if tidy else original
        if tidy and len(set(map(abs, clause))) < len(clause):
            continue
        if split and len(clause) > 3:
            head = clause[0]
            for literal in clause[1:-2]:
                link = fresh((head, literal))
                clauses.append((head, literal, link))
                head = -link
            clauses.append((head, *clause[-2:]))
        elif pad and not clause:
            variable = fresh()
            clauses += [(variable,), (-variable,)]
        else:
            clauses.append(clause)
    if not clauses:
        clauses.append((fresh(),))  # a maximum needs a term, and this one has descent
    if pad:
        clauses = [clause + clause[-1:] * (3 - len(clause)) for clause in clauses]
    return Rewriting(Cnf(clauses, cnf.variables + len(unless)), tuple(unless))
