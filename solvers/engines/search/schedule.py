"""Share the work on one block among the routes that apply to it.

Routes start in their order, each only when those before it have paused or given up. From then on,
the one that has worked least takes the next step. Of the routes that always decide, only the
first runs. Every route is exact, so the schedule affects the speed alone.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing

from solvers.engines import Descent, NoDescent
from solvers.engines.search.route import Attempt, GaveUp, Route, Search
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import Undecided
from solvers.kernel.model import Model

_LOG = logging.getLogger(__name__)
_LOG_SECONDS = 5  # between the lines that show a long search to be alive


class Schedule:
    """Decides blocks one after another, and keeps each route's counters over all of them."""

    def __init__(self, routes: Sequence[Route], deadline: Deadline, *, prove: bool) -> None:
        self._routes, self._deadline, self._prove = routes, deadline, prove
        self._counters: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._logged = time.monotonic()

    def decide(self, block: Model) -> Descent | NoDescent:
        waiting = self._applicable(block)
        searches: dict[str, Search] = {}
        work: dict[str, float] = {}
        with ExitStack() as cleanup:
            while True:
                self._deadline.check()
                if (route := next(waiting, None)) is not None:
                    counters = self._counters[route.name]
                    counters["blocks tried"] += 1
                    search = route.search(Attempt(block, self._deadline, self._prove, counters))
                    searches[route.name] = cleanup.enter_context(closing(search))
                    work[route.name] = 0
                if not work:
                    raise Undecided("none of the chosen routes decides this function")
                name = min(work, key=work.__getitem__) if route is None else route.name
                try:
                    work[name] += next(searches[name])
                except StopIteration as end:
                    outcome: Descent | NoDescent | GaveUp = end.value
                    if not isinstance(outcome, GaveUp):
                        self._counters[name]["blocks decided"] += 1
                        return outcome
                    del work[name]
                if time.monotonic() > self._logged + _LOG_SECONDS:
                    self.log()

    def log(self) -> None:
        self._logged = time.monotonic()
        for name, counters in self._counters.items():
            _LOG.info("route %s: %s", name, ", ".join(f"{k} {v:,}" for k, v in counters.items()))

    def _applicable(self, block: Model) -> Iterator[Route]:
        has_decider = False
        for route in self._routes:
            if not (route.always_decides and has_decider) and route.applies(block, self._deadline):
                has_decider = has_decider or route.always_decides
                yield route
