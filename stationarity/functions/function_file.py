"""A function's graph as an .npz file, perhaps with a point and constraints. No code is stored.

All nodes share a few long arrays, in which each takes its part in turn. Reading makes every node
anew, so a file can say nothing that `Node` would refuse. `docs/rules/near.md` lists the arrays.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from solvers.display import Displayed
from solvers.kernel import limits
from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import brief
from stationarity.files import archive, files
from stationarity.files.archive import (
    Array,
    Arrays,
    Envelope,
    read_arrays,
    read_doubles,
    read_indices,
    small,
    write_arrays,
)
from stationarity.files.files import PathLike, is_archive
from stationarity.functions.function import Constraints, Function
from stationarity.functions.node import Node

ENVELOPE = Envelope("sat2stat-function", 1, "function")
MOST_NODES = 2_000_000  # a node takes a kilobyte of memory
MOST_ENTRIES = limits.ARRAY_BYTES // 8  # of all nodes, which one evaluation holds as doubles
CONSTRAINT_KEYS = ("rows", "columns", "entries", "lower", "upper")

_POOLS = {"f": "doubles", "i": "positions", "O": "rationals"}
_KINDS = ["", *_POOLS]
_GRAPH = ["operations", "arities", "arguments", "kinds", "ranks", "sides", *_POOLS.values()]


@dataclass(frozen=True, eq=False, repr=False)
class StoredFunction(Displayed):
    """What a function file holds. `certify` and `check_certificate` take it in place of f.

    Attributes
    ----------
    function : callable
        The graph. Called on an array of doubles, it gives the function's value.
    x : numpy.ndarray or None
        The stored point.
    constraints : Constraints or None
        The stored bounds and linear constraints, as rows lower <= A y <= upper.

    Examples
    --------
    >>> import sat2stat
    >>> sat2stat.save_function(lambda x: abs(x).sum(), "f.npz", x=[1.0, -2.0])
    >>> stored = sat2stat.load_function("f.npz")
    >>> float(stored.function(stored.x))
    3.0
    """

    function: Function
    x: Array | None = None
    constraints: Constraints | None = None


def write_function(stored: StoredFunction, path: PathLike) -> None:
    nodes = stored.function.nodes
    _require_room(len(nodes), sum(node.size for node in nodes))
    names, place = sorted({node.name for node in nodes}), {n: i for i, n in enumerate(nodes)}
    kinds = ["" if node.data is None else node.data.dtype.kind for node in nodes]
    shapes = [shape for node in nodes for shape in (node.shape, np.shape(node.data))]

    def pool(wanted: str) -> Array:
        parts = [n.data.reshape(-1) for n, k in zip(nodes, kinds, strict=True) if k == wanted]
        return np.concatenate([np.zeros(0, wanted), *parts])

    arrays = {
        "operations": small([names.index(node.name) for node in nodes]),
        "arities": small([len(node.arguments) for node in nodes]),
        "arguments": small([place[argument] for node in nodes for argument in node.arguments]),
        "kinds": small([*map(_KINDS.index, kinds)]),
        "ranks": small([*map(len, shapes)]),
        "sides": small([side for shape in shapes for side in shape]),
        "doubles": archive.exact_array(pool("f")),
        "positions": small(pool("i")),
        "rationals": archive.exact_array(pool("O")),
    }
    read_doubles(arrays, "doubles")  # what could not be read back is not written
    if stored.x is not None:
        arrays["x"] = archive.exact_array(stored.x)
    if stored.constraints is not None:
        arrays |= constraint_arrays(stored.constraints)
    write_arrays(path, ENVELOPE.wrap({"names": names}, arrays))


def read_function(path: PathLike) -> StoredFunction:
    with located(path):
        if files.leading_bytes(path) and not is_archive(path):
            raise InputError(
                "not a function file, as save_function writes; a problem file is for test"
            )
        arrays = read_arrays(path)
        if archive.format_of(arrays) is None:
            raise InputError("not a function file: it has no header; save_function writes one")
        _, header, arrays = ENVELOPE.unwrap(arrays)
        files.require_keys(header, ["names"])
        files.require_keys(arrays, _GRAPH, ["x", *CONSTRAINT_KEYS])
        function = _graph(arrays, header["names"])
        shape, size = archive.read_shape(list(function.variables.shape)), function.dimension
        x = archive.read_exact(arrays, "x", size).reshape(shape) if "x" in arrays else None
        if arrays.keys().isdisjoint(CONSTRAINT_KEYS):
            return StoredFunction(function, x)
        return StoredFunction(function, x, read_constraints(arrays, size))


def constraint_arrays(constraints: Constraints) -> dict[str, Array]:
    arrays = {key: getattr(constraints, key) for key in CONSTRAINT_KEYS}
    return arrays | {key: small(arrays[key]) for key in ("rows", "columns")}


def read_constraints(arrays: Arrays, dimension: int) -> Constraints:
    files.require_keys(dict(arrays), CONSTRAINT_KEYS, arrays)
    entries, lower = read_doubles(arrays, "entries"), read_doubles(arrays, "lower", None, -math.inf)
    limits.require_within(len(entries), limits.NONZEROS, "nonzeros in the constraints")
    upper = read_doubles(arrays, "upper", len(lower), math.inf)
    if (lower > upper).any():
        raise InputError(f"constraint {(lower > upper).argmax()}: lower is above upper")
    rows = read_indices(arrays, "rows", len(lower), len(entries))
    columns = read_indices(arrays, "columns", dimension, len(entries))
    return Constraints(rows, columns, entries, lower, upper)


def _require_room(nodes: int, entries: int) -> None:
    limits.require_within(nodes, MOST_NODES, "nodes")
    limits.require_within(entries, MOST_ENTRIES, "entries in all nodes")


class _Pool:
    """An array that is handed out in consecutive parts."""

    def __init__(self, name: str, entries: Any) -> None:
        self._name, self._entries, self._used = name, entries, 0

    def take(self, count: int) -> Any:
        self._used += count
        if self._used > len(self._entries):
            raise InputError(f"{self._name}: has too few entries")
        return self._entries[self._used - count : self._used]

    def require_used(self) -> None:
        if self._used < len(self._entries):
            raise InputError(f"{self._name}: has entries that no node uses")


def _graph(arrays: Arrays, names: object) -> Function:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"names: expected a list of operations, found {brief(names)}")
    _require_room(count := arrays["operations"].size, 0)
    for key in ("arguments", "sides"):
        limits.require_within(arrays[key].size, limits.NONZEROS, key)
    limits.require_within(arrays["positions"].size, MOST_ENTRIES, "positions")
    columns = (
        read_indices(arrays, "operations", len(names)),
        read_indices(arrays, "arities", limits.NONZEROS, count),
        read_indices(arrays, "kinds", len(_KINDS), count),
        read_indices(arrays, "ranks", archive.MOST_AXES + 1, 2 * count).reshape(count, 2),
    )
    used = _Pool("arguments", read_indices(arrays, "arguments", count).tolist())
    sides = _Pool("sides", read_indices(arrays, "sides", limits.DENSE_CELLS + 1).tolist())
    pools = (
        _Pool("doubles", read_doubles(arrays, "doubles")),
        _Pool("positions", read_indices(arrays, "positions", limits.DENSE_CELLS)),
        _Pool("rationals", archive.read_rationals(arrays, "rationals")),
    )
    nodes: list[Node] = []
    for operation, arity, kind, ranks in zip(*(c.tolist() for c in columns), strict=True):
        with located(f"node {len(nodes)}"):
            if max(places := used.take(arity), default=-1) >= len(nodes):
                raise InputError("uses a node that does not come before it")
            shape, data_shape = (_bounded(sides.take(rank)) for rank in ranks)
            data = pools[kind - 1].take(math.prod(data_shape)).reshape(data_shape) if kind else None
            node = Node(names[operation], *(nodes[i] for i in places), data=data, shape=shape)
            if node.shape != shape:
                raise InputError(f"has the shape {node.shape}, not {shape}")
        nodes.append(node)
    for pool in (used, sides, *pools):
        pool.require_used()
    _require_room(count, sum(node.size for node in nodes))
    if not nodes or nodes[0].name != "variables":
        raise InputError("the first node must be the variables")
    return Function(nodes[0], nodes[-1])


def _bounded(sides: list[int]) -> tuple[int, ...]:
    """An empty array counts with its other sides, as NumPy refuses those too if they are huge."""
    limits.require_within(math.prod(filter(None, sides)), limits.DENSE_CELLS, "entries in an array")
    return tuple(sides)
