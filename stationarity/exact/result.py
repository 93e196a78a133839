"""What a stationarity test returns."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from solvers.display import Displayed
from solvers.kernel.forms import Form
from solvers.kernel.rational import Q, fraction, spell
from stationarity.exact.check.certificate import Certificate
from stationarity.problems.notions import Notion, Verdict

_ZERO = Fraction(0)


@dataclass(frozen=True, repr=False)
class Result(Displayed):
    """The answer to "is dist(0, subdifferential) <= eps?". Numbers are exact, or math.inf.

    It counts as true exactly if the verdict is "stationary".

    Attributes
    ----------
    verdict : Verdict
        "stationary", "not-stationary" or "unknown".
    notion, eps, engine
        The question, and the engine that answered it.
    exact : bool
        False only where a floating-point engine claims that there is no descent.
    certified : bool
        Whether the answer is one that a certificate proves in full. `notes` says why if not.
    lower_sq, upper_sq : Fraction or inf
        Bounds on the squared distance, which is inf for an empty subdifferential. Under
        constraints and for sharp there is no distance, and they stay 0 and inf.
    direction : tuple of Fraction, or None
        A direction with a negative directional derivative, if one was found. Under constraints
        it is tangent, and for sharp its slope may be zero.
    subgradient : tuple of Fraction, or None
        The nearest subgradient found; its squared norm is `upper_sq`.
    pieces : tuple of (weight, direction)
        For Clarke and limiting: convex weights, and the directions in which the (sub)gradients that
        they combine into `subgradient` are found. In JSON each has the keys `weight` and `point`.
    certificate : Certificate or None
        The proof, if one was asked for and found.
    seconds : float
        The time taken.
    notes : tuple of str
        Why an answer is unknown or not certified.
    details : dict
        Facts particular to the kind of problem, such as `signature`, `likq` or `sq`.
    constrained : bool
        Whether the problem has constraints, under which "frechet" asks for B-stationarity.

    Examples
    --------
    >>> from sat2stat import test, variables
    >>> result = test(abs(variables(1)).at([0]))
    >>> result.verdict == "stationary", result.direction, result.to_json()["distance_sq"]
    (True, None, '0')
    """

    verdict: Verdict
    notion: Notion
    eps: Fraction
    engine: str
    exact: bool
    certified: bool
    lower_sq: Fraction | float
    upper_sq: Fraction | float
    direction: tuple[Fraction, ...] | None = field(repr=False)
    subgradient: tuple[Fraction, ...] | None = field(repr=False)
    pieces: tuple[tuple[Fraction, tuple[Fraction, ...]], ...] = field(repr=False)
    certificate: Certificate | None = field(repr=False)
    seconds: float
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    constrained: bool = False

    @property
    def distance_sq(self) -> Fraction | float | None:
        """The squared distance, where the bounds have met."""
        return self.lower_sq if self.lower_sq == self.upper_sq else None

    def __bool__(self) -> bool:
        return self.verdict == Verdict.STATIONARY

    def to_json(self) -> dict[str, Any]:
        """The result as `sat2stat test --json` prints it.

        Returns
        -------
        dict
            Ready for `json.dumps`. Exact numbers become strings, and the certificate is left out.

        Examples
        --------
        >>> from sat2stat import test, variables
        >>> test((variables(1) / 2).at([0]), distance=True).to_json()["distance_sq"]
        '1/4'
        """

        def numbers(values: tuple[Fraction, ...] | None) -> list[str] | None:
            return None if values is None else _spelled(values)

        return {
            "notion": self.notion.value,
            "eps": spell(self.eps),
            "engine": self.engine,
            "verdict": self.verdict.value,
            "certified": self.certified,
            "exact": self.exact,
            "distance_sq": None if self.distance_sq is None else spell(self.distance_sq),
            "lower_sq": spell(self.lower_sq),
            "upper_sq": spell(self.upper_sq),
            "direction": numbers(self.direction),
            "subgradient": numbers(self.subgradient),
            "pieces": [{"weight": spell(w), "point": numbers(point)} for w, point in self.pieces],
            **self.details,
            "notes": list(self.notes),
            "seconds": round(self.seconds, 6),
        }


def public_number(value: Q | float) -> Fraction | float:
    return math.inf if isinstance(value, float) else fraction(value)


def public_vector(form: Form | None, length: int) -> tuple[Fraction, ...] | None:
    if form is None:
        return None
    values = [_ZERO] * length
    made: dict[str, Fraction] = {}  # by text, which is far quicker to make than a rational's hash
    for index, text in zip(form, map(str, form.values()), strict=True):
        if (shared := made.get(text)) is None:
            shared = made[text] = fraction(form[index])
        values[index] = shared
    return tuple(values)


def _spelled(values: tuple[Fraction, ...]) -> list[str]:
    """Equal entries are mostly one object, which is spelled once."""
    texts: dict[int, str] = {}
    return [
        "0" if v is _ZERO else texts.get(id(v)) or texts.setdefault(id(v), spell(v)) for v in values
    ]
