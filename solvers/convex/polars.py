"""Approximate polar operators: a feasible point, and an upper bound proved in ball arithmetic.

A polar operator maximises a quadratic form over a transfer's atoms, which is NP-hard. Local ascent
finds a good point. The bound comes from a dual guess. For ReLU, adding any N >= 0 only raises x'Gx
on nonnegative x, so the top eigenvalue of G + N is a bound. For the box, the sum of any e >= 0 with
diag(e) - Q PSD is one. Only the last eigenvalue bound has to be rigorous.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import flint
import numpy as np

from solvers.convex.task import onto_simplex
from solvers.kernel.array_types import Floats

# Rigorous bounds for the relaxation, in FLINT's ball arithmetic.
#
# A ball is a midpoint and a radius, and every operation returns a ball that holds the true result.
# Floating point supplies a guess, such as a Cholesky factor; the guess's error is then enclosed and
# added to the bound. So a bad guess gives a loose bound, never a false one.

Ball = Any
BallMatrix = Any
_CHOLESKY_MARGIN = 1e-13  # relative, for each row: above the rounding error, so the factor exists


def enclosure(array: Any) -> BallMatrix:
    return flint.arb_mat(*array.shape, array.ravel().tolist())


def upper_float(value: Ball) -> float:
    bound = float(value.upper())
    if math.isnan(bound):
        return math.inf
    return bound if value <= bound else math.nextafter(bound, math.inf)


def largest_eigenvalue_bound(matrix: BallMatrix) -> float:
    """An upper bound on x'Mx over unit vectors, for a square M that is symmetric or nearly so.

    For any L, x'Mx <= p + |M - pI + LL'|; a floating-point Cholesky factor makes the rest tiny.
    """
    guess = np.reshape([*map(float, matrix.entries())], (matrix.nrows(), -1))
    guess = (guess + guess.T) / 2
    values = np.linalg.eigvalsh(guess)
    shift = values[-1] + _CHOLESKY_MARGIN * len(guess) * np.abs(values).max() + 1e-300
    factor = enclosure(np.linalg.cholesky(shift * np.eye(len(guess)) - guess))
    rest = (matrix + matrix.transpose()) / 2 + factor * factor.transpose()
    rest -= enclosure(shift * np.eye(len(guess)))
    squares = sum((entry * entry for entry in rest.entries()), flint.arb(0))
    return upper_float(squares.abs_upper().sqrt() + float(shift))


# The operators.

# These trade time for tightness. No bound's validity depends on them.
_EIGENVECTOR_STARTS, _RANDOM_STARTS = 3, 10  # the ascent is local, and starts share one product
_SIMPLEX_STARTS = 3  # fewer, since each is polished alone
_ROUNDINGS = 128  # the best of so many is all but sure to reach their average
_ASCENT_STEPS = 60  # enough for a rough point, as a training round needs
_CLOSE_STEPS = 300  # for a polar that is reported
_LARGE, _LARGE_STEPS = 300, 50  # each ADMM step is an eigendecomposition, so large ones get fewer
_CHECK_EVERY = 10  # measuring ADMM's progress costs another one
_OVERSHOOT = 0.7  # ADMM's over-relaxation, within the usual 0.5 to 0.8
_SDP_STEPS, _MOMENTUM = 400, 0.8  # a step is one thin product, so many are cheap
_DEFINITE = 1e-9  # relative; keeps the shifted matrix from sending a start to zero


@dataclass(frozen=True)
class Polar:
    """`point` is feasible and reaches `value`, up to rounding. Nothing exceeds `upper`."""

    value: float
    upper: float
    point: Floats = field(repr=False)


def relu_point(matrix: Floats, rng: np.random.Generator, rounds: int = _ASCENT_STEPS) -> Floats:
    """A nonnegative unit vector. For a PSD matrix it reaches half the largest eigenvalue."""
    values, vectors = np.linalg.eigh(matrix)
    top = vectors[:, -_EIGENVECTOR_STARTS:]
    points = np.hstack([top, -top, rng.normal(size=(len(matrix), _RANDOM_STARTS))])
    # A shift to PSD changes no maximiser, and makes every polishing step an ascent.
    shifted = matrix + (_DEFINITE * np.abs(values).max() + 1e-300 - values[0]) * np.eye(len(matrix))
    shifted /= np.abs(shifted).max()
    points = np.hstack([points, np.eye(len(matrix))[:, [np.diag(matrix).argmax()]]])
    for _ in range(rounds):
        points = np.maximum(points, 0)
        points = points[:, points.any(axis=0)]
        feasible = points / np.linalg.norm(points, axis=0)
        points = shifted @ feasible
    return np.asarray(feasible[:, (feasible * points).sum(axis=0).argmax()])


def nonnegative_shift(matrix: Floats, target: float, iterations: int) -> Floats:
    """N >= 0 for which G + N has small eigenvalues, by ADMM on target I - G = PSD + N."""
    slack, multiplier = np.zeros((2, *matrix.shape))
    best = float(np.linalg.eigvalsh(matrix)[-1]), np.zeros_like(matrix)
    wanted = target * np.eye(len(matrix)) - matrix
    for iteration in range(1, iterations + 1):
        mixed = wanted - slack - multiplier
        values, vectors = np.linalg.eigh(mixed)
        below = vectors[:, values < 0]
        psd = mixed - (below * values[values < 0]) @ below.T
        psd = (1 + _OVERSHOOT) * psd - _OVERSHOOT * (wanted - slack)
        free = wanted - psd - multiplier
        slack, multiplier = np.maximum(free, 0), np.maximum(-free, 0)
        if iteration % _CHECK_EVERY == 0 or iteration == iterations:
            shift = np.maximum(slack, slack.T)
            if (top := float(np.linalg.eigvalsh(matrix + shift)[-1])) < best[0]:
                best = top, shift
            if best[0] <= target:
                break
    return best[1]


def relu_polar(matrix: Floats, rng: np.random.Generator) -> Polar:
    """The largest x'Gx over nonnegative unit vectors."""
    point = relu_point(matrix, rng, _CLOSE_STEPS)
    value = float(point @ matrix @ point)
    steps = _CLOSE_STEPS if len(matrix) <= _LARGE else _LARGE_STEPS
    shift = nonnegative_shift(matrix, value, steps)
    return Polar(value, largest_eigenvalue_bound(enclosure(matrix) + enclosure(shift)), point)


def sdp_factor(matrix: Floats, rng: np.random.Generator, rounds: int = _SDP_STEPS) -> Floats:
    """Rows of norm at most 1 that nearly maximise <Q, VV'>, by accelerated projected gradient."""
    step = 1 / (np.linalg.norm(matrix, 2) or 1)
    rank = 2 + int(np.sqrt(2 * len(matrix)))
    rows = previous = rng.normal(size=(len(matrix), rank)) / rank
    for _ in range(rounds):
        ahead = rows + _MOMENTUM * (rows - previous)
        ahead += step * (matrix @ ahead)
        previous, rows = rows, ahead / np.maximum(1, np.linalg.norm(ahead, axis=1, keepdims=True))
    return rows


def sdp_prices(matrix: Floats, factor: Floats) -> Floats:
    """A guess at the dual e >= 0 with diag(e) - Q PSD."""
    return np.asarray(np.maximum(((matrix @ factor) * factor).sum(axis=1), 0))


def sdp_bound(matrix: BallMatrix, prices: Floats) -> flint.arb:
    """An upper bound on sdp(Q): shift the prices uniformly until they are feasible."""
    shift = largest_eigenvalue_bound(matrix - enclosure(np.diag(prices)))
    return sum(map(flint.arb, prices.tolist()), flint.arb(max(shift, 0)) * len(prices))


def box_point(matrix: Floats, factor: Floats, rng: np.random.Generator) -> Floats:
    """The best of many Gaussian roundings. For PSD Q each reaches 2/pi of sdp(Q) on average."""
    lengths = np.linalg.norm(factor, axis=1, keepdims=True)
    sides = factor @ rng.normal(size=(factor.shape[1], _ROUNDINGS))
    points = lengths * np.where(sides < 0, -1, 1)
    step = 1 / (np.linalg.norm(matrix, 2) or 1)
    for _ in range(_ASCENT_STEPS):
        points = np.clip(points + step * (matrix @ points), -1, 1)
    return np.asarray(points[:, (points * (matrix @ points)).sum(axis=0).argmax()])


def box_polar(matrix: Floats, rng: np.random.Generator, exact: BallMatrix = None) -> Polar:
    """The largest s'Qs over [-1, 1]^t. `exact` encloses Q, where `matrix` is only near it."""
    factor = sdp_factor(matrix, rng)
    point = box_point(matrix, factor, rng)
    bound = sdp_bound(enclosure(matrix) if exact is None else exact, sdp_prices(matrix, factor))
    return Polar(float(point @ matrix @ point), upper_float(bound), point)


def simplex_point(matrix: Floats, signs: Floats, width: int, rng: np.random.Generator) -> Floats:
    """Simplex columns, polished from a split into two classes and from random starts.

    For PSD Q the split reaches on average 2/pi of the optimum at width 2, and 1/pi at any width.
    """
    split = np.zeros((width, len(matrix)))
    split[:2] = (1 + signs) / 2, (1 - signs) / 2
    step = 1 / (np.linalg.norm(matrix, 2) or 1)
    starts = rng.dirichlet(np.ones(width), (_SIMPLEX_STARTS, len(matrix))).transpose(0, 2, 1)
    points = [split, *starts]
    for _ in range(_ASCENT_STEPS):
        points = [onto_simplex(point + step * (point @ matrix)) for point in points]
    return max(points, key=lambda point: np.vdot(point @ matrix, point))


def simplex_bound(matrix: BallMatrix, prices: Floats, width: int) -> flint.arb:
    """1'Q1/h + (1 - 1/h) sdp(Q), for the width h."""
    return (sum(matrix.entries(), flint.arb(0)) + (width - 1) * sdp_bound(matrix, prices)) / width


def simplex_polar(matrix: Floats, width: int, rng: np.random.Generator) -> Polar:
    """The largest tr(Phi Q Phi') over matrices of `width` rows whose columns are in the simplex."""
    factor = sdp_factor(matrix, rng)
    point = simplex_point(matrix, box_point(matrix, factor, rng), width, rng)
    bound = simplex_bound(enclosure(matrix), sdp_prices(matrix, factor), width)
    return Polar(float(np.vdot(point @ matrix, point)), upper_float(bound), point)
