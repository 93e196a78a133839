import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import sat2stat
from sat2stat import maximum, minimum, relu, variables
from tests.support import certified

A = np.array([[1, -2, 0, 3], [0.5, 1, 1, -1], [2, 0, -1, 0]])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.abs(A @ x - [1, 0, 2]).sum() - np.max(x) + 3,
        lambda x: np.minimum(np.maximum(x @ A.T, 0), 1.5) @ [1, -1, 2],
        lambda x: (x.reshape(2, 2).T * [[1], [-2]]).max(axis=0).min() / 4,
        lambda x: np.linalg.norm(np.diff(x), 1) - np.linalg.norm(2 - x[::2], np.inf),
        lambda x: np.mean(np.clip(np.concatenate([x, -x[:3], [1]]), -1, 2)),
        lambda x: np.clip(np.diff(x, 2), 0, None).sum() + np.clip(x, None, 1).max(),
        lambda x: np.linalg.norm(np.diff(x[:, None] * [1, -2, 3], axis=0), 1, axis=1).max(),
        lambda x: sum(abs(a - abs(b)) for a, b in itertools.pairwise(x)),
        lambda x: abs(x[:, None] - x[None, :]).sum(axis=1)[[0, 3]].max(),
        lambda x: np.sort(np.append(x, abs(A @ x))) @ [1, -2, 3, -4, 5, -6, 7] + np.median(x),
        lambda x: np.where(x >= 1, 3 * x - 2, x).sum() + (x * (0.25 - (x < 0))).sum(),
        lambda x: np.where(A @ x > 0, (2 * A) @ x, 0).sum() + np.ptp(np.cumsum(x)),
        lambda x: abs(scipy.sparse.csr_array(A) @ x).sum() + np.quantile(x, 0.25),
    ],
)
def test_same_code_gives_numpys_values(function):
    problem = function(variables(4)).at([1, 0, 0, 1])
    sat2stat.save_problem(problem, "graph.json")
    rng = np.random.default_rng(0)
    for same in (problem, sat2stat.load_problem("graph.json"), problem.abs_linear()):
        for point in rng.integers(-8, 9, (10, 4)) / 4:
            assert same.value(point) == function(point)
    assert sat2stat.check_certificate("graph.json", certified(problem).certificate)


def test_own_functions_and_exact_constants():
    x = variables(2)
    f = maximum(x[0], x[1], "1/3") - minimum(relu(x), Fraction(1, 7)).sum()
    assert f.at([-1, "1/5"]).value() == Fraction(1, 3) - Fraction(1, 7)
    assert (x @ scipy.sparse.eye_array(2)).sum().at([1, 2]).value() == 3


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: np.linalg.norm(x).at(), "Euclidean norm is not"),
        (lambda x: np.where(x[0] > 0, x[1], 0).at(), "may jump"),
        (lambda x: (x[0] / (x[1] - x[1])).at(), "by zero"),
        (lambda _: np.sort(variables(501))[0].at(), "entries to sort"),
        (lambda _: np.sort(variables(60, 500)).sum().at(), "maxima to sort"),
        (lambda x: max(x[0], x[1]), "use maximum"),
        (lambda x: x + variables(2), "one call"),
        (lambda x: x + np.ones(3), "do not broadcast"),
        (lambda x: np.ones(3) @ x, "cannot be multiplied"),
        (lambda x: x.at(), "needs one value"),
        (lambda x: A[:2, :2].view(np.matrix) * x, "matrix.* fails on numbers too"),
        (lambda x: x * scipy.sparse.csr_matrix(A[:2, :2]), "ambiguous"),
        (lambda x: np.sum(x, initial=1), "numpy.sum of an expression"),
        (lambda x: maximum([x[0], x[1]]), r"maximum\(\*terms\)"),
        (lambda _: variables(2, 3).sum().at(np.ones((3, 2))), r"the variables \(2, 3\)"),
        (lambda x: x <= [np.ones(2), np.ones(3)], "differ in length"),
        (lambda x: x / 0, "by zero"),
        (lambda x: x * np.nan, "not a finite"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(sat2stat.InputError, match=message):
        mistake(variables(2))


def test_an_infinite_bound_is_no_constraint():
    x = variables(2)
    for bounds in (
        [x <= [1, np.inf]],
        [x <= ["1", np.inf], x >= -np.inf],
        [np.array([1, np.inf]) >= x],
    ):
        problem = (-x[0]).at([1, 5], bounds)
        assert [c.name for c in problem.constraints] == ["constraints[0][0]"]
        assert sat2stat.test(problem)
        assert not sat2stat.test((-x[1]).at([1, 5], bounds))
    assert np.where(x < [0, np.inf], x, 0).sum().at([3, 5]).value() == 5
    for never in (lambda: x <= -np.inf, lambda: x == np.inf, lambda: x <= [1, np.nan]):
        with pytest.raises(sat2stat.InputError, match="not a finite"):
            never()
