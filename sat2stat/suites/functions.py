"""Seeded families of functions that come from no formula."""

import math
import random
from fractions import Fraction

import numpy as np

from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.kernel.errors import InputError
from stationarity.functions.expression import Expression, variables
from stationarity.problems import AbsLinear, Graph, Problem, TwoLayer
from stationarity.problems.notions import Verdict

_STEPS = 1000  # the threshold is found to one part in this many, or finer


def zonotope(
    dimension: int, seed: int, vectors: int = 0, margin: float = 0.02, deadline: Deadline = NEVER
) -> AbsLinear:
    """sum abs(p.d) - w sum abs(q.d), with `vectors` (default twice the dimension) on each side.

    It has no descent exactly when w times the zonotope of the q lies in that of the p. The weight
    w is the fraction `margin` below that threshold; a negative margin gives descent.
    """
    generator, d = random.Random(f"zonotope {seed}"), variables(dimension)
    outer, inner = (random_rows(generator, vectors or 2 * dimension, dimension) for _ in range(2))
    return _near_threshold(abs(outer @ d).sum(), abs(inner @ d).sum(), margin, deadline)


def dense_layers(
    dimension: int, seed: int, width: int = 0, margin: float = 0.02, deadline: Deadline = NEVER
) -> AbsLinear:
    """Two dense layers h = abs(A d) and k = abs(B h + C d), of `width` (default dimension + 2).

    The function is sum(h) + sum(first half of k) - w sum(second half of k), with w the fraction
    `margin` below the threshold of descent.
    """
    generator, d = random.Random(f"dense layers {seed}"), variables(dimension)
    width = width or dimension + 2
    first = abs(random_rows(generator, width, dimension) @ d)
    mixing, skip = random_rows(generator, width, width), random_rows(generator, width, dimension)
    second = abs(mixing @ first + skip @ d)
    half = width // 2
    return _near_threshold(first.sum() + second[:half].sum(), second[half:].sum(), margin, deadline)


def random_rows(generator: random.Random, height: int, width: int) -> list[list[int]]:
    """Entries from -9 to 9. The top square is triangular modulo 2, so the rank is full."""

    def entry(row: int, column: int) -> int:
        if row == column:
            return generator.randrange(-9, 10, 2)
        return generator.randrange(-8, 9, 2) if row < column else generator.randint(-9, 9)

    return [[entry(row, column) for column in range(width)] for row in range(height)]


def _near_threshold(
    gain: Expression, loss: Expression, margin: float, deadline: Deadline
) -> AbsLinear:
    return _abs_linear((gain - weight_for(gain, loss, margin, deadline) * loss).at())


def weight_for(gain: Expression, loss: Expression, margin: float, deadline: Deadline) -> Fraction:
    """The fraction `margin` below the largest w on a grid for which gain - w loss has no descent.

    Dinkelbach's iteration finds that w. It does not depend on the directions met on the way, so
    the family is reproducible.
    """
    top, bottom = gain.at(), loss.at()
    weight = Fraction(10**6)
    while (direction := _descent(gain - weight * loss, deadline)) is not None:
        ratio = top.value(direction) / bottom.value(direction)
        step = Fraction(1, _STEPS)
        while 0 < ratio < step * _STEPS:
            step /= 2
        weight = math.floor(ratio / step) * step
    return weight * (1 - Fraction(str(margin)))


def seconds_left(deadline: Deadline) -> float | None:
    """The rest of a deadline as the `timeout` of a test."""
    if not (seconds := deadline.remaining()):
        raise OutOfTime
    return seconds if math.isfinite(seconds) else None


def _descent(function: Expression, deadline: Deadline) -> tuple[Fraction, ...] | None:
    from stationarity.exact.decide import decide  # here, so that listing the families is quick

    result = decide(function.at(), timeout=seconds_left(deadline))
    if result.verdict == Verdict.UNKNOWN:
        raise OutOfTime
    return result.direction


def planted_network(
    dimension: int, seed: int, kinks: int = 0, sq: bool = True, stationary: bool = True
) -> TwoLayer:
    """A two-neuron network on integer data, with `kinks` (default dimension // 2) a neuron.

    The point is a Fréchet stationary one unless `stationary` is false. Without `sq`, each neuron
    also has a concave kink in the span of its convex ones, weak enough to leave it stationary.
    """
    kinks = kinks or dimension // 2
    if not 0 < kinks < dimension or (kinks < 2 and not sq):
        raise InputError("a neuron needs fewer kinks than dimensions, and two or more without SQ")
    generator = random.Random(f"planted network {seed}")
    first = np.array([generator.randint(1, 3) for _ in range(dimension)], object)
    # The neurons are opposite, so each sample is active in one of them or a kink of both.
    rows = np.array(random_rows(generator, kinks, dimension - 1), object)
    rows = np.column_stack([rows * first[-1], -rows @ first[:-1]])
    X, residuals = list(rows), [Fraction(8)] * kinks
    if not sq:
        X.append(rows[0] + rows[1])
        residuals.append(Fraction(-1))
    for side in (1, -1):
        drawn = np.array(random_rows(generator, 2 * dimension, dimension), object)
        active = [row if side * (row @ first) > 0 else -row for row in drawn if row @ first]
        own = [Fraction(generator.randint(1, 3)) for _ in active]
        # One more sample brings the neuron's smooth part to minus a mix of its kinks.
        mix = np.array([generator.randint(3, 5) for _ in rows], object) @ rows
        X += [*active, np.array(own, object) @ np.array(active) + mix]
        residuals += [*own, Fraction(-1)]
    if not stationary:
        residuals[-1] += Fraction(1, 1000)
    labels = [abs(row @ first) - residual for row, residual in zip(X, residuals, strict=True)]
    return TwoLayer(X, labels, [1, 1], [first, -first])


def nesterov(dimension: int, seed: int) -> AbsLinear:
    """Nesterov's Chebyshev-Rosenbrock function abs(x_1 - 1)/4 + sum abs(x_(i+1) - 2 abs(x_i) + 1).

    An even seed tests its only local minimiser (1, ..., 1). An odd seed tests one of its many
    other Clarke stationary points, where the descent is exponentially shallow.
    """
    generator, x = random.Random(f"nesterov {seed}"), variables(dimension)
    point = [Fraction(1)] * dimension
    if seed % 2:
        zero = generator.randrange(dimension - 1) if dimension > 1 else 0
        point[zero] = Fraction(0)
        for index in range(zero + 1, dimension):
            point[index] = 2 * abs(point[index - 1]) - 1
        for index in reversed(range(zero)):
            point[index] = generator.choice((1, -1)) * (point[index + 1] + 1) / 2
    return _abs_linear((abs(x[0] - 1) / 4 + abs(x[1:] - 2 * abs(x[:-1]) + 1).sum()).at(point))


def near_tie(dimension: int, seed: int) -> AbsLinear:
    """sum abs(z) - (1 + e) abs(sum z), for z = A d and an e that doubles cannot add to 1.

    e is negative for an even seed, which leaves no descent, and positive for an odd one.
    """
    generator = random.Random(f"near tie {seed}")
    z = random_rows(generator, dimension, dimension) @ variables(dimension)
    excess = Fraction(1 if seed % 2 else -1, 10 ** generator.randint(18, 40))
    return _abs_linear((abs(z).sum() - (1 + excess) * abs(z.sum())).at())


def _abs_linear(problem: Problem) -> AbsLinear:
    assert isinstance(problem, Graph)
    return problem.abs_linear()
