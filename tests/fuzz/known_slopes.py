"""Functions whose slopes are known, in fractions. They judge claims, and use none of the package.

Each `least_slope_sq` is at most the squared slope at every feasible point within delta of x. So a
claim of near-stationarity with a smaller epsilon is false.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from gmpy2 import mpq

TINY = mpq(1, 2**9000)  # far below any gap between lines whose numbers are doubles
_BITS = 2200  # of a square root: beyond the smallest double's square


def exact(numbers):
    entries = [mpq(*map(int, n.as_integer_ratio())) for n in np.ravel(numbers).tolist()]
    return np.array(entries, object).reshape(np.shape(numbers))


def root(square):
    return mpq(math.isqrt(int(square * 4**_BITS)), 2**_BITS)


def inequalities(constraints, dimension):
    """Pairs (a, b) for a.y <= b."""
    matrix = np.zeros((len(constraints.lower), dimension), object)
    np.add.at(matrix, (constraints.rows, constraints.columns), exact(constraints.entries))
    return [
        (sign * row, sign * mpq(side))
        for sign, sides in ((1, constraints.upper), (-1, constraints.lower))
        for row, side in zip(matrix, sides.tolist(), strict=True)
        if math.isfinite(side)
    ]


PLANE_FORMULAS = {
    "abs": lambda u, v: abs(u) + 2 * abs(v),
    "relu": lambda u, v: 2 * np.maximum(u, 0) + np.maximum(v - u, 0) + abs(v) - u / 2,
    "max": lambda u, v: np.stack([u, v, -u - v]).max(),
    "sort": lambda u, v: np.sort(np.stack([u, v, -u - v])) @ np.array([-1, 0, 2]),
    "nested": lambda u, v: np.maximum(abs(u), v) + abs(v),
    "twins": lambda u, v: 3 * abs(u) + abs(v) - 2 * abs(np.stack([u, v]))[0],
    "outweighed": lambda u, v: 2 * abs(u) + 2 * abs(v) - abs(u + v),
    "median": lambda u, v: 2 * abs(u) + 2 * abs(v) + np.sort(np.stack([u, v, -u - v]))[1],
    "saddle": lambda u, v: abs(u) - abs(v) / 4,
}
_NORMALS = np.array([[1, 0], [0, 1], [1, 1], [1, -1], [2, 1], [1, 2]], object)  # of all their kinks


@dataclass(frozen=True)
class Plane:
    """A piecewise-linear function of two variables, whose kinks all pass through `corner`."""

    name: str
    corner: tuple[float, float]
    tilt: tuple[float, float]

    def __call__(self, y, lift=np.array):
        return PLANE_FORMULAS[self.name](*(y - lift(self.corner))) + y @ lift(self.tilt)

    def least_slope_sq(self, x, delta, rows):
        """The slope is constant on each face that the lines cut out. The point of a face's closure
        that is nearest to x is x itself, its foot on a line, or a crossing."""
        lines = [(a, a @ exact(self.corner)) for a in _NORMALS]
        lines += [(a, b) for a, b in rows if a.any()]
        places = [x, *(x + a * ((b - a @ x) / (a @ a)) for a, b in lines)]
        for (a, b), (c, d) in combinations(lines, 2):
            if turn := _cross(a, c):
                places.append(np.array([b * c[1] - d * a[1], d * a[0] - b * c[0]]) / turn)
        near = {tuple(p) for p in places if (p - x) @ (p - x) <= delta**2}
        slopes = (self._slopes_around(np.array(p), lines, rows) for p in near)
        return min((slope for some in slopes for slope in some), default=math.inf)

    def _slopes_around(self, p, lines, rows):
        """Squared: at p, and on each feasible ray and sector that starts there."""
        if any(a @ p > b for a, b in rows):
            return []
        normals = [*_NORMALS[:2], *(a for a, b in lines if a @ p == b)]
        ways = {tuple(s * _turned(a) / mpq(abs(a).sum())) for a in normals for s in (1, -1)}
        rays = [np.array(w) for w in sorted(ways, key=lambda w: (w[1] < 0, _along(w)))]
        is_open = [all(a @ r <= 0 for a, b in rows if a @ p == b) for r in rays]
        rates = [(self(p + TINY * r, exact) - self(p, exact)) / TINY for r in rays]
        sides = [[] for _ in rays]  # each ray's feasible sectors, as a side and a gradient
        at_p, around = [0], []
        for i in range(len(rays)):
            r, s = rays[i - 1], rays[i]
            if is_open[i - 1] and is_open[i]:
                g = (rates[i] * _turned(r) - rates[i - 1] * _turned(s)) / _cross(r, s)
                around.append(g @ g)
                at_p += [g @ g] * (_cross(r, -g) >= 0 and _cross(-g, s) >= 0)
                sides[i - 1].append((1, g))
                sides[i].append((-1, g))
        for r, rate, own, is_feasible in zip(rays, rates, sides, is_open, strict=True):
            if is_feasible:
                at_p.append(min(rate, 0) ** 2 / (r @ r))
                falling = [g @ g for side, g in own if side * _cross(r, -g) >= 0]
                around.append(max([rate**2 / (r @ r), *falling]))
        return [max(at_p), *around]


def _cross(a, b):
    return a[0] * b[1] - a[1] * b[0]


def _turned(a):
    return np.array([-a[1], a[0]], object)


def _along(way):
    """Grows with the angle, in each half of the diamond |u| + |v| = 1."""
    return way[0] if way[1] < 0 else -way[0]


@dataclass(frozen=True)
class Round:
    """With r the distance from `corner`, the cone r + r^2 or the ring |r^2 - 1| + r^2 / 2."""

    name: str
    corner: tuple[float, ...]

    def __call__(self, y, lift=np.array):
        square = ((y - lift(self.corner)) ** 2).sum()
        if self.name == "ring":
            return abs(square - 1) + square / 2
        return (root(square) if lift is exact else np.sqrt(square)) + square

    def least_slope_sq(self, x, delta, rows):
        assert not rows
        r = root(((x - exact(self.corner)) ** 2).sum())
        least = max(r - delta, 0)
        if self.name == "cone":
            return (1 + 2 * least) ** 2 if least else 0
        return (3 * least) ** 2 if least > 1 else 0 if r + delta >= 1 else least**2


def _sign(z, side):
    return 1 if z > 0 else -1 if z < 0 else side


LOSS_SLOPES = {  # from the left for the side -1, and from the right for 1; each loss is convex
    "squared": lambda out, y, side: out - y,
    "mse": lambda out, y, side: 2 * (out - y),
    "l1": lambda out, y, side: _sign(out - y, side),
    "huber": lambda out, y, side: max(-1, min(out - y, 1)),
    "huber:0.25": lambda out, y, side: max(-1, min(4 * (out - y), 1)) / mpq(4),
    "smooth_l1:0.5": lambda out, y, side: max(-1, min(2 * (out - y), 1)),
    "hinge": lambda out, y, side: -y * (_sign(1 - y * out, -y * side) > 0),
}


def least_chain_slope_sq(weights, delta, objective):
    """For the network x -> w3 relu(w2 relu(w1 x)) with positive weights, whose product is p.

    A subgradient's entries are s p / w + decay w + penalty, with s a slope of the losses in p.
    """
    low, high = exact(weights) - delta, exact(weights) + delta
    if low.min() <= 0:
        return 0
    inputs, shares = np.maximum(exact(objective.X[:, 0]), 0), exact(objective.weights)
    shares = shares / shares.sum() if objective.reduction == "mean" else shares
    samples = list(zip(shares, inputs, exact(objective.y[:, 0]), strict=True))
    slopes = [
        sum(share * x * LOSS_SLOPES[objective.loss.name](p * x, y, side) for share, x, y in samples)
        for p, side in ((low.prod(), -1), (high.prod(), 1))
    ]
    decay, penalty, total = mpq(objective.weight_decay), mpq(objective.l1_penalty), 0
    for least, most in zip(low, high, strict=True):
        pulls = [s * others for s in slopes for others in (low.prod() / least, high.prod() / most)]
        ends = min(pulls) + decay * least + penalty, max(pulls) + decay * most + penalty
        total += max(ends[0], -ends[1], 0) ** 2
    return total
