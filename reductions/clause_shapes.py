"""Tidy, cut and pad all the clauses of a formula at once."""

import numpy as np

from solvers.kernel.integers import largest
from solvers.kernel.lists import Lists, owners_of, starts_of


def tidied(clauses: Lists) -> Lists:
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


def cut(clauses: Lists, first_fresh: int, *, long: bool, empty: bool) -> tuple[Lists, Lists]:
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


def padded(clauses: Lists) -> Lists:
    """With the last literal of each short clause repeated up to three. None may be empty."""
    missing = np.maximum(3 - clauses.lengths, 0)
    copies = np.ones(len(clauses.items), np.int64)
    copies[clauses.starts[1:] - 1] += missing
    return Lists(starts_of(clauses.lengths + missing), clauses.items.repeat(copies))
