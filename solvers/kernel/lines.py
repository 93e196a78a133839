"""Find the rows that are multiples of one another: by hashing, confirmed exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.integers import Indices, gcds, reduce_runs
from solvers.kernel.lists import starts_of
from solvers.kernel.rows import Rows

_TAIL = 12  # entries
_PRIME = 2**61 - 1  # big integers are hashed by their residues
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


class Lines(NamedTuple):
    first: Indices
    """For each row, an earliest one on its line. A collision of hashes can only hide a match."""
    hashes: NDArray[np.uint64]
    """The same for a line in any table, and rarely for two lines."""


def lines(rows: Rows, *, any_sign: bool) -> Lines:
    """Group the positive multiples of a row, or with `any_sign` all its nonzero multiples."""
    if rows.lengths.max(initial=0) <= _TAIL:
        return _whole_lines(rows, any_sign)
    # Most long rows differ in their last few entries already.
    lengths = np.minimum(rows.lengths, _TAIL)
    starts = starts_of(lengths)
    entries = np.repeat(rows.starts[1:] - starts[1:], lengths) + np.arange(starts[-1])
    tails = Rows(starts, rows.symbols[entries], rows.numerators[entries], rows.denominators)
    first, hashes = _whole_lines(tails, any_sign)
    suspects = np.flatnonzero(np.bincount(first)[first] > 1)
    first[suspects] = suspects[_whole_lines(rows.take(suspects), any_sign).first]
    return Lines(first, hashes)


def _whole_lines(rows: Rows, any_sign: bool) -> Lines:
    divisors = gcds(rows.numerators, rows.starts)
    if any_sign:
        filled = np.flatnonzero(rows.lengths)
        divisors[filled] *= np.where(rows.numerators[rows.starts[filled]] < 0, -1, 1)
    numerators = rows.numerators // np.repeat(divisors, rows.lengths)
    return equal_rows(Rows(rows.starts, rows.symbols, numerators, np.ones(len(rows), np.int64)))


def equal_rows(rows: Rows) -> Lines:
    """Group the equal ones among rows that are in lowest terms."""
    mixed = (rows.numerators % _PRIME).astype(np.uint64) * _MIXERS[0]
    mixed += rows.symbols.astype(np.uint64)
    for mixer in _MIXERS[1:]:
        mixed *= mixer
        mixed ^= mixed >> np.uint64(29)
    hashes = reduce_runs(np.add, mixed, rows.starts, 0)
    hashes += (rows.denominators % _PRIME).astype(np.uint64)

    order = np.argsort(hashes)
    is_new = np.ones(len(rows) + 1, bool)
    is_new[1:-1] = np.diff(hashes[order]) != 0
    runs = np.flatnonzero(is_new)
    first = np.empty(len(rows), np.int64)
    first[order] = np.repeat(reduce_runs(np.minimum, order, runs, 0), np.diff(runs))
    later = np.flatnonzero(first != np.arange(len(rows)))
    mistaken = later[~rows.take(later).equal(rows.take(first[later]))]
    first[mistaken] = mistaken
    return Lines(first, hashes)
