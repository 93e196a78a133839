"""The polar operators of the convex relaxation, their reductions from graphs, and related tools.

>>> polar([[2, -1], [-1, 2]], "hard-tanh").value
6.0
"""

from fractions import Fraction
from typing import Any

import flint
import numpy as np

from reductions.catalogue.polars import reduce_max_cut, reduce_stable_set
from reductions.sources.graphs import read_graph
from solvers.convex.exact_polars import (
    MOST_CASES,
    completely_positive_gauge,
    exact_box_polar,
    exact_relu_polar,
    exact_simplex_polar,
    rationals,
)
from solvers.convex.polars import (
    Polar,
    box_polar,
    enclosure,
    relu_polar,
    simplex_polar,
    upper_float,
)
from solvers.convex.task import matching_loss, transfer_named
from solvers.kernel import limits
from solvers.kernel.errors import InputError
from stationarity.exact.result import public_number
from stationarity.networks.models.network import finite_array

__all__ = [
    "gauge",
    "lipschitz",
    "matching_loss",
    "polar",
    "read_graph",
    "reduce_max_cut",
    "reduce_stable_set",
]

_EXACT_BY_DEFAULT = 8  # rows; a polar then has at most 3^8 faces to enumerate
_EXACT_LIPSCHITZ_BY_DEFAULT = 12  # rows; its matrix is PSD, so only 2^12 vertices count
_GAUGE_ROWS = 10  # proving that a matrix is outside enumerates every support
_SMALLEST, _LARGEST = 1e-100, 1e100  # between these, products of entries fit in doubles


def polar(
    matrix: object,
    transfer: str = "relu",
    *,
    width: int | None = None,
    exact: bool | None = None,
    seed: int = 0,
) -> Polar:
    """Maximise a quadratic form over the transfer's atoms: a point, its value, a proved bound.

        relu       x'Gx over nonnegative unit vectors
        hard-tanh  width (default 1) times s'Qs over [-1, 1]^t
        sparsemax  tr(Phi Q Phi') over `width` (default 2) rows whose columns are in the simplex

    Parameters
    ----------
    matrix : array_like
        G or Q, which is symmetric.
    transfer : {"relu", "hard-tanh", "sparsemax"}
        Which of the three problems to solve.
    width : int, optional
        The hidden width.
    exact : bool, optional
        Enumerate, which is the default up to size 8. Otherwise the bound may exceed the value.
    seed : int
        For the random starts and roundings.

    Returns
    -------
    Polar
        `point` reaches `value`, up to rounding, and nothing exceeds `upper`.

    Raises
    ------
    InputError
        If the matrix is not symmetric or is too large, or an option is out of range.

    References
    ----------
    Ganapathiraman, Shi, Zhang and Yu, "Inductive Two-Layer Modeling with Parametric Bregman
    Transfer" (2018).

    Examples
    --------
    >>> from sat2stat.convex import polar
    >>> polar([[2, -1], [-1, 2]], "hard-tanh").value
    6.0
    """
    name, floats = transfer_named(transfer).name, _symmetric(finite_array(matrix, "matrix", 2))
    least = 2 if name == "sparsemax" else 1
    width = least if width is None else width
    if not least <= width <= limits.CONVEX_SAMPLES:
        raise InputError(f"the width must be from {least} to {limits.CONVEX_SAMPLES}")
    if exact is None:
        exact = len(floats) <= _EXACT_BY_DEFAULT and (name != "sparsemax" or width == 2)
    rng = np.random.default_rng(seed)
    if name == "relu":
        return exact_relu_polar(rationals(floats)) if exact else relu_polar(floats, rng)
    if name == "sparsemax":
        if exact:
            return exact_simplex_polar(rationals(floats), width)
        return simplex_polar(floats, width, rng)
    found = exact_box_polar(rationals(floats)) if exact else box_polar(floats, rng)
    upper = upper_float(flint.arb(found.upper) * width)
    return Polar(width * found.value, upper, found.point)


def gauge(matrix: object) -> Fraction | float | None:
    """The gauge on the completely positive cone, for sizes up to 10: the trace inside, inf outside.

    Parameters
    ----------
    matrix : array_like
        Symmetric. Its entries are read exactly.

    Returns
    -------
    Fraction, inf or None
        From size 5 on, a matrix on or very near the cone's boundary may give None: undecided.

    Raises
    ------
    InputError
        If the matrix is not symmetric, or is too large.

    Examples
    --------
    >>> from sat2stat.convex import gauge
    >>> gauge([[2, 1], [1, 2]]), gauge([[2, -1], [-1, 2]])
    (Fraction(4, 1), inf)
    """
    exact = _symmetric(rationals(np.asarray(matrix, object)))
    limits.require_within(len(exact), _GAUGE_ROWS, "rows")
    value = completely_positive_gauge(exact)
    return None if value is None else public_number(value)


def lipschitz(
    weights: object, *, activation: str = "relu", exact: bool | None = None, seed: int = 0
) -> Polar:
    """The Lipschitz constant of x -> the sum of relu(w.x), or of abs(w.x), over the rows w.

    It is the norm of the largest Clarke subgradient at 0, which is returned as `point`. With
    outer weights of both signs folded into the rows, `upper` is still a bound but may be loose.

    Parameters
    ----------
    weights : array_like
        One row for each neuron.
    activation : {"relu", "abs"}
        The neurons' function.
    exact : bool, optional
        Enumerate the signs, which is the default up to 12 rows.
    seed : int
        For the random roundings.

    Returns
    -------
    Polar
        The constant lies between `value`, up to rounding, and `upper`, which is proved.

    Raises
    ------
    InputError
        If the weights are no finite matrix, or have too many rows.

    Examples
    --------
    >>> from sat2stat.convex import lipschitz
    >>> lipschitz([[3, 0], [0, 4]]).value
    5.0
    """
    rows = _in_range(finite_array(weights, "weights", 2))
    if activation not in ("relu", "abs"):
        raise InputError(f"the activation must be relu or abs, not {activation!r}")
    # With one more sign, a 0/1 combination of the rows is a +-1 combination of these.
    weighting = np.eye(len(rows))
    if activation == "relu":
        weighting = np.vstack([np.ones(len(rows)), weighting]) / 2
    if exact is None:
        exact = len(rows) <= _EXACT_LIPSCHITZ_BY_DEFAULT
    if exact:
        limits.require_within(2 ** min(len(weighting), 64), MOST_CASES, "signs to enumerate")
        corners = rationals(weighting) @ rationals(rows)
        found = exact_box_polar(corners @ corners.T)
    else:
        balls, near = enclosure(weighting) * enclosure(rows), weighting @ rows
        found = box_polar(near @ near.T, np.random.default_rng(seed), balls * balls.transpose())
    point = (found.point * (-1 if found.point[0] < 0 else 1)) @ weighting @ rows
    upper = upper_float(flint.arb(found.upper).sqrt())
    return Polar(float(np.linalg.norm(point)), upper, point)


def _symmetric(matrix: Any) -> Any:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or (matrix != matrix.T).any():
        raise InputError("expected a symmetric matrix; (M + M.T) / 2 has the same quadratic form")
    return _in_range(matrix)


def _in_range(matrix: Any) -> Any:
    limits.require_within(len(matrix), limits.CONVEX_SAMPLES, "rows")
    if not matrix.size or (matrix.any() and not _SMALLEST < np.abs(matrix).max() < _LARGEST):
        raise InputError("expected entries, the largest of them between 1e-100 and 1e100")
    return matrix
