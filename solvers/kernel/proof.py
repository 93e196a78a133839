"""The steps of a no-descent proof. `docs/certificates.md` gives their meaning in full."""

from array import array
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from solvers.kernel.forms import Form
from solvers.kernel.rational import Q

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


class Lemma(NamedTuple):
    """A clause whose negation is contradictory: outright, or for each arm of the node `split`."""

    clause: Clause
    cases: tuple[Weights, ...]
    split: int | None = None


class Step(NamedTuple):
    """A clause that follows by unit propagation through the hinted clauses, in their order."""

    clause: Clause
    hints: "array[int]"


@dataclass(frozen=True)
class Refutation:
    """Shows that `goal` is nowhere negative. Clauses count from 1: lemmas first, then steps."""

    goal: Form
    booleans: tuple[Boolean, ...]
    lemmas: tuple[Lemma, ...]
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Proof:
    """Shows that a model has no descent: after the merges, it is the sum of the parts' goals."""

    merges: tuple[Merge, ...]
    parts: tuple[Refutation, ...]
