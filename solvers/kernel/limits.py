"""Limits on sizes and memory, checked before it is spent. `docs/formats.md` has the main ones."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from solvers.kernel.errors import LimitError

FILE_BYTES = 256 * 2**20
CERTIFICATE_BYTES = 2**30
ARRAY_BYTES = 2**31
VARIABLES = 10_000_000
LITERALS = 20_000_000
MATRIX_SIDE = 30_000_000
NONZEROS = 20_000_000
DENSE_CELLS = 100_000_000
SOURCE_MATRIX_CELLS = 4_000_000
CONVEX_SAMPLES = 1_000
DIGITS = 100_000
EXPONENT = 1_000
NESTED_DIGITS = 1_000_000
CHAIN_NONZEROS = 6_000_000


def require_within(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        shown = f"{amount:,}" if amount < 10**30 else "over 10^30"
        raise LimitError(f"{shown} {what}; the limit is {limit:,}")
    require_room()


# Notice that memory runs out before it does: GMP and FLINT abort when an allocation fails.
#
# Readers and checkers look for themselves, through `require_room`, so that no other thread has to
# interrupt them. Each look at a deadline or at a size limit includes it.

_POLL_SECONDS = 0.02
_HEADROOM_BYTES = 200 * 2**20  # more than Python allocates between two looks
_GROWTH_BYTES = 20 * 2**20  # freed memory may stay mapped, so only growth counts as running out
_SHARE_OF_MACHINE = 0.9


class MemoryGauge:
    def __init__(self) -> None:
        self._size = sys.maxsize
        self.next_look = time.monotonic() + _POLL_SECONDS

    def is_running_out(self) -> bool:
        import psutil  # here, as quick work never needs it

        used, self.next_look = psutil.Process().memory_info(), time.monotonic() + _POLL_SECONDS
        if used.vms <= self._size + _GROWTH_BYTES:
            self._size = min(self._size, used.vms)
            return False
        self._size, (mapped, resident) = used.vms, memory_caps()
        return bool(used.vms > mapped - _HEADROOM_BYTES or used.rss > resident)


_gauge = ContextVar[MemoryGauge | None]("gauge", default=None)


def memory_caps() -> tuple[int, int]:
    """On address space, and on resident memory."""
    import psutil

    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if hasattr(psutil, "RLIMIT_AS") else -1
    return cap if cap > 0 else sys.maxsize, int(_SHARE_OF_MACHINE * psutil.virtual_memory().total)


def require_room() -> None:
    if (gauge := _gauge.get()) and time.monotonic() > gauge.next_look and gauge.is_running_out():
        raise MemoryError


@contextmanager
def checking_memory() -> Iterator[None]:
    """For a job that may build millions of exact numbers. Outside, `require_room` does nothing."""
    token = _gauge.set(_gauge.get() or MemoryGauge())
    try:
        with lazy_collection():
            yield
    finally:
        _gauge.reset(token)


@contextmanager
def lazy_collection() -> Iterator[None]:
    """Collect rarely while inside. Forms and proofs hold no cycles, so little is left waiting."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 1_000_000) if before[0] else 0, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
