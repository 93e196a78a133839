"""What a route is: one technique for deciding whether a block has descent.

A route says whether it applies to a block. Its search is a generator, which yields after each
step the work that the step took, and so can be paused there. It returns what it found. Work is
counted, never timed, so that the same input always takes the same way.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TypeAlias

from solvers.engines import Descent, NoDescent
from solvers.engines.ledger import Ledger
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.model import Model
from solvers.kernel.proof import Proof
from solvers.runtime.workers import SERIAL, Pool


@dataclass(frozen=True)
class GaveUp:
    """The route cannot decide this block, and leaves it to the others."""


Outcome: TypeAlias = Descent | NoDescent | GaveUp
Search: TypeAlias = Generator[float, None, Outcome]
"""Yields work, in units of about a microsecond on a typical machine."""


@dataclass(frozen=True)
class Attempt:
    """One route's try at one block: a normalised model that does not split further."""

    block: Model
    deadline: Deadline
    prove: bool
    counters: Counter[str]
    """Whatever the route likes to count; `-v` prints it."""
    pool: Pool = SERIAL

    def refuted(self, ledger: Ledger, empty: int) -> NoDescent:
        """No descent, by the empty clause `empty` of a ledger."""
        return NoDescent(Proof((), (ledger.refutation(empty),)) if self.prove else None)


@dataclass(frozen=True)
class Route:
    name: str
    applies: Callable[[Model, Deadline], bool]
    search: Callable[[Attempt], Search]
    share: Callable[[Model], float] = lambda _: 1
    """How much of the work on a block it gets, beside a route whose share is 1."""


def is_dense(block: Model) -> bool:
    """Whether long forms in the variables are common. In combinatorial functions they are not."""
    rows = block.table.rows
    lengths = rows.lengths[rows.tally(rows.symbols >= block.dimension) == 0]
    return 8 * int((lengths > 4).sum()) >= len(lengths)


def in_one_step(decide: Callable[[Attempt], Outcome]) -> Callable[[Attempt], Search]:
    """The search of a route that is too quick to need a pause."""

    def search(attempt: Attempt) -> Search:
        yield from ()
        return decide(attempt)

    return search


# Share the work on one block among the routes that apply to it.
#
# No route is best everywhere, and which one is cannot be told in advance. So they take turns, in
# rounds. In each round a route may work until its total reaches its share of the round's budget,
# and the budget grows by half from one to the next. If the best route needs some amount of work,
# the others therefore add at most a constant times as much. Work is counted and never timed, so the
# same input always takes the same way. Every route is exact: the schedule affects the speed alone.

_LOG = logging.getLogger(__name__)
_LOG_SECONDS = 5  # between the lines that show a long search to be alive
_FIRST_BUDGET = 5_000  # about what it costs to start a route
_GROWTH = 1.5


@dataclass
class _Runner:
    search: Search
    share: float
    counters: Counter[str]
    work: float = 0


class RoundRobin:
    """Decides blocks one after another, and keeps each route's counters over all of them."""

    def __init__(
        self, routes: Sequence[Route], pool: Pool, deadline: Deadline, *, prove: bool
    ) -> None:
        self._routes, self._pool, self._deadline, self._prove = routes, pool, deadline, prove
        self._counters: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._logged = time.monotonic()

    def decide(self, block: Model) -> Descent | NoDescent:
        with ExitStack() as cleanup:
            runners, budget = self._started(block, cleanup), float(_FIRST_BUDGET)
            while True:
                paused = []
                for runner in runners:
                    outcome = self._advance(runner, budget * runner.share)
                    if outcome is None:
                        paused.append(runner)
                    elif not isinstance(outcome, GaveUp):
                        runner.counters["blocks decided"] += 1
                        return outcome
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

    def _advance(self, runner: _Runner, allowance: float) -> Outcome | None:
        """Let a route work until it ends, or has used its allowance."""
        while runner.work < allowance:
            self._deadline.check()
            try:
                step = next(runner.search)
            except StopIteration as end:
                outcome: Outcome = end.value
                return outcome
            runner.work += step
            runner.counters["work"] += round(step)
            if time.monotonic() > self._logged + _LOG_SECONDS:
                self.log()
        return None
