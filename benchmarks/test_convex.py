"""The convex relaxation: accuracy, certified gap and cost, against the baselines."""

import warnings

import numpy as np
import pytest
from sklearn import datasets
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.support import once, timed
from sat2stat import ConvexTwoLayerClassifier


def xor(seed):
    rng = np.random.default_rng(seed)
    corners = rng.choice([-1, 1], (2200, 2))
    return corners + 0.35 * rng.normal(size=corners.shape), corners.prod(axis=1)


def board(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (2200, 2))
    return X, np.abs(X[:, 1] - X[:, 0] ** 2 + 0.3) < 0.4


DATA = {
    "xor": xor,
    "cancer": lambda _: datasets.load_breast_cancer(return_X_y=True),
    "moons": lambda seed: datasets.make_moons(2200, noise=0.25, random_state=seed),
    "band": board,
    "shells": lambda seed: datasets.make_gaussian_quantiles(
        n_samples=2200, n_features=3, random_state=seed
    ),
    "ball": lambda seed: datasets.make_gaussian_quantiles(
        n_samples=2200, n_features=5, n_classes=2, random_state=seed
    ),
    "digits": lambda _: datasets.load_digits(return_X_y=True),
}


def split(name, size, seed):
    X, y = DATA[name](seed)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [size])
    return (X[train], y[train]), (X[test], y[test])


@pytest.mark.parametrize("size", [100, 200])
@pytest.mark.parametrize(("name", "most_error"), [("xor", 2), ("cancer", 5)])
def test_relu(benchmark, report, name, most_error, size):
    def measure(seed):
        train, (X, y) = split(name, size, seed)
        fitting, classifier = timed(ConvexTwoLayerClassifier(alpha=1).fit, *train)
        proving, bounds = timed(classifier.bounds)
        once_local, local = timed(classifier.baseline, "local", restarts=1)
        assert bounds.lower <= local.objective
        models = (classifier, local, classifier.baseline("ffnn"))
        errors = [100 * (model.predict(X) != y).mean() for model in models]
        return *errors, 100 * bounds.gap, (fitting + proving) / once_local

    rows = np.array(once(benchmark, lambda: [*map(measure, range(5))]))
    ours, local, ffnn = rows[:, :3].mean(axis=0)
    gap, cost = rows[:, 3].max(), np.median(rows[:, 4])
    report(error=ours, local=local, ffnn=ffnn, worst_gap=gap, cost_in_local_starts=cost)
    assert ours <= min(most_error, ffnn + 1)
    assert gap <= 5
    assert size < 200 or cost <= 10


@pytest.mark.parametrize("transfer", ["hard-tanh", "sparsemax"])
def test_other_transfers(benchmark, report, transfer):
    train, test = split("cancer", 100, 0)
    classifier = once(benchmark, lambda: ConvexTwoLayerClassifier(transfer, 1, width=4).fit(*train))
    bounds = classifier.bounds()
    report(error=100 - 100 * classifier.score(*test), gap=100 * bounds.gap)
    assert bounds.lower <= classifier.baseline("local").objective


BALL = pytest.param("ball", marks=pytest.mark.xfail(reason="the squared loss trails by 3.5 points"))


@pytest.mark.parametrize("name", ["moons", "band", "shells", BALL, "digits"])
def test_defaults_against_scikit_learn(benchmark, report, name):
    def measure(seed):
        train, test = split(name, 200, seed)
        mlp = make_pipeline(StandardScaler(), MLPClassifier(max_iter=2000, random_state=seed))
        with warnings.catch_warnings(action="ignore"):
            return [
                100 - 100 * m.fit(*train).score(*test) for m in (ConvexTwoLayerClassifier(), mlp)
            ]

    ours, theirs = np.mean(once(benchmark, lambda: [*map(measure, range(3))]), axis=0)
    report(error=ours, mlp_error=theirs)
    assert ours <= theirs + 2
