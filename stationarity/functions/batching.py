"""The same function in fewer nodes: what a Python loop did entry by entry is done on arrays.

Nothing is rounded or simplified. A running sum becomes one sum, and nodes that were made in the
same way from the variables become one node, with their arguments side by side.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from solvers.kernel.errors import LimitError
from stationarity.functions.function import Function
from stationarity.functions.node import Node, ancestry
from stationarity.functions.notation import moves
from stationarity.functions.operations import Entrywise

_FEW_NODES = 100  # these cost little, and stay as they were written
_FEW_TERMS = 4
_SIGNS = {"add": (1, 1), "subtract": (1, -1)}
_MOVES = ("take", "reshape", "join")
_OF_ROWS = ("sum", "max", "norm", "sort", "logsumexp")


def batched(function: Function) -> Function:
    if len(function.nodes) <= _FEW_NODES:
        return function
    try:
        shorter = Function(function.variables, _side_by_side(_with_long_sums(function)))
    except LimitError:  # the joined arrays would be too large
        return function
    return shorter if 2 * len(shorter.nodes) <= len(function.nodes) else function


def _with_long_sums(function: Function) -> Node:
    uses = Counter(argument for node in function.nodes for argument in node.arguments)
    partial_sums = {
        argument
        for node in function.nodes
        for argument in node.arguments
        if node.name in _SIGNS and argument.name in _SIGNS and uses[argument] == 1
    }
    new: dict[Node, Node] = {}
    for node in function.nodes:
        arguments = [new[argument] for argument in node.arguments]
        new[node] = node if arguments == list(node.arguments) else node.of(*arguments)
        if node.name not in _SIGNS or node in partial_sums:
            continue
        terms: dict[int, list[Node]] = {1: [], -1: []}
        waiting = [(1, node)]
        while waiting:
            sign, term = waiting.pop()
            if term is node or term in partial_sums:
                signs = (sign * each for each in _SIGNS[term.name])
                waiting += reversed(list(zip(signs, term.arguments, strict=True)))
            else:
                terms[sign].append(new[term])
        if len(terms[1]) + len(terms[-1]) > _FEW_TERMS:
            sums = [Node("sum", moves.side_by_side(part)) for part in terms.values() if part]
            new[node] = Node("subtract", *sums) if terms[-1] else sums[0]
    return new[function.output]


def _alike(output: Node) -> Iterator[list[Node]]:
    """The nodes by their recipe: the operations that lead to them, whatever the constants are.

    A recipe is first met after those of its arguments, and no node uses one of its own recipe.
    """
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    first: dict[Node, Node] = {}
    for node in ancestry([output]):
        recipes = [first[argument] for argument in node.arguments]
        exponent = node.data.item() if node.name in ("power", "abs_power") else None
        group = groups[
            node.name, exponent, frozenset(recipes) if node.name == "join" else (*recipes,)
        ]
        group.append(node)
        first[node] = group[0]
    return iter(groups.values())


def _side_by_side(output: Node) -> Node:
    pool, numbers = moves.Pool(), dict[Node, Any]()
    for group in _alike(output):
        batches: dict[Hashable, list[Node]] = defaultdict(list)
        for node in group:
            if node.name in _MOVES:
                numbers[node] = np.asarray(node.value(numbers))
            elif not node.arguments:
                numbers[node] = pool.add(node)
            else:
                batches[_fit(node, numbers)].append(node)
        for batch in batches.values():
            node, arguments = batch[0], map(pool.gather, _arguments(batch, numbers))
            result = pool.add(node.of(*arguments))
            is_by_columns = node.name == "matmul" and node.arguments[0].varies
            ends = np.cumsum([each.size for each in batch])
            parts = np.split((result.T if is_by_columns else result).ravel(), ends[:-1])
            for each, part in zip(batch, parts, strict=True):
                numbers[each] = part.reshape(each.shape, order="F" if is_by_columns else "C")
    return pool.gather(numbers[output])


def _fit(node: Node, numbers: dict[Node, Any]) -> Hashable:
    """What nodes of one recipe must have in common to be computed together."""
    if node.name == "matmul":
        shared = numbers[node.arguments[0 if node.arguments[0].varies else 1]]
        return shared.shape, shared.tobytes()
    if node.name in _OF_ROWS and node.arguments[0].size:
        return node.arguments[0].shape[-1]
    is_entrywise = isinstance(node.operation, Entrywise) or node.name in ("abs", "relu", "where")
    return None if is_entrywise else node


def _arguments(batch: list[Node], numbers: dict[Node, Any]) -> list[Any]:
    node = batch[0]
    sides = [[numbers[each.arguments[i]] for each in batch] for i in range(len(node.arguments))]
    if len(batch) == 1:
        return [side[0] for side in sides]
    if node.name == "matmul":
        left, right = sides
        if node.arguments[0].varies:
            return [left[0], np.hstack(right)]
        return [np.vstack(left), right[0]]
    if node.name in _OF_ROWS:
        return [np.vstack([rows.reshape(-1, rows.shape[-1]) for rows in sides[0]])]
    shapes = [each.shape for each in batch]
    return [np.concatenate([*map(np.broadcast_to, side, shapes)], axis=None) for side in sides]
