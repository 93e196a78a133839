"""Problem files: JSON that can be written by hand."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from solvers.kernel.errors import InputError, located
from solvers.kernel.limits import checking_memory, lazy_collection
from solvers.kernel.rational import brief
from stationarity.files import files
from stationarity.files.files import PathLike
from stationarity.problems import KINDS, Program
from stationarity.problems.base import Problem

VERSION = 1
_COMMON = ("kind", "version", "provenance", "comment")
_NEEDED = "here a piecewise-linear problem is needed, such as Expression.at and save_problem give"


def load_problem(path: PathLike, *, floats: str = "decimal") -> Problem:
    """Read a problem file, which may be compressed.

    Parameters
    ----------
    path : str or path
        The file, or - for standard input.
    floats : {"decimal", "binary"}, optional
        Whether 0.1 in the file means 1/10, as by default, or the nearest double.

    Returns
    -------
    Problem
        A problem of the kind that the file names.

    Raises
    ------
    InputError
        If the file cannot be read or is no problem. The message names the place and the
        cause.

    Examples
    --------
    >>> with open("abs.json", "w") as file:
    ...     print('{"kind": "abs-linear", "a": [0], "b": [0.1], "Z": [[1]]}', file=file)
    >>> load_problem("abs.json").value([1])
    Fraction(1, 10)
    """
    return _read(path, floats, is_timed=False)


@checking_memory()
def _read(path: PathLike, floats: str, *, is_timed: bool) -> Problem:
    binary = files.wants_binary_floats(floats)
    with located(path):
        document = files.parse_json(_content(path), binary_floats=binary)
        return problem_from_document(document, is_timed=is_timed)


def _content(path: PathLike) -> bytes:
    name = os.fspath(path)
    is_script = name.rpartition(":")[0].lower().endswith(".py") and not os.path.exists(name)
    if not is_script and not (data := files.read_bytes(path)).startswith(b"PK"):
        return data
    found = "a function for certify" if is_script else "an archive for certify or check-certificate"
    raise InputError(f"this is {found}, but {_NEEDED}")


def as_problem(problem: object, floats: str = "decimal", *, is_timed: bool = False) -> Problem:
    """With `is_timed`, linearising a program is left to the caller, under its time limit."""
    if isinstance(problem, str | os.PathLike):
        return _read(problem, floats, is_timed=is_timed)
    if not isinstance(problem, Problem):
        if inspect.isfunction(problem) or hasattr(problem, "function"):
            raise InputError(f"this is a function for certify, but {_NEEDED}")
        hint = "; pass its .problem" if hasattr(problem, "problem") else ""
        raise InputError(f"expected a problem or a path, found {type(problem).__name__}{hint}")
    return problem


def problem_from_document(document: Any, *, is_timed: bool = False) -> Problem:
    if not isinstance(document, dict) or "kind" not in document:
        raise InputError(f"not a problem: expected an object whose 'kind' is {', '.join(KINDS)}")
    files.require_version(document.get("version", 1), VERSION, "problem format")
    kind = document["kind"]
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"unknown kind {brief(kind)}{files.suggestion(kind, KINDS)}")
    parameters = inspect.signature(KINDS[kind]).parameters
    required = [name for name, spec in parameters.items() if spec.default is spec.empty]
    optional = [name for name in parameters if name not in required]
    files.require_keys(document, required, [*optional, *_COMMON])
    build = Program._unchecked if kind == Program.kind else KINDS[kind]
    problem = build(**{name: document[name] for name in parameters if name in document})
    if not isinstance(provenance := document.get("provenance", {}), dict):
        raise InputError(f"provenance: expected an object, found {brief(provenance)}")
    problem.provenance, problem._is_from_file = provenance, True
    if isinstance(problem, Program) and not is_timed:
        problem.linearised()  # which refuses a point that cannot be tested
    return problem


def problem_text(problem: Problem, *, provenance: Mapping[str, Any] | None = None) -> str:
    """`provenance` is written in place of the problem's own."""
    from stationarity.files import output  # here, as a check writes nothing

    if isinstance(problem, Program):
        problem.linearised()  # its point may have been set to one that no file can have
    document: dict[str, Any] = {"kind": problem.kind, "version": VERSION}
    if recorded := problem.provenance if provenance is None else provenance:
        document["provenance"] = dict(recorded)
    with lazy_collection():
        return output.json_text(document | problem.fields())


def save_problem(problem: Problem, path: PathLike) -> None:
    """Write a problem file. It appears whole or not at all.

    Parameters
    ----------
    problem : Problem
        The problem. Its certificates stay valid for the file.
    path : str or path
        The file; compressed if the name ends in .gz, .xz or .bz2.

    Raises
    ------
    InputError
        If the file cannot be written.

    Examples
    --------
    >>> from sat2stat import AbsLinear
    >>> save_problem(AbsLinear(a=[1], b=[2], Z=[[1]]), "kink.json.gz")
    >>> load_problem("kink.json.gz")
    <abs-linear problem in 1 variable: x_1 + 2*|x_1| at 0>
    """
    from stationarity.files import output

    output.write_text(path, problem_text(problem))
