"""What every reader of a model gives."""

import math
from dataclasses import dataclass, field
from typing import Any

from solvers.kernel.array_types import Floats
from solvers.kernel.errors import InputError
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.model_graph.layers import (
    Layer,
    Squash,
)
from stationarity.networks.models.network import Network


@dataclass(frozen=True)
class Stored:
    """A network, what its source does around it, and any X, y and sample_weight in its file."""

    network: Network | DeepNetwork
    data: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    preprocessing: tuple[Layer, ...] = ()
    """What comes before the first linear layer. It belongs to the data."""
    squash: Squash | None = None
    """A final sigmoid or softmax. It belongs to the loss."""
    in_weights: tuple[str, ...] = ()
    """The nodes that were multiplied into W or U, which are then not the stored weights."""
    in_biases: tuple[str, ...] = ()
    sample_shape: tuple[int, ...] = ()
    """The shape of one sample, where the source states it."""

    @property
    def inputs(self) -> int:
        if self.preprocessing:
            return self.preprocessing[0].sources[0].width
        return self.network.input_size

    def features(self, X: Floats) -> Floats:
        """The rows that the network takes, from rows or images."""
        if X.ndim > 2:
            given, own = ([n for n in shape if n > 1] for shape in (X.shape[1:], self.sample_shape))
            if min(len(given), len(own)) > 1 and given != own:
                raise InputError(
                    f"X has samples of shape {X.shape[1:]}, but the model takes {self.sample_shape}"
                )
            X = X.reshape(len(X), math.prod(X.shape[1:]))
        if len(X) and X.shape[1] != self.inputs:
            raise InputError(
                f"X has {X.shape[1]} columns, but the network has {self.inputs} inputs"
            )
        if len(X):
            for layer in self.preprocessing:
                X = layer.apply(X)
        return X

    def __call__(self, X: Floats) -> Floats:
        """What the source computes."""
        out = self.network(self.features(X))
        return out if self.squash is None else self.squash.apply(out)
