"""The three subdifferentials and the three verdicts."""

from enum import StrEnum

from solvers.kernel.errors import InputError
from solvers.kernel.rational import Q, brief


class Notion(StrEnum):
    FRECHET = "frechet"
    CLARKE = "clarke"
    LIMITING = "limiting"

    @classmethod
    def named(cls, name: object) -> "Notion":
        try:
            return cls(str(name).lower().replace("é", "e"))
        except ValueError:
            raise InputError(f"unknown notion {brief(name)}; use {', '.join(cls)}") from None

    @property
    def label(self) -> str:
        return {"frechet": "Fréchet", "clarke": "Clarke", "limiting": "limiting"}[self.value]


class Verdict(StrEnum):
    STATIONARY = "stationary"
    NOT_STATIONARY = "not-stationary"
    UNKNOWN = "unknown"

    @classmethod
    def from_bounds(cls, lower_sq: Q | float, upper_sq: Q | float, eps: Q) -> "Verdict":
        """Whether the distance is at most eps, given bounds on its square."""
        if upper_sq <= eps * eps:
            return cls.STATIONARY
        return cls.NOT_STATIONARY if lower_sq > eps * eps else cls.UNKNOWN
