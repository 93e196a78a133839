"""Open cases, and the step that closes or splits a batch of them."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from solvers.engines.search.boxes.multipliers import relax
from solvers.kernel.boxes import GRID, Network
from solvers.kernel.enclosure import NO_HINT, Enclosure, Table, product

_STEP_WORK = 15_000  # for the cases of one step, which must not keep other routes waiting
_FEWEST_CASES, _MOST_CASES = 8, 512  # in a batch; more would leave the processor's cache


class Cases(NamedTuple):
    """A column for each case. Multipliers and points are the parent's, to start from."""

    low: Table
    high: Table
    signs: Table
    multipliers: Table
    points: Table
    paths: Table
    """The face, and then the halves taken, as bytes. Sorting them gives the tree's preorder."""

    @classmethod
    def faces(cls, network: Network) -> "Cases":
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

    @classmethod
    def joined(cls, batches: list["Cases"]) -> "Cases":
        return cls(*(np.concatenate(tables, axis=-1) for tables in zip(*batches, strict=True)))

    @property
    def size(self) -> int:
        return len(self.paths)

    def take(self, chosen: Table | slice) -> "Cases":
        if isinstance(chosen, slice):
            return Cases(*(table[..., chosen] for table in self))
        return Cases(*(table.take(chosen, axis=-1) for table in self))


@dataclass
class Branching:
    """A depth-first search below some cases. It can be sent to a worker, and back."""

    network: Network
    stack: list[Cases]
    prove: bool
    entries: list[tuple[bytes, int | str]] = field(default_factory=list)
    cases: int = 0
    work: float = 0
    lowest: float = np.inf
    """The least value of the goal seen so far. It is at `point`, until someone takes that."""
    point: Table | None = None
    jobs_out: int = 0
    is_stuck: bool = False
    """Whether there is a case in which the goal is too close to zero for the rule's grid."""

    @property
    def is_done(self) -> bool:
        return not self.stack and not self.jobs_out

    def can_share(self, workers: int) -> bool:
        """Whether there are enough open cases to fill the workers' batches."""
        return sum(batch.size for batch in self.stack) >= workers * batch_size(self.network) // 2

    def hand_out(self, most: int) -> list["Branching"]:
        """Independent searches that take over the topmost cases."""
        batch = batch_size(self.network)
        cases = self._pop(most * batch)
        count = self.jobs_out = min(most, math.ceil(2 * cases.size / batch))
        shares = (cases.take(np.arange(first, cases.size, count)) for first in range(count))
        return [Branching(self.network, [share], self.prove) for share in shares]

    def take_back(self, job: "Branching") -> None:
        self.jobs_out -= 1
        self.stack += job.stack
        self.entries += job.entries
        self.cases += job.cases
        self.work += job.work
        self.is_stuck |= job.is_stuck
        if job.lowest < self.lowest:
            self.lowest, self.point = job.lowest, job.point

    def step(self) -> None:
        network, cases = self.network, self._pop(batch_size(self.network))
        enclosure = Enclosure(network, cases.low, cases.high, cases.signs)
        relaxed = relax(network, enclosure, cases.multipliers, cases.points)
        bound, charge = enclosure.goal_bound(relaxed.hints)
        holds = enclosure.holds(bound)
        self.cases += cases.size
        self.work += step_work(network, cases.size)
        if self.prove:
            leaves = _leaves(network, relaxed.hints[:, holds])
            self.entries += zip(cases.paths[holds].tolist(), leaves, strict=True)
        # The lowest bound comes last, and so is split first: descent is likeliest there.
        rest = np.flatnonzero(~holds)
        if len(rest := rest[np.argsort(-bound[rest], kind="stable")]):
            cases = cases._replace(multipliers=relaxed.multipliers, points=relaxed.points)
            cases = cases.take(rest)
            self._look(cases, bound[rest] / GRID, charge[rest] / GRID)
            self._split(cases, relaxed.splits[rest])

    def _pop(self, wanted: int) -> Cases:
        batches = []
        while self.stack and wanted:
            top = self.stack.pop()
            if top.size > wanted:
                self.stack.append(top.take(slice(-wanted)))
                top = top.take(slice(-wanted, None))
            batches.append(top)
            wanted -= top.size
        return Cases.joined(batches[::-1])

    def _look(self, cases: Cases, bounds: Table, charges: Table) -> None:
        """Evaluate the goal at the cases' points."""
        points = cases.points.astype(np.float64)
        heights = _evaluate(self.network, points)
        is_flat = (heights < 2 * charges) & (bounds > -4 * charges)
        is_tiny = (cases.high - cases.low).max(axis=0) <= 1
        self.is_stuck |= bool((is_flat | is_tiny).any())
        if heights[best := heights.argmin()] < self.lowest:
            self.lowest, self.point = float(heights[best]), points[:, best]

    def _split(self, cases: Cases, splits: Table) -> None:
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


def _evaluate(network: Network, points: Table) -> Table:
    """The goal in floats, at each column of `points`."""
    weights, values = network.weights / GRID, np.zeros((network.size, points.shape[1]))
    values[: network.dimension] = points
    for layer in network.layers:
        values[layer] = np.abs(product(weights[layer, : layer.start], values[: layer.start]))
    heights: Table = product(weights[-1:], values)[0]
    return heights


def _case_work(network: Network) -> float:
    sweeps = sum((layer.stop - layer.start) * layer.start for layer in network.layers)
    return 0.3 * network.size + sweeps * (0.006 + 0.00002 * network.size)


def step_work(network: Network, cases: int) -> float:
    depth = len(network.layers)
    return 600 + 250 * depth + 10 * depth**2 + cases * _case_work(network)


def batch_size(network: Network) -> int:
    return int(np.clip(_STEP_WORK / _case_work(network), _FEWEST_CASES, _MOST_CASES))


def _leaves(network: Network, hints: Table) -> list[str]:
    by_number = hints[np.argsort(network.numbers)].T
    leaves, switches = np.nonzero(by_number != NO_HINT)
    words = list(
        map(str, np.column_stack([switches, by_number[leaves, switches]]).ravel().tolist())
    )
    starts = (2 * np.searchsorted(leaves, np.arange(len(by_number) + 1))).tolist()
    return [" ".join(words[first:stop]) for first, stop in pairwise(starts)]
