"""The entries of a traced array that code may assign to, as its views share them."""

from bisect import bisect_right
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.errors import InputError
from stationarity.functions.node import Node
from stationarity.functions.notation import moves

_UNSET = -1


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
            return moves.take(self._nodes[first], numbers - self._starts[first])
        starts = np.array(self._starts[first : last + 1])
        used, which = np.unique(np.searchsorted(starts, numbers, "right") - 1, return_inverse=True)
        parts = [self._nodes[first + place] for place in used]
        whole = Node("join", *parts)
        shifts = whole.offsets[:-1] - starts[used]
        if all(part.name == "constant" and part.data.dtype == float for part in parts):
            whole = Node("constant", data=np.concatenate([part.data.ravel() for part in parts]))
        return moves.take(whole, numbers + shifts[which.reshape(numbers.shape)])


class Memory:
    """Slices share one memory. Whether a reshape does depends on a layout that we do not know.

    So it gets a memory of its own among the `neighbours`, and none of those may change while
    another is alive.
    """

    def __init__(self, node: Node) -> None:
        self.version = 0
        self.neighbours = WeakSet[Memory]([self])
        self.error: InputError | None = None
        """Why a change could not be followed. After that, nothing can be read."""
        self._first, self._pool = node, Pool()
        self._numbers: Any = None

    def read(self, places: Any) -> Node:
        if self.error is not None:
            raise self.error
        if ((numbers := np.asarray(self._numbers[places])) == _UNSET).any():
            raise InputError("an entry of np.empty is used before it is set; start from np.zeros")
        return self._pool.gather(numbers)

    def write(self, places: Any, node: Node | None) -> None:
        """None leaves the entries unset."""
        if len(self.neighbours) > 1:
            raise InputError("a change in place may reach other views; change a .copy() instead")
        if self._numbers is None:
            self._numbers = self._pool.add(self._first).reshape(-1)
        self._numbers[places] = _UNSET if node is None else self._pool.add(node)
        self.version += 1

    def spoil(self, error: InputError) -> None:
        for memory in self.neighbours:
            memory.error, memory.version = error, memory.version + 1
