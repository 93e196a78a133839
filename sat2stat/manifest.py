"""Suites: a folder of problems under neutral names, and a manifest that knows the rest."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief, rational
from stationarity.files import files, output
from stationarity.files.arrays import as_list
from stationarity.files.files import PathLike
from stationarity.problems.notions import Notion, Verdict

FORMAT = "sat2stat-suite"
VERSION = 1
MANIFEST = "manifest.json"
PROGRESS = "manifest.progress.jsonl"
"""What an unfinished `generate` has added: a header, then a line for each entry as it changes."""
PROGRESS_FORMAT = "sat2stat-suite-progress"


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
    """One of construction, oracle, certificate and not-yet."""

    @property
    def file(self) -> str:
        return f"problems/{self.name}.json"

    def content(self, folder: PathLike) -> bytes:
        path = Path(folder, self.file)
        with located(path):
            content = files.read_bytes(path)
            # Git on Windows may have changed the line ends.
            if hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() != self.sha256:
                raise InputError("has changed since the manifest was written")
        return content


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
    return list({entry.name: entry for entry in [*_listed(folder), *recent]}.values())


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


def _listed(folder: PathLike) -> list[Entry]:
    path = Path(folder, MANIFEST)
    with located(path):
        document = files.parse_json(files.read_bytes(path), binary_floats=True)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise InputError("not a suite's manifest")
        files.require_version(document.get("version"), VERSION, "suite format")
        files.require_keys(document, ["format", "version", "instances"])
        entries = []
        for position, item in enumerate(as_list(document["instances"], "instances")):
            with located(f"instances[{position}]"):
                entries.append(_entry(item))
        if len({entry.name for entry in entries}) < len(entries):
            raise InputError("two instances have the same name")
        return entries


def _entry(item: Any) -> Entry:
    files.require_keys(item, [field.name for field in fields(Entry)], ["file"])
    entry = Entry(**{key: value for key, value in item.items() if key != "file"})
    if not isinstance(entry.name, str) or not re.fullmatch(r"[\w-]+", entry.name):
        raise InputError(f"name: {brief(entry.name)} is not a plain file name")
    is_typed = type(entry.size) is int and isinstance(entry.options, dict)
    if not (is_typed and isinstance(entry.family, str) and isinstance(entry.reduction, str | None)):
        raise InputError("size, options, family or reduction has the wrong type")
    if entry.answer not in list(Verdict) or entry.notion not in list(Notion):
        raise InputError(f"unknown answer {brief(entry.answer)} or notion {brief(entry.notion)}")
    if not isinstance(entry.eps, str) or rational(entry.eps) < 0:
        raise InputError('eps: expected a string such as "0" or "1/2"')
    return entry


def write_manifest(folder: PathLike, entries: Iterable[Entry]) -> None:
    lines = ",\n".join(json.dumps({"file": entry.file, **vars(entry)}) for entry in entries)
    head = f'{{"format": "{FORMAT}", "version": {VERSION}, "instances": [\n'
    output.write_text(Path(folder, MANIFEST), f"{head}{lines}\n]}}\n", follow_link=False)
