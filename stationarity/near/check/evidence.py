"""The witness of `certify`: a claim about a solver's answer, and the numbers that prove it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.display import Displayed
from stationarity.exact.check.certificate import Certificate
from stationarity.functions.constraints import UNCONSTRAINED, Constraints

Exact: TypeAlias = NDArray[Any]
"""A flat array of doubles, or of exact rationals as objects."""


class Nearness(StrEnum):
    NEAR_STATIONARY = "near-stationary"
    IMPROVABLE = "improvable"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False, repr=False)
class NearWitness(Displayed):
    """The proof of a verdict of `certify`, which is checked from the function alone.

    The slope of f at a point is its fastest rate of descent there, within the constraints.
    "near-stationary" claims that some feasible point within `delta` of x has slope at most
    `epsilon`. "improvable" claims that `point` is feasible and at least `delta` from x, and that
    f(point) <= f(x) - epsilon * norm(point - x). Both can be true at once.

    Attributes
    ----------
    verdict : str
        "near-stationary" or "improvable".
    function : str
        The SHA-256 digest of the function's graph.
    x : numpy.ndarray
        The point that was judged, flat, in doubles or in exact rationals.
    point : numpy.ndarray
        The centre of the proof, or the better point. It is exactly feasible.
    epsilon, delta : float
        The numbers of the claim.
    constraints : Constraints
        The bounds and linear constraints, as rows lower <= A y <= upper. The claim includes them.
    radius : float
        The point of small slope lies within this distance of `point`.
    slopes : mapping from int to numpy.ndarray
        For a kink's position in the graph, the slopes of a linear function below the kink, in the
        shape of its argument. The checker mends slopes that are out of range.
    multipliers : numpy.ndarray
        One for each constraint row: positive for its upper side, negative for its lower side.
    frozen : Certificate or None
        An exact proof for a piecewise-linear model of f, which takes the place of `slopes` where
        convex kinks outweigh a concave one.
    shape : tuple of int or None
        The shape of x before it was flattened.

    Examples
    --------
    A solver has stopped just beside the minimiser 1 of abs(x - 1):

    >>> import sat2stat
    >>> witness = sat2stat.certify(lambda x: abs(x - 1).sum(), [1 + 1e-9]).witness
    >>> print(witness.verdict, float(witness.point[0]))
    near-stationary 1.0
    >>> witness.epsilon <= 1e-6 and witness.delta <= 1e-3
    True
    """

    verdict: Nearness
    function: str
    x: Exact
    point: Exact
    epsilon: float
    delta: float
    constraints: Constraints = UNCONSTRAINED
    radius: float = 0.0
    slopes: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)
    multipliers: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    frozen: Certificate | None = None
    shape: tuple[int, ...] | None = None

    @property
    def x_shape(self) -> tuple[int, ...]:
        """The shape of x, on which a Python function is traced again."""
        return (len(self.x),) if self.shape is None else self.shape
