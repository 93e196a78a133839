"""Run picklable jobs on local processes or on a Dask cluster, with the results in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, Sat2StatError, import_extra
from solvers.runtime.crew import SOLO, Crew

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_BACKLOG = 64  # results for each worker that may wait behind a slow job
_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.1


class _Pool(NamedTuple):
    submit: Callable[..., Future[Any]]
    width: Callable[[], int]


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
    with _processes(jobs or cores()) if scheduler is None else _cluster(scheduler, jobs) as pool:
        yield from _results(pool, function, items, NEVER)


class _Workers:
    """A search's crew, whose waiting keeps the search's deadline."""

    def __init__(self, pool: _Pool, deadline: Deadline) -> None:
        self._pool, self._deadline = pool, deadline
        self.size = pool.width()

    def map(
        self, function: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        # One job waits behind each worker, which then need not idle while the search does.
        ahead = self._pool._replace(width=lambda: 2 * self.size)
        return _results(ahead, function, items, self._deadline)


@contextmanager
def crew_of(jobs: int | None, scheduler: str | None, deadline: Deadline) -> Iterator[Crew]:
    """The crew for one search; by default this process alone. Workers start with the first job."""
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be 1 or more, not {jobs!r}")
    if scheduler is not None:
        with _cluster(scheduler, jobs) as pool:
            yield _Workers(pool, deadline)
    elif jobs is None or jobs == 1:
        yield SOLO
    else:
        # A fork is ready at once, where a new interpreter would import for over a second.
        with _processes(jobs, "fork" if sys.platform == "linux" else "spawn") as pool:
            yield _Workers(pool, deadline)


def _results(
    pool: _Pool, function: Callable[[_Item], _Result], items: Iterable[_Item], deadline: Deadline
) -> Generator[_Result, None, None]:
    waiting = iter(items)
    started: deque[Future[_Result]] = deque()
    try:
        while True:
            deadline.check()
            width = pool.width()
            running = [future for future in started if not future.done()]
            room = min(width - len(running), _BACKLOG * width - len(started))
            for item in islice(waiting, max(0, room)):
                started.append(pool.submit(function, item))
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
def _processes(count: int, start: str = "spawn") -> Iterator[_Pool]:
    executor = ProcessPoolExecutor(count, multiprocessing.get_context(start), _follow_parent)
    own: set[multiprocessing.process.BaseProcess] = set()

    def submit(*call: Any) -> Future[Any]:
        # A worker inherits the blocked signal, so Ctrl-C reaches only us, even while it starts.
        others = set(multiprocessing.active_children())
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return executor.submit(*call)
        finally:
            own.update(set(multiprocessing.active_children()) - others)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        yield _Pool(submit, lambda: count)
    except BrokenExecutor:
        raise Sat2StatError("a worker process died; try again with --jobs 1") from None
    finally:
        for process in own:
            process.kill()
        executor.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """End with the parent, however that ends."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str, jobs: int | None) -> Iterator[_Pool]:
    distributed = import_extra("distributed", "bench")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None
    with client:
        executor = client.get_executor(pure=False)
        try:
            yield _Pool(executor.submit, lambda: jobs or max(1, sum(client.nthreads().values())))
        except Sat2StatError:
            raise
        except Exception as error:  # Dask passes on any remote error
            cause = str(error.__cause__ or error).strip().rpartition("\n")[2][:200]
            raise Sat2StatError(
                f"{address}: the cluster failed ({cause or type(error).__name__}). "
                "Its scheduler and workers all need sat2stat installed"
            ) from None
        finally:
            executor.shutdown(wait=False)
