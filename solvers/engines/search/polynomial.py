"""The routes that never branch, and so take polynomial time. Each decides a class of blocks."""

from solvers.engines import Descent
from solvers.engines.epigraph import Epigraph, is_convex, stranded
from solvers.engines.ledger import Ledger, term_rows
from solvers.engines.search.route import Attempt, GaveUp, Outcome, Route, Search, in_one_step
from solvers.engines.search.sampling import walk_downhill
from solvers.exact.linalg import express, rank, solve
from solvers.exact.qualification import satisfies_likq, sides
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, add_into, dot, negated
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL
from solvers.kernel.rational import ONE, ZERO

_MOST_NONZEROS = 2_000_000
_FIXED_WORK, _WORK_PER_NONZERO = 1000, 5
_PATIENCE = 8  # the LP seldom closes a block with concave arms, so other routes get a head start
_WALKS = (100, 100, 300, 900)  # steps in each round of the hunt; slower walks stall less often
_MOST_NESTED = 2000  # arms; beyond this, even the test of convexity waits for its turn


def _likq(attempt: Attempt) -> Outcome:
    """The first-order test of Griewank and Walther, for independent switches.

    With switches z = Z d + L abs(z) and independent rows of Z, every z is reached. The function is
    nowhere negative exactly when a = Z'm for some multipliers m (tangential stationarity) and
    b - L'm >= abs(m) in every entry (normal growth).
    """
    model, deadline = attempt.block, attempt.deadline
    rows = [model.linear_part(switch) for (switch,) in model.nodes.values()]
    linear = model.linear_part(model.output)
    multipliers = express(linear, rows, deadline)
    if multipliers is None:
        return _descent([*rows, negated(linear)], {len(rows): ONE}, deadline)
    growth = dict(model.output)
    switches = list(model.nodes)
    for index, multiplier in multipliers.items():
        add_into(growth, -multiplier, model.nodes[switches[index]][0])
    weights = {GOAL: ONE}
    for index, node in enumerate(switches):
        slope, weight = multipliers.get(index, ZERO), growth.get(node, ZERO)
        if weight < abs(slope):
            # Move this switch alone, against its slope, and hold the others at zero.
            targets = {k: -dot(model.nodes[s][0], {node: ONE}) for k, s in enumerate(switches)}
            targets[index] = -ONE if slope > 0 else ONE
            return _descent(rows, targets, deadline)
        weights |= term_rows(node, slope, weight)
    ledger = Ledger(model)
    return attempt.refuted(ledger, ledger.prove(weights))


def _descent(rows: list[Form], targets: Form, deadline: Deadline) -> Descent:
    direction = solve(rows, [targets.get(index, ZERO) for index in range(len(rows))], deadline)
    assert direction is not None
    return Descent(direction)


def _unopposed(attempt: Attempt) -> Outcome:
    """Descent along a line that no convex kink opposes, for one layer of kinks.

    Where every convex switch stays zero, only the linear term and the concave kinks are left.
    Unless they all vanish there too, one of the line's two directions descends. Under the span
    qualification every concave kink gives such a line.
    """
    block, deadline = attempt.block, attempt.deadline
    convex, concave = sides(block) or ([], [])
    others = [block.linear_part(block.output), *concave]
    if rank(convex + others, deadline) > rank(convex, deadline):
        for form in others:
            line = solve([*convex, form], [*[ZERO] * len(convex), ONE], deadline)
            if line is not None:
                return Descent(min(line, negated(line), key=block))
    return GaveUp()


def _may_relax(block: Model, _: Deadline) -> bool:
    table = block.table
    return len(table) > 1 and len(table.rows.symbols) <= _MOST_NONZEROS and not stranded(block)


def _relaxation(attempt: Attempt) -> Search:
    """One LP that lets every node rise above its arms.

    That changes nothing in a convex block, which the LP therefore decides. It also closes a block
    whose concave nodes are arms of convex ones, as in m max(t) - sum(t). Where they narrowly
    outweigh them, descent lies in a thin cone, for which a short hunt follows.
    """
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


LIKQ = Route("likq", satisfies_likq, in_one_step(_likq))
UNOPPOSED = Route("unopposed", lambda block, _: block.is_one_layer(), in_one_step(_unopposed))
RELAXATION = Route("relaxation", _may_relax, _relaxation)
