"""Objectives as people write them trace to the function that NumPy evaluates, or are refused."""

import math
import textwrap

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, sparse, special, stats
from scipy.spatial.distance import cdist

import sat2stat
from stationarity.functions.tracing import trace
from stationarity.near.check.arguments import region_from

RNG = np.random.default_rng(0)
A, b = RNG.normal(size=(60, 4)), RNG.normal(size=60)
NAMES = {"np": np, "math": math, "A": A, "b": b, "cdist": cdist, "zeros": np.zeros, "exp": math.exp}
NAMES |= {m.__name__[6:]: m for m in (integrate, linalg, optimize, sparse, special, stats)}
NAMES["mix"] = lambda a: np.sum(a * np.cos(1 + np.arange(np.size(a))).reshape(np.shape(a)))


def function_of(code):
    """A bar ends a line."""
    names = dict(NAMES)
    exec("def f(x):\n" + textwrap.indent(code.replace(" | ", "\n"), " "), names)
    return names["f"]


FOLLOWED = """
r = zeros(3); r[0] = x[0]; r[1:] += x[2:]; r[-1] *= x[1]; return mix(np.exp(r))
r = np.empty((2, 4)); r[0] = x; r[1, :2] = r[0, 2:]; r[1][2:] = 7; return mix(r)
r = np.zeros_like(x); v = r[1:]; r[:] = x; v[::2] *= 3; r += 1; return mix(r) * mix(v)
r = np.empty_like(x); r[1:] = x[:-1]; return mix(r[1:])
r = np.ones(4); s = r; c = r[[0, 1]]; e = r[0]; r -= x; c[0] = 5; return mix(s) + mix(c) * e
r = x.copy(); r[1:] += r[:-1]; r[[0, 0, 2]] += x[:3]; r[0], r[1] = r[1], r[0]; return mix(r) * x[0]
e = x[..., 1]; e *= 2; return mix(x)
return mix(x), sparse.csr_array(A).T @ np.sign(A @ x) + A.T.dot(A @ x > 0)
r = np.zeros(60) - b; s = r; r *= 2; r += A @ x; return mix(s)
r = np.full(2, np.nan); r[0] = x[0]; s = x * 1; s.fill(x[1]); return r[0] * mix(s)
top = -np.inf | for row in A: top = max(top, row @ x) | return min(float("inf"), top)
t = x[1:]; t *= 2; x[0] = 1; return mix(x)
r = b.copy(); r -= A @ x; r[r < 0] = 0; return mix(r)
r = np.eye(2); r[0, 1] = x[0]; k = np.zeros(2); k[1] = 2; return mix(r @ r) * int(k[1])
r = np.array([1.0, 2.0]); r[1] = x[0]; s = np.roll(x, 1); s[0] = 0; return mix(r) + mix(s)
r = np.zeros((2, 2)) | for i, row in enumerate(r): row += x[i] | return mix(r)
r = np.zeros(2, dtype=object); r[0] = x[1]; return r.sum()
return exp(x[0]) + math.log(1 + x[1] ** 2, 3) + math.hypot(*x) + math.fsum(e for e in x) * math.pi
return math.atan(x[0]) + math.pow(x[1], 2) + math.dist(x[:2], [1, 2]) + math.fabs(x[3])
return float(np.asarray(x, dtype=float).sum()) * isinstance(1.0, float) + np.ones(1, float)[0]
return mix(np.interp(x, [-1, 0.1, 0.7], [2, -1, 0.3])) + np.interp(x[0], [0], [3])
return mix(np.interp(b, [-1, 0, 0.3, 1], x))
return integrate.trapezoid(np.r_[1, x, 0:2], dx=0.5) + mix(np.trapezoid(A * x, b, axis=0))
return optimize.rosen(x) + mix(cdist([x], A)) + mix(cdist(A, x[None], "sqeuclidean"))
return mix(stats.norm.logpdf(b, x[0], scale=np.exp(x[1])))
p = np.exp(x); return mix(special.rel_entr(p, 2) + special.entr(p) * special.kl_div(3, p))
return mix(A.dot(x)) + mix(A.T.dot(A).dot(x)) + mix(np.asarray(A).dot(x))
return sum(max(0, 1 - t * (row @ x)) - (x @ row - t) ** 2 for row, t in zip(A, b))
return sum(np.linalg.norm(x - row) + np.sort(x * row)[1] - min(x * row) for row in A)
return sum(mix(x.reshape(2, 2) @ row.reshape(2, 2) - row.reshape(2, 2) @ x[:2]) for row in A)
s = x | for row in A: s = np.tanh(s) - row + s[::-1] / 4 | return mix(s)
return sum(np.where(row @ x > t, x[0], x * t).sum() for row, t in zip(A, b))
g = np.sign(x); g[x == 0] = 1; return mix(abs(x)), g
r = A @ x - b; m = r > 0; g = A[m].T @ r[m] / m.sum(); return float(mix(r)), g
g = np.zeros(4); m = abs(x) > 1; g[m] = np.sign(x[m]); g[~m] += x[~m]; return mix(x), g
k = np.argmax(A @ x); return np.max(A @ x), A[k]
g = np.zeros(4) | for i in range(4): |  if x[i] > 0: g[i] = 1 | return mix(x), g
return mix(x), np.linalg.solve(np.outer(x, x) + np.eye(4), x)
return mix(x), np.array([np.sign(x[0]), 1 if x[1] > 0 else -1, round(x[2]), x[3] // 1])
return mix(x), linalg.solve(np.outer(x, x) + np.eye(4), x)
return mix(x), [math.copysign(1, e) for e in x]
"""


@pytest.mark.parametrize("code", FOLLOWED.strip().splitlines())
def test_the_graph_gives_numpys_values(code):
    f, (first, *others) = function_of(code), np.random.default_rng(1).normal(size=(6, 4))
    traced = trace(f, first)
    for point in others:
        value = f(point.copy())
        assert traced(point) == pytest.approx(value[0] if type(value) is tuple else value, 1e-10)


REFUSED = {
    "r = np.empty(2); r[0] = x[0]; return r.sum()": "before it is set",
    "r = np.zeros(2, int); r[0] = x[0]; return r.sum()": "array of floats",
    "r = np.zeros(4); s = r.reshape(2, 2); s[0] = x[:2]; return r.sum()": "other views",
    "r = np.ones(2); s = np.array(r, copy=False); s[0] = x[0]; return r[0]": "array of floats",
    "g = x * 0 | for row in A: |  if row @ x > 0: g += row | return x[0], g": "without its grad",
    "r = x * 1; s = r.T; r[0] = 0; return s.sum()": "other views",
    "return np.interp(x[0], [1, 0], [0, 1])": "increase",
    "return np.interp(x[0], [0, 1], [0, 1], left=5)": "left",
    "return special.gammaln(x).sum()": "scipy.special.gammaln",
    "return stats.t.logpdf(x, 3).sum()": "line 2: .*logpdf .* formula",
    "return x[0], x[1]": "one number",
    "return np.sign(x).sum(), x": "line 2: numpy.sign",
    # Each of these is x.sum() around the point, and something else far away.
    "return (0 * x[0] if x[0] > 99 else x.sum()), x": "truth value",
    "r = x * 1; r[r > 99] *= 2; return r.sum(), x": "index cannot",
    "r = x * 1; v = r[1:]; v[np.sign(v - 99) > 0] = 0; return r.sum(), x": "sign",
    "r = x * 1; np.putmask(r, r > 99, 0); return r.sum(), x": "putmask",
    "r = x * 1; v = r.ravel('K'); v[v > 99] = 0; return r.sum(), x": "layout",
    "r = x * 1; v = r[np.argmax(x * 0) :]; v *= x < 99; return r.sum(), x": "argmax",
    "r = x * 1; np.minimum(r, 99, out=r); return r.sum(), x": "out=",
    "r = x * 1; np.clip(r, np.sign(x) - 99, 99, r); return r.sum(), x": "out=|sign",
    "r = x * 1; np.sign(x).clip(0, 0, r); return r.sum() * 0, x": "sign",
    "r = x * 1; r[:2].partition(0); return r.sum(), x": "partition",
}


@pytest.mark.parametrize("code", REFUSED)
def test_a_refusal_names_its_cause(code):
    with pytest.raises(sat2stat.InputError, match=REFUSED[code]):
        trace(function_of(code), np.arange(1.0, 5))


def signs(x, found):
    """Also notes neighbours of opposite sign, which only mixed answers to its `if` give."""
    s = [1.0 if entry > 0 else -1.0 for entry in x]
    found["pairs"] = [i for i in range(len(s) - 1) if s[i] != s[i + 1]]
    return np.array(s)


def by_a_side_effect(x):
    found = {}
    gradient = signs(x, found)
    return abs(x).sum() + sum(abs(x[i] - x[i + 1]) for i in found["pairs"]), gradient


def by_a_count(x):
    count = sum(1 for entry in x if entry > 99)
    return x.sum() + (count == 3), x


def by_another_name(x):
    r = x * 1
    same = r
    for entry in x:
        if entry > 99:
            same[0] = 0
    return r.sum(), x


@pytest.mark.parametrize("size", [4, 12])
@pytest.mark.parametrize("f", [by_a_side_effect, by_a_count, by_another_name])
def test_ifs_that_steer_the_value_far_from_the_point_are_refused(f, size):
    with pytest.raises(sat2stat.InputError, match="truth value"):
        trace(f, np.ones(size))


def test_too_many_ifs_in_a_gradient_are_refused_with_a_way_out():
    with pytest.raises(sat2stat.InputError, match="return the value without its gradient"):
        trace(lambda x: (abs(x).sum(), signs(x, {})), np.ones(11))


def test_a_refusal_names_the_call_that_the_user_wrote():
    def f(x):
        return abs(linalg.svdvals(np.outer(x, x))[0])

    with pytest.raises(
        sat2stat.InputError, match=r"spellings.py, line \d+: linalg.svdvals .* sing"
    ):
        trace(f, np.ones(2))


@pytest.mark.parametrize(
    "product",
    [
        "A.dot(x)",
        "np.asarray(A).dot(x)",
        "sparse.csr_array(A).dot(x)",
        "np.array([row.dot(x) for row in A])",
        "np.array([sum(A[i, j] * x[j] for j in range(4)) for i in range(60)])",
    ],
)
def test_the_spelling_does_not_decide_the_size(product):
    assert len(trace(function_of(f"return abs({product} - b).sum()"), np.ones(4)).nodes) < 40


def test_a_witness_of_the_literal_graph_checks_against_the_code():
    f = function_of("return sum(abs(row @ x - t) for row, t in zip(A, b))")
    witness = sat2stat.certify(f(sat2stat.variables(4)), np.ones(4)).witness
    assert witness.function != trace(f, np.ones(4)).digest
    assert sat2stat.check_certificate(f, witness)
    assert not sat2stat.check_certificate(lambda x: 2 * f(x), witness)


@pytest.mark.parametrize(
    ("given", "rows"),
    [
        ({"type": "ineq", "fun": lambda x, c: c - x[1], "args": (2,)}, [[0, -1, -2, np.inf]]),
        ({"type": "eq", "fun": lambda x: x.mean() / 3 - 1, "jac": None}, [[0.5, 0.5, 3, 3]]),
        ({"type": "eq", "fun": lambda x: (x[0], 1 - x[1])}, [[1, 0, 0, 0], [0, -1, -1, -1]]),
        (optimize.NonlinearConstraint(lambda x: x + 1, [0, 1], 5), [[1, 0, -1, 4], [0, 1, 0, 4]]),
    ],
)
def test_linear_code_gives_its_rows(given, rows):
    region = region_from(None, given, (2,))
    matrix = sparse.coo_array((region.entries, (region.rows, region.columns)), (len(region), 2))
    assert np.column_stack([matrix.toarray(), region.lower, region.upper]).tolist() == rows


@pytest.mark.parametrize(
    ("fun", "message"),
    [
        (lambda x: 1 - x @ x, "not linear"),
        (lambda x: 1 - abs(x), "not linear"),
        (lambda x: 0.1 * (0.3 * x[0] + x[1] * 0.7) + x[0] - 0.9, "rounding"),
        (lambda x: x[0] + isinstance(x, np.ndarray), "traced form"),
    ],
)
def test_other_constraints_are_refused(fun, message):
    with pytest.raises(sat2stat.InputError, match=f"constraints.*{message}"):
        region_from(None, {"type": "ineq", "fun": fun}, (2,))
