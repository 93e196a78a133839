"""From whatever stands beside an expression to a node. Constants are exact, and copied."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.rational import Q, approximate, rational
from stationarity.functions.node import Node

_EXACT_IN_DOUBLES = 2**53
_SEQUENCES = (list, tuple, range)


class Operand:
    """A node, and the node of the variables that it is a function of."""

    node: Node
    variables: Node


class Condition(Node):
    """where(g > 0, a, b) that NumPy holds as booleans. a and b are 0, 1 or conditions.

    Booleans add and index by rules of their own, so only a few operations accept one.
    """


def operands_in(value: Any) -> Iterator[Operand]:
    """The expressions in nested lists and arrays of objects."""
    if isinstance(value, Operand):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            if type(part) not in (int, float):
                yield from operands_in(part)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        yield from operands_in(value.tolist())
    elif is_table(value):
        yield from operands_in(value.to_numpy())


def holds_expression(value: Any) -> bool:
    return next(operands_in(value), None) is not None


def is_table(value: object) -> bool:
    """Whether this is a Series, Index or DataFrame of pandas."""
    return hasattr(type(value), "to_numpy")


def is_sparse(value: object) -> bool:
    return hasattr(type(value), "tocoo")


def lift(value: Any, *, may_be_condition: bool = False) -> Node:
    """The node of an expression, a number, or a nested list or array of them."""
    node = value.node if isinstance(value, Operand) else value
    if not isinstance(node, Node):
        return _lift_data(value)
    if isinstance(node, Condition) and not may_be_condition:
        raise InputError("a comparison is no number here; write np.where(condition, a, b)")
    return node


def require_unmasked(value: object) -> None:
    if isinstance(value, np.ma.MaskedArray):
        raise InputError("masked arrays are not supported; select the entries with a boolean index")


def _lift_data(value: Any) -> Node:
    if type(value) is float or (type(value) is int and abs(value) <= _EXACT_IN_DOUBLES):
        return _doubles(np.array(value, float))
    require_unmasked(value)
    if is_sparse(value):
        limits.require_within(int(np.prod(value.shape)), limits.NONZEROS, "dense entries")
        value = value.toarray()
    if is_table(value):
        value = value.to_numpy()
    if isinstance(value, np.ndarray | np.generic | bool | complex):
        return _lift_array(np.asarray(value))
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, _SEQUENCES):
        return constant(rational(value))
    if (kinds := set(map(type, value))) <= {float}:
        return _doubles(np.array(value, float))
    if kinds <= {int, float, str, Q}:
        return constant([rational(entry) for entry in value])
    parts = [lift(part) for part in value]
    if len({part.shape for part in parts}) > 1:
        raise InputError("the rows of an array differ in length")
    shape = (len(parts), *parts[0].shape)
    if any(part.name != "constant" for part in parts):
        return Node("reshape", Node("join", *parts), shape=shape)
    if all(part.data.dtype == float for part in parts):
        return Node("constant", data=np.array([part.data for part in parts]))
    return constant(np.stack([rationals(part) for part in parts]))


def _lift_array(array: NDArray[Any]) -> Node:
    kind = array.dtype.kind
    limits.require_within(array.size, limits.DENSE_CELLS, "entries in one array")
    if kind == "c":
        raise InputError("complex numbers are not supported; write real and imaginary parts")
    if kind not in "biufOU":
        raise InputError(f"expected numbers, found an array of {array.dtype}")
    is_small = kind in "iu" and max(int(array.max(initial=0)), -int(array.min(initial=0))) <= (
        _EXACT_IN_DOUBLES
    )
    if is_small or (kind in "bf" and array.itemsize <= 8):
        return _doubles(array.astype(float))
    # tolist() would leave long doubles as they are.
    node = _lift_data([*map(rational, array.flat)] if kind == "f" else array.ravel().tolist())
    if node.size != array.size:
        raise InputError("an array of objects must hold one number or expression in each entry")
    if node.name == "constant":
        return Node("constant", data=node.data.reshape(array.shape))
    return Node("reshape", node.arguments[0], shape=array.shape)  # of the entries' join


def _doubles(array: NDArray[np.float64]) -> Node:
    if not (is_finite := np.isfinite(array)).all():
        raise InputError(f"{array[~is_finite][0]} is not a finite number")
    return Node("constant", data=array)


def constant(numbers: Any) -> Node:
    """A node of exact rationals, held as doubles if all of them are doubles."""
    exact = np.array(numbers, object)
    doubles = [approximate(number) for number in exact.flat]
    if all(a == b for a, b in zip(exact.flat, doubles, strict=True)):
        return Node("constant", data=np.array(doubles, float).reshape(exact.shape))
    return Node("constant", data=exact)


def rationals(node: Node) -> Any:
    """The entries of a constant, as an array of exact rationals."""
    return np.fromiter(map(Q, node.data.ravel().tolist()), object, node.size).reshape(node.shape)


def number(value: Any, what: str) -> Q:
    """An option that must be one constant."""
    if (node := lift(value)).name != "constant" or node.shape:
        raise InputError(f"{what} must be one constant number")
    return Q(node.data.item())


def is_zero(node: Node) -> bool:
    return node.name == "constant" and not node.data.any()
