"""Validate formulas on workers, which need not see our files: each task carries all it needs."""

import copy
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from reductions.reproducers import store_reproducer
from reductions.sources.cnf import Cnf
from reductions.validation.validate import Job, Validation
from solvers.kernel.errors import InputError
from solvers.runtime.workers import in_order

Row = Validation | InputError | MemoryError


class _Task(NamedTuple):
    job: Job
    name: str
    formula: Cnf | InputError | MemoryError


def validate_apart(
    job: Job,
    formulas: Iterable[tuple[str, Cnf | InputError | MemoryError]],
    jobs: int | None,
    scheduler: str | None,
) -> Generator[tuple[str, Row], None, None]:
    """Each name with its rows, in the order of one job. An unread formula keeps its place."""
    parts = [copy.copy(job) for _ in job.reductions]
    for part, reduction in zip(parts, job.reductions, strict=True):
        part.reductions = [reduction]
    tasks = (
        _Task(part, name, formula)
        for name, formula in formulas
        for part in (parts if isinstance(formula, Cnf) else parts[:1])
    )
    with closing(in_order(_run, tasks, jobs, scheduler)) as results:
        for name, row, saved in results:
            if isinstance(row, Validation) and row.reproducer and job.reproducers is not None:
                yield name, _stored(row, Path(job.reproducers, Path(row.reproducer).name), saved)
            else:
                yield name, row


def _run(task: _Task) -> tuple[str, Row, dict[str, bytes]]:
    """The row, and the files of its reproducer."""
    if not isinstance(task.formula, Cnf):
        return task.name, task.formula, {}
    job = copy.copy(task.job)
    with TemporaryDirectory() as job.reproducers:
        try:
            (row,) = job.run(task.formula, task.name)
        except (InputError, MemoryError) as error:
            return task.name, error, {}
        if not isinstance(row, Validation) or row.reproducer is None:
            return task.name, row, {}
        folder = Path(row.reproducer)
        saved = filter(Path.is_file, folder.rglob("*"))
        return task.name, row, {p.relative_to(folder).as_posix(): p.read_bytes() for p in saved}


def _stored(row: Validation, folder: Path, saved: dict[str, bytes]) -> Validation:
    try:
        return replace(row, reproducer=store_reproducer(folder, saved))
    except (OSError, InputError) as error:
        warnings = (*row.warnings, f"the reproducer was not saved: {error}")
        return replace(row, reproducer=None, warnings=warnings)
