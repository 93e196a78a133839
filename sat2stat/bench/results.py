"""The results file: a header line, then one JSON line for each run. `journal` writes it."""

import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import IO, Annotated, Any, NamedTuple

from msgspec import Meta

from sat2stat.manifest import Scalar, record_of
from solvers.kernel.errors import InputError, located
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.problems.notions import Verdict

FORMAT = "sat2stat-results"
VERSION = 3
"""Version 1 had no plan in its header, and its runs ended with `detail`; those of version 2
ended with `cpu_seconds`."""
LONGEST_HEADER = 2**28
_LONGEST_LINE = 2**20
_MOST_BYTES = 2**31  # some five million runs

_Amount = Annotated[float, Meta(ge=0, lt=1e15)]
_Limit = Annotated[float, Meta(gt=0, lt=1e15)]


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
    size: Annotated[int, Meta(ge=0, lt=10**15)]
    tester: str
    definition: str
    outcome: Outcome
    verdict: Verdict
    proved: bool
    """Whether the tester gave a direction that proves its verdict."""
    seconds: _Amount
    megabytes: _Amount
    detail: str
    label: str = ""
    """The instance's source file, or its family, size and seed."""
    version: str = ""
    """The tester's. Like the machine, it is empty if it was not recorded."""
    machine: str = ""
    cpu_seconds: _Amount | None = None
    seed: int | None = None
    answer: Verdict = Verdict.UNKNOWN
    """The manifest's."""
    options: dict[str, Scalar] = field(default_factory=dict, hash=False)
    """What the instance was made with, beside its size and seed."""

    def __bool__(self) -> bool:
        return self.outcome == Outcome.CORRECT


RUN_FIELDS = tuple(item.name for item in fields(Run) if item.name != "options")


def hardware(machine: str) -> str:
    """A run's `machine` without the host's name."""
    return machine.partition(": ")[2] or machine


class PlannedInstance(NamedTuple):
    family: str
    label: str


@dataclass(frozen=True)
class Plan:
    """Every tester is to run on every instance."""

    testers: list[str] = field(default_factory=list)
    instances: dict[str, PlannedInstance] = field(default_factory=dict)

    def joined(self, other: "Plan") -> "Plan":
        testers = list(dict.fromkeys(self.testers + other.testers))
        return Plan(testers, self.instances | other.instances)


@dataclass(frozen=True)
class Limits:
    timeout: _Limit
    memory_mb: _Limit


def read_results(path: PathLike) -> tuple[Limits, list[Run]]:
    limits, _, runs = read_campaign(path)
    return limits, runs


def read_campaign(path: PathLike) -> tuple[Limits, Plan, list[Run]]:
    with located(path):
        stream = io.BytesIO(files.read_bytes(path, _MOST_BYTES))
        return *read_header(stream), list(read_runs(stream))


def first_object(stream: IO[bytes]) -> bytes:
    """The first line up to its object's closing brace, or nothing if that is missing."""
    line = stream.readline(LONGEST_HEADER)
    try:
        return line[: json.JSONDecoder().raw_decode(line.decode("latin-1"), line.index(b"{"))[1]]
    except (ValueError, RecursionError):
        return b""


def read_header(stream: IO[bytes]) -> tuple[Limits, Plan]:
    """Leaves the stream after the closing brace, since the line's end may be missing."""
    text = first_object(stream)
    stream.seek(len(text))
    try:
        header = files.parse_json(text, binary_floats=True)
    except InputError:
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError("not a results file of sat2stat bench")
    files.require_version(header.get("version"), VERSION, "results format")
    with located("line 1"):
        limits = record_of(Limits, header, "format", "version", "planned")
        with located("planned"):
            return limits, record_of(Plan, header.get("planned", {}))


def read_runs(stream: IO[bytes]) -> Iterator[Run]:
    """Leaves the stream after the last whole run; a line that a kill cut short is none."""
    for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
        if not line.strip():
            continue
        try:
            run = record_of(Run, _parse_line(line))
        except InputError as error:
            if b"}\r{" in line:  # whole runs, which a resume must not drop as a cut line
                raise InputError("its lines end with CR alone; convert them to LF") from None
            if line.endswith(b"\n") or len(line) == _LONGEST_LINE:
                raise type(error)(f"line {number}: {error}") from None
            stream.seek(-len(line), os.SEEK_CUR)
            return
        yield run


def _parse_line(line: bytes) -> Any:
    """Plain parsing is much faster. A repeated key would show in surplus quotation marks."""
    try:
        document = json.loads(line.decode())
        values = [*document.values(), *document.get("options", {}).values()]
        texts = len(values) + [*map(type, values)].count(str)
        if line.count(b'"') == 2 * texts:
            return document
    except (ValueError, RecursionError, TypeError, AttributeError):
        pass
    return files.parse_json(line, binary_floats=True)
