"""Run every tester on every instance of a suite, here or on a Dask cluster."""

import math
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from itertools import islice, product
from typing import Any

from sat2stat.bench.results import Journal, Plan, Run
from sat2stat.bench.runs import RunJob, described, execute, facts, this_machine
from sat2stat.bench.testers import testers_from, version_of
from sat2stat.manifest import read_manifest
from solvers.kernel.errors import InputError, Sat2StatError, import_extra
from solvers.runtime.supervisor import Supervisors
from solvers.runtime.workers import cores, dask_client, dask_threads
from stationarity.files.files import PathLike


def run_campaign(
    suite: PathLike,
    testers: Any,
    results: PathLike,
    *,
    timeout: float = 60,
    memory_mb: float = 4096,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[Run, int, int], None] | None = None,
    mix_versions: bool = False,
) -> dict[str, int]:
    """Run every tester on every instance of a suite, appending the runs that `results` lacks.

    Parameters
    ----------
    suite : path
        A folder that `generate` wrote.
    testers : list or dict
        Built-in names, TOML files and functions, or a map from names to them. A function takes a
        problem, and returns a verdict, a descent direction or a `Result`.
    results : path
        A file with one JSON line for each run. The same call resumes it.
    timeout, memory_mb : float
        Each run's limits, in seconds and megabytes.
    jobs : int, optional
        How many runs at once; by default one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to run on. Its workers need no shared file system.
    progress : function, optional
        Called with each run, the number done and the total.
    mix_versions : bool
        Go on, with a warning, when a tester's version is not the one in `results`.

    Returns
    -------
    dict
        How many of the new runs had each outcome.

    Raises
    ------
    InputError
        If the suite, a tester or a limit cannot be used, or `results` holds runs of another tester
        of the same name, or of another version of it.
    Sat2StatError
        If the cluster fails, or a run is lost with its worker. The other runs are recorded.

    Examples
    --------
    >>> from sat2stat import generate, run_campaign
    >>> entries = generate("pigeonhole", "suite", sizes=[2])
    >>> run_campaign("suite", ["search"], "runs.jsonl", jobs=1)
    {'correct': 1}
    """
    if not (0 < timeout < math.inf and 0 < memory_mb < math.inf and (jobs is None or jobs > 0)):
        raise InputError("the time limit, the memory limit and the number of jobs must be positive")
    entries, chosen = {entry.name: entry for entry in read_manifest(suite)}, testers_from(testers)
    definitions = {tester.name: tester.definition() for tester in chosen}
    chosen = chosen if scheduler is None else [tester.packed() for tester in chosen]
    campaign, total, counts = uuid.uuid4().hex, 0, Counter[str]()

    def completed(run: Run) -> Run:
        return replace(run, **facts(entries[run.instance])) if run.instance in entries else run

    with Journal(results, timeout, memory_mb, mix_versions) as journal:
        for tester in chosen:
            total += (missing := len(entries.keys() - journal.done[tester.name]))
            # A cluster's versions and machines are known only from its runs.
            version = "" if scheduler else version_of(tester, campaign)
            # Finished runs outlast an upgrade, but not an edit of the user's own code.
            version = version if missing or version.startswith("digest ") else ""
            machine = this_machine() if missing and not scheduler else ""
            journal.admit(tester.name, definitions[tester.name], version, machine)
        if total:
            instances = {name: described(entry) for name, entry in entries.items()}
            journal.plan(Plan(list(definitions), instances), completed)
        waiting = (
            RunJob(e, e.content(suite), t, definitions[t.name], timeout, memory_mb, campaign)
            for e, t in product(entries.values(), chosen)
            if e.name not in journal.done[t.name]
        )
        runs = _here(waiting, jobs) if scheduler is None else _on_dask(waiting, scheduler, jobs)
        with closing(runs):
            for run in (run for run in runs if run is not None):
                journal.admit(run.tester, run.definition, run.version, run.machine)
                journal.append(run)
                counts[run.outcome.value] += 1
                if progress is not None:
                    progress(run, counts.total(), total)
    if lost := total - counts.total():
        raise Sat2StatError(
            f"{results}: {lost} of the runs were lost with their workers, and are not recorded; "
            "the same command repeats them"
        )
    return dict(counts)


def _here(waiting: Iterator[RunJob], jobs: int | None) -> Generator[Run | None, None, None]:
    workers = jobs or cores()
    with ThreadPoolExecutor(workers) as pool, closing(Supervisors()) as supervisors:
        starts = (pool.submit(execute, job, supervisors) for job in waiting)
        yield from map(Future.result, _as_finished(starts, lambda: workers))


def _on_dask(
    waiting: Iterator[RunJob], address: str, jobs: int | None
) -> Generator[Run | None, None, None]:
    """Each job carries its problem and its tester's files. Dask reruns what a lost worker held."""
    distributed = import_extra("distributed", "bench")
    with dask_client(address) as client:
        pool = client.get_executor(pure=False)
        starts = (pool.submit(execute, job) for job in waiting)
        for future in _as_finished(starts, lambda: jobs or dask_threads(client)):
            try:
                yield future.result()
            except distributed.KilledWorker:  # no crash of the tester, which runs apart
                yield None
            except InputError as error:
                raise InputError(f"{address}: on a worker, {error}") from None


def _as_finished(starts: Iterator[Future[Any]], width: Callable[[], int]) -> Iterator[Future[Any]]:
    """Not in order, so that a kill loses no finished run that waits behind a slow one."""
    running = set(islice(starts, width()))
    while running:
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        yield from finished
        running.update(islice(starts, max(0, width() - len(running))))
