"""The function with its kinks and constraints smoothed: what Newton's method descends on."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.deadline import Deadline
from stationarity.functions.constraints import Constraints
from stationarity.functions.function import Function, Values
from stationarity.functions.node import Node
from stationarity.near.smoothing import ROUNDINGS, Bend, Smoothed, ordered

_SHARP = 1e-30  # a reach that smooths nothing
_PROBES = 4  # random moves that measure how fast each kink's argument changes
_ROUNDING = 2e-15  # of each term: a few units in the last place
_CONCAVE = -1e-12  # an adjoint below this share of the largest is more than rounding


def gradient(function: Function, values: Values, seeds: Values | None = None) -> Floats:
    """Of f, or of sum(seed . node), on the piece that holds the point with these values."""

    def rule(kink: Node, adjoint: Floats) -> Floats:
        z = np.asarray(values[kink.arguments[0]])
        if kink.name == "sort":
            return np.take_along_axis(adjoint, np.argsort(np.argsort(z, axis=-1), axis=-1), -1)
        return np.asarray(_by_entry(kink, adjoint) * ROUNDINGS[kink.name].side(z))

    return np.asarray(function.adjoints(values, seeds or {function.output: np.ones(())}, rule))


class Terrain:
    """A function near a point, with the scales that make one reach fit all its kinks."""

    def __init__(
        self,
        function: Function,
        constraints: Constraints,
        x: Floats,
        probe: float,
        deadline: Deadline,
    ) -> None:
        self.function, self.constraints, self.x, self.deadline = function, constraints, x, deadline
        self.rows = csr_array(
            (constraints.entries, (constraints.rows, constraints.columns)),
            (len(constraints), function.dimension),
        )
        self.row_lengths = np.sqrt((self.rows**2).sum(axis=1))
        self.row_lengths[self.row_lengths == 0] = 1.0
        self.random = np.random.default_rng(0)
        here = function.values(x, deadline)
        watched, slopes = {kink.arguments[0] for kink in function.kinks}, []
        squares = dict.fromkeys(watched, np.zeros(()))
        for _ in range(_PROBES):
            there = function.values(x + probe * self.random.normal(size=len(x)), deadline)
            slopes.append(float(np.linalg.norm(gradient(function, there))))
            for node in watched:
                change = np.nan_to_num((there[node] - here[node]) / probe, posinf=0, neginf=0)
                squares[node] = squares[node] + change**2 / _PROBES
        self.rates = {
            kink: _rates(kink, np.sqrt(squares[kink.arguments[0]]), here[kink.arguments[0]])
            for kink in function.kinks
        }
        """About the length of the gradient of each kink's argument."""
        usable = [slope for slope in slopes if 0 < slope < np.inf]
        self.steepness = float(np.median(usable) / np.sqrt(len(x))) if usable else 1.0
        """About the function's slope along one variable."""

    def unsmoothed(self) -> "State":
        """The function itself at x, on the sides of the kinks where x is."""
        return self.surface(_SHARP, self.x).at(self.x)

    def surface(self, reach: float, sides_of: Floats | None = None) -> "Surface":
        """The first guess: no side of a kink is favoured, or else the side that a point is on."""
        guesses, weights = {}, {}
        point = self.x if sides_of is None else sides_of
        values = self.function.values(point, self.deadline)
        for kink in self.function.kinks:
            z = np.asarray(values[kink.arguments[0]])
            if kink.name == "sort":
                guesses[kink] = weights[kink] = np.zeros(z.shape)
            else:
                rounding = ROUNDINGS[kink.name]
                guesses[kink] = rounding.middle(z) if sides_of is None else rounding.side(z)
        surface = Surface(self, reach, guesses, weights, np.zeros(len(self.constraints)))
        if not weights:
            return surface
        weights = surface.at(point).convex_weights()
        means = {k: np.zeros(w.shape) + w.mean(axis=-1, keepdims=True) for k, w in weights.items()}
        return replace(surface, guesses=guesses | means, weights=weights)


def _rates(kink: Node, rates: Floats, z: Floats) -> Floats:
    if kink.name == "max":  # only the leading arms matter
        rates = np.take_along_axis(rates, np.argsort(z, axis=-1)[..., -2:], -1)
        rates = rates.max(axis=-1, keepdims=True)
    elif kink.name in ("norm", "sort"):
        rates = rates.mean(axis=-1, keepdims=True)
    return np.where(rates > 0, rates, rates.mean() or 1.0) if rates.size else rates


@dataclass(frozen=True, eq=False)
class Surface:
    """A kink is rounded off within about `reach` of it, measured in the variables."""

    terrain: Terrain
    reach: float
    guesses: dict[Node, Floats]
    weights: dict[Node, Floats]
    """For each sort, a nondecreasing part of its adjoint. The rest is concave, and stays sharp."""
    multipliers: Floats

    @cached_property
    def widths(self) -> dict[Node, Floats]:
        return {kink: self.reach * rates for kink, rates in self.terrain.rates.items()}

    @cached_property
    def give(self) -> Floats:
        """How far a constraint's row yields to a unit of its multiplier."""
        return np.asarray(self.reach * self.terrain.row_lengths**2 / self.terrain.steepness)

    def smoothed(self, kink: Node, z: Floats) -> Smoothed:
        if kink.name == "sort":
            return ordered(z, self.guesses[kink], self.widths[kink], self.weights[kink])
        return ROUNDINGS[kink.name].smoothed(z, self.guesses[kink], self.widths[kink])

    def pressures(self, levels: Floats) -> Floats:
        """The multipliers that the constraints answer with, at these values of their rows."""
        constraints = self.terrain.constraints
        above = self.multipliers + (levels - constraints.upper) / self.give
        below = self.multipliers + (levels - constraints.lower) / self.give
        return np.asarray(np.maximum(above, 0) + np.minimum(below, 0))

    def at(self, point: Floats, known: Values | None = None) -> "State":
        """`known` are the nodes' values, where they were worked out more accurately."""
        function = self.terrain.function
        values = {**function.doubles, function.variables: point.reshape(function.variables.shape)}
        values, kinks, extra = values | (known or {}), {}, 0.0
        self.terrain.deadline.check()
        for node in function.nodes:
            if node in function.kinks:
                kinks[node] = self.smoothed(node, np.asarray(values[node.arguments[0]]))
            if node in values:
                continue
            if node in kinks and node.name != "sort":
                values[node] = kinks[node].value
                continue
            values[node] = node.operation.value(node, *map(values.get, node.arguments))
            if node in kinks:
                extra += kinks[node].value.sum() - np.sum(self.weights[node] * values[node])
        pressures = self.pressures(self.terrain.rows @ point)
        extra += float(np.sum(self.give * (pressures**2 - self.multipliers**2))) / 2
        return State(self, point, values, kinks, pressures, float(values[function.output] + extra))


@dataclass(frozen=True, eq=False)
class State:
    """A point of a surface."""

    surface: Surface
    point: Floats
    values: Values
    kinks: dict[Node, Smoothed]
    pressures: Floats
    value: float
    adjoints: Values = field(default_factory=dict)
    """Filled in with the gradient."""

    @cached_property
    def gradient(self) -> Floats:
        terrain = self.surface.terrain

        def rule(kink: Node, adjoint: Floats) -> Floats:
            if kink.name != "sort":
                return self.pull(kink, adjoint)
            return self.pull(kink, adjoint - self.surface.weights[kink]) + self.kinks[kink].slopes

        seeds = {terrain.function.output: np.ones(())}
        own = terrain.function.adjoints(self.values, seeds, rule, kept=self.adjoints)
        return np.asarray(own + terrain.rows.T @ self.pressures)

    @cached_property
    def rounding(self) -> float:
        """A change of the value that rounding can explain."""
        _ = self.gradient
        nodes = (node for node in self.adjoints if node.name not in ("take", "reshape", "join"))
        return _ROUNDING * sum(np.abs(self.adjoints[n] * self.values[n]).sum() for n in nodes)

    @property
    def slopes(self) -> dict[Node, Floats]:
        return {kink: smoothed.slopes for kink, smoothed in self.kinks.items()}

    def adjoint(self, node: Node) -> Floats:
        _ = self.gradient
        return np.asarray(self.adjoints[node])

    @cached_property
    def orders(self) -> dict[Node, Indices]:
        sorts = self.surface.weights
        return {kink: np.argsort(self.values[kink.arguments[0]], axis=-1) for kink in sorts}

    def pull(self, kink: Node, adjoint: Floats) -> Floats:
        if kink.name == "sort":
            pulled = np.zeros(kink.shape)
            np.put_along_axis(pulled, self.orders[kink], adjoint, -1)
            return pulled
        return np.asarray(_by_entry(kink, adjoint) * self.kinks[kink].slopes)

    def push(self, kink: Node, tangent: Floats) -> Floats:
        if kink.name == "sort":
            return np.take_along_axis(tangent, self.orders[kink], -1)
        moved = self.kinks[kink].slopes * tangent
        return np.asarray(moved if kink.shape == moved.shape else moved.sum(axis=-1))

    def weight(self, kink: Node) -> Floats:
        """The factor of a kink's bend in the curvature, for each entry of its argument."""
        factor = np.ones(()) if kink.name == "sort" else _by_entry(kink, self.adjoint(kink))
        return np.broadcast_to(factor, kink.arguments[0].shape)

    @cached_property
    def bends(self) -> dict[Node, Bend]:
        return {kink: smoothed.bend() for kink, smoothed in self.kinks.items()}

    def convex_weights(self) -> dict[Node, Floats]:
        weights = {}
        for kink in self.surface.weights:
            adjoint = self.adjoint(kink)
            rises = np.diff(adjoint, axis=-1, prepend=adjoint[..., :1])
            weights[kink] = adjoint[..., :1] + np.cumsum(np.maximum(rises, 0), axis=-1)
        return weights

    def next_surface(self, reach: float, slopes: dict[Node, Floats] | None = None) -> Surface:
        """With this point's slopes as the guess. A concave kink holds nothing, so takes a side."""
        guesses = dict(slopes or self.slopes)
        for kink in self.kinks:
            weight = self.weight(kink)
            if (is_concave := weight < _CONCAVE * np.abs(weight).max(initial=0)).any():
                side = ROUNDINGS[kink.name].side(np.asarray(self.values[kink.arguments[0]]))
                guesses[kink] = np.where(is_concave, side, guesses[kink])
        return Surface(self.surface.terrain, reach, guesses, self.convex_weights(), self.pressures)


def _by_entry(kink: Node, adjoint: Floats) -> Floats:
    return adjoint if kink.shape == kink.arguments[0].shape else np.asarray(adjoint)[..., None]
