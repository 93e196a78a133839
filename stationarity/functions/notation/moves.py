"""Operations that only move entries. NumPy moves their positions, so its rules are ours."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from stationarity.functions.node import Node, holds_expression, lift
from stationarity.functions.operations import Shape, broadcast_shape

NO_INDEX = "an index cannot depend on the unknowns; write np.where(condition, a, b)"


@lru_cache(maxsize=8)  # by shape: a loop that indexes each of its arrays must not keep a copy each
def positions(shape: Shape) -> NDArray[np.intp]:
    found = np.arange(math.prod(shape)).reshape(shape)
    found.flags.writeable = False
    return found


def take(node: Node, places: Any) -> Node:
    places = np.asarray(places)
    limits.require_within(places.size, limits.DENSE_CELLS, "entries in one array")  # may be a view
    if node.name == "constant":
        return Node("constant", data=node.data.reshape(-1)[places.ravel()].reshape(places.shape))
    if places.size == node.size and (places.ravel() == np.arange(node.size)).all():
        return reshape(node, places.shape)
    return Node("take", node, data=places)


def reshape(node: Node, shape: Shape) -> Node:
    if node.shape == shape:
        return node
    if node.name == "constant":
        return Node("constant", data=node.data.reshape(shape))
    return Node("reshape", node.arguments[0] if node.name == "reshape" else node, shape=shape)


def flat(node: Node) -> Node:
    return reshape(node, (node.size,))


def index(value: Any, *key: Any) -> Node:
    """value[key]"""
    if holds_expression(key):
        raise InputError(NO_INDEX)
    node = lift(value)
    return take(node, positions(node.shape)[key])


def moved(function: Callable[..., Any], value: Any, *arguments: Any, **options: Any) -> Any:
    """What a function of NumPy that rearranges one array makes of a node."""
    node = lift(value)
    places = function(positions(node.shape), *arguments, **options)
    if isinstance(places, list | tuple):
        return type(places)(take(node, part) for part in places)
    return take(node, places)


def joined(function: Callable[[list[Any]], Any], values: Sequence[Any]) -> Node:
    """The same for a function that rearranges a list of arrays into one."""
    parts = [lift(value) for value in values]
    if not parts:
        raise InputError("there is no array to join")
    whole = Node("join", *parts)
    starts = whole.offsets[:-1]
    places = [positions(part.shape) + start for part, start in zip(parts, starts, strict=True)]
    return take(whole, function(places))


def side_by_side(nodes: Sequence[Node]) -> Node:
    """Broadcast, and stacked along a new last axis."""
    shape = common_shape(*nodes)
    return joined(lambda parts: np.stack([np.broadcast_to(p, shape) for p in parts], -1), nodes)


def end_to_end(nodes: Sequence[Node]) -> Node:
    """Concatenated along the last axis."""
    return joined(lambda parts: np.concatenate(parts, -1), nodes)


def common_shape(*nodes: Node) -> Shape:
    return broadcast_shape([node.shape for node in nodes])


def broadcast(node: Node, shape: Shape) -> Node:
    return (
        node if node.shape == shape else take(node, np.broadcast_to(positions(node.shape), shape))
    )


def reduced(of_rows: Callable[[Node], Node], value: Any, axis: Any, keepdims: Any = False) -> Node:
    """Apply a reduction of the last axis along any axes, by default all."""
    node = lift(value)
    every = range(len(node.shape))
    axes = tuple(every) if axis is None else normalize_axis_tuple(axis, len(every))
    kept = [a for a in every if a not in axes]
    shape = (*(node.shape[a] for a in kept), math.prod(node.shape[a] for a in axes))
    if (order := [*kept, *axes]) == list(every):
        result = of_rows(reshape(node, shape))
    else:
        result = of_rows(take(node, positions(node.shape).transpose(order).reshape(shape)))
    if keepdims:
        return reshape(result, tuple(1 if a in axes else node.shape[a] for a in every))
    return result


def along(of_rows: Callable[[Node], Node], value: Any, axis: int | None) -> Node:
    """Apply a map of the last axis along one axis, or to the flattened array."""
    if axis is None:
        return of_rows(flat(lift(value)))
    result: Node = moved(np.moveaxis, of_rows(moved(np.moveaxis, value, axis, -1)), -1, axis)
    return result


class Pool:
    """Gives each entry of some nodes a number, so that NumPy can move entries between nodes."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._starts = [0]

    def add(self, node: Node) -> NDArray[np.intp]:
        self._nodes.append(node)
        self._starts.append(self._starts[-1] + node.size)
        return np.arange(*self._starts[-2:]).reshape(node.shape)

    def gather(self, numbers: NDArray[np.intp]) -> Node:
        """A node of these entries."""
        if not numbers.size:
            return Node("constant", data=np.zeros(numbers.shape))
        first, last = (bisect_right(self._starts, n) - 1 for n in (numbers.min(), numbers.max()))
        if first == last:
            return take(self._nodes[first], numbers - self._starts[first])
        starts = np.array(self._starts[first : last + 1])
        used, which = np.unique(np.searchsorted(starts, numbers, "right") - 1, return_inverse=True)
        parts = [self._nodes[first + place] for place in used]
        whole = Node("join", *parts)
        shifts = whole.offsets[:-1] - starts[used]
        if all(part.name == "constant" and part.data.dtype == float for part in parts):
            whole = Node("constant", data=np.concatenate([part.data.ravel() for part in parts]))
        return take(whole, numbers + shifts[which.reshape(numbers.shape)])
