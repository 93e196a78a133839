"""The nodes of a large model in arrays, and their exact values at a point.

Values are found a wave at a time. A wave is a run of nodes none of which uses another of the run,
so one pass over arrays serves them all. Values are integers over one common scale, which grows
when a wave needs it to.
"""

from collections.abc import ItemsView, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.forms import Form
from solvers.kernel.integers import (
    Indices,
    common_divisors,
    integers,
    reduce_runs,
    small_lcm,
    sums,
    times,
)
from solvers.kernel.lists import compact, gather, positions_in, starts_of
from solvers.kernel.rational import Q
from solvers.kernel.rows import Rows

Node: TypeAlias = Sequence[Form]
"""One form z stands for abs(z); several stand for their maximum."""

_WIDE = 64  # forms in a node, from which one that is looked up alone stays in arrays
_MOST_WAVES = 64  # each may rescale all values, so a deep model is quicker node by node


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


class TableValues(NamedTuple):
    last: Q
    """The value of the table's last row."""
    signs: NDArray[np.int8]
    """The sign of every row."""


def evaluate(table: NodeTable, point: Form) -> TableValues | None:
    """None if the table is too deep, or has too many different denominators, to gain by waves."""
    if (cuts := _waves(table)) is None:
        return None
    start, rows, own = Rows.of([point]), table.rows, table.symbols
    given, size = start.symbols, max(own[-1], start.symbols.max(initial=0)) + 2
    if size > len(rows.symbols):  # most symbols are unused, so number the others without gaps
        used, places = compact(np.concatenate([rows.symbols, own, given]))
        cited, own, given = np.split(places, np.cumsum([len(rows.symbols), len(own)]))
        rows, size = rows.with_symbols(cited), len(used)
    values = np.zeros(size, start.numerators.dtype)  # the last place serves the symbol -1
    values[given] = start.numerators
    scale, signs = start.denominators, np.empty(len(rows), np.int8)
    for first, stop in cuts:
        starts = table.starts[first : stop + 1]
        wave = rows.between(starts[0], starts[-1])
        if (multiple := small_lcm(wave.denominators)) is None:
            return None
        levels = sums(times(wave.numerators, values[wave.symbols]), wave.starts)
        if multiple > 1:
            levels, common = times(levels, multiple // wave.denominators), integers([multiple])
            spare = common_divisors(levels, np.array([0, len(levels)]), common)
            levels, common = levels // spare, integers(common // spare)
            if common[0] > 1:
                values, scale = times(values, common), times(scale, common)
        levels = integers(levels)
        signs[starts[0] : starts[-1]] = np.sign(levels)
        if len(wave) == stop - first:
            results = np.abs(levels)
        else:
            results = reduce_runs(np.maximum, levels, starts - starts[0], 0)
            results = np.where(starts[1:] - starts[:-1] == 1, np.abs(results), results)
        values = values.astype(object) if levels.dtype == object else values
        values[own[first:stop]] = results
    return TableValues(Q(levels.item(-1), scale.item(0)), signs)


def _waves(table: NodeTable) -> list[tuple[int, int]] | None:
    ends = table.rows.starts[1:]  # the symbols of a row rise, so its last is its highest
    highest = np.full(len(ends), -1)
    highest[ends > 0] = table.rows.symbols[ends[ends > 0] - 1]
    reach = np.maximum.accumulate(highest)[table.starts[1:] - 1]
    cuts: list[tuple[int, int]] = []
    first = 0
    while first < len(table):
        if len(cuts) == _MOST_WAVES:
            return None
        cuts.append((first, int(reach.searchsorted(table.symbols[first]))))
        first = cuts[-1][1]
    return cuts
