"""A node of the lazy graph: one array operation on earlier nodes. Making it computes nothing."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.functions.operations import OPERATIONS, Array, Operation, Shape

_SERIALS = itertools.count()


class Node:
    """`name` is a key of OPERATIONS. The data are never changed, so the caller hands over a copy.

    `shape` is needed only where the arguments do not imply it.
    """

    def __init__(
        self, name: str, *arguments: "Node", data: Any = None, shape: Shape | None = None
    ) -> None:
        if (operation := OPERATIONS.get(name)) is None:
            raise InputError(f"unknown operation {brief(name)}")
        if len(arguments) != (max(1, len(arguments)) if (n := operation.arity) is None else n):
            raise InputError(f"{name} does not take {len(arguments)} arguments")
        if (
            data.dtype.kind not in operation.data_kinds
            if data is not None
            else operation.data_kinds
        ):
            raise InputError(f"{name} has data of the wrong kind")
        self.name, self.arguments, self.data = name, arguments, data
        self.shape: Shape = operation.shape([a.shape for a in arguments], data, shape)
        self.size = math.prod(self.shape)
        limits.require_within(self.size, limits.DENSE_CELLS, "entries in one array")
        self.varies: bool = name == "variables" or any(a.varies for a in arguments)
        self.serial = next(_SERIALS)
        """The order of creation, in which a problem numbers its kinks."""

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.name]

    def value(self, known: "Mapping[Node, Array]") -> Array:
        """Its value, from those of its arguments."""
        return OPERATIONS[self.name].value(self, *map(known.get, self.arguments))

    @cached_property
    def positions(self) -> NDArray[np.intp]:
        """Index this as the node would be indexed, to get the data of a `take`."""
        return np.arange(self.size).reshape(self.shape)

    @cached_property
    def offsets(self) -> list[int]:
        """Where each argument starts in a `join`."""
        return [0, *itertools.accumulate(argument.size for argument in self.arguments)]


def number_after(nodes: Iterable[Node]) -> None:
    """Nodes made from now on count as later than these, which another process may have numbered."""
    behind = max(node.serial for node in nodes) - next(_SERIALS)
    deque(itertools.islice(_SERIALS, max(0, behind)), maxlen=0)


def ancestry(outputs: Iterable[Node]) -> list[Node]:
    """The outputs and all that they use, arguments first. The order depends on the graph alone."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    # No recursion: a sum in a Python loop is a chain as deep as the loop is long.
    waiting = [(node, False) for node in reversed(list(outputs))]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            waiting.append((node, True))
            waiting += [(argument, False) for argument in reversed(node.arguments)]
    return ordered
