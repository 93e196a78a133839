"""Certifying trained networks."""

import dataclasses
import json
import math
import runpy
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import flint
import numpy as np
import pytest

import sat2stat
from sat2stat.suites.planted import planted_network
from stationarity.near import systems
from stationarity.networks.check.witness import check_witness
from stationarity.networks.landscape import Landscape
from stationarity.networks.models.losses import loss_from
from stationarity.networks.models.training import training_from
from tests.support import ROOT, reference_cases, run

SUM = {"loss": "squared", "loss_reduction": "sum", "weight_decay": 0}
ANY_SLOPE = {"delta": 0, "eps": 1e100}  # asks for a witness at the weights themselves
TRAINED_POINTS = {}  # several tests ask for the same training


def as_arrays(problem):
    fields = problem.fields()
    return [np.array(np.vectorize(lambda v: float(Fraction(str(v))))(fields[k])) for k in "WuXy"]


def trained(loss="squared", outputs=1, leak=0.0, steps=4000, **options):
    """A small network after subgradient descent, with the arguments that certify it."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 2))
    X[-5:] = X[:5]
    y = np.abs(X @ rng.normal(size=(2, outputs))) + 0.4 * rng.normal(size=(60, outputs))
    y = y.argmax(axis=1) if loss == "softmax" else y > 0.6 if loss == "logistic" else y
    shapes = [(2, 2), (outputs, 2), 2, outputs]
    network = sat2stat.Network(*(rng.normal(size=shape) for shape in shapes), leak=leak)
    arguments = {"loss": loss, "loss_reduction": "mean", "weight_decay": 0.02}
    arguments |= {"decay_biases": False, **options}
    landscape = Landscape(network, training_from(network, X, y, **arguments).objective)
    if (key := repr((outputs, leak, steps, arguments))) not in TRAINED_POINTS:
        point = landscape.start
        for step in range(steps):
            point = point - 0.2 / (1 + step / 1000) * landscape.evaluate(point).gradient
        TRAINED_POINTS[key] = point
    return landscape.network_at(TRAINED_POINTS[key].copy()), {"X": X, "y": y, **arguments}


@pytest.mark.parametrize(
    ("name", "loss", "asked"),
    [
        ("diabetes_subgrad", "squared", {}),
        ("diabetes_sklearn_lbfgs", "squared", {"delta": 0.03}),
        ("iris_softmax_subgrad", "softmax", {}),
        ("cancer_dead_neurons", "logistic", {"eps": 3e-4}),
    ],
)
def test_public_networks(public_data, name, loss, asked):
    path = public_data / "networks" / f"{name}.npz"
    objective = {"loss": loss, "loss_reduction": "mean", "weight_decay": 0.01}
    result = sat2stat.certify_network(path, **objective, **asked, decay_biases=False)
    assert result and result.epsilon <= asked.get("eps", 1e-10) and result.delta <= 0.03
    assert sat2stat.check_certificate(path, result.witness)
    assert result.delta < 1e-5 or "eps" not in asked  # a farther point is hardly better


@pytest.mark.parametrize("dense_limit", [0, 800])
@pytest.mark.parametrize(
    "options",
    [
        {"outputs": 2, "leak": 0.1},
        {"loss": "mse", "outputs": 2, "decay_biases": True},
        {"loss": "logistic", "sample_weight": np.arange(60) % 4},
        {"loss": "softmax", "outputs": 3},
        {"loss": lambda out, y: np.log(np.cosh(out - y))},
    ],
)
def test_trained_networks_are_certified(options, dense_limit, monkeypatch):
    monkeypatch.setattr(systems, "_FACTORED", dense_limit)
    network, arguments = trained(**options)
    result = sat2stat.certify_network(network, **arguments, delta=0.2)
    assert result.verified
    assert result.epsilon < 1e-10 < result.gradient_norm
    sat2stat.save_certificate(result.witness, "witness.npz")
    assert sat2stat.check_certificate(network, "witness.npz", **arguments)


@pytest.mark.parametrize("method", ["polish", "round", "paper"])
@pytest.mark.parametrize("seed", range(6))
def test_planted_kinks_are_found(seed, method):
    W, u, X, y = as_arrays(planted_network(5, seed))
    network = sat2stat.Network(W + 1e-10 * np.random.default_rng(seed).normal(size=W.shape), u)
    result = sat2stat.certify_network(network, X, y, **SUM, delta=1e-8, method=method)
    assert (result.verified, result.kinks, result.notion) == (True, 4, "frechet")
    assert result.epsilon < 1e-4 * result.gradient_norm


@pytest.mark.parametrize("notion", ["clarke", "frechet"])
def test_no_false_certificate_on_the_reference(notion):
    """At delta = 0 the exact distance is known, SQ or not."""
    verified = 0
    for case in reference_cases("two_layer"):
        problem = sat2stat.TwoLayer(case["X"], case["y"], case["u"], case["W"])
        W, u, X, y = as_arrays(problem)
        result = sat2stat.certify_network(
            sat2stat.Network(W, u), X, y, **SUM, **ANY_SLOPE, notion=notion
        )
        if result.verified:
            verified += 1
            rounded = sat2stat.TwoLayer(X, y, u, W)
            truth = sat2stat.test(rounded, notion=result.notion, distance=True).distance_sq
            assert truth <= Fraction(result.epsilon) ** 2
            assert result.epsilon <= math.sqrt(truth) * (1 + 1e-6) + 1e-9
    assert 10 < verified < 54


def test_a_forged_witness_cannot_use_the_chain_rule_without_sq():
    """relu(x) - relu(-x) is x, yet the chain rule would offer it the subgradient 0."""
    network = sat2stat.Network([[0.0]], [1.0])
    objective = training_from(network, [[1.0], [-1.0]], [-1.0, 1.0], **SUM).objective
    kinks = np.array([[0, 0], [0, 1]])
    forged = sat2stat.Witness(
        network, kinks, np.zeros(2), objective, sat2stat.Notion.CLARKE, 0.1, 0
    )
    assert "span qualification" in sat2stat.check_certificate(network, forged).reason
    unlisted = dataclasses.replace(forged, kinks=kinks[:1], slopes=np.zeros(1))
    assert "not listed" in sat2stat.check_certificate(network, unlisted).reason


def test_every_change_to_a_witness_is_rejected():
    network, arguments = trained(leak=0.1)
    witness = sat2stat.certify_network(network, **arguments, delta=0.2).witness
    assert len(witness.kinks)
    single = sat2stat.Network(
        **{k: v.astype("f4") for k, v in witness.near.arrays().items()}, leak=0.1
    )
    for change in (
        {"epsilon": witness.epsilon / 2},
        {"delta": witness.delta / 2},
        {"slopes": witness.slopes / 2},
        {"slopes": witness.slopes + 1},
        {"kinks": witness.kinks[:0], "slopes": witness.slopes[:0]},
        {"kinks": witness.kinks - 60},
        {"near": single},
        {"objective": dataclasses.replace(witness.objective, weight_decay=0.0200001)},
        {"objective": dataclasses.replace(witness.objective, reduction="sum")},
    ):
        assert not sat2stat.check_certificate(network, dataclasses.replace(witness, **change))
    assert not sat2stat.check_certificate(network, witness, arguments["X"] + 1e-9, arguments["y"])
    moved = sat2stat.Network(network.W + 0.1, network.U, network.b, network.c, 0.1)
    assert not sat2stat.check_certificate(moved, witness)


def test_a_witness_does_not_choose_the_leak():
    network, arguments = trained(leak=0.1, steps=50)
    witness = sat2stat.certify_network(network, **arguments, **ANY_SLOPE).witness
    np.savez("bare.npz", **network.arrays())
    np.savez("other.npz", **network.arrays(), leak=0.2)
    assert "the model's is 0.0" in sat2stat.check_certificate("bare.npz", witness).reason
    assert "the leak 0.1" in sat2stat.check_certificate("bare.npz", witness, leak=0.1).reason
    assert sat2stat.check_certificate("bare.npz", witness, leak=0.1)
    assert not sat2stat.check_certificate("other.npz", witness)
    with pytest.raises(sat2stat.InputError, match="the model's own is"):
        sat2stat.check_certificate("other.npz", witness, leak=0.1)


def test_a_witness_does_not_choose_the_samples_or_a_stated_objective():
    weights = np.arange(60.0) % 2
    network, arguments = trained(steps=50, sample_weight=weights)
    witness = sat2stat.certify_network(network, **arguments).witness
    assert sat2stat.check_certificate(network, witness, **arguments)
    for change in (
        {"sample_weight": None},
        {"sample_weight": 1 - weights},
        {"loss": "mse"},
        {"loss_reduction": "sum"},
        {"weight_decay": 0},
        {"decay_biases": True},
    ):
        assert not sat2stat.check_certificate(network, witness, **arguments | change), change
    data = {"X": arguments["X"], "y": arguments["y"]}
    assert not sat2stat.check_certificate(network.arrays() | data, witness)
    weighted = network.arrays() | data | {"sample_weight": weights}
    assert sat2stat.check_certificate(weighted, witness)
    assert "not used" in sat2stat.certify_network(weighted, **data, **SUM).notes[0]
    for part in ({"y": data["y"]}, {"X": data["X"]}, {"sample_weight": weights}):
        with pytest.raises(sat2stat.InputError, match="X and y"):
            sat2stat.check_certificate(network, witness, **part)


@pytest.mark.parametrize(
    "loss",
    [
        "sign(out - y)",
        "open('out')",
        "hinges",
        "0 * out # (out - y)**2",
        lambda out, y: np.floor(out),
    ],
)
def test_other_losses_are_refused(loss):
    with pytest.raises(sat2stat.InputError, match="loss"):
        loss_from(loss)


def test_command():
    network, arguments = trained()
    np.savez("model.npz", **network.arrays())
    np.savetxt("data.csv", np.hstack([arguments["X"], arguments["y"]]), delimiter=",")
    command = ["network", "model.npz", "--data", "data.csv", "--loss", "squared", "--delta", 0.2]
    command += ["--loss-reduction", "mean", "--no-decay-biases", "--weight-decay", 0.02]
    done = run(*command, "--witness", "w.npz", "--plot", "curve.png", "--json")
    row = json.loads(done.stdout)
    assert (done.returncode, row["verified"], row["epsilon"] < 1e-10) == (0, True, True)
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    checked = run("check-certificate", "model.npz", "w.npz", "--data", "data.csv")
    assert checked.stdout.startswith("valid: within delta")
    assert run("check-certificate", "model.npz", "w.npz", "--weight-decay", 0).returncode == 1
    missed = run(*command[:-1], 0.5, "--delta", 1e-3, "--descent-steps", 0)
    assert missed.returncode == 3
    assert "unknown" in missed.stdout and "verified" not in missed.stdout


def test_stopping_rule_example(capsys):
    rule = runpy.run_path(ROOT / "examples" / "stopping_rule.py")["has_converged"]
    assert rule.result.epsilon < 1e-8 < 1e-4 < rule.result.gradient_norm
    assert "stopped at step" in capsys.readouterr().out


def with_header(witness, **changes):
    """Save a witness with other entries in its header; None removes one."""
    sat2stat.save_certificate(witness, "witness.npz")
    arrays = dict(np.load("witness.npz"))
    header = json.loads(str(arrays["header"])) | changes
    kept = {key: value for key, value in header.items() if value is not None}
    np.savez("witness.npz", **arrays | {"header": np.array(json.dumps(kept))})
    return "witness.npz"


ONE_UNIT = sat2stat.Network([[1.0]], [1.0])
VERSION_1 = {"version": 1, "loss_outputs": None, "loss_decimals": None}


def test_outputs_are_combined_as_printed_and_old_witnesses_keep_their_meaning():
    network, arguments = trained("mse", outputs=3, steps=0, weight_decay=0)
    mean = sat2stat.certify_network(network, **arguments, **ANY_SLOPE)
    total = sat2stat.certify_network(network, **arguments | {"loss_reduction": "sum"}, **ANY_SLOPE)
    assert total.epsilon == pytest.approx(180 * mean.epsilon)
    assert "averaged over 3 outputs" in mean.objective
    assert "summed over 3 outputs" in total.objective
    third = total.epsilon / 2.99
    assert not sat2stat.check_certificate(network, with_header(total.witness, epsilon=third))
    old = with_header(total.witness, epsilon=third, **VERSION_1)
    sat2stat.save_certificate(sat2stat.load_certificate(old), "again.npz")
    for path in (old, "again.npz"):
        checked = sat2stat.check_certificate(network, path)
        assert checked
        assert "averaged over 3 outputs" in checked.reason
        assert not sat2stat.check_certificate(network, path, loss="mse", loss_reduction="sum")


@pytest.mark.parametrize(
    "loss", ["(1.00000000000000001-1)*1e30*out", "(0.1 + 0.2 - 0.30000000000000004)*2.5e29*out"]
)
def test_decimals_in_a_loss_are_exact(loss):
    result = sat2stat.certify_network(ONE_UNIT, [[1]], [0], **SUM | {"loss": loss}, **ANY_SLOPE)
    assert result.epsilon == pytest.approx(math.sqrt(2) * 1e13)
    old = sat2stat.check_certificate(ONE_UNIT, with_header(result.witness, **VERSION_1))
    assert "rounded to doubles" in old.reason


@pytest.mark.parametrize(
    "loss",
    ["log(-out)**0", "out + sqrt(-out)**0", "(1 / (out - 1))**0", "(-out)**2.00000000000000001"],
)
def test_an_undefined_loss_has_no_witness(loss):
    with pytest.raises(sat2stat.InputError, match="not finite"):
        sat2stat.certify_network(ONE_UNIT, [[1]], [0], **SUM | {"loss": loss})
    witness = sat2stat.certify_network(ONE_UNIT, [[1]], [0], **SUM, **ANY_SLOPE).witness
    assert not sat2stat.check_certificate(ONE_UNIT, with_header(witness, loss=loss, epsilon=1e9))


@pytest.mark.parametrize("y", [[2**53 + 1, 0], [2**53 + 1, 0.5], np.array([-(2**53) - 1, 0])])
def test_integers_are_not_rounded(y):
    with pytest.raises(sat2stat.InputError, match=r"y\[0\]: .*9007199254740993"):
        sat2stat.certify_network(ONE_UNIT, [[1], [2]], y, **SUM)
    assert training_from(ONE_UNIT, [[1]], [2**60], **SUM).objective.y == 2**60


@pytest.mark.parametrize(
    "change",
    [{"decay_biases": "false"}, {"epsilon": "9"}, {"weight_decay": False}, {"loss_outputs": "all"}],
)
def test_a_witness_header_is_not_coerced(change):
    witness = sat2stat.certify_network(ONE_UNIT, [[1]], [0], **SUM, **ANY_SLOPE).witness
    with pytest.raises(sat2stat.InputError, match=f"{next(iter(change))}: expected"):
        sat2stat.load_certificate(with_header(witness, **change))


def test_a_thread_that_finishes_first_leaves_the_precision_to_the_other():
    network, arguments = trained()
    witness = sat2stat.certify_network(network, **arguments, delta=0.2).witness
    before, first_is_in, second_is_in = flint.ctx.prec, threading.Event(), threading.Event()

    def pause(arrived, wait):
        return SimpleNamespace(check=lambda: (arrived.set(), wait(10)))

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(check_witness, network, witness, pause(first_is_in, second_is_in.wait))
        first_is_in.wait(10)
        assert check_witness(network, witness, pause(second_is_in, first.result))
    assert first.result()
    assert flint.ctx.prec == before


@pytest.mark.parametrize(
    ("step", "note"),
    [
        ("enclose", "the proof did not fit"),
        ("rounding.roundings", "the search stopped"),
        ("Landscape", "the search stopped"),
    ],
)
def test_a_step_that_never_ends_is_given_up(step, note, monkeypatch):
    monkeypatch.setattr(f"stationarity.networks.search.{step}", lambda *_: time.sleep(60))
    monkeypatch.setattr("stationarity.networks.search._GRACE_SECONDS", 0.3)
    monkeypatch.setattr("stationarity.networks.search._WORK_PER_PRODUCT", 1e12)
    result = sat2stat.certify_network(ONE_UNIT, [[1]], [0], **SUM, eps=2, timeout=0.2)
    # After a stuck search there may be time to prove the unmoved point, but never a better one.
    assert not result.verified or (step != "enclose" and result.epsilon > 1)
    assert any(note in text for text in result.notes)
    json.dumps(result.to_json(), allow_nan=False)
