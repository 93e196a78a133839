"""The paper's roundings (Algorithms 3 and 5), its line search, and its constants.

A move of at most delta changes a level w.x by at most R delta, where R is the largest norm of a
sample. So levels within that width of zero may be kinks of a nearby stationary point. Rounding sets
them to zero and keeps the others twice as far away, by the shortest move. Once delta is below the
separation constant, these are exactly that point's kinks (Theorems 28 and 32). The constant is
unknown, so the line search halves delta.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.optimize import nnls

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from stationarity.networks.landscape import RANK_CUTOFF, Kinks, Landscape, MeasuredPoint, measure
from stationarity.networks.models.losses import loss_slopes
from stationarity.problems.notions import Notion

_CURVATURE_BOUNDS = {"squared": 1.0, "mse": 2.0, "logistic": 0.25, "softmax": 0.5}
_ROWS_PER_WEIGHT = 4  # so many kinks nearly always show full rank, which saves an SVD of all
_MARGIN_TOLERANCE = 1e-9  # relative; the QP meets its margins only up to rounding
_NNLS_STEPS = 50  # for each wall; SciPy's default can run out on degenerate walls
_INFEASIBLE = 1e-12  # a least-distance program whose residual vanishes has no solution
_BELOW_ROUNDOFF = 1e-17  # relative to the weights; a smaller move leaves them as they are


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
        weak = [
            k
            for k, own in enumerate(kinks)
            if (pulls[_nonzero(landscape, own), k] <= threshold).any()
        ]
        if weak:
            silenced = point.copy()
            landscape.split(silenced)[1][:, weak] = 0
            yield silenced, kinks
    yield point, kinks


def _nonzero(landscape: Landscape, own: Indices) -> Indices:
    return own[landscape.rows[own].any(axis=1)]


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
                yield measure(landscape, landscape.evaluate(point, kinks), "paper")
