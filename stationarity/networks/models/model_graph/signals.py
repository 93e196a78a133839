"""The values that depend on a model's input.

A signal says, for each entry of a tensor, which sample and which entry z of a layer it depends
on, and what it is at z = 1 and at z = -1. Every spelling of a ReLU is positively homogeneous in
z, so those two values settle it, and no table of spellings is needed. Reshaping only moves the
entries about. An operation that mixes samples, or leaves this class, is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.errors import InputError
from stationarity.networks.models.model_graph.constants import Constant
from stationarity.networks.models.model_graph.layers import Evaluation, Layer


@dataclass(frozen=True, eq=False)
class Signal:
    layer: Layer
    cells: Indices
    """sample * layer.width + entry"""
    above: Floats
    below: Floats
    is_step: bool = False
    """Whether it depends on the sign of z alone, instead of growing with |z|."""
    scaled_by: str = ""
    bent_by: str = ""

    @classmethod
    def of(cls, layer: Layer, cells: Indices) -> "Signal":
        above, below = (np.broadcast_to(z, cells.shape) for z in (1.0, -1.0))
        return cls(layer, cells, above, below)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    def moved(self, move: Callable[[Any], Any]) -> "Signal":
        places = np.asarray(move(np.arange(self.cells.size).reshape(self.shape)), np.intp)
        above, below = self.above.ravel()[places], self.below.ravel()[places]
        return replace(self, cells=self.cells.ravel()[places], above=above, below=below)

    def evaluate(self, evaluation: Evaluation) -> tuple[Floats, Floats]:
        """The values, and the magnitudes that their rounding errors scale with."""
        z, size = (array.ravel()[self.cells] for array in evaluation[self.layer])
        values = np.where(z > 0, self.above, self.below) * np.abs(z)
        return values, size * np.maximum(1, np.abs(self.above) + np.abs(self.below))


Value: TypeAlias = Signal | Constant
ZERO = Constant(0.0)


def as_signal(value: Value) -> Signal:
    if isinstance(value, Constant):
        raise InputError("is set by a value that depends on the input")
    return value


def is_a_step(value: Value) -> bool:
    return isinstance(value, Signal) and value.is_step


def share_entries(first: Signal, second: Signal) -> bool:
    return first.layer is second.layer and bool((first.cells == second.cells).all())


def broadcast(signal: Signal, shape: tuple[int, ...]) -> Signal:
    return signal if signal.shape == shape else signal.moved(lambda a: np.broadcast_to(a, shape))


def per_sample(array: Any, order: Indices) -> Any:
    rows = array.ravel()[order]
    if (rows != rows[0]).any():
        raise InputError("treats the samples of a batch differently")
    return rows[0]


def einsum_labels(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """An einsum's labels for each operand and for the result, with digits for an ellipsis."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    digits = "0123456789"[: max(spans)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    spelled = [
        term.replace("...", digits[len(digits) - span :])
        for term, span in zip(terms, spans, strict=True)
    ]
    return spelled, output.replace("...", digits)
