"""Refuse a bad request to `generate`, before anything is built or an engine is loaded."""

import math
import os
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from sat2stat.manifest import MANIFEST
from sat2stat.suites.families import FAMILIES, FORMULAS, RECIPES
from solvers.kernel import limits
from solvers.kernel.errors import InputError
from stationarity.files import files


def is_recipe(name: Any) -> bool:
    """A user's folder of sources may be called challenge too. A suite of that name is none."""
    if name == "challenge" and os.path.exists(name):
        return Path(name, MANIFEST).exists()
    return name in RECIPES


def _is_known(name: Any) -> bool:
    return name in FAMILIES or name in RECIPES or os.path.exists(name)


def require_known(name: Any) -> None:
    if not _is_known(name):
        hint = files.suggestion(name, [*FAMILIES, *RECIPES])
        raise InputError(f"{name}: is no family and no file{hint}")


def check_request(names: list[Any], options: dict[str, Any], sizes: Sequence[int] | None) -> None:
    if names and not any(map(_is_known, names)):
        require_known(names[0])
    families = {name: FAMILIES[name] for name in names if name in FAMILIES}
    for option, value in options.items():
        if not any(option in family.options for family in families.values()):
            raise InputError(f"none of these sources has the option {option}")
        if not 0 < value < (1 if option == "margin" else math.inf):
            raise InputError(f"{option} is out of range: {value}")
    if sizes is not None and not families:
        raise InputError("sizes: only for families, and there are none")
    if sizes is not None and min(sizes, default=0) < 1:
        raise InputError("sizes must be positive")
    for name, family in families.items():
        largest = max(sizes or family.sizes)
        limits.require_within(largest, limits.VARIABLES, "as a size")
        amount = int(min(family.numbers(largest, **family.own(options)), 1e31))
        limits.require_within(amount, limits.NONZEROS, "numbers would be created")
        for size in sizes or ():
            if not family.makes(size):
                below = next(filter(family.makes, range(size, 0, -1)), None)
                above = next(filter(family.makes, count(size)))
                nearest = f"are {below} and {above}" if below else f"is {above}"
                raise InputError(f"{name} has no size {size}; the nearest {nearest}")


def check_used(names: list[Any], kinds: set[str], asked: list[str], shaping: list[str]) -> None:
    """Refuse options that no source would use. `kinds` are those of the files among the sources."""
    if asked and "problem" not in kinds:
        raise InputError(f"{' and '.join(asked)}: only for problem files, and there are none")
    if shaping and "formula" not in kinds and FORMULAS.keys().isdisjoint(names):
        raise InputError(
            f"{' and '.join(shaping)}: only for formula files and the families "
            f"{', '.join(FORMULAS)}, and there are none"
        )


def check_hardness(
    names: list[Any], sizes: Sequence[int] | None, hardness: float | None, tester: Any
) -> None:
    if hardness is None:
        if tester is not None:
            raise InputError("a tester is only used to measure hardness, and none is given")
    elif not 0 < hardness < math.inf:
        raise InputError(f"hardness must be a positive number of seconds, not {hardness}")
    elif sizes is not None:
        raise InputError("give sizes or hardness, not both")
    elif fixed := [name for name in names if name not in FAMILIES]:
        raise InputError(f"{fixed[0]}: hardness chooses the size of a family, and this is none")
