"""Check a sat2stat certificate against its problem file, in exact arithmetic.

    python -I -S check.py PROBLEM CERTIFICATE

The exit code is 0 if the certificate is valid, 1 if it is not, and 2 if a file cannot be read.
This needs only Python 3.11, and shares no code with sat2stat's own checker.

Part 1 defines piecewise-linear functions. Part 2 turns the problem into one, its directional
derivative f. Parts 3 and 4 hold the rules of proof, each with its reason. Part 5 only reads files.
"""

import json
import math
import re
import sys

if sys.version_info < (3, 11):  # noqa: UP036
    print("error: check.py needs Python 3.11 or later", file=sys.stderr)
    sys.exit(2)
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Context, Decimal, InvalidOperation, Overflow, Underflow, localcontext
from fractions import Fraction
from functools import cache, reduce
from importlib import import_module
from itertools import chain, combinations, product
from pathlib import Path
from typing import Any

Json = Any
VALID, INVALID, BAD_INPUT = 0, 1, 2
INTERVALS = {-1: (Fraction(1), Fraction(1))}  # around 1, and around each irrational value met
CODECS = {".gz": "gzip", ".xz": "lzma", ".bz2": "bz2"}
G = 2**22  # the rule of boxes computes in integers, in which this stands for 1


class Rejected(Exception):
    """A file is malformed, or a step of the proof does not follow."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Rejected(message)


def at(place: str, work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except (Rejected, json.JSONDecodeError, RecursionError) as error:
        raise Rejected(f"{place}: {error}") from None


# Part 1. Piecewise-linear functions
#
# Symbols are integers. In n variables, 0 to n - 1 are the variables, and the nodes come after
# them. A form is a linear combination of symbols, and a vector is a form in the variables. A node
# is a list of forms in earlier symbols: [z] stands for |z|, and z is called a switch; a longer
# list stands for its maximum.


class Form(dict[int, Fraction]):
    """The sum of (symbol, coefficient) terms. No zero is stored, so == is equality of forms."""

    def __init__(self, terms: Iterable[tuple[int, Fraction]] = ()) -> None:
        for s, c in terms:
            self[s] += c
            if not self[s]:
                del self[s]

    def __missing__(self, s: int) -> Fraction:
        return Fraction(0)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __add__(self, other: "Form") -> "Form":
        return total([self, other])

    def __neg__(self) -> "Form":
        return Form((s, -c) for s, c in self.items())

    def __sub__(self, other: "Form") -> "Form":
        return total([self, -other])

    def __rmul__(self, factor: Fraction | int) -> "Form":
        return Form((s, factor * c) for s, c in self.items())

    def __mul__(self, other: "Form") -> "Form":  # of two values: see `irrational`
        u, v = (other, self) if other.is_rational() else (self, other)
        return u[-1] * v if u.is_rational() else irrational("*", u, v)

    def __matmul__(self, other: "Form") -> Fraction:  # the scalar product
        return sum((c * other[s] for s, c in self.items()), Fraction(0))

    def substitute(self, meanings: dict[int, "Form"]) -> "Form":
        return total(c * meanings.get(s, symbol(s)) for s, c in self.items())

    def is_rational(self) -> bool:
        return self.keys() <= {-1}

    def interval(self, ends: Json = INTERVALS) -> tuple[Fraction, Fraction]:
        """The least and the greatest value, if each symbol lies between its ends."""
        terms = [[c * end for end in ends[s]] for s, c in self.items()]
        return sum(map(min, terms), Fraction(0)), sum(map(max, terms), Fraction(0))

    def sign(self) -> int | None:
        low, high = self.interval()
        return 1 if low > 0 else -1 if high < 0 else None if self else 0

    def shift(self, offset: int) -> "Form":
        return Form((s + offset, c) for s, c in self.items())


def total(forms: Iterable[Form]) -> Form:
    return Form(term for form in forms for term in form.items())


def symbol(s: int) -> Form:
    return Form([(s, Fraction(1))])


ONE = symbol(-1)  # the symbol -1 stands for the number 1
Jet = tuple[Form, Form, bool]  # a value, a slope, and whether they are those of something curved


class Function:
    """A function of n variables, whose value is the form `output`. Nodes are in rising order."""

    def __init__(self, n: int) -> None:
        self.n, self.output = n, Form()
        self.nodes: dict[int, list[Form]] = {}
        self.is_constrained, self.violation = False, Form()  # see `check_constrained`
        self.curved: set[int] = set()  # a program's curved kinks, or else its curved constraints

    def node(self, forms: list[Form]) -> Form:
        """Add a node under the next number. Like the next three methods, return its value."""
        require(forms, "a node has no argument")
        s = next(reversed(self.nodes), self.n - 1) + 1
        self.nodes[s] = forms
        return symbol(s)

    def relu(self, z: Form) -> Form:
        return Fraction(1, 2) * (z + self.node([z]))

    def max(self, forms: list[Form]) -> Form:
        return forms[0] if len(forms) == 1 else self.node(forms)

    def min(self, forms: list[Form]) -> Form:
        return -self.max([-form for form in forms])

    def arms(self, s: int) -> list[Form]:
        """The forms of which a node is the maximum: |z| = max(z, -z)."""
        require(s in self.nodes, f"there is no node {s}")
        node = self.nodes[s]
        return node if len(node) > 1 else [node[0], -node[0]]

    def values(self, point: Form) -> Form:  # of every symbol
        require(self.is_vector(point), "a point or a direction is not a vector")
        values = point + ONE
        for s in self.nodes:
            values[s] = max(arm @ values for arm in self.arms(s))
        return values

    def __call__(self, point: Form) -> Fraction:
        return self.output @ self.values(point)

    def ties(self) -> tuple[dict[int, Form], list[Form]]:
        """The vector that each node equals where all arms tie, and the equations that say so."""
        linear, equations = dict[int, Form](), list[Form]()
        for s in self.nodes:
            linear[s], *others = [arm.substitute(linear) for arm in self.arms(s)]
            equations += [arm - linear[s] for arm in others]
        return linear, equations

    def is_vector(self, form: Form) -> bool:
        return all(s < self.n for s in form)

    def used_variables(self) -> list[int]:
        return sorted({*chain(self.output, *chain(*self.nodes.values()))} - self.nodes.keys())

    def restrict(self, output: Form, *others: Form) -> "Function":
        """Another output, with only the nodes on which it or the other forms depend."""
        f, needed, waiting = Function(self.n), set(), [*chain(output, *others)]
        while waiting:
            if (s := waiting.pop()) >= self.n and s not in needed:
                needed.add(s)
                waiting += chain(*self.arms(s))
        f.nodes, f.output = {s: self.nodes[s] for s in sorted(needed)}, output
        return f

    def derivative(self, output: Form, point: Form) -> "Function":
        """Rule (directional derivative). Near a point, a maximum is the maximum of the arms that
        attain it there. So constants and all other arms are dropped, and a node with one arm left
        is replaced by that arm. The nodes that remain keep their numbers."""
        f, values, replaced = Function(self.n), self.values(point), {-1: Form()}
        for s, node in self.nodes.items():
            active = [arm.substitute(replaced) for arm in self.arms(s) if arm @ values == values[s]]
            if len(active) == 1:
                replaced[s] = active[0]
            else:
                f.nodes[s] = active if len(node) > 1 else active[:1]
        f.output = output.substitute(replaced)
        return f


# Part 2. From the problem to f
#
# Each kind of problem gives its directional derivative f. Proofs cite nodes by number, so the order
# in which nodes are made decides whether a proof fits, though not whether it is sound.


def abs_linear(a: Json, b: Json, Z: Json, L: Json, c: Json, point: Json) -> Function:
    """The function is a.x + b.|z|, where z = c + Z x + L |z|, at x = point."""
    f, m = Function(len(a)), len(b)
    Z, L, c = rows(Z, m, f.n), rows(L, m, m), vector(c, m)
    for i in range(m):
        require(all(j < i for j in L[i]), "L is not strictly lower triangular")
        f.node([c[i] * ONE + Z[i] + L[i].shift(f.n)])
    return f.derivative(vector(a + b), vector(point, f.n))


def abs_normal(dialect: Json, J: Json, Y: Json, Z: Json, L: Json, z: Json, **own: Json) -> Function:
    """The function is the model, and not the program, that CppAD (J.x + Y.|z|, at x = point) or
    ADOL-C (Y.x + J.|z|, at x = 0) gives, where z = constants + Z x + L |z|. If the file lists the
    values z at the point, the constants are those that give these values exactly."""
    dialect = str(dialect).lower().replace("-", "")
    require(dialect in ("cppad", "adolc"), "dialect: expected cppad or adolc")
    foreign = ["cy", "cz"] if dialect == "cppad" else ["b", "c", "point"]
    require(all(own[key] is None for key in foreign), "a key belongs to the other dialect")
    a, b, c = (J, Y, own["c"]) if dialect == "cppad" else (Y, J, own["cz"])
    m = len(b)
    Z, L = unflatten(Z, m, len(a)), None if L is None else unflatten(L, m, m)
    if z is not None:
        x, stated, sizes, exact = vector(own["point"], len(a)), vector(c, m), vector(z, m), []
        for i, (direct, nested) in enumerate(zip(rows(Z, m, len(a)), rows(L, m, m), strict=True)):
            terms = [v * x[j] for j, v in direct.items()]
            terms += [v * abs(sizes[j]) for j, v in nested.items()]
            exact.append(z[i] - sum(terms))
            rounding = sum(map(abs, [*terms, stated[i], z[i]])) / 10**13
            require(c is None or abs(exact[i] - c[i]) <= rounding, "z contradicts the constants")
        c = exact
    return abs_linear(a, b, Z, L, c, own["point"])


def plt(Y: Json, groups: Json, point: Json) -> Function:
    """The function is the maximum over groups of -sum of relu(Y[j].x), for j in the group."""
    Y, n = Y
    f, cited = Function(n), [[Y[index(j, len(Y))] for j in group] for group in groups]
    relus = {row: f.relu(row) for row in dict.fromkeys(chain(*cited))}  # equal rows share a node
    sums = [-total(relus[row] for row in group) for group in cited]
    return f.derivative(f.max(sums), vector(point, f.n))


def max_min(A: Json, groups: Json, b: Json, point: Json) -> Function:
    """The function is the maximum over groups of the minimum of A[j].x + b[j], j in the group."""
    A, n = A
    f, b = Function(n), vector(b, len(A))
    arms = [row + b[j] * ONE for j, row in enumerate(A)]
    minima = [f.min([arms[index(j, len(A))] for j in group]) for group in groups]
    return f.derivative(f.max(minima), vector(point, f.n))


def nnt(Y: Json, groups: Json, u: Json, w: Json) -> Function:
    """The function of (u, w) is the maximum over groups of the sum of u[j] relu(Y[j].w), for j in
    the group. To first order, (u + du) relu(z + dz) = u relu(z + dz) + du relu(z). An error of
    second order keeps the slopes, but not the limiting and Clarke sets, which are refused."""
    f, Y, w = Function(len(u) + len(w)), rows(Y, len(u), len(w)), vector(w)

    def term(j: int) -> Form:
        z, dz = Y[j] @ w, Y[j].shift(len(u))
        return total([u[j] * f.relu(z * ONE + dz), max(z, 0) * symbol(j)])

    sums = [total(term(index(j, len(u))) for j in group) for group in groups]
    return f.derivative(f.max(sums), Form())


def two_layer(X: Json, y: Json, u: Json, W: Json, loss: Json) -> Function:
    """The function of (u, rows of W) is the sum of r[i]^2 / 2, where r[i] is the sum over k of
    u[k] relu(W[k].X[i]), minus y[i]. The chain rule gives f, with the same subdifferentials: Tian
    and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Theorem 46."""
    X, d = rows(X, len(y)), X[1]
    z = [[sample @ neuron for sample in X] for neuron in rows(W, len(u), d)]
    r = [sum(u[k] * max(z[k][i], 0) for k in range(len(u))) - y[i] for i in range(len(y))]
    f, terms = Function(len(u) * (1 + d)), []
    for k, i in product(range(len(u)), range(len(y))):
        dz = X[i].shift(len(u) + k * d)
        if z[k][i] > 0:
            terms.append(r[i] * (z[k][i] * symbol(k) + u[k] * dz))
        elif z[k][i] == 0 and r[i] * u[k] != 0 and dz:
            terms.append(r[i] * u[k] * f.relu(dz))
    f.output = total(terms)
    return f


def graph(variables: Json, nodes: Json, output: Json, point: Json) -> Function:
    """The function is the file's output, built from its named nodes, at its point."""
    f, form, smooth = named_nodes(variables, nodes)
    require(not smooth, "only a program has smooth nodes")
    output, used = at("output", form, output), Function(f.n)
    renamed: dict[int, Form] = {}  # only the nodes on which the output depends get a number
    for s, node in f.restrict(output).nodes.items():
        renamed[s] = used.node([arm.substitute(renamed) for arm in node])
    return used.derivative(output.substitute(renamed), vector(point, f.n))


def program(variables: Json, nodes: Json, output: Json, constraints: Json, point: Json) -> Function:
    """The function is the file's output, built from its named nodes, which may be smooth. At a
    feasible point, such as the file's, each constraint's form is at most 0 (le) or is 0 (eq)."""
    whole, form, smooth = named_nodes(variables, nodes)
    rule, active = ChainRule(whole, smooth, vector(point, whole.n)), []
    for constraint in constraints:
        key = "eq" if "eq" in constraint else "le"
        value, slope, is_curved = rule.jet(read({key: form, "name?": str}, constraint)[key])
        require(value.sign() in ([0] if key == "eq" else [-1, 0]), "the point may be infeasible")
        active += [] if value else [(key, slope, is_curved)]
    f = rule.f.restrict(rule.jet(at("output", form, output))[1], *(c for _, c, _ in active))
    violations = [f.node([c]) if key == "eq" else f.relu(c) for key, c, _ in active]
    curved = {max(v) for v, (*_, is_curved) in zip(violations, active, strict=True) if is_curved}
    f.is_constrained, f.violation = bool(constraints), total(violations)
    f.curved = curved if constraints else {s for s in f.nodes if rule.jets[s][2]}
    return f


class ChainRule:
    """Rule (chain rule). Each node of a program gets a value and a slope. A kink whose largest arms
    differ in slope becomes a node of f. A smooth node sums its arguments' slopes times the partial
    derivatives. If that takes an irrational number, its slope is a symbol that must not remain in
    f. A node that may not be Lipschitz near the point gets no value, and nothing may use it. A node
    is curved unless it is a constant, or a kink or constant multiple of what is not curved."""

    def __init__(self, whole: Function, smooth: dict[int, str], point: Form) -> None:
        self.f = Function(whole.n)
        self.jets: Json = {i: (point[i] * ONE, symbol(i), False) for i in range(whole.n)}
        self.jets[-1] = ONE, Form(), False
        for s, node in whole.nodes.items():
            with suppress(Rejected, ArithmeticError):
                if s not in smooth:
                    self.jets[s] = self.kink(s, [*map(self.jet, whole.arms(s))], len(node) == 1)
                elif smooth[s] != "where":
                    self.jets[s] = self.smooth(s, smooth[s], [*map(self.jet, node)])
                elif side := self.jet(node[0])[0].sign():
                    self.jets[s] = self.jet(node[1 if side > 0 else 2])

    def jet(self, form: Form) -> Jet:
        require(form.keys() <= self.jets.keys(), "a node is not shown to be Lipschitz")
        value, slope = (total(c * self.jets[s][k] for s, c in form.items()) for k in (0, 1))
        return value, slope, any(self.jets[s][2] for s in form)

    def kink(self, s: int, arms: list[Jet], is_abs: bool) -> Jet:
        top = max(values := [value for value, _, _ in arms], key=Form.interval)
        if any((value - top).sign() is None for value in values):
            return reduce(lambda u, v: irrational("max", u, v), values), symbol(s), True
        _, slopes, curved = zip(*(arm for arm in arms if arm[0] == top), strict=True)
        self.f.nodes[s] = list(slopes[:1] if is_abs else slopes)
        return top, slopes[0] if len(set(slopes)) == 1 else symbol(s), any(curved)

    def smooth(self, s: int, operation: str, arguments: list[Jet]) -> Jet:
        values, slopes, curved = zip(*arguments, strict=True)
        value, *partials = differentiate(operation, *values)
        moving = [i for i, slope in enumerate(slopes) if slope]
        if not all(partials[i].is_rational() for i in moving):
            return value, symbol(s), True
        is_multiple = (operation, *moving) in (("product", 0), ("product", 1), ("quotient", 0))
        is_curved = any(curved) or (bool(moving) and not is_multiple)
        return value, total(partials[i][-1] * slopes[i] for i in moving), is_curved


def differentiate(operation: str, *values: Form) -> list[Form]:
    """The value of a smooth operation, and then its partial derivatives."""
    u, v, unknown = values[0], values[-1], symbol(-2)
    if operation == "product":
        return [u * v, v, u]
    if operation == "quotient":
        inverse, slope = differentiate("power", v, -ONE)
        return [u * inverse, inverse, u * slope]
    if operation == "norm":
        length = size(total(u * u for u in values), Fraction(1, 2))
        return [length, *(u * size(length, -1) if length.sign() else unknown for u in values)]
    if operation in ("power", "abs_power", "sqrt"):
        p, side = Fraction(1, 2) if operation == "sqrt" else v[-1], u.sign()
        require(p.denominator == 1 or side == 1 or operation == "abs_power", "no positive base")
        if operation == "power" and p % 2 == 1:
            return [u * size(u, p - 1), p * size(u, p - 1)]
        return [size(u, p), unknown if side is None else p * side * size(u, p - 1)]
    if u == (ONE if operation == "log" else Form()):  # the one point with a rational value
        return [(operation in ("exp", "cos", "cosh")) * ONE, ("cos" not in operation) * ONE]
    if operation == "tan":
        return [differentiate("quotient", irrational("sin", u), irrational("cos", u))[0], unknown]
    divisor = {"log": u, "arctan": ONE + u * u}.get(operation)
    return [irrational(operation, u), size(divisor, -1) if divisor else unknown]


def size(u: Form, p: Fraction | int) -> Form:
    """|u|^p. A root is guessed and then confirmed. If p < 0 and u may be 0, this fails."""
    base, k = abs(u[-1]) if u.is_rational() else Fraction(2), p.denominator
    require(abs((bits := math.log2(max(base.as_integer_ratio()))) * p) < LARGEST_SIZE, "too large")
    with localcontext(prec=int(bits) + 9, Emax=LARGEST_SIZE):
        root = Fraction(*(round(n ** (1 / Decimal(k))) for n in base.as_integer_ratio()))
    is_exact = p == 0 or (u.is_rational() and root**k == base)
    return root**p.numerator * ONE if is_exact else irrational("size", u, p * ONE)


@cache
def irrational(operation: str, *values: Form) -> Form:
    """Rule (irrational values). A value is a form in 1 and in symbols, one for each result that is
    not known to be rational. It is 0 only if its terms cancel; other signs come from intervals. An
    operation, being monotone on each side of 0, is evaluated at the ends and nearest to 0, or fails
    there. A sine or cosine moves no further than its argument. The slack covers all rounding."""
    ends: Json = [{low, max(low, min(0, high)), high} for low, high in map(Form.interval, values)]
    with localcontext(Context(prec=300, traps=[InvalidOperation, Overflow, Underflow])):
        corners = product(*[[Decimal(e.numerator) / e.denominator for e in end] for end in ends])
        results = [Fraction(IN_DECIMALS[operation](*corner)) for corner in corners]
    slack = (max(map(abs, results)) + (operation not in ("*", "size", "exp"))) / 10**60
    if operation in ("sin", "cos"):
        slack = slack * (1 + max(map(abs, ends[0])) ** 3) + max(ends[0]) - min(ends[0])
    INTERVALS[(s := len(INTERVALS))] = min(results) - slack, max(results) + slack
    return symbol(s)


IN_DECIMALS: dict[str, Callable[..., Decimal]] = {
    "*": lambda u, v: u * v,
    "size": lambda u, p: abs(u) ** p,
    "max": max,
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "sinh": lambda u: (u.exp() - (-u).exp()) / 2,
    "cosh": lambda u: (u.exp() + (-u).exp()) / 2,
    "tanh": lambda u: 1 - 2 / ((2 * u).exp() + 1),
    # A tiny angle is nearly its own sine and tangent. So triple one, or halve one, many times.
    "sin": lambda u: reduce(lambda s, _: 3 * s - 4 * s**3, range(100), u / 3**100),
    "cos": lambda u: 1 - 2 * IN_DECIMALS["sin"](u / 2) ** 2,
    "arctan": lambda u: 2**150 * reduce(lambda t, _: t / (1 + (1 + t * t).sqrt()), range(150), u),
}


# Part 3. Bounds on the distance from 0 to a subdifferential of f
#
# f is positively homogeneous and piecewise linear. A piece is an open set on which every node
# follows one arm. The Frechet subdifferential is the set of g with g.d <= f(d) for all d. The
# limiting one is the union over all points p of the Frechet subdifferentials of f at p. The Clarke
# one is the convex hull of the gradients of the pieces. Each of the three lies within the next.


def check_claim(f: Function, claim: Json, lower: Json, upper: Json) -> str:
    """Rule (verdict). The point is stationary if its distance is at most eps. A claim gives two
    bounds on the squared distance, which the evidence must reach; without evidence, only 0 and
    infinity are reached. The verdict must be the one that these bounds give."""
    rules = {"slopes": slopes, "secants": secants, "subgradient": subgradient, "hull": hull}
    notion, eps, low, high = claim["notion"], claim["eps"], claim["lower_sq"], claim["upper_sq"]
    require(eps >= 0, "eps is negative")
    require(lower or upper, "there is no evidence")
    require(all(e["type"] in rules for e in (lower, upper) if e), "the evidence is of no distance")
    reached = at("lower", rules[lower["type"]], f, notion, lower) if lower else 0
    require(low <= reached, "the evidence does not reach the lower bound")
    reached = at("upper", rules[upper["type"]], f, notion, upper) if upper else math.inf
    require(high >= reached, "the evidence does not reach the upper bound")
    verdict = "stationary" if high <= eps**2 else "not-stationary" if low > eps**2 else "unknown"
    require(claim["verdict"] == verdict, f"the bounds give the verdict {verdict}")
    return f"{verdict} at eps = {eps} ({low} <= squared {notion} distance <= {high})"


def slopes(f: Function, notion: str, evidence: Json) -> Fraction | float:
    """Rule (slopes, a lower bound). Let directions d sum to v, and their f(d) to s < 0. Every
    Frechet subgradient g has g.v <= s, so |g|^2 >= s^2 / |v|^2. If v = 0, there is no such g."""
    require(notion == "frechet", "slopes bound only the Frechet distance")
    v, s = total(evidence["directions"]), sum(map(f, evidence["directions"]))
    require(s < 0, "the directions do not descend")
    return s**2 / (v @ v) if v else math.inf


def subgradient(f: Function, notion: str, evidence: Json) -> Fraction:
    """Rule (subgradient, an upper bound). If the derivative of f at a point p, minus g.d, is
    nowhere negative, then g is a Frechet subgradient of f at p. So g is a limiting and a Clarke
    subgradient at 0, and a Frechet one if p = 0. The squared distance is at most |g|^2."""
    g, p = Form(evidence["vector"].items()), evidence["face"]
    require(f.is_vector(g), "the subgradient is not a vector")
    require(notion != "frechet" or not p, "a Frechet subgradient belongs to the point 0")
    check_nonnegative(f.derivative(f.output - g, p), evidence["proof"])
    return g @ g


def hull(f: Function, notion: str, evidence: Json) -> Fraction:
    """Rule (hull, an upper bound). If at a point the largest arms of each node are one and the
    same linear function, then f is linear near that point. A convex combination g of the
    gradients at such points is a Clarke subgradient, so the squared distance is at most |g|^2."""
    points, weights, terms = evidence["points"], evidence["weights"], []
    require(notion == "clarke", "a hull bounds only the Clarke distance")
    require(len(points) == len(weights), "points and weights differ in number")
    require(sum(weights) == 1 and all(w >= 0 for w in weights), "the weights are not convex")
    for weight, point in zip(weights, points, strict=False):
        linear, equations = (local := f.derivative(f.output, point)).ties()
        require(not any(equations), "a point lies on a kink")
        terms.append(weight * local.output.substitute(linear))
    return total(terms) @ total(terms)


def secants(f: Function, notion: str, evidence: Json) -> Fraction | float:
    """Rule (secants, a lower bound). Write f as a sum of goals, and let the gradient h of each
    piece of a goal have h.v >= that goal's rate. If the rates sum to s > 0, every gradient g of f
    has g.v >= s, and so has every Clarke subgradient. So |g|^2 >= s^2 / |v|^2, for all three
    notions. One of the next three rules shows each rate.

    A program may have larger limiting and Clarke sets than f. It has the same if no node of f is
    curved, for it is then f plus a remainder whose Lipschitz constant tends to 0. If the ties are
    independent (LIKQ), a change of variables by such a remainder makes it so."""
    if notion != "frechet" and f.curved:
        require(rank(ties := f.ties()[1]) == len(ties), "the program's set may be larger")
    f, v, parts = merge(f, evidence["merges"]), evidence["direction"], evidence["parts"]
    require(f.is_vector(v), "the direction is not a vector")
    require(total(part["goal"] for part in parts) == f.output, "the goals do not sum to f")
    for k, part in enumerate(parts):
        goal, rate, proof = f.restrict(part["goal"]), part["rate"], part["proof"]
        if proof is None:
            require(least_slope(goal, v, {}) >= rate, f"intervals do not show rate {k}")
        elif isinstance(proof, list):
            at(f"rate {k}", check_cases, switches_only(goal), v, rate, proof)
        else:
            at(f"rate {k}", check_nonnegative, secant_function(goal, v, rate), proof)
    s = sum(part["rate"] for part in parts)
    require(s > 0, "the sum of the rates is not positive")
    return s**2 / (v @ v) if v else math.inf


def least_slope(f: Function, v: Form, chosen: dict[int, int]) -> Fraction:
    """Rule (a rate by intervals). On a piece, a node has the slope along v of one of its arms: of
    the arm that a case has chosen, if any. So it lies in the interval around their slopes."""
    ends = {i: [v[i]] for i in f.used_variables()}
    for s in f.nodes:
        arms = [f.arms(s)[chosen[s]]] if s in chosen else f.arms(s)
        reached = [end for arm in arms for end in arm.interval(ends)]
        ends[s] = [min(reached), max(reached)]
    return f.output.interval(ends)[0]


def switches_only(f: Function) -> Function:
    """The same function, by max(p, q) = q + relu(p - q) on neighbouring arms, round after round."""
    new, renamed = Function(f.n), dict[int, Form]()
    for s, node in f.nodes.items():
        forms = [form.substitute(renamed) for form in node]
        while len(forms) > 1:
            pairs, odd = zip(forms[::2], forms[1::2], strict=False), forms[len(forms) // 2 * 2 :]
            forms = [q + new.relu(p - q) for p, q in pairs] + odd
        renamed[s] = forms[0] if len(node) > 1 else new.node(forms)
    new.output = f.output.substitute(renamed)
    return new


def check_cases(f: Function, v: Form, rate: Fraction, tree: list[Json]) -> None:
    """Rule (a rate by cases). With maxima written through absolute values, a tree in preorder
    splits on the signs of switches. A switch may be split once the signs above it make it linear,
    so that its absolute value is a known linear form in each case. Every piece falls under some
    leaf. A leaf shows the rate by intervals, or that it holds no piece: on a piece, known absolute
    values other than the zero form are positive, so no positive combination of them is zero."""
    cases: list[tuple[dict[int, int], dict[int, Form]]] = [({}, {})]  # those that are still open
    for entry in tree:
        require(cases, "the tree goes on after its last case")
        chosen, known = cases.pop()  # the arm of each split switch: its number, and its form
        if entry is None:
            require(least_slope(f, v, chosen) >= rate, "intervals do not show the rate in a case")
        elif isinstance(entry, Form):
            require(entry and all(w > 0 for w in entry.values()), "a leaf needs positive weights")
            require(all(known.get(s) for s in entry), "a switch is not known to be positive")
            require(not entry.substitute(known), "the switches do not sum to zero")
        else:
            s = abs(entry)
            arms = [arm.substitute(known) for arm in f.arms(s)]
            require(s not in chosen, "a switch is split twice")
            require(f.is_vector(arms[0]), "a switch is split before it is linear")
            for arm in (1, 0) if entry > 0 else (0, 1):  # the last one is treated first
                cases.append((chosen | {s: arm}, known | {s: arms[arm]}))
    require(not cases, "the tree leaves a case open")


def secant_function(f: Function, v: Form, rate: Fraction) -> Function:
    """Rule (a rate by secants). Let f(x + |s| v) - f(x) - rate |s| be nowhere negative, with s a
    new variable. For x in a piece and small s, this gives h.v >= rate for its gradient h."""
    new, ahead, here = Function(f.n + 1), dict[int, Form](), dict[int, Form]()
    step = new.node([symbol(f.n)])
    for s, node in f.nodes.items():
        moved = [form.substitute(ahead) + (form @ v) * step for form in node]
        unmoved = [form.substitute(here) for form in node]
        ahead[s] = new.node(moved)
        here[s] = ahead[s] if moved == unmoved else new.node(unmoved)
    rise = f.output.substitute(ahead) + (f.output @ v) * step - f.output.substitute(here)
    new.output = rise - rate * step
    return new


def check_constrained(f: Function, claim: Json, lower: Json, upper: Json) -> str:
    """Rule (constraints and sharp minima). A tangent is a limit of (y - x) / t for feasible points
    y, as t falls to 0. The point x is B-stationary if f(d) >= 0 for all tangents d, and sharp if
    f(d) > 0 for all but 0. A constraint is active if it is 0 at x. With c for its slope, the
    violation v sums |c| for equations and relu(c) for inequalities. So a tangent has v(d) = 0."""
    require(claim["notion"] in ("frechet", "sharp"), "constraints allow only frechet and sharp")
    require((claim["eps"], claim["lower_sq"], claim["upper_sq"]) == (0, 0, math.inf), "no distance")
    given = claim["verdict"], lower and lower["type"], upper and upper["type"]
    allowed = ("stationary", None, "penalty"), ("not-stationary", "tangent", None)
    require(given in allowed, "the evidence does not fit the verdict")
    is_sharp = claim["notion"] == "sharp"
    (penalty if upper else tangent)(f, is_sharp, upper or lower)
    return ("" if upper else "not ") + ("a sharp minimum" if is_sharp else "B-stationary")


def penalty(f: Function, is_sharp: bool, evidence: Json) -> None:
    """Rule (penalty). Let N be the sum over all nodes of the node minus the mean of its arms. N is
    positive, except where all arms tie. If f + weight v - margin N is nowhere negative, a tangent d
    has f(d) >= margin N(d). That is positive if the margin is, and all arms tie only at d = 0."""
    g, weight, margin = f.restrict(f.output, f.violation), evidence["weight"], evidence["margin"]
    require(weight >= 0 and margin >= 0, "the weight or the margin is negative")
    require(not is_sharp or (margin > 0 and rank(g.ties()[1]) == g.n), "the margin is not a norm")
    spread = total(symbol(s) - Fraction(1, len(g.arms(s))) * total(g.arms(s)) for s in g.nodes)
    g.output += weight * f.violation - margin * spread
    check_nonnegative(g, evidence["proof"])


def tangent(f: Function, is_sharp: bool, evidence: Json) -> None:
    """Rule (tangent). Let v(d) = 0, and take slopes at d, which drops the constraints with c < 0.
    Do the same at a vector w. Of what remains, hold at 0 the linear parts of the constraints that
    are not curved, and of all arms below constraints. Along that space, near u = d + e w for small
    e > 0, only the curved constraints move. If their linear parts are independent on it, Brouwer's
    theorem gives feasible points x + t (u + o(1)). So u is a tangent, and so is its limit d."""
    d, w, v = evidence["direction"], evidence["inward"], f.restrict(f.violation)
    require(d and (f(d) <= 0 if is_sharp else f(d) < 0), "the direction does not descend")
    for vector in (d, w):
        require(v(vector) == 0, "a vector breaks a constraint")
        v = v.derivative(v.output, vector)
    left, zero = v.restrict(v.output).nodes, dict.fromkeys(v.nodes, Form())
    held = [arm.substitute(zero) for s in left if s not in f.curved for arm in left[s]]
    free = [left[s][0].substitute(zero) for s in left if s in f.curved]
    require(not free or rank(held + free) == rank(held) + len(free), "no constraint qualification")


# Part 4. Proofs that a function is nowhere negative


def check_nonnegative(f: Function, proof: Json) -> None:
    """Rule (sums). A function is nowhere negative if, after merges, it is a sum of goals that are
    nowhere negative. Each part shows this of its goal: by refutation, rays, boxes or cuts."""
    rules = {"boxes": boxes, "cuts": cuts, "rays": rays}
    f, parts = merge(f, proof["merges"]), proof["parts"]
    require(total(p["goal"] for p in parts) == f.output, "the goals do not sum to the function")
    for k, part in enumerate(parts):
        if "type" in part:
            at(f"part {k}", rules[part["type"]], f.restrict(part["goal"]), part)
        else:
            at(f"part {k}", Refutation, f, part)


def merge(f: Function, merges: list[Json]) -> Function:
    """Rule (merges). If a switch z equals c times an earlier switch w, then |z| = |c| |w|, and its
    node is replaced by that multiple. With c = 0, z must be the zero form, and no w is needed."""
    new, wanted, replaced = Function(f.n), {s: rest for s, *rest in merges}, dict[int, Form]()
    require(len(wanted) == len(merges), "a node is merged twice")
    require(wanted.keys() <= f.nodes.keys(), "a merge names no node")
    for s, original in f.nodes.items():
        node = [form.substitute(replaced) for form in original]
        if s in wanted:
            into, c = wanted[s]
            target = new.nodes.get(into, []) if c else [Form()]
            require(len(target) == 1, f"node {s} is not merged into an earlier switch")
            require(node == [c * w for w in target], f"node {s} is not that multiple")
            replaced[s] = abs(c) * symbol(into)
        else:
            new.nodes[s] = node
    new.output = f.output.substitute(replaced)
    return new


class Refutation:
    """Rule (refutations). Suppose that the goal is negative at some point. There each of the
    part's Booleans, which count from 1, is true or false. A Boolean that is a node with two arms
    says arm 0 >= arm 1; one that is a form (an atom) says form < 0. The literal k says that Boolean
    k is true, and -k that it is false. (A number that names no Boolean may have any truth value; 0
    is false.) A clause says that one of its literals holds. Lemmas and then steps show that clauses
    hold at the point. The last clause is empty, so there is no such point."""

    def __init__(self, f: Function, part: Json) -> None:
        self.f, self.goal, self.facts, booleans = f, part["goal"], set[int](), part["booleans"]
        self.atoms = {k: b for k, b in enumerate(booleans, 1) if isinstance(b, Form)}
        self.booleans = {b: k for k, b in enumerate(booleans, 1) if isinstance(b, int)}  # by node
        self.clauses: dict[int, set[int]] = {}  # counted from 1
        require(all(len(self.f.arms(s)) == 2 for s in self.booleans), "a Boolean needs two arms")
        for k, lemma in enumerate(part["lemmas"], 1):
            at(f"lemma {k}", self.lemma, lemma["clause"], lemma["cases"], lemma.get("split"))
            self.clauses[k] = set(lemma["clause"])
        for k, (clause, hints) in enumerate(part["steps"], len(self.clauses) + 1):
            at(f"step {k}", self.step, clause, hints)
            self.clauses[k] = set(clause)
        require(self.clauses.get(len(self.clauses)) == set(), "the last clause is not empty")

    def lemma(self, clause: list[int], cases: list[Json], split: int | None) -> None:
        """Rule (lemmas). Suppose that all the literals of a clause are false. Then some
        inequalities, the rows, hold. If a positive combination of them, with a strict one among
        them, reads 0 < 0, the supposition is wrong. A lemma that splits on a node does this once
        for each arm, and may suppose that arm to be the largest; some arm is. A lemma with a
        single literal makes it a fact, which later lemmas may use."""
        require(len(cases) == (1 if split is None else len(self.f.arms(split))), "wrong case count")
        for case, weights in enumerate(cases):
            cited = [(w, *self.row(*name, largest=(split, case))) for name, w in weights.items()]
            for weight, _, _, needs in cited:
                require(weight > 0, "a multiplier is not positive")
                require(not needs or -needs in clause or needs in self.facts, "a literal is absent")
            require(not total(w * form for w, form, _, _ in cited), "the rows do not sum to 0")
            require(any(strict for _, _, strict, _ in cited), "no row is strict")
        if len(clause) == 1:
            self.facts.add(clause[0])

    def row(self, kind: str, k: int = 0, arm: int = 0, *, largest: Json) -> tuple[Form, bool, int]:
        """Rule (rows). With t for the value of node K, these are the rows, and when each holds.

            goal           goal < 0            always, by supposition
            atom K         form < 0            if Boolean K is true
            atom -K        -form <= 0          if Boolean K is false
            floor K ARM    arm - t <= 0        always, since t is the largest arm
            ceiling K ARM  t - arm <= 0        if a split or the node's Boolean picks that arm
            sign K         arm 0 - arm 1 < 0   if the node's Boolean is false

        Each row comes with whether it is strict, and with the literal that it needs, if any."""
        if kind == "goal":
            return self.goal, True, 0
        if kind == "atom":
            require(abs(k) in self.atoms, "a row names no atom")
            return (1 if k > 0 else -1) * self.atoms[abs(k)], k > 0, k
        arms = self.f.arms(k)
        require(0 <= arm < len(arms), f"node {k} has no arm {arm}")
        if kind == "floor":
            return arms[arm] - symbol(k), False, 0
        if kind == "ceiling" and (k, arm) == largest:
            return symbol(k) - arms[arm], False, 0
        require(k in self.booleans, f"node {k} has no Boolean")
        if kind == "ceiling":
            return symbol(k) - arms[arm], False, (1 if arm == 0 else -1) * self.booleans[k]
        return arms[0] - arms[1], True, -self.booleans[k]

    def step(self, clause: list[int], hints: list[int]) -> None:
        """Rule (steps). Suppose that all the literals of a new clause are false, and go through
        the earlier clauses that its hints name. If all but one of a clause's literals are false,
        that one is true. If all are false, the supposition is wrong, and the new clause holds."""
        require(all(hint in self.clauses for hint in hints), "a hint names no earlier clause")
        false = set(clause)
        for hint in hints:
            if not (left := self.clauses[hint] - false):
                return
            require(len(left) == 1, f"hint {hint} leaves several literals")
            false.add(-min(left))
        raise Rejected("the hints reach no conflict")


def rays(f: Function, part: Json) -> None:
    """Rule (rays). A node with a negative coefficient enters the goal as a minimum, which is
    concave if the negated arms are. Following these down, call a node convex if it is met with a
    positive coefficient. Writing out its arms gives the linear functions that it can equal. If
    only positive coefficients were replaced, it is their maximum, and they form a group; otherwise
    each two of them do. On a cone where every group has one fixed largest member, convex nodes are
    linear. So the goal is concave there, and nonnegative if it is so on the lines and edges that
    generate the cone. These cones cover the space. The norm is a group of pairs p and -p."""
    met = {(s, c > 0) for s, c in f.output.items()}
    for s in reversed(f.nodes):
        if (s, False) in met:
            met |= {(t, c < 0) for arm in f.arms(s) for t, c in arm.items()}
    convex = [s for s in f.nodes if (s, True) in met]
    require(part["norm"] in [None, *convex], "the norm is not a convex node")
    groups, walls, norm = [], set(), []
    for s in convex:
        group, is_maximum = {symbol(s)}, True
        for t in reversed(f.restrict(symbol(s)).nodes):
            is_maximum &= all(p[t] >= 0 for p in group)
            group = {p.substitute({t: arm}) for p in group for arm in f.arms(t)}
        if s == part["norm"]:
            require(is_maximum and all(-p in group for p in group), "the norm is not a norm")
            norm = [p for p in group if p and p[min(p)] > 0]
        elif is_maximum and len(group) > 2:
            groups.append(list(group))
        else:  # only the hyperplane on which the two are equal matters
            walls |= {1 / d[min(d)] * d for d in (p - q for p, q in combinations(group, 2))}
    groups += [[Form(), w] for w in walls]
    axes = [symbol(i) for i in f.used_variables()]
    lines = kernel(axes, norm + [p - group[0] for group in groups for p in group])
    for v in chain(lines, edges(kernel(axes, lines), groups, norm)):
        require(f(v) >= 0 and f(-v) >= 0, "a ray descends")


def edges(space: list[Form], groups: list[list[Form]], norm: list[Form]) -> Iterator[Form]:
    """Rule (edges). Orthogonally to the lines, an edge is fixed by independent equations between
    largest members of a group. We try all such ties, group by group. What freedom they leave is
    taken by the norm: either all its members are 0, or enough of them tie, and none with its own
    negation. To test more vectors than the edges does no harm."""
    yield from space if len(space) == 1 else kernel(space, norm)[:1]
    for p, *others in combinations(norm, len(space)) if len(space) > 1 else []:
        for tie in product(*[(p - q, p + q) for q in others]):
            yield kernel(space, tie)[0]
    left = len(norm) + sum(len(group) - 1 for group in groups)  # equations that may still come
    for i, group in enumerate(groups):
        left -= len(group) - 1
        for size in range(max(2, len(space) - left), len(space) + 1):
            for p, *others in combinations(group, size):
                if len(rest := kernel(space, [p - q for q in others])) == len(space) - len(others):
                    yield from edges(rest, groups[i + 1 :], norm)


def kernel(basis: list[Form], forms: Iterable[Form]) -> list[Form]:
    """A basis of those combinations of the given vectors at which all the forms are 0."""
    for form in forms:
        if pivot := next((v for v in basis if v @ form), None):
            basis = [v - (v @ form) / (pivot @ form) * pivot for v in basis if v is not pivot]
    return basis


def rank(vectors: list[Form]) -> int:
    axes = [symbol(i) for i in {*chain(*vectors)}]
    return len(axes) - len(kernel(axes, vectors))


def boxes(f: Function, part: Json) -> None:
    """Rule (boxes). By homogeneity, a goal is nowhere negative if it is so on the faces of a box
    around 0. Write maxima through absolute values, and count the variables that occur, then the
    switches, then the goal. Each is measured in units of its scale / G, and W holds G times their
    coefficients, rounded down. For each face, a tree in preorder halves the interval of a variable
    or splits on the sign of a switch. So every point of the face falls under some leaf."""
    g, n, scales, W = switches_only(f), len(f.used_variables()), part["scales"], {}
    place = {s: i for i, s in enumerate([*f.used_variables(), *g.nodes])}
    require(len(scales) == len(place) + 1 and min(scales) > 0, "a positive scale is missing")
    for k, (z,) in enumerate([*g.nodes.values(), [g.output]], n):
        W[k] = {place[s]: G * c * scales[place[s]] // scales[k] for s, c in z.items()}
    W[len(place)] = dict.fromkeys(place.values(), 0) | W[len(place)]
    cube, switches = dict.fromkeys(range(n), (-G, G)), set(range(n, len(place)))
    cases: Json = [(cube | {i: (end, end)}, {}) for i in reversed(cube) for end in (G, -G)]
    for entry in part["tree"]:
        require(cases, "the tree goes on after its last case")
        box, signs = cases.pop()
        if isinstance(entry, str):
            require(re.fullmatch(f"({HINT}( {HINT})*)?", entry), "a leaf is not a list of hints")
            hinted, values = integers(entry)[::2], integers(entry)[1::2]
            require(hinted == sorted({*hinted} & switches), "hints are not for rising switches")
            hints = dict(zip(hinted, values, strict=True))
            require(leaf_holds(W, dict(box), signs, hints), "a leaf's bound is negative")
        elif entry in box:
            low, middle, high = box[entry][0], sum(box[entry]) // 2, box[entry][1]
            cases += [(box | {entry: half}, signs) for half in ((middle, high), (low, middle))]
        else:
            require(entry in switches, "a split names no variable or switch")
            cases += [(box, signs | {entry: sign}) for sign in (1, -1)]
    require(not cases, "the tree leaves a case open")


def leaf_holds(W: Json, ends: Json, signs: dict[int, int], hints: dict[int, int]) -> bool:
    """Rule (a leaf of boxes). Each switch z in turn gets an interval; if that is empty, so is the
    case. On it, below z <= G |z| <= above z + G lift, since |below| <= G and the right side holds
    at both ends. A hint picks another `below`, or a `push` with push z >= 0. To bound a form from
    below, replace each |z| by one of these lines, subtract push z, and replace z by its form. What
    is left is linear on a box. Let `reach` be the sum of the largest absolute values of the symbols
    met. Rounding all a costs at most reach, and so does rounding all m; rounding W costs at most
    reach / G for each unit of `mass`. The bound subtracts all three."""

    def least(k: int, side: int) -> int:  # a lower bound on side * z[k]
        A, bound, mass, reach = {i: side * G * w for i, w in W[k].items()}, 0, G, 0
        for i in (i for i in reversed(range(k)) if i in A):
            a, reach = A[i] // G, reach + max(map(abs, ends[i]))
            if i not in W:  # a variable
                bound += min(a * end for end in ends[i])
                continue
            m = a * (below[i] if a >= 0 else above[i]) // G - push.get(i, 0)
            bound, mass = bound + min(a, 0) * lift[i], mass + abs(m)
            A |= {j: A.get(j, 0) + m * w for j, w in W[i].items()}
        return int(bound - reach * (mass // G + 3)) // G

    *switches, goal = W
    below, above, lift, push = {}, {}, {}, dict[int, int]()
    for k in switches:
        low = max(least(k, 1), 0 if signs.get(k) == 1 else -math.inf)
        high = min(-least(k, -1), 0 if signs.get(k) == -1 else math.inf)
        if low > high:
            return True
        ends[k], below[k] = (low, high), G if low + high >= 0 else -G
        above[k] = G * (high + low) // (high - low) if low < 0 < high else below[k]
        lift[k] = -(min(above[k] * end - G * abs(end) for end in ends[k]) // G)
    push = {k: signs[k] * max(v, 0) * 4096 for k, v in hints.items() if k in signs}
    below |= {k: max(-G, min(v * 4096, G)) for k, v in hints.items() if k not in signs}
    return least(goal, 1) >= 0


def cuts(f: Function, part: Json) -> None:
    """Rule (cuts). Suppose that the goal is negative at d. Scale d so that the largest gauge is 1;
    the gauges are the listed forms, and -x / s and x / s for each variable x and its scale s. Then
    these rows are at most 0: the goal, each arm minus its node, and each gauge minus 1. A tree in
    preorder splits on which gauge is 1, on which arm a node equals, or on which side of a bound a
    form lies, and each case adds a row. So all rows of some leaf hold. But each leaf has a positive
    combination of them that is positive over the ranges, or is at least 0 and includes the goal."""
    ends, sides = ranges(f, part["scales"], part["lines"])
    gauges, kept = part["gauges"] + sides, ends.keys() - {-1}
    require(all(g.keys() <= kept for g in gauges), "a gauge has a symbol that the goal lacks")
    floors = [arm - symbol(s) for s in f.nodes for arm in f.arms(s)]
    cases = [[f.output, *floors, *(g - ONE for g in gauges)]]  # the rows of each that is open
    for entry in part["tree"]:
        require(cases, "the tree goes on after its last case")
        held, added = cases.pop(), []
        if entry is None:
            added = [ONE - g for g in gauges]
        elif isinstance(entry, int):
            added = [symbol(entry) - arm for arm in f.arms(entry)]
        elif isinstance(entry, dict):
            require(entry["form"].keys() <= kept, "a split has a symbol that the goal lacks")
            added = [side * (entry["form"] - entry["bound"] * ONE) for side in (-1, 1)]
        else:
            require(re.fullmatch(f"{CITED}( {CITED})*", entry), "a leaf is not a list of rows")
            cited, weights = ([*map(int, entry.split()[k::2])] for k in (0, 1))
            require(max(cited) < len(held), "a leaf cites a row that its case lacks")
            margin = total(w * held[k] for k, w in zip(cited, weights, strict=True)).interval(ends)
            require(margin[0] >= 0 if 0 in cited else margin[0] > 0, "a leaf has no margin")
        cases += [[*held, row] for row in reversed(added)]
    require(not cases, "the tree leaves a case open")


def ranges(f: Function, scales: list[Fraction], lines: list[Form]) -> tuple[Json, list[Form]]:
    """Rule (ranges for cuts). If the goal is 0 and all arms tie at a vector, it is constant along
    that line. A line's pivot is its last variable. Moving d along the lines, last pivot first,
    makes every pivot 0. Once d is scaled, any other variable is at most its scale in size, and a
    node is no larger in size than its arms can be."""
    variables = f.used_variables()
    require(len(scales) == len(variables), "the scales do not match the variables")
    require(all(scale > 0 for scale in scales), "a scale is not positive")
    ends = {x: (-s, s) for x, s in zip(variables, scales, strict=False)}
    sides = [1 / end * symbol(x) for x in ends for end in ends[x]]
    for line in lines:
        require(line and line.keys() <= {*variables}, "a line is not in the goal's variables")
        require(any(ends[max(line)]), "two lines have one pivot")
        require(not any(form @ line for form in f.ties()[1]), "arms differ along a line")
        require(f(line) == 0, "the goal changes along a line")
        ends[max(line)] = Fraction(0), Fraction(0)
    for s in f.nodes:
        reach = max(arm.interval(ends)[1] for arm in f.arms(s))
        ends[s] = -reach, reach
    return ends | {-1: INTERVALS[-1]}, sides


# Part 5. Reading the files

LARGEST_SIZE, LARGEST_EXPONENT = 30_000_001, 1000  # or a few characters could fill the memory
NUMBER = re.compile(r"[-+]?(\d+\s*/\s*0*[1-9]\d*|(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?)", re.ASCII)
HINT, CITED = "-?[0-9]{1,9} -?[0-9]{1,9}", "[0-9]{1,9} [1-9][0-9]*"
ELEMENTARY = ("sqrt", "exp", "log", "sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh")
DEFAULTS: Json = {"two-layer": {"loss": "squared"}, "program": {"constraints": []}}
ROW_NUMBERS = {"goal": 0, "floor": 2, "ceiling": 2, "sign": 1, "atom": 1}


def read(shape: Any, value: Json) -> Json:
    """Read JSON of a shape: a list [shape], a tuple of shapes, a set of allowed values, an object
    of shapes (a key that ends in ? may be missing or null), a type, or a function's to read."""
    if isinstance(shape, type):
        require(isinstance(value, shape), f"expected a {shape.__name__}")
    elif isinstance(shape, set):
        require(repr(value) in map(repr, shape), f"expected one of {sorted(shape)}")
    elif isinstance(shape, list | tuple):
        shapes = shape * len(read(list, value)) if isinstance(shape, list) else shape
        require(len(read(list, value)) == len(shapes), f"expected {len(shapes)} entries")
        return [at(f"[{i}]", read, s, value[i]) for i, s in enumerate(shapes)]
    elif isinstance(shape, dict):
        result = dict.fromkeys(key.rstrip("?") for key in shape)
        require(read(dict, value).keys() <= result.keys(), f"only {', '.join(result)} may be keys")
        for key, name in zip(shape, result, strict=True):
            if key == name or value.get(name) is not None:
                require(name in value, f"the key {name} is missing")
                result[name] = at(name, read, shape[key], value[name])
        return result
    return value if isinstance(shape, type | set) else shape(value)


def number(value: Json) -> Fraction:
    """An integer, "p/q", or a decimal, which means what it spells."""
    text = str(value).strip()
    require(NUMBER.fullmatch(text), "expected a number")
    require(abs(int(text.lower().partition("e")[2] or 0)) <= LARGEST_EXPONENT, "a huge exponent")
    return Fraction("".join(text.split()))


def integer(value: Json) -> int:
    require(type(value) is int and abs(value) < 2**31, "expected a 32-bit integer")
    return int(value)


def index(value: Json, size: int) -> int:
    i = number(value)
    require(i.denominator == 1 and 0 <= i < size, f"expected an integer from 0 to {size - 1}")
    return int(i)


def vector(entries: Json, length: int | None = None) -> Form:
    require(entries is None or length in (None, len(entries)), f"a vector needs {length} entries")
    return Form(enumerate(entries or []))


def matrix(value: Json) -> Json:
    """Rows and width, from the rows or the nonzero entries. An empty list fits any width."""
    if not isinstance(value, dict):
        listed = read([[number]], value)
        return [vector(row, len(listed[0])) for row in listed], len(listed[0]) if listed else 0
    value = read({"shape": (number, number), "entries": [(number, number, number)]}, value)
    m, n = (index(side, LARGEST_SIZE) for side in value["shape"])
    filled: dict[int, dict[int, Fraction]] = {}
    for i, j, c in value["entries"]:
        require(j not in filled.setdefault(index(i, m), {}), "an entry is given twice")
        filled[int(i)][index(j, n)] = c
    return [Form(filled.get(i, {}).items()) for i in range(m)], n


def rows(M: Json, m: int, n: int | None = None) -> Json:
    """The rows of a matrix that must have m rows and n columns. A missing matrix is zero."""
    forms, columns = M or ([Form()] * m, n)
    require(len(forms) == m, f"a matrix needs {m} rows")
    require(not forms or n in (None, columns), f"a matrix needs {n} columns")
    return forms


def unflatten(value: Json, m: int, n: int) -> Json:
    """The tools of automatic differentiation may give a matrix as one list, row after row."""
    if isinstance(value, list) and not any(isinstance(entry, list) for entry in value):
        require(len(value) == m * n, f"a flat matrix needs {m * n} entries")
        value = [value[i * n : (i + 1) * n] for i in range(m)]
    return matrix(value)


def one_row(value: Json) -> list[Fraction]:
    M = unflatten(value, 1, len(value) if isinstance(value, list) else 0)
    return [rows(M, 1)[0][j] for j in range(M[1])]


def named_nodes(variables: Json, nodes: Json) -> Json:
    """All the nodes, a reader of forms in their names, and the operation of each smooth node."""
    if type(variables) is int:
        variables = [f"x{i}" for i in range(index(variables, LARGEST_SIZE))]
    f, names, smooth = Function(len(read([str], variables))), {"1": ONE}, {}

    def define(name: str, meaning: Form) -> None:
        require(name[:1].isidentifier(), "a name starts with no letter")
        require(name not in names, f"the name {name!r} is used twice")
        names[name] = meaning

    def form(terms: Json) -> Form:
        if not isinstance(terms, dict):
            is_name = isinstance(terms, str) and terms[:1].isidentifier()
            terms = {terms: 1} if is_name else {"1": terms}
        require(terms.keys() <= names.keys(), "a name is not defined above")
        return total(number(c) * names[name] for name, c in terms.items())

    def add_node(node: Json) -> None:
        key = read(set(shapes), min(read(dict, node).keys() - {"name"}, default=None))
        name, given = read({"name": str, key: shapes[key]}, node).values()
        if key in ("power", "abs_power"):
            require(given[1].is_rational() and given[1], "an exponent must be a nonzero number")
            require(key == "power" or given[1][-1] > 1, "this exponent must be above 1")
        if key not in kinks:
            smooth[f.n + len(f.nodes)] = key
        define(name, kinks.get(key, f.node)(given))

    kinks: Json = {"abs": f.node, "relu": f.relu, "linear": f.max, "max": f.max, "min": f.min}
    shapes: Json = dict.fromkeys(["abs", "linear", *ELEMENTARY], lambda terms: [form(terms)])
    shapes |= dict.fromkeys(["product", "quotient", "power", "abs_power"], (form, form))
    shapes |= {"relu": form, "max": [form], "min": [form], "norm": [form], "where": (form,) * 3}
    for i, name in enumerate(variables):
        define(name, symbol(i))
    at("nodes", read, [add_node], nodes)
    return f, form, smooth


def read_problem(document: Json) -> tuple[str, Function]:
    N, M, ANY = [number], matrix, object
    point: Json = {"point?": N}
    common = {"dialect": str, "J": one_row, "Y": one_row, "Z": ANY, "L?": ANY, "z?": N}
    named = {"variables": ANY, "nodes": list, "output": ANY} | point
    kinds: Json = {
        "abs-linear": (abs_linear, {"a": N, "b": N, "Z": M, "L?": M, "c?": N} | point),
        "abs-normal": (abs_normal, common | {"b?": ANY, "c?": N, "cy?": ANY, "cz?": N} | point),
        "graph": (graph, named),
        "max-min": (max_min, {"A": M, "groups": [N], "b?": N} | point),
        "nnt": (nnt, {"Y": M, "groups": [N], "u": N, "w": N}),
        "plt": (plt, {"Y": M, "groups": [N]} | point),
        "program": (program, named | {"constraints": [dict]}),
        "two-layer": (two_layer, {"X": M, "y": N, "u": N, "W": M, "loss": {"squared"}}),
    }
    header = {"kind": set(kinds), "version": {1}, "provenance": dict, "comment": ANY}
    problem = {"kind": None, "version": 1, "provenance": {}, "comment": ""} | read(dict, document)
    kind = read(header, {key: problem.pop(key) for key in header})["kind"]
    build, shape = kinds[kind]
    return kind, build(**read(shape, DEFAULTS.get(kind, {}) | problem))


def coefficients(value: Json, read_key: Callable[[str], Any]) -> Json:
    result = {read_key(key): number(c) for key, c in read(dict, value).items()}
    require(len(result) == len(value), "one key is spelled in two ways")
    return result


def form(value: Json) -> Form:
    require(all(re.fullmatch("[0-9]{1,11}", key) for key in read(dict, value)), "expected indices")
    return Form(coefficients(value, int).items())


def integers(text: Json) -> list[int]:
    require(re.fullmatch(r"\s*([-+]?\d+(\s+|$))*", read(str, text), re.ASCII), "expected integers")
    return [integer(int(word)) for word in text.split()]


def read_certificate(document: Json) -> Json:
    def row(name: str) -> Json:
        kind, _, cited = name.partition(" ")
        require(ROW_NUMBERS.get(kind) == len(integers(cited)), f"{name!r} is not a row")
        return kind, *integers(cited)

    def step(text: Json) -> Json:
        entries = integers(text)
        require(0 in entries, "expected literals, 0 and hints")
        return entries[: entries.index(0)], entries[entries.index(0) + 1 :]

    def notion(name: Json) -> Json:
        return read(
            {"frechet", "limiting", "clarke", "sharp"}, str(name).lower().replace("\xe9", "e")
        )

    def part(value: Json) -> Json:
        is_typed = "type" in read(dict, value) and document["version"] >= 2
        return read(typed if is_typed else refutation, value)

    def either(usual: Json, **others: Json) -> Json:  # the other shapes are for these Python types
        return lambda value: read(others.get(type(value).__name__, usual), value)

    def by_type(**cases: Json) -> Json:
        return lambda v: read({"type": str} | cases[read({*cases}, read(dict, v).get("type"))], v)

    lemma = {"clause": [integer], "cases": [lambda v: coefficients(v, row)], "split?": integer}
    merges, booleans = [(integer, integer, number)], [either(integer, dict=form)]
    refutation = {"goal": form, "booleans": booleans, "lemmas": [lemma], "steps": [step]}
    box_trees = {"goal": form, "scales": [number], "tree": [either(str, int=int)]}
    cut = either(str, int=int, dict={"form": form, "bound": number}, NoneType=object)
    cut_trees = {"goal": form, "lines": [form], "scales": [number], "gauges": [form], "tree": [cut]}
    cones = {"goal": form, "norm": either(integer, NoneType=object)}
    typed = by_type(boxes=box_trees, cuts=cut_trees, rays=cones)
    proof = {"merges": merges, "parts": [part]}
    tree = [either(integer, dict=form, NoneType=object)]
    rate = {"goal": form, "rate": number, "proof": either(proof, list=tree, NoneType=object)}
    secant = {"direction": form, "merges": merges, "parts": [rate]}
    below = {"vector": form, "face": form, "proof": proof}
    bounds = {k: lambda b: math.inf if b == "inf" else number(b) for k in ("lower_sq", "upper_sq")}
    verdicts = {"stationary", "not-stationary", "unknown"}
    claim = {"notion": notion, "eps": number, "verdict": verdicts, **bounds}
    lower: Json = {"slopes": {"directions": [form]}, "secants": secant}
    upper = {"subgradient": below, "hull": {"points": [form], "weights": [number]}}
    if read(dict, document).get("version") == 3:
        lower["tangent"] = {"direction": form, "inward": form}
        upper["penalty"] = {"weight": number, "margin": number, "proof": proof}
    header = {"format": {"sat2stat-certificate"}, "version": {1, 2, 3}, "dimension": integer}
    evidence = {"lower?": by_type(**lower), "upper?": by_type(**upper)}
    return read(header | {"claim": claim} | evidence, document)


def parse(text: str) -> Json:
    def without_repeats(pairs: list[tuple[str, Json]]) -> Json:
        require(len(dict(pairs)) == len(pairs), "a key appears twice")
        return dict(pairs)

    return json.loads(text, parse_float=str, object_pairs_hook=without_repeats)


def judge(problem_text: str, proof_text: str) -> tuple[int, str]:
    """The exit code and the message for the texts of a problem and a certificate."""
    failure, label = BAD_INPUT, "error"
    try:
        kind, f = at("problem", read_problem, at("problem: not JSON", parse, problem_text))
        proof = at("certificate", read_certificate, at("certificate: not JSON", parse, proof_text))
        failure, label = INVALID, "invalid"
        require(proof["dimension"] == f.n, f"the problem has {f.n} variables")
        notion = proof["claim"]["notion"]
        require(kind != "nnt" or notion in ("frechet", "sharp"), f"nnt has no {notion} test")
        check = check_constrained if notion == "sharp" or f.is_constrained else check_claim
        return VALID, "valid: " + check(f, proof["claim"], proof["lower"], proof["upper"])
    except Rejected as error:
        return failure, f"{label}: {error}"


def text_of(path: str) -> str:
    with import_module(CODECS.get(Path(path).suffix, "io")).open(path, "rb") as file:
        data: bytes = file.read()
    return data.decode(json.detect_encoding(data), "replace")


def main(paths: list[str]) -> int:
    try:
        require(len(paths) == 2, "usage: check.py PROBLEM CERTIFICATE")
        code, message = judge(*map(text_of, paths))
    except Exception as error:  # a missing file, no memory: never a verdict
        code, message = BAD_INPUT, f"error: {str(error) or type(error).__name__}"
    print(message, file=sys.stderr if code == BAD_INPUT else sys.stdout)
    return code


if __name__ == "__main__":
    sys.set_int_max_str_digits(0)
    sys.exit(main(sys.argv[1:]))
