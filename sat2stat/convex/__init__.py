"""The polar operators of the convex relaxation, their reductions from graphs, and related tools.

>>> polar([[2, -1], [-1, 2]], "hard-tanh").value
6.0
"""

from fractions import Fraction
from typing import Any

import numpy as np

from reductions.graphs import read_graph, reduce_max_cut, reduce_stable_set
from solvers.convex import exact_polars, polars
from solvers.convex.balls import enclosure, upper_float
from solvers.convex.gauge import completely_positive_gauge
from solvers.convex.polars import Polar
from solvers.convex.transfers import matching_loss, transfer_named
from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.rational import rational
from stationarity.objectives.network import finite_array
from stationarity.result import public_number

__all__ = [
    "gauge",
    "lipschitz",
    "matching_loss",
    "polar",
    "read_graph",
    "reduce_max_cut",
    "reduce_stable_set",
]

_EXACT_BY_DEFAULT = 8
_rationals = np.frompyfunc(rational, 1, 1)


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

    `exact` enumerates, which is the default up to size 8.
    """
    name, floats = transfer_named(transfer).name, _symmetric(finite_array(matrix, "matrix", 2))
    least = 2 if name == "sparsemax" else 1
    width = least if width is None else width
    if not least <= width <= limits.CONVEX_SAMPLES:
        raise InputError(f"the width must be from {least} to {limits.CONVEX_SAMPLES}")
    if exact is None:
        exact = len(floats) <= _EXACT_BY_DEFAULT and (name != "sparsemax" or width == 2)
    generator = np.random.default_rng(seed)
    if name == "relu":
        return (
            exact_polars.exact_relu_polar(_rationals(floats))
            if exact
            else polars.relu_polar(floats, generator)
        )
    if name == "sparsemax":
        if exact:
            return exact_polars.exact_simplex_polar(_rationals(floats), width)
        return polars.simplex_polar(floats, width, generator)
    found = (
        exact_polars.exact_box_polar(_rationals(floats))
        if exact
        else polars.box_polar(floats, generator)
    )
    upper = upper_float(enclosure(np.array([[found.upper]]))[0, 0] * width)
    return Polar(width * found.value, upper, found.point)


def gauge(matrix: object) -> Fraction | float | None:
    """The gauge on the completely positive cone, for sizes up to 10: the trace inside, inf outside.

    From size 5 on, a matrix on or very near the cone's boundary may give None: undecided.
    """
    exact = _symmetric(_rationals(np.asarray(matrix, object)))
    limits.require_within(len(exact), 10, "rows")
    value = completely_positive_gauge(exact)
    return None if value is None else public_number(value)


def lipschitz(
    weights: object, *, activation: str = "relu", exact: bool | None = None, seed: int = 0
) -> Polar:
    """The Lipschitz constant of x -> the sum of relu(w.x), or of abs(w.x), over the rows w.

    It is the norm of the largest Clarke subgradient at 0, which is returned as `point`. With
    outer weights of both signs folded into the rows, `upper` is still a bound but may be loose.
    """
    rows = _in_range(finite_array(weights, "weights", 2))
    if activation not in ("relu", "abs"):
        raise InputError(f"the activation must be relu or abs, not {activation!r}")
    # With one more sign, a 0/1 combination of the rows is a +-1 combination of these.
    mixing = (
        np.eye(len(rows))
        if activation == "abs"
        else np.vstack([np.ones(len(rows)), np.eye(len(rows))]) / 2
    )
    if len(rows) <= 12 if exact is None else exact:
        limits.require_within(
            2 ** min(len(mixing), 64), exact_polars.MOST_CASES, "signs to enumerate"
        )
        corners = _rationals(mixing) @ _rationals(rows)
        found = exact_polars.exact_box_polar(corners @ corners.T)
    else:
        balls, near = enclosure(mixing) * enclosure(rows), mixing @ rows
        found = polars.box_polar(
            near @ near.T, np.random.default_rng(seed), balls * balls.transpose()
        )
    point = (found.point * (-1 if found.point[0] < 0 else 1)) @ mixing @ rows
    upper = upper_float(enclosure(np.array([[found.upper]]))[0, 0].sqrt())
    return Polar(float(np.linalg.norm(point)), upper, point)


def _symmetric(matrix: Any) -> Any:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or (matrix != matrix.T).any():
        raise InputError("expected a symmetric matrix; (M + M.T) / 2 has the same quadratic form")
    return _in_range(matrix)


def _in_range(matrix: Any) -> Any:
    limits.require_within(len(matrix), limits.CONVEX_SAMPLES, "rows")
    if not matrix.size or not (matrix.any() <= (1e-100 < np.abs(matrix).max() < 1e100)):
        raise InputError("expected entries, the largest of them between 1e-100 and 1e100")
    return matrix
