"""Run picklable jobs on local processes or on a Dask cluster, with the results in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from solvers.kernel.errors import InputError, Sat2StatError, import_extra

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_BACKLOG = 64  # results for each worker that may wait behind a slow job
_CONNECT_SECONDS = 10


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
    waiting = iter(items)
    started: deque[Future[_Result]] = deque()
    with _processes(jobs or cores()) if scheduler is None else _cluster(scheduler, jobs) as pool:
        while True:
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
                wait(running, return_when=FIRST_COMPLETED)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _processes(count: int) -> Iterator[_Pool]:
    executor = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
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
