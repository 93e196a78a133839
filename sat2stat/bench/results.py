"""The results file: a header line, then one JSON line for each run, appended as it finishes."""

import fcntl
import io
import json
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import IO, Any, NamedTuple, Self

from solvers.kernel.errors import InputError, located
from stationarity.io import files
from stationarity.io.files import PathLike
from stationarity.problems.notions import Verdict

FORMAT = "sat2stat-results"
VERSION = 2
"""Version 1 had no plan in its header, and its runs ended with `detail`."""
_LONGEST_HEADER = 2**28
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

    def __setstate__(self, state: list[Any]) -> None:
        """An older pickle lacks the last fields."""
        Run.__init__(self, *state)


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
        return *_header(stream), list(_runs(stream))


def _first_object(stream: IO[bytes]) -> bytes:
    """The first line up to its object's closing brace, or nothing if that is missing."""
    line = stream.readline(_LONGEST_HEADER)
    try:
        return line[: json.JSONDecoder().raw_decode(line.decode("latin-1"), line.index(b"{"))[1]]
    except (ValueError, RecursionError):
        return b""


def _header(stream: IO[bytes]) -> tuple[Limits, Plan]:
    """Leaves the stream after the closing brace, since the line's end may be missing."""
    text = _first_object(stream)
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


def _runs(stream: IO[bytes]) -> Iterator[Run]:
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
        self.versions: dict[str, set[str]] = {}
        self.machines: set[str] = set()
        self._path, self._limits = path, limits
        self._head = {"format": FORMAT, "version": VERSION, **asdict(limits)}
        with located(path):
            _require_appendable(path)
        self._open()

    def _open(self) -> None:
        self._stream = open(self._path, "a+b")  # noqa: SIM115
        try:
            with located(self._path):
                self._lock()
                self._resume()
        except BaseException:
            self._stream.close()
            raise

    def _lock(self) -> None:
        try:
            fcntl.flock(self._stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Another campaign's `plan` may have replaced the file since we opened it.
            is_ours = os.path.samestat(os.fstat(self._stream.fileno()), os.stat(self._path))
        except BlockingIOError:
            is_ours = False
        if not is_ours:
            raise InputError("another campaign is writing to it")

    def _lacks_header(self) -> bool:
        """Whether the file is new, or a kill cut its header short."""
        self._stream.seek(0)
        line = self._stream.readline(_LONGEST_HEADER)
        starts = (json.dumps(self._head | {"version": v}).encode()[:-1] for v in (1, VERSION))
        is_begun = any(start.startswith(line[: len(start)]) for start in starts)
        return is_begun and not line.endswith(b"\n") and not _first_object(io.BytesIO(line))

    def _resume(self) -> None:
        if self._lacks_header():
            self._stream.truncate(0)
            self._write(self._head)
        self._stream.seek(0)
        before, self._plan = _header(self._stream)
        if before != self._limits:
            raise InputError(
                f"was started with {before.timeout:g} s and {before.memory_mb:g} MB; "
                "use those limits or another file"
            )
        for run in _runs(self._stream):
            self.done.setdefault(run.tester, set()).add(sys.intern(run.instance))
            self.definitions[run.tester] = run.definition
            if run.version or not run.label:  # a run that died with its workers has no version
                self.versions.setdefault(run.tester, set()).add(run.version)
            self.machines.add(run.machine)
        self._stream.truncate()
        self._stream.seek(-1, os.SEEK_END)
        if self._stream.read(1) != b"\n":
            self._stream.write(b"\n")
            self._stream.flush()

    def plan(self, plan: Plan) -> None:
        """Add to the header's plan. The file is replaced in one step, and its runs are kept."""
        if (joined := self._plan.joined(plan)) == self._plan:
            return
        with self._stream as before:
            before.seek(0)
            _header(before)
            with files.whole_file(os.path.realpath(self._path)) as after:
                after.write(json.dumps(self._head | {"planned": vars(joined)}).encode())
                shutil.copyfileobj(before, after)
            self._open()

    def append(self, run: Run) -> None:
        self._write(asdict(run))

    def _write(self, document: dict[str, Any]) -> None:
        self._stream.write(json.dumps(document).encode() + b"\n")
        self._stream.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()
