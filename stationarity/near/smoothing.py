"""The function with its kinks and constraints smoothed: an augmented Lagrangian.

A convex kink is t(z) = max s.z over a set S of slopes. For a guess s0 and a width m, its smoothing
is max s.z - m |s - s0|^2 / 2. This has the gradient s = P(s0 + z / m), where P projects onto S,
and it equals t wherever s0 is a true slope. So minimising, and taking s as the next guess, ends on
the kinks themselves with the right slopes: the method of multipliers. A kink needs only its P.

One length in the variables, the reach, sets the widths of all kinks and constraints.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array

from solvers.kernel.array_types import TINY, Floats, Indices
from solvers.kernel.balls import signed_power
from solvers.kernel.deadline import Deadline
from solvers.kernel.rational import Q
from stationarity.functions.function import Constraints, Function, Values
from stationarity.functions.node import Node
from stationarity.functions.operations import p_norm

_SHARP = 1e-30  # a reach that smooths nothing
_PROBES = 4  # random moves that measure how fast each kink's argument changes
_ROUNDING = 2e-15  # of each term: a few units in the last place
_LEAST_SLOPE = 1e-12  # of a cone, by which its width is divided
_CONCAVE = -1e-12  # an adjoint below this share of the largest is more than rounding
_MOST_STEPS, _SETTLED = 60, 1e-14  # of Newton's method for the slopes of a power


# One kink


@dataclass(frozen=True)
class KinkHessian:
    """The curvature diag(diagonal) - sum of b b^T, with one b for each group of the `entries`."""

    entries: Indices
    """Flat positions. All others have no curvature."""
    diagonal: Floats
    groups: Indices | None = None
    b: Floats | None = None
    is_level: bool = False
    """Whether it ignores a number that is added to a whole group."""

    def times(self, vector: Floats) -> Floats:
        part, product = vector.reshape(-1)[self.entries], np.zeros(vector.size)
        if self.groups is None or self.b is None or not len(part):
            product[self.entries] = self.diagonal * part
            return product.reshape(vector.shape)
        if self.is_level:  # differences within a tie are exact, and its mean is not
            member = np.zeros(self.groups.max() + 1)
            member[self.groups] = part
            part = part - member[self.groups]
        along = np.bincount(self.groups, self.b * part)[self.groups]
        product[self.entries] = self.diagonal * part - self.b * along
        return product.reshape(vector.shape)


class SmoothedKink(NamedTuple):
    value: Floats
    slopes: Floats
    curvature: Callable[[], KinkHessian]
    """Of a kink with the adjoint 1. A line search never asks for it."""


def smoothed(kink: Node, z: Floats, guess: Floats, widths: Floats) -> SmoothedKink:
    """A kink of rows has one width for each row. A sort depends on its adjoint: see `ordered`."""
    if kink.name in ("abs", "relu"):
        return _interval(z, guess, widths, -1.0 if kink.name == "abs" else 0.0)
    if kink.name == "max":
        return _simplex(z, guess, widths)
    return (_tangents if kink.name == "sharp_power" else _dual_ball)(z, guess, widths, order(kink))


def order(kink: Node) -> float:
    """The p of a norm or a power."""
    return 2.0 if kink.data is None else float(kink.data.flat[0])


def side(kink: Node, z: Floats) -> Floats:
    """The slopes of one piece that holds z."""
    if kink.name in ("abs", "relu"):
        return np.where(z < 0, -1.0, 1.0) if kink.name == "abs" else np.asarray(z > 0, float)
    if kink.name == "max":
        return np.asarray(np.arange(z.shape[-1]) == z.argmax(axis=-1)[..., None], float)
    if kink.name == "sharp_power":
        return np.asarray(order(kink) * signed_power(z, order(kink) - 1))
    shares = z / np.maximum(p_norm(z, Q(order(kink))), TINY)[..., None]
    return np.asarray(signed_power(shares, order(kink) - 1))


def _envelope(z: Floats, guess: Floats, widths: Floats, slopes: Floats) -> Floats:
    return slopes * z - widths / 2 * (slopes - guess) ** 2


def _interval(z: Floats, guess: Floats, widths: Floats, lowest: float) -> SmoothedKink:
    slopes = np.clip(guess + z / widths, lowest, 1.0)

    def curvature() -> KinkHessian:
        entries = np.flatnonzero((slopes > lowest) & (slopes < 1))
        return KinkHessian(entries, 1 / np.ravel(widths)[entries])

    return SmoothedKink(_envelope(z, guess, widths, slopes), slopes, curvature)


def _simplex(z: Floats, guess: Floats, widths: Floats) -> SmoothedKink:
    top, count = z.max(axis=-1, keepdims=True), z.shape[-1]
    target = guess + (z - top) / widths
    sums = np.cumsum(-np.sort(-target, axis=-1), axis=-1)
    level = ((sums - 1) / np.arange(1, count + 1)).max(axis=-1, keepdims=True)
    slopes = np.maximum(target - level, 0)
    slopes /= slopes.sum(axis=-1, keepdims=True)

    def curvature() -> KinkHessian:
        sizes = (slopes > 0).sum(axis=-1, keepdims=True)
        entries = np.flatnonzero((slopes > 0) & (sizes > 1))
        return _ties(entries, entries // count, 1 / np.ravel(widths)[entries // count])

    below = _envelope(z - top, guess, widths, slopes).sum(axis=-1)
    return SmoothedKink(top[..., 0] + below, slopes, curvature)


def _dual_ball(z: Floats, guess: Floats, widths: Floats, p: float) -> SmoothedKink:
    slopes, diagonal, b = _dual_projection(guess + z / widths, p)
    curvature = partial(by_rows, diagonal / widths, b / np.sqrt(widths))
    return SmoothedKink(_envelope(z, guess, widths, slopes).sum(axis=-1), slopes, curvature)


def by_rows(diagonal: Floats, b: Floats) -> KinkHessian:
    entries = np.arange(b.size)
    diagonal = np.broadcast_to(diagonal, b.shape).ravel()
    return KinkHessian(entries, diagonal, entries // b.shape[-1], b.ravel())


def _dual_projection(target: Floats, p: float) -> tuple[Floats, Floats, Floats]:
    """Each row's nearest point in the dual norm's ball. Its derivative is diag(d) - b b^T."""
    if p == 2:
        lengths = np.maximum(np.linalg.norm(target, axis=-1, keepdims=True), 1)
        return target / lengths, 1 / lengths, target / lengths**1.5 * (lengths > 1)
    q = p / (p - 1)
    slopes, d, b = np.array(target), np.ones(target.shape), np.zeros(target.shape)
    is_outside = (np.abs(target) ** q).sum(axis=-1) > 1
    if not is_outside.any():
        return slopes, d, b
    sizes, signs = np.abs(target[is_outside]), np.sign(target[is_outside])
    top = sizes.max(axis=-1, keepdims=True)
    multiplier = top * ((sizes / top) ** p).sum(axis=-1, keepdims=True) ** (1 / p)  # too large
    for _ in range(_MOST_STEPS):
        a, rest = _root(sizes, np.log(multiplier), q - 1)
        total, yields = (a**q).sum(axis=-1, keepdims=True), a / (a + (q - 1) * rest)
        if not (np.abs(total - 1) > q * _SETTLED).any():
            break
        # Newton's method on total^(-1 / p), which is nearly linear in the multiplier.
        rate = (a**q * (1 - yields)).sum(axis=-1, keepdims=True) / total
        multiplier = multiplier * np.clip(1 - (1 - total ** (1 / p)) / rate, 1e-2, 1e2)
    normal = signs * a ** (q - 1)
    slopes[is_outside], d[is_outside] = signs * a / total ** (1 / q), yields
    b[is_outside] = yields * normal / np.sqrt((yields * normal**2).sum(axis=-1, keepdims=True))
    return slopes, d, b


def _tangents(z: Floats, guess: Floats, widths: Floats, p: float) -> SmoothedKink:
    """The slopes s of abs(z)^p solve s + touching(s) / widths = guess + z / widths."""
    target, k = guess + z / widths, 1 / (p - 1)
    sizes, rest = _root(np.abs(target), -k * np.log(p) - np.log(widths), k)
    slopes = np.sign(target) * sizes
    hessian = KinkHessian(np.arange(z.size), np.ravel(sizes / (sizes + k * rest) / widths))
    value = _envelope(z - (1 - 1 / p) * touching(slopes, p), guess, widths, slopes)
    return SmoothedKink(value, slopes, lambda: hessian)


def _root(b: Floats, log_c: Floats, k: float) -> tuple[Floats, Floats]:
    """The a and c a^k that add up to b. In log a this is convex, so Newton's steps go straight."""
    log_b = np.log(np.maximum(b, TINY))
    u = np.minimum(log_b, (log_b - log_c) / k)
    for _ in range(_MOST_STEPS):
        total = np.logaddexp(u, log_c + k * u)
        share = np.exp(u - total)
        u = u - (step := (total - log_b) / (share + k * (1 - share)))
        if not (np.abs(step) > _SETTLED * (1 + np.abs(u))).any():
            break
    return np.exp(u), np.exp(log_c + k * u)


def touching(slopes: Floats, p: float) -> Floats:
    """Where abs(z)^p has these slopes."""
    return np.asarray(np.sign(slopes) * np.abs(slopes / p) ** (1 / (p - 1)))


def ordered(z: Floats, guess: Floats, widths: Floats, weights: Floats) -> SmoothedKink:
    """weights . sort(z) for nondecreasing weights. Its slopes are the averages of their orders."""
    count = z.shape[-1]
    widths = widths / np.maximum(np.ptp(weights, axis=-1, keepdims=True), TINY**0.5)
    target = (guess + z / widths).reshape(-1, count)
    ranking = np.argsort(target, axis=-1)
    rising, ranked = np.take_along_axis(target, ranking, -1), weights.reshape(-1, count)
    starts = np.zeros(rising.shape, bool)
    for row, gaps in enumerate(np.nan_to_num(rising - ranked)):
        starts[row, isotonic_regression(gaps).blocks[:-1]] = True
    blocks = np.flatnonzero(starts)
    is_level = np.maximum.reduceat(ranked.ravel(), blocks) == ranked.flat[blocks]
    starts = starts.ravel() | is_level[np.cumsum(starts) - 1]  # equal weights need no order
    ties = np.cumsum(starts) - 1
    sizes, spread = np.bincount(ties), rising.ravel() - rising.ravel()[starts][ties]
    entries = (ranking + count * np.arange(len(ranking))[:, None]).ravel()
    slopes = np.zeros(z.shape)
    slopes.flat[entries] = spread + (np.bincount(ties, ranked.ravel() - spread) / sizes)[ties]

    def curvature() -> KinkHessian:
        tied = sizes[ties] > 1
        return _ties(entries[tied], ties[tied], 1 / np.ravel(widths)[entries[tied] // count])

    return SmoothedKink(_envelope(z, guess, widths, slopes).sum(axis=-1), slopes, curvature)


def _ties(entries: Indices, groups: Indices, stiffness: Floats) -> KinkHessian:
    """The curvature that pulls the entries of each group to their mean."""
    b = np.sqrt(stiffness / np.bincount(groups)[groups])
    return KinkHessian(entries, stiffness, groups, b, is_level=True)


# The whole function


def gradient(function: Function, values: Values, seeds: Values | None = None) -> Floats:
    """Of f, or of sum(seed . node), on the piece that holds the point with these values."""

    def rule(kink: Node, adjoint: Floats) -> Floats:
        z = np.asarray(values[kink.arguments[0]])
        if kink.name == "sort":
            return np.take_along_axis(adjoint, np.argsort(np.argsort(z, axis=-1), axis=-1), -1)
        return np.asarray(_by_entry(kink, adjoint) * side(kink, z))

    return np.asarray(function.adjoints(values, seeds or {function.output: np.ones(())}, rule))


def row_norms(constraints: Constraints) -> Floats:
    return np.sqrt(np.bincount(constraints.rows, constraints.entries**2, len(constraints)))


class LocalProblem:
    """A function near a point, with the scales that make one reach fit all its kinks."""

    def __init__(
        self,
        function: Function,
        constraints: Constraints,
        x: Floats,
        probe: float,
        deadline: Deadline,
    ) -> None:
        self.function, self.constraints, self.x, self.deadline = function, constraints, x, deadline
        self.rows = csr_array(
            (constraints.entries, (constraints.rows, constraints.columns)),
            (len(constraints), function.dimension),
        )
        self.row_lengths = row_norms(constraints)
        self.row_lengths[self.row_lengths == 0] = 1.0
        self.random = np.random.default_rng(0)
        here = function.values(x, deadline)
        watched, slopes = {kink.arguments[0] for kink in function.kinks}, []
        squares = dict.fromkeys(watched, np.zeros(()))
        for _ in range(_PROBES):
            there = function.values(x + probe * self.random.normal(size=len(x)), deadline)
            slopes.append(float(np.linalg.norm(gradient(function, there))))
            for node in watched:
                change = np.nan_to_num((there[node] - here[node]) / probe, posinf=0, neginf=0)
                squares[node] = squares[node] + change**2 / _PROBES
        self.rates = {
            kink: _rates(kink, np.sqrt(squares[kink.arguments[0]]), here[kink.arguments[0]])
            for kink in function.kinks
        }
        """About the length of the gradient of each kink's argument."""
        usable = [slope for slope in slopes if 0 < slope < np.inf]
        self.steepness = float(np.median(usable) / np.sqrt(len(x))) if usable else 1.0
        """About the function's slope along one variable."""

    @cached_property
    def cones(self) -> list[Node]:
        """The relus of something that holds a norm, as in relu(norm(u) - t)."""
        curved = set[Node]()
        for node in self.function.nodes:
            if node.name in ("norm", "p_norm") or not curved.isdisjoint(node.arguments):
                curved.add(node)
        return [kink for kink in self.function.kinks if kink.name == "relu" and kink in curved]

    def unsmoothed(self) -> "State":
        """The function itself at x, on the sides of the kinks where x is."""
        return self.smoothing(_SHARP, self.x).at(self.x)

    def smoothing(self, reach: float, sides_of: Floats | None = None) -> "Smoothing":
        """The first guess: no side of a kink is favoured, or else the side that a point is on."""
        guesses, weights = {}, {}
        point = self.x if sides_of is None else sides_of
        values = self.function.values(point, self.deadline)
        for kink in self.function.kinks:
            z = np.asarray(values[kink.arguments[0]])
            middle = {"relu": 0.5, "max": kink.size / (z.size or 1)}.get(kink.name, 0.0)
            guesses[kink] = np.full(z.shape, middle)
            if kink.name == "sort":
                weights[kink] = guesses[kink]
            elif sides_of is not None:
                guesses[kink] = side(kink, z)
        smoothing = Smoothing(self, reach, guesses, weights, np.zeros(len(self.constraints)))
        if not weights:
            return smoothing
        weights = smoothing.at(point).convex_weights()
        means = {k: np.zeros(w.shape) + w.mean(axis=-1, keepdims=True) for k, w in weights.items()}
        return replace(smoothing, guesses=guesses | means, weights=weights)


def _rates(kink: Node, rates: Floats, z: Floats) -> Floats:
    if kink.name == "max":  # only the leading arms matter
        rates = np.take_along_axis(rates, np.argsort(z, axis=-1)[..., -2:], -1)
        rates = rates.max(axis=-1, keepdims=True)
    elif kink.name in ("norm", "p_norm", "sort"):
        rates = rates.mean(axis=-1, keepdims=True)
    return np.where(rates > 0, rates, rates.mean() or 1.0) if rates.size else rates


@dataclass(frozen=True, eq=False)
class Smoothing:
    """A kink is rounded off within about `reach` of it, measured in the variables."""

    problem: LocalProblem
    reach: float
    guesses: dict[Node, Floats]
    weights: dict[Node, Floats]
    """For each sort, a nondecreasing part of its adjoint. The rest is concave, and stays sharp."""
    multipliers: Floats
    softness: dict[Node, float] = field(default_factory=dict, kw_only=True)
    """For each cone, the factor by which it is wider."""

    @cached_property
    def widths(self) -> dict[Node, Floats]:
        rates = self.problem.rates
        return {kink: self.reach * rates[kink] * self.softness.get(kink, 1.0) for kink in rates}

    @cached_property
    def row_widths(self) -> Floats:
        """How far a constraint's row yields to a unit of its multiplier."""
        return np.asarray(self.reach * self.problem.row_lengths**2 / self.problem.steepness)

    def smoothed(self, kink: Node, z: Floats) -> SmoothedKink:
        if kink.name == "sort":
            return ordered(z, self.guesses[kink], self.widths[kink], self.weights[kink])
        return smoothed(kink, z, self.guesses[kink], self.widths[kink])

    def duals(self, levels: Floats) -> Floats:
        """The multipliers that the constraints answer with, at these values of their rows."""
        constraints = self.problem.constraints
        above = self.multipliers + (levels - constraints.upper) / self.row_widths
        below = self.multipliers + (levels - constraints.lower) / self.row_widths
        return np.asarray(np.maximum(above, 0) + np.minimum(below, 0))

    def at(self, point: Floats, known: Values | None = None) -> "State":
        """`known` are the nodes' values, where they were worked out more accurately."""
        function = self.problem.function
        values = {**function.doubles, function.variables: point.reshape(function.variables.shape)}
        values, kinks, extra = values | (known or {}), {}, 0.0
        self.problem.deadline.check()
        for node in function.nodes:
            if node in function.kinks:
                kinks[node] = self.smoothed(node, np.asarray(values[node.arguments[0]]))
            if node in values:
                continue
            if node in kinks and node.name != "sort":
                values[node] = kinks[node].value
                continue
            values[node] = node.operation.value(node, *map(values.get, node.arguments))
            if node in kinks:
                extra += kinks[node].value.sum() - np.sum(self.weights[node] * values[node])
        duals = self.duals(self.problem.rows @ point)
        extra += float(np.sum(self.row_widths * (duals**2 - self.multipliers**2))) / 2
        return State(self, point, values, kinks, duals, float(values[function.output] + extra))


@dataclass(frozen=True, eq=False)
class State:
    """A point of a smoothing."""

    smoothing: Smoothing
    point: Floats
    values: Values
    kinks: dict[Node, SmoothedKink]
    duals: Floats
    value: float
    adjoints: Values = field(default_factory=dict)
    """Filled in with the gradient."""

    @cached_property
    def gradient(self) -> Floats:
        problem = self.smoothing.problem

        def rule(kink: Node, adjoint: Floats) -> Floats:
            if kink.name != "sort":
                return self.pull(kink, adjoint)
            return self.pull(kink, adjoint - self.smoothing.weights[kink]) + self.kinks[kink].slopes

        seeds = {problem.function.output: np.ones(())}
        own = problem.function.adjoints(self.values, seeds, rule, kept=self.adjoints)
        return np.asarray(own + problem.rows.T @ self.duals)

    @cached_property
    def rounding(self) -> float:
        """A change of the value that rounding can explain."""
        _ = self.gradient
        nodes = (node for node in self.adjoints if node.name not in ("take", "reshape", "join"))
        return _ROUNDING * sum(np.abs(self.adjoints[n] * self.values[n]).sum() for n in nodes)

    @property
    def slopes(self) -> dict[Node, Floats]:
        return {kink: own.slopes for kink, own in self.kinks.items()}

    def adjoint(self, node: Node) -> Floats:
        _ = self.gradient
        return np.asarray(self.adjoints[node])

    @cached_property
    def orders(self) -> dict[Node, Indices]:
        sorts = self.smoothing.weights
        return {kink: np.argsort(self.values[kink.arguments[0]], axis=-1) for kink in sorts}

    def pull(self, kink: Node, adjoint: Floats) -> Floats:
        if kink.name == "sort":
            pulled = np.zeros(kink.shape)
            np.put_along_axis(pulled, self.orders[kink], adjoint, -1)
            return pulled
        return np.asarray(_by_entry(kink, adjoint) * self.kinks[kink].slopes)

    def weight(self, kink: Node) -> Floats:
        """The factor of a kink's Hessian in the whole one, for each entry of its argument."""
        factor = np.ones(()) if kink.name == "sort" else _by_entry(kink, self.adjoint(kink))
        return np.broadcast_to(factor, kink.arguments[0].shape)

    @cached_property
    def hessians(self) -> dict[Node, KinkHessian]:
        return {kink: own.curvature() for kink, own in self.kinks.items()}

    def convex_weights(self) -> dict[Node, Floats]:
        weights = {}
        for kink in self.smoothing.weights:
            adjoint = self.adjoint(kink)
            rises = np.diff(adjoint, axis=-1, prepend=adjoint[..., :1])
            weights[kink] = adjoint[..., :1] + np.cumsum(np.maximum(rises, 0), axis=-1)
        return weights

    def next_smoothing(self, reach: float, slopes: dict[Node, Floats] | None = None) -> Smoothing:
        """With this point's slopes as the guess. A concave kink holds nothing, so takes a side."""
        guesses = dict(slopes or self.slopes)
        for kink in self.kinks:
            weight = self.weight(kink)
            if (is_concave := weight < _CONCAVE * np.abs(weight).max(initial=0)).any():
                z = np.asarray(self.values[kink.arguments[0]])
                guesses[kink] = np.where(is_concave, side(kink, z), guesses[kink])
        # A heavy penalty uses a sliver of its slopes. At full stiffness, the rounded tip of its
        # cone is a curved valley too narrow for Newton's steps.
        problem, softness = self.smoothing.problem, dict(self.smoothing.softness)
        for cone in problem.cones:
            if (largest := float(guesses[cone].max(initial=0))) > 0:
                softness[cone] = 1 / float(np.clip(largest, _LEAST_SLOPE, 1))
        return Smoothing(
            problem, reach, guesses, self.convex_weights(), self.duals, softness=softness
        )


def _by_entry(kink: Node, adjoint: Floats) -> Floats:
    return adjoint if kink.shape == kink.arguments[0].shape else np.asarray(adjoint)[..., None]
