"""A folder with the files that reproduce a failed validation."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from reductions.instance import Instance
from reductions.reduction import Reduction, links_of
from reductions.sources import k_of
from reductions.sources.registry import SOURCES
from reductions.sources.sat import SAT
from stationarity.exact.check.certificate_file import save_certificate
from stationarity.exact.result import Result
from stationarity.files import output
from stationarity.files.files import PathLike
from stationarity.files.user_code import Script
from stationarity.problems.problem_file import problem_text

VERSION = 1
_OPTIONAL = ("problem.json", "certificate.json")


class Reproducer(NamedTuple):
    """Held in memory, so that a worker which cannot see our files can send it back."""

    name: str
    contents: dict[str, bytes]

    def save(self, parent: PathLike) -> str:
        folder = Path(parent, self.name)
        output.write_folder(folder, self.contents, [n for n in _OPTIONAL if n not in self.contents])
        return str(folder)


def reproducer_of(
    row: dict[str, Any],
    reduction: Reduction,
    is_built_in: bool,
    options: Iterable[str],
    given: object,
    instance: Instance | None,
    result: Result | None,
) -> Reproducer:
    """`row` is the validation's JSON, and `given` what was reduced."""
    source, name = reduction.source, reduction.name
    chosen = next(link for link in links_of(reduction) if link.name == name)
    to, contents = (name, {}) if is_built_in else _own_files(chosen)
    if source._origin is not None:
        start, files = _script_files(*source._origin)
        contents |= files
    else:
        start = source.name if source != SAT and source in SOURCES.values() else ""
        if not start and source != SAT and chosen.source is not source:
            to = None  # nothing names the chain's first link
    k = k_of(source, given)
    options = [
        *(["--from", start] if start else []),
        *([] if k is None else [f"--k={k}"]),
        *options,
    ]
    file = _plain(source.instance_noun) + source.suffixes[0]
    contents[file] = source.text(given).encode()
    words = ["sat2stat", "validate", file, "--to", to or name, *options]
    digest = hashlib.sha256(repr((words, name, contents)).encode()).hexdigest()
    stem = _plain(Path(row["file"] or file).name.partition(".")[0])
    if instance is not None:
        contents["problem.json"] = problem_text(instance.problem).encode()
    if result is not None and result.certificate is not None:
        with TemporaryDirectory() as scratch:
            save_certificate(result.certificate, path := Path(scratch, "certificate.json"))
            contents[path.name] = path.read_bytes()
    report = {"version": VERSION, "command": to and shlex.join(words), **row}
    report["test"] = None if result is None else result.to_json()
    contents["report.json"] = (json.dumps(report, indent=1) + "\n").encode()
    return Reproducer(f"{stem}-{_plain(Path(name).name)}-{digest[:8]}", contents)


def _script_files(script: Script, member: str) -> tuple[str, dict[str, bytes]]:
    file = Path(script.path).name
    return f"{file}:{member}", {file: script.source, **dict(script.neighbours)}


def _own_files(reduction: Reduction) -> tuple[str | None, dict[str, bytes]]:
    """What `--to` calls the reduction in a reproducer's folder, if anything; and files it needs."""
    if reduction._origin is not None:
        return _script_files(*reduction._origin)
    names = getattr(sys.modules.get(getattr(reduction.build, "__module__", "")), "__dict__", {})
    if str(names.get("__file__")).endswith(".py"):
        for member, value in names.items():
            is_bare = (
                value is reduction.build and Reduction(value, source=reduction.source) == reduction
            )
            if value is reduction or is_bare:
                return f"{Path(names['__file__']).resolve()}:{member}", {}
    return None, {}


def _plain(name: str) -> str:
    """Short, and safe in a path."""
    return re.sub(r"[^\w-]", "_", name)[:60]
