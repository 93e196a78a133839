"""Branch and bound with linear programs, where the goal's convex part is 1.

On that surface every node may rise above its arms. That loses nothing at a convex node. A concave
one is held down by a chord, which linear programs find, and is branched on if that is not enough.
"""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from gmpy2 import mpz

from solvers.backends.highs import Solved, WarmProgram
from solvers.engines import Descent
from solvers.engines.farkas import rounded_descent
from solvers.engines.search.boxes import choose_scales, is_small_network
from solvers.engines.search.route import Attempt, GaveUp, Route, Search, is_dense
from solvers.exact.linalg import express, integer_matrix
from solvers.kernel.array_types import Floats
from solvers.kernel.cuts import Case, WholeRow, above, floors
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, combination, negated, primitive
from solvers.kernel.model import Model, Node
from solvers.kernel.proof import Cut, Cuts
from solvers.kernel.rational import ONE, Q

# A block in floats, as a linear function of its slacks.
#
# A slack is a node less one of its arms. It is never negative, and each node has one that is zero.
# Once the lines of constancy are removed, the slacks determine all symbols. So the linear
# programs need no other columns, and a slack's reduced cost is its row's multiplier in a proof.

_PIVOT = 0.1  # of the largest candidate; among those above it the sparsest row is taken
_NOISE = 1e-14  # what rounding leaves of an entry that cancels
_SINGULAR = 1e-9
_RANGE = 2.0**20  # of the weights in the gauge, either side of 1, that a linear program can use
_FLOOR = 2.0**-10  # of the gauge, for the slacks of all nodes, so that it bounds every direction


class Slacks:
    """Symbols are in units of `scales`, and slacks in those of their node: powers of two.

    Nodes count from 0 here. The slacks of node k are `spans[k]`.
    """

    def __init__(self, block: Model, deadline: Deadline) -> None:
        self.block, self.variables, self.nodes = block, block.variables(), list(block.nodes)
        self.dimension, rows = len(self.variables), floors(block)
        self.floors = [row for node in rows.values() for row in node]
        self.sizes = np.array([len(node) for node in rows.values()])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.spans = [slice(*ends) for ends in pairwise([*self.starts.tolist(), len(self.floors)])]
        place = {symbol: k for k, symbol in enumerate([*self.variables, *self.nodes])}
        merged = map(_largest_terms, block.nodes.values())
        forms = [{place[s]: c for s, c in form.items()} for form in [*merged, block.output]]
        *self.scales, goal_scale = choose_scales([{}] * self.dimension + forms, self.dimension)
        owners = np.repeat(np.arange(self.dimension, len(place)), self.sizes)
        self.units = [goal_scale, *(self.scales[k] for k in owners)]
        """Of the rule's first rows: the goal, and then the floors."""
        table = np.zeros((len(self.units), len(place)))
        for row, form, unit in zip(table, [block.output, *self.floors], self.units, strict=True):
            columns = [place[s] for s in form]
            row[columns] = [float(c * self.scales[place[s]] / unit) for s, c in form.items()]
        self._goal, self._floors = table[0], table[1:]
        self.symbols, self.equations, self.pivots = _eliminated(
            self._floors, self.dimension, deadline
        )
        """symbols @ slacks are the symbols' values, wherever equations @ slacks is zero."""
        self.goal: Floats = self._goal @ self.symbols

    def lines(self) -> list[Form]:
        """Exactly, the vectors on which all arms tie. Each ends in a variable of its own."""
        if not self.pivots:
            return []
        kernel, count = integer_matrix(self.floors, self.nodes + self.variables).nullspace()
        places = list(enumerate(self.variables, len(self.nodes)))
        vectors = (
            {x: Q(int(kernel[i, k])) for i, x in places if kernel[i, k]} for k in range(count)
        )
        return list(map(primitive, vectors))

    def gauge(self) -> Floats:
        """Weights for the slacks, whose sum measures a direction's length.

        The goal is a linear function plus a multiple of each node's mean slack. The positive
        multiples are its convex part.
        """
        left, weights = self._goal.copy(), np.zeros(len(self.nodes))
        for k in reversed(range(len(self.nodes))):
            weights[k] = left[self.dimension + k]
            left += weights[k] * self._floors[self.spans[k]].mean(axis=0)
        weights = np.clip(weights, 0, _RANGE)
        weights += _FLOOR * (weights.sum() if weights.sum() > 1 / _RANGE else 1) / len(weights)
        return short(np.repeat(weights / self.sizes, self.sizes))

    def form(self, first: int, weights: Floats) -> Form:
        """Exactly, a sum of the slacks from `first` on."""
        terms = enumerate(weights.tolist(), first)
        return combination((-Q(w) / self.units[j + 1], self.floors[j]) for j, w in terms)

    def heights(self, directions: Floats) -> Floats:
        """The goal, for each column of variables."""
        values = np.zeros((len(self._goal), directions.shape[1]))
        values[: self.dimension] = directions
        for k, span in enumerate(self.spans, self.dimension):
            values[k] = (self._floors[span] @ values).max(axis=0)
        heights: Floats = self._goal @ values
        return heights


def _largest_terms(node: Node) -> Form:
    return dict(sorted((term for arm in node for term in arm.items()), key=lambda t: abs(t[1])))


def short(values: Floats) -> Floats:
    """Nearby numbers with few digits, since a proof spells them out."""
    return np.asarray(values, np.float32).astype(float)


def _eliminated(
    floors: Floats, dimension: int, deadline: Deadline
) -> tuple[Floats, Floats, list[int]]:
    """Solve floors @ symbols + slacks = 0 for the symbols. Variables that stay free become 0."""
    count, width = floors.shape
    table, is_left = np.hstack([floors, np.eye(count)]), np.ones(count, bool)
    solved, free = {}, []
    for column in [*reversed(range(dimension, width)), *range(dimension)]:
        deadline.check()
        sizes = np.abs(table[:, column]) * is_left
        if sizes.max() < _SINGULAR:
            free.append(column)
            continue
        candidates = np.flatnonzero(sizes >= _PIVOT * sizes.max())
        row = candidates[np.count_nonzero(table[candidates], axis=1).argmin()]
        pivot, touched = table[row] / table[row, column], np.flatnonzero(table[:, column])
        changed = table[touched] - np.outer(table[touched, column], pivot)
        table[touched] = np.where(np.abs(changed) > _NOISE * np.abs(table[touched]), changed, 0)
        table[row], is_left[row], solved[column] = pivot, False, row
    symbols = np.zeros((width, count))
    symbols[list(solved)] = -table[list(solved.values()), width:]
    equations = table[is_left, width:]
    return symbols, equations / np.abs(equations).max(axis=1, keepdims=True), free


# The linear program of the present case, kept in step with the rule's exact rows.
#
# Its columns are the slacks. Its rows are a chord for each concave node, the gauge (equal to 1),
# the goal (at most 0) and the equations among the slacks. The gauge may fall short at a price, so
# every program is feasible and has dual values of moderate size. These are rounded into a leaf,
# which counts only once the checker's own arithmetic accepts it, whether or not a proof is wanted.

_PENALTY = 100  # for a gauge that falls short of 1; the goal's terms are about as large as it
_CUTOFF = 1e-3  # a margin that is ample for a leaf
_BITS = 52  # of the largest multiplier
_DUAL_NOISE = 2.0**-48  # of the largest dual value: what rounding leaves of a zero
_SUPPORT = 1e-9  # a smaller multiplier is taken for zero, when the others are made exact


class Stuck(Exception):
    """Floating point cannot settle a case."""


class Chord(NamedTuple):
    """weights . slacks <= bound, for the slacks of one node. It is the case's row `row`."""

    weights: Floats
    bound: float
    row: int


class Program:
    def __init__(self, slacks: Slacks, lines: Sequence[Form], deadline: Deadline) -> None:
        self.slacks, self._deadline = slacks, deadline
        concave = set(slacks.block.concave_nodes([slacks.block.output]))
        self.concave = [k for k, node in enumerate(slacks.nodes) if node in concave]
        self.gauge, count = slacks.gauge(), len(self.concave)
        # Twice what the gauge allows, so that no direction touches the box.
        widths = np.abs(slacks.symbols[: slacks.dimension] / self.gauge).max(axis=1)
        self._widths = np.exp2(np.ceil(np.log2(np.where(widths > 0, widths, 1))) + 1)
        self.scales = tuple(Q(w) * s for w, s in zip(self._widths, slacks.scales, strict=False))
        self.case = Case(slacks.block, map(max, lines), self.scales, [slacks.form(0, self.gauge)])
        self.chords = [Chord(np.zeros(slacks.sizes[k]), np.inf, 0) for k in self.concave]
        width = len(self.gauge)
        self._matrix = np.vstack(
            [np.zeros((count, width)), self.gauge, slacks.goal, slacks.equations]
        )
        lower, upper = np.zeros((2, len(self._matrix)))
        lower[: count + 2], upper[:count] = -np.inf, np.inf
        lower[count] = upper[count] = 1
        shortfall = np.arange(len(lower)) == count
        whole = np.column_stack([self._matrix, shortfall])
        self.solver = WarmProgram(whole, lower, upper, np.append(2 / self.gauge, 2))
        self.nonzeros = int(np.count_nonzero(self._matrix))
        self.goal_costs = self.costs(slacks.goal)
        # The inequalities are the goal, the slacks, the gauge and the chords. Each has a row of the
        # case for a positive multiplier, and perhaps one for a negative multiplier; -1 if not.
        self._rows = np.full((2, width + 2 + count), -1)
        self._rows[0, : width + 2] = np.arange(width + 2)
        self._rows[1, width + 1] = len(self.case.rows)
        powers = [
            int(u.numerator).bit_length() - int(u.denominator).bit_length() for u in slacks.units
        ]
        powers += [0] * (1 + count)
        self._shifts = max(powers) - np.array(powers)
        self._ceilings = [self.case.whole(negated(row)) for row in slacks.floors]

    def faces(self) -> Iterator[str]:
        """The leaves that show the box to be out of reach."""
        symbols = self.slacks.symbols[: self.slacks.dimension] / self._widths[:, None]
        sides = (side * symbol for symbol in symbols for side in (-1, 1))
        for gauge, side in zip(self.case.gauges[1:], sides, strict=True):
            most = max(0, (side / self.gauge).max())
            multipliers = np.r_[0, most * self.gauge - side, most, np.zeros(len(self.chords))]
            with self.assuming(self.case.whole(above(gauge, ONE))) as row:
                leaf = self.leaf(multipliers, row)
            if leaf is None:
                raise Stuck
            yield leaf

    @contextmanager
    def assuming(self, row: WholeRow) -> Iterator[int]:
        """Add a row to the case. It goes again, with all that come after it."""
        self.case.rows.append(row)
        yield (number := len(self.case.rows) - 1)
        del self.case.rows[number:]

    @contextmanager
    def on_arm(self, slack: int) -> Iterator[None]:
        """The case in which a slack is zero, for the exact rows alone."""
        with self.assuming(self._ceilings[slack]) as self._rows[1, slack + 1]:
            yield
        self._rows[1, slack + 1] = -1

    @contextmanager
    def branch(self, slack: int) -> Iterator[None]:
        """The same for the solver too. The chords that are set meanwhile end with the case."""
        before = list(self.chords)
        self.solver.hold_at_zero(slack, is_held=True)
        with self.on_arm(slack):
            yield
        self.solver.hold_at_zero(slack, is_held=False)
        for index, chord in enumerate(before):
            if self.chords[index] is not chord:
                self.set_chord(index, chord)

    def set_chord(self, index: int, chord: Chord) -> None:
        span = self.slacks.spans[self.concave[index]]
        self.chords[index], self._matrix[index, span] = chord, chord.weights
        self._rows[0, len(self.gauge) + 2 + index] = chord.row if chord.bound < np.inf else -1
        self.solver.set_row(index, chord.bound, enumerate(chord.weights.tolist(), span.start))

    def costs(self, objective: Floats) -> Floats:
        return np.append(objective, _PENALTY)

    def solve(self, costs: Floats) -> Solved:
        if (solved := self.solver.solve(costs, _CUTOFF, self._deadline)) is None:
            raise Stuck
        return solved._replace(point=solved.point[:-1])

    def multipliers(self, objective: Floats, duals: Floats) -> Floats:
        """Under these the inequalities sum to the optimum less the objective."""
        count, reduced = len(self.chords), objective - duals @ self._matrix
        reduced[np.abs(reduced) < _DUAL_NOISE * np.abs(duals).max()] = 0
        # A slack that is not held at zero can have no negative multiplier. The gauge pays for it.
        is_free = self._rows[1, 1 : len(reduced) + 1] < 0
        debt = -(reduced / self.gauge).min(initial=0, where=is_free)
        reduced += debt * self.gauge
        return np.concatenate([[-duals[count + 1]], reduced, [debt - duals[count]], -duals[:count]])

    def leaf(self, multipliers: Floats, assumed: int | None = None) -> str | None:
        """The leaf of rounded multipliers, if it holds. The row `assumed` has the multiplier 1."""
        grid = 2.0 ** (_BITS - math.frexp(max(np.abs(multipliers).max(), assumed is not None))[1])
        rows = np.where(multipliers > 0, *self._rows)
        sizes = np.rint(np.abs(multipliers) * grid)
        used = np.flatnonzero((sizes > 4) & (rows >= 0))
        pairs = zip(sizes[used].astype(np.int64).tolist(), self._shifts[used].tolist(), strict=True)
        cited, whole = rows[used].tolist(), [size << shift for size, shift in pairs]
        if assumed is not None and grid >= 1:
            cited.append(assumed)
            whole.append(int(grid) << int(self._shifts[-1]))
        return self._checked(cited, whole)

    def exact_leaf(self, multipliers: Floats) -> str | None:
        """For a case with no margin: the goal as an exact sum of the slacks that have weight."""
        used = np.flatnonzero(np.abs(multipliers[1 : len(self.gauge) + 1]) > _SUPPORT).tolist()
        forms = [self.slacks.floors[j] for j in used]
        found = express(negated(self.slacks.block.output), forms, self._deadline)
        if found is None:
            return None
        weights = primitive(
            {0: ONE} | {used[i] + 1: weight for i, weight in found.items() if weight}
        )
        cited = [int(self._rows[int(weight < 0), j]) for j, weight in weights.items()]
        whole = [abs(int(weight)) for weight in weights.values()]
        return None if min(cited) < 0 else self._checked(cited, whole)

    def _checked(self, cited: list[int], whole: list[int]) -> str | None:
        if not self.case.is_refuted(cited, whole):
            return None
        return " ".join(map("{} {!s}".format, cited, map(mpz, whole)))  # int limits the digits


# The tree of cases.

Tree: TypeAlias = list[int | Cut | str | None]

_MOST_ARMS, _MOST_VARIABLES, _MOST_NODES = 1500, 300, 500
_SET_UP_WORK, _WORK_PER_NONZERO = 30_000, 20
_ROUNDS, _GAIN = 3, 0.2  # of chords at the root, while each closes this much of the gap
_WORTH = 12  # a case gets new chords if its sibling took this many times their programs
_PULL = 8  # towards an arm; a price, unlike a bound, keeps the last basis feasible
_ROOMS = (1e-5, 1e-3, 0.1)  # by which a chord is raised, until its proof survives rounding
_LEAST_WEIGHT = 1e-6
_ZERO = 1e-7
_BATCH = 32  # points at which the goal is evaluated together; fewer at first


class _Found(Exception):
    def __init__(self, direction: Form) -> None:
        self.direction = direction


class _Branching:
    """A depth-first search. Its steps yield their work, and descent ends it by `_Found`."""

    def __init__(self, program: Program, counters: Counter[str]) -> None:
        self._program, self._slacks, self._counters = program, program.slacks, counters
        self._is_open = np.ones(len(program.concave), bool)
        self._points: list[Floats] = []
        self._solves = 0

    def refute(self, rounds: int) -> Generator[float, None, Tree]:
        """A tree for the present case, after at most so many rounds of new chords."""
        program, slacks, tree, last = self._program, self._slacks, Tree(), -np.inf
        while True:
            solved = yield from self._solve(program.goal_costs)
            if (leaf := self._leaf(solved)) is not None:
                return [*tree, leaf]
            if not rounds or solved.value < last * (1 - _GAIN):
                break
            rounds, last = rounds - 1, solved.value
            for index in np.flatnonzero(self._is_open).tolist():
                tree += yield from self._tighten(index)
        node = program.concave[index := self._chosen(solved)]
        self._counters["splits"] += 1
        self._is_open[index] = False
        worth = _WORTH * slacks.sizes[program.concave][self._is_open].sum()
        span, cases, spent = slacks.spans[node], {}, 0
        for slack in (span.start + np.argsort(solved.point[span], kind="stable")).tolist():
            start = self._solves
            with program.branch(slack):
                cases[slack] = yield from self.refute(int(spent > worth))
            spent = max(spent, self._solves - start)
        self._is_open[index] = True
        return [*tree, slacks.nodes[node], *chain.from_iterable(cases[j] for j in sorted(cases))]

    def _leaf(self, solved: Solved) -> str | None:
        if solved.value < -_ZERO:
            return None
        multipliers = self._program.multipliers(self._slacks.goal, solved.duals)
        multipliers[0] += 1
        return self._program.leaf(multipliers) or self._program.exact_leaf(multipliers)

    def _chosen(self, solved: Solved) -> int:
        """Of the concave nodes that lie above their arms, the one whose chord weighs most."""
        program = self._program
        is_above = np.minimum.reduceat(solved.point, self._slacks.starts)[program.concave] > _ZERO
        if not is_above.any():
            self._look()
        if not self._is_open.any():
            raise Stuck
        bounds = np.minimum([chord.bound for chord in program.chords], 1 / _ZERO)
        weights = (np.abs(solved.duals[: len(bounds)]) + _ZERO) * bounds * is_above
        return int(np.where(self._is_open, weights, -1).argmax())

    def _tighten(self, index: int) -> Generator[float, None, Tree]:
        """Give a node a new chord, from a program for each arm. The result proves it."""
        program, slacks = self._program, self._slacks
        span = slacks.spans[node := program.concave[index]]
        columns = range(span.start, span.stop)
        weights, heights, sums = np.ones(len(columns)), np.zeros(len(columns)), []
        for arm, slack in enumerate(columns):
            objective = np.zeros(len(program.gauge))
            objective[span] = -1
            pulled = objective.copy()
            pulled[slack] += _PULL * len(columns)
            solved = yield from self._solve(program.costs(pulled))
            heights[arm] = max(-solved.value, 0)
            with program.on_arm(slack):
                sums.append(program.multipliers(objective, solved.duals))
        if len(columns) == 2 and heights.any():
            # On each arm only the other slack is left, so the same sums serve for any weights.
            weights = short(np.maximum(heights / heights.sum(), _LEAST_WEIGHT))
            heights *= weights[::-1]
            for arm, slack in enumerate(columns):
                sums[arm] *= weights[1 - arm]
                sums[arm][1 + slack] += weights[1 - arm] - weights[arm]
        form, height = slacks.form(span.start, weights), heights.max()
        for room in _ROOMS:
            bound = float(short(height + room * (height + 1 / program.gauge.sum())))
            leaves = Tree()
            with program.assuming(program.case.whole(row := above(form, Q(bound)))) as assumed:
                for slack, multipliers in zip(columns, sums, strict=True):
                    with program.on_arm(slack):
                        leaves.append(program.leaf(multipliers, assumed))
            if None not in leaves:
                self._counters["chords"] += 1
                program.case.rows.append(program.case.whole(negated(row)))
                program.set_chord(index, Chord(weights, bound, len(program.case.rows) - 1))
                return [Cut(form, Q(bound)), slacks.nodes[node], *leaves]
        return []

    def _solve(self, costs: Floats) -> Generator[float, None, Solved]:
        program, before = self._program, self._program.solver.iterations
        solved = program.solve(costs)
        self._solves += 1
        self._counters["LPs"] += 1
        if solved.value < _ZERO:
            self._points.append(solved.point)
            if len(self._points) >= min(_BATCH, self._solves // 2):
                self._look()
        yield 300 + program.nonzeros * (0.1 + 0.01 * (program.solver.iterations - before))
        return solved

    def _look(self) -> None:
        """Evaluate the goal where the programs had their solutions."""
        if not self._points:
            return
        slacks = self._slacks
        directions = slacks.symbols[: slacks.dimension] @ np.array(self._points).T
        self._points.clear()
        heights = slacks.heights(directions)
        if heights.min() < 0:
            lowest = directions[:, heights.argmin()]
            if direction := rounded_descent(slacks.block, slacks.variables, lowest, slacks.scales):
                raise _Found(direction)


def _applies(block: Model, _: Deadline) -> bool:
    return (
        0 < len(block.nodes) <= _MOST_NODES
        and int(np.maximum(block.table.sizes, 2).sum()) <= _MOST_ARMS
        and 0 < len(block.variables()) <= _MOST_VARIABLES
    )


def _share(block: Model) -> float:
    return 6 if is_dense(block) and not is_small_network(block) else 0.2


def _search(attempt: Attempt) -> Search:
    block = attempt.block
    yield _SET_UP_WORK + _WORK_PER_NONZERO * block.nonzeros()
    slacks = Slacks(block, attempt.deadline)
    lines = slacks.lines()
    for line in lines:
        if slope := block(line):
            return Descent(line if slope < 0 else negated(line))
    program = Program(slacks, lines, attempt.deadline)
    case = program.case
    try:
        with program.assuming(case.whole(above(case.gauges[0], ONE))):
            tree = yield from _Branching(program, attempt.counters).refute(_ROUNDS)
        for leaf in program.faces():
            tree.append(leaf)
            yield 100 + 0.2 * block.nonzeros()
    except _Found as found:
        return Descent(found.direction)
    except Stuck:
        return GaveUp()
    gauges = (case.gauges[0],)
    return attempt.proved(Cuts(block.output, tuple(lines), program.scales, gauges, (None, *tree)))


ROUTE = Route("cuts", _applies, _search, share=_share)
