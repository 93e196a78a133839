"""The notions of stationarity, and the three verdicts."""

from enum import StrEnum

from solvers.kernel.errors import InputError, located
from solvers.kernel.rational import Q, brief, rational


class Notion(StrEnum):
    """A subdifferential, or `SHARP`. Each member equals its name in lower case.

    Attributes
    ----------
    FRECHET
        The vectors g with g.d at most the directional derivative along d, for every d.
    LIMITING
        The limits of Fréchet subgradients at nearby points.
    CLARKE
        The convex hull of the limiting subgradients.
    SHARP
        No set, but the question whether the slope is positive in every feasible direction.

    Examples
    --------
    >>> Notion.CLARKE == "clarke", Notion.named("Fréchet").label
    (True, 'Fréchet')
    """

    FRECHET = "frechet"
    CLARKE = "clarke"
    LIMITING = "limiting"
    SHARP = "sharp"

    @classmethod
    def named(cls, name: object) -> "Notion":
        """The notion with a name, in any case and with or without the accent."""
        try:
            return cls(str(name).lower().replace("é", "e"))
        except ValueError:
            raise InputError(f"unknown notion {brief(name)}; use {', '.join(cls)}") from None

    @property
    def label(self) -> str:
        """The name as it is written in a sentence."""
        return {"frechet": "Fréchet", "clarke": "Clarke"}.get(self.value, self.value)


class Verdict(StrEnum):
    """Whether the distance from 0 to the subdifferential is at most the tolerance eps.

    Attributes
    ----------
    STATIONARY
        It is.
    NOT_STATIONARY
        It is not.
    UNKNOWN
        The bounds that were reached do not decide.

    Examples
    --------
    >>> Verdict.NOT_STATIONARY == "not-stationary"
    True
    """

    STATIONARY = "stationary"
    NOT_STATIONARY = "not-stationary"
    UNKNOWN = "unknown"

    @classmethod
    def from_bounds(cls, lower_sq: Q | float, upper_sq: Q | float, eps: Q) -> "Verdict":
        """Whether the distance is at most eps, if its square is from lower_sq to upper_sq."""
        if upper_sq <= eps * eps:
            return cls.STATIONARY
        return cls.NOT_STATIONARY if lower_sq > eps * eps else cls.UNKNOWN


def subdifferential_named(name: object) -> Notion:
    if (notion := Notion.named(name)) == Notion.SHARP:
        raise InputError("sharp is no subdifferential; use frechet, clarke or limiting here")
    return notion


def tolerance(eps: object) -> Q:
    with located("eps"):
        if (value := rational(eps)) < 0:
            raise InputError("must not be negative")
    return value
