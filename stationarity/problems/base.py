"""What every kind of problem provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from fractions import Fraction
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from solvers.display import Displayed
from solvers.kernel import limits
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, sparse
from solvers.kernel.model import CONSTANT, Model, abs_normal
from solvers.kernel.rational import Q, approximate, fraction
from stationarity.files.arrays import (
    PackedVector,
    Vector,
    VectorField,
    vector,
    vector_json,
    vector_of,
)
from stationarity.problems.notions import Notion, tolerance

_LARGEST_DENSE = 10**6  # entries of Z and L together


class Matrices(NamedTuple):
    """The function a.d + b.abs(z), where z = Z d + L abs(z)."""

    a: Floats
    b: Floats
    Z: Any
    L: Any


class Name(NamedTuple):
    """What a variable is called. Subscripts count from 1."""

    stem: str
    subscripts: tuple[int, ...] = ()


class Problem(Displayed, ABC):
    """A function and a point: the base class of every kind of problem.

    A constructor's arguments are the fields of the kind's file. A number is an int, a Fraction, a
    string such as "1/3", or a float, which means its binary value. A vector is a sequence or an
    array of numbers. A matrix is a sequence of rows, an array or a SciPy sparse matrix. An
    entry that is no number, sizes that do not fit, and a size beyond a limit raise `InputError`.

    Attributes
    ----------
    kind : str
        The kind's name in files.
    notions : tuple of Notion
        The subdifferentials that can be tested.
    point : tuple
        The point, in exact numbers.
    provenance : mapping
        Where the problem came from. Its `notion` and `eps` record the question to ask.
    warnings : tuple of str
        What is in doubt in the input, and keeps `test` from answering.

    Examples
    --------
    >>> from sat2stat import AbsLinear
    >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
    >>> isinstance(problem, Problem), problem.kind
    (True, 'abs-linear')
    >>> problem.value(["1/2"]), problem.slope([-1])
    (Fraction(3, 2), Fraction(1, 1))
    >>> a, b, Z, L = problem.matrices()
    >>> float(a @ [-1] + b @ abs(Z @ [-1]))
    1.0
    >>> problem.question()
    (<Notion.FRECHET: 'frechet'>, Fraction(0, 1))
    >>> problem.variable_name(0)
    Name(stem='x', subscripts=(1,))
    """

    kind: ClassVar[str]
    notions: ClassVar[tuple[Notion, ...]] = tuple(Notion)
    reports: ClassVar[tuple[str, ...]] = ()
    """The names of the side reports that a test of this kind adds to its result."""
    point = VectorField()
    provenance: Mapping[str, Any] = MappingProxyType({})
    """Where the problem came from. It is stored in the file, and no engine sees it."""
    warnings: tuple[str, ...] = ()
    _is_from_file = False  # whose numbers, unlike Python's floats, leave no doubt what they mean

    @property
    def dimension(self) -> int:
        """The number of variables."""
        return vector_of(self, "point").length

    @abstractmethod
    def value(self, point: object = None) -> Fraction:
        """The function's exact value at a point, by default the problem's own."""

    @abstractmethod
    def local_model(self, deadline: Deadline = NEVER) -> Model:
        """The directional derivative at the point. Certificates cite its node numbers.

        Past the deadline it raises OutOfTime.
        """

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON."""

    def question(self, notion: str | None = None, eps: object = None) -> tuple[Notion, Fraction]:
        """What `test` asks: notion and eps as given, else as recorded, else Fréchet and 0."""
        with located("provenance"):
            if notion is None:
                notion = Notion.named(self.provenance.get("notion", Notion.FRECHET))
            if eps is None:
                eps = tolerance(self.provenance.get("eps", 0))
        return Notion.named(notion), fraction(tolerance(eps))

    def slope(self, direction: object) -> Fraction:
        """The exact one-sided derivative along a direction; negative if that leads down."""
        return fraction(self.local_model()(sparse(vector(direction, "direction", self.dimension))))

    def matrices(self, *, sparse: bool | None = None) -> Matrices:
        """The directional derivative at the point, as arrays a, b, Z, L of the nearest doubles.

        The slope along d is a.d + b.abs(z), where z = Z d + L abs(z) and L is strictly lower
        triangular. Only the kinks that pass through the point have a row. With `sparse`, Z and L
        are SciPy CSR arrays; by default they are if together they have over a million entries.
        """
        return matrices_of(self.local_model(), sparse)

    def variable_name(self, index: int) -> Name:
        """What the variable with an index from 0 is called: x_1, x_2 and so on by default."""
        return Name("x", (self._position(index) + 1,))

    def node_names(self) -> Mapping[int, str]:
        """The user's names of nodes, by symbol, which the whole and the local model share."""
        return {}

    def _has_same_subdifferentials(self, deadline: Deadline) -> bool:
        """Whether the limiting and Clarke sets are shown to be the local model's, and no larger."""
        return True

    def _position(self, index: int) -> int:
        return range(self.dimension)[index]

    def _or_own(self, point: object) -> Vector:
        return self.point if point is None else vector(point, "point", self.dimension)


class PiecewiseLinear(Problem):
    """A problem whose function is one model everywhere."""

    @abstractmethod
    def model(self, deadline: Deadline = NEVER) -> Model:
        """The whole function, constants included. Past the deadline it raises OutOfTime."""

    def value(self, point: object = None) -> Fraction:
        at = vector_of(self, "point").form if point is None else sparse(self._or_own(point))
        return fraction(self.model()(at))

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        return self.model(deadline).localised(vector_of(self, "point").form, deadline)


def affine(form: Form, constant: Q) -> Form:
    return {**form, CONSTANT: constant} if constant else form


def unless_zero(**vectors: Vector | PackedVector) -> dict[str, Any]:
    return {name: vector_json(v) for name, v in vectors.items() if not PackedVector.of(v).is_zero}


def matrices_of(model: Model, sparse: bool | None) -> Matrices:
    """Of a model without constants, for other people's code. No verdict rests on them."""
    from scipy.sparse import csr_array

    forms = list(abs_normal(model).forms())
    size, switches = model.dimension, len(forms) - 1
    values = np.array([approximate(value) for form in forms for value in form.values()], float)
    if not (np.isfinite(values) & (values != 0)).all():
        raise InputError("a coefficient is too large or too small for a double")
    columns = np.array([symbol for form in forms for symbol in form], np.int64)
    starts = np.cumsum([0, *map(len, forms)])
    table = csr_array((values, columns, starts), (switches + 1, size + switches)).sorted_indices()
    output, Z, L = table[switches:].toarray()[0], table[:switches, :size], table[:switches, size:]
    cells = switches * (size + switches)
    if not (cells > _LARGEST_DENSE if sparse is None else sparse):
        limits.require_within(cells, limits.DENSE_CELLS, "dense entries")
        Z, L = Z.toarray(), L.toarray()
    return Matrices(output[:size], output[size:], Z, L)
