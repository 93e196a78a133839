"""What is asked about a distance, and what is known so far."""

import math
from dataclasses import dataclass, field
from typing import Any

from solvers.deadline import Deadline
from solvers.engines import Descent, Engine, NoDescent
from solvers.forms import Form, dot
from solvers.model import Model
from solvers.rational import ZERO, Q
from stationarity.certificate import Lower, Upper


@dataclass
class Bounds:
    """Bounds on a squared distance. They hold at every moment, so a time limit loses nothing."""

    lower_sq: Q | float = ZERO
    upper_sq: Q | float = math.inf
    subgradient: Form | None = None
    direction: Form | None = None
    lower: Lower | None = None
    upper: Upper | None = None
    certified_lower_sq: Q | float = ZERO
    """What the evidence `lower` proves; `lower_sq` may be larger."""
    details: dict[str, Any] = field(default_factory=dict)

    def raise_lower(self, lower_sq: Q | float, evidence: Lower | None = None) -> None:
        self.lower_sq = max(self.lower_sq, lower_sq)
        if evidence is not None and lower_sq > self.certified_lower_sq:
            self.lower, self.certified_lower_sq = evidence, lower_sq

    def offer(self, subgradient: Form, evidence: Upper | None = None) -> None:
        if (length := dot(subgradient, subgradient)) < self.upper_sq:
            self.upper_sq, self.subgradient, self.upper = length, subgradient, evidence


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

    def search(self, model: Model) -> Descent | NoDescent:
        outcome = self.engine(model, self.deadline, prove=self.prove)
        if isinstance(outcome, NoDescent):
            self.exact = self.exact and outcome.exact
        elif model(outcome.direction) >= 0:
            raise AssertionError("an engine returned a direction that does not descend")
        return outcome
