"""The sets that the chain rule gives: Definition 13, and Theorems 14, 16 and 17.

A sample with w.x = 0 adds u rho relu(x.d) to the directional derivative in the neuron's weights,
where rho is its residual. That term is convex if u rho > 0, and concave if u rho < 0. Clarke's set
lets every kink take a slope in [0, 1]. The limiting set lets concave kinks take only the slopes 0
and 1, in the patterns that some direction realises. The Fréchet set is empty if any kink is
concave.
"""

import itertools
from dataclasses import dataclass
from fractions import Fraction

from solvers.exact.polytopes import distinct, extreme_points
from solvers.exact.simplex import open_cone
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination, plus, scaled, sparse
from solvers.kernel.rational import ONE
from stationarity.exact.result import public_vector
from stationarity.exact.sets import Subdifferential, Union, product
from stationarity.exact.span_qualification import Neuron, neurons
from stationarity.problems import TwoLayer
from stationarity.problems.notions import Notion

_MOST_VERTICES = 500  # for one neuron; each costs an exact LP over the others
_MOST_CONCAVE = 20  # G^L has up to 2^20 zonotopes then, each found by an exact LP


@dataclass(frozen=True)
class Zonotope:
    """offset + the sum of [0, 1] times each generator."""

    offset: tuple[Fraction, ...]
    generators: tuple[tuple[Fraction, ...], ...]


def gradient_sets(problem: TwoLayer, notion: str) -> list[list[Zonotope]]:
    """G^C, G^L or G^F for each neuron, as a union of zonotopes; G^F may be empty.

    Under the span qualification they are the subdifferentials in the neuron's inner weights.

    Parameters
    ----------
    problem : TwoLayer
        The network, its data and the point.
    notion : {"clarke", "frechet", "limiting"}
        Which of the three sets to list.

    Returns
    -------
    list of lists of Zonotope
        Each is an `offset`, plus from 0 to 1 times each of its `generators`.

    Raises
    ------
    InputError
        If the notion is unknown, or is "limiting" and a neuron has over 20 concave kinks.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Definition 13.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> problem = TwoLayer(X=[[1]], y=[1], u=[1], W=[[0]])
    >>> [len(paper.gradient_sets(problem, name)[0]) for name in ("clarke", "limiting", "frechet")]
    [1, 2, 0]
    """

    def public(form: Form) -> tuple[Fraction, ...]:
        return public_vector(form, problem.X.width) or ()

    return [
        [
            Zonotope(public(offset), tuple(map(public, generators)))
            for offset, generators in zonotopes(neuron, Notion.named(notion), NEVER)
        ]
        for neuron in neurons(problem)
    ]


def zonotopes(neuron: Neuron, notion: Notion, deadline: Deadline) -> list[tuple[Form, list[Form]]]:
    convex = [neuron.generators[i] for i in neuron.kinks.convex]
    concave = [neuron.generators[i] for i in neuron.kinks.concave]
    if notion == Notion.CLARKE or not concave:
        return [(neuron.smooth, convex + concave)]
    if notion == Notion.FRECHET:
        return []
    limits.require_within(len(concave), _MOST_CONCAVE, "concave kinks to list G^L for")
    found = []
    for signs in itertools.product((ONE, -ONE), repeat=len(concave)):
        if open_cone(list(map(scaled, signs, concave)), deadline).weights is None:
            active = ((ONE, form) for sign, form in zip(signs, concave, strict=True) if sign > 0)
            found.append((combination([(ONE, neuron.smooth), *active]), convex))
    return found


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
