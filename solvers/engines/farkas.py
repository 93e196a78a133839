"""Decide systems of homogeneous inequalities exactly, with floating point as the guide.

HiGHS proposes multipliers or a direction. Multipliers are made exact on the rows that it used, by
an integer kernel, by rounding or by an exact solve, and are accepted only if they sum exactly.
A direction is rounded, or moved exactly onto the planes that it nearly lies on, and then checked.
When neither succeeds, the exact simplex method decides, so no scale of the data can cause a wrong
answer.
"""

from collections.abc import Iterator, Sequence

import flint
import numpy as np

from solvers.backends.highs import ConeProgram
from solvers.engines.ledger import Ledger
from solvers.exact.linalg import elimination_work, express, solve
from solvers.exact.simplex import cone_membership
from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import (
    Form,
    combination,
    dense,
    dot,
    negated,
    plus,
    primitive,
    primitive_factor,
    scaled,
    sparse,
)
from solvers.kernel.model import Model
from solvers.kernel.proof import Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q

_GRID = 720720  # every denominator up to 16 divides it
_SMALL = 48  # symbols, up to which dense integer algebra is the faster
_SMALL_WORK = 2e6  # for each column; beyond it, a kernel could outlast the deadline
_TIGHT = 1e-12  # a ray this near a plane, for their sizes, is taken to lie on it
_MINOR = 0.05  # of the largest multiplier on a conditional row
_NOISE = 1e-11  # a multiplier below this is the LP's rounding; columns are scaled to about 1
_GRID_TRIES, _GRID_REWARD = (
    4,
    3,
)  # rounding to the grid, or pruning, is dropped once it mostly fails
_GRID_SLACK = 1e-2  # of a grid step; a guess further off is not worth the exact check
_ROUNDINGS = (1, 12, 840, 2**20, 2**50)  # of a direction: signs, small fractions, all the digits


class RowSystem:
    """Rows that can be switched on and off between questions.

    By Motzkin's theorem the active rows have no common solution exactly when nonnegative
    multipliers, of total weight 1 on the strict rows, sum them to zero. The program looks for
    such multipliers with the least weight on conditional rows, which keeps lemmas short.
    """

    def __init__(self, ledger: Ledger, rows: Sequence[Row], deadline: Deadline) -> None:
        self.rows = rows
        self._model = ledger.model
        self._deadline = deadline
        conditions = [ledger.condition(row) for row in rows]
        self.conditions = np.array([0 if c in ledger.facts else c for c in conditions], np.int64)
        self._place: dict[int, int] = {}  # row 0 of the program sums the strict multipliers
        self._scales: list[Q] = []
        self._columns: list[Form] = []
        for row in rows:
            deadline.check()
            form, strict = ledger.inequality(row)
            scale = _binary_scale(form)
            column = {
                self._place.setdefault(symbol, len(self._place) + 1): value * scale
                for symbol, value in form.items()
            }
            self._scales.append(scale)
            self._columns.append({**column, 0: ONE} if strict else column)
        target = np.zeros(len(self._place) + 1)
        target[0] = 1
        self._program = ConeProgram(
            [{row: float(value) for row, value in column.items()} for column in self._columns],
            (self.conditions != 0).tolist(),
            target,
        )
        self._support: list[int] = []
        self._grid_score = self._pruning_score = _GRID_TRIES
        self._table: list[list[int]] | None = None
        if len(self._place) <= _SMALL and (
            elimination_work(self._columns, len(target)) < _SMALL_WORK * len(self._columns)
        ):
            factors = [primitive_factor(column) for column in self._columns]
            self._table_scales = [f * s for f, s in zip(factors, self._scales, strict=True)]
            self._table = [
                [int(value * factor) for value in dense(column, len(target))]
                for column, factor in zip(self._columns, factors, strict=True)
            ]

    def refute(self, active: Mask) -> Weights | None:
        """Exact multipliers that contradict the active rows, if floating point leads to any."""
        self._support = []
        guess = self._program.solve(active, self._deadline)
        if guess is None:
            return None
        guess = self._pruned(active, guess)
        self._support = np.flatnonzero(active & (guess > _NOISE)).tolist()
        if self._table is not None:
            return self._from_kernel(self._table)
        weights = self._on_grid(guess[self._support]) or self._on_support()
        return None if weights is None else self._named(weights)

    def _pruned(self, active: Mask, guess: Floats) -> Floats:
        """The least weight often takes a little of many conditional rows that it can do without."""
        is_conditional = self.conditions != 0
        is_minor = is_conditional & (guess < _MINOR * guess[is_conditional].max(initial=0))
        if self._pruning_score <= 0 or not (guess[is_minor] > _NOISE).any():
            return guess
        shorter = self._program.solve(active & ~is_minor, self._deadline)
        self._pruning_score += -1 if shorter is None else _GRID_REWARD
        return guess if shorter is None else shorter

    def descent(self) -> Form | None:
        """After `refute` fails: a checked descent direction, if floating point leads to one."""
        ray = self._program.separator()
        if ray is None:
            return None
        variables = [symbol for symbol in self._place if symbol < self._model.dimension]
        guess = ray[[self._place[symbol] for symbol in variables]] * np.sign(ray[0])
        return rounded_descent(self._model, variables, guess)

    def decide(self, active: Mask) -> tuple[Weights | None, Form]:
        """Multipliers, or else a direction: one of descent, or one that meets the rows."""
        for is_retry in (False, True):
            if is_retry:
                self._program.start_afresh()
            if (weights := self.refute(active)) is not None:
                return weights, {}
            if (direction := self.descent()) is not None:
                return None, direction
        chosen = np.flatnonzero(active).tolist()
        if (ray := self._program.separator()) is not None:
            columns = [self._columns[index] for index in chosen]
            if snapped := _snapped(columns, {0: ONE}, ray, self._deadline):
                return None, self._direction(snapped)
        support = set(self._support)
        found, separator = cone_membership(
            [self._columns[index] for index in chosen],
            {0: ONE},
            self._deadline,
            prefer=[position for position, index in enumerate(chosen) if index in support],
        )
        if found is not None:
            return self._named({chosen[position]: value for position, value in found.items()}), {}
        assert separator is not None
        return None, self._direction(separator)

    def _direction(self, separator: Form) -> Form:
        variables = ((s, row) for s, row in self._place.items() if s < self._model.dimension)
        return {symbol: separator[row] for symbol, row in variables if row in separator}

    def _from_kernel(self, table: list[list[int]]) -> Weights | None:
        """The columns of a basic solution have one dependence, which FLINT finds at once."""
        if not self._support:
            return None
        kernel, nullity = (
            flint.fmpz_mat([table[i][1:] for i in self._support]).transpose().nullspace()
        )
        if nullity != 1:
            return None
        found = {index: int(kernel[place, 0]) for place, index in enumerate(self._support)}
        strictness = sum(weight * table[index][0] for index, weight in found.items())
        if not strictness or any(weight * strictness < 0 for weight in found.values()):
            return None
        return {self.rows[i]: abs(w) * self._table_scales[i] for i, w in found.items() if w}

    def _on_grid(self, guess: Floats) -> Form | None:
        """Multipliers on sparse rows are nearly always small fractions of one another."""
        if self._grid_score <= 0 or not len(guess):
            return None
        steps = guess / guess.min() * _GRID
        whole = np.round(steps)
        self._grid_score -= 1
        if not np.abs(steps - whole).max() < _GRID_SLACK:
            return None
        weights = {i: Q(int(w), _GRID) for i, w in zip(self._support, whole.tolist(), strict=True)}
        if combination((w, self._columns[index]) for index, w in weights.items()).keys() != {0}:
            return None
        self._grid_score += _GRID_REWARD
        return weights

    def _on_support(self) -> Form | None:
        found = express({0: ONE}, [self._columns[i] for i in self._support], self._deadline)
        if found is None or min(found.values()) < 0:
            return None
        return {self._support[position]: value for position, value in found.items()}

    def _named(self, weights: Form) -> Weights:
        return {self.rows[index]: value * self._scales[index] for index, value in weights.items()}


def likely_separator(generators: Sequence[Form], target: Form, deadline: Deadline) -> Form | None:
    """The exact separator of `cone_membership`. None is only a floating-point claim."""
    if not target:
        return None
    *columns, target = (scaled(_binary_scale(form), form) for form in (*generators, target))
    height = max(max(form, default=0) for form in (*columns, target)) + 1
    program = ConeProgram(
        [{row: float(value) for row, value in column.items()} for column in columns],
        [0] * len(columns),
        np.array(dense(target, height), float),
    )
    if program.solve(np.ones(len(columns), bool), deadline) is not None:
        return None
    if (ray := program.separator()) is not None and (y := _snapped(columns, target, ray, deadline)):
        return y
    return cone_membership(columns, target, deadline).separator


def _snapped(columns: Sequence[Form], target: Form, ray: Floats, deadline: Deadline) -> Form | None:
    """An exact separator near a ray, on the planes that the ray lies on to within rounding."""
    if not ray.any():
        return None
    guess = sparse(map(Q, np.round(ray / np.abs(ray).max() * 2.0**50).tolist()))
    guess = guess if dot(target, guess) > 0 else negated(guess)
    tight = [column for column in columns if dot(column, guess) > -_TIGHT * 2.0**50]
    shift = solve([*tight, target], [*(-dot(column, guess) for column in tight), ZERO], deadline)
    if shift is None:
        return None
    found = plus(guess, ONE, shift)
    is_separator = dot(target, found) > 0 and all(dot(column, found) <= 0 for column in columns)
    return primitive(found) if is_separator else None


def _binary_scale(form: Form) -> Q:
    """A power of two that brings the largest coefficient near 1."""
    largest = max(map(abs, form.values()), default=ONE)
    return Q(2) ** (largest.denominator.bit_length() - largest.numerator.bit_length())


def rounded_descent(model: Model, variables: Sequence[int], guess: Floats) -> Form | None:
    """The coarsest rounding of a floating-point direction that is exactly one of descent."""
    return next((d for d in _roundings(variables, guess) if model(d) < 0), None)


def _roundings(variables: Sequence[int], guess: Floats) -> Iterator[Form]:
    largest = np.abs(guess).max(initial=0)
    if 0 < largest < np.inf:
        for scale in _ROUNDINGS:
            entries = zip(variables, np.round(guess / largest * scale).tolist(), strict=True)
            yield primitive({symbol: Q(int(value)) for symbol, value in entries if value})
