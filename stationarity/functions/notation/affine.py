"""Recognises that p - q = k g exactly, so that where(g > 0, p, q) = q + k relu(g).

Both sides are expanded through sums and constant factors, latest node first, with exact
coefficients for each entry. Wherever the expansion stops, equal coefficients prove the identity.
"""

import hashlib
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from solvers.kernel.rational import ONE, ZERO
from stationarity.functions.node import Node
from stationarity.functions.notation.moves import common_shape
from stationarity.functions.operands import constant, rationals

Key: TypeAlias = tuple[int, bytes]
"""A node's height and a digest. Equal keys mean the same operations on the same data.

Keys order the expansion, and so decide where it stops. They are never stored, as `digests` are.
"""

_MOST_STEPS = 60  # far above what one formula needs; it keeps a loop of `where`s linear
_KEYS = WeakKeyDictionary[Node, Key]()  # kept, so that such a loop digests each node once


def key_of(node: Node) -> Key:
    waiting = [node]
    while waiting:
        if (last := waiting.pop()) in _KEYS:
            continue
        if missing := [argument for argument in last.arguments if argument not in _KEYS]:
            waiting += [last, *missing]
            continue
        keys = [_KEYS[argument] for argument in last.arguments]
        kind = None if last.data is None else last.data.dtype
        digest = hashlib.sha256(f"{last.name} {last.shape} {kind} {keys};".encode())
        if kind is not None:
            digest.update(
                str(last.data.tolist()).encode() if kind.hasobject else last.data.tobytes()
            )
        _KEYS[last] = 1 + max((height for height, _ in keys), default=0), digest.digest()
    return _KEYS[node]


def are_equal(first: Node, second: Node) -> bool:
    return first is second or key_of(first) == key_of(second)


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
    """The constant k with above - other = k test, if the expansion shows one."""
    nodes: dict[Key, Node] = {}
    pairs: dict[Key | None, tuple[Any, Any]] = {}  # coefficients in the difference and in the test

    def include(node: Node, in_gap: Any, in_test: Any) -> None:
        key = None
        if node.name == "constant":
            in_gap, in_test = in_gap * rationals(node), in_test * rationals(node)
        else:
            nodes[key := key_of(node)] = node
        before = pairs.get(key, (ZERO, ZERO))
        pairs[key] = np.asarray(before[0] + in_gap, object), np.asarray(before[1] + in_test, object)

    common_shape(test, above, other)
    include(above, ONE, ZERO)
    include(other, -ONE, ZERO)
    include(test, ZERO, ONE)
    for _ in range(_MOST_STEPS):
        if len(nodes) + sum(k not in nodes for k in pairs if k) <= 1 or not nodes:
            break
        key = max(nodes)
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
