"""The right-hand sides of Theorems 14, 16 and 17, as sets that compare with the true ones."""

from solvers.exact.polytopes import distinct, extreme_points
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER
from solvers.kernel.forms import Form, plus, sparse
from solvers.kernel.rational import ONE
from stationarity.exact.distances.sets import Subdifferential, Union, product
from stationarity.paper.kinks import neurons, zonotopes
from stationarity.problems import TwoLayer
from stationarity.problems.notions import Notion

_MOST_VERTICES = 500  # for one neuron; each costs an exact LP over the others


def chain_rule(problem: TwoLayer, notion: str) -> Subdifferential:
    """The set that the chain rule predicts for a small network, in all its variables.

    It is the derivative in u, times the product of the neurons' `gradient_sets`.

    Parameters
    ----------
    problem : TwoLayer
        The network, its data and the point.
    notion : {"clarke", "frechet", "limiting"}
        Which of the three sets to build.

    Returns
    -------
    Subdifferential
        Under the span qualification it equals `sat2stat.subdifferential(problem, notion)`.

    Raises
    ------
    InputError
        If the notion is unknown, or a neuron's set has over 500 vertices, or the whole over 20,000.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Theorems 14, 16 and 17.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper, subdifferential
    >>> problem = TwoLayer(X=[[1], [1]], y=[-1, 1], u=[1], W=[[0]])  # the two kinks cancel
    >>> paper.chain_rule(problem, "clarke"), subdifferential(problem, "clarke")
    (<set conv{(0, -1), (0, 1)}>, <set {(0, 0)}>)
    """
    wanted, found = Notion.named(notion), neurons(problem)
    factors: list[Union] = [[[sparse(neuron.outer_slope for neuron in found)]]]
    for index, neuron in enumerate(found):
        start = len(found) + index * problem.X.width
        pieces = zonotopes(neuron, wanted, NEVER)
        # The zonotopes are translates of one, so only equal ones lie in each other.
        corners = _corners(pieces[0][1]) if pieces else []
        offsets = distinct(offset for offset, _ in pieces)
        limits.require_within(len(offsets) * len(corners), _MOST_VERTICES, "vertices for a neuron")
        moved = [[plus(offset, ONE, corner) for corner in corners] for offset in offsets]
        factors.append([[{start + s: v for s, v in p.items()} for p in own] for own in moved])
    return product(factors, problem.dimension, NEVER)


def _corners(generators: list[Form]) -> list[Form]:
    corners: list[Form] = [{}]
    for generator in generators:
        corners = extreme_points(corners + [plus(c, ONE, generator) for c in corners], NEVER)
        limits.require_within(len(corners), _MOST_VERTICES, "or more vertices for a neuron")
    return corners
