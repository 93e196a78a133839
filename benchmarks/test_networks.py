"""The robust test at N = 20,000, d = 200 and H = 64, in units of one gradient evaluation."""

import resource
import tracemalloc

import numpy as np
from scipy.optimize import nnls
from scipy.sparse.linalg import LinearOperator, lsqr

import sat2stat
from benchmarks.support import once, timed
from solvers.kernel.deadline import NEVER
from stationarity.networks.landscape import Landscape, measure
from stationarity.networks.models.training import training_from
from stationarity.networks.neural_rounding import paper_candidates
from stationarity.networks.rounding import roundings

SAMPLES, FEATURES, NEURONS, KINKS, NOISE, RADIUS = 20_000, 200, 64, 20, 1e-9, 1e-4
OBJECTIVE = {"loss": "squared", "loss_reduction": "mean", "weight_decay": 0}


def planted():
    """A stationary point with convex kinks, its kinks, a nearby network, and the data."""
    rng = np.random.default_rng(0)
    X, W = (
        rng.normal(size=(SAMPLES, FEATURES)),
        rng.normal(size=(NEURONS, FEATURES)) / FEATURES**0.5,
    )
    u = rng.choice([-1, 1], NEURONS) / NEURONS**0.5
    kinks = list(np.arange(NEURONS * KINKS).reshape(NEURONS, KINKS))
    for w, own in zip(W, kinks, strict=True):
        X[own] -= np.outer(X[own] @ w, w) / (w @ w)
    slopes, residuals = (X @ W.T > 0).astype(float), np.zeros(SAMPLES)
    for neuron, own in enumerate(kinks):
        slopes[own, neuron] = rng.uniform(0.2, 0.8, KINKS)
        residuals[own] = np.sign(u[neuron]) * rng.uniform(0.5, 1.5, KINKS)
    # The other samples' residuals are solved for, so that every neuron's subgradient vanishes.
    is_free = np.arange(SAMPLES) >= NEURONS * KINKS

    def forward(r):
        return ((slopes * r[:, None]).T @ X).ravel()

    def backward(v):
        return is_free * ((X @ v.reshape(NEURONS, -1).T) * slopes).sum(axis=1)

    operator = LinearOperator(
        (W.size, SAMPLES), lambda r: forward(is_free * r), backward, dtype=float
    )
    residuals += lsqr(operator, -forward(residuals), atol=1e-12, btol=1e-12)[0]
    star = sat2stat.Network(W, u)
    near = sat2stat.Network(W + NOISE * rng.normal(size=W.shape), u)
    return star, kinks, near, X, star(X)[:, 0] - residuals


def plain_gradient(network, X, y):
    """One gradient as a NumPy user would write it, with nothing of ours."""
    hidden = np.maximum(X @ network.W.T, 0)
    errors = (hidden @ network.U[0] - y) / len(X)
    return (np.outer(errors, network.U[0]) * (hidden > 0)).T @ X, errors @ hidden


def gradient_sampling(network, X, y, count=600):
    rng, gradients = np.random.default_rng(0), []
    for _ in range(count):
        moved = sat2stat.Network(
            network.W + 10 * NOISE * rng.normal(size=network.W.shape), network.U
        )
        gradients.append(np.concatenate([part.ravel() for part in plain_gradient(moved, X, y)]))
    triangle = np.linalg.qr(np.array(gradients).T, mode="r")
    system = np.vstack([triangle / np.abs(triangle).max(), np.ones(count)])
    weights, _ = nnls(system, np.eye(count + 1)[-1])
    return np.linalg.norm(triangle @ weights / weights.sum())


def test_costs_in_gradients(benchmark, report):
    star, kinks, near, X, y = planted()
    at_star, landscape = (
        Landscape(n, training_from(n, X, y, **OBJECTIVE).objective) for n in (star, near)
    )

    def exact_test():
        return measure(at_star, at_star.evaluate(at_star.start, kinks), "")

    def rounding():
        found = roundings(landscape, landscape.evaluate(landscape.start), RADIUS, NEVER)
        return min(found, key=lambda candidate: candidate.epsilon)

    def interleaved():
        jobs = (lambda: plain_gradient(near, X, y), exact_test, rounding)
        return np.median([[timed(job)[0] for job in jobs] for _ in range(7)], axis=0)

    unit, exact, rounded = once(benchmark, interleaved)
    tracemalloc.start()
    result = sat2stat.certify_network(
        near, X, y, **OBJECTIVE, delta=RADIUS, method="round", eps=0, descent_steps=0
    )
    megabytes = (tracemalloc.get_traced_memory()[1] + X.nbytes) / 2**20
    tracemalloc.stop()
    witness = sat2stat.certify_network(
        near, X, y, **OBJECTIVE, delta=RADIUS, method="round", eps=1e-7
    ).witness
    verifying, valid = timed(sat2stat.check_certificate, near, witness)
    papers, found = timed(lambda: list(paper_candidates(landscape, RADIUS, "clarke", NEVER)))
    sampling, sampled = timed(gradient_sampling, near, X, y)
    report(
        gradient_seconds=unit,
        gradient_norm=result.gradient_norm,
        exact=exact / unit,
        rounding=rounded / unit,
        epsilon=witness.epsilon,
        kinks=len(witness.kinks),
        search_mb=megabytes,
        process_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        verification=verifying / unit,
        paper=papers / unit,
        paper_epsilon=min(candidate.epsilon for candidate in found),
        sampling=sampling / unit,
        sampled_epsilon=sampled,
    )
    assert valid
    assert len(witness.kinks) >= NEURONS * KINKS
    assert exact <= 3 * unit
    assert rounded <= 15 * unit
    assert verifying <= 100 * unit
    assert megabytes < 1000
