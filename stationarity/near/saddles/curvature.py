"""Directions along the held kinks in which the function may curve downward. Nothing is proved.

The Hessian shows smooth saddles, and those that split parallel neurons. It misses a dead neuron,
around which the function is only piecewise quadratic; there true gradients are taken on a sphere.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.linalg

from solvers.kernel.array_types import Floats, Indices
from stationarity.near.algebra.directional import hessian_times
from stationarity.near.algebra.entries import TooLarge
from stationarity.near.algebra.hessians import hessian
from stationarity.near.saddles.lagrangian import Lagrangian, Subspace

_DENSE = 600  # variables, up to which the whole Hessian costs less than enough products
_EIGENVECTORS = 3  # the lowest may lead into a kink that the Hessian does not see
_NULL = 1e-13  # of the largest eigenvalue of the rows' square: less is rounding
_EXHAUSTED = 1e-8  # of a product: a remainder this small adds nothing to the Lanczos basis
_PRODUCTS = 30, 200  # fewest and most, as are the next two
_PRODUCTS_IF_HUGE = 60, 200  # so many reach an eigenvalue of about 1 / 60^2 of the largest
_STARTS = 1, 8
_TURNS = 20  # on the sphere, from one start
_CELLS = 9_000_000  # entries of nodes that each search may evaluate: about a tenth of a second
_CELLS_OF_A_CALL = 1500  # what a node costs, however small

_SPHERE = 1e-4  # its radius, as a share of the point's scale
_UNMOVED = 1e-4  # a kink's row has less than this at the parameters of a dead neuron
_CLEAR = 30.0  # times the size of nearly dead parameters: from there on they count as zero


class Direction(NamedTuple):
    unit: Floats
    curvature: float
    shortest: float = 0.0
    """The step from which that curvature is expected."""


def downward(lagrangian: Lagrangian) -> Iterator[Direction]:
    for curvature, vector in () if lagrangian.is_straight else _eigenpairs(lagrangian):
        if curvature < 0:
            unit = _unit(lagrangian.along.project(vector))
            unit = -unit if lagrangian.state.gradient @ unit > 0 else unit
            yield from (Direction(unit, curvature), Direction(-unit, curvature))
    yield from (found for found in _revivals(lagrangian) if found.curvature < 0)


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))


def _affordable(lagrangian: Lagrangian, gradients_each: int, limits: tuple[int, int]) -> int:
    nodes = lagrangian.terrain.function.nodes
    cells = sum(node.size + _CELLS_OF_A_CALL for node in nodes if node.varies)
    return int(np.clip(_CELLS // (gradients_each * max(cells, 1)), *limits))


def _eigenpairs(lagrangian: Lagrangian) -> Iterator[tuple[float, Floats]]:
    basis, matrix = _restricted_hessian(lagrangian)
    if len(matrix) and np.isfinite(matrix).all():
        values, vectors = scipy.linalg.eigh(
            matrix, subset_by_index=(0, min(_EIGENVECTORS, len(matrix)) - 1)
        )
        yield from zip(map(float, values), vectors.T @ basis, strict=True)


def _restricted_hessian(lagrangian: Lagrangian) -> tuple[Floats, Floats]:
    """Orthonormal rows along the held kinks, and the Hessian between them."""
    rows = lagrangian.along.rows
    if rows.shape[1] <= _DENSE:
        with suppress(TooLarge):
            values, vectors = np.linalg.eigh((rows.T @ rows).toarray())
            basis = vectors.T[values <= _NULL * values.max(initial=0)]
            return basis, basis @ hessian(lagrangian.state) @ basis.T
    return _lanczos(lagrangian)


def _lanczos(lagrangian: Lagrangian) -> tuple[Floats, Floats]:
    """SciPy's eigsh gives nothing back from a fixed number of products."""
    limits = _PRODUCTS_IF_HUGE if lagrangian.along.outers else _PRODUCTS
    count, size = _affordable(lagrangian, 2, limits), len(lagrangian.point)
    basis, matrix = np.zeros((count, size)), np.zeros((count, count))
    product = lagrangian.terrain.random.normal(size=size)
    for k in range(count):
        rest = product - (basis[:k] @ product) @ basis[:k]
        rest = lagrangian.along.project(rest)
        rest -= (basis[:k] @ rest) @ basis[:k]
        if not np.linalg.norm(rest) > _EXHAUSTED * np.linalg.norm(product):
            return basis[:k], matrix[:k, :k]
        basis[k] = _unit(rest)
        product = hessian_times(lagrangian.state, basis[k])
        matrix[k, : k + 1] = matrix[: k + 1, k] = basis[: k + 1] @ product
    return basis, matrix


def _revivals(lagrangian: Lagrangian) -> Iterator[Direction]:
    """Every dead neuron starts at random, and the one that gains most takes over the direction."""
    point = lagrangian.point
    dead = np.flatnonzero(lagrangian.is_dead)
    if not (len(dead) and lagrangian.terrain.function.kinks):
        return
    rows = lagrangian.along.rows[:, dead]
    free = Subspace(rows[np.flatnonzero((rows**2).sum(axis=1) > _UNMOVED**2)])
    shortest = _CLEAR * float(np.linalg.norm(point[dead]))
    for _ in range(_affordable(lagrangian, _TURNS, _STARTS)):
        start = free.project(lagrangian.terrain.random.normal(size=len(dead)))
        if not np.linalg.norm(start) > _UNMOVED:
            return
        turns = _turns(lagrangian, dead, free, _unit(start))
        yield min(turns, key=lambda found: found.curvature)._replace(shortest=shortest)


def _turns(
    lagrangian: Lagrangian, dead: Indices, free: Subspace, unit: Floats
) -> Iterator[Direction]:
    """Gradient descent on the sphere, with the step lengths of Barzilai and Borwein."""
    radius, before = _SPHERE * lagrangian.scale, None
    for _ in range(_TURNS):
        whole = np.zeros(len(lagrangian.point))
        whole[dead] = unit
        change = lagrangian.gradient(radius * whole) - lagrangian.state.gradient
        bent = free.project(change[dead] / radius)
        yield Direction(whole, curvature := float(unit @ bent))
        sideways = bent - curvature * unit
        if not _EXHAUSTED * abs(curvature) < (size := float(np.linalg.norm(sideways))) < math.inf:
            return
        stride = 1 / np.linalg.norm(bent)
        if before is not None:
            stride = np.linalg.norm(unit - before[0]) / np.linalg.norm(sideways - before[1])
        before = unit, sideways
        unit = _unit(unit - min(stride, 1 / size) * sideways)
