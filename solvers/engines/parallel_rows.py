"""Find the rows that are multiples of one another: by hashing, confirmed exactly."""

import numpy as np

from solvers.kernel.integers import gcds
from solvers.kernel.lists import starts_of
from solvers.kernel.rows import Matches, Rows, equal_rows

_TAIL = 12  # entries


def lines(rows: Rows, *, any_sign: bool) -> Matches:
    """Group the positive multiples of a row, or with `any_sign` all its nonzero multiples."""
    if rows.lengths.max(initial=0) <= _TAIL:
        return _whole_lines(rows, any_sign)
    # Most long rows differ in their last few entries already.
    lengths = np.minimum(rows.lengths, _TAIL)
    starts = starts_of(lengths)
    entries = np.repeat(rows.starts[1:] - starts[1:], lengths) + np.arange(starts[-1])
    tails = Rows(starts, rows.symbols[entries], rows.numerators[entries], rows.denominators)
    first, hashes = _whole_lines(tails, any_sign)
    if len(suspects := np.flatnonzero(np.bincount(first)[first] > 1)):
        first[suspects] = suspects[_whole_lines(rows.take(suspects), any_sign).first]
    return Matches(first, hashes)


def _whole_lines(rows: Rows, any_sign: bool) -> Matches:
    divisors = gcds(rows.numerators, rows.starts)
    if any_sign:
        filled = np.flatnonzero(rows.lengths)
        divisors[filled] *= np.where(rows.numerators[rows.starts[filled]] < 0, -1, 1)
    numerators = rows.numerators // np.repeat(divisors, rows.lengths)
    return equal_rows(Rows(rows.starts, rows.symbols, numerators, np.ones(len(rows), np.int64)))
