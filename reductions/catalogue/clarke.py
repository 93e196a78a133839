"""t + max(f(d), -abs(t)), for the PLT function f: hardness for Clarke stationarity.

If the formula is unsatisfiable, f is zero and the function is t: the distance is 1. Otherwise
it is flat on the piece 0 < t < -f(d), so 0 is a gradient. A witness is a point of that piece.

The hardness is due to Tian and So, "Testing Approximate Stationarity Concepts for Piecewise
Affine Functions" (SODA 2025); this reduction also shows it.
"""

from reductions.catalogue.gap import floored_plt
from reductions.reduction import Reduction
from reductions.sources.layout import Layout, Signs
from solvers.kernel.forms import plus, sparse
from solvers.kernel.model import Model
from solvers.kernel.rational import HALF, ONE
from stationarity.files.arrays import Vector
from stationarity.problems import Graph
from stationarity.problems.notions import Notion, Verdict


def build_clarke(layout: Layout) -> Graph:
    builder, t, _, floored = floored_plt(layout)
    return Graph.from_model(builder.model(plus(t, ONE, floored)))


def _is_flat_in_t(model: Model, witness: Vector) -> str | None:
    slope = model.localised(sparse(witness))({model.dimension - 1: ONE})
    return None if slope < 1 else f"not a point of a flat piece: its slope in t is {slope}"


_SIGNS = Signs(after=(HALF,))
CLARKE = Reduction(
    build_clarke,
    name="clarke",
    proves="The Clarke test is NP-hard",
    size="n + 1 variables",
    credit="Tian and So (2025), for the hardness",
    encode=_SIGNS.encode,
    decode=_SIGNS.decode,
    scrambles=True,
    objection=_is_flat_in_t,
    notion=Notion.CLARKE,
    satisfiable=Verdict.STATIONARY,
)
