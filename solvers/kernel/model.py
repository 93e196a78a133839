"""The one model of a piecewise-linear function that engines, checker and exporters share."""

import math
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, dot, negated, plus, scaled, substituted
from solvers.kernel.integers import (
    Indices,
    common_divisors,
    integers,
    reduce_runs,
    small_lcm,
    sums,
    times,
)
from solvers.kernel.limits import require_room
from solvers.kernel.lists import compact, gather, positions_in, starts_of
from solvers.kernel.rational import HALF, ONE, Q, bit_size
from solvers.kernel.rows import Rows

Node: TypeAlias = Sequence[Form]
"""One form z stands for abs(z); several stand for their maximum."""

CONSTANT = -1
"""The symbol of the number 1. A local model never holds it."""

_FEW_NONZEROS = 300  # below this, dictionaries beat the fixed cost of arrays
_WIDE = 64  # forms in a node, from which one that is looked up alone stays in arrays
_MOST_WAVES = 64  # each may rescale all values, so a deep model is quicker node by node


def arms(node: Node) -> Node:
    """The forms whose maximum is the node's value."""
    return (node[0], negated(node[0])) if len(node) == 1 else node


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


@dataclass(frozen=True)
class Model:
    """A function as a graph: `output` is a form in the variables and the nodes.

    Symbols below `dimension` are variables. Nodes are keyed by symbol, in rising order, and
    each uses only earlier symbols. Without constants the function is positively homogeneous.

    The nodes are a dictionary, or a `NodeTable` where there may be millions. `table` gives
    either as arrays.
    """

    dimension: int
    nodes: Mapping[int, Node]
    output: Form

    @classmethod
    def from_table(cls, dimension: int, table: NodeTable) -> "Model":
        """The model whose output is the table's last node, which has one row."""
        rows = table.rows.between(0, len(table.rows) - 1)
        model = cls(
            dimension, NodeTable(table.symbols[:-1], table.starts[:-1], rows), table.rows[-1]
        )
        vars(model)["table"] = table
        return model

    @cached_property
    def table(self) -> NodeTable:
        """The nodes, and after them the output as one more."""
        nodes = NodeTable.of(self.nodes)
        after = max(self.dimension - 1, nodes.symbols.max(initial=0)) + 1
        return NodeTable(
            np.append(nodes.symbols, after),
            np.append(nodes.starts, len(nodes.rows) + 1),
            Rows.stack(nodes.rows, Rows.of([self.output])),
        )

    @property
    def _suits_arrays(self) -> bool:
        return isinstance(self.nodes, NodeTable) and len(self.nodes.rows.symbols) > _FEW_NONZEROS

    def values(self, point: Form) -> Form:
        """The value of every symbol at a point; a symbol that is left out is zero."""
        values = {**point, CONSTANT: ONE}
        for symbol, node in self.nodes.items():
            require_room()
            if len(node) == 1:
                values[symbol] = abs(dot(node[0], values))
            else:
                values[symbol] = max([dot(arm, values) for arm in node])
        return values

    def __call__(self, point: Form) -> Q:
        if self._suits_arrays and (found := evaluate(self.table, {**point, CONSTANT: ONE})):
            return found.last
        return dot(self.output, self.values(point))

    def forms(self) -> Iterator[Form]:
        for node in self.nodes.values():
            yield from node
        yield self.output

    def nonzeros(self) -> int:
        if self._suits_arrays:
            return len(self.table.rows.symbols)
        return sum(map(len, self.forms()))

    def has_constants(self) -> bool:
        if self._suits_arrays:
            return bool(self.table.rows.symbols.min() == CONSTANT)
        return any(CONSTANT in form for form in self.forms())

    def is_one_layer(self) -> bool:
        """Whether every node is the absolute value of a form in the variables alone."""
        if self._suits_arrays:
            return bool(self.table.flat(self.dimension)[:-1].all())
        return all(map(self.is_flat, self.nodes))

    def require_bounded_growth(self) -> None:
        """Refuse nested coefficients whose product, and so a value, would have too many digits."""
        bits: dict[int, int] = {}
        for symbol, node in self.nodes.items():
            nested = [(s, form[s]) for form in node for s in form if s >= self.dimension]
            bits[symbol] = max([bits[s] + bit_size(value) for s, value in nested], default=0)
        digits = int(max(bits.values(), default=0) * math.log10(2))
        what = "digits in a product of nested coefficients"
        limits.require_within(digits, limits.NESTED_DIGITS, what)

    def variables(self) -> list[int]:
        """The variables that occur."""
        return sorted(s for s in set[int]().union(*self.forms()) if 0 <= s < self.dimension)

    def linear_part(self, form: Form) -> Form:
        return {symbol: value for symbol, value in form.items() if 0 <= symbol < self.dimension}

    def is_flat(self, symbol: int) -> bool:
        """Whether a node is the absolute value of a form in the variables alone."""
        node = self.nodes[symbol]
        return len(node) == 1 and max(node[0], default=-1) < self.dimension

    def support(self, forms: Iterable[Form]) -> list[int]:
        """The nodes on which the forms depend, in order."""
        seen = set[int]().union(*forms)
        pending = [symbol for symbol in seen if symbol >= self.dimension]
        for symbol in pending:
            fresh = set[int]().union(*self.nodes[symbol]) - seen
            seen |= fresh
            pending.extend(s for s in fresh if s >= self.dimension)
        return sorted(pending)

    def layers(self) -> list[list[int]]:
        """The nodes by depth: each uses only nodes of earlier layers."""
        depths, layers = dict[int, int](), dict[int, list[int]]()
        for symbol, node in self.nodes.items():
            depths[symbol] = 1 + max((depths.get(s, 0) for form in node for s in form), default=0)
            layers.setdefault(depths[symbol], []).append(symbol)
        return list(layers.values())

    def with_output(self, output: Form) -> "Model":
        """Another form over the same graph, without the nodes that it does not need."""
        return Model(self.dimension, {s: self.nodes[s] for s in self.support([output])}, output)

    def tilted(self, gradient: Form) -> "Model":
        """d -> self(d) - gradient . d"""
        if not gradient:
            return self
        return Model(self.dimension, self.nodes, plus(self.output, -ONE, gradient))

    def concave_nodes(self, forms: Iterable[Form]) -> list[int]:
        """The nodes whose growth can lower one of the forms; the rest need only an epigraph."""
        raising: set[int] = set()
        lowering: set[int] = set()

        def mark(form: Form, same: set[int], opposite: set[int]) -> None:
            for symbol, coefficient in form.items():
                if symbol >= self.dimension:
                    (same if coefficient > 0 else opposite).add(symbol)

        for form in forms:
            mark(form, raising, lowering)
        for symbol, node in reversed(list(self.nodes.items())):
            if not self.is_flat(symbol):
                for arm in arms(node):
                    if symbol in raising:
                        mark(arm, raising, lowering)
                    if symbol in lowering:
                        mark(arm, lowering, raising)
        return sorted(lowering)

    def localised(self, point: Form, deadline: Deadline = NEVER) -> "Model":
        """The directional derivative at a point: only the ties there remain nodes."""
        if not point and not self.has_constants():
            return self
        values = self.values(point)
        smooth: dict[int, Form] = {CONSTANT: {}}
        nodes: dict[int, Node] = {}
        for symbol, node in self.nodes.items():
            deadline.check()
            levels = [dot(form, values) for form in node]
            tied = [
                substituted(form, smooth)
                for form, level in zip(node, levels, strict=True)
                if len(node) == 1 or level == values[symbol]
            ]
            if len(node) == 1 and levels[0]:
                smooth[symbol] = tied[0] if levels[0] > 0 else negated(tied[0])
            elif len(node) > 1 and len(tied) == 1:
                smooth[symbol] = tied[0]
            else:
                nodes[symbol] = tuple(tied)
        return Model(self.dimension, nodes, substituted(self.output, smooth))

    def gradient(self, point: Form) -> Form | None:
        """The gradient at a point inside a piece; None where two different arms tie."""
        values = self.values(point)
        linear: dict[int, Form] = {CONSTANT: {}}
        for symbol, node in self.nodes.items():
            tied = [
                substituted(arm, linear) for arm in arms(node) if dot(arm, values) == values[symbol]
            ]
            if any(arm != tied[0] for arm in tied[1:]):
                return None
            linear[symbol] = tied[0]
        return substituted(self.output, linear)


class ModelBuilder:
    """Collects nodes; every method takes forms and returns the form of the result."""

    def __init__(self, dimension: int, *, abs_only: bool = False) -> None:
        self.dimension = dimension
        self.nodes: dict[int, Node] = {}
        self._abs_only = abs_only
        self._known: dict[object, int] = {}

    def _node(self, node: Node) -> int:
        symbol = self.dimension + len(self.nodes)
        self.nodes[symbol] = node
        return symbol

    def node(self, node: Node) -> Form:
        return {self._node(node): ONE}

    def abs(self, form: Form) -> Form:
        return {self._node((form,)): ONE}

    def shared_abs(self, form: Form) -> int:
        """The symbol of abs(form); equal forms get one node."""
        key = next(iter(form.items())) if len(form) == 1 else frozenset(form.items())
        if (symbol := self._known.get(key)) is None:
            symbol = self._known[key] = self._node((form,))
        return symbol

    def relu(self, form: Form) -> Form:
        result = scaled(HALF, form)
        result[self._node((form,))] = HALF
        return result

    def larger(self, first: Form, second: Form) -> Form:
        """max(p, q) = (p + q + abs(p - q)) / 2, through one absolute value."""
        result = scaled(HALF, plus(first, ONE, second))
        result[self._node((plus(first, -ONE, second),))] = HALF
        return result

    def maximum(self, forms: Sequence[Form]) -> Form:
        # A balanced tree keeps the nonzeros at n log n and the coefficients near 1/n.
        while self._abs_only and len(forms) > 1:
            paired = [self.larger(*pair) for pair in zip(forms[::2], forms[1::2], strict=False)]
            forms = [*paired, *forms[2 * len(paired) :]]
        return forms[0] if len(forms) == 1 else {self._node(tuple(forms)): ONE}

    def minimum(self, forms: Sequence[Form]) -> Form:
        return negated(self.maximum([negated(form) for form in forms]))

    def apply(self, node: Node) -> Form:
        return self.abs(node[0]) if len(node) == 1 else self.maximum(node)

    def model(self, output: Form) -> Model:
        return Model(self.dimension, self.nodes, output)


def abs_normal(model: Model, most_nonzeros: int = limits.NONZEROS) -> Model:
    """The same function with absolute values only, numbered without gaps."""
    builder = ModelBuilder(model.dimension, abs_only=True)
    renamed: dict[int, Form] = {}
    nonzeros = 0
    for symbol, node in model.nodes.items():
        renamed[symbol] = builder.apply(tuple(substituted(form, renamed) for form in node))
        nonzeros += len(renamed[symbol])  # each maximum carries all the terms of those below it
        limits.require_within(nonzeros, most_nonzeros, "nonzeros in the abs-normal form")
    return builder.model(substituted(model.output, renamed))


# The exact values of a table are found a wave at a time. A wave is a run of nodes none of which
# uses another of the run, so one pass over arrays serves them all. Values are integers over one
# common scale, which grows when a wave needs it to.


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
