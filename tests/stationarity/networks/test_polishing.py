from dataclasses import replace

import numpy as np
import pytest

import sat2stat
from stationarity.networks.models.deep import training_loss
from stationarity.networks.models.training import training_from
from stationarity.networks.polishing import hidden_layers, subspaces
from tests.stationarity.networks.chains import chain

DECAYED = {"loss": "mse", "loss_reduction": "mean", "weight_decay": 0.01, "decay_biases": True}


def widened(rng, noise):
    """3-4-5-1 with two parallel neurons in each layer, and a dead one in the second."""
    first, second = np.array([0, 1, 2, 0]), np.array([0, 1, 2, 1, 0])
    a, b = np.array([0.6, 1, 1, 0.8]), np.array([1, 0.28, 1, 0.96, 0])
    W1, W2, W3 = rng.normal(size=(3, 3)), rng.normal(size=(3, 3)), rng.normal(size=(1, 3))
    weights = [W1[first] * a[:, None], W2[second][:, first] * np.outer(b, a), W3[:, second] * b]
    biases = [rng.normal(size=3)[first] * a, rng.normal(size=3)[second] * b, np.ones(1)]
    network = chain(weights, biases)
    x = network.parameters()
    return replace(network, arrays=network.named(x + noise * rng.normal(size=len(x)))), x


def test_parallel_and_dead_neurons_are_found_and_keep_the_loss():
    rng = np.random.default_rng(0)
    network, planted = widened(rng, 1e-5)
    subspace = subspaces(network.parameters(), hidden_layers(network), 0.03)[0]
    assert (subspace.dead, subspace.merged, subspace.dimension) == (1, 2, 12 + 12 + 4)
    coordinates = subspace.coordinates(network.parameters())
    assert subspace.point(coordinates) == pytest.approx(planted, abs=1e-4)
    assert np.linalg.norm(subspace.point(coordinates)) == pytest.approx(np.linalg.norm(coordinates))
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    loss = training_loss(network, training_from(network, X, y, **DECAYED).objective)
    assert subspace.restricted(loss)(coordinates) == pytest.approx(
        loss(subspace.point(coordinates))
    )


def test_split_neurons_and_the_zero_saddle(public_data):
    split, zero = (
        sat2stat.certify_network(
            public_data / "networks" / f"diabetes_{name}.npz", **DECAYED, delta=0.03
        )
        for name in ("split_32", "zero_saddle")
    )
    assert split.verified and split.epsilon <= 1e-9 and split.notion == "frechet"
    assert zero.saddle
    data = np.load(public_data / "networks" / "diabetes_zero_saddle.npz")

    def loss(network):
        penalty = sum(np.sum(array**2) for array in network.arrays().values())
        return np.mean((network(data["X"]) - data["y"]) ** 2) + 0.005 * penalty

    drop = loss(zero.witness.near) - loss(sat2stat.Network(**zero.saddle_point))
    assert 0 < zero.saddle_drop <= drop * (1 + 1e-9)


def test_a_public_deep_network(public_data):
    path = public_data / "deep-networks" / "wine_8x8_s0.npz"
    objective = DECAYED | {"loss": "softmax", "weight_decay": 0.02}
    result = sat2stat.certify_network(path, **objective, delta=1)
    assert result.epsilon <= 1e-6 and result.kinks == 29
    assert sat2stat.check_certificate(path, result.witness, **objective)
