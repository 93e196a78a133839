"""Regularised least squares with the rows of the kinks.

At a network's matrix of weights such a row is an outer product. Kept as its two factors, thousands
of rows cost less to store and to multiply than one pass over the samples.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import splu

from solvers.kernel.array_types import Floats
from stationarity.near.algebra.entries import Matrix, Outer, TooLarge

DENSE_SIDE = 6000  # of the largest matrix that is factored densely
LEAST_SHIFT = 1e-13  # relative to a matrix, below which rounding undoes a shift
_FILL = 10  # products for each nonzero of the rows, which a sparse square may always take
_SPARSE_COST = 20  # dense cells that cost as much as one sparse product
_AT_ONCE = 2**22  # cells of the rows that are held densely

Solver = Callable[[Floats], Floats]


class Ridge:
    """Solves (B^T B + shift) d = v through the smaller of B^T B and B B^T.

    B is the sum of the rows and the outer products, no two of which may share a column.
    """

    def __init__(self, rows: Matrix, outers: Sequence[Outer] = ()) -> None:
        self.rows, self.outers = rows, outers
        self._is_wide = bool(outers) or rows.shape[0] < rows.shape[1]
        side = rows if self._is_wide else rows.T.tocsr()
        per_column = np.bincount(side.indices, minlength=side.shape[1])
        count, work = side.shape[0], float(per_column.astype(float) @ per_column)
        stays_sparse = work <= _FILL * rows.nnz + count**2 / _SPARSE_COST
        if stays_sparse and not outers:
            self._gram = side @ side.T
        elif count <= DENSE_SIDE:
            self._gram = _dense_gram(side)
        else:
            raise TooLarge
        for owners, _, left, right in outers:
            own = left @ left.T
            own *= right @ right.T
            self._gram[_square(owners)] += own
        self._largest = float(self._gram.diagonal().max(initial=0)) or 1.0

    def times(self, vector: Floats) -> Floats:
        product = np.asarray(self.rows @ vector)
        for owners, places, left, right in self.outers:
            product[owners] += np.einsum("ij,ij->i", left @ vector[places], right)
        return product

    def _combined(self, factors: Floats) -> Floats:
        total = np.asarray(self.rows.T @ factors)
        for owners, places, left, right in self.outers:
            total[places] = left.T @ (factors[owners, None] * right)
        return total

    def _inverse(self, shift: float) -> Solver:
        count = self._gram.shape[0]
        if sparse.issparse(self._gram):
            solve: Solver = splu(
                sparse.csc_array(self._gram + shift * sparse.eye_array(count))
            ).solve
            return solve

        def shifted() -> Floats:
            copy = self._gram.copy()
            copy.flat[:: count + 1] += shift
            return np.asarray(copy.T)  # in LAPACK's order, which spares another copy

        try:
            root = scipy.linalg.cholesky(
                shifted(), lower=True, overwrite_a=True, check_finite=False
            )
        except np.linalg.LinAlgError:  # rounding outweighs the shift
            factor = scipy.linalg.lu_factor(shifted(), overwrite_a=True, check_finite=False)
            return partial(scipy.linalg.lu_solve, factor, check_finite=False)
        by_root = partial(scipy.linalg.solve_triangular, root, lower=True, check_finite=False)
        return lambda v: by_root(by_root(v), trans="T")

    def solver(self, shift: float) -> Solver:
        shift = max(shift, LEAST_SHIFT * self._largest)
        inverse = self._inverse(shift)
        if not self._is_wide:
            return inverse
        return lambda v: (v - self._combined(inverse(self.times(v)))) / shift

    def least_squares_solver(self, relative_shift: float = 10 * LEAST_SHIFT) -> Solver:
        """From a target to about the shortest d with B d nearest to it."""
        inverse = self._inverse(relative_shift * self._largest)
        if self._is_wide:
            return lambda target: self._combined(inverse(target))
        return lambda target: inverse(self._combined(target))

    def least_squares(self, target: Floats) -> Floats:
        return self.least_squares_solver()(target)


def _square(chosen: np.ndarray) -> tuple[slice, slice] | tuple[np.ndarray, ...]:
    """The index of these ascending rows and columns; as slices it is many times quicker."""
    if len(chosen) and chosen[-1] - chosen[0] == len(chosen) - 1:
        return (slice(chosen[0], chosen[-1] + 1),) * 2
    return np.ix_(chosen, chosen)


def _dense_gram(side: Matrix) -> Floats:
    by_columns, gram = side.tocsc(), np.zeros((side.shape[0],) * 2)
    by_columns = by_columns[:, np.flatnonzero(np.diff(by_columns.indptr))]
    step = max(1, _AT_ONCE // side.shape[0])
    for first in range(0, by_columns.shape[1], step):
        part = by_columns[:, first : first + step]
        used = np.flatnonzero(np.bincount(part.indices))
        dense = part.toarray()[used]
        gram[_square(used)] += dense @ dense.T
    return gram
