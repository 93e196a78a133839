"""How NumPy, SciPy and pandas see an expression: conversions, dispatch, methods and views."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, Self
from weakref import WeakSet, finalize

import numpy as np

from solvers.kernel.errors import InputError
from stationarity.functions.node import (
    Condition,
    Node,
    Operand,
    holds_expression,
    is_sparse,
    lift,
    operands_in,
)
from stationarity.functions.notation import arithmetic, moves
from stationarity.functions.notation.array_classes import calling_module, has_own_rules, replayed
from stationarity.functions.notation.numpy_functions import (
    ADVICE,
    FUNCTIONS,
    NO_ASSIGNMENT,
    UFUNCS,
    call,
    method_of,
    refusal,
)
from stationarity.functions.notation.reducing import partition
from stationarity.functions.notation.runs import forgiving

_COPYING = """copy array astype roll tile repeat take delete zeros_like ones_like full_like
empty_like""".split()  # noqa: SIM905
_UNSET = -1
_NEVER_SCALAR = ("squeeze", "reshape")
_CONVERTING = ("asarray", "asanyarray")
_NAMED_AS_FUNCTIONS = """astype clip copy cumprod cumsum diagonal dot prod ravel repeat squeeze std
swapaxes take trace var""".split()  # noqa: SIM905


class TracedVariables(Node):
    """The argument of a function that was written for arrays, where += changes one in place."""

    may_convert = True
    """Whether an expression may become an array of objects. If not, the attempt is noted."""
    was_converted = False


def refused(message: str) -> Callable[..., NoReturn]:
    def method(*_: object, **__: object) -> NoReturn:
        raise InputError(message)

    return method


def require_shared(variables: Node, values: Sequence[object]) -> None:
    for operand in operands_in(values):
        if operand.variables is not variables:
            raise InputError("a function takes its unknowns from one call of variables(); slice it")


_METHODS: dict[str, Callable[..., Any]] = {
    "flatten": lambda a, *order, **options: a.ravel(*order, **options).copy(),
    "transpose": lambda a, *axes: a._call("transpose", axes[0] if len(axes) == 1 else axes or None),
    "fill": lambda a, value: a.__setitem__(..., value),
    "item": lambda a: a.reshape(()).copy(),
    "conjugate": lambda a: a._call("real"),  # a real array returns itself, not a copy
    "tolist": lambda a: np.asarray(a).tolist(),
    "sort": refused("sorting in place is not supported; write a = np.sort(a)"),
}


class Memory:
    """Slices share one memory. Whether a reshape does depends on a layout that we do not know.

    So it gets a memory of its own among the `neighbours`, and none of those may change while
    another is alive.
    """

    def __init__(self, node: Node) -> None:
        self.version = 0
        self.neighbours = WeakSet[Memory]([self])
        self.error: InputError | None = None
        """Why a change could not be followed. After that, nothing can be read."""
        self._first, self._pool = node, moves.Pool()
        self._numbers: Any = None

    def read(self, places: Any) -> Node:
        if self.error is not None:
            raise self.error
        if ((numbers := np.asarray(self._numbers[places])) == _UNSET).any():
            raise InputError("an entry of np.empty is used before it is set; start from np.zeros")
        return self._pool.gather(numbers)

    def write(self, places: Any, node: Node | None) -> None:
        """None leaves the entries unset."""
        if len(self.neighbours) > 1:
            raise InputError("a change in place may reach other views; change a .copy() instead")
        if self._numbers is None:
            self._numbers = self._pool.add(self._first).reshape(-1)
        self._numbers[places] = _UNSET if node is None else self._pool.add(node)
        self.version += 1

    def spoil(self, error: InputError) -> None:
        for memory in self.neighbours:
            memory.error, memory.version = error, memory.version + 1


class NumPyArray(Operand):
    __pandas_priority__ = 5000  # above a DataFrame's, so that pandas leaves operators to us
    _memory: Memory | None = None
    """While tracing, where its entries are held, once it has a view or was changed."""
    _places: Any = None
    _version = 0
    """That of the memory when the node was read."""

    def __init__(self, node: Node, variables: Node) -> None:
        self._node, self.variables = node, variables

    @property
    def node(self) -> Node:
        """The last operation of its graph."""
        if self._memory is not None and self._version != self._memory.version:
            self._node, self._version = self._memory.read(self._places), self._memory.version
        return self._node

    @node.setter
    def node(self, node: Node) -> None:
        self._node = node

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._node.shape if self._memory is None else self._places.shape

    @property
    def _is_mutable(self) -> bool:
        """Whether this is a traced array. A number never changes, nor does a user's expression."""
        is_array = bool(self._shape) or self._memory is not None
        return is_array and isinstance(self.variables, TracedVariables)

    def __getattr__(self, name: str) -> Any:
        """The other methods of an array. An array of objects also looks for `exp` and the like."""
        if name in _METHODS:
            return partial(_METHODS[name], self)
        if name in _NAMED_AS_FUNCTIONS:
            return partial(self._call, name)
        if name in UFUNCS:
            return partial(self._entrywise, name, self)
        if name in ADVICE:
            return partial(forgiving(refused(str(refusal(name, "."))), name), self)
        if name == "dtype":
            return np.dtype(bool if isinstance(self._node, Condition) else float)
        raise AttributeError(f"an expression has no attribute {name!r}")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """An array of scalar expressions."""
        # SciPy hands `sparse @ x` back to us only if x converts to a single object.
        is_for_sparse = (caller := calling_module()).startswith("scipy.sparse.")
        if caller.startswith("numpy.ma."):
            raise InputError("masked arrays are not supported; use a plain array")
        variables = self.variables
        if isinstance(variables, TracedVariables) and not (variables.may_convert or is_for_sparse):
            variables.was_converted = True
            raise InputError("an expression was converted to an array")
        if is_for_sparse or not self.node.shape:
            return np.fromiter([self], object, 1).reshape(())
        node = lift(self)
        entries = (type(self)(moves.take(node, i), self.variables) for i in range(node.size))
        array = np.fromiter(entries, object, node.size)
        if not copy and isinstance(self.variables, TracedVariables):
            array.flags.writeable = False  # on numbers, a change would reach this array too
            finalize(array, id, self._neighbour(node))  # which lives as long as the array
        return array.reshape(node.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if name == "equal" and method == "__call__" and not options:  # as in b == A @ x
            return self == inputs[inputs[0] is self]
        if "out" not in options and _meets_own_rules(inputs, options):
            return replayed(
                ufunc if method == "__call__" else getattr(ufunc, method), inputs, options
            )
        if method != "__call__":
            if (build := method_of(name, method)) is None:
                raise refusal(f"{name}.{method}")
            return self._applied(f"{name}.{method}", build, inputs, options)
        if name not in UFUNCS:
            raise refusal(name, "numpy." if hasattr(np, name) else "scipy.special.")
        if options:
            call(name, lambda dtype=None: None, (), options)
        return self._entrywise(name, *inputs)

    def __array_function__(self, function: Any, _: object, arguments: Any, options: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name == "partition":
            return call(name, partition, arguments, options)
        if name not in FUNCTIONS:
            raise refusal(name)
        if name in ("shape", "ndim", "size") and arguments[:1] and arguments[0] is self:
            return FUNCTIONS[name](*arguments, **options)
        if _meets_own_rules(arguments, options):
            return replayed(function, arguments, options)
        return self._applied(name, FUNCTIONS[name], arguments, options)

    def _entrywise(self, name: str, *inputs: Any) -> Self:
        require_shared(self.variables, inputs)
        return type(self)(UFUNCS[name](*inputs), self.variables)

    def _call(self, name: str, /, *arguments: Any, **options: Any) -> Self:
        result: Self = self.__array_function__(getattr(np, name), (), (self, *arguments), options)
        return result

    def _applied(self, name: str, build: Any, arguments: Any, options: Any) -> Any:
        """What a function of the tables gives, with its nodes as expressions."""
        require_shared(self.variables, [*arguments, *options.values()])
        result = call(name, build, arguments, options)
        may_share = any(first is self for first in [*arguments, *options.values()][:1])
        may_share &= not options.get("copy", name in _COPYING)
        if may_share and name in _CONVERTING and result is self.node:
            return self

        def wrapped(node: Any) -> Any:
            if not isinstance(node, Node):
                return node
            if (may_share and _is_part(node, self.node)) or _is_view(name, arguments, node):
                return self._view(node, stays_array=name in _NEVER_SCALAR)
            array = type(self)(node, self.variables)
            return array._unset() if name == "empty_like" else array

        if isinstance(result, list | tuple):
            return type(result)(map(wrapped, result))
        return wrapped(result)

    def _view(self, node: Node, *, stays_array: bool) -> Self:
        """What may be a view. One entry is a copy, unless NumPy keeps it as an array."""
        view = type(self)(node, self.variables)
        if (node.shape or stays_array) and isinstance(self.variables, TracedVariables):
            view._memory, view._places = self._neighbour(node), moves.positions(node.shape)
        return view

    def _held(self) -> Memory:
        if self._memory is None:
            self._memory, self._places = Memory(self._node), moves.positions(self._node.shape)
        return self._memory

    def _neighbour(self, node: Node) -> Memory:
        memory = Memory(node)
        memory.neighbours = self._held().neighbours
        memory.neighbours.add(memory)
        return memory

    def _unset(self) -> Self:
        if isinstance(self.variables, TracedVariables):
            self._held().write(self._places, None)
        return self

    def _spoil(self, error: InputError) -> None:
        if self._shape or self._memory is not None:  # a number never changes
            self._held().spoil(error)

    def __getitem__(self, key: Any) -> Self:
        """NumPy indexes the places, so it decides what is a view and what a copy."""
        key = key if isinstance(key, tuple) else (key,)
        if not self._is_mutable or holds_expression(key):
            return type(self)(moves.index(self, *key), self.variables)
        memory = self._held()
        places, part = self._places[key], type(self)(self._node, self.variables)
        is_view = isinstance(places, np.ndarray) and np.may_share_memory(places, self._places)
        if is_view:
            part._memory, part._places, part._version = memory, places, self._version
        if self._version == memory.version:
            part._node = moves.index(self, *key)
        elif not is_view:
            part._node = memory.read(places)
        return part

    def __setitem__(self, key: Any, value: Any) -> None:
        require_shared(self.variables, [key, value])
        if not isinstance(self.variables, TracedVariables):
            raise InputError(f"item assignment is not supported; {NO_ASSIGNMENT}")
        if isinstance(self._node, Condition):
            raise InputError("assignment to a comparison is not supported; use & and |")
        node = arithmetic.as_number(lift(value, may_be_condition=True))
        if isinstance(key, Operand) and key.node.shape == self._shape and not node.shape:
            key, node = ..., arithmetic.where(key, node, self)
        if holds_expression(key):
            raise InputError(moves.NO_INDEX)
        self._held().write(self._places[key], node)

    def _changed_to(self, node: Node) -> Self:
        """The result of += and its kin. Only a traced array changes under all its names."""
        if not self._is_mutable:
            return type(self)(node, self.variables)
        if node.shape != self._shape:
            raise InputError(f"a change in place cannot give the shape {node.shape}")
        if self._memory is not None:
            self._memory.write(self._places, node)
            self._version = self._memory.version
        self._node = node
        return self


def _meets_own_rules(arguments: Sequence[Any], options: dict[str, Any]) -> bool:
    """NumPy's functions know no sparse matrix, so there is nothing to replay for one."""
    return has_own_rules([*arguments, *options.values()]) and not any(map(is_sparse, arguments))


def _is_part(node: Node, whole: Node) -> bool:
    """Whether the node may only rearrange the whole. Constants and double reshapes are folded."""
    is_moved = node.name in ("take", "reshape") and node.arguments[0] in (whole, *whole.arguments)
    return node is whole or is_moved or node.name == whole.name == "constant"


def _is_view(name: str, arguments: Sequence[Any], node: Node) -> bool:
    """The views whose nodes do not show it: a diagonal, and an einsum that adds nothing up."""
    if name == "einsum":
        return len(arguments) == 2 and node.arguments[0].shape[-1] == 1
    return name == "diag" and len(node.shape) == 1
