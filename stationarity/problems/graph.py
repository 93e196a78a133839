"""Any expression of linear maps, abs, relu, max and min."""

import math
import re
from typing import Any, Self

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import Form, add_into
from solvers.kernel.model import CONSTANT, Model, ModelBuilder
from solvers.kernel.rational import ONE, bit_size, brief, rational
from stationarity.io.arrays import as_list, number_json, vector
from stationarity.io.files import require_keys, suggestion
from stationarity.problems.abs_linear import AbsLinear
from stationarity.problems.base import PiecewiseLinear, unless_zero

_OPERATIONS = ("abs", "relu", "max", "min", "linear")


class Graph(PiecewiseLinear):
    """Named variables and nodes. `Expression.at` builds one from NumPy-style code.

    >>> nodes = [{"name": "m", "max": ["x", {"y": 2, "1": -1}]}]
    >>> Graph(["x", "y"], nodes, output={"m": 3}, point=[0, 1]).value()
    Fraction(3, 1)
    """

    kind = "graph"

    def __init__(
        self, variables: object, nodes: object, output: object, point: object = None
    ) -> None:
        reader = _Reader(variables)
        for position, node in enumerate(as_list(nodes, "nodes")):
            with located(f"nodes[{position}]"):
                reader.define(node)
        with located("output"):
            form = reader.form(output)
        self._model = _compact(reader.builder.model(form))
        self.point = vector(point, "point", reader.builder.dimension)

    @classmethod
    def from_model(cls, model: Model, point: object = None) -> Self:
        problem = cls(model.dimension, [], 0, point)
        problem._model = _compact(model)
        return problem

    def model(self, deadline: Deadline = NEVER) -> Model:
        return self._model

    def abs_linear(self) -> AbsLinear:
        """The same function and point in abs-normal form."""
        return AbsLinear.from_model(self._model, self.point)

    def fields(self) -> dict[str, Any]:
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
        fields = {"variables": self.dimension, "nodes": nodes, "output": terms(self._model.output)}
        return fields | unless_zero(point=self.point)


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
            forms = [self.form(argument) for argument in as_list(fields[operation], operation)]
            if not forms:
                raise InputError(f"{operation} needs at least one argument")
            result = (self.builder.maximum if operation == "max" else self.builder.minimum)(forms)
        else:
            result = self.form(fields[operation])
            if operation != "linear":
                result = (self.builder.abs if operation == "abs" else self.builder.relu)(result)
        digits = int(max(map(bit_size, result.values()), default=0) * math.log10(2))
        limits.require_within(digits, limits.DIGITS, "digits in a coefficient")
        self._forms[self._unused(fields["name"])] = result

    def form(self, terms: object) -> Form:
        """An object from names to coefficients, a single name, or a number."""
        if isinstance(terms, str) and terms[:1].isidentifier():
            terms = {terms: 1}
        total: Form = {}
        for name, coefficient in (terms if isinstance(terms, dict) else {"1": terms}).items():
            if (named := self._find(str(name))) is None:
                nearby = [*list(self._forms)[-12:], *(["x0"] if self._numbered else [])]
                raise InputError(f"{brief(name)} is not defined above{suggestion(name, nearby)}")
            self._nonzeros += len(named)
            limits.require_within(self._nonzeros, limits.NONZEROS, "nonzeros would be created")
            add_into(total, rational(coefficient), named)
        return total
