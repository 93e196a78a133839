"""What a picture shows of a function: a window around the point, values, and kinks."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from contourpy import contour_generator

from sat2stat.presentation.pictures.section import Change, Observer, Plane, Section
from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.errors import InputError

_BUDGET = 20_000_000  # floats held at once; more arrays mean a coarser grid
_FINEST, _COARSEST = 240, 30  # grid lines: even, so that no kink along an axis lies on one
_MOST_KINKS = 40  # more lines would hide the function
_NOISE = 1e-9  # relative size of what rounding leaves of a zero
_PROBES = (1, 0.02)  # in grid cells: for a kink that is roughly located, and for crowded ones
_LEEWAY = 2  # in grid cells, so that a feasible curve is wide enough to see
_HALVINGS = 60  # of the window, in search of the descent of a curved function


class GridValues(NamedTuple):
    """Places are in the plane's coordinates, with the point at 0."""

    ticks: Floats
    changes: Floats
    kinks: Floats
    """Segments on a plane; places on a line."""
    has_all_kinks: bool
    infeasible: Mask
    """Where a constraint fails by more than it changes within a cell of the grid."""


def grid_side(arrays: int) -> int:
    """The number of grid lines that a function of so many arrays can afford."""
    side = min(_FINEST, math.isqrt(_BUDGET // max(arrays, 1)) // 2 * 2)
    if side < _COARSEST:
        raise InputError(
            f"the function is too large to draw: it has {arrays:,} kinks and arguments of kinks, "
            f"and the limit is {_BUDGET // _COARSEST**2:,}"
        )
    return side


class Sampler:
    def __init__(self, change: Change, side: int, plane: Plane) -> None:
        self._change, self._plane, self._rank = change, plane, len(plane.units)
        self._side = side if self._rank == 2 else min(side**2, 10 * _FINEST)

    @np.errstate(all="ignore")
    def sample(self, descent: Floats | None) -> GridValues:
        radius = self._radius(descent)
        ticks = np.linspace(-radius, radius, self._side)
        grid = np.meshgrid(*[ticks] * self._rank)
        # The last kinks are the outermost, which shape the function most.
        margins: deque[Floats] = deque(maxlen=_MOST_KINKS + 1)

        def observe(_gaps: Floats, heights: Floats) -> None:
            margins.extend(_margins(heights))

        section = Section(self._plane, np.reshape(grid, (self._rank, -1)), observe)
        changes = self._change(section).reshape(grid[0].shape)
        infeasible = np.zeros(changes.shape, bool)
        for values in (each.reshape(changes.shape) for each in section.constraints):
            slopes = np.reshape(np.gradient(values), (self._rank, *changes.shape))
            infeasible |= ~(
                values <= _LEEWAY * abs(slopes).max(axis=0) + _NOISE * abs(values).max()
            )
        if not np.isfinite(changes).all():
            raise InputError("the function cannot be drawn: its numbers overflow floating point")
        shown = [margin.reshape(changes.shape) for margin in margins][-_MOST_KINKS:]
        locate = self._crossings if self._rank == 1 else self._lines
        kinks = locate(ticks, shown, abs(changes).max())
        return GridValues(ticks, changes, kinks, len(margins) <= _MOST_KINKS, infeasible)

    def _at(self, places: Floats, observe: Observer | None = None) -> Floats:
        return self._change(Section(self._plane, places, observe))

    def _radius(self, descent: Floats | None) -> float:
        """Wide enough for the nearest other kink, and narrow enough for the descent."""
        distances: list[float] = []

        def observe(gaps: Floats, heights: Floats) -> None:
            gains = (heights + gaps[:, None] - heights[gaps.argmin()]).max(axis=1)
            distances.extend((gaps / gains)[(gaps > 0) & (gains > 0)])

        angles = np.linspace(0, 2 * math.pi, 16, endpoint=False)
        self._at(np.array([np.cos(angles), np.sin(angles)])[: self._rank], observe)
        radius = 2.5 * min(filter(math.isfinite, distances), default=0.4)
        square = np.reshape(np.meshgrid(*[np.linspace(-1, 1, 9)] * self._rank), (self._rank, -1))
        for _ in range(_HALVINGS):  # a logarithm or a root is not defined everywhere
            if not np.isnan(self._at(2 * radius * square)).any():
                break
            radius /= 2
        if descent is not None:
            radii = radius / 2.0 ** np.arange(_HALVINGS)
            radius = radii[np.argmax(self._at(np.outer(descent, radii / 3)) < 0)]
        return float(radius)

    def _crossings(self, ticks: Floats, margins: list[Floats], height: float) -> Floats:
        places: list[float] = []
        for margin in margins:
            (left,) = np.nonzero(np.diff(margin > 0))
            share = margin[left] / (margin[left] - margin[left + 1])
            places.extend(ticks[left] + share * (ticks[1] - ticks[0]))
        found = np.array(places)
        steps = np.full((1, len(found)), ticks[1] - ticks[0])
        return np.asarray(found[self._bends(found[None], steps, height)])

    def _lines(self, ticks: Floats, margins: list[Floats], height: float) -> Floats:
        segments = [np.empty((0, 2, 2))]
        for margin in margins:
            for line in map(np.asarray, contour_generator(ticks, ticks, margin).lines(0)):
                segments.append(np.stack([line[:-1], line[1:]], axis=1))
        found = np.concatenate(segments)
        along = (found[:, 1] - found[:, 0]).T
        across = np.array([-along[1], along[0]]) / np.hypot(*along) * (ticks[1] - ticks[0])
        return np.asarray(found[self._bends(found.mean(axis=1).T, across, height)])

    def _bends(self, places: Floats, steps: Floats, height: float) -> Mask:
        """Whether the function itself bends there: a tie below the top of a maximum does not."""
        middle, bends = self._at(places), np.zeros(places.shape[1], bool)
        for share in _PROBES:
            near, far = (
                abs(self._at(places - step) + self._at(places + step) - 2 * middle)
                for step in (share * steps, 2 * share * steps)
            )
            # Twice the step doubles the second difference at a kink, and quadruples a smooth one.
            bends |= (far < 3.9 * near) & (near > _NOISE * height)
        return bends


def _margins(heights: Floats) -> list[Floats]:
    """For all but one of the arms that lead somewhere, the lead over the others."""
    noise = _NOISE * abs(heights).max()
    leaders = np.flatnonzero(np.bincount((heights >= heights.max(axis=0) - noise).argmax(axis=0)))
    rivals = heights[leaders]
    return [
        rivals[arm] - np.delete(rivals, arm, axis=0).max(axis=0) - noise
        for arm in range(min(len(leaders) - 1, _MOST_KINKS + 1))
    ]
