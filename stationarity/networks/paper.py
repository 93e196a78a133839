"""Tian and So's method for the `two-layer` kind: the chain rule's sets, and Algorithms 1 to 5.

A sample with w.x = 0 adds u rho relu(x.d) to the directional derivative in the neuron's weights,
where rho is its residual. That term is convex if u rho > 0, and concave if u rho < 0. Clarke's set
lets every kink take a slope in [0, 1]. The limiting set lets concave kinks take only the slopes 0
and 1, in the patterns that some direction realises. The Fréchet set is empty if any kink is
concave.

Under the span qualification the chain rule is exact, so the squared distance is a sum over the
neurons of least-squares problems over boxes, which are solved in rationals. The robust test first
rounds the weights onto nearby kinks. Floating point finds that point, but it is put on its kinks,
measured against delta and tested exactly, so a finite answer is always true.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from solvers.exact.linalg import Span, solve
from solvers.exact.nearest import nearest_in_zonotope
from solvers.exact.polytopes import distinct, extreme_points
from solvers.exact.simplex import open_cone
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, combination, dense, dot, plus, scaled, sparse
from solvers.kernel.rational import ONE, ZERO, Q, approximate, rational
from stationarity.exact.result import public_number, public_vector
from stationarity.exact.sets import Subdifferential, Union, product
from stationarity.exact.span_qualification import Neuron, neurons, regularity_of
from stationarity.files.arrays import Matrix
from stationarity.networks import rounding as floating
from stationarity.networks.landscape import Landscape
from stationarity.networks.models.losses import LOSSES
from stationarity.networks.models.network import Network, Objective, finite_array
from stationarity.problems import TwoLayer
from stationarity.problems.notions import Notion, subdifferential_named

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
            for offset, generators in zonotopes(neuron, subdifferential_named(notion), NEVER)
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
    wanted, found = subdifferential_named(notion), neurons(problem)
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


@dataclass(frozen=True)
class RobustResult:
    """`point` lies within `delta` of the tested one, and has the squared distance `distance_sq`.

    If the test fails, `distance_sq` is inf and `point` is None: not certified, which does not
    mean not stationary.
    """

    distance_sq: Fraction | float
    delta: float
    point: TwoLayer | None

    def __bool__(self) -> bool:
        raise TypeError("a robust test gives no verdict; compare .distance_sq with your tolerance")


@dataclass(frozen=True)
class Constants:
    separation: float
    """C_tau, if the problem's point is the stationary one: the theorems need delta <= this."""
    curvature: float
    """C_mu, if the problem's point is the tested one: rounding adds at most this times delta."""
    coefficient_rate: float
    """C_u, the rate that Algorithm 5 uses."""


def exact_test(problem: TwoLayer, notion: str = "clarke") -> Fraction | float | None:
    """Algorithms 1 and 2, and the same for G^L: the squared distance, or None if SQ fails.

    Parameters
    ----------
    problem : TwoLayer
        The network, its data and the point.
    notion : {"clarke", "frechet", "limiting"}
        Which subdifferential is meant.

    Returns
    -------
    Fraction, inf or None
        inf if the subdifferential is empty. None if the span qualification (SQ) fails.

    Raises
    ------
    InputError
        If the notion is unknown, or is "limiting" and a neuron has over 20 concave kinks.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Section 4.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> problem = TwoLayer(X=[[1]], y=[1], u=[1], W=[[0]])
    >>> paper.exact_test(problem, "clarke"), paper.exact_test(problem, "frechet")
    (Fraction(0, 1), inf)
    """
    found = neurons(problem)
    if not regularity_of(problem, found, 0, NEVER).sq:
        return None
    total = ZERO
    for neuron in found:
        pieces = zonotopes(neuron, subdifferential_named(notion), NEVER)
        if not pieces:
            return math.inf
        total += neuron.outer_slope**2 + min(_distance_sq(*piece) for piece in pieces)
    return public_number(total)


def _distance_sq(offset: Form, generators: list[Form]) -> Q:
    shares = nearest_in_zonotope(offset, generators, NEVER)
    point = plus(offset, ONE, combination(zip(shares, generators, strict=True)))
    return dot(point, point)


def neural_rounding(problem: TwoLayer, delta: float, notion: str = "clarke") -> TwoLayer | None:
    """Algorithm 3, or for Fréchet Algorithm 5; None if its QP is infeasible.

    The QP is solved in floating point, and its answer is then put on its kinks exactly.

    Parameters
    ----------
    problem : TwoLayer
        The point to round.
    delta : float
        The radius. A level within delta times the largest sample's norm becomes zero.
    notion : {"clarke", "frechet", "limiting"}
        Picks the algorithm.

    Returns
    -------
    TwoLayer or None
        The same problem at the rounded point.

    Raises
    ------
    InputError
        If delta is not positive, or the notion is unknown.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Section 5.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> problem = TwoLayer(X=[[1]], y=[-1], u=[1], W=[["1/100"]])
    >>> paper.kink_sets(paper.neural_rounding(problem, 0.1))[0].convex
    (0,)
    """
    return next(_roundings(problem, delta, subdifferential_named(notion)), None)


def robust_test(problem: TwoLayer, delta: float, notion: str = "clarke") -> RobustResult:
    """Algorithm 4: round, and test exactly if the point moved by at most delta.

    Parameters
    ----------
    problem : TwoLayer
        The point to test.
    delta : float
        How far it may move.
    notion : {"clarke", "frechet", "limiting"}
        Which subdifferential is meant.

    Returns
    -------
    RobustResult
        The rounded `point` and its `distance_sq`; None and inf if nothing is certified.

    Raises
    ------
    InputError
        If delta is not positive, or the notion is unknown.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Section 5.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> problem = TwoLayer(X=[[1]], y=[-1], u=[1], W=[["1/100"]])
    >>> paper.exact_test(problem) > 1, paper.robust_test(problem, 0.1).distance_sq
    (True, Fraction(0, 1))
    """
    best = RobustResult(math.inf, delta, None)
    for rounded in _roundings(problem, delta, subdifferential_named(notion)):
        moved_sq = sum((a - b) ** 2 for a, b in zip(rounded.point, problem.point, strict=True))
        distance_sq = exact_test(rounded, notion) if moved_sq <= rational(delta) ** 2 else None
        if distance_sq is not None and distance_sq < best.distance_sq:
            best = RobustResult(distance_sq, delta, rounded)
    return best


def line_search(
    problem: TwoLayer, notion: str = "clarke", largest: float | None = None
) -> list[RobustResult]:
    """Algorithm 4 at halving radii, and last the exact test of the unrounded point at delta 0.

    Parameters
    ----------
    problem : TwoLayer
        The point to test.
    notion : {"clarke", "frechet", "limiting"}
        Which subdifferential is meant.
    largest : float, optional
        The first radius. By default it is large enough to put every sample on a kink, and at least
        1.

    Returns
    -------
    list of RobustResult
        One for each radius, the largest first.

    Raises
    ------
    InputError
        If the notion is unknown.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Remark 29.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> problem = TwoLayer(X=[[1]], y=[-1], u=[1], W=[["1/100"]])
    >>> min(step.delta for step in paper.line_search(problem, largest=1) if step.distance_sq == 0)
    0.015625
    """
    landscape = _landscape(problem)
    start = largest or max(1.0, float(np.linalg.norm(landscape.start)))
    results = [robust_test(problem, delta, notion) for delta in floating.radii(landscape, start)]
    unrounded = exact_test(problem, notion)
    if unrounded is None or unrounded == math.inf:
        return [*results, RobustResult(math.inf, 0, None)]
    return [*results, RobustResult(unrounded, 0, problem)]


def constants(problem: TwoLayer, delta: float, notion: str = "clarke") -> Constants:
    """The separation and curvature constants, in floating point; `docs/mathematics.md` has them.

    Parameters
    ----------
    problem : TwoLayer
        The point at which to compute them.
    delta : float
        The radius within which the curvature constants hold.
    notion : {"clarke", "frechet", "limiting"}
        For Fréchet, the separation also depends on the weakest convex kink.

    Returns
    -------
    Constants
        `separation` (C_tau), `curvature` (C_mu) and `coefficient_rate` (C_u).

    Raises
    ------
    InputError
        If the notion is unknown.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Theorems 28 and 32.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> paper.constants(TwoLayer(X=[[1]], y=[1], u=[1], W=[[1]]), 0.1).separation
    0.25
    """
    rates = floating.curvature(_landscape(problem), delta)
    levels, residuals = problem.forward()
    gaps = [abs(level) for own in levels for level in own if level]
    separation = approximate(min(gaps)) / (4 * rates.data_radius) if gaps else math.inf
    if subdifferential_named(notion) == Notion.FRECHET:
        pairs = zip(problem.u, neurons(problem), strict=True)
        weakest = min((u * residuals[i] for u, n in pairs for i in n.kinks.convex), default=None)
        if weakest is not None:
            separation = min(separation, approximate(weakest) / (4 * rates.coefficient_rate))
    return Constants(separation, rates.distance_rate, rates.coefficient_rate)


def _landscape(problem: TwoLayer) -> Landscape:
    X, W = (
        finite_array([dense(row, m.width) for row in m.rows], "data")
        for m in (problem.X, problem.W)
    )
    labels = finite_array(problem.y, "y")[:, None]
    return Landscape(Network(W, problem.u), Objective(X, labels, LOSSES["squared"], "sum", 0))


def _roundings(problem: TwoLayer, delta: float, notion: Notion) -> Iterator[TwoLayer]:
    if not 0 < delta < math.inf:
        raise InputError(f"delta must be positive, not {delta}")
    landscape = _landscape(problem)
    before = landscape.split(landscape.start)[0]
    for point, kinks in floating.neural_rounding(landscape, float(delta), notion):
        inner, outer, _ = landscape.split(point)
        rows = []
        for neuron, own in enumerate(kinks):
            # Add the move to the exact weights, so that an unmoved neuron stays as it was.
            move = sparse(map(rational, inner[neuron] - before[neuron]))
            normals = [problem.X.rows[sample] for sample in landscape.samples[own]]
            rows.append(_projected(plus(problem.W.rows[neuron], ONE, move), normals))
        u = [exact if kept else ZERO for exact, kept in zip(problem.u, outer[0], strict=True)]
        yield TwoLayer(problem.X, problem.y, u, Matrix(rows, problem.X.width))


def _projected(weights: Form, normals: list[Form]) -> Form:
    basis = list(filter(Span().add, normals))
    gram = [sparse(dot(row, other) for other in basis) for row in basis]
    shares = solve(gram, [dot(row, weights) for row in basis]) or {}
    return plus(weights, -ONE, combination((share, basis[j]) for j, share in shares.items()))
