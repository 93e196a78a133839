"""Definition 13: each neuron's kinks, and the sets that the chain rule gives.

A sample with w.x = 0 adds u rho relu(x.d) to the directional derivative in the neuron's weights,
where rho is its residual. That term is convex if u rho > 0, and concave if u rho < 0. Clarke's set
lets every kink take a slope in [0, 1]. The limiting set lets concave kinks take only the slopes 0
and 1, in the patterns that some direction realises. The Fréchet set is empty if any kink is
concave.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import product

from solvers.exact.simplex import open_cone
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination, scaled
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.exact.result import public_vector
from stationarity.problems import TwoLayer
from stationarity.problems.notions import Notion

_MOST_CONCAVE = 20  # G^L has up to 2^20 zonotopes then, each found by an exact LP


@dataclass(frozen=True)
class KinkSets:
    """The samples with w.x = 0, by the sign of their coefficient u rho.

    The paper puts `neutral` ones, with a zero coefficient or a zero row, among the convex.
    """

    convex: tuple[int, ...]
    concave: tuple[int, ...]
    neutral: tuple[int, ...]


@dataclass(frozen=True)
class Neuron:
    kinks: KinkSets
    outer_slope: Q
    smooth: Form
    generators: dict[int, Form]
    """u rho x, for each convex or concave kink."""


@dataclass(frozen=True)
class Zonotope:
    """offset + the sum of [0, 1] times each generator."""

    offset: tuple[Fraction, ...]
    generators: tuple[tuple[Fraction, ...], ...]


def neurons(problem: TwoLayer, deadline: Deadline = NEVER) -> list[Neuron]:
    levels, residuals = problem.forward(deadline)
    found = []
    for outer, own in zip(problem.u, levels, strict=True):
        deadline.check()
        samples = list(zip(own, residuals, problem.X.rows, strict=True))
        signs = {i: outer * r if row else ZERO for i, (z, r, row) in enumerate(samples) if not z}
        kinks = KinkSets(
            tuple(i for i, sign in signs.items() if sign > 0),
            tuple(i for i, sign in signs.items() if sign < 0),
            tuple(i for i, sign in signs.items() if not sign),
        )
        found.append(
            Neuron(
                kinks,
                sum((z * r for z, r, _ in samples if z > 0), ZERO),
                combination((outer * r, row) for z, r, row in samples if z > 0),
                {i: scaled(sign, problem.X.rows[i]) for i, sign in signs.items() if sign},
            )
        )
    return found


def kink_sets(problem: TwoLayer) -> list[KinkSets]:
    """I+ and I- for each neuron: the samples on its kinks, by the sign of their coefficient.

    Parameters
    ----------
    problem : TwoLayer
        The network, its data and the point.

    Returns
    -------
    list of KinkSets
        For each neuron, the `convex`, `concave` and `neutral` samples, numbered from 0.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Definition 13.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> paper.kink_sets(TwoLayer(X=[[1], [2]], y=[1, -1], u=[1], W=[[0]]))
    [KinkSets(convex=(1,), concave=(0,), neutral=())]
    """
    return [neuron.kinks for neuron in neurons(problem)]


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
    for signs in product((ONE, -ONE), repeat=len(concave)):
        if open_cone(list(map(scaled, signs, concave)), deadline).weights is None:
            active = ((ONE, form) for sign, form in zip(signs, concave, strict=True) if sign > 0)
            found.append((combination([(ONE, neuron.smooth), *active]), convex))
    return found
