"""What is asked about a distance, and what is known so far."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from solvers.engines import Descent, Engine, NoDescent
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, dot, plus, primitive, substituted
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.exact.check.certificate import Lower, Penalty, Tangent, Upper
from stationarity.problems.notions import Verdict

Pick: TypeAlias = Callable[[list[Form]], Form]
"""Chooses the largest of a node's arms."""
Refiner: TypeAlias = Callable[[Model, "Inquiry", "DistanceBounds"], Iterator[None]]
"""Tightens the bounds of one block until they meet, and yields after each step."""


@dataclass
class DistanceBounds:
    """Bounds on a squared distance. They hold at every moment, so a time limit loses nothing."""

    lower_sq: Q | float = ZERO
    upper_sq: Q | float = math.inf
    subgradient: Form | None = None
    direction: Form | None = None
    lower: Lower | None = None
    upper: Upper | None = None
    certified_lower_sq: Q | float = ZERO
    """What the evidence `lower` proves; `lower_sq` may be larger."""
    is_positive: bool = False
    """The distance is known not to be zero, although `lower_sq` may be."""
    pieces: tuple[tuple[Q, Form], ...] = ()
    """Weights, and the points off the origin whose subgradients they combine."""

    def raise_lower(self, lower_sq: Q | float, evidence: Lower | None = None) -> None:
        self.lower_sq = max(self.lower_sq, lower_sq)
        if evidence is not None and lower_sq > self.certified_lower_sq:
            self.lower, self.certified_lower_sq = evidence, lower_sq

    def offer(
        self,
        subgradient: Form,
        evidence: Upper | None = None,
        pieces: tuple[tuple[Q, Form], ...] = (),
    ) -> None:
        if (length := dot(subgradient, subgradient)) < self.upper_sq:
            self.upper_sq, self.subgradient, self.upper = length, subgradient, evidence
            self.pieces = pieces

    def verdict(self, eps: Q) -> Verdict:
        """A penalty or a tangent is a verdict by itself, and bounds nothing."""
        if isinstance(self.upper, Penalty):
            return Verdict.STATIONARY
        if isinstance(self.lower, Tangent) or (self.is_positive and not eps):
            return Verdict.NOT_STATIONARY
        return Verdict.from_bounds(self.lower_sq, self.upper_sq, eps)

    def proved(self) -> "DistanceBounds":
        """The bounds that have evidence."""
        upper_sq = math.inf if self.upper is None else self.upper_sq
        return DistanceBounds(self.certified_lower_sq, upper_sq, lower=self.lower, upper=self.upper)


@dataclass(frozen=True)
class CheckedDescent(Descent):
    slope: Q


@dataclass
class Inquiry:
    engine: Engine
    deadline: Deadline
    prove: bool
    eps: Q | None
    """The threshold to decide; None asks for the distance itself."""
    exact: bool = True
    """Cleared when an answer rests on an engine's floating-point claim."""

    def settles(self, lower_sq: Q | float, upper_sq: Q | float) -> bool:
        if self.eps is None:
            return lower_sq >= upper_sq
        return upper_sq <= self.eps**2 or lower_sq > self.eps**2

    def search(self, model: Model, *, keep_proof: bool = True) -> CheckedDescent | NoDescent:
        outcome = self.engine(model, self.deadline, prove=self.prove and keep_proof)
        if isinstance(outcome, NoDescent):
            self.exact = self.exact and outcome.exact
            return outcome
        direction = primitive(outcome.direction)
        if (slope := model(direction)) >= 0:
            raise AssertionError("an engine returned a direction that does not descend")
        return CheckedDescent(direction, slope)


def refine_together(
    parts: Sequence[tuple[Model, DistanceBounds]],
    refiner: Refiner,
    inquiry: Inquiry,
    enough: Callable[[Q | float, Q | float], bool],
) -> None:
    """Refine the blocks in turn until their summed bounds are enough, or have met.

    Each subdifferential of a separable sum is the product of its blocks', so squares add.
    """
    running = [refiner(block, inquiry, bounds) for block, bounds in parts]
    while running:
        lower = total(bounds.lower_sq for _, bounds in parts)
        upper = total(bounds.upper_sq for _, bounds in parts)
        if lower >= upper or enough(lower, upper):
            return
        if inquiry.eps == 0 and any(bounds.is_positive for _, bounds in parts):
            return
        inquiry.deadline.check()
        running = [steps for steps in running if next(steps, True) is None]


def total(squares: Iterable[Q | float]) -> Q | float:
    listed = list(squares)
    return math.inf if math.inf in listed else sum(listed, ZERO)


def linear_piece(
    model: Model, forms: Sequence[Form], pick: Pick, deadline: Deadline
) -> tuple[list[Form], list[Form]]:
    """The forms on the cone where `pick` has each node's largest arm, and its walls, all <= 0."""
    linear: dict[int, Form] = {}
    walls: list[Form] = []
    for symbol in model.support(forms):
        deadline.check()
        choices = [substituted(arm, linear) for arm in arms(model.nodes[symbol])]
        linear[symbol] = largest = pick(choices)
        walls += [plus(arm, -ONE, largest) for arm in choices if arm != largest]
    return [substituted(form, linear) for form in forms], walls


def largest_at(point: Form) -> Pick:
    return lambda choices: max(choices, key=lambda arm: dot(arm, point))
