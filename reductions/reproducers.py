"""A folder with the files that reproduce a failed validation."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from reductions.cnf import Cnf
from reductions.dimacs import dimacs_text, write_dimacs
from reductions.instance import Instance
from stationarity.exact.check.certificate_file import save_certificate
from stationarity.exact.result import Result
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.problems.problem_file import save_problem

VERSION = 1


def save_reproducer(
    parent: PathLike,
    report: dict[str, Any],
    formula: Cnf,
    instance: Instance | None,
    result: Result | None,
) -> str:
    """Return the folder. `report` is the validation's JSON row, after its "command"."""
    digest = hashlib.sha256((report["command"] + dimacs_text(formula)).encode()).hexdigest()
    stem = _plain(Path(report["file"] or "formula").name.partition(".")[0])
    folder = Path(parent, f"{stem}-{_plain(Path(report['reduction']).name)}-{digest[:8]}")
    folder.mkdir(parents=True, exist_ok=True)
    write_dimacs(formula, folder / "formula.cnf")
    if instance is not None:
        save_problem(instance.problem, folder / "problem.json")
    if result is not None and result.certificate is not None:
        save_certificate(result.certificate, folder / "certificate.json")
    document = {"version": VERSION, **report, "test": None if result is None else result.to_json()}
    files.write_text(folder / "report.json", json.dumps(document, indent=1) + "\n")
    return str(folder)


def _plain(name: str) -> str:
    """Short, and safe in a path."""
    return re.sub(r"[^\w-]", "_", name)[:60]
