"""NumPy's reductions, norms and order statistics, with its signatures and defaults."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from solvers.kernel.errors import InputError
from solvers.kernel.rational import HALF, Q
from stationarity.functions.node import Node
from stationarity.functions.notation import arithmetic, moves
from stationarity.functions.notation.arithmetic import (
    add,
    divide,
    multiply,
    negative,
    subtract,
    unary,
)
from stationarity.functions.notation.moves import index, reduced
from stationarity.functions.operands import lift, number, rationals


def total(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Node:
    return reduced(partial(Node, "sum"), a, axis, keepdims)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Node:
    return reduced(lambda rows: divide(Node("sum", rows), rows.shape[-1]), a, axis, keepdims)


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Node:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    node, shares = lift(a), lift(weights)
    if shares.shape != node.shape:
        if not isinstance(axis, int | np.integer) or shares.shape != (node.shape[axis],):
            raise InputError("the weights need the shape of the array, or of its one axis")
        shares = moves.reshape(shares, (shares.size, *[1] * len(node.shape[axis:][1:])))
        shares = moves.broadcast(shares, node.shape)
    weighted = total(multiply(node, shares), axis, keepdims=keepdims)
    if shares.name == "constant":
        return divide(weighted, rationals(shares).sum(axis, keepdims=keepdims))
    return divide(weighted, total(shares, axis, keepdims=keepdims))


def largest(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Node:
    return reduced(partial(Node, "max"), a, axis, keepdims)


def least(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Node:
    return negative(largest(negative(a), axis, keepdims=keepdims))


def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Node:
    return subtract(largest(a, axis, keepdims=keepdims), least(a, axis, keepdims=keepdims))


def product(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Node:
    def of_rows(rows: Node) -> Node:
        while rows.shape[-1] != 1:
            if rows.shape[-1] % 2 or not rows.shape[-1]:
                rows = moves.end_to_end([rows, lift(np.ones((*rows.shape[:-1], 1)))])
            if rows.shape[-1] > 1:
                rows = multiply(*(index(rows, ..., slice(start, None, 2)) for start in (0, 1)))
        return index(rows, ..., 0)

    return reduced(of_rows, a, axis, keepdims)


def variance(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Node:
    def of_rows(rows: Node) -> Node:
        squares = arithmetic.square(subtract(rows, mean(rows, -1, keepdims=True)))
        return divide(Node("sum", squares), max(rows.shape[-1] - number(ddof, "ddof"), Q(0)))

    return reduced(of_rows, a, axis, keepdims)


def deviation(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Node:
    return arithmetic.sqrt(variance(a, axis, ddof=ddof, keepdims=keepdims))


def running(
    combine: Callable[[Node, Node], Node],
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
) -> Node:
    """All prefixes under an associative operation, by doubling the span that each entry covers."""

    def of_rows(rows: Node) -> Node:
        span = 1
        while span < rows.shape[-1]:
            later = combine(index(rows, ..., slice(-span)), index(rows, ..., slice(span, None)))
            rows, span = moves.end_to_end([index(rows, ..., slice(span)), later]), 2 * span
        return rows

    return moves.along(of_rows, a, axis)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Node:
    node = lift(a)
    if n < 0:
        raise InputError("the order n cannot be negative")
    (axis,) = normalize_axis_tuple(axis, len(node.shape))
    if n and (prepend is not None or append is not None):
        edge = (*node.shape[:axis], 1, *node.shape[axis + 1 :])
        parts = [lift(part) for part in (prepend, node, append) if part is not None]
        parts = [part if part.shape else moves.broadcast(part, edge) for part in parts]
        node = moves.joined(lambda places: np.concatenate(places, axis), parts)
    before = [slice(None)] * axis
    for _ in range(n):
        node = subtract(index(node, *before, slice(1, None)), index(node, *before, slice(-1)))
    return node


def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Node:
    return moves.along(lambda rows: Node("sort", rows) if rows.shape[-1] > 1 else rows, a, axis)


def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    if method != "linear":
        raise InputError("only method='linear' is supported; index np.sort(...) for another")
    if (levels := lift(q)).name != "constant" or not all(0 <= v <= 1 for v in levels.data.flat):
        raise InputError("the levels must be constants from 0 to 1, or to 100 for a percentile")

    def at_level(level: Q, rows: Node) -> Node:
        place = level * (rows.shape[-1] - 1)
        ordered, below = Node("sort", rows), int(place)
        lower, share = index(ordered, ..., below), place - below
        if not share:
            return lower
        return add(multiply(lower, 1 - share), multiply(index(ordered, ..., below + 1), share))

    parts = [reduced(partial(at_level, v), a, axis, keepdims) for v in rationals(levels).flat]
    return moves.reshape(lift(parts), levels.shape + parts[0].shape)


def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    levels = rationals(node) / 100 if (node := lift(q)).name == "constant" else node
    return quantile(a, levels, axis, method=method, keepdims=keepdims)


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return quantile(a, HALF, axis, keepdims=keepdims)


def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Node:
    if ord in (math.inf, -math.inf):
        return (largest if ord > 0 else least)(unary("abs", x), axis, keepdims=keepdims)
    if ord in ("fro", "nuc") or (p := number(ord, "the order")) < 1:
        raise InputError(f"a vector norm of order {ord} is not supported; use 1 or more")
    if p == 2:
        return reduced(arithmetic.norm, x, axis, keepdims)
    return arithmetic.power(
        total(arithmetic.power(unary("abs", x), p), axis, keepdims=keepdims), 1 / p
    )


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    node = lift(x)
    every = range(len(node.shape))
    axes = tuple(every) if axis is None else normalize_axis_tuple(axis, len(every))
    if ord is None or len(axes) == 1:
        return vector_norm(node, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) == 2 and ord in ("fro", "f"):
        return vector_norm(node, axis=axes, keepdims=keepdims)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        raise InputError(f"a matrix norm of order {ord} is not supported; use 'fro', 1 or inf")
    sums = total(unary("abs", node), axes[abs(ord) != 1], keepdims=True)
    return (largest if ord > 0 else least)(sums, axes, keepdims=keepdims)


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Node:
    if b is not None:
        if (weights := lift(b)).name != "constant" or not np.all(weights.data > 0):
            raise InputError("the weights b must be positive constants")
        a = add(a, unary("log", weights))
    node = lift(a)
    return reduced(partial(Node, "logsumexp"), moves.moved(np.atleast_1d, node), axis, keepdims)


def log_softmax(x: Any, axis: Any = None) -> Node:
    node = lift(x)
    return subtract(node, reduced(partial(Node, "logsumexp"), node, axis, keepdims=True))


def softmax(x: Any, axis: Any = None) -> Node:
    return Node("exp", log_softmax(x, axis))
