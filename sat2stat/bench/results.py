"""The results file: a header line, then one JSON line for each run, appended as it finishes."""

import fcntl
import io
import json
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import IO, Any, Self

from solvers.kernel.errors import InputError, located
from stationarity.io import files
from stationarity.io.files import PathLike
from stationarity.problems.notions import Verdict

FORMAT = "sat2stat-results"
VERSION = 1
_LONGEST_LINE = 2**20
_MOST_BYTES = 2**31  # some five million runs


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
        stream = io.BytesIO(files.read_bytes(path, _MOST_BYTES))
        return _header(stream), list(_runs(stream))


def _header(stream: IO[bytes]) -> Limits:
    """Leaves the stream after the closing brace, since the line's end may be missing."""
    text = b"".join(stream.readline(_LONGEST_LINE).partition(b"}")[:2])
    stream.seek(len(text))
    try:
        header = files.parse_json(text, binary_floats=True)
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
    """Leaves the stream after the last whole run; a line that a kill cut short is none."""
    for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
        if not line.strip():
            continue
        try:
            with located(f"line {number}"):
                run = _run(files.parse_json(line, binary_floats=True))
        except InputError:
            if line.endswith(b"\n") or len(line) == _LONGEST_LINE:
                raise
            stream.seek(-len(line), os.SEEK_CUR)
            return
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


def _require_appendable(path: PathLike) -> None:
    is_special = os.path.exists(path) and not os.path.isfile(path)
    if is_special or files.descriptor_named(path) is not None:
        raise InputError("results are read back to resume, so they need a regular file")
    # A plain file that already has such a name can still be resumed.
    if files.is_compressed_name(path) and not files.leading_bytes(path).startswith(b"{"):
        raise InputError(
            "results are appended run by run, so they cannot be compressed; name a .jsonl file, "
            "which report also reads if you compress it afterwards"
        )


class Journal:
    """A results file, open for appending and locked against a second campaign."""

    def __init__(self, path: PathLike, limits: Limits) -> None:
        self.done: dict[str, set[str]] = {}
        self.definitions: dict[str, str] = {}
        with located(path):
            _require_appendable(path)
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
        header = {"format": FORMAT, "version": VERSION, **asdict(limits)}
        self._stream.seek(0)
        if json.dumps(header).encode().startswith(self._stream.read(_LONGEST_LINE)):
            self._stream.truncate(0)  # it is new, or a kill cut its header short
            self._write(header)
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
        self._stream.seek(-1, os.SEEK_END)
        if self._stream.read(1) != b"\n":
            self._stream.write(b"\n")
            self._stream.flush()

    def append(self, run: Run) -> None:
        self._write(asdict(run))

    def _write(self, document: dict[str, Any]) -> None:
        self._stream.write(json.dumps(document).encode() + b"\n")
        self._stream.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()
