"""The search from the convex side: test the rays of the cones on which a block is concave.

Its cost depends on the convex kinks alone, and is known in advance. So it waits until the other
routes have had a part of that time, and then runs ahead of them.
"""

from collections.abc import Generator, Iterable, Iterator
from functools import partial

from solvers.engines import Descent, NoDescent
from solvers.engines.search.ray_walks import walk
from solvers.engines.search.route import Attempt, GaveUp, Route, Search
from solvers.kernel import cells as limits
from solvers.kernel.cells import Cells, Pieces, Rays, convex_pieces
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import LimitError
from solvers.kernel.heights import Heights
from solvers.kernel.integers import Integers
from solvers.kernel.model import Model
from solvers.kernel.proof import Proof
from solvers.kernel.rays import Batch, Generators, falling

_MOST_NONZEROS = 100_000  # the cells are found through dictionaries
_TINY, _TINY_WAIT = 40, 10_000  # up to this many nonzeros, a proof by lemmas reads better
_NONZERO_WORK = 4  # to find them, for each nonzero that is met
_FORM_WORK = 10  # and for each form
_PIECES_GROWTH = 8  # from one try at the pieces to the next
_WAIT = 1 / 4  # of the whole enumeration's work, which the other routes get first
_CHARGE = 1 / 8  # of each batch's work, from then on
_WALK_SHARE = 1 / 16  # of the enumeration's work
_LEAST_WALK, _MOST_WALK = 500, 300_000
_JOB_WORK = 100_000  # so that sending a job to a worker costs little beside it


def _applies(block: Model, _: Deadline) -> bool:
    return (
        len(block.nodes) <= limits.MOST_FORMS
        and block.nonzeros() <= _MOST_NONZEROS
        and len(block.table.rows) - 1 <= limits.MOST_FORMS
    )


def _search(attempt: Attempt) -> Search:
    block, deadline = attempt.block, attempt.deadline
    yield _TINY_WAIT if block.nonzeros() <= _TINY else _NONZERO_WORK * block.nonzeros()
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
    return NoDescent(Proof((), (Rays(block.output, norm),)) if attempt.prove else None)


def _pieces(block: Model, deadline: Deadline) -> Generator[float, None, dict[int, Pieces] | None]:
    """Nested nodes can have too many pieces, so each longer try waits for its turn."""
    most = 4 * sum(map(len, block.nodes.values()))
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


def _walked(
    generators: Generators, budget: float, deadline: Deadline
) -> Generator[float, None, Integers | None]:
    if budget < _LEAST_WALK:
        return None
    moves = walk(generators, deadline)
    try:
        while budget > 0:
            budget -= (work := next(moves))
            yield work
    except StopIteration as end:
        point: Integers | None = end.value
        return point
    return None


def _enumerated(
    generators: Generators, estimate: float, attempt: Attempt
) -> Generator[float, None, Integers | None]:
    yield _WAIT * estimate
    pool = attempt.pool
    jobs = _jobs(generators.batches(attempt.deadline), _JOB_WORK if pool.size > 1 else 0)
    for results in pool.map(partial(_tested, generators.heights), jobs):
        for point, count, rate, work in results:
            attempt.counters["rays"] += count
            if point is not None:
                return point
            # Long integers show only on the way. Then the others are owed more time.
            if (longer := rate * generators.cells.count) > 8 * estimate:
                yield _WAIT * (longer - estimate)
                estimate = longer
            yield _CHARGE * work
    return None


def _jobs(batches: Iterable[Batch], least_work: float) -> Iterator[list[Batch]]:
    job, work = [], 0.0
    for batch in batches:
        job.append(batch)
        if (work := work + batch.work) >= least_work:
            yield job
            job, work = [], 0.0
    if job:
        yield job


def _tested(heights: Heights, job: list[Batch]) -> list[tuple[Integers | None, int, float, float]]:
    """For each batch: a point with descent if it has one, its vectors, its rate and its work."""
    results: list[tuple[Integers | None, int, float, float]] = []
    for batch in job:
        point, count = None, 0
        if batch.signs:
            points = batch.points()
            point, count = falling(heights, points), 2 * points.shape[1]
        results.append((point, count, batch.rate, batch.work))
        if point is not None:
            break
    return results


ROUTE = Route("rays", _applies, _search)
