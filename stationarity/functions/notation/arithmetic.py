"""Sums, products, maxima, choices and powers of nodes, entry by entry, with NumPy's broadcasting.

Each is put in the form that has a derivative or a proof rule where the plain one has not:

- where(g > 0, p, q) is q + k relu(g), if p - q = k g exactly;
- abs(z)^p is smooth for p > 1;
- the root of a sum of squares is a norm, with a kink at 0.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.rational import HALF, ONE, ZERO, Q
from stationarity.functions.node import (
    Condition,
    Node,
    Operand,
    ancestry,
    constant,
    holds_expression,
    is_sparse,
    is_zero,
    lift,
    rationals,
    require_unmasked,
)
from stationarity.functions.notation import moves

_TRUE, _FALSE = lift(1), lift(0)

_MOST_STEPS = 60  # far above what one formula needs; it keeps a loop of `where`s linear
_DEEPEST = 10  # operations between a root and its squares; a weighted mean along an axis has six
_LARGEST_EXPONENT = 1_000_000


class ZeroMaximum(Node):
    """A relu that was written as a maximum with 0, which a problem keeps as it was written."""

    is_zero_first = False


def unary(name: str, value: Any) -> Node:
    return Node(name, lift(value))


def negative(value: Any) -> Node:
    if (node := lift(value)).name == "constant":
        return Node("constant", data=np.array(-node.data, node.data.dtype))
    return Node("negative", node)


def add(left: Any, right: Any) -> Node:
    return _signed("add", operator.add, left, right)


def subtract(left: Any, right: Any) -> Node:
    return _signed("subtract", operator.sub, left, right)


def _signed(name: str, exactly: Callable[[Any, Any], Any], left: Any, right: Any) -> Node:
    first, second = lift(left, may_be_condition=True), lift(right, may_be_condition=True)
    if not isinstance(first, Condition) and not isinstance(second, Condition):
        return Node(name, first, second)
    if _is_boolean(left) and _is_boolean(right):
        raise InputError("+ and - of two conditions are not supported; use &, | or .astype(float)")
    # As in r * (0.75 - (r < 0)): the result stays a choice between constants.
    if first.name == "constant":
        return _branches(second, lambda leaf: constant(exactly(rationals(first), rationals(leaf))))
    if second.name == "constant":
        return _branches(first, lambda leaf: constant(exactly(rationals(leaf), rationals(second))))
    return Node(name, as_number(first), as_number(second))


def multiply(left: Any, right: Any) -> Node:
    if any(hasattr(type(v), "getformat") for v in (left, right)):
        raise InputError("* is ambiguous with a sparse matrix class; use @, or a plain array")
    first, second = lift(left, may_be_condition=True), lift(right, may_be_condition=True)
    if first.name == "where" or second.name == "where":
        if _is_boolean(left) and _is_boolean(right):
            return both(left, right)
        steps, factor = (first, second) if _is_steps(first) else (second, first)
        if _is_steps(steps):
            return _branches(steps, lambda leaf: _scaled(leaf, as_number(factor)))
    return Node("multiply", first, second)


def _scaled(leaf: Node, factor: Node) -> Node:
    if factor.name == "constant":
        moves.common_shape(leaf, factor)
        return constant(rationals(leaf) * rationals(factor))
    if is_zero(leaf):
        return moves.broadcast(leaf, moves.common_shape(leaf, factor))
    return Node("multiply", leaf, factor)


def divide(left: Any, right: Any) -> Node:
    if (divisor := lift(right)).name == "constant" and not divisor.data.all():
        raise InputError("division by zero")
    return Node("divide", lift(left), divisor)


def maximum(*values: Any) -> Node:
    nodes = [lift(value) for value in values]
    if len(nodes) == 2:
        for is_zero_first, (zero, other) in ((False, nodes[::-1]), (True, nodes)):
            if is_zero(zero):
                result = ZeroMaximum("relu", moves.broadcast(other, moves.common_shape(*nodes)))
                result.is_zero_first = is_zero_first
                return result
    return Node("max", moves.side_by_side(nodes))


def minimum(*values: Any) -> Node:
    return negative(maximum(*map(negative, values)))


def greater(left: Any, right: Any) -> Node:
    return Condition("where", _gap(left, right, math.inf), _TRUE, _FALSE)


def at_most(left: Any, right: Any) -> Node:
    return Condition("where", _gap(left, right, -math.inf), _FALSE, _TRUE)


def _gap(left: Any, right: Any, infinity: float) -> Node:
    """left - right. Where a bound that every number meets makes it `infinity`, only its sign."""
    (first, is_left), (second, is_right) = bound(left, infinity), bound(right, -infinity)
    gap = first if is_zero(second) and not second.shape else Node("subtract", first, second)
    if not np.any(is_free := is_left | is_right):
        return gap
    return add(multiply(~is_free, gap), np.sign(infinity) * is_free)


def bound(value: Any, infinity: float) -> tuple[Node, Any]:
    """Its node, with 0 for the entries that are `infinity`, and which entries those are."""
    require_unmasked(value)
    if not (isinstance(value, Node) or is_sparse(value) or holds_expression(value)):
        with suppress(ValueError):  # rows of several lengths, which `lift` names
            entries = np.asarray(value, None if isinstance(value, np.ndarray) else object)
            if np.any(is_free := np.asarray(entries == infinity)):
                return lift(np.where(is_free, 0, entries)), is_free
    return lift(value), np.False_


def both(left: Any, right: Any) -> Node:
    return _logic(left, _condition(right), _FALSE)


def either(left: Any, right: Any) -> Node:
    return _logic(left, _TRUE, _condition(right))


def opposite(value: Any) -> Node:
    return _logic(value, _FALSE, _TRUE)


def _logic(value: Any, true: Node, false: Node) -> Node:
    def pick(leaf: Node) -> Node:
        return true if leaf.data else false

    return _branches(_condition(value), pick, lambda *parts: Condition("where", *parts))


def _condition(value: Any) -> Node:
    if not _is_boolean(value):
        raise InputError("expected a condition, such as x > 0; put each comparison in brackets")
    node = lift(value, may_be_condition=True)
    return node if isinstance(node, Condition) else Condition("where", node, _TRUE, _FALSE)


def _is_boolean(value: Any) -> bool:
    if isinstance(value, Operand | Node):
        return isinstance(lift(value, may_be_condition=True), Condition)
    return not holds_expression(value) and np.asarray(value).dtype == bool


def as_number(node: Node) -> Node:
    """A condition as 0 and 1; anything else as it is."""
    return _branches(node, lambda leaf: leaf) if isinstance(node, Condition) else node


def where(condition: Any, above: Any, other: Any) -> Node:
    first, second = lift(above), lift(other)
    if (mask := lift(condition, may_be_condition=True)).name == "constant":
        return _choice(lift(mask.data != 0), first, second)
    return _branches(_condition(condition), lambda leaf: first if leaf.data else second)


def _choice(test: Node, above: Node, other: Node) -> Node:
    """where(test > 0, above, other), without a jump if it can be shown to have none."""
    shape = moves.common_shape(test, above, other)
    if test.name == "constant":
        return moves.joined(lambda parts: np.where(test.data > 0, *parts), [above, other])
    is_constant = above.name == other.name == "constant"
    if is_constant or (factor := jump_factor(test, above, other)) is None:
        return Node("where", test, above, other)
    if is_zero(factor):
        return moves.broadcast(other, shape)
    rise = Node("multiply", factor, Node("relu", test))
    return moves.broadcast(Node("add", other, rise), shape)


def _is_steps(node: Node) -> bool:
    """Whether this is a condition, or one choice between two constants."""
    is_choice = node.name == "where" and all(a.name == "constant" for a in node.arguments[1:])
    return is_choice or isinstance(node, Condition)


def _branches(
    steps: Node, of_leaf: Callable[[Node], Node], choose: Callable[..., Node] = _choice
) -> Node:
    """The same choices, with each constant that they end in replaced."""
    found: dict[Node, Node] = {}
    for node in ancestry([steps], lambda choice: choice.arguments[:0:-1]):
        if node.name == "constant":
            found[node] = of_leaf(node)
        else:
            found[node] = choose(node.arguments[0], *map(found.get, node.arguments[1:]))
    return found[steps]


def are_equal(first: Node, second: Node) -> bool:
    return first is second or first.digest == second.digest


def _terms(node: Node) -> list[tuple[Any, Node]]:
    """The node as a combination of its arguments, entry by entry; empty if it is none."""
    if signs := {"add": (ONE, ONE), "subtract": (ONE, -ONE), "negative": (-ONE,)}.get(node.name):
        return list(zip(signs, node.arguments, strict=True))
    if node.name in ("multiply", "divide"):
        left, right = node.arguments
        if right.name == "constant":
            return [(rationals(right) if node.name == "multiply" else 1 / rationals(right), left)]
        if left.name == "constant" and node.name == "multiply":
            return [(rationals(left), right)]
    return []


def jump_factor(test: Node, above: Node, other: Node) -> Node | None:
    """The constant k with above - other = k test, if an expansion shows one.

    Both sides are expanded through sums and constant factors, latest node first, with exact
    coefficients for each entry. Wherever the expansion stops, equal coefficients prove it.
    """
    nodes: dict[bytes, Node] = {}
    pairs: dict[bytes, tuple[Any, Any]] = {}  # coefficients in the difference and in the test

    def include(node: Node, in_gap: Any, in_test: Any) -> None:
        key = b""
        if node.name == "constant":
            in_gap, in_test = in_gap * rationals(node), in_test * rationals(node)
        else:
            nodes[key := node.digest] = node
        before = pairs.get(key, (ZERO, ZERO))
        pairs[key] = np.asarray(before[0] + in_gap, object), np.asarray(before[1] + in_test, object)

    moves.common_shape(test, above, other)
    include(above, ONE, ZERO)
    include(other, -ONE, ZERO)
    include(test, ZERO, ONE)
    for _ in range(_MOST_STEPS):
        if len(nodes) + sum(k not in nodes for k in pairs if k) <= 1 or not nodes:
            break
        key = max(nodes, key=lambda digest: (nodes[digest].height, digest))
        if terms := _terms(nodes.pop(key)):
            in_gap, in_test = pairs.pop(key)
            for factor, argument in terms:
                include(argument, in_gap * factor, in_test * factor)
    ratio: Any = np.array(ZERO, object)
    for in_gap, in_test in pairs.values():
        is_used = in_test != 0
        ratio = np.where(is_used, in_gap / np.where(is_used, in_test, 1), ratio)
    if not all(np.all(in_gap == ratio * in_test) for in_gap, in_test in pairs.values()):
        return None
    is_uniform = ratio.size and np.all(ratio == ratio.flat[0])
    return constant(ratio.flat[0] if is_uniform else ratio)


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
            return node.of(_power(inner, p))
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
    rows = roots(node := lift(value), Q(2))
    return Node("sqrt", node) if rows is None else norm(rows)


def norm(rows: Node) -> Node:
    """The Euclidean norm along the last axis."""
    if rows.shape[-1] <= 1:
        return Node("abs", Node("sum", rows))
    return Node("norm", rows)


def roots(node: Node, p: Q, depth: int = _DEEPEST) -> Node | None:
    """An array with one more axis, along which the powers abs(.)^p add up to the node."""
    name, arguments = node.name, node.arguments
    if not depth or not node.size:
        return None
    is_even = name == "abs_power" or (name == "power" and p % 2 == 0)
    is_square = p == 2 and name == "multiply" and are_equal(*arguments)
    if is_square or (is_even and node.data.item() == p):
        return moves.reshape(arguments[0], (*node.shape, 1))
    if p == 2 and name == "matmul" and node.size == 1:
        left, right = (a.arguments[0] if a.name == "reshape" else a for a in arguments)
        is_dot = are_equal(moves.flat(left), moves.flat(right))
        return moves.reshape(left, (1, 1, left.size)) if is_dot else None
    if name == "add":
        return _roots_of_sum(node, p, depth)
    if name in ("multiply", "divide"):
        return _weighted_roots(node, p, depth)
    if name not in ("sum", "reshape", "take") or not (rows := roots(arguments[0], p, depth - 1)):
        return None
    if name == "take":
        return moves.take(rows, moves.positions(rows.shape).reshape(-1, rows.shape[-1])[node.data])
    return moves.reshape(rows, (*node.shape, rows.size // node.size))


def _roots_of_sum(node: Node, p: Q, depth: int) -> Node | None:
    parts, waiting, seen = [], [node], set()
    while waiting:
        if (term := waiting.pop()).name == "add":
            if term in seen:  # repeated doubling would give exponentially many terms
                return None
            seen.add(term)
            waiting += reversed(term.arguments)
        elif not is_zero(term):
            if (rows := roots(term, p, depth - 1)) is None:
                return None
            parts.append(moves.broadcast(rows, (*node.shape, rows.shape[-1])))
    return moves.end_to_end(parts) if parts else None


def _weighted_roots(node: Node, p: Q, depth: int) -> Node | None:
    squares, weight = node.arguments
    if node.name == "multiply" and squares.name == "constant":
        squares, weight = weight, squares
    if weight.name != "constant" or not np.all(weight.data >= 0):
        return None
    if (rows := roots(squares, p, depth - 1)) is None:
        return None
    is_used = np.asarray(weight.data > 0)[..., None]
    root = _power(constant(np.where(is_used, rationals(weight)[..., None], 1)), 1 / p)
    return Node(node.name, rows, root if is_used.all() else Node("multiply", root, lift(is_used)))
