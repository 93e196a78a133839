"""Branch and bound with linear programs, where the goal's convex part is 1.

On that surface every node may rise above its arms. That loses nothing at a convex node. A concave
one is held down by a chord, which linear programs find, and is branched on if that is not enough.
"""

from collections import Counter
from collections.abc import Generator
from itertools import chain
from typing import TypeAlias

import numpy as np

from solvers.backends.highs import Solved
from solvers.engines import Descent, NoDescent
from solvers.engines.search.boxes import is_small_network
from solvers.engines.search.cuts.program import Chord, Program, Stuck
from solvers.engines.search.cuts.slacks import Slacks, short
from solvers.engines.search.route import Attempt, GaveUp, Route, Search, is_dense
from solvers.kernel.array_types import Floats
from solvers.kernel.cuts import above
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, negated
from solvers.kernel.model import Model
from solvers.kernel.proof import Cut, Cuts, Proof
from solvers.kernel.rational import ONE, Q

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
        if heights.min() < 0 and (direction := slacks.descent(directions[:, heights.argmin()])):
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
    part = Cuts(block.output, tuple(lines), program.scales, (case.gauges[0],), (None, *tree))
    return NoDescent(Proof((), (part,)) if attempt.prove else None)


ROUTE = Route("cuts", _applies, _search, share=_share)
