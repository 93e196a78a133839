"""The file from which a campaign resumes, and what must be the same for it to do so."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Self, TypedDict

import msgspec

from reductions.chain import Chain
from solvers.kernel.errors import InputError, located
from stationarity.files import files, output

FORMAT, VERSION = "sat2stat-campaign", 1
_SECONDS_BETWEEN_SAVES = 0.5


class _Stored(TypedDict):
    settings: dict[str, Any]
    counts: dict[str, list[Annotated[int, msgspec.Meta(ge=0)]]]


class Checkpoint:
    """Named lists of counts, saved often and when the block ends.

    The file holds every unfinished campaign of its folder, so a mistyped option loses nothing.
    """

    def __init__(self, folder: Path, settings: dict[str, Any], tell: Callable[[str], None]) -> None:
        self._path, self._settings = folder / "campaign.json", settings
        output.require_side_file(self._path, FORMAT.encode())
        with output.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        stored = read_campaigns(self._path) if self._path.exists() else []
        self._others = [each for each in stored if each["settings"] != settings]
        self._counts: dict[str, list[int]] = next(
            (each["counts"] for each in stored if each["settings"] == settings), {}
        )
        self._tell, self._saved_at = tell, 0.0
        if self._others and not self._counts:
            old = self._others[-1]["settings"]
            changed = ", ".join(key for key in old | settings if old.get(key) != settings.get(key))
            tell(f"starting afresh: the unfinished campaign in {folder} differs in: {changed}")

    def resume(self, name: str, length: int, total: int) -> list[int]:
        """The counts so far, of which the first is that of the instances done."""
        counts = self._counts.get(name, [0] * length)
        if len(counts) != length or counts[0] > total:
            raise InputError(f"{self._path}: the counts of {name} do not fit; delete the file")
        if counts[0]:
            self._tell(f"{name}: resuming after {counts[0]} of {total} instances")
        return list(counts)

    def note(self, name: str, counts: Iterable[int]) -> None:
        self._counts[name] = list(counts)
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._save()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:  # the next run is a new one, as the data behind a reduction may change
            self._counts = {}
        self._save()

    def _save(self) -> None:
        own = [_Stored(settings=self._settings, counts=self._counts)] if self._counts else []
        if campaigns := self._others + own:
            document = {"format": FORMAT, "version": VERSION, "campaigns": campaigns}
            output.write_text(self._path, json.dumps(document) + "\n")
        else:
            self._path.unlink(missing_ok=True)
        self._saved_at = time.monotonic()


def read_campaigns(path: Path) -> list[_Stored]:
    with located(f"{path} (delete it to start afresh)"):
        document = files.parse_json(files.read_bytes(path), binary_floats=True)
        if isinstance(document, dict):
            files.require_version(document.get("version"), VERSION, "campaign")
        campaigns = files.require_keys(document, ("format", "version", "campaigns"))["campaigns"]
        try:
            return msgspec.convert(campaigns, list[_Stored])
        except msgspec.ValidationError as error:
            raise InputError(f"campaigns: {error}") from None


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()


def with_imports(sources: list[bytes], folder: str | Path) -> list[bytes]:
    """These texts, and those of the modules in the folder that they may import."""
    texts, seen = list(sources), set[bytes]()
    for text in texts:  # an import inside a function has not run yet, so go by the words
        lines = re.findall(rb"(?m)^.*import.*$", text)
        for word in sorted(set(re.findall(rb"\w{1,200}", b" ".join(lines))) - seen):
            seen.add(word)
            stem = Path(folder, word.decode())
            paths = [stem.with_suffix(".py"), *sorted(stem.rglob("*.py"))]
            texts.extend(path.read_bytes() for path in paths if path.is_file())
    return texts


def code_digest(chains: Iterable[Chain]) -> str:
    """Of our reductions, the user's files, and the modules beside them that they may import."""
    texts = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    links = [link for chain in chains for link in chain.links]
    scripts = [link.source._origin[0] for link in links if link.source._origin]
    for script in scripts + [link._script for link in links if link._script]:
        texts += with_imports([script.source, *dict(script.neighbours).values()], script.folder)
    return digest(texts)
