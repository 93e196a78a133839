"""A surface's derivatives as matrices: the whole Hessian, or only the stiff part at the kinks."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from stationarity.expressions.node import Node, ancestry
from stationarity.expressions.operations import Entrywise, LogSumExp, Matmul
from stationarity.nearby.products import entry_curvatures, entry_slopes, local_values
from stationarity.nearby.smoothing import Bend
from stationarity.nearby.surface import State
from stationarity.objectives.network import Floats, Indices

Matrix: TypeAlias = Any
"""Dense, or sparse by rows."""

_MOST_CELLS = 25_000_000  # stored numbers in one matrix, which keeps a search near 1 GB
_DENSE_SHARE = 0.12  # of nonzeros, from which dense products are quicker
_SMALL = 4096  # cells, below which the bookkeeping of a sparse matrix costs more than its zeros


class TooLarge(Exception):
    """The matrix would not fit; the caller goes on with products."""


def _require_room(cells: float) -> None:
    if cells > _MOST_CELLS:
        raise TooLarge


def _even_rows(columns: Indices, entries: Any, width: int) -> Matrix:
    """Row i has entries[i] at columns[i]."""
    count, each = columns.shape
    data = np.broadcast_to(entries, columns.shape).ravel()
    return sparse.csr_array((data, columns.ravel(), np.arange(count + 1) * each), (count, width))


def _local(state: State, node: Node, which: int, rows: Indices) -> Matrix:
    """The derivative of these entries of a node by the entries of one argument."""
    argument, operation = node.arguments[which], node.operation
    if node.name == "reshape":
        return _even_rows(rows[:, None], 1.0, argument.size)
    if node.name == "take":
        return _even_rows(node.data.ravel()[rows, None], 1.0, argument.size)
    if node.name == "scatter":
        return _even_rows(node.data.reshape(-1, 1), 1.0, node.size).T.tocsr()[rows]
    if node.name == "join":
        own = np.flatnonzero((rows >= node.offsets[which]) & (rows < node.offsets[which + 1]))
        places = own, rows[own] - node.offsets[which]
        return sparse.csr_array((np.ones(len(own)), places), (len(rows), argument.size))
    if node.name == "sort":
        columns = rows - rows % node.shape[-1] + state.orders[node].ravel()[rows]
        return _even_rows(columns[:, None], 1.0, argument.size)
    if isinstance(operation, Matmul):
        left, right, _ = local_values(state, node)
        _require_room(len(rows) * len(right))
        (i, j), inner = np.divmod(rows, node.shape[1]), np.arange(len(right))
        if which:
            return _even_rows(inner * node.shape[1] + j[:, None], left[i], argument.size)
        return _even_rows(i[:, None] * len(right) + inner, right.T[j], argument.size)
    if isinstance(operation, Entrywise) or node.name == "where":
        slopes = np.broadcast_to(entry_slopes(state, node, which), node.shape).reshape(-1, 1)
        return _even_rows(_sources(node, which)[rows, None], slopes[rows], argument.size)
    if node in state.kinks:
        slopes = state.kinks[node].slopes
    elif isinstance(operation, LogSumExp):
        slopes = operation.shares(local_values(state, node))
    else:
        slopes = np.ones(argument.shape)
    shape = node.size, argument.size // max(node.size, 1)
    return _even_rows(
        argument.positions.reshape(shape)[rows], slopes.reshape(shape)[rows], argument.size
    )


def _sources(node: Node, which: int) -> Indices:
    return np.broadcast_to(node.arguments[which].positions, node.shape).ravel()


def _product(left: Matrix, right: Matrix) -> Matrix:
    cells = left.shape[0] * right.shape[1]
    if not (sparse.issparse(left) and sparse.issparse(right)):
        _require_room(cells)
        return left @ right
    left, right = left.tocsr(), right.tocsr()
    work = np.diff(right.indptr)[left.indices].sum()
    _require_room(min(cells, work))
    product = left @ right
    is_dense = cells < _SMALL or (product.nnz > _DENSE_SHARE * cells and cells <= _MOST_CELLS)
    return product.toarray() if is_dense else product


def scaled(factors: Floats, matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
    return factors[:, None] * matrix


def _jacobians(state: State, wanted: list[Node]) -> dict[Node, Matrix]:
    function = state.surface.terrain.function
    found = {function.variables: sparse.eye_array(function.dimension, format="csr")}
    stored = 0
    for node in ancestry(wanted):
        if not node.varies or node in found:
            continue
        state.surface.terrain.deadline.check()
        first = found.get(node.arguments[0])
        if node.name == "reshape":
            found[node] = first
            continue
        terms = [
            _term(state, node, which, found[argument])
            for which, argument in enumerate(node.arguments)
            if argument.varies
        ]
        found[node] = sum(terms[1:], terms[0])
        stored += 0 if found[node] is first else found[node].size
        _require_room(stored / 4)
    return found


def _term(state: State, node: Node, which: int, jacobian: Matrix) -> Matrix:
    if node.name == "take":
        _require_room(node.size * jacobian.size / max(1, jacobian.shape[0]))
        taken = jacobian[node.data.ravel()]
        return (
            taken.toarray() if sparse.issparse(taken) and np.prod(taken.shape) < _SMALL else taken
        )
    if (
        node.name == "join"
        and not sparse.issparse(jacobian)
        and node.size * jacobian.shape[1] < _SMALL
    ):
        placed = np.zeros((node.size, jacobian.shape[1]))
        placed[node.offsets[which] : node.offsets[which + 1]] = jacobian
        return placed
    if isinstance(node.operation, Entrywise) and node.arguments[which].size == node.size:
        slopes = entry_slopes(state, node, which)
        if not slopes.ndim and slopes == 1:
            return jacobian
        return scaled(np.broadcast_to(slopes, node.shape).ravel(), jacobian)
    local = _local(state, node, which, np.arange(node.size))
    if node in state.kinks:
        local = local.copy()
        local.eliminate_zeros()
    return _product(local, jacobian)


def _bent(rows: Matrix, bend: Bend, weights: Floats) -> Iterator[tuple[Matrix, Matrix]]:
    """Pairs (L, R) with sum of L^T R = rows^T (weights * bend) rows."""
    yield rows, scaled(weights * bend.diagonal, rows)
    if bend.groups is not None and bend.b is not None:
        _, first, groups = np.unique(bend.groups, return_index=True, return_inverse=True)
        along = _product(_even_rows(groups[:, None], bend.b[:, None], len(first)).T, rows)
        yield along, scaled(-weights[first], along)


def _curved(state: State) -> list[Node]:
    def is_curved(node: Node) -> bool:
        if node in state.kinks:
            return bool(len(state.bends[node].entries))
        if isinstance(node.operation, Entrywise):
            return any(True for _ in entry_curvatures(state, node))
        is_bilinear = node.name == "matmul" and all(a.varies for a in node.arguments)
        return is_bilinear or node.name == "logsumexp"

    return [n for n in state.surface.terrain.function.nodes if n.varies and is_curved(n)]


def _halves(state: State, node: Node, jacobians: list[Matrix]) -> Iterator[tuple[Matrix, Matrix]]:
    """Pairs (L, R) whose L^T R add up to a node's part of the Hessian, once made symmetric."""
    operation = node.operation
    if node in state.kinks:
        bend = state.bends[node]
        yield from _bent(jacobians[0][bend.entries], bend, state.weight(node).flat[bend.entries])
    elif isinstance(operation, LogSumExp):
        shares = operation.shares(local_values(state, node)).ravel()
        entries = np.arange(len(shares))
        rows = entries // node.arguments[0].shape[-1]
        bend = Bend(entries, shares, rows, shares)
        yield from _bent(jacobians[0], bend, state.adjoint(node).ravel()[rows])
    elif isinstance(operation, Matmul):
        left, right = node.arguments
        _require_room(left.size * node.shape[1])
        row, inner = np.divmod(np.arange(left.size), left.shape[1])
        mixed = _even_rows(right.positions[inner], 2 * state.adjoint(node)[row], right.size)
        if left.size > right.size:
            yield _product(mixed.T, jacobians[0]), jacobians[1]
        else:
            yield jacobians[0], _product(mixed, jacobians[1])
    else:
        for i, j, second in entry_curvatures(state, node):
            left, right = (
                jacobians[k]
                if node.arguments[k].size == node.size
                else jacobians[k][_sources(node, k)]
                for k in (i, j)
            )
            factors = np.broadcast_to(second, node.shape).ravel() * (1 if i == j else 2)
            yield left, scaled(factors, right)


def hessian(state: State) -> Floats:
    terrain, curved = state.surface.terrain, _curved(state)
    jacobians = _jacobians(state, [argument for node in curved for argument in node.arguments])
    pairs = [p for n in curved for p in _halves(state, n, [jacobians.get(a) for a in n.arguments])]
    pressed = np.flatnonzero(state.pressures)
    pairs.append(
        (terrain.rows[pressed], scaled(1 / state.surface.give[pressed], terrain.rows[pressed]))
    )
    total = np.zeros((terrain.function.dimension,) * 2)
    # A function written as a loop has thousands of thin pairs, which are multiplied as one.
    for kind in ((False, False), (False, True), (True, False), (True, True)):
        own = [pair for pair in pairs if tuple(map(sparse.issparse, pair)) == kind]
        thin = [pair for pair in own if pair[0].shape[0] < len(total)]
        if len(thin) > 1:
            stacked = [_stacked(side) for side in zip(*thin, strict=True)]
            own = [(stacked[0], stacked[1]), *(p for p in own if p[0].shape[0] >= len(total))]
        for left, right in own:
            terrain.deadline.check()
            product = left.T @ right
            total += product.toarray() if sparse.issparse(product) else product
    return (total + total.T) / 2


def _stacked(parts: tuple[Matrix, ...]) -> Matrix:
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)


class Springs(NamedTuple):
    """What holds a point: one row for each kink, tie and constraint that it lies on."""

    rows: Matrix
    """The derivatives of what must stay zero. The constraints come last."""
    stiffness: Floats
    selectors: dict[Node, Matrix]
    """For each kink, what must stay zero, as entries of its argument or differences of two."""


def springs(state: State) -> Springs:
    """By one reverse sweep with sparse rows, which stays cheap where the Hessian is not."""
    terrain = state.surface.terrain
    held = {kink: _held(state, kink) for kink, bend in state.bends.items() if len(bend.entries)}
    starts = np.cumsum([0, *(len(stiffness) for _, stiffness in held.values())])
    count, pending = starts[-1], dict[Node, Matrix]()

    def add(node: Node, rows: Matrix) -> None:
        pending[node] = pending[node] + rows if node in pending else rows

    for start, (kink, (selector, _)) in zip(starts, held.items(), strict=False):
        own = selector.tocoo()
        placed = own.data, (own.row + start, own.col)
        add(kink.arguments[0], sparse.csr_array(placed, (count, own.shape[1])))
    for node in reversed(terrain.function.nodes[1:]):
        if (rows := pending.pop(node, None)) is None or not rows.nnz:
            continue
        terrain.deadline.check()
        is_used = np.zeros(node.size, bool)
        is_used[rows.indices] = True
        used, renumbered = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[rows.indices]
        rows = sparse.csr_array((rows.data, renumbered, rows.indptr), (count, len(used)))
        for which, argument in enumerate(node.arguments):
            if argument.varies:
                local = _local(state, node, which, used)
                _require_room(min(count * argument.size, np.diff(local.indptr)[renumbered].sum()))
                add(argument, rows @ local)
    nothing = sparse.csr_array((count, terrain.function.dimension))
    pressed = np.flatnonzero(state.pressures)
    return Springs(
        sparse.vstack(
            [pending.get(terrain.function.variables, nothing), terrain.rows[pressed]], "csr"
        ),
        np.concatenate([*(own for _, own in held.values()), 1 / state.surface.give[pressed]]),
        {kink: selector for kink, (selector, _) in held.items()},
    )


def _held(state: State, kink: Node) -> tuple[Matrix, Floats]:
    bend, size = state.bends[kink], kink.arguments[0].size
    stiffness = np.abs(state.weight(kink).flat[bend.entries]) * bend.diagonal
    if bend.groups is None or bend.b is None:
        return _even_rows(bend.entries[:, None], 1.0, size), stiffness
    if not bend.is_level:
        at_tip = np.bincount(bend.groups, np.abs(bend.b))[bend.groups] == 0
        return _even_rows(bend.entries[at_tip, None], 1.0, size), stiffness[at_tip]
    tied = np.flatnonzero(bend.groups[1:] == bend.groups[:-1])
    neighbours = np.column_stack([bend.entries[tied], bend.entries[tied + 1]])
    return _even_rows(neighbours, [1.0, -1.0], size), stiffness[tied] / 2
