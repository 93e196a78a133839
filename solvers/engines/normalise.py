"""Merge parallel switches, and split a model into blocks that share no variable.

abs(c z) = abs(c) abs(z), so switches on one line are one kink. Merging them lets terms cancel,
and gives each hyperplane one Boolean. The merges are recorded, and the checker repeats them.
"""

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, Lines, ratio, substituted
from solvers.kernel.model import Model, Node
from solvers.kernel.proof import Merge
from solvers.kernel.rational import ZERO


def normalise(model: Model, deadline: Deadline) -> tuple[Model, tuple[Merge, ...]]:
    """The same function with no zero, parallel or unused switch, and the merges made."""
    nodes: dict[int, Node] = {}
    merges: list[Merge] = []
    merged: dict[int, Form] = {}
    lines = Lines()
    owners: dict[int, int] = {}  # by the identity of a line's first form
    for symbol, original in model.nodes.items():
        deadline.check()
        node = tuple([substituted(form, merged) for form in original])
        if len(node) > 1:
            nodes[symbol] = node
        elif not node[0]:
            merges.append(Merge(symbol, symbol, ZERO))
            merged[symbol] = {}
        elif (into := owners.setdefault(id(lines.first(node[0])), symbol)) == symbol:
            nodes[symbol] = node
        else:
            factor = ratio(node[0], nodes[into][0])
            merges.append(Merge(symbol, into, factor))
            merged[symbol] = {into: abs(factor)}
    output = substituted(model.output, merged)
    return Model(model.dimension, nodes, output).with_output(output), tuple(merges)


def blocks(model: Model) -> list[Model]:
    """Summands on disjoint variables, smallest first. All purely linear terms form one block."""
    parent: dict[int, int] = {}

    def root(symbol: int) -> int:
        while (above := parent.get(symbol, symbol)) != symbol:
            parent[symbol] = parent.get(above, above)
            symbol = parent[symbol]
        return symbol

    for symbol, node in model.nodes.items():
        # Most symbols of a long form already hang under the same few nodes.
        for above in {parent.get(used, used) for form in node for used in form}:
            parent[root(above)] = symbol
    outputs: dict[int, Form] = {}
    for symbol, coefficient in model.output.items():
        label = root(symbol)
        outputs.setdefault(label if label >= model.dimension else -1, {})[symbol] = coefficient
    members: dict[int, dict[int, Node]] = {}
    for symbol, node in model.nodes.items():
        members.setdefault(root(symbol), {})[symbol] = node
    parts = [Model(model.dimension, members.get(key, {}), form) for key, form in outputs.items()]
    return sorted(parts, key=lambda part: len(part.nodes))
