"""The PLT function as abs-normal matrices, with max(p, q) = (p + q + abs(p - q)) / 2.

There is one switch for each literal and one for each maximum. `anft` takes the maxima in a
balanced tree. `anft-chain` takes them in a row, as the paper does, which costs a quadratic
number of nonzeros and coefficients down to 2^-n.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np

from reductions.catalogue.plt import CREDIT, by_signs
from reductions.sources.layout import Layout
from solvers.kernel import limits
from solvers.kernel.forms import combination
from solvers.kernel.integers import Integers, integers, largest, lcms, times
from solvers.kernel.model import Model, ModelBuilder, NodeTable
from solvers.kernel.rational import ONE
from solvers.kernel.rows import Rows
from solvers.runtime.watchdog import memory_bytes
from stationarity.problems import AbsLinear

_TWO = integers([2])

_BYTES_TO_TEST = 120  # for each nonzero: the peak of a whole validation, as measured


def build_tree(layout: Layout) -> AbsLinear:
    clauses = layout.lists
    per_level = layout.nonzeros() + len(clauses.items) + len(clauses)
    levels = len(clauses).bit_length() + 1
    if (nonzeros := per_level * levels) > limits.NONZEROS:
        most = max(limits.NONZEROS, memory_bytes() // _BYTES_TO_TEST)
        limits.require_within(nonzeros, most, "nonzeros would be created in this much memory")
    rows = Rows.stack(*_tree_levels(layout))
    table = NodeTable.numbered(layout.variables, np.ones(len(rows), np.int64), rows)
    return AbsLinear.from_model(Model.from_table(layout.variables, table))


def _tree_levels(layout: Layout) -> Iterator[Rows]:
    """The switches of the literals, then those of each level of maxima, and last the output.

    The terms that a level compares are integer rows, which are `scale` times too large.
    """
    vectors = layout.literal_vectors()
    yield vectors
    scale = lcms(vectors.denominators, np.array([0, len(vectors)]))
    whole = times(vectors.numerators, (scale // vectors.denominators).repeat(vectors.lengths))
    relus = _plus_switches(vectors.with_numerators(whole), layout.variables, scale)
    cuts = relus.starts[layout.lists.starts]
    terms = Rows(cuts, relus.symbols, -relus.numerators, np.ones(len(cuts) - 1, np.int64)).summed()
    symbol, scale = layout.variables + len(vectors), times(scale, _TWO)
    while pairs := len(terms) // 2:
        odd = terms.between(2 * pairs, len(terms))
        totals, differences = _sums_and_differences(terms.between(0, 2 * pairs), symbol)
        yield _over(differences, scale)
        terms = _plus_switches(totals, symbol, scale)
        if len(odd):
            terms = Rows.stack(terms, odd.with_numerators(times(odd.numerators, _TWO)))
        symbol, scale = symbol + pairs, times(scale, _TWO)
    yield _over(terms, scale)


def _sums_and_differences(rows: Rows, width: int) -> tuple[Rows, Rows]:
    """Of integer rows 0 and 1, 2 and 3, and so on. One sort serves both."""
    pairs, cuts = len(rows) // 2, rows.starts[::2]
    keys = (np.arange(pairs) * width).repeat(np.diff(cuts))
    keys += rows.symbols
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    repeats = np.flatnonzero(~is_first)
    firsts, seconds = order[is_first], order[repeats]
    shared = repeats - np.arange(1, len(repeats) + 1)  # where each repeat's first entry ends up
    starts, symbols = cuts - repeats.searchsorted(cuts), rows.symbols[firsts]
    signs = np.tile(np.array([1, -1], np.int8), pairs).repeat(rows.lengths)
    values = rows.numerators
    if 2 * largest(values) > np.iinfo(np.int64).max:
        values = values.astype(object)
    totals = values[firsts]
    differences = totals * signs[firsts]
    totals[shared] += values[seconds]
    differences[shared] -= values[seconds]
    ones = rows.denominators[:pairs]
    both = Rows(starts, symbols, totals, ones), Rows(starts, symbols, differences, ones)
    return both[0].where(totals != 0), both[1].where(differences != 0)


def _plus_switches(rows: Rows, first: int, numerator: Integers) -> Rows:
    """Row i with one more entry, for the new symbol first + i."""
    ends, counts = rows.starts[1:], np.arange(len(rows) + 1)
    numerators = rows.numerators.astype(np.result_type(rows.numerators, numerator), copy=False)
    return Rows(
        rows.starts + counts,
        np.insert(rows.symbols, ends, first + counts[:-1]),
        np.insert(numerators, ends, numerator),
        rows.denominators,
    )


def _over(rows: Rows, scale: Integers) -> Rows:
    return Rows(rows.starts, rows.symbols, rows.numerators, scale.repeat(len(rows)))


def build_chain(layout: Layout) -> AbsLinear:
    clauses = len(layout.lists)
    last_row = min(layout.nonzeros(), layout.variables) + len(layout.lists.items) + clauses
    # A coefficient of n bits takes the memory of about n / 1000 more nonzeros.
    weighted = clauses * last_row // 2 * (1000 + clauses) // 1000
    limits.require_within(weighted, limits.CHAIN_NONZEROS, "nonzeros would be chained; use anft")
    builder = ModelBuilder(layout.variables)
    relus = [builder.relu(vector) for vector in layout.literal_vectors()]
    spans = pairwise(layout.lists.starts.tolist())
    terms = [combination((-ONE, relu) for relu in relus[start:stop]) for start, stop in spans]
    table = builder.model(reduce(builder.larger, terms)).table
    return AbsLinear.from_model(Model.from_table(layout.variables, table))


ANFT = by_signs(
    build_tree,
    name="anft",
    proves="The Fréchet test is co-NP-hard in abs-normal form",
    size="a switch for each literal and each maximum",
    credit=CREDIT,
)
ANFT_CHAIN = by_signs(
    build_chain,
    name="anft-chain",
    proves="The Fréchet test is co-NP-hard in abs-normal form",
    size="as anft, with quadratically many nonzeros",
    credit=CREDIT,
)
