"""The fast exact engine. It picks its routes, block by block, from the function's structure.

A sum of functions in disjoint variables, each zero at the origin, has descent exactly when one of
them has. So the model is split into such blocks, and their proofs are joined at the end.

No route is best everywhere, and which one is cannot be told in advance. So they take turns, in
rounds. In each round a route may work until its total reaches its share of the round's budget,
and the budget grows by half from one to the next. If the best route needs some amount of work,
the others therefore add at most a constant times as much. Every route is exact: the schedule
affects the speed alone.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from solvers.engines import Descent, NoDescent
from solvers.engines.normalise import blocks, normalise
from solvers.engines.search import (
    boxes,
    clauses,
    cuts,
    polynomial,
    rays,
    sampling,
    tables,
    zonotope,
)
from solvers.engines.search.route import Attempt, Route, Search
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.model import Model
from solvers.kernel.proof import Part, Proof
from solvers.runtime.workers import SERIAL, Pool

_LOG = logging.getLogger(__name__)
_LOG_SECONDS = 5  # between the lines that show a long search to be alive
_FIRST_BUDGET = 5_000  # about what it costs to start a route
_GROWTH = 1.5

ROUTES = (
    polynomial.LIKQ,
    polynomial.RELAXATION,
    polynomial.UNOPPOSED,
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
    schedule, parts = _Schedule(routes, pool, deadline, prove), list[Part]()
    try:
        for block in summands:
            with ExitStack() as cleanup:
                outcome = schedule.decide(block, cleanup)
            if isinstance(outcome, Descent):
                return outcome
            if outcome.proof is not None:
                parts += outcome.proof.parts
    finally:
        schedule.log()
    return NoDescent(Proof(merges, tuple(parts)) if prove else None)


@dataclass
class _Runner:
    search: Search
    share: float
    counters: Counter[str]
    work: float = 0


class _Schedule:
    """Decides blocks one after another, and keeps each route's counters over all of them."""

    def __init__(self, routes: Sequence[Route], pool: Pool, deadline: Deadline, prove: bool):
        self._routes, self._pool, self._deadline, self._prove = routes, pool, deadline, prove
        self._counters: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._logged = time.monotonic()

    def decide(self, block: Model, cleanup: ExitStack) -> Descent | NoDescent:
        runners, budget = self._started(block, cleanup), float(_FIRST_BUDGET)
        while True:
            paused = []
            for runner in runners:
                try:
                    self._advance(runner, budget * runner.share)
                    paused.append(runner)
                except StopIteration as end:
                    if isinstance(end.value, Descent | NoDescent):
                        runner.counters["blocks decided"] += 1
                        return end.value
            if not paused:
                raise Undecided("none of the chosen routes decides this function")
            runners, budget = iter(paused), budget * _GROWTH

    def log(self) -> None:
        self._logged = time.monotonic()
        for name, counters in self._counters.items():
            _LOG.info("route %s: %s", name, ", ".join(f"{k} {v:,}" for k, v in counters.items()))

    def _started(self, block: Model, cleanup: ExitStack) -> Iterator[_Runner]:
        """A route is not even asked whether it applies until its first turn has come."""
        for route in self._routes:
            if route.applies(block, self._deadline):
                counters = self._counters[route.name]
                counters["blocks tried"] += 1
                attempt = Attempt(block, self._deadline, self._prove, counters, self._pool)
                search = cleanup.enter_context(closing(route.search(attempt)))
                yield _Runner(search, route.share(block), counters)

    def _advance(self, runner: _Runner, allowance: float) -> None:
        while runner.work < allowance:
            self._deadline.check()
            step = next(runner.search)
            runner.work += step
            runner.counters["work"] += round(step)
            if time.monotonic() > self._logged + _LOG_SECONDS:
                self.log()
