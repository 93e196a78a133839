"""Where a function's parameters lie in its graph."""

from collections import defaultdict
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from stationarity.functions.function import Function
from stationarity.functions.node import Node


class Layout:
    """The parameters are the variables, unless those are coordinates in a subspace of them."""

    def __init__(self, function: Function) -> None:
        self.order = {node: position for position, node in enumerate(function.nodes)}
        self.parameters, self.basis = _subspace(function)
        """The basis is None, or sparse with an orthonormal column for each variable."""
        places = self.places = {self.parameters: self.parameters.positions.ravel()}
        """For each node that only rearranges parameters, which ones they are."""
        for node in function.nodes:
            if node.name in ("take", "reshape") and node.arguments[0] in places:
                own = places[node.arguments[0]]
                places[node] = own[node.data.ravel()] if node.name == "take" else own
        self.has_repeats = cache(lambda node: np.bincount(places[node]).max(initial=0) > 1)


_LAYOUTS = WeakKeyDictionary[Function, Layout]()


def layout_of(function: Function) -> Layout:
    if function not in _LAYOUTS:
        _LAYOUTS[function] = Layout(function)
    return _LAYOUTS[function]


def _subspace(function: Function) -> tuple[Node, Any]:
    """The parameters and their basis, if the variables are used only as x[groups] * factors."""
    users = defaultdict[Node, list[Node]](list)
    for node in function.nodes:
        for argument in node.arguments:
            users[argument].append(node)
    match users[function.variables]:
        case [Node(name="take") as spread] if len(users[spread]) == 1:
            (product,) = users[spread]
        case _:
            return function.variables, None
    factors = function.doubles.get(product.arguments[-1])
    if product.name != "multiply" or factors is None or factors.shape != spread.shape:
        return function.variables, None
    entries = np.ravel(factors), (np.arange(spread.size), spread.data.ravel())
    basis = csr_array(entries, (spread.size, function.dimension))
    return (
        (product, basis) if np.allclose((basis**2).sum(axis=0), 1) else (function.variables, None)
    )
