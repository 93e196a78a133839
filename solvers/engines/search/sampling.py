"""A quick floating-point hunt for descent, on small blocks.

Random unit directions are evaluated, and new ones are drawn ever closer to the lowest. A negative
one is rounded and checked exactly, so a direction is always right, and finding none means nothing.
"""

import numpy as np

from solvers.engines import Descent
from solvers.engines.farkas import rounded_descent
from solvers.engines.search.route import Attempt, GaveUp, Outcome, Route, in_one_step
from solvers.kernel.array_types import Floats
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form
from solvers.kernel.model import Model
from solvers.kernel.rational import approximate

_MOST_ARMS = 200  # the hunt uses dense tables, and chance does little in high dimension
_MOST_VARIABLES = 200
_POINTS, _SURVIVORS, _ROUNDS = 256, 16, 8  # together a few milliseconds
_SHRINK = 0.6  # of the spread, in each round


def _is_small(block: Model, _: Deadline) -> bool:
    arms = len(block.table.rows) - 1
    return arms <= _MOST_ARMS and 0 < len(block.variables()) <= _MOST_VARIABLES


def _hunt(attempt: Attempt) -> Outcome:
    model = attempt.block
    variables = model.variables()
    place = {symbol: index for index, symbol in enumerate([*variables, *model.nodes])}

    def rows(*forms: Form) -> Floats:
        table = np.zeros((len(forms), len(place)))
        for index, form in enumerate(forms):
            table[index, [place[symbol] for symbol in form]] = list(map(approximate, form.values()))
        return table

    tables = {place[symbol]: rows(*node) for symbol, node in model.nodes.items()}
    output = rows(model.output)[0]
    generator = np.random.default_rng(0)
    centres = np.zeros((len(variables), _POINTS))
    for round_number in range(_ROUNDS):
        values = np.zeros((len(place), _POINTS))
        points = centres + generator.normal(size=centres.shape) * _SHRINK**round_number / len(
            variables
        )
        values[: len(variables)] = points = points / np.linalg.norm(points, axis=0)
        with np.errstate(all="ignore"):
            for index, table in tables.items():
                levels = table @ values
                values[index] = np.abs(levels[0]) if len(table) == 1 else levels.max(axis=0)
            heights = output @ values
        lowest = np.argsort(heights)[:_SURVIVORS]
        if heights[lowest[0]] < 0:
            direction = rounded_descent(model, variables, points[:, lowest[0]])
            return GaveUp() if direction is None else Descent(direction)
        centres = np.repeat(points[:, lowest], _POINTS // _SURVIVORS, axis=1)
    return GaveUp()


ROUTE = Route("sampling", _is_small, in_one_step(_hunt))
