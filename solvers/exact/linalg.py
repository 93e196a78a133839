"""Exact linear systems: sparse elimination for as long as it stays sparse, then FLINT.

Pivots go first to symbols that one row holds, and then to the shortest rows, which causes little
fill. Once even the shortest row is long, the rest is scaled to integers for FLINT's dense
elimination. Both stages use only exact row operations, which keep the solutions and the rank; the
thresholds affect speed alone.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import flint

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, add_into, dot, negated, primitive_factor
from solvers.kernel.model import CONSTANT
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.runtime.watchdog import interruptible

_DENSE_FROM = 9  # entries in the shortest row; from here on, pivots fill the table quickly
_DENSE_CELLS = 250_000  # a table this small is cheap however few entries it holds
_DENSE_SHARE = 0.1  # a larger one goes to FLINT once its shortest row is this full
_PRIME = 2**61 - 1  # fits a machine word, and is too large to divide a minor by chance


def from_flint(value: Any) -> Q:
    return Q(int(value.p), int(value.q))


def to_flint(value: Q) -> flint.fmpq:
    return flint.fmpq(int(value.numerator), int(value.denominator))


def integer_matrix(forms: Sequence[Form], symbols: Sequence[int]) -> flint.fmpz_mat:
    """The forms as rows over the given symbols, each scaled to coprime integers."""
    width = len(symbols)
    position = {symbol: index for index, symbol in enumerate(symbols)}
    cells = [0] * (len(forms) * width)
    for index, form in enumerate(forms):
        factor = primitive_factor(form)
        for symbol, value in form.items():
            cells[index * width + position[symbol]] = int(value * factor)
    return flint.fmpz_mat(len(forms), width, cells)


def solve(forms: Sequence[Form], targets: Sequence[Q], deadline: Deadline = NEVER) -> Form | None:
    """Some x with form . x = target for every pair, or None if there is none."""
    equations = [
        {**form, CONSTANT: -target} if target else dict(form)
        for form, target in zip(forms, targets, strict=True)
    ]
    pivots, rest = _eliminate(equations, deadline)
    solution = _solve_dense(rest, deadline)
    if solution is None:
        return None
    solution[CONSTANT] = ONE
    for symbol, equation in reversed(pivots):
        if excess := dot(equation, solution):
            solution[symbol] = -excess / equation[symbol]
    del solution[CONSTANT]
    return solution


def express(target: Form, forms: Sequence[Form], deadline: Deadline = NEVER) -> Form | None:
    """Coefficients, by position, that combine the forms into the target; None if none do."""
    equations: dict[int, Form] = {symbol: {} for symbol in target} | transposed(forms)
    return solve(list(equations.values()), [target.get(s, ZERO) for s in equations], deadline)


class Span:
    """A few long forms in echelon shape, for expressing others in terms of them."""

    def __init__(self, forms: Iterable[Form] = ()) -> None:
        self._rows: list[tuple[int, Form, Form]] = []  # pivot, reduced form, its recipe
        self._added = 0
        for form in forms:
            self.add(form)

    def add(self, form: Form) -> bool:
        """Add a form; true if it is independent of the earlier ones."""
        rest, recipe = self._reduce(form)
        if rest:
            self._rows.append((next(iter(rest)), rest, {**negated(recipe), self._added: ONE}))
        self._added += 1
        return bool(rest)

    def express(self, target: Form) -> Form | None:
        rest, recipe = self._reduce(target)
        return None if rest else recipe

    def _reduce(self, form: Form) -> tuple[Form, Form]:
        rest = dict(form)
        recipe: Form = {}
        for pivot, row, row_recipe in self._rows:
            if pivot in rest:
                factor = rest[pivot] / row[pivot]
                add_into(rest, -factor, row)
                add_into(recipe, factor, row_recipe)
        return rest, recipe


def rank(forms: Sequence[Form], deadline: Deadline = NEVER) -> int:
    pivots, rest = _eliminate([dict(form) for form in forms], deadline)
    return len(pivots) + len(pivot_symbols(rest, deadline))


def pivot_symbols(forms: Sequence[Form], deadline: Deadline) -> list[int]:
    """As many symbols as the forms' rank, on which the forms have that rank; early ones first."""
    if not (symbols := sorted(set[int]().union(*forms))):
        return []
    table = integer_matrix(forms, symbols)

    def find() -> list[int]:
        # A rank can only fall modulo a prime, so a full one there is the true one.
        echelon, height = flint.nmod_mat(table, _PRIME).rref()
        if height < min(len(forms), len(symbols)):
            echelon, _, height = table.rref()
        return [symbols[column] for column in _leading_columns(echelon, height)]

    return interruptible(find, elimination_work(forms, len(symbols)), deadline)


def elimination_work(forms: Sequence[Form], width: int) -> float:
    """About how many word operations exact elimination takes: minors grow with their order."""
    order = min(len(forms), width)
    words = 1 + order * max(map(_integer_bits, forms), default=0) / 64
    return len(forms) * width * order * math.pow(words, 1.5)


def _integer_bits(form: Form) -> int:
    return int(max(map(abs, form.values()), default=ZERO) * primitive_factor(form)).bit_length()


def _leading_columns(echelon: Any, height: int) -> Iterator[int]:
    column = 0
    for row in range(height):
        while echelon[row, column] == 0:
            column += 1
        yield column


def _eliminate(rows: list[Form], deadline: Deadline) -> tuple[list[tuple[int, Form]], list[Form]]:
    """Pivot in place where it causes little fill; return the pivots and the rows left over."""
    holders: dict[int, set[int]] = {}
    for index, row in enumerate(rows):
        for symbol in row:
            holders.setdefault(symbol, set()).add(index)
    holders.pop(CONSTANT, None)
    lonely = [symbol for symbol, held in holders.items() if len(held) == 1]
    shortest = [(len(row), index) for index, row in enumerate(rows)]
    heapq.heapify(shortest)
    live = set(range(len(rows)))
    pivots: list[tuple[int, Form]] = []
    while lonely or shortest:
        deadline.check()
        if lonely:
            symbol = lonely.pop()
            if len(holders[symbol]) != 1:
                continue
            (index,) = holders[symbol]
        else:
            length, index = heapq.heappop(shortest)
            if index not in live or length != len(rows[index]) or rows[index].keys() <= {CONSTANT}:
                continue
            width = len(holders) - len(pivots)
            suits_flint = len(live) * width <= _DENSE_CELLS or length >= _DENSE_SHARE * width
            if length >= _DENSE_FROM and suits_flint:
                break
            symbol = min(rows[index].keys() - {CONSTANT}, key=lambda s: len(holders[s]))
        pivot = rows[index]
        pivots.append((symbol, pivot))
        live.remove(index)
        touched = pivot.keys() - {CONSTANT}
        for other in holders[symbol] - {index}:
            row = rows[other]
            add_into(row, -row[symbol] / pivot[symbol], pivot)
            heapq.heappush(shortest, (len(row), other))
            for used in touched:
                if used in row:
                    holders[used].add(other)
                else:
                    holders[used].discard(other)
        for used in touched:
            holders[used].discard(index)
            if len(holders[used]) == 1:
                lonely.append(used)
    return pivots, [rows[index] for index in sorted(live) if rows[index]]


def _solve_dense(equations: list[Form], deadline: Deadline) -> Form | None:
    if not equations:
        return {}
    symbols = sorted(set[int]().union(*equations) - {CONSTANT})

    def find() -> Form | None:
        echelon, denominator, height = integer_matrix(equations, [*symbols, CONSTANT]).rref()
        solution: Form = {}
        for row, column in enumerate(_leading_columns(echelon, height)):
            if column == len(symbols):
                return None
            if constant := int(echelon[row, len(symbols)]):
                solution[symbols[column]] = Q(-constant, int(denominator))
        return solution

    return interruptible(find, elimination_work(equations, len(symbols) + 1), deadline)


def ratio(form: Form, parallel: Form) -> Q:
    """The factor with form = factor * parallel."""
    symbol = next(iter(parallel))
    return form[symbol] / parallel[symbol]


def transposed(forms: Sequence[Form]) -> dict[int, Form]:
    """For each symbol, its coefficient in each form."""
    columns: dict[int, Form] = {}
    for index, form in enumerate(forms):
        for symbol, value in form.items():
            columns.setdefault(symbol, {})[index] = value
    return columns
