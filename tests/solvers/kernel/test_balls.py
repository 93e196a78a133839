"""Balls hold what exact rationals, or FLINT at 2,500 bits, give at their corners, and are tight."""

import operator

import flint
import numpy as np
import pytest
from gmpy2 import mpq

from solvers.kernel.balls import Balls, scatter, signed_power

exact = np.frompyfunc(mpq, 1, 1)
KINDS = ("plain", "doubles", "scaled", "extreme", "wide", "edges", "edge doubles")
TIGHT = ("plain", "doubles", "scaled")
SPECIAL = [0.0, 1.0, -1.0, 5e-324, -3e-310, 1e-300, 1e300, 2.0**-400, 1 - 2.0**-53]


def edge_doubles(rng, shape):
    """Any exponent, often near a threshold; fractions with long runs of equal bits, for ties."""
    near = rng.choice([-1074, -1048, -1022, -970, -537, -400, -200, 0, 512, 996, 1023], shape)
    near = near + rng.integers(-30, 31, shape) * rng.integers(0, 2, shape)
    exponents = np.where(rng.random(shape) < 0.25, rng.integers(-1074, 1024, shape), near)
    bits = 2.0 ** -rng.integers(1, 53, (2, *shape))
    shapes = [np.ones(shape), 1 + bits[0], 2 - bits[0], 1.5 + bits[0] / 2 - bits[1] / 2]
    shapes += [np.full(shape, 2 - 2.0**-52), rng.uniform(1, 2, shape), rng.uniform(1, 2, shape)]
    fractions = np.choose(rng.integers(0, len(shapes), shape), shapes)
    signs = rng.choice([-1, 0, 1], shape, p=[0.48, 0.04, 0.48])
    return signs * np.ldexp(fractions, np.clip(exponents, -1074, 1023))


def drawn(rng, kind, *shape):
    if kind == "edge doubles":
        return Balls.of(edge_doubles(rng, shape))
    if kind == "edges":
        high, low, radius = (edge_doubles(rng, shape) for _ in range(3))
        low = np.where(abs(low) < abs(high) / 2**55, low, high / 2**55 * rng.integers(-1, 2, shape))
        radius = np.where(abs(radius) < 1e300, abs(radius), 0) * (rng.random(shape) < 0.3)
        return Balls(high, low, radius)
    span = {"scaled": 15, "extreme": 300}.get(kind, 0)
    high = rng.normal(size=shape) * 10.0 ** rng.integers(-span, span + 1, shape)
    if kind == "doubles":
        return Balls.of(high)
    if kind == "extreme":
        high = np.where(rng.random(shape) < 0.3, rng.choice(SPECIAL, shape), high)
    low = high * rng.normal(size=shape) * rng.choice([0, 1e-16], shape)
    widths = [0, 1e-31] if kind in TIGHT else [0, 1e-20, 1e-5, 0.5, 3]
    return Balls(high, low, abs(high) * rng.choice(widths, shape))


def point(rng, balls):
    side = exact(rng.choice([-1, -1, 1, 1, 0, 0.3], balls.shape))
    return exact(balls.high) + exact(balls.low) + side * exact(balls.radius)


def assert_holds(balls, values):
    is_finite, values = balls.is_finite(), np.asarray(values, object)
    assert balls.shape == values.shape
    assert (balls.lower()[~is_finite] == -np.inf).all()
    assert (balls.upper()[~is_finite] == np.inf).all()
    balls, values = balls[is_finite], values[is_finite]
    assert (abs(exact(balls.high) + exact(balls.low) - values) <= exact(balls.radius)).all()
    assert (balls.high + balls.low == balls.high).all()
    bounds = zip(balls.lower(), values, balls.upper(), balls.magnitude(), strict=True)
    assert all(float(a) <= x <= float(b) and abs(x) <= float(m) for a, x, b, m in bounds)


BINARY = [operator.add, operator.sub, operator.mul, operator.truediv, np.maximum, np.minimum]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("function", BINARY)
def test_arithmetic(function, kind):
    rng = np.random.default_rng(0)
    a = drawn(rng, kind, 400)
    for b in (drawn(rng, kind, 400), Balls(-a.high, a.low / 3, a.radius), a):
        x, y, result = point(rng, a), point(rng, b), function(a, b)
        if function is operator.truediv:
            assert not result.is_finite()[y == 0].any()
            y = np.where(y == 0, 1, y)
        assert_holds(result, function(x, y))
        assert result.is_finite().mean() > 0.4
        if kind in TIGHT:
            is_sum = function in (operator.add, operator.sub)
            scale = abs(a.high) + abs(b.high) if is_sum else abs(result.high)
            assert (result.radius <= 1e-30 * scale).all()


ROWS = {
    "abs": abs,
    "sum": lambda a: a.sum(axis=0),
    "total": lambda a: a.sum(),
    "max": lambda a: a.max(axis=-1),
    "sort": lambda a: np.sort(a, axis=-1),
    "moves": lambda a: np.concatenate([a.T[::2].reshape(-1), np.broadcast_to(-a[0, 0], (2,))]),
    "square": lambda a: a**2,
    "fifth": lambda a: a**5,
    "cube": lambda a: a**3,
    "widened": lambda a: a.widened(5e-324) if isinstance(a, Balls) else a + mpq(5e-324),
    "one": lambda a: a**0,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ROWS)
def test_functions_of_one_array(name, kind):
    rng = np.random.default_rng(1)
    a = drawn(rng, kind, 30, 6)
    a = np.concatenate([a, -a, Balls(a.high[:, :1], a.high[:, :1] / 1e17 * rng.random((30, 6)), 0)])
    result, values = ROWS[name](a), ROWS[name](point(rng, a))
    assert_holds(result, values)
    if kind in TIGHT:
        assert (result.radius <= 1e-29 * abs(ROWS[name](abs(a.high))).max()).all()


@pytest.mark.parametrize("kind", KINDS)
def test_hull_scatter_and_norm(kind):
    rng = np.random.default_rng(2)
    a, b, places = drawn(rng, kind, 300), drawn(rng, kind, 1), rng.integers(0, 39, 300)
    x, sums = point(rng, a), exact(np.zeros(40))
    assert_holds(a.hull(b), x)
    assert_holds(a.hull(b), np.broadcast_to(point(rng, b), 300))
    np.add.at(sums, places, x)
    assert_holds(result := scatter(a, places, (4, 10)), sums.reshape(4, 10))
    for part in (slice(None), *(slice(i, i + 2) for i in range(40))):
        bound = a[part].norm_bound()
        assert bound == np.inf or (x[part] ** 2).sum() <= mpq(bound) ** 2
    if kind in TIGHT:
        assert (result.radius <= 1e-30 * scatter(abs(a.high), places, (4, 10))).all()
        assert a.norm_bound() == pytest.approx(np.linalg.norm(a.high), rel=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(7, 5, 3), (2, 1, 9), (1, 300, 2), (3, 3, 3), (2, 0, 2)])
def test_matrix_products(shape, kind):
    rng = np.random.default_rng(3)
    for other in KINDS:
        a, b = drawn(rng, kind, *shape[:2]), drawn(rng, other, *shape[1:])
        values = point(rng, a) @ point(rng, b) if shape[1] else np.zeros(shape[::2], int)
        assert_holds(a @ b, values)
        assert_holds(b.T @ a.T, values.T)
        assert (a @ b).is_finite().all() or {kind, other} - {*TIGHT, "wide"}


@pytest.mark.parametrize("inner", [3, 1023, 20_000])
def test_long_and_badly_scaled_products_are_tight(inner):
    rng = np.random.default_rng(4)
    rows, middle, columns = (10.0 ** rng.integers(-40, 40, n) for n in ((2, 1), inner, 2))
    a = rng.uniform(0.9, 1, (2, inner)) * rows * middle
    b = rng.uniform(0.9, 1, (inner, 2)) / middle[:, None] * columns
    assert_holds(result := Balls.of(a) @ b, exact(a) @ exact(b))
    assert (result.radius <= 1e-26 * result.high).all()
    terms = np.concatenate([a[0], -a[0], [1e-9]]) / abs(a[0]).max()
    assert_holds(total := Balls.of(terms).sum(), exact(terms).sum())
    assert total.radius < 1e-30


def test_large_arrays_are_cut_into_blocks_without_a_trace():
    rng = np.random.default_rng(5)
    a, b = drawn(rng, "plain", 9000, 3), drawn(rng, "plain", 3, 3)
    assert_holds((a * b[:1])[::97], point(rng, a[::97]) * point(rng, b[:1]))
    assert_holds((a @ b)[::97], point(rng, a[::97]) @ point(rng, b))
    a, b = rng.integers(-99, 99, (70, 2100)), rng.integers(-99, 99, (2100, 70))
    assert ((Balls.of(a) @ b).upper() == a @ b).all()


NAMES = "exp expm1 log log1p sqrt sin cos tan arctan sinh cosh tanh"
SMOOTH = {getattr(np, n): getattr(flint.arb, n.replace("arc", "a")) for n in NAMES.split()} | {
    (lambda a: a ** mpq(-2, 3)): lambda x: x.root(3) ** -2,
    (lambda a: a**-3): lambda x: 1 / (x * x * x),
    (lambda a: signed_power(a, mpq(1, 3))): lambda x: x.sgn() * abs(x).root(3),
    (lambda a: np.logaddexp(0.5, a)): lambda x: (x.exp() + flint.arb(0.5).exp()).log(),
}


@pytest.mark.parametrize("function", SMOOTH)
def test_elementary_functions(function, monkeypatch):
    rng = np.random.default_rng(6)
    monkeypatch.setattr(flint.ctx, "prec", 2500)
    for kind in ("plain", "extreme", "wide", "edges", "edge doubles"):
        a = drawn(rng, kind, 60)
        result, points = function(a), point(rng, a)
        assert result.is_finite().sum() > 5
        for i in np.flatnonzero(result.is_finite()):
            x = flint.arb(flint.fmpq(int(points[i].numerator), int(points[i].denominator)))
            value = SMOOTH[function](x)
            assert value.is_finite()
            assert not abs(value - result.high[i] - result.low[i]) > result.radius[i]
            assert kind != "plain" or result.radius[i] < 1e-28 * (1 + abs(result.high[i]))


def test_what_is_undefined_stays_so():
    across, one = Balls(0.5, 0, 0.5), Balls.of(1)
    huge = Balls.of(1.7e308)
    sources = [1 / across, np.log(across), np.sqrt(across), across ** mpq(3, 2), across**-2]
    sources += [np.tan(across + 1), np.log1p(-across), huge + huge, huge * 2, np.exp(one * 710)]
    sources += [Balls.of(x) for x in (np.inf, np.nan, 10**400)] + [Balls(0, 0, np.inf)]
    sources += [np.broadcast_to(huge, (2,)).sum(), huge[None] @ np.array([2.0])]
    for bad in sources:
        pair = np.concatenate([bad[None], one[None]])
        results = [f(bad) for f in SMOOTH] + [f(bad, 0.0) for f in BINARY]
        results += [f(0.0, bad) for f in BINARY] + [bad**0, abs(bad), bad.hull(1), bad.widened(1)]
        results += [pair.sum(), pair.max(), np.sort(pair), pair @ np.zeros(2), np.eye(2) @ pair]
        results += [scatter(pair, np.array([0, 0]), ())]
        assert all((r.lower() == -np.inf).all() and (r.upper() == np.inf).all() for r in results)
        assert pair.norm_bound() == np.inf


def test_exact_things_stay_exact():
    x = Balls.of(0.1)
    assert (x.lower(), x.upper(), (-x).magnitude()) == (0.1, 0.1, 0.1)
    zeros = [x - x, x * x - x**2, Balls(1, 0, 1) * 0, np.maximum(Balls(-9, 0, 8), 0.0), 0 / x]
    assert [zero.norm_bound() for zero in zeros] == [0] * 5
    assert (Balls(0.3, 0, 1) ** 2).lower() == 0 == abs(Balls(0.3, 0, 1)).lower()
    assert Balls([1, -50], 0, [0, 40]).max().radius == 0
    assert signed_power(Balls(1e-60, 0, 1e-60), mpq(1, 2)).magnitude() < 1.5e-30
    assert np.logaddexp(0.0, Balls.of([-1000.0, 1000.0])).high.tolist() == [0, 1000]


def test_conversions():
    numbers = np.array([mpq(1, 3), 2**70 + 1, mpq(1, 10**400), -(3**200), 0.1], object)
    assert_holds(Balls.of(numbers), exact(numbers))
    assert_holds(Balls.of(np.array([2**62 + 1])), [2**62 + 1])
    assert_holds(Balls.of([2**53 + 1, 0.5]), [2**53 + 1, mpq(1, 2)])
    assert_holds(mpq(1, 3) - Balls.of(2) * mpq(1, 7), mpq(1, 21))
    for misuse in (bool, float, np.asarray, np.floor, lambda a: a > 0, lambda a: a == 0):
        with pytest.raises(TypeError):
            misuse(Balls.of(1.0))


def test_a_product_of_doubles_that_underflows_is_enclosed():
    a = np.array(SPECIAL)
    assert_holds(Balls.of(a)[:, None] * a, exact(a)[:, None] * exact(a))


@pytest.mark.parametrize("function", [operator.mul, operator.truediv, np.matmul])
def test_subnormal_and_huge_numbers_together(function):
    tiny = np.ldexp([[1.0], [1.5], [1 + 2.0**-20], [-1.9]], np.arange(-1074, -1018)).reshape(-1, 1)
    huge = np.ldexp([[1 - 2.0**-53], [0.5 + 2.0**-27], [-0.7]], [700, 1000, 1024]).reshape(1, -1)
    other = 1 / huge if function is operator.truediv else huge
    result = function(Balls.of(tiny), other)
    assert result.is_finite().all()
    assert_holds(result, function(exact(tiny), exact(other)))


def test_rationals_of_any_size_are_enclosed():
    rng = np.random.default_rng(7)
    numbers = exact(edge_doubles(rng, (300,))) * mpq(2, 3) + exact(edge_doubles(rng, (300,))) / 7
    assert Balls.of(numbers).is_finite().all()
    assert_holds(Balls.of(numbers), numbers)
