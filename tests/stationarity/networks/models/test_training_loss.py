"""The training loss as a function has torch's own value and gradient."""

import pickle

import numpy as np
import pytest

import sat2stat
from stationarity.networks.models.deep import training_loss
from stationarity.networks.models.losses import loss_from, traced
from stationarity.networks.models.network import Objective
from stationarity.networks.models.training import targets_from, training_from
from tests.stationarity.networks.chains import chain

torch = pytest.importorskip("torch")
nn, RNG = torch.nn, np.random.default_rng(0)
X, VALUES, LABELS = RNG.normal(size=(9, 2)), 2 * RNG.normal(size=(9, 3)), np.arange(9) % 3
SIGNS, WEIGHTS = 2 * np.eye(3)[LABELS] - 1, RNG.random(9)
NETWORK = chain(
    [RNG.normal(size=shape) for shape in [(5, 2), (4, 5), (3, 4)]],
    [RNG.normal(size=size) for size in (5, 4, 3)],
    leak=0.25,
)


def assert_agree(y, criterion, **options):
    options = {"weight_decay": 0.3, "l1_penalty": 0.2, "decay_biases": False, **options}
    own = {name: torch.tensor(a, requires_grad=True) for name, a in NETWORK.arrays.items()}
    out = torch.tensor(X)
    for depth in "123":
        out = out @ own[f"W{depth}"].T + own[f"b{depth}"]
        out = out if depth == "3" else nn.functional.leaky_relu(out, 0.25)
    total = criterion(out, torch.tensor(y))
    for name, array in own.items():
        if name[0] == "W" or options.get("decay_biases"):
            total = total + 0.15 * (array**2).sum() + 0.2 * array.abs().sum()
    total.backward()
    function = training_loss(NETWORK, training_from(NETWORK, X, y, **options).objective)
    values = function.values(NETWORK.parameters())

    def off_the_kinks(node, adjoint):
        z = values[node.arguments[0]]
        return adjoint * {"abs": np.sign(z), "relu": z > 0}[node.name]

    gradient = function.adjoints(values, {function.output: np.ones(())}, off_the_kinks)
    assert values[function.output] == pytest.approx(total.item(), rel=1e-12)
    expected = np.concatenate([array.grad.ravel() for array in own.values()])
    assert gradient == pytest.approx(expected, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize(
    ("kind", "settings", "name"),
    [
        ("MSELoss", {}, "mse"),
        ("CrossEntropyLoss", {}, "softmax"),
        ("L1Loss", {}, "l1"),
        ("HuberLoss", {}, "huber"),
        ("HuberLoss", {"delta": 2.7}, "huber:2.70"),
        ("SmoothL1Loss", {"beta": 2.7}, "smooth_l1:2.7"),
        ("SmoothL1Loss", {"beta": 0}, "l1"),
        ("MultiMarginLoss", {}, "multi_margin"),
    ],
)
def test_losses_by_object_and_by_name(kind, settings, name, reduction):
    criterion = getattr(nn, kind)(reduction=reduction, **settings)
    y = LABELS if name in ("softmax", "multi_margin") else VALUES
    assert_agree(y, criterion, loss=criterion, decay_biases=True)
    assert_agree(y, criterion, loss=name, loss_reduction=reduction)


@pytest.mark.parametrize(
    ("loss", "entries"),
    [
        ("hinge", lambda out, y: (1 - y * out).relu()),
        ("relu(1 - y * out)^2", lambda out, y: (1 - y * out).relu() ** 2),
        ("abs(out - y)**1.5", lambda out, y: (out - y).abs() ** 1.5),
        (
            lambda out, y: np.maximum(0.9 * (y - out), 0.1 * (out - y)),
            lambda out, y: torch.maximum(0.9 * (y - out), 0.1 * (out - y)),
        ),
        (lambda out, y: np.minimum(abs(out - y), 2), lambda out, y: (out - y).abs().clamp(max=2)),
    ],
)
def test_kinked_formulas_with_sample_weights(loss, entries):
    def criterion(out, y):
        return entries(out, y).sum(dim=1) @ torch.tensor(WEIGHTS / WEIGHTS.sum())

    assert not loss_from(traced(loss).text if callable(loss) else loss).is_smooth
    assert_agree(SIGNS, criterion, loss=loss, loss_reduction="mean", sample_weight=WEIGHTS)


def test_labels_of_the_hinge_become_signs():
    for labels in [0, 1, 1], [-1, 1, 1], ["no", "yes", "yes"], [3, 7, 7]:
        assert targets_from(labels, "hinge", 1, []).tolist() == [[-1], [1], [1]]
    assert targets_from([-1, -1], "hinge", 1, []).tolist() == [[-1], [-1]]
    for labels in LABELS, SIGNS, SIGNS > 0:
        assert np.array_equal(targets_from(labels, "hinge", 3, []), SIGNS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge", "y": np.full((9, 3), 0.5)}, "class labels"),
        ({"loss": "multi_margin", "y": np.ones((9, 3))}, "one class"),
        ({"loss": nn.MultiMarginLoss(p=2)}, "this p"),
        ({"loss": nn.MultiMarginLoss(margin=2)}, "this margin"),
        ({"loss": nn.MultiMarginLoss(weight=torch.ones(3))}, "this weight"),
        *(({"loss": f"huber:{t}"}, "threshold") for t in ("0", "-1", "nan", "inf", "", "1:2")),
        *(({"l1_penalty": mu}, "L1 penalty") for mu in (-1, np.nan, np.inf)),
    ],
)
def test_refusals(options, message):
    given = {"y": VALUES, "loss": "l1", "loss_reduction": "mean", "weight_decay": 0} | options
    with pytest.raises(sat2stat.InputError, match=message):
        training_loss(NETWORK, training_from(NETWORK, X, **given).objective)


def test_an_objective_pickled_without_an_l1_penalty_has_none():
    objective = Objective(X, VALUES, loss_from("mse"), "mean", 0.0)
    del vars(objective)["l1_penalty"]
    assert pickle.loads(pickle.dumps(objective)).is_smooth
