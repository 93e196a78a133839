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


@pytest.mark.parametrize("kind", ["two layers", "deep", "frozen", "convolution"])
def test_torch_loads_the_better_weights(kind):
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    first = [nn.Linear(3, 4), nn.ReLU()]
    if kind == "convolution":
        first = [nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 2, 2), nn.ReLU(), nn.Flatten()]
    elif kind != "two layers":
        first += [nn.Linear(4, 4), nn.ReLU()]
    model, loss = nn.Sequential(*first, nn.Linear(4, 1)), nn.MSELoss()
    model[0].requires_grad_(kind != "frozen")
    inputs, y = torch.tensor(X).float(), torch.tensor(Y).float()
    result = certify_network(model, inputs, y, loss=loss, weight_decay=0, descent_steps=60)
    assert check_certificate(model, result.witness, inputs, y)
    before = loss(model(inputs), y).item()
    model.load_state_dict(result.state_dict(), strict=kind != "frozen")
    assert before - loss(model(inputs), y).item() == pytest.approx(result.loss_drop, 1e-4)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize("widths", [(3,), (3, 3)])
def test_scikit_learn_takes_the_better_weights(widths):
    mlp = pytest.importorskip("sklearn.neural_network").MLPRegressor
    model = mlp(hidden_layer_sizes=widths, alpha=0, max_iter=20, random_state=0).fit(X, Y[:, 0])
    result = certify_network(model, X, Y[:, 0], descent_steps=60)
    for layer in range(len(model.coefs_)):
        model.coefs_[layer] = result.point[f"coefs_[{layer}]"]
        model.intercepts_[layer] = result.point[f"intercepts_[{layer}]"]
    assert np.mean((model.predict(X) - Y[:, 0]) ** 2) / 2 == pytest.approx(result.value_at_point)


@pytest.mark.parametrize("loss", ["softmax", "logistic"])
def test_fitted_labels_are_named_as_the_cause_of_unknown(loss):
    fitted = Network([[6], [-6]], [[7, -7], [-7, 7]]), [[1], [-1]], np.eye(2)
    objective = PLAIN | {"loss": loss, "descent_steps": 0}
    result = certify_network(*fitted, **objective)
    assert result.verdict == "unknown" and "the data are fitted" in result.notes[-1]
    assert certify_network(*fitted, **objective, eps=1e-6)


@pytest.mark.parametrize("loss", ["mse", "softmax", "multi_margin"])
def test_unknown_says_what_to_try(loss):
    y = np.eye(2)[np.arange(len(X)) % 2]
    options = PLAIN | {"loss": loss, "descent_steps": 0}
    result = certify_network(Network(W, [U[0], -U[0]]), X, y, **options)
    assert result.verdict == "unknown" and "larger delta, more descent_steps" in result.notes[-1]


@pytest.mark.parametrize("penalty", [{}, {"weight_decay": 0.1}, {"l1_penalty": 0.1}])
def test_biases_alone_are_trained_and_not_penalised(penalty):
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(3, 1).double()
    model.weight.requires_grad_(False).zero_()
    model.bias.data[:] = Y.mean()
    result = certify_network(model, X, Y, **PLAIN | penalty, decay_biases=False)
    assert result.verified and result.value_at_x == pytest.approx(Y.var())
    assert check_certificate(model, result.witness, X, Y)
