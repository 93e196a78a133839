"""Bring a model's numbers into the range of a floating-point solver, without changing its sign.

Such solvers drop tiny coefficients, reject huge ones, and have absolute tolerances near 1e-6.
A node is positively homogeneous, so it can be measured in any unit, and so can the output. The
variables keep theirs, so that a solver's direction is a direction of the problem.

A term's *size* is its coefficient's times that of its symbol. A variable has size 1, and a node
that of its largest term.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from solvers.kernel.errors import InputError
from solvers.kernel.model import Model, Node
from solvers.kernel.rational import ONE, ZERO, Q, approximate, brief, rational

_COMFORTABLE = 1000  # numbers from its inverse up to it need no scaling
_WIDEST_SPREAD = 10**6


class Storage(NamedTuple):
    """How a file holds numbers. Without a base, they are read as written and need no scaling."""

    name: str
    stored: Callable[[float], float | str]
    base: int | None

    @np.errstate(over="ignore")
    def held(self, value: Q) -> Q | None:
        """What the file would hold in place of a number; None if it overflows."""
        held = self.stored(approximate(value))
        return rational(held) if math.isfinite(float(held)) else None

    def holds(self, values: Iterable[Q]) -> bool:
        return all(self.held(value) == value for value in values)

    def require(self, values: Iterable[Q], *, rounds: bool) -> None:
        for value in set(values):
            if (held := self.held(value)) is None:
                raise InputError(f"{brief(str(value))} is too large for {self.name}")
            if not rounds and held != value:
                raise InputError(
                    f"{self.name} cannot hold {brief(str(value))} exactly, and rounding may change "
                    "the answer; .smt2 is exact, and --force rounds"
                )

    def rescaled(self, model: Model) -> Model:
        return _rescaled(model, self.base) if self.base else model


TEXT = Storage("the 12 digits that PuLP writes", "{:.12g}".format, 10)
SINGLE = Storage("float32", lambda number: float(np.float32(number)), 2)
DOUBLE = Storage("a double", float, None)


def coefficients(model: Model) -> set[Q]:
    return {value for form in model.forms() for value in form.values()}


def _rescaled(model: Model, base: int) -> Model:
    """A positive multiple of the model. Every factor is a power of `base`, so no digit changes."""
    sizes = node_sizes(model)
    if not (reach := _reach(model, sizes)):
        return model
    extremes = min(reach.values()), max(reach.values())
    numbers = (*map(abs, coefficients(model)), *sizes.values(), *extremes)
    if all(1 <= _COMFORTABLE * number <= _COMFORTABLE**2 for number in numbers):
        return model
    units = {symbol: Q(base) ** math.floor(_log(size, base)) for symbol, size in sizes.items()}

    def in_unit(node: Node, unit: Q) -> Node:
        return tuple({s: v * units.get(s, ONE) / unit for s, v in form.items()} for form in node)

    middle = Q(base) ** round(_log(extremes[0] * extremes[1], base) / 2)
    nodes = {symbol: in_unit(node, units[symbol]) for symbol, node in model.nodes.items()}
    return Model(model.dimension, nodes, in_unit((model.output,), middle)[0])


def require_narrow_spread(model: Model) -> None:
    """Refuse a model in which a term is lost beside another, whatever the units."""
    sizes = node_sizes(model)
    nodes = (*model.nodes.values(), (model.output,))
    for terms in (*(_terms(node, sizes) for node in nodes), list(_reach(model, sizes).values())):
        if terms and max(terms) > _WIDEST_SPREAD * min(terms):
            digits = _log(max(terms) / min(terms), 10)
            raise InputError(
                f"its terms differ in size by a factor of about 1e{digits:.0f}, "
                "so a floating-point solver would lose the small ones and may change the answer; "
                ".smt2 is exact, and --force writes it anyway"
            )


def node_sizes(model: Model) -> dict[int, Q]:
    sizes: dict[int, Q] = {}
    for symbol, node in model.nodes.items():
        sizes[symbol] = max(_terms(node, sizes), default=ONE)
    return sizes


def _terms(node: Node, sizes: dict[int, Q]) -> list[Q]:
    return [abs(v) * sizes.get(s, ONE) for form in node for s, v in form.items() if v]


def _reach(model: Model, sizes: dict[int, Q]) -> dict[int, Q]:
    """How far each symbol can move the output, along its strongest path."""
    gains = {symbol: abs(value) for symbol, value in model.output.items()}
    for symbol in reversed(list(model.nodes)):
        for form in model.nodes[symbol]:
            for used, value in form.items():
                gains[used] = max(gains.get(used, ZERO), gains.get(symbol, ZERO) * abs(value))
    return {symbol: gain * sizes.get(symbol, ONE) for symbol, gain in gains.items() if gain}


def _log(value: Q, base: int) -> float:
    """Also of a number that no double holds."""
    return math.log(int(value.numerator), base) - math.log(int(value.denominator), base) + 1e-9
