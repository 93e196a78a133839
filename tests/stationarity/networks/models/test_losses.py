"""A loss means the same in every arithmetic and as an expression, and fine claims are proved."""

import pickle
from dataclasses import replace

import flint
import numpy as np
import pytest

import sat2stat
from solvers.kernel.balls import Balls
from stationarity.functions.function import Function
from stationarity.networks.check.witness import check_witness, enclose
from stationarity.networks.models.loss_formula import traced
from stationarity.networks.models.losses import LOSSES, loss_from
from tests.stationarity.networks.check.forged_witnesses import AT_KINK, LINEAR, UNIT, witness

SMOOTH = [name for name, loss in LOSSES.items() if loss.is_smooth]
FORMULAS = ["out * out / (2 + out * y)", "(out - y)**3 + y**0", "2**out + 1e-999999 * out**1"]
arbs = np.frompyfunc(flint.arb, 1, 1)


@pytest.mark.parametrize("text", [*SMOOTH, *FORMULAS])
def test_every_reading_of_a_loss_agrees(text):
    loss = pickle.loads(pickle.dumps(loss_from(text)))
    out, y, step = *np.random.default_rng(0).random((2, 4, 3)), np.array([1e-5, 0, 0])
    unknowns = sat2stat.variables(4, 3)
    losses = loss.expression(unknowns, y)
    for sample, value in enumerate(loss.value(out, y)):
        assert Function(losses.variables, losses[sample].node)(out) == pytest.approx(value)
    slope = loss.slope(out, y)
    rise = loss.value(out + step, y) - loss.value(out - step, y)
    bend = loss.slope(out + step, y) - loss.slope(out - step, y)
    assert slope[:, 0] == pytest.approx(rise / 2e-5, abs=1e-8)
    assert loss.curvature(out, y)[:, 0] == pytest.approx(bend / 2e-5, abs=1e-8)
    assert loss.slope(Balls.of(out), Balls.of(y)).high == pytest.approx(slope)
    assert loss.slope(arbs(out), arbs(y)).astype(float) == pytest.approx(slope)
    with pytest.raises(sat2stat.InputError, match="shape"):
        loss.expression(unknowns, y[:, 0])


def test_a_function_is_spelled_as_it_was_written():
    found = traced(lambda out, y: np.logaddexp(0, -y * out) ** 0.5 + np.square(out) * -0.1)
    loss = loss_from(found.text)
    assert loss.name == "(((0 + softplus(((-y) * out) - 0))**0.5) + ((out**2) * (-0.1)))"


def test_claims_finer_than_two_doubles_are_proved():
    halves = witness(sat2stat.Network([[1]], [[0]]), [1, 1], [0, 1], "logistic")
    assert enclose(halves.near, halves).epsilon == 0
    thirds = witness(UNIT, [1, 1, 1], [0, 0, 3], reduction="mean")
    assert check_witness(UNIT, replace(thirds, epsilon=1e-38))
    tiny = witness(UNIT, [1, 1, 1], [1, -1, 3e-30], LINEAR, reduction="mean")
    assert check_witness(UNIT, replace(tiny, epsilon=2**0.5 * 1.000000001e-30))
    assert not check_witness(UNIT, replace(tiny, epsilon=2**0.5 * 0.999999999e-30))
    flat = witness(AT_KINK, [1, 1], [0, 1], "logistic", slopes=[0.5])
    assert check_witness(AT_KINK, flat)


def test_a_power_of_a_ball_around_zero_is_finite():
    out = np.array([[flint.arb(0, 1e-40)]])
    assert abs(loss_from("(out - y)**4").slope(out, arbs([[0.0]]))[0, 0]) < 1e-100
