"""What every kind of problem provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from fractions import Fraction
from types import MappingProxyType
from typing import Any, ClassVar

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, sparse
from solvers.kernel.model import CONSTANT, Model
from solvers.kernel.rational import Q, fraction
from stationarity.io.arrays import Vector, vector, vector_json
from stationarity.problems.notions import Notion


class Problem(ABC):
    """A function and a point. The constructor's arguments are the fields of the kind's file."""

    kind: ClassVar[str]
    notions: ClassVar[tuple[Notion, ...]] = tuple(Notion)
    point: Vector
    provenance: Mapping[str, Any] = MappingProxyType({})
    """Where the problem came from. It is stored in the file, and no engine sees it."""
    warnings: tuple[str, ...] = ()

    @property
    def dimension(self) -> int:
        return len(self.point)

    @abstractmethod
    def value(self, point: object = None) -> Fraction:
        """The function's exact value, by default at the problem's own point."""

    @abstractmethod
    def local_model(self, deadline: Deadline = NEVER) -> Model:
        """The directional derivative at the point."""

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON."""

    def slope(self, direction: object) -> Fraction:
        """The exact directional derivative at the point."""
        return fraction(self.local_model()(sparse(vector(direction, "direction", self.dimension))))

    def _or_own(self, point: object) -> Vector:
        return self.point if point is None else vector(point, "point", self.dimension)

    def __repr__(self) -> str:
        return f"<{self.kind} problem in {self.dimension} variables>"


class PiecewiseLinear(Problem):
    """A problem whose function is one model everywhere."""

    @abstractmethod
    def model(self, deadline: Deadline = NEVER) -> Model:
        """The whole function, constants included."""

    def value(self, point: object = None) -> Fraction:
        return fraction(self.model()(sparse(self._or_own(point))))

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        return self.model(deadline).localised(sparse(self.point), deadline)


def affine(form: Form, constant: Q) -> Form:
    return {**form, CONSTANT: constant} if constant else form


def unless_zero(**vectors: Vector) -> dict[str, Any]:
    return {name: vector_json(values) for name, values in vectors.items() if sparse(values)}
