"""The results file: a header line, then one JSON line for each run. `journal` writes it."""

import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import IO, Any, NamedTuple

from solvers.kernel.errors import InputError, located
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.problems.notions import Verdict

FORMAT = "sat2stat-results"
VERSION = 2
"""Version 1 had no plan in its header, and its runs ended with `detail`."""
LONGEST_HEADER = 2**28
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
    label: str = ""
    """The instance's source file, or its family, size and seed."""
    version: str = ""
    """The tester's. Like the machine, it is empty if it was not recorded."""
    machine: str = ""
    cpu_seconds: float | None = None

    def __bool__(self) -> bool:
        return self.outcome == Outcome.CORRECT


RUN_FIELDS = tuple(item.name for item in fields(Run))
_REQUIRED = dict.fromkeys(RUN_FIELDS[: RUN_FIELDS.index("label")])
_OPTIONAL = RUN_FIELDS[len(_REQUIRED) :]
_TEXTS = ("instance", "family", "tester", "definition", "detail", "label", "version", "machine")
_DEFAULTS = tuple(item.default for item in fields(Run))
_OUTCOMES, _VERDICTS = tuple(Outcome), tuple(Verdict)


def hardware(machine: str) -> str:
    """A run's `machine` without the host's name."""
    return machine.partition(": ")[2] or machine


class Instance(NamedTuple):
    family: str
    label: str


@dataclass(frozen=True)
class Plan:
    """Every tester is to run on every instance."""

    testers: list[str] = field(default_factory=list)
    instances: dict[str, Instance] = field(default_factory=dict)

    def joined(self, other: "Plan") -> "Plan":
        testers = list(dict.fromkeys(self.testers + other.testers))
        return Plan(testers, self.instances | other.instances)


@dataclass(frozen=True)
class Limits:
    timeout: float
    memory_mb: float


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
    files.require_keys(header, ["format", "version", "timeout", "memory_mb"], ["planned"])
    if not all(_is_amount(header[key]) and header[key] > 0 for key in ("timeout", "memory_mb")):
        raise InputError("line 1: the limits must be positive numbers")
    with located("line 1: planned"):
        plan = _plan(header["planned"]) if "planned" in header else Plan()
    return Limits(header["timeout"], header["memory_mb"]), plan


def _plan(document: Any) -> Plan:
    def are_texts(value: object) -> bool:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)

    files.require_keys(document, ["testers", "instances"])
    testers, instances = document["testers"], document["instances"]
    is_typed = are_texts(testers) and isinstance(instances, dict)
    if not (is_typed and all(are_texts(pair) and len(pair) == 2 for pair in instances.values())):
        raise InputError("expected the testers' names, and each instance's family and label")
    return Plan(testers, {name: Instance(*pair) for name, pair in instances.items()})


def read_runs(stream: IO[bytes]) -> Iterator[Run]:
    """Leaves the stream after the last whole run; a line that a kill cut short is none."""
    for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
        if not line.strip():
            continue
        try:
            run = _run(_parse_line(line))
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
        texts = len(document) + [*map(type, document.values())].count(str)
        if line.count(b'"') == 2 * texts:
            return document
    except (ValueError, RecursionError, TypeError, AttributeError):
        pass
    return files.parse_json(line, binary_floats=True)


def _run(document: Any) -> Run:
    if not isinstance(document, dict) or tuple(document) != RUN_FIELDS:
        files.require_keys(document, _REQUIRED, _OPTIONAL)
    texts = [document.get(key, "") for key in _TEXTS]
    amounts = [document["size"], document["seconds"], document["megabytes"]]
    if document.get("cpu_seconds") is not None:
        amounts.append(document["cpu_seconds"])
    is_named = document["outcome"] in _OUTCOMES and document["verdict"] in _VERDICTS
    if not (is_named and all(isinstance(t, str) for t in texts) and all(map(_is_amount, amounts))):
        raise InputError("a field has the wrong type or an unknown value")
    document["outcome"] = Outcome(document["outcome"])
    document["verdict"] = Verdict(document["verdict"])
    return Run(*map(document.get, RUN_FIELDS, _DEFAULTS))


def _is_amount(value: object) -> bool:
    return isinstance(value, (int, float)) and 0 <= value < 1e15
