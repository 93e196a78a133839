"""The results file: a header line, then one JSON line for each run, appended as it finishes."""

import fcntl
import json
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import IO, Any, Self

from solvers.errors import InputError, located
from stationarity import files
from stationarity.files import PathLike
from stationarity.notions import Verdict

FORMAT = "sat2stat-results"
VERSION = 1
_LONGEST_LINE = 2**20


class Outcome(StrEnum):
    WRONG = "wrong"
    CORRECT = "correct"
    UNKNOWN = "unknown"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out-of-memory"
    CRASHED = "crashed"


@dataclass(frozen=True, slots=True)
class Run:
    instance: str
    family: str
    size: int
    tester: str
    definition: str
    outcome: Outcome
    verdict: Verdict
    proved: bool
    """Whether the tester gave a direction that proves its verdict."""
    seconds: float
    megabytes: float
    detail: str


@dataclass(frozen=True)
class Limits:
    timeout: float
    memory_mb: float


def read_results(path: PathLike) -> tuple[Limits, list[Run]]:
    with located(path):
        try:
            with open(path, "rb") as stream:
                return _header(stream), list(_runs(stream))
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}") from None


def _header(stream: IO[bytes]) -> Limits:
    try:
        header = files.parse_json(stream.readline(_LONGEST_LINE), binary_floats=True)
    except InputError:
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError("not a results file of sat2stat bench")
    files.require_version(header.get("version"), VERSION, "results format")
    files.require_keys(header, ["format", "version", "timeout", "memory_mb"])
    if not all(_is_amount(header[key]) and header[key] > 0 for key in ("timeout", "memory_mb")):
        raise InputError("line 1: the limits must be positive numbers")
    return Limits(header["timeout"], header["memory_mb"])


def _runs(stream: IO[bytes]) -> Iterator[Run]:
    """Leaves the stream after the last whole line; one that a kill cut short is no run."""
    for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 2):
        if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
            stream.seek(-len(line), os.SEEK_CUR)
            return
        if line.strip():
            with located(f"line {number}"):
                run = _run(files.parse_json(line, binary_floats=True))
            yield run


def _run(document: Any) -> Run:
    files.require_keys(document, [field.name for field in fields(Run)])
    texts = (document[key] for key in ("instance", "family", "tester", "definition", "detail"))
    amounts = (document[key] for key in ("size", "seconds", "megabytes"))
    is_named = document["outcome"] in list(Outcome) and document["verdict"] in list(Verdict)
    if not (is_named and all(isinstance(t, str) for t in texts) and all(map(_is_amount, amounts))):
        raise InputError("a field has the wrong type or an unknown value")
    return Run(
        **document
        | {"outcome": Outcome(document["outcome"]), "verdict": Verdict(document["verdict"])}
    )


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1e15 and math.isfinite(value)


class Journal:
    """A results file, open for appending and locked against a second campaign."""

    def __init__(self, path: PathLike, limits: Limits) -> None:
        self.done: dict[str, set[str]] = {}
        self.definitions: dict[str, str] = {}
        self._stream = open(path, "a+b")  # noqa: SIM115
        try:
            with located(path):
                self._resume(limits)
        except BaseException:
            self._stream.close()
            raise

    def _resume(self, limits: Limits) -> None:
        try:
            fcntl.flock(self._stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("another campaign is writing to it") from None
        if not self._stream.seek(0, os.SEEK_END):
            self._write({"format": FORMAT, "version": VERSION, **asdict(limits)})
        self._stream.seek(0)
        if (before := _header(self._stream)) != limits:
            raise InputError(
                f"was started with {before.timeout:g} s and {before.memory_mb:g} MB; "
                "use those limits or another file"
            )
        for run in _runs(self._stream):
            self.done.setdefault(run.tester, set()).add(sys.intern(run.instance))
            self.definitions[run.tester] = run.definition
        self._stream.truncate()

    def append(self, run: Run) -> None:
        self._write(asdict(run))

    def _write(self, document: dict[str, Any]) -> None:
        self._stream.write(json.dumps(document).encode() + b"\n")
        self._stream.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()
