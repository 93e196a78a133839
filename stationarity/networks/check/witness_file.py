"""A witness: a nearby point, and what is needed to bound its distance to stationarity."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files import files
from stationarity.files.archive import Envelope, read_arrays, write_arrays
from stationarity.files.files import PathLike
from stationarity.networks.models.losses import Loss, loss_from
from stationarity.networks.models.network import Network, Objective, finite_array
from stationarity.problems.notions import Notion

ENVELOPE = Envelope("sat2stat-witness", 2, "witness")
SETTINGS = ["loss", "loss_reduction", "weight_decay", "decay_biases"]
SETTINGS += ["loss_outputs", "loss_decimals"]


@dataclass(frozen=True, eq=False)
class Witness:
    """Claims a point within `delta` of a network where dist(0, subdifferential) <= `epsilon`.

    `certify_network` finds one, and `check_certificate` verifies it.

    Attributes
    ----------
    near : Network
        Nearby weights. The point is `near` with each neuron projected exactly onto its kinks.
    kinks : numpy.ndarray
        One row (neuron, sample) for each pre-activation that is zero at the point.
    slopes : numpy.ndarray
        The relu's slope at each kink, from 0 to 1.
    objective : Objective
        The data, loss and weight decay that the claim is about.
    notion : str
        The subdifferential: "frechet", "limiting" or "clarke".
    epsilon, delta : float
        Upper bounds on the norm of a subgradient at the point, and on the point's distance from
        the network.

    Examples
    --------
    The network relu(x) fits both samples, so it is stationary:

    >>> import sat2stat
    >>> network, X, y = sat2stat.Network(W=[[1.0]], U=[[1.0]]), [[1.0], [2.0]], [1.0, 2.0]
    >>> objective = dict(loss="squared", loss_reduction="sum", weight_decay=0)
    >>> witness = sat2stat.certify_network(network, X, y, **objective).witness
    >>> witness.epsilon, witness.delta
    (0.0, 0.0)
    >>> sat2stat.check_certificate(network, witness, X, y).valid
    True
    """

    near: Network
    kinks: Indices
    slopes: Floats
    objective: Objective
    notion: Notion
    epsilon: float
    delta: float


def settings_of(objective: Objective) -> dict[str, Any]:
    """A header's `SETTINGS`."""
    return {
        "loss": objective.loss.name,
        "loss_reduction": objective.reduction,
        "weight_decay": objective.weight_decay,
        "decay_biases": bool(objective.decay_biases),
        "loss_outputs": "mean" if objective.loss.is_averaged else "sum",
        "loss_decimals": "rounded" if objective.loss.has_rounded_constants else "exact",
    }


def data_of(objective: Objective) -> dict[str, Floats]:
    weights = {} if objective.sample_weight is None else {"sample_weight": objective.sample_weight}
    return {"X": objective.X, "y": objective.y, **weights}


def objective_from(header: dict[str, Any], arrays: dict[str, Any]) -> Objective:
    weights = arrays.get("sample_weight")
    return Objective(
        finite_array(arrays["X"], "X", 2),
        finite_array(arrays["y"], "y", 2),
        _loss(header),
        header["loss_reduction"],
        _number(header, "weight_decay"),
        bool(_choice(header, "decay_biases", True, False)),
        None if weights is None else finite_array(weights, "sample_weight", 1),
        _number(header, "l1_penalty") if "l1_penalty" in header else 0.0,
    )


def save_witness(witness: Witness, path: PathLike) -> None:
    claim = {"notion": witness.notion, "epsilon": witness.epsilon, "delta": witness.delta}
    header = {**claim, **settings_of(witness.objective)}
    arrays = {**data_of(witness.objective), "kinks": witness.kinks, "slopes": witness.slopes}
    arrays |= {**witness.near.arrays(), "leak": np.array(witness.near.leak)}
    write_arrays(path, ENVELOPE.wrap(header, arrays))


def load_witness(path: PathLike) -> Witness:
    with located(path):
        version, header, arrays = ENVELOPE.unwrap(read_arrays(path))
        if version == 1:
            outputs = "mean" if header.get("loss") == "mse" else "sum"
            header = {"loss_outputs": outputs, "loss_decimals": "rounded"} | header
        claim = ["notion", "epsilon", "delta"]
        files.require_keys(header, [*claim, *SETTINGS])
        required = ["W", "U", "leak", "X", "y", "kinks", "slopes"]
        files.require_keys(arrays, required, ["b", "c", "sample_weight"])
        epsilon, delta = _number(header, "epsilon"), _number(header, "delta")
        objective = objective_from(header, arrays)
        leak = float(finite_array(arrays["leak"], "leak", 0))
        near = Network(arrays["W"], arrays["U"], arrays.get("b"), arrays.get("c"), leak)
        kinks, slopes = arrays["kinks"], finite_array(arrays["slopes"], "slopes", 1)
        if kinks.dtype.kind not in "iu" or kinks.shape != (len(slopes), 2):
            raise InputError("kinks: expected one pair of integers for each slope")
        notion = Notion.named(header["notion"])
        return Witness(near, kinks.astype(np.intp), slopes, objective, notion, epsilon, delta)


def _number(header: dict[str, Any], key: str) -> float:
    if type(header[key]) not in (int, float):
        raise InputError(f"{key}: expected a number, found {brief(header[key])}")
    return float(finite_array(header[key], key, 0))


def _choice(header: dict[str, Any], key: str, *allowed: object) -> object:
    if header[key] not in allowed:
        choices = " or ".join(map(json.dumps, allowed))
        raise InputError(f"{key}: expected {choices}, found {brief(header[key])}")
    return header[key]


def _loss(header: dict[str, Any]) -> Loss:
    is_exact = _choice(header, "loss_decimals", "exact", "rounded") == "exact"
    is_averaged = _choice(header, "loss_outputs", "sum", "mean") == "mean"
    return loss_from(header["loss"], exact=is_exact).combined(averaged=is_averaged)
