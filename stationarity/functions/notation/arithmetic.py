"""Sums, products, maxima and choices of nodes, entry by entry, with NumPy's broadcasting."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.functions.node import Node
from stationarity.functions.notation import moves
from stationarity.functions.notation.affine import jump_factor
from stationarity.functions.operands import (
    Condition,
    Operand,
    constant,
    is_zero,
    lift,
    operands_in,
    rationals,
)

_TRUE, _FALSE = lift(1), lift(0)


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
    return Condition("where", _gap(left, right), _TRUE, _FALSE)


def at_most(left: Any, right: Any) -> Node:
    return Condition("where", _gap(left, right), _FALSE, _TRUE)


def _gap(left: Any, right: Any) -> Node:
    first, second = lift(left), lift(right)
    return first if is_zero(second) and not second.shape else Node("subtract", first, second)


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
    return not any(True for _ in operands_in(value)) and np.asarray(value).dtype == bool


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
    waiting = [steps]
    while waiting:
        if (node := waiting.pop()) in found:
            continue
        if node.name == "constant":
            found[node] = of_leaf(node)
        elif missing := [branch for branch in node.arguments[1:] if branch not in found]:
            waiting += [node, *missing]
        else:
            found[node] = choose(node.arguments[0], *map(found.get, node.arguments[1:]))
    return found[steps]
