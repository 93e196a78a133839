"""A two-layer network's span qualification (SQ), and stronger conditions (Tian and So, 4.3).

A sample with w.x = 0 is a kink of that neuron: convex if u rho > 0 and concave if u rho < 0, where
u is the neuron's outer weight and rho the sample's residual.

SQ asks that, for each neuron, the rows of its convex kinks and those of its concave kinks span
subspaces that meet only in zero. A direction can then set the two kinds independently, which is
what the chain rule assumes. Two spans meet only in zero exactly when their ranks add up, so exact
ranks decide SQ, as they do the other conditions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, islice

from solvers.exact.linalg import Span, rank
from solvers.exact.qualification import spans_are_apart
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination, primitive, scaled
from solvers.kernel.rational import ZERO, Q
from stationarity.exact.result import public_vector
from stationarity.problems import TwoLayer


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


@dataclass(frozen=True)
class SqFailure:
    neuron: int
    vector: tuple[Fraction, ...]
    """Not zero, and in the span of the convex kinks as well as that of the concave ones."""


@dataclass(frozen=True)
class Regularity:
    sq: bool
    """SQ without the neutral kinks: necessary and sufficient for the chain rule."""
    sq_as_printed: bool
    """SQ with the neutral kinks counted as convex, as in the paper: only sufficient."""
    liad: bool
    """Each neuron's kink rows are independent. For these networks that is LIKQ."""
    general_position: bool | None
    """Every min(N, d) rows are independent; None if the budget ran out."""
    clarke_regular: bool | None
    """Under SQ, whether no kink is concave; None without SQ."""
    failures: tuple[SqFailure, ...]

    def __bool__(self) -> bool:
        raise TypeError("there are several conditions; read one, such as .sq")


def regularity(problem: TwoLayer, *, budget: int = 10_000) -> Regularity:
    """Which of the conditions hold under which the chain rule gives the subdifferential.

    Parameters
    ----------
    problem : TwoLayer
        The network, its data and the point.
    budget : int
        How many rank tests general position may take, since it needs exponentially many.

    Returns
    -------
    Regularity
        `sq`, `sq_as_printed`, `liad`, `general_position` and `clarke_regular`, and in `failures` a
        vector for each neuron that breaks the span qualification.

    References
    ----------
    Tian and So, "Testing Stationarity Concepts for ReLU Networks" (2023), Section 4.3.

    Examples
    --------
    >>> from sat2stat import TwoLayer, paper
    >>> found = paper.regularity(TwoLayer(X=[[1], [2]], y=[1, -1], u=[1], W=[[0]]))
    >>> found.sq, found.failures[0].neuron
    (False, 0)
    """
    return regularity_of(problem, neurons(problem), budget, NEVER)


def regularity_of(
    problem: TwoLayer, found: Sequence[Neuron], budget: int, deadline: Deadline
) -> Regularity:
    printed = liad = True
    failures = []
    for index, neuron in enumerate(found):
        kinks = neuron.kinks
        convex, concave, neutral = (
            [problem.X.rows[i] for i in side]
            for side in (kinks.convex, kinks.concave, kinks.neutral)
        )
        rows = convex + concave + neutral
        liad = liad and len(rows) <= problem.X.width and rank(rows, deadline) == len(rows)
        printed = printed and spans_are_apart(convex + neutral, concave, deadline)
        if not spans_are_apart(convex, concave, deadline):
            shared = public_vector(_shared_vector(convex, concave, deadline), problem.X.width)
            failures.append(SqFailure(index, shared or ()))
    return Regularity(
        sq=not failures,
        sq_as_printed=printed,
        liad=liad,
        general_position=_general_position(problem, budget, deadline),
        clarke_regular=None if failures else not any(neuron.kinks.concave for neuron in found),
        failures=tuple(failures),
    )


def _shared_vector(convex: list[Form], concave: list[Form], deadline: Deadline) -> Form:
    """Add independent concave rows to the convex span until one depends on the rest."""
    together, own = Span(), Span()
    for row in convex:
        deadline.check()
        together.add(row)
    for row in filter(own.add, concave):
        deadline.check()
        if (recipe := together.express(row)) is not None:
            return primitive(
                combination((w, convex[i]) for i, w in recipe.items() if i < len(convex))
            )
        together.add(row)
    raise AssertionError("the spans meet, so some row depends on the others")


def _general_position(problem: TwoLayer, budget: int, deadline: Deadline) -> bool | None:
    size = min(len(problem.X), problem.X.width)
    for rows in islice(combinations(problem.X.rows, size), budget):
        if rank(rows, deadline) < size:
            return False
    return True if budget and math.comb(len(problem.X), size) <= budget else None
