"""Questions from applied fields. Each asks whether a *gain* outweighs a multiple of a *loss*.

The gain is nowhere negative, and is positive wherever the loss is, which is somewhere. So there is
a threshold: the largest multiple for which gain - multiple * loss has no descent.
"""

from collections.abc import Callable
from fractions import Fraction
from itertools import combinations
from random import Random
from typing import Any

import numpy as np

from reductions.catalogue.interval_matrix import SOURCE as INTERVAL_MATRIX
from reductions.catalogue.interval_matrix import Interval
from sat2stat.suites.functions import random_rows, weight_for
from solvers.kernel.deadline import Deadline
from stationarity.functions.expression import Expression, maximum, minimum, variables
from stationarity.problems import Problem

Sides = tuple[Expression, Expression]
_PIECES = 4  # of each maximum in `max_affine`
_PAIRS = 4  # for each control in `complementarity`


def lyapunov(size: int, generator: Random) -> Sides:
    """The polyhedral norm max abs(Vx), before and after the step to Ax + B relu(Cx)."""
    V, C = (_matrix(generator, 2 * size, size) for _ in range(2))
    A, B = _matrix(generator, size, size), _matrix(generator, 2 * size, size).T
    x = variables(size)
    return abs(V @ x).max(), abs(V @ (16 * A @ x + B @ maximum(C @ x, 0))).max()


def max_affine(size: int, generator: Random) -> Sides:
    """Two sums of `size` maxima. The pieces of each maximum sum to 0, so it is not negative."""
    x = variables(size)

    def side() -> Expression:
        groups = _matrix(generator, size * (_PIECES - 1), size).reshape(-1, size, size)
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
    entries = abs(_matrix(generator, 2 * size, size) @ variables(size))
    return entries.sum(), np.sort(entries)[-max(2, size // 3) :].sum()


def sparsest_cut(size: int, generator: Random) -> Sides:
    """Differences along the edges of three random rings, and between all pairs of vertices."""
    rings = [generator.sample(range(size), size) for _ in range(3)]
    edges = sorted(
        {tuple(sorted((ring[i - 1], ring[i]))) for ring in rings for i in range(size)},
    )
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
) -> Problem:
    gain, loss = sides(size, Random(f"{sides.__name__} {seed}"))
    return (gain - weight_for(gain, loss, margin, deadline) * loss).at()


def centre_and_radii(size: int, generator: Random) -> tuple[Any, Any]:
    """A regular matrix A, and a radius r for each column.

    The interval A +- w r holds a singular matrix exactly when max abs(Ax) <= w r.abs(x) for some
    x other than 0.
    """
    return _matrix(generator, size, size), np.array(generator.choices((1, 2, 3), k=size))


def interval_matrix(size: int, seed: int, margin: float, deadline: Deadline) -> Interval:
    (A, radii), x = centre_and_radii(size, Random(f"interval matrix {seed}")), variables(size)
    weight: Fraction = weight_for(abs(A @ x).max(), radii @ abs(x), margin, deadline)
    return INTERVAL_MATRIX.checked((A.tolist(), [[weight * r for r in radii.tolist()]] * size))


def _matrix(generator: Random, height: int, width: int) -> Any:
    return np.array(random_rows(generator, height, width))
