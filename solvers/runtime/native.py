"""Long native calls, such as those into FLINT, which neither a deadline nor Ctrl-C can interrupt.

Such a call runs in a forked child. The parent waits, stays responsive, and kills the child when
it must stop. If the library aborts for lack of memory, only the child dies. Where there is no
fork, as on Windows, the call runs in this process.
"""

import ctypes
import gc
import os
import pickle
import selectors
import signal
import sys
from collections.abc import Callable
from typing import NoReturn, TypeVar

from solvers.kernel.deadline import Deadline

_Result = TypeVar("_Result")

_QUICK_WORK = 2e8  # word operations; these take a fraction of a second, and a fork costs more
_POLL_SECONDS = 0.05
_SET_PARENT_DEATH_SIGNAL = 1


def interruptible(call: Callable[[], _Result], work: float, deadline: Deadline) -> _Result:
    """The result of `call`, which must be picklable. `work` estimates its word operations."""
    if work < _QUICK_WORK or not hasattr(os, "fork"):
        return call()
    deadline.check()
    reading, writing = os.pipe()
    if not (child := os.fork()):
        _answer(call, writing)
    try:
        os.close(writing)
        with selectors.DefaultSelector() as selector:  # select() fails on descriptors above 1,024
            selector.register(reading, selectors.EVENT_READ)
            while not selector.select(_POLL_SECONDS):
                deadline.check()
        with open(reading, "rb", closefd=False) as stream:
            result: _Result = pickle.load(stream)
    except (EOFError, pickle.UnpicklingError):
        raise MemoryError from None
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(reading)
    if isinstance(result, Exception):
        raise result
    return result


def _answer(call: Callable[[], object], pipe: int) -> NoReturn:
    try:
        gc.disable()  # collecting the parent's objects could wait for threads that the child lacks
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        for stream_number in (1, 2):  # an aborting library prints, and the parent reports
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream_number)
        try:
            result = call()
        except Exception as error:
            result = error
        with open(pipe, "wb") as stream:
            pickle.dump(result, stream)
    finally:
        os._exit(0)
