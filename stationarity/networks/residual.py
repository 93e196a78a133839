"""The exact stationarity test in floating point, at a point that lies on its kinks.

The chain rule lets each kink take any slope between its two sides. Neurons choose independently, so
the shortest such vector is one least-squares problem over a box for each neuron. It is a Clarke
subgradient if the rows of the neuron's convex kinks and those of its concave kinks span subspaces
that meet only in zero (the span qualification), and a Fréchet one if no kink is concave.
"""

from dataclasses import dataclass

import numpy as np

from solvers.backends.box_qp import box_least_squares
from solvers.kernel.array_types import Floats
from stationarity.networks.landscape import Kinks, Landscape, Pass


@dataclass(frozen=True)
class Candidate:
    """A point, and the shortest vector that the chain rule gives there. Nothing is proved yet."""

    point: Floats
    kinks: Kinks
    slopes: list[Floats]
    residual: Floats
    epsilon: float
    delta: float
    is_convex: bool
    """Whether no kink has a negative coefficient, so that the vector is a Fréchet subgradient."""
    method: str


def measure(landscape: Landscape, state: Pass, method: str) -> Candidate:
    """Algorithms 1 and 2 of Tian and So. Where the span qualification fails, epsilon is inf."""
    kinks = landscape.touched(state)
    if any(len(new) != len(old) for new, old in zip(kinks, state.kinks, strict=True)):
        state = landscape.evaluate(state.point, kinks)
    residual = state.gradient.copy()
    inner = landscape.split(residual)[0]
    slopes, is_convex, qualified = [], True, True
    for neuron, own in enumerate(kinks):
        coefficients = landscape.bend * state.pulls[own, neuron]
        rows = landscape.rows[own]
        if (coefficients < 0).any():
            is_convex = False
            qualified = qualified and _spans_are_apart(
                rows[coefficients > 0], rows[coefficients < 0]
            )
        columns = rows.T * coefficients
        slopes.append(
            box_least_squares(columns, inner[neuron]) if qualified else np.zeros(len(own))
        )
        inner[neuron] += columns @ slopes[-1]
    epsilon = float(np.linalg.norm(residual))
    delta = float(np.linalg.norm(state.point - landscape.start))
    epsilon = epsilon if qualified and np.isfinite(epsilon) else np.inf
    return Candidate(state.point, kinks, slopes, residual, epsilon, delta, is_convex, method)


def _spans_are_apart(convex: Floats, concave: Floats) -> bool:
    if not len(convex):
        return True
    ranks = [
        np.linalg.matrix_rank(rows) for rows in (convex, concave, np.vstack([convex, concave]))
    ]
    return bool(ranks[0] + ranks[1] == ranks[2])
