"""Any expression of linear maps, abs, relu, max and min."""

import math
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeAlias

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, add_into
from solvers.kernel.model import CONSTANT, Model, ModelBuilder
from solvers.kernel.rational import ONE, ZERO, Q, bit_size, brief, rational
from stationarity.files.arrays import as_list, number_json, vector
from stationarity.files.files import require_keys, suggestion
from stationarity.problems.abs_linear import AbsLinear
from stationarity.problems.base import Name, PiecewiseLinear, unless_zero

_OPERATIONS = ("abs", "relu", "max", "min", "linear")

Terms: TypeAlias = dict[str, Q]
"""Coefficients by name, with "1" for the constant."""


class Definition(NamedTuple):
    """A node as the user wrote it."""

    name: str
    operation: str
    arguments: tuple[Terms, ...]


class NamedGraph(NamedTuple):
    """A graph with named variables, as the user wrote it. Reading it again gives the same model."""

    variables: tuple[str, ...]
    nodes: tuple[Definition, ...]
    output: Terms


class Graph(PiecewiseLinear):
    """Named variables and nodes. `Expression.at` builds one from NumPy-style code.

    A form is a dict from earlier names to coefficients, with "1" for the constant. A single name
    or number also does.

    Parameters
    ----------
    variables : list of str, or int
        The names, or a count n for the names x0 to x(n-1).
    nodes : list of dict
        Each has a "name" and one of "abs", "relu" and "linear" (a form) or "max" and "min"
        (a list of forms).
    output : form
        The function.
    point : vector, optional
        The point to test; by default the origin.

    Attributes
    ----------
    source : NamedGraph or None
        The graph as it was written, if its variables have names.

    Raises
    ------
    InputError
        If an entry is not a number, the sizes do not fit, or a limit is passed, or if a
        name is undefined or defined twice.

    Examples
    --------
    >>> nodes = [{"name": "m", "max": ["x", {"y": 2, "1": -1}]}]
    >>> Graph(["x", "y"], nodes, output={"m": 3}, point=[0, 1]).value()
    Fraction(3, 1)
    """

    kind = "graph"
    reports = ("likq",)
    source: NamedGraph | None = None
    _node_names: Mapping[int, str] = MappingProxyType({})

    def __init__(
        self, variables: object, nodes: object, output: object, point: object = None
    ) -> None:
        reader = _Reader(variables)
        for position, node in enumerate(as_list(nodes, "nodes")):
            with located(f"nodes[{position}]"):
                reader.define(node)
        with located("output"):
            terms = _terms(output)
            model = reader.builder.model(reader.form(terms))
        self._model = _compact(model)
        self.point = vector(point, "point", reader.builder.dimension)
        if reader.variables:
            self.source = NamedGraph(reader.variables, tuple(reader.definitions), terms)
        if names := reader.node_names:
            used = enumerate(model.support([model.output]), model.dimension)
            self._node_names = {new: names[old] for new, old in used if old in names}

    @classmethod
    def from_model(cls, model: Model, point: object = None) -> Self:
        """The problem of testing a model at a point.

        Parameters
        ----------
        model : Model
            The function.
        point : vector, optional
            The point to test; by default the origin.

        Returns
        -------
        Graph
            A graph with numbered variables, and only the nodes in use.

        Raises
        ------
        InputError
            If the point does not fit, or nested coefficients grow too long.

        Examples
        --------
        >>> from solvers.kernel.model import ModelBuilder
        >>> from solvers.kernel.rational import Q
        >>> builder = ModelBuilder(1)
        >>> model = builder.model(builder.relu({0: Q(1)}))
        >>> Graph.from_model(model, [-3]).value()
        Fraction(0, 1)
        """
        problem = cls(model.dimension, [], 0, point)
        problem._model = _compact(model)
        return problem

    def model(self, deadline: Deadline = NEVER) -> Model:
        """The whole function, constants included.

        Parameters
        ----------
        deadline : Deadline, optional
            Unused, since the model is already built.

        Returns
        -------
        Model
            A function of the variables.

        Examples
        --------
        >>> problem = Graph(["x", "y"], [{"name": "gap", "abs": {"x": 1, "y": -1}}], "gap")
        >>> list(problem.model().nodes)  # symbols 0 and 1 are x and y
        [2]
        """
        return self._model

    def abs_linear(self) -> AbsLinear:
        """The same function and point in abs-normal form.

        Returns
        -------
        AbsLinear
            The problem with absolute values only, and without the names.

        Raises
        ------
        InputError
            If that form would be too large.

        Examples
        --------
        >>> problem = Graph(["x", "y"], [{"name": "gap", "abs": {"x": 1, "y": -1}}], "gap")
        >>> problem.abs_linear().value([1, 4])
        Fraction(3, 1)
        """
        return AbsLinear.from_model(self._model, self.point)

    def variable_name(self, index: int) -> Name:
        """The name that the user gave to a variable, or x0, x1 and so on.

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
        >>> problem = Graph(["x", "y"], [{"name": "gap", "abs": {"x": 1, "y": -1}}], "gap")
        >>> problem.variable_name(1).stem
        'y'
        """
        index = self._position(index)
        return Name(self.source.variables[index] if self.source else f"x{index}")

    def node_names(self) -> Mapping[int, str]:
        """The names that the user gave to absolute values and maxima.

        Returns
        -------
        mapping from int to str
            Names by the node's symbol, which is the same in the whole and the local model.

        Examples
        --------
        >>> problem = Graph(["x", "y"], [{"name": "gap", "abs": {"x": 1, "y": -1}}], "gap")
        >>> problem.node_names()
        {2: 'gap'}
        """
        return self._node_names

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments, ready for JSON.

        With named variables, all names are kept. With numbered ones, the nodes are t0, t1, ...

        Returns
        -------
        dict
            The fields of the problem's file.

        Examples
        --------
        >>> problem = Graph(["x", "y"], [{"name": "gap", "abs": {"x": 1, "y": -1}}], "gap")
        >>> problem.fields()["variables"]
        ['x', 'y']
        """
        fields = _named_fields(self.source) if self.source else self._numbered_fields()
        return fields | unless_zero(point=self.point)

    def _numbered_fields(self) -> dict[str, Any]:
        def name(symbol: int) -> str:
            if symbol == CONSTANT:
                return "1"
            return f"x{symbol}" if symbol < self.dimension else f"t{symbol - self.dimension}"

        def terms(form: Form) -> dict[str, int | str]:
            return {name(symbol): number_json(form[symbol]) for symbol in sorted(form)}

        nodes = [
            {"name": name(symbol), "max": [*map(terms, node)]}
            if len(node) > 1
            else {"name": name(symbol), "abs": terms(node[0])}
            for symbol, node in self._model.nodes.items()
        ]
        return {"variables": self.dimension, "nodes": nodes, "output": terms(self._model.output)}


def _named_fields(source: NamedGraph) -> dict[str, Any]:
    def spelled(terms: Terms) -> dict[str, int | str]:
        return {name: number_json(value) for name, value in terms.items()}

    nodes = []
    for name, operation, arguments in source.nodes:
        forms = [*map(spelled, arguments)]
        nodes.append({"name": name, operation: forms if operation in ("max", "min") else forms[0]})
    return {"variables": list(source.variables), "nodes": nodes, "output": spelled(source.output)}


def _terms(written: object) -> Terms:
    """An object from names to coefficients, a single name, or a number."""
    if isinstance(written, str) and written[:1].isidentifier():
        return {written: ONE}
    terms: Terms = {}
    for name, coefficient in (written if isinstance(written, dict) else {"1": written}).items():
        terms[str(name)] = terms.get(str(name), ZERO) + rational(coefficient)
    return terms


def _compact(model: Model) -> Model:
    """Only the nodes in use, numbered without gaps, so that saving keeps certificates valid."""
    used = model.with_output(model.output)
    used.require_bounded_growth()
    number = {symbol: model.dimension + rank for rank, symbol in enumerate(used.nodes)}

    def renamed(form: Form) -> Form:
        return {number.get(symbol, symbol): value for symbol, value in form.items()}

    nodes = {number[symbol]: tuple(map(renamed, node)) for symbol, node in used.nodes.items()}
    return Model(model.dimension, nodes, renamed(model.output))


class _Reader:
    def __init__(self, variables: object) -> None:
        self._forms: dict[str, Form] = {"1": {CONSTANT: ONE}}
        self._nonzeros = 0
        self._numbered = variables if type(variables) is int else 0
        if self._numbered < 0:
            raise InputError("variables: expected a count or a list of names")
        limits.require_within(self._numbered, limits.VARIABLES, "variables")
        names = () if type(variables) is int else as_list(variables, "variables")
        for symbol, name in enumerate(names):
            with located(f"variables[{symbol}]"):
                self._forms[self._unused(name)] = {symbol: ONE}
        self.builder = ModelBuilder(self._numbered or len(names))
        self.variables: tuple[str, ...] = tuple(map(str, names))
        self.definitions: list[Definition] = []
        self.node_names: dict[int, str] = {}

    def _find(self, name: str) -> Form | None:
        if re.fullmatch(r"x(0|[1-9][0-9]{0,9})", name) and int(name[1:]) < self._numbered:
            return {int(name[1:]): ONE}
        return self._forms.get(name)

    def _unused(self, name: object) -> str:
        if not isinstance(name, str) or not name[:1].isidentifier():
            raise InputError(f"a name must start with a letter, unlike {brief(name)}")
        if self._find(name) is not None:
            raise InputError(f"the name {brief(name)} is used twice")
        return name

    def define(self, node: object) -> None:
        fields = require_keys(node, ["name"], _OPERATIONS)
        if len(fields) != 2:
            raise InputError(f"expected a name and exactly one of {', '.join(_OPERATIONS)}")
        (operation,) = fields.keys() - {"name"}
        if operation in ("max", "min"):
            arguments = tuple(map(_terms, as_list(fields[operation], operation)))
            if not (forms := [*map(self.form, arguments)]):
                raise InputError(f"{operation} needs at least one argument")
            result = (self.builder.maximum if operation == "max" else self.builder.minimum)(forms)
        else:
            arguments = (_terms(fields[operation]),)
            result = self.form(arguments[0])
            if operation != "linear":
                result = (self.builder.abs if operation == "abs" else self.builder.relu)(result)
        digits = int(max(map(bit_size, result.values()), default=0) * math.log10(2))
        limits.require_within(digits, limits.DIGITS, "digits in a coefficient")
        name = str(self._unused(fields["name"]))
        self._forms[name] = result
        if self.variables:
            self.definitions.append(Definition(name, operation, arguments))
        is_node = operation == "abs" or (operation == "max" and len(arguments) > 1)
        # Saving a graph with numbered variables calls its nodes t0, t1, ...: no user's names.
        if is_node and (self.variables or name != f"t{len(self.builder.nodes) - 1}"):
            (symbol,) = result
            self.node_names[symbol] = name

    def form(self, terms: Terms) -> Form:
        total: Form = {}
        for name, coefficient in terms.items():
            if (named := self._find(name)) is None:
                nearby = [*list(self._forms)[-12:], *(["x0"] if self._numbered else [])]
                raise InputError(f"{brief(name)} is not defined above{suggestion(name, nearby)}")
            self._nonzeros += len(named)
            limits.require_within(self._nonzeros, limits.NONZEROS, "nonzeros would be created")
            add_into(total, coefficient, named)
        return total
