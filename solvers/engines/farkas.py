"""Decide systems of homogeneous inequalities exactly, with floating point as the guide.

HiGHS proposes multipliers or a direction. Multipliers are made exact on the rows that it used, by
rounding or by an exact solve, and are accepted only if they sum exactly.
A direction is rounded, or moved exactly onto the planes that it nearly lies on, and then checked.
When neither succeeds, the exact simplex method decides, so no scale of the data can cause a wrong
answer.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from solvers.backends.highs import ConeProgram
from solvers.engines.ledger import Ledger
from solvers.exact.linalg import express, solve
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
    scaled,
    sparse,
)
from solvers.kernel.model import Model
from solvers.kernel.proof import Row, Weights
from solvers.kernel.rational import ONE, ZERO, Q

_GRID = 720720  # every denominator up to 16 divides it
_TIGHT = 1e-12  # a ray this near a plane, for their sizes, is taken to lie on it
_MINOR = 0.05  # of the largest multiplier on a conditional row
_PRUNING_TRIES, _PRUNING_REWARD = 4, 3  # pruning is dropped once it mostly fails
_NOISE = 1e-11  # a multiplier below this is the LP's rounding; columns are scaled to about 1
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
        self._program = ConeProgram(self._columns, (self.conditions != 0).tolist(), target)
        self._support: list[int] = []
        self._pruning_score = _PRUNING_TRIES

    def refute(self, active: Mask) -> Weights | None:
        """Exact multipliers that contradict the active rows, if floating point leads to any."""
        guess = self._program.solve(active, self._deadline)
        guess = None if guess is None else self._pruned(active, guess)
        self._support = [] if guess is None else np.flatnonzero(active & (guess > _NOISE)).tolist()
        if guess is None or not self._support:
            return None
        weights = self._on_grid(guess[self._support]) or self._on_support()
        return None if weights is None else self._named(weights)

    def _pruned(self, active: Mask, guess: Floats) -> Floats:
        """The least weight often takes a little of many conditional rows that it can do without.

        Leaving them out shortens the lemma, which MPECs with many pairs depend on.
        """
        is_conditional = self.conditions != 0
        is_minor = is_conditional & (guess < _MINOR * guess[is_conditional].max(initial=0))
        if self._pruning_score <= 0 or not (guess[is_minor] > _NOISE).any():
            return guess
        shorter = self._program.solve(active & ~is_minor, self._deadline)
        self._pruning_score += -1 if shorter is None else _PRUNING_REWARD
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
        columns, support = [self._columns[index] for index in chosen], set(self._support)
        separator = _snapped(columns, {0: ONE}, self._program.separator(), self._deadline)
        if separator is None:
            prefer = [position for position, index in enumerate(chosen) if index in support]
            found, separator = cone_membership(columns, {0: ONE}, self._deadline, prefer)
            if found is not None:
                return self._named({chosen[place]: value for place, value in found.items()}), {}
        assert separator is not None
        values = {s: separator[row] for s, row in self._place.items() if row in separator}
        return None, self._model.linear_part(values)

    def _on_grid(self, guess: Floats) -> Form | None:
        """Multipliers on sparse rows are nearly always small fractions of one another."""
        steps = guess / guess.min() * _GRID
        whole = np.round(steps)
        if not np.abs(steps - whole).max() < _GRID_SLACK:
            return None
        weights = {i: Q(int(w), _GRID) for i, w in zip(self._support, whole.tolist(), strict=True)}
        total = combination((w, self._columns[index]) for index, w in weights.items())
        return weights if total.keys() == {0} else None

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
    program = ConeProgram(columns, [0] * len(columns), np.array(dense(target, height), float))
    if program.solve(np.ones(len(columns), bool), deadline) is not None:
        return None
    snapped = _snapped(columns, target, program.separator(), deadline)
    return snapped or cone_membership(columns, target, deadline).separator


def _snapped(
    columns: Sequence[Form], target: Form, ray: Floats | None, deadline: Deadline
) -> Form | None:
    """An exact separator near a ray, on the planes that the ray lies on to within rounding."""
    if ray is None or not ray.any():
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


def rounded_descent(
    model: Model, variables: Sequence[int], guess: Floats, units: Sequence[Q] = ()
) -> Form | None:
    """The coarsest rounding of a floating-point direction that is exactly one of descent.

    The guess counts each variable in its entry of `units`, if these are given.
    """
    largest = np.abs(guess).max(initial=0)
    for scale in _ROUNDINGS if 0 < largest < np.inf else ():
        steps = np.round(guess / largest * scale).tolist()
        entries = zip(variables, steps, units or repeat(ONE), strict=False)
        direction = primitive({symbol: unit * int(step) for symbol, step, unit in entries if step})
        if model(direction) < 0:
            return direction
    return None
