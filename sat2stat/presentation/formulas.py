"""Vectors, models and problems as formulas in a problem's own names; long ones as excerpts."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, NamedTuple

from sat2stat.presentation.notation import LONGEST_BITS, Latex, Notation
from sat2stat.presentation.pages import counted
from solvers.kernel.forms import Form, negated, plus
from solvers.kernel.model import CONSTANT, Model
from solvers.kernel.rational import HALF, ONE, ZERO, Q, bit_size
from stationarity.problems import Graph, Nnt, Problem, Program, TwoLayer
from stationarity.problems.base import Name, PiecewiseLinear
from stationarity.problems.graph import NamedGraph, Terms
from stationarity.problems.linearisation import ActiveConstraint, Constraint

MOST_TERMS = 150  # in a function that is written out; more would fill a page
_INLINE_TERMS = 5  # a longer node is easier to follow through a proof by its name
_WRITTEN_TERMS = 24  # the same, where a function is only stated
_TUPLE_ENTRIES = 8  # a longer vector is given by its nonzero entries
_SHOWN_ENTRIES = 12
_NAMES_AVOIDED = 10_000  # variables, since a problem may have millions
_TERMS = (4, 3, 2)  # of a sum or a maximum, by its depth; deeper ones are left out
_MOST_SYMBOLS = 20
_INFIX = ("product", "quotient", "power")
_ENCLOSED = r"\([^()]*\)|\{[^{}]*\}|\|[^|]*\||\\lvert((?!\\[lr]vert).)*\\rvert"


@dataclass(frozen=True)
class SmoothGraph(Model):
    """A program's nodes, to write and never to evaluate. `operations` names the smooth ones."""

    operations: Mapping[int, str]

    @classmethod
    def of(cls, problem: Program) -> "SmoothGraph":
        graph = problem._graph
        return cls(graph.dimension, graph.nodes, graph.output, problem._operations)


def _operation(model: Model, symbol: int) -> str:
    kink = "abs" if len(model.nodes[symbol]) == 1 else "max"
    return model.operations.get(symbol, kink) if isinstance(model, SmoothGraph) else kink


def _applied(notation: Notation, operation: str, inside: list[str]) -> str:
    factors = [_factor(text, operation) for text in inside] if operation in _INFIX else []
    match operation:
        case "abs":
            return notation.absolute(inside[0])
        case "product":
            return notation.product(*factors)
        case "quotient":
            return notation.quotient(*(inside if isinstance(notation, Latex) else factors))
        case "power":
            return notation.power(factors[0], inside[1])
        case "abs_power":
            return notation.power(notation.absolute(inside[0]), inside[1])
        case "linear" | "max" | "min" if len(inside) == 1:
            return inside[0]
    return notation.call(operation, inside)


def _factor(text: str, operation: str) -> str:
    """An argument of a product, quotient or power, in brackets unless it binds more tightly."""
    outside, count = text, 1
    while count:
        outside, count = re.subn(_ENCLOSED, "", outside)
    looser = "[-+/]" if operation == "product" else r"[-+/*^]|\\,|frac"
    return f"({text})" if re.search(looser, outside) else text


def relation_of(
    notation: Notation, relation: str, terms: Mapping[Any, Q], write: Callable[[Any], str]
) -> str:
    """A constraint, with its constant on the right and no minus in front if that can be."""
    left = {key: value for key, value in terms.items() if key not in (CONSTANT, "1")}
    right, text, sign = -terms.get(CONSTANT, terms.get("1", ZERO)), write(left), notation.at_most
    if text.startswith("-"):
        text, right, sign = write({key: -v for key, v in left.items()}), -right, notation.at_least
    return f"{text} {'=' if relation == 'eq' else sign} {notation.number(right)}"


def is_short(model: Model, notation: Notation | None = None) -> bool:
    """Whether a model can be written out in full, with exact numbers."""
    if notation is not None and notation.is_full:
        return True
    if model.nonzeros() + len(model.nodes) > MOST_TERMS:
        return False
    return all(bit_size(value) <= LONGEST_BITS for form in model.forms() for value in form.values())


def counted_nodes(model: Model) -> str:
    return counted(len(model.nodes), "absolute value or maximum", "absolute values and maxima")


class Names:
    """A problem's names in a notation, and further ones that differ from them all."""

    def __init__(self, problem: Problem, notation: Notation) -> None:
        self.problem, self.notation = problem, notation
        count = min(problem.dimension, _NAMES_AVOIDED)
        self._own = {problem.variable_name(index).stem for index in range(count)}
        self._own.update(problem.node_names().values())
        if isinstance(problem, Graph | Program) and problem.source:
            self._own.update(node.name for node in problem.source.nodes)
        self._families = {stem.rstrip("0123456789").rstrip("_") for stem in self._own}
        self._used: Counter[str] = Counter()
        self._step = "d"
        while any(self._step + stem in self._own for stem in self._own):
            self._step += "d"

    def variable(self, index: int) -> Name:
        return self.problem.variable_name(index)

    def nodes(self) -> dict[int, Name]:
        return {symbol: Name(name) for symbol, name in self.problem.node_names().items()}

    def coordinates(self) -> "Coordinates":
        return Coordinates(self.notation, self.problem.dimension, self.variable)

    def steps(self) -> "Coordinates":
        """The coordinates of a direction."""
        dimension = self.problem.dimension
        return Coordinates(self.notation, dimension, lambda i: self.step(self.variable(i)))

    def step(self, name: Name) -> Name:
        """The change of a quantity: dx for x."""
        return Name(self._step + name.stem, name.subscripts)

    def letter(self, wanted: str) -> str:
        """The wanted letter, doubled if the user has taken it."""
        return self.notation.name(Name(self.free(wanted)))

    def numbered(self, wanted: str) -> str:
        """The next of t_1, t_2 and so on."""
        self._used[wanted] += 1
        return self.notation.name(Name(self.free(wanted), (self._used[wanted],)))

    def free(self, stem: str) -> str:
        while stem in self._families:
            stem += stem[0]
        return stem


class Coordinates:
    """Writes vectors whose entries have names."""

    def __init__(self, notation: Notation, dimension: int, name: Callable[[int], Name]) -> None:
        self.notation, self.dimension, self.name = notation, dimension, name
        self.is_listed = dimension <= _TUPLE_ENTRIES

    def variable(self, index: int) -> str:
        return self.notation.name(self.name(index))

    def variables(self) -> str:
        if self.is_listed or self.notation.is_full:
            return self.notation.listed(map(self.variable, range(self.dimension)))
        first, second, last = map(self.variable, (0, 1, self.dimension - 1))
        return self.notation.listed([first, second, self.notation.ellipsis, last])

    def vector(self, vector: Form) -> str:
        """All entries of a short vector; the nonzero ones of a long one, by name."""
        notation = self.notation
        if self.is_listed:
            entries = [notation.number(vector.get(i, ZERO)) for i in range(self.dimension)]
            return entries[0] if self.dimension == 1 else notation.listed(entries)
        if not vector:
            return "0"
        shown = sorted(vector)[: notation.most(_SHOWN_ENTRIES)]
        entries = [f"{self.variable(i)} = {notation.number(vector[i])}" for i in shown]
        if len(shown) < len(vector):
            entries.append(notation.words(f"and {len(vector) - len(shown):,} more nonzeros"))
        elif len(shown) < self.dimension:
            entries.append(notation.words("all others 0"))
        return notation.listed(entries)


class Formulas:
    """Writes forms in the symbols of a short model.

    A short node is written in place, as in |x + y|. A long one goes by its given name or a new
    one, and `definitions` says what these stand for. With `as_written`, every given name is
    used, and relu and min, which a model holds as abs and max, are restored.
    """

    def __init__(
        self,
        model: Model,
        coordinates: Coordinates,
        names: Names,
        given: Mapping[int, Name] | None = None,
        *,
        as_written: bool = False,
    ) -> None:
        self.model, self.coordinates, self._notation = model, coordinates, names.notation
        self._as_written = as_written
        self._spelled: dict[int, str] = {CONSTANT: ""}
        self._definitions: dict[int, str] = {}
        self._mentioned: Form = {}
        lengths: dict[int, int] = {}
        used = model.support([model.output])
        for symbol in used if as_written else [*used, *sorted(model.nodes.keys() - used)]:
            node = model.nodes[symbol]
            length = sum(lengths.get(s, 1) for form in node for s in form) + (len(node) == 1)
            inside = [*map(self.form, node)]
            operation = _operation(model, symbol)
            body = _applied(self._notation, operation, inside)
            name = given.get(symbol) if given else None
            is_inline = length <= (_WRITTEN_TERMS if as_written else _INLINE_TERMS)
            if is_inline and not (name and as_written):
                self._spelled[symbol], lengths[symbol] = body, length
            else:
                self._spelled[symbol] = self._notation.name(name) if name else names.numbered("t")
                self._definitions[symbol] = f"{self._spelled[symbol]} = {body}"
        self._mentioned.clear()
        self._defined: set[int] = set()

    def definitions(self) -> list[str]:
        """The equations for the names written since the last call, and those that they use."""
        due = self.model.support([self._mentioned])
        due = [s for s in due if s in self._definitions and s not in self._defined]
        self._defined.update(due)
        return [self._definitions[symbol] for symbol in due]

    def symbol(self, symbol: int) -> str:
        if symbol in self._spelled:
            self._mentioned[symbol] = ONE
            return self._spelled[symbol]
        return self.coordinates.variable(symbol)

    def form(self, form: Form) -> str:
        # A valid proof may hold symbols that the model lacks. They cancel, so they can be left out.
        size = self.model.dimension
        form = {s: value for s, value in form.items() if s in self._spelled or 0 <= s < size}
        restored: dict[int, tuple[Q, str]] = {}
        if self._as_written:
            for symbol in sorted(form, reverse=True):
                if symbol in form and symbol in self.model.nodes:
                    form = self._restore(symbol, form, restored)
        terms = {s: (value, self.symbol(s)) for s, value in form.items()} | restored
        return self._notation.sum(terms[s] for s in sorted(terms, key=lambda s: (s < 0, s)))

    def _restore(self, symbol: int, form: Form, restored: dict[int, tuple[Q, str]]) -> Form:
        """Move a node that is part of a relu or min from the form to `restored`."""
        node, factor = self.model.nodes[symbol], form[symbol]
        if symbol in self._definitions or _operation(self.model, symbol) not in ("abs", "max"):
            return form
        rest = {s: value for s, value in form.items() if s != symbol}
        if len(node) == 1:
            if node[0] and all(form.get(s) == factor * value for s, value in node[0].items()):
                restored[symbol] = 2 * factor, self._notation.call("relu", [self.form(node[0])])
                return plus(rest, -factor, node[0])
        elif factor < 0 and sum(1 if v < 0 else -1 for arm in node for v in arm.values()) >= 0:
            arms = [self.form(negated(arm)) for arm in node]
            restored[symbol] = -factor, self._notation.call("min", arms)
            return rest
        return form


def excerpt(model: Model, coordinates: Coordinates, form: Form) -> str:
    """A few terms of each sum and maximum, with dots for the others."""
    notation, room = coordinates.notation, _MOST_SYMBOLS

    def some(items: Iterable[int], count: int, write: Callable[[int], str]) -> dict[int, str]:
        first = heapq.nsmallest(count, items, key=lambda item: (item < 0, item))
        return {item: write(item) for rank, item in enumerate(first) if room > 0 or not rank}

    def symbol(number: int, depth: int) -> str:
        nonlocal room
        room -= 1
        if number < model.dimension:
            return "" if number == CONSTANT else coordinates.variable(number)
        node, operation = model.nodes[number], _operation(model, number)
        if operation not in ("max", "norm"):
            return _applied(notation, operation, [terms(form, depth + 1) for form in node])
        arms = some(range(len(node)), _TERMS[depth], lambda arm: terms(node[arm], depth + 1))
        rest = [notation.ellipsis] * (len(arms) < len(node))
        return notation.call(operation, [*arms.values(), *rest])

    def terms(form: Form, depth: int) -> str:
        if depth == len(_TERMS):
            return notation.ellipsis
        # Variables and nodes get a share each, or a long linear part would hide every kink.
        shown: dict[int, str] = {}
        nodes = {s for s in form if s >= model.dimension}
        for part in (form.keys() - nodes, nodes):
            shown |= some(part, _TERMS[depth], lambda s: symbol(s, depth))
        text = notation.sum((form[s], factor) for s, factor in shown.items())
        return text if len(shown) == len(form) else f"{text} + {notation.ellipsis}"

    return terms(form, 0)


class WrittenFunction(NamedTuple):
    """A formula, the equations that define the names in it, and its constraints."""

    formula: str
    definitions: Sequence[str] = ()
    constraints: Sequence[str] = ()


@singledispatch
def function_of(problem: Problem, names: Names) -> WrittenFunction | None:
    """A problem's function, or None if it is too long to write out."""
    return None


@function_of.register
def _model(problem: PiecewiseLinear, names: Names) -> WrittenFunction | None:
    if not is_short(model := problem.model(), names.notation):
        return None
    formulas = Formulas(model, names.coordinates(), names, names.nodes(), as_written=True)
    return WrittenFunction(formulas.form(model.output), formulas.definitions())


@function_of.register
def _graph(problem: Graph, names: Names) -> WrittenFunction | None:
    return _as_named(problem.source, [], names.notation) or _model(problem, names)


@function_of.register
def _program(problem: Program, names: Names) -> WrittenFunction | None:
    notation, graph = names.notation, SmoothGraph.of(problem)
    written = [(c.relation, t) for c, t in zip(problem.constraints, problem._written, strict=False)]
    if named := _as_named(problem.source, written, notation):
        return named
    return constrained(graph, problem.constraints, names.coordinates(), names, names.nodes())


def constrained(
    model: Model,
    constraints: Collection[Constraint | ActiveConstraint],
    coordinates: Coordinates,
    names: Names,
    given: Mapping[int, Name] | None = None,
) -> WrittenFunction | None:
    """A model's output and constraints in its symbols, or None if they are too long."""
    notation = names.notation
    size = model.nonzeros() + sum(len(c.form) + 1 for c in constraints)
    if size > notation.most(MOST_TERMS) or not is_short(model, notation):
        return None
    used = {
        symbol: ONE for form in (model.output, *(c.form for c in constraints)) for symbol in form
    }
    formulas = Formulas(replace(model, output=used), coordinates, names, given, as_written=True)
    rows = [relation_of(notation, c.relation, c.form, formulas.form) for c in constraints]
    return WrittenFunction(formulas.form(model.output), formulas.definitions(), rows)


def _as_named(
    source: NamedGraph | None, constraints: list[tuple[str, Terms]], notation: Notation
) -> WrittenFunction | None:
    if source is None:
        return None
    size = sum(len(terms) + 1 for node in source.nodes for terms in node.arguments)
    size += len(source.output) + sum(len(terms) for _, terms in constraints)
    if size > notation.most(MOST_TERMS):
        return None

    def written(terms: Terms) -> str:
        return notation.sum(
            (value, "" if name == "1" else notation.name(Name(name)))
            for name, value in terms.items()
        )

    definitions = []
    for name, operation, arguments in source.nodes:
        body = _applied(notation, operation, [*map(written, arguments)])
        definitions.append(f"{notation.name(Name(name))} = {body}")
    rows = [relation_of(notation, relation, terms, written) for relation, terms in constraints]
    return WrittenFunction(written(source.output), definitions, tuple(rows))


@function_of.register
def _pooled(problem: Nnt, names: Names) -> WrittenFunction | None:
    rows, notation = problem.Y.rows, names.notation
    size = sum(1 + sum(len(rows[j]) + 1 for j in group) for group in problem.groups)
    if size > notation.most(MOST_TERMS):
        return None
    sums = [
        notation.sum((ONE, _neuron(names, j, rows[j], len(problem.u))) for j in group)
        for group in problem.groups
    ]
    return WrittenFunction(sums[0] if len(sums) == 1 else notation.call("max", sums))


@function_of.register
def _squared_loss(problem: TwoLayer, names: Names) -> WrittenFunction | None:
    notation, neurons = names.notation, range(len(problem.u))
    size = sum(1 + len(neurons) * (len(row) + 1) for row in problem.X.rows)
    if size > notation.most(MOST_TERMS):
        return None
    squares, definitions = [], []
    for row, label in zip(problem.X.rows, problem.y, strict=True):
        residual = names.numbered("r")
        outputs = [(ONE, _neuron(names, k, row, problem.offset(k))) for k in neurons]
        definitions.append(f"{residual} = {notation.sum([*outputs, (-label, '')])}")
        squares.append((HALF, f"{residual}^2"))
    return WrittenFunction(notation.sum(squares), definitions)


def _neuron(names: Names, outer: int, row: Form, offset: int) -> str:
    """The variable `outer` times the relu of a row, whose variables start at `offset`."""
    notation = names.notation
    inner = notation.sum((row[i], notation.name(names.variable(offset + i))) for i in sorted(row))
    return notation.product(notation.name(names.variable(outer)), notation.call("relu", [inner]))
