"""Check and apply merges: if z = c w, then abs(z) = abs(c) abs(w).

All merged nodes are replaced at once, and the claims compared afterwards. That is no circle: a
claim is about a node and an earlier one, whose forms hold only earlier nodes still, and so the
claims hold by induction on the node.
"""

from collections.abc import Sequence

import numpy as np

from solvers.kernel.chunks import chunks
from solvers.kernel.deadline import Deadline
from solvers.kernel.integers import Indices
from solvers.kernel.lists import positions_in
from solvers.kernel.model import Model
from solvers.kernel.node_table import NodeTable
from solvers.kernel.proof import Merge, Merges
from solvers.kernel.rows import Rows
from stationarity.checker.outcome import Invalid, require

_CHUNK_NONZEROS = 1 << 21  # a fraction of a second between looks at the deadline


def apply_merges(model: Model, merges: Sequence[Merge], deadline: Deadline) -> Model:
    """The same function without the merged nodes."""
    if not merges:
        return model
    nodes, targets = _in_order(merges)
    table = model.table
    symbols = table.symbols[:-1]  # the last is the output's
    merged, kept = positions_in(symbols, nodes), positions_in(symbols, targets.symbols)
    require(bool((nodes[1:] > nodes[:-1]).all()), "a node is merged twice")
    require(bool((merged >= 0).all()), "a merge names a node that does not exist")
    is_left = np.ones(len(table), bool)
    is_left[merged] = False
    is_switch = table.sizes == 1
    require(bool(is_switch[merged].all()), "a merged node is a maximum")
    is_earlier = (kept >= 0).all() and (kept < merged[targets.owners]).all()
    usable = is_earlier and is_switch[kept].all() and is_left[kept].all()
    require(bool(usable), "a node is not merged into an earlier absolute value that remains")

    replacements = targets.with_numerators(np.abs(targets.numerators))
    pieces = []
    for span in chunks(table.rows.starts, max(_CHUNK_NONZEROS, len(nodes))):
        deadline.check()
        pieces.append(table.rows.between(*span).substituted(nodes, replacements))
    rows = Rows.stack(*pieces)
    deadline.check()
    holds = rows.take(table.starts[merged]).equal(targets.with_symbols(table.starts[kept]) @ rows)
    require(bool(holds.all()), f"the merge of node {nodes[holds.argmin()]} does not hold")
    left = NodeTable(table.symbols, table.starts, rows).take(np.flatnonzero(is_left))
    return Model.from_table(model.dimension, left)


def _in_order(merges: Sequence[Merge]) -> tuple[Indices, Rows]:
    try:
        held = Merges.of(merges)
    except OverflowError:
        raise Invalid("a merge names a node that does not exist") from None
    order = np.argsort(held.nodes, kind="stable")
    return held.nodes[order], held.targets.take(order)
