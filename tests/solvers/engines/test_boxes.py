"""The route `boxes` alone, against z3 and against thresholds that are known exactly."""

import pickle
import random
from dataclasses import replace

import pytest
import z3

import sat2stat
from solvers.engines import Descent, NoDescent
from solvers.engines.search import boxes, find_descent
from solvers.kernel.deadline import NEVER
from solvers.kernel.errors import Undecided
from solvers.kernel.forms import combination, plus, scaled
from solvers.kernel.model import Model, ModelBuilder, arms
from solvers.kernel.proof import Boxes
from solvers.kernel.rational import ONE, Q
from stationarity.exact.check.certificate_file import certificate_from_document
from stationarity.exact.check.refutation import check_proof
from stationarity.problems.problem_file import problem_from_document
from tests.stationarity.exact.check.forged_boxes import HONEST

UNITS = ("relu", "abs", "maxout", "mixed")


def network(seed, unit, dimension, width, depth):
    """A function of c: a random network, plus c times the maximum norm."""
    rng, builder = random.Random(seed), ModelBuilder(dimension)
    layer = variables = [{i: ONE} for i in range(dimension)]

    def mix():
        return combination((Q(rng.randint(-9, 9), 7), form) for form in layer)

    def neuron():
        kind = rng.choice(UNITS[:-1]) if unit == "mixed" else unit
        if kind == "maxout":
            return builder.maximum([mix() for _ in range(rng.randint(2, 5))])
        return getattr(builder, kind)(mix())

    for _ in range(depth):
        layer = [neuron() for _ in range(width)]
    output, norm = mix(), builder.maximum([scaled(Q(s), x) for x in variables for s in (1, -1)])
    return lambda c: builder.model(plus(output, Q(c), norm))


def least_on_the_cube(model):
    """By z3, for a model that has descent."""
    optimiser = z3.Optimize()
    values = {symbol: z3.Real(f"s{symbol}") for symbol in [*range(model.dimension), *model.nodes]}

    def value(form):
        return z3.Sum([z3.RealVal(0), *(z3.RealVal(str(c)) * values[s] for s, c in form.items())])

    for variable in range(model.dimension):
        optimiser.add(values[variable] >= -1, values[variable] <= 1)
    for symbol, node in model.nodes.items():
        levels = [value(arm) for arm in arms(node)]
        optimiser.add(*(values[symbol] >= level for level in levels))
        optimiser.add(z3.Or([values[symbol] == level for level in levels]))
    least = optimiser.minimize(value(model.output))
    assert optimiser.check() == z3.sat
    return Q(str(least.value()))


def has_descent(model, **options):
    """The route's answer, with its evidence checked."""
    outcome = find_descent(model, NEVER, prove=True, routes=[boxes.ROUTE], **options)
    if isinstance(outcome, Descent):
        assert model(outcome.direction) < 0
        return True
    assert all(isinstance(part, Boxes) for part in outcome.proof.parts)
    check_proof(model, outcome.proof, NEVER)
    return False


def threshold(family):
    """The least c without descent."""
    return -least_on_the_cube(family(-1000)) - 1000


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unit", UNITS)
def test_both_sides_of_the_threshold(unit, seed):
    family = network(seed, unit, 3, 3 + seed % 2, 1 + seed // 2)
    edge = threshold(family)
    assert has_descent(family(edge - Q(1, 10**9)))
    assert not has_descent(family(edge + Q(1, 50)))
    unproved = find_descent(family(edge + Q(1, 50)), NEVER, prove=False, routes=[boxes.ROUTE])
    assert unproved == NoDescent(None)


@pytest.mark.parametrize("shift", [0, Q(-1, 10**40)], ids=["zero on a ray", "barely descending"])
def test_what_the_grid_cannot_see_is_never_called_stationary(shift):
    family = network(1, "relu", 3, 4, 2)
    try:
        assert has_descent(family(threshold(family) + shift))
    except Undecided as error:
        assert "none of the chosen routes" in str(error)


def rescaled(model, rng):
    """The same function, but for positive factors on its variables, its nodes and itself."""
    factors = {s: Q(10) ** rng.randint(-400, 400) for s in [*range(model.dimension), *model.nodes]}

    def form(terms, factor):
        return {s: c * factor / factors[s] for s, c in terms.items()}

    nodes = {s: tuple(form(arm, factors[s]) for arm in node) for s, node in model.nodes.items()}
    return Model(model.dimension, nodes, form(model.output, Q(10) ** 350))


@pytest.mark.parametrize("unit", UNITS)
def test_any_scale_of_coefficients(unit):
    family, rng = network(5, unit, 3, 3, 2), random.Random(0)
    edge = threshold(family)
    assert has_descent(rescaled(family(edge - Q(1, 1000)), rng))
    assert not has_descent(rescaled(family(edge + Q(1, 10)), rng))


def test_a_deep_network():
    builder, rng = ModelBuilder(2), random.Random(0)
    x, y = {0: ONE}, {1: ONE}
    for _ in range(30):  # folds and rotations keep the Euclidean norm
        cosine, sine = rng.choice([(Q(3, 5), Q(4, 5)), (Q(12, 13), Q(-5, 13))])
        x = builder.abs(x)
        x, y = plus(scaled(cosine, x), sine, y), plus(scaled(cosine, y), -sine, x)
    norm = plus(builder.abs({0: ONE}), ONE, builder.abs({1: ONE}))
    both = plus(builder.abs(x), ONE, builder.abs(y))
    assert not has_descent(builder.model(plus(scaled(Q(3, 2), norm), -ONE, both)))
    assert has_descent(builder.model(plus(scaled(Q(7, 10), norm), -ONE, both)))


class PicklingPool:
    size, jobs = 3, 0

    def map(self, function, items):
        for job in pickle.loads(pickle.dumps([(function, item) for item in items])):
            self.jobs += 1
            yield pickle.loads(pickle.dumps(job[0](job[1])))


def test_jobs_join_into_one_tree(monkeypatch):
    monkeypatch.setattr(boxes, "_JOB_WORK", 1)
    monkeypatch.setattr(boxes, "_MOST_CASES", 2)
    family, pool = network(2, "relu", 4, 6, 2), PicklingPool()
    edge = threshold(family)
    assert not has_descent(family(edge + Q(1, 50)), pool=pool)
    assert pool.jobs > pool.size
    assert has_descent(family(edge - Q(1, 10**6)), pool=pool)


def test_the_same_input_gives_the_same_proof():
    model = network(3, "mixed", 4, 5, 2)(30)
    first, second = (find_descent(model, NEVER, prove=True, routes=[boxes.ROUTE]) for _ in "12")
    assert first == second
    part = first.proof.parts[0]
    with pytest.raises(sat2stat.Sat2StatError, match="does not cover"):
        check_proof(model, replace(first.proof, parts=(replace(part, tree=part.tree[:-1]),)), NEVER)


def test_it_does_not_apply_to_many_variables():
    assert not boxes.ROUTE.applies(network(0, "abs", 100, 3, 1)(1), NEVER)


@pytest.mark.parametrize(
    ("name", "words"),
    [("two faces", "each of its 2 faces"), ("a maximum", "its 4 faces into 8 cases")],
)
def test_the_explanation_counts_the_cases(name, words):
    problem, document = HONEST[name]
    text = sat2stat.explain(problem_from_document(problem), certificate_from_document(document))
    assert words in " ".join(str(text).split())
