"""The linear systems of a Newton step: factored if they are small, else by conjugate gradients.

The active set has a row for each kink, tie and constraint that holds a point. These rows are the
stiff part of a smoothing's Hessian. At a network's matrix of weights such a row is an outer
product. Kept as its two factors, thousands of rows cost less than one pass over the samples.
"""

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
from stationarity.near.hessians import ENTRY_WORK, hessian, hessian_times, hessian_work, loss_terms
from stationarity.near.jacobians import (
    Matrix,
    Outer,
    ReversePass,
    Term,
    TooLarge,
    evenly,
    is_worth_factors,
    layout_of,
    picked,
    scaled,
)
from stationarity.near.smoothing import LocalProblem, Smoothing, State

DENSE_SIDE = 6000  # of the largest matrix that is factored densely
LEAST_SHIFT = 1e-13  # relative to a matrix, below which rounding undoes a shift
_FILL = 10  # products for each nonzero of the rows, which a sparse square may always take
_SPARSE_COST = 20  # dense cells that cost as much as one sparse product
_AT_ONCE = 2**22  # cells of the rows that are held densely
_MOST_ACTIVE = 4000  # of a network; their system takes a second to factor
_SLACK = 1e-9  # of the stiffest row

_FACTORED = 1500  # variables, up to which the Hessian is always formed
_MIDDLING = 3  # times as many, up to which it may be
_MOST_PRODUCTS = 200  # in one solve; the next Newton step corrects the rest
_REDUCTION = 1e-3  # of the residual, in one solve
_ROOT_REDUCTION = 1e-10  # the same for a whole Newton step, which no line search corrects
_STALE = 20.0  # the factor by which a shift may differ from the preconditioner's

Solver = Callable[[Floats], Floats]


# Least squares


class Jacobian(NamedTuple):
    """The sum of a sparse matrix and of outer products, no two of which share a column."""

    matrix: Matrix
    outers: Sequence[Outer] = ()

    @property
    def is_zero(self) -> bool:
        return not (self.matrix.nnz or self.outers)

    def times(self, vector: Floats) -> Floats:
        product = np.asarray(self.matrix @ vector)
        for owners, places, left, right in self.outers:
            product[owners] += np.einsum("ij,ij->i", left @ vector[places], right)
        return product

    def combined(self, factors: Floats) -> Floats:
        total = np.asarray(self.matrix.T @ factors)
        for owners, places, left, right in self.outers:
            total[places] = left.T @ (factors[owners, None] * right)
        return total

    def scaled(self, factors: Floats) -> "Jacobian":
        outers = [o._replace(right=scaled(factors[o.owners], o.right)) for o in self.outers]
        return Jacobian(scaled(factors, self.matrix), outers)

    def unit_factors(self) -> Floats:
        """What scales each row to length 1; 0 for an empty one."""
        squares = (self.matrix**2).sum(axis=1)
        for owners, _, left, right in self.outers:
            squares[owners] += (left**2).sum(axis=1) * (right**2).sum(axis=1)
        return np.asarray(np.divide(1, np.sqrt(squares), np.zeros(len(squares)), where=squares > 0))


class Ridge:
    """Solves (B^T B + shift) d = v through the smaller of B^T B and B B^T."""

    def __init__(self, rows: Jacobian) -> None:
        self.rows, (matrix, outers) = rows, rows
        self._is_wide = bool(outers) or matrix.shape[0] < matrix.shape[1]
        side = matrix if self._is_wide else matrix.T.tocsr()
        per_column = np.bincount(side.indices, minlength=side.shape[1])
        count, work = side.shape[0], float(per_column.astype(float) @ per_column)
        if work <= _FILL * matrix.nnz + count**2 / _SPARSE_COST and not outers:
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

    def _inverse(self, shift: float) -> Solver:
        if sparse.issparse(gram := self._gram):
            solve: Solver = splu((gram + shift * sparse.eye_array(gram.shape[0])).tocsc()).solve
            return solve
        if solver := _by_cholesky(gram, shift):  # else rounding outweighs the shift
            return solver
        factor = scipy.linalg.lu_factor(_shifted(gram, shift), overwrite_a=True, check_finite=False)
        return partial(scipy.linalg.lu_solve, factor, check_finite=False)

    def solver(self, shift: float) -> Solver:
        shift = max(shift, LEAST_SHIFT * self._largest)
        inverse = self._inverse(shift)
        if not self._is_wide:
            return inverse
        return lambda v: (v - self.rows.combined(inverse(self.rows.times(v)))) / shift

    def least_squares(self, relative_shift: float = 10 * LEAST_SHIFT) -> Solver:
        """From a target to about the shortest d with B d nearest to it."""
        inverse = self._inverse(relative_shift * self._largest)
        if self._is_wide:
            return lambda target: self.rows.combined(inverse(target))
        return lambda target: inverse(self.rows.combined(target))


def _shifted(matrix: Floats, shift: Floats | float) -> Floats:
    copy = matrix.copy()
    copy.flat[:: len(copy) + 1] += shift
    return copy.T  # in LAPACK's order, which spares another copy


def _by_cholesky(matrix: Floats, shift: Floats | float) -> Solver | None:
    """None if the shifted matrix is seen not to be positive."""
    try:
        root = scipy.linalg.cholesky(
            _shifted(matrix, shift), lower=True, overwrite_a=True, check_finite=False
        )
    except np.linalg.LinAlgError:
        return None
    by_root = partial(scipy.linalg.solve_triangular, root, lower=True, check_finite=False)
    return lambda v: by_root(by_root(v), trans="T")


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


# The active set


class ActiveSet(NamedTuple):
    rows: Jacobian
    """The derivatives of what must stay zero. The constraints come last."""
    stiffness: Floats
    selectors: dict[Node, Matrix]
    """For each kink, what must stay zero, as entries of its argument or differences of two."""

    def stiff_rows(self) -> Jacobian:
        """Their square is the stiff part of the Hessian."""
        return self.rows.scaled(np.sqrt(self.stiffness))


def active_set(state: State, *, lean: bool = False) -> ActiveSet:
    """It stays cheap where the Hessian is not.

    `lean` allows outer products, and leaves out the weakest rows where there are too many.
    """
    is_lean = lean and layout_of(state).basis is None
    return _lean(state, losses=False) if is_lean else _active_set(state, _held(state))


def stiff_part(state: State) -> ActiveSet:
    """For a preconditioner: the active set, and in a network the curvature of each sample's loss.

    Outer products, and the rows that come with them, are by the `ParameterLayout`.
    """
    return active_set(state, lean=True) if state.duals.any() else _lean(state, losses=True)


def _lean(state: State, *, losses: bool) -> ActiveSet:
    held, nodes = _held(state), state.smoothing.problem.function.nodes
    if not any(node.name == "matmul" and is_worth_factors(node) for node in nodes):
        return _active_set(state, held)
    count = sum(np.count_nonzero(term.weights) for term in held.values())
    if count > _MOST_ACTIVE and layout_of(state).parameters.size <= DENSE_SIDE:
        # Many rows on few parameters are factored by columns, so none need be left out.
        with suppress(TooLarge):
            return _active_set(state, held)
    held = _stiffest(held | dict(loss_terms(state) if losses else ()))
    found = _active_set(state, held, factors=True)
    used = [np.unique(found.rows.matrix.indices), *(o.places.ravel() for o in found.rows.outers)]
    is_shared = np.bincount(np.concatenate(used)).max(initial=0) > 1
    return _active_set(state, held) if is_shared else found


def _stiffest(held: dict[Node, Term]) -> dict[Node, Term]:
    weights = np.concatenate([np.zeros(0), *(term.weights for term in held.values())])
    is_kept = weights > _SLACK * weights.max(initial=0)
    is_kept[np.argsort(-weights, kind="stable")[_MOST_ACTIVE:]] = False
    parts = np.split(is_kept, np.cumsum([len(term.weights) for term in held.values()], dtype=int))
    return {node: term.only(own) for (node, term), own in zip(held.items(), parts, strict=False)}


def _active_set(state: State, held: dict[Node, Term], *, factors: bool = False) -> ActiveSet:
    sweep, smoothing = ReversePass(state, [*held.values()], factors=factors), state.smoothing
    rows, active = sparse.csr_array(sweep.matrix), np.flatnonzero(state.duals)
    if len(active):
        rows = sparse.vstack([rows, smoothing.problem.rows[active]], "csr")
    stiffness = [*(term.weights for term in held.values()), 1 / smoothing.row_widths[active]]
    selectors = {kink: own.matrix(len(w), z.size) for kink, (z, own, w) in held.items()}
    return ActiveSet(Jacobian(rows, sweep.outers), np.concatenate(stiffness), selectors)


def _held(state: State) -> dict[Node, Term]:
    """For each kink, what must stay zero, and how stiffly it is held."""
    return {kink: _holding(state, kink) for kink, own in state.hessians.items() if len(own.entries)}


def _holding(state: State, kink: Node) -> Term:
    own, z = state.hessians[kink], kink.arguments[0]
    stiffness = np.abs(state.weight(kink).flat[own.entries]) * own.diagonal
    each = picked(z, own.entries, stiffness)
    if kink.name == "sharp_power":  # it holds where it is sharper than its smoothing
        return each.only(own.diagonal * np.ravel(state.smoothing.widths[kink]) > 0.5)
    if own.groups is None or own.b is None:
        return each
    if not own.is_level:  # a norm holds only at its tip
        return each.only(np.bincount(own.groups, np.abs(own.b))[own.groups] == 0)
    tied = np.flatnonzero(own.groups[1:] == own.groups[:-1])
    neighbours = np.column_stack([own.entries[tied], own.entries[tied + 1]])
    return Term(z, evenly(neighbours, [1.0, -1.0]), stiffness[tied] / 2)


# A Newton step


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
    size, kinks = len(state.point), sum(len(own.entries) for own in state.hessians.values())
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
        self._rounding = LEAST_SHIFT / 100 * np.abs(self.matrix.diagonal())

    def descent(self, force: Floats, shift: float) -> Floats | None:
        """Solve (H + shift) d = force; None if that matrix is seen not to be positive."""
        solve = _by_cholesky(self.matrix, shift + self._rounding)
        return solve(force) if solve else None

    def root(self, force: Floats, shift: float) -> Floats:
        """The same, whatever the signs of the curvature."""
        return np.asarray(np.linalg.solve(_shifted(self.matrix, shift + self._rounding), force))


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
            if not (rows := stiff_part(self._state).stiff_rows()).is_zero:
                return Ridge(rows)
        return None

    def _inverse(self, ridge: Ridge, shift: float) -> Solver:
        solve, basis = ridge.solver(shift), layout_of(self._state).basis
        if basis is None or not ridge.rows.outers:
            return solve
        # Parallel neurons stay so under the stiff part, so it is inverted as well outside them.
        return lambda v: basis.T @ solve(basis @ v)

    def _preconditioner(self, shift: float) -> Solver:
        state, smoothing = self._state, self._state.smoothing
        if (ridge := self._stiff_part) is None:
            return np.copy
        if smoothing not in _SOFT_CURVATURES:  # along a direction that the stiff part leaves free
            free = self._inverse(ridge, 0)(smoothing.problem.random.normal(size=len(state.point)))
            curvature = free @ hessian_times(state, free) / (free @ free)
            _SOFT_CURVATURES[smoothing] = abs(float(curvature))
        shift += _SOFT_CURVATURES[smoothing]
        if not shift / _STALE < self._shift <= shift * _STALE:
            self._shift, self._solver = shift, self._inverse(ridge, shift)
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
