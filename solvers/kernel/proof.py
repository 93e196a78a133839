"""The steps of a no-descent proof. `docs/rules/certificate.md` gives their meaning in full."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from solvers.kernel.forms import Form
from solvers.kernel.integers import Indices
from solvers.kernel.lists import Lists
from solvers.kernel.rational import ZERO, Q
from solvers.kernel.rows import Rows

Row: TypeAlias = tuple[Literal["goal", "floor", "ceiling", "sign", "atom"], int, int]
"""An inequality in the variables and the node values t.

    ("goal", 0, 0)          goal < 0
    ("floor", node, arm)    arm - t <= 0, always true
    ("ceiling", node, arm)  t - arm <= 0, true where that arm is the largest
    ("sign", node, 0)       arm 0 - arm 1 < 0, true where the node's Boolean is false
    ("atom", literal, 0)    form < 0 for a positive literal, -form <= 0 for a negative one
"""

GOAL: Row = ("goal", 0, 0)

Weights: TypeAlias = dict[Row, Q]
"""Positive multipliers under which the rows sum to 0 < 0."""

Boolean: TypeAlias = int | Form
"""A node with two arms, meaning arm 0 >= arm 1; or a form, meaning form < 0."""

Clause: TypeAlias = tuple[int, ...]


class Merge(NamedTuple):
    """z[node] = factor * z[into], so t[node] = abs(factor) * t[into]."""

    node: int
    into: int
    factor: Q


@dataclass(frozen=True, eq=False)
class Merges(Sequence[Merge]):
    """Merges in arrays. Row i of `targets` is {into: factor}, or empty for the factor 0."""

    nodes: Indices
    targets: Rows

    @classmethod
    def of(cls, merges: Sequence[Merge]) -> "Merges":
        if isinstance(merges, Merges):
            return merges
        nodes = np.array([merge.node for merge in merges], np.int64)
        return cls(nodes, Rows.of({into: factor} if factor else {} for _, into, factor in merges))

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: int) -> Merge:  # type: ignore[override]
        return _merge(int(self.nodes[index]), self.targets[index])

    def __iter__(self) -> Iterator[Merge]:
        return map(_merge, self.nodes.tolist(), self.targets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]


def _merge(node: int, target: Form) -> Merge:
    return Merge(node, *next(iter(target.items()), (node, ZERO)))


class Lemma(NamedTuple):
    """A clause whose negation is contradictory: outright, or for each arm of the node `split`."""

    clause: Clause
    cases: tuple[Weights, ...]
    split: int | None = None


class Step(NamedTuple):
    """A clause that follows by unit propagation through the hinted clauses, in their order."""

    clause: Clause
    hints: "array[int]"


@dataclass(frozen=True, eq=False)
class Steps(Sequence[Step]):
    """Steps in arrays: step i has clauses[i] and hints[i]."""

    clauses: Lists
    hints: Lists

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Steps":
        if isinstance(steps, Steps):
            return steps
        return cls(Lists.of(step.clause for step in steps), Lists.of(step.hints for step in steps))

    def __len__(self) -> int:
        return len(self.clauses)

    def __getitem__(self, index: int) -> Step:  # type: ignore[override]
        return Step(self.clauses[index], array("i", self.hints[index]))

    def __iter__(self) -> Iterator[Step]:
        hints = self.hints.items.data
        spans = zip(self.clauses, pairwise(self.hints.starts.tolist()), strict=True)
        return (Step(clause, array("i", hints[first:stop])) for clause, (first, stop) in spans)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]


class Part(Protocol):
    """A frozen dataclass that shows `goal` to be nowhere negative.

    It is a `Refutation`, or of a kind that `stationarity.exact.check.certificate` lists.
    """

    @property
    def goal(self) -> Form: ...


@dataclass(frozen=True)
class Refutation:
    """Shows that `goal` is nowhere negative. Clauses count from 1: lemmas first, then steps."""

    goal: Form
    booleans: tuple[Boolean, ...]
    lemmas: tuple[Lemma, ...]
    steps: Sequence[Step]


@dataclass(frozen=True)
class Boxes:
    """Shows that `goal` is positive on each face of a box, case by case.

    `tree` is in preorder: a number splits on that symbol, and a string is a leaf's hints.
    """

    goal: Form
    scales: tuple[Q, ...]
    tree: tuple[int | str, ...]


class Cut(NamedTuple):
    """A split into form >= bound, and then form <= bound."""

    form: Form
    bound: Q


@dataclass(frozen=True)
class Cuts:
    """Shows that `goal` is nowhere negative where the largest gauge is 1, case by case.

    `tree` is in preorder: None splits on the gauges, a number on that node's arms, and a string is
    a leaf's multipliers.
    """

    goal: Form
    lines: tuple[Form, ...]
    scales: tuple[Q, ...]
    gauges: tuple[Form, ...]
    tree: tuple[int | Cut | str | None, ...]


@dataclass(frozen=True)
class Rays:
    """Shows that `goal` is nowhere negative, by its values on the rays of its cells."""

    goal: Form
    norm: int | None


@dataclass(frozen=True)
class Proof:
    """Shows that a model has no descent: after the merges, it is the sum of the parts' goals."""

    merges: Sequence[Merge]
    parts: tuple[Part, ...]
