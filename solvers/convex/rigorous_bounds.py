"""Rigorous bounds for the relaxation, in FLINT's ball arithmetic.

A ball is a midpoint and a radius, and every operation returns a ball that holds the true result.
Floating point supplies a guess, such as a Cholesky factor; the guess's error is then enclosed and
added to the bound. So a bad guess gives a loose bound, never a false one.
"""

import math
from typing import Any

import flint
import numpy as np

from solvers.kernel.array_types import Floats

Ball = Any
BallMatrix = Any
_CHOLESKY_MARGIN = 1e-13  # relative, for each row: above the rounding error, so the factor exists


def enclosure(array: Any) -> BallMatrix:
    return flint.arb_mat(*array.shape, array.ravel().tolist())


def midpoints(matrix: BallMatrix) -> Floats:
    return np.array(list(map(float, matrix.entries()))).reshape(matrix.nrows(), matrix.ncols())


def upper_float(value: Ball) -> float:
    bound = float(value.upper())
    if math.isnan(bound):
        return math.inf
    return bound if value <= bound else math.nextafter(bound, math.inf)


def largest_eigenvalue_bound(matrix: BallMatrix) -> float:
    """An upper bound on x'Mx over unit vectors, for a square M that is symmetric or nearly so.

    For any L, x'Mx <= p + |M - pI + LL'|; a floating-point Cholesky factor makes the rest tiny.
    """
    guess = midpoints(matrix)
    guess = (guess + guess.T) / 2
    values = np.linalg.eigvalsh(guess)
    shift = values[-1] + _CHOLESKY_MARGIN * len(guess) * np.abs(values).max() + 1e-300
    factor = enclosure(np.linalg.cholesky(shift * np.eye(len(guess)) - guess))
    rest = (matrix + matrix.transpose()) / 2 + factor * factor.transpose()
    rest -= enclosure(shift * np.eye(len(guess)))
    squares = sum((entry * entry for entry in rest.entries()), flint.arb(0))
    return upper_float(squares.abs_upper().sqrt() + float(shift))
