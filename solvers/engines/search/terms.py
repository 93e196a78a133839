"""Bound each term of a sum of nonnegative terms by what is left of the function.

A penalty function is often rest + h_1 + ... + h_m, where no h is ever negative and the rest is
short. It is negative only where rest + h_k < 0 for every k. Nothing cancels when the whole sum is
peeled, but these small goals peel well. The terms need not be written as such: the multipliers of
the rows that always hold reveal them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from solvers.engines.epigraph import Epigraph
from solvers.engines.ledger import Ledger
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination, plus
from solvers.kernel.model import Model
from solvers.kernel.proof import GOAL, Row, Weights
from solvers.kernel.rational import ONE

_MOST_NODES_LEFT = 2  # in the rest; with more, the bounded terms would not peel
_MOST_NONZEROS = 300_000  # beyond this, the LP could take seconds


class Terms(NamedTuple):
    rest: Form
    floors: list[Weights]
    """For each term, rows that sum to minus it. The last holds all that are not worth a goal."""
    bounded: list[Form]
    """rest + h, for each term but the last."""


def nonnegative_terms(model: Model, deadline: Deadline) -> Terms | None:
    """The output as a short rest plus terms, if at least two of them hold a concave node."""
    table = model.table
    end = table.rows.starts[-2]
    lowering = table.rows.symbols[end:][table.rows.numerators[end:] < 0]
    stranded = np.setdiff1d(lowering[lowering >= model.dimension], table.rows.symbols[:end])
    if len(stranded) > _MOST_NODES_LEFT or end > _MOST_NONZEROS:
        return None
    split = Epigraph(model, deadline).sparsest()
    if split is None or sum(s >= model.dimension for s in split.rest) > _MOST_NODES_LEFT:
        return None
    by_node: dict[int, Weights] = {}
    for row, weight in split.floors.items():
        by_node.setdefault(row[1], {})[row] = weight
    ledger, bent = Ledger(model), set(model.concave_nodes([model.output]))
    for symbol, node in model.nodes.items():
        if not all(map(bent.isdisjoint, node)):
            bent.add(symbol)
    floors, bounded, others = [], [], Weights()
    for symbol, rows in by_node.items():
        deadline.check()
        if symbol in bent:
            floors.append(rows)
            bounded.append(plus(split.rest, -ONE, _sum(ledger, rows)))
        else:
            others |= rows
    return Terms(split.rest, [*floors, others], bounded) if len(bounded) > 1 else None


def prove_bounds(ledger: Ledger, terms: Terms, deadline: Deadline) -> list[int]:
    """Prove that each of `terms.bounded` is negative, and then the rest; return those atoms.

    Dropping half of the terms at a time takes m log m rows, where one at a time would take m^2.
    """

    def halve(premise: Row, floors: Sequence[Weights]) -> Iterator[int]:
        deadline.check()
        if len(floors) == 1:
            yield premise[1]
            return
        first, second = floors[: len(floors) // 2], floors[len(floors) // 2 :]
        for kept, dropped in ((first, second), (second, first)):
            rows = {premise: ONE} | {row: w for term in dropped for row, w in term.items()}
            yield from halve(("atom", _implied(ledger, rows), 0), kept)

    *atoms, last = halve(GOAL, terms.floors)
    return [*atoms, _implied(ledger, {("atom", last, 0): ONE, **terms.floors[-1]})]


def _implied(ledger: Ledger, rows: Weights) -> int:
    atom = ledger.atom(_sum(ledger, rows))
    ledger.prove({**rows, ("atom", -atom, 0): ONE})
    return atom


def _sum(ledger: Ledger, rows: Weights) -> Form:
    return combination((weight, ledger.inequality(row)[0]) for row, weight in rows.items())
