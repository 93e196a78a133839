"""The function as it behaves along the kinks that hold a point.

A kink that holds the point is replaced by its linear minorant, and all others stay sharp. Where the
held kinks stay at zero this equals the function, so its curvature along them is the function's.
It is a surface whose smoothing is very wide at the held kinks, and very narrow elsewhere.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from solvers.kernel.array_types import Floats
from stationarity.functions.node import Node
from stationarity.near.algebra.entries import Matrix, Outer, TooLarge, scaled
from stationarity.near.algebra.ridge import LEAST_SHIFT, Ridge
from stationarity.near.algebra.springs import springs
from stationarity.near.newton import slope_changes
from stationarity.near.smoothing import ROUNDINGS
from stationarity.near.surface import State, Surface, Terrain

# In shares of the point's scale.
_DEAD = 1e-6  # a parameter this small may belong to a dead neuron
_ON_A_KINK = 1e-12
_LINEAR = 1e8  # any wider, and rounding would tie the arms of a maximum
_NARROW = 1e-100  # the width of a kink that does not hold

_BALANCINGS = 8  # Newton steps on the slopes, which multiply each other from layer to layer
_SETTLED = 0.01  # a step that changes the gradient's length by less is the last
_WEAK = 0.1  # of the leftover gradient: a kink with less force to spare does not hold the point
_SLIGHT, _FIRM = 1e-10, 1e-6  # of the largest force: less is rounding, and more always holds
_CORRECTIONS = 2  # each gains a factor of about the step's length


@dataclass(frozen=True, eq=False)
class _Linearised(Surface):
    held: dict[Node, NDArray[np.bool_]] = field(default_factory=dict)
    """For each entry of a kink's width. `reach` is the point's scale."""

    @cached_property
    def widths(self) -> dict[Node, Floats]:
        return {
            kink: self.reach * rates * np.where(self.held[kink], _LINEAR, _NARROW)
            for kink, rates in self.terrain.rates.items()
        }


class Subspace:
    """The moves that leave some rows, of length at most 1, unchanged. `Ridge` defines the rows."""

    def __init__(self, rows: Matrix, outers: Sequence[Outer] = ()) -> None:
        self.rows, self.outers = rows, outers
        self.is_whole = not (rows.nnz or outers)
        if not self.is_whole:
            self._ridge = Ridge(rows, outers)
            self.shortest = self._ridge.least_squares_solver(LEAST_SHIFT)
            """The shortest move that changes the rows by so much."""

    def project(self, move: Floats) -> Floats:
        return move if self.is_whole else move - self.shortest(self._ridge.times(move))


class Lagrangian:
    """At the terrain's point. Slopes that are not given are estimated."""

    def __init__(
        self, terrain: Terrain, slopes: Mapping[int, Floats], scale: float, spread: float
    ) -> None:
        self.terrain, self.point, self.scale = terrain, terrain.x, scale
        balanced = _balanced(terrain, slopes, scale, max(_ON_A_KINK * scale, 4 * spread))
        self.is_dead = np.abs(self.point) <= _DEAD * scale
        asleep = balanced.surface.at(np.where(self.is_dead, 0.0, self.point))
        self.state = _released(balanced, asleep)
        self.is_straight = False
        """Whether the held kinks were too many to follow. Then all kinks are sharp."""
        try:
            self.along = self._along_held_kinks()
        except TooLarge:
            self.is_straight, self.state = True, _all_sharp(self.state)
            self.along = Subspace(csr_array((0, len(self.point))))
        self.leftover = self.along.project(balanced.gradient)
        """The gradient that the slopes of all the kinks leave, along those that hold."""

    def _along_held_kinks(self) -> Subspace:
        try:
            held = springs(self.state)
        except TooLarge:
            held = springs(self.state, lean=True)
        self._factors, self._selectors = held.unit_factors(), held.selectors
        return Subspace(*held.scaled_rows(self._factors))

    def gradient(self, move: Floats) -> Floats:
        return self.state.surface.at(self.point + move).gradient

    def followed(self, move: Floats) -> Floats:
        """The point after a move along the held kinks, put back on them where they curve."""
        point = self.point + move
        for _ in range(0 if self.along.is_whole else _CORRECTIONS):
            offsets = self._levels(self.state.surface.at(point)) - self._levels(self.state)
            point = point - self.along.shortest(self._factors * offsets)
        return point

    def _levels(self, state: State) -> Floats:
        pairs = self._selectors.items()
        return np.concatenate([own @ np.ravel(state.values[k.arguments[0]]) for k, own in pairs])


def _balanced(terrain: Terrain, slopes: Mapping[int, Floats], scale: float, reach: float) -> State:
    """With every kink within the reach held, by the slopes that leave the least gradient."""
    narrow = terrain.surface(reach).at(terrain.x, terrain.function.values(terrain.x))
    held, guesses, is_complete = {}, {}, True
    for kink, position in terrain.function.kinks.items():
        own = narrow.kinks[kink].slopes
        held[kink] = _slack(kink, own) > 0
        # A witness's slopes for a sort include the concave part, which a surface keeps apart.
        is_given = position in slopes and kink.name != "sort"
        guesses[kink] = np.where(held[kink], slopes[position], own) if is_given else own
        is_complete &= is_given
    surface = _Linearised(terrain, scale, guesses, narrow.surface.weights, np.zeros(0), held)
    best = state = surface.at(terrain.x)
    for _ in range(0 if is_complete else _BALANCINGS):
        holding = springs(state)
        rows = scaled(np.sqrt(holding.stiffness), holding.rows)
        if not rows.nnz:
            break
        forces = Ridge(rows.T.tocsr()).least_squares(-state.gradient)
        changes, _ = slope_changes(state, Ridge(rows).least_squares(forces))
        guesses = {k: own.slopes + held[k] * changes[k] for k, own in state.kinks.items()}
        state = replace(surface, guesses=guesses).at(terrain.x)
        gain = np.linalg.norm(best.gradient) / np.linalg.norm(state.gradient)
        best = state if gain > 1 else best
        if not abs(gain - 1) > _SETTLED:
            break
    return best


def _slack(kink: Node, slopes: Floats) -> Floats:
    """How far the slopes are from those of a single piece, for each entry of the width."""
    if kink.name == "relu":
        return np.asarray(np.minimum(slopes, 1 - slopes))
    if kink.name == "abs":
        return np.asarray(1 - np.abs(slopes))
    if kink.name == "max":
        return np.asarray(1 - slopes.max(axis=-1, keepdims=True))
    if kink.name == "norm":
        return np.asarray(1 - _SLIGHT - np.linalg.norm(slopes, axis=-1, keepdims=True))
    return np.ones((*slopes.shape[:-1], 1))  # a sort's smoothing finds its own ties


def _released(state: State, asleep: State) -> State:
    """Without the kinks that exert next to no force. `asleep` has the dead parameters at zero."""
    surface, forces = state.surface, {}
    assert isinstance(surface, _Linearised)
    for kink, rates in surface.terrain.rates.items():
        if kink.name != "sort":
            size = np.abs(asleep.adjoint(kink)).reshape(rates.shape)
            forces[kink] = surface.held[kink] * size * rates
    largest = max((force.max(initial=0) for force in forces.values()), default=0.0)
    share = _WEAK * float(np.linalg.norm(state.gradient)) / (largest or 1.0)
    held, guesses = dict(surface.held), dict(surface.guesses)
    for kink, force in forces.items():
        slopes = state.kinks[kink].slopes
        held[kink] = force * _slack(kink, slopes) > largest * np.clip(share, _SLIGHT, _FIRM)
        side = ROUNDINGS[kink.name].side(slopes - 0.5 if kink.name == "relu" else slopes)
        if kink.name == "relu":  # the signs within a dead neuron are noise
            side = side * ((asleep.adjoint(kink) != 0) | (asleep.values[kink.arguments[0]] != 0))
        guesses[kink] = np.where(held[kink], slopes, side)
    # At the point itself a released kink keeps its side, whichever way its argument was rounded.
    sharp = replace(surface, guesses=guesses, held=held).at(state.point)
    sided = {kink: sharp.kinks[kink]._replace(slopes=guesses[kink]) for kink in forces}
    return replace(sharp, kinks=sharp.kinks | sided)


def _all_sharp(state: State) -> State:
    """The point keeps its slopes, and everywhere else the surface is the function itself."""
    assert isinstance(state.surface, _Linearised)
    held = {kink: np.zeros_like(own) for kink, own in state.surface.held.items()}
    return replace(state, surface=replace(state.surface, held=held), adjoints={})
