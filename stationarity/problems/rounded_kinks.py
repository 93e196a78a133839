"""Kinks that a point misses by no more than rounding. An exact test counts them as smooth."""

import math
from collections.abc import Iterator
from fractions import Fraction

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, dot
from solvers.kernel.model import CONSTANT, Model
from solvers.kernel.rational import ONE, ZERO, Q, approximate

ROUNDING = Q(1, 10**13)  # of the terms of a sum: a few hundred roundings of a double
_TYPED_DIGITS = 12  # a computed double is so short only by rare chance


def is_rounding(gap: Q, form: Form, values: Form, least: Q = ZERO) -> bool:
    """Whether a gap is tiny beside the terms of a sum, with each value at least `least`."""
    size = sum(abs(v) * max(abs(values.get(s, ZERO)), least) for s, v in form.items())
    return 0 < abs(gap) < ROUNDING * size


def missed_nodes(
    model: Model, point: Form, least: Q = ZERO, deadline: Deadline = NEVER
) -> Iterator[int]:
    values = model.values(point)
    reach = ROUNDING * max(least, *map(abs, values.values()))
    for symbol, node in model.nodes.items():
        deadline.check()
        top = values[symbol]
        gaps = [top] if len(node) == 1 else [top - dot(arm, values) for arm in node]
        # A rounded arm may be the winner or the loser, so both give the scale.
        winner = node[gaps.index(ZERO)] if len(node) > 1 else {}
        pairs = [(gap, arm) for gap, arm in zip(gaps, node, strict=True) if gap]
        pairs += [(min(gap for gap, _ in pairs), winner)] if pairs else []
        # A rough and quick bound first, which nearly every kink is far beyond.
        close = [(gap, form) for gap, form in pairs if gap < reach * sum(map(abs, form.values()))]
        if any(is_rounding(gap, form, values, least) for gap, form in close):
            yield symbol


def as_typed(form: Form) -> Form:
    """Each double that prints as a short decimal, such as 0.1, becomes that decimal."""

    def typed(number: Q) -> Q:
        double = approximate(number)
        text = f"{double:.{_TYPED_DIGITS}g}"
        is_short = math.isfinite(float(text)) and Q(float(text)) == number
        return Q(Fraction(text)) if is_short else number

    return {symbol: typed(number) for symbol, number in form.items()}


def ties_as_typed(model: Model, point: Form, deadline: Deadline) -> bool:
    """Whether the decimals behind the doubles put the point on a kink that the doubles miss."""
    values, meant = model.values(point), {**as_typed(point), CONSTANT: ONE}
    for symbol, node in model.nodes.items():
        deadline.check()
        own, typed = [dot(arm, values) for arm in node], [dot(as_typed(a), meant) for a in node]
        if len(node) == 1:
            own, typed = [own[0], -own[0]], [typed[0], -typed[0]]
        meant[symbol] = max(typed)
        if typed.count(meant[symbol]) > own.count(values[symbol]):
            return True
    return False
