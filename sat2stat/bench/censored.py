"""Quartiles and growth rates of times, some of which are known only to exceed a bound."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, stdtrit

FASTEST = 1e-4  # seconds; a logarithm has no zero
_LEAST_SIZES, _LEAST_SOLVED = 3, 6
_MOST_FAILED = 0.1  # the share of runs that may end early without an answer
_JITTER = 0.01  # of a logarithm; no clock is steadier, and exact data would have no optimum
_SPREAD_PRIOR = 0.3  # how fast the spread is expected to change; it steadies a fit to few runs
_SLIGHT_BEND, _SLIGHT_OFFSET = 0.05, 0.3  # in logarithms; with many runs, no law is exact
_DECISIVE = 3  # a lead in log-likelihood: odds of 20 to 1


class Time(NamedTuple):
    size: int
    seconds: float
    is_solved: bool
    is_timeout: bool


def quartiles(times: Sequence[Time]) -> list[float | None]:
    """Kaplan and Meier's three quartiles; None for one that lies beyond the measured times.

    A timeout might have been solved later. Any other unsolved run never is.
    """
    ended = sorted((t.seconds, t.is_timeout) for t in times if t.is_solved or t.is_timeout)
    steps, surviving = [], 1.0
    for earlier, (seconds, is_timeout) in enumerate(ended):
        if not is_timeout:
            surviving *= 1 - 1 / (len(times) - earlier)
            steps.append((1 - surviving, seconds))

    def quantile(level: float) -> float | None:
        # Where a step ends at the level, take the middle, as the median of an even count does.
        low, high = (
            next((seconds for share, seconds in steps if share > level + slack), None)
            for slack in (-1e-9, 1e-9)
        )
        return None if low is None or high is None else round((low + high) / 2, 7)

    return [quantile(level) for level in (0.25, 0.5, 0.75)]


class Growth(NamedTuple):
    """Time as factor ** size, or as size ** degree, with 95% intervals."""

    law: str = "none"
    from_size: int | None = None
    to_size: int | None = None
    factor: float | None = None
    factor_low: float | None = None
    factor_high: float | None = None
    degree: float | None = None
    degree_low: float | None = None
    degree_high: float | None = None
    note: str = ""


def growth(times: Sequence[Time], measured_sizes: Sequence[int]) -> Growth:
    """Fit the laws that the times support. `measured_sizes` have a median, and ascend."""
    if sum(not (t.is_solved or t.is_timeout) for t in times) > _MOST_FAILED * len(times):
        return Growth(note="no fit: over a tenth of the runs gave up, crashed or ran out of memory")
    sizes = [size for size in measured_sizes if size]
    if len(sizes) < _LEAST_SIZES:
        return Growth(note=f"no fit: fewer than {_LEAST_SIZES} sizes have a measured median")
    data = np.array([time[:3] for time in times], dtype=float)
    # A fixed cost of starting bends the curve at small sizes, so the larger half gets a try alone.
    for least in dict.fromkeys([sizes[0], sizes[min(len(sizes) // 2, len(sizes) - _LEAST_SIZES)]]):
        size, seconds, solved = data[data[:, 0] >= least].T
        if solved.sum() < _LEAST_SOLVED:
            return Growth(note=f"no fit: fewer than {_LEAST_SOLVED} solved runs to fit")
        logs = np.log(np.maximum(seconds, FASTEST))
        scales = {"exponential": size, "power": np.log(size)}
        lines = {law: line for law, x in scales.items() if (line := _line(x, logs, solved > 0))}
        if lines:
            return _described(lines, least, int(size[solved > 0].max()))
    return Growth(note="no fit: the times bend away from both laws")


class _Line(NamedTuple):
    likelihood: float
    slopes: Any
    """The estimate, and its interval's two ends."""


def _described(lines: dict[str, _Line], least: int, most: int) -> Growth:
    best = max(line.likelihood for line in lines.values())
    slopes = {law: s for law, (likelihood, s) in lines.items() if likelihood > best - _DECISIVE}
    numbers: list[Any] = []
    for law, scale in (("exponential", np.exp), ("power", np.asarray)):
        numbers += scale(slopes[law]).round(9).tolist() if law in slopes else [None] * 3
    is_flat = any(low <= 0 <= high for _, low, high in slopes.values())
    note = "the interval allows no growth at all" if is_flat else ""
    if all(high < 0 for *_, high in slopes.values()):
        note = "the time falls with size"
    law = "either" if len(slopes) > 1 else next(iter(slopes))
    return Growth._make([law, least, most, *numbers, note])


def _line(x: Any, y: Any, solved: Any) -> _Line | None:
    """None if the times bend, or one size strays, by more than chance (1%) and enough to matter."""
    powers = np.vander((x - x.mean()) / x.std(), 3, increasing=True)
    freedom = solved.sum() - 2
    parabola = _regression(powers, y, solved)
    if abs(parabola.coefficient) > max(_SLIGHT_BEND, stdtrit(freedom - 1, 0.995) * parabola.error):
        return None
    line = _regression(powers[:, :2], y, solved)
    sizes = np.unique(x, return_inverse=True)[1]
    pulls, weights = (np.bincount(sizes, own) for own in (line.pulls, line.weights))
    chance = stdtrit(freedom, 1 - 0.005 / len(pulls)) * np.sqrt(weights)
    if (abs(pulls) > np.maximum(chance, _SLIGHT_OFFSET * weights) + 1e-9).any():
        return None
    reach = stdtrit(freedom, 0.975) * line.error
    return _Line(line.likelihood, (line.coefficient + np.array([0, -reach, reach])) / x.std())


class _Regression(NamedTuple):
    likelihood: float
    coefficient: float
    """Of the last column."""
    error: float
    pulls: Any
    """For each run, the log-likelihood's slope in its fitted value; `weights` are the curvature."""
    weights: Any


def _regression(columns: Any, y: Any, solved: Any) -> _Regression:
    """Censored normal (Tobit) regression, by Newton's method.

    The spread's logarithm is linear in the second column. Spreads grow with size, and with
    timeouts a constant one would bias the slope.
    """
    count, width = solved.sum(), columns.shape[1]
    scales = columns[:, :2]
    start = np.linalg.lstsq(columns, y)[0]
    point = np.append(start, [math.log(math.hypot(np.std(y - columns @ start), _JITTER)), 0])
    for _ in range(100):
        sigma = np.exp(scales @ point[width:])
        z = (columns @ point[:width] - y) / sigma
        tails, jitter = log_ndtr(z[~solved]), solved * (_JITTER / sigma) ** 2
        slopes, weights = -z, np.ones(len(z))
        hazards = np.exp(-(z[~solved] ** 2) / 2 - tails) / math.sqrt(2 * math.pi)
        slopes[~solved], weights[~solved] = hazards, np.clip(hazards * (hazards + z[~solved]), 0, 1)
        scores = np.column_stack(
            [columns * (slopes / sigma)[:, None], scales * (jitter - solved - slopes * z)[:, None]]
        )
        gradient = scores.sum(axis=0)
        gradient[-1] -= point[-1] / _SPREAD_PRIOR**2
        mixed = columns.T * ((slopes - weights * z) / sigma) @ scales
        spread = scales.T * (weights * z**2 - slopes * z + 2 * jitter) @ scales
        spread[-1, -1] += _SPREAD_PRIOR**-2
        information = np.block(
            [[columns.T * (weights / sigma**2) @ columns, mixed], [mixed.T, spread]]
        )
        values, vectors = np.linalg.eigh(information)
        inverse = vectors / np.maximum(abs(values), 1e-9) @ vectors.T  # so every step climbs
        step = inverse @ gradient
        if step @ gradient < 1e-6:
            break
        point += step / max(1, 2 * abs(step[width:]).max())
    likelihood = tails.sum() - np.sum((np.log(sigma) + (z**2 + jitter) / 2)[solved])
    # The sandwich estimate also holds for times that are not log-normal; take the larger.
    variance = max(inverse[width - 1, width - 1], np.sum((scores @ inverse[width - 1]) ** 2))
    error = math.sqrt(variance * count / (count - width))
    return _Regression(likelihood, point[width - 1], error, slopes / sigma, weights / sigma**2)
