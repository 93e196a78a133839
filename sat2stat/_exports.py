"""Find our four packages, and load each name that `__init__.pyi` lists on its first use.

`lazy_loader` does this only for names from within one package, and ours come from four.
"""

import ast
import importlib.util
from pathlib import Path

HOMES = {
    alias.name: str(line.module)
    for line in ast.parse(Path(__file__).with_name("__init__.pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}


def refuse_shadowed_packages() -> None:
    """They have everyday names, so a user's own `solvers.py` can hide one."""
    for name in ("solvers", "stationarity", "reductions"):
        if (spec := importlib.util.find_spec(name)) is None:
            raise ImportError(f"sat2stat's package {name!r} is missing; install sat2stat again")
        found = spec.origin or next(iter(spec.submodule_search_locations or ()), name)
        if Path(found).resolve().parent.parent != Path(__file__).resolve().parent.parent:
            raise ImportError(
                f"{found} hides sat2stat's own package {name!r}; "
                "rename it, or run from another folder"
            )


def load(name: str) -> object:
    from solvers.kernel.errors import MissingExtraError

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
