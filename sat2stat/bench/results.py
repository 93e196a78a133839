"""The results file: a header line, then one JSON line for each run.

A `Journal` appends to it so that neither a second campaign nor a kill loses a run. A file never
mixes a tester's versions, or machines, unnoticed.
"""

import fcntl
import io
import json
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import IO, Annotated, Any, NamedTuple, Self

import msgspec
from msgspec import Meta

from sat2stat.manifest import Scalar, record_of, require_format
from solvers.kernel.errors import InputError, located
from stationarity.files import files, output
from stationarity.files.files import PathLike
from stationarity.problems.notions import Verdict

FORMAT = "sat2stat-results"
VERSION = 3
"""Version 1 had no plan in its header, and its runs ended with `detail`; those of version 2
ended with `cpu_seconds`."""
IMPORTS = ", imports "
_LONGEST_HEADER, _LONGEST_LINE = 2**28, 2**20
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


def hardware(machine: str) -> str:
    """A run's `machine` without the host's name."""
    return machine.partition(": ")[2] or machine


def distinct(versions: set[str]) -> set[str]:
    """A version that was recorded without its IMPORTS is taken for the one that has them."""
    return versions - {"", *(text.partition(IMPORTS)[0] for text in versions if IMPORTS in text)}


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
class Header:
    format: str
    version: int
    timeout: _Limit
    memory_mb: _Limit
    planned: Plan = field(default_factory=Plan)


def read_results(path: PathLike) -> tuple[Header, list[Run]]:
    with located(path):
        stream = io.BytesIO(files.read_bytes(path, _MOST_BYTES))
        return _read_header(stream), list(_read_runs(stream))


def _first_object(line: bytes) -> bytes:
    """The line up to its object's closing brace, or nothing if that is missing."""
    try:
        return line[: json.JSONDecoder().raw_decode(line.decode("latin-1"), line.index(b"{"))[1]]
    except (ValueError, RecursionError):
        return b""


def _read_header(stream: IO[bytes]) -> Header:
    """Leaves the stream after the closing brace, since the line's end may be missing."""
    stream.seek(0)
    text = _first_object(stream.readline(_LONGEST_HEADER))
    stream.seek(len(text))
    header = text and files.parse_json(text, binary_floats=True)
    require_format(header, FORMAT, VERSION, "a results file of sat2stat bench")
    with located("line 1"):
        return record_of(Header, header)


def _read_runs(stream: IO[bytes]) -> Iterator[Run]:
    """Leaves the stream after the last whole run; a line that a kill cut short is none."""
    for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
        try:
            if line.strip():
                yield record_of(Run, _parsed(line))
        except InputError as error:
            if b"}\r{" in line:  # whole runs, which a resume must not drop as a cut line
                raise InputError("its lines end with CR alone; convert them to LF") from None
            if line.endswith(b"\n") or len(line) == _LONGEST_LINE:
                raise type(error)(f"line {number}: {error}") from None
            stream.seek(-len(line), os.SEEK_CUR)
            return


def _parsed(line: bytes) -> Any:
    """Plain parsing is much faster. A repeated key would show in surplus quotation marks."""
    with suppress(ValueError, RecursionError, TypeError, AttributeError, msgspec.DecodeError):
        document = msgspec.json.decode(line)
        values = [*document.values(), *document.get("options", {}).values()]
        if line.count(b'"') == 2 * (len(values) + [*map(type, values)].count(str)):
            return document
    return files.parse_json(line, binary_floats=True)


def _line(record: Header | Run) -> bytes:
    return json.dumps(asdict(record)).encode() + b"\n"


class Journal:
    """A results file, open for appending and locked against a second campaign."""

    def __init__(
        self, path: PathLike, timeout: float, memory_mb: float, mix_versions: bool = False
    ) -> None:
        is_special = os.path.exists(path) and not os.path.isfile(path)
        if is_special or output.descriptor_named(path) is not None:
            raise InputError(f"{path}: results are read back to resume, so name a regular file")
        # A plain file that already has such a name can still be resumed.
        if files.is_compressed_name(path) and not files.leading_bytes(path).startswith(b"{"):
            raise InputError(
                f"{path}: results are appended run by run, so they cannot be compressed; name a "
                ".jsonl file, which report also reads if you compress it afterwards"
            )
        self.done: dict[str, set[str]] = defaultdict(set)
        self._definitions: dict[str, str] = {}
        self._versions: dict[str, set[str]] = defaultdict(set)
        self._machines: set[str] = set()
        self._path, self._mix_versions, self._has_warned = path, mix_versions, False
        self._header = Header(FORMAT, VERSION, timeout, memory_mb)
        self._open()
        if unknown := [name for name, own in self._versions.items() if "" in own]:
            self._warn(
                f"the versions and machine of its earlier runs of {', '.join(unknown)} are "
                "unknown; use another file if they may have changed"
            )

    def _open(self) -> None:
        with output.writing(self._path):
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

    def _resume(self) -> None:
        stream, wanted = self._stream, self._header
        stream.seek(0)
        line, start = stream.readline(_LONGEST_HEADER), f'{{"format": "{FORMAT}"'.encode()
        if start.startswith(line[: len(start)]) and b"\n" not in line and not _first_object(line):
            stream.truncate(0)  # it is new, or a kill cut its header short
            stream.write(_line(wanted))
        self._header = found = _read_header(stream)
        if (found.timeout, found.memory_mb) != (wanted.timeout, wanted.memory_mb):
            raise InputError(
                f"was started with {found.timeout:g} s and {found.memory_mb:g} MB; "
                "use those limits or another file"
            )
        for run in _read_runs(stream):
            self.done[run.tester].add(sys.intern(run.instance))
            self._definitions[run.tester] = run.definition
            if run.version or not run.label:  # a run that died with its workers has no version
                self._versions[run.tester].add(run.version)
            self._machines |= {run.machine} - {""}
        stream.truncate()
        stream.seek(-1, os.SEEK_END)
        if stream.read(1) != b"\n":
            stream.write(b"\n")

    def admit(self, tester: str, definition: str, version: str = "", machine: str = "") -> None:
        """Refuse runs that would not compare with the earlier ones, or warn of them."""
        known, change = self._versions[tester], ""
        if self._definitions.get(tester, definition) != definition:
            change = f"holds runs of an earlier {tester}"
        elif len(distinct(known | {version})) > len(earlier := sorted(distinct(known))) > 0:
            change = f"holds runs of {tester} at {' and '.join(earlier)}, but it is now {version}"
        if change and not self._mix_versions:
            raise InputError(
                f"{self._path}: {change}; restore that version, rename the tester, use "
                "another file, or accept the mixture with --mix-versions"
            )
        if change:
            self._warn(f"{change}; the report will name the mixture")
        self._definitions[tester] = definition
        known.add(version)
        if machine and self._machines and machine not in self._machines and not self._has_warned:
            self._has_warned = True  # once, since a cluster may have many workers
            self._warn(
                f"holds runs from [{min(self._machines)}], and now gets runs from [{machine}]; "
                "their times may not compare, so use another file to keep them apart"
            )
        self._machines |= {machine} - {""}

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._path}: {message}", stacklevel=2)

    def plan(self, plan: Plan, completed: Callable[[Run], Run]) -> None:
        """Add to the header's plan. The file is replaced in one step, and its runs are kept.

        A file of an earlier version becomes a current one, with its runs `completed`.
        """
        header = replace(self._header, version=VERSION, planned=self._header.planned.joined(plan))
        if header == self._header:
            return
        with self._stream as before:
            is_old, runs = _read_header(before).version < VERSION, _read_runs(before)
            with output.whole_file(os.path.realpath(self._path)) as after:
                after.write(_line(header))
                after.writelines(map(_line, map(completed, runs) if is_old else runs))
            self._open()

    def append(self, run: Run) -> None:
        with output.writing(self._path):
            self._stream.write(_line(run))
            self._stream.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with output.writing(self._path):  # closing tries a failed write again
            self._stream.close()
