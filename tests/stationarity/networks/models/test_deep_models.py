"""Deep networks from every source, against the source's own outputs and gradient."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from safetensors.numpy import save_file
from sklearn.neural_network import MLPClassifier, MLPRegressor

import sat2stat
from stationarity.networks.models import torch_module
from stationarity.networks.models.deep import DeepNetwork, gradient_of
from stationarity.networks.models.training import read_model
from stationarity.networks.polishing import hidden_layers

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
FLAT, IMAGES = (4,), (2, 7, 6)


class Net(nn.Module):
    def __init__(self, run, *parts):
        super().__init__()
        self.run, self.parts = run, nn.ModuleList(p for p in parts if isinstance(p, nn.Module))
        self.extras = nn.ParameterList(p for p in parts if not isinstance(p, nn.Module))

    def forward(self, x):
        return self.run(x, *self.parts, *self.extras)


def dense(*sizes):
    return [nn.Linear(a, b) for a, b in pairwise(sizes)]


def chain(*sizes):
    return nn.Sequential(*[part for layer in dense(*sizes) for part in (layer, nn.ReLU())][:-1])


def convolutional(*middle, **options):
    first = nn.Conv2d(2, 4, options.pop("kernel", 3), **options)
    return nn.Sequential(first, nn.ReLU(), *middle, nn.Flatten(), nn.LazyLinear(2))


def added_in_place(x, f, g, h):
    out = g(hidden := f(x).relu())
    out += hidden
    return h(out.relu_())


def pruned():
    from torch.nn.utils import prune

    module = chain(4, 5, 5, 2)
    prune.l1_unstructured(module[2], "weight", 0.3)
    return module


def normalised():
    module = convolutional(nn.BatchNorm2d(4), nn.MaxPool2d(2))
    module[2].running_mean.normal_(), module[2].running_var.uniform_(0.5, 2)
    return module


# A way to build it, the shape of a sample, and how many layers have the scaling symmetry.
MODELS = {
    "chain": (lambda: chain(4, 5, 6, 3, 2), FLAT, 3),
    "no hidden layer": (lambda: chain(4, 2), FLAT, 0),
    "leaky": (
        lambda: Net(
            lambda x, f, g, h: h(F.leaky_relu(g(F.leaky_relu(f(x), 0.25)), 0.5)), *dense(4, 5, 5, 2)
        ),
        FLAT,
        2,
    ),
    "prelu": (
        lambda: Net(lambda x, f, g, h, a: h(g(a(f(x))).relu()), *dense(4, 5, 5, 2), nn.PReLU(5)),
        FLAT,
        2,
    ),
    "residual": (lambda: Net(added_in_place, *dense(4, 5, 5, 2)), FLAT, 0),
    "block": (lambda: Net(lambda x, f, g: x + g(f(x).relu()), *dense(4, 5, 4)), FLAT, 1),
    "joined": (
        lambda: Net(lambda x, f, g: g(torch.cat([f(x).relu(), x], 1)), *dense(4, 5), *dense(9, 2)),
        FLAT,
        1,
    ),
    "tied": (lambda: Net(lambda x, f: F.linear(f(x).relu(), f.weight.T), *dense(4, 5)), FLAT, 0),
    "repeated": (lambda: Net(lambda x, f: f(f(x).relu()), *dense(4, 4)), FLAT, 0),
    "scaled": (
        lambda: Net(
            lambda x, f, g, h, s: h(g(f((x - 1) / 2).relu() * s).relu() / 4 + 1),
            *dense(4, 5, 5, 2),
            torch.ones(5),
        ),
        FLAT,
        1,
    ),
    "factors": (
        lambda: Net(
            lambda x, f, g, h: h((f(x).relu() @ (g.weight / 4).T - g.bias).relu()),
            *dense(4, 5, 5, 2),
        ),
        FLAT,
        2,
    ),
    "pruned": (pruned, FLAT, 2),
    "maxout": (
        lambda: Net(lambda x, f, g: torch.maximum(f(x), g(x)), *dense(4, 3), *dense(4, 3)),
        FLAT,
        0,
    ),
    "each row": (lambda: Net(lambda x, f, g: g(f(x).relu().max(1)[0]), *dense(4, 5, 2)), (3, 4), 1),
    "max": (
        lambda: convolutional(nn.MaxPool2d(2), nn.Conv2d(4, 3, 2), nn.ReLU(), padding=1),
        IMAGES,
        2,
    ),
    "ragged": (lambda: convolutional(nn.MaxPool2d(3, 2, 1, ceil_mode=True)), IMAGES, 1),
    "dilated": (
        lambda: convolutional(
            nn.MaxPool2d(2, 1, dilation=(2, 1)), stride=(1, 2), dilation=2, padding=(1, 2)
        ),
        IMAGES,
        1,
    ),
    "groups": (lambda: convolutional(nn.AdaptiveMaxPool2d(1), groups=2, bias=False), IMAGES, 2),
    "same": (lambda: convolutional(nn.AvgPool2d(3, 2, 1), kernel=2, padding="same"), IMAGES, 1),
    "reflected": (
        lambda: convolutional(
            nn.AvgPool2d(2, 2, 1, False, False), padding=1, padding_mode="reflect"
        ),
        IMAGES,
        1,
    ),
    "adaptive": (
        lambda: convolutional(
            nn.AvgPool2d(3, 2, 1, True),
            nn.AdaptiveAvgPool2d((2, 3)),
            nn.AdaptiveMaxPool2d(2),
            padding=1,
        ),
        IMAGES,
        1,
    ),
    "global": (lambda: convolutional(nn.AdaptiveAvgPool2d(1)), IMAGES, 1),
    "normalised": (normalised, IMAGES, 0),
    "image residual": (
        lambda: Net(
            lambda x, f, g: F.max_pool2d((x + g(f(x).relu())).relu(), 3),
            nn.Conv2d(2, 3, 3, padding=1),
            nn.Conv2d(3, 2, 1),
        ),
        IMAGES,
        1,
    ),
    "sequence": (
        lambda: nn.Sequential(
            nn.Conv1d(2, 3, 3, 2, 1),
            nn.ReLU(),
            nn.MaxPool1d(2),
            nn.AvgPool1d(2, 1),
            nn.Flatten(),
            nn.LazyLinear(1),
        ),
        (2, 12),
        1,
    ),
}
# The exporter folds these into other arrays, or cannot write them.
NOT_EXPORTED = {"pruned", "factors", "scaled", "adaptive", "tied"}


def built(name):
    torch.manual_seed(0)
    make, shape, _ = MODELS[name]
    module, X = make().eval(), RNG.normal(size=(5, *shape)).astype("f4")
    module(torch.tensor(X))
    return module, X


def weighted_gradient(stored, X, shares):
    """Of sum(shares * outputs), through the graph that a proof is about."""
    network = stored.network
    unknowns = sat2stat.variables(len(network.parameters()))
    total = (network.outputs(unknowns, stored.features(X.astype(float))) * shares).sum()
    return network.named(gradient_of(total, network.parameters())[1])


def require_torchs_numbers(stored, module, X):
    out = module(torch.tensor(X)).flatten(1)
    assert stored(X.astype(float)) == pytest.approx(out.detach().numpy(), abs=1e-5)
    shares = RNG.normal(size=out.shape)
    (out * torch.tensor(shares)).sum().backward()
    return weighted_gradient(stored, X, shares)


@pytest.mark.parametrize("name", MODELS)
def test_torch_modules_have_torchs_outputs_and_gradient(name):
    module, X = built(name)
    stored = read_model(module, X=X)
    ours, network = require_torchs_numbers(stored, module, X), stored.network
    assert list(ours) == [key for key, _ in module.named_parameters()]
    assert network.biases == {key for key in ours if key.endswith("bias")}
    for key, parameter in module.named_parameters():
        assert np.array_equal(network.arrays[key], parameter.detach())
        assert ours[key] == pytest.approx(parameter.grad.numpy(), abs=1e-4), key
    rows, flat = stored.features(X.astype(float)), network.parameters()
    assert ("residual" in repr(network)) == (name in ("residual", "block", "image residual"))
    layers = hidden_layers(network)
    assert len(layers) == MODELS[name][2]
    for layer in layers:
        scales = RNG.uniform(0.5, 2, (len(layer.incoming), 1))
        flat[layer.incoming] *= scales
        flat[layer.outgoing] /= scales
    rescaled = pickle.loads(pickle.dumps(replace(network, arrays=network.named(flat))))
    assert rescaled(rows) == pytest.approx(network(rows))


@pytest.mark.parametrize("name", sorted(MODELS.keys() - NOT_EXPORTED))
def test_exported_modules_have_torchs_outputs_and_gradient(name):
    module, X = built(name)
    torch.onnx.export(module, (torch.tensor(X[:1]),), "model.onnx", dynamo=False)
    ours = require_torchs_numbers(read_model("model.onnx"), module, X)
    theirs = [parameter.grad.numpy().ravel() for parameter in module.parameters()]
    entries = [np.sort(np.concatenate(g)) for g in ([a.ravel() for a in ours.values()], theirs)]
    assert entries[0] == pytest.approx(entries[1], abs=1e-4)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda x, f, g, h, s: h(g(f(x).sigmoid()).relu()), "sigmoid .* not the last step"),
        (lambda x, f, g, h, s: h(g(f(x).relu()).maximum(s - 1)), r"parameter f\(extras.0\)"),
        (lambda x, f, g, h, s: h(g(f(x).relu()).relu() / s), "parameter extras.0"),
        (lambda x, f, g, h, s: h(g(f(x).relu() * s.exp()).relu() * s), "computed from extras.0"),
        (lambda x, f, g, h, s: h(g(f(x).relu()).relu().amax(0, True) + f(x)), "mixes the samples"),
        (lambda x, f, g, h, s: h(z := g(f(x).relu()).relu()) + z.max(1, True)[1], "second result"),
        (lambda x, f, g, h, s: h(F.layer_norm(g(f(x).relu()), [5])), "layer_norm"),
        (lambda x, f, g, h, s: h(F.pad(g(f(x).relu())[:, 1:], (0, 1), value=1)), "other than zero"),
        (lambda x, f, g, h, s: h(g(f(x).relu()).relu()) / len(x), "own forward pass"),
    ],
)
def test_torch_refusals(run, message):
    with pytest.raises(sat2stat.InputError, match=message):
        read_model(Net(run, *dense(4, 5, 5, 2), torch.ones(5)))


def test_a_wrong_rule_is_caught_far_from_the_input(monkeypatch):
    torch.manual_seed(0)
    module = nn.Sequential(chain(4, *[64] * 12), nn.LeakyReLU(0.1), nn.Linear(64, 1))
    for layer in module[0][::2]:
        nn.init.kaiming_normal_(layer.weight)
    assert read_model(module).network.leaks == [0, 0.1]
    monkeypatch.setitem(
        torch_module.RULES, "leaky_relu", lambda do, x, _: torch_module.RULES["relu"](do, x)
    )
    with pytest.raises(sat2stat.InputError, match=r"leaky_relu .* own forward pass"):
        read_model(module)


def test_the_shape_of_images_is_never_guessed():
    module, X = built("global")
    for data in (None, X.reshape(5, -1)):
        with pytest.raises(sat2stat.InputError, match="give X in the shape"):
            read_model(module, X=data)
    example, options = (torch.tensor(X),), {"dynamo": False, "input_names": ["x"]}
    torch.onnx.export(module, example, "fixed.onnx", **options)
    with pytest.raises(sat2stat.InputError, match=r"\(7, 6, 2\), but the model takes \(2, 7, 6\)"):
        objective = {"loss": "mse", "loss_reduction": "mean", "weight_decay": 0}
        sat2stat.certify_network("fixed.onnx", np.moveaxis(X, 1, -1), np.zeros(5), **objective)
    torch.onnx.export(module, example, "open.onnx", dynamic_axes={"x": [0, 2, 3]}, **options)
    with pytest.raises(sat2stat.InputError, match="left open"):
        read_model("open.onnx")
    with pytest.raises(sat2stat.InputError, match=r"0\.weight .* strides.* ONNX"):
        read_model(module.state_dict())


@pytest.mark.parametrize(
    "names",
    [
        "0 2 4 6",
        "fc1 fc2 fc3 fc10",
        "layers.8 layers.9 layers.10 layers.11",
        "stem blocks.0.out blocks.1.in top",
        "input hidden.0 hidden.1 output",
        "encoder.0 encoder.2 decoder.0 decoder.2",
    ],
)
def test_state_dictionaries(names):
    module, X = chain(4, 5, 5, 5, 2), RNG.normal(size=(5, 4))
    module[2].bias = None
    arrays = {
        f"{name}.{key}": tensor.numpy()
        for name, layer in zip(names.split(), module[::2], strict=True)
        for key, tensor in layer.state_dict().items()
    }
    save_file(arrays, "model.safetensors")
    np.savez("model.npz", **dict(reversed(arrays.items())))
    for path in ("model.safetensors", "model.npz"):
        stored = read_model(path)
        assert stored(X) == pytest.approx(
            module(torch.tensor(X).float()).detach().numpy(), abs=1e-5
        )
        assert (list(stored.network.arrays), stored.notes) == (list(arrays), ())


def test_numbered_arrays_with_a_leak():
    arrays = {"W1": [[1.0]], "b1": [1], "W2": [[2.0]], "W10": [[3.0]], "b10": [1], "leak": 0.5}
    network = read_model(arrays).network
    assert network([[-5], [1]]).tolist() == [[-5], [13]]
    assert repr(network) == "<1-1-1-1 leaky ReLU network with leak 0.5>"


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"a": (5, 4), "b": (5, 5), "c": (5, 5), "d": (1, 5)}, "whether b.weight or c.weight"),
        ({"first": (5, 4), "second": (5, 5), "third": (5, 5), "last": (1, 5)}, "comes first"),
        ({"fc1": (5, 4), "fc2": (1, 6), "fc3": (6, 5)}, "do not form one chain"),
        ({"fc1": (5, 4), "norm": (5,), "fc2": (1, 5)}, "norm.weight .* no matrix"),
        (dict.fromkeys("abcdefghijklmnop", (2, 2)) | {"z": (3, 3)}, "comes first"),
    ],
)
def test_state_dictionaries_that_do_not_say_enough(shapes, message):
    with pytest.raises(sat2stat.InputError, match=message):
        read_model({f"{name}.weight": np.ones(shape) for name, shape in shapes.items()})


@pytest.mark.parametrize("names", [("0.weight", "2.weight"), ("W1", "W2", "W3")])
@pytest.mark.parametrize(("leak", "kind"), [(None, "ReLU"), (0.5, "leaky ReLU of slope 0.5")])
def test_the_objective_says_how_a_state_dictionary_was_read(names, leak, kind):
    model = {name: [[1.0]] for name in names}
    stated = {"X": [[1]], "y": [1], "loss": "mse", "loss_reduction": "sum", "weight_decay": 0}
    result = sat2stat.certify_network(model, **stated, leak=leak)
    check = sat2stat.check_certificate(model, result.witness, **stated, leak=leak)
    assert result.verified and check.valid
    assert all(f"read as a chain with {kind} " in text for text in (str(result), check.reason))


def test_a_missing_relu_is_refused():
    with pytest.raises(sat2stat.InputError, match=r"between 0\.weight and 1\.weight"):
        read_model({f"{number}.weight": np.eye(2) for number in (0, 1, 3)})


@pytest.mark.parametrize("sizes", [(), (4, 3), (3, 3, 3)])
def test_scikit_learn(sizes):
    X, y = RNG.normal(size=(20, 3)), np.arange(20) % 3
    model = MLPRegressor(hidden_layer_sizes=sizes, max_iter=2, random_state=0).fit(X, y)
    network = read_model(model).network
    assert network(X)[:, 0] == pytest.approx(model.predict(X))
    assert np.array_equal(network.arrays["coefs_[0]"], model.coefs_[0])
    model = MLPClassifier(sizes, max_iter=2, random_state=0).fit(X, y)
    odds = np.exp(read_model(model)(X))
    assert odds / odds.sum(axis=1, keepdims=True) == pytest.approx(model.predict_proba(X))


def test_a_two_layer_network_keeps_its_names_and_order():
    network = sat2stat.Network(*(RNG.normal(size=s) for s in ((3, 2), (2, 3), 3, 2)), leak=0.1)
    deep, X = DeepNetwork.of(network), RNG.normal(size=(6, 2))
    assert (list(deep.arrays), deep.biases) == (["W", "U", "b", "c"], {"b", "c"})
    assert deep(X) == pytest.approx(network(X))
