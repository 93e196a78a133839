"""Run picklable jobs in this process, on several, or on a Dask cluster, with results in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, Sat2StatError, import_extra
from solvers.runtime.watchdog import kill_trees

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BACKLOG = 64  # results for each worker that may wait behind a slow job
_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.1
_Submit: TypeAlias = Callable[..., Future[Any]]


@dataclass(frozen=True)
class Pool:
    """The workers of one search, whose waiting keeps the search's deadline."""

    size: int = 1
    submit: _Submit | None = None
    deadline: Deadline = NEVER

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        """The results in order. The function and the items must be picklable."""
        if self.submit is None:
            return map(function, items)
        # One job waits behind each worker, which then need not idle while the search does.
        return _results(partial(self.submit, function), items, lambda: 2 * self.size, self.deadline)


SERIAL = Pool()


def in_order(
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Generator[_Result, None, None]:
    """`map(function, items)`, with at most `jobs` at once; None is every core or Dask thread.

    One job without a scheduler runs in this process. Items are drawn only as they are needed.
    Close the generator, as with `contextlib.closing`, to stop the workers early.
    """
    if jobs == 1 and scheduler is None:
        yield from map(function, items)
        return
    workers = _processes(jobs or cores()) if scheduler is None else _cluster(scheduler, jobs)
    with workers as (submit, width):
        yield from _results(partial(submit, function), items, width, NEVER)


@contextmanager
def pool_of(jobs: int | None, scheduler: str | None, deadline: Deadline) -> Iterator[Pool]:
    """The pool for one search; by default this process alone. Workers start with the first job."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be 1 or more, not {jobs!r}")
    if scheduler is None and jobs in (None, 1):
        yield SERIAL
        return
    # A fork is ready at once, where a new interpreter would import for over a second.
    start = "fork" if sys.platform == "linux" else "spawn"
    workers = _processes(jobs or 1, start) if scheduler is None else _cluster(scheduler, jobs)
    with workers as (submit, width):
        yield Pool(width(), submit, deadline)


def _results(
    submit: _Submit, items: Iterable[object], width: Callable[[], int], deadline: Deadline
) -> Generator[Any, None, None]:
    waiting = iter(items)
    started: deque[Future[Any]] = deque()
    try:
        while True:
            deadline.check()
            running, most = [future for future in started if not future.done()], width()
            room = min(most - len(running), _BACKLOG * most - len(started))
            for item in islice(waiting, max(0, room)):
                started.append(submit(item))
                running.append(started[-1])
            if not started:
                return
            if started[0].done():
                yield started.popleft().result()
            else:
                wait(running, _POLL_SECONDS, FIRST_COMPLETED)
    finally:
        for future in started:
            future.cancel()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _processes(count: int, start: str = "spawn") -> Iterator[tuple[_Submit, Callable[[], int]]]:
    executor = ProcessPoolExecutor(count, multiprocessing.get_context(start), _follow_parent)
    own: set[multiprocessing.process.BaseProcess] = set()

    def submit(*call: Any) -> Future[Any]:
        others = set(multiprocessing.active_children())
        with _interrupts_held():
            try:
                return executor.submit(*call)
            finally:
                own.update(set(multiprocessing.active_children()) - others)

    try:
        yield submit, lambda: count
    except BrokenExecutor:
        raise Sat2StatError("a worker process died; try again with --jobs 1") from None
    finally:
        kill_trees(process.pid for process in own if process.pid and process.is_alive())
        executor.shutdown(cancel_futures=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker inherits the blocked signal, so Ctrl-C reaches only us, even while it starts."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _follow_parent() -> None:
    """End with the parent, however that ends, and leave Ctrl-C to it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str, jobs: int | None) -> Iterator[tuple[_Submit, Callable[[], int]]]:
    with dask_client(address) as client:
        executor = client.get_executor(pure=False)
        try:
            yield executor.submit, lambda: jobs or dask_threads(client)
        finally:
            executor.shutdown(wait=False)


def dask_threads(client: Any) -> int:
    return max(1, int(sum(client.nthreads().values())))


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    """A client of the scheduler. A failure of the cluster becomes an error that names it."""
    distributed = import_extra("distributed", "bench")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None
    with client:
        try:
            yield client
        except Sat2StatError:
            raise
        except distributed.KilledWorker:
            raise Sat2StatError(f"{address}: every worker that took one job was lost") from None
        except Exception as error:  # Dask passes on any remote error
            cause = str(error.__cause__ or error).strip().rpartition("\n")[2][:200]
            raise Sat2StatError(
                f"{address}: the cluster failed ({cause or type(error).__name__}). "
                "Its scheduler and workers all need sat2stat installed"
            ) from None
