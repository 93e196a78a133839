"""One run: lay out a folder, have a supervisor run the tester there, and judge what it printed."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sat2stat.bench import supervisor
from sat2stat.bench.results import Outcome, Run
from sat2stat.bench.testers import Tester
from sat2stat.exporters import exported
from sat2stat.suite import Entry
from solvers.errors import InputError, Sat2StatError
from solvers.forms import sparse
from stationarity import files
from stationarity.direction_file import parse_direction
from stationarity.notions import Verdict
from stationarity.problem_file import problem_from_document

_STARTUP_SECONDS = 5  # Python testers are timed from after their imports
_NO_MEMORY = re.compile(
    r"MemoryError|bad_alloc|out of memory|cannot allocate memory", re.IGNORECASE
)
_ANSWERS = {
    "STATIONARY": Verdict.STATIONARY,
    "UNSATISFIABLE": Verdict.STATIONARY,
    "NOT-STATIONARY": Verdict.NOT_STATIONARY,
    "SATISFIABLE": Verdict.NOT_STATIONARY,
    "UNKNOWN": Verdict.UNKNOWN,
}


@dataclass(frozen=True)
class Job:
    entry: Entry
    content: bytes
    tester: Tester
    definition: str
    timeout: float
    memory_mb: float


class Supervisors:
    """One supervisor process for each thread that asks."""

    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[str]] = {}
        self._closed = False
        self._lock = threading.Lock()

    def run(self, **request: Any) -> dict[str, Any]:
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
        lost = {"stop": "its supervisor was killed", "code": None, "seconds": 0.0, "bytes": 0}
        return dict(json.loads(line)) if (line := process.stdout.readline()) else lost

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                assert process.stdin is not None
                process.stdin.close()
                process.wait()


_ON_WORKER = Supervisors()  # these end when the worker does


def execute(job: Job, supervisors: Supervisors | None = None) -> Run:
    entry, tester = job.entry, job.tester
    asks_more = (entry.notion, entry.eps) != ("frechet", "0")
    if asks_more and not any("{notion}" in word for word in tester.command):
        return _run(job, Outcome.UNKNOWN, detail="the tester takes only the Fréchet zero test")
    with tempfile.TemporaryDirectory(prefix="run-", ignore_cleanup_errors=True) as folder:
        try:
            contents = (
                {"json": job.content}
                if tester.format == "json"
                else exported(_problem(job), tester.format)
            )
        except InputError as error:
            return _run(job, Outcome.UNKNOWN, detail=f"not exported: {error}")
        written = {f"{entry.name}.{suffix}": content for suffix, content in contents.items()}
        for name, content in (tester.attachments | written).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
            Path(folder, name).chmod(0o700)
        values = {
            "problem": os.path.join(folder, next(iter(written))),
            "notion": entry.notion,
            "eps": entry.eps,
            "timeout": f"{job.timeout:g}",
            "python": sys.executable,
            "here": tester.home or folder,
        }
        ended = (supervisors or _ON_WORKER).run(
            command=[
                re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), w) for w in tester.command
            ],
            folder=folder,
            seconds=job.timeout
            + (min(_STARTUP_SECONDS, 2 + job.timeout) if tester.is_python else 0),
            memory=int(job.memory_mb * 2**20),
        )
        return _judge(job, ended, Path(folder))


def _judge(job: Job, ended: dict[str, Any], folder: Path) -> Run:
    seconds, megabytes = ended["seconds"], ended["bytes"] / 2**20
    if ended["stop"] is None and ended["code"] in (0, 10, 20):  # SAT solvers exit with 10 and 20
        lines = _protocol_lines(folder / ".stdout")
        if job.tester.is_python:
            timings = (re.fullmatch(r"c seconds (\d[\d.]*(e-\d+)?)", line) for line in lines)
            seconds = next((float(match[1]) for match in timings if match), seconds)
        if seconds <= job.timeout:
            outcome, verdict, proved, detail = _judge_answer(job, lines)
            return _run(job, outcome, verdict, proved, seconds, megabytes, detail)
        ended["stop"] = "time"
    complaint = _last_line(folder / ".stderr")
    if ended["stop"] == "time":
        return _run(job, Outcome.TIMEOUT, seconds=job.timeout, megabytes=megabytes)
    if ended["stop"] == "memory" or (ended["stop"] is None and _NO_MEMORY.search(complaint)):
        return _run(job, Outcome.OUT_OF_MEMORY, seconds=seconds, megabytes=megabytes)
    detail = ended["stop"] or f"exit code {ended['code']}: {complaint}"
    return _run(job, Outcome.CRASHED, seconds=seconds, megabytes=megabytes, detail=detail)


def _judge_answer(job: Job, lines: list[str]) -> tuple[Outcome, Verdict, bool, str]:
    """The outcome, the verdict, whether a checked direction proves it, and any remark."""
    entry = job.entry
    stated = {
        _ANSWERS.get(re.sub("[ _]", "-", line[1:].strip().upper()))
        for line in lines
        if line[0] == "s"
    }
    if len(stated) != 1 or (verdict := stated.pop()) is None:
        return Outcome.CRASHED, Verdict.UNKNOWN, False, "it printed no single valid 's' line"
    if verdict == Verdict.UNKNOWN:
        return Outcome.UNKNOWN, verdict, False, ""
    proved = False
    values = "\n".join(line for line in lines if line[0] == "v")
    if values and verdict == Verdict.NOT_STATIONARY and entry.notion == "frechet":
        model = _problem(job).local_model()
        try:
            # Printed decimals may be meant as they are spelled, or as the doubles behind them.
            readings = (parse_direction(values, model.dimension, binary=b) for b in (False, True))
            if not any(model(sparse(direction)) < 0 for direction in readings):
                return Outcome.WRONG, verdict, False, "its direction does not descend"
        except InputError as error:
            return Outcome.WRONG, verdict, False, str(error)
        proved = entry.eps == "0"
    if entry.answer == Verdict.UNKNOWN and not proved:
        return Outcome.UNKNOWN, verdict, False, "the true answer is not known yet"
    if proved and entry.answer == Verdict.STATIONARY:
        return Outcome.CORRECT, verdict, True, "its direction refutes the manifest's answer"
    if proved or verdict == entry.answer:
        return Outcome.CORRECT, verdict, proved, ""
    return Outcome.WRONG, verdict, False, f"the answer is {entry.answer}, by {entry.known_by}"


def _problem(job: Job) -> Any:
    return problem_from_document(files.parse_json(job.content))


def _protocol_lines(path: Path) -> list[str]:
    content = path.read_bytes()[: supervisor.OUTPUT_BYTES] if path.exists() else b""
    found = re.findall(rb"(?m)^(?:[sv][ \t]|c seconds |(?:un)?sat\r?$|unknown\r?$).*", content)
    smt = {"sat": "s SATISFIABLE", "unsat": "s UNSATISFIABLE", "unknown": "s UNKNOWN"}
    return [smt.get(line, line) for line in (raw.decode(errors="replace").strip() for raw in found)]


def _last_line(path: Path) -> str:
    if not path.exists():
        return ""
    with open(path, "rb") as stream:
        stream.seek(max(0, path.stat().st_size - 2000))
        return stream.read().decode(errors="replace").strip().rpartition("\n")[2][:200]


def _run(
    job: Job,
    outcome: Outcome,
    verdict: Verdict = Verdict.UNKNOWN,
    proved: bool = False,
    seconds: float = 0,
    megabytes: float = 0,
    detail: str = "",
) -> Run:
    entry = job.entry
    disguises = [name for name in ("scramble", "dense") if entry.options.get(name)]
    return Run(
        instance=entry.name,
        family=" ".join(filter(None, [entry.family, entry.reduction, *disguises[-1:]])),
        size=entry.size,
        tester=job.tester.name,
        definition=job.definition,
        outcome=outcome,
        verdict=verdict,
        proved=proved,
        seconds=round(seconds, 6),
        megabytes=round(megabytes, 1),
        detail=detail,
    )


def lost_run(job: Job, detail: str) -> Run:
    return _run(job, Outcome.CRASHED, detail=detail)
