"""The backstop that makes Python code keep a deadline and stay within memory.

Searches check their deadline at each step, but a step's cost depends on the input, and no
placement of checks suits every input. So a thread watches the clock and the process's size, and
raises OutOfTime or MemoryError inside the working thread, as Ctrl-C raises KeyboardInterrupt.
Memory is watched because GMP and FLINT abort the whole process when an allocation fails.
Native calls cannot be entered this way; the long ones go through `interruptible`.

Code that waits (for a sleep, a socket, a lock or a program) sees no exception until it wakes. So
the programs that its thread started are killed, and a signal wakes it. Signals wake only the main
thread, and not on Windows; elsewhere the work gets a thread of its own, which the caller can leave.
"""

import contextvars
import ctypes
import functools
import gc
import math
import os
import pickle
import selectors
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, NoReturn, ParamSpec, TypeVar

from solvers.kernel.deadline import NEVER, Deadline, OutOfTime, watches
from solvers.kernel.limits import MemoryGauge, lazy_collection, memory_caps

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")

_POLL_SECONDS = 0.02
_PATIENCE_SECONDS = 0.6  # a search that notices its deadline gets this long to tidy up
_CATCHABLE_INTERRUPTS = 2  # a loop that retries after `except Exception` would swallow them all
_THREADS = Path("/proc/self/task")
_QUICK_WORK = 2e8  # word operations; these take a fraction of a second, and a fork costs more
_SET_PARENT_DEATH_SIGNAL = 1

_raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc


class _Overrun(BaseException):
    """OutOfTime, for code that goes on after catching that."""


def enforce(work: Callable[[], _Result], deadline: Deadline = NEVER) -> _Result:
    """Run `work`; raise OutOfTime soon after the deadline, or MemoryError before memory ends."""
    if deadline.remaining() == math.inf:
        return work() if watches.get() else _watched(work, _Watch(deadline))
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and hasattr(signal, "pthread_kill")):
        return _on_own_thread(work, deadline)
    # Programs rarely use this signal, and one that comes late is ignored.
    before = signal.signal(signal.SIGURG, lambda *_: None)
    try:
        return _watched(work, _Watch(deadline, signal.SIGURG))
    finally:
        signal.signal(signal.SIGURG, before or signal.SIG_DFL)


def _watched(work: Callable[[], _Result], watch: "_Watch") -> _Result:
    outer = watches.get()
    try:
        try:
            watches.set((*outer, watch))
            _Watchdog.add(watch)
            return work()
        finally:
            # A plain assignment comes first, as Python delivers no exception before the next call.
            watch.is_over = True
            watches.set(outer)
            with watch.stopping:  # until the work's programs are killed
                pass
    except _Overrun:
        raise OutOfTime from None


def _on_own_thread(work: Callable[[], _Result], deadline: Deadline) -> _Result:
    outcome, stdout = Future[_Result](), sys.stdout
    caller, own = threading.get_ident(), list[_Watch]()

    def run() -> None:
        try:
            own.append(_Watch(deadline, caller=caller))
            outcome.set_result(_watched(work, own[0]))
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    last = max(0.0, deadline.overdue()) + 3 * _PATIENCE_SECONDS
    thread.start()
    try:
        while not wait([outcome], _POLL_SECONDS).done:
            if deadline.overdue() > last:
                raise OutOfTime
    except BaseException:
        for watch in own:
            watch.is_over = True
        if thread.ident and not outcome.done():  # it ends as soon as it wakes
            _raise_in_thread(ctypes.c_ulong(thread.ident), ctypes.py_object(_Overrun))
            sys.stdout = stdout  # which it may have redirected
        raise
    return outcome.result()


def within_memory(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a job that may build millions of exact numbers."""

    @functools.wraps(function)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        with lazy_collection():
            return enforce(lambda: function(*arguments, **options))

    return guarded


class _Watchdog(threading.Thread):
    """One thread looks after all work, and ends with the last. Most work is shorter than a poll.

    It takes no lock, as an outer watch may interrupt `add`. Two of them at once do no harm.
    """

    watched: ClassVar[set["_Watch"]] = set()
    current: ClassVar["_Watchdog | None"] = None

    @classmethod
    def add(cls, watch: "_Watch") -> None:
        cls.watched.add(watch)
        if (current := cls.current) is None or not current.is_alive():
            cls.current = current = cls(daemon=True)
            current.start()

    def run(self) -> None:
        gauge = MemoryGauge()
        while self.watched or _Watchdog.current is self:
            time.sleep(_POLL_SECONDS)
            self.watched.difference_update([w for w in self.watched.copy() if w.is_over])
            if not self.watched and _Watchdog.current is self:
                _Watchdog.current = None  # what is added before this line, the loop still sees
            if self.watched and gauge.is_running_out():
                for watch in self.watched.copy():
                    if watch.is_outermost:
                        watch.interrupt(MemoryError)
            for watch in self.watched.copy():
                watch.keep_time()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Watchdog.watched.clear)


class _Watch:
    def __init__(
        self, deadline: Deadline, waking_signal: int | None = None, caller: int | None = None
    ) -> None:
        self.is_over, self.interrupts, self.stopping = False, 0, threading.Lock()
        self._deadline, self._patience = deadline, _PATIENCE_SECONDS
        self._waking_signal, self._caller = waking_signal, caller
        self._worker: int = threading.get_ident()
        self._worker_task = threading.get_native_id()
        self.is_outermost = all(watch._worker != self._worker for watch in watches.get())
        if deadline.remaining() < math.inf:
            self._earlier_children = _children(self._worker_task)

    def keep_time(self) -> None:
        if self.is_over or self._deadline.overdue() <= self._patience:
            return
        self._patience = self._deadline.overdue() + _PATIENCE_SECONDS / 2
        # They are listed first: the work's own tidying may end a shell, and orphan its children.
        is_alone = all(
            isinstance(thread, _Watchdog) or thread.ident in (self._worker, self._caller)
            for thread in threading.enumerate()
        )
        own = _children(self._worker_task) if _tells_parents() or is_alone else set()
        started = _with_descendants(own - self._earlier_children)
        with self.stopping:
            self.interrupts += 1
            if self.interrupt(OutOfTime if self.interrupts <= _CATCHABLE_INTERRUPTS else _Overrun):
                _kill(started)
                if self._waking_signal is not None:
                    signal.pthread_kill(self._worker, self._waking_signal)

    def interrupt(self, kind: type[BaseException]) -> bool:
        # No call comes between the look and the raising, so the work cannot end in between.
        worker, exception = ctypes.c_ulong(self._worker), ctypes.py_object(kind)
        return not self.is_over and bool(_raise_in_thread(worker, exception))


@functools.cache
def _tells_parents() -> bool:
    """Whether the system tells which thread started a child."""
    return (_THREADS / str(os.getpid()) / "children").exists()


def _children(thread: int) -> set[int]:
    """The children of a thread, or of the whole process where the system does not tell."""
    if hasattr(os, "waitid"):
        try:  # one call that reaps nothing, and spares most jobs the listing
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return set()
    if not _tells_parents():
        import psutil

        return {child.pid for child in psutil.Process().children()}
    try:
        return set(map(int, Path(_THREADS, str(thread), "children").read_bytes().split()))
    except OSError:  # the thread has ended
        return set()


def kill_trees(processes: Iterable[int]) -> None:
    """Kill these processes and all that they started."""
    _kill(_with_descendants(processes))


def _with_descendants(processes: Iterable[int]) -> list[Any]:
    import psutil

    found = []
    for number in processes:
        with suppress(psutil.Error):
            process = psutil.Process(number)
            if "multiprocessing.resource_tracker" not in " ".join(process.cmdline()):  # Python's
                found += [process, *process.children(recursive=True)]
    return found


def _kill(processes: list[Any]) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def memory_bytes() -> int:
    """The most that this process may use: its cap on address space, or the machine's memory."""
    return min(memory_caps())


def interruptible(call: Callable[[], _Result], work: float, deadline: Deadline) -> _Result:
    """A long native call, as into FLINT, in a forked child that a deadline or Ctrl-C can kill.

    `work` estimates its word operations, and its result must be picklable. If the library aborts
    for lack of memory, only the child dies. Without fork, as on Windows, it runs in this process.
    """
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
