"""The distance of a large convex block, which is the same for all three notions.

One linear program says whether it is zero, and one quadratic program finds the shortest
subgradient g. The multipliers of either prove the upper bound, and the slope along -g proves the
lower one. Both are exact, so they meet unless floating point missed the optimum.
"""

from collections.abc import Iterator

from solvers.engines.epigraph import Epigraph, Split, is_convex
from solvers.engines.ledger import Ledger
from solvers.kernel.forms import Form, dot, negated, primitive
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Proof
from solvers.kernel.rational import ONE, Q
from solvers.kernel.secant import SlopeRanges
from stationarity.exact.check.certificate import Slopes, Subgradient
from stationarity.exact.distances.clarke import raise_by_intervals
from stationarity.exact.distances.inquiry import Bounds, Inquiry
from stationarity.exact.distances.relaxed_gradients import supported
from stationarity.problems.notions import Notion

# Within both, Wolfe's exact method is quick, and it also names Clarke's pieces.
_FEW_VARIABLES, _FEW_NONZEROS = 16, 1000
_GRID = 2**40  # a direction rounded to this settles all but the closest thresholds


def suits(block: Model) -> bool:
    is_large = block.nonzeros() > _FEW_NONZEROS or len(block.variables()) > _FEW_VARIABLES
    return is_large and bool(block.nodes) and is_convex(block)


def refine(block: Model, notion: Notion, inquiry: Inquiry, bounds: Bounds) -> Iterator[None]:
    epigraph = Epigraph(block, inquiry.deadline)
    floors, direction = epigraph.decide()
    if floors is not None:
        _offer(block, Split({}, floors), inquiry, bounds)
        return
    if direction is not None:
        _raise_lower(block, notion, direction, bounds)
        yield
    for split in epigraph.shortest():
        _offer(block, split, inquiry, bounds)
        steepest = negated(split.rest)
        if steepest and inquiry.eps is not None:
            _raise_lower(block, notion, _rounded(steepest), bounds)
            yield
        _raise_lower(block, notion, primitive(steepest), bounds)
        if bounds.lower_sq >= bounds.upper_sq:
            return
        yield


def _offer(block: Model, split: Split, inquiry: Inquiry, bounds: Bounds) -> None:
    evidence = None
    if inquiry.prove:
        ledger = Ledger(block.tilted(split.rest))
        part = ledger.refutation(ledger.prove({GOAL: ONE, **split.floors}))
        evidence = Subgradient(split.rest, Proof((), (part,)))
    bounds.offer(split.rest, evidence)


def _raise_lower(block: Model, notion: Notion, descent: Form, bounds: Bounds) -> None:
    ascent = negated(descent)
    if notion == Notion.FRECHET:
        vector = supported(ascent, -block(descent))
        bounds.raise_lower(dot(vector, vector), Slopes((negated(vector),)))
    else:
        raise_by_intervals(block, supported(ascent, SlopeRanges(block, ascent).least), bounds)


def _rounded(direction: Form) -> Form:
    step = max(map(abs, direction.values())) / _GRID
    return {s: Q(whole) for s, value in direction.items() if (whole := int(value / step))}
