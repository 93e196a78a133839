"""ReLU networks at stationary points of the mean squared error, made without our search.

A deep network is a list of matrices, each with its biases as the last column. A kink is a layer,
a neuron and a slope; the first kink is at the first sample, and so on.
"""

from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, lsqr

import sat2stat

_BALANCINGS = 500
_EXACT = 1e-11  # what may be left of the equations; more, and the draw was degenerate
_LARGEST_RESIDUAL = 0.2  # of outputs with unit variance; more, and the equations nearly failed
_DRAWS = 50


def passes(layers, X, kinks=()):
    """By layer: inputs, pre-activations, slopes, and the output's derivatives by activations."""
    inputs, levels, hidden = [], [], X
    for W in layers:
        inputs.append(np.column_stack([hidden, np.ones(len(X))]))
        levels.append(inputs[-1] @ W.T)
        hidden = np.maximum(levels[-1], 0)
    slopes = [1.0 * (z > 0) for z in levels[:-1]] + [np.ones((len(X), 1))]
    for sample, (layer, neuron, slope) in enumerate(kinks):
        slopes[layer][sample, neuron] = slope
    pulls = [np.ones((len(X), 1))]
    for W, slope in zip(layers[:0:-1], slopes[:0:-1], strict=True):
        pulls.insert(0, (pulls[0] * slope) @ W[:, :-1])
    return inputs, levels, slopes, pulls


def _random_network(rng, X, widths):
    """With uncorrelated neurons, each as large in as out, which weight decay demands."""
    layers, hidden = [], X
    for width in (*widths, 1):
        W = rng.normal(size=(width, hidden.shape[1]))
        if width < hidden.shape[1] + 1:
            W = np.linalg.solve(np.linalg.cholesky(np.atleast_2d(np.cov(W @ hidden.T))), W)
        else:
            W /= (hidden @ W.T).std(axis=0)[:, None]
        biases = rng.uniform(-0.2, 0.2, width) - (hidden @ W.T).mean(axis=0)
        layers.append(np.column_stack([W, biases]))
        hidden = np.maximum(hidden @ W.T + biases, 0)
    for _ in range(_BALANCINGS):
        for W, U in pairwise(layers):
            factors = np.sqrt(np.linalg.norm(U[:, :-1], axis=0) / np.linalg.norm(W, axis=1))
            W[:] *= factors[:, None]
            U[:, :-1] /= factors
    return layers


def _move_onto_kinks(layers, X, kinks):
    """Each kink's sample moves towards a later one on the kink's other side."""
    levels = passes(layers, X)[1]

    def level(share, start, way, layer, neuron):
        return passes(layers, (start + share * way)[None])[1][layer][0, neuron]

    for sample, (layer, neuron, _) in enumerate(kinks):
        sides = levels[layer][sample:, neuron] > 0
        way = X[sample + np.argmax(sides != sides[0])] - X[sample]
        X[sample] += way * brentq(level, 0, 1, (X[sample], way, layer, neuron), xtol=1e-17)


def teacher(rng, samples, features, widths, kinks):
    """A network and its own outputs. Without decay that is a minimum, whose kinks bear no force."""
    X = rng.normal(size=(samples, features))
    layers = _random_network(rng, X, widths)
    depth = len(widths)
    _move_onto_kinks(layers, X, [(i % depth, i // depth % min(widths), 0.5) for i in range(kinks)])
    return layers, X, passes(layers, X)[1][-1][:, 0]


def narrow(rng, samples, features, widths, kinks_each, decay, *, holds_together):
    """A stationary network under decay, with convex kinks at every neuron.

    Stationarity is linear in the residuals, so those are solved for and give the labels. With
    `holds_together`, further equations see to it that no neuron gains by splitting in two.
    """
    for _ in range(_DRAWS):
        X = rng.normal(size=(samples, features))
        layers = _random_network(rng, X, widths)
        kinks = [
            (layer, neuron, slope)
            for layer, width in enumerate(widths)
            for neuron in range(width)
            for slope in rng.uniform(0.2, 0.8, kinks_each)
        ]
        _move_onto_kinks(layers, X, kinks)
        inputs, levels, slopes, pulls = passes(layers, X, kinks)
        errors = [pull * slope for pull, slope in zip(pulls, slopes, strict=True)]
        blocks = list(zip(errors, inputs, layers, strict=True))
        for layer, (W, U) in enumerate(pairwise(layers[:-1]) if holds_together else ()):
            for neuron, w in enumerate(W):
                later = slopes[layer][:, [neuron]] * errors[layer + 1]
                blocks.append((later, inputs[layer], np.outer(U[:, neuron], w) / (w @ w)))
        rows = np.hstack(
            [(e[:, :, None] * a[:, None]).reshape(samples, -1) for e, a, _ in blocks]
        ).T
        wanted = -decay * samples / 2 * np.concatenate([W.ravel() for _, _, W in blocks])
        residuals, held = np.linalg.lstsq(rows, wanted, 1e-10)[0], len(kinks)
        signs = [np.sign(pulls[kink[0]][sample, kink[1]]) for sample, kink in enumerate(kinks)]
        residuals[:held] = residuals.std() * np.array(signs)
        residuals[held:] += np.linalg.lstsq(rows[:, held:], wanted - rows @ residuals, 1e-10)[0]
        is_exact = np.linalg.norm(rows @ residuals - wanted) < _EXACT
        if is_exact and all(signs) and residuals.std() < _LARGEST_RESIDUAL:
            return layers, X, levels[-1][:, 0] - residuals
    raise AssertionError("no draw was stationary")


def widened(rng, layers, width, dead=0):
    """The same function and penalty, with each neuron split into parallel ones of unequal size."""
    wide, before = [], np.eye(layers[0].shape[1] - 1)
    for W in layers:
        shares = np.ones((1, 1))
        if W is not layers[-1]:
            is_copy = np.arange(width)[:, None] % len(W) == np.arange(len(W))
            shares = is_copy * rng.uniform(0.5, 1.5, (width, 1))
            shares[width - dead :] = 0
            shares /= np.linalg.norm(shares, axis=0)
        wide.append(shares @ np.column_stack([W[:, :-1] @ before.T, W[:, -1]]))
        before = shares
    return wide


def two_layer(samples, features, neurons, kinks_each, noise):
    """A network near a stationary point with convex kinks, and the data."""
    rng = np.random.default_rng(0)
    X, W = (
        rng.normal(size=(samples, features)),
        rng.normal(size=(neurons, features)) / features**0.5,
    )
    u = rng.choice([-1, 1], neurons) / neurons**0.5
    kinks = list(np.arange(neurons * kinks_each).reshape(neurons, kinks_each))
    for w, own in zip(W, kinks, strict=True):
        X[own] -= np.outer(X[own] @ w, w) / (w @ w)
    slopes, residuals = (X @ W.T > 0).astype(float), np.zeros(samples)
    for neuron, own in enumerate(kinks):
        slopes[own, neuron] = rng.uniform(0.2, 0.8, kinks_each)
        residuals[own] = np.sign(u[neuron]) * rng.uniform(0.5, 1.5, kinks_each)
    # The other samples' residuals are solved for, so that every neuron's subgradient vanishes.
    is_free = np.arange(samples) >= neurons * kinks_each

    def forward(r):
        return ((slopes * r[:, None]).T @ X).ravel()

    def backward(v):
        return is_free * ((X @ v.reshape(neurons, -1).T) * slopes).sum(axis=1)

    operator = LinearOperator(
        (W.size, samples), lambda r: forward(is_free * r), backward, dtype=float
    )
    residuals += lsqr(operator, -forward(residuals), atol=1e-12, btol=1e-12)[0]
    star = sat2stat.Network(W, u)
    near = sat2stat.Network(W + noise * rng.normal(size=W.shape), u)
    return near, X, star(X)[:, 0] - residuals
