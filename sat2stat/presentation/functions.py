"""Every kind of problem as one graph of named operations, to write down or to draw."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination
from solvers.kernel.model import CONSTANT, Model, ModelBuilder
from solvers.kernel.rational import HALF, ONE
from stationarity.problems import Graph, Nnt, Problem, Program, TwoLayer
from stationarity.problems.base import Name, PiecewiseLinear, affine
from stationarity.problems.graph import Terms
from stationarity.problems.linearisation import ActiveConstraint, Constraint


class Function(NamedTuple):
    """A node is an abs or a maximum unless `operations` names it, so never call `graph`."""

    graph: Model
    constraints: Sequence[Constraint | ActiveConstraint] = ()
    names: Mapping[int, Name] = MappingProxyType({})
    operations: Mapping[int, str] = MappingProxyType({})

    def operation(self, symbol: int) -> str:
        return self.operations.get(symbol, "abs" if len(self.graph.nodes[symbol]) == 1 else "max")

    def used(self) -> list[int]:
        return self.graph.support([self.graph.output, *(c.form for c in self.constraints)])

    def terms(self) -> int:
        rows = sum(len(c.form) + 1 for c in self.constraints)
        return self.graph.nonzeros() + len(self.graph.nodes) + rows


def function_of(problem: Problem, most_terms: int, deadline: Deadline = NEVER) -> Function | None:
    """None for an unknown kind, and for a network whose graph would have too many terms."""
    names = {symbol: Name(name) for symbol, name in problem.node_names().items()}
    if isinstance(problem, PiecewiseLinear):
        return Function(problem.model(deadline), (), names)
    if isinstance(problem, Program):
        return Function(problem._graph, problem.constraints, names, problem._operations)
    if isinstance(problem, Nnt):
        rows = problem.Y.rows
        terms = sum(1 + sum(len(rows[j]) + 1 for j in group) for group in problem.groups)
        return _Network(problem).pooled(problem) if terms <= most_terms else None
    if isinstance(problem, TwoLayer):
        terms = sum(1 + len(problem.u) * (len(row) + 1) for row in problem.X.rows)
        return _Network(problem).squared_loss(problem) if terms <= most_terms else None
    return None


def as_named(problem: Problem) -> Function | None:
    """The function in the user's own steps, if these have names."""
    if not isinstance(problem, Graph | Program) or (source := problem.source) is None:
        return None
    steps = dict(enumerate(source.nodes, problem.dimension))
    order = [*source.variables, *(step.name for step in source.nodes)]
    symbols = {name: symbol for symbol, name in enumerate(order)} | {"1": CONSTANT}

    def form(terms: Terms) -> Form:
        return {symbols[name]: value for name, value in terms.items()}

    nodes = {symbol: tuple(map(form, step.arguments)) for symbol, step in steps.items()}
    constraints = []
    if isinstance(problem, Program):
        pairs = zip(problem.constraints, problem._written, strict=True)
        constraints = [constraint._replace(form=form(terms)) for constraint, terms in pairs]
    return Function(
        Model(problem.dimension, nodes, form(source.output)),
        constraints,
        {symbol: Name(step.name) for symbol, step in steps.items()},
        {symbol: step.operation for symbol, step in steps.items()},
    )


class _Network:
    def __init__(self, problem: Problem) -> None:
        self._builder = ModelBuilder(problem.dimension)
        self._operations: dict[int, str] = {}

    def pooled(self, problem: Nnt) -> Function:
        rows, offset = problem.Y.rows, len(problem.u)
        sums = [
            combination((ONE, self._neuron(j, rows[j], offset)) for j in group)
            for group in problem.groups
        ]
        return Function(self._builder.model(self._builder.maximum(sums)), (), {}, self._operations)

    def squared_loss(self, problem: TwoLayer) -> Function:
        squares, names = [], {}
        for sample, (row, label) in enumerate(zip(problem.X.rows, problem.y, strict=True), 1):
            neurons = [self._neuron(k, row, problem.offset(k)) for k in range(len(problem.u))]
            residual = self._apply("linear", affine(combination((ONE, n) for n in neurons), -label))
            names[max(residual)] = Name("r", (sample,))
            squares.append((HALF, self._apply("square", residual)))
        return Function(self._builder.model(combination(squares)), (), names, self._operations)

    def _neuron(self, outer: int, row: Form, offset: int) -> Form:
        """The variable `outer` times the relu of a row, whose variables start at `offset`."""
        active = self._apply("relu", {offset + index: value for index, value in row.items()})
        return self._apply("product", {outer: ONE}, active)

    def _apply(self, operation: str, *arguments: Form) -> Form:
        result = self._builder.node(arguments)
        self._operations[max(result)] = operation
        return result
