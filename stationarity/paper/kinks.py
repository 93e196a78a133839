"""Definition 13: each neuron's kinks, and the sets that the chain rule gives."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import product

from solvers.exact.simplex import open_cone
from solvers.kernel import limits
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination, scaled
from solvers.kernel.rational import ONE, ZERO, Q
from stationarity.problems import TwoLayer
from stationarity.problems.notions import Notion
from stationarity.result import public_vector

_MOST_CONCAVE = 20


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
    """I+ and I- for each neuron."""
    return [neuron.kinks for neuron in neurons(problem)]


def gradient_sets(problem: TwoLayer, notion: str) -> list[list[Zonotope]]:
    """G^C, G^L or G^F for each neuron, as a union of zonotopes; G^F may be empty.

    Under the span qualification they are the subdifferentials in the neuron's inner weights.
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
