"""Networks from .npz, safetensors and ONNX files, and from named arrays."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError, import_extra, located
from stationarity.files import files
from stationarity.files.archive import read_arrays, write_arrays
from stationarity.files.files import PathLike, is_archive
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Network, finite_array
from stationarity.networks.models.onnx_graph import network_from_onnx
from stationarity.networks.models.reading import LoadedModel, with_two_layers

VERSION = 1
_DATA = ("X", "y", "sample_weight")
_TENSOR_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4"}


def load_weights(
    path: PathLike, leak: float | None = None, chosen: Set[str] | None = None
) -> LoadedModel:
    with located(path):
        if is_archive(path):
            return from_arrays(read_arrays(path), leak)
        content = files.read_bytes(path)
        if content.startswith(b"PK"):
            return from_arrays(read_arrays(io.BytesIO(content)), leak)
        if content[8:9] == b"{":
            return from_arrays(_safetensors(content), leak)
        if content.startswith(b"\x08"):
            return network_from_onnx(content, path, chosen)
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


def from_arrays(arrays: Mapping[str, Any], leak: float | None = None) -> LoadedModel:
    """Arrays named W, U, b and c, or a state dictionary. `leak` serves if they hold none."""
    data = {name: arrays[name] for name in _DATA if name in arrays}
    if "version" in arrays:
        files.require_version(np.asarray(arrays["version"]).tolist(), VERSION, "network format")
    leak = float(finite_array(arrays.get("leak", leak or 0), "leak", 0))
    weights = {k: v for k, v in arrays.items() if k not in (*_DATA, "version", "leak", "comment")}
    if any("weight" in name or _is_weight(name) for name in weights):
        kind = f"leaky ReLU of slope {leak!r}" if leak else "ReLU"
        assumed = f"the layers were read as a chain with {kind} between each two"
        return replace(_from_state_dict(weights, leak), data=data, assumed=assumed)
    files.require_keys(weights, ["W", "U"], ["b", "c"])
    return LoadedModel(Network(**weights, leak=leak), data)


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


_NUMBERED = re.compile(r"[Ww]_?\d+")
_MOST_LAYERS = 500  # every two names are compared


def _is_weight(name: str) -> bool:
    return name.endswith("weight") or bool(_NUMBERED.fullmatch(name))


def _from_state_dict(arrays: Mapping[str, Any], leak: float) -> LoadedModel:
    weights, pruned = dict(arrays), []
    for name in [key.removesuffix("_orig") for key in arrays if key.endswith("_orig")]:
        if f"{name}_mask" in weights:
            dense, mask = (
                finite_array(weights.pop(name + s), name + s) for s in ("_orig", "_mask")
            )
            if dense.shape != mask.shape:
                raise InputError(f"{name}_mask: expected the shape {dense.shape}")
            weights[name] = dense * mask
            pruned.append(f"the pruned {name}")
    layers = sorted(filter(_is_weight, weights))
    if not layers:
        raise InputError(f"has no layers ({', '.join(list(weights)[:6])}); expected 0.weight, ...")
    limits.require_within(len(layers), _MOST_LAYERS, "layers")
    shapes = {name: _matrix(name, weights[name]).shape for name in layers}
    files.require_keys(weights, layers, list(map(_bias_of, layers)))
    if all(map(_NUMBERED.fullmatch, layers)):
        order = sorted(layers, key=lambda name: int(name.lstrip("Ww_")))
    else:
        order = _in_order(shapes)
    if len(set(map(_bias_of, order))) < len(order):
        raise InputError(f"two of {', '.join(order[:6])} name the same layer")
    _require_room_for_relus(order)
    names = [(name, _bias_of(name)) for name in order]
    given = {
        name: weights[name] for pair in names for name in pair if weights.get(name) is not None
    }
    return replace(with_two_layers(DeepNetwork.dense(given, names, leak)), computed=tuple(pruned))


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


def _require_room_for_relus(order: Sequence[str]) -> None:
    """In an nn.Sequential each ReLU takes a number, so uneven gaps may show a missing one."""
    parts = [re.fullmatch(r"(.*\.|)(\d{1,9})\.weight", name) for name in order]
    gaps = {
        (a[0], b[0]): int(b[2]) - int(a[2]) for a, b in pairwise(parts) if a and b and a[1] == b[1]
    }
    for (first, second), gap in gaps.items():
        if gap == 1 < max(gaps.values()):
            raise InputError(
                f"no number is left for a ReLU between {first} and {second}; pass the torch "
                "module, or number the layers evenly if there is one"
            )


Shapes = Mapping[str, tuple[int, ...]]
_MOST_TRIES = 20_000  # equal shapes under unordered names allow factorially many chains

# Words that place a layer, from the input side to the output side.
_PLACES = {
    **dict.fromkeys(("in", "inp", "input", "first", "enc", "encode", "encoder"), -2),
    **dict.fromkeys(("hid", "hidden", "inner", "features", "backbone", "body"), -1),
    **dict.fromkeys(("second", "dec", "decode", "decoder", "classifier", "regressor"), 1),
    **dict.fromkeys(("out", "output", "outer", "last", "final", "head", "readout"), 2),
    **dict.fromkeys(("logits", "predict"), 2),
}


def _in_order(shapes: Shapes) -> list[str]:
    """From the input on. Shapes and numbers in names must both fit; words settle what is left."""
    names = sorted(shapes)
    if len(names) == 2:
        fits = [[a, b] for a, b in (names, names[::-1]) if shapes[b][1] == shapes[a][0]]
        return list(_by_name(*names)) if len(fits) == 2 else fits[0] if fits else names
    chains = list(islice(_chains(shapes, _is_numbered_before), 2))
    if not chains:
        listed = ", ".join(f"{name} {shapes[name]}" for name in names[:6])
        raise InputError(
            f"the layers {listed} do not form one chain of outputs x inputs; a network with "
            "branches can be read from ONNX or from the torch module"
        )
    if len(chains) == 1:
        return chains[0]
    if len(worded := list(islice(_chains(shapes, _is_named_before), 2))) == 1:
        return worded[0]
    raise _ambiguous(*next((a, b) for a, b in zip(*(worded or chains), strict=True) if a != b))


def _chains(shapes: Shapes, is_before: Callable[[str, str], bool]) -> Iterator[list[str]]:
    earlier = {b: {a for a in shapes if a != b and is_before(a, b)} for b in sorted(shapes)}
    waiting: list[list[str]] = [[]]
    for _ in range(_MOST_TRIES):
        if not waiting:
            return
        if len(chain := waiting.pop()) == len(shapes):
            yield chain
        placed = set(chain)
        waiting += [
            [*chain, name]
            for name in reversed(earlier)
            if name not in placed
            and earlier[name] <= placed
            and (not chain or shapes[name][1] == shapes[chain[-1]][0])
        ]
    raise _ambiguous(*sorted(shapes)[:2])


def _tokens(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d{1,9}", re.sub(r"(?=[A-Z][a-z])", ".", name).lower())


def _is_numbered_before(a: str, b: str) -> bool:
    pairs = zip(_tokens(a), _tokens(b), strict=False)
    first, second = next(((x, y) for x, y in pairs if x != y), ("", ""))
    return first.isdigit() and second.isdigit() and int(first) < int(second)


def _is_named_before(a: str, b: str) -> bool:
    """Among many layers, a word such as "hidden" says nothing against an unknown one."""
    if _is_numbered_before(a, b) or _is_numbered_before(b, a):
        return _is_numbered_before(a, b)
    first, second = _places(a, b)
    return first < second and (first * second != 0 or 2 in (-first, second))


def _places(a: str, b: str) -> list[int]:
    words = _tokens(a), _tokens(b)
    return [
        next((_PLACES[word] for word in own if word in _PLACES and word not in other), 0)
        for own, other in (words, words[::-1])
    ]


def _by_name(a: str, b: str) -> tuple[str, str]:
    """Numbers order names that are otherwise the same; else only words such as "encoder" do."""
    words = [[token for token in _tokens(name) if not token.isdigit()] for name in (a, b)]
    if words[0] == words[1]:
        ranks = [[int(token) for token in _tokens(name) if token.isdigit()] for name in (a, b)]
    else:
        ranks = [[place] for place in _places(a, b)]
    if ranks[0] == ranks[1]:
        raise _ambiguous(a, b)
    return (a, b) if ranks[0] < ranks[1] else (b, a)


def _ambiguous(a: str, b: str) -> InputError:
    return InputError(
        f"neither shapes nor names say whether {a} or {b} comes first; rename the first "
        "layer's arrays to 0.weight and 0.bias, the second's to 1.weight and 1.bias, and so on"
    )
