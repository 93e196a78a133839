"""A change through a view must not be lost, even where it shows only away from the point."""

import numpy as np
import pytest
from numpy import asarray  # bound before tracing, so it is NumPy's own

import sat2stat


def with_a_change_through(view):
    """On numbers this is -x + 10 relu(x - 1e-4), least at 1e-4. Losing the change leaves -x."""

    def f(x):
        y = x * np.ones((1, 1))
        seen = view(y)
        seen += 5
        return (10 * np.maximum(y - 5.0001, 0) - x).sum()

    return f


@pytest.mark.parametrize(
    "view", [lambda y: np.einsum("ii->i", y), lambda y: np.einsum("ji", y), asarray]
)
def test_a_change_through_a_view_is_refused(view):
    f = with_a_change_through(view)
    assert f(np.array([1e-3])) > f(np.zeros(1))
    with pytest.raises(sat2stat.InputError, match=r"other views|read-only"):
        sat2stat.certify(f, [0.0])


def test_a_change_of_a_product_reaches_nothing_else():
    f = with_a_change_through(lambda y: np.einsum("ij,ij->i", y, y))
    assert sat2stat.certify(f, [0.0]).verdict == "improvable"


@pytest.mark.parametrize("view", [np.diag, asarray, lambda y: y.conjugate()])
def test_a_change_behind_a_view_is_refused(view):
    def f(x):
        y = x * np.ones((1, 1))
        seen = view(y)
        y += 5
        return (10 * np.maximum(seen - 5.0001, 0) - x).sum()

    assert f(np.array([1e-3])) > f(np.zeros(1))
    with pytest.raises(sat2stat.InputError, match="other views"):
        sat2stat.certify(f, [0.0])
