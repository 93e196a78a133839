"""Merge duplicates: kink entries, arms or tied entries that are the same function on the box.

They change by the same amount, so one may take the adjoint of another. The earliest takes all,
since the backward pass meets it last. A negative adjoint that is outweighed then costs no hull.

They are found by value numbering, as a compiler finds common subexpressions. A number stands for an
operation and the numbers of its arguments. Keys are compared in full, so no two functions share a
number by chance. One function may get two numbers, which only loses a merge.
"""

from collections.abc import Hashable, Iterable

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.balls import Balls, chosen, placed
from stationarity.functions.function import Values
from stationarity.functions.node import Node, ancestry
from stationarity.near.check.kinks import AbsOrRelu, Box, Convex, Maximum, Pulled, Sort

_ZERO, _RULED_OUT = 0, -1
_REMEMBERED = 10_000  # a node with more distinct entries is compared with itself alone, for memory


class Duplicates:
    """The rules of a box with its duplicates merged. It serves one backward pass."""

    def __init__(self, box: Box) -> None:
        unsure = [node for node, kink in box.kinks.items() if kink.undecided.any()]
        numbering = ValueNumbering(box, unsure)
        self.kinks = {**box.kinks, **numbering.maxima}
        for node in unsure:
            if node.name == "sort":
                numbers = numbering.numbers[node.arguments[0]]
                self.kinks[node] = Sort(node, box.values, box.deadline, numbers)
        convex = [kink for node in unsure if isinstance(kink := self.kinks[node], Convex)]
        # The pool has one slot for each undecided row of each kink, in the order of the nodes.
        open_numbers = [numbering.numbers[kink.node].ravel()[kink.open_rows] for kink in convex]
        numbers = np.concatenate([np.zeros(0, np.intp), *open_numbers])
        _, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        self._leaders: Indices = first[inverse]
        self._slots: dict[Node, Indices] = {}
        has_duplicate, start = np.bincount(inverse)[inverse] > 1, 0
        for kink, own in zip(convex, open_numbers, strict=True):
            slots, start = np.arange(start, start + len(own)), start + len(own)
            if has_duplicate[slots].any():
                self._slots[kink.node] = slots
        self._pool = Balls.of(np.zeros(len(numbers)))
        self._moments: dict[int, Floats] = {}
        """By the width of a row, the pooled products of adjoints and given slopes."""

    def pull(self, node: Node, adjoint: Balls, slopes: Floats | None, centre: Values) -> Pulled:
        kink = self.kinks[node]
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
        """Their slopes, weighted by their adjoints. Any guess is safe: the rule mends it."""
        rows, slots = kink.open_rows, self._slots[kink.node]
        moments = self._moments.setdefault(kink.width, np.zeros((len(self._leaders), kink.width)))
        slopes = given.reshape(kink.z.shape).copy()
        np.add.at(moments, self._leaders[slots], weights[:, None] * slopes[rows])
        means = moments[slots] / self._pool.high[slots, None]
        slopes[rows] = np.where(np.isfinite(means), means, slopes[rows])
        return slopes


class ValueNumbering:
    """`numbers` covers the given nodes and all that they use."""

    def __init__(self, box: Box, outputs: Iterable[Node]) -> None:
        self.box, self._count = box, _ZERO + 1
        self._known: dict[Hashable, int] = {}
        self.numbers: dict[Node, Indices] = {}
        self.maxima: dict[Node, Maximum] = {}
        """Each maximum again, with its duplicate arms counted once."""
        for node in ancestry(outputs):
            box.deadline.check()
            arguments = [self.numbers[argument] for argument in node.arguments]
            self.numbers[node] = np.reshape(self._of(node, arguments), node.shape)

    def _of(self, node: Node, arguments: list[Indices]) -> Indices:
        match node.name:
            case "variables":
                return self._fresh(node.size)
            case "constant":
                return self._constants(node)
            case "take" | "reshape" | "join":
                return np.asarray(node.operation.value(node, *arguments))
            case "scatter":
                return self._scattered(node, arguments[0])
            case "matmul":
                rows, columns = self._rows("row", arguments[0]), self._rows("row", arguments[1].T)
                return self._entries("matmul", rows[:, None], columns)
            case "sort":
                rows = self._rows("row", arguments[0])
                return self._entries("sort", rows[..., None], np.arange(node.shape[-1]))
            case "max" if node.varies:
                return self._maximum(node, arguments[0].reshape(-1, arguments[0].shape[-1]))
            case "sum" | "logsumexp" | "norm" | "max":
                return self._rows(node.name, arguments[0])
            case "p_norm":
                return self._rows((node.name, *node.data), arguments[0])
        exponent = None if node.data is None else node.data.item()
        numbers = self._entries((node.name, exponent), *arguments).ravel()
        if node.name == "relu" and isinstance(kink := self.box.kinks.get(node), AbsOrRelu):
            branch = np.where(kink.branch.ravel() > 0, arguments[0].ravel(), _ZERO)
            return np.where(kink.undecided.ravel(), numbers, branch)
        return numbers

    def _constants(self, node: Node) -> Indices:
        if node.data.dtype == object:
            numbers = np.array([self._remembered(value) for value in node.data.flat], np.intp)
        else:
            numbers = self._rows("double", node.data.astype(float).reshape(-1, 1).view(np.int64))
        return np.where(node.data.ravel() == 0, _ZERO, numbers)

    def _scattered(self, node: Node, terms: Indices) -> Indices:
        """Each place holds the sum of a row. Rows of one length are taken together."""
        terms = terms.ravel()[np.argsort(node.data.ravel(), kind="stable")]
        counts = np.bincount(node.data.ravel(), minlength=node.size)
        starts, numbers = np.cumsum(counts) - counts, np.full(node.size, _ZERO)
        for count in np.unique(counts[counts > 0]):
            places = np.flatnonzero(counts == count)
            numbers[places] = self._rows("sum", terms[starts[places, None] + np.arange(count)])
        return numbers

    def _maximum(self, node: Node, arms: Indices) -> Indices:
        rows = np.arange(len(arms))[:, None]
        _, first, inverse = np.unique(
            _keys(np.stack(np.broadcast_arrays(rows, arms), axis=-1).reshape(-1, 2)),
            return_index=True,
            return_inverse=True,
        )
        duplicates = first[inverse].reshape(arms.shape) % arms.shape[1]
        self.maxima[node] = kink = Maximum(node, self.box.values, duplicates)
        numbers = self._rows("max", np.where(kink.undecided, arms, _RULED_OUT))
        winners = arms[rows[:, 0], kink.branch.argmax(axis=1)]
        return np.where(kink.undecided.any(axis=1), numbers, winners)

    def _entries(self, label: Hashable, *arguments: Indices) -> Indices:
        return self._rows(label, np.stack(np.broadcast_arrays(*arguments), axis=-1))

    def _rows(self, label: Hashable, rows: Indices) -> Indices:
        """One number for each row along the last axis."""
        if not rows.size:
            return np.full(rows.shape[:-1], _ZERO)  # no rows, or sums and products of nothing
        matrix = np.ascontiguousarray(rows.reshape(-1, rows.shape[-1]), np.int64)
        _, first, inverse = np.unique(_keys(matrix), return_index=True, return_inverse=True)
        if len(first) > _REMEMBERED:
            numbers = self._fresh(len(first))
        else:
            numbers = np.array([self._remembered((label, row.tobytes())) for row in matrix[first]])
        return np.reshape(numbers[inverse], rows.shape[:-1])

    def _remembered(self, key: Hashable) -> int:
        if key not in self._known:
            self._known[key] = int(self._fresh(1)[0])
        return self._known[key]

    def _fresh(self, count: int) -> Indices:
        self._count += count
        return np.arange(self._count - count, self._count)


def _keys(matrix: Indices) -> Indices:
    """One sortable item for each row, equal exactly where the rows are. Integers sort fastest."""
    if matrix.shape[1] == 1:
        return matrix[:, 0]
    if matrix.shape[1] == 2 and matrix.min(initial=0) >= 0 and matrix.max(initial=0) < 2**31:
        return matrix[:, 0] * 2**31 + matrix[:, 1]
    return np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]
