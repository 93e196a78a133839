"""From a piecewise-linear graph to the `Model` that the exact engines decide.

Each entry becomes a linear form in the variables and the kinks. Nodes are lowered in the order
of their creation, since stored certificates cite kinks by that order.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError, LimitError
from solvers.kernel.forms import Form, add_into, combination, negated, plus, scaled
from solvers.kernel.memory import lazy_collection
from solvers.kernel.model import CONSTANT, ModelBuilder
from solvers.kernel.rational import ONE, ZERO, Q, bit_size
from stationarity.functions.node import Node, ancestry
from stationarity.functions.notation.arithmetic import ZeroMaximum

Cells: TypeAlias = NDArray[Any]
"""An array of forms."""

_MOST_SORTED = 500  # entries in a row; their network already has some 20,000 maxima
_MOST_MAXIMA = 1_000_000  # in the networks of all rows, which then take about a gigabyte
_WORK_OF_A_NODE = 25  # its fixed cost, in terms
_FLINT_FROM = 200_000  # multiplications, which repay converting the matrices
_FLINT_FILL = 8  # FLINT gets the zeros too, so one entry in this many must be in use


@lazy_collection()
def lowered(
    output: Node, dimension: int, most_work: float = math.inf
) -> tuple[ModelBuilder, Cells]:
    """The kinks, and a form for each entry. Past `most_work` terms it raises a LimitError."""
    nodes = sorted(ancestry([output]), key=lambda node: node.serial)
    lowering = _Lowering(dimension, nodes, most_work)
    for node in nodes:
        lowering.lower(node)
    return lowering.builder, lowering.cells[output]


class _Lowering:
    def __init__(self, dimension: int, nodes: list[Node], most_work: float) -> None:
        self.builder = ModelBuilder(dimension)
        self.cells: dict[Node, Cells] = {}
        self.uses = Counter(argument for node in nodes for argument in node.arguments)
        self.shared = {node for node, count in self.uses.items() if count > 1}
        self.work_left = most_work - _WORK_OF_A_NODE * len(nodes)

    def lower(self, node: Node) -> None:
        arguments = [self.cells[argument] for argument in node.arguments]
        if self.work_left < math.inf:
            self.work_left -= _work(
                node, arguments[1:] if self._is_running_sum(node) else arguments
            )
            if self.work_left < 0:
                raise LimitError("the expression is too large to expand")
        if node.name == "take":
            result = arguments[0].flat[node.data.ravel()]
        elif node.name in ("reshape", "join"):
            result = np.concatenate([argument.ravel() for argument in arguments])
        else:
            result = np.fromiter(self._forms(node, arguments), object, node.size)
        self.cells[node] = result.reshape(node.shape)
        for argument in node.arguments:
            self.uses[argument] -= 1
            if not self.uses[argument]:
                del self.cells[argument]

    def _forms(self, node: Node, arguments: list[Cells]) -> Iterator[Form]:
        match node.name:
            case "variables":
                return ({symbol: ONE} for symbol in range(node.size))
            case "constant":
                return ({CONSTANT: Q(v)} if v else {} for v in node.data.ravel().tolist())
            case "sum":
                return (combination((ONE, form) for form in row) for row in _rows(arguments[0]))
            case "max":
                return map(self.builder.maximum, _rows(arguments[0]))
            case "sort":
                limits.require_within(_maxima(node), _MOST_MAXIMA, "maxima to sort exactly")
                return (form for row in _rows(arguments[0]) for form in self._sorted(row))
            case "matmul":
                return _matmul(*arguments)
            case "scatter":
                totals: list[Form] = [{} for _ in range(node.size)]
                for place, form in zip(node.data.flat, arguments[0].flat, strict=True):
                    add_into(totals[place], ONE, form)
                return iter(totals)
        rule = self._entrywise(node)
        aligned = (
            a if a.shape == node.shape else np.broadcast_to(a, node.shape) for a in arguments
        )
        return map(rule, *(argument.flat for argument in aligned))

    def _entrywise(self, node: Node) -> Callable[..., Form]:
        match node.name:
            case "add" | "subtract":
                sign = ONE if node.name == "add" else -ONE
                combine = _added if self._is_running_sum(node) else plus
                return lambda left, right: combine(left, sign, right)
            case "relu" if isinstance(node, ZeroMaximum):
                step = -1 if node.is_zero_first else 1
                return lambda form: self.builder.maximum([form, {}][::step])
            case "power" | "abs_power" if node.name == "power" or node.data.item() % 2 == 0:
                return lambda form: _power(form, node.data.item())
        rules: dict[str, Callable[..., Form]] = {
            "negative": negated,
            "multiply": _product,
            "divide": _quotient,
            "abs": self.builder.abs,
            "relu": self.builder.relu,
            "where": self._where,
        }
        if node.name not in rules:
            raise _not_linear(
                {"abs_power": "a power", "norm": "a Euclidean norm"}.get(node.name, node.name)
            )
        return rules[node.name]

    def _is_running_sum(self, node: Node) -> bool:
        """Whether it adds to forms that a sum made and no one else reads, so needs no copy."""
        if node.name not in ("add", "subtract"):
            return False
        first = node.arguments[0]
        is_own = first.name in ("add", "subtract") and first not in self.shared
        return is_own and first.shape == node.shape

    def _where(self, test: Form, above: Form, other: Form) -> Form:
        if test.keys() <= {CONSTANT}:
            return above if test.get(CONSTANT, ZERO) > 0 else other
        gap, symbol = plus(above, -ONE, other), next(iter(test))
        factor = gap.get(symbol, ZERO) / test[symbol]
        if gap != scaled(factor, test):
            raise _not_linear("a where whose branches may not meet")
        return plus(other, factor, self.builder.relu(test))

    def _sorted(self, row: list[Form]) -> list[Form]:
        """Batcher's merge exchange: Algorithm 5.2.2M in Knuth's volume 3."""
        limits.require_within(
            len(row), _MOST_SORTED, "entries to sort exactly (certify takes more)"
        )
        bits = [1 << place for place in reversed(range((len(row) - 1).bit_length()))]
        for p in bits:
            for distance, half in [(p, 0), *((q - p, p) for q in bits if q > p)]:
                for i in range(len(row) - distance):
                    if i & p == half:
                        pair = row[i], row[i + distance]
                        row[i] = self.builder.minimum(pair)
                        row[i + distance] = self.builder.maximum(pair)
        return row


def _work(node: Node, arguments: list[Cells]) -> int:
    """About the number of terms that lowering a node reads."""
    if node.name == "take":
        return node.size
    terms = [argument.size + sum(map(len, argument.flat)) for argument in arguments]
    if node.name == "sort":
        return terms[0] + _WORK_OF_A_NODE * _maxima(node)
    if node.name == "matmul":
        return terms[0] * node.shape[1] + terms[1] * node.shape[0]
    repeats = (max(1, node.size // max(1, argument.size)) for argument in arguments)
    return node.size + sum(count * repeat for count, repeat in zip(terms, repeats, strict=True))


def _maxima(sort: Node) -> int:
    """About the number of maxima in its sorting networks."""
    return sort.size * (sort.shape[-1] - 1).bit_length() ** 2 // 2


def _rows(cells: Cells) -> list[list[Form]]:
    rows: list[list[Form]] = cells.reshape(math.prod(cells.shape[:-1]), cells.shape[-1]).tolist()
    return rows


def _not_linear(what: str) -> InputError:
    return InputError(f"{what} is not piecewise linear; use sat2stat.certify for this function")


def _added(own: Form, sign: Q, form: Form) -> Form:
    add_into(own, sign, form)
    return own


def _constant(form: Form, what: str = "a product or quotient of two unknowns") -> Q:
    if not form.keys() <= {CONSTANT}:
        raise _not_linear(what)
    return form.get(CONSTANT, ZERO)


def _product(left: Form, right: Form) -> Form:
    if left.keys() <= {CONSTANT}:
        left, right = right, left
    return scaled(_constant(right), left)


def _quotient(form: Form, divisor: Form) -> Form:
    if not divisor:
        raise InputError("division by zero")
    return scaled(1 / _constant(divisor), form)


def _power(form: Form, exponent: Q) -> Form:
    base = _constant(form, "a power")
    if exponent.denominator != 1:
        raise _not_linear("a root")
    limits.require_within(
        int(bit_size(base) * abs(exponent)) // 3, limits.DIGITS, "digits in a power"
    )
    value = {CONSTANT: base ** abs(int(exponent))} if base else {}
    return value if exponent > 0 else _quotient({CONSTANT: ONE}, value)


def _matmul(left: Cells, right: Cells) -> Iterator[Form]:
    if (product := _dense_product(left, right)) is not None:
        return iter(product.flat)
    if (product := _dense_product(right.T, left.T)) is not None:
        return iter(product.T.flat)
    columns = right.T.tolist()
    return (
        combination((ONE, _product(a, b)) for a, b in zip(row, column, strict=True) if a and b)
        for row in left.tolist()
        for column in columns
    )


def _dense_product(numbers: Cells, forms: Cells) -> Cells | None:
    """Constants times long forms, by FLINT; None where that is not the quicker way."""
    terms = sum(map(len, forms.flat))
    if terms * len(numbers) < _FLINT_FROM or terms < _FLINT_FILL * forms.size:
        return None
    if set[int]().union(*numbers.flat) - {CONSTANT}:
        return None
    places = [(j, s) for j, column in enumerate(forms.T) for s in sorted(set[int]().union(*column))]
    if terms * _FLINT_FILL < len(places) * len(forms):
        return None
    from flint import fmpq, fmpq_mat  # loads on first use

    def matrix(rows: list[list[Q]]) -> fmpq_mat:
        return fmpq_mat([[fmpq(int(v.numerator), int(v.denominator)) for v in row] for row in rows])

    left = matrix([[form.get(CONSTANT, ZERO) for form in row] for row in numbers.tolist()])
    right = matrix([[row[j].get(s, ZERO) for j, s in places] for row in forms.tolist()])
    result: list[list[Form]] = [[{} for _ in forms.T] for _ in numbers]
    for row, values in zip(result, (left * right).tolist(), strict=True):
        for (j, symbol), value in zip(places, values, strict=True):
            if value:
                row[j][symbol] = Q(int(value.p), int(value.q))
    return np.array(result, object)
