"""Derivatives of a smoothing along one vector, each for the cost of about two gradients."""

from collections.abc import Iterator

import numpy as np

from solvers.kernel.array_types import Floats
from stationarity.functions.function import Values
from stationarity.functions.node import Node
from stationarity.functions.operations import (
    Entrywise,
    Linear,
    LogSumExp,
    Matmul,
    unbroadcast,
)
from stationarity.near.smoothing import State

_STEEP = 1e30  # abs(x)^1.5 bends infinitely at 0; the line search copes with any finite stand-in


def local_values(state: State, node: Node) -> list[Floats]:
    return [*(state.values[argument] for argument in node.arguments), state.values[node]]


def entry_slopes(state: State, node: Node, which: int) -> Floats:
    """The derivative of an entrywise node or a `where` by one argument."""
    values = local_values(state, node)
    if isinstance(node.operation, Entrywise):
        return np.asarray(node.operation.slope(node, which, values), float)
    is_above = np.asarray(values[0] > 0)
    return np.asarray((np.zeros(()), is_above, ~is_above)[which], float)


def entry_curvatures(state: State, node: Node) -> Iterator[tuple[int, int, Floats]]:
    """An entrywise node's second derivatives by arguments i <= j, times its adjoint."""
    assert isinstance(node.operation, Entrywise)
    for (i, j), second in node.operation.curvatures(node, local_values(state, node)).items():
        if node.arguments[i].varies and node.arguments[j].varies:
            yield i, j, np.nan_to_num(second * state.adjoint(node), posinf=_STEEP, neginf=-_STEEP)


def tangents(state: State, vector: Floats) -> Values:
    """How each node that varies changes along the vector."""
    function = state.smoothing.problem.function
    found: Values = {function.variables: vector.reshape(function.variables.shape)}
    for node in function.nodes[1:]:
        if node.varies:
            found[node] = _tangent(state, node, [found.get(a) for a in node.arguments])
    return found


def _tangent(state: State, node: Node, moves: list[Floats | None]) -> Floats:
    operation, values = node.operation, local_values(state, node)
    if isinstance(operation, Linear):
        parts = zip(moves, node.arguments, strict=True)
        return np.asarray(
            operation.value(node, *(np.zeros(a.shape) if m is None else m for m, a in parts))
        )
    moving = [(which, move) for which, move in enumerate(moves) if move is not None]
    if node in state.kinks:
        return state.push(node, moving[0][1])
    if isinstance(operation, LogSumExp):
        return np.asarray((operation.shares(values) * moving[0][1]).sum(axis=-1))
    if isinstance(operation, Matmul):
        terms = [values[0] @ move if which else move @ values[1] for which, move in moving]
    else:
        slopes = [(entry_slopes(state, node, which), move) for which, move in moving]
        terms = [move if not slope.ndim and slope == 1 else slope * move for slope, move in slopes]
    return np.broadcast_to(sum(terms[1:], terms[0]), node.shape)


def pulled_back(state: State, forces: list[tuple[Node, Floats]]) -> Floats:
    """The force on the variables of forces on nodes."""
    seeds: Values = {}
    for node, force in forces:
        seeds[node] = seeds[node] + force if node in seeds else force
    return np.asarray(state.smoothing.problem.function.adjoints(state.values, seeds, state.pull))


def hessian_times(state: State, vector: Floats) -> Floats:
    problem, moves = state.smoothing.problem, tangents(state, vector)
    problem.deadline.check()
    forces = [force for node in moves for force in _curvature_forces(state, node, moves)]
    active = (state.duals != 0) * (problem.rows @ vector) / state.smoothing.row_widths
    return np.asarray(pulled_back(state, forces) + problem.rows.T @ active)


def _curvature_forces(state: State, node: Node, moves: Values) -> Iterator[tuple[Node, Floats]]:
    operation, arguments = node.operation, node.arguments
    if node in state.kinks:
        if len(state.hessians[node].entries):
            yield arguments[0], state.weight(node) * state.hessians[node].times(moves[arguments[0]])
    elif isinstance(operation, LogSumExp):
        shares = operation.shares(local_values(state, node))
        spread = moves[arguments[0]] - moves[node][..., None]
        yield arguments[0], state.adjoint(node)[..., None] * shares * spread
    elif isinstance(operation, Matmul) and arguments[0].varies and arguments[1].varies:
        yield arguments[0], state.adjoint(node) @ moves[arguments[1]].T
        yield arguments[1], moves[arguments[0]].T @ state.adjoint(node)
    elif isinstance(operation, Entrywise):
        for i, j, second in entry_curvatures(state, node):
            for own, other in {(i, j), (j, i)}:
                force = np.broadcast_to(second * moves[arguments[other]], node.shape)
                yield arguments[own], unbroadcast(force, arguments[own].shape)
