"""t + abs(t) + max(f(d), -abs(t)), for the PLT function f: the variant in which eps matters.

Its Fréchet distance is 0 if the formula is unsatisfiable, and exactly 1 if it is satisfiable.
"""

from reductions.catalogue.plt import build_plt
from reductions.reduction import Reduction
from reductions.sources.layout import Layout, Signs
from solvers.kernel.forms import Form, combination, negated
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE
from stationarity.problems import Graph


def floored_plt(layout: Layout) -> tuple[ModelBuilder, Form, Form, Form]:
    """A builder over (d, t), and the forms of t, abs(t) and max(f(d), -abs(t))."""
    builder = ModelBuilder(layout.variables + 1)
    formula = builder.maximum(build_plt(layout).group_forms(builder))
    t = {layout.variables: ONE}
    size = builder.abs(t)
    return builder, t, size, builder.maximum([formula, negated(size)])


def build_gap(layout: Layout) -> Graph:
    builder, *terms = floored_plt(layout)
    return Graph.from_model(builder.model(combination((ONE, term) for term in terms)))


_SIGNS = Signs(after=(-ONE,))
GAP = Reduction(
    build_gap,
    name="gap",
    proves="Telling a Fréchet distance of 0 from 1 is hard",
    size="n + 1 variables",
    credit="sat2stat, from plt",
    encode=_SIGNS.encode,
    decode=_SIGNS.decode,
    scrambles=True,
    gap=(0, 1),
)
