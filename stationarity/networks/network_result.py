"""What the robust test says about a network."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.display import Displayed
from stationarity.networks.check.deep_witness import DeepWitness
from stationarity.networks.check.witness_file import Witness
from stationarity.problems.notions import Notion


class CurvePoint(NamedTuple):
    """The best epsilon found within a delta, in floating point."""

    delta: float
    epsilon: float
    kinks: int
    method: str


@dataclass(frozen=True, repr=False)
class NetworkResult(Displayed):
    """Within `delta` of the network lies a point with dist(0, subdifferential) <= `epsilon`.

    That is proved only if `verified` is true. A large epsilon means "not certified", never "not
    stationary".

    Attributes
    ----------
    objective : str
        The objective, in words.
    gradient_norm : float
        At the given weights. NaN if the time limit came before the first gradient.
    epsilon, delta : float
        The two bounds.
    kinks : int
        How many kinks hold that point, as pairs of a sample and a neuron, a pool or a loss.
    notion : Notion
        The subdifferential that `epsilon` is about.
    verified : bool
        Whether ball arithmetic proved both bounds.
    seconds : float
        The time taken.
    curve : tuple of CurvePoint
        The best epsilon found within each delta, in floating point.
    neuron_residuals, neuron_kinks : tuple
        Each neuron's part of `epsilon` and of `kinks`; empty with a `DeepWitness`.
    witness : Witness, DeepWitness or None
        The proof, for `check_certificate`.
    notes : tuple of str
        What was assumed, what failed, and what to try.
    layer_residuals : dict
        The part of `epsilon` in each array of parameters, by name.
    loss_drop : float
        The most that the search saw the loss fall within the radius, in floating point.
    saddle : bool
        Whether a direction of negative curvature at the witness leads to a loss that is proved
        lower. False means only that none was found.
    saddle_point : dict or None
        The parameters with that lower loss, by name.
    saddle_drop : float
        A proved lower bound on how much lower it is.

    Examples
    --------
    >>> from sat2stat import Network, certify_network
    >>> objective = {"loss": "squared", "loss_reduction": "sum", "weight_decay": 0}
    >>> result = certify_network(Network([[1]], [[1]]), [[1]], [1], **objective)
    >>> result.verified, result.kinks, result.to_json()["gradient_norm"]
    (True, 0, 0.0)
    """

    objective: str
    gradient_norm: float
    epsilon: float
    delta: float
    kinks: int
    notion: Notion
    verified: bool
    seconds: float
    curve: tuple[CurvePoint, ...] = field(repr=False)
    neuron_residuals: tuple[float, ...] = field(repr=False)
    """The part of epsilon in each neuron's incoming and outgoing weights."""
    neuron_kinks: tuple[int, ...] = field(repr=False)
    witness: Witness | DeepWitness | None = field(repr=False)
    notes: tuple[str, ...] = ()
    layer_residuals: dict[str, float] = field(default_factory=dict)
    loss_drop: float = 0.0
    saddle: bool = False
    saddle_point: dict[str, Floats] | None = None
    saddle_drop: float = 0.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"layer_residuals": {}} | state)  # old pickles lack it

    def to_json(self) -> dict[str, Any]:
        """The result in plain values.

        Returns
        -------
        dict
            Every field but the witness and the saddle point, ready for `json.dumps`.

        Examples
        --------
        >>> from sat2stat import Network, certify_network
        >>> objective = {"loss": "squared", "loss_reduction": "sum", "weight_decay": 0}
        >>> certify_network(Network([[1]], [[1]]), [[1]], [1], **objective).to_json()["verified"]
        True
        """
        fields = {
            name: value
            for name, value in vars(self).items()
            if name not in ("witness", "saddle_point")
        }
        epsilon = self.epsilon if math.isfinite(self.epsilon) else "inf"
        norm = None if math.isnan(self.gradient_norm) else self.gradient_norm
        curve = [point._asdict() for point in self.curve]
        return fields | {"gradient_norm": norm, "epsilon": epsilon, "curve": curve}


def frontier(points: Iterable[CurvePoint]) -> tuple[CurvePoint, ...]:
    curve: list[CurvePoint] = []
    for point in sorted(points):
        if not curve or point.epsilon < curve[-1].epsilon:
            curve.append(point)
    return tuple(curve)


def sizes(arrays: Mapping[str, Floats]) -> dict[str, float]:
    return {name: float(np.linalg.norm(array)) for name, array in arrays.items()}
