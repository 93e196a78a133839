"""Networks from .npz, safetensors and ONNX files, and from named arrays."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sat2stat.loaders.onnx_graph import network_from_onnx
from solvers.errors import InputError, import_extra, located
from stationarity import files
from stationarity.files import PathLike
from stationarity.networks.archive import read_arrays, write_arrays
from stationarity.networks.model import Network, finite_array

VERSION = 1
_DATA = ("X", "y", "sample_weight")
_TENSOR_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4"}


@dataclass(frozen=True)
class Stored:
    """A network, and any of X, y and sample_weight that its file holds too."""

    network: Network
    data: dict[str, Any] = field(default_factory=dict)


def load_weights(path: PathLike, leak: float | None = None) -> Stored:
    with located(path):
        start = files.leading_bytes(path)
        if start.startswith(b"PK"):
            return from_arrays(read_arrays(path), leak)
        if start[8:9] == b"{":
            return from_arrays(_safetensors(files.read_bytes(path)), leak)
        if start.startswith(b"\x08"):
            return Stored(network_from_onnx(path))
        if not start and not files.read_bytes(path):
            raise InputError("the file is empty")
        if start.startswith(b"\x80") or os.fspath(path).endswith(
            (".pkl", ".joblib", ".pt", ".pth")
        ):
            raise InputError(
                "a pickle can run code, so it is never loaded; load it yourself and call "
                "sat2stat.certify_network, or save the weights as .npz, safetensors or ONNX"
            )
        raise InputError("expected weights in an .npz, safetensors or ONNX file")


def save_network(network: Network, path: PathLike, **data: Any) -> None:
    extras = {"leak": np.array(network.leak)} if network.leak else {}
    write_arrays(path, {"version": np.array(VERSION), **network.arrays(), **extras, **data})


def from_arrays(arrays: Mapping[str, Any], leak: float | None = None) -> Stored:
    """Arrays named W, U, b and c, or a state dictionary. `leak` serves if they hold none."""
    data = {name: arrays[name] for name in _DATA if name in arrays}
    if "version" in arrays:
        files.require_version(np.asarray(arrays["version"]).tolist(), VERSION, "network format")
    leak = float(finite_array(arrays.get("leak", leak or 0), "leak", 0))
    weights = {k: v for k, v in arrays.items() if k not in (*_DATA, "version", "leak", "comment")}
    layers = sorted((name for name in weights if name.endswith("weight")), key=_natural_order)
    if not layers:
        files.require_keys(weights, ["W", "U"], ["b", "c"])
        return Stored(Network(**weights, leak=leak), data)
    if len(layers) != 2:
        raise InputError(
            f"has {len(layers)} layers ({', '.join(layers[:6])}); "
            "only two linear layers with one ReLU between them can be certified"
        )
    biases = [name.removesuffix("weight") + "bias" for name in layers]
    files.require_keys(weights, layers, biases)
    first, second = (finite_array(weights[name], name, 2) for name in layers)
    if second.shape[1] != len(first) and first.shape[1] == len(second):
        first, second, biases = second, first, biases[::-1]
    return Stored(
        Network(first, second, weights.get(biases[0]), weights.get(biases[1]), leak), data
    )


def _natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _safetensors(content: bytes) -> dict[str, Any]:
    library = import_extra("safetensors", "ml")
    try:
        tensors = library.deserialize(content)
    except library.SafetensorError as error:
        raise InputError(f"damaged safetensors file ({error})") from None
    arrays = {}
    for name, tensor in tensors:
        if tensor["dtype"] == "BF16":  # the upper half of a float32, which NumPy lacks
            values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
        elif tensor["dtype"] in _TENSOR_TYPES:
            values = np.frombuffer(tensor["data"], _TENSOR_TYPES[tensor["dtype"]])
        else:
            raise InputError(f"{name}: has the unsupported type {tensor['dtype']}")
        arrays[name] = values.reshape(tensor["shape"])
    return arrays
