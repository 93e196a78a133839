"""Two questions about the PLT function f, floored: g(d, t) = max(f(d), -abs(t)).

`gap` is t + abs(t) + g, the variant in which eps matters. Its Fréchet distance is 0 if the formula
is unsatisfiable, and exactly 1 if it is satisfiable.

`clarke` is t + g. If the formula is unsatisfiable, f is zero and the function is t: the distance
is 1. Otherwise it is flat on the piece 0 < t < -f(d), so 0 is a gradient. A witness is a point of
that piece. The hardness is due to Tian and So, "Testing Approximate Stationarity Concepts for
Piecewise Affine Functions" (SODA 2025); this reduction also shows it.
"""

from reductions.catalogue.plt import build_plt, by_signs
from reductions.sources.layout import Layout, Signs
from solvers.kernel.forms import Form, combination, negated, plus, sparse
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import HALF, ONE
from stationarity.files.arrays import Vector
from stationarity.problems import Graph
from stationarity.problems.notions import Notion, Verdict


def _floored_plt(layout: Layout) -> tuple[ModelBuilder, Form, Form, Form]:
    """A builder over (d, t), and the forms of t, abs(t) and max(f(d), -abs(t))."""
    builder = ModelBuilder(layout.variables + 1)
    formula = builder.maximum(build_plt(layout).group_forms(builder))
    t = {layout.variables: ONE}
    size = builder.abs(t)
    return builder, t, size, builder.maximum([formula, negated(size)])


def build_gap(layout: Layout) -> Graph:
    builder, *terms = _floored_plt(layout)
    return Graph.from_model(builder.model(combination((ONE, term) for term in terms)))


GAP = by_signs(
    build_gap,
    Signs(after=(-ONE,)),
    name="gap",
    proves="Telling a Fréchet distance of 0 from 1 is hard",
    size="n + 1 variables",
    credit="sat2stat, from plt",
    gap=(0, 1),
)


def build_clarke(layout: Layout) -> Graph:
    builder, t, _, floored = _floored_plt(layout)
    return Graph.from_model(builder.model(plus(t, ONE, floored)))


def _is_flat_in_t(model: Model, witness: Vector) -> str | None:
    slope = model.localised(sparse(witness))({model.dimension - 1: ONE})
    return None if slope < 1 else f"not a point of a flat piece: its slope in t is {slope}"


CLARKE = by_signs(
    build_clarke,
    Signs(after=(HALF,)),
    name="clarke",
    proves="The Clarke test is NP-hard",
    size="n + 1 variables",
    credit="Tian and So (2025), for the hardness",
    objection=_is_flat_in_t,
    notion=Notion.CLARKE,
    satisfiable=Verdict.STATIONARY,
)
