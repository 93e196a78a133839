"""Families of functions that lie a margin from their threshold of descent.

Each asks whether a *gain* outweighs a multiple of a *loss*. The gain is nowhere negative, and is
positive wherever the loss is, which is somewhere. So there is a threshold: the largest multiple
for which gain - multiple * loss has no descent. A negative margin lies beyond it.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from itertools import combinations
from random import Random
from typing import Any

import numpy as np

from reductions.catalogue.interval_matrix import SOURCE as INTERVAL_MATRIX
from reductions.catalogue.interval_matrix import Interval
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from stationarity.functions.expression import Expression, maximum, minimum, variables
from stationarity.problems.notions import Verdict

Sides = tuple[Expression, Expression]
_STEPS = 1000  # the threshold is found to one part in this many, or finer
_PIECES = 4  # of each maximum in `max_affine`
_PAIRS = 4  # for each control in `complementarity`


def weight_for(gain: Expression, loss: Expression, margin: float, deadline: Deadline) -> Fraction:
    """The fraction `margin` below the threshold, on a grid.

    Dinkelbach's iteration finds it. It does not depend on the directions met on the way, so the
    family is reproducible.
    """
    from stationarity.exact.decide import decide  # here, so that listing the families is quick

    top, bottom, weight = gain.at(), loss.at(), Fraction(10**6)
    while True:
        result = decide((gain - weight * loss).at(), timeout=seconds_left(deadline))
        if result.verdict == Verdict.UNKNOWN:
            raise OutOfTime
        if result.direction is None:
            return weight * (1 - Fraction(str(margin)))
        ratio = top.value(result.direction) / bottom.value(result.direction)
        step = Fraction(1, _STEPS)
        while 0 < ratio < step * _STEPS:
            step /= 2
        weight = math.floor(ratio / step) * step


def seconds_left(deadline: Deadline) -> float | None:
    """The rest of a deadline as the `timeout` of a test."""
    if not (seconds := deadline.remaining()):
        raise OutOfTime
    return seconds if math.isfinite(seconds) else None


def _near_threshold(gain: Expression, loss: Expression, margin: float, deadline: Deadline) -> Any:
    return (gain - weight_for(gain, loss, margin, deadline) * loss).at()


def random_rows(generator: Random, height: int, width: int) -> Any:
    """Entries from -9 to 9. The top square is triangular modulo 2, so the rank is full."""

    def entry(row: int, column: int) -> int:
        if row == column:
            return generator.randrange(-9, 10, 2)
        return generator.randrange(-8, 9, 2) if row < column else generator.randint(-9, 9)

    return np.array([[entry(row, column) for column in range(width)] for row in range(height)])


def zonotope(
    dimension: int, seed: int, vectors: int = 0, margin: float = 0.02, deadline: Deadline = NEVER
) -> Any:
    """sum abs(p.d) - w sum abs(q.d), with `vectors` (default twice the dimension) on each side.

    It has no descent exactly when w times the zonotope of the q lies in that of the p.
    """
    generator, d = Random(f"zonotope {seed}"), variables(dimension)
    outer, inner = (random_rows(generator, vectors or 2 * dimension, dimension) for _ in range(2))
    gain, loss = abs(outer @ d).sum(), abs(inner @ d).sum()
    return _near_threshold(gain, loss, margin, deadline).abs_linear()


def dense_layers(
    dimension: int, seed: int, width: int = 0, margin: float = 0.02, deadline: Deadline = NEVER
) -> Any:
    """Layers h = abs(A d) and k = abs(B h + C d), of `width` (default dimension + 2).

    The gain is the sum of h and of the first half of k, and the loss that of the second half.
    """
    generator, d = Random(f"dense layers {seed}"), variables(dimension)
    width = width or dimension + 2
    first = abs(random_rows(generator, width, dimension) @ d)
    mixing, skip = random_rows(generator, width, width), random_rows(generator, width, dimension)
    second = abs(mixing @ first + skip @ d)
    gain, loss = first.sum() + second[: width // 2].sum(), second[width // 2 :].sum()
    return _near_threshold(gain, loss, margin, deadline).abs_linear()


def lyapunov(size: int, generator: Random) -> Sides:
    """The polyhedral norm max abs(Vx), before and after the step to Ax + B relu(Cx)."""
    V, C = (random_rows(generator, 2 * size, size) for _ in range(2))
    A, B = random_rows(generator, size, size), random_rows(generator, 2 * size, size).T
    x = variables(size)
    return abs(V @ x).max(), abs(V @ (16 * A @ x + B @ maximum(C @ x, 0))).max()


def max_affine(size: int, generator: Random) -> Sides:
    """Two sums of `size` maxima. The pieces of each maximum sum to 0, so it is not negative."""
    x = variables(size)

    def side() -> Expression:
        groups = random_rows(generator, size * (_PIECES - 1), size).reshape(-1, size, size)
        return maximum(*(pieces @ x for pieces in (*groups, -groups.sum(axis=0)))).sum()

    return side(), side()


def complementarity(size: int, generator: Random) -> Sides:
    """The size of the controls x, and what a cost on y saves where min(y, Nx + My) = 0.

    That equation enters by a penalty. M's diagonal dominates, so the penalty is enough at x = 0.
    """
    pairs = _PAIRS * size
    M = np.zeros((pairs, pairs), int)
    for i, row in enumerate(M):
        row[generator.sample(range(pairs), 3)] = generator.choices((-2, -1, 1, 2), k=3)
        row[i] = abs(row).sum() + 1
    cost = np.array([-3, *generator.choices(range(-3, 4), k=pairs - 1)])
    N = np.array([generator.choices(range(-3, 4), k=size) for _ in range(pairs)])
    N[:, 0] = (cost >= 0) - M[:, cost < 0].sum(axis=1)  # this control raises just the y that save
    x, y = (both := variables(size + pairs))[:size], both[size:]
    return abs(x).max(), -(cost @ y) - 3 * pairs * abs(minimum(y, N @ x + M @ y)).sum()


def sparse_recovery(size: int, generator: Random) -> Sides:
    """The 1-norm of a vector in a null space, and that of its largest entries."""
    entries = abs(random_rows(generator, 2 * size, size) @ variables(size))
    return entries.sum(), np.sort(entries)[-max(2, size // 3) :].sum()


def sparsest_cut(size: int, generator: Random) -> Sides:
    """Differences along the edges of three random rings, and between all pairs of vertices."""
    rings = [generator.sample(range(size), size) for _ in range(3)]
    edges = sorted({tuple(sorted((ring[i - 1], ring[i]))) for ring in rings for i in range(size)})
    x = variables(size)

    def spread(pairs: Any) -> Expression:
        first, second = np.array(pairs).T
        return abs(x[first] - x[second]).sum()

    return spread(edges), spread([*combinations(range(size), 2)])


SIDES: dict[str, tuple[Callable[[int, Random], Sides], tuple[int, ...]]] = {
    "lyapunov": (lyapunov, (2, 4, 6)),
    "max-affine": (max_affine, (2, 4, 6)),
    "complementarity": (complementarity, (2, 3, 5)),
    "sparse-recovery": (sparse_recovery, (2, 4, 6)),
    "sparsest-cut": (sparsest_cut, (4, 10, 14)),
}
"""Each family's gain and loss, and its default sizes."""


def member(
    sides: Callable[[int, Random], Sides], size: int, seed: int, margin: float, deadline: Deadline
) -> Any:
    return _near_threshold(*sides(size, Random(f"{sides.__name__} {seed}")), margin, deadline)


def centre_and_radii(size: int, generator: Random) -> tuple[Any, Any]:
    """A regular matrix A, and a radius r for each column.

    The interval A +- w r holds a singular matrix exactly when max abs(Ax) <= w r.abs(x) for some
    x other than 0.
    """
    return random_rows(generator, size, size), np.array(generator.choices((1, 2, 3), k=size))


def interval_matrix(size: int, seed: int, margin: float, deadline: Deadline) -> Interval:
    (A, radii), x = centre_and_radii(size, Random(f"interval matrix {seed}")), variables(size)
    weight: Fraction = weight_for(abs(A @ x).max(), radii @ abs(x), margin, deadline)
    return INTERVAL_MATRIX.checked((A.tolist(), [[weight * r for r in radii.tolist()]] * size))
