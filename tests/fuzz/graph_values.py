"""Evaluate a graph at 400 bits in FLINT's balls. It shares no code with the table of operations."""

import functools
import math

import flint
import numpy as np
from flint import arb, fmpq

PRECISION = flint.ctx.workprec(400)


def ball(number):
    return arb(fmpq(*map(int, number.as_integer_ratio())))


def each(function, *arrays):
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def by_row(function, array):
    return np.array([function(list(row)) for row in array.reshape(-1, array.shape[-1])], object)


def _root(x, exponent):
    """For x >= 0, whose ball may reach below 0."""
    if x > 0:
        return x**exponent
    return arb(0) if x.is_zero() else arb(0).union(x.abs_upper() ** exponent)


def _power(node, base):
    p = node.data.item()
    return each(lambda x: math.prod([x] * int(p)) if p in (2, 3) else x ** ball(p), base)


def _scatter(node, terms):
    sums = np.full(node.size, arb(0), object)
    for place, term in zip(node.data.flat, terms.flat, strict=True):
        sums[place] += term
    return sums


def _sorted(row):
    for end in range(len(row), 0, -1):
        for i in range(1, end):
            row[i - 1 : i + 1] = row[i - 1].min(row[i]), row[i - 1].max(row[i])
    return row


def _abs_power(node, base):
    return each(lambda x: _root(abs(x), ball(node.data.item())), base)


def _p_norm(node, rows):
    p, k = map(ball, node.data)
    return by_row(lambda row: _root(sum(_root(abs(x), p) for x in row), k / p), rows)


def _where(test, above, other):
    return above if test > 0 else other if test <= 0 else above.union(other)


_RULES = {
    "take": lambda node, a: a.ravel()[node.data],
    "scatter": _scatter,
    "reshape": lambda _, a: a,
    "join": lambda _, *parts: [x for part in parts for x in part.flat],
    "sum": lambda _, a: by_row(sum, a),
    "matmul": lambda _, a, b: a.dot(b),
    "add": lambda _, a, b: a + b,
    "subtract": lambda _, a, b: a - b,
    "negative": lambda _, a: -a,
    "multiply": lambda _, a, b: a * b,
    "divide": lambda _, a, b: a / b,
    "power": _power,
    "abs_power": _abs_power,
    "arctan": lambda _, a: each(arb.atan, a),
    "softplus": lambda _, a: each(lambda x: x.exp().log1p(), a),
    "logsumexp": lambda _, a: by_row(lambda row: sum(x.exp() for x in row).log(), a),
    "abs": lambda _, a: each(abs, a),
    "relu": lambda _, a: each(lambda x: x.max(arb(0)), a),
    "max": lambda _, a: by_row(lambda row: functools.reduce(arb.max, row), a),
    "norm": lambda _, a: by_row(lambda row: _root(sum(x * x for x in row), arb(0.5)), a),
    "p_norm": _p_norm,
    "sharp_power": _abs_power,
    "sort": lambda _, a: by_row(_sorted, a),
    "where": lambda _, *arrays: each(_where, *arrays),
}


def value(node, known):
    """A node's entries. `known` holds the variables, and keeps what is computed."""
    if node not in known:
        arguments = [value(argument, known) for argument in node.arguments]
        if node.name == "constant":
            found = each(ball, node.data.astype(object))
        elif node.name in _RULES:
            found = _RULES[node.name](node, *arguments)
        else:
            found = each(getattr(arb, node.name), *arguments)
        known[node] = np.asarray(found, object).reshape(node.shape)
    return known[node]


def evaluator(function):
    """The function of a rational point. Call it under PRECISION."""
    constants = {}
    for node in function.nodes:
        if not node.varies:
            value(node, constants)

    def evaluate(point):
        known = {**constants, function.variables: each(ball, point)}
        return value(function.output, known).item()

    return evaluate
