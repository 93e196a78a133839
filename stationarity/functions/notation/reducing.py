"""NumPy's reductions, norms and order statistics, with its signatures and defaults."""

import math
from collections.abc import Callable
from functools import partial, partialmethod, wraps
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from solvers.kernel.errors import InputError
from solvers.kernel.rational import HALF, Q
from stationarity.functions.node import Node, Opaque, holds_expression, lift, number, rationals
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


def _summing(of_rows: Callable[[Node], Node]) -> Callable[..., Node]:
    """A reduction of the last axis, with the signature of np.sum."""

    def entry(
        a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
    ) -> Node:
        return reduced(of_rows, a, axis, keepdims)

    return entry


def _product(rows: Node) -> Node:
    while rows.shape[-1] != 1:
        if rows.shape[-1] % 2 or not rows.shape[-1]:
            rows = moves.end_to_end([rows, lift(np.ones((*rows.shape[:-1], 1)))])
        if rows.shape[-1] > 1:
            rows = multiply(*(index(rows, ..., slice(start, None, 2)) for start in (0, 1)))
    return index(rows, ..., 0)


total = _summing(partial(Node, "sum"))
mean = _summing(lambda rows: divide(Node("sum", rows), rows.shape[-1]))
product = _summing(_product)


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


@wraps(variance)  # for its signature, against which the options are checked
def deviation(*arguments: Any, **options: Any) -> Node:
    return arithmetic.sqrt(variance(*arguments, **options))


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


@wraps(quantile)
def percentile(a: Any, q: Any, axis: Any = None, **options: Any) -> Node:
    levels = rationals(node) / 100 if (node := lift(q)).name == "constant" else node
    return quantile(a, levels, axis, **options)


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    return quantile(a, HALF, axis, keepdims=keepdims)


def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect") -> "Unordered":
    """Read as a sort. NumPy leaves the order between the pivots open, and so do we."""
    ordered, axis = np.sort(a, axis), -1 if axis is None else axis
    length, pivots = ordered.shape[axis], np.ravel(kth)
    if pivots.dtype.kind not in "iu" or not all(-length <= k < length for k in pivots.tolist()):
        raise InputError(f"kth must hold whole numbers from {-length} to {length - 1}")
    pivots = pivots.astype(np.intp) % length
    places = moves.positions(ordered.shape)
    starts = np.isin(np.arange(length), [0, *pivots, *(pivots + 1)])
    lanes = np.moveaxis(places, axis, -1)
    sides = np.empty(places.size, np.intp)
    sides[lanes] = np.broadcast_to(starts, lanes.shape).cumsum().reshape(lanes.shape)
    return Unordered(ordered, places, sides)


class Unordered(Opaque):
    """Entries of a partitioned array. It allows only what every valid order answers alike."""

    _reason = (
        "np.partition leaves the order on each side of its pivot unspecified; take the pivot, or "
        "the sum, mean, max or min of a whole side, or use np.sort"
    )

    def __init__(self, ordered: Any, places: NDArray[np.intp], sides: NDArray[np.intp]) -> None:
        """`sides` numbers each pivot, and each stretch between pivots, by place."""
        self._ordered, self._places, self._sides = ordered, places, sides
        self._sizes = np.bincount(sides)

    def __getitem__(self, key: Any) -> Any:
        if holds_expression(key):
            raise InputError(moves.NO_INDEX)
        places = self._places[key]
        if (self._sizes[self._sides[places]] == 1).all():
            return self._ordered[key]
        if not places.ndim:
            self._refuse()
        return Unordered(self._ordered[key], places, self._sides)

    def _reduced(self, name: str, axis: Any = None, **options: Any) -> Any:
        rank = self._places.ndim
        axes = normalize_axis_tuple(range(rank) if axis is None else axis, rank)
        lanes = np.moveaxis(self._places, axes, range(-len(axes), 0))
        for lane in lanes.reshape(-1, np.prod(lanes.shape[-len(axes) :])):
            whole = self._sizes[np.unique(self._sides[lane])].sum()
            if not len(lane) == len(np.unique(lane)) == whole:
                self._refuse()
        return getattr(np, name)(self._ordered, axis, **options)

    sum = partialmethod(_reduced, "sum")
    mean = partialmethod(_reduced, "mean")
    max = partialmethod(_reduced, "max")
    min = partialmethod(_reduced, "min")


def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Node:
    if ord in (math.inf, -math.inf):
        return (largest if ord > 0 else least)(unary("abs", x), axis, keepdims=keepdims)
    if ord in ("fro", "nuc") or (p := number(ord, "the order")) < 1:
        raise InputError(f"a vector norm of order {ord} is not supported; use 1 or more")
    if p == 2:
        return reduced(arithmetic.norm, x, axis, keepdims)
    powers = arithmetic.power(unary("abs", x), p)
    return arithmetic.power(total(powers, axis, keepdims=keepdims), 1 / p)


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
