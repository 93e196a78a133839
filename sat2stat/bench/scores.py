"""From runs to the numbers that a report shows."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sat2stat.bench.results import Outcome, Run, read_results
from solvers.kernel.errors import InputError
from stationarity.io.files import PathLike
from stationarity.problems.notions import Verdict

COLUMNS = (
    "tester",
    "wrong",
    "solved",
    "unknown",
    "timeout",
    "out-of-memory",
    "crashed",
    "not run",
    "PAR-2",
)


@dataclass(frozen=True)
class Scores:
    timeout: float
    runs: list[Run]
    """Wrong answers first."""
    table: list[tuple[str | int | float, ...]]
    """One row of `COLUMNS` for each tester: those with wrong answers first, then by PAR-2."""

    @property
    def wrong(self) -> list[Run]:
        return [run for run in self.runs if run.outcome == Outcome.WRONG]

    @property
    def testers(self) -> list[str]:
        return [str(row[0]) for row in self.table]

    @property
    def instances(self) -> int:
        return len({run.instance for run in self.runs})


def score(paths: Sequence[PathLike]) -> Scores:
    """PAR-2 is the mean time, with anything but a correct answer counted as twice the limit."""
    read = [read_results(path) for path in paths]
    if len({limits.timeout for limits, _ in read}) != 1:
        raise InputError("the results have different time limits, so they cannot be compared")
    timeout, runs = read[0][0].timeout, [run for _, own in read for run in own]
    if not runs:
        raise InputError(f"{paths[0]}: holds no runs yet")
    if len({(run.tester, run.instance) for run in runs}) < len(runs):
        raise InputError("a tester has two runs on one instance; give each version its own name")
    descending = {run.instance for run in runs if run.proved}
    runs = [_in_hindsight(run) if run.instance in descending else run for run in runs]
    instances = len({run.instance for run in runs})
    table: list[tuple[bool, float, tuple[Any, ...]]] = []
    for tester in sorted({run.tester for run in runs}):
        own = [run for run in runs if run.tester == tester]
        times = [run.seconds for run in own if run.outcome == Outcome.CORRECT]
        par2 = (sum(times) + 2 * timeout * (instances - len(times))) / instances
        counts = Counter(run.outcome for run in own)
        row = (
            tester,
            *(counts[outcome] for outcome in Outcome),
            instances - len(own),
            round(par2, 4),
        )
        table.append((not counts[Outcome.WRONG], par2, row))
    runs.sort(key=lambda run: (run.outcome != Outcome.WRONG, run.tester, run.family, run.size))
    return Scores(timeout, runs, [row for *_, row in sorted(table)])


def _in_hindsight(run: Run) -> Run:
    """Some tester's checked direction settles the instance, whatever the manifest knew."""
    if run.verdict == Verdict.STATIONARY and run.outcome != Outcome.WRONG:
        return replace(
            run, outcome=Outcome.WRONG, detail="another tester found a descent direction"
        )
    if run.verdict == Verdict.NOT_STATIONARY and run.outcome == Outcome.UNKNOWN:
        return replace(run, outcome=Outcome.CORRECT, detail="")
    return run


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can be taken for a spreadsheet formula."""

    def cell(value: object) -> object:
        is_risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_risky else value

    stream = io.StringIO()
    csv.writer(stream).writerows([header, *([cell(value) for value in row] for row in rows)])
    return stream.getvalue()
