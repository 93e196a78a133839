"""Sparse rational linear forms. A form holds no zero, and is never changed once shared."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from solvers.rational import ZERO, Q

Form: TypeAlias = dict[int, Q]
"""Coefficients by symbol. Sparse vectors, such as directions, have the same type."""


def add_into(target: Form, factor: Q, form: Form) -> None:
    """target += factor * form."""
    if not factor:
        return
    for symbol, coefficient in form.items():
        if symbol not in target:
            target[symbol] = factor * coefficient
        elif total := target[symbol] + factor * coefficient:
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


def substituted(form: Form, replacements: Mapping[int, Form]) -> Form:
    """The form with some symbols replaced, all at once, by other forms."""
    if not replacements or replacements.keys().isdisjoint(form.keys()):
        return form
    result = {symbol: value for symbol, value in form.items() if symbol not in replacements}
    for symbol, value in form.items():
        if symbol in replacements:
            add_into(result, value, replacements[symbol])
    return result


def primitive_factor(form: Form) -> Q:
    """The positive factor that turns the coefficients into coprime integers."""
    denominator = math.lcm(*{value.denominator for value in form.values()})
    return Q(denominator, math.gcd(*{value.numerator for value in form.values()}) or 1)


def primitive(form: Form) -> Form:
    return scaled(primitive_factor(form), form)


def line_key(form: Form) -> frozenset[tuple[int, Q]]:
    """Equal for two nonzero forms exactly when one is a multiple of the other."""
    lead = form[min(form)]
    return frozenset(form.items() if lead == 1 else [(s, v / lead) for s, v in form.items()])


def ratio(form: Form, parallel: Form) -> Q:
    """The factor with form = factor * parallel."""
    symbol = next(iter(parallel))
    return form[symbol] / parallel[symbol]


def sparse(values: Iterable[Q]) -> Form:
    return {index: value for index, value in enumerate(values) if value}


def dense(form: Form, length: int) -> list[Q]:
    values = [ZERO] * length
    for index, value in form.items():
        values[index] = value
    return values


def transposed(forms: Sequence[Form]) -> dict[int, Form]:
    """For each symbol, its coefficient in each form."""
    columns: dict[int, Form] = {}
    for index, form in enumerate(forms):
        for symbol, value in form.items():
            columns.setdefault(symbol, {})[index] = value
    return columns
