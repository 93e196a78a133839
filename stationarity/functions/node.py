"""A node of the lazy graph: one array operation on earlier nodes. Making it computes nothing.

`lift` makes one of whatever stands beside an expression. Constants are exact, and copied.
"""

import hashlib
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError
from solvers.kernel.rational import Q, approximate, brief, rational
from stationarity.functions.operations import OPERATIONS, Array, Operation, Shape

_EXACT_IN_DOUBLES = 2**53
_SEQUENCES = (list, tuple, range)
_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor".split()  # noqa: SIM905
_OTHER = "neg pos abs invert round lt le gt ge eq ne getitem".split()  # noqa: SIM905
OPERATORS = [f"__{name}__" for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHER)]
CHANGES = ["__setitem__", *(f"__i{name}__" for name in _BINARY)]
_SERIALS = itertools.count()


class Node:
    """`name` is a key of OPERATIONS. The data are never changed, so the caller hands over a copy.

    `shape` is needed only where the arguments do not imply it.
    """

    _digest = b""

    def __init__(self, name: str, *arguments: "Node", data: Any = None, shape: Shape = ()) -> None:
        if (operation := OPERATIONS.get(name)) is None:
            raise InputError(f"unknown operation {brief(name)}")
        if len(arguments) != (max(1, len(arguments)) if (n := operation.arity) is None else n):
            raise InputError(f"{name} does not take {len(arguments)} arguments")
        if ("" if data is None else data.dtype.kind) not in operation.data_kinds:
            raise InputError(f"{name} has data of the wrong kind")
        self.name, self.arguments, self.data = name, arguments, data
        self.shape: Shape = operation.shape([a.shape for a in arguments], data, shape)
        self.size = math.prod(self.shape)
        limits.require_within(self.size, limits.DENSE_CELLS, "entries in one array")
        self.varies: bool = name == "variables" or any(a.varies for a in arguments)
        self.height: int = 1 + max((a.height for a in arguments), default=0)
        self.serial = next(_SERIALS)
        """The order of creation, in which a problem numbers its kinks."""

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.name]

    def value(self, known: "Mapping[Node, Array]") -> Array:
        """Its value, from those of its arguments."""
        return OPERATIONS[self.name].value(self, *map(known.get, self.arguments))

    def of(self, *arguments: "Node") -> "Node":
        """The same operation on other arguments."""
        return Node(self.name, *arguments, data=self.data, shape=self.shape)

    @property
    def digest(self) -> bytes:
        """Equal digests mean the same operations on the same data. Witnesses store them."""
        if not self._digest:
            for node in ancestry([self], lambda n: [a for a in n.arguments if not a._digest]):
                kind = "" if node.data is None else node.data.dtype.kind
                digest = hashlib.sha256(f"{node.name} {[*map(int, node.shape)]} {kind};".encode())
                digest.update(b"".join(argument._digest for argument in node.arguments))
                if kind == "O":
                    digest.update(" ".join(map(str, node.data.flat)).encode())
                elif kind:
                    digest.update(np.ascontiguousarray(node.data, f"<{kind}8").tobytes())
                node._digest = digest.digest()
        return self._digest

    @cached_property
    def positions(self) -> NDArray[np.intp]:
        """Index this as the node would be indexed, to get the data of a `take`."""
        return np.arange(self.size).reshape(self.shape)

    @cached_property
    def offsets(self) -> list[int]:
        """Where each argument starts in a `join`."""
        return [0, *itertools.accumulate(argument.size for argument in self.arguments)]


def number_after(nodes: Iterable[Node]) -> None:
    """Nodes made from now on count as later than these, which another process may have numbered."""
    behind = max(node.serial for node in nodes) - next(_SERIALS)
    deque(itertools.islice(_SERIALS, max(0, behind)), maxlen=0)


def ancestry(
    outputs: Iterable[Node], used: Callable[[Node], Sequence[Node]] = lambda node: node.arguments
) -> list[Node]:
    """The outputs and all that they use, arguments first. The order depends on the graph alone."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    # No recursion: a sum in a Python loop is a chain as deep as the loop is long.
    waiting = [(node, False) for node in reversed(list(outputs))]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            waiting.append((node, True))
            waiting += [(argument, False) for argument in reversed(used(node))]
    return ordered


class Operand:
    """A node, and the node of the variables that it is a function of."""

    node: Node
    variables: Node


class Opaque:
    """It refuses every operator and conversion, where Python or NumPy would guess."""

    _reason: str

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(self._reason)

    __bool__ = __float__ = __int__ = __index__ = __array__ = __iter__ = _refuse


for _name in OPERATORS:
    setattr(Opaque, _name, Opaque._refuse)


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
    if (kind in "bf" and array.itemsize <= 8) or (kind in "iu" and _fits_doubles(array)):
        return _doubles(array.astype(float))
    # tolist() would leave long doubles as they are.
    node = _lift_data([*map(rational, array.flat)] if kind == "f" else array.ravel().tolist())
    if node.size != array.size:
        raise InputError("an array of objects must hold one number or expression in each entry")
    if node.name == "constant":
        return Node("constant", data=node.data.reshape(array.shape))
    return Node("reshape", node.arguments[0], shape=array.shape)  # of the entries' join


def _fits_doubles(integers: NDArray[Any]) -> bool:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0))) <= _EXACT_IN_DOUBLES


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
