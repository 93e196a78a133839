"""Arrays of balls."""

import math

import numpy as np


class Balls:
    pass


def scatter(values, positions, shape):
    return np.bincount(positions.ravel(), np.ravel(values), math.prod(shape)).reshape(shape)


def signed_power(values, exponent):
    return np.sign(values) * np.abs(values) ** float(exponent)
