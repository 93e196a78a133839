"""A proof by boxes, and the goal as that rule sees it. `docs/rules/boxes.md` has the rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.forms import Form
from solvers.kernel.integers import Indices
from solvers.kernel.model import Model, abs_normal
from solvers.kernel.rational import Q

GRID = 2**22
"""The integer that stands for 1."""

HINT_GRID = 1024
"""The same in a leaf's hints."""

MOST_SYMBOLS = 1000


@dataclass(frozen=True)
class Boxes:
    """Shows that `goal` is positive on each face of a box, case by case.

    `tree` is in preorder: a number splits on that symbol, and a string is a leaf's hints.
    """

    goal: Form
    scales: tuple[Q, ...]
    tree: tuple[int | str, ...]


def symbol_count(model: Model) -> int:
    """The variables that occur and the absolute values, once every maximum is written with them."""
    switches = np.maximum(model.table.sizes[:-1] - 1, 1)
    return len(model.variables()) + int(switches.sum())


def numbered_forms(model: Model) -> list[Form]:
    """A form for each of the rule's symbols, which is empty for a variable; and then the goal."""
    variables, normal = model.variables(), abs_normal(model)
    number = {symbol: index for index, symbol in enumerate([*variables, *normal.nodes])}
    forms = [{number[symbol]: value for symbol, value in form.items()} for form in normal.forms()]
    return [*({} for _ in variables), *forms]


@dataclass(frozen=True, eq=False)
class Network:
    """The rounded weights, with a row for each symbol and the last one for the goal.

    Rows are sorted by depth, so that the switches of a layer can be bounded together. `numbers`
    gives each row's number in the rule.
    """

    dimension: int
    numbers: Indices
    layers: tuple[slice, ...]
    weights: NDArray[Any]
    ancestors: NDArray[Any]

    @classmethod
    def of(cls, forms: Sequence[Form], dimension: int, scales: Sequence[Q]) -> "Network":
        """Its arrays hold Python's integers."""
        goal = len(forms) - 1
        weights, ancestors = np.zeros((goal + 1, goal), object), np.zeros((goal + 1, goal), bool)
        depths = np.zeros(goal, np.int64)
        for k in range(dimension, goal + 1):
            cited, factor = list(forms[k]), Q(GRID) / scales[k]
            weights[k, cited] = [int(c * scales[i] * factor // 1) for i, c in forms[k].items()]
            ancestors[k] = ancestors[cited].any(axis=0)
            ancestors[k, cited] = True
            if k < goal:
                depths[k] = depths[cited].max(initial=0) + 1
        ancestors[goal] = True
        numbers = np.argsort(depths, kind="stable")
        ends = np.cumsum(np.bincount(depths)).tolist()
        order = np.ix_(np.append(numbers, goal), numbers)
        layers = tuple(slice(*pair) for pair in pairwise(ends))
        counted = ancestors[order].astype(np.int64).astype(object)
        return cls(dimension, numbers, layers, weights[order], counted)

    @property
    def size(self) -> int:
        """The number of variables and switches."""
        return len(self.numbers)

    def in_doubles(self) -> "Network":
        """A weight that is too large for a double becomes one that is still too large to trust."""
        weights = np.clip(self.weights, -(2**53), 2**53).astype(np.float64)
        ancestors = self.ancestors.astype(np.float64)
        return Network(self.dimension, self.numbers, self.layers, weights, ancestors)
