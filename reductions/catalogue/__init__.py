"""The reductions by name. A built-in one is a module here and one entry in `REDUCTIONS`."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from reductions.catalogue import (
    anft,
    clarke,
    copositivity,
    gap,
    interval_matrix,
    max_min,
    nnt,
    null_space,
    p_matrix,
    plt,
    two_layer,
)
from reductions.reduction import Reduction, from_script
from reductions.sources.sat import SAT
from solvers.kernel.errors import InputError
from solvers.kernel.rational import brief
from stationarity.files.files import suggestion
from stationarity.files.user_code import script_member

Choice: TypeAlias = str | Reduction | Callable[[Any], Any]
"""A built-in name, "file.py:function", a `Reduction` or a bare function."""

REDUCTIONS = {
    reduction.name: reduction
    for reduction in (
        plt.PLT,
        max_min.MAX_MIN,
        nnt.NNT,
        anft.ANFT,
        anft.ANFT_CHAIN,
        gap.GAP,
        clarke.CLARKE,
        two_layer.TWO_LAYER,
    )
}
"""From SAT to stationarity."""

_FROM_OTHER_SOURCES: list[Reduction] = [
    # Graphs and numbers
    # Matrices
    copositivity.COPOSITIVITY,
    p_matrix.P_MATRIX,
    interval_matrix.INTERVAL_MATRIX,
    null_space.NULL_SPACE,
]
CATALOGUE = ChainMap({reduction.name: reduction for reduction in _FROM_OTHER_SOURCES}, REDUCTIONS)


def reduction_named(to: Choice) -> Reduction:
    if isinstance(to, Reduction):
        return to
    if callable(to):
        return Reduction(to)
    if not isinstance(to, str):
        raise InputError(f"expected a reduction's name, a function or a Reduction, not {brief(to)}")
    if (named := script_member(to, "build")) is not None:
        return from_script(*named)
    if to not in CATALOGUE:
        hint = suggestion(to, CATALOGUE)
        raise InputError(f"unknown reduction {brief(to)}{hint} (or FILE.py:FUNCTION for your own)")
    return CATALOGUE[to]


def reduction_names(to: Choice | Iterable[Choice]) -> list[str | Reduction]:
    """Checked choices from one, from a list, from "plt,nnt" or from "all".

    Names stay names, and a function becomes a `Reduction`.
    """
    given = to.split(",") if isinstance(to, str) else to if isinstance(to, Iterable) else [to]
    chosen: list[str | Reduction] = []
    for item in given:
        if not isinstance(item, str):
            chosen.append(reduction_named(item))
        elif item.strip() == "all":
            chosen += [name for name, reduction in REDUCTIONS.items() if reduction.source == SAT]
        else:
            chosen.append(reduction_named(item.strip()).name)
    return [item for position, item in enumerate(chosen) if item not in chosen[:position]]


def require_scrambling(reduction: Reduction, scramble: int | None) -> None:
    if scramble is not None and not reduction.scrambles:
        raise InputError(f"{reduction.name} takes a plain formula, so --scramble cannot be used")
