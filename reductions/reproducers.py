"""A folder with the files that reproduce a failed validation."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reductions.instance import Instance
from reductions.reduction import Reduction
from reductions.sources.cnf import Cnf
from reductions.sources.dimacs import dimacs_text
from stationarity.exact.check.writing import save_certificate
from stationarity.exact.result import Result
from stationarity.files import output
from stationarity.files.files import PathLike
from stationarity.problems.problem_file import problem_text

VERSION = 1
_OPTIONAL = ("problem.json", "certificate.json")


def save_reproducer(
    parent: PathLike,
    row: dict[str, Any],
    own: Reduction | None,
    options: Iterable[str],
    formula: Cnf,
    instance: Instance | None,
    result: Result | None,
) -> str:
    """Return the folder. `row` is the validation's JSON, and `own` a reduction of the user's."""
    to, contents = (row["reduction"], {}) if own is None else _source(own)
    contents["formula.cnf"] = dimacs_text(formula).encode()
    words = ["sat2stat", "validate", "formula.cnf", "--to", to or row["reduction"], *options]
    digest = hashlib.sha256(repr((words, row["reduction"], contents)).encode()).hexdigest()
    stem = _plain(Path(row["file"] or "formula").name.partition(".")[0])
    folder = Path(parent, f"{stem}-{_plain(Path(row['reduction']).name)}-{digest[:8]}")
    if instance is not None:
        contents["problem.json"] = problem_text(instance.problem).encode()
    if result is not None and result.certificate is not None:
        with TemporaryDirectory() as scratch:
            save_certificate(result.certificate, path := Path(scratch, "certificate.json"))
            contents[path.name] = path.read_bytes()
    report = {"version": VERSION, "command": to and shlex.join(words), **row}
    report["test"] = None if result is None else result.to_json()
    contents["report.json"] = (json.dumps(report, indent=1) + "\n").encode()
    return store_reproducer(folder, contents)


def store_reproducer(folder: Path, contents: dict[str, bytes]) -> str:
    output.write_folder(folder, contents, [name for name in _OPTIONAL if name not in contents])
    return str(folder)


def _source(reduction: Reduction) -> tuple[str | None, dict[str, bytes]]:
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
