"""Load each name that `__init__.pyi` lists on its first use.

`lazy_loader` does this only for names from within one package, and ours come from four.
"""

import ast
import importlib
from pathlib import Path

from solvers.kernel.errors import MissingExtraError

HOMES = {
    alias.name: str(line.module)
    for line in ast.parse(Path(__file__).with_name("__init__.pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}


def load(name: str) -> object:
    if name not in HOMES:
        raise AttributeError(f"module 'sat2stat' has no attribute {name!r}")
    if HOMES[name] == "sat2stat":
        return importlib.import_module(f"sat2stat.{name}")
    try:
        return getattr(importlib.import_module(HOMES[name]), name)
    except MissingExtraError as error:
        message = str(error)

    # So that `from sat2stat import *` works without the extra, the error waits for first use.
    def missing(*_: object, **__: object) -> None:
        raise MissingExtraError(message)

    return missing
