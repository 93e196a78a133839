"""Vectors and functions as formulas in a problem's own names; long ones as excerpts."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sat2stat.presentation.functions import Function, as_named
from sat2stat.presentation.notation import Notation
from sat2stat.presentation.pages import Page, counted
from solvers.kernel.forms import Form, negated, plus
from solvers.kernel.model import CONSTANT, Model, Node
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.problems import Graph, Nnt, Problem, Program, TwoLayer
from stationarity.problems.base import Name

MOST_TERMS = 150  # in a function that is written out; more would fill a page
_INLINE_TERMS = 5  # a longer node is easier to follow through a proof by its name
_WRITTEN_TERMS = 24  # the same, where a function is only stated
_TUPLE_ENTRIES = 8  # a longer vector is given by its nonzero entries
_SHOWN_ENTRIES = 12
_NAMES_AVOIDED = 10_000  # variables, since a problem may have millions
_TERMS = (4, 3, 2)  # of a sum or a maximum in an excerpt, by its depth; deeper ones are left out
_MOST_SYMBOLS = 20


class Coordinates(NamedTuple):
    """Writes vectors whose entries have names."""

    notation: Notation
    dimension: int
    name: Callable[[int], Name]

    @property
    def is_listed(self) -> bool:
        return self.dimension <= _TUPLE_ENTRIES

    def variable(self, index: int) -> str:
        return self.notation.name(self.name(index))

    def variables(self) -> str:
        if self.is_listed or self.notation.is_full:
            return self.notation.listed(map(self.variable, range(self.dimension)))
        first, second, last = map(self.variable, (0, 1, self.dimension - 1))
        return self.notation.listed([first, second, "...", last])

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


class Names:
    """A problem's names in a notation, and further ones that differ from them all."""

    def __init__(self, problem: Problem, notation: Notation) -> None:
        self.problem, self.notation = problem, notation
        size, name = problem.dimension, problem.variable_name
        own = {name(index).stem for index in range(min(size, _NAMES_AVOIDED))}
        if isinstance(problem, Graph | Program) and problem.source:
            own.update(node.name for node in problem.source.nodes)
        own.update(problem.node_names().values())
        self._families = {stem.rstrip("0123456789").rstrip("_") for stem in own}
        self._used: Counter[str] = Counter()
        self._step = "d"
        while any(self._step + stem in own for stem in own):
            self._step += "d"
        self.coordinates = Coordinates(notation, size, name)
        self.steps = Coordinates(notation, size, lambda index: self.step(name(index)))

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


class Formulas:
    """Writes forms in the symbols of a short function.

    A short node is written in place, as in |x + y|. A long one goes by its given name or a new
    one, and `definitions` says what these stand for. Except in a proof, every given name is
    used, and relu and min, which a model holds as abs and max, are restored.
    """

    def __init__(
        self, function: Function, coordinates: Coordinates, names: Names, *, in_proof: bool = False
    ) -> None:
        self._function, self._graph, self._in_proof = function, function.graph, in_proof
        self._coordinates, self._notation = coordinates, names.notation
        self._spelled: dict[int, str] = {CONSTANT: ""}
        self._definitions: dict[int, str] = {}
        self._mentioned: Form = {}
        self._defined: set[int] = set()
        lengths: dict[int, int] = {}
        used, nodes = function.used(), function.graph.nodes
        for symbol in [*used, *sorted(nodes.keys() - used)] if in_proof else used:
            node, name = nodes[symbol], function.names.get(symbol)
            length = sum(lengths.get(s, 1) for form in node for s in form) + (len(node) == 1)
            body = _applied(self._notation, function.operation(symbol), [*map(self.form, node)])
            if in_proof:
                is_inline = length <= _INLINE_TERMS
            else:
                is_all = function.graph.output == {symbol: ONE}
                is_inline = not name and (length <= _WRITTEN_TERMS or is_all)
            if is_inline:
                self._spelled[symbol], lengths[symbol] = body, length
            else:
                self._spelled[symbol] = self._notation.name(name) if name else names.numbered("t")
                self._definitions[symbol] = f"{self._spelled[symbol]} = {body}"
        self._mentioned.clear()

    def definitions(self) -> list[str]:
        """The equations for the names written since the last call, and those that they use."""
        due = self._graph.support([self._mentioned])
        due = [s for s in due if s in self._definitions and s not in self._defined]
        self._defined.update(due)
        return [self._definitions[symbol] for symbol in due]

    def symbol(self, symbol: int) -> str:
        if symbol in self._spelled:
            self._mentioned[symbol] = ONE
            return self._spelled[symbol]
        return self._coordinates.variable(symbol)

    def form(self, form: Form) -> str:
        # A valid proof may hold symbols that the model lacks. They cancel, so they can be left out.
        size = self._graph.dimension
        form = {s: value for s, value in form.items() if s in self._spelled or 0 <= s < size}
        restored: dict[int, tuple[Q, str]] = {}
        for symbol in [] if self._in_proof else sorted(form, reverse=True):
            if symbol in form and symbol >= size:
                form = self._restore(symbol, form, restored)
        terms = {s: (value, self.symbol(s)) for s, value in form.items()} | restored
        return self._notation.sum(terms[s] for s in sorted(terms, key=constant_last))

    def _restore(self, symbol: int, form: Form, restored: dict[int, tuple[Q, str]]) -> Form:
        """Move a node that is part of a relu or min from the form to `restored`."""
        node, factor = self._graph.nodes[symbol], form[symbol]
        if symbol in self._definitions or symbol in self._function.operations:
            return form
        rest = {s: value for s, value in form.items() if s != symbol}
        if len(node) == 1:
            if node[0] and all(form.get(s) == factor * value for s, value in node[0].items()):
                restored[symbol] = 2 * factor, self._notation.call("relu", [self.form(node[0])])
                return plus(rest, -factor, node[0])
        elif factor < 0 and excess_of_minus_signs(node) >= 0:
            arms = [self.form(negated(arm)) for arm in node]
            restored[symbol] = -factor, self._notation.call("min", arms)
            return rest
        return form


def _applied(notation: Notation, operation: str, inside: list[str]) -> str:
    match operation:
        case "abs":
            return notation.absolute(*inside)
        case "product" | "quotient" | "power":
            return str(getattr(notation, operation)(*inside))
        case "square":
            return notation.power(inside[0], "2")
        case "abs_power":
            return notation.power(notation.absolute(inside[0]), inside[1])
        case "where":
            return notation.call(operation, [f"{inside[0]} > 0", *inside[1:]])
        case "linear" | "max" | "min" if len(inside) == 1:
            return inside[0]
    return notation.call(operation, inside)


def constant_last(symbol: int) -> tuple[bool, int]:
    return symbol < 0, symbol


def excess_of_minus_signs(arms: Node) -> int:
    """Where it is positive, a maximum was probably written as a minimum."""
    return sum(1 if value < 0 else -1 for arm in arms for value in arm.values())


def counted_nodes(model: Model) -> str:
    return counted(len(model.nodes), "absolute value or maximum", "absolute values and maxima")


def excerpt(function: Function, coordinates: Coordinates, form: Form) -> str:
    """A few terms of each sum and maximum, with dots for the others."""
    notation, graph, room = coordinates.notation, function.graph, _MOST_SYMBOLS

    def some(items: Iterable[int], count: int, write: Callable[[int], str]) -> dict[int, str]:
        first = heapq.nsmallest(count, items, key=constant_last)
        return {item: write(item) for rank, item in enumerate(first) if room > 0 or not rank}

    def symbol(number: int, depth: int) -> str:
        nonlocal room
        room -= 1
        if number < graph.dimension:
            return "" if number == CONSTANT else coordinates.variable(number)
        node, operation = graph.nodes[number], function.operation(number)
        if operation not in ("max", "norm"):
            return _applied(notation, operation, [terms(form, depth + 1) for form in node])
        arms = some(range(len(node)), _TERMS[depth], lambda arm: terms(node[arm], depth + 1))
        return notation.call(operation, [*arms.values(), *["..."] * (len(arms) < len(node))])

    def terms(form: Form, depth: int) -> str:
        if depth == len(_TERMS):
            return "..."
        # Variables and nodes get a share each, or a long linear part would hide every kink.
        shown: dict[int, str] = {}
        nodes = {s for s in form if s >= graph.dimension}
        for part in (form.keys() - nodes, nodes):
            shown |= some(part, _TERMS[depth], lambda s: symbol(s, depth))
        text = notation.sum((form[s], factor) for s, factor in shown.items())
        return text if len(shown) == len(form) else f"{text} + ..."

    return terms(form, 0)


def constraint(notation: Notation, relation: str, form: Form, write: Callable[[Form], str]) -> str:
    """With its constant on the right, and no minus in front if that can be."""
    left = {symbol: value for symbol, value in form.items() if symbol != CONSTANT}
    text, sign, right = write(left), "<=", -form.get(CONSTANT, ZERO)
    if text.startswith("-"):
        text, sign, right = write(negated(left)), ">=", -right
    return f"{text} {'=' if relation == 'eq' else sign} {notation.number(right)}"


class Statement(NamedTuple):
    """A formula, its constraints, and the equations that define the names in them."""

    formula: str
    constraints: Sequence[str] = ()
    definitions: Sequence[str] = ()

    @classmethod
    def of(cls, function: Function, coordinates: Coordinates, names: Names) -> "Statement":
        formulas, notation = Formulas(function, coordinates, names), names.notation
        rows = [
            constraint(notation, c.relation, c.form, formulas.form) for c in function.constraints
        ]
        return cls(formulas.form(function.graph.output), rows, formulas.definitions())

    def write_conditions(self, page: Page, lead: str = "subject to") -> None:
        page.present(lead, self.constraints)
        page.present("where", self.definitions)


def is_short(function: Function, notation: Notation) -> bool:
    return function.terms() <= notation.most(MOST_TERMS)


def stated(names: Names, function: Function | None) -> Statement | None:
    """The problem's function, as `function_of` gives it; None if it is too long to write out."""
    is_network = isinstance(names.problem, Nnt | TwoLayer)  # whose terms `function_of` counts
    for candidate in (as_named(names.problem), function):
        if candidate and (is_network or is_short(candidate, names.notation)):
            return Statement.of(candidate, names.coordinates, names)
    return None


def write_slopes(page: Page, names: Names, slopes: Function, lead: str, label: str = "") -> None:
    """A short directional derivative, with those of the active constraints."""
    statement = Statement.of(slopes, names.steps, names)
    page.present(lead, [f"{label} = {statement.formula}" if label else statement.formula])
    statement.write_conditions(page, "To first order, the active constraints ask that")
