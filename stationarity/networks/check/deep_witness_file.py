"""A `DeepWitness` as an .npz file: its objective, and the arrays of its proof under a prefix.

Reading proves nothing; `check_deep_witness` does.
"""

from dataclasses import replace

from solvers.kernel.errors import InputError, located
from stationarity.files import files
from stationarity.files.archive import Arrays, Envelope, write_arrays
from stationarity.files.files import PathLike
from stationarity.near.check import witness as near_witness
from stationarity.networks.check import witness_file
from stationarity.networks.check.deep_witness import DeepWitness
from stationarity.networks.models.network import finite_array

ENVELOPE = Envelope("sat2stat-deep-witness", 2, "witness")

_PROOF = "proof_"


def save_deep_witness(witness: DeepWitness, path: PathLike) -> None:
    objective = witness.objective
    header = witness_file.settings_of(objective)
    header["l1_penalty"] = float(objective.l1_penalty)
    header["decays"] = objective.decays
    proof = {_PROOF + k: a for k, a in near_witness.near_witness_arrays(witness.proof).items()}
    write_arrays(path, ENVELOPE.wrap(header, witness_file.data_of(objective) | proof))


def deep_witness_from(arrays: Arrays) -> DeepWitness:
    _, header, arrays = ENVELOPE.unwrap(arrays)
    files.require_keys(header, ["l1_penalty", *witness_file.SETTINGS], ["decays"])
    own = {key: array for key, array in arrays.items() if not key.startswith(_PROOF)}
    files.require_keys(own, ["X", "y"], ["sample_weight"])
    inner = {key.removeprefix(_PROOF): arrays[key] for key in arrays if key not in own}
    with located("its proof"):
        proof = near_witness.near_witness_from(inner)
    objective = witness_file.objective_from(header, own)
    if (decays := header.get("decays")) is not None:
        if not isinstance(decays, dict):
            raise InputError("decays: expected a number for each array's name")
        decays = {name: float(finite_array(decays[name], "decays", 0)) for name in decays}
    return DeepWitness(replace(objective, decays=decays), proof)
