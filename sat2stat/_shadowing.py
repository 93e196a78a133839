"""Our packages have everyday names, so a user's own `solvers.py` can hide one."""

import importlib.util
import os


def refuse_shadowed_packages() -> None:
    home = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    for name in ("solvers", "stationarity", "reductions"):
        spec = importlib.util.find_spec(name)
        if spec is None:
            raise ImportError(f"sat2stat's package {name!r} is missing; install sat2stat again")
        found = spec.origin or next(iter(spec.submodule_search_locations or ()), name)
        if os.path.dirname(os.path.dirname(os.path.realpath(found))) != home:
            raise ImportError(
                f"{found} hides sat2stat's own package {name!r}; "
                "rename it, or run from another folder"
            )
