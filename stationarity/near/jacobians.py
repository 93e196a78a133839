"""First derivatives of a smoothing's nodes: along one vector, or many rows in one reverse pass.

In a network most rows concern a single sample, so they are kept as lists of entries, and cost no
more than that sample does. Rows that fill a node become an array, which BLAS multiplies. Rows at a
large matrix of weights may stay outer products.
"""

import heapq
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from solvers.kernel.array_types import Floats, Indices, Mask
from stationarity.functions.function import Function, Values
from stationarity.functions.node import Node
from stationarity.functions.operations import Entrywise, Linear, LogSumExp
from stationarity.near.smoothing import State

Matrix: TypeAlias = Any
"""Dense, or sparse by rows."""

_MOST_CELLS = 25_000_000  # stored numbers in one matrix, which keeps a search near 1 GB

_LISTED = 3  # numbers that are stored for an entry of a list
_DENSE_SHARE = 0.12  # of nonzeros, from which arrays are quicker
_FACTORED_WEIGHTS = 1000  # in one matrix, from which rows are kept as outer products
_SORTING_COST = 20  # cells of a table that cost as much as sorting one key
_SMALL = 4096  # cells, below which the bookkeeping of a sparse matrix costs more than its zeros


class TooLarge(Exception):
    """The matrix would not fit; the caller goes on with products."""


def require_room(cells: float) -> None:
    if cells > _MOST_CELLS:
        raise TooLarge


# One node


def local_values(state: State, node: Node) -> list[Floats]:
    return [*(state.values[argument] for argument in node.arguments), state.values[node]]


def _entry_slopes(state: State, node: Node, which: int) -> Floats | None:
    """The derivative by one argument, if the node works entry by entry."""
    if isinstance(node.operation, Entrywise):
        return np.asarray(node.operation.slope(node, which, local_values(state, node)), float)
    if node.name == "where":
        is_above = np.asarray(state.values[node.arguments[0]] > 0)
        return np.asarray((np.zeros(()), is_above, ~is_above)[which], float)
    return state.kinks[node].slopes if node.name in ("abs", "relu", "sharp_power") else None


def _row_slopes(state: State, node: Node) -> Floats:
    """The derivative of a node that makes one number of each row."""
    if isinstance(node.operation, LogSumExp):
        return np.asarray(node.operation.shares(local_values(state, node)))
    return state.kinks[node].slopes if node in state.kinks else np.ones(node.arguments[0].shape)


def _is_one(slopes: Floats) -> bool:
    return not slopes.ndim and bool(slopes == 1)


def tangents(state: State, vector: Floats) -> Values:
    """How each node that varies changes along the vector."""
    function = state.smoothing.problem.function
    moves: Values = {function.variables: vector.reshape(function.variables.shape)}
    for node in (node for node in function.nodes[1:] if node.varies):
        if isinstance(node.operation, Linear):
            parts = (moves[a] if a.varies else np.zeros(a.shape) for a in node.arguments)
            moves[node] = np.asarray(node.operation.value(node, *parts))
        else:
            moving = ((which, a) for which, a in enumerate(node.arguments) if a.varies)
            first, *rest = (_pushed(state, node, which, moves[a]) for which, a in moving)
            moves[node] = np.broadcast_to(sum(rest, first), node.shape)
    return moves


def _pushed(state: State, node: Node, which: int, move: Floats) -> Any:
    if (slopes := _entry_slopes(state, node, which)) is not None:
        return move if _is_one(slopes) else slopes * move
    if node.name == "matmul":
        left, right, _ = local_values(state, node)
        return left @ move if which else move @ right
    if node.name == "sort":
        return np.take_along_axis(move, state.orders[node], -1)
    return (_row_slopes(state, node) * move).sum(axis=-1)


# Rows as lists, arrays or outer products


class SparseRows(NamedTuple):
    """Row owners[i] has data[i] at the flat position places[i] of a node. Repeats add up."""

    owners: Indices
    places: Indices
    data: Floats

    def only(self, chosen: Any) -> "SparseRows":
        return SparseRows(self.owners[chosen], self.places[chosen], self.data[chosen])

    def matrix(self, count: int, size: int) -> Matrix:
        return sparse.csr_array((self.data, (self.owners, self.places)), (count, size))

    def array(self, count: int, size: int) -> Floats:
        flat = np.bincount(self.places * count + self.owners, self.data, size * count)
        return flat.astype(float, copy=False).reshape(size, count)


Rows: TypeAlias = SparseRows | Floats
"""An array has one column for each row."""


class Term(NamedTuple):
    """Sums of a node's entries, each with a weight."""

    node: Node
    rows: SparseRows
    weights: Floats

    def only(self, is_kept: Mask) -> "Term":
        rows = self.rows.only(is_kept[self.rows.owners])
        owners = np.cumsum(is_kept)[rows.owners] - 1
        return Term(self.node, rows._replace(owners=owners), self.weights[is_kept])


def picked(node: Node, places: Indices, weights: Floats) -> Term:
    return Term(node, evenly(places[:, None], 1.0), weights)


class Outer(NamedTuple):
    """Row owners[i] has the outer product of left[i] and right[i] at a matrix of parameters."""

    owners: Indices
    places: Indices
    left: Floats
    right: Floats


def evenly(places: Indices, data: Any, owners: Indices | None = None) -> SparseRows:
    """Row owners[i], or else row i, has data[i] at places[i]."""
    count, each = places.shape
    owners = np.arange(count) if owners is None else owners
    return SparseRows(np.repeat(owners, each), places.ravel(), _flattened(data, places.shape))


def _joined(parts: list[SparseRows]) -> SparseRows:
    nothing = SparseRows(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    columns = zip(nothing, *parts, strict=True)
    return parts[0] if len(parts) == 1 else SparseRows(*map(np.concatenate, columns))


def _flattened(data: Any, shape: tuple[int, ...]) -> Floats:
    return np.ravel(data if np.shape(data) == shape else np.broadcast_to(data, shape))


def scaled(factors: Floats, matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
    return factors[:, None] * matrix


# Where the parameters lie in the graph


class ParameterLayout:
    """The parameters are the variables, unless those are coordinates in a subspace of them."""

    def __init__(self, function: Function) -> None:
        self.order = {node: position for position, node in enumerate(function.nodes)}
        self.parameters, self.basis = _subspace(function)
        """The basis is None, or sparse with an orthonormal column for each variable."""
        places = self.places = {self.parameters: self.parameters.positions.ravel()}
        """For each node that only rearranges parameters, which ones they are."""
        for node in function.nodes:
            if node.name in ("take", "reshape") and node.arguments[0] in places:
                own = places[node.arguments[0]]
                places[node] = own[node.data.ravel()] if node.name == "take" else own
        self.has_repeats = cache(lambda node: np.bincount(places[node]).max(initial=0) > 1)


_LAYOUTS = WeakKeyDictionary[Function, ParameterLayout]()


def layout_of(state: State) -> ParameterLayout:
    if (function := state.smoothing.problem.function) not in _LAYOUTS:
        _LAYOUTS[function] = ParameterLayout(function)
    return _LAYOUTS[function]


def _subspace(function: Function) -> tuple[Node, Any]:
    """The parameters and their basis, if the variables are used only as x[groups] * factors."""
    variables, *others = (node for node in function.nodes if node.varies)
    if [node.name for node in others[:2]] == ["take", "multiply"]:
        spread, product, *rest = others
        factors = function.doubles.get(product.arguments[1], np.zeros(0))
        is_alone = all({variables, spread}.isdisjoint(node.arguments) for node in rest)
        if is_alone and product.arguments[0] is spread and factors.shape == spread.shape:
            entries = np.ravel(factors), (np.arange(spread.size), spread.data.ravel())
            basis = sparse.csr_array(entries, (spread.size, function.dimension))
            if np.allclose((basis**2).sum(axis=0), 1):
                return product, basis
    return variables, None


# The reverse pass


def sources(node: Node, which: int) -> Indices:
    """For each entry of an entrywise node, the entry of its argument."""
    return np.broadcast_to(node.arguments[which].positions, node.shape).ravel()


def is_worth_factors(product: Node) -> bool:
    weights = product.arguments[1]
    return weights.varies and weights.size >= _FACTORED_WEIGHTS and min(weights.shape) > 1


class ReversePass:
    """`matrix` has the gradients of the terms' sums by the variables, without their weights.

    With `factors`, the part of a row at a large matrix of weights is left in `outers`. If there are
    any, all is by the layout's parameters.
    """

    def __init__(self, state: State, terms: Sequence[Term], *, factors: bool = False) -> None:
        self._state, self._factors, self._count = state, factors, 0
        self._layout, problem = layout_of(state), state.smoothing.problem
        self._pending: dict[Node, list[Rows]] = {}
        self._waiting: list[int] = []
        self._arrived: list[tuple[Node, Rows]] = []
        self.outers: list[Outer] = []
        for node, seeds, weights in terms:
            self._add(node, seeds._replace(owners=seeds.owners + self._count))
            self._count += len(weights)
        while self._waiting:
            node = problem.function.nodes[-heapq.heappop(self._waiting)]
            problem.deadline.check()
            rows = self._summed(node, self._pending.pop(node))
            for which, argument in enumerate(node.arguments):
                if argument.varies:
                    self._add(argument, self._pulled(node, which, rows))
        self.matrix = self._assembled()
        if self._layout.basis is not None and not self.outers:
            self.matrix = self.matrix @ self._layout.basis

    def _add(self, node: Node, rows: Rows) -> None:
        if isinstance(rows, SparseRows) and not len(rows.data):
            return
        if node in self._layout.places:
            self._arrived.append((node, rows))
            return
        if node not in self._pending:
            heapq.heappush(self._waiting, -self._layout.order[node])
        self._pending.setdefault(node, []).append(rows)

    def _summed(self, node: Node, parts: list[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        listed = _joined([part for part in parts if isinstance(part, SparseRows)])
        if arrays := [part for part in parts if not isinstance(part, SparseRows)]:
            return sum(arrays, listed.array(self._count, node.size))
        return _merged(listed, node.size)

    def _is_dense(self, stored: int, size: int) -> bool:
        cells = self._count * size
        is_dense = cells < _SMALL or _DENSE_SHARE * cells < stored
        require_room(cells if is_dense else _LISTED * stored)
        return is_dense

    def _assembled(self) -> Matrix:
        count, size, variables = self._count, self._layout.parameters.size, self._layout.places
        lists, arrays, stored = list[SparseRows](), list[tuple[Node, Floats]](), 0
        for node, rows in self._arrived:
            if isinstance(rows, SparseRows):
                lists.append(rows._replace(places=variables[node][rows.places]))
            else:
                arrays.append((node, rows))
            stored += len(rows.data) if isinstance(rows, SparseRows) else rows.size
        if not self._is_dense(stored, size):
            for node, array in arrays:
                places, owners = np.nonzero(array)
                lists.append(SparseRows(owners, variables[node][places], array[places, owners]))
            return _joined(lists).matrix(count, size)
        total = _joined(lists).array(count, size)
        for node, array in arrays:
            if self._layout.has_repeats(node):
                np.add.at(total, variables[node], array)
            else:
                total[variables[node]] += array
        return total.T

    def _pulled(self, node: Node, which: int, rows: Rows) -> Rows:
        state, size = self._state, node.arguments[which].size
        if node.name == "reshape":
            return rows
        if isinstance(rows, SparseRows):
            if node.name == "matmul":
                return self._multiplied(node, which, rows)
            return _moved(state, node, which, rows)
        if node.name == "matmul":
            require_room(self._count * size)
            left, right, _ = local_values(state, node)
            if which:
                return np.asarray(left.T @ rows.reshape(len(left), -1)).reshape(size, self._count)
            return np.asarray(right @ rows.reshape(*node.shape, -1)).reshape(size, self._count)
        if size == node.size and (slopes := _entry_slopes(state, node, which)) is not None:
            return rows if _is_one(slopes) else _flattened(slopes, node.shape)[:, None] * rows
        local = _moved(state, node, which, evenly(node.positions.reshape(-1, 1), 1.0))
        if not self._is_dense(self._count * len(local.data), size):
            return evenly(
                np.broadcast_to(local.places, (self._count, len(local.places))),
                rows[local.owners].T * local.data,
            )
        turned = sparse.coo_array((local.data, (local.places, local.owners)), (size, node.size))
        return np.asarray(turned.tocsr() @ rows)

    def _multiplied(self, node: Node, which: int, rows: SparseRows) -> Rows:
        """A row's entries in one line of the product give it one line of the argument."""
        argument, count = node.arguments[which], self._count
        left, right, _ = local_values(self._state, node)
        indices = np.divmod(rows.places, node.shape[1])
        if which and self._keeps_factors(node, rows, *indices):
            return _joined([])
        other, lines, along = left if which else right.T, indices[which], indices[1 - which]
        side, inner = node.shape[which], len(right)
        keys, pairs = _distinct(lines * count + rows.owners, side * count)
        if self._is_dense(len(keys) * inner, argument.size):
            placed = SparseRows(keys[pairs], along, rows.data)
            product = _times(placed, side * count, other).reshape(side, count, inner)
            return product.transpose((2, 0, 1) if which else (0, 2, 1)).reshape(-1, count)
        lines, owners = np.divmod(keys, count)
        places = (argument.positions.T if which else argument.positions)[lines]
        return evenly(places, _times(SparseRows(pairs, along, rows.data), len(keys), other), owners)

    def _keeps_factors(
        self, node: Node, rows: SparseRows, lines: Indices, columns: Indices
    ) -> bool:
        weights = node.arguments[1]
        if not (self._factors and weights in self._layout.places and is_worth_factors(node)):
            return False
        owners, own = _distinct(rows.owners, self._count)
        line = np.zeros(len(owners), int)
        line[own] = lines
        if (line[own] != lines).any():
            return False
        require_room(len(owners) * sum(weights.shape))
        right = SparseRows(own, columns, rows.data).array(len(owners), node.shape[1]).T
        places = self._layout.places[weights].reshape(weights.shape)
        left = np.asarray(self._state.values[node.arguments[0]])[line]
        self.outers.append(Outer(owners, places, left, right))
        return True


def _times(rows: SparseRows, count: int, other: Floats) -> Floats:
    cells = count * len(other)
    if cells < _SMALL or _DENSE_SHARE * cells < len(rows.data):
        return rows.array(count, len(other)).T @ other
    return np.asarray(sparse.coo_array((rows.data, rows[:2]), (count, len(other))) @ other)


def _distinct(keys: Indices, bound: int) -> tuple[Indices, Indices]:
    """The different keys, and each key's place among them. It sorts only if they are few."""
    if bound > _SORTING_COST * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.zeros(bound, bool)
    is_used[keys] = True
    used, numbers = np.flatnonzero(is_used), np.empty(bound, int)
    numbers[used] = np.arange(len(used))
    return used, numbers[keys]


def _merged(rows: SparseRows, size: int) -> SparseRows:
    keys, own = _distinct(rows.owners * size + rows.places, (rows.owners.max() + 1) * size)
    return SparseRows(*np.divmod(keys, size), np.asarray(np.bincount(own, rows.data), float))


def _moved(state: State, node: Node, which: int, rows: SparseRows) -> SparseRows:
    """From a node that is no matrix product to one of its arguments."""
    argument, places = node.arguments[which], rows.places
    if (slopes := _entry_slopes(state, node, which)) is not None:
        if argument.size != node.size:
            rows = rows._replace(places=sources(node, which)[places])
        if _is_one(slopes):
            return rows
        rows = rows._replace(data=rows.data * _flattened(slopes, node.shape)[places])
        return rows if rows.data.all() else rows.only(np.flatnonzero(rows.data))
    if node.name == "take":
        return rows._replace(places=node.data.ravel()[places])
    if node.name == "join":
        rows = rows._replace(places=places - node.offsets[which])
        return rows.only((rows.places >= 0) & (rows.places < argument.size))
    if node.name == "sort":
        starts = places - places % node.shape[-1]
        return rows._replace(places=starts + state.orders[node].ravel()[places])
    return _spread(_gathered(state, node), rows) if len(places) else rows


def _gathered(state: State, node: Node) -> Matrix:
    """The derivative of a node whose entries each come from several of its argument."""
    argument = node.arguments[0]
    if node.name == "scatter":
        terms = SparseRows(node.data.ravel(), argument.positions.ravel(), np.ones(argument.size))
        return terms.matrix(node.size, argument.size)
    slopes = _row_slopes(state, node).ravel()
    used = np.flatnonzero(slopes != 0)
    starts = np.searchsorted(used, np.arange(node.size + 1) * argument.shape[-1])
    return sparse.csr_array((slopes[used], used, starts), (node.size, argument.size))


def _spread(local: Matrix, rows: SparseRows) -> SparseRows:
    lengths = np.diff(local.indptr)
    if lengths[rows.places].sum() > 2 * len(rows.data):  # else repeats cost less than finding them
        rows = _merged(rows, len(lengths))
    each = lengths[rows.places]
    require_room(_LISTED * each.sum())
    own = np.repeat(np.arange(len(each)), each)
    cells = np.arange(len(own)) + (local.indptr[rows.places] + each - np.cumsum(each))[own]
    return SparseRows(
        rows.owners[own], local.indices[cells].astype(int), rows.data[own] * local.data[cells]
    )
