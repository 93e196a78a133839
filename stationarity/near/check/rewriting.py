"""The same function in a graph with kinks, where the traced one has a seam or the root of 0.

Each step is an identity of real numbers, found in exact arithmetic; docs/rules/near.md has the
reasons. Witnesses cite the result by its digest, so what this module builds is a stored format.
"""

from typing import Any

import numpy as np
from flint import fmpq, fmpq_mpoly_ctx

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.functions.function import Function
from stationarity.functions.node import Node, ancestry, constant, rationals
from stationarity.functions.notation import arithmetic, moves
from stationarity.functions.operations import NEARLY_ONE, Entrywise

_MOST_NODES = 200  # in the branches of one `where`; nested ones double
_MOST_ATOMS, _MOST_TERMS = 2000, 5_000_000  # of a polynomial's unknowns, and in expanding it
_LARGEST_FORM = 150  # unknowns; the exact factors of such a form take seconds
_LINEAR = ("take", "reshape", "join", "sum", "add", "subtract", "negative")
_AT_ZERO = {"exp": ONE, "cos": ONE, "cosh": ONE} | dict.fromkeys(
    ["expm1", "log1p", "sin", "tan", "arctan", "sinh", "tanh"], ZERO
)


def rewritten(function: Function, deadline: Deadline = NEVER) -> Function:
    new: dict[Node, Node] = {function.variables: function.variables}
    for old in function.nodes[1:]:
        deadline.check()
        node = Node(old.name, *(new[a] for a in old.arguments), data=old.data, shape=old.shape)
        found = None
        if node.varies and node.size:
            if node.name == "where":
                found = _without_seam(node)
            elif node.name == "sqrt":
                found = _euclidean_norm(node.arguments[0], deadline)
            elif node.name == "power" and 0 < node.data.item() < 1:
                found = _p_norm(node.arguments[0], node.data.item())
        new[old] = node if found is None else found
    # Last, since the steps above look for these powers.
    final: dict[Node, Node] = {function.variables: function.variables}
    for node in ancestry([function.variables, new[function.output]])[1:]:
        is_sharp = node.name == "abs_power" and node.varies and node.data.item() < 2
        name = "sharp_power" if is_sharp else node.name
        arguments = (final[argument] for argument in node.arguments)
        final[node] = Node(name, *arguments, data=node.data, shape=node.shape)
    return Function(function.variables, final[new[function.output]])


# Seams


def _without_seam(node: Node) -> Node | None:
    """where(a (u - t) > 0, P(u), Q(u)) = P(t + s) + Q(u - s) - P(t), with s = relu(a (u - t)) / a.

    It needs P(t) = Q(t).
    """
    test, *branches = node.arguments
    u, a, t = test, np.array(ONE, object), np.array(ZERO, object)
    while step := _affine(u):
        u, factor, shift = step
        a, t = a * factor, (t - shift) / factor
    if not u.varies or (nodes := _functions_of(u, branches)) is None:
        return None
    inputs = [u, *u.arguments] if u.name == "abs" else [u]
    exact: dict[Node, Any] = dict.fromkeys(inputs, t)
    for each in nodes:
        if (value := _exactly(each, [exact[argument] for argument in each.arguments])) is None:
            return None
        exact[each] = np.asarray(value, object)
    if not np.all(exact[branches[0]] == exact[branches[1]]):
        return None
    beyond = Node("divide", Node("relu", test), constant(a))
    sides = Node("add", constant(t), beyond), Node("subtract", u, beyond)
    parts = []
    for branch, side in zip(branches, sides, strict=True):
        new = dict.fromkeys(inputs, side)
        for each in nodes:
            new[each] = Node(each.name, *(new[n] for n in each.arguments), data=each.data)
        parts.append(new[branch])
    joined = Node("subtract", Node("add", *parts), constant(exact[branches[0]]))
    return moves.broadcast(joined, node.shape)


def _affine(node: Node) -> tuple[Node, Any, Any] | None:
    """The node as factor * argument + shift, entry by entry, with no factor of 0."""
    if node.name == "negative":
        return node.arguments[0], -ONE, ZERO
    if node.name not in ("add", "subtract", "multiply", "divide"):
        return None
    is_first = node.arguments[0].name == "constant"
    given, argument = node.arguments if is_first else node.arguments[::-1]
    if given.name != "constant":
        return None
    c = rationals(given)
    if node.name == "add":
        return argument, ONE, c
    if node.name == "subtract":
        return (argument, -ONE, c) if is_first else (argument, ONE, -c)
    if np.any(c == 0) or (node.name == "divide" and is_first):
        return None
    return argument, c if node.name == "multiply" else 1 / c, ZERO


def _functions_of(u: Node, outputs: list[Node]) -> list[Node] | None:
    """The nodes from u to the outputs, in order, if each entry depends on that of u alone.

    If u is abs(r), they may use r too, as long as the outputs are even in r.
    """
    is_odd = {u: False} | ({u.arguments[0]: True} if u.name == "abs" else {})
    nodes, waiting = list[Node](), [*outputs]
    while waiting:
        if (node := waiting.pop()) in is_odd:
            continue
        is_entrywise = isinstance(node.operation, Entrywise) or node.name in ("abs", "relu")
        if not (is_entrywise or node.name == "constant") or len(nodes + waiting) > _MOST_NODES:
            return None
        if missing := [argument for argument in node.arguments if argument not in is_odd]:
            waiting += [node, *missing]
            continue
        odd = [is_odd[argument] for argument in node.arguments]
        if not any(odd) or node.name in ("abs", "abs_power"):
            is_odd[node] = False
        elif node.name in ("multiply", "divide"):
            is_odd[node] = odd[0] != odd[1]
        elif node.name == "power" and node.data.item().denominator == 1:
            is_odd[node] = node.data.item() % 2 == 1
        elif node.name in ("add", "subtract", "negative") and all(odd):
            is_odd[node] = True
        else:
            return None
        nodes.append(node)
    return None if any(is_odd[node] for node in outputs) else nodes


def _exactly(node: Node, arguments: list[Any]) -> Any:
    """The value in rationals, or None if it is not known to be one."""
    match node.name:
        case "constant":
            return rationals(node)
        case "add" | "subtract" | "negative" | "multiply" | "abs":
            return node.operation.value(node, *arguments)
        case "divide" if np.all(arguments[1] != 0):
            return arguments[0] / arguments[1]
        case "relu":
            return (arguments[0] + abs(arguments[0])) / 2
        case "power" | "abs_power" if (p := node.data.item()) > 0:
            base = arguments[0] if node.name == "power" else abs(arguments[0])
            if p.denominator == 1 and p <= 8:
                return base ** int(p)
            return base if np.all((base == 0) | (base == 1)) else None
        case "log" if np.all(arguments[0] == 1):
            return ZERO
    return _AT_ZERO.get(node.name) if np.all(arguments[0] == 0) else None


# Roots


def _p_norm(base: Node, exponent: Q) -> Node | None:
    """(sum of abs(z)^p)^e is the p-norm of z to the power p e, which is nearly 1."""
    for node in reversed(ancestry([base])):
        if node.name in ("power", "abs_power") and (p := node.data.item()) > 1:
            is_norm = abs(p * exponent - 1) <= NEARLY_ONE
            if is_norm and (rows := arithmetic.roots(base, p)) is not None:
                return Node("p_norm", rows, data=np.array([p, p * exponent], object))
    return None


def _euclidean_norm(square: Node, deadline: Deadline) -> Node | None:
    """The root of a quadratic polynomial that is a sum of squares d (l . (atoms, 1))^2."""
    if (expanded := _expanded(square, deadline)) is None:
        return None
    atoms, polynomials = expanded
    norms = []
    for polynomial in polynomials:
        used = np.flatnonzero(np.array(polynomial.degrees(), int) > 0)
        if not 0 < len(used) <= _LARGEST_FORM:
            return None
        form = np.full((len(used) + 1,) * 2, ZERO, object)
        for powers, coefficient in polynomial.terms():
            places = np.repeat(np.arange(len(used)), [int(powers[k]) for k in used])
            i, j = [*places, -1, -1][:2]
            half = Q(int(coefficient.p), 2 * int(coefficient.q))
            form[i, j] += half
            form[j, i] += half
        if (factors := _squares(form, deadline)) is None:
            return None
        column = moves.reshape(Node("join", moves.take(atoms, used), constant(ONE)), (len(form), 1))
        rows = moves.flat(Node("matmul", constant(factors[1]), column))
        norms.append(arithmetic.norm(Node("multiply", Node("sqrt", constant(factors[0])), rows)))
    return moves.reshape(Node("join", *norms), square.shape)


def _squares(form: Any, deadline: Deadline) -> tuple[list[Q], list[Any]] | None:
    """The positive d and the rows l with form = sum of d l l^T, if it is semidefinite."""
    pivots, rows = [], []
    for _ in range(len(form)):
        deadline.check()
        if (pivot := form.diagonal().max()) <= 0:
            break
        row = form[form.diagonal().argmax()] / pivot
        at = np.flatnonzero(row)
        form[np.ix_(at, at)] -= np.outer(row[at] * pivot, row[at])
        pivots.append(pivot)
        rows.append(row)
    return None if np.any(form != 0) else (pivots, rows)


def _expanded(output: Node, deadline: Deadline) -> tuple[Node, list[Any]] | None:
    """The atoms, and each entry as a polynomial in them, if its degree is 2.

    An atom is an entry of a node that is no sum, product or square.
    """
    nodes, degrees, needed = ancestry([output]), dict[Node, int](), {output}
    atoms = []
    for node in reversed(nodes):
        if node in needed and node.name != "constant":
            if _is_polynomial(node):
                needed.update(node.arguments)
            else:
                atoms.append(node)
                degrees[node] = 1
    nodes = [node for node in nodes if node in needed and node not in degrees]
    count, terms = sum(atom.size for atom in atoms), 0
    for node in nodes:
        below = [degrees[argument] for argument in node.arguments]
        degree = max(below, default=0) if node.name in _LINEAR else sum(below)
        degrees[node] = degree * (2 if node.name in ("power", "abs_power") else 1)
        products = node.size * (node.arguments[0].shape[1] if node.name == "matmul" else 1)
        terms += products * min(count, _LARGEST_FORM) ** degrees[node]
    if max(degrees.values()) != 2 or count > _MOST_ATOMS or terms > _MOST_TERMS:
        return None
    ring = fmpq_mpoly_ctx.get(("a", count), "lex")
    unknowns = iter(ring.gens())
    values = {a: np.fromiter(unknowns, object, a.size).reshape(a.shape) for a in atoms}
    for node in nodes:
        deadline.check()
        if node.name == "constant":
            numbers = (fmpq(int(q.numerator), int(q.denominator)) for q in rationals(node).flat)
            value = np.fromiter(numbers, object, node.size)
        elif node.name in ("power", "abs_power"):
            value = values[node.arguments[0]] * values[node.arguments[0]]
        else:
            value = node.value(values)
        # NumPy would take a single polynomial for the list of its terms.
        value = value if isinstance(value, np.ndarray) else np.fromiter([value], object)
        values[node] = value.reshape(node.shape)
    return Node("join", *atoms), [ring.constant(0) + entry for entry in values[output].flat]


def _is_polynomial(node: Node) -> bool:
    if node.name in ("power", "abs_power"):
        return bool(node.data.item() == 2)
    if node.name == "divide":
        return node.arguments[1].name == "constant" and bool(node.arguments[1].data.all())
    return node.name in (*_LINEAR, "multiply", "matmul")
