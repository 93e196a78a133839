"""A Newton step's linear system: factored if it is small, else by conjugate gradients."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, minres, splu

from solvers.kernel.array_types import Floats
from stationarity.functions.node import Node
from stationarity.near.directional import hessian_times
from stationarity.near.hessians import ENTRY_WORK, Seed, hessian, hessian_work, loss_rows, stacked
from stationarity.near.jacobians import (
    Matrix,
    Outer,
    ReversePass,
    SparseRows,
    TooLarge,
    evenly,
    is_worth_factors,
    layout_of,
    scaled,
)
from stationarity.near.smoothing import LocalProblem, Smoothing, State

DENSE_SIDE = 6000  # of the largest matrix that is factored densely
LEAST_SHIFT = 1e-13  # relative to a matrix, below which rounding undoes a shift
_FILL = 10  # products for each nonzero of the rows, which a sparse square may always take
_SPARSE_COST = 20  # dense cells that cost as much as one sparse product
_AT_ONCE = 2**22  # cells of the rows that are held densely

Solver = Callable[[Floats], Floats]

_MOST_ACTIVE = 4000  # of a network; their system takes a second to factor
_SLACK = 1e-9  # of the stiffest row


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


Held = dict[Node, tuple[SparseRows, Floats]]
"""For each kink, what must stay zero, and how stiffly it is held."""


class ActiveSet(NamedTuple):
    """What holds a point: one row for each kink, tie and constraint that it lies on."""

    rows: Matrix
    """The derivatives of what must stay zero. The constraints come last."""
    stiffness: Floats
    selectors: dict[Node, Matrix]
    """For each kink, what must stay zero, as entries of its argument or differences of two."""
    outers: list[Outer]
    """The rest of the rows, at variables that nothing else in them uses."""

    def unit_factors(self) -> Floats:
        """What scales each row to length 1; 0 for an empty one."""
        squares = (self.rows**2).sum(axis=1)
        for owners, _, left, right in self.outers:
            squares[owners] += (left**2).sum(axis=1) * (right**2).sum(axis=1)
        return np.asarray(np.divide(1, np.sqrt(squares), np.zeros(len(squares)), where=squares > 0))

    def scaled_rows(self, factors: Floats) -> tuple[Matrix, list[Outer]]:
        outers = [o._replace(right=scaled(factors[o.owners], o.right)) for o in self.outers]
        return scaled(factors, self.rows), outers

    def ridge(self, factors: Floats) -> Ridge:
        return Ridge(*self.scaled_rows(factors))


def active_set(state: State, *, lean: bool = False) -> ActiveSet:
    """It stays cheap where the Hessian is not.

    `lean` allows outer products, and leaves out the weakest rows where there are too many.
    """
    held = _all_held(state)
    if not lean or layout_of(state.smoothing.problem.function).basis is not None:
        return _active_set(state, held, factors=False)
    if _is_large_network(state):
        return _all_if_tall(state, held) or _lean(state, _stiffest(held, _MOST_ACTIVE))
    return _lean(state, held)


def stiff_part(state: State) -> ActiveSet:
    """For a preconditioner: the active set, and in a network the curvature of each sample's loss.

    Outer products, and the rows that come with them, are by the `ParameterLayout`.
    """
    if not _is_large_network(state) or state.duals.any():
        return active_set(state, lean=True)
    held = _all_held(state)
    return _all_if_tall(state, held) or _lean(
        state, _stiffest(held | dict(loss_rows(state)), _MOST_ACTIVE)
    )


def _all_if_tall(state: State, held: Held) -> ActiveSet | None:
    """Many rows on few parameters are factored by columns, so none need be left out."""
    count = sum(np.count_nonzero(stiffness) for _, stiffness in held.values())
    size = layout_of(state.smoothing.problem.function).parameters.size
    if count > _MOST_ACTIVE and size <= DENSE_SIDE:
        with suppress(TooLarge):
            return _active_set(state, held, factors=False)
    return None


def _lean(state: State, held: Held) -> ActiveSet:
    found = _active_set(state, held, factors=True)
    used = [np.unique(found.rows.indices), *(outer.places.ravel() for outer in found.outers)]
    is_shared = np.bincount(np.concatenate(used)).max(initial=0) > 1
    return _active_set(state, held, factors=False) if is_shared else found


def _is_large_network(state: State) -> bool:
    nodes = state.smoothing.problem.function.nodes
    return any(node.name == "matmul" and is_worth_factors(node) for node in nodes)


def _stiffest(held: Held, most: int) -> Held:
    ranked = np.sort(np.concatenate([np.zeros(1), *(own for _, own in held.values())]))[::-1]
    least = max(_SLACK * ranked[0], ranked[min(most, len(ranked) - 1)])
    kept, spare = {}, most - np.count_nonzero(ranked > least)
    for kink, (rows, stiffness) in held.items():
        is_kept = stiffness > least
        tied = np.flatnonzero(stiffness == least)[: spare if least > 0 else 0]
        is_kept[tied], spare = True, spare - len(tied)
        own = rows.only(is_kept[rows.owners])
        kept[kink] = own._replace(owners=np.cumsum(is_kept)[own.owners] - 1), stiffness[is_kept]
    return kept


def _active_set(state: State, held: Held, *, factors: bool) -> ActiveSet:
    problem = state.smoothing.problem
    seeds = [Seed(kink.arguments[0], rows, len(own)) for kink, (rows, own) in held.items()]
    sweep = ReversePass(state, sum(seed.number for seed in seeds), factors=factors)
    active = np.flatnonzero(state.duals)
    own = sparse.csr_array(sweep.gradients(stacked(seeds)))
    if (basis := layout_of(problem.function).basis) is not None and not sweep.outers:
        own = own @ basis
    rows = sparse.vstack([own, problem.rows[active]], "csr") if len(active) else own
    return ActiveSet(
        rows,
        np.concatenate(
            [*(own for _, own in held.values()), 1 / state.smoothing.row_widths[active]]
        ),
        {
            kink: seed.rows.matrix(seed.number, seed.node.size)
            for kink, seed in zip(held, seeds, strict=True)
        },
        sweep.outers,
    )


def _all_held(state: State) -> Held:
    return {
        kink: _held(state, kink)
        for kink, curvature in state.hessians.items()
        if len(curvature.entries)
    }


def _held(state: State, kink: Node) -> tuple[SparseRows, Floats]:
    curvature = state.hessians[kink]
    stiffness = np.abs(state.weight(kink).flat[curvature.entries]) * curvature.diagonal
    if kink.name == "sharp_power":  # it holds where it is sharper than its smoothing
        is_sharp = curvature.diagonal * np.ravel(state.smoothing.widths[kink]) > 0.5
        return evenly(curvature.entries[is_sharp, None], 1.0), stiffness[is_sharp]
    if curvature.groups is None or curvature.b is None:
        return evenly(curvature.entries[:, None], 1.0), stiffness
    if not curvature.is_level:
        at_tip = np.bincount(curvature.groups, np.abs(curvature.b))[curvature.groups] == 0
        return evenly(curvature.entries[at_tip, None], 1.0), stiffness[at_tip]
    tied = np.flatnonzero(curvature.groups[1:] == curvature.groups[:-1])
    neighbours = np.column_stack([curvature.entries[tied], curvature.entries[tied + 1]])
    return evenly(neighbours, [1.0, -1.0]), stiffness[tied] / 2


_FACTORED = 1500  # variables, up to which the Hessian is always formed
_MIDDLING = 3  # times as many, up to which it may be
_MOST_PRODUCTS = 200  # in one solve; the next Newton step corrects the rest
_REDUCTION = 1e-3  # of the residual, in one solve
_ROOT_REDUCTION = 1e-10  # the same for a whole Newton step, which no line search corrects
_STALE = 20.0  # the factor by which a shift may differ from the preconditioner's


@dataclass
class _SolveHistory:
    """What the earlier steps on one problem have shown."""

    too_many: float = np.inf
    """The number of rounded kinks with which a Hessian did not fit."""
    work: float = 0.0
    """Of the last solve by products, in multiplications."""


_HISTORIES = WeakKeyDictionary[LocalProblem, _SolveHistory]()
_SOFT_CURVATURES = WeakKeyDictionary[Smoothing, float]()


def system_at(state: State) -> "Factored | Iterative":
    """A Hessian of middling size is formed once the products have proved dearer."""
    known = _HISTORIES.setdefault(state.smoothing.problem, _SolveHistory())
    size, kinks = (
        len(state.point),
        sum(len(curvature.entries) for curvature in state.hessians.values()),
    )
    if size <= _MIDDLING * _FACTORED and 2 * kinks < known.too_many:
        try:
            if size <= _FACTORED or (known.work and hessian_work(state) < known.work):
                return Factored(hessian(state))
        except TooLarge:
            known.too_many = kinks
    return Iterative(state, known)


class Factored:
    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix if np.isfinite(matrix).all() else np.nan_to_num(matrix)

    def _shifted(self, shift: float) -> Floats:
        shifted = self.matrix.copy()
        shifted.flat[:: len(shifted) + 1] += shift + LEAST_SHIFT / 100 * np.abs(shifted.diagonal())
        return shifted.T  # in LAPACK's order, which spares another copy

    def descent(self, force: Floats, shift: float) -> Floats | None:
        """Solve (H + shift) d = force; None if that matrix is seen not to be positive."""
        try:
            factor = scipy.linalg.cho_factor(
                self._shifted(shift), lower=True, overwrite_a=True, check_finite=False
            )
        except np.linalg.LinAlgError:
            return None
        return np.asarray(scipy.linalg.cho_solve(factor, force, check_finite=False))

    def root(self, force: Floats, shift: float) -> Floats:
        """The same, whatever the signs of the curvature."""
        return np.asarray(np.linalg.solve(self._shifted(shift), force))


class Iterative:
    """The kinks are far stiffer than the rest, so their part is factored as a preconditioner."""

    def __init__(self, state: State, known: _SolveHistory) -> None:
        self._state, self._known, self._shift = state, known, -1.0
        entries = sum(node.size for node in state.smoothing.problem.function.nodes if node.varies)
        self._product_work = ENTRY_WORK * entries
        self._solver: Solver = np.copy

    @cached_property
    def _stiff_part(self) -> Ridge | None:
        with suppress(TooLarge):
            held = stiff_part(self._state)
            if held.rows.nnz or held.outers:
                return held.ridge(np.sqrt(held.stiffness))
        return None

    def _inverse(self, stiff_part: Ridge, shift: float) -> Solver:
        solve = stiff_part.solver(shift)
        basis = layout_of(self._state.smoothing.problem.function).basis
        if basis is None or not stiff_part.outers:
            return solve
        # Parallel neurons stay so under the stiff part, so it is inverted as well outside them.
        return lambda v: basis.T @ solve(basis @ v)

    def _soft_curvature(self, stiff_part: Ridge) -> float:
        """Along a random direction that the stiff part leaves free."""
        state = self._state
        if state.smoothing not in _SOFT_CURVATURES:
            direction = state.smoothing.problem.random.normal(size=len(state.point))
            free = self._inverse(stiff_part, 0)(direction)
            curvature = np.vdot(free, hessian_times(state, free)) / np.vdot(free, free)
            _SOFT_CURVATURES[state.smoothing] = abs(float(curvature))
        return _SOFT_CURVATURES[state.smoothing]

    def _preconditioner(self, shift: float) -> Solver:
        if self._stiff_part is None:
            return np.copy
        shift += self._soft_curvature(self._stiff_part)
        if not shift / _STALE < self._shift <= shift * _STALE:
            self._shift, self._solver = shift, self._inverse(self._stiff_part, shift)
        return self._solver

    def descent(self, force: Floats, shift: float) -> Floats | None:
        # SciPy's cg cannot stop at negative curvature.
        precondition = self._preconditioner(shift)
        step, rest, direction = np.zeros(len(force)), force, precondition(force)
        first = size = rest @ direction
        for count in range(_MOST_PRODUCTS):
            self._known.work = (count + 1) * self._product_work
            bent = hessian_times(self._state, direction) + shift * direction
            if not direction @ bent > 0:
                return step if count else None
            stride = size / (direction @ bent)
            step, rest = step + stride * direction, rest - stride * bent
            turned = precondition(rest)
            previous, size = size, rest @ turned
            if size < _REDUCTION**2 * first and rest @ rest < _REDUCTION * (force @ force):
                break
            direction = turned + size / previous * direction
        return step

    def root(self, force: Floats, shift: float) -> Floats:
        shape = (len(force),) * 2
        times = LinearOperator(shape, lambda v: hessian_times(self._state, v), dtype=float)
        inverse = LinearOperator(shape, self._preconditioner(shift), dtype=float)
        try:
            found = minres(
                times, force, shift=-shift, M=inverse, maxiter=_MOST_PRODUCTS, rtol=_ROOT_REDUCTION
            )
        except ValueError as error:
            raise np.linalg.LinAlgError(error) from None
        return np.asarray(found[0])
