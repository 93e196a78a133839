"""The big-M program of a model on the box [-1, 1]^n, in PuLP."""

import math
from collections.abc import Sequence
from typing import Any

import pulp

from solvers.kernel.deadline import NEVER, Deadline
from solvers.kernel.forms import Form
from solvers.kernel.model import Model, arms
from solvers.kernel.rational import ZERO, Q, approximate


def value_ranges(model: Model, deadline: Deadline = NEVER) -> dict[int, tuple[Q, Q]]:
    """Bounds on each node over the box, by interval arithmetic."""
    ranges: dict[int, tuple[Q, Q]] = {}
    for symbol, node in model.nodes.items():
        deadline.check()
        lows, highs = zip(*(form_range(arm, ranges) for arm in arms(node)), strict=True)
        ranges[symbol] = (max(*lows, ZERO) if len(node) == 1 else max(lows), max(highs))
    return ranges


def form_range(form: Form, ranges: dict[int, tuple[Q, Q]]) -> tuple[Q, Q]:
    low = high = ZERO
    for symbol, coefficient in form.items():
        ends = [coefficient * end for end in ranges.get(symbol, (-1, 1))]
        low, high = low + min(ends), high + max(ends)
    return low, high


def big_m_program(
    model: Model,
    deadline: Deadline = NEVER,
    *,
    whole_bounds: bool = False,
    constraints: Sequence[Form] = (),
) -> tuple[Any, dict[int, Any]]:
    """A program that minimises the model where no constraint is above 0, and its variables.

    A node that occurs only convexly gets an epigraph and no binary. `whole_bounds` rounds bounds
    and big-M constants outward to integers, which a text file holds exactly.
    """
    program = pulp.LpProblem("descent", pulp.LpMinimize)
    ranges = value_ranges(model, deadline)

    def up(bound: Q) -> float:
        return approximate(Q(math.ceil(bound)) if whole_bounds else bound)

    used = sorted({*model.variables()}.union(*map(model.linear_part, constraints)))
    unknowns = {symbol: program.add_variable(f"d{symbol}", -1, 1) for symbol in used}
    for symbol, (low, high) in ranges.items():
        unknowns[symbol] = program.add_variable(f"t{symbol}", -up(-low), up(high))

    def linear(form: Form) -> Any:
        deadline.check()
        return pulp.lpSum(approximate(value) * unknowns[symbol] for symbol, value in form.items())

    program += linear(model.output)
    for row in filter(None, constraints):
        program += linear(row) <= 0
    concave = set(model.concave_nodes([model.output, *constraints]))
    for symbol, node in model.nodes.items():
        choices = arms(node)
        for arm in choices:
            program += unknowns[symbol] >= linear(arm)
        if symbol not in concave:
            continue
        picks = [
            program.add_variable(f"s{symbol}_{index}", 0, 1, pulp.LpInteger)
            for index in range(1 if len(choices) == 2 else len(choices))
        ]
        if len(choices) == 2:
            picks.append(1 - picks[0])
        else:
            program += pulp.lpSum(picks) == 1
        for arm, pick in zip(choices, picks, strict=True):
            slack = up(ranges[symbol][1] - form_range(arm, ranges)[0])
            program += unknowns[symbol] <= linear(arm) + slack * (1 - pick)
    return program, unknowns
