"""The families that `generate` knows, and a user's own. A new one is an entry in `FAMILIES`.

A family that gives formulas has its entry in `FORMULAS`, which `FAMILIES` includes. Every other
source problem is a family by its `random` instances.
"""

import inspect
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial, wraps
from itertools import count, filterfalse
from typing import Any, NamedTuple

import numpy as np

from reductions.catalogue import SOURCES, clique, max_cut, source_named
from reductions.sources import Source, formulas
from reductions.sources.sat import SAT
from sat2stat.suites import planted, thresholds
from sat2stat.suites.options import restored, stored
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files.user_code import UserCodeError, blamed, script_member
from stationarity.functions.expression import Expression
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict


@dataclass(frozen=True)
class Family:
    """`build(size, seed, **options)` gives a problem, an instance of `source`, or an `Offer`.

    `has_solution(seed)` says, where the construction shows it, whether the instance has a solution
    or the problem has descent. `numbers(size, **options)` bounds how much would be built. If it
    `searches`, `build` also takes a `deadline`. `makes(size)` says whether that size exists.
    """

    build: Callable[..., Any]
    sizes: tuple[int, ...]
    numbers: Callable[..., float]
    options: tuple[str, ...] = ()
    has_solution: Callable[[int], bool | None] = lambda seed: None
    is_seeded: bool = True
    searches: bool = False
    makes: Callable[[int], bool] = lambda size: True
    source: Source | None = None
    known_by: str = "construction"

    @property
    def defaults(self) -> dict[str, Any]:
        """Those that a manifest can hold."""
        found = {}
        for name in self.options:
            with suppress(KeyError, InputError):
                found[name] = stored(name, inspect.signature(self.build).parameters[name].default)
        return found

    def require_buildable(self, name: str, sizes: list[int], grid: list[dict[str, Any]]) -> None:
        limits.require_within(max(sizes), limits.VARIABLES, "as a size")
        for options in grid:
            amount = int(min(self.numbers(max(sizes), **options), 1e31))
            limits.require_within(amount, limits.NONZEROS, "numbers would be created")
        for size in filterfalse(self.makes, sizes):
            below = next(filter(self.makes, range(size, 0, -1)), None)
            above = next(filter(self.makes, count(size)))
            nearest = f"are {below} and {above}" if below else f"is {above}"
            raise InputError(f"{name} has no size {size}; the nearest {nearest}")


def _family_of(source: Source) -> Family:
    """Its random instances, which its oracle answers."""
    return Family(source.random, (3, 4, 6), lambda size: 5 * size**2, source=source)


def _is_odd(seed: int) -> bool:
    return seed % 2 == 1


def _principle(formula: Callable[[int], Any], numbers: Callable[[int], float]) -> Family:
    """One unsatisfiable formula of each size."""
    return Family(lambda n, _: formula(n), (4, 6, 8), numbers, (), lambda _: False, is_seeded=False)


def _planted(
    build: Any, sizes: tuple[int, ...], numbers: Any, least: int = 1, **fields: Any
) -> Family:
    fields = {"has_solution": _is_odd, "makes": lambda size: size >= least} | fields
    return Family(build, sizes, numbers, **fields)


def _both_sides(function: Any, sizes: tuple[int, ...], least: int = 1) -> Family:
    """Even seeds lie below the threshold of descent, and odd ones above it."""

    def build(size: int, seed: int, margin: float = 0.02, deadline: Deadline = NEVER) -> Any:
        return function(size, seed, margin=-margin if seed % 2 else margin, deadline=deadline)

    return Family(build, sizes, _dense, ("margin",), searches=True, makes=lambda n: n >= least)


def _network(size: int, seed: int, *, sq: bool) -> Problem:
    return planted.planted_network(size, seed, sq=sq, stationary=not _is_odd(seed))


def _dense(size: int, **_: Any) -> float:
    return 50 * size**2


def _clauses(size: int, ratio: float = 5, width: int = 3) -> float:
    return 2 * size * (ratio + 1) * width


def _parities(size: int, ratio: float = 1, width: int = 4) -> float:
    return _clauses(size, ratio, width) * 2.0 ** min(width - 2, 99)


def _hats(size: int, width: int = clique.COLOURS) -> float:
    return 6 * (size * width) ** 2


_SHAPE = ("ratio", "width")

FORMULAS: dict[str, Family] = {
    "ksat": Family(formulas.random_ksat, (20, 50, 100), _clauses, _SHAPE),
    "planted": Family(formulas.planted, (20, 50, 100), _clauses, _SHAPE, lambda _: True),
    "pigeonhole": _principle(formulas.pigeonhole, lambda n: n**3),
    "tseitin": Family(formulas.tseitin, (8, 16, 24), _parities, has_solution=lambda _: False),
    "xor": Family(formulas.xor, (20, 40, 80), _parities, _SHAPE),
    "ordering": _principle(formulas.ordering, lambda n: 3 * n**3),
    "colouring": Family(formulas.colouring, (10, 20, 40), _clauses, _SHAPE),
}
FAMILIES = {name: replace(family, source=SAT) for name, family in FORMULAS.items()}
FAMILIES |= {name: _family_of(source) for name, source in SOURCES.items() if source != SAT}
FAMILIES |= {
    "zonotope": _both_sides(thresholds.zonotope, (4, 6, 8)),
    "dense-layers": _both_sides(thresholds.dense_layers, (3, 5, 7)),
    "nesterov": _planted(planted.nesterov, (5, 20, 60), _dense),
    "near-tie": _planted(planted.near_tie, (2, 5, 10), _dense),
    "network-sq": _planted(partial(_network, sq=True), (4, 8, 16), _dense),
    "network-no-sq": _planted(partial(_network, sq=False), (4, 8, 16), _dense),
    "hadamard": _planted(planted.hadamard, (8, 16, 64), lambda n: 2 * n**2, makes=planted.is_order),
    "market-split": _planted(planted.market_split, (8, 20, 50), lambda n: n**2, least=4),
    "max-cut": _planted(max_cut.SOURCE.random, (6, 20, 60), lambda n: 100 * n, least=4),
    "clique": _planted(clique.SOURCE.random, (2, 4, 8), _hats, least=2, options=("width",)),
    "mpec": _planted(planted.mpec, (4, 12, 50), _dense, options=("width",)),
    "interval-matrix": _both_sides(thresholds.interval_matrix, (3, 4, 6)),
}
FAMILIES |= {
    name: _both_sides(partial(thresholds.member, sides), sizes, least=2)
    for name, (sides, sizes) in thresholds.SIDES.items()
}
for _name in FAMILIES.keys() & SOURCES:  # a family with a source's name gives its instances
    FAMILIES[_name] = replace(FAMILIES[_name], source=SOURCES[_name])

GRADED: list[dict[str, Any]] = [
    {"sources": ["ksat"], "sizes": [10, 20, 50, 100, 150, 200], "to": "plt"},
    {"sources": ["ksat"], "sizes": [10, 20, 40], "to": "nnt,max-min,anft,two-layer"},
    {"sources": ["ksat"], "sizes": [5, 10], "to": "anft-chain"},
    {"sources": ["ksat"], "sizes": [20, 50, 75], "to": "plt", "scramble": True},
    {"sources": ["planted", "pigeonhole", "tseitin", "xor", "ordering", "colouring"]},
    {"sources": ["zonotope"], "sizes": [4, 6, 8, 12]},
    {"sources": ["dense-layers", "nesterov", "near-tie", "network-sq", "network-no-sq"]},
]
"""The recipe of the suite in `instances/`."""

CHALLENGE: list[dict[str, Any]] = [
    {"sources": ["hadamard"], "sizes": [20, 24, 64]},
    {"sources": ["max-cut"], "sizes": [22, 40, 120]},
    {"sources": ["market-split"], "sizes": [18, 30, 60]},
    {"sources": ["clique"], "sizes": [4]},
    {"sources": ["clique"], "sizes": [6], "width": 6},
    {"sources": ["pigeonhole"], "sizes": [9, 13]},
]
"""The recipe of `instances/challenge`. Every answer is known by construction."""

RECIPES = {"graded": GRADED, "challenge": CHALLENGE}


class Offer(NamedTuple):
    """What a user's family gives: a problem, and its own word on the answer."""

    problem: Problem
    has_descent: bool | None


def own_family(
    source: Any, given: Collection[str], reserved: Collection[str]
) -> tuple[str, Family] | None:
    """The name and family of a function, a `Source` or "file.py:name"; None for anything else.

    `given` names the options that are asked for, and `reserved` those of `generate` itself.
    """
    script, function = None, source
    if isinstance(source, str) and (found := script_member(source, "family")):
        script, name = found
        function = script.member(name)
    elif callable(source):
        name = getattr(getattr(source, "func", source), "__name__", "own").strip("<>")
    elif not isinstance(source, Source):
        return None
    if is_source := isinstance(function, Source):
        name = (source := source_named(source)).name
    with located(name):
        if name in FAMILIES:
            raise InputError("a built-in family has this name; rename yours")
        if is_source:
            return name, _family_of(source)
        options = _keywords(function, given, reserved)

    @wraps(function)
    def build(size: int, seed: int, **chosen: Any) -> Offer:
        usual = [pair for pair in family.defaults.items() if pair[0] not in given]
        keywords = {key: restored(v) for key, v in chosen.items() if (key, v) not in usual}
        with script.running() if script else nullcontext(), blamed():
            return _offer(function(size, seed, **keywords))

    family = Family(build, (2, 4, 8), lambda *_, **__: 0, options, known_by="user")
    return name, family


def _keywords(function: Any, given: Collection[str], reserved: Collection[str]) -> tuple[str, ...]:
    """A function's further keywords are its options."""
    try:
        signature = inspect.signature(function)
        taken = signature.bind_partial(0, 0).arguments
    except (TypeError, ValueError):
        raise InputError("expected a function of size and seed") from None
    options = []
    for name, parameter in signature.parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            options += [key for key in given if key not in taken]
        elif name not in taken and parameter.kind != parameter.VAR_POSITIONAL:
            if name in reserved:
                raise InputError(f"generate has an option {name} of its own; rename the keyword")
            if parameter.default is parameter.empty and name not in given:
                raise InputError(f"its option {name} has no default, so give it a value")
            options.append(name)
    return tuple(dict.fromkeys(options))


def _offer(result: Any) -> Offer:
    made, answer = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if not isinstance(made, Expression | Problem):
        raise UserCodeError(
            f"expected an expression or a problem, alone or with its answer, not {brief(result)}"
        )
    if isinstance(answer, bool | np.bool_):
        answer = Verdict.STATIONARY if answer else Verdict.NOT_STATIONARY
    if answer is not None and not (isinstance(answer, str) and answer in list(Verdict)):
        raise UserCodeError(
            f'expected the answer "stationary", "not-stationary" or None, not {brief(answer)}'
        )
    has_descent = None if answer in (None, Verdict.UNKNOWN) else answer != Verdict.STATIONARY
    return Offer(made.at() if isinstance(made, Expression) else made, has_descent)
