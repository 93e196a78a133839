"""The fast exact engine. It picks its routes, block by block, from the function's structure.

A sum of functions in disjoint variables, each zero at the origin, has descent exactly when one of
them has. So the model is split into such blocks, and their proofs are joined at the end.
"""

import logging
from collections.abc import Sequence

from solvers.engines import Descent, NoDescent
from solvers.engines.normalise import blocks, normalise
from solvers.engines.search import (
    boxes,
    clauses,
    cuts,
    likq,
    rays,
    relaxation,
    sampling,
    tables,
    unopposed,
    zonotope,
)
from solvers.engines.search.route import RoundRobin, Route
from solvers.kernel.deadline import Deadline
from solvers.kernel.model import Model
from solvers.kernel.proof import Part, Proof
from solvers.runtime.workers import SERIAL, Pool

_LOG = logging.getLogger(__name__)

ROUTES = (
    likq.ROUTE,
    relaxation.ROUTE,
    unopposed.ROUTE,
    zonotope.ROUTE,
    sampling.ROUTE,
    rays.ROUTE,
    tables.ROUTE,
    clauses.ROUTE,
    boxes.ROUTE,
    cuts.ROUTE,
)
"""In the order in which they start. A new route is one file and one entry here."""


def find_descent(
    model: Model,
    deadline: Deadline,
    *,
    prove: bool,
    routes: Sequence[Route] = ROUTES,
    pool: Pool = SERIAL,
) -> Descent | NoDescent:
    model, merges = normalise(model, deadline)
    summands = blocks(model)
    _LOG.info("kinks %d, merged %d, blocks %d", len(model.nodes), len(merges), len(summands))
    schedule = RoundRobin(routes, pool, deadline, prove=prove)
    parts: list[Part] = []
    try:
        for block in summands:
            outcome = schedule.decide(block)
            if isinstance(outcome, Descent):
                return outcome
            if outcome.proof is not None:
                parts += outcome.proof.parts
    finally:
        schedule.log()
    return NoDescent(Proof(merges, tuple(parts)) if prove else None)
