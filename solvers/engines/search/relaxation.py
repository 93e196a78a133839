"""One LP that lets every node rise above its arms, and never branches.

That changes nothing in a convex block, which the LP therefore decides. It also closes a block whose
concave nodes are arms of convex ones, as in m max(t) - sum(t). Where they narrowly outweigh
them, descent lies in a thin cone, for which a short hunt follows.
"""

from solvers.engines import Descent
from solvers.engines.epigraph import Epigraph, is_convex, stranded
from solvers.engines.ledger import Ledger
from solvers.engines.search.route import Attempt, GaveUp, Route, Search
from solvers.engines.search.sampling import walk_downhill
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL
from solvers.kernel.rational import ONE

_MOST_NONZEROS = 2_000_000
_FIXED_WORK, _WORK_PER_NONZERO = 1000, 5
_PATIENCE = 8  # the LP seldom closes a block with concave arms, so other routes get a head start
_WALKS = (100, 100, 300, 900)  # steps in each round of the hunt; slower walks stall less often
_MOST_NESTED = 2000  # arms; beyond this, even the test of convexity waits for its turn


def _applies(block: Model, _: Deadline) -> bool:
    table = block.table
    return len(table) > 1 and len(table.rows.symbols) <= _MOST_NONZEROS and not stranded(block)


def _search(attempt: Attempt) -> Search:
    block = attempt.block
    if not (is_promising := _is_promising(block)):
        yield _PATIENCE * (_FIXED_WORK + _WORK_PER_NONZERO * len(block.table.rows.symbols))
    attempt.counters["LPs"] += 1
    floors, direction = Epigraph(block, attempt.deadline).decide()
    if floors is not None:
        ledger = Ledger(block)
        return attempt.refuted(ledger, ledger.prove({GOAL: ONE, **floors}))
    if direction is not None:
        return Descent(direction)
    return (yield from walk_downhill(block, _WALKS)) if is_promising else GaveUp()


def _is_promising(block: Model) -> bool:
    """Whether the block is convex, or at least each of its nodes is."""
    table = block.table
    rows = table.rows.between(0, len(table.rows) - 1)
    is_node = rows.symbols >= block.dimension
    switches = table.starts[:-2][table.sizes[:-1] == 1]
    if not (rows.numerators[is_node] < 0).any() and not rows.tally(is_node)[switches].any():
        return True
    return len(rows) <= _MOST_NESTED and is_convex(block)


ROUTE = Route("relaxation", _applies, _search)
