"""The PLT function as abs-normal matrices, with max(p, q) = (p + q + abs(p - q)) / 2.

There is one switch for each literal and one for each maximum. `anft` takes the maxima in a
balanced tree. `anft-chain` takes them in a row, as the paper does, which costs a quadratic
number of nonzeros and coefficients down to 2^-n.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from reductions.reduction import Reduction
from reductions.scramble import Layout
from reductions.signs import SIGNS
from solvers.kernel import limits
from solvers.kernel.forms import combination
from solvers.kernel.integers import Indices, Integers, integers, lcms, times
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.node_table import NodeTable
from solvers.kernel.rational import ONE
from solvers.kernel.rows import Rows
from stationarity.problems import AbsLinear

_TWO = integers([2])


def build_tree(layout: Layout) -> AbsLinear:
    clauses = layout.lists
    per_level = layout.nonzeros() + len(clauses.items) + len(clauses)
    levels = len(clauses).bit_length() + 1
    limits.require_within(per_level * levels, limits.NONZEROS, "nonzeros would be created")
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
    terms = -_sums(relus, layout.lists.starts)
    symbol, scale = layout.variables + len(vectors), times(scale, _TWO)
    while pairs := len(terms) // 2:
        paired, odd = terms.between(0, 2 * pairs), terms.between(2 * pairs, len(terms))
        cuts = 2 * np.arange(pairs + 1)
        signs = np.tile([1, -1], pairs).repeat(paired.lengths)
        yield _over(_sums(paired.with_numerators(paired.numerators * signs), cuts), scale)
        terms = _plus_switches(_sums(paired, cuts), symbol, scale)
        if len(odd):
            terms = Rows.stack(terms, odd.with_numerators(times(odd.numerators, _TWO)))
        symbol, scale = symbol + pairs, times(scale, _TWO)
    yield _over(terms, scale)


def _sums(rows: Rows, cuts: Indices) -> Rows:
    """The sum of the numerators of the rows between each two cuts."""
    ones = np.ones(len(cuts) - 1, np.int64)
    return Rows(rows.starts[cuts], rows.symbols, rows.numerators, ones).summed()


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
    terms = [
        combination((-ONE, builder.relu(vector)) for vector in vectors)
        for vectors in layout.clause_vectors()
    ]
    return AbsLinear.from_model(builder.model(reduce(builder.larger, terms)))


ANFT = Reduction(build_tree, name="anft", encode=SIGNS.encode, decode=SIGNS.decode, scrambles=True)
ANFT_CHAIN = Reduction(
    build_chain, name="anft-chain", encode=SIGNS.encode, decode=SIGNS.decode, scrambles=True
)
