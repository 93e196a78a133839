"""The convex relaxation: accuracy, certified gap and cost, against the baselines."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.page import shown
from benchmarks.timing import timed
from sat2stat import ConvexTwoLayerClassifier

POINTS, SPLITS = 200, 3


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


def measure(page):
    rows = []
    for name in ("xor", "cancer"):
        runs = np.array([relaxed(name, seed) for seed in range(SPLITS)])
        ours, local = runs[:, :2].mean(axis=0)
        rows.append([name, ours, local, runs[:, 2].max(), np.median(runs[:, 3])])
        page.aim(f"The convex relaxation's gap on {name}", rows[-1][3], "%", most=5)
        page.aim(f"Its cost on {name}", rows[-1][4], "x", most=10)
    page.say(f"""Errors and gaps are in per cent, over {SPLITS} splits with {POINTS} training
        points. With ReLU and `alpha=1`, the relaxation is compared with
        [local training](convex.md). The cost is the time to train and prove the bound, over that
        of one local start.""")
    page.table(["Data", "Error", "Local", "Worst certified gap", "Cost"], rows)

    names = ["moons", "band", "shells", "ball", "digits"]
    errors = [np.mean([defaults(name, seed) for seed in range(SPLITS)], axis=0) for name in names]
    ours, theirs = zip(*errors, strict=True)
    page.say("""With its defaults, which were chosen on such data, the classifier mostly predicts
        through a fine-tuned network, whose certified gap is wide.""")
    page.table(["Error", *names], [["Classifier", *ours], ["scikit-learn's MLP", *theirs]])
    for name, (own, peer) in zip(names, errors, strict=True):
        if own > peer + 2:
            page.losses.append(f"""On the data `{name}`, the convex classifier's error is
                {shown(own)}%, and that of scikit-learn's MLP {shown(peer)}%.""")


def relaxed(name, seed):
    train, (X, y) = split(name, POINTS, seed)
    fitting, classifier = timed(ConvexTwoLayerClassifier(alpha=1).fit, *train)
    proving, bounds = timed(classifier.bounds)
    one_start, local = timed(classifier.baseline, "local", restarts=1)
    assert bounds.lower <= local.objective, "a false bound"
    errors = [100 * (model.predict(X) != y).mean() for model in (classifier, local)]
    return *errors, 100 * bounds.gap, (fitting + proving) / one_start


def defaults(name, seed):
    train, test = split(name, POINTS, seed)
    mlp = make_pipeline(StandardScaler(), MLPClassifier(max_iter=2000, random_state=seed))
    with warnings.catch_warnings(action="ignore"):
        return [100 - 100 * m.fit(*train).score(*test) for m in (ConvexTwoLayerClassifier(), mlp)]
