"""(8m - 2) max(abs(d), abs(t)) - h(d, t): a difference of two convex functions, for m clauses.

For a clause with literals a, b, c, put u = (a, b, c, -t), with -t for a missing literal. Then h
sums, over the clauses, abs(sum of u) and all abs(u_i - u_j). At a vertex of the cube with t = 1, a
clause gives 8 if it holds and 4 if not. As h is convex and even, it is largest on the cube at such
a vertex. So it exceeds 8m - 2 there exactly when the formula is satisfiable.
"""

from collections.abc import Sequence
from itertools import combinations

from reductions.reduction import Reduction
from reductions.sources.cnf import Assignment
from reductions.sources.layout import Layout, Signs
from solvers.kernel import limits
from solvers.kernel.forms import Form, add_into, combination, dot, negated, plus
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE, Q, rational
from stationarity.problems import Graph


def _switches(layout: Layout) -> list[Form]:
    """The forms whose absolute values sum to h."""
    switches, false = [], {layout.variables: -ONE}
    for clause in layout.lists:
        u = [*map(layout.vector, clause), *[false] * (4 - len(clause))]
        switches += [plus(a, -ONE, b) for a, b in combinations(u, 2)]
        switches.append(combination((ONE, entry) for entry in u))
    return [switch for switch in switches if switch]


def build_dc(layout: Layout) -> Graph:
    nonzeros = 4 * (layout.nonzeros() + layout.variables) + 11 * len(layout.lists)
    limits.require_within(nonzeros, limits.CHAIN_NONZEROS, "nonzeros would be created")
    builder = ModelBuilder(layout.variables + 1)
    sides = [*map(layout.vector, range(1, layout.variables + 1)), {layout.variables: ONE}]
    output: Form = {}
    add_into(output, Q(8 * len(layout.lists) - 2), builder.maximum([*sides, *map(negated, sides)]))
    for switch in _switches(layout):
        add_into(output, -ONE, {builder.shared_abs(switch): ONE})
    return Graph.from_model(builder.model(output))


def _decode(layout: Layout, witness: Sequence[object]) -> Assignment:
    """Move one coordinate after another to the side of the cube on which h is larger."""
    *mixed, t = map(rational, witness)
    point = dict(enumerate([*layout.to_formula(mixed), t]))
    radius = max(map(abs, point.values()))
    touching: dict[int, list[Form]] = {index: [] for index in point}
    for switch in _switches(Layout(layout.variables, layout.lists)):
        for index in switch:
            touching[index].append(switch)
    for index, switches in touching.items():
        heights = {}
        for side in (-radius, radius):
            point[index] = side
            heights[side] = sum(abs(dot(switch, point)) for switch in switches)
        point[index] = max(heights, key=heights.__getitem__)
    true = point.pop(layout.variables)
    return tuple(index + 1 if value == true else -index - 1 for index, value in point.items())


DC = Reduction(
    build_dc,
    name="dc",
    encode=Signs(after=(ONE,)).encode,
    decode=_decode,
    scrambles=True,
    splits_clauses=True,
    proves="Testing a difference of two convex functions is co-NP-hard",
    size="n + 1 variables, up to 7m + 1 kinks",
)
