"""The witness of `certify` as an .npz file. Reading proves nothing; `check_near` does."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import approximate, brief
from stationarity.exact.check.certificate_file import certificate_from_document, save_certificate
from stationarity.files import archive, files
from stationarity.files.archive import (
    Arrays,
    Envelope,
    read_doubles,
    read_indices,
    small,
    write_arrays,
)
from stationarity.files.files import PathLike
from stationarity.functions.constraints import CONSTRAINT_KEYS, constraint_arrays, read_constraints
from stationarity.near.check.evidence import Nearness, NearWitness

ENVELOPE = Envelope("sat2stat-near-witness", 1, "witness")

_SIZES = ("epsilon", "delta", "radius")
_CLAIMS = (Nearness.NEAR_STATIONARY, Nearness.IMPROVABLE)
_ARRAYS = ("x", "point", "multipliers", "kinks", "ranks", "sides", "slopes")


def save_near_witness(witness: NearWitness, path: PathLike) -> None:
    write_arrays(path, near_witness_arrays(witness))


def near_witness_arrays(witness: NearWitness) -> Arrays:
    claim = {key: float(getattr(witness, key)) for key in _SIZES}
    subject = {"function": witness.function, "shape": witness.x_shape}
    slopes = [np.asarray(slope, float) for slope in witness.slopes.values()]
    arrays = {
        "x": archive.exact_array(witness.x),
        "point": archive.exact_array(witness.point),
        **constraint_arrays(witness.constraints),
        "multipliers": np.asarray(witness.multipliers, float),
        "kinks": small(list(witness.slopes)),
        "ranks": small([slope.ndim for slope in slopes]),
        "sides": small([side for slope in slopes for side in slope.shape]),
        "slopes": np.concatenate([np.zeros(0), *(slope.reshape(-1) for slope in slopes)]),
    }
    if witness.frozen is not None:
        with tempfile.TemporaryDirectory() as scratch:
            save_certificate(witness.frozen, inner := Path(scratch, "frozen.json"))
            arrays["frozen"] = np.frombuffer(inner.read_bytes(), np.uint8)
    return ENVELOPE.wrap({"verdict": witness.verdict, **claim, **subject}, arrays)


def near_witness_from(arrays: Arrays) -> NearWitness:
    _, header, arrays = ENVELOPE.unwrap(arrays)
    files.require_keys(header, ["verdict", "function", "shape", *_SIZES])
    files.require_keys(arrays, [*_ARRAYS, *CONSTRAINT_KEYS], ["frozen"])
    if header["verdict"] not in _CLAIMS:
        found = brief(header["verdict"])
        raise InputError(f"verdict: expected {' or '.join(_CLAIMS)}, found {found}")
    if not isinstance(header["function"], str):
        raise InputError(f"function: expected a digest, found {brief(header['function'])}")
    size, frozen = math.prod(shape := archive.read_shape(header["shape"])), None
    if "frozen" in arrays:
        text = archive.read_text(arrays, "frozen")
        with located("frozen"):
            limits.require_within(len(text), limits.CERTIFICATE_BYTES, "bytes")
            frozen = certificate_from_document(files.parse_json(text))
    return NearWitness(
        verdict=Nearness(header["verdict"]),
        function=header["function"],
        x=archive.read_exact(arrays, "x", size),
        point=archive.read_exact(arrays, "point", size),
        epsilon=_size(header, "epsilon"),
        delta=_size(header, "delta"),
        constraints=read_constraints(arrays, size),
        radius=_size(header, "radius"),
        slopes=_slopes(arrays),
        multipliers=read_doubles(arrays, "multipliers"),
        frozen=frozen,
        shape=shape,
    )


def _size(header: dict[str, Any], key: str) -> float:
    value = header[key]
    if type(value) not in (int, float) or not 0 <= value == approximate(value) < math.inf:
        raise InputError(f"{key}: expected a finite double, not negative; found {brief(value)}")
    return float(value)


def _slopes(arrays: Arrays) -> dict[int, Any]:
    limits.require_within(arrays["kinks"].size, limits.VARIABLES, "kinks")
    kinks = read_indices(arrays, "kinks", limits.NONZEROS).tolist()
    ranks = read_indices(arrays, "ranks", archive.MOST_AXES + 1, len(kinks)).tolist()
    sides = iter(read_indices(arrays, "sides", limits.DENSE_CELLS + 1, sum(ranks)).tolist())
    shapes = [[next(sides) for _ in range(rank)] for rank in ranks]
    for shape in shapes:
        limits.require_within(math.prod(filter(None, shape)), limits.DENSE_CELLS, "slopes")
    if len(set(kinks)) < len(kinks):
        raise InputError("kinks: one is given twice")
    sizes = [*map(math.prod, shapes)]
    parts = np.split(read_doubles(arrays, "slopes", sum(sizes)), np.cumsum(sizes, dtype=np.intp))
    return {k: part.reshape(shape) for k, part, shape in zip(kinks, parts, shapes, strict=False)}
