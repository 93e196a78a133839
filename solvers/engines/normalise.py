"""Merge parallel switches, and split a model into blocks that share no variable.

abs(c z) = abs(c) abs(z), so switches on one line are one kink. Merging them lets terms cancel,
and gives each hyperplane one Boolean. A merge can make the switches above it parallel too, so
merging goes in rounds. The merges are recorded, and the checker repeats them.
"""

import numpy as np
from scipy.sparse import csgraph, csr_array

from solvers.kernel.deadline import Deadline
from solvers.kernel.integers import Indices, gcds, times
from solvers.kernel.lists import compact, positions_in, starts_of
from solvers.kernel.model import Model, NodeTable
from solvers.kernel.proof import Merges
from solvers.kernel.rows import Matches, Rows, equal_rows

# Each round costs a pass over the model, and a deep chain could need one for each node. Merging
# is optional, so it stops after this many nonzeros in all, or after the fewest rounds.
_WORK, _WORK_PER_ROUND, _FEWEST_ROUNDS = 20_000_000, 5_000, 32


def normalise(model: Model, deadline: Deadline) -> tuple[Model, Merges]:
    """The same function with no zero, parallel or unused switch, and the merges made."""
    table, merges = model.table, Merges.of(())
    rounds = max(_FEWEST_ROUNDS, _WORK // (len(table.rows.symbols) + _WORK_PER_ROUND))
    for _ in range(rounds):
        deadline.check()
        if not len(found := _parallel_switches(table)):
            break
        table = _without(table, found)
        merges = _composed(merges, found) if len(merges) else found
    table = _without_unused(table)
    return (model if table is model.table else Model.from_table(model.dimension, table)), merges


def lines(rows: Rows, *, any_sign: bool) -> Matches:
    """Group the positive multiples of a row, or with `any_sign` all its nonzero multiples."""
    divisors = gcds(rows.numerators, rows.starts)
    if any_sign:
        filled = np.flatnonzero(rows.lengths)
        divisors[filled] *= np.where(rows.numerators[rows.starts[filled]] < 0, -1, 1)
    numerators = rows.numerators // np.repeat(divisors, rows.lengths)
    return equal_rows(Rows(rows.starts, rows.symbols, numerators, np.ones(len(rows), np.int64)))


def _without(table: NodeTable, merges: Merges) -> NodeTable:
    sizes = merges.targets.with_numerators(np.abs(merges.targets.numerators))
    table = table.take(np.delete(np.arange(len(table)), table.positions(merges.nodes)))
    return NodeTable(table.symbols, table.starts, table.rows.substituted(merges.nodes, sizes))


def _parallel_switches(table: NodeTable) -> Merges:
    switches = np.flatnonzero(table.sizes[:-1] == 1)
    rows, places = table.rows, table.starts[switches]
    lengths = rows.starts[places + 1] - rows.starts[places]
    zeros, switches, places = switches[lengths == 0], switches[lengths > 0], places[lengths > 0]
    # Rows on one line end in the same symbol, which rules out most long ones at a glance.
    _, endings = compact(rows.symbols[rows.starts[places + 1] - 1])
    is_suspect = np.bincount(endings)[endings] > 1
    if not len(zeros) and not is_suspect.any():
        return Merges(zeros, rows.between(0, 0))
    switches, suspects = switches[is_suspect], rows.take(places[is_suspect])

    first = lines(suspects, any_sign=True).first
    later = np.flatnonzero(first != np.arange(len(first)))
    first, leads = first[later], suspects.numerators[suspects.starts[:-1]]
    above = times(np.where(leads[first] < 0, -1, 1) * leads[later], suspects.denominators[first])
    below = times(np.abs(leads[first]), suspects.denominators[later])
    targets = Rows.units(table.symbols[switches[first]]).scaled(above, below)
    nodes = table.symbols[np.append(switches[later], zeros)]
    order = np.argsort(nodes)
    return Merges(nodes[order], Rows.stack(targets, Rows.of([{}] * len(zeros))).take(order))


def _composed(earlier: Merges, later: Merges) -> Merges:
    """Both, with no merge into a node that is itself merged."""
    nodes = np.append(earlier.nodes, later.nodes)
    targets = Rows.stack(earlier.targets.substituted(later.nodes, later.targets), later.targets)
    order = np.argsort(nodes)
    return Merges(nodes[order], targets.take(order))


def _without_unused(table: NodeTable) -> NodeTable:
    is_cited = np.zeros(len(table), bool)
    is_cited[table.positions(table.rows.symbols)] = True  # a variable's -1 marks the output
    if is_cited[:-1].all():
        return table
    graph, symbols = _graph(table, len(table))
    first_node = len(symbols) - len(table)
    reached = csgraph.breadth_first_order(graph, graph.shape[0] - 1, return_predecessors=False)
    return table.take(np.sort(reached[reached >= first_node]).astype(np.int64) - first_node)


def _graph(table: NodeTable, count: int) -> tuple[csr_array, Indices]:
    """Edges from each of the first nodes to the symbols in its forms, and each vertex's symbol.

    The vertices are the variables that occur, and then those nodes.
    """
    entries = table.rows.starts[table.starts[: count + 1]]
    cited = table.rows.symbols[: entries[-1]]
    symbols, places = compact(np.append(cited, table.symbols[:count]))
    starts = np.append(np.zeros(len(symbols) - count, np.int64), entries)
    edges = np.ones(len(cited)), places[: len(cited)], starts
    return csr_array(edges, shape=(len(symbols), len(symbols))), symbols


def blocks(model: Model) -> list[Model]:
    """Summands on disjoint variables, smallest first. All purely linear terms form one block.

    The model must have no unused node.
    """
    if len(model.output) <= 1:
        return [model] if model.output else []
    table = model.table
    labels, owners = _components(table)
    if (owners == owners[0]).all():
        return [model]
    outputs: dict[int, Model] = {}
    members, starts = np.argsort(labels, kind="stable"), starts_of(np.bincount(labels))
    for (symbol, value), label in zip(sorted(model.output.items()), owners.tolist(), strict=True):
        if label not in outputs:
            nodes = table.take(members[starts[label] : starts[label + 1]]) if label >= 0 else {}
            outputs[label] = Model(model.dimension, nodes, {})
        outputs[label].output[symbol] = value
    return sorted(outputs.values(), key=lambda block: len(block.nodes))


def _components(table: NodeTable) -> tuple[Indices, Indices]:
    """The block of each node, and of each term of the output; -1 for a variable in no node."""
    output = table.rows.between(len(table.rows) - 1, len(table.rows)).symbols
    graph, symbols = _graph(table, len(table) - 1)
    labels = csgraph.connected_components(graph, connection="weak")[1].astype(np.int64)
    of_nodes = labels[len(symbols) - len(table) + 1 :]
    return of_nodes, np.append(labels, -1)[positions_in(symbols, output)]
