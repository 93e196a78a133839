"""Four more families on which no engine is tuned. Do not change them to suit one.

Each gives `gain`, `loss` and a threshold: `weight * gain - loss` has descent exactly when the
weight is below it. Plain enumeration finds the threshold, with none of our engines.
"""

import random
from itertools import product

import numpy as np
from scipy.optimize import linprog

from sat2stat import maximum, minimum, variables

LOADS = 8


def truss(bays, generator):
    """Mechanics: does a braced cantilever collapse under some mix of loads of either sign?

    For a motion d of the joints, the gain is the work that the bars absorb as they yield, and the
    loss is the most work that the loads do. Its panels are 4 by 3, two high.
    """
    joints = list(product(range(bays + 1), range(3)))
    bars = []
    for (i, p), (j, q) in product(enumerate(joints), repeat=2):
        across, up = q[0] - p[0], q[1] - p[1]
        if i < j and q[0] and max(across, abs(up)) == 1:
            stretch = np.zeros((len(joints), 2), int)
            stretch[j] = (4 * across, 3 * up) if across and up else (5 * across, 5 * up)
            stretch[i] = -stretch[j]
            # The first three joints are fixed, and bars near them are stronger.
            bars.append(generator.randint(1, 4) * (bays + 1 - p[0]) * stretch[3:].ravel())
    bars = np.array(bars)
    loads = _draw(generator, 3, LOADS, bars.shape[1])
    threshold = max(_gauge([bars, -bars], signs @ loads) for signs in _signs(LOADS))
    d = variables(bars.shape[1])
    return abs(bars @ d).sum(), abs(loads @ d).sum(), threshold


def grasp(fingers, generator):
    """Robotics: how hard must fingers on a cube press, to resist every wrench of a zonotope?

    For a twist d, each finger does the most work that an edge of its friction pyramid allows.
    """
    wrenches = []
    for finger in range(fingers):
        normal, *tangents = np.roll(np.eye(3, dtype=int), finger, axis=0) * (-1) ** (finger // 3)
        place = -4 * normal + _draw(generator, 3, 2) @ tangents
        forces = [2 * normal + side * tangent for tangent in tangents for side in (1, -1)]
        wrenches.append([[0] * 6, *([*force, *np.cross(place, force)] for force in forces)])
    wrenches, tasks = np.array(wrenches), _draw(generator, 5, LOADS + 2, 6)
    arms = wrenches.transpose(1, 0, 2)
    threshold = max(_gauge(arms, signs @ tasks) for signs in _signs(len(tasks)))
    d = variables(6)
    return sum((finger @ d).max() for finger in wrenches), abs(tasks @ d).sum(), threshold


def median_filter(columns, generator):
    """Image processing: does total variation bound a weighted sum of what a median filter removes?

    The image is 3 pixels high, and wraps round. Both sides are sums over the image's level sets,
    so their ratio is largest at an image of zeros and ones.
    """
    pixels = np.arange(3 * columns).reshape(3, columns)
    left, right, down = (np.roll(pixels, *move).ravel() for move in ((1, 1), (-1, 1), (1, 0)))
    weights = _draw(generator, 9, pixels.size)

    def sides(image, larger, smaller):
        a, b, c = image[left], image, image[right]
        median = larger(smaller(a, b), smaller(larger(a, b), c))
        variation = abs(image - image[right]).sum(axis=0) + abs(image - image[down]).sum(axis=0)
        return variation, weights @ (image - median)

    images = np.arange(1, 2**pixels.size - 1) >> np.arange(pixels.size)[:, None] & 1
    variation, removed = sides(images.astype(np.int8), np.maximum, np.minimum)
    return *sides(variables(pixels.size), maximum, minimum), (removed / variation).max()


def diodes(nodes, generator):
    """Electronics: do small currents A v + B relu(v) in a circuit with diodes mean small voltages?

    Both are measured in the 1-norm. On each orthant of the voltages the circuit is linear.
    """
    A = _draw(generator, 4, nodes, nodes) + 2 * nodes * np.eye(nodes, dtype=int)
    B = _draw(generator, 3, nodes, nodes)
    threshold = 0
    for signs in _signs(nodes):
        linear = A + B * (signs > 0)
        threshold = max(threshold, _gauge([linear, -linear], signs, signs))
    v = variables(nodes)
    return abs(A @ v + B @ maximum(v, 0)).sum(), abs(v).sum(), threshold


FAMILIES = {
    "truss": (truss, (3, 6)),
    "grasp": (grasp, (6, 12)),
    "median-filter": (median_filter, (4, 6)),
    "diodes": (diodes, (7, 10)),
}
"""Each family's builder, and the sizes that are reported."""


def parts(family, size, seed):
    return FAMILIES[family][0](size, random.Random(f"{family} {seed}"))


def _draw(generator, largest, *shape):
    entries = [generator.randint(-largest, largest) for _ in range(np.prod(shape))]
    return np.reshape(entries, shape)


def _signs(count):
    return np.array(list(product((1, -1), repeat=count)))


def _gauge(arms, objective, orthant=None):
    """The most of objective.d, where the maxima of the arms' rows at d sum to at most 1."""
    terms, size = arms[0].shape
    rows = [np.hstack([arm, -np.eye(terms)]) for arm in arms]
    rows = np.vstack([*rows, [0] * size + [1] * terms])
    ranges = {0: (None, None), 1: (0, None), -1: (None, 0)}
    signs = [0] * size if orthant is None else list(orthant)
    bounds = [ranges[sign] for sign in signs + [0] * terms]
    result = linprog([*-objective] + [0] * terms, rows, np.eye(len(rows))[-1], bounds=bounds)
    assert result.success, "this seed has no threshold"
    return -result.fun
