"""Pickles and deep copies of expressions, also those of the release that stored linear forms."""

from functools import cached_property
from typing import Any

from solvers.kernel.forms import Form
from solvers.kernel.model import CONSTANT, ModelBuilder
from stationarity.functions.node import Node, ancestry, number_after
from stationarity.functions.notation import moves
from stationarity.functions.operands import constant, lift


def state_of(node: Node, variables: Node) -> dict[str, Any]:
    # With the arguments first, pickle has met them already and never recurses along a chain.
    return {"nodes": ancestry([variables, node]), "node": node, "variables": variables}


def restored(state: dict[str, Any]) -> tuple[Node, Node]:
    """The node and the variables."""
    if "_builder" in state:
        return state["_builder"].node_of(state["_cells"]), state["_builder"].graph[0]
    number_after(state["nodes"])
    return state["node"], state["variables"]


class StoredForms(ModelBuilder):
    """The kinks that the expressions of an old pickle share."""

    shape: tuple[int, ...]

    @cached_property
    def graph(self) -> tuple[Node, dict[int, Node]]:
        """The variables, and a node for each symbol."""
        variables = Node("variables", shape=tuple(map(int, self.shape)))
        symbols = {CONSTANT: lift(1)} | {s: moves.take(variables, s) for s in range(self.dimension)}
        for symbol, forms in self.nodes.items():
            arms = [_node_of(form, symbols) for form in forms]
            symbols[symbol] = Node("abs", *arms) if len(arms) == 1 else Node("max", lift(arms))
        return variables, symbols

    def node_of(self, cells: Any) -> Node:
        entries = [_node_of(form, self.graph[1]) for form in cells.flat]
        return moves.reshape(lift(entries), cells.shape)


def _node_of(form: Form, symbols: dict[int, Node]) -> Node:
    terms = lift([symbols[symbol] for symbol in form])
    return Node("sum", Node("multiply", terms, constant(list(form.values()))))
