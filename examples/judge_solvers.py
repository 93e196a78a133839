"""Solve one Lasso problem with SciPy, scikit-learn and CVXPY, and judge the answers side by side.

Run it with `python examples/judge_solvers.py`. A library that is not installed is left out.
"""

from importlib.util import find_spec

import numpy as np
from scipy.optimize import minimize

import sat2stat

PENALTY = 0.1
rng = np.random.default_rng(0)
A = rng.normal(size=(40, 12))
b = A[:, :3] @ [2.0, -1.0, 0.5] + 0.1 * rng.normal(size=40)


def lasso(x):
    return np.mean((A @ x - b) ** 2) / 2 + PENALTY * np.abs(x).sum()


def answers():
    yield "SciPy Nelder-Mead", minimize(lasso, np.zeros(12), method="Nelder-Mead")
    yield "SciPy SLSQP", minimize(lasso, np.zeros(12), method="SLSQP", tol=1e-10)
    if find_spec("sklearn"):
        from sklearn.linear_model import Lasso

        yield "scikit-learn", Lasso(PENALTY, fit_intercept=False).fit(A, b).coef_
    if find_spec("cvxpy"):
        import cvxpy

        x = cvxpy.Variable(12)
        cost = cvxpy.sum_squares(A @ x - b) / (2 * len(b)) + PENALTY * cvxpy.norm1(x)
        cvxpy.Problem(cvxpy.Minimize(cost)).solve(solver="CLARABEL")
        yield "CVXPY", x.value


def main():
    print(f"{'solver':18} {'f(x)':>12}  {'verdict':15} {'epsilon':>8} {'delta':>8}  kinks")
    for solver, x in answers():
        result = sat2stat.certify(lasso, x, eps=1e-6, delta=1e-3)
        kinks = sum(kinks.count for kinks in result.kinks)
        print(
            f"{solver:18} {result.value_at_x:12.9f}  {result.verdict:15} "
            f"{result.epsilon:8.1e} {result.delta:8.1e}  {kinks:5}"
        )


if __name__ == "__main__":
    main()
