"""Check a witness of `certify`: its numbers must reach the epsilon and delta that it claims.

"Improvable" needs only f at two points, in balls. "Near-stationary" rests on a lemma.

Lemma. Let the centre c be feasible, f continuous, and f(y) >= f(c) - eta - gamma |y - c| at every
feasible y within r of c. Then f(y) + (gamma + eta / r) |y - c| is at least f(c) on the sphere, so
it has a minimiser inside the ball, where the slope of f is at most gamma + eta / r.

Two passes give the inequality. The first encloses every node on the box c +- r, and the second
runs backward, by the rules in `kinks`. What reaches the variables is f(y) - f(c) >= g.(y - c) - eta
for some g in an enclosure whose norm is at most gamma.

Constraints. A multiplier m > 0 on a row with a.y <= u gives f(y) >= f(y) + m a.(y - c) -
m (u - a.c) at every feasible y. So m a joins the gradient, and m times the slack joins eta. The
lower side is alike.

Redundant equations. Rounding can make one contradict the others, so that nothing is feasible. It is
left out only if rounding the right sides explains all that it misses by.

Jumps. A plateau behind a barrier has slope 0, and says nothing about x. Only a `where` can jump,
but many do not: Huber's loss switches where its branches agree. So each switch between x and the
point is examined. This rule only rejects; the inequalities of a claim are proved without it.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from solvers.kernel.array_types import Floats, Mask
from solvers.kernel.balls import Balls, above, length, placed, total
from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form, combination
from solvers.kernel.rational import ONE, ZERO, Q, approximate
from stationarity.exact.check import Check, Invalid, require
from stationarity.exact.check.certificate import Certificate
from stationarity.functions.function import Constraints, Function, Values
from stationarity.functions.node import Node
from stationarity.near.check.duplicates import Duplicates
from stationarity.near.check.kinks import Box, Pulled, enclose, rationals
from stationarity.near.check.linearisation import Linearisation, row_forms
from stationarity.near.check.rewriting import rewritten
from stationarity.near.check.witness import Exact, Nearness, NearWitness

_LAST_PLACES = Q(1, 2**51)  # of a right side: two to four units in its last place
_MOST_MISS = Q(1, 10**12)  # of its own right side, by which a redundant equation may miss

# For the rule on jumps.
_ROUNDING = 1e-12  # of the branches: constants such as 1.345**2 / 2 were rounded
_AGREEING = 1e-6  # of the branches' difference at the ends of the segment
_MOST_SWITCHES = 8  # of one `where`, by the difference of its branches
_HALVINGS = 24
_SUDDEN = 100  # times the change of f on the two neighbouring pieces of equal length


@np.errstate(all="ignore")
def check_near(function: Function, witness: NearWitness, deadline: Deadline = NEVER) -> Check:
    """Whether the witness proves its claim for the function, under the witness's constraints."""
    try:
        if witness.function != function.digest:
            function = rewritten(function, deadline)
        require(witness.function == function.digest, "the witness is for another function")
        point, omitted = _enclosed(witness.point, function.dimension, "the point"), []
        if _violated_row(witness.constraints, witness.point, point) is not None:
            omitted = redundant_rows(witness.constraints, deadline)
            witness = replace(witness, constraints=without(witness.constraints, omitted))
        for claimed in witness.epsilon, witness.delta:
            require(_is_size(claimed), "epsilon and delta must be finite doubles, not negative")
        if witness.verdict == Nearness.NEAR_STATIONARY:
            _require_near(function, witness, deadline)
        else:
            _require_improvable(function, witness, deadline)
        require_no_jump(function, _enclosed(witness.x, function.dimension, "x"), point, deadline)
    except Invalid as error:
        return Check(False, str(error))
    return Check(True, describe_near(witness) + (f"; {omission_text(omitted)}" if omitted else ""))


def _require_near(function: Function, witness: NearWitness, deadline: Deadline) -> None:
    centre = Centre(function, witness.constraints, witness.point, deadline)
    slope = centre.bound(witness.radius, witness.slopes, witness.multipliers, witness.frozen)
    distance = distance_bound(witness.x, witness.point, witness.radius)
    require(slope.epsilon <= witness.epsilon, f"it proves only the slope {slope.epsilon:.3g}")
    require(distance <= witness.delta, f"it proves only the distance {distance:.3g}")


def _require_improvable(function: Function, witness: NearWitness, deadline: Deadline) -> None:
    require(witness.verdict == Nearness.IMPROVABLE, "the witness claims nothing")
    require(witness.epsilon > 0, "with epsilon 0, f need not be lower at the point")
    rate, distance = improvement(function, witness.constraints, witness.x, witness.point, deadline)
    require(rate >= witness.epsilon, f"f is proved to fall only at the rate {rate:.3g}")
    require(distance >= witness.delta, f"the point is only {distance:.3g} from x")


@np.errstate(all="ignore")
def improvement(
    function: Function, constraints: Constraints, x: Exact, point: Exact, deadline: Deadline = NEVER
) -> tuple[float, float]:
    """Lower bounds for (f(x) - f(point)) / |point - x| and |point - x|. x may be infeasible."""
    after = Centre(function, constraints, point, deadline).values[function.output]
    before = enclose(function, _enclosed(x, function.dimension, "x"), "at x", deadline)
    distance = _separation(x, point)
    rate = (before[function.output] - after) / distance
    return float(rate.lower()) if rate.is_finite() else -math.inf, float(distance.lower())


def distance_bound(x: Exact, point: Exact, radius: float) -> float:
    """|point - x| + radius, rounded up."""
    return total(above(_separation(x, point)), radius)


@np.errstate(all="ignore")
def _separation(x: Exact, point: Exact) -> Balls:
    return length(_enclosed(point, len(point), "the point") - _enclosed(x, len(point), "x"))


def describe_near(witness: NearWitness) -> str:
    count = len(witness.constraints)
    scope = (
        f"under {count} linear constraint{'s' * (count > 1)}" if count else "with no constraints"
    )
    point = "feasible point" if count else "point"
    epsilon, delta = float(witness.epsilon), float(witness.delta)
    if witness.verdict == Nearness.NEAR_STATIONARY:
        claim = f"some {point} within {delta!r} of x has slope at most {epsilon!r}"
    else:
        claim = (
            f"f is lower at a {point} at least {delta!r} from x, "
            f"by at least {epsilon!r} times its distance"
        )
    return f"{witness.verdict} {scope}: {claim}"


# The lemma


class SlopeBound(NamedTuple):
    gamma: float
    eta: float
    epsilon: float
    """gamma + eta / radius, rounded up."""
    residual: Floats
    """The midpoints of the gradient's enclosure."""
    undecided: dict[int, Mask]
    """For each kink's position, the entries of its argument that the box leaves open."""
    concave: bool
    """Whether a hull met an adjoint that a smaller radius would not shrink to 0."""


class Centre:
    """An exactly feasible point, with every node enclosed there in `values`."""

    @np.errstate(all="ignore")
    def __init__(
        self, function: Function, constraints: Constraints, point: Exact, deadline: Deadline = NEVER
    ) -> None:
        self.function, self.constraints = function, constraints
        self.point, self.deadline = point, deadline
        self.balls = _enclosed(point, function.dimension, "the point")
        row = _violated_row(constraints, point, self.balls)
        require(row is None, f"the point violates constraint {row}")
        self.values = enclose(function, self.balls, "at the point", deadline)

    @np.errstate(all="ignore")
    def box(self, radius: float) -> Box:
        require(_is_size(radius) and radius > 0, "the radius must be a positive double")
        return Box(self.function, self.balls, float(radius), self.deadline)

    @np.errstate(all="ignore")
    def bound(
        self,
        radius: float,
        slopes: Mapping[int, Floats],
        multipliers: Floats,
        frozen: Certificate | None = None,
    ) -> SlopeBound:
        """Some feasible point within `radius` has at most the slope `epsilon` of the result."""
        box, given = self.box(radius), self._by_kink(slopes)
        if isinstance(multipliers, np.ndarray) and not multipliers.size:
            multipliers = np.zeros(len(self.constraints))
        slack = slack_cost(self.constraints, self.balls, multipliers)
        undecided = {
            position: box.kinks[node].undecided.reshape(node.arguments[0].shape)
            for node, position in self.function.kinks.items()
        }

        def summed(gamma: float, etas: list[float], residual: Floats, concave: bool) -> SlopeBound:
            eta = total(*etas, slack)
            epsilon = above(Balls.of(eta) / float(radius) + gamma)
            epsilon = epsilon if epsilon < math.inf else math.inf  # not NaN, after an overflow
            return SlopeBound(gamma, eta, epsilon, residual, undecided, concave)

        if frozen is not None:
            model = Linearisation(box, self.values)
            gamma = model.gamma(self.constraints, multipliers, frozen)
            return summed(gamma, [model.change.eta], np.zeros(self.balls.shape), False)
        terms = Balls.of(self.constraints.entries) * multipliers[self.constraints.rows]
        normal = placed(terms, self.constraints.columns, self.balls.shape)

        def backward(pull: Callable[[Node, Balls, Floats | None, Values], Pulled]) -> SlopeBound:
            etas, concave = [], []

            def rule(node: Node, adjoint: Balls) -> Balls:
                pulled = pull(node, adjoint, given.get(node), self.values)
                etas.append(pulled.eta)
                concave.append(pulled.concave)
                return pulled.adjoint

            gradient = box.gradient({self.function.output: Balls.of(1.0)}, rule) + normal
            return summed(float(gradient.norm_bound()), etas, gradient.high, any(concave))

        plain = backward(lambda node, *rest: box.kinks[node].pull(*rest))
        merged = backward(Duplicates(box).pull) if plain.concave else plain
        return merged if merged.epsilon <= plain.epsilon else plain

    def _by_kink(self, slopes: Mapping[int, Floats]) -> dict[Node, Floats]:
        require(isinstance(slopes, Mapping), "the slopes must map positions to arrays")
        kinks = {position: node for node, position in self.function.kinks.items()}
        for position, given in slopes.items():
            require(position in kinks, f"there are slopes for {position!r}, which is no kink")
            shape = kinks[position].arguments[0].shape
            require_doubles(given, shape, f"the slopes of node {position}")
        return {kinks[position]: given for position, given in slopes.items()}


# Constraints


def _violated_row(constraints: Constraints, point: Exact, centre: Balls) -> int | None:
    """`centre` encloses the point. Balls decide most rows, and rationals the others."""
    _require_well_formed(constraints, len(point))
    if not len(constraints):
        return None
    levels = levels_at(constraints, centre)
    is_open = ~((constraints.lower < levels.lower()) & (levels.upper() < constraints.upper))
    exact = exact_levels(constraints, point, is_open)
    lower, upper = rationals(constraints.lower[is_open]), rationals(constraints.upper[is_open])
    violated = np.flatnonzero(is_open)[~((lower <= exact) & (exact <= upper))]
    return int(violated[0]) if len(violated) else None


def exact_levels(constraints: Constraints, point: Exact, is_wanted: Mask) -> Exact:
    """The values of some rows, in rationals."""
    cells, levels = is_wanted[constraints.rows], np.full(len(constraints), ZERO, object)
    used, places = np.unique(constraints.columns[cells], return_inverse=True)
    values, common = rationals(point[used]), gmpy2.mpz(1)
    if len(places) > 2 * len(used):  # one denominator spares a long gcd for every entry
        common = gmpy2.lcm(common, *{value.denominator for value in values})
    terms = rationals(constraints.entries[cells]) * (values * common)[places]
    np.add.at(levels, constraints.rows[cells], terms)
    return np.asarray(levels[is_wanted] / common)


def levels_at(constraints: Constraints, centre: Balls) -> Balls:
    terms = centre[constraints.columns] * constraints.entries
    return placed(terms, constraints.rows, (len(constraints),))


def slack_cost(constraints: Constraints, centre: Balls, multipliers: Floats) -> float:
    """What the multipliers add to eta."""
    require_doubles(multipliers, (len(constraints),), "the multipliers")
    used = multipliers != 0
    sides = np.where(multipliers > 0, constraints.upper, constraints.lower)[used]
    require(bool(np.isfinite(sides).all()), "a multiplier is on a side that its constraint lacks")
    return above((Balls.of(sides) - levels_at(constraints, centre)[used]) * multipliers[used])


def redundant_rows(constraints: Constraints, deadline: Deadline) -> list[int]:
    """Their left sides are exact combinations of equations that stay, and their right sides not.

    Small right sides come first and stay, so that a sum which must be 0 remains so.
    """
    is_equation = (constraints.lower == constraints.upper) & np.isfinite(constraints.lower)
    forms = row_forms(constraints, is_equation)
    sides = {row: Q(constraints.lower[row]) for row in forms}
    kept, found = list[tuple[int, Form, Form]](), []
    for row in sorted(forms, key=lambda r: abs(sides[r]) / max(map(abs, forms[r].values()))):
        form, shares = forms[row], {row: ONE}  # the form is this combination of the rows
        for column, other, its_shares in kept:
            if factor := form.get(column, ZERO) / other[column]:
                deadline.check()
                form = combination([(ONE, form), (-factor, other)])
                shares = combination([(ONE, shares), (-factor, its_shares)])
        terms = [share * sides[each] for each, share in shares.items()]
        if form:
            kept.append((min(form), form, shares))
        elif miss := abs(sum(terms, ZERO)):
            require(
                miss
                <= min(_LAST_PLACES * sum(map(abs, terms), ZERO), _MOST_MISS * abs(sides[row])),
                f"no point is feasible: the equations in {_listed(sorted(shares))} contradict "
                f"each other by {approximate(miss):.3g}, which is more than rounding",
            )
            found.append(row)
    return sorted(found)


def without(constraints: Constraints, rows: list[int]) -> Constraints:
    """These rows lose their sides, and all keep their numbers."""
    lower, upper = constraints.lower.copy(), constraints.upper.copy()
    lower[rows], upper[rows] = -np.inf, np.inf
    return replace(constraints, lower=lower, upper=upper)


def omission_text(rows: list[int]) -> str:
    return (
        "no point meets all equations exactly, so the claim leaves out what follows from the "
        f"others up to rounding: {_listed(rows)}"
    )


def _listed(rows: list[int]) -> str:
    numbers = ", ".join(map(str, rows[:6])) + ", ..." * (len(rows) > 6)
    return f"constraint{'s' * (len(rows) > 1)} {numbers}"


# Jumps


def switches(function: Function) -> list[Node]:
    return [node for node in function.nodes if node.name == "where" and node.arguments[0].varies]


@np.errstate(all="ignore")
def require_no_jump(function: Function, x: Balls, point: Balls, deadline: Deadline) -> None:
    if not (nodes := switches(function)):
        return

    def at(share: float) -> Values:
        return function.values(x + (point - x) * share if share else x, deadline)

    samples = at(0), at(0.5), function.values(point, deadline)
    for node in nodes:
        for entry in _suspects(node, samples):
            first, low, high = _part(node, 0, samples[0])[entry] > 0, 0.0, 1.0
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                is_before = (_part(node, 0, at(middle))[entry] > 0) == first
                low, high = (middle, high) if is_before else (low, middle)
            shares = 2 * low - high, low, high, 2 * high - low
            levels = [at(share)[function.output] for share in shares]
            before, across, after = (abs(float((levels[i + 1] - levels[i]).high)) for i in range(3))
            require(
                not across > _SUDDEN * np.nansum([before, after]),
                "f jumps between x and the point; state a barrier as bounds or constraints",
            )


def _suspects(node: Node, samples: tuple[Values, ...]) -> Iterator[int]:
    """The entries that switch, unless a parabola says that their branches agree where they do."""
    tests, first, other = (np.array([_part(node, i, s) for s in samples]) for i in range(3))
    t, gaps = tests[0] / (tests[0] - tests[2]), first - other
    weights = np.array([(1 - t) * (1 - 2 * t), 4 * t * (1 - t), t * (2 * t - 1)])
    jumps = np.nan_to_num(np.abs((weights * gaps).sum(axis=0)), nan=np.inf)
    allowed = _AGREEING * np.abs(gaps).max(axis=0) + _ROUNDING * np.abs(first).min(axis=0)
    entries = np.flatnonzero(((tests[0] > 0) != (tests[2] > 0)) & ~(jumps <= allowed))
    yield from entries[np.argsort(-jumps[entries])][:_MOST_SWITCHES]


def _part(node: Node, which: int, values: Values) -> np.ndarray:
    return np.broadcast_to(values[node.arguments[which]].high, node.shape).ravel()


# A witness may hold anything, so its arrays are inspected before they are used


def _enclosed(point: Exact, dimension: int, what: str) -> Balls:
    """A point of doubles or of rationals, once it is known to be one."""
    if not _is_array(point, (dimension,), "O"):
        require_doubles(point, (dimension,), what)
        return Balls.of(point)
    require(set(map(type, point)) <= {Q, Fraction, int}, f"{what} must be exact numbers")
    return Balls.of(rationals(point))


def require_doubles(array: Any, shape: tuple[int, ...], what: str) -> None:
    require(_is_array(array, shape, "d"), f"{what} must be doubles of shape {shape}")
    require(bool(np.isfinite(array).all()), f"{what} must be finite")


def _is_array(array: Any, shape: tuple[int, ...], codes: str) -> bool:
    """`codes` are NumPy's letters for types. A subclass, such as a masked array, is refused."""
    is_plain = type(array) in (np.ndarray, np.float64)
    return is_plain and array.shape == shape and array.dtype.char in codes


def _is_size(number: Any) -> bool:
    """Whether this is a finite number, not negative, that a double holds exactly."""
    is_double = isinstance(number, float) or (type(number) is int and abs(number) < 2**53)
    return is_double and 0 <= number < math.inf


def _require_well_formed(constraints: Constraints, dimension: int) -> None:
    require(isinstance(constraints, Constraints), "the constraints are of the wrong type")
    cells, count = np.size(constraints.entries), np.size(constraints.lower)
    require_doubles(constraints.entries, (cells,), "the entries of the constraints")
    for sides in constraints.lower, constraints.upper:
        require(_is_array(sides, (count,), "d"), "each constraint needs two doubles as its sides")
    for places, limit in (constraints.rows, count), (constraints.columns, dimension):
        require(
            _is_array(places, (cells,), "ilq"), "each constraint entry needs a row and a column"
        )
        is_inside = (places >= 0) & (places < limit)
        require(bool(is_inside.all()), "a constraint entry lies outside the matrix")
