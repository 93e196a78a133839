"""A finished scalar function, with equal nodes merged; its two passes; and its constraints."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel.balls import Balls
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from stationarity.functions.node import Node, ancestry
from stationarity.functions.operations import Array, Kink

Values: TypeAlias = dict[Node, Array]
KinkRule: TypeAlias = Callable[[Node, Array], Array]
"""From a kink and its adjoint to the adjoint of its argument."""


class Function:
    """`nodes` starts with the variables and ends with the output. Witnesses cite its positions."""

    def __init__(self, variables: Node, output: Node) -> None:
        if output.size != 1:
            raise InputError(f"a function needs one value, not shape {output.shape}; try .sum()")
        given = ancestry([variables, Node("reshape", output, shape=()) if output.shape else output])
        if [node for node in given if node.name == "variables"] != [variables]:
            raise InputError("a function takes its unknowns from one call of variables(); slice it")
        merged: dict[bytes, Node] = {}
        for node in given:
            if node.digest not in merged:
                merged[node.digest] = node.of(*(merged[a.digest] for a in node.arguments))
        self.nodes = tuple(merged.values())
        self.variables, self.output = self.nodes[0], self.nodes[-1]
        self.dimension = variables.size
        self.digest = hashlib.sha256(variables.digest + given[-1].digest).hexdigest()

    @cached_property
    def kinks(self) -> dict[Node, int]:
        """The kinks that depend on the variables, with their positions."""
        return {
            n: i for i, n in enumerate(self.nodes) if n.varies and isinstance(n.operation, Kink)
        }

    @cached_property
    def doubles(self) -> Values:
        """The constants, rounded."""
        return {n: n.data.astype(float, copy=False) for n in self.nodes if n.name == "constant"}

    @cached_property
    def balls(self) -> Values:
        """The constants, enclosed."""
        return {n: Balls.of(n.data) for n in self.nodes if n.name == "constant"}

    def values(self, point: Array, deadline: Deadline = NEVER) -> Values:
        """Every node at a point of doubles, or over a box of balls. Undefined is not finite."""
        values = dict(self.balls if isinstance(point, Balls) else self.doubles)
        values[self.variables] = point.reshape(self.variables.shape)
        with np.errstate(all="ignore"):
            for node in self.nodes:
                if node.arguments:
                    deadline.check()
                    values[node] = node.value(values)
        return values

    def __call__(self, point: Array) -> Array:
        return self.values(point)[self.output]

    def adjoints(
        self,
        values: Values,
        seeds: Mapping[Node, Array],
        rule: KinkRule,
        deadline: Deadline = NEVER,
        kept: Values | None = None,
    ) -> Array:
        """Reverse-mode differentiation of sum(seed . node): the flat adjoint of the variables.

        `rule` meets each kink once, after all its uses are summed, and may stop there with None.
        `kept` receives every node's adjoint.
        """
        adjoints = dict(seeds)
        with np.errstate(all="ignore"):
            for node in reversed(self.nodes[1:]):
                if not node.varies or (adjoint := adjoints.pop(node, None)) is None:
                    continue
                deadline.check()
                if kept is not None:
                    kept[node] = adjoint
                local = [*map(values.get, node.arguments), values[node]]
                for which, argument in enumerate(node.arguments):
                    if not argument.varies:
                        continue
                    if node in self.kinks:
                        pulled = rule(node, adjoint)
                    else:
                        pulled = node.operation.pull(node, adjoint, which, local)
                    if pulled is not None:
                        known = adjoints.get(argument)
                        adjoints[argument] = pulled if known is None else known + pulled
        gradient = adjoints.get(self.variables)
        return (values[self.variables] * 0.0 if gradient is None else gradient).reshape(-1)


@dataclass(frozen=True, eq=False)
class Constraints:
    """lower <= A y <= upper, in doubles. A bound on one variable is one more row.

    A has `entries` at (`rows`, `columns`), and repeated places add up.
    A side that is absent is infinite, and a row with equal sides is an equation.
    """

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    entries: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.lower)


UNCONSTRAINED = Constraints(np.zeros(0, np.intp), np.zeros(0, np.intp), *np.zeros((3, 0)))
