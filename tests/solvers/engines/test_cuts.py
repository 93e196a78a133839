"""The route `cuts` alone, against z3 and on the functions that its normalisation must cope with."""

import pytest

from solvers.engines import Descent
from solvers.engines.search import cuts, find_descent
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import combination, scaled
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.proof import Cuts
from solvers.kernel.rational import ONE, Q
from stationarity.exact.check.refutation import check_proof
from tests.solvers.engines.test_boxes import UNITS, network, threshold

X, Y, Z = ({i: ONE} for i in range(3))


def proof_of(model):
    """The route's checked proof, or None where it finds descent."""
    outcome = find_descent(model, NEVER, prove=True, routes=[cuts.ROUTE])
    if isinstance(outcome, Descent):
        assert model(outcome.direction) < 0
        return None
    check_proof(model, outcome.proof, NEVER)
    (part,) = outcome.proof.parts
    assert isinstance(part, Cuts)
    return part


def mix(*terms):
    return combination((Q(weight), form) for weight, form in terms)


@pytest.mark.parametrize("unit", UNITS)
def test_both_sides_of_a_threshold(unit):
    family = network(0, unit, 3, 3, 2)
    least = threshold(family)
    assert proof_of(family(least + abs(least) / 10_000))
    assert not proof_of(family(least - abs(least) / 10_000))


@pytest.mark.parametrize("power", [-400, 30])
def test_badly_scaled_variables(power):
    def stretched(model):
        def form(terms):
            return {s: c * Q(10) ** (power * s) if s < 3 else c for s, c in terms.items()}

        nodes = {t: tuple(map(form, node)) for t, node in model.nodes.items()}
        return Model(3, nodes, form(model.output))

    family = network(1, "mixed", 3, 3, 1)
    least = threshold(family)
    assert proof_of(stretched(family(least + abs(least) / 100)))
    assert not proof_of(stretched(family(least - abs(least) / 100)))


def triangle(weight, slope=0):
    """weight (|x - y| + |y - z|) - |x - z| + slope x"""
    builder = ModelBuilder(3)
    xy, yz, xz = (builder.abs(mix((1, p), (-1, q))) for p, q in [(X, Y), (Y, Z), (X, Z)])
    return builder.model(mix((weight, xy), (weight, yz), (-1, xz), (slope, X)))


def test_a_line_of_constancy_is_removed():
    assert proof_of(triangle(Q(11, 10))).lines == ({0: 1, 1: 1, 2: 1},)
    assert not proof_of(triangle(Q(9, 10)))


def test_a_slope_along_a_line_is_descent():
    assert not proof_of(triangle(2, slope=Q(1, 10**30)))


@pytest.mark.filterwarnings("error")
def test_a_vanishing_convex_part_still_gives_a_gauge():
    assert not proof_of(triangle(Q(1, 10**60)))


def test_a_goal_that_is_zero_on_a_cone_gets_exact_multipliers():
    assert proof_of(triangle(1))


@pytest.mark.parametrize(("slope", "is_stationary"), [(1, True), (-1, False)])
def test_directions_in_which_the_convex_part_is_zero(slope, is_stationary):
    """The penalty is zero on both half axes, where the linear part decides."""
    builder = ModelBuilder(2)
    penalty = builder.abs(builder.minimum([X, Y]))
    model = builder.model(mix((1000, penalty), (1, X), (1, scaled(Q(slope), Y))))
    assert bool(proof_of(model)) == is_stationary
