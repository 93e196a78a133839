"""`snap`: from a solver's answer to the rational point that it stands for.

The constraints and kinks that are nearly active become equations, and Newton's method solves the
smooth program that is left; for a quadratic program its first step is exact. Nothing here is
trusted: the result is an ordinary problem, whose point `test` judges as it does any other.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import count

import flint

from solvers.exact.linalg import Span, express, solve, to_flint, transposed
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError, located
from solvers.kernel.forms import (
    Form,
    add_into,
    combination,
    dense,
    dot,
    plus,
    scaled,
    sparse,
    substituted,
)
from solvers.kernel.model import CONSTANT, Model, arms
from solvers.kernel.rational import ONE, ZERO, Q, approximate, fraction, rational
from stationarity.exact.check.constrained import Cone, cone_of
from stationarity.exact.decide import decide
from stationarity.files.files import wants_binary_floats
from stationarity.functions.expression import Expression
from stationarity.functions.lowering import unchecked_problem
from stationarity.problems import Graph, Program
from stationarity.problems.graph import unrounded
from stationarity.problems.linearisation import Constraint, enclosure

_STEP = Q(1, 2**100)  # of a difference quotient; Newton's points are kept to its square
_BITS = 512  # of a smooth operation's value, which leaves enough after two such quotients
_NEWTON_STEPS = 6  # each doubles the digits
_MARGIN = 10  # a descent must last for so many tolerances
_FAR = "solve more accurately, or raise the tolerance"
_OR_CERTIFY = "or use certify on an exact penalty such as f + rho * abs(minimum(G, H)).sum()"


def snap(
    f: Expression,
    answer: object,
    *,
    constraints: object = (),
    tolerance: object = 1e-5,
    floats: str = "decimal",
    timeout: float | None = None,
) -> Graph | Program:
    """The problem of testing f at the exact point that a solver's answer stands for.

    That point is rational and feasible, and lies on every constraint and kink that the answer is
    near. It is stationary along these, if the answer nearly is.

    Parameters
    ----------
    f : Expression
        The objective.
    answer : array_like or OptimizeResult
        The solver's point.
    constraints : list of comparisons, optional
        As in `Expression.at`.
    tolerance : number
        How far an entry may move; for an entry beyond 1, relative to its size.
    floats : {"decimal", "binary"}
        By default, as in a file, the problem has 1/10 where f or a constraint has 0.1. So it is
        for any double within rounding of a short decimal or a simple fraction. "binary" keeps them.
    timeout : float, optional
        The seconds for the search which makes sure that snapping made no descent.

    Returns
    -------
    Graph or Program
        A problem for `test`. Its `point` is the exact point.

    Raises
    ------
    InputError
        If no such point is found, as where the solution is irrational, or if its descent is so
        slight that it may come from snapping.

    Examples
    --------
    >>> from sat2stat import minimum, snap, test, variables
    >>> x, y = variables(2)
    >>> problem = snap((3 * x - 1) ** 2 + y, [0.3333334, 1e-9], constraints=[minimum(x, y) == 0])
    >>> print(*problem.point, test(problem).verdict)
    1/3 0 stationary
    """
    if not isinstance(f, Expression):
        raise InputError("f: expected an expression; for a function, pass f(sat2stat.variables(n))")
    with located("tolerance"):
        if not 0 < (radius := rational(tolerance)) < 1:
            raise InputError("must be above 0 and below 1")
    if (given := answer.get("x") if isinstance(answer, Mapping) else answer) is None:
        raise InputError("answer: it holds no point x; the solver may have failed")
    read, deadline = Q if wants_binary_floats(floats) else unrounded, Deadline(timeout)
    problem = unchecked_problem(*f._posed(given, constraints), read)
    active = _ActiveSet(problem, radius)
    problem.point = tuple(dense(point := active.snapped(), problem.dimension))
    if active.operations:  # else no slope changes within the tolerance
        result = decide(problem, deadline=deadline, timeout=timeout)
        if not result and not deadline.remaining():
            raise InputError("time ran out before a descent that comes from snapping was ruled out")
        d = sparse(map(rational, result.direction or ()))
        if d and not active.keeps_falling(point, d, problem.local_model()(d)):
            raise InputError(
                "the exact point has a descent so slight that it may come from snapping; solve "
                f"more accurately and lower the tolerance, {_OR_CERTIFY}"
            )
    return problem


class _ActiveSet:
    """The equations that nearly hold at a problem's point, and the piece that it lies in."""

    def __init__(self, problem: Graph | Program, tolerance: Q) -> None:
        if isinstance(problem, Graph):
            problem = Program._of(problem.model(), {}, (), problem.point)
        self.graph, self.operations = problem._graph, problem._operations
        self.constraints, self.answer = problem.constraints, dict(enumerate(map(Q, problem.point)))
        self.radii = {i: tolerance * max(ONE, abs(value)) for i, value in self.answer.items()}
        self.piece, self.equations = dict[int, Form](), list[Form]()
        values, gradients = self.jets(self.answer, self.piece)
        for relation, form, name in self.constraints:
            excess = abs(dot(form, values)) if relation == "eq" else dot(form, values)
            if abs(excess) <= self.reach(substituted(form, gradients)):
                self.equations.append(form)
            elif excess > 0:
                raise InputError(f"the answer violates {name} by {approximate(excess):.3g}; {_FAR}")
        active = self.equations.copy()
        for symbol in sorted(self.piece.keys() - self.operations.keys()):
            # A constraint may hold the node: the steep side of a pair stays 0 and meets no other.
            held = [plus({symbol: ONE}, -1 / row[symbol], row) for row in active if symbol in row]
            for arm in arms(self.graph.nodes[symbol]):
                gaps = [plus(value, -ONE, arm) for value in (self.piece[symbol], *held)]
                if gaps[0] and all(
                    abs(dot(gap, values)) <= self.reach(substituted(gap, gradients)) for gap in gaps
                ):
                    self.equations.append(gaps[0])
        span = Span()
        self.basis = [form for form in self.equations if span.add(substituted(form, gradients))]

    def reach(self, gradient: Form) -> Q:
        """How much a linear function can change within the tolerance."""
        return dot({i: abs(value) for i, value in gradient.items()}, self.radii)

    def jets(self, x: Form, piece: dict[int, Form]) -> tuple[Form, dict[int, Form]]:
        """Values and gradients by symbol. A kink that `piece` lacks joins it with its arm at x."""
        values, gradients = x | {CONSTANT: ONE}, {CONSTANT: Form()}
        for symbol, node in self.graph.nodes.items():
            if (name := self.operations.get(symbol)) is None or name == "where":
                if symbol not in piece:
                    branch = [node[1 if dot(node[0], values) > 0 else 2]] if name else arms(node)
                    piece[symbol] = max(branch, key=lambda arm: dot(arm, values))
                values[symbol] = dot(piece[symbol], values)
                gradients[symbol] = substituted(piece[symbol], gradients)
                continue
            at = [dot(form, values) for form in node]
            values[symbol], gradients[symbol] = _value(name, at), {}
            for k, form in enumerate(node):
                if inner := substituted(form, gradients):
                    up, down = ([*at[:k], at[k] + h, *at[k + 1 :]] for h in (_STEP, -_STEP))
                    slope = (_value(name, up) - _value(name, down)) / (2 * _STEP)
                    add_into(gradients[symbol], slope, inner)
        return values, gradients

    def lagrangian(self, gradients: dict[int, Form]) -> Form:
        """The objective plus the equations, with the multipliers of least squares."""
        slope, *rows = (substituted(form, gradients) for form in (self.graph.output, *self.basis))
        columns = transposed(rows)
        gram = [combination((value, columns[i]) for i, value in row.items()) for row in rows]
        weights = _rounded(solve(gram, [dot(row, slope) for row in rows]) or {})
        terms = combination((weight, self.basis[k]) for k, weight in weights.items())
        return plus(self.graph.output, -ONE, terms)

    def newton(self, x: Form, is_level: bool) -> Form | None:
        """A step to the equations, and if `is_level` to where the objective is level along them."""
        (values, gradients), size = self.jets(x, self.piece), len(self.answer)
        slope, *rows = (substituted(form, gradients) for form in (self.graph.output, *self.basis))
        targets = [-dot(form, values) for form in self.basis]
        if is_level:
            lagrangian, columns = self.lagrangian(gradients), transposed(rows)
            here = substituted(lagrangian, gradients)
            for i in range(size):
                there = substituted(lagrangian, self.jets(plus(x, _STEP, {i: ONE}), self.piece)[1])
                multipliers = {size + k: value for k, value in columns.get(i, {}).items()}
                rows.append(scaled(1 / _STEP, plus(there, -ONE, here)) | multipliers)
                targets.append(-slope.get(i, ZERO))
        step = solve(rows, targets)
        return None if step is None else plus(x, ONE, {i: step[i] for i in step if i < size})

    def distance(self, x: Form) -> Q:
        """From the answer, in tolerances."""
        return max([ZERO, *(abs(v) / self.radii[i] for i, v in plus(x, -ONE, self.answer).items())])

    def holds(self, x: Form, is_level: bool) -> bool:
        """Whether x is exactly feasible, on the equations and, if `is_level`, level along them."""
        rows = [*self.constraints, *(Constraint("eq", form) for form in self.equations)]
        with suppress(InputError):
            point = dense(x, size := len(self.answer))
            model = cone_of(Program._of(self.graph, self.operations, rows, point)).model
            nodes = {**model.nodes, max(model.nodes, default=size) + 1: (model.output,)}
            *ties, slope = Cone(Model(size, nodes, {}), {}).ties(NEVER)
            return not is_level or express(slope, ties) is not None
        return False

    def snapped(self, is_level: bool = True) -> Form:
        for share in (1, 1000):  # the second leaves Newton's method nearly all of the tolerance
            x = {i: _simple(value, self.radii[i] / share) for i, value in self.answer.items()}
            if self.holds(x, is_level):
                return x
        for step in range(_NEWTON_STEPS):
            if (found := self.newton(x, is_level)) is None or self.distance(found) > _MARGIN:
                if is_level and not step:  # the answer is not nearly stationary
                    return self.snapped(is_level=False)
                break
            for exact in (found, {i: _simple(value, _STEP) for i, value in found.items()}):
                if self.holds(exact, is_level):
                    if (far := approximate(self.distance(exact))) > 1:
                        raise InputError(f"the exact point is {far:.3g} tolerances away; {_FAR}")
                    return exact
            previous, x = x, _rounded(found)
            if x == previous:
                break
        if found is not None and self.distance(found) <= _MARGIN:
            self.refuse_a_miss(found)
        raise InputError(
            "no rational point was found that the answer stands for: the solution or a slope there "
            "is irrational or undefined, or the constraints and kinks near it do not meet; change "
            f"the tolerance, {_OR_CERTIFY}"
        )

    def refuse_a_miss(self, x: Form) -> None:
        """Raise if x solves the independent equations, but not those that depend on them."""
        values = self.jets(x, self.piece)[0]
        miss = max([ZERO, *(abs(dot(form, values)) for form in self.equations)])
        if miss and not any(dot(form, values) for form in self.basis):
            raise InputError(
                "the constraints and kinks near the answer do not meet: they miss by "
                f"{approximate(miss):.1g}; if that is rounding, round the data to the decimals "
                "that you mean or compute them as Fractions; if not, lower the tolerance"
            )

    def keeps_falling(self, x: Form, d: Form, slope: Q) -> bool:
        """Whether the slope along d is too steep for curvature to undo within some tolerances."""
        length = _MARGIN * min(self.radii[i] / abs(value) for i, value in d.items())
        lagrangian, entered = self.lagrangian(self.jets(x, self.piece)[1]), dict[int, Form]()
        ends = (self.jets(plus(x, t * length, d), entered)[1] for t in (_STEP, ONE))
        here, there = (substituted(lagrangian, gradients) for gradients in ends)
        return bool(slope * length + _MARGIN * self.reach(plus(there, -ONE, here)) < 0)


def _value(operation: str, at: list[Q]) -> Q:
    """Exact for products and squares, whose central differences are then exact too."""
    if operation == "product" or (operation == "power" and at[1] == 2):
        return at[0] * at[operation == "product"]
    with flint.ctx.workprec(_BITS):
        ball = enclosure(operation, [flint.arb(to_flint(v)) for v in at], {CONSTANT: at[-1]})
        if not (ball.is_finite() and math.isfinite(float(ball))):
            raise InputError(f"{operation} is not finite all around the answer")
        digits, exponent = map(int, ball.mid().man_exp())
    return digits * Q(2) ** max(exponent, -4 * _BITS)


def _simple(value: Q, radius: Q) -> Q:
    near = (Q(fraction(value).limit_denominator(10**digits)) for digits in count())
    return next(simple for simple in near if abs(simple - value) <= radius)


def _rounded(form: Form) -> Form:
    return {i: near for i, value in form.items() if (near := round(value / _STEP**2) * _STEP**2)}
