"""One run: lay out a folder, have a supervisor run the tester there, and judge what it printed."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from sat2stat.bench import supervisor
from sat2stat.bench.provenance import this_machine, version_of
from sat2stat.bench.results import Instance, Outcome, Run
from sat2stat.bench.testers import Tester
from sat2stat.exporters import exported
from sat2stat.manifest import Entry
from solvers.kernel.errors import InputError, Sat2StatError
from solvers.kernel.forms import sparse
from stationarity.exact.direction_file import parse_direction
from stationarity.exact.solver_output import Answer, read_answer
from stationarity.files import files
from stationarity.files.output import writing
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict
from stationarity.problems.problem_file import problem_from_document

_STARTUP_SECONDS = 5  # Python testers are timed from after their imports
_NO_MEMORY = re.compile(
    r"MemoryError|bad_alloc|out of memory|cannot allocate memory", re.IGNORECASE
)
_SOLUTION = "solution.sol"


@dataclass(frozen=True)
class Job:
    entry: Entry
    content: bytes
    tester: Tester
    definition: str
    timeout: float
    memory_mb: float
    campaign: str = ""
    """Tells campaigns apart, so that a worker looks up versions anew for each."""
    version: str = ""
    """The tester's, if the job runs where it was made."""


class Supervisors:
    """One supervisor process for each thread that asks."""

    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[str]] = {}
        self._closed = False
        self._lock = threading.Lock()

    def run(self, **request: Any) -> dict[str, Any] | None:
        """How the command ended; None if its supervisor was lost."""
        with self._lock:
            if self._closed:
                raise Sat2StatError("the campaign was stopped")
            process = self._processes.get(threading.get_ident())
            if process is None or process.poll() is not None:
                process = self._processes[threading.get_ident()] = subprocess.Popen(
                    [sys.executable, "-P", supervisor.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    start_new_session=True,  # Ctrl-C must not stop it before it has cleaned up
                    env={"OMP_NUM_THREADS": "1", **os.environ},
                )
            assert process.stdin is not None
            assert process.stdout is not None
            print(json.dumps(request), file=process.stdin, flush=True)
        if line := process.stdout.readline():
            return dict(json.loads(line))
        for orphan in psutil.pids():  # its session holds what it started, and nothing else
            with suppress(OSError):
                if os.getsid(orphan) == process.pid:
                    os.kill(orphan, signal.SIGKILL)
        process.communicate()
        return None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                assert process.stdin is not None
                assert process.stdout is not None
                process.stdin.close()
                process.wait()
                process.stdout.close()


_ON_WORKER = Supervisors()  # these end when the worker does
_VERSIONS_ON_WORKER: dict[tuple[str, str], str] = {}


def execute(job: Job, supervisors: Supervisors | None = None) -> Run | None:
    """None for a run that was lost, which says nothing about the tester."""
    key = (job.campaign, job.tester.name)
    if not job.version and key not in _VERSIONS_ON_WORKER:
        _VERSIONS_ON_WORKER[key] = version_of(job.tester)
    if (run := _execute(job, supervisors or _ON_WORKER)) is None:
        return None
    return replace(run, version=job.version or _VERSIONS_ON_WORKER[key], machine=this_machine())


def _execute(job: Job, supervisors: Supervisors) -> Run | None:
    entry, tester = job.entry, job.tester
    asks_more = (entry.notion, entry.eps) != ("frechet", "0")
    if asks_more and not any("{notion}" in word for word in tester.command):
        return run_of(job, Outcome.UNKNOWN, detail="the tester takes only the Fréchet zero test")
    with tempfile.TemporaryDirectory(prefix="run-", ignore_cleanup_errors=True) as folder:
        try:
            contents = (
                {"json": job.content}
                if tester.format == "json"
                else exported(_problem(job), tester.format)
            )
        except InputError as error:
            return run_of(job, Outcome.UNKNOWN, detail=f"not exported: {error}")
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
            startup=_STARTUP_SECONDS if tester.is_python else 0,
            memory=int(job.memory_mb * 2**20),
        )
        if ended is None:
            return None
        return replace(
            _judge(job, ended, Path(folder)), cpu_seconds=round(ended.get("cpu", 0.0), 6)
        )


def _judge(job: Job, ended: dict[str, Any], folder: Path) -> Run:
    seconds, megabytes = ended["seconds"], ended["bytes"] / 2**20
    output, complaint = _text(folder / ".stdout"), _cause(folder)
    if "cvc5 interrupted by timeout" in complaint:  # it aborts at its own limit
        return run_of(job, Outcome.UNKNOWN, seconds=seconds, megabytes=megabytes, detail=complaint)
    before_error, error, _ = output.partition("(error ")
    # z3 exits with 1 when it has answered but has no model to give. SAT solvers use 10 and 20.
    ended_well = bool(read_answer(before_error).claims) if error else True
    if ended["stop"] is None and ended_well and ended["code"] in (0, 10, 20, 1 if error else 0):
        if job.tester.is_python:
            timing = re.search(r"(?m)^c seconds (\d[\d.]*(e-\d+)?)$", output)
            seconds = float(timing[1]) if timing else seconds
        if seconds <= job.timeout:
            answer = read_answer(f"{output}\n{_text(folder / _SOLUTION)}")
            outcome, verdict, proved, detail = _judge_answer(job, answer)
            if outcome == Outcome.CRASHED and complaint:
                detail += f": {complaint}"
            return run_of(job, outcome, verdict, proved, seconds, megabytes, detail)
        ended["stop"] = "time"
    if ended["stop"] == "time":
        return run_of(job, Outcome.TIMEOUT, seconds=job.timeout, megabytes=megabytes)
    if ended["stop"] == "memory" or (ended["stop"] is None and _NO_MEMORY.search(complaint)):
        return run_of(job, Outcome.OUT_OF_MEMORY, seconds=seconds, megabytes=megabytes)
    code = ended["code"] or 0
    ending = signal.strsignal(-code) if code < 0 else f"exit code {code}"
    detail = ended["stop"] or f"{ending}: {complaint}".removesuffix(": ")
    return run_of(job, Outcome.CRASHED, seconds=seconds, megabytes=megabytes, detail=detail)


def _judge_answer(job: Job, answer: Answer) -> tuple[Outcome, Verdict, bool, str]:
    """The outcome, the verdict, whether a checked direction proves it, and any remark."""
    entry = job.entry
    if (verdict := answer.verdict) is None:
        return Outcome.CRASHED, Verdict.UNKNOWN, False, "it printed no single valid answer"
    descends = None
    # A MILP's solution counts whatever its status: the descent may be slight, or the time up.
    if entry.notion == "frechet" and (verdict == Verdict.NOT_STATIONARY or answer.is_milp):
        try:
            descends = _descends(job, answer)
        except InputError as error:
            return Outcome.WRONG, verdict, False, str(error)
    if descends:
        verdict = Verdict.NOT_STATIONARY
    elif descends is not None and verdict == Verdict.NOT_STATIONARY:
        return Outcome.WRONG, verdict, False, "its direction does not descend"
    if verdict == Verdict.UNKNOWN:
        return Outcome.UNKNOWN, verdict, False, ""
    proved = bool(descends) and entry.eps == "0"
    if entry.answer == Verdict.UNKNOWN and not proved:
        return Outcome.UNKNOWN, verdict, False, "the true answer is not known yet"
    if proved and entry.answer == Verdict.STATIONARY:
        return Outcome.CORRECT, verdict, True, "its direction refutes the manifest's answer"
    if proved or verdict == entry.answer:
        return Outcome.CORRECT, verdict, proved, ""
    return Outcome.WRONG, verdict, False, f"the answer is {entry.answer}, by {entry.known_by}"


def _descends(job: Job, answer: Answer) -> bool | None:
    """Whether the answer's direction descends, in exact arithmetic; None if it has none."""
    problem = _problem(job)
    if listed := answer.listed():
        # Printed decimals may be meant as they are spelled, or as the doubles behind them.
        size = problem.dimension
        readings = [sparse(parse_direction(listed, size, binary=b)) for b in (False, True)]
    elif not (readings := answer.directions(problem.dimension)):
        return None
    model = problem.local_model()
    return any(model(direction) < 0 for direction in readings)


def _problem(job: Job) -> Problem:
    return problem_from_document(files.parse_json(job.content))


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    with open(path, "rb") as stream:
        content = stream.read(min(path.stat().st_size, supervisor.OUTPUT_BYTES))
    return content.decode(errors="replace")


def _cause(folder: Path) -> str:
    """The line that best explains a failure. Many solvers complain on standard output."""
    errors, output = (_text(folder / name).strip() for name in (".stderr", ".stdout"))
    named = re.search(r"(?im)^.{0,200}?(error|unable to).*", output[:100_000])
    return (errors or (named[0] if named else output)).rpartition("\n")[2][:200]


def run_of(
    job: Job,
    outcome: Outcome,
    verdict: Verdict = Verdict.UNKNOWN,
    proved: bool = False,
    seconds: float = 0,
    megabytes: float = 0,
    detail: str = "",
) -> Run:
    entry = job.entry
    instance = described(entry)
    return Run(
        instance=entry.name,
        family=instance.family,
        size=entry.size,
        tester=job.tester.name,
        definition=job.definition,
        outcome=outcome,
        verdict=verdict,
        proved=proved,
        seconds=round(seconds, 6),
        megabytes=round(megabytes, 1),
        detail=detail,
        label=instance.label,
        cpu_seconds=0.0,
    )


def described(entry: Entry) -> Instance:
    disguises = [name for name in ("scramble", "dense") if entry.options.get(name)]
    family = " ".join(filter(None, [entry.family, entry.reduction, *disguises[-1:]]))
    seed = "" if entry.seed is None else f", seed {entry.seed}"
    return Instance(
        family, str(entry.options.get("source") or f"{family}, size {entry.size}{seed}")
    )
