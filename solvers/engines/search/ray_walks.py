"""Local searches among the rays of a model's cells. They find descent early, or nothing.

Each is an endless generator of the work that a move took, and returns a point with descent.
"""

from collections.abc import Generator
from typing import TypeAlias

import numpy as np

from solvers.kernel.deadline import Deadline
from solvers.kernel.heights import converted, exact_type, magnitude
from solvers.kernel.integers import Integers
from solvers.kernel.rays import Frames, Generators

Walk: TypeAlias = Generator[float, None, Integers | None]

_MOVE_WORK = 100  # the fixed cost of a few array operations
_POINTS_WORK = 300  # what the points of one move may cost
_MOST_WALKERS = 32
_TENURE = 3  # moves for which a flipped sign stays, so that a walker leaves a local minimum
_MOST_TURNS = 256  # ties that are tried in one move
_RESOLUTION = 2**20  # of a slope, which is a ratio of integers


def walk(generators: Generators, deadline: Deadline) -> Walk:
    """Among the vertices of the norm's ball if it is bounded, and along edges if it is not."""
    if len(generators.cells.norm_kernel):
        return (yield from _along_edges(generators))
    for batch in generators.batches(deadline):
        yield _MOVE_WORK
        if batch.signs and len(bases := batch.bases()):
            return (yield from _by_flips(generators, bases[0]))
    return None


def _by_flips(generators: Generators, basis: Integers) -> Walk:
    """Tabu search over the sums of the rows with signs, by several walkers at once."""
    size, random = len(basis), np.random.default_rng(0)
    bound = (size + 2) * magnitude(basis)
    each = 2 * size * generators.rate(bound.bit_length(), size)
    walkers = np.arange(max(1, min(_MOST_WALKERS, int(_POINTS_WORK / each))))
    kind = exact_type(bound)
    columns = converted(basis, kind).T
    while True:
        signs = converted(random.choice([1, -1], (len(walkers), size)), kind)
        free_at = np.zeros(signs.shape, np.int64)
        for move in range(4 * size):
            around = (columns @ signs.T)[:, :, None] - 2 * columns[:, None, :] * signs
            points = around.reshape(size, -1)
            values = generators.heights(points)
            if values.min() < 0:
                return np.asarray(points[:, values.argmin()])
            flips = np.where(free_at <= move, values.reshape(signs.shape), values.max()).argmin(1)
            signs[walkers, flips] *= -1
            free_at[walkers, flips] = move + 2 + random.integers(0, _TENURE, len(walkers))
            yield _MOVE_WORK + each * len(walkers)


def _along_edges(generators: Generators) -> Walk:
    """Give up the oldest tie of a ray, and take the one that leads to the least slope."""
    ties, start = generators.ties, generators.cells.norm_kernel
    random, kept = np.random.default_rng(0), len(start) - 2
    if kept < 0:
        return None
    chosen: list[int] = []
    while True:
        plane, used = Frames.of(start), list[int]()
        for pair in [*chosen, *random.integers(0, ties.count, 4 * kept).tolist()]:
            if len(used) < kept:
                equation = ties.equations(np.array([pair]))
                smaller, alive = plane.cut(np.zeros(1, np.int64), equation, hold=False)
                plane, used = (smaller, [*used, pair]) if len(alive) else (plane, used)
                yield _MOVE_WORK
        each = 2 * generators.rate((magnitude(plane.bases) * ties.size).bit_length(), 1)
        turns = min(ties.count, _MOST_TURNS, 1 + int(10 * _POINTS_WORK / each))
        pairs = random.choice(ties.count, turns, replace=False)
        rays, alive = plane.cut(np.zeros(turns, np.int64), ties.equations(pairs), hold=False)
        chosen = []
        if len(alive):
            points = np.concatenate([rays.bases[:, 0], -rays.bases[:, 0]]).T
            values = converted(generators.heights(points), object)
            if values.min() < 0:
                return points[:, values.argmin()]
            best = (values * _RESOLUTION // np.abs(points).max(axis=0)).argmin() % len(alive)
            if pairs[alive[best]] not in used and random.integers(0, 4 * len(start)):
                chosen = [*used[1:], int(pairs[alive[best]])]
        yield 3 * _MOVE_WORK + each * turns
