"""What a user asks about a network, and the time that each step has."""

import math
from dataclasses import dataclass

from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from stationarity.functions.function import Function
from stationarity.near.tolerances import positive
from stationarity.networks.models.deep import DeepNetwork
from stationarity.networks.models.network import Objective
from stationarity.problems.notions import Notion

METHODS = ("polish", "round", "paper")
DESCENT_STEPS = 500

_SEARCH_SHARE, _PROOF_SHARE, _DESCENT_SHARE = 0.55, 0.75, 0.85  # of the limit: when each ends
_GRACE_SECONDS = 0.5  # past its share, a proof that still runs is stopped


@dataclass(frozen=True)
class Options:
    """`certify_network` explains each. A tolerance that is None follows the problem."""

    eps: float | None = None
    delta: float | None = None
    notion: Notion = Notion.CLARKE
    method: str = "polish"
    timeout: float | None = None
    descent_steps: int = DESCENT_STEPS

    def __post_init__(self) -> None:
        if self.eps != 0:
            positive(self.eps, "eps")
        if self.delta is not None and not 0 <= self.delta < math.inf:
            raise InputError(f"delta must be 0 or more, not {self.delta}")
        if self.method not in METHODS:
            raise InputError(f"unknown method {self.method!r}; use {', '.join(METHODS)}")
        if not self.descent_steps >= 0:
            raise InputError(f"descent_steps must be 0 or more, not {self.descent_steps}")


@dataclass(frozen=True, eq=False)
class Question:
    """The loss as a `function` of the flat parameters, and the tolerances that hold for it."""

    network: DeepNetwork
    objective: Objective
    function: Function
    options: Options
    eps: float
    delta: float

    @property
    def x(self) -> Floats:
        return self.network.parameters()


class Budget:
    """The options' time limit, running from now."""

    def __init__(self, timeout: float | None) -> None:
        self.is_limited = Deadline(timeout).remaining() < math.inf

        def after(share: float, grace: float = 0.0) -> Deadline:
            return Deadline(timeout * share + grace if timeout else timeout)

        self.search, self.proof = after(_SEARCH_SHARE), after(_PROOF_SHARE, _GRACE_SECONDS)
        self.descent, self.end = after(_DESCENT_SHARE), after(1, _GRACE_SECONDS)
        limit = f"the time limit of {timeout or math.inf:g} s"
        self.search_stopped = f"the search stopped at its share of {limit}"
        self.proof_stopped = f"the proof did not fit in {limit}"
