"""Small networks that torch has trained: ten dense ones, and convolutional ones on the digits."""

import itertools

import numpy as np
import pytest
from sklearn import datasets

import sat2stat
from benchmarks.support import once, timed

torch = pytest.importorskip("torch")
nn = torch.nn
DECAY = 0.02


def trained(model, X, y, criterion, steps, rate):
    """Full-batch Adam with a falling rate."""
    optimiser = torch.optim.Adam(model.parameters(), rate, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, 1e-4)
    for _ in range(steps):
        optimiser.zero_grad()
        criterion(model(X), y).backward()
        optimiser.step()
        schedule.step()
    return model


def certified(model, X, y, criterion, benchmark, report):
    objective = {"loss": criterion, "weight_decay": DECAY, "decay_biases": True}
    seconds, result = once(
        benchmark,
        lambda: timed(lambda: sat2stat.certify_network(model, X, y, **objective, delta=1)),
    )
    model.zero_grad()
    criterion(model(X), y).backward()
    gradient = torch.cat([(p.grad + DECAY * p.detach()).ravel() for p in model.parameters()])
    report(
        parameters=len(gradient),
        gradient_norm=result.gradient_norm,
        epsilon=result.epsilon,
        delta=result.delta,
        kinks=result.kinks,
        saddle=result.saddle,
        seconds=seconds,
    )
    assert result.gradient_norm == pytest.approx(float(gradient.norm()), rel=1e-6)
    assert sat2stat.check_certificate(model, result.witness, X, y, **objective)
    assert result.epsilon <= 1e-6


@pytest.mark.parametrize(
    ("name", "widths", "seed"),
    [
        ("diabetes", (8, 8), 11),
        ("diabetes", (6, 6, 6), 12),
        ("diabetes", (10, 5), 13),
        ("diabetes", (12, 12), 14),
        ("diabetes", (8, 8, 8), 15),
        ("wine", (8, 8), 16),
        ("wine", (6, 6, 6), 17),
        ("wine", (16, 8), 18),
        ("iris", (8, 8), 19),
        ("breast_cancer", (8, 4), 20),
    ],
    ids=str,
)
def test_dense(name, widths, seed, benchmark, report):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, criterion, outputs = (X - X.mean(axis=0)) / X.std(axis=0), nn.CrossEntropyLoss(), y.max() + 1
    if name == "diabetes":
        y, criterion, outputs = ((y - y.mean()) / y.std())[:, None], nn.MSELoss(), 1
    torch.manual_seed(seed)
    sizes = itertools.pairwise([X.shape[1], *widths, int(outputs)])
    layers = [layer for a, b in sizes for layer in (nn.Linear(a, b), nn.ReLU())][:-1]
    X, y = torch.tensor(X), torch.tensor(y)
    model = trained(nn.Sequential(*layers).double(), X, y, criterion, 4000, 1e-2)
    certified(model, X, y, criterion, benchmark, report)


@pytest.mark.parametrize(("samples", "channels"), [(300, 4), (1797, 4)])
def test_convolutional(samples, channels, benchmark, report):
    X, y = datasets.load_digits(return_X_y=True)
    X, y = torch.tensor(np.reshape(X[:samples] / 16, (-1, 1, 8, 8))), torch.tensor(y[:samples])
    torch.manual_seed(1)
    model = nn.Sequential(
        nn.Conv2d(1, channels, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(9 * channels, 10),
    ).double()
    criterion = nn.CrossEntropyLoss()
    certified(trained(model, X, y, criterion, 1500, 2e-2), X, y, criterion, benchmark, report)
