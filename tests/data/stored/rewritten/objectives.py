"""The function of the witness beside this file, whose minimiser needs every rewriting."""

import numpy as np


def tips(x):
    form = np.sqrt(x[:2] @ np.array([[2.0, 0.5], [0.5, 1.0]]) @ x[:2])
    seam = np.where(np.abs(x - 1) <= 1, 0.5 * (x - 1) ** 2, np.abs(x - 1) - 0.5)
    return form + 3 * np.linalg.norm(x, 3) + seam.sum() + (np.abs(x) ** 1.05).sum()
