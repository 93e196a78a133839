"""Facts about a problem that go with its verdict. They come after it, and may be skipped."""

from collections.abc import Callable
from typing import Any, NamedTuple

from solvers.exact.qualification import satisfies_likq
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.model import abs_normal
from solvers.kernel.rational import spell
from stationarity.paper.kinks import neurons
from stationarity.paper.regularity import regularity_of
from stationarity.problems import AbsLinear, Problem, TwoLayer

_LIKQ_NONZEROS = 1_000_000  # a side remark may not cost more memory than most verdicts


class Report(NamedTuple):
    """`fill` writes into the details; `fields` stay None there if it is skipped."""

    name: str
    fields: tuple[str, ...]
    fill: Callable[[dict[str, Any], Any, Form | None, Deadline], None]


def _signature(
    details: dict[str, Any], problem: AbsLinear, direction: Form | None, _: Deadline
) -> None:
    if direction is not None:
        details["signature"] = list(problem.signature(direction))


def _likq(details: dict[str, Any], problem: Problem, _: Form | None, deadline: Deadline) -> None:
    model = problem.local_model(deadline)
    switches = sum(max(1, len(node) - 1) for node in model.nodes.values())
    details["likq"] = switches <= model.dimension and satisfies_likq(
        abs_normal(model, _LIKQ_NONZEROS), deadline
    )


def _spans(details: dict[str, Any], problem: TwoLayer, _: Form | None, deadline: Deadline) -> None:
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


REPORTS = {
    "signature": Report("the signature", (), _signature),
    "likq": Report("the LIKQ report", ("likq",), _likq),
    "sq": Report("the SQ report", ("sq", "liad"), _spans),
}
