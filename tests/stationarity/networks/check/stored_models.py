"""The models of the witnesses in tests/data/stored/models, without their weights."""

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn.utils import parametrizations, prune


class Net(nn.Module):
    def __init__(self, run, *parts):
        super().__init__()
        self.run, self.parts = run, nn.ModuleList(parts)

    def forward(self, x):
        return self.run(x, *self.parts)


def two(*middle, bias=True):
    return nn.Sequential(nn.Linear(4, 3, bias), *middle or [nn.ReLU()], nn.Linear(3, 2, bias))


def three(*middle):
    return nn.Sequential(*two(*middle), nn.ReLU(), nn.Linear(2, 2))


def around(run):
    return Net(run, nn.Linear(4, 3), nn.Linear(3, 2))


def changed(module, change):
    change(module[0])
    return module


def pruned(layer):
    prune.l1_unstructured(layer, "weight", 0.3)


def frozen(layer):
    layer.requires_grad_(False)


def convolutional():
    image = [nn.Unflatten(1, (1, 2, 2)), nn.Conv2d(1, 2, 2, padding=1), nn.ReLU()]
    return nn.Sequential(*image, nn.MaxPool2d(2, 1), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(2, 2))


PLAIN = {"loss": "mse", "loss_reduction": "mean", "weight_decay": 0}
DECAY = PLAIN | {"weight_decay": 0.1, "decay_biases": True}
# A way to build the module, and the objective.
MODULES = {
    "two": (two, DECAY | {"loss": nn.MSELoss()}),
    "no-biases": (lambda: two(bias=False), DECAY),
    "leaky": (lambda: two(nn.LeakyReLU(0.25)), DECAY | {"decay_biases": False}),
    "l1": (two, DECAY | {"loss": nn.L1Loss(), "l1_penalty": 0.01}),
    "function": (two, PLAIN | {"loss": lambda out, y: np.log(np.cosh(out - y)) * 0.1}),
    "sigmoid": (lambda: nn.Sequential(*two(), nn.Sigmoid()), DECAY),
    "normalised": (lambda: around(lambda x, f, g: g(f((x - 0.5) / 3).relu())), DECAY),
    "scaled-inner": (lambda: around(lambda x, f, g: g((f(x) / 3).relu())), PLAIN),
    "scaled-outer": (lambda: around(lambda x, f, g: g(0.7 * f(x).relu())), PLAIN),
    "prelu": (lambda: two(nn.PReLU()), PLAIN),
    "batchnorm": (lambda: two(nn.BatchNorm1d(3), nn.ReLU()).eval(), PLAIN),
    "batchnorm-first": (lambda: nn.Sequential(nn.BatchNorm1d(4), *two()).eval(), PLAIN),
    "dropout": (lambda: two(nn.ReLU(), nn.Dropout()), DECAY),
    "frozen": (lambda: changed(two(), frozen), DECAY),
    "pruned": (lambda: changed(two(), pruned), PLAIN),
    "weight-norm": (lambda: changed(two(), parametrizations.weight_norm), PLAIN),
    "weight-norm-decay": (lambda: changed(two(), parametrizations.weight_norm), DECAY),
    "deep": (three, DECAY),
    "deep-function": (three, PLAIN | {"loss": lambda out, y: np.abs(out - y) ** 1.5}),
    "deep-prelu": (lambda: three(nn.PReLU(3)), DECAY),
    "deep-batchnorm": (lambda: three(nn.BatchNorm1d(3), nn.ReLU()).eval(), DECAY),
    "deep-frozen": (lambda: changed(three(), frozen), DECAY),
    "deep-pruned": (lambda: changed(three(), pruned), DECAY),
    "deep-weight-norm": (lambda: changed(three(), parametrizations.weight_norm), PLAIN),
    "deep-weight-norm-decay": (lambda: changed(three(), parametrizations.weight_norm), DECAY),
    "convolution": (convolutional, DECAY),
    "residual": (
        lambda: Net(lambda x, f, g: g(x + f(x).relu()), nn.Linear(4, 4), nn.Linear(4, 2)),
        DECAY,
    ),
    "tied": (
        lambda: Net(lambda x, f: (f(x).relu() @ f.weight)[:, :2], nn.Linear(4, 3)),
        DECAY,
    ),
}
ESTIMATORS = {
    "regressor": lambda: make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=3)),
    "classifier": lambda: make_pipeline(MLPClassifier((3, 2), solver="lbfgs")),
    "unshuffled": lambda: make_pipeline(
        MLPRegressor(hidden_layer_sizes=3, batch_size=4, shuffle=False)
    ),
}


def module_from(name, arrays):
    module = MODULES[name][0]()
    module.load_state_dict({k: torch.tensor(arrays[f"{name}/{k}"]) for k in module.state_dict()})
    return module


def estimator_from(name, arrays):
    """With its targets."""
    model, y = ESTIMATORS[name](), arrays["labels" if name == "classifier" else "y"]
    model[-1].set_params(max_iter=1)
    mlp = model.fit(arrays["X"], y)[-1]
    for place, array in enumerate(mlp.coefs_ + mlp.intercepts_):
        array[...] = arrays[f"{name}/{place}"]
    return model, y
