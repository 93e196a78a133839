"""Find the size at which a family costs a tester about a given time."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sat2stat.bench.campaign import run_campaign
from sat2stat.bench.results import Outcome, read_results
from sat2stat.manifest import open_suite
from sat2stat.suites.builder import SuiteBuilder
from sat2stat.suites.families import Family
from sat2stat.suites.sources import Origin, Request
from solvers.kernel.errors import InputError, Sat2StatError
from stationarity.problems.notions import Verdict

_MOST_TRIALS = 14
_TIMED_SEEDS = 2  # one of each answer, where a family has both
_PATIENCE = 2  # a run is stopped at this many times the target
_NEAR = 1.5  # within this factor of the target the search ends; seeds differ by more
_BOLD_SHARE = 1 / 8  # under this share of the target the size doubles; over it, it grows by half


@dataclass(frozen=True)
class Trial:
    """What the slowest instance of one size cost. If `is_stopped`, it would cost more."""

    family: str
    size: int
    tester: str
    seconds: float
    is_stopped: bool
    remark: str = ""

    def __str__(self) -> str:
        cost = f"{'over ' if self.is_stopped else ''}{self.seconds:.3g} s"
        return f"{self.family} of size {self.size} costs {self.tester} {cost}{self.remark}"


def find_size(
    family: str, shape: Family, seconds: float, tester: Any, request: Request, like: SuiteBuilder
) -> Trial:
    """Grow the size until it costs too much, then bisect."""
    trials: list[Trial] = []
    seeds = request.seeds[:_TIMED_SEEDS]
    easy, hard, obstacle = 0, math.inf, ""
    size, limit = shape.sizes[0], _PATIENCE * seconds
    for _ in range(_MOST_TRIALS):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                _build(request.family(family, shape, sizes=[size], seeds=seeds), scratch, like)
            except Sat2StatError as error:
                if not trials:
                    raise
                is_easy, obstacle = size < trials[0].size, f" ({error})"
            else:
                trials.append(last := _trial(family, size, tester, Path(scratch), limit))
                if not last.is_stopped and seconds / _NEAR <= last.seconds <= seconds * _NEAR:
                    return last
                is_easy = last.seconds < seconds and not last.is_stopped
        easy, hard = (size, hard) if is_easy else (easy, size)
        growth = 2 if trials[-1].seconds < _BOLD_SHARE * seconds else 1.5
        aim = easy * growth if hard == math.inf else (easy + hard) / 2
        if not (between := [*filter(shape.makes, range(easy + 1, int(min(hard, 4 * aim))))]):
            break
        _, size = min((abs(size - aim), size) for size in between)
    best = min(trials, key=lambda trial: _remoteness(trial, seconds))
    reason = f"no size was found near {seconds:g} s{obstacle}; the nearest: {best}"
    like.skipped(Sat2StatError(reason))
    return best


def _build(origin: Origin, folder: str, like: SuiteBuilder) -> None:
    def fail(error: Sat2StatError) -> None:
        raise error

    with open_suite(folder) as suite:
        SuiteBuilder(suite, like.timeout, fail, seeks_answers=False).add(origin)


def _remoteness(trial: Trial, seconds: float) -> tuple[float, int]:
    """A stopped run counts as twice its limit. Among equals, the smallest size is nearest."""
    cost = 2 * _PATIENCE * seconds if trial.is_stopped else max(trial.seconds, 1e-6)
    return abs(math.log(cost / seconds)), trial.size


def _trial(family: str, size: int, tester: Any, suite: Path, limit: float) -> Trial:
    results = suite / "runs.jsonl"
    run_campaign(suite, [tester], results, timeout=limit, jobs=1)
    runs = read_results(results)[1]
    if len(names := sorted({run.tester for run in runs})) > 1:
        raise InputError(f"hardness is measured for one tester, not for {', '.join(names)}")
    outcomes = {run.outcome: run for run in runs}
    if crash := outcomes.get(Outcome.CRASHED):
        raise InputError(f"{crash.tester} crashed on {family} of size {size}: {crash.detail}")
    is_stopped = Outcome.TIMEOUT in outcomes or Outcome.OUT_OF_MEMORY in outcomes
    remark = ""
    if Outcome.WRONG in outcomes:
        remark = ", with a wrong answer"
    elif Outcome.OUT_OF_MEMORY in outcomes:
        remark = ", and more memory than it may use"
    elif not is_stopped and any(run.verdict == Verdict.UNKNOWN for run in runs):
        remark = ", without an answer"
    slowest = limit if Outcome.TIMEOUT in outcomes else max(run.seconds for run in runs)
    return Trial(family, size, names[0], slowest, is_stopped, remark)
