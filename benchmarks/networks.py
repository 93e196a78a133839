"""`certify_network` on networks that torch trained, and on large ones planted beside a solution."""

import json
import tempfile
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
from sklearn import datasets

import sat2stat
from benchmarks.page import Unavailable
from benchmarks.planted_networks import narrow, teacher, two_layer, widened
from benchmarks.timing import timed, timed_command

DENSE = [
    ("diabetes", (8, 8)),
    ("diabetes", (6, 6, 6)),
    ("diabetes", (10, 5)),
    ("diabetes", (12, 12)),
    ("diabetes", (8, 8, 8)),
    ("wine", (8, 8)),
    ("wine", (6, 6, 6)),
    ("wine", (16, 8)),
    ("iris", (8, 8)),
    ("breast_cancer", (8, 4)),
]
DECAY, EPS = 0.02, 1e-6
SAMPLES, FEATURES, WIDTH, PLANTED_DECAY = 2000, 100, 200, 1e-3


def measure(page):
    if not find_spec("torch"):
        raise Unavailable("torch is not installed")
    groups = {
        "Ten dense ones, trained": [dense(*case, seed) for seed, case in enumerate(DENSE, 11)],
        "Convolution and max-pooling, trained on the digits": [convolutional()],
        "Two layers and 20,000 samples, planted": [planted_two_layer()],
        "Three hidden layers and 100,000 parameters, planted": [
            planted_deep(page, kind) for kind in ("teacher", "split", "saddle")
        ],
    }
    rows = []
    for name, runs in groups.items():
        gradients, slopes, seconds = zip(*runs, strict=True)
        rows.append([name, median(gradients), max(slopes), median(seconds), max(seconds)])
        page.aim(f"{name}, worst slope", max(slopes), most=EPS)
        page.aim(f"{name}, longest time", max(seconds), " s", most=120)
    page.say(f"""The trained networks come from full-batch Adam with weight decay {DECAY}, and are
        certified at delta 1. The planted ones lie beside a stationary point. The deep ones' kinks
        are copies of a few distinct ones, which makes them easier. The *slope* is the one that is
        proved near the weights; the gradient is measured at them.""")
    page.table(["Networks", "Median gradient", "Worst slope", "Median seconds", "Longest"], rows)


def dense(name, widths, seed):
    import torch
    from torch import nn

    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, criterion, outputs = (X - X.mean(axis=0)) / X.std(axis=0), nn.CrossEntropyLoss(), y.max() + 1
    if name == "diabetes":
        y, criterion, outputs = ((y - y.mean()) / y.std())[:, None], nn.MSELoss(), 1
    torch.manual_seed(seed)
    sizes = pairwise([X.shape[1], *widths, int(outputs)])
    layers = [layer for a, b in sizes for layer in (nn.Linear(a, b), nn.ReLU())][:-1]
    return trained_and_certified(nn.Sequential(*layers), X, y, criterion, 4000, 1e-2)


def convolutional():
    import torch
    from torch import nn

    X, y = datasets.load_digits(return_X_y=True)
    torch.manual_seed(1)
    layers = nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 10)
    X = np.reshape(X / 16, (-1, 1, 8, 8))
    return trained_and_certified(nn.Sequential(*layers), X, y, nn.CrossEntropyLoss(), 1500, 2e-2)


def trained_and_certified(model, X, y, criterion, steps, rate):
    import torch

    model, X, y = model.double(), torch.tensor(X), torch.tensor(y)
    optimiser = torch.optim.Adam(model.parameters(), rate, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, 1e-4)
    for _ in range(steps):
        optimiser.zero_grad()
        criterion(model(X), y).backward()
        optimiser.step()
        schedule.step()
    model.zero_grad()
    criterion(model(X), y).backward()
    gradient = torch.cat([(p.grad + DECAY * p.detach()).ravel() for p in model.parameters()])
    objective = {"loss": criterion, "weight_decay": DECAY, "decay_biases": True}
    figures = certified(model, X, y, objective, delta=1, eps=EPS)
    assert np.isclose(figures[0], float(gradient.norm()), rtol=1e-6), "another objective"
    return figures


def planted_two_layer():
    objective = {"loss": "squared", "loss_reduction": "mean", "weight_decay": 0}
    planted = two_layer(20_000, 200, 64, kinks_each=20, noise=1e-9)
    return certified(*planted, objective, delta=1e-4, eps=1e-7)


def certified(model, X, y, objective, **question):
    """The gradient's norm, the slope that is proved, and the seconds."""
    seconds, result = timed(sat2stat.certify_network, model, X, y, **objective, **question)
    if result.verdict != "near-stationary":
        return result.gradient_norm, np.inf, seconds
    assert sat2stat.check_certificate(model, result.witness, X, y, **objective)
    return result.gradient_norm, result.epsilon, seconds


def planted_deep(page, kind):
    """Without decay the point fits the labels exactly (the teacher). The others have decay, and
    kinks that bear a force in every layer: they are narrow networks whose neurons are split."""
    rng, decay = np.random.default_rng(0), PLANTED_DECAY * (kind != "teacher")
    if kind == "teacher":
        layers, X, y = teacher(rng, SAMPLES, FEATURES, (WIDTH,) * 3, 600)
    else:  # holding together takes so many equations that few neurons can differ
        shape = ((10, 8, 6), 2) if kind == "saddle" else ((3, 3, 2), 1)
        layers, X, y = narrow(rng, SAMPLES, FEATURES, *shape, decay, holds_together=kind == "split")
        layers = widened(rng, layers, WIDTH, dead=0)
    arrays = {}
    for number, W in enumerate(layers, 1):
        noisy = W + 1e-7 * rng.normal(size=W.shape)
        arrays |= {f"W{number}": noisy[:, :-1], f"b{number}": noisy[:, -1]}
    options = ["--loss", "mse", "--loss-reduction", "mean", "--weight-decay", decay]
    options += ["--decay-biases", "--eps", 1e-7, "--delta", 0.03, "--timeout", 300, "--json"]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "network.npz"), X=X, y=y, **arrays)
        seconds, output, megabytes = timed_command("network", path, *options)
    result = json.loads(output)
    page.aim(f"The memory for the deep network `{kind}`", megabytes, " MB", most=2048)
    is_near = result["verdict"] == "near-stationary"
    return result["gradient_norm"], result["epsilon"] if is_near else np.inf, seconds
