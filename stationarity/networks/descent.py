"""Go on training by L-BFGS on all the data, and prove how much lower the loss gets.

Quasi-Newton steps do well on kinked functions until they land on a kink, where the line search
fails. A restart from a slightly moved point, without the old curvature, then goes on.
"""

from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline, OutOfTime
from stationarity.functions.constraints import UNCONSTRAINED
from stationarity.functions.function import Function
from stationarity.near.check.evidence import NearWitness
from stationarity.near.proofs.proving import improvement_witness
from stationarity.near.surface import gradient

_RESTARTS = 10
_FIRST_STEP = 0.1  # of the length of the weights
_PERTURBATION = 1e-5  # of that length


def descend(function: Function, start: Floats, steps: int, deadline: Deadline) -> Floats:
    """The lowest point among so many gradients. The steps do not depend on any unit."""
    best, lowest, used = start, float(function(start)), 0
    length = _FIRST_STEP * float(np.linalg.norm(start)) or 1.0
    unit = length * float(np.linalg.norm(gradient(function, function.values(start)))) or 1.0
    first, random = lowest, np.random.default_rng(0)

    def scaled(z: Floats) -> tuple[float, Floats]:
        nonlocal best, lowest, used
        if (used := used + 1) > steps:
            raise OutOfTime
        values = function.values(point := z * length, deadline)
        if (value := float(values[function.output])) < lowest:
            best, lowest = point, value
        return (value - first) / unit, gradient(function, values) * (length / unit)

    with suppress(OutOfTime):
        for restart in range(_RESTARTS):
            noise = random.normal(size=len(start)) / np.sqrt(len(start))
            z, before = best / length + bool(restart) * _PERTURBATION / _FIRST_STEP * noise, lowest
            minimize(scaled, z, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 0})
            if restart and lowest == before:
                break
    return best


def proved(
    function: Function, x: Floats, point: Floats, eps: float, delta: float, deadline: Deadline
) -> NearWitness | None:
    """Weights in single precision stay so if they can, so that loading them rounds nothing."""
    is_single = np.array_equal(x, x.astype(np.float32))
    for end in [point.astype(np.float32).astype(float)] * is_single + [point]:
        if witness := improvement_witness(function, UNCONSTRAINED, x, end, (eps, delta), deadline):
            return witness
    return None
