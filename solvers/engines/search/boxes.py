"""Branch and bound on the faces of a box, for blocks in few variables.

By homogeneity it is enough to search the surface of a box. There every switch has an interval, so
every absolute value lies in a triangle, and the goal has a linear lower bound. A case whose bound
is negative is split, on a variable or on a kink. Floats choose the multipliers and the splits; a
case is closed only by the checker's own integer rule, whether or not a proof is wanted. That rule
needs a margin, so the route gives up on a goal that is zero along some ray.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from solvers.engines import Descent
from solvers.engines.epigraph import descent_near
from solvers.engines.farkas import rounded_descent
from solvers.engines.search.route import Attempt, GaveUp, Route, Search
from solvers.kernel.array_types import Floats
from solvers.kernel.boxes import (
    GRID,
    HINT_GRID,
    NO_HINT,
    BoxBounds,
    RoundedGoal,
    Table,
    numbered_forms,
    product,
    symbol_count,
)
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.model import Model
from solvers.kernel.proof import Boxes
from solvers.kernel.rational import Q

# Powers of two that bring every symbol to a size of about 1, where the rule's grid is finest.
#
# Everything is done on logarithms, so coefficients may lie far outside the range of doubles.

_SWEEPS = 20  # of balancing; only orders of magnitude matter
_COARSENESS = 4  # variables of about one size keep the cube, which often suits their function
_SAMPLES = 64


def choose_scales(forms: Sequence[Form], dimension: int) -> tuple[Q, ...]:
    logs, signs = np.zeros((2, len(forms), len(forms)))
    for k, form in enumerate(forms):
        logs[k, list(form)] = [_log(value) for value in form.values()]
        signs[k, list(form)] = [1 if value > 0 else -1 for value in form.values()]
    powers = np.zeros(len(forms))
    powers[:dimension] = _balanced(logs, np.abs(signs), dimension)
    values = np.zeros((len(forms), _SAMPLES))
    values[:dimension] = np.random.default_rng(0).choice([-1, 1], (dimension, _SAMPLES))
    for k in range(dimension, len(forms)):
        if len(cited := np.flatnonzero(signs[k])):
            terms = logs[k, cited] + powers[cited]
            top = math.ceil(terms.max())
            switch = signs[k, cited] * np.exp2(terms - top) @ values[cited]
            # Never below the largest term, so that no weight exceeds 1.
            growth = math.ceil(math.log2(max(1, np.abs(switch).max())))
            powers[k], values[k] = top + growth, np.abs(switch) / 2**growth
    return tuple(Q(2) ** int(power) for power in powers)


def _log(value: Q) -> float:
    return math.log2(abs(int(value.numerator))) - math.log2(int(value.denominator))


def _balanced(logs: Floats, used: Floats, dimension: int) -> Floats:
    """Powers for the variables under which the terms of each form are about equally large."""
    rows, columns = np.zeros((2, len(logs)))
    in_row, in_column = np.maximum(used.sum(axis=1), 1), np.maximum(used.sum(axis=0), 1)
    row_sums, column_sums = logs.sum(axis=1), logs.sum(axis=0)
    for _ in range(_SWEEPS):
        rows = (row_sums + used @ columns) / in_row
        columns = (rows @ used - column_sums) / in_column
    spread = columns[:dimension] - np.median(columns[:dimension])
    powers: Floats = np.round(spread / _COARSENESS) * _COARSENESS
    return powers


# Good multipliers for many cases at once, and the choice of the next split. All in floats.
#
# With each absolute value replaced by its triangle, a case is a linear program. It is solved
# roughly as a saddle point: the point moves down the present linear bound, and the multipliers move
# towards the kinks' signs there (the primal-dual method of Chambolle and Pock). Any multipliers
# give a valid bound, so nothing here can make a proof wrong.

# Chosen on random networks. Larger steps for the pushes make them oscillate.
_ITERATIONS = 15  # few, since each case starts from its parent's solution
_POINT_STEP, _SLOPE_STEP, _PUSH_STEP = 2.5, 0.5, 0.3
_MOST_PUSH = 16  # large enough to close a case whose signs contradict one another
_AMPLE = 0.02  # a bound that survives rounding; pushing further only makes the numbers large
_AT_POINT = 0.1  # how much a chord's error at the optimum counts, beside its largest error
_HALVING_GAIN = 4  # over the dimension: the worth of halving a variable, beside splitting a kink
_TIE_BREAK = 1e-6  # with no error to remove, the widest variable is halved
_TINY = np.float32(1e-12)


class _Programs:
    """The linear programs of some cases, with a column for each.

    The multiplier of a switch with a sign is its push; of another, the slope of its lower line.
    """

    def __init__(self, network: RoundedGoal, cases: BoxBounds) -> None:
        def single(table: Table) -> Table:
            return (table / GRID).astype(np.float32)

        self._layers, self._variables = network.layers, slice(0, network.dimension)
        self._weights = single(network.weights)
        self._transposed = np.ascontiguousarray(self._weights.T)
        self._low, self._high = single(cases.low), single(cases.high)
        self._below, self._above = single(cases.below), single(cases.above)
        self._lift, self._signs = single(cases.lift), cases.signs.astype(np.float32)
        self._radius = np.maximum(single(cases.widths), 0) / 2
        self._is_open = (cases.signs == 0) & (cases.low < 0) & (cases.high > 0)
        self._is_open[self._variables] = False
        self._open = self._is_open.astype(np.float32)
        self._fixed = self._below * (1 - self._open)
        self._adjoints, self._slopes, self._lifts, self._switches, self._values = np.zeros(
            (5, *self._low.shape), np.float32
        )
        self._pulls = np.ones((network.size + 1, self._low.shape[1]), np.float32)

    def _backward(self, multipliers: Table) -> Table:
        """Choose each switch's line, from the goal down. The result is the bound."""
        below, push = self._fixed + self._open * multipliers, self._signs * multipliers
        towards_above = self._above - below
        for layer in reversed(self._layers):
            adjoint = self._adjoints[layer]
            product(self._transposed[layer, layer.stop :], self._pulls[layer.stop :], out=adjoint)
            is_concave = (adjoint < 0).astype(np.float32)
            np.multiply(is_concave, self._lift[layer], out=self._lifts[layer])
            is_concave *= towards_above[layer]
            slope = np.add(is_concave, below[layer], out=self._slopes[layer])
            np.subtract(adjoint * slope, push[layer], out=self._pulls[layer])
        rows = self._variables
        cost = product(self._transposed[rows, rows.stop :], self._pulls[rows.stop :])
        self._adjoints[rows] = cost
        linear = np.minimum(cost * self._low[rows], cost * self._high[rows]).sum(axis=0)
        bound: Table = linear + np.einsum("sc,sc->c", self._adjoints, self._lifts)
        return bound

    def _forward(self, points: Table) -> None:
        """The switches at some points, with each absolute value on its chosen line."""
        self._values[self._variables] = points
        for layer in self._layers:
            switch, before = self._switches[layer], slice(layer.start)
            product(self._weights[layer, before], self._values[before], out=switch)
            np.add(switch * self._slopes[layer], self._lifts[layer], out=self._values[layer])

    def solve(self, start: Table, points: Table) -> tuple[Table, Table]:
        """The best multipliers found, and points near the programs' optima."""
        rows, radius, has_sign = self._variables, self._radius, np.abs(self._signs)
        low, high = self._low[rows], self._high[rows]
        floor, ceiling = has_sign - 1, 1 + has_sign * _MOST_PUSH
        multipliers = np.where(np.isnan(start), self._below * self._open, start)
        points = np.clip(points, low, high)
        best, highest = multipliers, self._backward(multipliers)
        stakes = np.abs(self._adjoints) * radius * (self._open + has_sign)
        stake = stakes.sum(axis=0) / rows.stop + _TINY
        width = np.maximum(radius, 1 / GRID)
        dual_step = (_SLOPE_STEP * self._open - _PUSH_STEP * self._signs * stake / width) / width
        primal_step = _POINT_STEP * radius[rows] ** 2 / stake
        for _ in range(_ITERATIONS):
            moved = np.minimum(np.maximum(points - primal_step * self._adjoints[rows], low), high)
            self._forward(2 * moved - points)
            points, multipliers = moved, multipliers + dual_step * self._switches
            np.minimum(np.maximum(multipliers, floor, out=multipliers), ceiling, out=multipliers)
            bound = self._backward(multipliers)
            best = np.where((bound > highest) & (highest < _AMPLE), multipliers, best)
            highest = np.fmax(highest, bound)
        return best, np.nan_to_num(points)

    def hints(self, multipliers: Table) -> Table:
        """The multipliers that differ from the rule's own, after `splits` has chosen the lines."""
        rounded = np.rint(np.nan_to_num(multipliers) * HINT_GRID).astype(np.int32)
        is_slope = self._is_open & (self._adjoints >= 0) & (rounded != self._below * HINT_GRID)
        return np.where(is_slope | ((self._signs != 0) & (rounded > 0)), rounded, NO_HINT)

    def splits(self, multipliers: Table, points: Table) -> Table:
        """For each case, the symbol whose split promises to remove most of the chords' error."""
        self._backward(multipliers)
        self._forward(points)
        rows, concave = self._variables, np.maximum(-self._adjoints, 0) * self._open
        at_point = np.maximum(self._values - np.abs(self._switches), 0)
        errors = concave * (_AT_POINT * at_point + (1 - _AT_POINT) * self._lift)
        # A switch's error is shared among the variables as they add to its range.
        spans = np.zeros((len(errors), *points.shape), np.float32)
        spans[rows] = np.eye(rows.stop, dtype=np.float32)[:, :, None] * self._radius[rows]
        shares = np.zeros_like(points)
        for layer in self._layers:
            before = spans[: layer.start].reshape(layer.start, -1)
            span = product(self._weights[layer, : layer.start], before).reshape(-1, *points.shape)
            np.multiply(span, self._above[layer, None], out=spans[layer])
            np.abs(span, out=span)
            shares += np.einsum("svc,sc->vc", span, errors[layer] / (span.sum(axis=1) + _TINY))
        errors[rows] = _HALVING_GAIN / rows.stop * shares + _TIE_BREAK * self._radius[rows]
        errors[rows] -= self._radius[rows] * GRID < 1  # too narrow to halve
        splits: Table = np.nan_to_num(errors).argmax(axis=0)
        return splits


# Open cases, and the step that closes or splits a batch of them.

_STEP_WORK = 15_000  # for the cases of one step, which must not keep other routes waiting
_FEWEST_CASES, _MOST_CASES = 8, 512  # in a batch; more would leave the processor's cache


class Subproblems(NamedTuple):
    """A column for each case. Multipliers and points are the parent's, to start from."""

    low: Table
    high: Table
    signs: Table
    multipliers: Table
    points: Table
    paths: Table
    """The face, and then the halves taken, as bytes. Sorting them gives the tree's preorder."""

    @classmethod
    def faces(cls, network: RoundedGoal) -> "Subproblems":
        count = 2 * network.dimension
        centres = np.kron(np.eye(network.dimension, dtype=np.int32), np.array([[-1, 1]], np.int32))
        return cls(
            np.where(centres > 0, GRID, -GRID),
            np.where(centres < 0, -GRID, GRID),
            np.zeros((network.size, count), np.int8),
            np.full((network.size, count), np.nan, np.float32),
            centres.astype(np.float32),
            np.array([face.to_bytes(2) for face in range(count)], object),
        )

    @property
    def size(self) -> int:
        return len(self.paths)

    def take(self, chosen: Table | slice) -> "Subproblems":
        if isinstance(chosen, slice):
            return Subproblems(*(table[..., chosen] for table in self))
        return Subproblems(*(table.take(chosen, axis=-1) for table in self))


def _pop(stack: list[Subproblems], wanted: int) -> Subproblems:
    batches = []
    while stack and wanted:
        top = stack.pop()
        if top.size > wanted:
            stack.append(top.take(slice(-wanted)))
            top = top.take(slice(-wanted, None))
        batches.append(top)
        wanted -= top.size
    return Subproblems(*(np.concatenate(own, axis=-1) for own in zip(*batches[::-1], strict=True)))


@dataclass
class _Job:
    """A depth-first search below some cases, for at least one step. A worker can take it."""

    network: RoundedGoal
    stack: list[Subproblems]
    prove: bool
    budget: float
    entries: list[tuple[bytes, int | str]] = field(default_factory=list)
    cases: int = 0
    work: float = 0
    point: Table | None = None
    """One at which the goal is negative, or at which the search is stuck."""
    is_stuck: bool = False
    """Whether there is a case in which the goal is too close to zero for the rule's grid."""

    def run(self) -> "_Job":
        while self.stack and self.work <= self.budget and self.point is None:
            self._step(_pop(self.stack, _batch_size(self.network)))
        return self

    def _step(self, cases: Subproblems) -> None:
        network, depth = self.network, len(self.network.layers)
        self.cases += cases.size
        self.work += 600 + 250 * depth + 10 * depth**2 + cases.size * _case_work(network)
        enclosure = BoxBounds(network, cases.low, cases.high, cases.signs)
        with np.errstate(all="ignore"):
            programs = _Programs(network, enclosure)
            multipliers, points = programs.solve(cases.multipliers, cases.points)
            splits, hints = programs.splits(multipliers, points), programs.hints(multipliers)
        bound, charge = enclosure.goal_bound(hints)
        holds = enclosure.holds(bound)
        if self.prove:
            leaves = _leaves(network, hints[:, holds])
            self.entries += zip(cases.paths[holds].tolist(), leaves, strict=True)
        # The lowest bound comes last, and so is split first: descent is likeliest there.
        rest = np.flatnonzero(~holds)
        if len(rest := rest[np.argsort(-bound[rest], kind="stable")]):
            cases = cases._replace(multipliers=multipliers, points=points).take(rest)
            self._look(cases, bound[rest] / GRID, charge[rest] / GRID)
            self._split(cases, splits[rest])

    def _look(self, cases: Subproblems, bounds: Table, charges: Table) -> None:
        """Evaluate the goal at the cases' points."""
        points = cases.points.astype(np.float64)
        heights = _evaluate(self.network, points)
        is_flat = (heights < 2 * charges) & (bounds > -4 * charges)
        is_tiny = (cases.high - cases.low).max(axis=0) <= 1
        self.is_stuck = bool((is_flat | is_tiny).any())
        if self.is_stuck or heights.min() < 0:
            self.point = points[:, heights.argmin()]

    def _split(self, cases: Subproblems, splits: Table) -> None:
        if self.prove:
            numbers = self.network.numbers[splits].tolist()
            self.entries += zip(cases.paths.tolist(), numbers, strict=True)
        halves = cases.take(np.arange(cases.size).repeat(2))
        rows, columns = splits.repeat(2), np.arange(halves.size)
        is_upper, is_variable = columns % 2 == 1, rows < self.network.dimension
        if self.prove:
            halves.paths[:] += np.tile(np.array([b"0", b"1"], object), cases.size)
        cut = rows[is_variable], columns[is_variable]
        low, high = halves.low[cut], halves.high[cut]
        halves.low[cut] = np.where(is_upper[is_variable], (low + high) // 2, low)
        halves.high[cut] = np.where(is_upper[is_variable], high, (low + high) // 2)
        kink = rows[~is_variable], columns[~is_variable]
        halves.signs[kink] = np.where(is_upper[~is_variable], 1, -1)
        halves.multipliers[kink] = 0
        self.stack.append(halves)


def _evaluate(network: RoundedGoal, points: Table) -> Table:
    """The goal in floats, at each column of `points`."""
    weights, values = network.weights / GRID, np.zeros((network.size, points.shape[1]))
    values[: network.dimension] = points
    for layer in network.layers:
        values[layer] = np.abs(product(weights[layer, : layer.start], values[: layer.start]))
    heights: Table = product(weights[-1:], values)[0]
    return heights


def _case_work(network: RoundedGoal) -> float:
    sweeps = sum((layer.stop - layer.start) * layer.start for layer in network.layers)
    return 0.3 * network.size + sweeps * (0.006 + 0.00002 * network.size)


def _batch_size(network: RoundedGoal) -> int:
    return int(np.clip(_STEP_WORK / _case_work(network), _FEWEST_CASES, _MOST_CASES))


def _leaves(network: RoundedGoal, hints: Table) -> list[str]:
    by_number = hints[np.argsort(network.numbers)].T
    leaves, switches = np.nonzero(by_number != NO_HINT)
    words = list(
        map(str, np.column_stack([switches, by_number[leaves, switches]]).ravel().tolist())
    )
    starts = (2 * np.searchsorted(leaves, np.arange(len(by_number) + 1))).tolist()
    return [" ".join(words[first:stop]) for first, stop in pairwise(starts)]


# The route.

_MOST_VARIABLES = 40  # beyond, the faces are many and the intervals too wide
_MOST_SYMBOLS = 600  # a case costs their square, and more
_MOST_LAYERS = 64  # a step costs their square, however few its cases
_SUITED_VARIABLES = 12  # up to here, this is usually the best route for a deep block
_SET_UP_WORK, _WORK_PER_NONZERO = 2_000, 5  # told before it is done, to wait its turn
_JOB_WORK, _JOBS_PER_WORKER = 200_000, 4


def _is_small(block: Model, _: Deadline) -> bool:
    return (
        0 < len(block.nodes) <= _MOST_SYMBOLS
        and 0 < len(block.variables()) <= _MOST_VARIABLES
        and symbol_count(block) <= _MOST_SYMBOLS
    )


def is_small_network(block: Model) -> bool:
    """Whether it has few variables, and concave absolute values of other nodes."""
    return len(block.variables()) <= _SUITED_VARIABLES and any(
        len(block.nodes[t]) == 1 and not block.is_flat(t)
        for t in block.concave_nodes([block.output])
    )


def _share(block: Model) -> float:
    if is_small_network(block):
        return 6
    return 1 if len(block.variables()) <= _SUITED_VARIABLES else 0.2


def _search(attempt: Attempt) -> Search:
    block, variables = attempt.block, attempt.block.variables()
    yield _SET_UP_WORK + _WORK_PER_NONZERO * block.nonzeros()
    forms = numbered_forms(block)
    yield _WORK_PER_NONZERO * sum(map(len, forms))  # maxima fill in
    scales = choose_scales(forms, len(variables))
    network = RoundedGoal.of(forms, len(variables), scales).in_doubles()
    if len(network.layers) > _MOST_LAYERS:
        return GaveUp()
    pool, stack, entries, work = attempt.pool, [Subproblems.faces(network)], [], 0.0
    while stack:
        jobs = _jobs(network, stack, pool.size if work > _JOB_WORK else 1, attempt.prove)
        for job in pool.map(_Job.run, jobs) if len(jobs) > 1 else [jobs[0].run()]:
            attempt.counters["cases"] += job.cases
            if job.point is not None:
                direction = rounded_descent(block, variables, job.point, scales)
                if direction is None and job.is_stuck:  # the grid may hide slight descent
                    values = zip(variables, job.point.tolist(), scales, strict=False)
                    point = {symbol: Q(value) * scale for symbol, value, scale in values}
                    direction = descent_near(block, point, attempt.deadline)
                if direction is not None or job.is_stuck:
                    return GaveUp() if direction is None else Descent(direction)
            stack += job.stack
            entries += job.entries
            work += job.work
            yield job.work / min(pool.size, len(jobs))
    tree = tuple(map(itemgetter(1), sorted(entries, key=itemgetter(0))))
    return attempt.proved(Boxes(block.output, scales, tree))


def _jobs(network: RoundedGoal, stack: list[Subproblems], workers: int, prove: bool) -> list[_Job]:
    """One step on the topmost cases; or long jobs, if there are cases enough for the workers."""
    batch, most = _batch_size(network), _JOBS_PER_WORKER * workers
    if workers == 1 or sum(cases.size for cases in stack) < workers * batch // 2:
        return [_Job(network, [_pop(stack, batch)], prove, budget=0)]
    cases = _pop(stack, most * batch)
    count = min(most, math.ceil(2 * cases.size / batch))
    shares = (cases.take(np.arange(first, cases.size, count)) for first in range(count))
    return [_Job(network, [share], prove, _JOB_WORK) for share in shares]


ROUTE = Route("boxes", _is_small, _search, share=_share)
