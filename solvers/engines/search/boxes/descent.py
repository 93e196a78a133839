"""Local search for descent, from a low point on a face of the box.

While no switch changes its sign the goal is linear, so one linear program finds the lowest point
of that cell. It lies on some kinks, and the search goes on across them. Descent that is far too
slight for the rule's grid is found this way, since the weights here are not rounded to it.
"""

from collections.abc import Generator, Sequence

import numpy as np

from solvers.backends.highs import ConeProgram
from solvers.engines.farkas import rounded_descent
from solvers.kernel.array_types import Floats
from solvers.kernel.boxes import Network
from solvers.kernel.deadline import Deadline
from solvers.kernel.forms import Form, primitive
from solvers.kernel.model import Model
from solvers.kernel.rational import Q

_NEGLIGIBLE = 1e-10  # for values whose typical size is 1


class LocalSearch:
    def __init__(
        self, block: Model, forms: Sequence[Form], scales: Sequence[Q], network: Network
    ) -> None:
        self._network, self._variables = network, block.variables()
        self._block, self._scales = block, dict(zip(self._variables, scales, strict=False))
        weights = np.zeros(network.weights.shape)
        for k, form in enumerate(forms):
            weights[k, list(form)] = [float(c * scales[i] / scales[k]) for i, c in form.items()]
        self._weights = weights[np.ix_(np.append(network.numbers, network.size), network.numbers)]
        self.cell_work = 1000 + 3 * network.size * network.dimension
        self._random = np.random.default_rng(0)

    def descend(
        self, point: Floats, cells: int, deadline: Deadline
    ) -> Generator[float, None, Form | None]:
        """A direction of descent, if one turns up in so many cells."""
        signs = np.zeros(self._network.size)
        for _ in range(cells):
            signs, slopes = self._cell(point, self._random.choice([-1, -1, 1], len(signs)) * signs)
            if slopes[-1] @ point < -_NEGLIGIBLE and (direction := self._exact(point)):
                return direction
            yield self.cell_work
            lowest = self._lowest_in_cell(point, signs, slopes, deadline)
            point = point if lowest is None else lowest
            if slopes[-1] @ point < _NEGLIGIBLE and (direction := self._exact(point)):
                return direction
        return None

    def _cell(self, point: Floats, ties: Floats) -> tuple[Floats, Floats]:
        """The switches' signs, by `ties` where they are zero; and their and the goal's slopes."""
        network, signs = self._network, np.zeros(len(ties))
        values = np.eye(network.size, network.dimension)
        for layer in network.layers:
            slopes = self._weights[layer] @ values
            switches = slopes @ point
            leaning = np.where(np.abs(switches) > _NEGLIGIBLE, switches, ties[layer])
            signs[layer] = np.where(leaning < 0, -1, 1)
            values[layer] = signs[layer, None] * slopes
        return signs, self._weights @ values

    def _lowest_in_cell(
        self, point: Floats, signs: Floats, slopes: Floats, deadline: Deadline
    ) -> Floats | None:
        effects = self._weights[-1].copy()
        for layer in reversed(self._network.layers):
            effects += (effects[layer] * signs[layer]) @ self._weights[layer]
        walls = (signs[:, None] * slopes[:-1])[(signs != 0) & (np.abs(effects) > _NEGLIGIBLE)]
        walls /= np.maximum(np.abs(walls).max(axis=1, keepdims=True), _NEGLIGIBLE)
        # In y = x - low >= 0, with a slack for each row: y <= high - low and -walls x <= 0.
        low, high = np.full(len(point), -1.0), np.ones(len(point))
        face = np.abs(point).argmax()
        low[face] = high[face] = np.sign(point[face])
        rows, target = np.vstack([np.eye(len(point)), -walls]), np.append(high - low, walls @ low)
        columns = [dict(enumerate(column)) for column in rows.T.tolist()]
        columns += [{row: 1.0} for row in range(len(rows))]
        program = ConeProgram(columns, [*slopes[-1], *[0.0] * len(rows)], target)
        solution = program.solve(np.ones(len(columns), bool), deadline)
        return None if solution is None else solution[: len(point)] + low

    def _exact(self, point: Floats) -> Form | None:
        def unscaled(direction: Form) -> Form:
            return primitive({s: value * self._scales[s] for s, value in direction.items()})

        def scaled(form: Form) -> Form:
            return {s: value * self._scales.get(s, 1) for s, value in form.items()}

        block = self._block
        if any(scale != 1 for scale in self._scales.values()):
            nodes = {symbol: tuple(map(scaled, node)) for symbol, node in block.nodes.items()}
            block = Model(block.dimension, nodes, scaled(block.output))
        direction = rounded_descent(block, self._variables, point)
        return direction and unscaled(direction)
