"""The one model of a piecewise-linear function that engines, checker and exporters share."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, dot, negated, plus, scaled, substituted
from solvers.kernel.memory import require_room
from solvers.kernel.node_table import Node, NodeTable, evaluate
from solvers.kernel.rational import HALF, ONE, Q, bit_size
from solvers.kernel.rows import Rows

__all__ = ["CONSTANT", "Model", "ModelBuilder", "Node", "abs_normal", "arms"]

CONSTANT = -1
"""The symbol of the number 1. A local model never holds it."""

_FEW_NONZEROS = 300  # below this, dictionaries beat the fixed cost of arrays


def arms(node: Node) -> Node:
    """The forms whose maximum is the node's value."""
    return (node[0], negated(node[0])) if len(node) == 1 else node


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
