"""Rewritings of a formula that keep its satisfiability. Each treats all the clauses at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from reductions.sources.cnf import Assignment, Clause, Cnf, literal_array, literals_of, truth_of
from solvers.kernel.integers import largest
from solvers.kernel.lists import Lists, compact, owners_of, starts_of

_MOST_UNUSED = 10_000  # fewer cost nothing, and a reduction should be tried with them


def compacted(cnf: Cnf) -> tuple[Cnf, Callable[[Assignment], Assignment]]:
    """The formula without its unused variables, if they far outnumber its literals.

    With it comes the map of its assignments back, which makes those variables false.
    """
    if cnf.variables <= _MOST_UNUSED + cnf.literals:
        return cnf, tuple
    used, places = compact(np.abs(cnf.lists.items))
    all_false = cache(lambda: list(range(-1, -cnf.variables - 1, -1)))  # the rows share its ints

    def expand(assignment: Assignment) -> Assignment:
        literals = all_false().copy()
        for variable in used[np.array(assignment) > 0].tolist():
            literals[variable - 1] = variable
        return tuple(literals)

    renumbered = Lists(cnf.lists.starts, (places + 1) * np.sign(cnf.lists.items))
    return Cnf(renumbered, len(used), cnf.warnings), expand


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
    clauses = _tidied(cnf.lists) if tidy else cnf.lists
    unless: Sequence[Clause] = ()
    if not len(clauses):  # a maximum needs a term, and this one has descent
        clauses, unless = Lists.of([[cnf.variables + 1]]), ((),)
    elif split or pad:
        clauses, unless = _cut(clauses, cnf.variables + 1, long=split, empty=pad)
    if pad:
        clauses = _padded(clauses)
    return Rewriting(Cnf(clauses, cnf.variables + len(unless)), unless)


def _tidied(clauses: Lists) -> Lists:
    """Without tautologies, and with only the first of a clause's equal literals."""
    items, owners = clauses.items, clauses.owners
    keys = owners * (largest(items) + 1) + np.abs(items)
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    is_first = np.zeros(len(items), bool)
    is_first[firsts] = True
    is_proper = np.ones(len(clauses), bool)
    is_proper[owners[items != items[firsts[places]]]] = False
    distinct = Lists(starts_of(is_first)[clauses.starts], items[is_first])
    return distinct.take(np.flatnonzero(is_proper))


def _cut(clauses: Lists, first_fresh: int, *, long: bool, empty: bool) -> tuple[Lists, Lists]:
    """Replace long clauses, empty ones or both by chains that fresh variables link.

    (a b c d e) becomes (a b x) (-x c y) (-y d e), and () becomes (x) (-x). The second result
    lists, for each fresh variable, the literals that come before it in its clause.
    """
    lengths = clauses.lengths
    links = np.maximum(lengths - 3, 0) * long + (lengths == 0) * empty
    link_starts = starts_of(links)
    owners = owners_of(link_starts)
    numbers = np.arange(len(owners))
    ranks = numbers - link_starts[owners]
    is_long = lengths[owners] > 0
    # Each link puts x and -x side by side, and a new clause starts between them.
    places = clauses.starts[owners] + (2 + ranks) * is_long
    fresh = first_fresh + numbers
    items = np.insert(clauses.items, places.repeat(2), np.column_stack([fresh, -fresh]).ravel())
    places += 2 * numbers
    starts = np.sort(np.append(clauses.starts + 2 * link_starts, places + 1), kind="stable")
    before = items[(places[is_long, None] + [-2, -1]).ravel()]
    return Lists(starts, items), Lists(starts_of(2 * is_long), before)


def _padded(clauses: Lists) -> Lists:
    """With the last literal of each short clause repeated up to three. None may be empty."""
    missing = np.maximum(3 - clauses.lengths, 0)
    copies = np.ones(len(clauses.items), np.int64)
    copies[clauses.starts[1:] - 1] += missing
    return Lists(starts_of(clauses.lengths + missing), clauses.items.repeat(copies))
