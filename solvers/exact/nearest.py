"""Exact nearest points to the origin, in a growing hull and in a shrinking polyhedron.

Both become nonnegative least-squares problems once every vector gets one more coordinate (Lawson
and Hanson, 1974, chapter 23). The active-set method admits the column that most reduces the
residual, and drops any whose weight would turn negative. The residual shrinks each time, so it
ends, and then no column can gain, which is optimality. The weights are kept between calls, so one
more vector takes few steps.
"""

from collections.abc import Iterable, Sequence

from solvers.exact.linalg import solve
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, combination, dot, negated, plus
from solvers.kernel.rational import ONE, ZERO, Q

_EXTRA = -2  # the coordinate added to every vector


class _LeastSquares:
    """Nonnegative weights that bring the columns nearest to the unit vector along _EXTRA."""

    def __init__(self, deadline: Deadline) -> None:
        self.columns: list[Form] = []
        self.weights: Form = {}
        self._gram: dict[int, Form] = {}
        self._deadline = deadline

    def extend(self, columns: Iterable[Form]) -> None:
        self.columns.extend(columns)
        while True:
            self._deadline.check()
            residual = combination((-w, self.columns[i]) for i, w in self.weights.items())
            add_into(residual, ONE, {_EXTRA: ONE})
            idle = (i for i in range(len(self.columns)) if i not in self.weights)
            gain, best = max(((dot(self.columns[i], residual), i) for i in idle), default=(ZERO, 0))
            if gain <= 0:
                return
            self._admit(best)

    def _admit(self, index: int) -> None:
        weights = {**self.weights, index: ZERO}
        self._gram[index] = {}
        for other in weights:
            if product := dot(self.columns[other], self.columns[index]):
                self._gram[index][other] = self._gram[other][index] = product
        while True:
            rows = [{j: v for j, v in self._gram[i].items() if j in weights} for i in weights]
            targets = [self.columns[i].get(_EXTRA, ZERO) for i in weights]
            free = solve(rows, targets, self._deadline)
            assert free is not None  # the columns in use are independent
            blocking = [i for i in weights if free.get(i, ZERO) < 0]
            if not blocking:
                self.weights = free
                return
            step = min(weights[i] / (weights[i] - free[i]) for i in blocking)
            moved = {i: w + step * (free.get(i, ZERO) - w) for i, w in weights.items()}
            weights = {i: w for i, w in moved.items() if w}


class NearestInHull:
    """The shortest vector in the convex hull of the vectors added so far."""

    def __init__(self, deadline: Deadline) -> None:
        self._squares = _LeastSquares(deadline)
        self._vectors: list[Form] = []
        self.weights: Form = {}
        self.point: Form = {}

    def add(self, vector: Form) -> None:
        self._vectors.append(vector)
        self._squares.extend([{**vector, _EXTRA: ONE}])
        total = sum(self._squares.weights.values())
        self.weights = {index: w / total for index, w in self._squares.weights.items()}
        self.point = combination((w, self._vectors[i]) for i, w in self.weights.items())


class NearestUnderCuts:
    """The shortest g with g . direction <= bound for every cut added so far.

    `point` is None once no g is left. `weights` prove optimality: the weighted directions sum
    to -g and the weighted bounds to -|g|^2, or else to 0 and -1.
    """

    def __init__(self, deadline: Deadline) -> None:
        self._squares = _LeastSquares(deadline)
        self.cuts: list[tuple[Form, Q]] = []
        self.weights: Form = {}
        self.point: Form | None = {}

    def add(self, cuts: list[tuple[Form, Q]]) -> None:
        self.cuts += cuts
        self._squares.extend(negated({**d, _EXTRA: bound} if bound else d) for d, bound in cuts)
        weights = self._squares.weights
        gap = ONE + sum(w * self.cuts[index][1] for index, w in weights.items())
        self.weights = {index: w / (gap or ONE) for index, w in weights.items()}
        mixed = combination((-w, self.cuts[index][0]) for index, w in self.weights.items())
        self.point = mixed if gap else None


# Exact least squares over the unit box.
#
# An active-set method: it frees the share whose gradient points furthest into the box, solves for
# the free shares, and stops at any bound on the way. Each round shortens the vector, so no set of
# free shares returns. It ends when no share can gain, which for a convex problem is optimality.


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
