"""The objective that is judged is the one that was trained, as autograd sees it."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor

import sat2stat
from stationarity.networks.models.deep import DeepNetwork, gradient_of, training_loss
from stationarity.networks.models.training import training_from

torch = pytest.importorskip("torch")
from tests.stationarity.networks.check.stored_models import (  # noqa: E402
    Net,
    around,
    changed,
    frozen,
    pruned,
    three,
    two,
)

nn, F, optim = torch.nn, torch.nn.functional, torch.optim
pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X, Y = (torch.tensor(RNG.normal(size=(22, width))).float() for width in (4, 2))
MSE = {"loss": nn.MSELoss(), "weight_decay": 0}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


def our_gradient(model, rows, y, **options):
    training = training_from(model, rows, y, **options)
    network = training.network
    network = DeepNetwork.of(network) if isinstance(network, sat2stat.Network) else network
    function = training_loss(network, training.objective)
    total = sat2stat.Expression(function.output, function.variables)
    return training.named(gradient_of(total, network.parameters())[1])


def require_autograds(module, y=Y, decay=lambda name: 0, names=None, **options):
    ours = our_gradient(module, X, y, **options)
    assert all(p.grad is None for p in module.parameters())
    options["loss"](module(X), y).backward()
    theirs = {
        name: (p.grad + decay(name) * p).detach().numpy()
        for name, p in module.named_parameters()
        if p.grad is not None and (names is None or name in names)
    }
    assert ours.keys() == theirs.keys()
    for name, gradient in theirs.items():
        assert ours[name] == pytest.approx(gradient, rel=1e-4, abs=1e-5), name


def without_gradient(layer, x):
    with torch.no_grad():
        return layer(x).relu()


def hooked(hidden):
    if hidden.requires_grad:
        hidden.register_hook(lambda gradient: gradient * torch.tensor([1.0, 0.0, 1.0]))
    return hidden


def masked(layer):
    layer.weight.register_hook(lambda gradient: gradient.tril())


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clamp(min=0))
    backward = staticmethod(lambda ctx, gradient: gradient)


class LouderInTraining(nn.Module):
    def forward(self, x):
        return x.relu() * (2 if self.training else 1)


@pytest.mark.parametrize(
    "build",
    [
        two,
        lambda: changed(two(), frozen),
        lambda: changed(two(), lambda layer: layer.bias.requires_grad_(False)),
        lambda: changed(three(), lambda layer: layer.weight.requires_grad_(False)),
        lambda: changed(two(), pruned),
        lambda: two(nn.PReLU()),
        lambda: two(LouderInTraining()),
        lambda: two(nn.BatchNorm1d(3), nn.ReLU(), nn.Dropout()).eval(),
        lambda: nn.Sequential(nn.BatchNorm1d(4), *two()).eval(),
        lambda: around(lambda x, f, g: g(f(x).relu().detach())),
        lambda: around(lambda x, f, g: g(without_gradient(f, x))),
        lambda: around(lambda x, f, g: g(f(x).relu()) + f.bias[:2]),
        lambda: around(lambda x, f, g: -g(f(x).clamp(max=0).flip(1))),
        lambda: around(lambda x, f, g: f(x).relu()[:, :2]),
        lambda: around(lambda x, f, g: g(torch.stack(f(x).relu().unbind(1)[::-1], 1))),
        lambda: around(lambda x, f, g: g(f(x.chunk(2, 1)[1].repeat(1, 2)).relu().roll(1, 1))),
        lambda: around(lambda x, f, g: g(z := f(x)) + z.min(1, True)[0]),
    ],
)
def test_the_variables_are_the_trained_parameters(build):
    options = MSE | {"weight_decay": 0.1, "decay_biases": True}
    require_autograds(build(), decay=lambda name: 0.1, **options)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: two(nn.ReLU(), nn.Dropout()), r"dropout.*eval\(\)"),
        (lambda: two(nn.BatchNorm1d(3), nn.ReLU()), r"statistics of the batch.*eval\(\)"),
        (lambda: changed(two(), nn.utils.parametrizations.weight_norm), "weight_norm"),
        (lambda: changed(two(), masked), "gradient in 0.weight"),
        (lambda: around(lambda x, f, g: g(hooked(f(x).relu()))), "gradient in parts.0"),
        (lambda: around(lambda x, f, g: g(StraightThrough.apply(f(x)))), "gradient in parts.0"),
        (lambda: around(lambda x, f, g: g((z := f(x)).relu() + z.detach())), "gradient in parts.0"),
        (lambda: around(lambda x, f, g: g(f(x).relu()) + f.bias[0].item()), "at other weights"),
    ],
)
def test_other_objectives_are_refused_and_the_module_is_unchanged(build, message):
    module = build()
    before, random = {k: v.clone() for k, v in module.state_dict().items()}, torch.get_rng_state()
    with pytest.raises(sat2stat.InputError, match=message):
        training_from(module, X, Y, **MSE)
    assert all(torch.equal(before[k], v) for k, v in module.state_dict().items())
    assert torch.equal(random, torch.get_rng_state())


def test_a_hook_shows_even_where_the_gradient_vanishes():
    module = around(lambda x, f, g: g(hooked(f(x).relu())))
    nn.init.zeros_(module.parts[1].weight)
    with pytest.raises(sat2stat.InputError, match="gradient hook"):
        training_from(module, X, Y, **MSE)


@pytest.mark.parametrize(
    "decay",
    [lambda name: 0.1, lambda name: 0.1 * ("weight" in name), lambda name: 0.1 + int(name[0])],
)
@pytest.mark.parametrize("names", [None, ("2.weight", "2.bias")])
def test_the_optimizer_says_what_is_trained_and_what_decays(decay, names):
    module = two()
    groups = [
        {"params": [p], "weight_decay": decay(name)}
        for name, p in module.named_parameters()
        if names is None or name in names
    ]
    require_autograds(module, Y, decay, names, loss=nn.MSELoss(), optimizer=optim.Adam(groups))


def test_a_witness_keeps_each_arrays_decay():
    module = two()
    groups = [{"params": module[i].parameters(), "weight_decay": 0.1 + i} for i in (0, 2)]
    stated = {"loss": nn.MSELoss(), "optimizer": optim.SGD(groups)}
    result = sat2stat.certify_network(module, X, Y, **stated, eps=100, delta=1e-3)
    sat2stat.save_certificate(result.witness, "witness.npz")
    assert sat2stat.check_certificate(module, "witness.npz", X, Y, **stated)
    assert not sat2stat.check_certificate(module, "witness.npz", X, Y, weight_decay=2.1)
    stated["optimizer"].param_groups[0]["weight_decay"] = 0.2
    assert not sat2stat.check_certificate(module, "witness.npz", X, Y, **stated)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (optim.AdamW, {}, "decoupled"),
        (partial(optim.SGD, maximize=True), {}, "maximize"),
        (lambda _: optim.SGD(two().parameters()), {}, "no parameter of the module"),
        (partial(optim.SGD, weight_decay=0.1), {"weight_decay": 0.2}, "the optimizer's is 0.1"),
        (partial(optim.SGD, weight_decay=0.1), {"decay_biases": False}, "optimizer's is True"),
        (lambda _: None, {"weight_decay": 0.1}, "--no-decay-biases"),
        (optim.SGD, {"l1_penalty": 0.1}, "--no-decay-biases"),
    ],
)
def test_a_penalty_is_never_guessed(make, options, message):
    module = two()
    with pytest.raises(sat2stat.InputError, match=message):
        training_from(module, X, Y, loss=F.mse_loss, optimizer=make(module.parameters()), **options)


def test_decay_on_folded_weights_is_rejected():
    plain, scaled = two(), around(lambda x, f, g: g(4 * f(x).relu()))
    scaled.parts[0].load_state_dict(plain[0].state_dict())
    scaled.parts[1].load_state_dict({"weight": plain[2].weight / 4, "bias": plain[2].bias})
    for decay in (0, 0.1):
        stated = MSE | {"weight_decay": decay, "decay_biases": False}
        witness = sat2stat.certify_network(plain, X, Y, **stated, eps=100, delta=0).witness
        check = sat2stat.check_certificate(scaled, witness, X, Y)
        assert (check.valid, "folded weights" in check.reason) == (not decay, True)


def squared_in_place(out, y):
    residual = out - y
    residual **= 2
    return residual.mean()


@pytest.mark.parametrize(
    "loss",
    [
        F.l1_loss,
        partial(F.huber_loss, delta=0.5, reduction="sum"),
        nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0)),
        squared_in_place,
        lambda out, y: nn.SmoothL1Loss(beta=0.5)(out.view(-1), y.float().flatten()),
        lambda out, y: torch.max(0.9 * (y - out), 0.1 * (out - y)).mean(),
        lambda out, y: 0.5 * torch.sum((out - y).pow(2), dim=1).mean(),
        lambda out, y: torch.abs(out - y).mean() + torch.clamp(1 - y * out, min=0).mean() / 2,
    ],
)
def test_losses_keep_their_meaning(loss):
    require_autograds(two(), Y.sigmoid(), loss=loss, weight_decay=0)


def test_out_is_written_to():
    def loss(out, y):
        np.square(residual := out - y, out=residual)
        return residual

    training = training_from(two(), X, Y, loss=loss, loss_reduction="sum", weight_decay=0)
    assert training.objective.loss.formula == "((out - y)**2)"


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda out, y: np.sqrt(np.mean((out - y) ** 2)), "sqrt follows a sum or mean"),
        (lambda out, y: (out - y - np.mean(out)) ** 2, "subtract follows a sum or mean"),
        (lambda out, y: np.linalg.norm(out - y), "norm"),
        (lambda out, y: np.max(np.abs(out - y)), "max"),
        (lambda out, y: np.mean((out - y) ** 2, axis=0), "along axis 0"),
        (lambda out, y: np.square(out - y, where=False), "where="),
        (lambda out, y: np.asarray(out - y) ** 2, "convert"),
    ],
)
def test_losses_that_are_no_sum_over_entries_are_refused(loss, message):
    with pytest.raises(sat2stat.InputError, match=message):
        training_from(two(), X, Y, loss=loss, loss_reduction="sum", weight_decay=0)


def test_a_changed_loss_object_is_refused():
    criterion = nn.MSELoss()
    criterion.register_forward_hook(lambda _, inputs, value: value.sqrt())
    with pytest.raises(sat2stat.InputError, match="MSELoss or its gradient differs"):
        training_from(two(), X, Y, loss=criterion, weight_decay=0)


def test_targets_that_torch_would_broadcast_are_refused():
    module = nn.Sequential(*two(), nn.ReLU(), nn.Linear(2, 1))
    with pytest.raises(sat2stat.InputError, match=r"give y the shape \(22, 1\)"):
        training_from(module, X, Y[:, 0], **MSE)
    with pytest.raises(sat2stat.InputError, match="every output with every target"):
        training_from(module, X, Y[:, :1], **MSE | {"loss": lambda z, y: F.l1_loss(z.squeeze(), y)})
    require_autograds(nn.Sequential(module, nn.Flatten(0)), Y[:, 0], **MSE)
    module.zero_grad()
    require_autograds(module, Y[:, 0], **MSE | {"loss": lambda z, y: F.l1_loss(z.squeeze(), y)})


def test_targets_may_be_images():
    module = nn.Sequential(*two(), nn.Unflatten(1, (1, 2, 1)))
    with pytest.raises(sat2stat.InputError, match="y has the shape"):
        training_from(module, X, Y[:, None, None], **MSE)
    require_autograds(module, Y[:, None, :, None], **MSE)


@pytest.mark.parametrize("weights", [None, RNG.uniform(0.5, 2, 22)])
@pytest.mark.parametrize("options", [{"shuffle": False, "batch_size": 9}, {"early_stopping": True}])
@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_scikit_learns_objective_is_the_mean_of_its_steps(kind, options, weights):
    rows, y, batches = X.double().numpy(), (Y[:, 0] > 0).numpy().astype(int), []
    model = kind(hidden_layer_sizes=3, alpha=0.5, max_iter=1, random_state=0, **options)
    backprop = model._backprop
    model._backprop = lambda *given: batches.append(copy.deepcopy(given)) or backprop(*given)
    model.fit(rows, y, sample_weight=weights)
    theirs = np.mean([backprop(*batch)[1][0].copy() for batch in batches], axis=0)
    ours = our_gradient(model, rows, y, sample_weight=weights)
    assert ours["coefs_[0]"] == pytest.approx(theirs)


def test_columns_are_taken_by_name():
    frame, y = pd.DataFrame(X.double().numpy(), columns=list("abcd")), Y[:, 0].numpy()
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=1).fit(frame, y)
    assert np.array_equal(training_from(model, frame[list("dbca")], y).objective.X, frame)
    with pytest.raises(sat2stat.InputError, match="was fitted on"):
        training_from(model, frame.rename(columns={"a": "e"}), y)


@pytest.mark.parametrize(
    ("settings", "first", "remark"),
    [
        ({}, 2, "holds 0.weight, 0.bias fixed"),
        ({"label_smoothing": 0.1}, 0, "smoothing 0.1 and class weights 1, 1"),
        ({"weight": torch.tensor([1.0, 3.0])}, 0, "smoothing 0 and class weights 0.5, 1.5"),
    ],
)
def test_what_is_unstated_is_spelled_out(settings, first, remark):
    module, labels = two(), torch.arange(22) % 2
    stated = {"loss": nn.CrossEntropyLoss(**settings)}
    stated["optimizer"] = optim.SGD(module[first:].parameters())
    witness = sat2stat.certify_network(module, X, labels, **stated, eps=100, delta=1e-3).witness
    check = partial(sat2stat.check_certificate, module, witness)
    assert check(X, labels).valid
    assert remark in check(X, labels).reason
    assert not check(X, 1 - labels)
    assert not check(X + 1, labels)
    assert not check(X, labels, loss=F.cross_entropy, optimizer=optim.SGD(module.parameters()))


@pytest.mark.parametrize("start", [0.0, 0.5])
@pytest.mark.parametrize("joins", [False, True])
def test_a_recurrence_from_a_fixed_state(start, joins):
    def run(x, f, g):
        h = torch.full((x.shape[0], 2), start)
        for part in (x[:, :2], x[:, 2:]):
            h = (f(torch.cat([part, h], 1)) if joins else f(x) + g(h)).relu()
        return g(h)

    require_autograds(Net(run, nn.Linear(4, 2), nn.Linear(2, 2)), **MSE)


def test_an_embedding_is_refused_by_name():
    module = nn.Sequential(nn.Embedding(5, 1), nn.Flatten(), *two())
    with pytest.raises(sat2stat.InputError, match="calls embedding"):
        training_from(module, torch.ones(22, 4).long(), Y, **MSE)


def test_sorted_data_hide_no_gradient_hook():
    def run(x, f, g):
        if (hidden := f(x).relu()).requires_grad:
            hidden.register_hook(lambda gradient: gradient * (x[:, :1] < 1))
        return g(hidden)

    rows = torch.zeros(30_000, 4)
    rows[-3000:] = 2 + torch.randn(3000, 4).abs()
    with pytest.raises(sat2stat.InputError, match="gradient hook"):
        training_from(around(run), rows, rows[:, :2], **MSE)


def test_a_witness_may_include_the_held_out_samples():
    rows, y = X.double().numpy(), Y[:, 0].numpy()
    model = MLPRegressor(hidden_layer_sizes=3, max_iter=1, early_stopping=True).fit(rows, y)
    whole = copy.deepcopy(model).set_params(early_stopping=False)
    witness = sat2stat.certify_network(whole, rows, y, eps=100, delta=1e-3).witness
    check = sat2stat.check_certificate(model, witness, rows, y)
    assert (check.valid, "early_stopping" in check.reason) == (True, True)
    assert not sat2stat.check_certificate(model, witness, rows + 1, y)
