"""What every kind of problem provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from fractions import Fraction
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from solvers.display import Displayed
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import located
from solvers.kernel.forms import Form, sparse
from solvers.kernel.model import CONSTANT, Model
from solvers.kernel.rational import Q, fraction
from stationarity.files.arrays import (
    PackedVector,
    Vector,
    VectorField,
    vector,
    vector_json,
    vector_of,
)
from stationarity.problems.matrices import Matrices, matrices_of
from stationarity.problems.notions import Notion, tolerance


class Name(NamedTuple):
    """What a variable is called.

    Parameters
    ----------
    stem : str
        The name without subscripts.
    subscripts : tuple of int, optional
        Its subscripts, from 1.

    Examples
    --------
    >>> Name("W", (1, 2)).subscripts
    (1, 2)
    """

    stem: str
    subscripts: tuple[int, ...] = ()


class Problem(Displayed, ABC):
    """A function and a point: the base class of every kind of problem.

    A constructor's arguments are the fields of the kind's file. A number is an int, a Fraction, a
    string such as "1/3", or a float, which means its binary value. A vector is a sequence or an
    array of numbers. A matrix is a sequence of rows, an array or a SciPy sparse matrix.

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
        """The number of variables.

        Returns
        -------
        int
            The length of the point.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> AbsLinear(a=[0, 0], b=[1], Z=[[1, -1]]).dimension
        2
        """
        return vector_of(self, "point").length

    @abstractmethod
    def value(self, point: object = None) -> Fraction:
        """The function's exact value.

        Parameters
        ----------
        point : vector, optional
            Where to evaluate; by default the problem's own point.

        Returns
        -------
        Fraction
            The value.

        Raises
        ------
        InputError
            If `point` is not one number for each variable.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> problem.value(["1/2"])
        Fraction(3, 2)
        """

    @abstractmethod
    def local_model(self, deadline: Deadline = NEVER) -> Model:
        """The directional derivative at the point.

        Parameters
        ----------
        deadline : Deadline, optional
            When to give up; by default never.

        Returns
        -------
        Model
            A function of the direction. Certificates cite its node numbers.

        Raises
        ------
        OutOfTime
            If the deadline passes.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> len(problem.local_model().nodes)
        1
        """

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON.

        Returns
        -------
        dict
            The fields of the problem's file.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> AbsLinear(**problem.fields()).value([1])
        Fraction(3, 1)
        """

    def question(self, notion: str | None = None, eps: object = None) -> tuple[Notion, Fraction]:
        """What `test` asks: the notion and eps in `provenance`, or else Fréchet and 0.

        Parameters
        ----------
        notion, eps : optional
            Each that is given replaces the recorded one.

        Returns
        -------
        tuple of Notion and Fraction
            The subdifferential and the tolerance.

        Raises
        ------
        InputError
            If the notion is unknown, or eps is not a number of at least 0.

        Examples
        --------
        >>> from sat2stat import reduce
        >>> reduce([[1, 2], [-1]], "clarke").problem.question()
        (<Notion.CLARKE: 'clarke'>, Fraction(0, 1))
        """
        with located("provenance"):
            if notion is None:
                notion = Notion.named(self.provenance.get("notion", Notion.FRECHET))
            if eps is None:
                eps = tolerance(self.provenance.get("eps", 0))
        return Notion.named(notion), fraction(tolerance(eps))

    def slope(self, direction: object) -> Fraction:
        """The exact directional derivative at the point.

        Parameters
        ----------
        direction : vector
            The direction, of any length.

        Returns
        -------
        Fraction
            The one-sided derivative along it; negative for a direction of descent.

        Raises
        ------
        InputError
            If `direction` is not one number for each variable.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> problem.slope([-1])
        Fraction(1, 1)
        """
        return fraction(self.local_model()(sparse(vector(direction, "direction", self.dimension))))

    def matrices(self, *, sparse: bool | None = None) -> Matrices:
        """The directional derivative at the point, as arrays of the nearest doubles.

        The slope along d is a.d + b.abs(z), where z = Z d + L abs(z) and L is strictly lower
        triangular. Only the kinks that pass through the point have a row.

        Parameters
        ----------
        sparse : bool, optional
            Whether Z and L are SciPy CSR arrays, not NumPy arrays. By default they are if
            together they have more than a million entries.

        Returns
        -------
        named tuple
            The vectors `a` and `b`, and the matrices `Z` and `L`.

        Raises
        ------
        InputError
            If a number is beyond the range of doubles, or the arrays would be too large.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> a, b, Z, L = AbsLinear(a=[1], b=[2], Z=[[1]]).matrices()  # x + 2 abs(x)
        >>> float(a @ [-1] + b @ abs(Z @ [-1]))
        1.0
        """
        return matrices_of(self.local_model(), sparse)

    def variable_name(self, index: int) -> Name:
        """What a variable is called: x_1, x_2 and so on, unless the kind has other names.

        Parameters
        ----------
        index : int
            The variable's position, from 0.

        Returns
        -------
        Name
            Its name.

        Raises
        ------
        IndexError
            If there is no such variable.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> problem.variable_name(0)
        Name(stem='x', subscripts=(1,))
        """
        return Name("x", (self._position(index) + 1,))

    def node_names(self) -> Mapping[int, str]:
        """The names that the user gave to absolute values and maxima.

        Returns
        -------
        mapping from int to str
            Names by the node's symbol, which is the same in the whole and the local model.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> problem.node_names()
        {}
        """
        return {}

    def _has_same_subdifferentials(self, deadline: Deadline) -> bool:
        """Whether the limiting and Clarke sets are shown to be the local model's, and no larger."""
        return True

    def _position(self, index: int) -> int:
        return range(self.dimension)[index]

    def _or_own(self, point: object) -> Vector:
        return self.point if point is None else vector(point, "point", self.dimension)


class PiecewiseLinear(Problem):
    """A problem whose function is one model everywhere.

    Examples
    --------
    >>> from sat2stat import AbsLinear
    >>> issubclass(AbsLinear, PiecewiseLinear)
    True
    """

    @abstractmethod
    def model(self, deadline: Deadline = NEVER) -> Model:
        """The whole function, constants included.

        Parameters
        ----------
        deadline : Deadline, optional
            When to give up; by default never.

        Returns
        -------
        Model
            A function of the variables.

        Raises
        ------
        OutOfTime
            If the deadline passes.

        Examples
        --------
        >>> from sat2stat import AbsLinear
        >>> problem = AbsLinear(a=[1], b=[2], Z=[[1]])  # x + 2 abs(x)
        >>> problem.model().dimension
        1
        """

    def value(self, point: object = None) -> Fraction:
        at = vector_of(self, "point").form if point is None else sparse(self._or_own(point))
        return fraction(self.model()(at))

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        return self.model(deadline).localised(vector_of(self, "point").form, deadline)


def affine(form: Form, constant: Q) -> Form:
    return {**form, CONSTANT: constant} if constant else form


def unless_zero(**vectors: Vector | PackedVector) -> dict[str, Any]:
    return {name: vector_json(v) for name, v in vectors.items() if not PackedVector.of(v).is_zero}
