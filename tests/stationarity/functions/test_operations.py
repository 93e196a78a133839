"""One line of the table is all that a smooth operation needs."""

import numpy as np
import pytest

import sat2stat
from stationarity.functions.expression import Expression
from stationarity.functions.node import Node
from stationarity.functions.notation.numpy_functions import UFUNCS
from stationarity.functions.operations import OPERATIONS, Smooth

SMOOTH = [name for name, operation in OPERATIONS.items() if isinstance(operation, Smooth)]


@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_operation_is_traced_and_has_its_derivatives(name):
    assert UFUNCS[name](sat2stat.variables(2)).name == name
    operation, x, step = OPERATIONS[name], np.array([0.2, 0.7, 1.1]), 1e-4
    below, value, above = (operation.function(x + move) for move in (-step, 0, step))
    assert np.allclose(operation.slope(None, 0, [x, value]), (above - below) / (2 * step))
    assert np.allclose(
        operation.curvatures(None, [x, value])[0, 0], (above - 2 * value + below) / step**2
    )


def test_a_new_operation_is_stored_searched_and_checked(monkeypatch):
    bowl = Smooth(
        lambda x: np.exp(x) - 2.0 * x, lambda x, v: np.exp(x) - 2.0, lambda x, v: np.exp(x)
    )
    monkeypatch.setitem(OPERATIONS, "bowl", bowl)
    x = sat2stat.variables(1)
    sat2stat.save_function(Expression(Node("bowl", x.node), x.variables).sum(), "f.npz")
    for point, verdict in ((np.log(2), "near-stationary"), (2.0, "improvable")):
        result = sat2stat.certify("f.npz", [point])
        assert result.verdict == verdict
        assert sat2stat.check_certificate("f.npz", result.witness, x=[point])
