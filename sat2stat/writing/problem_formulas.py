"""The function of a problem, as its user would write it."""

from collections.abc import Sequence
from functools import singledispatch
from typing import NamedTuple

from sat2stat.writing.model_formulas import MOST_TERMS, Formulas, Names, is_short
from sat2stat.writing.notation import Notation
from solvers.kernel.forms import Form
from solvers.kernel.rational import HALF, ONE
from stationarity.problems import Graph, Nnt, Problem, TwoLayer
from stationarity.problems.base import Name, PiecewiseLinear
from stationarity.problems.graph import Terms


class Function(NamedTuple):
    """A formula, and the equations that define the names in it."""

    formula: str
    definitions: Sequence[str] = ()


def names_of(problem: Problem, notation: Notation) -> Names:
    source = problem.source if isinstance(problem, Graph) else None
    return Names(problem, notation, [node.name for node in source.nodes] if source else ())


@singledispatch
def function_of(problem: Problem, names: Names) -> Function | None:
    """A problem's function, or None if it is too long to write out."""
    return None


@function_of.register
def _model(problem: PiecewiseLinear, names: Names) -> Function | None:
    if not is_short(model := problem.model()):
        return None
    formulas = Formulas(model, names.coordinates(), names, names.nodes(), as_written=True)
    return Function(formulas.form(model.output), formulas.definitions())


@function_of.register
def _graph(problem: Graph, names: Names) -> Function | None:
    source, notation = problem.source, names.notation
    if source is None:
        return _model(problem, names)
    size = sum(len(terms) + 1 for node in source.nodes for terms in node.arguments)
    if size + len(source.output) > MOST_TERMS:
        return _model(problem, names)

    def written(terms: Terms) -> str:
        return notation.sum(
            (value, "" if name == "1" else notation.name(Name(name)))
            for name, value in terms.items()
        )

    definitions = []
    for name, operation, arguments in source.nodes:
        inside = [*map(written, arguments)]
        if operation == "abs":
            body = notation.absolute(inside[0])
        elif operation == "relu" or len(inside) > 1:
            body = notation.call(operation, inside)
        else:
            body = inside[0]
        definitions.append(f"{notation.name(Name(name))} = {body}")
    return Function(written(source.output), definitions)


@function_of.register
def _pooled(problem: Nnt, names: Names) -> Function | None:
    rows, notation = problem.Y.rows, names.notation
    if sum(1 + sum(len(rows[j]) + 1 for j in group) for group in problem.groups) > MOST_TERMS:
        return None
    sums = [
        notation.sum((ONE, _neuron(names, j, rows[j], len(problem.u))) for j in group)
        for group in problem.groups
    ]
    return Function(sums[0] if len(sums) == 1 else notation.call("max", sums))


@function_of.register
def _squared_loss(problem: TwoLayer, names: Names) -> Function | None:
    notation, neurons = names.notation, range(len(problem.u))
    if sum(1 + len(neurons) * (len(row) + 1) for row in problem.X.rows) > MOST_TERMS:
        return None
    squares, definitions = [], []
    for row, label in zip(problem.X.rows, problem.y, strict=True):
        residual = names.numbered("r")
        outputs = [(ONE, _neuron(names, k, row, problem.offset(k))) for k in neurons]
        definitions.append(f"{residual} = {notation.sum([*outputs, (-label, '')])}")
        squares.append((HALF, f"{residual}^2"))
    return Function(notation.sum(squares), definitions)


def _neuron(names: Names, outer: int, row: Form, offset: int) -> str:
    """The variable `outer` times the relu of a row, whose variables start at `offset`."""
    notation = names.notation
    inner = notation.sum((row[i], notation.name(names.variable(offset + i))) for i in sorted(row))
    return notation.product(notation.name(names.variable(outer)), notation.call("relu", [inner]))
