"""A smoothing's Hessian: its product with one vector, or all of it as a dense matrix.

For the matrix each node adds weighted products of gradients. These terms are listed first, which
tells what they will cost, and formed in batches.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from solvers.kernel.array_types import TINY, Floats
from stationarity.functions.function import Values
from stationarity.functions.node import Node
from stationarity.functions.operations import Entrywise, LogSumExp, unbroadcast
from stationarity.near.jacobians import (
    Matrix,
    ReversePass,
    SparseRows,
    Term,
    evenly,
    layout_of,
    local_values,
    picked,
    require_room,
    scaled,
    sources,
    tangents,
)
from stationarity.near.smoothing import KinkHessian, State, by_rows

ENTRY_WORK = 200  # multiplications in BLAS that take as long as NumPy spends on one entry
_STEEP = 1e30  # abs(x)^1.5 bends infinitely at 0; the line search copes with any finite stand-in
_MOST_CLASSES = 32  # whose square is stored for each sample
_THIN = 2000  # entries, below which a term's rows share a reverse pass with others
_AT_ONCE = 8_000_000  # cells of one term's rows


def _entry_curvatures(state: State, node: Node) -> Iterator[tuple[int, int, Floats]]:
    """An entrywise node's second derivatives by arguments i <= j, times its adjoint."""
    if isinstance(node.operation, Entrywise):
        for (i, j), second in node.operation.curvatures(node, local_values(state, node)).items():
            if node.arguments[i].varies and node.arguments[j].varies:
                weighted = second * state.adjoint(node)
                yield i, j, np.nan_to_num(weighted, posinf=_STEEP, neginf=-_STEEP)


def _own_hessian(state: State, node: Node) -> KinkHessian | None:
    """Of a kink or a logsumexp, if it bends. Its factor is the state's `weight`."""
    if isinstance(node.operation, LogSumExp):
        return by_rows(shares := node.operation.shares(local_values(state, node)), shares)
    own = state.hessians.get(node)
    return own if own and len(own.entries) else None


def _is_bilinear(node: Node) -> bool:
    return node.name == "matmul" and all(argument.varies for argument in node.arguments)


def hessian_times(state: State, vector: Floats) -> Floats:
    """It costs about two gradients."""
    problem, moves = state.smoothing.problem, tangents(state, vector)
    problem.deadline.check()
    seeds: Values = {}
    for argument, force in (pair for node in moves for pair in _forces(state, node, moves)):
        seeds[argument] = seeds[argument] + force if argument in seeds else force
    active = (state.duals != 0) * (problem.rows @ vector) / state.smoothing.row_widths
    own = problem.function.adjoints(state.values, seeds, state.pull)
    return np.asarray(own + problem.rows.T @ active)


def _forces(state: State, node: Node, moves: Values) -> Iterator[tuple[Node, Floats]]:
    arguments = node.arguments
    if curvature := _own_hessian(state, node):
        yield arguments[0], state.weight(node) * curvature.times(moves[arguments[0]])
    if _is_bilinear(node):
        yield arguments[0], state.adjoint(node) @ moves[arguments[1]].T
        yield arguments[1], moves[arguments[0]].T @ state.adjoint(node)
    for i, j, second in _entry_curvatures(state, node):
        for own, other in {(i, j), (j, i)}:
            force = np.broadcast_to(second * moves[arguments[other]], node.shape)
            yield arguments[own], unbroadcast(force, arguments[own].shape)


def _terms(state: State) -> tuple[list[Term], list[tuple[Term, Term]]]:
    """Squares w g g^T, and pairs w (g h^T + h g^T), where g and h are the gradients of sums."""
    squares, pairs = list[Term](), list[tuple[Term, Term]]()
    for node in (node for node in state.smoothing.problem.function.nodes if node.varies):
        if curvature := _own_hessian(state, node):
            squares += _squares(node.arguments[0], curvature, state.weight(node))
        if _is_bilinear(node):
            pairs.append(_bilinear_pair(node, state.adjoint(node)))
        for i, j, second in _entry_curvatures(state, node):
            weights = np.broadcast_to(second, node.shape).ravel()
            at = np.flatnonzero(weights)
            g, h = (picked(node.arguments[k], sources(node, k)[at], weights[at]) for k in (i, j))
            if i == j:
                squares.append(g)
            else:
                pairs.append((g, h))
    return squares, pairs


def _squares(node: Node, curvature: KinkHessian, weight: Floats) -> Iterator[Term]:
    weights = weight.flat[curvature.entries]
    used = np.flatnonzero(weights)  # the kinks of a dead neuron have none
    yield picked(node, curvature.entries[used], (weights * curvature.diagonal)[used])
    if curvature.groups is not None and curvature.b is not None:
        _, first, groups = np.unique(curvature.groups[used], return_index=True, return_inverse=True)
        along = SparseRows(groups, curvature.entries[used], curvature.b[used])
        yield Term(node, along, -weights[used[first]])


def _bilinear_pair(node: Node, adjoint: Floats) -> tuple[Term, Term]:
    """With one row for each entry of the smaller argument."""
    left, right = node.arguments
    require_room(left.size * node.shape[1])
    if left.size > right.size:
        inner, column = np.divmod(np.arange(right.size), right.shape[1])
        small, large, mixed = right, left, evenly(left.positions.T[inner], adjoint.T[column])
    else:
        row, inner = np.divmod(np.arange(left.size), left.shape[1])
        small, large, mixed = left, right, evenly(right.positions[inner], adjoint[row])
    ones = np.ones(small.size)
    return picked(small, small.positions.ravel(), ones), Term(large, mixed, ones)


def loss_terms(state: State) -> Iterator[tuple[Node, Term]]:
    """Rows of about unit length, for the smooth functions of one argument after a product."""
    later = set[Node]()
    for node in state.smoothing.problem.function.nodes:
        if not node.varies or (node.name != "matmul" and later.isdisjoint(node.arguments)):
            continue
        later.add(node)
        z = node.arguments[0]
        if isinstance(node.operation, LogSumExp) and (classes := z.shape[-1]) <= _MOST_CLASSES:
            # diag(p) - p p^T is the sum of p_i (e_i - p) (e_i - p)^T.
            shares = node.operation.shares(local_values(state, node))
            rows = (np.eye(classes) - shares[..., None, :]).reshape(-1, classes)
            lengths = np.linalg.norm(rows, axis=1) + TINY
            places = np.repeat(z.positions.reshape(-1, classes), classes, axis=0)
            weights = (state.weight(node) * shares).ravel() * lengths**2
            yield node, Term(z, evenly(places, rows / lengths[:, None]), weights)
        elif len(node.arguments) == 1:
            for _, _, second in _entry_curvatures(state, node):
                yield node, picked(z, z.positions.ravel(), second.ravel())


def hessian_work(state: State) -> float:
    """About the multiplications that form and factor the Hessian, if its rows are dense."""
    (squares, pairs), size = _terms(state), len(state.point)
    rows = sum(len(term.weights) for term in squares if term.node not in layout_of(state).places)
    entries = rows * size + sum(len(term.rows.data) for _, term in pairs)
    return rows * size**2 / 2 + size**3 / 3 + ENTRY_WORK * entries


def hessian(state: State) -> Floats:
    (terms, pairs), layout, squares = _terms(state), layout_of(state), list[Term]()
    total, diagonal = np.zeros((len(state.point),) * 2), np.zeros(layout.parameters.size)
    for term in terms:
        node, rows, weights = term
        if node in layout.places and len(rows.data) == len(weights):
            # A penalty would fill a batch of dense rows with zeros.
            np.add.at(diagonal, layout.places[node][rows.places], weights * rows.data**2)
        elif pairs and (count := len(weights) * len(diagonal) // _AT_ONCE):
            # A network's rows are dense, so they are formed in parts.
            parts = np.arange(len(weights)) * (count + 1) // len(weights)
            for part in range(count + 1):
                total += _weighted_square(*_gradients(state, [term.only(parts == part)]))
        else:
            squares.append(term)
    total += np.diag(diagonal if layout.basis is None else diagonal @ layout.basis**2)
    for batch in _batches(squares):
        total += _weighted_square(*_gradients(state, [squares[i] for i in batch]))
    for batch in _batches([term for _, term in pairs]):
        (g, weights), (h, _) = (_gradients(state, [pairs[i][k] for i in batch]) for k in (0, 1))
        total += _dense(scaled(2 * weights, g).T @ h)
    if len(active := np.flatnonzero(state.duals)):
        stiffness = 1 / state.smoothing.row_widths[active]
        total += _weighted_square(state.smoothing.problem.rows[active], stiffness)
    return (total + total.T) / 2


def _batches(terms: list[Term]) -> list[list[int]]:
    """A function written as a loop has thousands of thin terms, which share one pass."""
    sizes = [len(term.rows.data) for term in terms]
    thin = [i for i, size in enumerate(sizes) if 0 < size < _THIN]
    return [[i] for i, size in enumerate(sizes) if size >= _THIN] + [thin] * bool(thin)


def _gradients(state: State, terms: list[Term]) -> tuple[Matrix, Floats]:
    return ReversePass(state, terms).matrix, np.concatenate([term.weights for term in terms])


def _dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def _weighted_square(rows: Matrix, weights: Floats) -> Floats:
    if sparse.issparse(rows):
        return _dense(rows.T @ scaled(weights, rows))
    rows *= np.sqrt(np.abs(weights))[:, None]  # BLAS squares a matrix in half the time
    if not (is_falling := weights < 0).any():
        return np.asarray(rows.T @ rows)
    rising, falling = (np.compress(is_in, rows.T, 1) for is_in in (~is_falling, is_falling))
    return np.asarray(rising @ rising.T - falling @ falling.T)
