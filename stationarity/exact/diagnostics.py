"""Facts about a problem that go with its verdict. They come after it, and may be skipped."""

import copy
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from solvers.exact.qualification import is_abs_normal, satisfies_likq
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import InputError
from solvers.kernel.forms import Form, dense, dot
from solvers.kernel.model import CONSTANT, Model, abs_normal, arms
from solvers.kernel.rational import ONE, Q, approximate, spell
from stationarity.exact.check.constrained import has_constraints
from stationarity.exact.span_qualification import neurons, regularity_of
from stationarity.files.arrays import vector_of
from stationarity.problems import AbsLinear, AbsNormal, Problem, Program, TwoLayer
from stationarity.problems.abs_linear import is_rounding, missed_nodes
from stationarity.problems.base import PiecewiseLinear
from stationarity.problems.graph import unrounded
from stationarity.problems.linearisation import ChainRule
from stationarity.problems.notions import Notion, Verdict

SAY_WHICH = 'write them exactly, as in "1/10", or ask about the doubles with floats="binary"'
_TYPED_DIGITS = 12  # a computed double is so short only by rare chance
_LIKQ_NONZEROS = 1_000_000  # a side remark may not cost more memory than most verdicts


class Report(NamedTuple):
    """`find` gets what the test has of the local model and a descent. `fields` are None without."""

    name: str
    fields: tuple[str, ...]
    find: Callable[[Any, Model | None, Form | None, Deadline], dict[str, Any]]


def _signature(problem: AbsLinear, _: object, direction: Form | None, __: object) -> dict[str, Any]:
    return {} if direction is None else {"signature": list(problem.signature(direction))}


def _likq(problem: Problem, model: Model | None, _: object, deadline: Deadline) -> dict[str, Any]:
    model = model or problem.local_model(deadline)
    if not is_abs_normal(model):
        if sum(max(1, len(node) - 1) for node in model.nodes.values()) > model.dimension:
            return {"likq": False}
        model = abs_normal(model, _LIKQ_NONZEROS)
    return {"likq": satisfies_likq(model, deadline)}


def _spans(problem: TwoLayer, _: object, __: object, deadline: Deadline) -> dict[str, Any]:
    found = regularity_of(problem, neurons(problem, deadline), 0, deadline)
    failures = [{"neuron": f.neuron, "vector": [*map(spell, f.vector)]} for f in found.failures]
    holds = {name: getattr(found, name) for name in ("sq", "sq_as_printed", "liad")}
    return holds | {"sq_failures": failures}


REPORTS = {
    "signature": Report("the signature", (), _signature),
    "likq": Report("the LIKQ report", ("likq",), _likq),
    "sq": Report("the SQ report", ("sq", "liad"), _spans),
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


def unrounded_program(problem: Problem) -> Problem | None:
    """A program with its floats as the numbers that they seem to mean, unless that is the same."""
    if not isinstance(problem, Program):
        return None
    point = vector_of(problem, "point").form
    meant = {index: unrounded(value) for index, value in point.items()}
    if problem._unrounded is None and meant == point:
        return None
    other = copy.copy(problem._unrounded or problem)
    other.point = tuple(dense(meant, problem.dimension))
    return other


def rounding_notes(problem: Problem, deadline: Deadline, doubts_floats: bool) -> list[str]:
    """A note if the point looks like a solver's answer: beside kinks, but not on them."""
    # No rounding leads to the origin, where the largest problems are tested.
    if vector_of(problem, "point").is_zero:
        return []
    count, tool = 0, "snap" if has_constraints(problem) else "certify"
    if isinstance(problem, TwoLayer):
        tool = "certify_network"
        for weights in problem.W.rows:
            deadline.check()
            count += sum(is_rounding(dot(row, weights), row, weights) for row in problem.X.rows)
    elif isinstance(problem, PiecewiseLinear | Program):
        # A solver's error in one coordinate is relative to the largest.
        least = max(map(abs, vector_of(problem, "point").form.values()))
        count = sum(1 for _ in missed_nodes(*_kinks(problem, deadline), least, deadline))
    if not count:
        return []
    if (
        doubts_floats
        and not isinstance(problem, Program)
        and _is_on_kink_as_typed(problem, deadline)
    ):
        raise InputError(
            "the point is on a kink if floats such as 0.1 mean the decimals that they spell, and "
            f"off it if they mean doubles; {SAY_WHICH}"
        )
    kinks = "1 kink lies" if count == 1 else f"{count:,} kinks lie"
    return [
        f"{kinks} within rounding of the point but not on it, and this test is of the exact "
        f"point; to ask whether a stationary point is near, use sat2stat.{tool}"
    ]


def _kinks(problem: Any, deadline: Deadline) -> tuple[Model, Form]:
    """A program's tests and constraints are kinks too, and its point gives every node a value."""
    point = vector_of(problem, "point").form
    if isinstance(problem, PiecewiseLinear):
        return problem.model(deadline), point
    graph, operations, size = problem._graph, problem._operations, problem.dimension
    nodes = {symbol: node for symbol, node in graph.nodes.items() if symbol not in operations}
    forms = [graph.nodes[symbol][0] for symbol, name in operations.items() if name == "where"]
    forms += [constraint.form for constraint in problem.constraints]
    nodes.update(enumerate(((form,) for form in forms), size + len(graph.nodes)))
    if nodes:
        chain = ChainRule(graph, operations, {}, point, differentiates=False)
        point = point | chain.approximate_values()
    return Model(size, nodes, {}), point


def _is_on_kink_as_typed(problem: Problem, deadline: Deadline) -> bool:
    """Whether the decimals behind the doubles put the point on a kink that the doubles miss."""
    if isinstance(problem, TwoLayer):
        samples = [(row, _as_typed(row)) for row in problem.X.rows]
        for weights in problem.W.rows:
            deadline.check()
            meant = _as_typed(weights)
            if any(not dot(typed, meant) and dot(row, weights) for row, typed in samples):
                return True
        return False
    model, point = _kinks(problem, deadline)
    values, meant = model.values(point), _as_typed(point) | {CONSTANT: ONE}
    for symbol, node in model.nodes.items():
        deadline.check()
        own = [dot(arm, values) for arm in arms(node)]
        levels = [dot(_as_typed(arm), meant) for arm in arms(node)]
        meant[symbol] = max(levels)
        if levels.count(meant[symbol]) > own.count(values[symbol]):
            return True
    return False


def _as_typed(form: Form) -> Form:
    """Each double that prints as a short decimal, such as 0.1, becomes that decimal."""

    def typed(number: Q) -> Q:
        double = approximate(number)
        text = f"{double:.{_TYPED_DIGITS}g}"
        is_short = math.isfinite(float(text)) and Q(float(text)) == number
        return Q(Fraction(text)) if is_short else number

    return {symbol: typed(number) for symbol, number in form.items()}
