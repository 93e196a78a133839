"""Training through the convex relaxation."""

import json
import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_gaussian_quantiles, make_moons
from sklearn.utils.estimator_checks import check_estimator

import sat2stat
from sat2stat import ConvexTwoLayerClassifier
from stationarity.networks.models.training import training_from
from tests.support import run


def xor(count, seed):
    rng = np.random.default_rng(seed)
    corners = rng.choice([-1, 1], (count, 2))
    return corners + 0.35 * rng.normal(size=corners.shape), corners.prod(axis=1)


def test_xor_with_a_small_certified_gap():
    classifier = ConvexTwoLayerClassifier(alpha=1).fit(*xor(100, 0))
    assert classifier.predictor_ == "projection"
    assert classifier.score(*xor(2000, 1)) >= 0.98
    assert 0 <= classifier.bounds().gap <= 0.05


@pytest.mark.parametrize("transfer", ["relu", "hard-tanh", "sparsemax"])
@pytest.mark.parametrize(("alpha", "rounds"), [(1, 8), (0.1, 5), (3, 1)])
def test_lower_bound_is_below_local(transfer, alpha, rounds):
    X, y = load_iris(return_X_y=True)
    classifier = ConvexTwoLayerClassifier(transfer, alpha, width=3, rounds=rounds).fit(
        X[::4], y[::4]
    )
    lower, upper = classifier.bounds()
    assert lower <= min(upper, classifier.baseline("local", restarts=1).objective)
    if rounds == 8:
        assert lower > 0.3 * upper
        assert classifier.score(X, y) > 0.75
        assert (classifier.baseline("ffnn").predict(X) == y).mean() > 0.75


def test_defaults_follow_a_curved_boundary():
    classifier = ConvexTwoLayerClassifier().fit(*make_moons(100, noise=0.12, random_state=0))
    assert classifier.alpha_ < 1
    assert classifier.score(*make_moons(1000, noise=0.12, random_state=1)) > 0.97


def test_a_class_between_two_others_is_predicted():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3
    X = y[:, None] + 0.15 * rng.normal(size=(600, 2))
    classifier = ConvexTwoLayerClassifier(alpha=30, rounds=4).fit(X[:45], y[:45])
    for name in ("projection", "local"):
        assert (classifier.baseline(name).predict(X) == y).mean() > 0.9


def test_fine_tuned_network_separates_shells():
    X, y = make_gaussian_quantiles(n_samples=1000, random_state=0)
    classifier = ConvexTwoLayerClassifier(alpha=10, rounds=6, predictor="network")
    classifier.fit(X[:120], y[:120])
    assert classifier.score(X, y) > 0.9
    network = classifier.to_network()
    assert (network(X).argmax(axis=1) == classifier.predict(X)).all()
    objective = {"loss": "softmax", "loss_reduction": "sum", "weight_decay": 0}
    signs, labels = (training_from(network, X, t, **objective) for t in (2 * np.eye(3)[y] - 1, y))
    assert (signs.objective.y == labels.objective.y).all()


def test_estimator_checks():
    check_estimator(ConvexTwoLayerClassifier(alpha=1, rounds=3), on_skip=None)


def test_too_many_points():
    with pytest.raises(sat2stat.InputError, match="quadratic in memory"):
        ConvexTwoLayerClassifier().fit(*xor(50_000, 0))


def test_command_saves_a_network_that_can_be_certified():
    X, y = xor(120, 0)
    X = X * [100, 0.01] + 7
    with open("xor.csv", "w") as stream:
        stream.write("kind;a;b\n")
        stream.writelines(
            f"{'same' if s > 0 else 'other'};{a};{b}\n" for (a, b), s in zip(X, y, strict=True)
        )
    options = ["--target", "kind", "--alpha", 1, "--train-size", 60, "--save", "net.npz"]
    row = json.loads(run("convex", "xor.csv", *options, "--json").stdout)
    assert max(row["errors"].values()) <= 0.05
    assert 0 < row["lower"] <= min(row["upper"], row["local_objective"])
    assert row["predictor"] == "network"  # so the bounds are about the model that is saved
    saved = np.load("net.npz")
    outputs = np.maximum(X @ saved["W"].T + saved["b"], 0) @ saved["U"].T + saved["c"]
    assert (np.sign(outputs[:, 0]) == y).mean() >= 0.95
    objective = ["--loss", "squared", "--loss-reduction", "sum", "--weight-decay", 0]
    done = run("network", "net.npz", *objective, "--delta", 0.001, "--json")
    assert json.loads(done.stdout)["verdict"] == "improvable"  # it was trained with a penalty


@pytest.mark.parametrize("transfer", ["relu", "hard-tanh", "sparsemax"])
@pytest.mark.parametrize("predictor", ["projection", "network"])
def test_a_pickled_classifier_has_the_same_scores_and_bounds(transfer, predictor):
    X, y = xor(16, 0)
    fitted = ConvexTwoLayerClassifier(transfer, 1, width=3, rounds=2, predictor=predictor).fit(X, y)
    copy = pickle.loads(pickle.dumps(fitted))
    assert (copy.decision_function(X) == fitted.decision_function(X)).all()
    assert copy.bounds() == fitted.bounds()
    assert copy.bounds().lower <= copy.bounds().upper == copy.baseline(predictor).objective


def test_the_upper_bound_is_the_objective_of_the_network_that_predicts():
    X, y = xor(40, 0)
    fitted = ConvexTwoLayerClassifier(alpha=0.3, beta=2, rounds=4, predictor="network").fit(X, y)
    net = fitted.to_network()
    standardised = np.column_stack([net.W * fitted.scale_, net.b + net.W @ fitted.mean_])
    errors = fitted.decision_function(X) - y
    objective = (0.3 * (standardised**2).sum() + errors @ errors + 2 * (net.U**2).sum()) / 2
    assert fitted.bounds().upper == pytest.approx(objective)
