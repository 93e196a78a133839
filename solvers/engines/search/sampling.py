"""A quick floating-point hunt for descent, before the exact search pays for an LP."""

import numpy as np

from solvers.backends.highs import Floats
from solvers.engines.farkas import rounded_descent
from solvers.kernel.forms import Form
from solvers.kernel.model import Model
from solvers.kernel.rational import approximate

_MOST_NODES = 200
_MOST_VARIABLES = 200
_POINTS, _SURVIVORS, _ROUNDS = 256, 16, 8


def sampled_descent(model: Model) -> Form | None:
    """Evaluate random unit directions, and sample again ever closer to the lowest ones."""
    variables = model.variables()
    arms = sum(map(len, model.nodes.values()))
    if not 0 < len(variables) <= _MOST_VARIABLES or arms > _MOST_NODES:
        return None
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
        points = centres + generator.normal(size=centres.shape) * 0.6**round_number / len(variables)
        values[: len(variables)] = points = points / np.linalg.norm(points, axis=0)
        with np.errstate(all="ignore"):
            for index, table in tables.items():
                levels = table @ values
                values[index] = np.abs(levels[0]) if len(table) == 1 else levels.max(axis=0)
            heights = output @ values
        lowest = np.argsort(heights)[:_SURVIVORS]
        if heights[lowest[0]] < 0:
            return rounded_descent(model, variables, points[:, lowest[0]])
        centres = np.repeat(points[:, lowest], _POINTS // _SURVIVORS, axis=1)
    return None
