"""Powers and roots, in the form that has a derivative or a proof rule where the plain one has not.

abs(z)^p is smooth for p > 1, and the root of a sum of squares is a norm, with a kink at 0.
Each rewriting is an identity of real numbers.
"""

from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.rational import HALF, ONE, Q
from stationarity.functions.node import Node
from stationarity.functions.notation import moves
from stationarity.functions.notation.affine import are_equal
from stationarity.functions.operands import constant, is_zero, lift, rationals

_DEEPEST = 10  # operations between a root and its squares; a weighted mean along an axis has six
_LARGEST_EXPONENT = 1_000_000


def power(base: Any, exponent: Any) -> Node:
    node, exponents = lift(base), lift(exponent)
    shape = moves.common_shape(node, exponents)
    if exponents.name != "constant":
        if node.name == "constant" and not np.all(node.data > 0):
            raise InputError("a power with an unknown exponent needs a positive base")
        return Node("exp", Node("multiply", exponents, Node("log", node)))
    values, groups = np.unique(exponents.data, return_inverse=True)
    if len(values) <= 1:
        return moves.broadcast(_power(node, Q(values[0]) if len(values) else ONE), shape)
    groups = np.broadcast_to(groups.reshape(exponents.shape), shape).ravel()
    order = np.argsort(groups, kind="stable")
    places = np.broadcast_to(moves.positions(node.shape), shape).ravel()[order]
    pieces = np.split(places, np.cumsum(np.bincount(groups, minlength=len(values)))[:-1])
    parts = [_power(_entries(node, at), Q(p)) for at, p in zip(pieces, values, strict=True)]
    return moves.take(Node("join", *parts), np.argsort(order).reshape(shape))


def _entries(node: Node, places: Any) -> Node:
    """A `take`, moved inside an abs or relu so that a power still sees that."""
    if node.name in ("abs", "relu"):
        return Node(node.name, moves.take(node.arguments[0], places))
    return moves.take(node, places)


def _power(node: Node, p: Q) -> Node:
    limits.require_within(int(abs(p)), _LARGEST_EXPONENT, "as the size of an exponent")
    if p in (0, 1):
        return node if p else lift(np.ones(node.shape))
    if p == HALF:
        return sqrt(node)
    data = np.array(p, object)
    if p > 1 and node.name in ("take", "reshape"):
        inner = node.arguments[0]
        if inner.name in ("abs", "relu", "norm") and node.size >= inner.size:
            return Node(node.name, _power(inner, p), data=node.data, shape=node.shape)
        if inner.name in ("abs", "relu", "norm"):
            is_abs = inner.name == "abs"
            chosen = moves.take(inner.arguments[0], node.data) if is_abs else node
            return Node("abs_power", chosen, data=data)
    if p == 2 and node.name == "norm":
        return Node("sum", _power(node.arguments[0], p))
    if p > 1 and node.name in ("abs", "relu", "norm"):
        return Node("abs_power", node.arguments[0] if node.name == "abs" else node, data=data)
    return Node("power", node, data=data)


def square(value: Any) -> Node:
    return _power(lift(value), Q(2))


def sqrt(value: Any) -> Node:
    node = lift(value)
    rows = _roots(node, _DEEPEST)
    return Node("sqrt", node) if rows is None else norm(rows)


def norm(rows: Node) -> Node:
    """The Euclidean norm along the last axis."""
    if rows.shape[-1] <= 1:
        return Node("abs", Node("sum", rows))
    return Node("norm", rows)


def _roots(node: Node, depth: int) -> Node | None:
    """An array with one more axis, along which its squares add up to the node."""
    name, arguments = node.name, node.arguments
    if not depth or not node.size:
        return None
    is_square = name in ("power", "abs_power") and node.data.item() == 2
    if is_square or (name == "multiply" and are_equal(*arguments)):
        return moves.reshape(arguments[0], (*node.shape, 1))
    if name == "matmul" and node.size == 1:
        left, right = (a.arguments[0] if a.name == "reshape" else a for a in arguments)
        is_dot = are_equal(moves.flat(left), moves.flat(right))
        return moves.reshape(left, (1, 1, left.size)) if is_dot else None
    if name == "add":
        return _roots_of_sum(node, depth)
    if name in ("multiply", "divide"):
        return _weighted_roots(node, depth)
    if name not in ("sum", "reshape", "take") or not (rows := _roots(arguments[0], depth - 1)):
        return None
    if name == "take":
        return moves.take(rows, moves.positions(rows.shape).reshape(-1, rows.shape[-1])[node.data])
    return moves.reshape(rows, (*node.shape, rows.size // node.size))


def _roots_of_sum(node: Node, depth: int) -> Node | None:
    parts, waiting, seen = [], [node], set()
    while waiting:
        if (term := waiting.pop()).name == "add":
            if term in seen:  # repeated doubling would give exponentially many terms
                return None
            seen.add(term)
            waiting += reversed(term.arguments)
        elif not is_zero(term):
            if (rows := _roots(term, depth - 1)) is None:
                return None
            parts.append(moves.broadcast(rows, (*node.shape, rows.shape[-1])))
    return moves.end_to_end(parts) if parts else None


def _weighted_roots(node: Node, depth: int) -> Node | None:
    squares, weight = node.arguments
    if node.name == "multiply" and squares.name == "constant":
        squares, weight = weight, squares
    if weight.name != "constant" or not np.all(weight.data >= 0):
        return None
    if (rows := _roots(squares, depth - 1)) is None:
        return None
    is_used = np.asarray(weight.data > 0)[..., None]
    root = Node("sqrt", constant(np.where(is_used, rationals(weight)[..., None], 1)))
    return Node(node.name, rows, root if is_used.all() else Node("multiply", root, lift(is_used)))
