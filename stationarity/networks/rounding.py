"""Active-set rounding: find the kinks that each neuron is pressed against, and project.

A kink matters if it stops a neuron's descent, which its distance alone does not tell. So each
neuron takes proximal steps of several sizes, and the kinks that stop a step form one option. Each
option has a move and an estimated residual, and one option for each neuron is chosen so that the
moves fit in the radius. The estimates freeze the other neurons, so every projection is measured
afresh; none is believed until it is proved.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from solvers.backends.box_qp import box_qp
from solvers.kernel.array_types import TINY, Floats, Indices
from solvers.kernel.deadline import Deadline
from stationarity.networks.landscape import Landscape, MeasuredPoint, Pass, measure

FRACTIONAL = 1e-7  # a kink stops a step if its slope lies this far inside (0, 1); less is noise
_STEP_SIZES = 10.0 ** np.arange(-5, 2)  # the right one depends on the data's scale, so try each
_LONGEST_STEP = 10  # in radii; the kinks that stop a longer step are out of reach
_SPARE_KINKS = 100  # a neuron looks at this many more kinks than it has weights, to keep QPs small
_GROWTH_ROUNDS = 12  # the working set can double in each, so these cover the pool
_LEAST_GROWTH = 16  # crossed kinks that join it at once, to save QP solves
_GAPS_TRIED, _WIDE_GAP = 2, 3  # the widest gaps in the distances, if their ratio exceeds this
_ROUNDOFF = 1e-16  # relative to the weights, so that gaps among rounding errors do not count
_RIDGE = 1e-13  # keeps the projection solvable on dependent kinks
_PRICES = 10.0 ** np.arange(-4, 24, 0.25)  # of a squared move: from nearly free to prohibitive
_NEARER = 5  # each candidate moves this many times less than the last, so that they differ
_UNAFFORDABLE = 1e200  # pads short menus; finite even at the highest price


@dataclass(frozen=True)
class _Option:
    kinks: Indices
    move_sq: float
    residual_sq: float


class Neighbourhood:
    """One neuron's nearest kinks, with everything else about the objective frozen."""

    def __init__(self, landscape: Landscape, state: Pass, neuron: int, nearest: Indices) -> None:
        self._pool = nearest
        lengths = landscape.lengths[nearest]
        self._normals = landscape.rows[nearest] / lengths[:, None]
        self._gaps = state.levels[nearest, neuron] / lengths
        self._jumps = landscape.bend * state.pulls[nearest, neuron] * lengths
        self._weights = landscape.split(state.point)[0][neuron]
        self._gradient = landscape.split(state.gradient)[0][neuron]
        self._working = np.flatnonzero((self._gaps == 0) & (self._jumps > 0))

    def proximal_step(self, size: float) -> tuple[Floats, Indices]:
        """Minimise g.step + |step|^2 / (2 size) with relu kept exact at convex kinks.

        Returns the step and the kinks that stop it. The dual is a box QP over a working set,
        which grows from the sign changes, nearest first.
        """
        above = self._gaps > 0
        for _ in range(_GROWTH_ROUNDS):
            working = self._working
            normals, jumps = self._normals[working], self._jumps[working]
            smooth = self._gradient - (jumps * above[working]) @ normals
            forces = jumps
            if len(working):
                forces = box_qp(
                    normals @ normals.T, normals @ smooth - self._gaps[working] / size, jumps
                )
            step = -size * (smooth + forces @ normals)
            crossed = ((self._gaps + self._normals @ step > 0) != above) & (self._jumps > 0)
            crossed[working] = False
            if not crossed.any():
                break
            self._working = np.append(
                working, np.flatnonzero(crossed)[: _LEAST_GROWTH + len(working)]
            )
        stopping = (forces > FRACTIONAL * jumps) & (forces < (1 - FRACTIONAL) * jumps)
        return step, np.sort(working[stopping])

    def rows(self, positions: Indices) -> Indices:
        return np.sort(self._pool[positions])

    def options(self, radius: float) -> list[_Option]:
        """Sets of kinks within the radius, with estimated residuals. The empty set is first."""
        found = {(): self._option(np.zeros(0, np.intp))}
        for positions in self._kink_sets(radius):
            if (key := tuple(positions.tolist())) not in found:
                found[key] = self._option(positions)
        return [option for option in found.values() if option.move_sq <= radius**2]

    def _kink_sets(self, radius: float) -> Iterator[Indices]:
        # A wide gap in the distances marks kinks of either sign; the proximal steps find only
        # convex ones.
        distances = (
            np.abs(self._gaps[: len(self._weights)]) + _ROUNDOFF * np.abs(self._weights).max()
        )
        jumps = distances[1:] / np.maximum(distances[:-1], TINY)
        for last in np.argsort(-jumps)[:_GAPS_TRIED]:
            if jumps[last] > _WIDE_GAP and distances[last] <= radius:
                yield np.arange(last + 1)
        for size in _STEP_SIZES:
            step, positions = self.proximal_step(size)
            yield positions
            if (
                np.abs(self._gaps[positions]).max(initial=0) > radius
                or step @ step > _LONGEST_STEP**2 * radius**2
            ):
                return

    def _option(self, positions: Indices) -> _Option:
        if not len(positions):
            return _Option(positions, 0.0, float(self._gradient @ self._gradient))
        normals, jumps = self._normals[positions], self._jumps[positions]
        gram = normals @ normals.T
        move = -np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), self._gaps[positions]) @ normals
        above = self._gaps + self._normals @ move > 0
        above[positions] = False
        smooth = (
            self._gradient
            + (self._jumps * (above.astype(float) - (self._gaps > 0))) @ self._normals
        )
        signs = np.sign(jumps)
        forces = box_qp(gram * np.outer(signs, signs), signs * (normals @ smooth), np.abs(jumps))
        residual = smooth + (signs * forces) @ normals
        return _Option(self.rows(positions), float(move @ move), float(residual @ residual))


def neighbourhoods(landscape: Landscape, state: Pass) -> Iterator[Neighbourhood]:
    distances = np.ascontiguousarray(np.abs(state.levels.T) / landscape.lengths)
    count = min(len(landscape.rows), _SPARE_KINKS + landscape.width)
    for neuron, own in enumerate(distances):
        nearest = np.argpartition(own, count - 1)[:count]
        yield Neighbourhood(landscape, state, neuron, nearest[np.argsort(own[nearest])])


def roundings(
    landscape: Landscape, state: Pass, radius: float, deadline: Deadline, count: int = 3
) -> Iterator[MeasuredPoint]:
    """The most promising projections within the radius, from far to near.

    Missing one kink can cost two orders of magnitude, so each neuron gets its own radius: a
    common price on the squared move shares the budget out.
    """
    menus = []
    for neighbourhood in neighbourhoods(landscape, state):
        deadline.check()
        menus.append(neighbourhood.options(radius))
    costs = np.full((2, len(menus), max(map(len, menus))), _UNAFFORDABLE)
    for neuron, menu in enumerate(menus):
        costs[:, neuron, : len(menu)] = np.array([(o.move_sq, o.residual_sq) for o in menu]).T
    budget = radius**2
    for price in _PRICES:
        choices = (price * costs[0] + costs[1]).argmin(axis=1)
        chosen = [menu[choice] for menu, choice in zip(menus, choices, strict=True)]
        if (spent := sum(option.move_sq for option in chosen)) > budget:
            continue
        if not count or not any(len(option.kinks) for option in chosen):
            return
        deadline.check()
        kinks = [option.kinks for option in chosen]
        point = landscape.projected(state.point, kinks)
        yield measure(landscape, landscape.evaluate(point, kinks), "rounding")
        budget, count = spent / _NEARER**2 - TINY, count - 1
