"""A folder with the files that reproduce a failed validation."""

import hashlib
import json
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from reductions.catalogue import SOURCES
from reductions.reduction import Reduction
from reductions.sources import Source, file_text
from reductions.validation.trial import Trial, Validation
from solvers.kernel.errors import InputError
from stationarity.exact.check.certificate_file import save_certificate
from stationarity.files import output
from stationarity.files.files import PathLike
from stationarity.problems.problem_file import problem_text

VERSION = 1
_OPTIONAL = ("problem.json", "certificate.json")


class Reproducer(NamedTuple):
    """Held in memory, so that a worker which cannot see our files can send it back."""

    name: str
    contents: dict[str, bytes]

    def saved(self, row: Validation, parent: PathLike) -> Validation:
        """The row, with the folder that was written or a warning."""
        folder, stale = Path(parent, self.name), [n for n in _OPTIONAL if n not in self.contents]
        try:
            output.write_folder(folder, self.contents, stale)
        except (OSError, InputError) as error:
            return _unsaved(row, error)
        return replace(row, reproducer=str(folder))


def reproducer_of(
    row: Validation, trial: Trial, given: object, options: list[str]
) -> tuple[Validation, Reproducer | None]:
    """`given` is what was reduced. If the files cannot be made, the row gets a warning."""
    try:
        return row, _reproducer(row, trial, given, options)
    except (OSError, InputError) as error:
        return _unsaved(row, error), None


def _unsaved(row: Validation, error: Exception) -> Validation:
    return replace(row, warnings=(*row.warnings, f"the reproducer was not saved: {error}"))


def _reproducer(row: Validation, trial: Trial, given: object, options: list[str]) -> Reproducer:
    chain, source = trial.chain, trial.chain.source
    file = _plain(source.instance_noun) + source.suffixes[0]
    contents = {file: file_text(source, given).encode()}
    words = ["sat2stat", "validate", file]
    for option, choice in (("--to", chain.to), ("--from", chain.start)):
        if choice is not None:
            word, files = _spelled(choice)
            words, contents = [*words, option, word], contents | files
    words += [*([] if row.k is None else [f"--k={row.k}"]), *options]
    digest = hashlib.sha256(repr((words, chain.name, contents)).encode()).hexdigest()
    report = {
        "version": VERSION,
        "command": shlex.join(words) if all(words) else None,
        **row.to_json(),
        "test": trial.results[-1].to_json() if trial.results else None,
    }
    contents["report.json"] = (json.dumps(report, indent=1) + "\n").encode()
    if trial.instance is not None:
        contents["problem.json"] = problem_text(trial.instance.problem).encode()
    if trial.results and (certificate := trial.results[-1].certificate) is not None:
        with TemporaryDirectory() as scratch:
            save_certificate(certificate, path := Path(scratch, "certificate.json"))
            contents[path.name] = path.read_bytes()
    stem = _plain(Path(row.file or file).name.partition(".")[0])
    return Reproducer(f"{stem}-{_plain(Path(chain.name).name)}-{digest[:8]}", contents)


def _spelled(choice: Any) -> tuple[str, dict[str, bytes]]:
    """What an option calls a reduction or a source in the folder, or ""; and the files it needs."""
    if isinstance(choice, Source):
        choice = choice._origin or (choice.name if choice in SOURCES.values() else "")
    if isinstance(choice, str):
        return choice, {}
    if isinstance(choice, tuple):
        script, member = choice
        file = Path(script.path).name
        return f"{file}:{member}", {file: script.source, **dict(script.neighbours)}
    names = getattr(sys.modules.get(getattr(choice.build, "__module__", "")), "__dict__", {})
    is_bare = Reduction(choice.build, source=choice.source) == choice
    for member, value in names.items() if str(names.get("__file__")).endswith(".py") else ():
        if value is choice or (is_bare and value is choice.build):
            return f"{Path(names['__file__']).resolve()}:{member}", {}
    return "", {}


def _plain(name: str) -> str:
    """Short, and safe in a path."""
    return re.sub(r"[^\w-]", "_", name)[:60]
