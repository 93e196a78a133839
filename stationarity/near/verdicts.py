"""`certify`: read the question, run the search, and report only what the checker accepted."""

import math
import numbers
import time
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.rational import approximate, brief
from solvers.runtime.watchdog import within_memory
from stationarity.exact.decide import attempt
from stationarity.functions.constraints import UNCONSTRAINED
from stationarity.functions.function import Function
from stationarity.functions.storage import Array
from stationarity.near.answers import NearResult, active_kinks
from stationarity.near.check.evidence import Nearness
from stationarity.near.check.questions import question_from, require_traced_at
from stationarity.near.judge import Judgement, judge
from stationarity.near.proofs.feasible_points import violation


@within_memory
def certify(
    f: Any,
    x: Any = None,
    eps: float = 1e-6,
    delta: float = 1e-3,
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
    eps : float
        The slope that counts as small.
    delta : float
        The Euclidean distance that counts as near.
    bounds : Bounds or sequence of pairs, optional
        As in `scipy.optimize.minimize`. None in a pair is no bound, and one pair bounds all of x.
    constraints : LinearConstraint or a list of them, optional
        On x in row-major order. Those in a function file hold as well.
    timeout : float, optional
        After this many seconds the verdict is "unknown", with the best that was proved.
    args : tuple, optional
        Further arguments of a Python function, which is called as f(x, *args).

    Returns
    -------
    NearResult
        Its `verdict` is "near-stationary", "improvable" or "unknown".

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
    asked = question_from(f, x, bounds, constraints, args)
    if asked.x is None:
        raise InputError("x: is needed, as f comes without a point")
    function, region = asked.function, asked.constraints or UNCONSTRAINED
    shape, flat = asked.x.shape, asked.x.reshape(-1)
    value, excess = _value_at_x(function, flat.astype(float)), violation(region, flat)
    found: list[Judgement] = []  # the search keeps its own deadline, so that its best is not lost
    stopped = attempt(
        lambda: found.append(judge(function, flat, region, eps, delta, deadline)), NEVER, timeout
    )
    witness, best = (found[0].witness, found[0].best) if found else (None, None)
    claim = witness or best
    end = claim.point if claim else found[0].point if found else flat
    point = np.array(end, float).reshape(shape)
    if claim:
        require_traced_at(f, args, function, point)
    reason = "" if witness else found[0].reason if found else stopped or ""
    notes = [reason] if reason else []
    if excess:
        notes.append(f"x violates the constraints by {excess:.3g}; distances are measured from x")
    return NearResult(
        verdict=witness.verdict if witness else Nearness.UNKNOWN,
        verified=witness is not None,
        epsilon=float(claim.epsilon) if claim else math.inf,
        delta=float(claim.delta) if claim else math.inf,
        point=point,
        witness=replace(witness, shape=shape) if witness else None,
        best=replace(best, shape=shape) if best and not witness else None,
        value_at_x=value,
        value_at_point=float(function(point)),
        kinks=active_kinks(function, dict(found[0].active)) if found else (),
        violation=excess,
        reason=reason,
        notes=tuple(notes),
        seconds=time.perf_counter() - started,
    )


def positive(value: Any, name: str) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 < approximate(value) < math.inf:
        raise InputError(f"{name}: expected a positive, finite number, found {brief(value)}")
    return float(value)


def _value_at_x(function: Function, x: Array) -> float:
    values = function.values(x)
    if not math.isfinite(value := float(values[function.output])):
        first = next(node for node in function.nodes if not np.isfinite(values[node]).all())
        entries = np.asarray(values[first])
        is_bad = ~np.isfinite(entries)
        place = f" at entry {np.argwhere(is_bad)[0].tolist()}" if first.shape else ""
        raise InputError(
            f"f is undefined or overflows at x: {first.name} gives {entries[is_bad][0]}{place}"
        )
    return value
