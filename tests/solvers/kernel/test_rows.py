"""Arrays against plain fractions, with numbers on both sides of the int64 boundary."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from solvers.engines.normalise import lines
from solvers.kernel import rows as rows_module
from solvers.kernel.model import Model, evaluate
from solvers.kernel.rational import Q
from solvers.kernel.rows import Rows

EDGES = [2**power + step for power in (31, 32, 61, 62, 63, 64, 200) for step in (-1, 0, 1)]
SIZES = st.one_of(st.integers(1, 4), st.sampled_from([*EDGES, 3037000499, 3037000500]))
NUMBERS = st.builds(
    lambda sign, above, below: Q(sign * above, below),
    st.sampled_from([1, -1]),
    SIZES,
    st.one_of(st.just(1), SIZES),
)


def forms(symbols, **sizes):
    return st.lists(st.dictionaries(st.integers(0, symbols - 1), NUMBERS), **sizes)


def combined(terms):
    total = {}
    for weight, form in terms:
        for symbol, value in form.items():
            total[symbol] = total.get(symbol, 0) + Fraction(str(weight)) * Fraction(str(value))
    return {symbol: value for symbol, value in total.items() if value}


@given(forms(4, max_size=5), forms(3, min_size=4, max_size=4), st.sampled_from([2, 1000]))
def test_products_sums_and_substitutions(weights, table, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows_module, "_CHUNK_TERMS", chunk)
        product = Rows.of(weights) @ Rows.of(table)
    assert list(product) == [combined((w, table[i]) for i, w in row.items()) for row in weights]
    assert [product[i] for i in range(len(product))] == list(product)
    doubled = Rows.of(table) + Rows.of(table[::-1])
    assert list(doubled) == [combined([(1, table[i]), (1, table[~i])]) for i in range(4)]
    meanings = {1: table[0], 3: table[1]}
    replaced = Rows.of(weights).substituted(np.array([1, 3]), Rows.of(table[:2]))
    assert list(replaced) == [
        combined((w, meanings.get(s, {s: 1})) for s, w in row.items()) for row in weights
    ]


@given(forms(2, min_size=1, max_size=3), st.lists(NUMBERS, min_size=6, max_size=6), st.booleans())
def test_lines(bases, factors, any_sign):
    tail = dict.fromkeys(range(2, 2 + 20 * (len(bases) % 2)), Q(1))
    bases = [base | tail for base in bases]
    listed = [{s: f * v for s, v in bases[i % len(bases)].items()} for i, f in enumerate(factors)]

    def key(form):
        lead = form[min(form)] if form else 1
        return {s: v / (lead if any_sign else abs(lead)) for s, v in form.items()}

    keys = list(map(key, listed))
    found = lines(Rows.of(listed), any_sign=any_sign).first.tolist()
    assert found == list(map(keys.index, keys))


def test_a_collision_of_hashes_merges_nothing(monkeypatch):
    monkeypatch.setattr(rows_module, "_MIXERS", np.zeros(3, np.uint64))
    rows = Rows.of([{0: Q(1)}, {1: Q(1)}, {0: Q(2)}, {0: Q(1), 1: Q(1)}])
    assert lines(rows, any_sign=True).first.tolist() == [0, 1, 0, 3]


@given(st.data(), forms(2, min_size=1, max_size=1))
def test_waves_give_the_value_that_forms_give(data, point):
    nodes = {s: tuple(data.draw(forms(s, min_size=1, max_size=3))) for s in range(2, 5)}
    model = Model(2, nodes, data.draw(forms(5, min_size=1, max_size=1))[0])
    if (found := evaluate(model.table, point[0])) is None:
        assert max(value.denominator for form in model.forms() for value in form.values()) > 4
    else:
        assert found.last == model(point[0])


@given(forms(5, max_size=5), st.lists(st.tuples(st.integers(0, 4), NUMBERS), max_size=2))
def test_symbols_replaced_by_whole_multiples_or_by_nothing(rows, multiples):
    targets = [*({s: Q(value.numerator)} for s, value in multiples), {}, {}][:2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows_module, "_CHUNK_TERMS", 2)
        replaced = Rows.of(rows).substituted(np.array([1, 3]), Rows.of(targets))
    meanings = dict(zip([1, 3], targets, strict=True))
    expected = [combined((w, meanings.get(s, {s: 1})) for s, w in row.items()) for row in rows]
    assert list(replaced) == expected
    for form, below in zip(expected, replaced.denominators.tolist(), strict=True):
        assert below == math.lcm(*(value.denominator for value in form.values()))


@given(st.lists(NUMBERS, min_size=1, max_size=4))
def test_long_rows_that_repeat_their_numbers(values):
    form = dict(enumerate(values * 600))
    assert Rows.of([form])[0] == form
