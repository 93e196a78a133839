"""Merge twins: kink entries, arms or tied entries that are the same function on the box.

Twins change by the same amount, so one may take the adjoint of another. The earliest takes all,
since the backward pass meets it last. A negative adjoint that a twin outweighs then costs no hull.
"""

from collections.abc import Mapping

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.balls import Balls
from stationarity.functions.function import Values
from stationarity.functions.node import Node
from stationarity.near.check.box import Box
from stationarity.near.check.kinks import Convex, Pulled
from stationarity.near.check.numbering import Numbering
from stationarity.near.check.primitives import chosen, placed
from stationarity.near.check.ties import Ties


class Twins:
    """The rules of a box with its twins merged. It serves one backward pass."""

    def __init__(self, box: Box) -> None:
        unsure = [node for node, kink in box.kinks.items() if kink.undecided.any()]
        numbering = Numbering(box, unsure)
        self.kinks = {**box.kinks, **numbering.maxima}
        for node in unsure:
            if node.name == "sort":
                numbers = numbering.numbers[node.arguments[0]]
                self.kinks[node] = Ties(node, box.values, box.deadline, numbers)
        convex = [kink for node in unsure if isinstance(kink := self.kinks[node], Convex)]
        # The pool has one slot for each undecided row of each kink, in the order of the nodes.
        open_numbers = [numbering.numbers[kink.node].ravel()[kink.open_rows] for kink in convex]
        numbers = np.concatenate([np.zeros(0, np.intp), *open_numbers])
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        self._leaders: Indices = first[inverse]
        self._slots: dict[Node, Indices] = {}
        has_twin, start = np.bincount(inverse)[inverse] > 1, 0
        for kink, own in zip(convex, open_numbers, strict=True):
            slots, start = np.arange(start, start + len(own)), start + len(own)
            if has_twin[slots].any():
                self._slots[kink.node] = slots
        self._pool = Balls.of(np.zeros(len(numbers)))
        self._moments: dict[int, Floats] = {}
        """By the width of a row, the pooled products of adjoints and given slopes."""

    def pull(
        self, node: Node, adjoint: Balls, given: Mapping[Node, Floats], centre: Values
    ) -> Pulled:
        kink, slopes = self.kinks[node], given.get(node)
        if node in self._slots and isinstance(kink, Convex):
            rows, slots = kink.open_rows, self._slots[node]
            own = adjoint.reshape(-1)[rows]
            self._pool = self._pool + placed(own, self._leaders[slots], self._pool.shape)
            is_decided = (kink.undecided.sum(axis=1) == 0).reshape(node.shape)
            adjoint = chosen(is_decided, adjoint, placed(self._pool[slots], rows, node.shape))
            if slopes is not None:
                slopes = self._mean_slopes(kink, own.high, slopes)
        return kink.pull(adjoint, slopes, centre)

    def _mean_slopes(self, kink: Convex, weights: Floats, given: Floats) -> Floats:
        """The twins' slopes, weighted by their adjoints. Any guess is safe: the rule mends it."""
        rows, slots = kink.open_rows, self._slots[kink.node]
        moments = self._moments.setdefault(kink.width, np.zeros((len(self._leaders), kink.width)))
        slopes = given.reshape(kink.z.shape).copy()
        np.add.at(moments, self._leaders[slots], weights[:, None] * slopes[rows])
        means = moments[slots] / self._pool.high[slots, None]
        slopes[rows] = np.where(np.isfinite(means), means, slopes[rows])
        return slopes
