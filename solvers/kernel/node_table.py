"""The nodes of a model in arrays, for models too large for a dictionary of forms."""

from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.forms import Form
from solvers.kernel.integers import Indices
from solvers.kernel.lists import gather, positions_in, starts_of
from solvers.kernel.rows import Rows

Node: TypeAlias = Sequence[Form]
"""One form z stands for abs(z); several stand for their maximum."""

_WIDE = 64  # forms in a node, from which one that is looked up alone stays in arrays


class NodeTable(Mapping[int, Node]):
    """Node `symbols[i]` has the rows from starts[i] to starts[i + 1]. The symbols rise.

    As a mapping it makes each node's forms when they are first asked for, so that code which
    looks at a few nodes pays for those alone.
    """

    def __init__(self, symbols: Indices, starts: Indices, rows: Rows) -> None:
        self.symbols, self.starts, self.rows = symbols, starts, rows
        self._made: dict[int, Node] = {}

    @classmethod
    def of(cls, nodes: Mapping[int, Node]) -> "NodeTable":
        if isinstance(nodes, NodeTable):
            return nodes
        starts = starts_of(np.fromiter(map(len, nodes.values()), np.int64, len(nodes)))
        rows = Rows.of(chain.from_iterable(nodes.values()))
        return cls(np.fromiter(nodes, np.int64, len(nodes)), starts, rows)

    @classmethod
    def numbered(cls, first_symbol: int, sizes: Indices, rows: Rows) -> "NodeTable":
        """Nodes with consecutive symbols, which take `sizes` of the rows each."""
        return cls(first_symbol + np.arange(len(sizes)), starts_of(sizes), rows)

    @property
    def sizes(self) -> Indices:
        """How many forms each node has."""
        return self.starts[1:] - self.starts[:-1]

    def positions(self, symbols: Indices) -> Indices:
        """The place of each symbol among the nodes; -1 for one that is no node."""
        return positions_in(self.symbols, symbols)

    def take(self, positions: Indices) -> "NodeTable":
        starts, rows = gather(self.starts, positions)
        return NodeTable(self.symbols[positions], starts, self.rows.take(rows))

    def flat(self, dimension: int) -> NDArray[np.bool_]:
        """Which nodes are the absolute value of a form in the variables alone."""
        ends = self.rows.starts[self.starts[1:]]
        is_flat: NDArray[np.bool_] = self.sizes == 1
        filled = np.flatnonzero(is_flat & (ends > self.rows.starts[self.starts[:-1]]))
        is_flat[filled] = self.rows.symbols[ends[filled] - 1] < dimension
        return is_flat

    @cached_property
    def _all(self) -> dict[int, Node]:
        forms = tuple(self.rows)
        spans = zip(self.symbols.tolist(), pairwise(self.starts.tolist()), strict=True)
        self._made = {symbol: forms[start:stop] for symbol, (start, stop) in spans}
        return self._made

    def __getitem__(self, symbol: int) -> Node:
        if symbol not in self._made:
            position = int(self.symbols.searchsorted(symbol))
            if position == len(self) or self.symbols[position] != symbol:
                raise KeyError(symbol)
            first, stop = self.starts[position : position + 2].tolist()
            self._made[symbol] = (
                self.rows.between(first, stop)
                if stop - first > _WIDE
                else tuple([self.rows[row] for row in range(first, stop)])
            )
        return self._made[symbol]

    def __contains__(self, symbol: Any) -> bool:
        return symbol in self._made or bool(self.positions(np.array([symbol]))[0] >= 0)

    def __iter__(self) -> Iterator[int]:
        yield from self.symbols.tolist()

    def __reversed__(self) -> Iterator[int]:
        yield from reversed(self.symbols.tolist())

    def __len__(self) -> int:
        return len(self.symbols)

    def items(self) -> ItemsView[int, Node]:
        return self._all.items()

    def values(self) -> ValuesView[Node]:
        return self._all.values()
