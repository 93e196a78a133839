"""Every guard of the witness checker has a forgery that only it stops."""

from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from stationarity.networks.check import against_model as witnesses
from stationarity.networks.check import witness
from tests import guards
from tests.stationarity.networks.check.forged_witnesses import (
    FALSE,
    HONEST,
    LINEAR,
    MALFORMED,
    alone,
)

GUARDS = [g for g in guards.guards_of(witness, witnesses) if g.path != ("check_deep_witness",)]
FORGED = {**FALSE, **MALFORMED}
LOSSES = {"squared": lambda out, y: (out - y) ** 2 / 2, LINEAR: lambda out, y: out * y}
STEP = Fraction(1, 10**30)


def checking(model, forged, stated):
    def accepts():
        return witnesses.check_network_witness(model, forged, **stated)

    return guards.outcome(accepts, refusals=sat2stat.InputError)


def fractions(values):
    return np.frompyfunc(Fraction, 1, 1)(np.array(values, float))


def is_stationary(model, claimed, stated):
    """By exact difference quotients. Only the one inner weight can be at a kink."""
    own, outputs = claimed.objective, len(model.U)
    X = fractions(stated.get("X", own.X)).ravel()
    y = fractions(stated.get("y", own.y)).reshape(len(X), outputs)
    weights = fractions(stated.get("sample_weight", own.weights))
    if stated.get("loss_reduction", own.reduction) == "mean":
        weights /= weights.sum()
    if own.loss.is_averaged and "loss" not in stated:
        weights /= outputs
    loss = LOSSES[stated.get("loss", own.loss.name)]
    decay = Fraction(stated.get("weight_decay", own.weight_decay))
    lasso = Fraction(stated.get("l1_penalty", own.l1_penalty))
    decayed = None if own.decay_biases and "weight_decay" not in stated else 1 + outputs

    def objective(z):
        hidden = np.maximum(z[0] * X, Fraction(model.leak) * z[0] * X)
        out = np.outer(hidden, z[1 : 1 + outputs]) + (0 if model.c is None else z[1 + outputs :])
        penalties = decay * z[:decayed] ** 2 / 2 + lasso * abs(z[:decayed])
        return weights @ loss(out, y).sum(axis=1) + penalties.sum()

    point = fractions(np.concatenate([array.ravel() for array in model.arrays().values()]))
    for step in fractions(np.eye(len(point))) * STEP:
        quotients = [(objective(point + s * step) - objective(point)) / (s * STEP) for s in (-1, 1)]
        left, right = (round(quotient, 9) for quotient in quotients)
        if not (left <= 0 <= right or (claimed.notion == "clarke" and right <= 0 <= left)):
            return False
    return True


def test_honest_witnesses_are_true_and_valid():
    for honest in HONEST:
        assert is_stationary(*alone(honest))
        assert checking(*alone(honest)) == "accepted"


def test_false_claims_are_false():
    assert [name for name, forgery in FALSE.items() if is_stationary(*forgery)] == []


def test_forgeries_are_rejected():
    assert [name for name, forgery in FORGED.items() if checking(*forgery) != "rejected"] == []


@pytest.mark.parametrize("guard", GUARDS, ids=str)
def test_each_guard_alone_stops_a_forgery(guard):
    with guard.removed():
        assert any(checking(*forgery) != "rejected" for forgery in FORGED.values())


def test_each_false_claim_is_one_guard_away_from_being_proved():
    waiting = dict(FALSE)
    for guard in GUARDS:
        if not guard.text.startswith(
            ("return", "require(outcome")
        ):  # these report for many guards at once
            with guard.removed():
                waiting = {name: f for name, f in waiting.items() if checking(*f) != "accepted"}
    assert list(waiting) == []
