"""One program over the rows that always hold: no node is below any of its arms.

Nonnegative multipliers write a function as rest + the sum of multiplier * (node - arm). The sum is
never negative, so a rest of zero rules out descent, and a linear rest is a subgradient. A convex
function has all its subgradients in this form. The program makes the rest as small as it can.

An absolute value that only the output uses has two multipliers with a known sum. It takes one
bounded column and no row, so one dense layer is a box-constrained system over its variables.
Floating point proposes the multipliers. Those at a bound stay there, one exact solve corrects the
others, and the rest is then computed exactly, whatever the guess was worth.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from solvers.backends.highs import ElasticProgram
from solvers.engines.farkas import rounded_descent
from solvers.engines.ledger import term_rows
from solvers.exact.linalg import express, solve, transposed
from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, negated, plus, substituted
from solvers.kernel.integers import Indices
from solvers.kernel.lists import compact, owners_of, starts_of
from solvers.kernel.model import Model, Node, NodeTable, arms
from solvers.kernel.proof import Weights
from solvers.kernel.rational import ONE, ZERO, Q, approximate
from solvers.kernel.rows import Rows

_FLOAT_RANGE = 1e100  # products of two scales must stay within doubles
_ROUNDS = 4  # of refinement; each sees `_ZOOM` times more closely than the last
_ZOOM = 2.0**20
_GRID = 2.0**-40  # of a guess, in the program's units; finer digits are noise
_NOISE = 1e-9  # in the program's units, where entries are about 1
_NODE_PRICE = 1024.0  # a node in the rest is far worse than a variable


class Split(NamedTuple):
    """output = rest - the weighted sum of the floors, exactly."""

    rest: Form
    floors: Weights


def is_convex(model: Model) -> bool:
    """Whether intervals show that the output never falls as a node rises, which makes it convex.

    Unlike `Model.concave_nodes`, this sees that z + abs(z) rises with z.
    """
    table = model.table
    is_switch = np.repeat(np.append(table.sizes[:-1] == 1, False), table.sizes)
    raises = (table.rows.numerators > 0) & ~np.repeat(is_switch, table.rows.lengths)
    is_raised = np.zeros(len(table), bool)
    is_raised[table.positions(table.rows.symbols[raises])] = True
    if not is_raised[:-1].all():  # this rules out most large models without making their forms
        return False
    low, high = dict(model.output), dict(model.output)
    for symbol, node in reversed(list(model.nodes.items())):
        if low.get(symbol, ZERO) < 0:
            return False
        if model.is_flat(symbol):
            continue
        ends = low.get(symbol, ZERO), high.get(symbol, ZERO)
        for cited, column in transposed(node).items():
            if cited >= model.dimension:
                slopes = list(column.values())
                if len(node) == 1 or len(column) < len(node):
                    slopes.append(-slopes[0] if len(node) == 1 else ZERO)
                low[cited] = low.get(cited, ZERO) + min(end * min(slopes) for end in ends)
                high[cited] = high.get(cited, ZERO) + max(end * max(slopes) for end in ends)
    return True


def descent_near(model: Model, point: Form, deadline: Deadline) -> Form | None:
    """Seek descent of a convex function above the model that equals it on a point's piece.

    Wherever a node would lower the output, the arm that it takes at the point stands in for it.
    """
    values, taken, nodes = model.values(point), dict[int, Form](), dict[int, Node]()

    def raised(form: Form) -> Form:
        return substituted(form, {s: taken[s] for s, c in form.items() if c < 0 and s in taken})

    for symbol, node in model.nodes.items():
        deadline.check()
        nodes[symbol] = tuple(map(raised, arms(node)))
        arm = next(arm for arm in arms(node) if dot(arm, values) == values[symbol])
        taken[symbol] = negated(raised(negated(arm)))
    convex = Model(model.dimension, nodes, {}).with_output(raised(model.output))
    return Epigraph(convex, deadline).decide()[1]


def stranded(model: Model) -> int:
    """How many nodes lower the output and are used by no other, so that no row holds them down."""
    table = model.table
    output = table.rows.between(len(table.rows) - 1, len(table.rows))
    lowering = table.positions(output.symbols[output.numerators < 0])
    return int(np.count_nonzero(~_is_cited(table)[lowering[lowering >= 0]]))


def _is_cited(table: NodeTable) -> Mask:
    """For each node, whether another uses it."""
    is_cited = np.zeros(len(table), bool)
    is_cited[table.positions(table.rows.symbols[: table.rows.starts[-2]])] = True
    return is_cited[:-1]  # the last place is the output's, and a variable's -1


class Epigraph:
    """The program of one model. Every method may fail, and then returns None."""

    def __init__(self, model: Model, deadline: Deadline) -> None:
        self._model, self._deadline = model, deadline
        table = model.table
        symbols, sizes = table.symbols[:-1], table.sizes[:-1]
        is_raised = np.array([model.output.get(s, ZERO) > 0 for s in symbols.tolist()], bool)
        is_box = (sizes == 1) & ~_is_cited(table) & is_raised

        counts = np.where(is_box, 1, np.maximum(2, sizes))
        owners = owners_of(starts_of(counts))
        self._nodes, self._arms = (
            symbols[owners],
            np.arange(len(owners)) - starts_of(counts)[owners],
        )
        is_negated = self._arms >= sizes[owners]
        forms = table.rows.take(table.starts[owners] + self._arms - is_negated)
        signs = np.repeat(np.where(is_negated, -1, 1), forms.lengths)
        self._columns = forms.with_numerators(forms.numerators * signs)
        if not is_box.all():
            self._columns += -Rows.units(self._nodes).where(~is_box[owners])
        self._limits = {
            column: model.output[self._nodes.item(column)]
            for column in np.flatnonzero(is_box[owners]).tolist()
        }
        boxed = set(symbols[is_box].tolist())
        self._start = {s: value for s, value in model.output.items() if s not in boxed}
        self._symbols, places = compact(
            np.append(self._columns.symbols, np.array(list(self._start), np.int64))
        )
        self._is_variable = self._symbols < model.dimension
        self._matrix = self._scaled_matrix(places[: len(self._columns.symbols)])

    def decide(self) -> tuple[Weights | None, Form | None]:
        """Floors that sum to minus the output, or else a direction of descent."""
        if self._matrix is None:
            return None, None
        program = ElasticProgram(self._matrix, np.where(self._is_variable, 1.0, np.inf))
        variables = self._symbols[self._is_variable].tolist()
        for shares, free, residual, duals in self._guesses(program):
            if np.abs(residual).max(initial=0) > _NOISE:
                guess = (duals / self._row_sizes)[self._is_variable]
                if (direction := rounded_descent(self._model, variables, guess)) is not None:
                    return None, direction
                if -duals @ residual > 1:  # far from zero, even at this magnification
                    break
            elif (split := self._cancelling(shares, free, set())) is not None:
                return split.floors, None
        return None, None

    def sparsest(self) -> Split | None:
        """A split whose rest has few terms, and above all few nodes."""
        if self._matrix is None:
            return None
        program = ElasticProgram(self._matrix, np.where(self._is_variable, 1.0, _NODE_PRICE))
        for shares, free, residual, _ in self._guesses(program):
            kept = set(self._symbols[np.abs(residual) > _NOISE].tolist())
            return self._cancelling(shares, free, kept)
        return None

    def shortest(self) -> Iterator[Split]:
        """Splits with a linear rest that is likely the shortest; the caller confirms that."""
        if self._matrix is None or not self._is_variable.any():
            return
        sizes = self._row_sizes / self._row_sizes[self._is_variable].max()
        costs = np.where(self._is_variable, sizes**2, np.inf)
        for shares, free, _, _ in self._guesses(ElasticProgram(self._matrix, costs, squared=True)):
            if (split := self._projected(shares, free)) is not None:
                yield split

    def _scaled_matrix(self, places: Indices) -> csc_array | None:
        """The columns in floating point, with rows and columns scaled by powers of two."""
        columns = self._columns
        if object in (columns.numerators.dtype, columns.denominators.dtype):
            entries = np.array([approximate(v) for form in columns for v in form.values()])
        else:
            entries = columns.numerators / np.repeat(columns.denominators, columns.lengths)
        others = [approximate(value) for value in self._model.output.values()]
        sizes = np.abs(np.append(entries, others))
        if not ((sizes > 1 / _FLOAT_RANGE) & (sizes < _FLOAT_RANGE)).all():
            return None
        self._column_sizes = _largest(entries, columns.owners, len(columns))
        entries = entries / self._column_sizes[columns.owners]
        self._row_sizes = _largest(entries, places, len(self._symbols))
        shape = len(self._symbols), len(columns)
        return csc_array((entries / self._row_sizes[places], places, columns.starts), shape)

    def _guesses(self, program: ElasticProgram) -> Iterator[tuple[Form, list[int], Floats, Floats]]:
        """Multipliers, those off their bounds, and the program's residual and dual values.

        Each round solves for a magnified correction to the last, which floating point can see.
        """
        assert self._matrix is not None
        shares: Form = {}
        unit = 0.0
        for _ in range(_ROUNDS):
            rest = self._rest(shares)
            target = np.array([-approximate(rest.get(s, ZERO)) for s in self._symbols.tolist()])
            target /= self._row_sizes
            lower, upper = np.zeros(len(self._nodes)), np.full(len(self._nodes), np.inf)
            for column in shares.keys() | self._limits.keys():
                share = shares.get(column, ZERO)
                lower[column] = -self._limits.get(column, ZERO) - share
                upper[column] = self._limits[column] - share if column in self._limits else np.inf
            lower, upper = lower * self._column_sizes, upper * self._column_sizes
            largest = np.abs(target).max(initial=0) or np.abs(lower).max(initial=0)
            unit = unit / _ZOOM or math.ldexp(1, math.frexp(largest)[1])
            target, lower, upper = target / unit, lower / unit, upper / unit
            if (found := program.solve(target, lower, upper, self._deadline)) is None:
                return
            moves, duals = found
            is_low, is_high = moves <= lower + _GRID, moves >= upper - _GRID
            steps = np.round(moves / _GRID) * _GRID * unit / self._column_sizes
            free = np.flatnonzero(~is_low & ~is_high).tolist()
            shares = {c: shares.get(c, ZERO) + Q(steps.item(c)) for c in free}
            for column, limit in self._limits.items():
                if column not in shares:
                    shares[column] = -limit if is_low[column] else limit
            yield shares, free, self._matrix @ moves - target, duals

    def _rest(self, shares: Form) -> Form:
        weights = Rows.of([{column: share for column, share in shares.items() if share}])
        return plus(self._start, ONE, (weights @ self._columns)[0])

    def _cancelling(self, shares: Form, free: list[int], kept: set[int]) -> Split | None:
        """Correct the free multipliers so that the rest holds none but the kept symbols."""
        rest, *forms = (
            {symbol: value for symbol, value in form.items() if symbol not in kept}
            for form in (self._rest(shares), *self._columns.take(np.array(free, np.int64)))
        )
        moves = express(negated(rest), forms, self._deadline)
        if moves is None:
            return None
        return self._split(plus(shares, ONE, {free[i]: move for i, move in moves.items()}))

    def _projected(self, shares: Form, free: list[int]) -> Split | None:
        """Correct the free multipliers so that the rest is linear, and as short as they allow.

        The unknowns are the moves and, for each symbol, the rest's entry or a node's dual value.
        """
        rest, forms = self._rest(shares), list(self._columns.take(np.array(free, np.int64)))
        first = max(self._symbols.tolist()) + 1
        by_symbol, symbols = transposed(forms), self._symbols.tolist()
        equations = [
            {first + index: value for index, value in by_symbol.get(symbol, {}).items()}
            | ({symbol: -ONE} if symbol < self._model.dimension else {})
            for symbol in symbols
        ]
        targets = [-rest.get(symbol, ZERO) for symbol in symbols] + [ZERO] * len(forms)
        found = solve(equations + forms, targets, self._deadline)
        if found is None:
            return None
        moves = {free[index - first]: move for index, move in found.items() if index >= first}
        return self._split(plus(shares, ONE, moves))

    def _split(self, shares: Form) -> Split | None:
        floors: Weights = {}
        for column, limit in self._limits.items():
            if abs(share := shares.get(column, ZERO)) > limit:
                return None
            floors |= term_rows(self._nodes.item(column), -share, limit)
        for column in sorted(shares.keys() - self._limits.keys()):
            if shares[column] < 0:
                return None
            if shares[column]:
                floors["floor", self._nodes.item(column), self._arms.item(column)] = shares[column]
        return Split(self._rest(shares), floors)


def _largest(entries: Floats, groups: Indices, count: int) -> Floats:
    """For each group, the power of two just above its largest entry; 1 if it has none."""
    sizes = np.zeros(count)
    np.maximum.at(sizes, groups, np.abs(entries))
    return np.asarray(np.ldexp(1.0, np.frexp(sizes)[1]))
