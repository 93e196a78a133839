"""Facts about a problem that go with its verdict. They come after it, and may be skipped."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from solvers.exact.qualification import is_abs_normal, satisfies_likq
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dot
from solvers.kernel.model import CONSTANT, Model, abs_normal
from solvers.kernel.rational import ONE, ZERO, Q, approximate, spell
from stationarity.exact.span_qualification import neurons, regularity_of
from stationarity.files.arrays import vector_of
from stationarity.problems import AbsLinear, Problem, TwoLayer
from stationarity.problems.abs_normal import is_rounding, missed_nodes
from stationarity.problems.base import PiecewiseLinear

_TYPED_DIGITS = 12  # a computed double is so short only by rare chance
_LIKQ_NONZEROS = 1_000_000  # a side remark may not cost more memory than most verdicts


@dataclass
class PartialResult:
    """What the test has made already, as far as it came."""

    model: Model | None = None
    direction: Form | None = None


class Report(NamedTuple):
    """`fill` writes into the details; `fields` stay None there if it is skipped."""

    name: str
    fields: tuple[str, ...]
    fill: Callable[[dict[str, Any], Any, PartialResult, Deadline], None]


def _signature(
    details: dict[str, Any], problem: AbsLinear, found: PartialResult, _: Deadline
) -> None:
    if found.direction is not None:
        details["signature"] = list(problem.signature(found.direction))


def _likq(
    details: dict[str, Any], problem: Problem, found: PartialResult, deadline: Deadline
) -> None:
    model = found.model or problem.local_model(deadline)
    if is_abs_normal(model):
        details["likq"] = satisfies_likq(model, deadline)
        return
    switches = sum(max(1, len(node) - 1) for node in model.nodes.values())
    details["likq"] = switches <= model.dimension and satisfies_likq(
        abs_normal(model, _LIKQ_NONZEROS), deadline
    )


def _spans(
    details: dict[str, Any], problem: TwoLayer, _: PartialResult, deadline: Deadline
) -> None:
    report = regularity_of(problem, neurons(problem, deadline), 0, deadline)
    details |= {
        "sq": report.sq,
        "sq_as_printed": report.sq_as_printed,
        "liad": report.liad,
        "sq_failures": [
            {"neuron": failure.neuron, "vector": [spell(entry) for entry in failure.vector]}
            for failure in report.failures
        ],
    }


def rounding_notes(problem: Problem, deadline: Deadline, doubts_floats: bool) -> list[str]:
    """A note if the point looks like a solver's answer: beside kinks, but not on them."""
    # No rounding leads to the origin, where the largest problems are tested.
    if vector_of(problem, "point").is_zero:
        return []
    count, tool = 0, "certify"
    if isinstance(problem, TwoLayer):
        tool = "certify_network"
        for weights in problem.W.rows:
            deadline.check()
            count += sum(is_rounding(dot(row, weights), row, weights) for row in problem.X.rows)
    elif isinstance(problem, PiecewiseLinear):
        point = vector_of(problem, "point").form
        # A solver's error in one coordinate is relative to the largest.
        least = max(map(abs, point.values()), default=ZERO)
        count = sum(1 for _ in missed_nodes(problem.model(deadline), point, least, deadline))
    if not count:
        return []
    if doubts_floats and _is_on_kink_as_typed(problem, deadline):
        raise InputError(
            "the point is on a kink if floats such as 0.1 mean the decimals that they spell, and "
            'off it if they mean doubles; write them exactly, as in "1/10", or ask about the '
            'doubles with floats="binary"'
        )
    kinks = "1 kink lies" if count == 1 else f"{count:,} kinks lie"
    return [
        f"{kinks} within rounding of the point but not on it, and this test is of the exact "
        f"point; to ask whether a stationary point is near, use sat2stat.{tool}"
    ]


def _is_on_kink_as_typed(problem: Problem, deadline: Deadline) -> bool:
    if isinstance(problem, PiecewiseLinear):
        return ties_as_typed(problem.model(deadline), vector_of(problem, "point").form, deadline)
    assert isinstance(problem, TwoLayer)
    samples = [(row, as_typed(row)) for row in problem.X.rows]
    for weights in problem.W.rows:
        deadline.check()
        typed = as_typed(weights)
        if any(not dot(meant, typed) and dot(row, weights) for row, meant in samples):
            return True
    return False


REPORTS = {
    "signature": Report("the signature", (), _signature),
    "likq": Report("the LIKQ report", ("likq",), _likq),
    "sq": Report("the SQ report", ("sq", "liad"), _spans),
}


def as_typed(form: Form) -> Form:
    """Each double that prints as a short decimal, such as 0.1, becomes that decimal."""

    def typed(number: Q) -> Q:
        double = approximate(number)
        text = f"{double:.{_TYPED_DIGITS}g}"
        is_short = math.isfinite(float(text)) and Q(float(text)) == number
        return Q(Fraction(text)) if is_short else number

    return {symbol: typed(number) for symbol, number in form.items()}


def ties_as_typed(model: Model, point: Form, deadline: Deadline) -> bool:
    """Whether the decimals behind the doubles put the point on a kink that the doubles miss."""
    values, meant = model.values(point), {**as_typed(point), CONSTANT: ONE}
    for symbol, node in model.nodes.items():
        deadline.check()
        own, typed = [dot(arm, values) for arm in node], [dot(as_typed(a), meant) for a in node]
        if len(node) == 1:
            own, typed = [own[0], -own[0]], [typed[0], -typed[0]]
        meant[symbol] = max(typed)
        if typed.count(meant[symbol]) > own.count(values[symbol]):
            return True
    return False
