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
from reductions.reduction import Reduction
from stationarity.exact.check.writing import save_certificate
from stationarity.exact.result import Result
from stationarity.files import output
from stationarity.files.files import PathLike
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
    to, contents = (name, {}) if is_built_in else _own_files(reduction)
    file = source.instance_noun + source.suffixes[0]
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


def _own_files(reduction: Reduction) -> tuple[str | None, dict[str, bytes]]:
    """What `--to` calls the reduction in a reproducer's folder, if anything; and files it needs."""
    if reduction._origin is not None:
        script, member = reduction._origin
        file = Path(script.path).name
        return f"{file}:{member}", {file: script.source, **dict(script.neighbours)}
    names = getattr(sys.modules.get(getattr(reduction.build, "__module__", "")), "__dict__", {})
    if str(names.get("__file__")).endswith(".py"):
        for member, value in names.items():
            if value is reduction or (value is reduction.build and Reduction(value) == reduction):
                return f"{Path(names['__file__']).resolve()}:{member}", {}
    return None, {}


def _plain(name: str) -> str:
    """Short, and safe in a path."""
    return re.sub(r"[^\w-]", "_", name)[:60]
