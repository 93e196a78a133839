"""Second-order descent from a near-stationary point, with a proof that it ends lower.

Only the lower value is proved, in balls. That it is reached by negative curvature from the point
itself is measured in doubles, by three tests:

- The fall is quadratic over several doublings of the step. A leftover slope falls linearly.
- It is so where the slope gained far exceeds the leftover gradient. Beside a flat valley of minima
  the curvature is negative too, but only in proportion to that gradient.
- Nothing rises at shorter steps, as it would before a lower basin behind a barrier.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.sparse import csr_array

from solvers.kernel.array_types import Floats, Indices
from solvers.kernel.balls import Balls
from solvers.kernel.deadline import NEVER, Deadline, OutOfTime
from solvers.runtime.watchdog import enforce
from stationarity.exact.check import Invalid
from stationarity.functions.function import UNCONSTRAINED, Function
from stationarity.functions.node import Node
from stationarity.near.check.kinks import enclose
from stationarity.near.hessians import hessian, hessian_times
from stationarity.near.jacobians import TooLarge
from stationarity.near.newton import slope_changes
from stationarity.near.smoothing import LocalProblem, Smoothing, State, side
from stationarity.near.systems import LEAST_SHIFT, Jacobian, Ridge, active_set

# The Lagrangian. A kink that holds the point is replaced by its linear minorant, and all others
# stay sharp. Where the held kinks stay at zero this equals the function, so its curvature along
# them is the function's. It is a smoothing, very wide at the held kinks and very narrow elsewhere.

# In shares of the point's scale.
_DEAD = 1e-6  # a parameter this small may belong to a dead neuron
_ON_A_KINK = 1e-12
_LINEAR = 1e8  # any wider, and rounding would tie the arms of a maximum
_NARROW = 1e-100  # the width of a kink that does not hold

_BALANCINGS = 8  # Newton steps on the slopes, which multiply each other from layer to layer
_SETTLED = 0.01  # a step that changes the gradient's length by less is the last
_WEAK = 0.1  # of the leftover gradient: a kink with less force to spare does not hold the point
_SLIGHT, _FIRM = 1e-10, 1e-6  # of the largest force: less is rounding, and more always holds
_CORRECTIONS = 2  # each gains a factor of about the step's length


@dataclass(frozen=True, eq=False)
class _Linearised(Smoothing):
    held: dict[Node, NDArray[np.bool_]] = field(default_factory=dict)
    """For each entry of a kink's width. `reach` is the point's scale."""

    @cached_property
    def widths(self) -> dict[Node, Floats]:
        return {
            kink: self.reach * rates * np.where(self.held[kink], _LINEAR, _NARROW)
            for kink, rates in self.problem.rates.items()
        }


class NullSpace:
    """The moves that leave some rows, of length at most 1, unchanged."""

    def __init__(self, rows: Jacobian) -> None:
        self.rows = rows
        if not rows.is_zero:
            self.shortest = Ridge(rows).least_squares(LEAST_SHIFT)
            """The shortest move that changes the rows by so much."""

    def project(self, move: Floats) -> Floats:
        return move if self.rows.is_zero else move - self.shortest(self.rows.times(move))


class Lagrangian:
    """At the problem's point. Slopes that are not given are estimated."""

    def __init__(
        self, problem: LocalProblem, slopes: Mapping[int, Floats], scale: float, spread: float
    ) -> None:
        self.problem, self.point, self.scale = problem, problem.x, scale
        balanced = _balanced(problem, slopes, scale, max(_ON_A_KINK * scale, 4 * spread))
        self.is_dead = np.abs(self.point) <= _DEAD * scale
        asleep = balanced.smoothing.at(np.where(self.is_dead, 0.0, self.point))
        self.state = _released(balanced, asleep)
        self.is_straight = False
        """Whether the held kinks were too many to follow. Then all kinks are sharp."""
        try:
            self.along = self._along_held_kinks()
        except TooLarge:  # the point keeps its slopes, and elsewhere f itself is used
            smoothing = self.state.smoothing
            assert isinstance(smoothing, _Linearised)
            held = {kink: np.zeros_like(own) for kink, own in smoothing.held.items()}
            sharp = replace(smoothing, held=held)
            self.is_straight, self.state = True, replace(self.state, smoothing=sharp, adjoints={})
            self.along = NullSpace(Jacobian(csr_array((0, len(self.point)))))
        self.leftover = self.along.project(balanced.gradient)
        """The gradient that the slopes of all the kinks leave, along those that hold."""

    def _along_held_kinks(self) -> NullSpace:
        try:
            held = active_set(self.state)
        except TooLarge:
            held = active_set(self.state, lean=True)
        self._factors, self._selectors = held.rows.unit_factors(), held.selectors
        return NullSpace(held.rows.scaled(self._factors))

    def gradient(self, move: Floats) -> Floats:
        return self.state.smoothing.at(self.point + move).gradient

    def followed(self, move: Floats) -> Floats:
        """The point after a move along the held kinks, put back on them where they curve."""
        point = self.point + move
        for _ in range(0 if self.along.rows.is_zero else _CORRECTIONS):
            offsets = self._levels(self.state.smoothing.at(point)) - self._levels(self.state)
            point = point - self.along.shortest(self._factors * offsets)
        return point

    def _levels(self, state: State) -> Floats:
        pairs = self._selectors.items()
        return np.concatenate([own @ np.ravel(state.values[k.arguments[0]]) for k, own in pairs])


def _balanced(
    problem: LocalProblem, slopes: Mapping[int, Floats], scale: float, reach: float
) -> State:
    """With every kink within the reach held, by the slopes that leave the least gradient."""
    narrow = problem.smoothing(reach).at(problem.x, problem.function.values(problem.x))
    held, guesses, is_complete = {}, {}, True
    for kink, position in problem.function.kinks.items():
        own = narrow.kinks[kink].slopes
        held[kink] = _slack(kink, own) > 0
        # A witness's slopes for a sort include the concave part, which a smoothing keeps apart.
        is_given = position in slopes and kink.name != "sort"
        guesses[kink] = np.where(held[kink], slopes[position], own) if is_given else own
        is_complete &= is_given
    smoothing = _Linearised(problem, scale, guesses, narrow.smoothing.weights, np.zeros(0), held)
    best = state = smoothing.at(problem.x)
    for _ in range(0 if is_complete else _BALANCINGS):
        if (rows := active_set(state).stiff_rows()).is_zero:
            break
        forces = Ridge(Jacobian(rows.matrix.T.tocsr())).least_squares()(-state.gradient)
        changes, _ = slope_changes(state, Ridge(rows).least_squares()(forces))
        guesses = {k: own.slopes + held[k] * changes[k] for k, own in state.kinks.items()}
        state = replace(smoothing, guesses=guesses).at(problem.x)
        gain = np.linalg.norm(best.gradient) / np.linalg.norm(state.gradient)
        best = state if gain > 1 else best
        if not abs(gain - 1) > _SETTLED:
            break
    return best


def _slack(kink: Node, slopes: Floats) -> Floats:
    """How far the slopes are from those of a single piece, for each entry of the width."""
    if kink.name == "relu":
        return np.asarray(np.minimum(slopes, 1 - slopes))
    if kink.name == "abs":
        return np.asarray(1 - np.abs(slopes))
    if kink.name == "max":
        return np.asarray(1 - slopes.max(axis=-1, keepdims=True))
    if kink.name == "norm":
        return np.asarray(1 - _SLIGHT - np.linalg.norm(slopes, axis=-1, keepdims=True))
    return np.ones((*slopes.shape[:-1], 1))  # a sort's smoothing finds its own ties


def _released(state: State, asleep: State) -> State:
    """Without the kinks that exert next to no force. `asleep` has the dead parameters at zero."""
    smoothing, forces = state.smoothing, {}
    assert isinstance(smoothing, _Linearised)
    for kink, rates in smoothing.problem.rates.items():
        if kink.name != "sort":
            size = np.abs(asleep.adjoint(kink)).reshape(rates.shape)
            forces[kink] = smoothing.held[kink] * size * rates
    largest = max((force.max(initial=0) for force in forces.values()), default=0.0)
    share = _WEAK * float(np.linalg.norm(state.gradient)) / (largest or 1.0)
    held, guesses = dict(smoothing.held), dict(smoothing.guesses)
    for kink, force in forces.items():
        slopes = state.kinks[kink].slopes
        held[kink] = force * _slack(kink, slopes) > largest * np.clip(share, _SLIGHT, _FIRM)
        own = side(kink, slopes - 0.5 if kink.name == "relu" else slopes)
        if kink.name == "relu":  # the signs within a dead neuron are noise
            own = own * ((asleep.adjoint(kink) != 0) | (asleep.values[kink.arguments[0]] != 0))
        guesses[kink] = np.where(held[kink], slopes, own)
    # At the point itself a released kink keeps its side, whichever way its argument was rounded.
    sharp = replace(smoothing, guesses=guesses, held=held).at(state.point)
    sided = {kink: sharp.kinks[kink]._replace(slopes=guesses[kink]) for kink in forces}
    return replace(sharp, kinks=sharp.kinks | sided)


# Directions along the held kinks in which the function may curve downward. The Hessian shows smooth
# saddles, and those that split parallel neurons. It misses a dead neuron, around which the function
# is only piecewise quadratic; there true gradients are taken on a sphere.

_DENSE = 600  # variables, up to which the whole Hessian costs less than enough products
_EIGENVECTORS = 3  # the lowest may lead into a kink that the Hessian does not see
_NULL = 1e-13  # of the largest eigenvalue of the rows' square: less is rounding
_EXHAUSTED = 1e-8  # of a product: a remainder this small adds nothing to the Lanczos basis
_PRODUCTS = 30, 200  # fewest and most, as are the next two
_PRODUCTS_IF_HUGE = 60, 200  # so many reach an eigenvalue of about 1 / 60^2 of the largest
_STARTS = 1, 8
_TURNS = 20  # on the sphere, from one start
_CELLS = 9_000_000  # entries of nodes that each search may evaluate: about a tenth of a second
_CELLS_OF_A_CALL = 1500  # what a node costs, however small

_SPHERE = 1e-4  # its radius, as a share of the point's scale
_UNMOVED = 1e-4  # a kink's row has less than this at the parameters of a dead neuron
_CLEAR = 30.0  # times the size of nearly dead parameters: from there on they count as zero


class Direction(NamedTuple):
    unit: Floats
    curvature: float
    shortest: float = 0.0
    """The step from which that curvature is expected."""


def downward(lagrangian: Lagrangian) -> Iterator[Direction]:
    for curvature, vector in () if lagrangian.is_straight else _eigenpairs(lagrangian):
        if curvature < 0:
            unit = _unit(lagrangian.along.project(vector))
            unit = -unit if lagrangian.state.gradient @ unit > 0 else unit
            yield from (Direction(unit, curvature), Direction(-unit, curvature))
    yield from (found for found in _dead_neuron_directions(lagrangian) if found.curvature < 0)


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))


def _affordable(lagrangian: Lagrangian, gradients_each: int, limits: tuple[int, int]) -> int:
    nodes = lagrangian.problem.function.nodes
    cells = sum(node.size + _CELLS_OF_A_CALL for node in nodes if node.varies)
    return int(np.clip(_CELLS // (gradients_each * max(cells, 1)), *limits))


def _eigenpairs(lagrangian: Lagrangian) -> Iterator[tuple[float, Floats]]:
    basis, matrix = _restricted_hessian(lagrangian)
    if len(matrix) and np.isfinite(matrix).all():
        lowest = 0, min(_EIGENVECTORS, len(matrix)) - 1
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=lowest)
        yield from zip(map(float, values), vectors.T @ basis, strict=True)


def _restricted_hessian(lagrangian: Lagrangian) -> tuple[Floats, Floats]:
    """Orthonormal rows along the held kinks, and the Hessian between them."""
    rows = lagrangian.along.rows.matrix
    if rows.shape[1] <= _DENSE:
        with suppress(TooLarge):
            values, vectors = np.linalg.eigh((rows.T @ rows).toarray())
            basis = vectors.T[values <= _NULL * values.max(initial=0)]
            return basis, basis @ hessian(lagrangian.state) @ basis.T
    return _lanczos(lagrangian)


def _lanczos(lagrangian: Lagrangian) -> tuple[Floats, Floats]:
    """SciPy's eigsh gives nothing back from a fixed number of products."""
    limits = _PRODUCTS_IF_HUGE if lagrangian.along.rows.outers else _PRODUCTS
    count, size = _affordable(lagrangian, 2, limits), len(lagrangian.point)
    basis, matrix = np.zeros((count, size)), np.zeros((count, count))
    product = lagrangian.problem.random.normal(size=size)
    for k in range(count):
        rest = product - (basis[:k] @ product) @ basis[:k]
        rest = lagrangian.along.project(rest)
        rest -= (basis[:k] @ rest) @ basis[:k]
        if not np.linalg.norm(rest) > _EXHAUSTED * np.linalg.norm(product):
            return basis[:k], matrix[:k, :k]
        basis[k] = _unit(rest)
        product = hessian_times(lagrangian.state, basis[k])
        matrix[k, : k + 1] = matrix[: k + 1, k] = basis[: k + 1] @ product
    return basis, matrix


def _dead_neuron_directions(lagrangian: Lagrangian) -> Iterator[Direction]:
    """Every dead neuron starts at random, and the one that gains most takes over the direction."""
    point = lagrangian.point
    dead = np.flatnonzero(lagrangian.is_dead)
    if not (len(dead) and lagrangian.problem.function.kinks):
        return
    rows = lagrangian.along.rows.matrix[:, dead]
    free = NullSpace(Jacobian(rows[np.flatnonzero((rows**2).sum(axis=1) > _UNMOVED**2)]))
    shortest = _CLEAR * float(np.linalg.norm(point[dead]))
    for _ in range(_affordable(lagrangian, _TURNS, _STARTS)):
        start = free.project(lagrangian.problem.random.normal(size=len(dead)))
        if not np.linalg.norm(start) > _UNMOVED:
            return
        turns = _turns(lagrangian, dead, free, _unit(start))
        yield min(turns, key=lambda found: found.curvature)._replace(shortest=shortest)


def _turns(
    lagrangian: Lagrangian, dead: Indices, free: NullSpace, unit: Floats
) -> Iterator[Direction]:
    """Gradient descent on the sphere, with the step lengths of Barzilai and Borwein."""
    radius, before = _SPHERE * lagrangian.scale, None
    for _ in range(_TURNS):
        whole = np.zeros(len(lagrangian.point))
        whole[dead] = unit
        change = lagrangian.gradient(radius * whole) - lagrangian.state.gradient
        bent = free.project(change[dead] / radius)
        yield Direction(whole, curvature := float(unit @ bent))
        sideways = bent - curvature * unit
        if not _EXHAUSTED * abs(curvature) < (size := float(np.linalg.norm(sideways))) < math.inf:
            return
        stride = 1 / np.linalg.norm(bent)
        if before is not None:
            stride = np.linalg.norm(unit - before[0]) / np.linalg.norm(sideways - before[1])
        before = unit, sideways
        unit = _unit(unit - min(stride, 1 / size) * sideways)


# The descent along such a direction, and its three tests.

# In shares of the point's scale.
_PROBE = 1e-4  # the moves that measure the kinks' scales
_SHORTEST = 1e-8  # step at which values are compared
_FINEST = 1e-12  # step at which slopes are compared

_MARGIN = 10.0  # of the first step's fall over rounding, and of its slope over the leftover
_DOUBLINGS = 3
_QUADRATIC = 1.4  # fall / step^2 varies by less; a linear or cubic fall would vary by 8
_STRIDE = 4.0  # between the longer steps, which only look for a lower point to give
_REFINEMENT = 16.0  # between the shorter steps, which look for a barrier
_CONDITION = 1e3  # beside a saddle, a rise can be so much steeper than the leftover gradient


@dataclass(frozen=True, eq=False)
class Saddle:
    point: Floats
    """A lower point, reached along a direction of negative curvature."""
    drop: float
    """Proved: f is lower there by at least this than anywhere within the spread."""
    curvature: float
    """Measured: the second derivative of f on the way there, at its start. It is negative."""


def second_order_descent(
    function: Function,
    point: Floats,
    slopes: Mapping[int, Floats] | None,
    spread: float,
    deadline: Deadline = NEVER,
) -> Saddle | None:
    """None means only that none was found, in the time given.

    `slopes` are a witness's, by the kinks' positions; those that are missing are estimated. The
    drop holds against the whole box point +- spread. There are no constraints.
    """

    def search() -> Saddle | None:
        scale = float(np.abs(point).max(initial=1))
        problem = LocalProblem(function, UNCONSTRAINED, point, _PROBE * scale, deadline)
        lagrangian = Lagrangian(problem, slopes or {}, scale, spread)
        for direction in downward(lagrangian):
            if (descent := _descent(lagrangian, direction)) is None:
                continue
            lower, curvature = descent
            if (drop := _proved_drop(function, point, spread, lower, deadline)) > 0:
                return Saddle(lower, drop, curvature)
        return None

    with suppress(OutOfTime, TooLarge, np.linalg.LinAlgError), np.errstate(all="ignore"):
        return enforce(search, deadline)
    return None


def _descent(lagrangian: Lagrangian, direction: Direction) -> tuple[Floats, float] | None:
    """The lowest point met along the direction and the curvature, if it passes the three tests."""
    function, deadline = lagrangian.problem.function, lagrangian.problem.deadline
    first = _first_step(lagrangian, direction)
    if not first * 2**_DOUBLINGS <= lagrangian.scale:
        return None

    def value(point: Floats) -> float:
        return float(function.values(point, deadline)[function.output])

    top, curvatures = value(lagrangian.point), []
    for step in first * 2.0 ** np.arange(_DOUBLINGS + 1):
        lowest = value(point := lagrangian.followed(step * direction.unit))
        curvatures.append(float(2 * (lowest - top) / step**2))
        is_real = top - lowest > lagrangian.state.rounding
        if not (is_real and min(curvatures) >= _QUADRATIC * max(curvatures)):
            return None
    if _rises_before(lagrangian, direction.unit, first):
        return None
    while (step := step * _STRIDE) <= lagrangian.scale:
        farther = lagrangian.followed(step * direction.unit)
        if not -math.inf < (reached := value(farther)) < lowest:
            break
        point, lowest = farther, reached
    return point, 2 * curvatures[1] - curvatures[0]  # a leftover slope cancels


def _first_step(lagrangian: Lagrangian, direction: Direction) -> float:
    """The shortest at which the curvature stands out from rounding and the leftover gradient."""
    leftover = float(np.linalg.norm(lagrangian.along.project(lagrangian.state.gradient)))
    return max(
        _MARGIN * leftover / -direction.curvature,
        math.sqrt(2 * _MARGIN * lagrangian.state.rounding / -direction.curvature),
        _SHORTEST * lagrangian.scale,
        direction.shortest,
    )


def _rises_before(lagrangian: Lagrangian, unit: Floats, step: float) -> bool:
    """It goes by slopes, since at such steps the values differ by less than their rounding."""
    allowed = _CONDITION * float(np.abs(lagrangian.leftover) @ np.abs(unit))
    while (step := step / _REFINEMENT) >= _FINEST * lagrangian.scale:
        if not lagrangian.gradient(step * unit) @ unit <= allowed:
            return True
    return False


def _proved_drop(
    function: Function, point: Floats, spread: float, lower: Floats, deadline: Deadline
) -> float:
    try:
        before = enclose(function, Balls.of(point).widened(spread), "at the point", deadline)
        after = enclose(function, Balls.of(lower), "at the lower point", deadline)
    except Invalid:
        return -math.inf
    return float((before[function.output] - after[function.output]).lower())
