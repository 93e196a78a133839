"""The linear program of the present case, kept in step with the rule's exact rows.

Its columns are the slacks. Its rows are a chord for each concave node, the gauge (equal to 1), the
goal (at most 0) and the equations among the slacks. The gauge may fall short at a price, so that
every program is feasible and has dual values of moderate size. These are rounded into a leaf, which
counts only once the checker's own arithmetic accepts it, whether or not a proof is wanted.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from gmpy2 import mpz

from solvers.backends.highs import Solved, WarmProgram
from solvers.engines.search.cuts.slacks import Slacks
from solvers.exact.linalg import express
from solvers.kernel.array_types import Floats
from solvers.kernel.cuts import Case, WholeRow, above
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, negated, primitive
from solvers.kernel.rational import ONE, Q

_PENALTY = 100  # for a gauge that falls short of 1; the goal's terms are about as large as it
_CUTOFF = 1e-3  # a margin that is ample for a leaf
_BITS = 52  # of the largest multiplier
_NOISE = 2.0**-48  # of the largest dual value: what rounding leaves of a zero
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
        reduced[np.abs(reduced) < _NOISE * np.abs(duals).max()] = 0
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
