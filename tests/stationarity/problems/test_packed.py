"""Problems held in arrays, against the referee's checker, which shares no code with them."""

import json
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

import sat2stat
from sat2stat.referee import check as referee
from solvers.exact.qualification import satisfies_likq
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER
from solvers.kernel.errors import LimitError
from solvers.kernel.lists import Lists
from solvers.kernel.model import CONSTANT, Model, abs_normal
from solvers.kernel.rational import Q
from solvers.kernel.rows import Rows
from stationarity.files import arrays
from stationarity.problems import AbsLinear, MaxMin, Plt
from stationarity.problems.problem_file import problem_from_document, problem_text

KINDS = ["plt", "nnt", "max-min", "abs-linear"]
EDGES = [2**31, 2**62, 2**63 - 1, 2**63, 2**63 + 1, 2**64, 10**30]


def random_document(kind, seed):
    """Small and large, with repeated and zero rows, and numbers around the int64 boundary."""
    rng = random.Random(f"{kind} {seed}")
    sizes = [1, 1, 2, *rng.sample(EDGES, seed % 3)]
    below = [1] if seed % 2 else [1, 1, *sizes]
    height, width = (rng.randint(1, 6), rng.randint(1, 3)) if seed % 8 else (110, 5)

    def number():
        return arrays.number_json(Q(rng.choice([-1, 1]) * rng.choice(sizes), rng.choice(below)))

    def vector(length, density=0.6):
        return [number() if rng.random() < density else 0 for _ in range(length)]

    def maybe(length):
        return vector(length, rng.choice([0, 0.6]))

    def matrix(rows, columns):
        entries = [[i, j, v] for i, row in enumerate(rows) for j, v in enumerate(row) if v or j % 9]
        rng.shuffle(entries)
        return rng.choice([rows, {"shape": [len(rows), columns], "entries": entries}])

    pool = [[0] * width, *(vector(width) for _ in range(height // 2 + 1))]
    if seed % 5 == 0:
        pool = [[number() if j == i % width else 0 for j in range(width)] for i in range(4)]
    rows = matrix([rng.choice(pool) for _ in range(height)], width)
    groups = [
        rng.choices(range(height), k=rng.randint(kind == "max-min", 3))
        for _ in range(rng.randint(1, height))
    ]
    if kind == "abs-linear":
        nested = [vector(i, 1 / (i + 1)) + [0] * (height - i) for i in range(height)]
        fields = {"a": vector(width), "b": vector(height), "Z": rows, "c": maybe(height)}
        fields |= {"L": matrix(nested, height), "point": maybe(width)}
    elif kind == "nnt":
        fields = {"Y": rows, "groups": groups, "u": vector(height), "w": maybe(width)}
    elif kind == "plt":
        fields = {"Y": rows, "groups": groups, "point": maybe(width)}
    else:
        fields = {"A": rows, "groups": groups, "b": maybe(height), "point": maybe(width)}
    return {"kind": kind} | fields


def spelled(model):
    def form(terms):
        return {symbol: str(value) for symbol, value in terms.items()}

    return {s: [*map(form, node)] for s, node in model.nodes.items()}, form(model.output)


@pytest.mark.parametrize("kind", KINDS)
def test_local_models_are_the_referees(kind):
    for seed in range(48):
        document = random_document(kind, seed)
        expected = spelled(referee.read_problem(document)[1])
        problem = problem_from_document(document)
        assert spelled(problem.local_model()) == expected, seed
        saved = problem_from_document(json.loads(problem_text(problem)))
        assert spelled(pickle.loads(pickle.dumps(saved)).local_model()) == expected, seed


def test_node_numbers_survive_collisions_of_hashes(monkeypatch):
    monkeypatch.setattr("solvers.kernel.rows._MIXERS", np.zeros(3, np.uint64))
    for seed in range(40):
        document = random_document("plt", seed)
        expected = spelled(referee.read_problem(document)[1])
        assert spelled(problem_from_document(document).local_model()) == expected


def test_rows_that_are_not_in_lowest_terms_share_a_node():
    rows = Rows(np.arange(3), np.array([0, 0]), np.array([1, 2]), np.array([2, 4]))
    problem = Plt(arrays.Matrix(rows, 1), Lists.of([[0, 1]]))
    assert len(problem.model().nodes) == 1
    assert (problem.groups, problem.point) == (((0, 1),), (0,))
    assert problem.Y.rows == [{0: Fraction(1, 2)}] * 2


@pytest.mark.parametrize("kind", ["max-min", "abs-linear"])
def test_the_abs_linear_form_of_a_model_has_its_values(kind):
    for seed in range(1, 25):
        problem = problem_from_document(random_document(kind, seed))
        model = problem.model()
        shifted = Model(model.dimension, model.nodes, model.output | {CONSTANT: Q(seed % 2 + 1)})
        point = [seed - 7 * i for i in range(problem.dimension)]
        for source in (model, shifted):
            form = AbsLinear.from_model(source)
            expected = source({i: Q(x) for i, x in enumerate(point) if x})
            assert form.value(point) == AbsLinear(**form.fields()).value(point) == expected


def test_a_changed_attribute_changes_the_model():
    problem = AbsLinear.from_model(abs_normal(MaxMin([[1], [-1]], [[0], [1]]).model()))
    assert problem.value([3]) == 3
    problem.a = (Q(5),)
    assert problem.value([3]) == 18


def test_the_signature_of_many_switches():
    for seed in (0, 8, 16):
        document = random_document("abs-linear", seed) | {"c": [0] * 110, "point": [0] * 5}
        function = referee.read_problem(document)[1]
        values = function.values(referee.Form([(0, Fraction(1)), (3, Fraction(-2))]))
        signs = tuple(-1 if form @ values < 0 else 1 for (form,) in function.nodes.values())
        assert problem_from_document(document).signature({0: Q(1), 3: Q(-2)}) == signs


@pytest.mark.parametrize(("last", "holds"), [({150: 1}, True), ({0: 1, 2: -1}, False), ({}, False)])
def test_likq_of_many_switches(last, holds):
    rows = [{i: Q(1), i + 1: Q(-1)} for i in range(149)] + [{s: Q(v) for s, v in last.items()}]
    problem = AbsLinear([0] * 160, [1] * 150, arrays.Matrix(rows, 160))
    assert satisfies_likq(problem.local_model(), NEVER) == holds


def test_growth_is_limited_by_depth_and_not_by_size(monkeypatch):
    monkeypatch.setattr(limits, "NESTED_DIGITS", 100)

    def nested(parent):
        entries = [[i, parent(i), 1000] for i in range(1, 200)]
        return AbsLinear([0], [1] * 200, [[1]] * 200, {"shape": [200, 200], "entries": entries})

    assert nested(lambda i: 0).value([1]) == 1 + 199 * 1001
    with pytest.raises(LimitError, match="nested coefficients"):
        nested(lambda i: i - 1)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ([0, 0, 5], "given twice"),
        ([200, 0, 1], "expected an index"),
        ([0, -1, 1], "expected an index"),
        ([0, 2**64, 1], "expected an index"),
        ([0, True, 1], "not a finite number"),
        ([0, 1, True], "not a finite number"),
        ([0, 1, "1/0"], "divides by zero"),
        ([0, 1], "expected \\[row"),
    ],
)
def test_a_bad_entry_among_many_is_named(entry, message):
    entries = [*([i, 0, 1] for i in range(200)), entry]
    with pytest.raises(sat2stat.InputError, match=rf"entries\[200\]: .*{message}"):
        Plt({"shape": [200, 2], "entries": entries}, [[0]])


@pytest.mark.parametrize("groups", [[[0], [2]], [[0], [-1]], [[0], []]])
def test_a_bad_group_in_arrays_is_named(groups):
    with pytest.raises(sat2stat.InputError, match=r"groups\[1\]"):
        MaxMin([[1], [2]], Lists.of(groups))
