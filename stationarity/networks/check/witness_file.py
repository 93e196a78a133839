"""The two kinds of witness as .npz files. Reading proves nothing; their checkers do.

Both store their objective. A `DeepWitness` holds the arrays of its proof under a prefix.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files import files
from stationarity.files.archive import Arrays, Envelope, read_arrays, write_arrays
from stationarity.files.files import PathLike
from stationarity.near.check import witness as near_witness
from stationarity.networks.check.witness import DeepWitness, Witness
from stationarity.networks.models.losses import Loss, loss_from
from stationarity.networks.models.network import Network, Objective, finite_array
from stationarity.problems.notions import subdifferential_named

ENVELOPE = Envelope("sat2stat-witness", 2, "witness")
DEEP_ENVELOPE = Envelope("sat2stat-deep-witness", 2, "witness")
_PROOF = "proof_"
_SETTINGS = ["loss", "loss_reduction", "weight_decay", "decay_biases"]
_SETTINGS += ["loss_outputs", "loss_decimals"]


def _settings_of(objective: Objective) -> dict[str, Any]:
    """A header's `_SETTINGS`."""
    return {
        "loss": objective.loss.name,
        "loss_reduction": objective.reduction,
        "weight_decay": objective.weight_decay,
        "decay_biases": bool(objective.decay_biases),
        "loss_outputs": "mean" if objective.loss.is_averaged else "sum",
        "loss_decimals": "rounded" if objective.loss.has_rounded_constants else "exact",
    }


def _data_of(objective: Objective) -> dict[str, Floats]:
    weights = {} if objective.sample_weight is None else {"sample_weight": objective.sample_weight}
    return {"X": objective.X, "y": objective.y, **weights}


def _objective_from(header: dict[str, Any], arrays: dict[str, Any]) -> Objective:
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
    header = {**claim, **_settings_of(witness.objective)}
    arrays = {**_data_of(witness.objective), "kinks": witness.kinks, "slopes": witness.slopes}
    arrays |= {**witness.near.arrays(), "leak": np.array(witness.near.leak)}
    write_arrays(path, ENVELOPE.wrap(header, arrays))


def load_witness(path: PathLike) -> Witness:
    with located(path):
        version, header, arrays = ENVELOPE.unwrap(read_arrays(path))
        if version == 1:
            outputs = "mean" if header.get("loss") == "mse" else "sum"
            header = {"loss_outputs": outputs, "loss_decimals": "rounded"} | header
        claim = ["notion", "epsilon", "delta"]
        files.require_keys(header, [*claim, *_SETTINGS])
        required = ["W", "U", "leak", "X", "y", "kinks", "slopes"]
        files.require_keys(arrays, required, ["b", "c", "sample_weight"])
        epsilon, delta = _number(header, "epsilon"), _number(header, "delta")
        objective = _objective_from(header, arrays)
        leak = float(finite_array(arrays["leak"], "leak", 0))
        near = Network(arrays["W"], arrays["U"], arrays.get("b"), arrays.get("c"), leak)
        kinks, slopes = arrays["kinks"], finite_array(arrays["slopes"], "slopes", 1)
        if kinks.dtype.kind not in "iu" or kinks.shape != (len(slopes), 2):
            raise InputError("kinks: expected one pair of integers for each slope")
        notion = subdifferential_named(header["notion"])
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


def save_deep_witness(witness: DeepWitness, path: PathLike) -> None:
    objective = witness.objective
    header = _settings_of(objective)
    header["l1_penalty"] = float(objective.l1_penalty)
    header["decays"] = objective.decays
    proof = {_PROOF + k: a for k, a in near_witness.near_witness_arrays(witness.proof).items()}
    write_arrays(path, DEEP_ENVELOPE.wrap(header, _data_of(objective) | proof))


def deep_witness_from(arrays: Arrays) -> DeepWitness:
    _, header, arrays = DEEP_ENVELOPE.unwrap(arrays)
    files.require_keys(header, ["l1_penalty", *_SETTINGS], ["decays"])
    own = {key: array for key, array in arrays.items() if not key.startswith(_PROOF)}
    files.require_keys(own, ["X", "y"], ["sample_weight"])
    inner = {key.removeprefix(_PROOF): arrays[key] for key in arrays if key not in own}
    with located("its proof"):
        proof = near_witness.near_witness_from(inner)
    objective = _objective_from(header, own)
    if (decays := header.get("decays")) is not None:
        if not isinstance(decays, dict):
            raise InputError("decays: expected a number for each array's name")
        decays = {name: float(finite_array(decays[name], "decays", 0)) for name in decays}
    return DeepWitness(replace(objective, decays=decays), proof)
