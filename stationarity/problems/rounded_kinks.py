"""Kinks that a point misses by no more than rounding. An exact test counts them as smooth."""

from collections.abc import Iterator

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, dot
from solvers.kernel.model import Model
from solvers.kernel.rational import ZERO, Q

ROUNDING = Q(1, 10**13)  # of the terms of a sum: a few hundred roundings of a double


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
