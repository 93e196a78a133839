"""Any expression of linear maps, abs, relu, max and min."""

import math
import re
from collections.abc import Mapping, Sequence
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

KINKS: dict[str, int | None] = {"abs": 1, "relu": 1, "max": None, "min": None, "linear": 1}
"""The operations, with how many forms each takes; None for one or more."""

_UNNAMED = ("relu", "min", "linear")  # whose name is that of a form, not of one node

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
    _with_networks: Model | None = None
    """The same function with a network for each sort, whose nodes stored certificates may cite."""

    def __init__(
        self, variables: object, nodes: object, output: object, point: object = None
    ) -> None:
        reader = GraphReader(variables)
        model, self.source = reader.read(nodes, output)
        self._model = _compact(model)
        self.point = vector(point, "point", reader.builder.dimension)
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
        return AbsLinear.from_model(self._with_networks or self._model, self.point)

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
        source, model = self.source, self._model
        fields = named_fields(source, KINKS) if source else numbered_fields(model, {}, KINKS)
        return fields | unless_zero(point=self.point)


def spelled_terms(terms: Terms) -> dict[str, int | str]:
    return {name: number_json(value) for name, value in terms.items()}


def numbered_terms(form: Form, dimension: int) -> Terms:
    def name(symbol: int) -> str:
        if symbol == CONSTANT:
            return "1"
        return f"x{symbol}" if symbol < dimension else f"t{symbol - dimension}"

    return {name(symbol): form[symbol] for symbol in sorted(form)}


def numbered_fields(
    model: Model, operations: Mapping[int, str], arities: Mapping[str, int | None]
) -> dict[str, Any]:
    """A node that `operations` does not name is a kink."""
    nodes = tuple(
        Definition(
            f"t{symbol - model.dimension}",
            operations.get(symbol, "max" if len(node) > 1 else "abs"),
            tuple(numbered_terms(form, model.dimension) for form in node),
        )
        for symbol, node in model.nodes.items()
    )
    source = NamedGraph((), nodes, numbered_terms(model.output, model.dimension))
    return named_fields(source, arities) | {"variables": model.dimension}


def named_fields(source: NamedGraph, arities: Mapping[str, int | None]) -> dict[str, Any]:
    nodes = []
    for name, operation, arguments in source.nodes:
        forms: list[Any] = [*map(spelled_terms, arguments)]
        if operation in ("power", "abs_power"):
            forms[1] = forms[1]["1"]
        nodes.append({"name": name, operation: forms[0] if arities[operation] == 1 else forms})
    output = spelled_terms(source.output)
    return {"variables": list(source.variables), "nodes": nodes, "output": output}


def read_terms(written: object) -> Terms:
    """An object from names to coefficients, a single name, or a number."""
    if isinstance(written, str) and written[:1].isidentifier():
        return {written: ONE}
    terms: Terms = {}
    for name, coefficient in (written if isinstance(written, dict) else {"1": written}).items():
        terms[str(name)] = terms.get(str(name), ZERO) + rational(coefficient)
    return terms


def _compact(model: Model) -> Model:
    used, _, _ = renumbered(model, [])
    used.require_bounded_growth()
    return used


def renumbered(model: Model, forms: Sequence[Form]) -> tuple[Model, list[Form], dict[int, int]]:
    """Only the nodes in use, numbered without gaps, so that saving keeps certificates valid.

    The further forms are kept too. The last result gives each kept node's new number.
    """
    used = model.support([model.output, *forms])
    number = {symbol: new for new, symbol in enumerate(used, model.dimension)}

    def renamed(form: Form) -> Form:
        return {number.get(symbol, symbol): value for symbol, value in form.items()}

    nodes = {number[symbol]: tuple(map(renamed, model.nodes[symbol])) for symbol in used}
    return Model(model.dimension, nodes, renamed(model.output)), [*map(renamed, forms)], number


class GraphReader:
    arities = KINKS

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

    def read(self, nodes: object, output: object) -> tuple[Model, NamedGraph | None]:
        """The graph, and how it was written if its variables have names."""
        for position, node in enumerate(as_list(nodes, "nodes")):
            with located(f"nodes[{position}]"):
                self._define(node)
        with located("output"):
            terms = read_terms(output)
            model = self.builder.model(self.form(terms))
        source = NamedGraph(self.variables, tuple(self.definitions), terms)
        return model, source if self.variables else None

    def apply(self, operation: str, forms: list[Form]) -> Form:
        if operation in ("max", "min"):
            return (self.builder.maximum if operation == "max" else self.builder.minimum)(forms)
        if operation == "linear":
            return forms[0]
        return (self.builder.abs if operation == "abs" else self.builder.relu)(forms[0])

    def _define(self, node: object) -> None:
        fields = require_keys(node, ["name"], self.arities)
        if len(fields) != 2:
            raise InputError(f"expected a name and exactly one of {', '.join(self.arities)}")
        (operation,) = fields.keys() - {"name"}
        arity, written = self.arities[operation], fields[operation]
        arguments = tuple(map(read_terms, [written] if arity == 1 else as_list(written, operation)))
        if not arguments or arity not in (None, len(arguments)):
            wanted = f"{arity} arguments" if arity else "at least one argument"
            raise InputError(f"{operation} needs {wanted}")
        if operation in ("power", "abs_power") and arguments[1].keys() != {"1"}:
            raise InputError("the exponent must be a number")
        result = self.apply(operation, [*map(self.form, arguments)])
        digits = int(max(map(bit_size, result.values()), default=0) * math.log10(2))
        limits.require_within(digits, limits.DIGITS, "digits in a coefficient")
        name = str(self._unused(fields["name"]))
        self._forms[name] = result
        if self.variables:
            self.definitions.append(Definition(name, operation, arguments))
        is_node = len(arguments) > 1 if operation == "max" else operation not in _UNNAMED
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
