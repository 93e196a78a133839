"""A certificate: a claim about the distance from 0 to a subdifferential, and the evidence.

All evidence speaks of the local model f, the directional derivative at the problem's point.
"""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from solvers.display import Displayed
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form
from solvers.kernel.lists import Lists
from solvers.kernel.proof import Boxes, Cuts, Merge, Merges, Proof, Rays, Steps
from solvers.kernel.rational import ONE, Q, rational
from solvers.kernel.rows import Rows
from stationarity.exact.check import Invalid, require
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


KINDS: dict[str, type] = {"boxes": Boxes, "cuts": Cuts, "rays": Rays}
"""The kinds of part other than a refutation, by their "type" in a file.

The module of that name has `check(model, part, deadline)`, which raises `Invalid` unless the model,
the part's goal, is nowhere negative. It is loaded only for a proof that uses it.
"""


_WHOLE = frozenset({int, type(ONE.numerator)})
_EXACT = _WHOLE | {Q, Fraction, type(None)}
_MALFORMED = "its arrays are malformed"


def exact_claim(claim: Claim) -> Claim:
    """A float means its binary value."""
    try:
        bounds = (claim.lower_sq, claim.upper_sq)
        low, high = (math.inf if bound == math.inf else rational(bound) for bound in bounds)
        return replace(claim, eps=rational(claim.eps), lower_sq=low, upper_sq=high)
    except InputError as error:
        raise Invalid(f"the claim: {error}") from None


def require_exact(level: list[Any], deadline: Deadline, *, in_part: bool = False) -> None:
    """Keep rounding out of evidence that was built in Python instead of read from a file.

    One float among the multipliers makes their sum a float, in which a small remainder rounds to
    zero; a NumPy integer can overflow to zero. An iterator in place of a tuple is empty by the time
    that its proofs are checked. So evidence may hold only exact numbers in plain containers.

    Merges and steps may be held in arrays. Array code trusts their shape, so that is checked here:
    a negative denominator would turn a factor's sign, and -2**63 has no absolute value. The parts
    in `KINDS` may also hold text and integer arrays; their own rules must prevent overflow.
    Taking objects of one type together keeps this fast.
    """
    for kind in set(map(type, level)) - _EXACT:
        deadline.check()
        holders: list[Any] = [item for item in level if type(item) is kind]
        contents: Iterable[Iterable[Any]] = holders
        if issubclass(kind, dict):
            contents = map(dict.values, holders)
        elif kind is array:  # a step's hints: too many to look at, and all of one type
            require(all(a.typecode not in "fd" for a in holders), "it holds an array of floats")
            contents = ()
        elif issubclass(kind, Steps | Merges):
            for holder in holders:
                (_check_steps if issubclass(kind, Steps) else _check_merges)(holder)
            contents = ()
        elif in_part and kind in (str, np.ndarray):
            require(kind is str or all(map(_is_whole, holders)), _MALFORMED)
            contents = ()
        elif kind in KINDS.values():
            fields = [field for holder in holders for field in vars(holder).values()]
            require_exact(fields, deadline, in_part=True)
            contents = ((holder.goal,) for holder in holders)
        elif is_dataclass(kind):
            contents = (vars(holder).values() for holder in holders)
        else:
            plain = issubclass(kind, tuple | list)
            require(plain, f"it holds a {kind.__name__}; use exact numbers, tuples and dicts")
        require_exact(list(chain.from_iterable(contents)), deadline, in_part=in_part)


def _is_whole(values: Any) -> bool:
    if values.dtype == object:
        return set(map(type, values.flat)) <= _WHOLE
    if values.dtype.kind == "i":
        return bool(values.min(initial=0) > np.iinfo(values.dtype).min)
    return bool(values.dtype == bool)


def _check_steps(steps: Steps) -> None:
    for lists in (steps.clauses, steps.hints):
        require(type(lists) is Lists, _MALFORMED)
        _check_runs(lists.starts, lists.items)
    require(len(steps.clauses) == len(steps.hints), _MALFORMED)


def _check_merges(merges: Merges) -> None:
    rows = merges.targets
    require(type(rows) is Rows, _MALFORMED)
    _check_runs(rows.starts, rows.symbols)
    _check_integers(merges.nodes)
    _check_integers(rows.numerators, may_be_big=True)
    _check_integers(rows.denominators, may_be_big=True)
    require(len(merges.nodes) == len(rows) == len(rows.denominators), _MALFORMED)
    require(bool(len(rows.numerators) == len(rows.symbols) and rows.numerators.all()), _MALFORMED)
    require(bool((rows.lengths <= 1).all() and (rows.denominators > 0).all()), _MALFORMED)


def _check_runs(starts: Any, items: Any) -> None:
    _check_integers(starts)
    _check_integers(items)
    require(starts[:1].tolist() == [0] and starts[-1] == len(items), _MALFORMED)
    require((starts[1:] >= starts[:-1]).all(), _MALFORMED)


def _check_integers(values: Any, *, may_be_big: bool = False) -> None:
    require(type(values) is np.ndarray and values.ndim == 1, _MALFORMED)
    if may_be_big and values.dtype == object:
        require(set(map(type, values)) <= _WHOLE, _MALFORMED)
    else:
        require(values.dtype == np.int64 and values.min(initial=0) > -(2**63), _MALFORMED)
