"""A network's verdict follows its scale, and "improvable" brings weights that are better."""

from dataclasses import replace

import numpy as np
import pytest

from sat2stat import Network, certify_network, check_certificate, load_certificate, save_certificate

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(40, 3)), RANDOM.normal(size=(40, 1))
W, U = RANDOM.normal(size=(4, 3)), RANDOM.normal(size=(1, 4))
PLAIN = {"loss": "mse", "loss_reduction": "mean", "weight_decay": 0}


def outputs(W, U):
    return np.maximum(X @ W.T, 0) @ U.T


@pytest.mark.parametrize(("loss", "power"), [("mse", 2), ("l1", 1)])
@pytest.mark.parametrize("unit", [1e-5, 1, 1e5])
def test_units_do_not_change_a_verdict(loss, power, unit):
    network, objective = Network(unit * W, unit * U), PLAIN | {"loss": loss}
    assert certify_network(network, X, unit**2 * outputs(W * (1 + 1e-6), U), **objective)
    result = certify_network(network, X, y := unit**2 * Y, **objective, descent_steps=60)
    assert result.verdict == "improvable" and not result and not result.verified
    before, after = (
        np.mean(abs(outputs(**w) - y) ** power) for w in (network.arrays(), result.point)
    )
    assert (result.value_at_x, result.value_at_point) == pytest.approx((before, after), 1e-9, 0)
    assert before / 4 < result.loss_drop <= (before - after) * (1 + 1e-12)


def test_given_tolerances_are_absolute_and_shown():
    result = certify_network(Network(W, U), X, Y, **PLAIN, eps=1e3, delta=0.5)
    assert result and "eps = 1000, delta = 0.5" in str(result)
    assert certify_network(Network(W, U), X, Y, **PLAIN, descent_steps=0).verdict == "unknown"


def test_the_proof_of_a_lower_loss_is_checked():
    network = Network(W, U)
    save_certificate(certify_network(network, X, Y, **PLAIN).witness, "witness.npz")
    witness = load_certificate("witness.npz")
    assert check_certificate(network, witness, X, Y, **PLAIN).reason.startswith("improvable")
    assert not check_certificate(network, witness, X, -Y)
    assert not check_certificate(Network(W, -U), witness)
    proof = witness.proof
    for change in {"epsilon": 2 * proof.epsilon}, {"epsilon": 0.0}, {"point": 2 * proof.x}:
        assert not check_certificate(network, replace(witness, proof=replace(proof, **change)))
