"""From runs to the numbers that a report shows."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sat2stat.bench.results import Outcome, Plan, PlannedInstance, Run, read_campaign
from solvers.kernel.errors import InputError
from stationarity.files.files import PathLike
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
FAMILY_COLUMNS = ("family", "tester", "instances", *COLUMNS[1:])
_FORMULA_STARTS = frozenset("=+-@")


@dataclass(frozen=True)
class Scores:
    timeout: float
    runs: list[Run]
    """Wrong answers first."""
    table: list[tuple[str | int | float, ...]]
    """One row of `COLUMNS` for each tester: those with wrong answers first, then by PAR-2."""
    plan: Plan
    """The testers and instances that were planned or run."""
    is_plan_recorded: bool

    def __bool__(self) -> bool:
        raise TypeError("scores are neither true nor false; test `scores.wrong`")

    @property
    def wrong(self) -> list[Run]:
        return [run for run in self.runs if run.outcome == Outcome.WRONG]

    @property
    def testers(self) -> list[str]:
        return [str(row[0]) for row in self.table]

    @property
    def instances(self) -> int:
        return len(self.plan.instances)

    @cached_property
    def versions(self) -> dict[str, str]:
        found: dict[str, set[str]] = {name: set() for name in self.testers}
        for run in self.runs:
            if run.version or run.cpu_seconds is None:  # else it died with its workers
                found[run.tester].add(run.version or "unknown")
        return {name: " and ".join(sorted(own)) or "unknown" for name, own in found.items()}

    @cached_property
    def machines(self) -> list[str]:
        recorded = (run for run in self.runs if run.machine or run.cpu_seconds is None)
        return sorted({run.machine or "unknown" for run in recorded}) or ["unknown"]

    @cached_property
    def cpu_seconds(self) -> dict[str, float | None]:
        """Each tester's total; None if any of its runs did not record it."""
        totals: dict[str, float | None] = dict.fromkeys(self.testers, 0.0)
        for run in self.runs:
            total, more = totals[run.tester], run.cpu_seconds
            totals[run.tester] = None if total is None or more is None else round(total + more, 6)
        return totals

    @cached_property
    def by_family(self) -> list[tuple[Any, ...]]:
        """One row of `FAMILY_COLUMNS` for each family and tester."""
        groups: dict[tuple[str, str], list[Run]] = {}
        planned = self.plan.instances
        for run in self.runs:
            groups.setdefault((planned[run.instance].family, run.tester), []).append(run)
        sizes = Counter(instance.family for instance in planned.values())
        return [
            (family, tester, size, *_tally(groups.get((family, tester), []), size, self.timeout))
            for family, size in sorted(sizes.items())
            for tester in self.testers
        ]

    @cached_property
    def incomplete(self) -> str:
        """A sentence on the runs that are missing; empty if none is."""
        planned = self.instances * len(self.table)
        if len(self.runs) == planned:
            return ""
        untouched = self.instances - len({run.instance for run in self.runs})
        nobody = f", and no tester ran {untouched} of the {self.instances} instances"
        return (
            f"The campaign is incomplete: {planned - len(self.runs)} of {planned} runs are missing"
            f"{nobody if untouched else ''}. PAR-2 counts them as unsolved."
        )

    @cached_property
    def caveats(self) -> list[str]:
        """What a reader must know before trusting the table."""
        notes = [self.incomplete] if self.incomplete else []
        if not self.is_plan_recorded:
            notes.append(
                "Some results do not record what was planned, so instances may be missing."
            )
        if unknown := sorted({run.tester for run in self.runs if run.cpu_seconds is None}):
            notes.append(
                f"Versions, machine and CPU time are unknown for old runs of {', '.join(unknown)}."
            )
        known = Counter(t for t, v in {(run.tester, run.version) for run in self.runs} if v)
        notes += [
            f"The runs of {t} mix versions: {self.versions[t]}."
            for t in sorted(known)
            if known[t] > 1
        ]
        if (count := len(set(self.machines) - {"unknown"})) > 1:
            notes.append(f"The runs come from {count} machines, so their times may not compare.")
        return notes


def score(paths: Sequence[PathLike]) -> Scores:
    """PAR-2 is the mean time, with anything but a correct answer counted as twice the limit."""
    read = [read_campaign(path) for path in paths]
    if len({limits.timeout for limits, _, _ in read}) != 1:
        raise InputError("the results have different time limits, so they cannot be compared")
    timeout, runs = read[0][0].timeout, [run for _, _, own in read for run in own]
    if not runs:
        raise InputError(f"{paths[0]}: holds no runs yet, so the campaign is incomplete")
    if len({(run.tester, run.instance) for run in runs}) < len(runs):
        raise InputError("a tester has two runs on one instance; give each version its own name")
    plan = _plan_of(runs)
    for _, planned, _ in read:
        plan = plan.joined(planned)
    descending = {run.instance for run in runs if run.proved}
    runs = [_in_hindsight(run) if run.instance in descending else run for run in runs]
    runs = [r if r.label else replace(r, label=plan.instances[r.instance].label) for r in runs]
    groups: dict[str, list[Run]] = {tester: [] for tester in plan.testers}
    for run in runs:
        groups[run.tester].append(run)
    table = [(name, *_tally(own, len(plan.instances), timeout)) for name, own in groups.items()]
    table.sort(key=lambda row: (not row[1], row[-1], row[0]))
    runs.sort(key=lambda run: (run.outcome != Outcome.WRONG, run.tester, run.family, run.size))
    return Scores(timeout, runs, table, plan, all(planned.testers for _, planned, _ in read))


def _plan_of(runs: list[Run]) -> Plan:
    examples = {run.instance: run for run in runs}
    instances = {
        name: PlannedInstance(run.family, run.label or f"{run.family}, size {run.size}")
        for name, run in examples.items()
    }
    return Plan(sorted({run.tester for run in runs}), instances)


def _tally(runs: list[Run], instances: int, timeout: float) -> tuple[Any, ...]:
    """The `COLUMNS` after the tester's name."""
    times = [run.seconds for run in runs if run.outcome == Outcome.CORRECT]
    par2 = (sum(times) + 2 * timeout * (instances - len(times))) / instances
    counts = Counter(run.outcome for run in runs)
    return (*(counts[outcome] for outcome in Outcome), instances - len(runs), round(par2, 4))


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
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(header)
    writer.writerows(
        [f"'{v}" if isinstance(v, str) and v.lstrip()[:1] in _FORMULA_STARTS else v for v in row]
        for row in rows
    )
    return stream.getvalue()
