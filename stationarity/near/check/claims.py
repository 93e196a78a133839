"""Check a witness of `certify`: its numbers must reach the epsilon and delta that it claims."""

import math

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline
from stationarity.exact.check.outcome import Check, Invalid, require
from stationarity.functions.constraints import Constraints
from stationarity.functions.function import Function
from stationarity.near.check.box import enclose
from stationarity.near.check.evidence import Exact, Nearness, NearWitness
from stationarity.near.check.jumps import require_no_jump
from stationarity.near.check.primitives import enclosed, is_finite, is_size
from stationarity.near.check.slope import Centre, distance_bound, separation


def check_near(function: Function, witness: NearWitness, deadline: Deadline = NEVER) -> Check:
    """Whether the witness proves its claim for the function, under the witness's constraints."""
    try:
        require(witness.function == function.digest, "the witness is for another function")
        for claimed in witness.epsilon, witness.delta:
            require(is_size(claimed), "epsilon and delta must be finite doubles, not negative")
        if witness.verdict == Nearness.NEAR_STATIONARY:
            _require_near(function, witness, deadline)
        else:
            _require_improvable(function, witness, deadline)
        x, point = (enclosed(y, function.dimension, "a point") for y in (witness.x, witness.point))
        require_no_jump(function, x, point, deadline)
    except Invalid as error:
        return Check(False, str(error))
    return Check(True, describe_near(witness))


def describe_near(witness: NearWitness) -> str:
    count = len(witness.constraints)
    scope = (
        f"under {count} linear constraint{'s' * (count > 1)}" if count else "with no constraints"
    )
    point = "feasible point" if count else "point"
    epsilon, delta = float(witness.epsilon), float(witness.delta)
    if witness.verdict == Nearness.NEAR_STATIONARY:
        claim = f"some {point} within {delta!r} of x has slope at most {epsilon!r}"
    else:
        claim = (
            f"f is lower at a {point} at least {delta!r} from x, "
            f"by at least {epsilon!r} times its distance"
        )
    return f"{witness.verdict} {scope}: {claim}"


@np.errstate(all="ignore")
def improvement(
    function: Function, constraints: Constraints, x: Exact, point: Exact, deadline: Deadline = NEVER
) -> tuple[float, float]:
    """Lower bounds for (f(x) - f(point)) / |point - x| and |point - x|. x may be infeasible."""
    after = Centre(function, constraints, point, deadline).values[function.output]
    before = enclose(function, enclosed(x, function.dimension, "x"), "at x", deadline)
    distance = separation(x, point)
    rate = (before[function.output] - after) / distance
    return float(rate.lower()) if is_finite(rate) else -math.inf, float(distance.lower())


def _require_near(function: Function, witness: NearWitness, deadline: Deadline) -> None:
    centre = Centre(function, witness.constraints, witness.point, deadline)
    slope = centre.bound(witness.radius, witness.slopes, witness.multipliers, witness.frozen)
    require(slope.epsilon <= witness.epsilon, f"it proves only the slope {slope.epsilon:.3g}")
    distance = distance_bound(witness.x, witness.point, witness.radius)
    require(distance <= witness.delta, f"it proves only the distance {distance:.3g}")


def _require_improvable(function: Function, witness: NearWitness, deadline: Deadline) -> None:
    require(witness.verdict == Nearness.IMPROVABLE, "the witness claims nothing")
    require(witness.epsilon > 0, "with epsilon 0, f need not be lower at the point")
    rate, distance = improvement(function, witness.constraints, witness.x, witness.point, deadline)
    require(rate >= witness.epsilon, f"f is proved to fall only at the rate {rate:.3g}")
    require(distance >= witness.delta, f"the point is only {distance:.3g} from x")
