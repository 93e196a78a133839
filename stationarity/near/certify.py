"""`certify`: read the question, let the search propose a witness, and let the checker decide."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce, within_memory
from stationarity.exact.check import Invalid, require
from stationarity.exact.decide import attempt
from stationarity.functions.function import UNCONSTRAINED, Constraints, Function
from stationarity.near import tolerances
from stationarity.near.check.arguments import (
    is_python,
    point_from,
    question_from,
    require_traced_at,
)
from stationarity.near.check.claims import check_near, omission_text, redundant_rows, without
from stationarity.near.check.rewriting import rewritten
from stationarity.near.check.witness import Exact, Nearness, NearWitness
from stationarity.near.feasible_points import exactly_feasible, violation
from stationarity.near.result import NearResult, active_kinks, shown_values
from stationarity.near.search import Proposal, Search
from stationarity.near.tolerances import positive, rounded

_SEARCH_SHARE, _GRACE_SECONDS = 0.85, 0.5  # the check gets the rest of the limit, and a little more


@within_memory
def certify(
    f: Any,
    x: Any = None,
    eps: float | None = None,
    delta: float | None = None,
    bounds: Any = None,
    constraints: Any = None,
    timeout: float | None = None,
    *,
    args: Any = (),
) -> NearResult:
    """Prove that a solver's answer x is near a point of small slope, or that it can be improved.

    The slope at a point is the fastest rate at which f falls there, within the constraints. Both
    answers can be true at once; the first is preferred.

    Parameters
    ----------
    f : callable, Expression, StoredFunction or path
        The function to minimise: NumPy code, an expression, or a function file.
    x : array_like or OptimizeResult
        The answer to judge, of any shape. By default, the point in the function file.
    eps : float, optional
        The slope that counts as small. By default it follows the slope of f around x.
    delta : float, optional
        The Euclidean distance that counts as near. By default, at most 0.001 of the length of x.
    bounds : Bounds or sequence of pairs, optional
        As in `scipy.optimize.minimize`. None in a pair is no bound, and one pair bounds all of x.
    constraints : LinearConstraint, NonlinearConstraint, dict or a list of them, optional
        As in SciPy, but linear, on x in row-major order. Those in a function file hold as well.
    timeout : float, optional
        Seconds for the search and the check together. An "unknown" keeps the best that was proved.
    args : tuple, optional
        Further arguments of a Python function, which is called as f(x, *args).

    Returns
    -------
    NearResult
        Its `verdict` is "near-stationary", "improvable" or "unknown". Only the first is true.

    Raises
    ------
    InputError
        If f cannot be traced or is not defined at x, or an argument cannot be used.

    Examples
    --------
    The median minimises the sum of distances, and the mean does not.

    >>> import numpy as np
    >>> import sat2stat
    >>> data = np.array([1.0, 2.0, 9.0])
    >>> print(sat2stat.certify(lambda x: abs(x - data).sum(), [2.0000001]).verdict)
    near-stationary
    >>> print(sat2stat.certify(lambda x: abs(x - data).sum(), [4.0]).verdict)
    improvable
    """
    eps, delta = positive(eps, "eps"), positive(delta, "delta")
    started, limit = time.perf_counter(), Deadline(timeout)
    deadline = Deadline(timeout and timeout * _SEARCH_SHARE)
    end = Deadline(timeout and timeout + _GRACE_SECONDS)
    try:
        read = partial(question_from, f, x, bounds, constraints, args)
        asked = enforce(read, limit if is_python(f) else NEVER)
    except OutOfTime:
        reason = f"the time limit of {timeout:g} s was reached while f was traced"
        return NearResult(
            asked_eps=eps or math.nan,
            asked_delta=delta or math.nan,
            point=point_from(x).astype(float),
            reason=reason,
            notes=(reason,),
            seconds=time.perf_counter() - started,
        )
    if asked.x is None:
        raise InputError("x: is needed, as f comes without a point")
    function, region = asked.function, asked.constraints or UNCONSTRAINED
    shape, flat = asked.x.shape, asked.x.reshape(-1)
    _require_defined(function, flat.astype(float))
    excess, proposals, omitted = violation(region, flat), list[Proposal](), list[int]()

    def search() -> None:
        if excess and exactly_feasible(region, flat, deadline) is None:
            omitted.extend(redundant_rows(region, deadline))
        for form in _forms(function, flat.astype(float), deadline):
            proposals.append(_propose(form, flat, without(region, omitted), eps, delta, deadline))
            if not proposals[-1].shortfall:
                return

    try:  # the search keeps its own deadline, so that its best is not lost
        stopped = attempt(search, NEVER, timeout)
    except Invalid as contradiction:
        stopped = str(contradiction)
    nothing = Proposal(function, eps or math.nan, delta or math.nan, None, stopped or "")
    found = min(proposals, key=_rank, default=nothing)
    result, reason = None, found.shortfall
    if found.witness is not None:
        witness = replace(found.witness, x=flat, shape=shape, constraints=region)
        try:
            result = enforce(lambda: _checked(f, args, function, witness, found, end), end)
        except OutOfTime:
            reason = f"the time limit of {timeout:g} s was reached while the witness was checked"
        except Invalid as error:
            reason = f"the checker rejected what the search found: {error}"
    if result is None:
        value = float(function(point := asked.x.astype(float)))
        result = NearResult(point=point, value_at_x=value, value_at_point=value)
    notes = [reason] if reason else []
    if omitted:
        notes.append(omission_text(omitted))
    if excess:
        notes.append(f"x violates the constraints by {excess:.3g}; distances are measured from x")
    return replace(
        result,
        asked_eps=found.eps,
        asked_delta=found.delta,
        violation=excess,
        reason=reason,
        notes=tuple(notes),
        seconds=time.perf_counter() - started,
    )


def _rank(proposal: Proposal) -> tuple[bool, float]:
    return bool(proposal.shortfall), proposal.witness.epsilon if proposal.witness else math.inf


def _checked(
    f: Any, args: Any, traced: Function, witness: NearWitness, found: Proposal, deadline: Deadline
) -> NearResult:
    """The only way to a verdict."""
    outcome = check_near(traced, witness, deadline)
    require(outcome.valid, outcome.reason)
    point = witness.point.astype(float).reshape(witness.x_shape)
    require_traced_at(f, args, traced, point)
    is_lower, sizes = witness.verdict == Nearness.IMPROVABLE, [witness.epsilon, witness.delta]
    suffices = np.greater_equal if is_lower else np.less_equal
    is_verdict = bool(suffices(sizes, [found.eps, found.delta]).all())
    values = (found.function(Balls.of(y)) for y in (witness.x, witness.point))
    before, after = shown_values(*values, is_lower=is_lower)
    return NearResult(
        verdict=witness.verdict if is_verdict else Nearness.UNKNOWN,
        verified=is_verdict,
        epsilon=float(witness.epsilon),
        delta=float(witness.delta),
        point=point,
        witness=witness if is_verdict else None,
        best=None if is_verdict else witness,
        value_at_x=before,
        value_at_point=after,
        kinks=active_kinks(found.function, found.active),
    )


def _propose(
    function: Function,
    x: Exact,
    constraints: Constraints,
    eps: float | None,
    delta: float | None,
    deadline: Deadline,
) -> Proposal:
    """A default delta shrinks until it also suits the stationary point that was found."""
    start, near = x.astype(float), math.inf
    if eps is None or delta is None:
        length = tolerances.length_scale(function, constraints, start, deadline)
        near = rounded(tolerances.NEAR * length)
    small, lenient = eps or 0.0, 0.0
    if eps is None:
        slope = tolerances.slope_scale(function, start, min(delta or near, near), deadline)
        small, lenient = rounded(tolerances.VERY_SMALL * slope), rounded(tolerances.SMALL * slope)
    while True:
        found = Search(function, x, constraints, small, delta or near, deadline).run(lenient)
        witness = found.witness
        if delta or found.shortfall or not witness or witness.verdict == Nearness.IMPROVABLE:
            return found
        point, is_inside = witness.point.astype(float), not violation(constraints, x)
        near = tolerances.delta_at_solution(function, start, point, near, is_inside, deadline)
        if witness.delta <= near:
            return replace(found, delta=near)


def _forms(traced: Function, x: Floats, deadline: Deadline) -> Iterator[Function]:
    """The graphs of f that the checker knows, the more promising first."""
    if not (is_at_tip := _is_at_tip(traced, x, deadline)):
        yield traced
    if (other := rewritten(traced, deadline)).digest != traced.digest:
        yield other
    if is_at_tip:
        yield traced


def _is_at_tip(function: Function, x: Floats, deadline: Deadline) -> bool:
    """Whether a root or a low power is near 0, where a search on the traced graph is futile."""
    powers = (node for node in function.nodes if node.name in ("sqrt", "power", "abs_power"))
    if not (nodes := [n for n in powers if n.varies and (n.data is None or 0 < n.data.item() < 2)]):
        return False
    step = tolerances.NEAR * (np.abs(x).max() or 1) * np.random.default_rng(0).normal(size=len(x))
    here, there = (function.values(y, deadline) for y in (x, x + step))
    return any(np.any(2 * here[node] < there[node]) for node in nodes)


def _require_defined(function: Function, x: Floats) -> None:
    values = function.values(x)
    if not math.isfinite(float(values[function.output])):
        first = next(node for node in function.nodes if not np.isfinite(values[node]).all())
        entries = np.asarray(values[first])
        is_bad = ~np.isfinite(entries)
        place = f" at entry {np.argwhere(is_bad)[0].tolist()}" if first.shape else ""
        raise InputError(
            f"f is undefined or overflows at x: {first.name} gives {entries[is_bad][0]}{place}"
        )
