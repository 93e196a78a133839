"""The slopes of a smoothed power or p-norm. Both solve a + c a^k = b, entry by entry."""

import numpy as np

from solvers.kernel.array_types import TINY, Floats

_MOST_STEPS, _SETTLED = 60, 1e-14


def _root(b: Floats, log_c: Floats, k: float) -> tuple[Floats, Floats]:
    """a and c a^k. In log a the equation is convex, so Newton's steps fall straight to the root."""
    log_b = np.log(np.maximum(b, TINY))
    u = np.minimum(log_b, (log_b - log_c) / k)
    for _ in range(_MOST_STEPS):
        total = np.logaddexp(u, log_c + k * u)
        share = np.exp(u - total)
        u = u - (step := (total - log_b) / (share + k * (1 - share)))
        if not (np.abs(step) > _SETTLED * (1 + np.abs(u))).any():
            break
    return np.exp(u), np.exp(log_c + k * u)


def touching(slopes: Floats, p: float) -> Floats:
    """Where abs(z)^p has these slopes."""
    return np.asarray(np.sign(slopes) * np.abs(slopes / p) ** (1 / (p - 1)))


def power_slopes(target: Floats, widths: Floats, p: float) -> tuple[Floats, Floats]:
    """The s with s + touching(s) / widths = target, and its derivative by the target."""
    k = 1 / (p - 1)
    a, rest = _root(np.abs(target), -k * np.log(p) - np.log(widths), k)
    return np.sign(target) * a, a / (a + k * rest)


def dual_projection(target: Floats, p: float) -> tuple[Floats, Floats, Floats]:
    """Each row's nearest point in the dual norm's ball. Its derivative is diag(d) - b b^T."""
    q = p / (p - 1)
    slopes, d, b = np.array(target), np.ones(target.shape), np.zeros(target.shape)
    is_outside = (np.abs(target) ** q).sum(axis=-1) > 1
    if not is_outside.any():
        return slopes, d, b
    sizes, signs = np.abs(target[is_outside]), np.sign(target[is_outside])
    top = sizes.max(axis=-1, keepdims=True)
    multiplier = top * ((sizes / top) ** p).sum(axis=-1, keepdims=True) ** (1 / p)  # too large
    for _ in range(_MOST_STEPS):
        a, rest = _root(sizes, np.log(multiplier), q - 1)
        total, yields = (a**q).sum(axis=-1, keepdims=True), a / (a + (q - 1) * rest)
        if not (np.abs(total - 1) > q * _SETTLED).any():
            break
        # Newton's method on total^(-1 / p), which is nearly linear in the multiplier.
        rate = (a**q * (1 - yields)).sum(axis=-1, keepdims=True) / total
        multiplier = multiplier * np.clip(1 - (1 - total ** (1 / p)) / rate, 1e-2, 1e2)
    normal = signs * a ** (q - 1)
    slopes[is_outside], d[is_outside] = signs * a / total ** (1 / q), yields
    b[is_outside] = yields * normal / np.sqrt((yields * normal**2).sum(axis=-1, keepdims=True))
    return slopes, d, b
