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
from stationarity.problems import AbsLinear, AbsNormal, Problem, Program, TwoLayer
from stationarity.problems.abs_linear import is_rounding, missed_nodes
from stationarity.problems.base import PiecewiseLinear
from stationarity.problems.linearisation import ChainRule
from stationarity.problems.notions import Notion, Verdict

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


def scope_notes(problem: Problem, notion: Notion, verdict: Verdict) -> list[str]:
    """What a verdict does not say."""
    if isinstance(problem, AbsNormal):
        about = "this is about the abs-normal form"
        if notion in (Notion.CLARKE, Notion.LIMITING):
            return [
                f"{about}; the function that it linearises may have a larger {notion.label} set, "
                "so not-stationary and lower bounds carry over to it only under LIKQ"
            ]
        return [f"{about}, and holds to first order for the function that it linearises"]
    is_curved = isinstance(problem, Program) and bool(problem._operations)
    if is_curved and verdict == Verdict.STATIONARY and notion != Notion.SHARP:
        return ["with smooth pieces, a stationary point need not be a local minimum"]
    return []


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
    elif isinstance(problem, PiecewiseLinear | Program):
        point = vector_of(problem, "point").form
        # A solver's error in one coordinate is relative to the largest.
        least = max(map(abs, point.values()), default=ZERO)
        if isinstance(problem, PiecewiseLinear):
            model = problem.model(deadline)
        elif (model := _switches(problem)).nodes:
            point = _with_nodes(problem, dict)
        count = sum(1 for _ in missed_nodes(model, point, least, deadline))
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


def _switches(problem: Program) -> Model:
    """The kinks, and as further ones the tests and constraints. Smooth nodes need given values."""
    graph, operations = problem._graph, problem._operations
    nodes = {symbol: node for symbol, node in graph.nodes.items() if symbol not in operations}
    forms = [graph.nodes[symbol][0] for symbol, name in operations.items() if name == "where"]
    forms += [constraint.form for constraint in problem.constraints]
    nodes.update(enumerate(((form,) for form in forms), graph.dimension + len(graph.nodes)))
    return Model(graph.dimension, nodes, {})


def _with_nodes(problem: Program, read: Callable[[Form], Form]) -> Form:
    """The point and the nodes' values, with all numbers as `read` takes them."""
    nodes = {symbol: tuple(map(read, node)) for symbol, node in problem._graph.nodes.items()}
    graph, point = Model(problem.dimension, nodes, {}), read(vector_of(problem, "point").form)
    chain = ChainRule(graph, problem._operations, {}, point, differentiates=False)
    return point | chain.approximate_values()


def _is_on_kink_as_typed(problem: Problem, deadline: Deadline) -> bool:
    if isinstance(problem, Program):
        point, meant = _with_nodes(problem, dict), _with_nodes(problem, as_typed)
        return ties_as_typed(_switches(problem), point, deadline, meant)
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


def ties_as_typed(model: Model, point: Form, deadline: Deadline, meant: Form | None = None) -> bool:
    """Whether the decimals behind the doubles put the point on a kink that the doubles miss."""
    values, meant = model.values(point), {**(meant or as_typed(point)), CONSTANT: ONE}
    for symbol, node in model.nodes.items():
        deadline.check()
        own, typed = [dot(arm, values) for arm in node], [dot(as_typed(a), meant) for a in node]
        if len(node) == 1:
            own, typed = [own[0], -own[0]], [typed[0], -typed[0]]
        meant[symbol] = max(typed)
        if typed.count(meant[symbol]) > own.count(values[symbol]):
            return True
    return False
