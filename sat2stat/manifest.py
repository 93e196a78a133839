"""Suites: a folder of problems under neutral names, and a manifest that knows the rest.

`open_suite` adds to one so that neither a second writer nor a kill loses a finished instance.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, rational
from stationarity.files import files, output
from stationarity.files.files import PathLike
from stationarity.problems.notions import Notion, Verdict

_Record = TypeVar("_Record")
Scalar = bool | int | float | str | None

FORMAT = "sat2stat-suite"
VERSION = 2
"""Version 1 had no commands, and left out the options that had their defaults."""
MANIFEST = "manifest.json"
PROGRESS = "manifest.progress.jsonl"
"""What an unfinished `generate` has added: a header, then a line for each entry as it changes."""
PROGRESS_FORMAT = "sat2stat-suite-progress"
_LONGEST_SEARCH = 1e15  # seconds; JSON has no infinity
_FILE_NOTES = ("source", "warnings", "cut", "weights_times")


@dataclass(frozen=True)
class Entry:
    """One instance. Its question is whether dist(0, subdifferential) <= eps for `notion`."""

    name: str
    sha256: str
    family: str
    size: int
    seed: int | None
    reduction: str | None
    options: dict[str, Any]
    notion: str
    eps: str
    answer: str
    known_by: str
    """One of construction, oracle, certificate, user and not-yet."""

    @property
    def file(self) -> str:
        return f"problems/{self.name}.json"

    @property
    def settings(self) -> dict[str, Scalar]:
        """The options that a study can vary, with the reduction and an unusual question."""
        notes = ("own_reduction", *(_FILE_NOTES if self.seed is None else ()))
        chosen = {name: value for name, value in self.options.items() if name not in notes}
        if self.reduction is not None:
            chosen["to"] = self.reduction
        if (self.notion, self.eps) != ("frechet", "0"):
            chosen |= {"notion": self.notion, "eps": self.eps}
        return chosen

    def content(self, folder: PathLike) -> bytes:
        path = Path(folder, self.file)
        with located(path):
            content = files.read_bytes(path)
            # Git on Windows may have changed the line ends.
            if hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() != self.sha256:
                raise InputError("has changed since the manifest was written")
        return content


@dataclass(frozen=True)
class Command:
    """A command line that added to a suite, with the version of sat2stat that ran it."""

    sat2stat: str
    command: str


@dataclass(frozen=True)
class _Manifest:
    instances: list[Entry]
    commands: list[Command] = field(default_factory=list)


@dataclass(frozen=True)
class Progress:
    entry: Entry
    sought: float
    """The seconds for which its answer was sought in vain."""

    def line(self) -> str:
        sought = min(self.sought, _LONGEST_SEARCH)
        return json.dumps({"entry": vars(self.entry), "sought": sought}) + "\n"


def is_manifest(path: PathLike) -> bool:
    if Path(path).name != MANIFEST:
        return False
    with located(path):
        return f'"{FORMAT}"' in files.decode_text(files.read_bytes(path))


def without_inner_suites(paths: list[str], named: Iterable[PathLike]) -> list[str]:
    """Of the files found under the `named` paths, drop those of a suite within a named suite.

    An inner suite counts only if it is named too.
    """
    roots = {Path(name) for name in named}
    suites = {Path(path).parent for path in paths if Path(path).name == MANIFEST}

    def is_inner(path: Path) -> bool:
        crossed = 0
        for place in (path, *path.parents):
            crossed += place in suites and is_manifest(place / MANIFEST)
            if place in roots:
                return place in suites and crossed > 1
        return False

    if len(suites) < 2:
        return paths
    inner = {folder for folder in {Path(path).parent for path in paths} if is_inner(folder)}
    return [path for path in paths if Path(path) in roots or Path(path).parent not in inner]


def read_manifest(folder: PathLike) -> list[Entry]:
    """The suite's entries, with those that an unfinished `generate` has added."""
    recent = [progress.entry for progress in read_progress(folder)]
    return list({entry.name: entry for entry in [*_listed(folder).instances, *recent]}.values())


def read_progress(folder: PathLike) -> list[Progress]:
    with located(path := Path(folder, PROGRESS)):
        try:
            content = files.read_bytes(path)
        except InputError:
            if os.path.lexists(path):
                raise
            return []
        # What follows the last line end was cut short by a kill.
        lines = [files.parse_json(line, binary_floats=True) for line in content.split(b"\n")[:-1]]
        require_format(lines and lines[0], PROGRESS_FORMAT, VERSION, "a progress file of generate")
        records = [record_of(Progress, line) for line in lines[1:]]
        _require_usable(record.entry for record in records)
        return records


def _listed(folder: PathLike) -> _Manifest:
    with located(path := Path(folder, MANIFEST)):
        document = files.parse_json(files.read_bytes(path), binary_floats=True)
        require_format(document, FORMAT, VERSION, "a suite's manifest")
        manifest = record_of(_Manifest, document, "format", "version")
        _require_usable(manifest.instances)
        if len({entry.name for entry in manifest.instances}) < len(manifest.instances):
            raise InputError("two instances have the same name")
        return manifest


def _require_usable(entries: Iterable[Entry]) -> None:
    for position, entry in enumerate(entries):
        with located(f"instances[{position}]"):
            if not re.fullmatch(r"[\w-]+", entry.name):
                raise InputError(f"name: {brief(entry.name)} is not a plain file name")
            if entry.answer not in list(Verdict) or entry.notion not in list(Notion):
                raise InputError(f"unknown answer or notion: {brief([entry.answer, entry.notion])}")
            if not all(isinstance(value, Scalar) for value in entry.settings.values()):
                raise InputError("options: expected numbers, texts or truth values")
            if rational(entry.eps) < 0:
                raise InputError('eps: expected a string such as "0" or "1/2"')


def require_format(document: Any, name: str, newest: int, what: str) -> None:
    if not isinstance(document, dict) or document.get("format") != name:
        raise InputError(f"not {what}")
    files.require_version(document.get("version"), newest, f"{name} format")


def record_of(kind: type[_Record], document: Any, *ignored: str) -> _Record:
    """A dataclass from a JSON object that has its fields, with their types, and no other key."""
    files.require_keys(document, [], kind.__annotations__ | dict.fromkeys(ignored))
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


class SuiteWriter:
    """Every change goes at once to the progress file, and to the manifest at the end."""

    def __init__(self, folder: PathLike) -> None:
        self.folder, progress = folder, read_progress(folder)
        is_new = not os.path.lexists(Path(folder, MANIFEST))
        known = [] if is_new else read_manifest(folder)
        self.commands = [] if is_new else _listed(folder).commands
        self.entries = {entry.name: entry for entry in known}
        self.sought = {p.entry.name: p.sought for p in progress if p.sought and not is_new}
        """For how many seconds an interrupted run has already sought each answer."""
        # A formula file may have changed under its name, so only seeded entries are looked up.
        self._by_recipe = {_recipe(entry): entry.name for entry in known if entry.seed is not None}
        Path(folder, "problems").mkdir(exist_ok=True)
        output.remove_partials(Path(folder, "problems"), "[0-9a-f]" * 16 + ".json")
        for name in (MANIFEST, PROGRESS):
            output.remove_partials(folder, name)
        self.write_manifest()
        lines = [json.dumps({"format": PROGRESS_FORMAT, "version": VERSION}) + "\n"]
        lines += [Progress(self.entries[name], spent).line() for name, spent in self.sought.items()]
        output.write_text(Path(folder, PROGRESS), "".join(lines), follow_link=False)

    def write_manifest(self) -> None:
        lines = ",\n".join(json.dumps({"file": e.file, **vars(e)}) for e in self.entries.values())
        made_by = ",\n".join(json.dumps(vars(command)) for command in self.commands)
        head = f'"format": "{FORMAT}", "version": {VERSION}, "commands": [\n{made_by}\n]'
        text = f'{{{head}, "instances": [\n{lines}\n]}}\n'
        output.write_text(Path(self.folder, MANIFEST), text, follow_link=False)

    def note(self, command: Command) -> None:
        if command not in self.commands:
            self.commands.append(command)
            self.write_manifest()

    def made_like(self, blank: Entry) -> Entry | None:
        """The entry of the same family, size, seed, reduction and options, if its file is whole."""
        name = self._by_recipe.get(_recipe(blank))
        return self.entries[name] if name and self._is_whole(self.entries[name]) else None

    def store(self, entry: Entry, text: str) -> Entry:
        """Write a problem. If the suite has it already, its entry stays and is returned.

        Another question about the same problem is another instance, with a name of its own. So is
        another point of a family's grid, or a study would lack it.
        """
        known = self.entries.get(entry.name, entry)
        if (known.notion, known.eps) != (entry.notion, entry.eps):
            digest = hashlib.sha256(f"{entry.sha256} {entry.notion} {entry.eps}".encode())
            entry = replace(entry, name=digest.hexdigest()[:16])
        known = self.entries.get(entry.name, entry)
        if entry.seed is not None and _recipe(known) != _recipe(entry):
            digest = hashlib.sha256(f"{entry.sha256} {_recipe(entry)}".encode())
            entry = replace(entry, name=digest.hexdigest()[:16])
        if not self._is_whole(entry):
            output.write_text(Path(self.folder, entry.file), text, follow_link=False)
        return self.entries.get(entry.name) or self.record(entry)

    def record(self, entry: Entry, sought: float = 0) -> Entry:
        path = Path(self.folder, PROGRESS)
        with output.writing(path), open(path, "a", encoding="utf-8") as stream:
            stream.write(Progress(entry, sought).line())
        self.entries[entry.name], self.sought[entry.name] = entry, sought
        if entry.seed is not None:
            self._by_recipe[_recipe(entry)] = entry.name
        return entry

    def _is_whole(self, entry: Entry) -> bool:
        try:
            entry.content(self.folder)
        except InputError:
            return False
        return True


@contextmanager
def open_suite(folder: PathLike) -> Iterator[SuiteWriter]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            # The lock is on the folder and ends with the process, so no kill leaves it behind.
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{folder}: another generate is writing to this suite") from None
        writer = SuiteWriter(folder)
        try:
            yield writer
        finally:
            writer.write_manifest()
        Path(folder, PROGRESS).unlink()


def _recipe(entry: Entry) -> str:
    asked = entry.reduction or [entry.notion, entry.eps]  # a reduction has its own question
    options = {  # 3 and 3.0 are one value
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in entry.options.items()
    }
    parts = [entry.family, entry.size, entry.seed, asked, options]
    return json.dumps(parts, sort_keys=True)
