"""Branch and bound on the faces of a box, for blocks in few variables.

By homogeneity it is enough to search the surface of a box. There every switch has an interval, so
every absolute value lies in a triangle, and the goal has a linear lower bound. A case whose bound
is negative is split, on a variable or on a kink. Floats choose the multipliers and the splits; a
case is closed only by the checker's own integer rule, whether or not a proof is wanted. That rule
needs a margin, so the route gives up on a goal that is zero along some ray.
"""

from collections.abc import Iterator
from operator import itemgetter

from solvers.engines import Descent, NoDescent
from solvers.engines.search.boxes.branching import Branching, Cases
from solvers.engines.search.boxes.descent import LocalSearch
from solvers.engines.search.boxes.scaling import choose_scales
from solvers.engines.search.route import Attempt, GaveUp, Route, Search
from solvers.kernel.boxes import Boxes, Network, numbered_forms, symbol_count
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import Proof
from solvers.runtime.pool import Pool

_MOST_VARIABLES = 40  # beyond, the faces are many and the intervals too wide
_MOST_SYMBOLS = 600  # a case costs their square, and more
_MOST_LAYERS = 64  # a step costs their square, however few its cases
_SUITED_VARIABLES = 12  # up to here, this is usually the best route for a hard block
_SET_UP_WORK, _WORK_PER_NONZERO = 2_000, 5  # told before it is done, to wait its turn
_LOCAL_SHARE = 0.1  # of the work, for local search
_CELLS, _LAST_CELLS = 4, 24  # that a local search visits; more in the one before giving up
_JOB_WORK, _JOBS_PER_WORKER = 200_000, 4


def _is_small(block: Model, _: Deadline) -> bool:
    return (
        0 < len(block.nodes) <= _MOST_SYMBOLS
        and 0 < len(block.variables()) <= _MOST_VARIABLES
        and symbol_count(block) <= _MOST_SYMBOLS
    )


def _share(block: Model) -> float:
    return 4 if len(block.variables()) <= _SUITED_VARIABLES else 0.2


def _search(attempt: Attempt) -> Search:
    block, dimension = attempt.block, len(attempt.block.variables())
    yield _SET_UP_WORK + _WORK_PER_NONZERO * block.nonzeros()
    forms = numbered_forms(block)
    yield _WORK_PER_NONZERO * sum(map(len, forms))  # maxima fill in
    scales = choose_scales(forms, dimension)
    network = Network.of(forms, dimension, scales).in_doubles()
    if len(network.layers) > _MOST_LAYERS:
        return GaveUp()
    local, local_work = LocalSearch(block, forms, scales, network), 0.0
    search = Branching(network, [Cases.faces(network)], attempt.prove)
    steps = _steps(search, attempt.pool)
    while True:
        work = next(steps)
        attempt.counters["cases"] += search.cases
        search.cases = 0
        is_due = local_work + _CELLS * local.cell_work <= _LOCAL_SHARE * search.work
        if search.point is not None and (is_due or search.is_stuck or search.lowest < 0):
            point, search.point = search.point, None
            cells = _LAST_CELLS if search.is_stuck else _CELLS
            local_work += cells * local.cell_work
            if direction := (yield from local.descend(point, cells, attempt.deadline)):
                return Descent(direction)
        if search.is_stuck:
            return GaveUp()
        if search.is_done:
            tree = tuple(map(itemgetter(1), sorted(search.entries, key=itemgetter(0))))
            part = Boxes(block.output, scales, tree)
            return NoDescent(Proof((), (part,)) if attempt.prove else None)
        yield work


def _steps(search: Branching, pool: Pool) -> Iterator[float]:
    """Advance the search again and again, and tell the work, as far as it is waited for."""
    while True:
        if pool.size == 1 or search.work < _JOB_WORK or not search.can_share(pool.size):
            before = search.work
            search.step()
            yield search.work - before
        else:
            for job in pool.map(_run, search.hand_out(_JOBS_PER_WORKER * pool.size)):
                search.take_back(job)
                yield job.work / pool.size


def _run(job: Branching) -> Branching:
    while job.stack and job.work < _JOB_WORK and job.lowest >= 0 and not job.is_stuck:
        job.step()
    return job


ROUTE = Route("boxes", _is_small, _search, share=_share)
