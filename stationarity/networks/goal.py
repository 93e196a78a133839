"""What a user asks of the robust test, and the time that it has."""

import math
from dataclasses import dataclass
from typing import Protocol

from solvers.kernel.deadline import Deadline
from stationarity.problems.notions import Notion

_ROOM_FOR_PROOF = 0.5  # the search stops at this share of eps, since balls give a larger bound
_SEARCH_SHARE = 0.7  # of the time limit; the rest is kept for the proof
_GRACE_SECONDS = 0.5  # past the limit, whatever still runs is stopped


class Found(Protocol):
    @property
    def epsilon(self) -> float: ...
    @property
    def delta(self) -> float: ...
    @property
    def is_convex(self) -> bool: ...


@dataclass(frozen=True)
class Goal:
    radius: float
    notion: Notion
    eps: float | None

    def admits(self, found: Found) -> bool:
        is_usable = found.is_convex or self.notion == Notion.CLARKE
        return is_usable and found.delta <= self.radius and math.isfinite(found.epsilon)

    def is_met_by(self, found: Found) -> bool:
        return (
            self.eps is not None
            and self.admits(found)
            and found.epsilon < _ROOM_FOR_PROOF * self.eps
        )


class Clock:
    def __init__(self, timeout: float | None) -> None:
        self.is_limited = Deadline(timeout).remaining() < math.inf
        self.search = Deadline(None if timeout is None else timeout * _SEARCH_SHARE)
        self.end = Deadline(timeout + _GRACE_SECONDS if timeout else timeout)
        limit = f"the time limit of {timeout or math.inf:g} s"
        self.search_stopped = f"the search stopped at its share of {limit}"
        self.proof_stopped = f"the proof did not fit in {limit}"
