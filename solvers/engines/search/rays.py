"""The search from the convex side: test the rays of the cones on which a block is concave.

Its cost depends on the convex kinks alone, and is known in advance. So after a short local search
it waits until the other routes have had a part of that time, and then runs ahead of them.
"""

from collections.abc import Generator
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np

from solvers.engines import Descent
from solvers.engines.search.route import Attempt, GaveUp, Route, Search
from solvers.kernel import rays as limits
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import LimitError
from solvers.kernel.integers import Integers
from solvers.kernel.model import Model
from solvers.kernel.proof import Rays
from solvers.kernel.rays import (
    Cells,
    Generators,
    Heights,
    Pieces,
    RayBatch,
    converted,
    convex_pieces,
    exact_type,
    magnitude,
)

_Hunt: TypeAlias = Generator[float, None, Integers | None]
"""Yields its work, and returns a point with descent if it finds one."""

_MOST_NONZEROS = 100_000  # the cells are found through dictionaries
_TINY, _TINY_WAIT = 40, 10_000  # up to this many nonzeros, a proof by lemmas reads better
_NONZERO_WORK = 4  # to find them, for each nonzero that is met
_FORM_WORK = 10  # and for each form
_FIRST_PIECES = 4  # for each form, in the first try at the pieces
_PIECES_GROWTH = 8  # from one try at the pieces to the next
_WAIT = 1 / 16  # of the whole enumeration's work, which the other routes get first
_CHARGE = 1 / 32  # of each batch's work, from then on
_WALK_SHARE = 1 / 16  # of the enumeration's work
_LEAST_WALK, _MOST_WALK = 500, 300_000
_BATCHES_PER_JOB = 32  # so that sending them to a worker costs little beside them
_MOVE_WORK = 100  # the fixed cost of a few array operations
_POINTS_WORK = 300  # what the points of one move may cost
_MOST_WALKERS = 32
_TENURE = 3  # moves for which a flipped sign stays, so that a walker leaves a local minimum


def _applies(block: Model, _: Deadline) -> bool:
    return (
        len(block.nodes) <= limits.MOST_FORMS
        and block.nonzeros() <= _MOST_NONZEROS
        and len(block.table.rows) - 1 <= limits.MOST_FORMS
    )


def _search(attempt: Attempt) -> Search:
    block, deadline = attempt.block, attempt.deadline
    rows = block.table.rows
    nested = np.count_nonzero(rows.tally(rows.symbols >= block.dimension)[:-1])
    work = _NONZERO_WORK * len(rows.symbols) + _FIRST_PIECES * _FORM_WORK * int(nested)
    yield _TINY_WAIT if len(rows.symbols) <= _TINY else work
    if len(block.variables()) > limits.MOST_VARIABLES:
        return GaveUp()
    block = Model(block.dimension, dict(block.nodes.items()), block.output)
    if (pieces := (yield from _pieces(block, deadline))) is None:
        return GaveUp()
    norm = _largest_norm(pieces)
    cells = Cells.of(block, pieces, norm, deadline)
    if cells.count > limits.MOST_VECTORS and len(cells.norm_kernel):
        return GaveUp()
    generators = Generators(block, cells)
    if (line := generators.falling_line()) is not None:
        return Descent(line)
    estimate = min(cells.count, limits.MOST_VECTORS) * generators.rate(
        0, len(cells.axes) if len(cells.norm) else 1
    )
    point = yield from _walked(generators, min(_MOST_WALK, _WALK_SHARE * estimate), deadline)
    if point is None:
        if cells.count > limits.MOST_VECTORS:
            return GaveUp()
        point = yield from _enumerated(generators, estimate, attempt)
    if point is not None:
        return Descent(generators.vector(point))
    return attempt.proved(Rays(block.output, norm))


def _pieces(block: Model, deadline: Deadline) -> Generator[float, None, dict[int, Pieces] | None]:
    """Nested nodes can have too many pieces, so each longer try waits for its turn."""
    most = _FIRST_PIECES * sum(map(len, block.nodes.values()))
    each = _FORM_WORK + _NONZERO_WORK * max(map(len, block.forms()))
    while True:
        try:
            return convex_pieces(block, deadline, min(most, limits.MOST_PIECES))
        except LimitError:
            if most >= limits.MOST_PIECES:
                return None
        most *= _PIECES_GROWTH
        yield each * min(most, limits.MOST_PIECES)


def _largest_norm(pieces: dict[int, Pieces]) -> int | None:
    norms = [s for s, own in pieces.items() if own.is_plain and len(own.forms) > 3]
    norms = [s for s in norms if pieces[s].is_symmetric]
    return max(norms, key=lambda s: len(pieces[s].forms), default=None)


def _walked(generators: Generators, budget: float, deadline: Deadline) -> _Hunt:
    """Tabu search among the vertices of the norm's ball, which are sums of rows with signs."""
    if budget < _LEAST_WALK or len(generators.cells.norm_kernel):
        return None
    for batch in generators.batches(deadline):
        yield _MOVE_WORK
        if batch.signs and len(bases := batch.bases()):
            break
    else:
        return None
    basis = bases[0]
    size, random = len(basis), np.random.default_rng(0)
    bound = (size + 2) * magnitude(basis)
    each = 2 * size * generators.rate(bound.bit_length(), size)
    walkers = np.arange(max(1, min(_MOST_WALKERS, int(_POINTS_WORK / each))))
    kind = exact_type(bound)
    columns = converted(basis, kind).T
    work = _MOVE_WORK + each * len(walkers)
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
            yield work
            if (budget := budget - work) <= 0:
                return None


def _enumerated(generators: Generators, estimate: float, attempt: Attempt) -> _Hunt:
    yield _WAIT * estimate
    pool, batches = attempt.pool, generators.batches(attempt.deadline)
    size = _BATCHES_PER_JOB if pool.size > 1 else 1
    jobs = iter(lambda: list(islice(batches, size)), [])
    for point, count, rate, work in pool.map(partial(_tested, generators.heights), jobs):
        attempt.counters["rays"] += count
        if point is not None:
            return point
        # Long integers show only on the way. Then the others are owed more time.
        if (longer := rate * generators.cells.count) > 8 * estimate:
            yield _WAIT * (longer - estimate)
            estimate = longer
        yield _CHARGE * work
    return None


def _tested(heights: Heights, job: list[RayBatch]) -> tuple[Integers | None, int, float, float]:
    """A point with descent if there is one; and the vectors tested, their rate and the work."""
    point, count = None, 0
    for batch in job:
        if batch.signs and point is None:
            points = batch.points()
            point, count = heights.falling(points), count + 2 * points.shape[1]
    return point, count, max(batch.rate for batch in job), sum(batch.work for batch in job)


ROUTE = Route("rays", _applies, _search)
