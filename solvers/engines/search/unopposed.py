"""Descent along a line that no convex kink opposes, for one layer of kinks.

On a line where every convex switch stays zero, only the linear term and the concave kinks are
left. Unless they all vanish there too, one of the line's two directions descends. Under the span
qualification every concave kink gives such a line, so this is the polynomial test for that case.
"""

from solvers.engines import Descent
from solvers.engines.search.route import Attempt, GaveUp, Outcome, Route, in_one_step
from solvers.exact.linalg import rank, solve
from solvers.exact.qualification import sides
from solvers.kernel.forms import negated
from solvers.kernel.rational import ONE, ZERO


def _decide(attempt: Attempt) -> Outcome:
    block, deadline = attempt.block, attempt.deadline
    convex, concave = sides(block) or ([], [])
    others = [block.linear_part(block.output), *concave]
    if rank(convex + others, deadline) > rank(convex, deadline):
        for form in others:
            line = solve([*convex, form], [*[ZERO] * len(convex), ONE], deadline)
            if line is not None:
                return Descent(min(line, negated(line), key=block))
    return GaveUp()


ROUTE = Route("unopposed", lambda block, _: block.is_one_layer(), in_one_step(_decide))
