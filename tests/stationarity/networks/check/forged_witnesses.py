"""Forged witnesses, as (model, witness, what the user states), for networks with one neuron.

`FALSE` ones claim that the model itself is stationary for the user's objective, and it is not.
`MALFORMED` ones break a rule that keeps a witness in shape. `UNREADABLE` lists changes to the
header and the arrays of a witness's file.
"""

import math
from dataclasses import replace

import numpy as np

from sat2stat import Network, Witness
from stationarity.networks.models.losses import loss_from
from stationarity.networks.models.network import Objective
from stationarity.networks.models.reading import LoadedModel
from stationarity.problems.notions import Notion
from tests.stationarity.networks.chains import chain

LINEAR = "out * y"
UNIT = Network([[1]], [[1]])
AT_KINK = Network([[0]], [[1]])
LEAKY_AT_KINK = Network([[0]], [[1]], leak=0.5)


def witness(near, X, y, loss="squared", *, slopes=(), notion="frechet", averaged=False, **rest):
    """Claims epsilon = delta = 0. The first samples are kinks, one for each slope."""
    X, y = (np.array(values, float).reshape(len(X), -1) for values in (X, y))
    settings = {"reduction": "sum", "weight_decay": 0.0, **rest}
    objective = Objective(X, y, loss_from(loss).combined(averaged=averaged), **settings)
    kinks = np.array([(0, sample) for sample in range(len(slopes))], np.intp).reshape(-1, 2)
    return Witness(near, kinks, np.array(slopes, float), objective, Notion(notion), 0.0, 0.0)


def alone(forged):
    return forged.near, forged, {}


def stating(honest, **stated):
    return honest.near, honest, stated


FITS = witness(UNIT, [1], [1])
BALANCED = witness(UNIT, [1, 1], [0, 2])
CONVEX_KINK = witness(AT_KINK, [1], [1], LINEAR, slopes=[0])
CONCAVE_KINK = witness(AT_KINK, [1], [-1], LINEAR, slopes=[0], notion="clarke")
SUMMED = witness(UNIT, [1, 1], [1.5, 1.5], weight_decay=1.0)
AVERAGED = witness(Network([[5]], [[3], [4]]), [1], [[21, 28]], averaged=True, weight_decay=5.0)
BIASED = witness(Network([[1]], [[1]], c=[1]), [1], [3], weight_decay=1.0, decay_biases=True)
HONEST = [FITS, BALANCED, CONVEX_KINK, CONCAVE_KINK, SUMMED, AVERAGED, BIASED]

FALSE = {
    "epsilon too small": alone(witness(UNIT, [1], [0])),
    "delta too small": (Network([[2]], [[1]]), FITS, {}),
    "Frechet at a concave kink": alone(replace(CONCAVE_KINK, notion=Notion.FRECHET)),
    "output bias left out": (Network([[1]], [[1]], c=[1]), FITS, {}),
    "leak left out": (
        Network([[-1]], [[1]], leak=0.5),
        witness(Network([[-1]], [[1]]), [1], [1], LINEAR),
        {},
    ),
    "slope below 0": alone(witness(LEAKY_AT_KINK, [1], [1], LINEAR, slopes=[-1])),
    "slope above 1": alone(witness(LEAKY_AT_KINK, [1, -1], [1, 4], LINEAR, slopes=[3, 0])),
    "kink not listed": alone(witness(AT_KINK, [1], [-1], LINEAR)),
    "kinks that cancel": alone(
        witness(AT_KINK, [1, -1], [1, -1], LINEAR, slopes=[0, 0], notion="clarke")
    ),
    "other inputs": stating(FITS, X=[[2]], y=[1]),
    "other targets": stating(FITS, X=[[1]], y=[2]),
    "other sample weights": stating(BALANCED, X=[[1], [1]], y=[0, 2], sample_weight=[1, 3]),
    "sample weights without data": stating(BALANCED, sample_weight=[1, 3]),
    "other reduction": stating(SUMMED, loss_reduction="mean"),
    "other loss": stating(FITS, loss=LINEAR),
    "outputs averaged, not summed": stating(AVERAGED, loss="squared"),
    "other weight decay": stating(FITS, weight_decay=1.0),
    "other L1 penalty": stating(FITS, l1_penalty=1.0),
    "L1 penalty that the proof leaves out": alone(witness(UNIT, [1], [1], l1_penalty=1.0)),
    "decay of biases": stating(BIASED, weight_decay=1.0),
}

_SINGLES = replace(CONVEX_KINK.objective, X=np.ones((1, 1), np.float32))
_NEARLY_PARALLEL = [[1, 0, 0], [1, 1e-200, 0]]
MALFORMED = {
    "sharp": alone(replace(CONVEX_KINK, notion=Notion.SHARP)),
    "decays that the proof leaves out": alone(witness(UNIT, [1], [1], decays={"W": 1, "U": 0})),
    "decay on folded weights": (
        LoadedModel(chain([[[1]]] * 3), folded=UNIT),
        SUMMED,
        {},
    ),
    "other sample weights in the file": (
        LoadedModel(UNIT, {"X": [[1], [1]], "y": [0, 2], "sample_weight": [1, 3]}),
        BALANCED,
        {},
    ),
    "a sample left out": stating(
        witness(UNIT, [1, 1], [1, 5], sample_weight=np.array([1.0, 0.0])), X=[[1], [1]], y=[1, 5]
    ),
    "deeper model": (chain([[[1]]] * 3), FITS, {}),
    "data of another width": alone(witness(UNIT, [[1, 1]], [1])),
    "data in single precision": alone(replace(CONVEX_KINK, objective=_SINGLES)),
    "negative sample": alone(replace(CONVEX_KINK, kinks=np.array([[0, -1]]))),
    "neuron that does not exist": alone(replace(CONVEX_KINK, kinks=np.array([[1, 0]]))),
    "NaN as a slope": alone(replace(CONVEX_KINK, slopes=np.array([math.nan]))),
    "NaN as epsilon": alone(replace(FITS, epsilon=math.nan)),
    "nearly dependent kinks": alone(
        witness(Network([[0, 0, 1]], [[1]]), _NEARLY_PARALLEL, [0, 0], slopes=[0, 0])
    ),
    "gradient beyond the doubles": alone(
        replace(witness(UNIT, [1], [1], "exp(1000 * out)"), epsilon=math.inf)
    ),
    "undefined loss": alone(replace(witness(UNIT, [1], [1], "log(y - 2 * out)"), epsilon=math.inf)),
}

# Changes to the file of CONVEX_KINK. None removes an array.
UNREADABLE = {
    "no header": ({}, {"header": None}),
    "header that is no object": ({}, {"header": np.array("[]")}),
    "other format": ({"format": "sat2stat-certificate"}, {}),
    "later version": ({"version": 3}, {}),
    "true as the version": ({"version": True}, {}),
    "unknown setting": ({"dropout": 0.5}, {}),
    "unknown array": ({}, {"V": np.ones(1)}),
    "true as epsilon": ({"epsilon": True}, {}),
    "text as a truth value": ({"decay_biases": "false"}, {}),
    "unknown way to combine outputs": ({"loss_outputs": "max"}, {}),
    "fractional kink": ({}, {"kinks": np.array([[0, 0.5]])}),
    "more kinks than slopes": ({}, {"kinks": np.zeros((2, 2), int)}),
}
