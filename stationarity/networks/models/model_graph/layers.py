"""What a model computes for one sample, as a graph of layers of any depth.

Each layer maps the vectors of its sources to a vector, and keeps the name of the node that it
came from. Nothing is multiplied out here, so the stored weights stay as they were trained.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from stationarity.networks.models.model_graph.constants import Origin
from stationarity.networks.models.network_steps import PADDING, picked, weighed

Squashing: TypeAlias = Literal["sigmoid", "softmax", "log_softmax"]


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    width: int
    sources: tuple["Layer", ...]

    def apply(self, *inputs: Floats) -> Floats:
        """One row for each sample, in and out."""
        raise NotImplementedError

    def magnitude(self, *inputs: Floats) -> Floats:
        """A bound on the terms that are added up, which is what rounding errors scale with."""
        return self.apply(*inputs)


class Input(Layer):
    pass


@dataclass(frozen=True, eq=False)
class Linear(Layer):
    weights: Floats
    stored_as: frozenset[str]
    """The names of the arrays that the weights come from."""

    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0] @ self.weights.T

    def magnitude(self, *inputs: Floats) -> Floats:
        return inputs[0] @ np.abs(self.weights).T


@dataclass(frozen=True, eq=False)
class Scale(Layer):
    factors: Floats
    origin: Origin | None = None

    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0] * self.factors

    def magnitude(self, *inputs: Floats) -> Floats:
        return inputs[0] * np.abs(self.factors)


@dataclass(frozen=True, eq=False)
class Shift(Layer):
    offsets: Floats
    is_shared: bool
    """Whether one stored number serves several entries."""
    origin: Origin | None = None

    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0] + self.offsets

    def magnitude(self, *inputs: Floats) -> Floats:
        return inputs[0] + np.abs(self.offsets)


@dataclass(frozen=True, eq=False)
class Select(Layer):
    entries: Indices

    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0][:, self.entries]


@dataclass(frozen=True, eq=False)
class Rectify(Layer):
    leaks: Floats

    def apply(self, *inputs: Floats) -> Floats:
        return np.where(inputs[0] > 0, inputs[0], self.leaks * inputs[0])


@dataclass(frozen=True, eq=False)
class Windowed(Layer):
    """The weights, channels x entries, applied to each window. A window's channels are together."""

    windows: Indices
    weights: Floats
    origin: Origin | None

    def apply(self, *inputs: Floats) -> Floats:
        return np.asarray(weighed(inputs[0], self.windows, self.weights.T))

    def magnitude(self, *inputs: Floats) -> Floats:
        # The worst case grows so fast with depth that no comparison could fail.
        return np.asarray(np.sqrt(weighed(inputs[0] ** 2, self.windows, self.weights.T**2)))


@dataclass(frozen=True, eq=False)
class Pool(Layer):
    """The maximum of each window, or its sum over a divisor. Padding takes no part."""

    windows: Indices
    is_max: bool
    divisors: Floats

    def apply(self, *inputs: Floats) -> Floats:
        seen = picked(inputs[0], self.windows)
        if self.is_max:
            return np.asarray(np.where(self.windows == PADDING, -np.inf, seen).max(axis=-1))
        return np.asarray(seen.sum(axis=-1) / self.divisors)


class Join(Layer):
    def apply(self, *inputs: Floats) -> Floats:
        return np.concatenate(inputs, axis=1)


class Sum(Layer):
    def apply(self, *inputs: Floats) -> Floats:
        return inputs[0] + inputs[1]


@dataclass(frozen=True, eq=False)
class Squash(Layer):
    function: Squashing

    def apply(self, *inputs: Floats) -> Floats:
        if self.function == "sigmoid":
            return np.asarray((1 + np.tanh(inputs[0] / 2)) / 2)
        logs: Floats = inputs[0] - np.logaddexp.reduce(inputs[0], axis=1, keepdims=True)
        return logs if self.function == "log_softmax" else np.exp(logs)

    def magnitude(self, *inputs: Floats) -> Floats:
        return np.broadcast_to(1 + 2 * inputs[0].max(axis=1, keepdims=True), inputs[0].shape)


class Evaluation:
    """The values of layers on some samples, and their magnitudes. Each is computed once."""

    def __init__(self, start: Layer, samples: Floats) -> None:
        self._known = {start: (samples, np.abs(samples))}

    def __getitem__(self, layer: Layer) -> tuple[Floats, Floats]:
        waiting = [layer]
        while layer not in self._known:
            if missing := [s for s in waiting[-1].sources if s not in self._known]:
                waiting += missing
                continue
            ready = waiting.pop()
            values, sizes = zip(*(self._known[s] for s in ready.sources), strict=True)
            result = ready.apply(*values)
            self._known[ready] = result, np.maximum(ready.magnitude(*sizes), np.abs(result))
        return self._known[layer]


def names_of(layers: Sequence[Layer]) -> str:
    return ", ".join(list(dict.fromkeys(layer.name for layer in layers))[:6])
