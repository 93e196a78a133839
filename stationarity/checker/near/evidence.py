"""The witness of `certify`: a claim about a solver's answer, and the numbers that prove it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stationarity.checker.certificate import Certificate
from stationarity.expressions.constraints import UNCONSTRAINED, Constraints

Exact: TypeAlias = NDArray[Any]
"""A flat array of doubles, or of exact rationals as objects."""


class Nearness(StrEnum):
    NEAR_STATIONARY = "near-stationary"
    IMPROVABLE = "improvable"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False, repr=False)
class NearWitness:
    verdict: Nearness
    function: str
    """The digest of the function."""
    x: Exact
    point: Exact
    epsilon: float
    delta: float
    constraints: Constraints = UNCONSTRAINED
    radius: float = 0.0
    slopes: Mapping[int, NDArray[np.float64]] = field(default_factory=dict)
    multipliers: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    frozen: Certificate | None = None
