"""The kinds that are written node by node: `Graph` with kinks, `Program` with smooth nodes too."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeAlias

import gmpy2

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, add_into, sparse
from solvers.kernel.model import CONSTANT, Model, ModelBuilder
from solvers.kernel.rational import ONE, ZERO, Q, approximate, bit_size, brief, fraction, rational
from stationarity.files.arrays import as_list, number_json, vector, vector_of
from stationarity.files.files import require_keys, suggestion
from stationarity.problems.abs_linear import AbsLinear
from stationarity.problems.base import Matrices, Name, PiecewiseLinear, Problem, unless_zero
from stationarity.problems.linearisation import ELEMENTARY, ChainRule, Constraint, Linearisation

KINKS: dict[str, int | None] = {"abs": 1, "relu": 1, "max": None, "min": None, "linear": 1}
"""The operations, with how many forms each takes; None for one or more."""

SMOOTH: dict[str, int | None] = {
    **dict.fromkeys(["product", "quotient", "power", "abs_power"], 2),
    **dict.fromkeys(["sqrt", "log", *ELEMENTARY], 1),
    "norm": None,
    "where": 3,
}
"""The further operations, with how many forms each takes; None for one or more."""

_UNNAMED = ("relu", "min", "linear")  # whose name is that of a form, not of one node
_SHORT = ((12, 0.0), (10, 2.0**-51))  # digits and relative error: as typed, and after a few sums
_SIMPLE = 1000  # the largest denominator; other doubles meet these bounds only by rare chance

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
        reader = _Reader(variables, KINKS)
        model, self.source = reader.read(nodes, output)
        self._model = _compact(model)
        self.point = vector(point, "point", reader.builder.dimension)
        if names := reader.node_names:
            used = enumerate(model.support([model.output]), model.dimension)
            self._node_names = {new: names[old] for new, old in used if old in names}

    @classmethod
    def from_model(cls, model: Model, point: object = None) -> Self:
        """The problem of testing a model at a point, with only the nodes in use."""
        problem = cls(model.dimension, [], 0, point)
        problem._model = _compact(model)
        return problem

    def model(self, deadline: Deadline = NEVER) -> Model:
        return self._model

    def abs_linear(self) -> AbsLinear:
        """The same function and point with absolute values only, and without the names."""
        return AbsLinear.from_model(self._with_networks or self._model, self.point)

    def variable_name(self, index: int) -> Name:
        """The name that the user gave to the variable with an index, or x0, x1 and so on."""
        index = self._position(index)
        return Name(self.source.variables[index] if self.source else f"x{index}")

    def node_names(self) -> Mapping[int, str]:
        return self._node_names

    def fields(self) -> dict[str, Any]:
        """The constructor's arguments. With numbered variables, the nodes are t0, t1, ..."""
        source, model = self.source, self._model
        fields = _named_fields(source) if source else _numbered_fields(model, {})
        return fields | unless_zero(point=self.point)


class Program(Problem):
    """A `Graph` with smooth nodes and constraints. `Expression.at` builds one.

    Parameters
    ----------
    variables : list of str, or int
        The names, or a count n for the names x0 to x(n-1).
    nodes : list of dict
        Those of a `Graph`, and smooth ones such as "product", "power" and "exp".
        `docs/formats.md` lists them.
    output : form
        The objective.
    constraints : list of dict, optional
        Each has a form as "le" (it is at most 0) or "eq" (it is 0), and perhaps a "name".
    point : vector, optional
        The point to test; by default the origin.

    Attributes
    ----------
    source : NamedGraph or None
        The graph as it was written, if its variables have names.

    Raises
    ------
    InputError
        If the point is infeasible, or a slope there is irrational.

    Examples
    --------
    >>> nodes = [{"name": "r", "relu": "y"}, {"name": "p", "product": ["x", "r"]}]
    >>> Program(["x", "y"], nodes, output="p", point=[3, 0]).slope([0, 1])
    Fraction(3, 1)
    >>> problem = Program(["x"], [], "x", constraints=[{"le": {"x": 1, "1": -1}}, {"le": "x"}])
    >>> [active.position for active in problem.linearised().constraints]
    [1]
    """

    kind = "program"
    source: NamedGraph | None = None
    _linearised: tuple[Form, Linearisation] | None = None
    _unrounded: "Graph | Program | None" = None
    """The same with its floats `unrounded`, if that changes any. `test` compares the verdicts."""

    def __init__(
        self,
        variables: object,
        nodes: object,
        output: object,
        constraints: object = (),
        point: object = None,
    ) -> None:
        self._read(variables, nodes, output, constraints, point)
        self.linearised()  # which refuses a point that cannot be tested
        written = [[*as_list(nodes, "nodes")], output, [*as_list(constraints, "constraints")]]
        if (meant := _unrounded_floats(written)) != written:
            self._unrounded = self._unchecked(variables, *meant)

    @classmethod
    def _unchecked(cls, *fields: object, **named: object) -> Self:
        """The point is looked at on first use, where a time limit may apply."""
        (problem := cls.__new__(cls))._read(*fields, **named)
        return problem

    def _read(
        self, variables: Any, nodes: Any, output: Any, constraints: Any = (), point: Any = None
    ) -> None:
        reader = _Reader(variables, KINKS | SMOOTH)
        graph, self.source = reader.read(nodes, output)
        self._written: list[Terms] = []
        read = []
        for position, constraint in enumerate(as_list(constraints, "constraints")):
            with located(f"constraints[{position}]"):
                fields = require_keys(constraint, [], ["le", "eq", "name"])
                if ("le" in fields) == ("eq" in fields):
                    raise InputError("expected exactly one of le, eq")
                if not isinstance(name := fields.get("name"), str | None):
                    raise InputError(f"name: expected text, found {brief(name)}")
                relation = "le" if "le" in fields else "eq"
                self._written.append(_read_terms(fields[relation]))
                read.append(Constraint(relation, reader.form(self._written[-1]), name))
        self._names, self.constraints = reader.node_names, tuple(read)
        # A node of `_graph` is a kink unless `_operations` names it, so this is no model to call.
        self._graph, self._operations = graph, reader.operations
        self.point = vector(point, "point", graph.dimension)

    @classmethod
    def _of(
        cls,
        graph: Model,
        operations: Mapping[int, str],
        constraints: Sequence[Constraint],
        point: object,
    ) -> Self:
        """With numbered variables, and only the nodes in use."""
        graph, forms, number = _renumbered(graph, [constraint.form for constraint in constraints])
        problem = cls._unchecked(graph.dimension, [], 0, point=point)
        problem._graph = graph
        problem._operations = {n: operations[old] for old, n in number.items() if old in operations}
        pairs = zip(constraints, forms, strict=True)
        problem.constraints = tuple(constraint._replace(form=form) for constraint, form in pairs)
        return problem

    def linearised(self, deadline: Deadline = NEVER) -> Linearisation:
        """The directional derivatives of the objective and of the active constraints.

        They are found once, within the deadline. It raises InputError if the point is
        infeasible, or they are not piecewise linear with rational coefficients.
        """
        point = vector_of(self, "point").form
        if self._linearised is None or self._linearised[0] != point:
            chain = ChainRule(self._graph, self._operations, self._names, point, deadline=deadline)
            self._linearised = point, chain.linearisation(self._graph.output, self.constraints)
        return self._linearised[1]

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        model = self.linearised(deadline).model
        return model.with_output(model.output)

    def matrices(self, *, sparse: bool | None = None) -> Matrices:
        if self.linearised().constraints:
            raise InputError(
                "matrices() cannot hold constraints; use linearised(), or export to .lp"
            )
        return super().matrices(sparse=sparse)

    def _has_same_subdifferentials(self, deadline: Deadline) -> bool:
        return self.linearised(deadline).has_same_subdifferentials(deadline)

    def value(self, point: object = None) -> Fraction:
        at = sparse(self._or_own(point))
        chain = ChainRule(self._graph, self._operations, self._names, at, differentiates=False)
        return fraction(chain.value(self._graph.output))

    def variable_name(self, index: int) -> Name:
        index = self._position(index)
        return Name(self.source.variables[index] if self.source else f"x{index}")

    def node_names(self) -> Mapping[int, str]:
        return self._names

    def fields(self) -> dict[str, Any]:
        if self.source:
            fields, forms = _named_fields(self.source), self._written
        else:
            fields = _numbered_fields(self._graph, self._operations)
            forms = [_numbered_terms(c.form, self.dimension) for c in self.constraints]
        if self.constraints:
            fields["constraints"] = [
                ({} if name is None else {"name": name}) | {relation: _spelled_terms(terms)}
                for (relation, _, name), terms in zip(self.constraints, forms, strict=True)
            ]
        return fields | unless_zero(point=self.point)


def unrounded(number: Q) -> Q:
    """The short decimal or simple fraction that a double is within rounding of, or else itself."""
    if number.denominator > 1 and (double := approximate(number)) == number:
        for digits, error in _SHORT:
            if abs(float(text := f"{double:.{digits}g}") - double) <= error * abs(double):
                return rational(text)
        if (simplest := Q(gmpy2.f2q(double))).denominator <= _SIMPLE:
            return simplest
    return number


def _unrounded_floats(written: Any) -> Any:
    if isinstance(written, dict):
        return {key: _unrounded_floats(value) for key, value in written.items()}
    if isinstance(written, list | tuple):
        return [*map(_unrounded_floats, written)]
    return unrounded(rational(written)) if isinstance(written, float) else written


def _spelled_terms(terms: Terms) -> dict[str, int | str]:
    return {name: number_json(value) for name, value in terms.items()}


def _numbered_terms(form: Form, dimension: int) -> Terms:
    def name(symbol: int) -> str:
        if symbol == CONSTANT:
            return "1"
        return f"x{symbol}" if symbol < dimension else f"t{symbol - dimension}"

    return {name(symbol): form[symbol] for symbol in sorted(form)}


def _numbered_fields(model: Model, operations: Mapping[int, str]) -> dict[str, Any]:
    """A node that `operations` does not name is a kink."""
    nodes = tuple(
        Definition(
            f"t{symbol - model.dimension}",
            operations.get(symbol, "max" if len(node) > 1 else "abs"),
            tuple(_numbered_terms(form, model.dimension) for form in node),
        )
        for symbol, node in model.nodes.items()
    )
    source = NamedGraph((), nodes, _numbered_terms(model.output, model.dimension))
    return _named_fields(source) | {"variables": model.dimension}


def _named_fields(source: NamedGraph) -> dict[str, Any]:
    nodes, arities = [], KINKS | SMOOTH
    for name, operation, arguments in source.nodes:
        forms: list[Any] = [*map(_spelled_terms, arguments)]
        if operation in ("power", "abs_power"):
            forms[1] = forms[1]["1"]
        nodes.append({"name": name, operation: forms[0] if arities[operation] == 1 else forms})
    output = _spelled_terms(source.output)
    return {"variables": list(source.variables), "nodes": nodes, "output": output}


def _read_terms(written: object) -> Terms:
    """An object from names to coefficients, a single name, or a number."""
    if isinstance(written, str) and written[:1].isidentifier():
        return {written: ONE}
    terms: Terms = {}
    for name, coefficient in (written if isinstance(written, dict) else {"1": written}).items():
        terms[str(name)] = terms.get(str(name), ZERO) + rational(coefficient)
    return terms


def _compact(model: Model) -> Model:
    used, _, _ = _renumbered(model, [])
    used.require_bounded_growth()
    return used


def _renumbered(model: Model, forms: Sequence[Form]) -> tuple[Model, list[Form], dict[int, int]]:
    """Only the nodes in use, numbered without gaps, so that saving keeps certificates valid.

    The further forms are kept too. The last result gives each kept node's new number.
    """
    used = model.support([model.output, *forms])
    number = {symbol: new for new, symbol in enumerate(used, model.dimension)}

    def renamed(form: Form) -> Form:
        return {number.get(symbol, symbol): value for symbol, value in form.items()}

    nodes = {number[symbol]: tuple(map(renamed, model.nodes[symbol])) for symbol in used}
    return Model(model.dimension, nodes, renamed(model.output)), [*map(renamed, forms)], number


class _Reader:
    def __init__(self, variables: object, arities: Mapping[str, int | None]) -> None:
        self.arities = arities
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
        self.operations: dict[int, str] = {}  # of the smooth nodes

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
            terms = _read_terms(output)
            model = self.builder.model(self.form(terms))
        source = NamedGraph(self.variables, tuple(self.definitions), terms)
        return model, source if self.variables else None

    def _apply(self, operation: str, forms: list[Form]) -> Form:
        if operation in ("max", "min"):
            return (self.builder.maximum if operation == "max" else self.builder.minimum)(forms)
        if operation in ("abs", "relu"):
            return (self.builder.abs if operation == "abs" else self.builder.relu)(forms[0])
        if operation == "linear":
            return forms[0]
        if operation in ("power", "abs_power") and not forms[1]:
            raise InputError("the exponent must not be 0")
        if operation == "abs_power" and forms[1][CONSTANT] <= 1:
            raise InputError("the exponent must be above 1")
        result = self.builder.node(tuple(forms))
        self.operations[next(iter(result))] = operation
        return result

    def _define(self, node: object) -> None:
        fields = require_keys(node, ["name"], self.arities)
        if len(fields) != 2:
            raise InputError(f"expected a name and exactly one of {', '.join(self.arities)}")
        (operation,) = fields.keys() - {"name"}
        arity, written = self.arities[operation], fields[operation]
        arguments = tuple(
            map(_read_terms, [written] if arity == 1 else as_list(written, operation))
        )
        if not arguments or arity not in (None, len(arguments)):
            wanted = f"{arity} arguments" if arity else "at least one argument"
            raise InputError(f"{operation} needs {wanted}")
        if operation in ("power", "abs_power") and arguments[1].keys() != {"1"}:
            raise InputError("the exponent must be a number")
        result = self._apply(operation, [*map(self.form, arguments)])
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
