"""Networks from arrays under torch's names, which do not record the order of the layers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from solvers.kernel import limits
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.files import files
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.layer_order import in_order
from stationarity.networks.models.model_graph.stored import Stored
from stationarity.networks.models.network import Network, finite_array

_NUMBERED = re.compile(r"[Ww]_?\d+")
_MOST_LAYERS = 500  # every two names are compared


def is_weight(name: str) -> bool:
    return name.endswith("weight") or bool(_NUMBERED.fullmatch(name))


def from_state_dict(arrays: Mapping[str, Any], leak: float) -> Stored:
    weights, notes = dict(arrays), []
    for name in [key.removesuffix("_orig") for key in arrays if key.endswith("_orig")]:
        if f"{name}_mask" in weights:
            dense, mask = (
                finite_array(weights.pop(name + s), name + s) for s in ("_orig", "_mask")
            )
            if dense.shape != mask.shape:
                raise InputError(f"{name}_mask: expected the shape {dense.shape}")
            weights[name] = dense * mask
            notes.append(
                f"{name} is pruned; its pruned entries are variables here, unlike in training"
            )
    layers = sorted(filter(is_weight, weights))
    if not layers:
        raise InputError(f"has no layers ({', '.join(list(weights)[:6])}); expected 0.weight, ...")
    limits.require_within(len(layers), _MOST_LAYERS, "layers")
    matrices = {name: _matrix(name, weights[name]) for name in layers}
    biases = {name: _bias_of(name) for name in layers}
    files.require_keys(weights, layers, list(biases.values()))
    if all(map(_NUMBERED.fullmatch, layers)):
        order = sorted(layers, key=lambda name: int(name.lstrip("Ww_")))
    else:
        order = in_order({name: matrix.shape for name, matrix in matrices.items()})
    offsets = {biases[name]: weights.get(biases[name]) for name in order}
    if len(offsets) < len(order):
        raise InputError(f"two of {', '.join(order[:6])} name the same layer")
    if len(order) == 2:
        (W, U), (b, c) = (matrices[name] for name in order), offsets.values()
        return Stored(Network(W, U, b, c, leak), notes=tuple(notes))
    chain = DeepNetwork.dense({name: matrices[name] for name in order}, offsets, leak)
    return Stored(chain, notes=(*notes, *_gaps(order)))


def _bias_of(name: str) -> str:
    return "b" + name[1:] if _NUMBERED.fullmatch(name) else name.removesuffix("weight") + "bias"


def _matrix(name: str, value: Any) -> Floats:
    array = finite_array(value, name)
    if array.ndim == 2:
        return array
    what = (
        "a convolution's kernel, and the arrays do not say its strides, padding or pooling"
        if array.ndim > 2
        else "no matrix, and the arrays do not say what layer it belongs to"
    )
    raise InputError(
        f"{name} of shape {array.shape} is {what}; export the model to ONNX, or pass the torch "
        "module itself"
    )


def _gaps(order: Sequence[str]) -> Iterator[str]:
    """In an nn.Sequential each ReLU takes a number, so uneven gaps may show a missing one."""
    parts = [re.fullmatch(r"(.*\.|)(\d{1,9})\.weight", name) for name in order]
    gaps = {
        (a[0], b[0]): int(b[2]) - int(a[2]) for a, b in pairwise(parts) if a and b and a[1] == b[1]
    }
    for (first, second), gap in gaps.items():
        if gap == 1 < max(gaps.values()):
            yield f"a ReLU is read between {first} and {second}, though no number is left for one"
