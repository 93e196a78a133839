"""Every guard on a deep witness stops a forgery. The witnesses are made by hand, with no search."""

from dataclasses import replace

import numpy as np
import pytest

import sat2stat
from sat2stat import DeepWitness, NearWitness
from stationarity.functions.function import Constraints
from stationarity.near.check.witness import Nearness
from stationarity.networks.check import witness as checker
from stationarity.networks.models.deep import training_loss
from stationarity.networks.models.losses import loss_from
from stationarity.networks.models.network import Objective
from tests import guards
from tests.stationarity.networks import chains


def chain(*weights, leak=0.0):
    return chains.chain([[[w]] for w in weights], leak=leak)


def witness(network, y, loss="squared", *, slope=None, l1_penalty=0.0, **changes):
    """Claims that the network is all but stationary on the one sample x = 1."""
    data = np.ones((1, 1)), np.full((1, 1), float(y))
    objective = Objective(*data, loss_from(loss), "sum", 0.0, l1_penalty=l1_penalty)
    function, x = training_loss(network, objective), network.parameters()
    kinks = {} if slope is None else function.kinks
    slopes = {place: np.full(node.shape, slope) for node, place in kinks.items()}
    proof = NearWitness(Nearness.NEAR_STATIONARY, function.digest, x, x, 1e-6, 1e-6)
    return DeepWitness(objective, replace(proof, radius=1e-9, slopes=slopes, **changes))


UNIT = chain(1, 1, 1)
FITS = witness(UNIT, 1)
LASSO = witness(UNIT, 1.5, l1_penalty=0.5)  # each partial derivative is (1 - 1.5) + 0.5
AT_A_KINK = witness(UNIT, 1, "l1", slope=0.0)
_FIXED = Constraints(np.arange(3), np.arange(3), np.ones(3), np.ones(3), np.ones(3))

# In each the model's gradient has a norm above 1.
FALSE = {
    "epsilon too small": (UNIT, witness(UNIT, 3)),
    "other weights": (chain(1, 1, 2), FITS),
    "other leak": (chain(-1, 1, 1, leak=0.5), witness(chain(-1, 1, 1), 9)),
    "other objective": (UNIT, replace(FITS, objective=witness(UNIT, 3).objective)),
    "constraints": (UNIT, witness(UNIT, 3, constraints=_FIXED, multipliers=np.full(3, 2.0))),
    "a higher loss": (
        UNIT,
        witness(UNIT, 3, verdict=Nearness.IMPROVABLE, point=np.array([1.0, 1.0, 9.0])),
    ),
}


def checking(network, forged):
    return guards.outcome(checker.check_deep_witness, network, forged)


@pytest.mark.parametrize("honest", [FITS, LASSO, AT_A_KINK])
def test_honest_witnesses_are_valid_after_saving(honest):
    sat2stat.save_certificate(honest, "witness.npz")
    outcome = sat2stat.check_certificate(UNIT, "witness.npz")
    assert outcome.valid
    assert honest.objective.described() in outcome.reason
    assert "1-1-1-1 ReLU network" in outcome.reason


def test_forgeries_are_rejected():
    assert [name for name, forgery in FALSE.items() if checking(*forgery) != "rejected"] == []


GUARDS = [guard for guard in guards.guards_of(checker) if guard.path == ("check_deep_witness",)]


@pytest.mark.parametrize("guard", GUARDS, ids=str)
def test_each_guard_alone_stops_a_false_claim(guard):
    with guard.removed():
        assert any(checking(*forgery) == "accepted" for forgery in FALSE.values())


@pytest.mark.parametrize(
    ("stated", "is_valid"),
    [
        ({"X": [[1]], "y": [1.5], "loss": "squared", "weight_decay": 0, "l1_penalty": 0.5}, True),
        ({"X": [[1]], "y": [1]}, False),
        ({"loss": "huber"}, False),
        ({"loss_reduction": "mean"}, False),
        ({"weight_decay": 0}, False),
        ({"l1_penalty": 0}, False),
        ({"l1_penalty": 0.5, "decay_biases": True}, True),  # it has no biases
    ],
)
def test_the_witness_overrules_nothing_that_is_stated(stated, is_valid):
    assert sat2stat.check_certificate(UNIT, LASSO, **stated).valid == is_valid


def test_explain_and_referee_say_what_takes_it():
    sat2stat.save_certificate(FITS, "witness.npz")
    for given in FITS, "witness.npz":
        with pytest.raises(sat2stat.InputError, match="check-certificate"):
            sat2stat.explain(UNIT, given)
        with pytest.raises(sat2stat.InputError, match="check-certificate"):
            sat2stat.write_referee_folder(UNIT, given, "folder")


@pytest.mark.parametrize("name", ["X", "y"])
@pytest.mark.parametrize(("shape", "found"), [((1,), "no"), ((1, 1, 2), "1 x 2"), ((1, 2), "2")])
def test_data_of_another_shape_is_invalid(name, shape, found):
    forged = replace(FITS, objective=replace(FITS.objective, **{name: np.ones(shape)}))
    outcome = checker.check_deep_witness(UNIT, forged)
    assert not outcome.valid and f"{name} has {found} columns" in outcome.reason
