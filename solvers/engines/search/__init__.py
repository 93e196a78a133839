"""The fast exact engine. It picks its route, block by block, from the function's structure."""

from solvers.engines import Descent, NoDescent
from solvers.engines.ledger import Ledger
from solvers.engines.normalise import blocks, normalise
from solvers.engines.search.cdcl import decide_by_clauses
from solvers.engines.search.likq import decide_under_likq
from solvers.engines.search.peel import peel
from solvers.engines.search.zonotope import decide_containment, is_containment
from solvers.exact.spans import unopposed_descent
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import Proof


def find_descent(model: Model, deadline: Deadline, *, prove: bool) -> Descent | NoDescent:
    model, merges = normalise(model, deadline)
    parts = []
    for block in blocks(model):
        ledger = Ledger(block)
        outcome = _decide_block(ledger, deadline, prove)
        if isinstance(outcome, Descent):
            return outcome
        if prove:
            assert outcome is not None
            parts.append(ledger.refutation(outcome))
    return NoDescent(Proof(merges, tuple(parts)) if prove else None)


def _decide_block(ledger: Ledger, deadline: Deadline, prove: bool) -> Descent | int | None:
    """A direction, or the empty clause in the ledger; without `prove` that may be None."""
    if (outcome := decide_under_likq(ledger, deadline)) is not None:
        return outcome
    if (direction := unopposed_descent(ledger.model, deadline)) is not None:
        return Descent(direction)
    if is_containment(ledger.model, deadline):
        return decide_containment(ledger, deadline, prove)
    return decide_by_clauses(ledger, peel(ledger.model, deadline), deadline, prove)
