"""Append runs to a results file, so that neither a second campaign nor a kill loses one.

A file never mixes two testers of one name, and never mixes versions or machines unnoticed.
"""

import fcntl
import io
import json
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Self

from sat2stat.bench.results import (
    FORMAT,
    LONGEST_HEADER,
    VERSION,
    Limits,
    Plan,
    Run,
    first_object,
    hardware,
    read_header,
    read_runs,
)
from solvers.kernel.errors import InputError, located
from stationarity.files import files, output
from stationarity.files.files import PathLike


def _require_appendable(path: PathLike) -> None:
    is_special = os.path.exists(path) and not os.path.isfile(path)
    if is_special or output.descriptor_named(path) is not None:
        raise InputError("results are read back to resume, so they need a regular file")
    # A plain file that already has such a name can still be resumed.
    if files.is_compressed_name(path) and not files.leading_bytes(path).startswith(b"{"):
        raise InputError(
            "results are appended run by run, so they cannot be compressed; name a .jsonl file, "
            "which report also reads if you compress it afterwards"
        )


class Journal:
    """A results file, open for appending and locked against a second campaign."""

    def __init__(self, path: PathLike, limits: Limits, mix_versions: bool = False) -> None:
        self.done: dict[str, set[str]] = {}
        self._definitions: dict[str, str] = {}
        self._versions: dict[str, set[str]] = {}
        self._machines: set[str] = set()
        self._announced: set[str] = set()
        self._path, self._limits, self._mix_versions = path, limits, mix_versions
        self._head = {"format": FORMAT, "version": VERSION, **asdict(limits)}
        with located(path):
            _require_appendable(path)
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

    def _lacks_header(self) -> bool:
        """Whether the file is new, or a kill cut its header short."""
        self._stream.seek(0)
        line = self._stream.readline(LONGEST_HEADER)
        heads = (self._head | {"version": version} for version in range(1, VERSION + 1))
        starts = (json.dumps(head).encode()[:-1] for head in heads)
        is_begun = any(start.startswith(line[: len(start)]) for start in starts)
        return is_begun and not line.endswith(b"\n") and not first_object(io.BytesIO(line))

    def _resume(self) -> None:
        if self._lacks_header():
            self._stream.truncate(0)
            self._write(self._head)
        self._stream.seek(0)
        before, self._plan = read_header(self._stream)
        if before != self._limits:
            raise InputError(
                f"was started with {before.timeout:g} s and {before.memory_mb:g} MB; "
                "use those limits or another file"
            )
        for run in read_runs(self._stream):
            self.done.setdefault(run.tester, set()).add(sys.intern(run.instance))
            self._definitions[run.tester] = run.definition
            if run.version or not run.label:  # a run that died with its workers has no version
                self._versions.setdefault(run.tester, set()).add(run.version)
            if run.machine:
                self._machines.add(run.machine)
        self._stream.truncate()
        self._stream.seek(-1, os.SEEK_END)
        if self._stream.read(1) != b"\n":
            self._stream.write(b"\n")
            self._stream.flush()

    def admit_tester(self, name: str, definition: str) -> None:
        if self._definitions.get(name, definition) != definition:
            raise InputError(
                f"{self._path}: holds runs of an earlier {name}; rename it or use another file"
            )

    def admit_version(self, tester: str, version: str) -> None:
        known = self._versions.setdefault(tester, set())
        if version and version not in known and (earlier := sorted(known - {""})):
            change = f"holds runs of {tester} at {' and '.join(earlier)}, but it is now {version}"
            if not self._mix_versions:
                raise InputError(
                    f"{self._path}: {change}; restore that version, rename the tester, use "
                    "another file, or accept the mixture with --mix-versions"
                )
            self._warn(f"{change}; the report will name each")
        known.add(version)

    def admit_machine(self, machine: str) -> None:
        """Warns once for each kind of hardware, since a cluster may have many equal workers."""
        if not machine or machine in self._machines:
            return
        if self._machines and hardware(machine) not in self._announced:
            self._warn(
                f"holds runs from [{min(self._machines)}], and now gets runs from [{machine}]; "
                "their times may not compare, so use another file to keep them apart"
            )
        self._announced.add(hardware(machine))
        self._machines.add(machine)

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self._path}: {message}", stacklevel=2)

    def plan(self, plan: Plan, completed: Callable[[Run], Run] = lambda run: run) -> None:
        """Add to the header's plan. The file is replaced in one step, and its runs are kept.

        A file of an earlier version becomes a current one, with its runs `completed`.
        """
        self._stream.seek(0)
        is_current = files.parse_json(first_object(self._stream))["version"] == VERSION
        if (joined := self._plan.joined(plan)) == self._plan and is_current:
            return
        with self._stream as before:
            before.seek(0)
            read_header(before)
            with output.whole_file(os.path.realpath(self._path)) as after:
                after.write(json.dumps(self._head | {"planned": vars(joined)}).encode())
                if is_current:
                    shutil.copyfileobj(before, after)
                else:
                    after.write(b"\n")
                    for run in map(completed, read_runs(before)):
                        after.write(json.dumps(asdict(run)).encode() + b"\n")
            self._open()

    def append(self, run: Run) -> None:
        with output.writing(self._path):
            self._write(asdict(run))

    def _write(self, document: dict[str, Any]) -> None:
        self._stream.write(json.dumps(document).encode() + b"\n")
        self._stream.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with output.writing(self._path):  # closing tries a failed write again
            self._stream.close()
