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
        if (present := target.get(symbol)) is None:
            target[symbol] = factor * coefficient
        elif total := present + factor * coefficient:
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
    result = dict(form)
    for symbol, value in [(s, result.pop(s)) for s in form if s in replacements]:
        add_into(result, value, replacements[symbol])
    return result


def primitive_factor(form: Form) -> Q:
    """The positive factor that turns the coefficients into coprime integers."""
    denominator = math.lcm(*{value.denominator for value in form.values()})
    return Q(denominator, math.gcd(*{value.numerator for value in form.values()}) or 1)


def primitive(form: Form) -> Form:
    return scaled(primitive_factor(form), form)


class Lines:
    """Groups nonzero forms that are multiples of one another."""

    def __init__(self) -> None:
        self._by_key: dict[object, Form] = {}
        self._by_support: dict[int, Form | None] = {}

    def first(self, form: Form) -> Form:
        """The first form seen on this form's line."""
        if len(form) > 4:
            # Long forms mostly differ in their symbols, which are far cheaper to hash.
            support = hash(frozenset(form))
            earlier = self._by_support.setdefault(support, form)
            if earlier is form:
                return form
            if earlier is not None:
                self._by_key[self._key(earlier)] = earlier
                self._by_support[support] = None
        return self._by_key.setdefault(self._key(form), form)

    @staticmethod
    def _key(form: Form) -> object:
        if len(form) == 1:
            return next(iter(form))
        lead = form[min(form)]
        # Doubling keeps -1 and -2 apart, which Python hashes alike.
        factor = 2 / lead
        return frozenset([(symbol, value * factor) for symbol, value in form.items()])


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
