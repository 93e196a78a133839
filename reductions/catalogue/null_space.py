"""The 1-norm of d less twice the sum of its k largest abs(d_i), subject to Ad = 0.

This is at most 0 exactly when k entries hold half of the norm. So the origin is a sharp minimum
exactly when no null vector but 0 is like that.

The largest sum of up to j among the first i entries is T(i, j) = max(T(i-1, j), T(i-1, j-1) +
abs(d_i)). Unlike sorting, this takes only maxima and sums, so T is convex by its very form.
"""

from reductions.reduction import Reduction
from reductions.sources import matrices as m
from reductions.sources.null_space import NULL_SPACE as SOURCE
from reductions.sources.null_space import Recovery, width_of, with_largest
from solvers.kernel import limits
from solvers.kernel.forms import Form, combination, plus
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import Program
from stationarity.problems.linearisation import Constraint
from stationarity.problems.notions import Notion


def _sum_of_largest(builder: ModelBuilder, terms: list[Form], k: int) -> Form:
    """Of terms that are at least 0, for k up to their number."""
    best: list[Form] = [{}]
    for i, term in enumerate(terms):
        best.append({})
        # A j so small that the remaining terms cannot bring it to k is not needed.
        for j in range(min(i + 1, k), max(0, k - len(terms) + i), -1):
            taken = plus(best[j - 1], ONE, term)
            best[j] = taken if j > i else builder.maximum([best[j], taken])
    return best[k]


def build_null_space(instance: Recovery) -> Program:
    A, width = instance[0], width_of(instance[0])
    k = min(instance[1], width)
    limits.require_within(4 * k * (width - k), limits.NONZEROS, "nonzeros would be created")
    builder = ModelBuilder(width)
    sizes = [builder.abs({j: ONE}) for j in range(width)]
    output = plus(
        combination((ONE, s) for s in sizes), -2 * ONE, _sum_of_largest(builder, sizes, k)
    )
    equations = [Constraint("eq", row, None) for row in m.forms_of(A) if row]
    return Program._of(builder.model(output), {}, equations, None)


NULL_SPACE = Reduction(
    build_null_space,
    name="null-space",
    source=SOURCE,
    notion=Notion.SHARP,
    encode=lambda _, solution: solution[0],
    decode=lambda instance, d: with_largest(d, instance[1]),
    proves="A sharp minimum exactly if basis pursuit recovers every k-sparse vector",
    size="n variables, n + k(n - k) kinks, an equation for each row",
    credit="Tillmann and Pfetsch (hardness)",
)
