"""What a picture shows: a plane through the point, and the function's values and kinks on it."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from contourpy import contour_generator

from sat2stat.presentation.functions import function_of
from sat2stat.presentation.problems import active_kinks
from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dot, plus, primitive, scaled, sparse
from solvers.kernel.model import CONSTANT, Model, arms
from solvers.kernel.rational import ONE, ZERO, Q, approximate, bit_size, rational
from stationarity.problems import Problem

_BUDGET = 20_000_000  # floats held at once; more arrays mean a coarser grid
_FINEST, _COARSEST = 240, 30  # grid lines: even, so that no kink along an axis lies on one
_MOST_KINKS = 40  # more lines would hide the function
_NOISE = 1e-9  # relative size of what rounding leaves of a zero
_PROBES = (1, 0.02)  # in grid cells: for a kink that is roughly located, and for crowded ones
_LEEWAY = 2  # in grid cells, so that a feasible curve is wide enough to see
_HALVINGS = 60  # of the window, in search of the descent of a curved function
_MOST_TERMS = 3_000_000  # of a network, whose graph holds each sample once for each neuron
_EXACT_BITS = 10_000  # of a product's factors, since repeated squaring doubles them
_CANDIDATES = 200  # directions tried; among more, a better one is rare
_SMOOTH: dict[str, Callable[..., Any]] = {  # the other operations have NumPy's names
    "product": np.multiply,
    "quotient": np.divide,
    "abs_power": lambda base, exponent: abs(base) ** exponent,
    "norm": lambda *entries: np.sqrt(sum(entry**2 for entry in entries)),
    "where": lambda test, above, other: np.where(test > 0, above, other),
}


class Plane(NamedTuple):
    """Orthogonal exact directions, and the same as rows of length 1."""

    directions: tuple[Form, ...]
    units: Floats


def plane_for(local: Model, descent: Sequence[Fraction] | None) -> Plane:
    """All of a small space; else a plane along the descent, if any, and across kinks."""
    if local.dimension <= 2:
        directions = [{index: ONE} for index in range(local.dimension)]
    else:
        directions = [sparse(map(rational, descent))] if descent else []
        for wanted in _across_kinks(local):
            rest = wanted
            for taken in directions:
                rest = plus(rest, -dot(rest, taken) / dot(taken, taken), taken)
            if rest:
                directions.append(primitive(rest))
            if len(directions) == 2:
                break
    return Plane(tuple(directions), np.array([unit(d, local.dimension) for d in directions]))


def unit(direction: Form, dimension: int) -> Floats:
    vector = np.zeros(dimension)
    for index, value in scaled(1 / max(map(abs, direction.values())), direction).items():
        vector[index] = approximate(value)
    return vector / np.linalg.norm(vector)


def _across_kinks(local: Model) -> Iterator[Form]:
    for symbol in active_kinks(local)[:_CANDIDATES]:
        node = local.nodes[symbol]
        yield local.linear_part(node[0] if len(node) == 1 else plus(node[0], -ONE, node[1]))
    for index in (*local.variables()[:2], 0, 1):
        yield {index: ONE}


Observer: TypeAlias = Callable[[Floats, Floats], None]
"""Is told of each maximum: how far each arm is below the top at the point, and at each place."""


class Quantity(NamedTuple):
    """The exact value at the point, and the change from it: large constants cost no accuracy."""

    level: Q
    change: Floats


def _applied(operation: str, parts: list[Quantity], observe: Observer | None) -> Quantity:
    first, last = parts[0], parts[-1]
    if operation == "linear":
        return first
    if operation in ("abs", "max", "relu"):
        parts = (
            [first, Quantity(ZERO, np.zeros_like(first.change))] if operation == "relu" else parts
        )
        top = max(part.level for part in parts)
        gaps = np.array([approximate(top - part.level) for part in parts])
        heights = np.array([part.change for part in parts]) - gaps[:, None]
        if observe:
            observe(gaps, heights)
        return Quantity(top, heights.max(axis=0))
    levels = [np.float64(approximate(part.level)) for part in parts]
    if operation in ("product", "square") and sum(bit_size(p.level) for p in parts) < _EXACT_BITS:
        change = levels[0] * last.change + first.change * (levels[-1] + last.change)
        return Quantity(first.level * last.level, change)
    function = _SMOOTH.get(operation) or getattr(np, operation)
    level = float(function(*levels))  # only as exact as a double
    moved = function(*(at + part.change for at, part in zip(levels, parts, strict=True)))
    return Quantity(rational(level) if np.isfinite(level) else ZERO, moved - level)


class GridValues(NamedTuple):
    """Places are in the plane's coordinates, with the point at 0."""

    ticks: Floats
    changes: Floats
    kinks: Floats
    """Segments on a plane; places on a line."""
    has_all_kinks: bool
    infeasible: Mask
    """Where a constraint fails by more than it changes within a cell of the grid."""


class Sampler:
    """Evaluates a problem's function at many places at once, which are the columns of an array."""

    def __init__(self, problem: Problem) -> None:
        if (function := function_of(problem, _MOST_TERMS)) is None:
            raise InputError(
                f"the function is too large to draw: it has over {_MOST_TERMS:,} terms"
            )
        self._function, self._used, self._point = function, function.used(), sparse(problem.point)
        kinks = [s for s in self._used if function.operation(s) in ("abs", "max", "relu")]
        arrays = max(len(self._used), sum(1 + len(function.graph.nodes[s]) for s in kinks))
        arrays += len(function.constraints)
        self._side = min(_FINEST, math.isqrt(_BUDGET // max(arrays, 1)) // 2 * 2)
        if self._side < _COARSEST:
            raise InputError(
                f"the function is too large to draw: it has {arrays:,} kinks and arguments of "
                f"kinks, and the limit is {_BUDGET // _COARSEST**2:,}"
            )

    def at(self, plane: Plane, places: Floats, observe: Observer | None = None) -> list[Floats]:
        """The function's change, and then for each constraint what must be at most 0."""
        function, graph = self._function, self._function.graph
        levels, changes = {**self._point, CONSTANT: ONE}, dict[int, Floats]()

        def quantity(form: Form) -> Quantity:
            if len(form) == 1 and (only := min(form)) in changes and form[only] == 1:
                return Quantity(levels[only], changes[only])
            linear = graph.linear_part(form)
            total = plane.units[:, list(linear)] @ [*map(approximate, linear.values())] @ places
            for symbol in form.keys() & changes.keys():
                total += approximate(form[symbol]) * changes[symbol]
            return Quantity(dot(form, levels), total)

        for symbol in self._used:
            node = graph.nodes[symbol]
            parts = [*map(quantity, node if symbol in function.operations else arms(node))]
            levels[symbol], changes[symbol] = _applied(function.operation(symbol), parts, observe)
        found = [quantity(graph.output).change]
        for constraint in function.constraints:
            level, change = quantity(constraint.form)
            values = approximate(level) + change
            found.append(abs(values) if constraint.relation == "eq" else values)
        return found

    @np.errstate(all="ignore")
    def sample(self, plane: Plane, descent: Floats | None) -> GridValues:
        rank, radius = len(plane.units), self._radius(plane, descent)
        side = self._side if rank == 2 else min(self._side**2, 10 * _FINEST)
        ticks, shape = np.linspace(-radius, radius, side), (side,) * rank
        # The last kinks are the outermost, which shape the function most.
        margins: deque[Floats] = deque(maxlen=_MOST_KINKS + 1)
        found = self.at(
            plane, _grid(ticks, rank), lambda _, heights: margins.extend(_margins(heights))
        )
        changes, *constraints = (each.reshape(shape) for each in found)
        if not np.isfinite(changes).all():
            raise InputError("the function cannot be drawn: its numbers overflow floating point")
        infeasible = np.zeros(shape, bool)
        for values in constraints:
            slopes = abs(np.reshape(np.gradient(values), (rank, *shape))).max(axis=0)
            infeasible |= ~(values <= _LEEWAY * slopes + _NOISE * abs(values).max())
        segments = _zeros(ticks, [margin.reshape(shape) for margin in margins][-_MOST_KINKS:])
        along = (segments[:, 1] - segments[:, 0]).T
        across = np.array([-along[1], along[0]]) / np.hypot(*along) * (ticks[1] - ticks[0])
        middles = segments.mean(axis=1).T
        kinks = segments[self._bends(plane, middles[:rank], across[:rank], abs(changes).max())]
        kinks = kinks if rank == 2 else kinks[:, 0, 0]
        return GridValues(ticks, changes, kinks, len(margins) <= _MOST_KINKS, infeasible)

    def _radius(self, plane: Plane, descent: Floats | None) -> float:
        """Wide enough for the nearest other kink, and narrow enough for the descent."""
        rank, distances = len(plane.units), list[float]()

        def observe(gaps: Floats, heights: Floats) -> None:
            gains = (heights + gaps[:, None] - heights[gaps.argmin()]).max(axis=1)
            distances.extend((gaps / gains)[(gaps > 0) & (gains > 0)])

        angles = np.linspace(0, 2 * math.pi, 16, endpoint=False)
        self.at(plane, np.array([np.cos(angles), np.sin(angles)])[:rank], observe)
        radius = 2.5 * min(filter(math.isfinite, distances), default=0.4)
        square = _grid(np.linspace(-1, 1, 9), rank)
        for _ in range(_HALVINGS):  # a logarithm or a root is not defined everywhere
            if not np.isnan(self.at(plane, 2 * radius * square)[0]).any():
                break
            radius /= 2
        if descent is not None:
            radii = radius / 2.0 ** np.arange(_HALVINGS)
            radius = radii[np.argmax(self.at(plane, np.outer(descent, radii / 3))[0] < 0)]
        return float(radius)

    def _bends(self, plane: Plane, places: Floats, steps: Floats, height: float) -> Mask:
        """Whether the function itself bends there: a tie below the top of a maximum does not."""
        middle, bends = self.at(plane, places)[0], np.zeros(places.shape[1], bool)

        def second_difference(step: Floats) -> Floats:
            ahead, behind = self.at(plane, places + step)[0], self.at(plane, places - step)[0]
            return np.asarray(abs(ahead + behind - 2 * middle))

        for share in _PROBES:
            near, far = (second_difference(factor * share * steps) for factor in (1, 2))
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


def _grid(ticks: Floats, rank: int) -> Floats:
    return np.reshape(np.meshgrid(*[ticks] * rank), (rank, -1))


def _zeros(ticks: Floats, margins: list[Floats]) -> Floats:
    """Segments along which some margin is 0. A line is widened to a strip, which they cross."""
    segments = [np.empty((0, 2, 2))]
    for margin in margins:
        rows, values = (ticks, margin) if margin.ndim == 2 else ([0, 1], [margin, margin])
        for line in map(np.asarray, contour_generator(ticks, rows, values).lines(0)):
            segments.append(np.stack([line[:-1], line[1:]], axis=1))
    return np.concatenate(segments)
