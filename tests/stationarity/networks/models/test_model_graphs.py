"""ONNX graphs, torch modules and state dictionaries, against their own forward passes."""

import gzip
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper
from safetensors.numpy import load_file

import sat2stat
from stationarity.networks.landscape import Landscape
from stationarity.networks.models import onnx_graph
from stationarity.networks.models.training import read_model, training_from
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
FAULTS = ROOT / "tests" / "data" / "faults"
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(5, 4)).astype("f4"), RNG.random((5, 3))
SHAPES = {"W": (4, 6), "b": 6, "U": (6, 3), "c": 3, "m": 4, "g": 6, "S": (6, 6), "K": (6, 4, 1, 1)}
ARRAYS = {name: RNG.normal(size=shape).astype("f4") for name, shape in SHAPES.items()}
ARRAYS |= {
    "v": ARRAYS["g"] ** 2,
    "mean": ARRAYS["m"] + 1,
    "input_std": ARRAYS["m"] ** 2 + 1,
    "s": ARRAYS["m"] ** 2,
    "k": ARRAYS["S"][:2, :4].reshape(2, 1, 2, 2),
}
ARRAYS |= {k: np.float32(v) for k, v in {"zero": 0, "two": 2, "leak": 0.25, "six": 6}.items()}
ARRAYS |= {
    "image": np.array([-1, 4, 1, 1]),
    "one": np.array([1]),
}
ARRAYS |= {"strip": np.array([-1, 1, 2, 3]), "sides": np.array([0, 0, 1, 0, 0, 0, 0, 2])}
ARRAYS |= {"middle": np.array([2]), "order": np.array([2, 0, 3, 1])}
PARTS = {"z": "z = Gemm(x, W, b)", "h": "h = Relu(z)", "y": "y = Gemm(h, U, c)"}
MEAN = {"loss": "squared", "loss_reduction": "mean", "weight_decay": 0}


def graph(signature="(float[n,4] x) => (float[n,3] y)", opset=17, **parts):
    body = "\n".join((PARTS | parts).values()).replace(";", "\n")
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(a), name) for name, a in ARRAYS.items() if name in used
    )
    onnx.save(model, "model.onnx")
    return "model.onnx"


def runtime(path, rows):
    return onnxruntime.InferenceSession(str(path)).run(None, {"x": rows})[0]


def gradient_norm(model, rows, y, **options):
    training = training_from(model, rows, y, **options)
    landscape = Landscape(training.network, training.objective)
    return np.linalg.norm(landscape.evaluate(landscape.start).gradient)


@pytest.mark.parametrize(
    "parts",
    [
        {"z": "t = Transpose(x); w = Transpose(W); p = MatMul(w, t); z = Transpose(p)"},
        {"z": "t = Transpose(x); z = Gemm<transA=1>(t, W, b)"},
        {"z": 'p = Einsum<equation="ij,bi->bj">(W, x); z = Sub(p, b)'},
        {"z": 'z = Einsum<equation="...i,ij">(x, W)'},
        {"z": "i = Reshape(x, image); p = Conv(i, K, b); z = Flatten(p)"},
        {"z": "d = Sub(x, m); e = Div(d, s); z = Gemm(e, W, b)"},
        {"z": "d = Gather<axis=1>(x, order); e = Relu(d); z = Gemm(e, W, b)"},
        {"h": "h = Max(zero, z)"},
        {"h": "h = Clip(z, zero)"},
        {"h": "h = Clip<min=0.0>(z)", "opset": 9},
        {"h": "a = Abs(z); t = Add(a, z); h = Div(t, two)"},
        {"h": "a = Greater(z, zero); t = Mul(z, leak); h = Where(a, z, t)"},
        {"h": "a = Greater(z, zero); t = Cast<to=1>(a); h = Mul(t, z)"},
        {"h": "a = Min(z, zero); h = Sub(z, a)"},
        {"h": "h = Min(z, zero)"},
        {"h": "a = Mul(z, leak); h = Max(a, z)"},
        {"h": "a = Relu(z); t = Cast<to=11>(a); u = Cast<to=1>(t); h = Relu(u)"},
        {"y": "y = Gemm(h, U, c); late = Tanh(y)"},
        {"y": "o = Gemm(h, U, c); y = LogSoftmax(o)"},
    ],
)
def test_onnx_spellings_keep_the_stored_weights(parts):
    stored = read_model(graph(**parts))
    assert stored(X) == pytest.approx(runtime("model.onnx", X), rel=1e-4, abs=1e-4)
    assert np.array_equal(np.abs(stored.network.U), np.abs(ARRAYS["U"].T))


def test_samples_may_be_columns():
    left = "w = Transpose(W); z = MatMul(w, x)", "u = Transpose(U); y = MatMul(u, h)"
    for batch in ("n", 5):
        path = graph(f"(float[4,{batch}] x) => (float[3,{batch}] y)", z=left[0], y=left[1])
        assert read_model(path)(X) == pytest.approx(runtime(path, X.T).T, abs=1e-4)


def test_a_classifiers_labels_are_looked_past():
    ending = "o = Gemm(h, U, c); p = Softmax(o); y = Identity(p); i = ArgMax<axis=1>(p);"
    path = graph("(float[n,4] x) => (float[n,3] y, int64[n,1] l)", y=ending + "l = Cast<to=7>(i)")
    assert read_model(path)(X) == pytest.approx(runtime(path, X), abs=1e-5)


@pytest.mark.parametrize(
    "parts",
    [
        {"h": "a = BatchNormalization(z, g, b, b, v); h = Relu(a)"},
        {"h": "a = Relu(z); h = Mul(a, g)"},
        {"h": "a = MatMul(z, S); h = Relu(a)"},
        {"y": "y = Gemm<alpha=2.0>(h, U, c)"},
    ],
)
def test_scalings_stay_steps_beside_the_stored_weights(parts):
    stored = read_model(path := graph(**parts))
    assert all(np.array_equal(a, ARRAYS[name]) for name, a in stored.network.arrays.items())
    for network in (stored, stored.folded):
        assert network(X) == pytest.approx(runtime(path, X), rel=1e-4, abs=1e-4)


IMAGE = "i = Reshape(x, image); j = Conv(i, K); l = Reshape(j, strip);"
FLAT = "(float[n,4] x) => (float[n,w] y)"


@pytest.mark.parametrize(
    ("parts", "names"),
    [
        ({"h": "h = Clip(z, zero, six)"}, "W b U c"),
        (
            {"z": "i = Unsqueeze(x, middle); p = Mul(i, W); z = ReduceSum<keepdims=0>(p, one)"},
            "W U c",
        ),
        ({"h": "h = Abs(z)"}, "W b U c"),
        (
            {"z": "e = BatchNormalization(x, m, s, m, s); z = Gemm(e, W, b)", "opset": 11},
            "W b U c m s",
        ),
        ({"h": "h = PRelu(z, v)"}, "W b U c v"),
        ({"h": "a = Relu(z); t = MatMul(a, S); h = Add(t, z)"}, "W b U c S"),
        ({"h": "a = Relu(z); t = MatMul(a, S); u = Add(t, g); h = Relu(u)"}, "W b U c g S"),
        ({"h": "a = Relu(z); t = Gemm(a, S); u = Mul(t, g); h = Max(u, z)"}, "W b U c S"),
        ({"h": "a = Relu(z); t = Gemm(a, S); u = Add(t, two); h = Relu(u)"}, "W b U c S"),
        ({"y": "y = Gemm<transB=1>(h, W)"}, "W b"),
        *(
            ({"z": f"{IMAGE} z = {step}", "y": "y = Flatten(h)"}, "K" + " k" * ("k)" in step))
            for step in (
                'Conv<auto_pad="SAME_LOWER", strides=[1,2]>(l, k)',
                'MaxPool<kernel_shape=[2,2], auto_pad="SAME_UPPER">(l)',
                "MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(l)",
                "AveragePool<kernel_shape=[2,2], pads=[1,0,0,1]>(l)",
                "AveragePool<kernel_shape=[2,2], pads=[1,0,0,1], count_include_pad=1>(l)",
                "GlobalMaxPool(l)",
                "GlobalAveragePool(l)",
                "Pad(l, sides)",
                'Pad<mode="edge">(l, sides)',
            )
        ),
    ],
)
def test_onnx_graphs_beyond_two_layers(parts, names):
    path = graph(FLAT, **parts)
    stored = read_model(path)
    assert stored(X) == pytest.approx(runtime(path, X), rel=1e-4, abs=1e-4)
    assert list(stored.network.arrays) == sorted(names.split(), key=list(ARRAYS).index)
    assert all(np.array_equal(a, ARRAYS[name]) for name, a in stored.network.arrays.items())
    assert ("held fixed" in " ".join(stored.notes)) == bool(
        re.search(r"Mul\(u|Mul\(t|two|six|Batch", str(parts).replace("MatMul", ""))
    )


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"h": "h = Mul(z, z)"}, "Mul node 'h'"),
        ({"h": "h = Sign(z)"}, "step function"),
        ({"h": "h = Sigmoid(z)"}, "Sigmoid node 'h'"),
        ({"h": "h = ThresholdedRelu(z)"}, "threshold"),
        (
            {"h": "a = Relu(z); t = Cast<to=10>(a); h = Cast<to=1>(t)"},
            "rounds its input to float16",
        ),
        ({"y": "y = ReduceSum<keepdims=0>(h)"}, "ReduceSum node 'y'.* mixes the samples"),
    ],
)
def test_onnx_refusals_name_the_node(parts, message):
    with pytest.raises(sat2stat.InputError, match=f"^model.onnx: .*{message}"):
        read_model(graph(**parts))


def test_a_wrong_rule_is_caught_by_the_forward_pass(monkeypatch):
    monkeypatch.setitem(onnx_graph.RULES, "LeakyRelu", onnx_graph.RULES["Relu"])
    with pytest.raises(sat2stat.InputError, match=r"LeakyRelu node 'h'.* own forward pass"):
        read_model(graph(h="h = LeakyRelu(z)"))


@pytest.mark.parametrize(
    ("name", "node"), [("cast_int_hidden", "Cast node 'i'"), ("onnx_softmax_axis0", "Softmax node")]
)
def test_files_that_compute_something_else(name, node):
    with pytest.raises(sat2stat.InputError, match=node):
        read_model(FAULTS / f"{name}.onnx")


@pytest.mark.parametrize(
    "name", ["onnx_after_output", "onnx_normalised", "identity_const", "sigmoid"]
)
def test_files_fit_their_own_outputs(name):
    path = FAULTS / f"{name}.onnx"
    data = X[:, : read_model(path).inputs].copy(), runtime(path, X[:, : read_model(path).inputs])
    options = MEAN | {"loss": "mse"}
    result = sat2stat.certify_network(path, *data, **options, eps=1e-5, delta=0)
    assert (result.verified, result.epsilon < 1e-5) == (True, True)
    sat2stat.save_certificate(result.witness, "witness.npz")
    assert sat2stat.check_certificate(path, "witness.npz", *data, **options)


@pytest.mark.parametrize(
    ("name", "norm"), [("onnx_weights_left.onnx", 0.458469), ("onnx_packed.onnx.gz", 5.420696)]
)
def test_gradient_norms_worked_out_by_hand(name, norm):
    result = sat2stat.certify_network(FAULTS / name, **np.load(FAULTS / "onnx_data.npz"), **MEAN)
    assert result.gradient_norm == pytest.approx(norm, abs=1e-6)


def test_a_last_step_must_suit_the_loss():
    with pytest.raises(sat2stat.InputError, match="ends in the Softmax node"):
        training_from(graph(y="o = Gemm(h, U, c); y = Softmax(o)"), X, Y, **MEAN)


def test_the_order_of_a_state_dictionary():
    path = FAULTS / "encoder_decoder.safetensors"
    Path("packed.gz").write_bytes(gzip.compress(path.read_bytes()))
    first, second = (load_file(path)[f"{name}.weight"] for name in ("encoder", "decoder"))
    for source in (path, "packed.gz"):
        assert np.array_equal(read_model(source).network.W, first)
    for names in ("fc2 fc10", "encoder.2 decoder.0", "proj head", "inputLayer hiddenLayer"):
        a, b = (f"{name}.weight" for name in names.split())
        assert np.array_equal(read_model({b: second, a: first}).network.W, first)
    with pytest.raises(sat2stat.InputError, match=r"comes first; rename .* 0\.weight"):
        read_model({"up.weight": first, "down.weight": second})


@pytest.fixture
def torch():
    library = pytest.importorskip("torch")
    library.manual_seed(0)
    return library


def module_with(torch, forward):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.g, self.f = torch.nn.Linear(6, 3), torch.nn.Linear(4, 6)

        def forward(self, x):
            return forward(self.f, self.g, x)

    return Net()


def torch_gradient_norm(torch, module, criterion, y):
    module.zero_grad()
    criterion(module(torch.tensor(X)), y).backward()
    return float(torch.cat([p.grad.ravel() for p in module.parameters()]).norm())


@pytest.mark.parametrize(
    "forward",
    [
        lambda f, g, x: g(f(x.float().view(len(x), -1)).relu_()),
        lambda f, g, x: g(f((x - 0.5) / 3).clamp(min=0)),
        lambda f, g, x: g(((z := f(x)) + z.abs()) / 2),
        lambda f, g, x: g((z := f(x)).where(z > 0, 0.1 * z)),
        lambda f, g, x: g((z := f(x)) * (z >= 0).float()),
        lambda f, g, x: g((z := f(x)).maximum(z.new_zeros(1))),
        lambda f, g, x: g((z := f(x)).masked_fill(z < 0, 0)),
        lambda f, g, x: (g.weight @ (f.weight @ x.T + f.bias[:, None]).relu()).T + g.bias,
        lambda f, g, x: (f(x).relu()[:, None] * g.weight).sum(-1) + g.bias,
        lambda f, g, x: g(f(x[:, None]).relu()).squeeze(1).sigmoid(),
    ],
)
def test_torch_spellings_have_torchs_gradient(torch, forward):
    module, criterion = module_with(torch, forward), torch.nn.MSELoss()
    theirs = torch_gradient_norm(torch, module, criterion, torch.tensor(Y).float())
    assert gradient_norm(module, X, Y, loss=criterion, weight_decay=0) == pytest.approx(
        theirs, 1e-5
    )


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda f, g, x: g(f(x).relu().long().float()), "rounds its input to int64"),
        (lambda f, g, x: g(f(x).relu()).softmax(0), "softmax .* mixes the samples"),
        (lambda f, g, x: g(f(x - x.mean(0)).relu()), "mean"),
        (lambda f, g, x: g(f(x).relu() if x[0, 0] > 0 else f(x)), "branches on its input"),
        (lambda f, g, x: g(f(x).relu()) / len(x), "own forward pass"),
        (lambda f, g, x: g(f(x).relu()) + float(x.numpy().max()), "own forward pass"),
        (lambda f, g, x: g((z := f(x), z[:, :2].mul_(3))[0].relu()), "mul .* in place"),
        # No random input reaches these thresholds.
        (
            lambda f, g, x: g((z := f(x).relu() + 1, z[:, :2].clamp_(max=1e4))[0]),
            "clamp .* in place",
        ),
        (lambda f, g, x: g((z := f(x).relu(), z.data.clamp_(max=1e4))[0]), "clamp .* in place"),
        (
            lambda f, g, x: g((z := f(x).relu() + 1, z[:], z.clamp_(max=1e4))[1]),
            "clamp .* in place",
        ),
        (lambda f, g, x: g((z := f(x).relu()) * (z < 1e4 * z.sign())), "with a step function"),
        (lambda f, g, x: (g(f(x).relu()), x), "returns a tuple"),
    ],
)
def test_torch_refusals(torch, forward, message):
    with pytest.raises(sat2stat.InputError, match=message):
        read_model(module_with(torch, forward))


def test_changes_in_place_to_separate_entries_are_read(torch):
    def forward(f, g, x):
        z = f(x)
        return g(torch.cat([half.add_(1) for half in (z[:, ::2], z[:, 1::2])], 1).relu())

    module = module_with(torch, forward)
    theirs = module(torch.tensor(X)).detach().numpy()
    assert read_model(module)(X) == pytest.approx(theirs, abs=1e-5)


def test_a_branch_on_the_batch_size_is_refused(torch):
    module = module_with(torch, lambda f, g, x: g(f(x).relu()) * (1 if len(x) < 20 else 2))
    with pytest.raises(sat2stat.InputError, match="own forward pass"):
        read_model(module, X=np.tile(X, (8, 1)))


def test_a_module_that_leaves_torch_is_compared_on_the_data(torch):
    module = module_with(torch, lambda f, g, x: g(f(x).relu()) / (1 + (x.numpy().max() > 1e4)))
    rows, targets = np.tile(X, (6000, 1)), np.tile(Y, (6000, 1))  # more than one batch
    assert "calls numpy" in training_from(module, rows, targets, **MEAN).notes[0]
    rows[-1, 0] = 2e4
    with pytest.raises(sat2stat.InputError, match="own forward pass"):
        training_from(module, rows, targets, **MEAN)


def test_torch_modules_as_people_keep_them(torch):
    from torch.nn.utils import prune

    nn, rows = torch.nn, torch.tensor(X)

    def stack(*middle):
        return nn.Sequential(nn.Linear(4, 6), *middle or [nn.ReLU()], nn.Linear(6, 3))

    pruned, plain = stack(), stack()
    prune.l1_unstructured(pruned[0], "weight", 0.5)
    image = [nn.Unflatten(1, (4, 1, 1)), nn.Conv2d(4, 6, 1), nn.ReLU(), nn.Flatten()]
    for module in (
        torch.jit.script(stack()),
        torch.jit.trace(stack(), rows),
        nn.Sequential(*image, nn.Linear(6, 3)),
        stack(nn.ReLU(), nn.Dropout(0)),
        stack().requires_grad_(False),
        torch.jit.script(stack(nn.ReLU(), nn.Dropout())).eval(),
    ):
        training = training_from(module, X, Y, **MEAN)
        assert not training.notes
        assert isinstance(training.network, sat2stat.Network)
        assert training.network(X) == pytest.approx(module(rows).detach().numpy(), abs=1e-5)
    for module in (
        torch.export.export(plain, (rows,)).module(),
        torch.jit.freeze(torch.jit.script(plain.eval())),
    ):
        assert read_model(module, X=X)(X) == pytest.approx(read_model(plain)(X))
    assert read_model(pruned.state_dict())(X) == pytest.approx(read_model(pruned)(X))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_torch_losses(torch, reduction):
    nn, shares, labels = torch.nn, torch.tensor(Y).float(), torch.tensor([0, 2, 1, 1, 1])
    weighted = {"weight": torch.tensor([1.0, 2, 5]), "label_smoothing": 0.2}
    for kind, options, ending, y in (
        (nn.MSELoss, {}, nn.Identity(), shares),
        (nn.BCEWithLogitsLoss, {}, nn.Identity(), shares),
        (nn.BCEWithLogitsLoss, {}, nn.Sigmoid(), shares),
        (nn.BCELoss, {}, nn.Sigmoid(), shares),
        (nn.SoftMarginLoss, {}, nn.Identity(), (shares - 0.5).sign()),
        (nn.PoissonNLLLoss, {}, nn.Identity(), shares),
        (nn.CrossEntropyLoss, weighted, nn.Identity(), labels),
        (nn.CrossEntropyLoss, weighted, nn.Identity(), shares.softmax(1)),
        (nn.NLLLoss, {}, nn.LogSoftmax(1), labels),
    ):
        module = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3), ending)
        stated = {"loss": kind(reduction=reduction, **options), "weight_decay": 0}
        theirs = torch_gradient_norm(torch, module, stated["loss"], y)
        result = sat2stat.certify_network(module, X, y, **stated, delta=0)
        assert result.epsilon == pytest.approx(theirs, 1e-5), kind
        sat2stat.save_certificate(result.witness, "witness.npz")
        assert sat2stat.check_certificate(module, "witness.npz", X, y, **stated)
        if kind is nn.MSELoss:
            named = {"loss": "mse", "loss_reduction": reduction, "weight_decay": 0}
            assert gradient_norm(module, X, y, **named) == pytest.approx(theirs, 1e-5)
    for criterion in (nn.KLDivLoss(), nn.BCELoss(), nn.BCEWithLogitsLoss(pos_weight=shares[0])):
        with pytest.raises(sat2stat.InputError, match=type(criterion).__name__):
            training_from(module[:3], X, shares, loss=criterion, weight_decay=0)


def test_an_onnx_file_that_leaves_the_objective_open_is_refused():
    for step in ("Mul(a, g)", "Add(a, g)", "Div(a, v)"):
        with pytest.raises(sat2stat.InputError, match=r"does not say whether [gv] was trained"):
            training_from(graph(h=f"a = Relu(z); h = {step}"), X, Y, **MEAN)
    for name, parts in (
        ("m", {"z": "d = Sub(x, m); z = Gemm(d, W, b)"}),  # a learnt shift looks the same
        ("s", {"z": "d = Mul(x, s); z = Gemm(d, W, b)"}),
        ("b", {"h": "a = Relu(z); h = Mul(a, b)"}),  # it is a variable as the bias
        ("b", {"h": "a = Relu(z); h = Add(a, b)"}),
        ("g", {"z": "z = MatMul(x, W)", "h": "h = Max(z, g)"}),
    ):
        with pytest.raises(sat2stat.InputError, match=f"does not say whether {name} was trained"):
            training_from(graph(**parts), X, Y, **MEAN)
    fixed = {
        "z": "d = Sub(x, mean); e = Div(d, input_std); z = Gemm(e, W, b)",
        "h": "h = Clip(z, zero, six)",
    }
    assert list(training_from(graph(**fixed), X, Y, **MEAN).network.arrays) == list("WbUc")
    both = "(float[n,4] x) => (float[n,3] y, float[n,3] p)"
    with pytest.raises(sat2stat.InputError, match="outputs before and after"):
        training_from(graph(both, y="y = Gemm(h, U, c); p = Sigmoid(y)"), X, Y, **MEAN)
