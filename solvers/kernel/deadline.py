"""Cooperative time limits."""

import math
import sys
import time
from contextvars import ContextVar
from typing import Any

from solvers.kernel.errors import InputError, Sat2StatError
from solvers.kernel.limits import require_room


class OutOfTime(Sat2StatError):
    """Unwinds a search; callers turn it into the verdict "unknown"."""


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not seconds > 0:
            raise InputError(f"the time limit must be a positive number of seconds, not {seconds}")
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    def check(self) -> None:
        if time.monotonic() > self._end:
            raise OutOfTime
        require_room()

    def remaining(self) -> float:
        return max(0.0, -self.overdue())

    def overdue(self) -> float:
        """The seconds since the deadline; negative before it."""
        return time.monotonic() - self._end

    def __reduce__(self) -> tuple[type["Deadline"], tuple[float]]:
        """Another machine has another clock, so what travels is the time that is left."""
        return Deadline, (max(self.remaining(), sys.float_info.min),)

    def expire(self) -> None:
        """Stop whoever works under this deadline, at their next check."""
        self._end = min(self._end, time.monotonic())


NEVER = Deadline()


watches = ContextVar[tuple[Any, ...]]("watches", default=())
"""The watchdog's records of the current work. Each counts its `interrupts`."""


def require_uninterrupted() -> None:
    """Raise OutOfTime again if it was raised into this work, where a user's code may catch it."""
    if any(watch.interrupts for watch in watches.get()):
        raise OutOfTime
