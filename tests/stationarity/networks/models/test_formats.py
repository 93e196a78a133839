"""Models and data as people have them."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import save_file
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.neural_network._multilayer_perceptron import BaseMultilayerPerceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import sat2stat
from stationarity.networks.landscape import Landscape
from stationarity.networks.models.training import read_model, training_from

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
IRIS, SPECIES = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[SPECIES]
RNG = np.random.default_rng(0)
W, B, U, C = (RNG.normal(size=shape).astype("f4") for shape in [(5, 4), 5, (2, 5), 2])


def our_gradient(model, X, y, **options):
    training = training_from(model, X, y, **options)
    landscape = Landscape(training.network, training.objective)
    return landscape.split(landscape.evaluate(landscape.start).gradient)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (MLPClassifier, NAMES),
        (MLPClassifier, np.where(SPECIES == 1, "yes", "no")),
        (MLPClassifier, np.column_stack([SPECIES > 0, SPECIES == 1]).astype(int)),
        (MLPRegressor, IRIS[:, 0] ** 2),
        (MLPRegressor, IRIS[:, :2] ** 2),
        (lambda *sizes, **options: MLPRegressor("poisson", *sizes, **options), SPECIES),
    ],
)
@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
def test_gradient_is_scikit_learns_own(estimator, y, weighted, solver, monkeypatch):
    """Record what scikit-learn's own backpropagation gives, over one epoch that stands still."""
    seen, original = [], BaseMultilayerPerceptron._backprop

    def spy(self, features, *arguments):
        loss, weights, biases = original(self, features, *arguments)
        inner = np.column_stack([weights[0].T, biases[0]])
        seen.append(np.concatenate([inner.ravel(), weights[1].T.ravel(), biases[1]]))
        return loss, weights, biases

    monkeypatch.setattr(BaseMultilayerPerceptron, "_backprop", spy)
    mlp = estimator(hidden_layer_sizes=4, alpha=0.7, solver=solver, max_iter=15, random_state=0)
    pipeline = make_pipeline(StandardScaler(), mlp.set_params(batch_size=50, shuffle=False))
    weights = 1.0 + np.arange(150) % 5 if weighted else None
    options = {f"{pipeline.steps[-1][0]}__sample_weight": weights}
    pipeline.fit(IRIS, y, **options)
    ours = np.concatenate(
        [g.ravel() for g in our_gradient(pipeline, IRIS, y, sample_weight=weights)]
    )
    seen.clear()
    mlp.set_params(warm_start=True, max_iter=1, learning_rate_init=1e-300, momentum=0)
    pipeline.fit(IRIS, y, **options)
    assert ours == pytest.approx(seen[0] if solver == "lbfgs" else np.mean(seen, axis=0), abs=1e-12)


def test_real_fit_is_certified_and_uneven_batches_are_averaged():
    X, y = load_diabetes(return_X_y=True)
    mlp = MLPRegressor(hidden_layer_sizes=2, alpha=10, solver="lbfgs", tol=1e-10, max_iter=3000)
    model = make_pipeline(StandardScaler(), mlp.set_params(random_state=0)).fit(X, y / y.std())
    result = sat2stat.certify_network(model, X, y / y.std(), delta=0.5)
    assert result.verified
    assert result.epsilon < 1e-10
    assert sat2stat.check_certificate(model, result.witness, X, y / y.std())
    flat = sat2stat.certify_network(model, X, y / y.std(), loss="0 * out", weight_decay=0).witness
    assert "loss is 0 * out" in sat2stat.check_certificate(model, flat).reason
    assert sat2stat.check_certificate(model, flat, loss="0 * out", weight_decay=0)
    mlp.set_params(solver="adam")
    assert training_from(model, X, y).objective.weight_decay == pytest.approx(
        10 * (2 / 200 + 1 / 42) / 3
    )


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (MLPClassifier(3, "tanh", max_iter=1), IRIS, SPECIES, "activation is tanh"),
        (MLPClassifier(3, max_iter=1), IRIS[:, :3], SPECIES, "X has 3 columns"),
        (MLPClassifier(3, max_iter=1), IRIS, SPECIES[:-1], "150 rows and y has 149"),
        (MLPClassifier(3, max_iter=1), IRIS, SPECIES + 1, r"y\[100\]: .* label 3"),
        (MLPClassifier(3, max_iter=1), np.where(IRIS == 3.5, np.nan, IRIS), SPECIES, r"X\[0, 1\]"),
    ],
)
def test_unusable_models_and_data(model, X, y, message):
    with pytest.raises(sat2stat.InputError, match=message):
        sat2stat.certify_network(model.fit(IRIS, SPECIES), X, y)


def test_torch_modules():
    torch = pytest.importorskip("torch")
    nn = torch.nn

    class Functional(nn.Module):
        def __init__(self, activation):
            super().__init__()
            self.last, self.first, self.activation = nn.Linear(4, 4), nn.Linear(4, 4), activation

        def forward(self, x):
            return self.last(self.activation(self.first(x)))

    torch.manual_seed(0)
    stack = nn.Sequential(nn.Linear(4, 5), nn.LeakyReLU(0.2), nn.Linear(5, 4, bias=False)).double()
    for module in (stack, Functional(torch.relu).double()):
        options = {
            "loss": "mse",
            "loss_reduction": "mean",
            "weight_decay": 0.3,
            "decay_biases": True,
        }
        data = torch.from_numpy(IRIS)
        ours = np.concatenate([g.ravel() for g in our_gradient(module, data, data, **options)])
        before = nn.utils.parameters_to_vector(module.parameters()).detach()
        nn.MSELoss()(module(data), data).backward()
        torch.optim.SGD(module.parameters(), lr=1, weight_decay=0.3).step()
        theirs = before - nn.utils.parameters_to_vector(module.parameters()).detach()
        assert np.sort(ours) == pytest.approx(np.sort(theirs.numpy()))
    for wrong in (
        Functional(torch.tanh),
        Functional(nn.GELU()),
    ):
        with pytest.raises(sat2stat.InputError, match="linear"):
            read_model(wrong)


def onnx_file(*nodes):
    constants = {"W": W, "B": B, "Ut": U.T, "C": C, "S": np.eye(2, dtype="f4")}
    graph = helper.make_graph(
        [
            helper.make_node(kind, inputs, [name], **options)
            for name, kind, inputs, options in nodes
        ],
        "network",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [None, 4])],
        [helper.make_tensor_value_info(nodes[-1][0], onnx.TensorProto.FLOAT, [None, 2])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "model.onnx")
    return "model.onnx"


LAYERS = [
    ("z", "Gemm", ["x", "W", "B"], {"transB": 1, "beta": 2.0}),
    ("h", "LeakyRelu", ["z"], {"alpha": 0.25}),
    ("o", "MatMul", ["h", "Ut"], {}),
    ("out", "Add", ["C", "o"], {}),
]


def test_onnx():
    session = onnxruntime.InferenceSession(onnx_file(*LAYERS))
    (expected,) = session.run(None, {"x": IRIS.astype("f4")})
    path = onnx_file(*LAYERS, ("p", "Softmax", ["out"], {}))
    assert read_model(path).network(IRIS) == pytest.approx(expected, abs=1e-4)
    for extra, message in (
        ([("square", "Mul", ["out", "o"], {})], "Mul"),
        ([("t", "Tanh", ["out"], {})], "Tanh"),
    ):
        with pytest.raises(sat2stat.InputError, match=f"model.onnx: .*{message}"):
            read_model(onnx_file(*LAYERS, *extra))


def test_safetensors_and_npz():
    tensors = {"net.10.weight": U, "net.10.bias": C, "net.2.weight": W, "net.2.bias": B}
    save_file(tensors, "model.safetensors")
    np.savez_compressed("model.npz", W=W, b=B, U=U, c=C)
    for path in ("model.safetensors", "model.npz"):
        assert read_model(path).network(IRIS) == pytest.approx(
            np.maximum(IRIS @ W.T + B, 0) @ U.T + C
        )
    save_file({**tensors, "net.12.weight": U}, "deep.safetensors")
    np.savez("objects.npz", W=np.array([{}]), U=U)
    np.savez("typo.npz", W=W, U=U, B=B)
    Path("model.pkl").write_bytes(pickle.dumps(W))
    Path("cut.npz").write_bytes(Path("model.npz").read_bytes()[:200])
    for path, message in {
        "deep.safetensors": "do not form one chain",
        "objects.npz": "never unpickled",
        "typo.npz": "did you mean 'b'",
        "model.pkl": "never loaded",
        "cut.npz": "damaged",
        "missing.npz": "cannot be read",
    }.items():
        with pytest.raises(sat2stat.InputError, match=f"^{path}: .*{message}"):
            read_model(path)


def test_a_cross_fitted_encoder_is_refused():
    encoder = make_column_transformer((TargetEncoder(), [0]), remainder="passthrough")
    model = make_pipeline(encoder, MLPRegressor(hidden_layer_sizes=2, solver="lbfgs", max_iter=2))
    y = IRIS[:, 1] + 0.01
    with pytest.raises(sat2stat.InputError, match="TargetEncoder"):
        training_from(model.fit(IRIS, y), IRIS, y)


def test_a_subclass_that_predicts_something_else_is_refused():
    class Doubled(MLPRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(sat2stat.InputError, match=r"Doubled\.predict differs"):
        training_from(Doubled(max_iter=1).fit(IRIS, SPECIES), IRIS, SPECIES)
