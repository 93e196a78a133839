"""The descent question as a VNN-LIB property: Y <= -1 somewhere on a box.

Verifiers have no strict inequality. The function is positively homogeneous, so any descent reaches
-1 on a large enough box; the work is in proving how large.
"""

import math
from functools import partial

from sat2stat.exporters.scaling import node_sizes
from solvers.engines import Descent, load_engine
from solvers.kernel.deadline import Deadline, OutOfTime
from solvers.kernel.errors import Undecided
from solvers.kernel.forms import Form, plus, primitive
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE, ZERO, Q
from solvers.runtime.watchdog import enforce

LARGEST_BOX = 2**16  # beyond this, a verifier's tolerances come near the margin of 1
_LARGEST_TERM = 2**20  # and beyond this, so does the rounding of float32
_SEARCH_SECONDS = 5
_UNFOLDING_WORK = 50  # for each nonzero of the model

# Recognises a property of ours: a box around the origin, and a bound on the one output.
MARK = (
    rb"\A(?:;.*\n)*+(?:\(declare-const \w+ Real\)\n)++"
    rb"(?:\(assert \(>= X_\d+ -([^)]+)\)\)\n\(assert \(<= X_\d+ \1\)\)\n)*"
    rb"\(assert \(<=? Y_0 (?:0\.0|-[^)]+)\)\)\n\Z"
)


def property_text(dimension: int, side: int, *, is_proved: bool) -> bytes:
    inputs = [f"X_{index}" for index in range(dimension)]
    lines = [] if is_proved else [f"; {caveat(side)}"]
    lines += [f"(declare-const {name} Real)" for name in (*inputs, "Y_0")]
    lines += [f"(assert (>= {name} -{side}.0))\n(assert (<= {name} {side}.0))" for name in inputs]
    return "\n".join([*lines, "(assert (<= Y_0 -1.0))", ""]).encode()


def caveat(side: int) -> str:
    return (
        "no practical box is proved large enough: sat shows descent, but unsat only shows "
        f"that the network stays above -1/{side} on the unit box"
    )


def widest_box(model: Model) -> int:
    """The largest half-width on which rounding stays far below the margin."""
    sizes = node_sizes(model)
    largest = max((abs(v) * sizes.get(s, ONE) for s, v in model.output.items()), default=ONE)
    return max(1, min(LARGEST_BOX, int(_LARGEST_TERM / (largest or ONE))))


def sufficient_box(model: Model, widest: int) -> int | None:
    """A half-width within which the model reaches -1 if it is negative anywhere."""
    box = _by_signs(model) or _by_extreme_rays(model)
    if box is not None and box <= widest:
        return max(1, math.ceil(box))
    return widest if _is_enough(model, widest) else None


def _is_enough(model: Model, side: int) -> bool:
    """By the exact search. The side was chosen before it, and so gives no answer away."""
    deadline = Deadline(_SEARCH_SECONDS)
    try:
        found = enforce(partial(load_engine("search"), model, deadline, prove=False), deadline)
    except (OutOfTime, Undecided):
        return False
    if not isinstance(found, Descent):
        return found.exact
    return bool(side * model(found.direction) <= -max(map(abs, found.direction.values())))


def _by_signs(model: Model) -> Q | None:
    """For a maximum of sums of terms in one variable each, none of which is ever positive.

    A sum is negative when one of its terms is, so only the signs of the variables matter.
    A maximum may be written with abs, so it is unfolded: p + abs(z) = max(p + z, p - z).
    """
    simple = {s for s, node in model.nodes.items() if model.is_flat(s) and len(node[0]) == 1}
    sums, values, work = [model.output], list[Q](), _UNFOLDING_WORK * model.nonzeros()
    while sums:
        form = sums.pop()
        if (top := max(form.keys() - simple, default=-1)) >= model.dimension:
            choices = arms(model.nodes[top])
            if form[top] < 0 or (work := work - len(form) * len(choices)) < 0:
                return None
            rest = {symbol: value for symbol, value in form.items() if symbol != top}
            sums += [plus(rest, form[top], arm) for arm in choices]
            continue
        ends: dict[tuple[int, int], Q] = {}
        for symbol, value in form.items():
            is_kink = symbol in simple
            ((variable, scale),) = model.nodes[symbol][0].items() if is_kink else [(symbol, ONE)]
            for sign in (1, -1):
                term = value * (abs(scale) if is_kink else sign)
                ends[variable, sign] = ends.get((variable, sign), ZERO) + term
        values += [value for value in ends.values() if value]
    return -1 / max(values) if values and max(values) < 0 else None


def _by_extreme_rays(model: Model) -> Q | None:
    """Within an orthant each piece is a pointed cone, so descent shows on an extreme ray.

    The entries of such a ray are minors of n - 1 integer normals, which Hadamard's inequality
    bounds. The value there is a multiple of one over the gradient's denominator.
    """
    gradients: dict[int, tuple[Q, int]] = {}  # a bound on the 1-norm, and a common denominator

    def gradient(form: Form) -> tuple[Q, int]:
        terms = [(value, *gradients.get(symbol, (ONE, 1))) for symbol, value in form.items()]
        return (
            sum((abs(value) * norm for value, norm, _ in terms), ZERO),
            math.lcm(*{value.denominator * below for value, _, below in terms}),
        )

    squares: list[Q] = []
    for symbol, node in model.nodes.items():
        norms, denominators = zip(*map(gradient, node), strict=True)
        norm, denominator = gradients[symbol] = max(norms), math.lcm(*denominators)
        if denominator > LARGEST_BOX:
            return None
        if model.is_flat(symbol):
            squares.append(sum((value * value for value in primitive(node[0]).values()), ZERO))
        else:  # where two arms tie, the normal is their difference
            squares += [(min(2, len(node)) * norm * denominator) ** 2] * max(1, len(node) - 1)
    product = ONE
    for square in sorted(squares, reverse=True)[: max(0, len(model.variables()) - 1)]:
        if (product := product * max(ONE, square)) > LARGEST_BOX**2:
            return None
    return Q(math.isqrt(math.floor(product)) * gradient(model.output)[1])
