"""Objectives that `certify` was not designed on, with answers from other solvers.

    python -m benchmarks.objectives_elsewhere [SEED] [NAME ...]

Each case is a function of a random generator that gives (f, x, options, expected verdict). The
answers come from CVXPY's interior-point solver, from scikit-learn, or are planted.
"""

import itertools
import sys
import time

import cvxpy as cp
import numpy as np
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint
from sklearn.linear_model import ElasticNet, Lasso

import sat2stat

NEAR, FAR = "near-stationary", "improvable"
CASES = {}


def case(build):
    CASES[build.__name__] = build
    return build


def data(rng, rows, columns, noise=0.3):
    A = rng.normal(size=(rows, columns))
    truth = rng.normal(size=columns) * (rng.random(columns) < 0.3)
    return A, A @ truth + noise * rng.standard_t(3, rows)


def solved(shape, objective, constraints=lambda _: []):
    x = cp.Variable(shape)
    cp.Problem(cp.Minimize(objective(x)), constraints(x)).solve(cp.CLARABEL)
    return x.value


@case
def chebyshev_fit(rng):
    A, b = data(rng, 400, 40)
    return lambda x: np.abs(A @ x - b).max(), solved(40, lambda x: cp.norm_inf(A @ x - b)), {}, NEAR


@case
def large_lad(rng):
    A, b = data(rng, 3000, 200)
    return lambda x: np.abs(A @ x - b).sum(), solved(200, lambda x: cp.norm1(A @ x - b)), {}, NEAR


@case
def badly_scaled_lad(rng):
    A, b = data(rng, 200, 12)
    scales = 10.0 ** rng.uniform(-2, 4, 12)
    x = solved(12, lambda x: cp.norm1(A @ x - b)) / scales
    return lambda x: np.abs((A * scales) @ x - b).mean(), x, {}, NEAR


@case
def elastic_net(rng):
    A, b = data(rng, 150, 3000)
    x = ElasticNet(1.0, fit_intercept=False, tol=1e-8, max_iter=10**5).fit(A, b).coef_
    return lambda x: np.mean((A @ x - b) ** 2) / 2 + np.abs(x).sum() / 2 + x @ x / 4, x, {}, NEAR


@case
def sparse_lasso(rng):
    A = scipy.sparse.random(
        5000, 10000, 0.002, "csc", random_state=rng, data_rvs=rng.standard_normal
    )
    b = A @ (rng.normal(size=10000) * (rng.random(10000) < 0.05)) + 0.1 * rng.normal(size=5000)
    x = Lasso(2e-4, fit_intercept=False, tol=1e-8, max_iter=10**4).fit(A, b).coef_
    return lambda x: np.mean((A @ x - b) ** 2) / 2 + 2e-4 * np.abs(x).sum(), x, {}, NEAR


@case
def lasso_with_repeated_columns(rng):
    A, b = data(rng, 60, 30)
    A = np.hstack([A, A[:, :10]])
    x = solved(40, lambda x: cp.sum_squares(A @ x - b) + 5 * cp.norm1(x))
    return lambda x: np.sum((A @ x - b) ** 2) + 5 * np.abs(x).sum(), x, {}, NEAR


@case
def loose_lasso(rng):
    A, b = data(rng, 100, 200)
    x = Lasso(0.1, fit_intercept=False, tol=1e-10, max_iter=10**5).fit(A, b).coef_
    x = x + 0.007 * rng.normal(size=200) / np.sqrt(200)
    return lambda x: np.mean((A @ x - b) ** 2) / 2 + 0.1 * np.abs(x).sum(), x, {}, NEAR


@case
def square_root_lasso(rng):
    A, b = data(rng, 80, 120)
    x = solved(120, lambda x: cp.norm2(A @ x - b) + 1.5 * cp.norm1(x))
    return lambda x: np.linalg.norm(A @ x - b) + 1.5 * np.abs(x).sum(), x, {}, NEAR


@case
def image_denoising(rng):
    b = np.kron(rng.random((5, 5)), np.ones((10, 10))) + 0.1 * rng.normal(size=(50, 50))

    def f(u, m=np):
        edges = m.sum(m.abs(u[1:] - u[:-1])) + m.sum(m.abs(u[:, 1:] - u[:, :-1]))
        return m.sum((u - b) ** 2) / 2 + 0.1 * edges

    return f, solved((50, 50), lambda u: f(u, cp)), {}, NEAR


@case
def isotropic_denoising(rng):
    b = np.kron(rng.random((3, 3)), np.ones((6, 6))) + 0.1 * rng.normal(size=(18, 18))

    def f(u):
        down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        return np.sum((u - b) ** 2) / 2 + 0.1 * np.sqrt(down**2 + across**2).sum()

    return f, solved((18, 18), lambda u: cp.sum_squares(u - b) / 2 + 0.1 * cp.tv(u)), {}, NEAR


@case
def trend_filter(rng):
    b = np.abs(np.linspace(-3, 5, 300)) + 0.3 * rng.normal(size=300)
    x = solved(300, lambda x: cp.sum_squares(x - b) / 2 + 20 * cp.norm1(cp.diff(x, 2)))
    return lambda x: np.sum((x - b) ** 2) / 2 + 20 * np.abs(np.diff(x, 2)).sum(), x, {}, NEAR


@case
def huber_lasso(rng):
    A, b = data(rng, 200, 30)

    def f(x):
        r = np.abs(A @ x - b)
        return np.where(r <= 0.5, r**2, r - 0.25).sum() + 4 * np.abs(x).sum()

    return f, solved(30, lambda x: cp.sum(cp.huber(A @ x - b, 0.5)) + 4 * cp.norm1(x)), {}, NEAR


@case
def multiclass_svm(rng):
    A, labels = rng.normal(size=(150, 8)), rng.integers(4, size=150)
    Y = np.eye(4)[labels]
    A[:, :4] += 2 * Y

    def f(W):
        return np.sum((A @ W + 1 - Y).max(axis=1) - (A @ W * Y).sum(axis=1)) + np.sum(W**2)

    def same(W):
        return (
            cp.sum(cp.max(A @ W + 1 - Y, axis=1))
            - cp.sum(cp.multiply(A @ W, Y))
            + cp.sum_squares(W)
        )

    return f, solved((8, 4), same), {}, NEAR


@case
def portfolio_cvar(rng):
    R = 0.01 + 0.1 * rng.normal(size=(400, 25)) + 0.05 * rng.normal(size=(400, 1))
    x = solved(25, lambda x: cp.sum_largest(-R @ x, 20) / 20, lambda x: [x >= 0, cp.sum(x) == 1])
    options = {"bounds": Bounds(0, np.inf), "constraints": LinearConstraint(np.ones((1, 25)), 1, 1)}
    return lambda x: np.sort(-R @ x)[-20:].mean(), x, options, NEAR


@case
def sorted_l1(rng):
    A, b = data(rng, 60, 30)
    weights = np.linspace(1, 30, 30)
    x = solved(30, lambda x: cp.sum_squares(A @ x - b) + cp.dotsort(cp.abs(x), weights))
    return lambda x: np.sum((A @ x - b) ** 2) + np.sort(np.abs(x)) @ weights, x, {}, NEAR


@case
def basis_pursuit(rng):
    A = rng.normal(size=(40, 120))
    b = A @ (rng.normal(size=120) * (rng.random(120) < 0.3))
    x = solved(120, cp.norm1, lambda x: [A @ x == b])
    return lambda x: np.abs(x).sum(), x, {"constraints": LinearConstraint(A, b, b)}, NEAR


@case
def linear_program(rng):
    A, b, c = rng.normal(size=(150, 40)), 1 + rng.random(150), rng.normal(size=40)
    x = solved(40, lambda x: c @ x, lambda x: [A @ x <= b])
    return lambda x: c @ x, x, {"constraints": LinearConstraint(A, -np.inf, b)}, NEAR


@case
def inside_a_polytope(rng):
    A, b, c = rng.normal(size=(60, 20)), 1 + rng.random(60), rng.normal(size=20)
    x = solved(20, lambda x: (c + 1) @ x, lambda x: [A @ x <= b])
    return lambda x: c @ x, x, {"constraints": LinearConstraint(A, -np.inf, b)}, FAR


@case
def geometric_median_at_a_point(rng):
    points, weights = rng.normal(size=(30, 3)), np.append(np.ones(29), 25)
    x = points[-1] + 1e-6 * rng.normal(size=3)
    return lambda x: weights @ np.linalg.norm(x - points, axis=1), x, {}, NEAR


@case
def entropy_on_a_simplex(rng):
    A, b = rng.random((5, 30)), rng.random(5)

    def same(x):
        return -cp.sum(cp.entr(x)) + cp.norm1(A @ x - b)

    x = solved(30, same, lambda x: [cp.sum(x) == 1])
    options = {"bounds": Bounds(0, 1), "constraints": LinearConstraint(np.ones((1, 30)), 1, 1)}
    return lambda x: x @ np.log(x) + np.abs(A @ x - b).sum(), x, options, NEAR


@case
def written_as_a_loop(rng):
    def f(x):
        return sum(np.maximum(-a - b, -a - b + a**2 + b**2 - 1) for a, b in itertools.pairwise(x))

    return f, 0.5**0.5 + 1e-6 * rng.normal(size=150), {}, NEAR


@case
def nonsmooth_brown(rng):
    def f(x):
        return np.sum(np.abs(x[:-1]) * np.exp(x[1:] ** 2) + np.abs(x[1:]) * np.exp(x[:-1] ** 2))

    return f, 1e-5 * rng.normal(size=500), {}, NEAR


@case
def chained_cb3_of_sums(rng):
    def f(x):
        a, b = x[:-1], x[1:]
        terms = a**4 + b**2, (2 - a) ** 2 + (2 - b) ** 2, 2 * np.exp(b - a)
        return np.max([term.sum() for term in terms])

    return f, 1 + 1e-6 * rng.normal(size=1000), {}, NEAR


@case
def long_chain(rng):
    def f(x):
        a, b = x[:-1], x[1:]
        return np.maximum(-a - b, -a - b + a**2 + b**2 - 1).sum()

    return f, 0.5**0.5 + 1e-7 * rng.normal(size=20_000), {}, NEAR


@case
def many_squares(rng):
    return lambda x: np.max(x**2), 1e-5 * rng.normal(size=2000), {}, NEAR


@case
def robust_factorisation(rng):
    U, V = rng.normal(size=(25, 2)), rng.normal(size=(2, 25))
    M = U @ V + 5 * rng.normal(size=(25, 25)) * (rng.random((25, 25)) < 0.05)
    x = np.concatenate([U.ravel(), V.ravel()]) + 1e-6 * rng.normal(size=100)

    def f(x):
        return np.abs(x[:50].reshape(25, 2) @ x[50:].reshape(2, 25) - M).mean()

    return f, x, {"eps": 1e-4}, NEAR


@case
def capped_l1(rng):
    A, _ = data(rng, 100, 40)
    truth = 3.0 * (np.arange(40) < 5)
    b = A @ truth + 0.1 * rng.normal(size=100)
    truth[:5] = np.linalg.lstsq(A[:, :5], b)[0]
    x = truth + 1e-5 * rng.normal(size=40)
    return lambda x: np.mean((A @ x - b) ** 2) + 0.5 * np.minimum(np.abs(x), 1).sum(), x, {}, NEAR


@case
def beside_a_saddle(rng):
    return lambda x: abs(x[0]) + x[1] ** 2 - x[2] ** 2, 1e-5 * rng.normal(size=3), {}, NEAR


@case
def outweighed_kink(rng):
    def f(x):
        return abs(x[0]) + abs(x[1]) - abs(x[0] + x[1]) / 2 + np.sin(x[2]) ** 2

    return f, 1e-6 * rng.normal(size=3), {}, NEAR


@case
def least_median(rng):
    A, b = data(rng, 41, 3)
    return lambda x: np.median(np.abs(A @ x - b)), 5 + rng.normal(size=3), {}, FAR


@case
def steep_valley(rng):
    return lambda x: 1e5 * abs(x[1] - x[0] ** 2) + (1 - x[0]) ** 2, np.array([0.5, 0.25]), {}, FAR


@case
def steep_bowl(rng):
    centre = rng.normal(size=5) / 3
    return lambda x: 1e12 * np.sum((3 * x - 3 * centre - 1e-7) ** 2), centre, {}, NEAR


@case
def nearly_flat(rng):
    return lambda x: 3e-8 * x[0] + abs(x[1]), np.zeros(2), {}, FAR


@case
def flat_enough(rng):
    return lambda x: 5e-9 * x[0] + abs(x[1]), np.zeros(2), {}, NEAR


def main(seed="0", *names):
    for name in names or CASES:
        f, x, options, expected = CASES[name](np.random.default_rng(int(seed)))
        started = time.process_time()
        result = sat2stat.certify(f, x, **{"eps": 1e-8, "delta": 0.01, "timeout": 60} | options)
        print(
            f"{name:30} {'ok' if result.verdict == expected else 'MISSED':7}{result.verdict:16}"
            f"{result.epsilon:9.1e}{result.delta:9.1e}{time.process_time() - started:7.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
