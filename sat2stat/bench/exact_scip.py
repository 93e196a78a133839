"""The big-M program in whole numbers for SCIP's exact mode, and the meaning of SCIP's log."""

import math
import re

from solvers.backends.bigm import form_range, value_ranges
from solvers.kernel.deadline import Deadline
from solvers.kernel.errors import MissingExtraError
from solvers.kernel.forms import Form, plus
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ONE, Q
from stationarity.problems.notions import Verdict

COMMANDS = (
    "set exact enable TRUE",
    "set limits primal -1e-5",  # stop at the first clear descent; a slighter one is the optimum
    "set presolving milp maxrounds 0",  # in SCIP 10.1 it can loop forever on seven variables
    "read query.lp",
    "optimize",
    "quit",
)


def whole_program(model: Model, deadline: Deadline) -> str:
    """An LP file that minimises the model on the cube. No number in it is rounded."""
    ranges, concave = value_ranges(model, deadline), set(model.concave_nodes([model.output]))
    rows: list[str] = []
    binaries: list[str] = []
    for symbol, node in model.nodes.items():
        deadline.check()
        choices = arms(node)
        gaps = [plus({symbol: ONE}, -ONE, arm) for arm in choices]
        rows += [f"{_whole(gap)[0]} >= 0" for gap in gaps]
        if symbol not in concave:
            continue
        picks = [f"s{symbol}_{index}" for index in range(len(choices))]
        binaries += picks
        rows.append(f"{' + '.join(picks)} = 1")
        for arm, gap, pick in zip(choices, gaps, picks, strict=True):
            terms, scale = _whole(gap)
            slack = math.ceil(scale * (ranges[symbol][1] - form_range(arm, ranges)[0]))
            rows.append(f"{terms} {int(slack):+} {pick} <= {slack}")
    bounds = [
        f"{math.floor(low)} <= x{symbol} <= {math.ceil(high)}"
        for symbol, (low, high) in (dict.fromkeys(model.variables(), (-ONE, ONE)) | ranges).items()
    ]
    objective = ["Minimize", _whole(model.output)[0]]
    return "\n".join(
        [*objective, "Subject to", *rows, "Bounds", *bounds, "Binary", *binaries, "End", ""]
    )


def _whole(form: Form) -> tuple[str, int]:
    """A positive multiple of the form, a term on each line; and the factor."""
    scale = math.lcm(*(int(value.denominator) for value in form.values()))
    terms = (f"{'-' if v < 0 else '+'}{abs(v) * scale} x{symbol}" for symbol, v in form.items())
    return "\n".join(terms), scale


def verdict_in(log: str) -> Verdict:
    if "exact/enable = TRUE" not in log:
        raise MissingExtraError("this scip has no exact mode; install the one from conda-forge")
    if (least := re.search(r"Exact Primal Bound *: *([-+]?\d+(/\d+)?)\s", log)) is None:
        return Verdict.UNKNOWN
    if Q(least[1]) < 0:
        return Verdict.NOT_STATIONARY
    return Verdict.STATIONARY if "[optimal solution found]" in log else Verdict.UNKNOWN
