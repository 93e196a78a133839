"""Networks from arrays under torch's names, which do not record the order of the layers."""

import re
from collections.abc import Mapping
from typing import Any

from sat2stat.loaders.stored import Stored
from solvers.kernel.errors import InputError
from stationarity.io import files
from stationarity.objectives.network import Network, finite_array

# Words that place a layer, from the input side to the output side.
_PLACES = {
    **dict.fromkeys(("in", "inp", "input", "first", "enc", "encode", "encoder"), -2),
    **dict.fromkeys(("hid", "hidden", "inner", "features", "backbone", "body"), -1),
    **dict.fromkeys(("second", "dec", "decode", "decoder", "classifier", "regressor"), 1),
    **dict.fromkeys(("out", "output", "outer", "last", "final", "head", "readout"), 2),
    **dict.fromkeys(("logits", "predict"), 2),
}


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
    layers = sorted(name for name in weights if name.endswith("weight"))
    if len(layers) != 2:
        raise InputError(
            f"has {len(layers)} layers ({', '.join(layers[:6] or list(weights)[:6])}); "
            "only two linear layers with one ReLU between them can be certified"
        )
    biases = {name: name.removesuffix("weight") + "bias" for name in layers}
    files.require_keys(weights, layers, list(biases.values()))
    matrices = {name: finite_array(weights[name], name, 2) for name in layers}
    orders = [(a, b) for a, b in (layers, layers[::-1]) if matrices[b].shape[1] == len(matrices[a])]
    if len(orders) == 2:
        first, second = _by_name(*layers)
    else:
        first, second = orders[0] if orders else layers
    offsets = weights.get(biases[first]), weights.get(biases[second])
    return Stored(Network(matrices[first], matrices[second], *offsets, leak), notes=tuple(notes))


def _by_name(a: str, b: str) -> tuple[str, str]:
    """Numbers order names that are otherwise the same; else only words such as "encoder" do."""
    words = [re.findall(r"[a-z]+", re.sub(r"(?=[A-Z][a-z])", ".", x).lower()) for x in (a, b)]
    if words[0] == words[1]:
        ranks = [[int(digits) for digits in re.findall(r"\d{1,9}", name)] for name in (a, b)]
    else:
        ranks = [
            [next((_PLACES[word] for word in own if word in _PLACES and word not in other), 0)]
            for own, other in (words, words[::-1])
        ]
    if ranks[0] == ranks[1]:
        raise InputError(
            f"neither shapes nor names say whether {a} or {b} comes first; rename the first "
            "layer's arrays to 0.weight and 0.bias, and the second's to 1.weight and 1.bias"
        )
    return (a, b) if ranks[0] < ranks[1] else (b, a)
