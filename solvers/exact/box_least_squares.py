"""Exact least squares over the unit box.

An active-set method: it frees the share whose gradient points furthest into the box, solves for the
free shares, and stops at any bound on the way. Each round shortens the vector, so no set of free
shares returns. It ends when no share can gain, which for a convex problem is optimality.
"""

from collections.abc import Sequence

from solvers.exact.linalg import solve
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination, dot, plus
from solvers.kernel.rational import ONE, ZERO, Q


def nearest_in_zonotope(offset: Form, generators: Sequence[Form], deadline: Deadline) -> list[Q]:
    """The s in [0, 1] that minimise |offset + sum of s * generator|: Stark and Parker's BVLS."""
    shares = [ZERO] * len(generators)
    free: list[int] = []
    while True:
        point = plus(offset, ONE, combination(zip(shares, generators, strict=True)))
        gains = ((dot(g, point) * (1 if shares[j] else -1), j) for j, g in enumerate(generators))
        gain, entering = max(gains, default=(ZERO, 0))
        if gain <= 0:
            return shares
        free.append(entering)
        while free:
            deadline.check()
            gram = [{j: v for j in free if (v := dot(generators[i], generators[j]))} for i in free]
            move = solve(gram, [-dot(generators[i], point) for i in free], deadline) or {}
            to_bounds = [((ONE if v > 0 else ZERO) - shares[j]) / v for j, v in move.items()]
            step = min([ONE, *to_bounds])
            for j, value in move.items():
                shares[j] += step * value
            point = plus(point, step, combination((v, generators[j]) for j, v in move.items()))
            free = [j for j in free if 0 < shares[j] < 1]
            if step == 1:
                break
