"""Python functions whose graphs are shortened. Their witnesses are for the point (1, -2)."""

import numpy as np

A = np.arange(60.0).reshape(30, 2) % 7 - 3
b = A @ [1.0, -2.0]


def rows(x):
    return sum(abs(row @ x - target) for row, target in zip(A, b, strict=True))


def filled(x):
    r = np.zeros(30)
    for i in range(30):
        r[i] = max(A[i].dot(x) - b[i], 0)
    r[1:] += np.abs(A.dot(x) - b)[1:]
    return r.sum()
