import itertools
import random
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import sat2stat
from sat2stat import maximum, minimum, relu, variables
from tests.support import certified, random_abs_linear, z3_finds_descent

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
        (lambda x: (x[0] * x[1]).at(), "product .* not piecewise linear; use sat2stat.certify"),
        (lambda x: np.sin(x[0]).at(), "sin is not piecewise linear"),
        (lambda x: (x[0] ** 2).at(), "a power is not"),
        (lambda x: np.linalg.norm(x).at(), "Euclidean norm is not"),
        (lambda x: np.where(x[0] > 0, x[1], 0).at(), "may not meet"),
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
        (lambda x: x / 0, "by zero"),
        (lambda x: x * np.nan, "not a finite"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(sat2stat.InputError, match=message):
        mistake(variables(2))


def test_graph_written_by_hand():
    nodes = [
        {"name": "s", "linear": {"x": 1, "y": "-1/2"}},
        {"name": "r", "relu": "s"},
        {"name": "m", "min": ["r", 2, {"y": 1, "1": 1}]},
    ]
    assert sat2stat.Graph(["x", "y"], nodes, {"m": 2, "x": -1}, [2, 1]).value() == 1
    for wrong, message in [
        ({"name": "s", "abs": "x"}, "twice"),
        ({"name": "a", "abs": "a"}, "above"),
    ]:
        with pytest.raises(sat2stat.InputError, match=rf"nodes\[3\]: .*{message}"):
            sat2stat.Graph(["x", "y"], [*nodes, wrong], "m")


def test_dialects_swap_their_letters():
    shared = {"J": [[1, 0]], "Y": [[2, 3]], "Z": [1, 0, 0, 1], "L": [[0, 0], [1, 0]]}
    cppad = sat2stat.AbsNormal("cppad", **shared, b=[0], c=[0, -1], point=[1, 0])
    adolc = sat2stat.AbsNormal("ADOL-C", **shared, cy=[0], cz=[0, -1])
    for problem, value in ((cppad, -2 + 2 * 2 + 3 * 6), (adolc, 2 * -2 + 3 * 5 + 2)):
        sat2stat.save_problem(problem, "p.json")
        assert sat2stat.load_problem("p.json").value([-2, 5]) == value
    with pytest.raises(sat2stat.InputError, match="not part of the adolc dialect"):
        sat2stat.AbsNormal("adolc", **shared, c=[0, 0])


def test_rounded_constants_do_not_hide_a_kink_silently():
    form = {
        "Y": [0],
        "J": [0, 1],
        "Z": [[0], [1]],
        "L": [[0, 0], [0.1, 0]],
        "cz": [0.3, -0.1 * 0.3],
    }
    for ask in (sat2stat.test, sat2stat.subdifferential):
        with pytest.raises(sat2stat.InputError, match="switch 1 is within rounding"):
            ask(sat2stat.AbsNormal("adolc", **form))
    sat2stat.save_problem(sat2stat.AbsNormal("adolc", **form, z=[0.3, 1e-18]), "beside.json")
    assert sat2stat.test("beside.json").verdict == "not-stationary"
    assert sat2stat.test(sat2stat.AbsNormal("adolc", **form, z=[0.3, 0])).verdict == "stationary"


def test_likq_is_reported_and_decided_without_a_search(monkeypatch):
    from solvers.engines import search

    holding = []
    for seed in range(150):
        fields = random_abs_linear(seed, variables=5, switches=4)
        fields["a"] = (random.Random(seed).randint(-1, 1) * np.array(fields["Z"][0])).tolist()
        independent = np.linalg.matrix_rank(np.array(fields["Z"])) == len(fields["b"])
        with monkeypatch.context() as patch:
            if independent:
                patch.setattr(search, "peel", None)
            result = certified(sat2stat.AbsLinear(**fields))
        assert result.details["likq"] == independent
        assert (result.verdict == "not-stationary") == z3_finds_descent(fields)
        holding += [result.verdict] if independent else []
    assert 10 < holding.count("stationary") < len(holding) - 10
