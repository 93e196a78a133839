"""Build witnesses of `certify` by hand, without its search."""

import numpy as np

from solvers.kernel.deadline import NEVER
from stationarity.functions.function import UNCONSTRAINED, Constraints
from stationarity.functions.tracing import trace
from stationarity.near.check.claims import Centre
from stationarity.near.check.witness import Nearness, NearWitness
from stationarity.near.proving import linearised_proof

NONE = np.zeros(0)
RADIUS = 1e-9


def rows(matrix, lower, upper):
    matrix = np.array(matrix, float)
    places = np.nonzero(matrix)
    return Constraints(*places, matrix[places], np.array(lower, float), np.array(upper, float))


def centred(f, point, constraints=UNCONSTRAINED):
    point = point if isinstance(point, np.ndarray) else np.array(point, float)
    return Centre(trace(f, np.zeros(len(point))), constraints, point)


def slopes_of(function, *slopes):
    """The slopes are for the kinks in their order, and are broadcast."""
    return {
        position: np.broadcast_to(np.array(given, float), node.arguments[0].shape)
        for (node, position), given in zip(function.kinks.items(), slopes, strict=False)
    }


def bound(f, point, *slopes, radius=RADIUS):
    centre = centred(f, point)
    return centre.bound(radius, slopes_of(centre.function, *slopes), NONE)


def claim(f, at, *given, **changes):
    """A function, and the claim that it is near-stationary at a point."""
    function, point = trace(f, np.zeros(len(at))), np.array(at, float)
    fields = {
        "verdict": Nearness.NEAR_STATIONARY,
        "function": function.digest,
        "x": point,
        "point": point,
        "epsilon": 1e-6,
        "delta": 1e-3,
        "radius": RADIUS,
        "slopes": slopes_of(function, *given),
    }
    return function, NearWitness(**fields | changes)


def frozen(f, point, constraints=UNCONSTRAINED):
    """What the exact engine finds, and the slope that the checker then proves."""
    centre = centred(f, point, constraints)
    found = linearised_proof(centre, RADIUS, 1e-6, NEVER)
    if found.certificate is None:
        return found, np.inf
    return found, centre.bound(RADIUS, {}, found.multipliers, found.certificate).epsilon
