"""From a graph of layers to a two-layer network. Runs without a kink are multiplied out."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.model_graph.layers import (
    Layer,
    Linear,
    Rectify,
    Scale,
    Select,
    Shift,
    Squash,
    Sum,
    names_of,
)
from stationarity.networks.models.model_graph.stored import Stored
from stationarity.networks.models.network import Network

_SUPPORTED = "only two linear layers with one ReLU between them can be certified"


def two_layers(output: Layer, notes: Sequence[str]) -> Stored:
    chain = _chain(output)
    squash = cast(Squash, chain.pop()) if chain and isinstance(chain[-1], Squash) else None
    linear = [place for place, layer in enumerate(chain) if isinstance(layer, Linear)]
    if not linear:
        raise InputError(f"has no linear layer; {_SUPPORTED}")
    before, body = chain[: linear[0]], chain[linear[0] :]
    if hidden := [layer for layer in body if isinstance(layer, Squash)]:
        raise InputError(f"{hidden[0].name} is not the last step; {_SUPPORTED}")
    kinks = [layer for layer in body if isinstance(layer, Rectify)]
    if len(kinks) != 1 or body.index(kinks[0]) + linear[0] > linear[-1]:
        names = f" ({names_of(kinks)})" if kinks else ""
        raise InputError(
            f"has {len(linear)} linear layers and {len(kinks)} ReLUs{names}; {_SUPPORTED}"
        )
    leaks, middle = kinks[0].leaks, body.index(kinks[0])
    if np.ptp(leaks) > 1e-15 or not 0 <= leaks[0] < 1:
        raise InputError(f"{kinks[0].name} needs one slope below zero, from 0 up to 1")
    _require_untied([layer for layer in body if isinstance(layer, Linear)])
    first, second = _Affine(body[:middle]), _Affine(body[middle + 1 :])
    in_weights, in_biases = first.in_weights + second.in_weights, first.in_bias + second.in_bias
    remarks = list(notes)
    if any(not isinstance(layer, Select) for layer in before):
        remarks.append(f"the data is first passed through {names_of(before)}, held fixed")
    if folded := in_weights + in_biases:
        remarks.append(
            f"{names_of(folded)}: multiplied into the neighbouring linear layer, so epsilon and "
            "delta refer to the combined weights"
        )
    return Stored(
        Network(first.weights, second.weights, first.bias, second.bias, float(leaks[0])),
        notes=tuple(dict.fromkeys(remarks)),
        preprocessing=tuple(before),
        squash=squash,
        in_weights=tuple(dict.fromkeys(layer.name for layer in in_weights)),
        in_biases=tuple(dict.fromkeys(layer.name for layer in in_biases)),
    )


def _chain(layer: Layer) -> list[Layer]:
    chain = []
    while layer.sources:
        if isinstance(layer, Sum):
            raise InputError(
                f"{layer.name} adds two branches, as a residual connection does; {_SUPPORTED}"
            )
        chain.append(layer)
        layer = layer.sources[0]
    return chain[::-1]


def _require_untied(layers: list[Linear]) -> None:
    users: dict[frozenset[str], Linear] = {}
    for layer in layers:
        if layer.stored_as and (other := users.setdefault(layer.stored_as, layer)) is not layer:
            raise InputError(
                f"{other.name} and {layer.name} share {', '.join(sorted(layer.stored_as))}; "
                "linear layers with tied weights are not supported"
            )


class _Affine:
    """A run of layers without a kink, multiplied out around its first linear layer."""

    def __init__(self, run: list[Layer]) -> None:
        start, main = next((i, layer) for i, layer in enumerate(run) if isinstance(layer, Linear))
        self.weights = main.weights
        self.bias: Floats | None = None
        for layer in reversed(run[:start]):
            self._prepend(layer)
        for layer in run[start + 1 :]:
            self._append(layer)
        shifts = [layer for layer in run if isinstance(layer, Shift)]
        is_plain = len(shifts) == 1 and not shifts[0].is_shared and run.index(shifts[0]) > start
        self.in_bias: list[Layer] = [] if is_plain else list(shifts)
        self.in_weights = [x for x in run if x is not main and not _keeps_weights(x)]

    def _prepend(self, layer: Layer) -> None:
        if isinstance(layer, Shift):
            self._add(self.weights @ layer.offsets)
        elif isinstance(layer, Select):
            columns = np.zeros((layer.sources[0].width, len(self.weights)))
            np.add.at(columns, layer.entries, self.weights.T)
            self.weights = columns.T
        else:
            self.weights = layer.apply(self.weights)

    def _append(self, layer: Layer) -> None:
        if isinstance(layer, Shift):
            self._add(layer.offsets)
            return
        self.weights = layer.apply(self.weights.T).T
        self.bias = None if self.bias is None else layer.apply(self.bias[None])[0]

    def _add(self, offsets: Floats) -> None:
        self.bias = offsets if self.bias is None else self.bias + offsets


def _keeps_weights(layer: Layer) -> bool:
    """Reordering weights, or changing their signs, changes no norm and no distance."""
    if isinstance(layer, Select):
        return np.array_equal(np.sort(layer.entries), np.arange(layer.sources[0].width))
    return isinstance(layer, Shift) or (
        isinstance(layer, Scale) and bool((np.abs(layer.factors) == 1).all())
    )
