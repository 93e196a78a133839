"""Go on training on all the data, to see how much lower the loss gets.

Adam with a falling rate steps over the kinks at which a line search fails. L-BFGS then converges
much faster, from the lowest point so far. No step depends on the unit of the loss or the weights.
"""

from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline, OutOfTime
from stationarity.functions.function import Function
from stationarity.near.smoothing import gradient

_RATE = 0.1  # Adam's largest, as a share of the typical weight
_WARM_UP = 10  # steps
_MOMENTUM, _MEMORY = 0.9, 0.99  # of the gradient, and of its square
_FLOOR = 1e-8  # of the largest entry of the gradient: what is less moves its weight less
_RESTARTS = 10
_FIRST_STEP = 0.1  # of L-BFGS, as a share of the length of the weights
_PERTURBATION = 1e-5  # of that length


class _Loss:
    """It keeps the lowest point, and raises `OutOfTime` when its gradients are used up."""

    def __init__(self, function: Function, start: Floats, steps: int, deadline: Deadline) -> None:
        self._function, self._left, self.deadline = function, steps, deadline
        self.best, self.lowest = start, float(function(start))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        if self._left <= 0:
            raise OutOfTime
        self._left -= 1
        values = self._function.values(point, self.deadline)
        if (value := float(values[self._function.output])) < self.lowest:
            self.best, self.lowest = point, value
        return value, gradient(self._function, values)


def descend(function: Function, start: Floats, steps: int, deadline: Deadline) -> Floats:
    """The lowest point among so many gradients. Each method gets half of them, and of the time."""
    loss = _Loss(function, start, steps, Deadline(max(deadline.remaining() / 2, 1e-9)))
    with suppress(OutOfTime):
        _adam(loss, steps // 2)
    loss.deadline = deadline
    with suppress(OutOfTime):
        _quasi_newton(loss)
    return loss.best


def _adam(loss: _Loss, steps: int) -> None:
    point = loss.best
    rate = _RATE * np.sqrt(np.mean(point**2))
    mean = square = np.zeros(len(point))
    for step in range(1, steps + 1):
        if not 0 < (largest := np.abs(slope := loss(point)[1]).max()) < np.inf:
            return
        mean = _MOMENTUM * mean + (1 - _MOMENTUM) * slope
        square = _MEMORY * square + (1 - _MEMORY) * slope**2
        size = np.sqrt(square / (1 - _MEMORY**step)) + _FLOOR * largest
        share = min(1, step / _WARM_UP) * (1 - step / steps)
        point = point - share * rate * mean / (1 - _MOMENTUM**step) / size


def _quasi_newton(loss: _Loss) -> None:
    """Where it sticks on a kink, it starts again from a slightly moved point."""
    length = _FIRST_STEP * float(np.linalg.norm(loss.best)) or 1.0
    first, slope = loss(loss.best)
    unit, random = length * float(np.linalg.norm(slope)) or 1.0, np.random.default_rng(0)

    def scaled(z: Floats) -> tuple[float, Floats]:
        value, slope = loss(z * length)
        return (value - first) / unit, slope * (length / unit)

    for restart in range(_RESTARTS):
        noise = random.normal(size=len(slope)) / np.sqrt(len(slope))
        z = loss.best / length + bool(restart) * _PERTURBATION / _FIRST_STEP * noise
        before = loss.lowest
        minimize(scaled, z, jac=True, method="L-BFGS-B", options={"ftol": 0, "gtol": 0})
        if restart and loss.lowest == before:
            return
