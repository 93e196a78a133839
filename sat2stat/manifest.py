"""Suites: a folder of problems under neutral names, and a manifest that knows the rest.

`open_suite` adds to one so that neither a second writer nor a kill loses a finished instance.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, rational
from stationarity.files import files, output
from stationarity.files.arrays import as_list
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
# The manifest is rewritten once this share of it has changed, so all rewrites cost linear time.
_STALE_SHARE = 1 / 32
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
    recent = [entry for entry, _ in read_progress(folder)]
    return list({entry.name: entry for entry in [*_listed(folder)[0], *recent]}.values())


def read_progress(folder: PathLike) -> list[tuple[Entry, float]]:
    """Entries, each with the seconds for which its answer was sought in vain."""
    path = Path(folder, PROGRESS)
    with located(path):
        try:
            content = files.read_bytes(path)
        except InputError:
            if os.path.lexists(path):
                raise
            return []
        # What follows the last line end was cut short by a kill.
        lines = [files.parse_json(line, binary_floats=True) for line in content.split(b"\n")[:-1]]
        if not lines or not isinstance(lines[0], dict) or lines[0].get("format") != PROGRESS_FORMAT:
            raise InputError("not a progress file of sat2stat generate")
        files.require_version(lines[0].get("version"), VERSION, "suite format")
        records = [files.require_keys(line, ["entry", "sought"]) for line in lines[1:]]
        if not all(isinstance(record["sought"], int | float) for record in records):
            raise InputError("sought: expected a number of seconds")
        return [(_entry(record["entry"]), record["sought"]) for record in records]


def _listed(folder: PathLike) -> tuple[list[Entry], list[Command]]:
    path = Path(folder, MANIFEST)
    with located(path):
        document = files.parse_json(files.read_bytes(path), binary_floats=True)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise InputError("not a suite's manifest")
        files.require_version(document.get("version"), VERSION, "suite format")
        files.require_keys(document, ["format", "version", "instances"], ["commands"])
        entries = []
        for position, item in enumerate(as_list(document["instances"], "instances")):
            with located(f"instances[{position}]"):
                entries.append(_entry(item))
        if len({entry.name for entry in entries}) < len(entries):
            raise InputError("two instances have the same name")
        commands = as_list(document.get("commands", []), "commands")
        with located("commands"):
            return entries, [record_of(Command, item) for item in commands]


def _entry(item: Any) -> Entry:
    entry = record_of(Entry, item, "file")
    if not re.fullmatch(r"[\w-]+", entry.name):
        raise InputError(f"name: {brief(entry.name)} is not a plain file name")
    if entry.answer not in list(Verdict) or entry.notion not in list(Notion):
        raise InputError(f"unknown answer {brief(entry.answer)} or notion {brief(entry.notion)}")
    if not all(isinstance(value, Scalar) for value in entry.settings.values()):
        raise InputError("options: expected numbers, texts or truth values")
    if rational(entry.eps) < 0:
        raise InputError('eps: expected a string such as "0" or "1/2"')
    return entry


def record_of(kind: type[_Record], document: Any, *ignored: str) -> _Record:
    """A dataclass from a JSON object that has its fields, with their types, and no other key."""
    files.require_keys(document, [], [*kind.__annotations__, *ignored])
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None


def write_manifest(folder: PathLike, entries: Iterable[Entry], commands: list[Command]) -> None:
    lines = ",\n".join(json.dumps({"file": entry.file, **vars(entry)}) for entry in entries)
    made_by = ",\n".join(json.dumps(vars(command)) for command in commands)
    head = f'{{"format": "{FORMAT}", "version": {VERSION}, "commands": [\n{made_by}\n], '
    head += '"instances": [\n'
    output.write_text(Path(folder, MANIFEST), f"{head}{lines}\n]}}\n", follow_link=False)


class SuiteWriter:
    """Every change goes at once to the progress file, and now and then to the manifest."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = folder
        progress = read_progress(folder)
        if os.path.lexists(Path(folder, MANIFEST)):
            known, self.commands = read_manifest(folder), _listed(folder)[1]
        else:
            known, self.commands, progress = [], [], []
        self.entries = {entry.name: entry for entry in known}
        self.sought = {entry.name: seconds for entry, seconds in progress if seconds}
        """For how many seconds an interrupted run has already sought each answer."""
        # A formula file may have changed under its name, so only seeded entries are looked up.
        self._by_recipe = {_recipe(entry): entry.name for entry in known if entry.seed is not None}
        self._unlisted = 0
        Path(folder, "problems").mkdir(exist_ok=True)
        output.remove_partials(Path(folder, "problems"), "[0-9a-f]" * 16 + ".json")
        for name in (MANIFEST, PROGRESS):
            output.remove_partials(folder, name)
        self.list_all()
        lines = [json.dumps({"format": PROGRESS_FORMAT, "version": VERSION}) + "\n"]
        lines += [_line(self.entries[name], seconds) for name, seconds in self.sought.items()]
        output.write_text(Path(folder, PROGRESS), "".join(lines), follow_link=False)

    def note(self, command: Command) -> None:
        if command not in self.commands:
            self.commands.append(command)
            self.list_all()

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
        if entry.name not in self.entries:
            self.record(entry)
        return self.entries[entry.name]

    def record(self, entry: Entry, sought: float = 0) -> None:
        path = Path(self.folder, PROGRESS)
        with output.writing(path), open(path, "a", encoding="utf-8") as stream:
            stream.write(_line(entry, sought))
        self.entries[entry.name], self.sought[entry.name] = entry, sought
        if entry.seed is not None:
            self._by_recipe[_recipe(entry)] = entry.name
        self._unlisted += 1
        if self._unlisted >= _STALE_SHARE * len(self.entries):
            self.list_all()

    def list_all(self) -> None:
        write_manifest(self.folder, self.entries.values(), self.commands)
        self._unlisted = 0

    def _is_whole(self, entry: Entry) -> bool:
        try:
            entry.content(self.folder)
        except InputError:
            return False
        return True


@contextmanager
def open_suite(folder: PathLike) -> Iterator[SuiteWriter]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        writer = SuiteWriter(folder)
        try:
            yield writer
        finally:
            writer.list_all()
        Path(folder, PROGRESS).unlink()


@contextmanager
def _locked(folder: PathLike) -> Iterator[None]:
    """The lock is on the folder itself and ends with the process, so no kill leaves it behind."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another generate is writing to this suite") from None
        yield
    finally:
        os.close(descriptor)


def _recipe(entry: Entry) -> str:
    asked = entry.reduction or [entry.notion, entry.eps]  # a reduction has its own question
    options = {  # 3 and 3.0 are one value
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in entry.options.items()
    }
    parts = [entry.family, entry.size, entry.seed, asked, options]
    return json.dumps(parts, sort_keys=True)


def _line(entry: Entry, sought: float) -> str:
    return json.dumps({"entry": vars(entry), "sought": min(sought, _LONGEST_SEARCH)}) + "\n"
