"""From runs to the numbers that a report shows."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from sat2stat.bench.censored import Growth, Time, growth, quartiles
from sat2stat.bench.results import RUN_FIELDS, Outcome, Plan, PlannedInstance, Run, read_campaign
from sat2stat.presentation.spreadsheet import csv_text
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

Row = dict[str, Any]


class Setting(NamedTuple):
    """A family, with the values of the options in which its instances differ."""

    family: str
    options: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return ", ".join([self.family, *(f"{name}={value}" for name, value in self.options)])

    def order(self) -> tuple[Any, ...]:
        return self.family, [(name, value_order(value)) for name, value in self.options]

    def without(self, option: str) -> "Setting":
        """A family's name repeats its reduction and its disguise, so these go from it too."""
        word = {"to": dict(self.options).get("to"), "scramble": option, "dense": option}.get(option)
        family = self.family.replace(f" {word}", "", 1) if word else self.family
        return Setting(family, tuple(pair for pair in self.options if pair[0] != option))


def value_order(value: str) -> tuple[float, str]:
    """Numbers come first, by their values; other text has infinity in their place."""
    try:
        number = float(Fraction(value) if "/" in value else value)
    except (ValueError, ArithmeticError):
        number = math.inf
    return number if math.isfinite(number) else math.inf, value


@dataclass(frozen=True)
class Scores:
    timeout: float
    runs: list[Run]
    """Wrong answers first."""
    plan: Plan
    """The testers and instances that were planned or run."""
    is_plan_recorded: bool
    cpu: bool
    """Whether times are CPU seconds."""
    by: str | None
    """The option to set times and answers against."""

    def __bool__(self) -> bool:
        raise TypeError("scores are neither true nor false; test `scores.wrong`")

    @property
    def wrong(self) -> list[Run]:
        return [run for run in self.runs if run.outcome == Outcome.WRONG]

    @cached_property
    def testers(self) -> list[str]:
        """Those with wrong answers first, then by PAR-2."""
        return [row[0] for row in self.table]

    @property
    def unit(self) -> str:
        return "CPU seconds" if self.cpu else "seconds"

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

    def seconds(self, run: Run) -> float:
        if self.cpu:
            return run.cpu_seconds or 0.0
        return self.timeout if run.outcome == Outcome.TIMEOUT else run.seconds

    @cached_property
    def examples(self) -> dict[str, Run]:
        """A run of each instance that has one; if possible, one that records its options."""
        return {run.instance: run for run in sorted(self.runs, key=lambda run: bool(run.options))}

    @cached_property
    def options(self) -> dict[str, dict[str, str]]:
        """Each instance's, as text."""
        return {
            instance: {name: _text(v) for name, v in run.options.items()}
            for instance, run in self.examples.items()
        }

    @cached_property
    def settings(self) -> dict[Setting, list[str]]:
        """The instances that may be pooled."""
        kinds: dict[str, set[frozenset[tuple[str, str]]]] = defaultdict(set)
        for instance, options in self.options.items():
            kinds[self.plan.instances[instance].family].add(frozenset(options.items()))
        common = {family: frozenset.intersection(*own) for family, own in kinds.items()}
        found = defaultdict(list)
        for instance, planned in self.plan.instances.items():
            family = planned.family
            if instance not in self.options and any(kinds.get(family, ())):
                found[Setting(f"{family} (not run)", ())].append(instance)  # options unknown
                continue
            own = sorted(self.options.get(instance, {}).items())
            shown = (pair for pair in own if pair not in common[family] or pair[0] == self.by)
            found[Setting(family, tuple(shown))].append(instance)
        return {setting: found[setting] for setting in sorted(found, key=Setting.order)}

    @cached_property
    def runs_by_setting(self) -> dict[Setting, dict[str, list[Run]]]:
        found: dict[Setting, dict[str, list[Run]]] = {
            setting: {tester: [] for tester in self.testers} for setting in self.settings
        }
        places = {name: found[setting] for setting, own in self.settings.items() for name in own}
        for run in self.runs:
            places[run.instance][run.tester].append(run)
        return found

    @cached_property
    def solved(self) -> dict[str, dict[str, float]]:
        """For each instance, the times of the testers that answered it correctly."""
        found: dict[str, dict[str, float]] = {name: {} for name in self.plan.instances}
        for run in filter(None, self.runs):
            found[run.instance][run.tester] = self.seconds(run)
        return found

    @cached_property
    def table(self) -> list[tuple[Any, ...]]:
        """One row of `COLUMNS` for each tester."""
        groups: dict[str, list[Run]] = {tester: [] for tester in self.plan.testers}
        for run in self.runs:
            groups[run.tester].append(run)
        rows = [(name, *self._tally(own, self.instances)) for name, own in groups.items()]
        return sorted(rows, key=lambda row: (not row[1], row[-1], row[0]))

    @cached_property
    def by_family(self) -> list[tuple[Any, ...]]:
        """For each setting and tester: their names, the instances, and the other `COLUMNS`."""
        return [
            (str(setting), tester, len(names), *self._tally(runs, len(names)))
            for setting, names in self.settings.items()
            for tester, runs in self.runs_by_setting[setting].items()
        ]

    def _tally(self, runs: list[Run], instances: int) -> tuple[Any, ...]:
        """The `COLUMNS` after the tester's name."""
        counts = Counter(run.outcome for run in runs)
        par2 = self._par2([self.seconds(run) for run in runs if run], instances)
        return (*(counts[outcome] for outcome in Outcome), instances - len(runs), par2)

    def _par2(self, times: list[float], instances: int) -> float:
        return round((sum(times) + 2 * self.timeout * (instances - len(times))) / instances, 4)

    def _compared(self, tallies: Iterable[Sequence[Any]], instances: Iterable[str]) -> list[Row]:
        """Add what each tester alone solves, and the virtual best tester."""
        solved = [self.solved[name] for name in instances]
        alone = Counter(next(iter(times)) for times in solved if len(times) == 1)
        rows = [dict(zip(COLUMNS, row, strict=True), alone=alone[row[0]]) for row in tallies]
        if len(rows) > 1:
            name = "virtual best"
            while name in self.testers:
                name += "*"
            best = [min(times.values()) for times in solved if times]
            own = {"tester": name, "wrong": 0, "solved": len(best)}
            rows.append(dict.fromkeys(rows[0]) | own | {"PAR-2": self._par2(best, len(solved))})
        return rows

    @cached_property
    def summary(self) -> list[Row]:
        return self._compared(self.table, self.plan.instances)

    @cached_property
    def families(self) -> dict[Setting, list[Row]]:
        tallies, found = iter(self.by_family), {}
        for setting, names in self.settings.items():
            own = [(tester, *next(tallies)[3:]) for tester in self.testers]
            found[setting] = [
                {"tester": row["tester"], "instances": len(names)} | row
                for row in self._compared(own, names)
            ]
        return found

    def _times(self, runs: list[Run]) -> list[Time]:
        timeout = Outcome.TIMEOUT
        return [Time(r.size, self.seconds(r), bool(r), r.outcome == timeout) for r in runs]

    @cached_property
    def medians(self) -> dict[Setting, list[Row]]:
        """A row for each tester and size."""
        found: dict[Setting, list[Row]] = {setting: [] for setting in self.settings}
        for setting, testers in self.runs_by_setting.items():
            for tester, runs in testers.items():
                for size, own in _by_size(runs):
                    low, median, high = quartiles(self._times(own))
                    row = {"tester": tester, "size": size, "runs": len(own)}
                    row |= {"solved": sum(map(bool, own)), "q1": low, "median": median, "q3": high}
                    found[setting].append(row)
        return found

    @cached_property
    def growth(self) -> dict[Setting, list[Row]]:
        """A row for each tester."""
        found: dict[Setting, list[Row]] = {setting: [] for setting in self.settings}
        for setting, testers in self.runs_by_setting.items():
            measured = [row for row in self.medians[setting] if row["median"] is not None]
            for tester, runs in testers.items():
                counts = Counter(run.outcome for run in runs)
                sizes = [row["size"] for row in measured if row["tester"] == tester]
                fit = Growth(note="no fit: it gave wrong answers")
                if not counts[Outcome.WRONG]:
                    fit = growth(self._times(runs), sizes)
                row = {"tester": tester, "runs": len(runs), "solved": counts[Outcome.CORRECT]}
                found[setting].append(row | {"timeout": counts[Outcome.TIMEOUT]} | fit._asdict())
        return found

    @cached_property
    def answers(self) -> dict[Setting, list[Row]]:
        """A row for each size. The share is of the known answers."""
        found: dict[Setting, list[Row]] = {setting: [] for setting in self.settings}
        for setting, names in self.settings.items():
            for size, runs in _by_size(self.examples[n] for n in names if n in self.examples):
                counts = Counter(run.answer for run in runs)
                yes, unknown = counts[Verdict.STATIONARY], counts[Verdict.UNKNOWN]
                share = round(yes / (len(runs) - unknown), 6) if unknown < len(runs) else None
                row = {"size": size, "instances": len(runs), "stationary": yes, "unknown": unknown}
                found[setting].append({**row, "share": share})
        return found

    @cached_property
    def pooled(self) -> str:
        """A sentence on the options that the overall scores mix; empty if there is none."""
        counts = Counter(setting.family for setting in self.settings)
        names = {name for s in self.settings if counts[s.family] > 1 for name, _ in s.options}
        if not names:
            return ""
        return (
            f"The overall scores pool instances that differ in {', '.join(sorted(names))}. "
            "The scores by family keep them apart."
        )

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
        notes = [note for note in (self.incomplete, self.pooled) if note]
        if any(
            run.seed is None and not run.options and ", seed " in run.label
            for run in self.examples.values()
        ):
            notes.append(
                "Old runs do not record their options, so instances that differ in one may be "
                "pooled."
            )
        if len(self.testers) > 1 and self.table[0][1]:
            notes.append(
                "The virtual best and the profile count the correct answers of testers that also "
                "gave wrong ones, and these may be guesses."
            )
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


def score(paths: Sequence[PathLike], by: str | None = None, cpu: bool = False) -> Scores:
    """PAR-2 is the mean time, with anything but a correct answer counted as twice the limit."""
    read = [read_campaign(path) for path in paths]
    if len({limits.timeout for limits, _, _ in read}) != 1:
        raise InputError("the results have different time limits, so they cannot be compared")
    timeout, runs = read[0][0].timeout, [run for _, _, own in read for run in own]
    if not runs:
        raise InputError(f"{paths[0]}: holds no runs yet, so the campaign is incomplete")
    if len({(run.tester, run.instance) for run in runs}) < len(runs):
        raise InputError("a tester has two runs on one instance; give each version its own name")
    if cpu and any(run.cpu_seconds is None for run in runs):
        raise InputError("some runs are too old to have a CPU time; report them without it")
    plan = _plan_of(runs)
    for _, planned, _ in read:
        plan = plan.joined(planned)
    descending = {run.instance for run in runs if run.proved}
    runs = [_in_hindsight(run) if run.instance in descending else run for run in runs]
    runs = [r if r.label else replace(r, label=plan.instances[r.instance].label) for r in runs]
    known = {run.instance: answer for run in runs if (answer := _answer_shown(run))}
    known |= dict.fromkeys(descending, Verdict.NOT_STATIONARY)
    runs = [
        run
        if run.answer == (answer := known.get(run.instance, Verdict.UNKNOWN))
        else replace(run, answer=answer)
        for run in runs
    ]
    runs.sort(key=lambda run: (run.outcome != Outcome.WRONG, run.tester, run.family, run.size))
    scores = Scores(timeout, runs, plan, all(planned.testers for _, planned, _ in read), cpu, by)
    names = sorted({name for options in scores.options.values() for name in options})
    if by is not None and by not in names:
        have = f"they have {', '.join(names)}" if names else "they record none"
        raise InputError(f"no instance has the option {by!r}; {have}. Size is always plotted")
    return scores


def _answer_shown(run: Run) -> Verdict | None:
    """Old runs do not record the suite's answer, but a correct verdict is it."""
    if run.answer != Verdict.UNKNOWN:
        return run.answer
    if run.outcome == Outcome.WRONG and run.verdict == Verdict.STATIONARY:
        return Verdict.NOT_STATIONARY
    return run.verdict if run else None


def _text(value: object) -> str:
    """The same for 3 and 3.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _by_size(runs: Iterable[Run]) -> list[tuple[int, list[Run]]]:
    found = defaultdict(list)
    for run in runs:
        found[run.size].append(run)
    return sorted(found.items())


def _plan_of(runs: list[Run]) -> Plan:
    examples = {run.instance: run for run in runs}
    instances = {
        name: PlannedInstance(run.family, run.label or f"{run.family}, size {run.size}")
        for name, run in examples.items()
    }
    return Plan(sorted({run.tester for run in runs}), instances)


def _in_hindsight(run: Run) -> Run:
    """Some tester's checked direction settles the instance, whatever the manifest knew."""
    if run.verdict == Verdict.STATIONARY and run.outcome != Outcome.WRONG:
        return replace(
            run, outcome=Outcome.WRONG, detail="another tester found a descent direction"
        )
    if run.verdict == Verdict.NOT_STATIONARY and run.outcome == Outcome.UNKNOWN:
        return replace(run, outcome=Outcome.CORRECT, detail="")
    return run


def flat(table: dict[Setting, list[Row]]) -> list[Row]:
    return [{"family": str(setting)} | row for setting, rows in table.items() for row in rows]


def csv_files(scores: Scores) -> dict[str, str]:
    """Those about instances end with a column for each option."""
    names = sorted({name for run in scores.examples.values() for name in run.options})

    def with_options(header: Sequence[str], rows: Iterable[tuple[Iterable[Any], Row]]) -> str:
        columns = list(header)
        for name in names:
            column = name
            while column in columns or (column != name and column in names):
                column = f"option_{column}"
            columns.append(column)
        return csv_text(columns, ((*cells, *map(own.get, names)) for cells, own in rows))

    def by_setting(table: dict[Setting, list[Row]]) -> str:
        rows = []
        for setting, own in table.items():
            first = scores.examples.get(scores.settings[setting][0])
            options = first.options if first else {}
            rows += [((str(setting), *row.values()), options) for row in own]
        return with_options(list(flat(table)[0]), rows)

    summary = (
        (
            *map(row.get, COLUMNS),
            scores.versions.get(name),
            scores.cpu_seconds.get(name),
            row["alone"],
        )
        for row in scores.summary
        for name in [row["tester"]]
    )
    cells = attrgetter(*RUN_FIELDS)
    runs = ((cells(run), scores.examples[run.instance].options) for run in scores.runs)
    return {
        "summary.csv": csv_text((*COLUMNS, "version", "cpu_seconds", "alone"), summary),
        "runs.csv": with_options(RUN_FIELDS, runs),
        "families.csv": by_setting(scores.families),
        "medians.csv": by_setting(scores.medians),
        "growth.csv": by_setting(scores.growth),
        "answers.csv": by_setting(scores.answers),
    }


def shown(value: object) -> str:
    """A cell of a table for people."""
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
