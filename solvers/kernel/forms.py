"""Sparse rational linear forms. A form holds no zero, and is never changed once shared."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice
from operator import mul
from typing import TypeAlias

from solvers.kernel.rational import ONE, ZERO, Q

Form: TypeAlias = dict[int, Q]
"""Coefficients by symbol. Sparse vectors, such as directions, have the same type."""

_ZEROS = (ZERO,) * 4096


def add_into(target: Form, factor: Q, form: Form) -> None:
    """target += factor * form."""
    if not factor:
        return
    terms = form if factor == ONE else {symbol: factor * value for symbol, value in form.items()}
    if not target:
        target.update(terms)
        return
    for symbol, term in terms.items():
        if (present := target.get(symbol)) is None:
            target[symbol] = term
        elif total := present + term:
            target[symbol] = total
        else:
            del target[symbol]


def plus(base: Form, factor: Q, form: Form) -> Form:
    """base + factor * form."""
    total = dict(base)
    add_into(total, factor, form)
    return total


def combination(terms: Iterable[tuple[Q, Form]]) -> Form:
    total: Form = {}
    for factor, form in terms:
        add_into(total, factor, form)
    return total


def scaled(factor: Q, form: Form) -> Form:
    return {symbol: factor * value for symbol, value in form.items()} if factor else {}


def negated(form: Form) -> Form:
    return {symbol: -value for symbol, value in form.items()}


def dot(form: Form, values: Mapping[int, Q]) -> Q:
    total = ZERO
    for symbol, coefficient in form.items():
        if symbol in values:
            total += coefficient * values[symbol]
    return total


def squared_norm(form: Form) -> Q:
    return sum(map(mul, form.values(), form.values()), ZERO)


def substituted(form: Form, replacements: Mapping[int, Form]) -> Form:
    """The form with some symbols replaced, all at once, by other forms."""
    if not replacements or replacements.keys().isdisjoint(form.keys()):
        return form
    result = dict(form)
    for symbol, value in [(s, result.pop(s)) for s in form if s in replacements]:
        add_into(result, value, replacements[symbol])
    return result


def primitive_factor(form: Form) -> Q:
    """The positive factor that turns the coefficients into coprime integers."""
    denominator = math.lcm(*{value.denominator for value in form.values()})
    return Q(denominator, math.gcd(*{value.numerator for value in form.values()}) or 1)


def primitive(form: Form) -> Form:
    factor = primitive_factor(form)
    return form if factor == ONE else scaled(factor, form)


def sparse(values: Iterable[Q]) -> Form:
    remaining, start, form = iter(values), 0, Form()
    while chunk := tuple(islice(remaining, len(_ZEROS))):
        # Tuples skip identical objects at the speed of memory, so shared zeros cost very little.
        if chunk != _ZEROS:
            form.update((index, value) for index, value in enumerate(chunk, start) if value)
        start += len(chunk)
    return form


def dense(form: Form, length: int) -> list[Q]:
    values = [ZERO] * length
    for index, value in form.items():
        values[index] = value
    return values
