"""`certify`: read the question, run the search, and report only what the checker accepted."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from solvers.kernel.balls import Balls
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError
from solvers.runtime.watchdog import enforce, within_memory
from stationarity.exact.decide import attempt
from stationarity.files.archive import Array
from stationarity.functions.function import UNCONSTRAINED, Constraints, Function
from stationarity.near import tolerances
from stationarity.near.check.arguments import (
    is_python,
    point_from,
    question_from,
    require_traced_at,
)
from stationarity.near.check.redundant import omission_text, redundant_rows, without
from stationarity.near.check.rewriting import rewritten
from stationarity.near.check.witness import Exact, Nearness
from stationarity.near.feasible_points import exactly_feasible, violation
from stationarity.near.result import NearResult, active_kinks, shown_values
from stationarity.near.search import SearchOutcome, search_near
from stationarity.near.tolerances import positive, rounded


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
        After this many seconds the verdict is "unknown", with the best that was proved.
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
    started, deadline = time.perf_counter(), Deadline(timeout)
    is_code = is_python(f)
    try:
        asked = enforce(
            lambda: question_from(f, x, bounds, constraints, args), deadline if is_code else NEVER
        )
    except OutOfTime:
        return _untraced(x, eps, delta, timeout, started)
    if asked.x is None:
        raise InputError("x: is needed, as f comes without a point")
    function, region = asked.function, asked.constraints or UNCONSTRAINED
    shape, flat = asked.x.shape, asked.x.reshape(-1)
    _require_defined(function, flat.astype(float))
    excess, question = violation(region, flat), _Question(function, flat, region, eps, delta)
    # The search keeps its own deadline, so that its best is not lost.
    stopped = attempt(lambda: question.answer(deadline), NEVER, timeout)
    found = question.found
    witness, best = (found.witness, found.best) if found else (None, None)
    claim = witness or best
    end = claim.point if claim else found.point if found else flat
    point = np.array(end, float).reshape(shape)
    if claim and is_code:
        try:  # with time of its own, so that the best claim outlasts the search
            enforce(lambda: require_traced_at(f, args, function, point), Deadline(timeout))
        except OutOfTime:
            return _untraced(x, eps, delta, timeout, started)
    reason = "" if witness else found.reason if found else stopped or ""
    is_improvable = witness is not None and witness.verdict == Nearness.IMPROVABLE
    if claim:
        with np.errstate(all="ignore"):
            before, after = (question.function(Balls.of(y)) for y in (flat, end))
        value_at_x, value_at_point = shown_values(before, after, is_lower=is_improvable)
    else:  # the time may be up, and balls are slow
        value_at_x, value_at_point = (float(function(y)) for y in (flat.astype(float), point))
    notes = [reason] if reason else []
    if question.omitted:
        notes.append(omission_text(question.omitted))
    if excess:
        notes.append(f"x violates the constraints by {excess:.3g}; distances are measured from x")
    return NearResult(
        verdict=witness.verdict if witness else Nearness.UNKNOWN,
        verified=witness is not None,
        epsilon=float(claim.epsilon) if claim else math.inf,
        delta=float(claim.delta) if claim else math.inf,
        asked_eps=question.eps or math.nan,
        asked_delta=question.delta or math.nan,
        point=point,
        witness=replace(witness, shape=shape, constraints=region) if witness else None,
        best=replace(best, shape=shape, constraints=region) if best and not witness else None,
        value_at_x=value_at_x,
        value_at_point=value_at_point,
        kinks=active_kinks(question.function, dict(found.active)) if found else (),
        violation=excess,
        reason=reason,
        notes=tuple(notes),
        seconds=time.perf_counter() - started,
    )


def _untraced(
    x: Any, eps: float | None, delta: float | None, timeout: float | None, started: float
) -> NearResult:
    """Nothing is known of a function whose code has not finished."""
    reason = f"the time limit of {timeout:g} s was reached while f was traced"
    return NearResult(
        verdict=Nearness.UNKNOWN,
        verified=False,
        epsilon=math.inf,
        delta=math.inf,
        asked_eps=eps or math.nan,
        asked_delta=delta or math.nan,
        point=point_from(x).astype(float),
        witness=None,
        best=None,
        value_at_x=math.nan,
        value_at_point=math.nan,
        kinks=(),
        violation=math.nan,
        reason=reason,
        notes=(reason,),
        seconds=time.perf_counter() - started,
    )


@dataclass
class _Question:
    """A tolerance that is None is chosen while answering. `found` is for the present two."""

    function: Function
    x: Exact
    constraints: Constraints
    eps: float | None
    delta: float | None
    found: SearchOutcome | None = None
    omitted: list[int] = field(default_factory=list)
    """The redundant equations that `constraints` has lost."""

    def answer(self, deadline: Deadline) -> None:
        """In each form of the question that the checker knows, until one has a verdict."""
        asked, traced = (self.eps, self.delta), self.function
        if is_at_tip := _is_at_tip(traced, self.x.astype(float), deadline):
            self.function = rewritten(traced, deadline)
        self._answer(deadline)
        is_stuck = self._epsilon == math.inf
        if is_stuck and exactly_feasible(self.constraints, self.x, deadline) is None:
            self.omitted = redundant_rows(self.constraints, deadline)
        if self.omitted:
            self.constraints = without(self.constraints, self.omitted)
            self.eps, self.delta = asked
            self._answer(deadline)
        if not self._epsilon:
            return
        other = traced if is_at_tip else rewritten(traced, deadline)
        if other.digest != self.function.digest:
            second = _Question(other, self.x, self.constraints, *asked)
            second._answer(deadline)
            if second._epsilon < self._epsilon:
                self.function, self.found = other, second.found
                self.eps, self.delta = second.eps, second.delta

    @property
    def _epsilon(self) -> float:
        """What was proved: 0 for a verdict, and infinite for nothing."""
        if self.found is not None and self.found.witness is not None:
            return 0.0
        return self.found.best.epsilon if self.found and self.found.best else math.inf

    def _answer(self, deadline: Deadline) -> None:
        function, start, eps, delta = self.function, self.x.astype(float), self.eps, self.delta
        near = math.nan
        if eps is None or delta is None:
            length = tolerances.length_scale(function, self.constraints, start, deadline)
            near = rounded(tolerances.NEAR * length)
        witness = self._search(eps, delta or near, min(delta or near, near), deadline).witness
        is_inside, nearer = not violation(self.constraints, self.x), near
        while delta is None and witness is not None and witness.verdict == Nearness.NEAR_STATIONARY:
            self.found, first = None, self.found  # it does not count if time runs out here
            point = witness.point.astype(float)
            nearer = rounded(
                tolerances.delta_at_solution(function, start, point, nearer, is_inside, deadline)
            )
            if witness.delta <= nearer:
                self.found, self.delta = first, nearer
                return
            witness = self._search(eps, nearer, near, deadline).witness

    def _search(
        self, eps: float | None, delta: float, probe: float, deadline: Deadline
    ) -> SearchOutcome:
        lenient = 0.0
        if eps is None:
            slope = tolerances.slope_scale(self.function, self.x.astype(float), probe, deadline)
            eps, lenient = (rounded(s * slope) for s in (tolerances.VERY_SMALL, tolerances.SMALL))
        self.eps, self.delta = eps, delta
        found = search_near(self.function, self.x, self.constraints, eps, delta, deadline)
        if found.best is not None and found.is_balanced and found.best.epsilon <= lenient:
            self.eps, found = lenient, replace(found, witness=found.best, best=None)
        self.found = found
        return found


def _is_at_tip(function: Function, x: Array, deadline: Deadline) -> bool:
    """Whether a root or a low power is near 0, where a search on the traced graph is futile."""
    powers = (node for node in function.nodes if node.name in ("sqrt", "power", "abs_power"))
    if not (nodes := [n for n in powers if n.varies and (n.data is None or 0 < n.data.item() < 2)]):
        return False
    step = tolerances.NEAR * (np.abs(x).max() or 1) * np.random.default_rng(0).normal(size=len(x))
    here, there = (function.values(y, deadline) for y in (x, x + step))
    return any(np.any(2 * here[node] < there[node]) for node in nodes)


def _require_defined(function: Function, x: Array) -> None:
    values = function.values(x)
    if not math.isfinite(float(values[function.output])):
        first = next(node for node in function.nodes if not np.isfinite(values[node]).all())
        entries = np.asarray(values[first])
        is_bad = ~np.isfinite(entries)
        place = f" at entry {np.argwhere(is_bad)[0].tolist()}" if first.shape else ""
        raise InputError(
            f"f is undefined or overflows at x: {first.name} gives {entries[is_bad][0]}{place}"
        )
