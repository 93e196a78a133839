"""A certificate: a claim about the distance from 0 to a subdifferential, and the evidence.

All evidence speaks of the local model f, the directional derivative at the problem's point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from solvers.display import Displayed
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.model import Model
from solvers.kernel.proof import Boxes, Cuts, Merge, Proof, Rays
from solvers.kernel.rational import Q
from stationarity.exact.check.outcome import Invalid
from stationarity.problems.notions import Notion, Verdict


@dataclass(frozen=True)
class Subgradient:
    """An upper bound: f, localised at `face`, is nowhere below the linear function `vector`.

    With `face` at the origin the vector is a Fréchet subgradient, else a limiting one.
    """

    vector: Form
    proof: Proof
    face: Form = field(default_factory=dict)


@dataclass(frozen=True)
class Hull:
    """A Clarke upper bound: points inside pieces of f, and convex weights for their gradients."""

    points: tuple[Form, ...]
    weights: tuple[Q, ...]


@dataclass(frozen=True)
class Slopes:
    """A Fréchet lower bound: every subgradient g has g . sum(d) <= sum(f(d)) < 0."""

    directions: tuple[Form, ...]


@dataclass(frozen=True)
class Cases:
    """A tree over the signs of the switches, in preorder.

    An integer splits on that switch, its own sign first. None closes a case by interval
    arithmetic, and weights close one by summing its signed switches to zero.
    """

    entries: tuple[int | Form | None, ...]


class Ascent(NamedTuple):
    """The summand `goal` of f rises at `rate` or faster along a direction, from every point.

    The proof refutes descent in the secant model, or goes by cases. Without one, interval
    arithmetic must show it.
    """

    goal: Form
    rate: Q
    proof: Proof | Cases | None


@dataclass(frozen=True)
class Secants:
    """A lower bound for all three notions: every gradient g has g . direction >= sum of rates."""

    direction: Form
    merges: Sequence[Merge]
    parts: tuple[Ascent, ...]


@dataclass(frozen=True)
class Penalty:
    """B-stationary or sharp: f + weight * violation - margin * spread has no descent."""

    weight: Q
    margin: Q
    proof: Proof


@dataclass(frozen=True)
class Tangent:
    """Not B-stationary or not sharp: a direction, which `inward` shows to be tangent."""

    direction: Form
    inward: Form


Upper: TypeAlias = Subgradient | Hull | Penalty
Lower: TypeAlias = Slopes | Secants | Tangent


@dataclass(frozen=True)
class Claim:
    """lower_sq <= distance ** 2 <= upper_sq, and the verdict on distance <= eps that follows."""

    notion: Notion
    eps: Q
    verdict: Verdict
    lower_sq: Q | float
    upper_sq: Q | float


@dataclass(frozen=True, repr=False)
class Certificate(Displayed):
    """Evidence that `check_certificate` verifies from the problem alone.

    `test` returns one with `certificate=True`, and `load_certificate` reads one from a file.

    Attributes
    ----------
    claim : Claim
        The question (`notion`, `eps`), the `verdict`, and the bounds `lower_sq` and `upper_sq` on
        the squared distance from 0 to the subdifferential.
    dimension : int
        The number of variables of the problem.
    lower, upper : object or None
        The evidence for each bound. The bounds 0 and infinity need none.

    Examples
    --------
    The subgradients of 3x + abs(x) at 0 fill the interval from 2 to 4:

    >>> import sat2stat
    >>> problem = sat2stat.AbsLinear(a=[3], b=[1], Z=[[1]])
    >>> certificate = sat2stat.test(problem, eps=1, certificate=True).certificate
    >>> print(certificate.claim.verdict, certificate.claim.lower_sq)
    not-stationary 4
    >>> sat2stat.check_certificate(problem, certificate).valid
    True
    """

    claim: Claim
    dimension: int
    lower: Lower | None = field(default=None, repr=False)
    upper: Upper | None = field(default=None, repr=False)

    def proofs(self) -> dict[str, Proof]:
        """The proofs of no descent in the evidence, by place: "lower-0", "lower-1", ... "upper"."""
        ascents = self.lower.parts if isinstance(self.lower, Secants) else ()
        found = {f"lower-{k}": a.proof for k, a in enumerate(ascents) if isinstance(a.proof, Proof)}
        if isinstance(self.upper, Subgradient | Penalty):
            found["upper"] = self.upper.proof
        return found


def is_about_constraints(certificate: Certificate) -> bool:
    return isinstance(certificate.upper, Penalty) or isinstance(certificate.lower, Tangent)


class Rule(Protocol):
    """A module that checks, writes and reads a kind of part other than a refutation.

    It is named as the kind's "type" in a file, and so is its page in `docs/rules`. It is loaded
    only for a proof that uses it, so that no other proof rests on it.
    """

    def check(self, model: Model, part: Any, deadline: Deadline, /) -> None:
        """Raise `Invalid` unless the part shows that the model, its goal, is nowhere negative."""

    def to_json(self, part: Any, /) -> dict[str, Any]:
        """The part as an object, with its goal. The caller adds the "type"."""

    def from_json(self, document: Any, /) -> Any:
        """The part in an object, which still has its "type". A malformed one is an InputError."""


KINDS: dict[str, type] = {"boxes": Boxes, "cuts": Cuts, "rays": Rays}
"""Frozen dataclasses with a `goal`, of exact numbers, text and integer arrays."""


def rule_of(name: str) -> Rule:
    """For a key of `KINDS`."""
    return cast(Rule, import_module(f"stationarity.exact.check.{name}"))


def type_of(part: object) -> str:
    for name, kind in KINDS.items():
        if type(part) is kind:
            return name
    raise Invalid(f"a {type(part).__name__} is not a kind of part")
