"""Deep networks and kinked objectives, from the front door to a checked witness."""

import json
import logging
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from typer.testing import CliRunner

import sat2stat
from sat2stat.cli import app, console

X = np.array([[1.0, 0.5], [2.0, -1.0], [0.5, 1.5], [-1.0, 2.0]])
SUMMED = ["--loss-reduction", "sum", "--weight-decay", "0"]


def command(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def save_beside_a_fit(name, shift=1e-4):
    """A 2-3-2-1 network whose weights are `shift` from ones that fit y exactly."""
    rng, arrays, values = np.random.default_rng(0), {}, X
    for layer, shape in enumerate([(3, 2), (2, 3), (1, 2)]):
        weights = rng.random(shape)
        out = values @ weights.T
        arrays[f"{layer}.weight"], values = weights + shift, np.maximum(out, 0)
    np.savez(name, **arrays, X=X, y=out)


@pytest.mark.parametrize("loss", ["mse", "l1", "huber:0.5"])
def test_a_deep_network_is_certified_and_checked(loss):
    save_beside_a_fit("model.npz")
    objective = ["--loss", loss, *SUMMED]
    done = command("network", "model.npz", *objective, "--witness", "w.npz", "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["verified"], found["saddle"]) == (0, True, False)
    assert found["epsilon"] < 1e-6 < found["gradient_norm"]
    assert list(found["layer_residuals"]) == ["0.weight", "1.weight", "2.weight"]
    checked = command("check-certificate", "model.npz", "w.npz", *objective)
    assert checked.exit_code == 0
    assert "2-3-2-1 ReLU network" in checked.stdout
    assert command("check-certificate", "model.npz", "w.npz", "--l1-penalty", "1").exit_code == 1
    save_beside_a_fit("other.npz", 2e-4)
    assert "other weights" in command("check-certificate", "other.npz", "w.npz").stdout


def test_without_a_verdict_the_command_says_where_the_slope_is(tmp_path):
    pytest.importorskip("matplotlib")
    save_beside_a_fit("model.npz", 1)
    options = ["--descent-steps", "0", "--plot", "curve.svg", "--saddle-point", "lower.npz"]
    done = command("network", "model.npz", "--loss", "mse", *SUMMED, *options)
    assert done.exit_code == console.UNDECIDED
    assert "2.weight" in done.stdout
    assert "neuron" not in done.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"model.npz", "curve.svg"}


def test_the_command_saves_better_weights_and_their_proof():
    save_beside_a_fit("model.npz", 1)
    options = ["--better-weights", "better.npz", "--witness", "w.npz"]
    done = command("network", "model.npz", "--loss", "mse", *SUMMED, *options)
    assert done.exit_code == 0
    assert "improvable" in done.stdout and "verified" not in done.stdout
    given, better = np.load("model.npz"), np.load("better.npz")

    def loss(arrays):
        hidden = np.maximum(np.maximum(X @ arrays["0.weight"].T, 0) @ arrays["1.weight"].T, 0)
        return ((hidden @ arrays["2.weight"].T - given["y"]) ** 2).sum()

    assert loss(better) < loss(given) / 100
    assert command("check-certificate", "model.npz", "w.npz").stdout.startswith("valid: improvable")


@pytest.mark.parametrize("shift", [1e-4, 1])
def test_a_verdict_rests_on_the_checker(shift, monkeypatch):
    save_beside_a_fit("model.npz", shift)
    for module in "search", "certify":
        monkeypatch.setattr(
            f"stationarity.networks.{module}.check_near", lambda *_: sat2stat.Check(False, "no")
        )
    assert command("network", "model.npz", "--loss", "mse", *SUMMED).exit_code == console.UNDECIDED


def test_the_default_delta_is_left_twice_at_most(public_data, caplog):
    path = public_data / "deep-networks" / "diabetes_8x8_s0.npz"
    objective = {"loss": "mse", "loss_reduction": "mean", "weight_decay": 0.02}
    with caplog.at_level(logging.INFO, "stationarity.networks"):
        result = sat2stat.certify_network(path, **objective, decay_biases=True, descent_steps=20)
    assert (result.verdict, caplog.text.count("descending with")) == ("improvable", 2)


def test_better_weights_keep_the_leak():
    save_beside_a_fit("model.npz", 1)
    np.savez("leaky.npz", **dict(np.load("model.npz"), leak=0.5))
    command("network", "leaky.npz", "--loss", "mse", *SUMMED, "--better-weights", "better.npz")
    assert np.load("better.npz")["leak"] == 0.5


def test_the_point_below_a_saddle_is_a_model_with_a_lower_loss():
    y = X @ [1, 1]
    np.savez("model.npz", W=np.zeros((2, 2)), U=np.zeros((1, 2)), leak=0.5, X=X, y=y)
    done = command("network", "model.npz", "--loss", "mse", *SUMMED, "--saddle-point", "lower.npz")
    assert "\nsaddle " in done.stdout
    lower = sat2stat.Network(**np.load("lower.npz"))
    assert lower.leak == 0.5
    assert ((lower(X)[:, 0] - y) ** 2).sum() < (y**2).sum()
    objective = {"loss": "mse", "loss_reduction": "sum", "weight_decay": 0}
    assert "saddle" in str(sat2stat.certify_network("model.npz", **objective))


def test_a_stopping_rule_with_the_hinge_and_an_l1_penalty():
    # relu(1 - u w) + (|u| + |w|) / 2 is least at u = w = 1.
    objective = {"loss": "hinge", "loss_reduction": "sum", "weight_decay": 0, "l1_penalty": 0.5}
    stop = sat2stat.StoppingRule([[1]], [1], eps=1e-6, delta=0.01, every=1, **objective)
    assert not stop(sat2stat.Network([[2]], [[1]]))
    assert stop(near := sat2stat.Network([[1.001]], [[0.998]]))
    assert stop.result.witness.proof.point.astype(float) == pytest.approx([1, 1])
    assert sat2stat.check_certificate(near, stop.result.witness, [[1]], [1], **objective)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_sees_the_steps_of_a_search(is_terminal, monkeypatch):
    shown, log = [], logging.getLogger("stationarity.near.search")
    monkeypatch.setattr(console, "working_on", lambda _: nullcontext(shown.append))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with console.searching("f.npz"):
        log.info("step %d", 1)
    log.info("afterwards")
    assert shown == ["f.npz: step 1"] * is_terminal
