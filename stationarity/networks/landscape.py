"""The objective in floating point, as a function of one flat vector of parameters.

The searches get values, gradients and projections onto kinks from here. On a kink the gradient
takes the slope below it; any other slope adds a multiple of that sample's row to one neuron's part,
which is how the searches account for it. Equal rows lie on the same kinks, so merging them and
adding their errors changes no gradient.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from solvers.backends.box_qp import box_least_squares
from solvers.kernel.array_types import Floats, Indices
from stationarity.networks.models.losses import loss_slopes
from stationarity.networks.models.network import Network, Objective

Kinks: TypeAlias = list[Indices]
"""For each neuron, rows of `Landscape.rows`. After a projection few are exactly zero in
doubles, so kinks are carried as index sets and never found by comparing with zero."""

_TOUCHING = 1e-13  # a relative distance from a kink that rounding alone can explain
RANK_CUTOFF = 1e-11  # relative; kinks that are dependent to this accuracy count as dependent
_FINGERPRINT_COLUMNS = 8  # sums of so few columns tell most rows apart, which saves sorting them


@dataclass(frozen=True)
class Pass:
    """One forward and backward pass. A kink counts with the slope below it."""

    point: Floats
    kinks: Kinks
    levels: Floats
    pulls: Floats
    """The derivative of the loss in each hidden value."""
    gradient: Floats


@dataclass(frozen=True)
class MeasuredPoint:
    """A point, and the shortest vector that the chain rule gives there. Nothing is proved yet."""

    point: Floats
    kinks: Kinks
    slopes: list[Floats]
    residual: Floats
    epsilon: float
    delta: float
    is_convex: bool
    """Whether no kink has a negative coefficient, so that the vector is a Fréchet subgradient."""


class Landscape:
    """Parameters are each neuron's weights and bias, then U, then c. Equal rows are merged."""

    def __init__(self, network: Network, objective: Objective) -> None:
        self.network, self.objective = network, objective
        self.loss = objective.loss.total(objective.y)
        rows = network.inputs(objective.X)
        self.samples, self._row_of = _distinct_rows(rows)
        self.rows = rows if self._row_of is None else rows[self.samples]
        self.lengths = np.sqrt(np.einsum("ij,ij->i", self.rows, self.rows))
        self.lengths[self.lengths == 0] = 1
        self._blank = ~self.rows.any(axis=1)
        self.neurons, self.width = len(network.W), rows.shape[1]
        self.bend = 1 - network.leak
        weights = objective.weights
        self.weights = weights / weights.sum() if objective.reduction == "mean" else weights
        self.start = self.point_of(network)
        self.decay = np.full(len(self.start), objective.weight_decay)
        if not objective.decay_biases:
            inner, _, outer_bias = self.split(self.decay)
            inner[:, network.W.shape[1] :] = outer_bias[:] = 0

    def split(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the inner weights, of U and of c, which is empty if there is none."""
        first = self.neurons * self.width
        second = first + self.network.U.size
        inner, outer = point[:first], point[first:second]
        return inner.reshape(self.neurons, -1), outer.reshape(-1, self.neurons), point[second:]

    def point_of(self, network: Network) -> Floats:
        bias = np.zeros(0) if network.c is None else network.c
        return np.concatenate([network.inner().ravel(), network.U.ravel(), bias])

    def network_at(self, point: Floats) -> Network:
        inner, outer, bias = self.split(point)
        features = self.network.W.shape[1]
        b = None if self.network.b is None else inner[:, features]
        return Network(
            inner[:, :features], outer, b, bias if len(bias) else None, self.network.leak
        )

    def evaluate(self, point: Floats, kinks: Kinks | None = None) -> Pass:
        inner, outer, bias = self.split(point)
        kinks = kinks or [np.zeros(0, np.intp)] * self.neurons
        levels = self.rows @ inner.T
        for neuron, own in enumerate(kinks):
            levels[own, neuron] = 0
        slopes = (levels > 0).astype(float)
        if self.network.leak:
            slopes = self.network.leak + self.bend * slopes
        hidden = levels * slopes
        out = hidden @ outer.T + (bias if len(bias) else 0)
        by_sample = loss_slopes(self.loss, out if self._row_of is None else out[self._row_of])
        errors = self.by_row(by_sample * self.weights[:, None])
        pulls = errors @ outer
        parts = (pulls * slopes).T @ self.rows, errors.T @ hidden, errors.sum(axis=0)[: len(bias)]
        gradient = np.concatenate(parts, axis=None) + self.decay * point
        return Pass(point, kinks, levels, pulls, gradient)

    def measure(self, point: Floats, kinks: Kinks | None = None) -> MeasuredPoint:
        """Algorithms 1 and 2 of Tian and So, in floating point, at a point that lies on its kinks.

        The chain rule lets each kink take any slope between its two sides. Neurons choose
        independently, so the shortest such vector is one least-squares problem over a box for each.
        It is a Fréchet subgradient if no kink is concave, and a Clarke one under the span
        qualification. Where that fails, epsilon is inf.
        """
        state = self.evaluate(point, kinks)
        kinks = self._touched(state)
        if any(len(new) != len(old) for new, old in zip(kinks, state.kinks, strict=True)):
            state = self.evaluate(point, kinks)
        residual, slopes, is_convex, is_qualified = state.gradient, [], True, True
        for part, pulls, own in zip(self.split(residual)[0], state.pulls.T, kinks, strict=True):
            rows, coefficients = self.rows[own], self.bend * pulls[own]
            if (coefficients < 0).any():
                is_convex = False
                is_qualified = is_qualified and _spans_are_apart(rows, coefficients)
            columns = rows.T * coefficients
            slopes.append(box_least_squares(columns, part) if is_qualified else np.zeros(len(own)))
            part[:] += columns @ slopes[-1]
        epsilon, delta = float(np.linalg.norm(residual)), float(np.linalg.norm(point - self.start))
        epsilon = epsilon if is_qualified and np.isfinite(epsilon) else np.inf
        return MeasuredPoint(point, kinks, slopes, residual, epsilon, delta, is_convex)

    def _touched(self, state: Pass) -> Kinks:
        """The state's kinks, and every other row that rounding cannot tell from one."""
        inner, outer, _ = self.split(state.point)
        sizes = np.abs(inner).max(axis=1)
        close = np.abs(state.levels) <= np.outer(self.lengths, _TOUCHING * sizes)
        close[self._blank] = False
        close[:, (sizes == 0) & ~outer.any(axis=0)] = False
        rows, neurons = np.divmod(np.flatnonzero(close), self.neurons)
        return [rows[neurons == neuron] for neuron in range(self.neurons)]

    def projected(self, point: Floats, kinks: Kinks) -> Floats:
        """With each neuron's weights projected onto its kinks."""
        moved = point.copy()
        for weights, own in zip(self.split(moved)[0], kinks, strict=True):
            normals = self.rows[own] / self.lengths[own, None]
            move, _, rank, _ = np.linalg.lstsq(normals, normals @ weights, rcond=RANK_CUTOFF)
            weights[:] = 0 if rank == self.width else weights - move
        return moved

    def by_row(self, values: Floats) -> Floats:
        if self._row_of is None:
            return values
        totals = np.zeros((len(self.rows), *values.shape[1:]))
        np.add.at(totals, self._row_of, values)
        return totals


def _distinct_rows(rows: Floats) -> tuple[Indices, Indices | None]:
    """The first sample of each distinct row; and each sample's row, if some are equal.

    Opposite residuals on equal rows would break the span qualification for no reason.
    """
    if len(np.unique(rows[:, :_FINGERPRINT_COLUMNS].sum(axis=1))) == len(rows):
        return np.arange(len(rows)), None
    _, first, row_of = np.unique(rows + 0.0, axis=0, return_index=True, return_inverse=True)
    return first, row_of.ravel()


def _spans_are_apart(rows: Floats, coefficients: Floats) -> bool:
    convex, concave, rank = rows[coefficients > 0], rows[coefficients < 0], np.linalg.matrix_rank
    return not len(convex) or bool(rank(convex) + rank(concave) == rank(rows[coefficients != 0]))
