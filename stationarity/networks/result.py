"""The answer about a network."""

import importlib
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from solvers.display import Displayed
from solvers.kernel.array_types import Floats
from stationarity.near.check.witness import Nearness
from stationarity.networks.check.witness import DeepWitness, Witness
from stationarity.problems.notions import Notion


class CurvePoint(NamedTuple):
    """The best epsilon found within a delta, in floating point."""

    delta: float
    epsilon: float
    kinks: int
    method: str


@dataclass(frozen=True, repr=False, kw_only=True)
class NetworkResult(Displayed):
    """The verdict on a network. A result is true only if that is "near-stationary".

    Attributes
    ----------
    verdict : str
        "near-stationary": within `delta` of the weights lies a point with a subgradient of norm at
        most `epsilon`. "improvable": the loss is lower at `point`, by at least `loss_drop`.
        "unknown": neither was proved.
    verified : bool
        Whether the verdict is "near-stationary".
    asked_eps, asked_delta : float
        The tolerances that the verdict is for: those given, or the defaults for this network.
    point : dict or None
        For "improvable", the better weights, under the model's names. See `state_dict`.
    value_at_x, value_at_point : float
        The objective at the given weights, and at `point`. Without a point, the second is NaN.
    loss_drop : float
        For "improvable", a proved lower bound on the difference of the two. Otherwise 0.
    objective : str
        The objective, in words.
    gradient_norm : float
        At the given weights. NaN if the time limit came before the first gradient.
    epsilon, delta : float
        The least subgradient norm found within `asked_delta`, and its distance. They are proved
        only if `verified`.
    kinks : int
        How many kinks hold that point, as pairs of a sample and a neuron, a pool or a loss.
    notion : Notion
        The subdifferential that `epsilon` is about.
    seconds : float
        The time taken.
    curve : tuple of CurvePoint
        The best `epsilon` found within each `delta`, in floating point, with that point's `kinks`
        and the `method` that found it.
    neuron_residuals, neuron_kinks : tuple
        Each neuron's part of `epsilon` and of `kinks`; empty unless there is one hidden layer and a
        smooth objective.
    witness : Witness, DeepWitness or None
        The proof of the verdict, for `check_certificate`.
    notes : tuple of str
        What was assumed, what failed, and what to try.
    layer_residuals : dict
        The part of `epsilon` in each array of parameters, by name.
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
    >>> result.verdict == "near-stationary", result.kinks, result.to_json()["gradient_norm"]
    (True, 0, 0.0)
    """

    objective: str
    gradient_norm: float
    epsilon: float = math.inf
    delta: float = 0.0
    kinks: int = 0
    notion: Notion
    asked_eps: float
    asked_delta: float
    curve: tuple[CurvePoint, ...] = ()
    neuron_residuals: tuple[float, ...] = ()
    neuron_kinks: tuple[int, ...] = ()
    witness: Witness | DeepWitness | None = None
    notes: tuple[str, ...] = ()
    layer_residuals: dict[str, float] = field(default_factory=dict)
    verdict: Nearness = Nearness.UNKNOWN
    point: dict[str, Floats] | None = None
    value_at_x: float = math.nan
    value_at_point: float = math.nan
    loss_drop: float = 0.0
    saddle: bool = False
    saddle_point: dict[str, Floats] | None = None
    saddle_drop: float = 0.0
    seconds: float = 0.0

    @property
    def verified(self) -> bool:
        """Whether the verdict is "near-stationary"."""
        return self.verdict == Nearness.NEAR_STATIONARY

    def __bool__(self) -> bool:
        return self.verified

    def state_dict(self) -> dict[str, Any]:
        """The weights with a lower loss, as tensors for torch's `load_state_dict`.

        Returns
        -------
        dict
            `point` for "improvable", and `saddle_point` at a saddle.

        Raises
        ------
        ValueError
            If the result has neither.
        """
        if (arrays := self.point or self.saddle_point) is None:
            raise ValueError(f"the verdict is {self.verdict}, so there are no better weights")
        torch = importlib.import_module("torch")
        return {name: torch.tensor(array) for name, array in arrays.items()}

    def to_json(self) -> dict[str, Any]:
        """The result in plain values.

        Returns
        -------
        dict
            Every field but the witness and the weights, ready for `json.dumps`. NaN becomes None,
            and an infinite `epsilon` becomes "inf".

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
            if name not in ("witness", "point", "saddle_point")
        }
        epsilon = self.epsilon if math.isfinite(self.epsilon) else "inf"
        sizes = ("gradient_norm", "value_at_x", "value_at_point")
        fields |= {name: None for name in sizes if not math.isfinite(fields[name])}
        verdict = {"verdict": str(self.verdict), "verified": self.verified}
        curve = [point._asdict() for point in self.curve]
        return fields | verdict | {"epsilon": epsilon, "curve": curve}
