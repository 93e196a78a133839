"""Add to a suite so that neither a second writer nor a kill loses a finished instance."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sat2stat import manifest
from sat2stat.manifest import MANIFEST, PROGRESS, PROGRESS_FORMAT, VERSION, Entry
from solvers.kernel.errors import InputError
from stationarity.files import output
from stationarity.files.files import PathLike

# The manifest is rewritten once this share of it has changed, so all rewrites cost linear time.
_STALE_SHARE = 1 / 32
_LONGEST_SEARCH = 1e15  # seconds; JSON has no infinity


class SuiteWriter:
    """Every change goes at once to the progress file, and now and then to the manifest."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = folder
        progress = manifest.read_progress(folder)
        if os.path.lexists(Path(folder, MANIFEST)):
            known = manifest.read_manifest(folder)
        else:
            known, progress = [], []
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

    def made_like(self, blank: Entry) -> Entry | None:
        """The entry of the same family, size, seed, reduction and options, if its file is whole."""
        name = self._by_recipe.get(_recipe(blank))
        return self.entries[name] if name and self._is_whole(self.entries[name]) else None

    def store(self, entry: Entry, text: str) -> Entry:
        """Write a problem. If the suite has it already, its entry stays and is returned.

        Another question about the same problem is another instance, with a name of its own.
        """
        known = self.entries.get(entry.name, entry)
        if (known.notion, known.eps) != (entry.notion, entry.eps):
            digest = hashlib.sha256(f"{entry.sha256} {entry.notion} {entry.eps}".encode())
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
        self._unlisted += 1
        if self._unlisted >= _STALE_SHARE * len(self.entries):
            self.list_all()

    def list_all(self) -> None:
        manifest.write_manifest(self.folder, self.entries.values())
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
    parts = [entry.family, entry.size, entry.seed, entry.reduction, entry.options]
    return json.dumps(parts, sort_keys=True)


def _line(entry: Entry, sought: float) -> str:
    return json.dumps({"entry": vars(entry), "sought": min(sought, _LONGEST_SEARCH)}) + "\n"
