"""From a graph of arrays to a problem for the exact test: a `Graph`, or else a `Program`.

Each entry becomes a linear form in the variables, the kinks and the smooth nodes. Nodes are
lowered in the order of their creation, since stored certificates cite kinks by that order.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from solvers.kernel import limits
from solvers.kernel.errors import InputError, LimitError
from solvers.kernel.forms import Form, add_into, combination, negated, plus, scaled
from solvers.kernel.limits import lazy_collection
from solvers.kernel.model import CONSTANT, ModelBuilder
from solvers.kernel.rational import ONE, ZERO, Q, bit_size
from stationarity.functions.node import Node, ancestry
from stationarity.functions.notation.arithmetic import ZeroMaximum
from stationarity.problems import Graph, Program
from stationarity.problems.graph import SMOOTH, unrounded
from stationarity.problems.linearisation import Constraint

Cells: TypeAlias = NDArray[Any]
"""An array of forms."""
Compared: TypeAlias = Sequence[tuple[str, Node, str]]
"""For each constraint "le" or "eq", the node whose entries it compares with 0, and a name."""

_MOST_SORTED = 500  # entries in a row; their network already has some 20,000 maxima
_MOST_MAXIMA = 1_000_000  # in the networks of all rows, which then take about a gigabyte
_MOST_PAIRS = 250_000  # of entries within rows; sums of the largest take a maximum for each
_MOST_SMOOTH = 2_000_000  # nodes, which then take a few gigabytes
_WORK_OF_A_NODE = 25  # its fixed cost, in terms
_FLINT_FROM = 200_000  # multiplications, which repay converting the matrices
_FLINT_FILL = 8  # FLINT gets the zeros too, so one entry in this many must be in use


@lazy_collection()
def lowered(output: Node, dimension: int) -> tuple[ModelBuilder, Cells]:
    """The kinks, and a form for each entry. It refuses what is not piecewise linear."""
    lowering = Lowering(dimension, [output], takes_smooth=False)
    return lowering.builder, lowering.cells[output]


@lazy_collection()
def problem_at(
    output: Node, dimension: int, point: object, constraints: Compared = ()
) -> Graph | Program:
    problem = unchecked_problem(output, dimension, point, constraints)
    if isinstance(problem, Program):
        problem.linearised()  # which refuses a point that cannot be tested
        nodes = ancestry([output, *(node for _, node, _ in constraints)])
        data = (node.data for node in nodes if node.name in ("constant", "power", "abs_power"))
        if any(unrounded(Q(v)) != v for array in data for v in set(array.ravel().tolist())):
            problem._unrounded = unchecked_problem(output, dimension, None, constraints, unrounded)
    return problem


@lazy_collection()
def unchecked_problem(
    output: Node, dimension: int, point: object, constraints: Compared, read: Callable[[Q], Q] = Q
) -> Graph | Program:
    """Its point may be infeasible. `read` says what each constant means."""

    def problem_of(lowering: Lowering) -> Graph | Program:
        graph, operations = (
            lowering.builder.model(lowering.cells[output].item()),
            lowering.operations,
        )
        rows = [
            Constraint(relation, form, f"{name}{list(place)}" if node.size > 1 else name)
            for relation, node, name in constraints
            for place, form in np.ndenumerate(lowering.cells[node])
            if relation == "eq" or form != {CONSTANT: -ONE}  # what an infinite bound leaves
        ]
        if rows or (operations and not operations.keys().isdisjoint(graph.support([graph.output]))):
            return Program._of(graph, operations, rows, point)
        return Graph.from_model(graph, point)

    outputs = [output, *(node for _, node, _ in constraints)]
    problem = problem_of(networks := Lowering(dimension, outputs, read=read))
    if not 0 < networks.sorted_pairs <= _MOST_PAIRS:
        return problem
    sums = _LoweringBySums(dimension, outputs, read)
    if not sums.pulls_one_way([form for node in outputs for form in sums.cells[node].flat]):
        return problem
    better = problem_of(sums)
    if isinstance(better, Graph) and isinstance(problem, Graph):
        better._with_networks = problem.model()
    return better


class Lowering:
    """`cells` has the outputs' forms, and `operations` names the builder's smooth nodes.

    Past `most_work` terms it raises a LimitError.
    """

    def __init__(
        self,
        dimension: int,
        outputs: list[Node],
        most_work: float = math.inf,
        *,
        takes_smooth: bool = True,
        read: Callable[[Q], Q] = Q,
    ) -> None:
        nodes = sorted(ancestry(outputs), key=lambda node: node.serial)
        self.builder, self._read = ModelBuilder(dimension), read
        self.cells: dict[Node, Cells] = {}
        self.sums_of_exp: dict[int, Form] = {}  # by the symbol of their logarithm
        self.operations: dict[int, str] = {}
        self._known: dict[object, int] = {}
        self._takes_smooth, self._terms, self.sorted_pairs = takes_smooth, 0, 0
        self.uses = Counter(argument for node in nodes for argument in node.arguments)
        self.uses.update(outputs)
        self.shared = {node for node, count in self.uses.items() if count > 1}
        self.work_left = most_work - _WORK_OF_A_NODE * len(nodes)
        for node in nodes:
            self._lower(node)

    def _smooth(self, operation: str, *forms: Form) -> Form:
        """Equal nodes are one, so they cancel, and a `where` between them is seen as a kink."""
        if not (self._takes_smooth and operation in SMOOTH):
            raise InputError(f"{operation} has no exact rule; use sat2stat.certify")
        key = (operation, *(frozenset(form.items()) for form in forms))
        if (symbol := self._known.get(key)) is None:
            self._terms += sum(map(len, forms))
            limits.require_within(self._terms, limits.NONZEROS, "terms in smooth operations")
            limits.require_within(len(self._known), _MOST_SMOOTH, "smooth operations")
            (symbol,) = self.builder.node(forms)
            self._known[key], self.operations[symbol] = symbol, operation
        return {symbol: ONE}

    def _lower(self, node: Node) -> None:
        arguments = [self.cells[argument] for argument in node.arguments]
        if self.work_left < math.inf:
            read = arguments[1:] if self._is_running_sum(node) else arguments
            self.work_left -= _work(node, read)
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
                numbers = node.data.ravel().tolist()
                return ({CONSTANT: self._read(Q(v))} if v else {} for v in numbers)
            case "sum":
                return (combination((ONE, form) for form in row) for row in _rows(arguments[0]))
            case "max":
                return map(self.builder.maximum, _rows(arguments[0]))
            case "sort":
                limits.require_within(_maxima(node), _MOST_MAXIMA, "maxima to sort exactly")
                self.sorted_pairs += node.size * (node.shape[-1] - 1) // 2
                return (form for row in _rows(arguments[0]) for form in self._sorted(row))
            case "matmul":
                return self._matmul(*arguments)
            case "norm":
                return (
                    self._smooth("norm", *row) if len(row) > 1 else self.builder.abs(*row)
                    for row in _rows(arguments[0])
                )
            case "logsumexp":
                return map(self._log_sum_exp, _rows(arguments[0]))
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
            case "power" | "abs_power":
                meant = self._read(given := node.data.item())
                exponent = meant if meant.denominator > 1 else given  # whole ones have other rules
                return lambda form: self._power(node.name, form, exponent)
        rules: dict[str, Callable[..., Form]] = {
            "negative": negated,
            "multiply": self._product,
            "divide": self._quotient,
            "abs": self.builder.abs,
            "relu": self.builder.relu,
            "where": self._where,
            "exp": self._exp,
            "expm1": lambda form: plus(self._exp(form), -ONE, {CONSTANT: ONE}),
            "log1p": lambda form: self._smooth("log", plus(form, ONE, {CONSTANT: ONE})),
            "softplus": lambda form: self._log_sum_exp([{}, form]),
        }
        return rules.get(node.name, partial(self._smooth, node.name))

    def _product(self, left: Form, right: Form) -> Form:
        if left.keys() <= {CONSTANT}:
            left, right = right, left
        if right.keys() <= {CONSTANT}:
            return scaled(right.get(CONSTANT, ZERO), left)
        return self._smooth("product", left, right)

    def _quotient(self, form: Form, divisor: Form) -> Form:
        if not divisor:
            raise InputError("division by zero")
        if divisor.keys() == {CONSTANT}:
            return scaled(1 / divisor[CONSTANT], form)
        return self._smooth("quotient", form, divisor)

    def _power(self, operation: str, form: Form, exponent: Q) -> Form:
        if exponent % 2 == 0:
            operation = "power"
        if exponent.denominator != 1 or not form.keys() <= {CONSTANT}:
            return self._smooth(operation, form, {CONSTANT: exponent})
        base = form.get(CONSTANT, ZERO)
        base = base if operation == "power" else abs(base)
        digits = int(bit_size(base) * abs(exponent)) // 3
        limits.require_within(digits, limits.DIGITS, "digits in a power")
        value = {CONSTANT: base ** abs(int(exponent))} if base else {}
        return value if exponent > 0 else self._quotient({CONSTANT: ONE}, value)

    def _log_sum_exp(self, row: list[Form]) -> Form:
        """Shifted by the first entry, so that equal entries have rational shares."""
        total = combination((ONE, self._exp(plus(form, -ONE, row[0]))) for form in row)
        logarithm = self._smooth("log", total)
        self.sums_of_exp[next(iter(logarithm))] = total
        return plus(row[0], ONE, logarithm)

    def _exp(self, form: Form) -> Form:
        """It undoes a logsumexp, as in a sigmoid or softmax, whose logarithm is irrational."""
        rest = {symbol: value for symbol, value in form.items() if symbol not in self.sums_of_exp}
        result = self._smooth("exp", rest) if rest else {CONSTANT: ONE}
        for symbol in sorted(form.keys() - rest.keys()):
            factor = self._power("power", self.sums_of_exp[symbol], form[symbol])
            result = self._product(result, factor)
        return result

    def _matmul(self, left: Cells, right: Cells) -> Iterator[Form]:
        if (product := _dense_product(left, right)) is not None:
            return iter(product.flat)
        if (product := _dense_product(right.T, left.T)) is not None:
            return iter(product.T.flat)
        columns = right.T.tolist()
        return (
            combination(
                (ONE, self._product(a, b)) for a, b in zip(row, column, strict=True) if a and b
            )
            for row in left.tolist()
            for column in columns
        )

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
            return self._smooth("where", test, above, other)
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


class _LoweringBySums(Lowering):
    """The k-th largest entry is T(k) - T(k - 1), where T(k) is the sum of the k largest.

    A sorting network mixes maxima with minima, and so hides that T(k) is convex. Here it takes
    maxima alone, and a weighted sum of sorted entries cancels to a sum of the T(k).
    """

    def __init__(self, dimension: int, outputs: list[Node], read: Callable[[Q], Q]) -> None:
        self._maxima: set[int] = set()
        super().__init__(dimension, outputs, read=read)

    def pulls_one_way(self, forms: list[Form]) -> bool:
        """Whether no maximum both raises and lowers the forms, as those of a median do."""
        graph = self.builder.model({})
        lowering = self._maxima.intersection(graph.concave_nodes(forms))
        return lowering.isdisjoint(graph.concave_nodes(map(negated, forms)))

    def _sorted(self, row: list[Form]) -> list[Form]:
        sums: list[Form] = [{}]  # T(0), T(1) and so on, of the entries so far
        for entry in row:
            taken = [plus(total, ONE, entry) for total in sums]
            larger = [self.builder.maximum(p) for p in zip(sums[1:], taken, strict=False)]
            self._maxima.update(*larger)
            sums = [{}, *larger, taken[-1]]
        return [plus(more, -ONE, fewer) for fewer, more in pairwise(sums)][::-1]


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


def _added(own: Form, sign: Q, form: Form) -> Form:
    add_into(own, sign, form)
    return own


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
