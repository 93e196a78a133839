"""A loss means the same in every arithmetic and as an expression, and fine claims are proved."""

import pickle
from dataclasses import replace

import flint
import numpy as np
import pytest

import sat2stat
from solvers.kernel.balls import Balls
from solvers.kernel.balls.elementary import PRECISION
from stationarity.networks.check.witness import check_witness, enclose
from stationarity.networks.models.losses import LOSSES, loss_from, loss_slopes, traced
from tests.stationarity.networks.check.forged_witnesses import AT_KINK, LINEAR, UNIT, witness

SMOOTH = [name for name, loss in LOSSES.items() if loss.is_smooth]
FORMULAS = ["out * out / (2 + out * y)", "(out - y)**3 + y**0", "2**out + 1e-999999 * out**1"]
FORMULAS += ["log(cosh(out - y))", "sqrt(1 + (out - y)^2)", "-y / (2 + sin(out))"]
FORMULAS += ["(3 + tanh(out))**1.5", "softplus(2) * out / 3**2", "out"]
arbs = np.frompyfunc(flint.arb, 1, 1)


def slopes(text, out, y):
    return loss_slopes(loss_from(text).total(np.array(y, float)), out)


@pytest.mark.parametrize("text", [*SMOOTH, *FORMULAS])
def test_slopes_agree_with_differences_in_every_arithmetic(text):
    loss = pickle.loads(pickle.dumps(loss_from(text)))
    out, y = np.random.default_rng(0).random((2, 4, 3))
    total, steps = loss.total(y), 1e-5 * np.eye(12).reshape(12, 4, 3)
    slope = loss_slopes(total, out)
    rises = np.array([total(out + step) - total(out - step) for step in steps])
    assert slope.ravel() == pytest.approx(rises / 2e-5, abs=1e-8)
    assert loss_slopes(total, Balls.of(out)).high == pytest.approx(slope)
    with PRECISION:
        fine = loss_slopes(total, arbs(out))
    assert fine.astype(float) == pytest.approx(slope)
    assert all(ball.rad() < 1e-45 for ball in fine.flat)
    with pytest.raises(sat2stat.InputError, match="shape"):
        loss.expression(sat2stat.variables(4, 3), y[:, 0])


@pytest.mark.parametrize("text", ["sqrt(out * out)", "log(out - 1)", "0 * (1 / out) + out"])
def test_a_formula_has_no_slope_where_it_is_not_smooth(text):
    zero = np.zeros((1, 1))
    assert not np.isfinite(slopes(text, zero, zero)).any()
    assert not slopes(text, arbs(zero), zero)[0, 0].is_finite()
    assert not slopes(text, Balls.of(zero), zero).is_finite().any()


def test_equal_logits_have_exact_shares():
    assert slopes("softmax", arbs([[0.3, 0.3]]), [[1, 0]]).tolist() == [[-0.5, 0.5]]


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
    assert abs(slopes("(out - y)**4", out, [[0]])[0, 0]) < 1e-100
