"""Networks from .npz, safetensors and ONNX files, and from named arrays."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError, import_extra, located
from stationarity.files import files
from stationarity.files.archive import is_archive, read_arrays, write_arrays
from stationarity.files.files import PathLike
from stationarity.networks.models.model_graph.stored import Stored
from stationarity.networks.models.network import Network, finite_array
from stationarity.networks.models.onnx_graph import network_from_onnx
from stationarity.networks.models.state_dict import from_state_dict, is_weight

VERSION = 1
_DATA = ("X", "y", "sample_weight")
_TENSOR_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4"}


def load_weights(path: PathLike, leak: float | None = None) -> Stored:
    with located(path):
        if is_archive(path):
            return from_arrays(read_arrays(path), leak)
        content = files.read_bytes(path)
        if content.startswith(b"PK"):
            return from_arrays(read_arrays(io.BytesIO(content)), leak)
        if content[8:9] == b"{":
            return from_arrays(_safetensors(content), leak)
        if content.startswith(b"\x08"):
            return network_from_onnx(content, path)
        if not content:
            raise InputError("the file is empty")
        if content.startswith(b"\x80") or os.fspath(path).endswith(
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
    if any("weight" in name or is_weight(name) for name in weights):
        return replace(from_state_dict(weights, leak), data=data)
    files.require_keys(weights, ["W", "U"], ["b", "c"])
    return Stored(Network(**weights, leak=leak), data)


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
