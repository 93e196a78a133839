"""Minimise -t, where min(p_v, q_v) = 0 and t is at most each clause's sum of its literals' p or q.

The literal v has p_v, and its negation has q_v. At most one of them is positive. So t can be
positive exactly when an assignment gives each clause a true literal.
"""

from collections.abc import Sequence

from reductions.reduction import Reduction
from reductions.sources.cnf import Assignment
from reductions.sources.layout import SIGNS, Layout
from solvers.kernel import limits
from solvers.kernel.forms import Form, combination
from solvers.kernel.model import ModelBuilder
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.problems import Program
from stationarity.problems.linearisation import Constraint


def build_mpec(layout: Layout) -> Program:
    """Over (p, q, t)."""
    count = layout.variables
    nonzeros = layout.nonzeros() + len(layout.lists) + 4 * count
    limits.require_within(nonzeros, limits.CHAIN_NONZEROS, "nonzeros would be created")
    builder, t = ModelBuilder(2 * count + 1), {2 * count: ONE}

    def side(literal: int) -> Form:
        offset = count * (literal < 0)
        return {index + offset: value for index, value in layout.vector(abs(literal)).items()}

    pairs = [builder.minimum([side(v), side(-v)]) for v in range(1, count + 1)]
    rows = [combination([(ONE, t), *((-ONE, side(x)) for x in clause)]) for clause in layout.lists]
    constraints = [Constraint("eq", pair, None) for pair in pairs]
    constraints += [Constraint("le", row, None) for row in rows]
    return Program._of(builder.model({2 * count: -ONE}), {}, constraints, None)


def _encode(layout: Layout, assignment: Assignment) -> Sequence[Q]:
    p, q = ([ONE if sign * x > 0 else ZERO for x in assignment] for sign in (1, -1))
    return (*layout.to_problem(p), *layout.to_problem(q), ONE)


MPEC = Reduction(
    build_mpec,
    name="mpec",
    encode=_encode,
    decode=SIGNS.decode,
    scrambles=True,
    proves="Testing B-stationarity of a linear MPEC is co-NP-hard",
    size="2n + 1 variables, n pairs, m inequalities",
)
