"""The chain rule for a program, exactly. `docs/rules/smooth.md` gives the rules and their reasons.

A value is a form in the number 1 and in symbols for irrational numbers, so equal ones cancel; ball
arithmetic only ever finds a sign. A derivative is a form in the direction, in the kinks through
the point, and in symbols for derivatives that are not known. These matter only if they remain.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import gmpy2

from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, add_into, dot, negated, plus, scaled, substituted
from solvers.kernel.model import CONSTANT, Model, Node
from solvers.kernel.rational import HALF, ONE, ZERO, Q, approximate, bit_size

ELEMENTARY = {
    "exp": (1, 1),
    "cos": (1, 0),
    "cosh": (1, 0),
    **dict.fromkeys(["sin", "tan", "sinh", "tanh", "arctan"], (0, 1)),
}
"""The value and the slope at 0. At any other rational number the value is irrational."""

_BITS = 64  # of a ball; the second checker takes more, so it finds every sign that this one finds
_Slopes: TypeAlias = Sequence[Q | None]
"""The derivative by each argument; None where it is not known to be rational."""


class Constraint(NamedTuple):
    """form <= 0 if `relation` is "le", and form = 0 if it is "eq"."""

    relation: str
    form: Form
    name: str | None = None


class ActiveConstraint(NamedTuple):
    """The directional derivative of a constraint that holds with equality at the point."""

    position: int
    relation: str
    form: Form
    is_piecewise_linear: bool
    name: str | None


@dataclass(frozen=True)
class Linearisation:
    """`model` gives the objective's derivative, and also has the nodes that the constraints use.

    `curved` holds the nodes with an argument that is not piecewise linear near the point.
    """

    model: Model
    constraints: tuple[ActiveConstraint, ...]
    curved: frozenset[int]

    def has_same_subdifferentials(self, deadline: Deadline = NEVER) -> bool:
        """Whether the objective's limiting and Clarke sets are shown to be those of the model."""
        model = self.model.with_output(self.model.output)
        return self.curved.isdisjoint(model.nodes) or _has_independent_kinks(model, deadline)


def _has_independent_kinks(model: Model, deadline: Deadline) -> bool:
    """LIKQ. A maximum of k arms is its first arm plus a function of k - 1 differences."""
    linear: dict[int, Form] = {}
    pivots: dict[int, Form] = {}
    for symbol, node in model.nodes.items():
        first, *others = (substituted(form, linear) for form in node)
        linear[symbol] = first if others else {}
        rows = [plus(other, -ONE, first) for other in others] or [first]
        for row in map(dict, rows):
            while row and (lead := max(row)) in pivots:
                deadline.check()
                add_into(row, -row[lead] / pivots[lead][lead], pivots[lead])
            if not row:
                return False
            pivots[lead] = row
    return True


class _Jet(NamedTuple):
    value: Form
    derivative: Form
    is_piecewise_linear: bool


class _Singular(InputError):
    """There is no exact derivative, as where a node is not defined or not Lipschitz."""


class ChainRule:
    """Every node's value and directional derivative at a point.

    `operations` names the nodes of `graph` that are no kinks. Without `differentiates` only values
    are found, and a node need not be Lipschitz.
    """

    def __init__(
        self,
        graph: Model,
        operations: Mapping[int, str],
        names: Mapping[int, str],
        point: Form,
        *,
        differentiates: bool = True,
        deadline: Deadline = NEVER,
    ) -> None:
        self._dimension, self._point, self._names = graph.dimension, point, names
        self._differentiates = differentiates
        self._jets: dict[int, _Jet] = {CONSTANT: _Jet({CONSTANT: ONE}, {}, True)}
        self._singular: dict[int, str] = {}
        self._unknown: dict[int, str] = {}
        self._kinks: dict[int, Node] = {}
        self._irrationals: dict[object, int] = {}
        self._balls: list[Any] = []
        self._nonzeros = 0
        for symbol, node in graph.nodes.items():
            deadline.check()
            try:
                jet = self._node(symbol, operations.get(symbol), node)
            except _Singular as reason:  # which matters only to the nodes that use this one
                self._singular[symbol] = str(reason)
                continue
            bits = max(map(bit_size, [*jet.value.values(), *jet.derivative.values()]), default=0)
            limits.require_within(int(bits * math.log10(2)), limits.DIGITS, "digits in a value")
            self._jets[symbol] = jet

    def value(self, form: Form) -> Q:
        if (value := _rational(self._of(form).value)) is None:
            raise InputError("the value is not known to be rational")
        return value

    def approximate_values(self) -> Form:
        """Of the nodes, for remarks on rounding. Rational values, and ties, stay exact."""
        middles = (float(ball) for ball in self._balls)
        numbers = {i: Q(middle) for i, middle in enumerate(middles) if math.isfinite(middle)}
        numbers[CONSTANT] = ONE
        return {symbol: dot(jet.value, numbers) for symbol, jet in self._jets.items()}

    def linearisation(self, output: Form, constraints: Iterable[Constraint]) -> Linearisation:
        active = []
        for position, (relation, form, name) in enumerate(constraints):
            jet, label = self._of(form), f"constraint {position if name is None else repr(name)}"
            if (sign := self._sign(jet.value)) is None:
                raise _refusal(f"{label} is irrational, and too near 0 to tell its sign")
            if sign > 0 or (sign and relation == "eq"):
                excess = abs(self._approximate(jet.value))
                raise InputError(
                    f"the point is infeasible: it violates {label} by {excess:.3g}; give exact "
                    'numbers such as "1/10", or use sat2stat.snap for a solver\'s answer'
                )
            if not sign:
                _, derivative, is_linear = jet
                active.append(ActiveConstraint(position, relation, derivative, is_linear, name))
        slope = self._of(output).derivative
        every = Model(self._dimension, self._kinks | dict.fromkeys(self._unknown, ()), slope)
        used = every.support([slope, *(constraint.form for constraint in active)])
        if unknown := [symbol for symbol in used if symbol in self._unknown]:
            raise _refusal(self._unknown[unknown[0]])
        model = Model(self._dimension, {symbol: self._kinks[symbol] for symbol in used}, slope)
        model.require_bounded_growth()
        curved = frozenset(symbol for symbol in used if not self._jets[symbol].is_piecewise_linear)
        return Linearisation(model, tuple(active), curved)

    def _of(self, form: Form) -> _Jet:
        value, derivative, level, is_linear = Form(), Form(), ZERO, True
        for symbol, coefficient in form.items():
            if 0 <= symbol < self._dimension:
                level += coefficient * self._point.get(symbol, ZERO)
                if self._differentiates:
                    add_into(derivative, ONE, {symbol: coefficient})
                continue
            if symbol in self._singular:
                raise _Singular(self._singular[symbol])
            jet = self._jets[symbol]
            self._nonzeros += len(jet.value) + len(jet.derivative)
            limits.require_within(self._nonzeros, limits.NONZEROS, "nonzeros in the derivative")
            add_into(value, coefficient, jet.value)
            add_into(derivative, coefficient, jet.derivative)
            is_linear &= jet.is_piecewise_linear
        add_into(value, ONE, _number(level))
        return _Jet(value, derivative, is_linear)

    def _node(self, symbol: int, operation: str | None, node: Node) -> _Jet:
        if operation == "where":
            test = self._of(node[0]).value
            sign = self._sign(test)
            if sign is None or (not sign and self._differentiates):
                raise _refusal(
                    f"{self._label(symbol, operation)} switches at the point, where it may jump; "
                    "write it with abs, maximum or minimum"
                )
            return self._of(node[1 if sign > 0 else 2])
        jets = [*map(self._of, node)]
        if operation is None:
            return self._kink(symbol, jets)
        value, slopes = self._smooth(symbol, operation, [jet.value for jet in jets])
        varying = [jet.derivative != {} or not jet.is_piecewise_linear for jet in jets]
        is_scaling = operation in ("product", "quotient") and not varying[1]
        is_scaling |= operation == "product" and not varying[0]
        is_linear = all(j.is_piecewise_linear for j in jets) and (is_scaling or not any(varying))
        derivative: Form = {}
        for slope, jet in zip(slopes, jets, strict=True):
            if slope is not None:
                add_into(derivative, slope, jet.derivative)
            elif jet.derivative:
                self._unknown[symbol] = self._why_unknown(symbol, operation, jets)
                return _Jet(value, {symbol: ONE}, False)
        return _Jet(value, derivative, is_linear)

    def _kink(self, symbol: int, jets: list[_Jet]) -> _Jet:
        is_abs = len(jets) == 1
        if is_abs:
            value, derivative, is_linear = jets[0]
            jets = [jets[0], _Jet(negated(value), negated(derivative), is_linear)]
        top = jets[0].value
        for jet in jets[1:]:
            if self._sign(plus(jet.value, -ONE, top)) == 1:
                top = jet.value
        signs = [self._sign(plus(jet.value, -ONE, top)) for jet in jets]
        if not set(signs) <= {0, -1}:
            self._unknown[symbol] = (
                f"{self._label(symbol, 'abs' if is_abs else 'max or min')} has irrational "
                "arguments, too near its kink to tell the side"
            )
            return _Jet(self._irrational("max", [j.value for j in jets]), {symbol: ONE}, False)
        tied = [jet for jet, sign in zip(jets, signs, strict=True) if not sign]
        forms, is_linear = [j.derivative for j in tied], all(j.is_piecewise_linear for j in tied)
        if all(form == forms[0] for form in forms):
            return _Jet(top, forms[0], is_linear)
        self._kinks[symbol] = tuple(forms[:1] if is_abs else forms)
        return _Jet(top, {symbol: ONE}, is_linear)

    def _smooth(self, symbol: int, operation: str, values: list[Form]) -> tuple[Form, _Slopes]:
        numbers = [*map(_rational, values)]
        u, v = numbers[0], numbers[-1]
        value: Form | None = None
        slopes: _Slopes = [None] * len(values)
        match operation:
            case "product":
                slopes = [v, u]
                if u is not None:
                    value = scaled(u, values[1]) if u else {}
                elif v is not None:
                    value = scaled(v, values[0]) if v else {}
            case "quotient":
                self._require(bool(self._sign(values[1])), symbol, "division by", values[1])
                if v is not None:
                    value = scaled(1 / v, values[0])
                    slopes = [1 / v, None if u is None else -u / v**2]
                elif u == 0:
                    value, slopes = {}, [None, ZERO]
            case "power" | "abs_power" | "sqrt":
                exponent = HALF if operation == "sqrt" else values[1][CONSTANT]
                value, slope = self._power(symbol, operation, values[0], exponent)
                slopes = [slope, ZERO][: len(values)]
            case "norm":
                known = [number for number in numbers if number is not None]
                if len(known) == len(numbers):
                    length = _exact_power(sum((w * w for w in known), ZERO), HALF)
                    value = None if length is None else _number(length)
                    if any(known):
                        slopes = [w and (w / length if length else None) for w in known]
            case "log":
                self._require(self._sign(values[0]) == 1, symbol, "log of", values[0])
                value, slopes = {} if u == 1 else None, [None if u is None else 1 / u]
            case _ if u == 0:
                value, slopes = _number(Q(ELEMENTARY[operation][0])), [Q(ELEMENTARY[operation][1])]
            case "arctan" if u is not None:
                slopes = [1 / (1 + u * u)]
        if value is None:
            value = self._irrational(operation, values)
            if operation == "tan":
                self._require(self._ball(value).is_finite(), symbol, "tan of", values[0])
        return value, slopes

    def _power(self, symbol: int, operation: str, base: Form, p: Q) -> tuple[Form | None, Q | None]:
        sign, u = self._sign(base), _rational(base)
        if operation != "abs_power" and (p.denominator > 1 or p < 0):
            what = "sqrt of" if operation == "sqrt" else f"the power {p} of"
            if sign == 0 and 0 < p < 1 and self._differentiates:
                raise _refusal(f"{self._label(symbol, f'{what} 0')} is not Lipschitz")
            is_defined = sign == 1 or (sign == -1 and p.denominator == 1)
            is_edge = sign == 0 and p > 0 and not self._differentiates
            self._require(is_defined or is_edge, symbol, what, base)
        if p == 1:
            return base, ONE
        if u == 0:
            return {}, ZERO
        if u is None or (w := _exact_power(abs(u) if operation == "abs_power" else u, p)) is None:
            return None, None
        return _number(w), p * w / u

    def _require(self, is_defined: bool, symbol: int, what: str, value: Form) -> None:
        if not is_defined:
            label = self._label(symbol, f"{what} {self._approximate(value):.6g}")
            raise _refusal(f"{label} is not defined all around the point")

    def _why_unknown(self, symbol: int, operation: str, jets: list[_Jet]) -> str:
        if operation == "norm" and not any(jet.value for jet in jets):
            label = self._label(symbol, "the Euclidean norm")
            return f"{label} is not piecewise linear to first order at 0"
        if operation in ("product", "quotient"):
            return f"{self._label(symbol, f'a {operation}')} has a factor not known to be rational"
        at = ", ".join(f"{self._approximate(jet.value):.6g}" for jet in jets[:3])
        label = self._label(symbol, f"{operation}({at}{', ...' * (len(jets) > 3)})")
        return f"the derivative of {label} is not known to be rational"

    def _label(self, symbol: int, what: str) -> str:
        return f"{what} (node {self._names[symbol]!r})" if symbol in self._names else what

    def _sign(self, value: Form) -> int | None:
        level = self._ball(value) if (number := _rational(value)) is None else number
        return 1 if level > 0 else -1 if level < 0 else None if value else 0

    def _approximate(self, value: Form) -> float:
        number = _rational(value)
        return float(self._ball(value)) if number is None else approximate(number)

    def _ball(self, value: Form) -> Any:
        import flint  # loads on first use

        with flint.ctx.workprec(_BITS):
            total = flint.arb(0)
            for symbol, number in value.items():
                term = flint.arb(flint.fmpq(int(number.numerator), int(number.denominator)))
                total += term if symbol == CONSTANT else term * self._balls[symbol]
            return total

    def _irrational(self, operation: str, values: list[Form]) -> Form:
        """The same operation on the same values gives the same symbol."""
        import flint

        key = (operation, *(frozenset(value.items()) for value in values))
        if key not in self._irrationals:
            self._irrationals[key] = len(self._balls)
            with flint.ctx.workprec(_BITS):
                self._balls.append(enclosure(operation, [*map(self._ball, values)], values[-1]))
        return {self._irrationals[key]: ONE}


def enclosure(operation: str, balls: list[Any], last: Form) -> Any:
    u, v = balls[0], balls[-1]
    match operation:
        case "product":
            return u * v
        case "quotient":
            return u / v
        case "power" | "abs_power":
            base, p = abs(u) if operation == "abs_power" else u, last[CONSTANT]
            return base ** (int(p) if p.denominator == 1 else v)
        case "norm":
            return sum((ball * ball for ball in balls[1:]), u * u).sqrt()
        case "max":
            for ball in balls:
                u = u.max(ball)
            return u
    return getattr(u, "atan" if operation == "arctan" else operation)()


def _exact_power(base: Q, exponent: Q) -> Q | None:
    """None if it is irrational. Unless the exponent is whole, the base is not negative."""
    if exponent.denominator > 1 and base not in (0, 1):
        if exponent.denominator > bit_size(base):
            return None
        roots = [gmpy2.iroot(n, exponent.denominator) for n in (base.numerator, base.denominator)]
        if not all(is_exact for _, is_exact in roots):
            return None
        base = Q(roots[0][0], roots[1][0])
    if base in (0, 1, -1):
        return base if exponent.numerator % 2 else abs(base)
    digits = bit_size(base) * abs(int(exponent.numerator)) // 4
    limits.require_within(digits, limits.DIGITS, "digits in a power")
    return base ** int(exponent.numerator)


def _number(number: Q) -> Form:
    return {CONSTANT: number} if number else {}


def _rational(value: Form) -> Q | None:
    return value.get(CONSTANT, ZERO) if len(value) == (CONSTANT in value) else None


def _refusal(cause: str) -> _Singular:
    return _Singular(f"{cause}; the test cannot be exact here, so use sat2stat.certify")
