"""The backstop that makes Python code keep a deadline and stay within memory.

Searches check their deadline at each step, but a step's cost depends on the input, and no
placement of checks suits every input. So a thread watches the clock and the process's size, and
raises OutOfTime or MemoryError inside the working thread, as Ctrl-C raises KeyboardInterrupt.
Memory is watched because GMP and FLINT abort the whole process when an allocation fails.
Native calls cannot be entered this way; the long ones go through `solvers.runtime.native`.
"""

import ctypes
import functools
import math
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.memory import lazy_collection

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 0.6  # a search that notices its deadline gets this long to tidy up
_HEADROOM_BYTES = 200 * 2**20  # more than Python allocates between two looks
_GROWTH_BYTES = 20 * 2**20  # freed memory may stay mapped, so only growth counts as running out
_SHARE_OF_MACHINE = 0.9

_watched = threading.local()


def enforce(work: Callable[[], _Result], deadline: Deadline = NEVER) -> _Result:
    """Run `work`; raise OutOfTime soon after the deadline, or MemoryError before memory ends."""
    is_outermost = not getattr(_watched, "is_active", False)
    if not is_outermost and deadline.remaining() == math.inf:
        return work()
    watch = _Watch(deadline, watches_memory=is_outermost)
    try:
        _watched.is_active = True
        watch.start()
        return work()
    finally:
        # Plain assignments come first, as Python delivers no exception before the next call.
        watch.is_over = True
        _watched.is_active = not is_outermost
        watch.wake.set()


def within_memory(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a job that may build millions of exact numbers."""

    @functools.wraps(function)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        with lazy_collection():
            return enforce(lambda: function(*arguments, **options))

    return guarded


class _Watch(threading.Thread):
    def __init__(self, deadline: Deadline, *, watches_memory: bool) -> None:
        super().__init__(daemon=True)
        self.is_over = False
        self.wake = threading.Event()
        self._deadline = deadline
        self._watches_memory = watches_memory
        self._worker = ctypes.c_ulong(threading.get_ident())

    def run(self) -> None:
        if self.wake.wait(_POLL_SECONDS):
            return
        import psutil  # here, as quick work never needs it

        process = psutil.Process()
        size, patience = process.memory_info().vms, _PATIENCE_SECONDS
        while not self.wake.wait(_POLL_SECONDS) and not self.is_over:
            if self._deadline.overdue() > patience:
                patience = self._deadline.overdue() + _PATIENCE_SECONDS / 2
                self._interrupt(OutOfTime)
            elif self._watches_memory and (now := process.memory_info().vms) > size + _GROWTH_BYTES:
                size = now
                if _is_nearly_full(process):
                    self._interrupt(MemoryError)
            elif self._watches_memory:
                size = min(size, now)

    def _interrupt(self, kind: type[BaseException]) -> None:
        raise_in_thread, exception = (
            ctypes.pythonapi.PyThreadState_SetAsyncExc,
            ctypes.py_object(kind),
        )
        if not self.is_over:
            raise_in_thread(self._worker, exception)


def memory_bytes() -> int:
    """The most that this process may use: its cap on address space, or the machine's memory."""
    return min(_caps())


def _caps() -> tuple[int, int]:
    """On address space, and on resident memory."""
    import psutil

    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return cap if cap > 0 else sys.maxsize, int(_SHARE_OF_MACHINE * psutil.virtual_memory().total)


def _is_nearly_full(process: Any) -> bool:
    used, (mapped, resident) = process.memory_info(), _caps()
    return bool(used.vms > mapped - _HEADROOM_BYTES or used.rss > resident)
