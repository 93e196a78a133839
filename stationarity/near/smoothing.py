"""Kinks, rounded off around a guess of their slopes.

A convex kink is t(z) = max s.z over a set S of slopes. For a guess s0 and a width m, its smoothing
is max s.z - m |s - s0|^2 / 2. This has the gradient s = P(s0 + z / m), where P projects onto S,
and it equals t wherever s0 is a true slope. So minimising, and taking s as the next guess, ends on
the kinks themselves with the right slopes: the method of multipliers. A kink needs only its P.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from solvers.kernel.array_types import TINY, Floats, Indices


@dataclass(frozen=True)
class Bend:
    """The curvature diag(diagonal) - sum of b b^T, with one b for each group of the `entries`."""

    entries: Indices
    """Flat positions. All others have no curvature."""
    diagonal: Floats
    groups: Indices | None = None
    b: Floats | None = None
    is_level: bool = False
    """Whether it ignores a number that is added to a whole group."""

    def times(self, vector: Floats) -> Floats:
        part, product = vector.reshape(-1)[self.entries], np.zeros(vector.size)
        if self.groups is None or self.b is None or not len(part):
            product[self.entries] = self.diagonal * part
            return product.reshape(vector.shape)
        if self.is_level:  # differences within a tie are exact, and its mean is not
            member = np.zeros(self.groups.max() + 1)
            member[self.groups] = part
            part = part - member[self.groups]
        along = np.bincount(self.groups, self.b * part)[self.groups]
        product[self.entries] = self.diagonal * part - self.b * along
        return product.reshape(vector.shape)


class Smoothed(NamedTuple):
    value: Floats
    slopes: Floats
    bend: Callable[[], Bend]
    """Of a kink with the adjoint 1. A line search never asks for it."""


Smoothing = Callable[[Floats, Floats, Floats], Smoothed]
"""From the argument, the guess and the widths. A kink of rows has one width for each row."""


def _interval(lowest: float) -> Smoothing:
    def smoothed(z: Floats, guess: Floats, widths: Floats) -> Smoothed:
        slopes = np.clip(guess + z / widths, lowest, 1.0)

        def bend() -> Bend:
            entries = np.flatnonzero((slopes > lowest) & (slopes < 1))
            return Bend(entries, 1 / np.ravel(widths)[entries])

        return Smoothed(slopes * z - widths / 2 * (slopes - guess) ** 2, slopes, bend)

    return smoothed


def _simplex(z: Floats, guess: Floats, widths: Floats) -> Smoothed:
    top, count = z.max(axis=-1, keepdims=True), z.shape[-1]
    target = guess + (z - top) / widths
    sums = np.cumsum(-np.sort(-target, axis=-1), axis=-1)
    level = ((sums - 1) / np.arange(1, count + 1)).max(axis=-1, keepdims=True)
    slopes = np.maximum(target - level, 0)
    slopes /= slopes.sum(axis=-1, keepdims=True)
    below = (slopes * (z - top) - widths / 2 * (slopes - guess) ** 2).sum(axis=-1)

    def bend() -> Bend:
        sizes = (slopes > 0).sum(axis=-1, keepdims=True)
        entries = np.flatnonzero((slopes > 0) & (sizes > 1))
        return _ties(entries, entries // count, 1 / np.ravel(widths)[entries // count])

    return Smoothed(top[..., 0] + below, slopes, bend)


def _ball(z: Floats, guess: Floats, widths: Floats) -> Smoothed:
    target = guess + z / widths
    lengths = np.maximum(np.linalg.norm(target, axis=-1, keepdims=True), 1)
    slopes = target / lengths

    def bend() -> Bend:
        entries = np.arange(z.size)
        rows = entries // z.shape[-1]
        diagonal = np.ravel(1 / (widths * lengths))[rows]
        return Bend(entries, diagonal, rows, np.ravel(slopes * (lengths > 1)) * np.sqrt(diagonal))

    return Smoothed((slopes * z - widths / 2 * (slopes - guess) ** 2).sum(axis=-1), slopes, bend)


def ordered(z: Floats, guess: Floats, widths: Floats, weights: Floats) -> Smoothed:
    """weights . sort(z) for nondecreasing weights. Its slopes are the averages of their orders."""
    count = z.shape[-1]
    widths = widths / np.maximum(
        np.ptp(weights, axis=-1, keepdims=True), np.finfo(float).tiny ** 0.5
    )
    target = (guess + z / widths).reshape(-1, count)
    order = np.argsort(target, axis=-1)
    rising, ranked = np.take_along_axis(target, order, -1), weights.reshape(-1, count)
    starts = np.zeros(rising.shape, bool)
    for row, gaps in enumerate(np.nan_to_num(rising - ranked)):
        starts[row, isotonic_regression(gaps).blocks[:-1]] = True
    ties = np.cumsum(starts) - 1
    sizes, first = np.bincount(ties), np.flatnonzero(starts)[ties]
    starts[:, 1:] |= (ranked.flat[first] == ranked.flat[first + sizes[ties] - 1]).reshape(
        starts.shape
    )[:, 1:]  # among equal weights the order does not matter
    ties = np.cumsum(starts) - 1
    sizes, first = np.bincount(ties), np.flatnonzero(starts)[ties]
    spread = rising.ravel() - rising.flat[first]
    entries = (order + count * np.arange(len(order))[:, None]).ravel()
    slopes = np.zeros(z.shape)
    slopes.flat[entries] = spread + (np.bincount(ties, ranked.ravel() - spread) / sizes)[ties]

    def bend() -> Bend:
        tied = sizes[ties] > 1
        return _ties(entries[tied], ties[tied], 1 / np.ravel(widths)[entries[tied] // count])

    return Smoothed((slopes * z - widths / 2 * (slopes - guess) ** 2).sum(axis=-1), slopes, bend)


def _ties(entries: Indices, groups: Indices, stiffness: Floats) -> Bend:
    """Springs that pull the entries of each group to their mean."""
    b = np.sqrt(stiffness / np.bincount(groups)[groups])
    return Bend(entries, stiffness, groups, b, is_level=True)


class Rounding(NamedTuple):
    smoothed: Smoothing
    middle: Callable[[Floats], Floats]
    """The slopes that favour no side."""
    side: Callable[[Floats], Floats]
    """The slopes of one piece that holds z."""


def _unit(z: Floats) -> Floats:
    return np.asarray(z / np.maximum(np.linalg.norm(z, axis=-1, keepdims=True), TINY))


ROUNDINGS = {
    "abs": Rounding(_interval(-1.0), np.zeros_like, lambda z: np.where(z < 0, -1.0, 1.0)),
    "relu": Rounding(
        _interval(0.0), lambda z: np.full(z.shape, 0.5), lambda z: np.asarray(z > 0, float)
    ),
    "max": Rounding(
        _simplex,
        lambda z: np.full(z.shape, 1 / z.shape[-1]),
        lambda z: 1.0 * (np.arange(z.shape[-1]) == z.argmax(axis=-1)[..., None]),
    ),
    "norm": Rounding(_ball, np.zeros_like, _unit),
}
"""`sort` is not here: whether it is convex depends on its adjoint. `ordered` serves it."""
