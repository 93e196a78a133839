"""A surface's curvature, node by node, as weighted products of gradients yet to be formed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats, Indices
from stationarity.functions.node import Node
from stationarity.functions.operations import Entrywise, LogSumExp
from stationarity.near.algebra.directional import entry_curvatures, local_values
from stationarity.near.algebra.entries import Entries, evenly, require_room
from stationarity.near.algebra.sweeps import sources
from stationarity.near.smoothing import Bend
from stationarity.near.surface import State

_MOST_CLASSES = 32  # whose square is stored for each sample


class Seed(NamedTuple):
    """Weighted sums of a node's entries."""

    node: Node
    rows: Entries
    number: int

    def part(self, first: int, most: int) -> "Seed":
        rows = self.rows.only((first <= self.rows.owners) & (self.rows.owners < first + most))
        number = min(most, self.number - first)
        return Seed(self.node, rows._replace(owners=rows.owners - first), number)


def stacked(seeds: list[Seed]) -> Iterator[tuple[Node, Entries]]:
    start = 0
    for node, rows, number in seeds:
        yield node, rows._replace(owners=rows.owners + start) if start else rows
        start += number


def _picked(node: Node, places: Indices, factors: Floats | float = 1.0) -> Seed:
    rows = Entries(np.arange(len(places)), places, factors * np.ones(len(places)))
    return Seed(node, rows, len(places))


class Terms:
    """Terms w g g^T and terms g h^T, where each g and h is the gradient of a seed."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.squares: list[tuple[Seed, Floats]] = []
        self.pairs: list[tuple[Seed, Seed]] = []
        for node in state.surface.terrain.function.nodes:
            if node.varies:
                self._add(node)

    def _add(self, node: Node) -> None:
        state, operation = self.state, node.operation
        if node in state.kinks:
            if len((bend := state.bends[node]).entries):
                self._bend(node.arguments[0], bend, state.weight(node).flat[bend.entries])
        elif isinstance(operation, LogSumExp):
            shares = operation.shares(local_values(state, node)).ravel()
            entries = np.arange(len(shares))
            rows = entries // node.arguments[0].shape[-1]
            bend = Bend(entries, shares, rows, shares)
            self._bend(node.arguments[0], bend, state.adjoint(node).ravel()[rows])
        elif node.name == "matmul" and all(argument.varies for argument in node.arguments):
            self._bilinear(node)
        elif isinstance(operation, Entrywise):
            for i, j, second in entry_curvatures(state, node):
                factors = np.broadcast_to(second, node.shape).ravel()
                used = np.flatnonzero(factors)
                one, other = ((node.arguments[k], sources(node, k)[used]) for k in (i, j))
                if i == j:
                    self.squares.append((_picked(*one), factors[used]))
                else:
                    self.pairs.append((_picked(*one), _picked(*other, 2 * factors[used])))

    def _bend(self, node: Node, bend: Bend, weights: Floats) -> None:
        used = np.flatnonzero(weights)  # the kinks of a dead neuron have none
        self.squares.append((_picked(node, bend.entries[used]), (weights * bend.diagonal)[used]))
        if bend.groups is not None and bend.b is not None:
            _, first, groups = np.unique(bend.groups[used], return_index=True, return_inverse=True)
            along = Entries(groups, bend.entries[used], bend.b[used])
            self.squares.append((Seed(node, along, len(first)), -weights[used[first]]))

    def _bilinear(self, node: Node) -> None:
        """One pair for each entry of the smaller argument."""
        (left, right), adjoint = node.arguments, 2 * self.state.adjoint(node)
        require_room(left.size * node.shape[1])
        if left.size > right.size:
            inner, column = np.divmod(np.arange(right.size), right.shape[1])
            mixed = evenly(left.positions.T[inner], adjoint.T[column])
            small, large = right, left
        else:
            row, inner = np.divmod(np.arange(left.size), left.shape[1])
            mixed = evenly(right.positions[inner], adjoint[row])
            small, large = left, right
        each = _picked(small, small.positions.ravel())
        self.pairs.append((each, Seed(large, mixed, small.size)))


def loss_rows(state: State) -> Iterator[tuple[Node, tuple[Entries, Floats]]]:
    """Rows of about unit length, for the smooth functions of one argument after a product."""
    later = set[Node]()
    for node in state.surface.terrain.function.nodes:
        if not node.varies or (node.name != "matmul" and later.isdisjoint(node.arguments)):
            continue
        later.add(node)
        if isinstance(node.operation, LogSumExp) and node.arguments[0].shape[-1] <= _MOST_CLASSES:
            # diag(p) - p p^T is the sum of p_i (e_i - p) (e_i - p)^T.
            shares = node.operation.shares(local_values(state, node))
            classes = shares.shape[-1]
            rows = (np.eye(classes) - shares[..., None, :]).reshape(-1, classes)
            lengths = np.linalg.norm(rows, axis=1) + np.finfo(float).tiny
            places = np.repeat(node.arguments[0].positions.reshape(-1, classes), classes, axis=0)
            weights = (state.adjoint(node)[..., None] * shares).ravel() * lengths**2
            yield node, (evenly(places, rows / lengths[:, None]), weights)
        elif isinstance(node.operation, Entrywise) and len(node.arguments) == 1:
            for _, _, second in entry_curvatures(state, node):
                yield node, (evenly(node.positions.reshape(-1, 1), 1.0), second.ravel())
