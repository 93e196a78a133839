"""Check a network's witness in ball arithmetic.

A `DeepWitness` is a proof for `check_near` about the training loss. A `Witness` is for two layers.

A ball is an interval that is sure to hold the true value. Each neuron of a `Witness` is projected
onto its listed kinks, so that their pre-activations are exactly 0; the balls must show that no
other pre-activation is. This point's distance from the network bounds delta. The chain rule, with
the witness's slopes at the kinks, gives a vector whose norm bounds epsilon. To first order the
objective is linear plus a multiple of a relu for each kink, and the kink is called convex if that
coefficient is not negative. If all are convex, the vector is a Fréchet subgradient. Otherwise it
is a Clarke subgradient, provided that in each neuron the spans of the convex and of the concave
kinks' rows meet only in 0: the span qualification (SQ) of Tian and So.

The sums over the samples run on `Balls`. Where their 30 digits leave a sign or the claim open, the
same steps run again on FLINT's balls, which are slower, have more digits and never overflow.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any

import flint
import numpy as np

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.balls import Balls
from solvers.kernel.balls.elementary import PRECISION, to_arb
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.errors import InputError
from stationarity.exact.check import Check, Invalid, require
from stationarity.near.check import check_near
from stationarity.near.check.witness import Nearness, NearWitness
from stationarity.networks.models.deep import DeepNetwork, training_loss
from stationarity.networks.models.losses import loss_slopes
from stationarity.networks.models.network import Network, Objective
from stationarity.problems.notions import Notion

Arbs = Any  # a NumPy array of flint.arb
_CHUNK_CELLS = 400_000  # pre-activations held as balls at once; bounds memory and deadline checks
_arbs = np.frompyfunc(flint.arb, 1, 1)


@dataclass(frozen=True, eq=False)
class Witness:
    """Claims a point within `delta` of a network where dist(0, subdifferential) <= `epsilon`.

    `certify_network` finds one, and `check_certificate` verifies it. Casting its weights to float32
    destroys it.

    Attributes
    ----------
    near : Network
        Nearby weights. The point is `near` with each neuron projected exactly onto its kinks.
    kinks : numpy.ndarray
        One row (neuron, sample) for each pre-activation that is zero at the point.
    slopes : numpy.ndarray
        The relu's slope at each kink, from 0 to 1.
    objective : Objective
        The data, loss and weight decay that the claim is about.
    notion : str
        The subdifferential: "frechet", "limiting" or "clarke".
    epsilon, delta : float
        Upper bounds on the norm of a subgradient at the point, and on the point's distance from
        the network.

    Examples
    --------
    The network relu(x) fits both samples, so it is stationary:

    >>> import sat2stat
    >>> network, X, y = sat2stat.Network(W=[[1.0]], U=[[1.0]]), [[1.0], [2.0]], [1.0, 2.0]
    >>> objective = dict(loss="squared", loss_reduction="sum", weight_decay=0)
    >>> witness = sat2stat.certify_network(network, X, y, **objective).witness
    >>> witness.epsilon, witness.delta
    (0.0, 0.0)
    >>> sat2stat.check_certificate(network, witness, X, y).valid
    True
    """

    near: Network
    kinks: Indices
    slopes: Floats
    objective: Objective
    notion: Notion
    epsilon: float
    delta: float


@dataclass(frozen=True, eq=False, repr=False)
class DeepWitness:
    """Claims a point within `delta` of a network where the objective's slope is at most `epsilon`.

    The slope is the fastest rate of descent, so a limiting subgradient there is no longer than
    `epsilon`. `certify_network` gives this witness unless the network has one hidden layer and a
    smooth objective. `check_certificate` verifies it.

    For the verdict "improvable", any network gets this witness. It then claims other weights, at
    least `delta` away, where the objective is lower by at least `epsilon` times their distance.
    `proof.verdict` says which claim is made.

    Attributes
    ----------
    objective : Objective
        The data, loss and penalties that the claim is about.
    proof : NearWitness
        The proof for that objective, as a function of all parameters in one vector.
    epsilon, delta, notion
        The claim.

    Examples
    --------
    The network relu(x) fits both samples, so it minimises the L1 loss:

    >>> import sat2stat
    >>> network, X, y = sat2stat.Network(W=[[1.0]], U=[[1.0]]), [[1.0], [2.0]], [1.0, 2.0]
    >>> objective = dict(loss="l1", loss_reduction="sum", weight_decay=0)
    >>> witness = sat2stat.certify_network(network, X, y, **objective).witness
    >>> isinstance(witness, sat2stat.DeepWitness), witness.epsilon < 1e-6
    (True, True)
    >>> sat2stat.check_certificate(network, witness, X, y).valid
    True
    """

    objective: Objective
    proof: NearWitness

    @property
    def epsilon(self) -> float:
        """An upper bound on the slope at the point; for "improvable", a lower one on the fall."""
        return self.proof.epsilon

    @property
    def delta(self) -> float:
        """A bound on the point's distance from the parameters: a lower one for "improvable"."""
        return self.proof.delta

    @property
    def notion(self) -> Notion:
        """The limiting subdifferential, which lies within Clarke's."""
        return Notion.LIMITING

    def __repr__(self) -> str:
        sizes = f"epsilon = {self.epsilon!r} at delta = {self.delta!r}"
        return f"<witness for a network, {self.proof.verdict}: {sizes}>"


@dataclass(frozen=True)
class _Arithmetic:
    """What the two kinds of balls spell differently."""

    of: Callable[[Any], Any]
    """From doubles or FLINT's balls."""
    product: Callable[[Any, Any], Any]
    is_positive: Callable[[Any], Any]
    as_arbs: Callable[[Any], Arbs]


@dataclass(frozen=True)
class ProvedBounds:
    """What a witness proves: upper bounds, and the strongest notion that they hold for."""

    epsilon: float
    delta: float
    notion: Notion


def check_deep_witness(
    network: DeepNetwork, witness: DeepWitness, deadline: Deadline = NEVER
) -> Check:
    """Whether the witness proves its claim for the network, on the witness's own objective.

    The function is built here, from the model and that objective, and the point must be the model's
    own parameters. So the witness chooses nothing that the answer does not spell out.
    """
    proof = witness.proof
    try:
        require(not len(proof.constraints), "it assumes constraints, and training has none")
        require(np.array_equal(proof.x, network.parameters()), "it is for other weights")
        function = training_loss(network, witness.objective)
        outcome = check_near(function, proof, deadline)
        is_ours = proof.function == function.digest
        reason = outcome.reason if is_ours else "it is for another architecture or objective"
        require(outcome.valid, reason)
    except (Invalid, InputError) as error:
        return Check(False, str(error))
    if proof.verdict == Nearness.IMPROVABLE:
        claim = (
            f"improvable: at weights at least {proof.delta!r} away, the loss is lower by at least "
            f"{proof.epsilon!r} times their distance"
        )
    else:
        claim = _claim(witness)
    subject = f"{witness.objective.described()}, of the {repr(network).strip('<>')}"
    return Check(True, f"{claim}, for the {subject}")


def check_witness(network: Network, witness: Witness, deadline: Deadline = NEVER) -> Check:
    """Whether the witness proves its claim for the network, on the witness's own objective."""
    try:
        found = enclose(network, witness, deadline, witness.epsilon)
        require(
            found.epsilon <= witness.epsilon, f"epsilon is {found.epsilon:.6g}, above the claim"
        )
        require(found.delta <= witness.delta, f"delta is {found.delta:.6g}, above the claim")
        require(witness.notion != Notion.SHARP, "a witness shows no sharp minimum")
        if found.notion == Notion.CLARKE:
            require(
                witness.notion == Notion.CLARKE,
                "a kink is not shown to be convex, so only Clarke's notion holds",
            )
    except (Invalid, InputError) as error:
        return Check(False, str(error))
    leak = f", with the leak {network.leak}" if network.leak else ""
    return Check(True, f"{_claim(witness)}, for the {witness.objective}{leak}")


def _claim(witness: Witness | DeepWitness) -> str:
    return (
        f"within delta = {_rounded_up(witness.delta)} lies a point of {witness.notion.label} "
        f"distance at most epsilon = {_rounded_up(witness.epsilon)}"
    )


def _rounded_up(bound: float) -> str:
    """Three digits of an upper bound that are still an upper bound."""
    return f"{float(Context(prec=3, rounding=ROUND_CEILING).create_decimal(bound)):.2e}"


def enclose(
    network: Network, witness: Witness, deadline: Deadline = NEVER, goal: float = math.inf
) -> ProvedBounds:
    """Bound the witness's distance from the network, and the norm of one of its subgradients.

    A bound on that norm above `goal` is computed again with more digits.
    """
    near, objective = witness.near, witness.objective
    require(objective.is_smooth, "a two-layer witness needs a smooth loss and no L1 penalty")
    require(objective.decays is None, "a two-layer witness needs one weight decay")
    shapes = [{name: a.shape for name, a in n.arrays().items()} for n in (network, near)]
    require(shapes[0] == shapes[1], "it is for another architecture")
    require(
        network.leak == near.leak,
        f"the witness is for the leak {near.leak}, but the model's is {network.leak}; "
        "give the leak if the model's file stores none",
    )
    objective.require_fit(near.input_size, near.output_size)
    counts = len(near.W), len(objective.X)
    inside = (witness.kinks >= 0).all() and (witness.kinks < counts).all()
    require(bool(inside), "a kink names no neuron or no sample")
    between = (witness.slopes >= 0).all() and (witness.slopes <= 1).all()
    require(bool(between), "a slope is not in [0, 1]")
    rows = near.inputs(objective.X)
    require((rows[:1] + 0.0).dtype == np.float64, "X must hold doubles")  # `_table` reads bytes
    # Equal rows are one kink. Adding 0.0 makes -0.0 equal to 0.0 as bytes.
    kinks: list[dict[bytes, float]] = [{} for _ in near.W]
    for (neuron, sample), slope in zip(
        witness.kinks.tolist(), witness.slopes.tolist(), strict=True
    ):
        kinks[neuron][(rows[sample] + 0.0).tobytes()] = slope
    with PRECISION, np.errstate(all="ignore"):
        inner = np.array(
            [_project(a, _table(own)) for a, own in zip(near.inner(), kinks, strict=True)]
        )
        moves = [inner - network.inner(), _arbs(near.U) - network.U]
        if near.c is not None:
            moves.append(_arbs(near.c) - network.c)
        is_sharp = False
        with suppress(Invalid):
            gradient, coefficients = _subgradient(_QUICK, inner, near, objective, kinks, deadline)
            is_sharp = _is_sharp(gradient, coefficients) and _norm_bound(gradient) <= goal
        if not is_sharp:
            gradient, coefficients = _subgradient(_FINE, inner, near, objective, kinks, deadline)
        notions = [_notion(neuron, own) for neuron, own in enumerate(coefficients)]
        notion = Notion.CLARKE if Notion.CLARKE in notions else Notion.FRECHET
        return ProvedBounds(_norm_bound(gradient), _norm_bound(moves), notion)


def _is_sharp(gradient: list[Arbs], coefficients: list[dict[bytes, Any]]) -> bool:
    """Whether the balls tell the gradient from 0, and the sign of each coefficient."""
    entries = [ball for block in gradient for ball in block.ravel()]
    return (any(ball != 0 for ball in entries) or all(ball == 0 for ball in entries)) and all(
        value >= 0 or value < 0 for own in coefficients for value in own.values()
    )


def _table(rows: Any) -> list[Floats]:
    return [np.frombuffer(row) for row in rows]


def _exact(rows: list[Floats]) -> Any:
    return flint.fmpq_mat(
        [[flint.fmpq(*x.as_integer_ratio()) for x in row.tolist()] for row in rows]
    )


def _rank(rows: list[Floats]) -> int:
    return int(_exact(rows).rank()) if rows else 0


def _product(left: Any, right: Any) -> Arbs:
    first, second = (m if isinstance(m, flint.arb_mat) else _matrix(m) for m in (left, right))
    return np.array((first * second).entries(), object).reshape(first.nrows(), second.ncols())


def _matrix(array: Any) -> Any:
    return flint.arb_mat(*array.shape, array.ravel().tolist())


_QUICK = _Arithmetic(
    Balls.of,
    np.matmul,
    lambda balls: balls.lower() > 0,
    lambda balls: np.frompyfunc(to_arb, 3, 1)(*balls.triple),
)
_FINE = _Arithmetic(_arbs, _product, lambda arbs: arbs > flint.arb(0), lambda arbs: arbs)


def _project(weights: Floats, rows: list[Floats]) -> Arbs:
    """The nearest weights that are orthogonal to the rows."""
    if 0 < len(rows) < len(weights):
        with suppress(Invalid):  # success proves the rows independent, and spares the exact rank
            return _without_span(weights, rows)
    if (rank := _rank(rows)) == 0:
        return _arbs(weights)
    if rank == len(weights):
        return _arbs(np.zeros(rank))
    if rank < len(rows):
        echelon, _ = _exact(rows).transpose().rref()
        rows = [rows[next(j for j in range(len(rows)) if echelon[i, j])] for i in range(rank)]
    return _without_span(weights, rows)


def _without_span(weights: Floats, rows: list[Floats]) -> Arbs:
    basis = _matrix(np.array(rows))
    try:
        shares = (basis * basis.transpose()).solve(basis * _matrix(weights[:, None]))
    except ZeroDivisionError:
        raise Invalid("the kink rows are too close to dependent") from None
    return _arbs(weights) - _product(basis.transpose(), shares)[:, 0]


def _subgradient(
    arithmetic: _Arithmetic,
    projected: Arbs,
    near: Network,
    objective: Objective,
    kinks: list[dict[bytes, float]],
    deadline: Deadline,
) -> tuple[list[Arbs], list[dict[bytes, Any]]]:
    """The chain rule with the witness's slopes, and each kink's coefficient."""
    of, product = arithmetic.of, arithmetic.product
    inner, outer, weights = of(projected), of(near.U), of(objective.weights)
    weights = weights / weights.sum() if objective.reduction == "mean" else weights
    by_row = dict[bytes, list[int]]()
    for neuron, own in enumerate(kinks):
        for key in own:
            by_row.setdefault(key, []).append(neuron)
    inner_decay = np.full(inner.shape[1], objective.weight_decay)
    bias_decay = objective.weight_decay if objective.decay_biases else 0.0
    inner_decay[near.W.shape[1] :] = bias_decay
    gradient = [inner * inner_decay, outer * objective.weight_decay]
    if near.c is not None:
        gradient.append(of(near.c) * bias_decay)
    coefficients: list[dict[bytes, Any]] = [dict.fromkeys(own, flint.arb(0)) for own in kinks]
    # A neuron without outgoing weights has zero coefficients, so its kinks need not be listed.
    silent = ~near.U.any(axis=0) & np.array([all(w == 0 for w in row) for row in projected])
    size = max(1, _CHUNK_CELLS // max(inner.shape))
    for start in range(0, len(objective.X), size):
        deadline.check()
        part = slice(start, start + size)
        rows = near.inputs(objective.X[part]) + 0.0
        table = of(rows)
        levels = product(table, inner.T)
        above = arithmetic.is_positive(levels)
        settled = (
            above | arithmetic.is_positive(-levels) | silent | ~rows.any(axis=1, keepdims=True)
        )
        shares, is_listed = above.astype(float), np.zeros_like(above)
        keys = [row.tobytes() for row in rows]
        listed = [(i, k) for i, key in enumerate(keys) for k in by_row.get(key, ())]
        for i, k in listed:
            shares[i, k], is_listed[i, k] = kinks[k][keys[i]], True
        if not (settled := settled | is_listed).all():
            i, k = np.argwhere(~settled)[0]
            raise Invalid(f"sample {start + i} may be a kink of neuron {k}, but is not listed")
        slopes = of(shares)
        slopes = slopes + (1 - slopes) * near.leak if near.leak else slopes
        hidden = np.where(is_listed, of(0.0), levels) * slopes
        out = product(hidden, outer.T)
        out = out if near.c is None else out + near.c
        errors = loss_slopes(objective.loss.total(objective.y[part]), out) * weights[part, None]
        pulls = product(errors, outer)
        at_kinks = arithmetic.as_arbs(pulls[tuple(np.array(listed, np.intp).reshape(-1, 2).T)])
        for (i, k), pull in zip(listed, at_kinks, strict=True):
            coefficients[k][keys[i]] += pull
        gradient[0] += product((pulls * slopes).T, table)
        gradient[1] += product(errors.T, hidden)
        if near.c is not None:
            gradient[2] += errors.sum(axis=0)
    return [arithmetic.as_arbs(block) for block in gradient], coefficients


def _notion(neuron: int, coefficients: dict[bytes, Any]) -> Notion:
    """With convex kinks alone the chain rule gives Fréchet subgradients; else it needs SQ."""
    convex = [row for row, value in coefficients.items() if value >= 0]
    if len(convex) == len(coefficients):
        return Notion.FRECHET
    concave = [row for row, value in coefficients.items() if value < 0]
    convex = [row for row in convex if not coefficients[row] == 0]  # noqa: SIM201
    unsure = [row for row, value in coefficients.items() if not (value >= 0 or value < 0)]
    apart = _rank(_table(convex)) + _rank(_table(concave)) + len(unsure)
    together = _rank(_table(convex + concave + unsure))
    require(apart == together, f"the span qualification fails at neuron {neuron}")
    return Notion.CLARKE


def _norm_bound(blocks: list[Arbs]) -> float:
    """A double that is at least the norm."""
    sizes = [ball.abs_upper() for block in blocks for ball in block.ravel()]
    total = sum((size * size for size in sizes), flint.arb(0))
    if total == 0:
        return 0.0
    bound = math.nextafter(float(total.upper().sqrt().upper()), math.inf)
    require(math.isfinite(bound), "the objective is not finite and smooth at the witness")
    return bound
