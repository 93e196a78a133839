"""The families that `generate` knows. A new one is a function and one entry in `FAMILIES`.

A family that gives formulas has its entry in `FORMULAS`, which `FAMILIES` includes. Every other
source problem is a family by its `random` instances.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from reductions.catalogue import SOURCES, clique, max_cut
from reductions.sources import Source, formulas
from reductions.sources.cnf import Cnf
from reductions.sources.sat import SAT
from sat2stat.suites import applied, functions, hadamard, market_split, mpec
from solvers.kernel.deadline import NEVER, Deadline
from stationarity.problems import Problem
from stationarity.problems.notions import Verdict


class Offer(NamedTuple):
    """What a user's family gives: a problem, and its own word on the answer."""

    problem: Problem
    answer: Verdict


@dataclass(frozen=True)
class Family:
    """`build(size, seed, **options)` gives a problem, or else an instance of `source`.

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
    own_defaults: dict[str, Any] | None = None
    """Only a user's family has them."""
    source: Source | None = None

    @property
    def defaults(self) -> dict[str, Any]:
        if self.own_defaults is not None:
            return self.own_defaults
        parameters = inspect.signature(self.build).parameters
        return {name: parameters[name].default for name in self.options}


def family_of(source: Source) -> Family:
    """Its random instances, which its oracle answers."""
    return Family(source.random, (3, 4, 6), lambda size: 5 * size**2, source=source)


def _is_odd(seed: int) -> bool:
    return seed % 2 == 1


def _principle(formula: Callable[[int], Cnf], numbers: Callable[[int], float]) -> Family:
    """One unsatisfiable formula of each size."""
    return Family(
        lambda size, _: formula(size),
        (4, 6, 8),
        numbers,
        has_solution=lambda _: False,
        is_seeded=False,
    )


def _both_sides(function: Callable[..., Any], sizes: tuple[int, ...]) -> Family:
    """Even seeds lie below the threshold of descent, and odd ones above it."""

    def build(size: int, seed: int, margin: float = 0.02, deadline: Deadline = NEVER) -> Any:
        return function(size, seed, margin=-margin if seed % 2 else margin, deadline=deadline)

    return Family(build, sizes, _dense, ("margin",), searches=True)


def _network(*, sq: bool) -> Family:
    def build(size: int, seed: int) -> Problem:
        return functions.planted_network(size, seed, sq=sq, stationary=not _is_odd(seed))

    return Family(build, (4, 8, 16), _dense, has_solution=_is_odd)


def _dense(size: int, **_: Any) -> float:
    return 50 * size**2


def _clauses(size: int, ratio: float = 5, width: int = 3) -> float:
    return 2 * size * (ratio + 1) * width


def _parities(size: int, ratio: float = 1, width: int = 4) -> float:
    return _clauses(size, ratio, width) * 2.0 ** min(width - 2, 99)


def _hats(size: int, width: int = clique.COLOURS) -> float:
    return 6 * (size * width) ** 2


_SHAPE = ("ratio", "width")

FORMULAS = {
    "ksat": Family(formulas.random_ksat, (20, 50, 100), _clauses, _SHAPE),
    "planted": Family(formulas.planted, (20, 50, 100), _clauses, _SHAPE, lambda _: True),
    "pigeonhole": _principle(formulas.pigeonhole, lambda n: n**3),
    "tseitin": Family(formulas.tseitin, (8, 16, 24), _parities, has_solution=lambda _: False),
    "xor": Family(formulas.xor, (20, 40, 80), _parities, _SHAPE),
    "ordering": _principle(formulas.ordering, lambda n: 3 * n**3),
    "colouring": Family(formulas.colouring, (10, 20, 40), _clauses, _SHAPE),
}
FAMILIES = {name: replace(family, source=SAT) for name, family in FORMULAS.items()}
FAMILIES |= {name: family_of(source) for name, source in SOURCES.items() if source != SAT}
FAMILIES |= {
    "zonotope": _both_sides(functions.zonotope, (4, 6, 8)),
    "dense-layers": _both_sides(functions.dense_layers, (3, 5, 7)),
    "nesterov": Family(functions.nesterov, (5, 20, 60), _dense, has_solution=_is_odd),
    "near-tie": Family(functions.near_tie, (2, 5, 10), _dense, has_solution=_is_odd),
    "network-sq": _network(sq=True),
    "network-no-sq": _network(sq=False),
    "hadamard": Family(
        hadamard.hadamard,
        (8, 16, 64),
        lambda n: 2 * n**2,
        has_solution=_is_odd,
        makes=hadamard.is_order,
    ),
    "market-split": Family(
        market_split.market_split,
        (8, 20, 50),
        lambda n: n**2,
        has_solution=_is_odd,
        makes=lambda size: size >= market_split.SMALLEST,
    ),
    "max-cut": Family(
        max_cut.SOURCE.random,
        (6, 20, 60),
        lambda n: 100 * n,
        has_solution=_is_odd,
        makes=lambda size: size >= 4,
        source=max_cut.SOURCE,
    ),
    "clique": Family(
        clique.SOURCE.random,
        (2, 4, 8),
        _hats,
        ("width",),
        _is_odd,
        makes=lambda size: size >= 2,
        source=clique.SOURCE,
    ),
    "mpec": Family(mpec.mpec, (4, 12, 50), _dense, ("width",), _is_odd),
    "interval-matrix": replace(
        _both_sides(applied.interval_matrix, (3, 4, 6)), source=SOURCES["interval-matrix"]
    ),
}
FAMILIES |= {
    name: replace(_both_sides(partial(applied.member, sides), sizes), makes=lambda size: size >= 2)
    for name, (sides, sizes) in applied.SIDES.items()
}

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
