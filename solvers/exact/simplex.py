"""An exact simplex method: the last word wherever floating point is in doubt.

By Farkas' lemma a target either lies in the cone of some generators, or a plane separates it from
them. The method minimises the residual over a sparse tableau of rationals. A zero residual gives
the weights; at any other optimum, the dual values are the plane. After many pivots without progress
it turns to Bland's rule, so it always ends.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from solvers.exact.linalg import transposed
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, negated, scaled, sparse
from solvers.kernel.rational import ONE, ZERO, Q

_STALLS_BEFORE_BLAND = 30  # beyond one for each row; Bland's rule is slow, so it comes late
_STRICT = -2  # the coordinate that sums the weights of strict inequalities


class Membership(NamedTuple):
    """Exactly one of the two is set."""

    weights: Form | None
    separator: Form | None


def cone_membership(
    generators: Sequence[Form], target: Form, deadline: Deadline, prefer: Iterable[int] = ()
) -> Membership:
    """Nonnegative weights that combine the generators into the target, or else a separator.

    The method minimises the L1 norm of the residual. So a separator y is a vertex of
    {generator . y <= 0, -1 <= y <= 1} that maximises target . y, and that value is positive.
    Generators listed in `prefer` enter the basis first.
    """
    by_symbol = transposed(generators)
    symbols = sorted(by_symbol.keys() | target.keys())
    count = len(generators)
    rows: list[Form] = []
    levels: list[Q] = []
    basis: list[int] = []
    costs: Form = {}
    for index, symbol in enumerate(symbols):
        above, below = count + 2 * index, count + 2 * index + 1
        level = target.get(symbol, ZERO)
        row = {**by_symbol.get(symbol, {}), above: ONE, below: -ONE}
        rows.append(row if level >= 0 else scaled(-ONE, row))
        levels.append(abs(level))
        basis.append(above if level >= 0 else below)
        costs[above] = costs[below] = ONE
        add_into(costs, -ONE, rows[-1])

    favoured, stalls = set(prefer), 0
    while any(level and column >= count for level, column in zip(levels, basis, strict=True)):
        improving = [column for column, cost in costs.items() if cost < 0]
        if not improving:
            duals = sparse(1 - costs.get(count + 2 * i, ZERO) for i in range(len(symbols)))
            return Membership(None, {symbols[index]: value for index, value in duals.items()})
        if stalls > _STALLS_BEFORE_BLAND + len(rows):
            entering = min(improving)  # Bland's rule cannot cycle
        else:
            entering = min(favoured.intersection(improving) or improving, key=costs.__getitem__)
        holders = [index for index, row in enumerate(rows) if entering in row]
        step, _, leaving = min(
            (levels[index] / rows[index][entering], _leaving_order(basis[index], count), index)
            for index in holders
            if rows[index][entering] > 0
        )
        stalls = 0 if step else stalls + 1
        if stalls > _STALLS_BEFORE_BLAND + len(rows):
            _, leaving = min(
                (basis[i], i) for i in holders if rows[i][entering] > 0 and not levels[i]
            )
        pivot = scaled(1 / rows[leaving][entering], rows[leaving])
        for index in holders:
            deadline.check()
            if index != leaving:
                factor = rows[index][entering]
                levels[index] -= factor * step
                add_into(rows[index], -factor, pivot)
        add_into(costs, -costs[entering], pivot)
        rows[leaving], levels[leaving], basis[leaving] = pivot, step, entering
    return Membership({c: level for c, level in zip(basis, levels, strict=True) if level}, None)


def open_cone(walls: Sequence[Form], deadline: Deadline) -> Membership:
    """Gordan's alternative: weights that sum the walls to zero, or a point where all are > 0."""
    generators = [{**negated(wall), _STRICT: ONE} for wall in walls]
    weights, separator = cone_membership(generators, {_STRICT: ONE}, deadline)
    if separator is not None:
        del separator[_STRICT]
    return Membership(weights, separator)


def _leaving_order(column: int, generators: int) -> tuple[bool, int]:
    """Among ties, residual columns leave first."""
    return column < generators, column
