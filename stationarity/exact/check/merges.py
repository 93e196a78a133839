"""Check and apply merges: if z = c w, then abs(z) = abs(c) abs(w).

All merged nodes are replaced at once, and the claims compared afterwards. That is no circle: a
claim is about a node and an earlier one, whose forms hold only earlier nodes still, and so the
claims hold by induction on the node.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import scaled, substituted
from solvers.kernel.integers import Indices
from solvers.kernel.lists import chunks, positions_in
from solvers.kernel.model import Model
from solvers.kernel.node_table import NodeTable
from solvers.kernel.proof import Merge, Merges
from solvers.kernel.rows import Rows
from stationarity.exact.check.outcome import Invalid, require

_FEW_NONZEROS = 200  # below this, dictionaries beat the fixed cost of arrays
_CHUNK_NONZEROS = 1 << 21  # a fraction of a second between looks at the deadline

_Merged = tuple[Model, Indices]
"""The model after the merges, and the merged nodes whose claims are false."""


def apply_merges(model: Model, merges: Sequence[Merge], deadline: Deadline) -> Model:
    """The same function without the merged nodes."""
    if not merges:
        return model
    _check_nodes(model, merges)
    if model.nonzeros() <= _FEW_NONZEROS:
        merged, false = _in_forms(model, list(merges))
    else:
        merged, false = _in_arrays(model, Merges.of(merges), deadline)
    if len(false):
        raise Invalid(f"the merge of node {false.min()} does not hold")
    return merged


def _check_nodes(model: Model, merges: Sequence[Merge]) -> None:
    nodes, sources, targets = _named(merges)
    symbols, is_switch = _switches(model)
    merged, kept = positions_in(symbols, nodes), positions_in(symbols, targets)
    require(bool((merged >= 0).all()), "a merge names a node that does not exist")
    counts = np.bincount(merged, minlength=len(symbols))
    require(bool(counts.max() == 1), "a node is merged twice")
    require(bool(is_switch[merged].all()), "a merged node is a maximum")
    is_earlier = (kept >= 0).all() and (targets < sources).all()
    usable = is_earlier and is_switch[kept].all() and not counts[kept].any()
    require(bool(usable), "a node is not merged into an earlier absolute value that remains")


def _named(merges: Sequence[Merge]) -> tuple[Indices, Indices, Indices]:
    """All merged nodes; those whose factor is not 0; and the nodes into which these go."""
    if isinstance(merges, Merges):
        return merges.nodes, merges.nodes[merges.targets.owners], merges.targets.symbols
    try:
        sources = np.array([merge.node for merge in merges if merge.factor], np.int64)
        targets = np.array([merge.into for merge in merges if merge.factor], np.int64)
        return np.array([merge.node for merge in merges], np.int64), sources, targets
    except OverflowError:
        raise Invalid("a merge names a node that does not exist") from None


def _switches(model: Model) -> tuple[Indices, NDArray[np.bool_]]:
    """The symbols of the nodes, and which of them are absolute values."""
    if isinstance(nodes := model.nodes, NodeTable):
        return nodes.symbols, nodes.sizes == 1
    return np.array([*nodes], np.int64), np.array([len(node) == 1 for node in nodes.values()], bool)


def _in_forms(model: Model, merges: list[Merge]) -> _Merged:
    replacements = {node: {into: abs(factor)} if factor else {} for node, into, factor in merges}
    nodes = {
        symbol: tuple([substituted(form, replacements) for form in node])
        for symbol, node in model.nodes.items()
    }
    false = [
        node
        for node, into, factor in merges
        if nodes[node][0] != (scaled(factor, nodes[into][0]) if factor else {})
    ]
    left = {symbol: node for symbol, node in nodes.items() if symbol not in replacements}
    output = substituted(model.output, replacements)
    return Model(model.dimension, left, output), np.array(false, np.int64)


def _in_arrays(model: Model, merges: Merges, deadline: Deadline) -> _Merged:
    table, order = model.table, np.argsort(merges.nodes, kind="stable")
    nodes, targets = merges.nodes[order], merges.targets.take(order)
    replacements = targets.with_numerators(np.abs(targets.numerators))
    pieces = []
    for span in chunks(table.rows.starts, max(_CHUNK_NONZEROS, len(nodes))):
        deadline.check()
        pieces.append(table.rows.between(*span).substituted(nodes, replacements))
    rows = Rows.stack(*pieces)
    deadline.check()
    merged, kept = table.positions(nodes), table.positions(targets.symbols)
    holds = rows.take(table.starts[merged]).equal(targets.with_symbols(table.starts[kept]) @ rows)
    left = NodeTable(table.symbols, table.starts, rows).take(
        np.delete(np.arange(len(table)), merged)
    )
    return Model.from_table(model.dimension, left), nodes[~holds]
