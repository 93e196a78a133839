"""Round the weights of two layers onto nearby kinks: by active sets, or as Tian and So do.

A kink matters if it stops a neuron's descent, which its distance alone does not tell. So each
neuron takes proximal steps of several sizes, and the kinks that stop a step form one option. Each
option has a move and an estimated residual, and one option for each neuron is chosen so that the
moves fit in the radius. The estimates freeze the other neurons, so every projection is measured.

The paper goes by distance. A move of at most delta changes a level w.x by at most R delta, where R
is the largest norm of a sample. So levels within that width of zero may be kinks of a nearby
stationary point. Its rounding sets them to zero and keeps the others twice as far away, by the
shortest move. Once delta is below the separation constant, these are exactly that point's kinks
(Theorems 28 and 32). The constant is unknown, so the line search halves delta.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from scipy.optimize import nnls

from solvers.backends.box_qp import box_qp
from solvers.kernel.array_types import TINY, Floats, Indices
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from stationarity.networks.landscape import RANK_CUTOFF, Kinks, Landscape, MeasuredPoint, Pass
from stationarity.networks.models.losses import loss_slopes
from stationarity.problems.notions import Notion

_FRACTIONAL = 1e-7  # a kink stops a step if its slope lies this far inside (0, 1); less is noise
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
_PROJECTIONS = 3
_DEAD = 1e-3  # neurons below this norm are also tried at zero

_CURVATURE_BOUNDS = {"squared": 1.0, "mse": 2.0, "logistic": 0.25, "softmax": 0.5}
_ROWS_PER_WEIGHT = 4  # so many kinks nearly always show full rank, which saves an SVD of all
_MARGIN_TOLERANCE = 1e-9  # relative; the QP meets its margins only up to rounding
_NNLS_STEPS = 50  # for each wall; SciPy's default can run out on degenerate walls
_INFEASIBLE = 1e-12  # a least-distance program whose residual vanishes has no solution
_BELOW_ROUNDOFF = 1e-17  # relative to the weights; a smaller move leaves them as they are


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
        return step, np.sort(working[is_fractional(forces / jumps)])

    def options(self, radius: float) -> list[_Option]:
        """Sets of kinks within the radius, with estimated residuals. The empty set is first."""
        found = {(): self._option(np.zeros(0, np.intp))}
        with suppress(np.linalg.LinAlgError):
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
        kinks = np.sort(self._pool[positions])
        return _Option(kinks, float(move @ move), float(residual @ residual))


def _neighbourhoods(landscape: Landscape, point: Floats) -> Iterator[Neighbourhood]:
    state = landscape.evaluate(point)
    distances = np.ascontiguousarray(np.abs(state.levels.T) / landscape.lengths)
    count = min(len(landscape.rows), _SPARE_KINKS + landscape.width)
    for neuron, own in enumerate(distances):
        nearest = np.argpartition(own, count - 1)[:count]
        yield Neighbourhood(landscape, state, neuron, nearest[np.argsort(own[nearest])])


def roundings(
    landscape: Landscape, radius: float, deadline: Deadline
) -> Iterator[tuple[MeasuredPoint, str]]:
    """Those of the weights, and then of the weights with the nearly dead neurons set to zero."""
    yield from _projections(landscape, landscape.start, radius, deadline)
    point = landscape.start.copy()
    inner, outer, _ = landscape.split(point)
    squares = (inner**2).sum(axis=1) + (outer**2).sum(axis=0)
    order = np.argsort(squares)
    is_dead = (squares[order] < _DEAD**2) | ~inner[order].any(axis=1)
    dead = order[is_dead][np.cumsum(squares[order][is_dead]) <= radius**2]
    if spent := squares[dead].sum():
        inner[dead] = outer[:, dead] = 0
        yield landscape.measure(point), "snapping"
        yield from _projections(landscape, point, math.sqrt(max(0, radius**2 - spent)), deadline)


def _projections(
    landscape: Landscape, point: Floats, radius: float, deadline: Deadline
) -> Iterator[tuple[MeasuredPoint, str]]:
    """The most promising ones within the radius, from far to near.

    Missing one kink can cost two orders of magnitude, so each neuron gets its own radius: a
    common price on the squared move shares the budget out.
    """
    menus = []
    for neighbourhood in _neighbourhoods(landscape, point):
        deadline.check()
        menus.append(neighbourhood.options(radius))
    budget, count = radius**2, 0
    for price in _PRICES:
        chosen = [min(menu, key=lambda o: price * o.move_sq + o.residual_sq) for menu in menus]
        if (spent := sum(option.move_sq for option in chosen)) > budget:
            continue
        kinks = [option.kinks for option in chosen]
        if count == _PROJECTIONS or not any(map(len, kinks)):
            return
        deadline.check()
        yield landscape.measure(landscape.projected(point, kinks), kinks), "rounding"
        budget, count = spent / _NEARER**2 - TINY, count + 1


def is_fractional(slopes: Floats) -> Any:
    """Whether each kink holds the point."""
    return (slopes > _FRACTIONAL) & (slopes < 1 - _FRACTIONAL)


# The paper's roundings (Algorithms 3 and 5), its line search, and its constants


@dataclass(frozen=True)
class Curvature:
    """How fast things can change within delta of a tested point."""

    data_radius: float
    """R, the largest norm of a sample."""
    coefficient_rate: float
    """C_u: each kink coefficient changes by at most this much times delta."""
    distance_rate: float
    """C_mu: the distance after rounding exceeds the true one by at most this much times delta."""


def curvature(landscape: Landscape, delta: float) -> Curvature:
    """B = |point| + delta, L = max |rho| + L'RB delta, C_u = L'RB^2 + L, and C_mu = N R C_u."""
    if (name := landscape.objective.loss.name) not in _CURVATURE_BOUNDS:
        raise InputError(f"the paper's Fréchet rounding has no curvature bound for the loss {name}")
    radius = data_radius(landscape)
    bound = float(np.linalg.norm(landscape.start)) + delta
    objective, weights = landscape.objective, landscape.weights
    errors = loss_slopes(landscape.loss, landscape.network(objective.X)) * weights[:, None]
    through_bias = 0 if landscape.network.c is None else 1
    drift = _CURVATURE_BOUNDS[name] * weights.max() * (radius * bound + through_bias)
    rate = float(drift * bound + np.linalg.norm(errors, axis=1).max() + drift * delta)
    return Curvature(radius, rate, len(weights) * radius * rate)


def data_radius(landscape: Landscape) -> float:
    return float(np.linalg.norm(landscape.rows, axis=1).max())


def neural_rounding(
    landscape: Landscape, delta: float, notion: Notion, reach: float = math.inf
) -> Iterator[tuple[Floats, Kinks]]:
    """Algorithm 3, or for Fréchet Algorithm 5; nothing if the QP has no solution within reach.

    Algorithm 5 would reject an exact minimiser with zero residuals, so the point with its outer
    weights unrounded follows as a second candidate.
    """
    point, kinks = landscape.start.copy(), []
    inner = landscape.split(point)[0]
    width = data_radius(landscape) * delta
    for neuron, levels in enumerate(inner @ landscape.rows.T):
        rounded = _nearest_with_margins(landscape.rows, inner[neuron], levels, width, reach)
        if rounded is None:
            return
        inner[neuron] = rounded
        kinks.append(np.flatnonzero(np.abs(levels) <= width))
    if notion == Notion.FRECHET:
        pulls = landscape.evaluate(landscape.start).pulls
        threshold = 2 * curvature(landscape, delta).coefficient_rate * delta
        is_weak = (pulls <= threshold) & landscape.rows.any(axis=1, keepdims=True)
        if weak := [neuron for neuron, own in enumerate(kinks) if is_weak[own, neuron].any()]:
            silenced = point.copy()
            landscape.split(silenced)[1][:, weak] = 0
            yield silenced, kinks
    yield point, kinks


def _nearest_with_margins(
    rows: Floats, weights: Floats, levels: Floats, width: float, reach: float
) -> Floats | None:
    """Project so that levels within `width` of zero are zero, and others at least twice it."""
    is_kink = np.abs(levels) <= width
    _, triangle = scipy.linalg.qr(rows[is_kink][: _ROWS_PER_WEIGHT * len(weights)], mode="economic")
    is_full = len(triangle) == len(weights) and np.linalg.matrix_rank(triangle) == len(weights)
    basis = np.eye(len(weights)) if is_full else scipy.linalg.orth(rows[is_kink].T, RANK_CUTOFF)
    base = rounded = weights - basis @ (weights @ basis)
    signs = np.where(is_kink, 0, np.sign(levels))
    working = np.zeros(len(rows), bool)
    while np.linalg.norm(rounded - weights) <= reach:
        short = ~is_kink & (signs * (rows @ rounded) < 2 * width * (1 - _MARGIN_TOLERANCE))
        if not (short & ~working).any():
            return None if short.any() else rounded
        working |= short
        # Lawson and Hanson's least-distance program, in units of the width.
        walls = rows[working] * signs[working, None]
        lacking = 2 - walls @ base / width
        system = np.vstack([(walls - walls @ basis @ basis.T).T, lacking])
        target = np.eye(len(system))[-1]
        residual = system @ nnls(system, target, maxiter=_NNLS_STEPS * (len(walls) + 1))[0] - target
        if residual[-1] > -_INFEASIBLE:
            break
        rounded = base - width * residual[:-1] / residual[-1]
    return None


def radii(landscape: Landscape, largest: float) -> Iterator[float]:
    """Remark 29: halve delta until rounding would change nothing."""
    levels = np.abs(landscape.evaluate(landscape.start).levels)
    smallest = levels[levels > 0].min(initial=math.inf) / (2 * data_radius(landscape) or 1)
    while largest > 0:
        yield largest
        if largest <= max(smallest, _BELOW_ROUNDOFF * np.abs(landscape.start).max()):
            return
        largest /= 2


def paper_candidates(
    landscape: Landscape, radius: float, notion: Notion, deadline: Deadline
) -> Iterator[tuple[MeasuredPoint, str]]:
    """Algorithm 4 at each radius of the line search."""
    for delta in radii(landscape, radius):
        deadline.check()
        for point, kinks in neural_rounding(landscape, delta, notion, delta):
            if np.linalg.norm(point - landscape.start) <= delta:
                yield landscape.measure(point, kinks), "paper"
