"""Small floating-point quadratic programs over a box."""

import daqp
import numpy as np
from scipy.optimize import lsq_linear

from solvers.kernel.array_types import Floats


def box_qp(gram: Floats, linear: Floats, upper: Floats) -> Floats:
    """Minimise x.gram.x / 2 + linear.x over 0 <= x <= upper. Fast, and good to about 1e-9."""
    sizes = np.sqrt(np.maximum(np.diag(gram), 1e-300))
    # DAQP's tolerances are absolute, so scale to a unit diagonal and a unit linear term.
    scale = np.abs(linear / sizes).max(initial=0) or 1.0
    matrix = gram / np.outer(sizes, sizes) + 1e-10 * np.eye(len(gram))
    limits = upper * sizes / scale
    found, _, _, _ = daqp.solve(
        matrix, linear / sizes / scale, np.zeros((0, len(gram))), limits, np.zeros(len(gram)),
        primal_tol=1e-12,
    )  # fmt: skip
    return np.asarray(np.clip(np.nan_to_num(found) * scale / sizes, 0, upper))


def box_least_squares(columns: Floats, offset: Floats) -> Floats:
    """The s in [0, 1] that minimise the norm of offset + columns . s, to full precision."""
    sizes = np.linalg.norm(columns, axis=0)
    scale = np.linalg.norm(offset)
    used = sizes > 1e-18 * scale
    slopes = np.zeros(len(sizes))
    if scale > 0 and used.any():
        limits = sizes[used] / scale
        units, target = columns[:, used] / sizes[used], -offset / scale
        found = np.linalg.lstsq(units, target)[0]
        if ((found < 0) | (found > limits)).any():
            # SciPy's default method stops near 1e-3; BVLS is exact up to rounding.
            found = lsq_linear(units, target, (0, limits), method="bvls", tol=1e-15).x
        slopes[used] = np.clip(found / limits, 0, 1)
    return slopes
