"""The same code gives NumPy's values, and what cannot be followed is refused by name."""

import math
import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import special

import sat2stat
from stationarity.functions.tracing import trace

RNG = np.random.default_rng(0)
A, T = RNG.normal(size=(3, 4)), RNG.normal(size=(2, 4, 3))
TWICE = sp.coo_array(([1, 2, 3, 0.1], ([0, 0, 2, 1], [1, 1, 0, 3])), (3, 4))
NAMES = {"np": np, "sp": sp, "special": special, "math": math}
D = pd.DataFrame(A, columns=list("abcd"))
NAMES |= {"pd": pd, "D": D, "S": D.iloc[0], "R": D["a"], "Z": D.iloc[1, [2, 0, 3, 1]]}
NAMES |= {"M": A.view(np.matrix), "iadd": operator.iadd, "imul": operator.imul}
NAMES |= {"A": A, "T": T, "TWICE": TWICE, "inf": np.inf, "norm": np.linalg.norm}


def function_of(code):
    """x has the shape (2, 3, 4), m is a matrix, v and w are vectors, and u lies in (0, 1)."""
    parts = "x, x[0], x[1, 0], x[1, 1], 1 / (2 + x[1, 2] * x[1, 2])"
    return eval(f"lambda x: (lambda x, m, v, w, u: {code})({parts})", dict(NAMES))


def cases(text):
    return [code.strip() for line in text.splitlines() for code in line.split(";") if code.strip()]


SMOOTH = """exp expm1 exp2 log log1p log2 log10 sqrt square reciprocal sin cos tan arcsin arccos
arctan sinh cosh tanh arcsinh arctanh fabs positive negative"""
REDUCTIONS = "sum mean max min prod ptp var std median average"
AXES = ["", ", 1", ", axis=-1, keepdims=True", ", (2, 0)", ", (0, 2), keepdims=True", ", ()"]
SUPPORTED = [
    *(f"np.{name}(u)" for name in SMOOTH.split()),
    *(f"np.{name}(x{axes})" for name in REDUCTIONS.split() for axes in AXES),
    *(f"norm(x, {p}, {axis})" for p in (None, 1, 2, 3, 1.5, "inf", "-inf") for axis in (0, -1)),
    *(f"norm(x, {p}, (2, 0), True)" for p in (None, "'fro'", 1, -1, "inf", "-inf")),
    *(f"np.pad(m, (2, 5), '{mode}')" for mode in ("edge", "reflect", "symmetric", "wrap")),
    *(f"sp.{kind}(TWICE) @ m.T" for kind in ("csr_array", "csc_matrix", "lil_array", "dia_array")),
    *(
        f"np.{name}({pair}, '{mode}')"
        for name in ("convolve", "correlate")
        for pair in (
            "m.ravel(), w",
            "v, [1, 2, 4]",
            "[1, 3], v",
            "v, T.ravel()",
            "v, w",
            "v[:1], u",
        )
        for mode in ("full", "same", "valid")
    ),
    *cases("""
    max(v[0], 0); min(v); max(abs(e) for e in v); min([1, v[0], w[1]]); max(1, 2) * v
    np.convolve(v, [1, 2]); np.correlate(v, [1, 2]); np.stack([v, w], casting='same_kind')
    m * v; v / u; 2 / u; 1 - m; v**3; v**-2; u**0.5; u**-1.5; v**0; v**1; u**v; 2**v; u**A
    v ** np.array([[2], [0], [3]]); abs(v) ** [1, 1.5, 2, 1.5]; abs(m)[1] ** 1.5; abs(m).T ** 3
    np.maximum(v, 0) ** 1.5; np.maximum(m, 0)[0] ** 2; norm(m, axis=0) ** 2; norm(v) ** 3
    np.sqrt((m**2).sum(0)); (v @ v) ** 0.5; np.sqrt(v * v); np.sqrt(m**2 + v**2); np.sqrt(v**2 + 1)
    np.sqrt(np.mean(x**2, (0, 2))); np.sqrt(([0, 1, 2, 3] * m**2).sum(1)[::-1]); np.hypot(m, 2)
    np.sqrt(sum(e**2 for e in v) / 3); np.sqrt(u @ u[::-1]); np.sqrt(9 - u**2); np.arccosh(1 + u)
    np.logaddexp(0, v); np.logaddexp(v, 0 * A); np.logaddexp(m, v); np.logaddexp.reduce(m)
    special.expit(v); special.log_expit(v); special.logit(u); special.softplus(v)
    special.huber(0.5, x); special.xlogy(v, u); special.xlogy([0, 1, 2, 0], u * [-1, 1, 1, 0])
    special.logsumexp(x); special.logsumexp(x, (0, 2), keepdims=True); special.softmax(m)
    special.logsumexp(m, 1, b=[1, 2, 3, 4]); special.softmax(m, axis=0); special.log_softmax(m, 1)
    norm(x); norm(m, 1); norm(m, inf); norm(v, 1, keepdims=True); norm([v[0], w[1]])
    np.linalg.vector_norm(x, ord=1); np.linalg.vector_norm(x, axis=(0, 2), keepdims=True, ord=3)
    np.sort(x); np.sort(x, 0); np.sort(m, None); np.quantile(x, [[0, 0.3], [0.5, 1]], 1)
    np.percentile(x, [10, 90], (0, 1), keepdims=True); np.var(x, 1, ddof=1); x.std(2, ddof=1)
    np.average(x, 1, [1, 2, 4]); np.average(m, -1, u); np.average(v, weights=u); np.prod(v[:0])
    np.cumsum(x); x.cumsum(1); np.cumprod(x, -1); np.maximum.accumulate(m); np.add.accumulate(x)
    np.diff(x, 2, 1); np.diff(m, prepend=0, append=m[:, :2]); np.diff(m, 0, prepend=1)
    np.where(m > 0, v, w); np.where(m <= v, 1, w); np.where(A > 0, m, 2); np.where(A, m, 2)
    np.where((v > 0) & (m < 1) | ~(w >= u), m, -1); np.where((A > 0) & (v > 0), 1, 2)
    np.where(v > w, v, w); np.where(v > 0, A * v, v / 4); np.where(m > 1, 2 * m - 1, m)
    np.where(v > 0, 2 * v + 1, v); np.where(m > 0, v, v); np.where(v * [0, 1, 1, 0] >= 0, v, 0)
    np.select([v > 1, v > 0, A > 0], [w, u, 3], 7); (v > 0) * m; v * (0.75 - (v < 0))
    (v > 0) * (w > 0) * u; (v > 0).astype(float) + (w > 0); np.where(v > 0, 2, -1) * v; (A > 0) * m
    np.clip(m, -0.5, v); np.clip(v, -inf, inf); v.clip(0); m.clip(max=0); np.clip(1, v, w)
    np.clip(m, [0, -inf, 1, -inf], [inf, 0, 2, inf]); np.minimum(0, m); np.fmax(0 * A, v)
    np.maximum.reduce([v, w, u]); np.minimum.reduce(x, 1); np.add.reduce(x); np.add.reduce([v, w])
    np.max([v, w], axis=0); np.min([v[0], 0.5]); np.mean([v, w]); np.subtract.outer(m, v)
    np.array([[v[0], 1], [2, w[1]]]); np.asarray(m, dtype=float); np.array(v, ndmin=3)
    np.maximum([v[0], v[1]], 0); np.abs(np.fromiter(v, object)) * w; np.polyval([1, 2, 3], v)
    A @ v; v @ A.T; m @ m.T; v @ w; x @ v; x @ T; v @ T; m @ T; T @ x; x[:, None] @ T
    np.dot(x, T); np.dot(2, v); A.dot(v); v.dot(w); np.inner(x, m); np.outer(m, v); np.vdot(m, A)
    np.tensordot(x, T, ([2, 1], [1, 2])); np.tensordot(x, A); np.tensordot(v, w, 0)
    np.kron(m, v); np.kron(A[0], x); np.trace(m, 1); np.trace(x); x.trace(0, 1, 2)
    np.einsum('ij,j', m, v); np.einsum('ba', m); np.einsum('ii->i', m[:, :3])
    np.einsum('i,->', v, 2)
    np.einsum('bij,bjk,k->ib', x, T, v[:3]); np.einsum('ij,ij->j', m, m[:1])
    TWICE @ v; v[:3] @ TWICE; m.T @ TWICE; TWICE.tocsr().dot(m.T); TWICE @ v[:, None]; TWICE + m
    sp.coo_array(A[0]) @ m.T; m @ sp.coo_array(A[0]); sp.csr_array((2, 4)) @ v; (TWICE * v).sum(1)
    np.diag(v, 1); np.diag(m); np.tril(x, -1); np.triu(m); np.pad(m, 1); np.delete(m, 1, 1)
    np.pad(m, ((1, 0), (2, 1)), constant_values=(5, v[0])); np.insert(m, 1, v, 0); np.append(m, 1)
    np.stack([v, w], 1); np.concatenate([m, A], axis=None); np.concatenate(x, 1); np.hstack([v, 1])
    np.vstack([m, v]); np.column_stack([v, w]); np.dstack([m, A]); np.append(m, [v], 0)
    np.roll(x, 1); np.roll(x, -1, 1); np.flip(x); np.flip(x, 1); np.tile(v, (2, 2)); m.repeat(2, 0)
    np.split(m, 2, 1)[1]; np.array_split(v, 3)[0]; x.ravel('F'); x.flatten(); x[:1].squeeze()
    x.T; x.transpose(1, 0, 2); x.transpose(); np.moveaxis(x, 0, -1); x.reshape(4, -1, order='F')
    x[..., None, ::-2]; x[[0, 1], :, [1, 2]]; m[A > 0]; np.take(m, [0, 5]); np.atleast_2d(v)
    v.copy().astype(float) / v.size; np.zeros_like(m) + v; np.ones_like(v) * np.size(m, 1)
    np.full_like(m, v[0]); np.broadcast_to(v, np.shape(x)); v[:1].item(); sum(v.tolist())
    """),
]


def test_the_same_code_gives_numpys_values():
    require_numpys_values(SUPPORTED)


def test_pandas_keeps_its_meaning():
    require_numpys_values(
        cases("""
        S * v; v - S; m * D; v @ D.T; D @ v - R; np.abs(D.dot(v)) ** 2; D[["b", "a"]] @ v[:2]
        np.maximum(1 - D @ v, 0); np.logaddexp(0, D @ v); pd.DataFrame(A) @ v; S.dot(v); S @ v
        np.maximum(S, v); np.where(S > 0, v, 0); np.where(S * v > 0, v, 0); np.dot(S * v, Z)
        S * v * Z; Z - S * v; (S * v) + (Z * w); np.maximum(S * v, Z); D * m + Z; D @ (Z * v)
        (S * v) @ Z; (S * v).dot(Z); Z @ (S * v); A @ (Z * v); A[0] * (Z * v); (D * m).T @ R
        (S * v).std(); (S * v).var(); np.std(S * v); (S * v).std(ddof=0); (D @ v).median()
        (D * m).sum(); (D * m).mean(axis=1); (D * m).max(); (D * m).std(); (D * m).cumsum()
        (Z * v)["a"]; (Z * v).iloc[1:]; (Z * v).loc[["a", "c"]]; (D * m)["b"]; (Z * v)[S > 0]
        (Z * v).values * S; (Z * v).to_numpy().std(); (S * v).abs(); (S * v).clip(lower=0)
        sum(S * v); np.linalg.norm(D @ v, 1); np.sort(S * v); (D @ v).quantile(0.3); -(S * v)
        np.concatenate([S * v, Z]); np.asarray(S * v).std(); np.mean([S * v, Z]); np.max(D @ v)
        (pd.Series(v, index=Z.index) * S).sum(); TWICE @ (S * v); np.clip(S * v, 0, 1)
        iadd(S * v, Z); iadd(v * 1, Z); imul(v[0] * 1, S); special.logsumexp(D @ v); v.dot(S)
        (S * v).pow(2).sub(Z); Z.mul(S * v); Z.mul(v); D.sub(v[:3], axis=0); D.mul(v).sum(axis=1)
        """)
    )


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_keeps_its_meaning():
    require_numpys_values(
        cases("""
        M @ v; np.abs(M @ v - 1).sum(); np.linalg.norm(M @ v); M @ m.T; v[:3] @ M; M * m.T
        (M + m) * A.T; (M + m).sum(1); (M + m)[0]; (M @ v)[0, 1]; (M @ v).T; (M @ v) * 2
        np.multiply(M, m); np.square(M @ v); (M @ v) @ (M @ v).T; np.asarray(M @ v); (M @ v).A1
        (sp.csr_matrix(A) + m) * A.T; np.dot(M, v); A.dot((M + m).T); (M @ v).max(axis=0)
        """)
    )


def require_numpys_values(codes):
    first, *others = np.random.default_rng(1).normal(size=(3, 2, 3, 4))
    others.append(np.round(first))  # with ties, where > and >= differ
    for code in codes:
        function, shapes = function_of(code), set()

        def weighted(x, function=function, shapes=shapes):
            result = function(x)
            shapes.add(np.shape(result))
            result = np.asarray(result, dtype=float)
            return np.sum(result * np.cos(1 + np.arange(result.size)).reshape(result.shape))

        try:
            traced = trace(weighted, first)
        except sat2stat.InputError as error:
            pytest.fail(f"{code}: {error}")
        assert len(shapes) == 1, code
        for point in others:
            with np.errstate(all="ignore"):
                if np.isfinite(expected := weighted(point)):
                    assert traced(point) == pytest.approx(expected, rel=1e-10, abs=1e-12), code


@pytest.mark.parametrize(
    ("code", "kinks"),
    [
        ("abs(v) ** 1.5 + norm(v) ** 2 + np.sqrt(v**2 + 1) + norm(v, 2) ** 2", ""),
        ("np.maximum(v, 0) ** 1.5", "relu"),
        ("np.sqrt(v @ v)", "norm"),
        ("np.sqrt(np.sum((v - 1) * (v - 1)))", "norm"),
        ("np.mean(m**2, 1) ** 0.5", "norm"),
        ("np.sqrt(v**2 + 2 * w**2)", "norm"),
        ("np.std(v)", "norm"),
        ("np.sqrt(v**2)", "abs"),
        ("np.where(A @ v - 1 >= 0, 0.75 * (A @ v - 1), (1 - A @ v) / 4)", "relu"),
        ("np.where(v < w, v, w)", "relu"),
        ("np.where(m > 0, m, [0, 0.1, 0.2, 1] * m)", "relu"),
        ("v * (0.1 - (v < 0))", "relu"),
        ("np.where(v > 0.1, v - 0.1, 0)", "relu"),
        ("np.where(v > 0.1, 3 * v - 0.3, 0)", "where"),  # 3 * 0.1 is not 0.3 in binary
        ("np.where(v > 0, v + [0, 0, 0, 1e-30], 0)", "where"),
        ("np.where(v > 0, w, 0)", "where"),
        ("np.where(m[:, :3] > 0, m[:, :3].T, 0)", "where"),
    ],
)
def test_kinks_take_the_form_that_can_be_proved(code, kinks):
    traced = trace(lambda x: function_of(code)(x).sum(), T.reshape(2, 3, 4))
    names = [node.name for node in traced.nodes if node in traced.kinks or node.name == "where"]
    assert names == kinks.split()


REFUSED = {
    "np.sign(v)": "numpy.sign .* np.abs",
    "np.round(v)": "numpy.round",
    "round(v[0])": "round",
    "v // 2": "floor_divide",
    "v.argsort()": "argsort .* np.sort",
    "np.partition(v, 1)[2]": "np.sort",
    "v.sort()": "in place",
    "v == 0": "==",
    "v == w": "==",
    "np.convolve(m, v)": "a vector",
    "np.convolve(np.tile(v, 10**5), np.ones(10**5))": "limit",
    "np.correlate(v, w, 'wrap')": "mode",
    "max(v, w)": "use maximum",
    "max(v, key=abs)": "use maximum",
    "1 if v[0] > 0 else 0": "np.where",
    "int(v[0])": "cannot become a number",
    "math.gamma(v[0])": "cannot become a number",
    "np.exp(v, out=np.zeros(4))": "out=",
    "np.sum(m, 0, None, np.zeros(4))": "out=",
    "np.take(v, [0], 0, np.zeros(1))": "out=",
    "np.exp(v, where=A[0] > 0)": "where",
    "np.max(v, initial=0)": "initial",
    "np.atleast_1d(v, [0, 1])": "atleast_1d",
    "v.astype(np.float32)": "float32",
    "np.asarray(v, int)": "int64",
    "m.T.ravel('K')": "layout",
    "v * 1j": "complex",
    "v + np.ma.array(A[0], mask=[0, 1, 0, 0])": "masked",
    "np.clip(v, np.ma.array([0, 0, 0, -inf], mask=[0, 1, 0, 0]), 1)": "masked",
    "v + inf": "not a finite",
    "np.clip(v, inf, None)": "not a finite",
    "A.T * (M + m)": "ambiguous",
    "(M + m)[:, :3] ** 2": "pow .* np.matrix",
    "S * v + S[1:]": "aligns these data by labels",
    "(S * v).clip(Z)": "different labels",
    "(S * v).rolling(2)": "rolling .* pandas",
    "D.T.sub(Z * v, axis=0)": "pandas",
    "np.ma.array(A[0]) + v": "masked",
    "v * A[0].view(type('Odd', (np.ndarray,), {'sum': None}))": "Odd has its own arithmetic",
    "np.maximum(S * v, 0, out=v)": "out=",
    "sp.csr_matrix(A) * v": "ambiguous",
    "(v > 0) + (w > 0)": "two conditions",
    "(A[0] > 0) + (w > 0)": "two conditions",
    "(v > 0)[0]": "comparison is no number",
    "v[v > 0]": "index cannot depend",
    "np.where(v, 1, 2)": "expected a condition",
    "norm(m, 2)": "matrix norm",
    "norm(v, 0)": "order 0",
    "(-2) ** v": "positive base",
    "np.quantile(v, 0.5, method='lower')": "linear",
    "np.pad(v, 1, 'mean')": "mean",
    "np.einsum('...i', m)": "letter",
    "np.linalg.det(m)": "linalg.det",
    "v": "needs one value",
    "None": "must return one number",
    "v.sum() + np.random.default_rng().random()": "random numbers",
    "v.sum() + 1e-7 * isinstance(v, np.ndarray)": "at the point",
    "(v - T.reshape(2, 3, 4)[1, 0]).sum() * isinstance(v, np.ndarray)": "near the point",
    "(v * '1/3').sum()": r"pass f\(variables",
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning", "ignore:'where' used")
def test_what_cannot_be_followed_is_refused_by_name():
    for code, message in REFUSED.items():
        with pytest.raises(sat2stat.InputError, match=message):
            trace(function_of(code), T.reshape(2, 3, 4))
            pytest.fail(code)


def test_an_exception_names_the_users_line():
    def broken(x):
        return x[7]

    line = broken.__code__.co_firstlineno + 1
    with pytest.raises(sat2stat.InputError, match=f"tracing.py, line {line}: IndexError"):
        trace(broken, np.ones(2))


def test_our_own_functions_trace():
    def f(x):
        return (sat2stat.relu(x) + sat2stat.maximum(x, -x, "5/2") * sat2stat.minimum(x, 0)).sum()

    assert trace(f, np.ones(2))(np.array([3.0, -2.0])) == -2


def test_cancellation_is_no_disagreement():
    x = np.array([1e8, 1 / 3, -1e8, 0.7])
    traced = trace(lambda y: abs(np.cumsum(y)[-1] - 1 / 3 - 0.7), x)
    assert traced(x) != abs(np.cumsum(x)[-1] - 1 / 3 - 0.7)


def test_changes_in_place_reach_every_name_or_are_refused():
    def renamed(x):
        x = np.asarray(x)
        same, other = x, x.copy()
        same *= 2
        other += 1
        return x @ other

    def through_a_view(x):
        tail = x[1:]
        tail *= 2
        return x.max()

    assert trace(renamed, np.zeros(2))(np.array([1.0, 2.0])) == 16
    assert trace(through_a_view, np.array([9.0, 1.0]))(np.array([1.0, 2.0])) == 4
    x = total = sat2stat.variables(1)
    total += 1
    assert (x.at().value(), total.at().value()) == (0, 1)


def test_constants_are_exact_and_copied():
    x, data, table = sat2stat.variables(2), np.array([1.0, 2.0]), sp.csr_array(np.eye(2))
    f = data @ (table @ x)
    data[:] = table.data[:] = 0
    assert f.at([1, 1]).value() == 3
    for number in (2**60 + 1, Fraction(1, 3), 10**400, 0.1):
        for given in ([number, 0], np.array([number, 0])):
            assert (x @ given).at([1, 1]).value() == Fraction(number)
    repeated = sp.coo_array(([1.0, 1e-30], ([0, 0], [0, 0])), (1, 2))
    assert (repeated @ x).at([1, 0]).value() == 1 + Fraction(1e-30)
    assert np.asarray(sat2stat.variables(2, 3)).shape == (2, 3)


@pytest.mark.parametrize("side", [1, -1])
def test_code_that_differs_on_one_side_of_the_point_is_refused(side):
    def f(x):
        return np.maximum(side * x, 0).sum() * isinstance(x, np.ndarray)

    with pytest.raises(sat2stat.InputError, match="near the point"):
        trace(f, np.zeros(1))


def test_an_expression_or_a_function_must_fit_the_point():
    function = trace(sat2stat.variables(2, 3).sum(), np.ones(6))
    assert trace(function, np.ones((2, 3))) is function
    for shape in ((5,), (3, 2)):
        with pytest.raises(sat2stat.InputError, match="the point has the shape"):
            trace(function, np.ones(shape))


@pytest.mark.parametrize("single", [lambda x: np.squeeze(x[1:]), lambda x: x[1:].reshape(())])
def test_a_change_through_a_view_without_axes_is_refused(single):
    def f(x):
        entry = single(x)
        entry *= 2
        return x.max()

    with pytest.raises(sat2stat.InputError, match="other views"):
        trace(f, np.array([9.0, 1.0]))


def test_code_that_differs_from_its_graph_at_the_better_point_gets_no_verdict():
    def f(x):
        return np.maximum(x, 0.5).sum() if isinstance(x, np.ndarray) else x.sum()

    with pytest.raises(sat2stat.InputError, match="traced form"):
        sat2stat.certify(f, [1.0], delta=1)
