"""The descent question as a VNN-LIB property: Y <= -1 somewhere on a box.

Verifiers have no strict inequality. The function is positively homogeneous, so any descent reaches
-1 on a large enough box; the work is in proving how large.
"""

import math

from solvers.kernel.forms import Form, primitive
from solvers.kernel.model import Model
from solvers.kernel.rational import ONE, ZERO, Q

LARGEST_BOX = 2**16  # beyond this, a verifier's tolerances come near the margin of 1

# Recognises a property of ours: a box around the origin, and a bound on the one output.
MARK = (
    rb"\A(?:;.*\n)*+(?:\(declare-const \w+ Real\)\n)++"
    rb"(?:\(assert \(>= X_\d+ -([^)]+)\)\)\n\(assert \(<= X_\d+ \1\)\)\n)*"
    rb"\(assert \(<=? Y_0 (?:0\.0|-[^)]+)\)\)\n\Z"
)


def property_text(dimension: int, box: int | None) -> bytes:
    """The property on a box that is proved large enough; for None, on the largest, with a note."""
    inputs, side = [f"X_{index}" for index in range(dimension)], box or LARGEST_BOX
    lines = [f"; {caveat()}"] if box is None else []
    lines += [f"(declare-const {name} Real)" for name in (*inputs, "Y_0")]
    lines += [f"(assert (>= {name} -{side}.0))\n(assert (<= {name} {side}.0))" for name in inputs]
    return "\n".join([*lines, "(assert (<= Y_0 -1.0))", ""]).encode()


def caveat() -> str:
    return (
        "no practical box is proved large enough: sat shows descent, but unsat only shows "
        f"that no slope on the unit box reaches -1/{LARGEST_BOX}"
    )


def sufficient_box(model: Model) -> int | None:
    """A half-width within which the model reaches -1 if it is negative anywhere."""
    box = _by_signs(model) or _by_extreme_rays(model)
    return None if box is None or box > LARGEST_BOX else max(1, math.ceil(box))


def _by_signs(model: Model) -> Q | None:
    """For a maximum of sums of terms in one variable each, none of which is ever positive.

    A sum is negative when one of its terms is, so only the signs of the variables matter.
    """
    sums, weight = [model.output], ONE
    if len(model.output) == 1:
        ((top, factor),) = model.output.items()
        if factor > 0 and len(model.nodes.get(top, ())) > 1:
            sums, weight = list(model.nodes[top]), factor
    values = []
    for form in sums:
        ends: dict[tuple[int, int], Q] = {}
        for symbol, value in form.items():
            is_kink = symbol in model.nodes
            if is_kink and not (model.is_flat(symbol) and len(model.nodes[symbol][0]) == 1):
                return None
            ((variable, scale),) = model.nodes[symbol][0].items() if is_kink else [(symbol, ONE)]
            for sign in (1, -1):
                term = value * (abs(scale) if is_kink else sign)
                ends[variable, sign] = ends.get((variable, sign), ZERO) + term
        values += [value for value in ends.values() if value]
    return -1 / (weight * max(values)) if values and max(values) < 0 else None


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
