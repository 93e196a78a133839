"""Matrix and tensor products, as products of two matrices or as sums of entrywise products."""

import math
from collections import Counter
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from solvers.kernel.errors import InputError
from stationarity.functions.node import Node, is_sparse, lift
from stationarity.functions.notation import moves
from stationarity.functions.notation.arithmetic import multiply


def _misfit(left: Any, right: Any) -> InputError:
    return InputError(f"the shapes {left.shape} and {right.shape} cannot be multiplied")


def matmul(left: Any, right: Any) -> Node:
    if is_sparse(left) or is_sparse(right):
        return _sparse_product(left, right)
    a, b = lift(left), lift(right)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(2, len(b.shape))]:
        raise _misfit(a, b)
    if len(b.shape) <= 2 or len(a.shape) == 1:
        return dot(a, b)
    columns = moves.index(moves.moved(np.swapaxes, b, -1, -2), ..., None, slice(None), slice(None))
    return Node("sum", multiply(moves.index(a, ..., None, slice(None)), columns))


def dot(a: Any, b: Any, out: None = None) -> Node:
    if is_sparse(a) or is_sparse(b):
        return _sparse_product(a, b)
    left, right = lift(a), lift(b)
    if not left.shape or not right.shape:
        return multiply(left, right)
    return tensordot(left, right, (-1, -min(2, len(right.shape))))


def inner(a: Any, b: Any) -> Node:
    left, right = lift(a), lift(b)
    return tensordot(left, right, (-1, -1)) if left.shape and right.shape else multiply(left, right)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Node:
    left, right = lift(a), lift(b)
    if isinstance(axes, int | np.integer):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    ends, starts = (
        normalize_axis_tuple(given, len(node.shape))
        for given, node in zip(axes, (left, right), strict=True)
    )
    if (sides := [left.shape[i] for i in ends]) != [right.shape[i] for i in starts]:
        raise _misfit(left, right)
    left = moves.moved(np.moveaxis, left, ends, range(-len(ends), 0))
    right = moves.moved(np.moveaxis, right, starts, range(len(starts)))
    rows, columns = left.shape[: len(left.shape) - len(ends)], right.shape[len(starts) :]
    left = moves.reshape(left, (math.prod(rows), math.prod(sides)))
    right = moves.reshape(right, (math.prod(sides), math.prod(columns)))
    return moves.reshape(Node("matmul", left, right), rows + columns)


def _sparse_product(left: Any, right: Any) -> Node:
    """Take, multiply and scatter: one term for each stored entry, so repeated places add up."""
    if is_sparse(left):
        if len((node := lift(right)).shape) not in (1, 2) or left.shape[-1] != node.shape[0]:
            raise _misfit(left, node)
        return _sparse_times(left.tocoo(), node)
    if len((node := lift(left)).shape) not in (1, 2) or node.shape[-1] != right.shape[0]:
        raise _misfit(node, right)
    product = _sparse_times(right.tocoo().T, moves.moved(np.transpose, node))
    return moves.take(product, moves.positions(product.shape).T)


def _sparse_times(table: Any, node: Node) -> Node:
    if len(table.shape) > 2:
        raise _misfit(table, node)
    shape = (*map(int, table.shape[:-1]), *node.shape[1:])
    entries = moves.reshape(lift(table.data), (len(table.data), *[1] * len(node.shape[1:])))
    terms = Node("multiply", entries, moves.index(node, table.col))
    targets = moves.positions(shape if len(table.shape) == 2 else (1, *shape))[table.row]
    return Node("scatter", terms, data=targets, shape=shape)


def outer(a: Any, b: Any, out: None = None) -> Node:
    return multiply(moves.index(moves.flat(lift(a)), ..., None), moves.flat(lift(b)))


def kron(a: Any, b: Any) -> Node:
    left, right = lift(a), lift(b)
    return multiply(
        moves.moved(np.kron, left, np.ones(right.shape, int)),
        moves.moved(lambda places: np.kron(np.ones(left.shape, int), places), right),
    )


def convolve(a: Any, v: Any, mode: str = "full") -> Node:
    signal, kernel = sorted(map(_sequence, (a, v)), key=lambda node: -node.size)
    return _slid(signal, moves.moved(np.flip, kernel), mode)


def correlate(a: Any, v: Any, mode: str = "valid") -> Node:
    signal, kernel = _sequence(a), _sequence(v)
    if signal.size >= kernel.size:
        return _slid(signal, kernel, mode)
    return moves.index(_slid(kernel, signal, mode), slice(None, None, -1))


def _sequence(value: Any) -> Node:
    if len((node := lift(value)).shape) > 1 or not node.size:
        raise InputError(f"expected a vector with entries, not the shape {node.shape}")
    return moves.flat(node)


def _slid(signal: Node, kernel: Node, mode: str) -> Node:
    """The kernel times each window of a signal that is no shorter."""
    width = kernel.size
    margins = {"full": width - 1, "same": (width // 2, (width - 1) // 2), "valid": 0}
    if mode not in margins:
        raise InputError(f"the mode is 'full', 'same' or 'valid', not {mode!r}")

    def windows(parts: list[Any]) -> Any:
        padded = np.pad(parts[0], np.array(margins[mode]), constant_values=parts[1])
        return sliding_window_view(padded, width)

    return dot(moves.joined(windows, [signal, 0]), kernel)


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Node:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise InputError("name every axis by a letter, as in 'ij,j->i'")
    nodes = [lift(operand) for operand in operands]
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    # NumPy checks the subscripts, on arrays that cost nothing.
    np.einsum(subscripts, *(np.zeros([1] * len(node.shape)) for node in nodes))
    counts = Counter(given.replace(",", ""))
    kept = list(result) if arrow else sorted(letter for letter in counts if counts[letter] == 1)
    letters = kept + [letter for letter in counts if letter not in kept]
    factors = []
    for node, word in zip(nodes, given.split(","), strict=True):
        sides = dict(zip(word, node.shape, strict=True))
        if node.shape != tuple(sides[letter] for letter in word):
            raise InputError(f"the shape {node.shape} does not fit the subscripts {word}")
        grids = np.indices([sides.get(letter, 1) for letter in letters], sparse=True)
        factors.append(moves.index(node, *(grids[letters.index(letter)] for letter in word)))
    summed = tuple(range(len(kept), len(letters)))
    return moves.reduced(lambda rows: Node("sum", rows), reduce(multiply, factors), summed)
