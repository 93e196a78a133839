"""Python functions, each with the question that its stored witness answers."""

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.optimize import LinearConstraint
from scipy.special import expit, logsumexp

A = np.array([[1.0, 2.0, 0.5], [-1.0, 0.25, 3.0], [2.0, -1.0, 1.0], [0.5, 0.5, -2.0]])
BEST = np.array([1.0, -2.0, 0.5])
b = A @ BEST
TABLE, TARGET = pd.DataFrame(A, columns=list("uvw")), pd.Series(b)


def entries(x):
    return np.abs(np.array([x[0] - 1, x[1] + 2, x[2] - 0.5, x[0] + x[1] + 1])).sum()


def converted(x):
    x = np.asarray(x, dtype=float)
    return np.sum(np.abs(A @ x - b))


def listed_max(x):
    return np.max([x[0] - 1, 1 - x[0], abs(x[1] + 2), abs(x[2] - 0.5)])


def reduced(x):
    return np.maximum.reduce([A @ x - b, b - A @ x, 2 * (b - A @ x)]).sum()


def ordered(x):
    return np.sort(np.abs(A @ x - b)) @ [0.0, 1.0, 2.0, 3.0]


def norms(x):
    return np.linalg.norm(x - BEST) + np.linalg.norm([x[0] - 1, x[1] + 2], 1)


def pinball(x):
    r = A @ x - b
    return np.mean(np.where(r > 0, 0.75 * r, -0.25 * r))


def loop(x):
    total = 0
    for row, target in zip(A, b, strict=True):
        total += abs(row @ x - target)
    return total + sum(abs(x[i] - BEST[i]) for i in range(3))


def dot_method(x):
    return np.abs(A.dot(x) - b).sum()


def special(x):
    return logsumexp(A @ x) / 64 + expit(x).sum() / 64 + np.abs(x - BEST).sum()


def table(x):
    return np.abs(TABLE @ x - TARGET).mean() + np.abs(TABLE.values @ x - b).max()


def sparse(x):
    return np.abs(scipy.sparse.csr_matrix(A) @ x - b).sum()


def constrained(x):
    return np.max(x - BEST)


FREE = (entries, converted, listed_max, reduced, ordered, norms, pinball, loop, dot_method, special)
CONSTRAINTS = {f: [] for f in (*FREE, table, sparse)}
CONSTRAINTS[constrained] = [LinearConstraint(np.ones(3), -0.5, -0.5)]
POINTS = {"near-stationary": BEST + 1e-9, "improvable": BEST + np.array([0.5, -0.25, -0.25])}


class Fit:
    def residuals(self, x):
        return np.array([x[0] - 1, x[1] + 2, x[2] - 0.5], dtype=float)

    def method(self, x):
        return np.sum(np.abs(self.residuals(x)))


def matrix(x):
    return np.abs(A.view(np.matrix) @ x - b).sum()


def series(x):
    r = TARGET - TABLE[["u", "v", "w"]].dot(x)
    return np.maximum(r, -2 * r).mean() + np.linalg.norm(r, 1)


CONSTRAINTS |= {Fit().method: [], matrix: [], series: []}
