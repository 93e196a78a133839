"""Round the weights of two layers onto nearby kinks: by active sets, or as Tian and So do.

A kink matters if it stops a neuron's descent, which its distance alone does not tell. So each
neuron takes proximal steps of several sizes, and is projected onto the kinks that stop them. Those
are convex ones; a wide gap in the distances shows kinks of either sign.

The paper goes by distance. A move of at most delta changes a level w.x by at most R delta, where R
is the largest norm of a sample. So levels within that width of zero may be kinks of a nearby
stationary point. Its rounding sets them to zero and keeps the others twice as far away, by the
shortest move. Once delta is below the separation constant, these are exactly that point's kinks
(Theorems 28 and 32). The constant is unknown, so the line search halves delta.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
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
_SPARE_KINKS = 100  # a neuron looks at this many more kinks than it has weights, to keep QPs small
_GROWTH_ROUNDS = 12  # the working set can double in each, so these cover the pool
_LEAST_GROWTH = 16  # crossed kinks that join it at once, to save QP solves
_GAPS_TRIED, _WIDE_GAP = 2, 3  # the widest gaps in the distances, if their ratio exceeds this
_ROUNDOFF = 1e-16  # relative to the weights, so that gaps among rounding errors do not count

_CURVATURE_BOUNDS = {"squared": 1.0, "mse": 2.0, "logistic": 0.25, "softmax": 0.5}
_ROWS_PER_WEIGHT = 4  # so many kinks nearly always show full rank, which saves an SVD of all
_MARGIN_TOLERANCE = 1e-9  # relative; the QP meets its margins only up to rounding
_NNLS_STEPS = 50  # for each wall; SciPy's default can run out on degenerate walls
_INFEASIBLE = 1e-12  # a least-distance program whose residual vanishes has no solution
_BELOW_ROUNDOFF = 1e-17  # relative to the weights; a smaller move leaves them as they are


class _Neuron:
    """One neuron's nearest kinks, with everything else about the objective frozen."""

    def __init__(self, landscape: Landscape, state: Pass, neuron: int) -> None:
        gaps = state.levels[:, neuron] / landscape.lengths
        count = min(len(gaps), _SPARE_KINKS + landscape.width)
        nearest = np.argpartition(np.abs(gaps), count - 1)[:count]
        self._pool = nearest = nearest[np.argsort(np.abs(gaps[nearest]))]
        self._gaps, lengths = gaps[nearest], landscape.lengths[nearest]
        self._normals = landscape.rows[nearest] / lengths[:, None]
        self._jumps = landscape.bend * state.pulls[nearest, neuron] * lengths
        self._weights = landscape.split(state.point)[0][neuron]
        self._gradient = landscape.split(state.gradient)[0][neuron]
        self._working = np.flatnonzero((self._gaps == 0) & (self._jumps > 0))
        self._stopping = np.zeros(0, np.intp)

    def before_gap(self, rank: int, radius: float) -> Indices:
        """The kinks before the widest gap in their distances, or before the next widest."""
        floor = _ROUNDOFF * np.abs(self._weights).max() + TINY
        distances = np.abs(self._gaps[: len(self._weights)]) + floor
        ratios = np.where(distances[:-1] <= radius, distances[1:] / distances[:-1], 0)
        wide = [last for last in np.argsort(-ratios)[: rank + 1] if ratios[last] > _WIDE_GAP]
        return np.sort(self._pool[: wide[-1] + 1 if wide else 0])

    def stopping(self, size: float, radius: float) -> Indices:
        """The convex kinks that stop a proximal step; if out of reach, those of the last step.

        It minimises g.step + |step|^2 / (2 size) with relu kept exact at convex kinks. The dual is
        a box QP over a working set, which grows from the sign changes, nearest first.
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
        stopping = working[is_fractional(forces / jumps)]
        if np.abs(self._gaps[stopping]).max(initial=0) <= radius:
            self._stopping = stopping
        return np.sort(self._pool[self._stopping])


def roundings(landscape: Landscape, radius: float, deadline: Deadline) -> Iterator[MeasuredPoint]:
    """The projections onto each new choice of kinks, as far as they lie within the radius."""
    state = landscape.evaluate(landscape.start)
    neurons = [_Neuron(landscape, state, neuron) for neuron in range(landscape.neurons)]
    rules = [partial(_Neuron.before_gap, rank=rank) for rank in range(_GAPS_TRIED)]
    rules += [partial(_Neuron.stopping, size=size) for size in _STEP_SIZES]
    seen = {(b"",) * len(neurons)}
    for rule in rules:
        deadline.check()
        kinks = [rule(neuron, radius=radius) for neuron in neurons]
        if (key := tuple(own.tobytes() for own in kinks)) not in seen:
            seen.add(key)
            point = landscape.projected(landscape.start, kinks)
            if np.linalg.norm(point - landscape.start) <= radius:
                yield landscape.measure(point, kinks)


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
) -> Iterator[MeasuredPoint]:
    """Algorithm 4 at each radius of the line search."""
    for delta in radii(landscape, radius):
        deadline.check()
        for point, kinks in neural_rounding(landscape, delta, notion, delta):
            if np.linalg.norm(point - landscape.start) <= delta:
                yield landscape.measure(point, kinks)
