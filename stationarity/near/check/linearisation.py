"""The piecewise linearisation of f on a box: a rational model that keeps the undecided kinks.

Where a concave kink is outweighed by convex ones, no linear minorant of each kink will do. So each
quantity v gets a piecewise-linear model p with |v(c + d) - v(c) - p(d)| <= eta + kappa |d|.

- A backward pass that stops at undecided kinks writes the change of v as G.d + H.(their changes),
  with G and H enclosed. The model takes the midpoints, and their errors join kappa.
- abs, relu, a maximum and a sorted entry move by no more than their arguments do, in the largest
  entry. Dropping z(c) from them costs at most the spread of the arms at c, which joins eta.
- A multiplier m adds |m| relu(a.d) for its side of a constraint, and |m| |a.d| for an equation.
  At a feasible point that is at most |m| times the slack, which the caller adds to eta.

A certificate that g is a Fréchet subgradient of the model plus eps max|d_i|, with its own eps, then
gives gamma = |g| + eps + kappa. Without that cushion, rounding could leave no such g.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from solvers.kernel.array_types import Floats, Indices, Mask
from solvers.kernel.balls import Balls, above, signed_power, total
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination, negated
from solvers.kernel.model import Model, ModelBuilder
from solvers.kernel.rational import HALF, ONE, Q, rational
from stationarity.exact.check import require
from stationarity.exact.check.bounds import check
from stationarity.exact.check.certificate import Certificate, exact_claim
from stationarity.functions.function import Constraints, Values
from stationarity.functions.node import Node
from stationarity.near.check.kinks import Box, Convex, Sort
from stationarity.problems.base import Problem
from stationarity.problems.notions import Notion

MOST_ARMS = 1000  # each costs one backward pass; a tie of k entries counts k * k, for its model


class Change(NamedTuple):
    """A model, its errors, and a bound on |model(d)| / |d|."""

    form: Form
    eta: float
    kappa: float
    steepness: float


class Linearisation:
    """`change` models f(c + d) - f(c) on the box."""

    def __init__(self, box: Box, centre: Values) -> None:
        self.box, self._centre = box, centre
        self._builder = ModelBuilder(box.function.dimension)
        self._kinks: dict[Node, tuple[Indices, list[Form], Floats]] = {}
        """For each undecided kink: the places of its values, their models and their errors."""
        unsure = [kink for kink in box.kinks.values() if kink.undecided.any()]
        names = {kink.node.name for kink in unsure}
        require(
            names <= {"abs", "relu", "max", "sort"},
            "a norm near 0, or a power, is not piecewise linear, so f has no such model",
        )
        arms = sum(map(_arms, unsure))
        require(
            arms <= MOST_ARMS, f"{arms} arms of kinks are too many to model (limit {MOST_ARMS})"
        )
        for kink in unsure:
            places, changes = self._ties(kink) if isinstance(kink, Sort) else self._convex(kink)
            errors = np.array([change[1:] for change in changes])
            self._kinks[kink.node] = places, [change.form for change in changes], errors
        self.change = self._entry(box.function.output, 0)

    def model(self, constraints: Constraints, multipliers: Floats, cushion: Q) -> Model:
        """The model with its penalties, plus the cushion on the variables that its kinks use."""
        builder = ModelBuilder(self._builder.dimension)
        builder.nodes = dict(self._builder.nodes)
        terms = [(ONE, self.change.form)]
        for row, form in row_forms(constraints, multipliers != 0).items():
            kink = builder.abs if constraints.lower[row] == constraints.upper[row] else builder.relu
            outward = form if multipliers[row] > 0 else negated(form)
            terms += [(abs(rational(multipliers[row])), kink(outward))]
        model = builder.model({}).with_output(combination(terms))
        used = Model(model.dimension, model.nodes, {}).variables()
        if cushion and used:
            terms += [(cushion, builder.maximum([{i: s} for i in used for s in (ONE, -ONE)]))]
        return builder.model({}).with_output(combination(terms))

    def gamma(self, constraints: Constraints, multipliers: Floats, proof: Certificate) -> float:
        require(isinstance(proof, Certificate), "the linearisation's proof is no certificate")
        claim = exact_claim(proof.claim)
        require(claim.notion == Notion.FRECHET, "the linearisation needs a Fréchet subgradient")
        problem = _Local(self.model(constraints, multipliers, claim.eps))
        outcome = check(problem, proof, self.box.deadline)
        require(outcome.valid, f"the linearisation's proof fails: {outcome.reason}")
        norm = signed_power(Balls.of(claim.upper_sq), HALF)
        return above(norm + Balls.of(claim.eps) + self.change.kappa)

    def _entry(self, node: Node, place: int) -> Change:
        """The model of one entry of a node, from those of the kinks before it."""
        terms: list[tuple[Q, Form]] = []
        etas, kappas, steepnesses = [], [], []

        def cut(kink: Node, adjoint: Balls) -> Balls:
            if kink in self._kinks:
                places, forms, errors = self._kinks[kink]
                weights, (eta, kappa, steepness) = adjoint.reshape(-1)[places], errors.T
                middle, size = _middle(weights), Balls.of(weights.magnitude())
                terms.extend((rational(middle[i]), forms[i]) for i in np.flatnonzero(middle))
                etas.append(above(size * eta))
                kappas.append(above(size * kappa + abs(weights - middle) * steepness))
                steepnesses.append(above(Balls.of(np.abs(middle)) * steepness))
            return self.box.kinks[kink].decided(adjoint)

        seed = (np.arange(node.size) == place).astype(float).reshape(node.shape)
        gradient = self.box.gradient({node: Balls.of(seed)}, cut)
        middle = _middle(gradient)
        terms.append((ONE, {int(i): rational(middle[i]) for i in np.flatnonzero(middle)}))
        kappa = total(*kappas, (gradient - middle).norm_bound())
        steepness = total(*steepnesses, Balls.of(middle).norm_bound())
        return Change(combination(terms), total(*etas), kappa, steepness)

    def _convex(self, kink: Convex) -> tuple[Indices, list[Change]]:
        changes = []
        for row in kink.open_rows:
            places = row * kink.width + np.flatnonzero(kink.undecided[row])
            arms, forms, levels = self._arms_at(kink.argument, places)
            if kink.node.name == "max":
                form, spread = self._largest(forms), levels.max(axis=-1) - levels
            else:
                form = {self._builder.shared_abs(forms[0]): ONE} if forms[0] else {}
                spread = abs(levels) * 2.0
                if kink.node.name == "relu":
                    form, spread = combination([(HALF, form), (HALF, forms[0])]), abs(levels)
            changes.append(_kinked(form, arms, spread))
        return kink.open_rows, changes

    def _ties(self, kink: Sort) -> tuple[Indices, list[Change]]:
        changes = []
        for tie in np.flatnonzero(kink.sizes > 1):
            start, size = kink.starts[tie], kink.sizes[tie]
            places = kink.members[start : start + size]
            arms, forms, levels = self._arms_at(kink.argument, places)
            for i in (i for end in range(size - 1, 0, -1) for i in range(end)):  # a bubble sort
                larger = self._largest(forms[i : i + 2])
                smaller = combination([(ONE, forms[i]), (ONE, forms[i + 1]), (-ONE, larger)])
                forms[i : i + 2] = smaller, larger
            changes += [_kinked(form, arms, levels.max(axis=-1) - levels) for form in forms]
        return np.flatnonzero(kink.is_tied), changes

    def _arms_at(self, node: Node, places: Indices) -> tuple[list[Change], list[Form], Balls]:
        """The changes of these entries, their models, and their values at the centre."""
        arms = [self._entry(node, place) for place in places]
        return arms, [arm.form for arm in arms], self._centre[node].reshape(-1)[places]

    def _largest(self, forms: Sequence[Form]) -> Form:
        return self._builder.maximum(list({frozenset(f.items()): f for f in forms}.values()))


def _kinked(form: Form, arms: Sequence[Change], spread: Balls) -> Change:
    eta, kappa, steepness = np.max([arm[1:] for arm in arms], axis=0)
    return Change(form, total(eta, spread.upper().max()), kappa, steepness)


def _arms(kink: Convex | Sort) -> int:
    counts = kink.sizes[kink.sizes > 1] ** 2 if isinstance(kink, Sort) else kink.undecided
    return int(counts.sum())


def _middle(balls: Balls) -> Floats:
    """0 where the ball holds it, so that the model does not depend on how a machine rounds."""
    return np.where(np.abs(balls.high) > balls.radius, balls.high, 0.0)


def row_forms(constraints: Constraints, is_wanted: Mask) -> dict[int, Form]:
    terms: dict[int, list[tuple[Q, Form]]] = {}
    for cell in np.flatnonzero(is_wanted[constraints.rows] & (constraints.entries != 0)):
        term = rational(constraints.entries[cell]), {int(constraints.columns[cell]): ONE}
        terms.setdefault(int(constraints.rows[cell]), []).append(term)
    return {row: form for row in sorted(terms) if (form := combination(terms[row]))}


class _Local(Problem):
    """A homogeneous model at 0, in the form that the checker of certificates takes."""

    kind = "a piecewise linearisation"

    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def dimension(self) -> int:
        return self._model.dimension

    def local_model(self, deadline: Deadline = NEVER) -> Model:
        return self._model

    def value(self, point: object = None) -> Fraction:
        return Fraction(0) if point is None else self.slope(point)

    def fields(self) -> dict[str, Any]:
        return {}
