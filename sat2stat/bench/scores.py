"""From runs to the numbers that a report shows."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from sat2stat.bench.censored import Growth, Time, growth, quartiles
from sat2stat.bench.results import Outcome, Plan, PlannedInstance, Run, distinct, read_results
from solvers.kernel.errors import InputError
from stationarity.files.files import PathLike
from stationarity.problems.notions import Verdict

Row = dict[str, Any]
_Item = TypeVar("_Item")


class Setting(NamedTuple):
    """A family, with the values of the options in which its instances differ."""

    family: str
    options: tuple[tuple[str, str], ...] = ()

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


def grouped(items: Iterable[_Item], key: Callable[[_Item], Any]) -> dict[Any, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


@dataclass(frozen=True)
class Scores:
    """A table is a list of rows. Where a row has a `family`, that is a `Setting`."""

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

    @property
    def unit(self) -> str:
        return "CPU seconds" if self.cpu else "seconds"

    @property
    def instances(self) -> int:
        return len(self.plan.instances)

    def seconds(self, run: Run) -> float:
        if self.cpu:
            return run.cpu_seconds or 0.0
        return self.timeout if run.outcome == Outcome.TIMEOUT else run.seconds

    @cached_property
    def runs_of(self) -> dict[str, list[Run]]:
        """Those of each tester."""
        return grouped(self.runs, attrgetter("tester"))

    @cached_property
    def testers(self) -> list[str]:
        """Those with wrong answers first, then by PAR-2."""
        rows = [self._tally(name, self.runs_of[name], self.instances) for name in self.plan.testers]
        rows.sort(key=lambda row: (not row["wrong"], row["PAR-2"], row["tester"]))
        return [row["tester"] for row in rows]

    @cached_property
    def versions(self) -> dict[str, str]:
        return {t: " and ".join(_recorded(self.runs_of[t], "version")) for t in self.testers}

    @cached_property
    def machines(self) -> list[str]:
        return _recorded(self.runs, "machine")

    @cached_property
    def cpu_seconds(self) -> dict[str, float | None]:
        """Each tester's total; None if any of its runs did not record it."""
        times: dict[str, Any] = {t: [r.cpu_seconds for r in self.runs_of[t]] for t in self.testers}
        return {t: None if None in own else round(math.fsum(own), 6) for t, own in times.items()}

    @cached_property
    def examples(self) -> dict[str, Run]:
        """A run of each instance that has one; if possible, one that records its options."""
        return {run.instance: run for run in sorted(self.runs, key=lambda run: bool(run.options))}

    @cached_property
    def options(self) -> list[str]:
        return sorted({name for run in self.examples.values() for name in run.options})

    @cached_property
    def setting_of(self) -> dict[str, Setting]:
        """Instances of one setting may be pooled."""
        found = {name: Setting(own.family) for name, own in self.plan.instances.items()}
        for whole, names in grouped(found, found.get).items():
            pairs = {name: _pairs(self.examples[name]) for name in names if name in self.examples}
            if not any(pairs.values()):
                continue
            common = {pair for pair in set.intersection(*pairs.values()) if pair[0] != self.by}
            for name in names:
                if name in pairs:
                    found[name] = Setting(whole.family, tuple(sorted(pairs[name] - common)))
                else:  # only a run tells the options
                    found[name] = Setting(f"{whole.family} (not run)")
        return found

    @cached_property
    def settings(self) -> dict[Setting, list[str]]:
        """The instances of each, in the order of the tables."""
        found = grouped(self.setting_of, self.setting_of.get)
        return {setting: found[setting] for setting in sorted(found, key=Setting.order)}

    @cached_property
    def _cells(self) -> dict[tuple[Setting, str], list[Run]]:
        """The runs of each setting and tester."""
        found = grouped(self.runs, lambda run: (self.setting_of[run.instance], run.tester))
        return {(setting, t): found[setting, t] for setting in self.settings for t in self.testers}

    @cached_property
    def solved(self) -> dict[str, dict[str, float]]:
        """For each instance, the times of the testers that answered it correctly."""
        found: dict[str, dict[str, float]] = {name: {} for name in self.plan.instances}
        for run in filter(None, self.runs):
            found[run.instance][run.tester] = self.seconds(run)
        return found

    def _tally(self, tester: str, runs: list[Run], instances: int) -> Row:
        counts = Counter(run.outcome for run in runs)
        row: Row = {"tester": tester}
        row |= {"solved" if o == Outcome.CORRECT else o.value: counts[o] for o in Outcome}
        times = [self.seconds(run) for run in runs if run]
        return row | {"not run": instances - len(runs), "PAR-2": self._par2(times, instances)}

    def _par2(self, times: list[float], instances: int) -> float:
        """The mean time, with anything but a correct answer counted as twice the limit."""
        return round((sum(times) + 2 * self.timeout * (instances - len(times))) / instances, 4)

    def _compared(self, runs_of: dict[str, list[Run]], instances: Collection[str]) -> list[Row]:
        """A row for each tester, and then one for the virtual best."""
        solved = [self.solved[name] for name in instances]
        alone = Counter(next(iter(times)) for times in solved if len(times) == 1)
        rows = [self._tally(t, runs_of[t], len(solved)) | {"alone": alone[t]} for t in self.testers]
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
        return self._compared(self.runs_of, self.plan.instances)

    @cached_property
    def families(self) -> list[Row]:
        return [
            {"family": setting, "tester": row["tester"], "instances": len(names)} | row
            for setting, names in self.settings.items()
            for row in self._compared({t: self._cells[setting, t] for t in self.testers}, names)
        ]

    @property
    def table(self) -> list[tuple[Any, ...]]:
        """For each tester: its name, its count of each outcome and of missing runs, and PAR-2."""
        return [tuple(row.values())[:-1] for row in self.summary if row["tester"] in self.testers]

    @property
    def by_family(self) -> list[tuple[Any, ...]]:
        """The same for each setting, with its name first and its size after the tester."""
        rows = (row.values() for row in self.families if row["tester"] in self.testers)
        return [(str(setting), *cells) for setting, *cells, _ in rows]

    def _times(self, runs: list[Run]) -> list[Time]:
        timeout = Outcome.TIMEOUT
        return [Time(r.size, self.seconds(r), bool(r), r.outcome == timeout) for r in runs]

    @cached_property
    def medians(self) -> list[Row]:
        rows = []
        for (setting, tester), runs in self._cells.items():
            for size, own in sorted(grouped(runs, attrgetter("size")).items()):
                low, median, high = quartiles(self._times(own))
                row = {"family": setting, "tester": tester, "size": size, "runs": len(own)}
                row |= {"solved": sum(map(bool, own)), "q1": low, "median": median, "q3": high}
                rows.append(row)
        return rows

    @cached_property
    def growth(self) -> list[Row]:
        rows, medians = [], grouped(self.medians, lambda row: (row["family"], row["tester"]))
        for (setting, tester), runs in self._cells.items():
            counts = Counter(run.outcome for run in runs)
            sizes = [row["size"] for row in medians[setting, tester] if row["median"] is not None]
            fit = Growth(note="no fit: it gave wrong answers")
            if not counts[Outcome.WRONG]:
                fit = growth(self._times(runs), sizes)
            row = {"family": setting, "tester": tester, "runs": len(runs)}
            row |= {"solved": counts[Outcome.CORRECT], "timeout": counts[Outcome.TIMEOUT]}
            rows.append(row | fit._asdict())
        return rows

    @cached_property
    def answers(self) -> list[Row]:
        """The share is of the known answers."""
        rows = []
        for setting, names in self.settings.items():
            examples = (self.examples[name] for name in names if name in self.examples)
            for size, runs in sorted(grouped(examples, attrgetter("size")).items()):
                counts = Counter(run.answer for run in runs)
                yes, unknown = counts[Verdict.STATIONARY], counts[Verdict.UNKNOWN]
                share = round(yes / (len(runs) - unknown), 6) if unknown < len(runs) else None
                row = {"family": setting, "size": size, "instances": len(runs)}
                rows.append(row | {"stationary": yes, "unknown": unknown, "share": share})
        return rows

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
        planned = self.instances * len(self.testers)
        if len(self.runs) == planned:
            return ""
        untouched = self.instances - len(self.examples)
        nobody = f", and no tester ran {untouched} of the {self.instances} instances"
        return (
            f"The campaign is incomplete: {planned - len(self.runs)} of {planned} runs are missing"
            f"{nobody if untouched else ''}. PAR-2 counts them as unsolved."
        )

    @cached_property
    def caveats(self) -> list[str]:
        """What a reader must know before trusting the table."""
        notes = [note for note in (self.incomplete, self.pooled) if note]
        if any(r.seed is None and ", seed " in r.label for r in self.examples.values()):
            notes.append("Old runs lack their options, so instances that differ may be pooled.")
        if len(self.testers) > 1 and self.wrong:
            notes.append(
                "The virtual best and the profile count the correct answers of testers that also "
                "gave wrong ones, and these may be guesses."
            )
        if not self.is_plan_recorded:
            notes.append("Old results do not say what was planned, so instances may be missing.")
        if old := ", ".join(sorted(t for t, total in self.cpu_seconds.items() if total is None)):
            notes.append(f"Versions, machine and CPU time are unknown for old runs of {old}.")
        for tester in self.testers:
            versions = distinct({run.version for run in self.runs_of[tester]})
            if len(versions) > 1 or len({run.definition for run in self.runs_of[tester]}) > 1:
                notes.append(f"The runs of {tester} mix versions: {self.versions[tester]}.")
        if (count := len(set(self.machines) - {"unknown"})) > 1:
            notes.append(f"The runs come from {count} machines, so their times may not compare.")
        return notes


def _recorded(runs: list[Run], field: str) -> list[str]:
    """Runs of version 1 lack the field. A later one that does was lost with its worker."""
    values = {getattr(run, field) for run in runs if getattr(run, field) or run.cpu_seconds is None}
    return sorted({value or "unknown" for value in values}) or ["unknown"]


def _pairs(run: Run) -> set[tuple[str, str]]:
    """Its options as text, which is the same for 3 and 3.0."""
    return {
        (name, str(value).removesuffix(".0") if isinstance(value, float) else str(value))
        for name, value in run.options.items()
    }


def score(paths: Sequence[PathLike], by: str | None = None, cpu: bool = False) -> Scores:
    if not paths:
        raise InputError("name a results file")
    headers, lists = zip(*map(read_results, paths), strict=True)
    if len({header.timeout for header in headers}) != 1:
        raise InputError("the results have different time limits, so they cannot be compared")
    runs: list[Run] = [run for own in lists for run in own]
    if not runs:
        raise InputError(f"{paths[0]}: holds no runs yet, so the campaign is incomplete")
    if len({(run.tester, run.instance) for run in runs}) < len(runs):
        raise InputError("a tester has two runs on one instance; give each version its own name")
    if cpu and any(run.cpu_seconds is None for run in runs):
        raise InputError("some runs are too old to have a CPU time; report them without it")
    runs_on = grouped(runs, attrgetter("instance"))
    instances = {
        name: PlannedInstance(run.family, run.label or f"{run.family}, size {run.size}")
        for name, (*_, run) in runs_on.items()
    }
    plan = Plan(sorted({run.tester for run in runs}), instances)
    for header in headers:
        plan = plan.joined(header.planned)
    runs = [run for name in runs_on for run in _in_hindsight(runs_on[name], plan.instances[name])]
    runs.sort(key=lambda run: (run.outcome != Outcome.WRONG, run.tester, run.family, run.size))
    is_plan_recorded = all(header.planned.testers for header in headers)
    scores = Scores(headers[0].timeout, runs, plan, is_plan_recorded, cpu, by)
    if by is not None and by not in scores.options:
        have = f"they have {', '.join(scores.options)}" if scores.options else "they record none"
        raise InputError(f"no instance has the option {by!r}; {have}. Size is always plotted")
    return scores


def _in_hindsight(runs: list[Run], instance: PlannedInstance) -> Iterable[Run]:
    """The runs on one instance, with what they know together.

    Any tester's checked direction settles the instance, whatever the manifest knew.
    """
    descends = any(run.proved for run in runs)
    shown = next(filter(None, map(_answer_shown, reversed(runs))), Verdict.UNKNOWN)
    answer = Verdict.NOT_STATIONARY if descends else shown
    for run in runs:
        changes: Row = {}
        if descends and run.verdict == Verdict.STATIONARY and run.outcome != Outcome.WRONG:
            changes = {"outcome": Outcome.WRONG}
            changes["detail"] = "another tester found a descent direction"
        elif descends and run.verdict == answer and run.outcome == Outcome.UNKNOWN:
            changes = {"outcome": Outcome.CORRECT, "detail": ""}
        if run.answer != answer or not run.label:
            changes |= {"answer": answer, "label": run.label or instance.label}
        yield replace(run, **changes) if changes else run


def _answer_shown(run: Run) -> Verdict | None:
    """Old runs do not record the suite's answer, but a correct verdict is it."""
    if run.answer != Verdict.UNKNOWN:
        return run.answer
    if run.outcome == Outcome.WRONG and run.verdict == Verdict.STATIONARY:
        return Verdict.NOT_STATIONARY
    return run.verdict if run else None
