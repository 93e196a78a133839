"""Three hidden layers, 100,801 parameters and 2,000 samples, beside a stationary point.

With more parameters than samples and no decay, that point fits the labels exactly (the teacher).
The others have decay, residuals, and kinks that bear a force in every layer. They are narrow
networks whose neurons are split, so their kinks come in parallel copies.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import sat2stat
from benchmarks.planted_networks import narrow, teacher, widened
from benchmarks.support import once

SAMPLES, FEATURES, WIDTH = 2000, 100, 200
DECAY, NOISE, EPS, KINKS = 1e-3, 1e-7, 1e-7, 600
SECONDS, MEGABYTES = 120, 2048


def planted(kind, rng):
    """The layers, the data and the decay."""
    if kind == "teacher":
        return *teacher(rng, SAMPLES, FEATURES, (WIDTH,) * 3, KINKS), 0
    if kind == "saddle":
        layers, X, y = narrow(rng, SAMPLES, FEATURES, (10, 8, 6), 2, DECAY, holds_together=False)
    else:  # holding together takes so many equations that few neurons can differ
        layers, X, y = narrow(rng, SAMPLES, FEATURES, (3, 3, 2), 1, DECAY, holds_together=True)
    return widened(rng, layers, WIDTH, dead=WIDTH // 2 * (kind == "half dead")), X, y, DECAY


def save(path, layers, X, y, rng):
    arrays = {}
    for number, W in enumerate(layers):
        noisy = W + NOISE * rng.normal(size=W.shape)
        arrays |= {f"{2 * number}.weight": noisy[:, :-1], f"{2 * number}.bias": noisy[:, -1]}
    np.savez(path, X=X, y=y, **arrays)


def measure(path, decay):
    started = time.process_time()
    result = sat2stat.certify_network(
        path,
        loss="mse",
        loss_reduction="mean",
        weight_decay=decay,
        decay_biases=True,
        eps=EPS,
        delta=0.03,
    )
    certified = time.process_time()
    is_valid = result.verified and bool(sat2stat.check_certificate(path, result.witness))
    return {
        "valid": is_valid,
        "gradient_norm": result.gradient_norm,
        "epsilon": result.epsilon,
        "delta": result.delta,
        "kinks": result.kinks,
        "saddle": result.saddle,
        "cpu_seconds": certified - started,
        "check_seconds": time.process_time() - certified,
        "process_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


@pytest.mark.parametrize("kind", ["teacher", "split", "half dead", "saddle"])
def test_a_planted_network_is_verified(benchmark, report, tmp_path, kind):
    rng, path = np.random.default_rng(0), tmp_path / "network.npz"
    layers, X, y, decay = planted(kind, rng)
    save(path, layers, X, y, rng)
    # In a fresh process, so that the peak of memory is this run's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        figures = once(benchmark, lambda: pool.submit(measure, path, decay).result())
    report(**figures)
    assert figures["valid"]
    assert figures["epsilon"] <= EPS < figures["gradient_norm"] / 100
    assert figures["kinks"] >= (KINKS // 3 if decay else 0)
    assert figures["cpu_seconds"] <= SECONDS
    assert figures["process_mb"] <= MEGABYTES
