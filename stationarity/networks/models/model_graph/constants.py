"""Tensors that do not depend on a model's input, and the stored entries that they stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from stationarity.networks.models.network import finite_array

Role: TypeAlias = Literal["parameter", "initializer", "literal", "fixed"]
"""torch says what is trained. ONNX does not, so there an array's use decides."""
_ROLES: tuple[Role, ...] = ("parameter", "initializer", "literal", "fixed")


@dataclass(frozen=True, eq=False)
class Source:
    """An array that the model stores, or computes from its `parts`."""

    name: str
    array: Any
    role: Role
    parts: frozenset[str]
    rank: float = np.inf
    """Its place in the model's own order."""


@dataclass(frozen=True, eq=False)
class Origin:
    """A tensor as source.flat[places] * factors, where both have its shape."""

    source: Source
    places: Indices
    factors: Floats
    is_trained: bool

    @classmethod
    def of(cls, source: Source) -> "Origin":
        places = np.arange(np.size(source.array)).reshape(np.shape(source.array))
        return cls(source, places, np.broadcast_to(1.0, places.shape), source.role == "parameter")

    def moved(self, move: Callable[[Any], Any]) -> "Origin":
        picks = np.asarray(move(np.arange(self.places.size).reshape(self.places.shape)), np.intp)
        return replace(self, places=self.places.ravel()[picks], factors=self.factors.ravel()[picks])

    def scaled(self, factors: Any) -> "Origin":
        places, product = np.broadcast_arrays(self.places, self.factors * factors)
        return replace(self, places=places, factors=product)


@dataclass(frozen=True, eq=False)
class Constant:
    array: Any
    stored_as: frozenset[str] = frozenset()
    computed_by: str | None = None
    """The node that made it from stored arrays, by more than moving their entries."""
    origin: Origin | None = None
    """Known only while a network of any depth is read."""

    @classmethod
    def stored(cls, name: str, array: Any, role: Role, rank: float = np.inf) -> "Constant":
        names = frozenset([name])
        if np.asarray(array).dtype.kind in "biuOUS" and role != "parameter":
            return cls(array, names)
        return cls(array, names, origin=Origin.of(Source(name, array, role, names, rank)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.array))

    @property
    def numbers(self) -> Floats:
        return finite_array(self.array, ", ".join(sorted(self.stored_as)) or "a constant")

    @property
    def is_trained(self) -> bool:
        return self.origin is not None and self.origin.is_trained

    def moved(self, move: Callable[[Any], Any], array: Any = None) -> "Constant":
        """With its entries rearranged. `array` is the result, if that is known."""
        origin = self.origin and self.origin.moved(move)
        return replace(self, array=move(self.array) if array is None else array, origin=origin)

    def scaled(self, factors: Any) -> "Constant":
        origin = self.origin and self.origin.scaled(factors)
        return replace(self, array=self.numbers * factors, origin=origin)

    def taken_as_trained(self, *roles: Role) -> "Constant":
        if self.origin is None or self.origin.source.role not in roles:
            return self
        return replace(self, origin=replace(self.origin, is_trained=True))


def computed(operation: str, inputs: Sequence[Any], array: Any) -> Origin | None:
    """The origin of a node's result. Fixed factors and masks keep the stored entries in view."""
    origins: list[Origin] = [x.origin for x in inputs if isinstance(x, Constant) and x.origin]
    if not origins:
        return None
    role = min((origin.source.role for origin in origins), key=_ROLES.index)
    leading = [origin for origin in origins if origin.source.role == role]
    others = [
        x.array if isinstance(x, Constant) else x
        for x in inputs
        if getattr(x, "origin", None) is not leading[0]
    ]
    if len(leading) == 1:
        main = leading[0]
        divides_it = bool(getattr(inputs[0], "origin", None) is main)
        if operation == "neg":
            return main.scaled(-1.0)
        if operation == "mul" and len(others) == 1:
            return main.scaled(np.asarray(others[0], float))
        if operation == "div" and len(others) == 1 and divides_it:
            return main.scaled(1 / np.asarray(others[0], float))
    parts = frozenset[str]().union(*(origin.source.parts for origin in leading))
    rank = min(origin.source.rank for origin in leading)
    return Origin.of(Source(f"f({', '.join(sorted(parts))})", array, role, parts, rank))
