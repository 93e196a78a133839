"""The PLT function as abs-normal matrices, with max(p, q) = (p + q + abs(p - q)) / 2.

There is one switch for each literal and one for each maximum. `anft` takes the maxima in a
balanced tree. `anft-chain` takes them in a row, as the paper does, which costs a quadratic
number of nonzeros and coefficients down to 2^-n.
"""

from functools import reduce

from reductions.reduction import Reduction
from reductions.scramble import Layout
from reductions.signs import SIGNS
from solvers.kernel import limits
from solvers.kernel.forms import Form, combination
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import AbsLinear


def build_tree(layout: Layout) -> AbsLinear:
    per_level = layout.nonzeros() + sum(map(len, layout.clauses)) + len(layout.clauses)
    levels = len(layout.clauses).bit_length() + 1
    limits.require_within(per_level * levels, limits.NONZEROS, "nonzeros would be created")
    builder = ModelBuilder(layout.variables, abs_only=True)
    output = builder.maximum(_clause_forms(layout, builder))
    return AbsLinear.from_model(builder.model(output))


def build_chain(layout: Layout) -> AbsLinear:
    clauses = len(layout.clauses)
    last_row = min(layout.nonzeros(), layout.variables) + sum(map(len, layout.clauses)) + clauses
    # A coefficient of n bits takes the memory of about n / 1000 more nonzeros.
    weighted = clauses * last_row // 2 * (1000 + clauses) // 1000
    limits.require_within(weighted, limits.CHAIN_NONZEROS, "nonzeros would be chained; use anft")
    builder = ModelBuilder(layout.variables)
    output = reduce(builder.larger, _clause_forms(layout, builder))
    return AbsLinear.from_model(builder.model(output))


def _clause_forms(layout: Layout, builder: ModelBuilder) -> list[Form]:
    return [
        combination((-ONE, builder.relu(vector)) for vector in vectors)
        for vectors in layout.clause_vectors()
    ]


ANFT = Reduction(build_tree, name="anft", encode=SIGNS.encode, decode=SIGNS.decode, scrambles=True)
ANFT_CHAIN = Reduction(
    build_chain, name="anft-chain", encode=SIGNS.encode, decode=SIGNS.decode, scrambles=True
)
