"""Whether f jumps on the segment from x to a witness's point.

A plateau behind a barrier has slope 0, and says nothing about x. Only a `where` can jump, but many
do not: Huber's loss switches where its branches agree. So each switch is examined. This rule only
rejects witnesses; the inequalities of a claim are proved without it.
"""

from collections.abc import Iterator

import numpy as np

from solvers.kernel.balls import Balls
from solvers.kernel.deadline import Deadline
from stationarity.exact.check.outcome import require
from stationarity.functions.function import Function, Values
from stationarity.functions.node import Node

_ROUNDING = 1e-12  # of the branches: constants such as 1.345**2 / 2 were rounded
_AGREEING = 1e-6  # of the branches' difference at the ends of the segment
_MOST_SWITCHES = 8  # of one `where`, by the difference of its branches
_HALVINGS = 24
_SUDDEN = 100  # times the change of f on the two neighbouring pieces of equal length


def switches(function: Function) -> list[Node]:
    return [node for node in function.nodes if node.name == "where" and node.arguments[0].varies]


@np.errstate(all="ignore")
def require_no_jump(function: Function, x: Balls, point: Balls, deadline: Deadline) -> None:
    if not (nodes := switches(function)):
        return

    def at(share: float) -> Values:
        return function.values(x + (point - x) * share if share else x, deadline)

    samples = at(0), at(0.5), function.values(point, deadline)
    for node in nodes:
        for entry in _suspects(node, samples):
            first, low, high = _part(node, 0, samples[0])[entry] > 0, 0.0, 1.0
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                is_before = (_part(node, 0, at(middle))[entry] > 0) == first
                low, high = (middle, high) if is_before else (low, middle)
            shares = 2 * low - high, low, high, 2 * high - low
            levels = [at(share)[function.output] for share in shares]
            before, across, after = (abs(float((levels[i + 1] - levels[i]).high)) for i in range(3))
            require(
                not across > _SUDDEN * np.nansum([before, after]),
                "f jumps between x and the point; state a barrier as bounds or constraints",
            )


def _suspects(node: Node, samples: tuple[Values, ...]) -> Iterator[int]:
    """The entries that switch, unless a parabola says that their branches agree where they do."""
    tests, above, other = (np.array([_part(node, i, s) for s in samples]) for i in range(3))
    t, gaps = tests[0] / (tests[0] - tests[2]), above - other
    weights = np.array([(1 - t) * (1 - 2 * t), 4 * t * (1 - t), t * (2 * t - 1)])
    jumps = np.nan_to_num(np.abs((weights * gaps).sum(axis=0)), nan=np.inf)
    allowed = _AGREEING * np.abs(gaps).max(axis=0) + _ROUNDING * np.abs(above).min(axis=0)
    entries = np.flatnonzero(((tests[0] > 0) != (tests[2] > 0)) & ~(jumps <= allowed))
    yield from entries[np.argsort(-jumps[entries])][:_MOST_SWITCHES]


def _part(node: Node, which: int, values: Values) -> np.ndarray:
    return np.broadcast_to(values[node.arguments[which]].high, node.shape).ravel()
