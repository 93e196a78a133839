"""Read flat goals as clauses over the signs of their switches, many at a time.

Suppose a goal is a sum of terms b (s z + abs(z)), each with s = 1, 0 or -1. Such a term is never
negative if b > 0. If b < 0 and s is not 0, it is negative only where s z > 0. The goal needs one
negative term, so one of those signs must hold: a clause. The s are guessed, and one exact product
then confirms that they account for the goal's whole linear part.
"""

from typing import NamedTuple

import numpy as np

from solvers.kernel.integers import Indices, reduce_runs
from solvers.kernel.lists import Lists, compact, gather
from solvers.kernel.model import Model
from solvers.kernel.rows import Rows

_WIDEST_GUESS = 12  # switches in a goal whose slopes are guessed by least squares
_SPARE = 2  # random equations beyond the unknowns, which keep those systems well conditioned
_RIDGE = 1e-12  # so that dependent switches give a wrong guess, and not an error


class SignClauses(NamedTuple):
    goals: Indices
    """The goals, by their row, that have a clause."""
    clauses: Lists
    """For each, its nodes: positive if the switch is to be positive, and counted from 1."""
    slopes: Rows
    """For each, b s by node."""
    unread: Indices
    """The goals whose terms are of some other shape."""


def sign_clauses(model: Model, goals: Rows) -> SignClauses:
    table = model.table
    is_kink = goals.symbols >= model.dimension
    kinks, linear = goals.where(is_kink), goals.where(~is_kink)
    used, places = compact(table.positions(kinks.symbols))
    switches = table.rows.take(table.starts[used])
    guess = _by_lookup if (switches.lengths == 1).all() else _by_least_squares
    signs = guess(kinks.with_symbols(places), linear, switches)

    slopes = kinks.with_numerators(kinks.numerators * signs)
    is_read = (slopes.with_symbols(places) @ switches).equal(linear)
    is_concave = kinks.numerators < 0
    is_clause = is_read & (kinks.tally(is_concave & (signs == 0)) == 0)
    literals = kinks.with_symbols(signs * (used[places] + 1)).where(is_concave)
    clauses, slopes = Lists(literals.starts, literals.symbols), slopes.where(signs != 0)
    chosen = np.flatnonzero(is_clause)
    if len(chosen) < len(goals):
        clauses, slopes = clauses.take(chosen), slopes.take(chosen)
    return SignClauses(chosen, clauses, slopes, np.flatnonzero(~is_read))


def _by_lookup(kinks: Rows, linear: Rows, switches: Rows) -> Indices:
    """Where each switch is one variable, that variable's coefficient gives s."""
    variables = switches.symbols[kinks.symbols]
    coefficients = np.append(linear.numerators, 0)[linear.find(kinks.owners, variables)]
    signs = np.sign(coefficients) * np.sign(kinks.numerators)
    return np.asarray(signs * np.sign(switches.numerators)[kinks.symbols], np.int64)


def _by_least_squares(kinks: Rows, linear: Rows, switches: Rows) -> Indices:
    """Project all forms onto a few random directions, and solve the small systems in batches."""
    signs = np.zeros(len(kinks.symbols), np.int64)
    widths = np.unique(kinks.lengths)
    widths = widths[(widths > 0) & (widths <= _WIDEST_GUESS)]
    arrays = [a for rows in (kinks, switches) for a in (rows.numerators, rows.denominators)]
    if not len(widths) or any(array.dtype == object for array in arrays):
        return signs
    variables, places = compact(np.append(switches.symbols, linear.symbols))
    directions = np.random.default_rng(0).normal(size=(widths[-1] + _SPARE, len(variables)))
    switch_images = _projected(switches, places[: len(switches.symbols)], directions)
    # A goal's two parts have one denominator, which therefore cancels.
    goal_images = _projected(linear, places[len(switches.symbols) :], directions)
    switch_images /= switches.denominators[:, None]
    for width in widths.tolist():
        chosen = np.flatnonzero(kinks.lengths == width)
        entries = gather(kinks.starts, chosen)[1].reshape(-1, width)
        terms = switch_images[kinks.symbols[entries]] * kinks.numerators[entries][:, :, None]
        gram = terms @ terms.transpose(0, 2, 1)
        gram *= 1 + _RIDGE * np.eye(width)
        try:
            found = np.linalg.solve(gram, terms @ goal_images[chosen][:, :, None])[:, :, 0]
        except np.linalg.LinAlgError:
            continue
        signs[entries] = np.clip(np.round(np.nan_to_num(found)), -1, 1)
    return signs


def _projected(rows: Rows, places: Indices, directions: np.ndarray) -> np.ndarray:
    """The numerators' products with each direction, in floating point."""
    numerators = rows.numerators.astype(float)
    return np.column_stack(
        [reduce_runs(np.add, numerators * own[places], rows.starts, 0) for own in directions]
    )
