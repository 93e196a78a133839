"""One run: lay out a folder, have a supervisor run the tester there, and judge what it printed."""

import os
import platform
import re
import signal
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from sat2stat.bench.results import Outcome, PlannedInstance, Run
from sat2stat.bench.testers import Tester, version_of
from sat2stat.exporters import exported
from sat2stat.manifest import Entry
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, scaled, sparse
from solvers.kernel.rational import fraction, rational
from solvers.runtime.supervisor import OUTPUT_BYTES, STDERR, STDOUT, Ending, Supervisors
from stationarity.exact.constrained import is_tangent, posed
from stationarity.exact.solver_output import SolverAnswer, parse_direction, read_answer
from stationarity.files import files
from stationarity.files.output import writing
from stationarity.problems import Problem
from stationarity.problems.notions import Notion, Verdict
from stationarity.problems.problem_file import problem_from_document

_STARTUP_SECONDS = 120  # for a Python tester's imports, which are off the clock
_NO_MEMORY = re.compile(r"(?i)MemoryError|bad_alloc|out of memory|cannot allocate memory")
_ROUNDING = 10**6  # floating-point solvers keep a constraint to within its inverse
_SOLUTION = "solution.sol"
_ON_WORKER = Supervisors()  # these end when the worker does


@dataclass(frozen=True)
class RunJob:
    entry: Entry
    content: bytes
    tester: Tester
    definition: str
    timeout: float
    memory_mb: float
    campaign: str

    @cached_property
    def problem(self) -> Problem:
        return problem_from_document(files.parse_json(self.content))


class _Judgement(NamedTuple):
    outcome: Outcome
    detail: str = ""
    verdict: Verdict = Verdict.UNKNOWN
    proved: bool = False


def execute(job: RunJob, supervisors: Supervisors = _ON_WORKER) -> Run | None:
    """None for a run that was lost, which says nothing about the tester."""
    entry, tester = job.entry, job.tester
    version_of(tester, job.campaign)  # noted before the run, which may be long
    asks_more = (entry.notion, entry.eps) != ("frechet", "0")
    is_told = tester.format == "smt2" or any("{notion}" in word for word in tester.command)
    if asks_more and not is_told:
        return _run(job, _Judgement(Outcome.UNKNOWN, "the tester takes only the Fréchet zero test"))
    with tempfile.TemporaryDirectory(prefix="run-", ignore_cleanup_errors=True) as folder:
        try:
            contents = (
                {"json": job.content}
                if tester.format == "json"
                else exported(job.problem, tester.format, entry.notion, entry.eps)
            )
        except InputError as error:
            return _run(job, _Judgement(Outcome.UNKNOWN, f"not exported: {error}"))
        written = {f"{entry.name}.{suffix}": content for suffix, content in contents.items()}
        tester.unpack(folder)
        for name, content in written.items():
            with writing(path := Path(folder, name)):
                path.write_bytes(content)
        values = {
            "problem": os.path.join(folder, next(iter(written))),
            "solution": os.path.join(folder, _SOLUTION),
            "notion": entry.notion,
            "eps": entry.eps,
            "timeout": f"{job.timeout:g}",
        }
        ended = supervisors.run(
            command=tester.filled(tester.command, folder, **values),
            folder=folder,
            seconds=job.timeout,
            startup=max(_STARTUP_SECONDS, job.timeout) if tester.is_python else 0,
            memory=int(job.memory_mb * 2**20),
        )
        if ended is None:
            return None
        judged, seconds = _judge(job, ended, Path(folder))
        return _run(job, judged, ended._replace(seconds=seconds))


def _judge(job: RunJob, ended: Ending, folder: Path) -> tuple[_Judgement, float]:
    """Also gives the seconds that count."""
    stop, code, seconds = ended.stop, ended.code, ended.seconds
    output, complaint = _text(folder / STDOUT), _cause(folder)
    if "cvc5 interrupted by timeout" in complaint:  # it aborts at its own limit
        return _Judgement(Outcome.UNKNOWN, complaint), seconds
    before_error, error, _ = output.partition("(error ")
    # z3 exits with 1 when it has answered but has no model to give. SAT solvers use 10 and 20.
    ended_well = bool(read_answer(before_error).claims) if error else True
    if stop is None and ended_well and code in (0, 10, 20, 1 if error else 0):
        if job.tester.is_python:
            timing = re.search(r"(?m)^c seconds (\d[\d.]*(e-\d+)?)$", output)
            seconds = float(timing[1]) if timing else seconds
        if seconds <= job.timeout:
            answer = read_answer(f"{output}\n{_text(folder / _SOLUTION)}")
            return _judge_answer(job, answer, complaint), seconds
        stop = "time"
    if stop == "time":
        return _Judgement(Outcome.TIMEOUT), job.timeout
    if stop == "memory" or (stop is None and _NO_MEMORY.search(complaint)):
        return _Judgement(Outcome.OUT_OF_MEMORY), seconds
    ending = signal.strsignal(-code) if code < 0 else f"exit code {code}"
    return _Judgement(Outcome.CRASHED, stop or f"{ending}: {complaint}".removesuffix(": ")), seconds


def _judge_answer(job: RunJob, answer: SolverAnswer, complaint: str) -> _Judgement:
    entry = job.entry
    if (verdict := answer.verdict) is None:
        detail = f"it printed no single valid answer: {complaint}".removesuffix(": ")
        return _Judgement(Outcome.CRASHED, detail)
    descends = None
    # A MILP's solution counts whatever its status: the descent may be slight, or the time up.
    if entry.notion in ("frechet", "sharp") and (
        verdict == Verdict.NOT_STATIONARY or answer.is_milp
    ):
        try:
            descends = _descends(job, answer)
        except InputError as error:
            return _Judgement(Outcome.WRONG, str(error), verdict)
    if descends:
        verdict = Verdict.NOT_STATIONARY
    elif descends is not None and verdict == Verdict.NOT_STATIONARY:
        return _Judgement(Outcome.WRONG, "its direction does not descend", verdict)
    if verdict == Verdict.UNKNOWN:
        return _Judgement(Outcome.UNKNOWN)
    proved = bool(descends) and entry.eps == "0"
    if entry.answer == Verdict.UNKNOWN and not proved:
        return _Judgement(Outcome.UNKNOWN, "the true answer is not known yet", verdict)
    if proved and entry.answer == Verdict.STATIONARY:
        detail = "its direction refutes the manifest's answer"
        return _Judgement(Outcome.CORRECT, detail, verdict, proved)
    if proved or verdict == entry.answer:
        return _Judgement(Outcome.CORRECT, "", verdict, proved)
    return _Judgement(Outcome.WRONG, f"the answer is {entry.answer}, by {entry.known_by}", verdict)


def _descends(job: RunJob, answer: SolverAnswer) -> bool | None:
    """Whether the answer's direction descends, in exact arithmetic.

    None if it has none, misses a constraint by no more than rounding, or may not be tangent.
    """
    problem = job.problem
    if listed := answer.listed():
        # Printed decimals may be meant as they are spelled, or as the doubles behind them.
        size = problem.dimension
        readings = [sparse(parse_direction(listed, size, binary=b)) for b in (False, True)]
    elif not (readings := answer.directions(problem.dimension)):
        return None
    question = posed(problem, notion := Notion(job.entry.notion))
    if question.constraints:
        readings = [scaled(1 / max(map(abs, d.values())), d) for d in readings if d]
        readings += [*map(_unrounded, readings)]
    exact = filter(question.descends, readings)
    if any(not question.doubt or is_tangent(problem, notion, d) for d in exact):
        return True
    scale = max((abs(v) for form in question.constraints for v in form.values()), default=0)
    near = (question.model(d) < 0 and question.violation(d) * _ROUNDING <= scale for d in readings)
    return None if any(near) else False


def _unrounded(direction: Form) -> Form:
    """The simple fractions that a solver's decimals may stand for."""
    simple = {i: fraction(value).limit_denominator(_ROUNDING) for i, value in direction.items()}
    return {index: rational(value) for index, value in simple.items() if value}


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    with open(path, "rb") as stream:
        content = stream.read(min(path.stat().st_size, OUTPUT_BYTES))
    return content.decode(errors="replace")


def _cause(folder: Path) -> str:
    """The line that best explains a failure. Many solvers complain on standard output."""
    errors, output = (_text(folder / name).strip() for name in (STDERR, STDOUT))
    named = re.search(r"(?im)^.{0,200}?(error|unable to).*", output[:100_000])
    return (errors or (named[0] if named else output)).rpartition("\n")[2][:200]


@cache
def this_machine() -> str:
    """The host's name, a colon, and its hardware."""
    described = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", described.read_text() if described.exists() else "")
    processor = " ".join((model[1] if model else platform.machine()).split())
    gigabytes = psutil.virtual_memory().total / 2**30
    return (
        f"{platform.node()}: {processor}, {os.cpu_count()} logical cores, {gigabytes:.0f} GB, "
        f"{platform.system()}"
    )


def _run(job: RunJob, judged: _Judgement, ended: Ending | None = None) -> Run:
    entry, ended = job.entry, ended or Ending(None)
    return Run(
        **described(entry)._asdict(),
        **judged._asdict(),
        **facts(entry),
        instance=entry.name,
        size=entry.size,
        tester=job.tester.name,
        definition=job.definition,
        version=version_of(job.tester, job.campaign),
        machine=this_machine(),
        seconds=round(ended.seconds, 6),
        cpu_seconds=round(ended.cpu_seconds, 6),
        megabytes=round(ended.peak_bytes / 2**20, 1),
    )


def facts(entry: Entry) -> dict[str, Any]:
    """The fields of a run that versions 1 and 2 lack."""
    return {"seed": entry.seed, "answer": Verdict(entry.answer), "options": entry.settings}


def described(entry: Entry) -> PlannedInstance:
    disguises = [name for name in ("scramble", "dense") if entry.options.get(name)]
    family = " ".join(filter(None, [entry.family, entry.reduction, *disguises[-1:]]))
    seed = "" if entry.seed is None else f", seed {entry.seed}"
    if entry.seed is None and "source" in entry.options:
        return PlannedInstance(family, str(entry.options["source"]))
    shown = [name for name in entry.settings if name not in ("to", "scramble", "dense")]
    options = "".join(f", {name} {entry.settings[name]}" for name in shown)
    return PlannedInstance(family, f"{family}, size {entry.size}{options}{seed}")
